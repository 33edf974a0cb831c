"""The `labels.csv` of an audit: a list of corrected labels that points at the rows, and can be read as an input."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from lnl_jax.data import identity, labels, tables
from lnl_jax.data.dataset import Dataset, Kind, canonical, listed
from lnl_jax.data.formats import delimited, text
from lnl_jax.data.options import Request
from lnl_jax.data.paths import path_writer
from lnl_jax.errors import require, warn

AUDIT_ID = "audit_id"
NPZ_ROW = "npz_row"
INPUT_ROW = "input_row"
# A list from before 0.4.0 has no digests. One that disagrees with most labels of its npz no longer fits it.
LEAST_AGREEMENT = 0.5


def write(path: Path, folder: Path, data: Dataset, label_of: Mapping[int, str]) -> None:
    """Write the list.

    Args:
        path: The file to write.
        folder: The folder in which it will stand, from which its paths start.
        data: The audited rows.
        label_of: The label of each row that is to be listed, by row number.
    """
    rows = sorted(label_of)
    spell = path_writer(folder)
    names = [label_of[row] for row in rows]
    ids = [data.ids[row] for row in rows]
    if data.archive:
        columns = {"path": [spell(data.archive)] * len(rows), "label": names, AUDIT_ID: ids}
        number_column = NPZ_ROW if data.archive.suffix.lower() == ".npz" else INPUT_ROW
        columns[number_column] = [str(data.archive_rows[row]) for row in rows]
    elif data.pictures is not None and data.has_paths:
        columns = {"path": [spell(str(data.pictures[row])) for row in rows], "label": names, AUDIT_ID: ids}
    else:  # rows from Python have no file to point to
        columns = {"id": ids, "label": names}
    if data.archive:
        columns["digest"] = [data.digests[row] for row in rows]
    if data.splits:
        columns["split"] = [data.splits[row] for row in rows]
    tables.write_table(path, list(columns), zip(*columns.values(), strict=True))


def is_list(path: Path) -> bool:
    """`path` is such a list, though perhaps edited and saved by a spreadsheet."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open("rb") as file:
        if AUDIT_ID.encode() not in file.read(2**14).replace(b"\0", b"").lower():
            return False
    header = delimited.dialect_of(path, [["path"], [AUDIT_ID]], text.announced_codec(path)).header
    return {"path", AUDIT_ID} <= {cell.strip().lower() for cell in header}


def read(path: Path, request: Request, read_input: Callable[[Path, Request], Dataset]) -> Dataset:
    """The rows that the list `path` points at, with its labels. `read_input` reads the input that holds them."""
    records = tables.read_table(path, ["path", "label", AUDIT_ID], [NPZ_ROW, INPUT_ROW, "digest", "split"])
    require(records, f"{path} has no rows")
    cells = {name: [record[name] for _, record in records] for name in records[0][1]}
    names = labels.one_spelling(
        cells["label"], replace(request.columns, label_case=request.columns.label_case or "keep")
    )
    root = path.resolve().parent
    if NPZ_ROW not in cells and INPUT_ROW not in cells:
        pictures = [str(root / name) for name in cells["path"]]
        require(
            any(Path(each).is_file() for each in pictures), f"none of the files in {path} exists: {listed(pictures, 1)}"
        )
        return Dataset(Kind.IMAGES, cells[AUDIT_ID], names, pictures, splits=cells.get("split"), origins=(path,))

    require(len(set(cells["path"])) == 1, f"{path} must take all its rows from one input")
    archive = root / cells["path"][0]
    require(archive.exists(), f"{path} lists rows of {archive}, which is no longer there")
    whole = read_input(archive, replace(request, labelled=True))
    if "digest" in cells and not set(cells["digest"]) <= set(whole.digests):
        today = whole.former_names()
        cells = {column: [today.get(cell, cell) for cell in each] for column, each in cells.items()}
        names = [today.get(name, name) for name in names]
    rows = _by_digest(path, cells, whole) if "digest" in cells else _by_number(path, cells, whole)
    found = [place for place, row in enumerate(rows) if row is not None]
    data = whole.take(np.array([rows[place] for place in found]))
    names = [names[place] for place in found]
    label_type = whole.label_type if set(names) <= {"", *whole.labels} else labels.LabelType.TEXT
    return replace(data, labels=names, label_type=label_type, annotations=None, origins=(path, archive))


def _by_digest(path: Path, cells: dict[str, list[str]], whole: Dataset) -> list[int | None]:
    marks = [identity.Mark(name, digest) for name, digest in zip(cells[AUDIT_ID], cells["digest"], strict=True)]
    rows = identity.find_rows(marks, whole)
    lost = [mark.id for mark, row in zip(marks, rows, strict=True) if row is None]
    require(2 * len(lost) < len(rows), f"{whole.archive} has changed, and lacks most rows of {path}; audit it again")
    if lost:
        warn(f"rows of {path} that are no longer in {whole.archive}, and are left out: {listed(lost)}")
    return rows


def _by_number(path: Path, cells: dict[str, list[str]], whole: Dataset) -> list[int | None]:
    numbers = [cell.strip() for cell in cells.get(NPZ_ROW) or cells[INPUT_ROW]]
    for number in numbers:
        require(number.isdecimal() and int(number) < len(whole), f"{path}: {whole.archive} has no row {number!r}")
    rows = list(map(int, numbers))
    agreeing = sum(
        canonical(whole.labels[row]) == canonical(label) for row, label in zip(rows, cells["label"], strict=True)
    )
    is_newer = whole.origins[0].stat().st_mtime > path.stat().st_mtime
    require(
        not is_newer or agreeing >= LEAST_AGREEMENT * len(rows),
        f"the rows of {whole.archive} have changed since {path} was written; audit it again",
    )
    return list(rows)
