"""A mended copy of tables: which cells get which values, and which records are left out."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lnl_jax.data import tabular
from lnl_jax.data.dataset import Dataset, listed
from lnl_jax.data.formats.table import Table
from lnl_jax.data.formats.table_files import format_of
from lnl_jax.data.options import Request
from lnl_jax.errors import require, warn
from lnl_jax.workflows.mending import Edits, NewLabels, Step, Written
from lnl_jax.workflows.mending.copying import Companions, copy_folder, entries_under, free_name

# The module that edits each format. Only the one that is needed is imported.
EDITORS = {"csv": "csv_file", "json": "json_file", "parquet": "parquet_file", "xlsx": "workbook"}
NO_CLASS_NUMBER = -1  # as Hugging Face marks a row without a label


class _File(NamedTuple):
    """One of the input's tables.

    Attributes:
        path: Where it is.
        name: Its path from the input's folder.
        table: Its cells that say what each record's label is.
        label_column: Its name for the column of labels, if it has one.
        rows: int[L], each record's row in the dataset.
        labels: Each record's class name.
        splits: Each record's split.
    """

    path: Path
    name: str
    table: Table
    label_column: str | None
    rows: np.ndarray
    labels: list[str]
    splits: list[str]


def _files(data: Dataset) -> list[_File]:
    assert data.layout and data.layout.label and data.records
    source = data.origins[0]
    splits = np.array(data.splits or [""] * len(data), object)
    files = []
    start = 0
    for path, table in zip(data.records.files, data.records.tables, strict=True):
        records = slice(start, start + len(table))
        rows = data.records.row[records]
        name = path.relative_to(source).as_posix() if source.is_dir() else path.name
        label_column = table.find(data.layout.label)
        files.append(_File(path, name, table, label_column, rows, data.records.labels[records], splits[rows].tolist()))
        start += len(table)
    return files


class _LabelCells:
    """Gives a class name the cell that the input has for it, as the same file and split type and spell it."""

    def __init__(self, files: list[_File]) -> None:
        self._cell_of: dict[tuple[str | None, str | None, str], Any] = {}
        for file in files:
            if file.label_column is None or file.label_column in file.table.class_names:
                continue
            cells = file.table.columns[file.label_column]
            written, _ = tabular.written_labels(file.table, file.label_column)
            record_of = dict(zip(written, range(len(written)), strict=True))
            for (split, label, spelling), _ in Counter(
                zip(file.splits, file.labels, written, strict=True)
            ).most_common():
                cell = cells[record_of[spelling]].as_py()
                for key in ((file.name, split, label), (file.name, None, label), (None, None, label)):
                    self._cell_of.setdefault(key, cell.strip() if isinstance(cell, str) else cell)

    def cell(self, file: _File, split: str, label: str) -> Any:
        """The cell for `label`, or for no label if that is "" or a class that the file's list of classes lacks."""
        if class_names := file.table.class_names.get(str(file.label_column)):
            return class_names.index(label) if label in class_names else NO_CLASS_NUMBER
        keys = ((file.name, split, label), (file.name, None, label), (None, None, label))
        return next((self._cell_of[key] for key in keys if key in self._cell_of), label) if label else None


def _can_remove_records(file: _File) -> bool:
    if format_of(file.path) != "xlsx":
        return True
    from lnl_jax.workflows.mending import workbook

    return workbook.can_remove_rows(file.path)


def _edits(file: _File, label_of: Mapping[int, str], cells: _LabelCells) -> tuple[Edits, list[Step]]:
    """The edits that give some records of `file` the labels `label_of`, by record number. "" leaves a record out."""
    can_remove = all(label_of.values()) or _can_remove_records(file)
    class_names = file.table.class_names.get(str(file.label_column))
    edits: dict[int, dict[str, Any] | None] = {}
    steps = {}
    for record, label in label_of.items():
        row, line = int(file.rows[record]), int(file.table.lines[record])
        if not label and can_remove:
            edits[line], steps[line] = None, Step(row, "remove", file.name, line)
            continue
        require(file.label_column, f"{file.path} has no column to hold the labels that were decided; add one")
        edit = {str(file.label_column): cells.cell(file, file.splits[record], label)}
        if label and file.label_column != tabular.VERDICT and tabular.VERDICT in file.table.columns:
            edit[tabular.VERDICT] = tabular.ACCEPTED
        is_cleared = not label or (class_names is not None and label not in class_names)
        edits[line], steps[line] = edit, Step(row, "clear" if is_cleared else "relabel", file.name, line)
    return edits, list(steps.values())


def _rewrite(file: _File, out: Path, request: Request, edits: Edits) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    if edits:
        import_module(f"{__package__}.{EDITORS[format_of(file.path)]}").rewrite(file.path, out, request, edits)
    else:
        shutil.copyfile(file.path, out)


def _write_mended(file: _File, out: Path, request: Request, new_labels: NewLabels, cells: _LabelCells) -> list[Step]:
    records = np.flatnonzero(np.isin(file.rows, list(new_labels))).tolist()
    edits, steps = _edits(file, {record: new_labels[file.rows[record]] for record in records}, cells)
    _rewrite(file, out, request, edits)
    if cleared := sum(step.action == "clear" for step in steps):
        reason = "formulas, links or formats refer to its rows by their places"
        if file.table.class_names:
            reason = "its list of classes lacks their new ones"
        warn(f"{cleared:,} rows stay in {file.name} with a blank label, since {reason}")
    return steps


def _write_consensus(
    data: Dataset, file: _File, out: Path, request: Request, new_labels: NewLabels, cells: _LabelCells
) -> list[Step]:
    """Write one record of each item, with its final label. If nobody gave that, the record names no annotator."""
    assert data.layout
    records_of = defaultdict(list)
    for record, row in enumerate(file.rows.tolist()):
        records_of[row].append(record)
    label_of: dict[int, str] = {}
    for row, records in records_of.items():
        label = new_labels.get(row, data.labels[row])
        label_of |= dict.fromkeys(records, "")
        if agreeing := [record for record in records if file.labels[record] == label]:
            if label or row not in new_labels:
                del label_of[agreeing[0]]
        elif label:
            label_of[records[0]] = label

    edits, _ = _edits(file, label_of, cells)
    annotator = file.table.find(data.layout.annotator) if data.layout.annotator else None
    nobody = {annotator: None} if annotator else {}
    _rewrite(file, out, request, {line: edit and {**edit, **nobody} for line, edit in edits.items()})
    changed = sorted(records_of.keys() & new_labels.keys())
    return [Step(row, "relabel" if new_labels[row] else "remove", out.name) for row in changed]


def _has_answers(files: list[_File]) -> bool:
    """Some item has several records. Label Studio keeps all answers in one, which has room for the consensus too."""
    records = sum(len(np.unique(file.table.lines)) for file in files)
    return records > len(np.unique(np.concatenate([file.rows for file in files])))


def _write_tables(
    data: Dataset, request: Request, new_labels: NewLabels, out: Path, names: Sequence[str], others: Collection[str]
) -> Written:
    """Write the tables into the folder `out` under their `names`. It will also hold the files `others`.

    A table with a record for each answer stays whole, and gets a file of consensus beside it.
    """
    files = _files(data)
    cells = _LabelCells(files)
    has_answers = data.annotations is not None and _has_answers(files)
    written = Written([], [])
    for file, name in zip(files, names, strict=True):
        written.steps.extend(_write_mended(file, out / name, request, {} if has_answers else new_labels, cells))
        if has_answers:
            stem, suffix = os.path.splitext(name)
            consensus = free_name(f"{stem}.consensus{suffix}", others)
            steps = _write_consensus(data, file, out / consensus, request, new_labels, cells)
            written.steps.extend(step._replace(file=consensus) for step in steps)
            written.consensus.append(consensus)
    return written


def _home(data: Dataset, request: Request) -> Path:
    """The folder from which the tables' relative paths start."""
    source = data.origins[0].resolve()
    return source if source.is_dir() else Path(request.columns.root or source.parent)


def _inside(path: str, folder: Path) -> str | None:
    """`path` as seen from `folder`, or None if it lies elsewhere."""
    normal = Path(os.path.normpath(path))
    return normal.relative_to(folder).as_posix() if normal.is_relative_to(folder) else None


def _image_paths(data: Dataset) -> dict[int, str]:
    return {row: picture for row, picture in enumerate(data.pictures or ()) if isinstance(picture, str) and picture}


def _warn_of_paths(data: Dataset, rows: list[int], home: Path) -> None:
    if relative := [data.ids[row] for row in rows if not os.path.isabs(data.ids[row])]:
        warn(f"the copy's paths, such as {listed(relative[:1])}, still start from {home}; read it with --root {home}")


def write_file(data: Dataset, request: Request, new_labels: NewLabels, out: Path, final_folder: Path) -> Written:
    """Copy one table to the file `out`, which will stand in `final_folder`. Its images stay where they are."""
    if final_folder.resolve() != _home(data, request):
        _warn_of_paths(data, list(_image_paths(data)), _home(data, request))
    return _write_tables(data, request, new_labels, out.parent, [out.name], ())


def _beside(home: Path, images: Collection[str]) -> set[str]:
    """All that lies in the same folders as the `images`."""
    folders = {Path(name).parent for name in images if (home / name).is_file()}
    return {(folder / each.name).as_posix() for folder in folders for each in (home / folder).iterdir()}


def _leaving_images(
    image_of: Mapping[int, str | None], companions: Companions, new_labels: NewLabels, steps: list[Step]
) -> tuple[set[str], list[Step]]:
    """The files that go with the records that `steps` leave out, and the further steps that list them."""
    # An image that no table lists has no record, and is a row by itself.
    unlisted = {row for row, label in new_labels.items() if not label} - {step.row for step in steps}
    more_steps = [Step(row, "remove", str(image_of[row])) for row in sorted(unlisted)]
    removed = unlisted | {step.row for step in steps if step.action == "remove"}
    staying = {name for row, name in image_of.items() if row not in removed}
    row_of = {name: row for row, name in image_of.items() if name and name not in staying}
    orphans = companions.orphans(row_of)
    for name, row in row_of.items():
        more_steps += [Step(row, "remove companion", each) for each in companions.of(name) if each in orphans]
    return orphans.union(row_of), more_steps


def write_folder(data: Dataset, request: Request, new_labels: NewLabels, out: Path) -> Written:
    """Copy a table with its images, or a folder with its tables and all else, into the folder `out`."""
    home = _home(data, request)
    image_of = {row: _inside(path, home) for row, path in _image_paths(data).items()}
    _warn_of_paths(data, [row for row, name in image_of.items() if name is None], home)
    images = {name for name in image_of.values() if name}
    table_names = [file.name for file in _files(data)]
    is_folder = data.origins[0].is_dir()
    entries = (set(entries_under(home)) if is_folder else _beside(home, images)) - set(table_names)
    companions = Companions(home, entries, images)
    if not is_folder:  # a table's folder may hold anything, so only its images and their companions belong to it
        entries &= images | {each for name in images for each in companions.of(name)}

    written = _write_tables(data, request, new_labels, out, table_names, entries)
    if not written.consensus:
        leaving, more_steps = _leaving_images(image_of, companions, new_labels, written.steps)
        entries -= leaving
        written.steps.extend(more_steps)
    copy_folder(home, [(name, name) for name in entries], out)
    return written
