"""From tables to a dataset: the labels, the content, and one row for each item."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lnl_jax.data import beside, items, labels, locating, split_spellings, typed
from lnl_jax.data.dataset import Dataset, Kind, LabelType, Layout, Records, TypedColumn, canonical, listed
from lnl_jax.data.features import read_features, with_features, without_features
from lnl_jax.data.formats import frames, table_files
from lnl_jax.data.formats.header import name_key
from lnl_jax.data.formats.table import Table, cell_text, concatenate, is_text
from lnl_jax.data.layout import IDS, choose_layout, is_named_like, wanted_columns
from lnl_jax.data.options import Request
from lnl_jax.data.pictures import Picture
from lnl_jax.data.restating import matches_exactly, restating_columns
from lnl_jax.errors import InputError, require, warn

# Prodigy offers a label, and keeps in this column whether the person took it.
VERDICT, ACCEPTED = "answer", "accept"
UNIT = re.compile(r"[\[(].{1,12}[\])]|[-%$€£]|°.|[mck]?[mgl]|m?s")
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Part(NamedTuple):
    """One of the tables that make up an input.

    Attributes:
        table: Its cells.
        file: The file that it was read from, if any.
        split: The split that its name or place stands for, or "".
        folder: Its folder as seen from the input's, with a final slash, or "". Its paths start there.
    """

    table: Table
    file: Path | None = None
    split: str = ""
    folder: str = ""


def load(path: Path, request: Request) -> Table:
    """The table in the file `path`, whose suffix names its format."""
    return _without_margins(table_files.load(path, wanted_columns(request), request.columns.encoding))


def _without_margins(table: Table) -> Table:
    """Leave out a line of units under a spreadsheet's header, and one of totals at its foot."""
    if len(table) < 3:
        return table
    texts = [cells for cells in table.columns.values() if not pa.types.is_nested(cells.type)]
    first, last = ([cell_text(cells[record].as_py()).strip() for cells in texts] for record in (0, -1))
    has_units = "" in first and all(UNIT.fullmatch(cell) for cell in first if cell)
    has_totals = "" in last and TOTAL.fullmatch(next(filter(None, last), ""))
    for found, what, record in ((has_units, "units", 0), (has_totals, "totals", -1)):
        if found:
            warn(f"{table.name}, line {table.lines[record]}, seems to hold {what}, and is no row")
    kept = slice(1 if has_units else 0, len(table) - (1 if has_totals else 0))
    return replace(table, columns={name: cells[kept] for name, cells in table.columns.items()}, lines=table.lines[kept])


def read_file(path: Path, request: Request) -> Dataset:
    """The rows of the table in the file `path`."""
    data = read_parts([Part(load(path, request), path)], request, path)
    pa.default_memory_pool().release_unused()  # Arrow would otherwise keep the memory that the cells took
    return data


def read_frames(source: Any, request: Request) -> Dataset:
    """The rows of a frame, of a dict of columns, or of a dict with a frame for each split."""
    if isinstance(source, Mapping) and source and all(map(_is_whole_table, source.values())):
        return read_parts([Part(frames.load(frame), split=str(name)) for name, frame in source.items()], request, None)
    return read_parts([Part(frames.load(source))], request, None)


def _is_whole_table(value: Any) -> bool:
    return frames.is_frame(value) and len(getattr(value, "shape", (0, 0))) == 2


def read_parts(parts: Sequence[Part], request: Request, origin: Path | None) -> Dataset:
    """The rows of several tables, one after the other.

    Args:
        parts: The tables. Their columns are matched by name.
        request: How to read them.
        origin: The file or folder that the user gave, or None for tables from Python.
    """
    table = parts[0].table if len(parts) == 1 else concatenate(str(origin or frames.NAME), [p.table for p in parts])
    require(len(table), f"{table.name} has no rows")
    home = origin and (origin.absolute() if origin.is_dir() else origin.resolve().parent)
    root = Path(request.columns.root).absolute() if request.columns.root else home
    require(root is None or root.is_dir(), f"no such folder: {root}")
    layout = choose_layout(table, request, root)

    splits = _splits(parts, table, layout)
    names, label_type = _labels(parts, layout, request, splits, table.name)
    numbers = list(map(str, range(len(table))))
    data = Dataset(layout.kind, numbers, names, label_type=label_type, layout=layout, splits=splits)
    data = _with_content(data, parts, table, layout, request, root)
    data = beside.with_captions_and_details(data, table, request)
    if data.features and request.form is None and len(table) * len(data.features) <= typed.MOST_CELLS:
        of_text = (name for name in data.features if is_text(table.columns[name]))
        data = replace(data, typed={name: TypedColumn(table.columns[name]) for name in of_text})
    if layout.group:
        data = replace(data, groups=table.strings(layout.group))

    keys = table.strings(layout.id) if layout.id else None
    annotators = table.strings(layout.annotator) if layout.annotator else None
    row_of_record, of_answers = items.find_items(data, keys, annotators) if request.labelled else (None, [])
    if row_of_record is None:
        row_of_record = np.arange(len(data))
    elif annotators or row_of_record.max() + 1 < len(data):
        if data.kind is not Kind.TABLE and request.form is None:
            data = beside.only_of_the_items(data, row_of_record)
        data = items.one_row_an_item(data, row_of_record, annotators)
        keys = keys and [keys[record] for record in np.unique(row_of_record, return_index=True)[1]]
    if data.features and layout.label and request.form is None:
        data = _without_restating(without_features(data, of_answers, known_by=False), request)
    data = _with_ids(data, keys, request)

    if origin is None:
        return data
    files = tuple(part.file for part in parts if part.file)
    tables = tuple(_only_labels(part.table, layout) for part in parts)
    data = replace(data, origins=(origin,), records=Records(files, row_of_record, names, tables))
    return data if data.has_paths else replace(data, archive=origin, archive_rows=range(len(data)))


def _without_restating(data: Dataset, request: Request) -> Dataset:
    assert data.layout and data.layout.label and data.features
    kept = set(map(name_key, request.columns.keep))
    features = {name: cells for name, cells in data.features.items() if name_key(name) not in kept}
    suspects = [name for name in features if is_named_like(name, data.layout.label)]
    # Digests must never change, and they have all features but the exact twins that are named like the label.
    namesakes = [name for name in suspects if matches_exactly(features[name], data.labels)]
    restating = restating_columns(features, data.labels, suspects, namesakes)
    require(
        len(restating) < len(data.features) or data.kind is not Kind.TABLE,
        f"the only features, {listed(restating)}, restate the label; to use them anyway, give --keep-columns",
    )
    data = replace(data, layout=replace(data.layout, restating=tuple(restating)))
    data = without_features(data, namesakes, known_by=False)
    return without_features(data, [name for name in restating if name not in namesakes], known_by=True)


def verdict_column(table: Table, label: str) -> str | None:
    """The column in which Prodigy says whether each label was accepted, if `table` has one."""
    is_prodigys = VERDICT in table.columns and not table.columns.keys().isdisjoint(("_task_hash", "text", "image"))
    if label == VERDICT or not is_prodigys:
        return None
    return VERDICT if set(table.strings(VERDICT)) - {""} <= {ACCEPTED, "reject", "ignore"} else None


def _only_labels(table: Table, layout: Layout) -> Table:
    """`table` with only the columns that a mended copy may change."""
    label = table.find(layout.label) if layout.label else None
    annotator = table.find(layout.annotator) if layout.annotator else None
    names = filter(None, (label, annotator, label and verdict_column(table, label)))
    return replace(table, columns={name: table.columns[name] for name in names})


def written_labels(table: Table, column: str) -> tuple[list[str], LabelType]:
    """Each record's label as a name, before any tidying, and the type that the labels have."""
    cells = table.columns[column]
    if column in table.class_names:
        name_of = dict(enumerate(table.class_names[column]))
        return [name_of.get(number, "") for number in cells.to_pylist()], LabelType.TEXT
    if is_text(cells):
        coded = cells.fill_null("").combine_chunks().dictionary_encode()
        names = [canonical(cell) for cell in pc.utf8_trim_whitespace(coded.dictionary).to_pylist()]
        return np.array(names, object)[coded.indices.to_numpy()].tolist(), LabelType.TEXT
    return labels.as_names(map(_only_item, cells.to_pylist()))


def _only_item(value: Any) -> Any:
    """Labelling tools keep each label in a list of one, and have an empty list for none."""
    if isinstance(value, list) and len(value) < 2 and not any(isinstance(item, list | dict) for item in value):
        return value[0] if value else None
    return value


def _accepted_labels(table: Table, column: str) -> tuple[list[str], LabelType]:
    names, label_type = written_labels(table, column)
    if verdict_column(table, column):
        verdicts = table.strings(VERDICT)
        if declined := sum(verdict not in ("", ACCEPTED) for verdict in verdicts):
            warn(f"{declined:,} rows of {table.name} whose label was rejected or ignored count as unlabelled")
        names = [name if verdict in ("", ACCEPTED) else "" for name, verdict in zip(names, verdicts, strict=True)]
    return names, label_type


def _labels(
    parts: Sequence[Part], layout: Layout, request: Request, splits: list[str] | None, whole: str
) -> tuple[list[str], LabelType]:
    """Each record's class name. Every part is read alone, since each may number its classes in its own way."""
    names: list[str] = []
    types = set()
    are_typed = True  # by people, and not taken from a list of classes
    try:
        for table in (part.table for part in parts):
            column = table.find(layout.label) if layout.label else None
            of_part, label_type = _accepted_labels(table, column) if column else ([""] * len(table), LabelType.TEXT)
            names += of_part
            types |= {label_type} if any(of_part) else set()
            are_typed &= column not in table.class_names
        names = labels.tidy(names, request.columns) if are_typed else names
        return split_spellings.unify(names, splits, request.columns), labels.common_type(types)
    except InputError as error:
        raise InputError(f"{whole}, column {layout.label!r}: {error}") from None


def _splits(parts: Sequence[Part], table: Table, layout: Layout) -> list[str] | None:
    splits = [part.split for part in parts for _ in range(len(part.table))]
    if layout.split:
        written = table.strings(layout.split)
        commonest: dict[str, str] = {}
        spelling = {
            cell: commonest.setdefault(name_key(unicodedata.normalize("NFKC", cell)), cell)
            for cell, _ in Counter(written).most_common()
        }
        splits = [spelling[cell] or of_part for cell, of_part in zip(written, splits, strict=True)]
    return splits if any(splits) else None


def _with_content(
    data: Dataset, parts: Sequence[Part], table: Table, layout: Layout, request: Request, root: Path | None
) -> Dataset:
    if layout.kind is Kind.IMAGES:
        return _with_pictures(data, parts, table, layout.content[0], root or Path.cwd())
    if layout.kind is Kind.EMBEDDINGS:
        return replace(data, embeddings=_embeddings(table, layout.content[0]))
    if layout.kind is Kind.TEXT:
        return replace(data, texts=beside.joined_texts(table, layout.content))
    # The columns may be spelled differently here. A model knows them by their first names.
    known = dict(zip(layout.content, request.form.columns.values(), strict=True)) if request.form else None
    features = read_features(table, layout.content, request.columns, known).values()
    names = request.form.columns if request.form else layout.content
    data = with_features(data, dict(zip(names, features, strict=True)))
    if layout.group and name_key(layout.group) not in IDS:
        # It is no feature, but rows stay known by it, so that decisions hold with the flag and without.
        of_group = read_features(table, [layout.group], request.columns)[layout.group]
        data = replace(data, cells={**(data.cells or {}), layout.group: of_group.cells})
    return data


def _embeddings(table: Table, column: str) -> np.ndarray:
    """float32[L, D], with NaN where a record has no vector."""
    cells = table.columns[column]
    lengths = pc.unique(pc.list_value_length(cells).drop_null()).to_pylist()
    require(len(lengths) == 1 and lengths[0], f"{table.name}: the vectors in {column!r} must all have one length")
    vectors = np.full((len(table), lengths[0]), np.nan, np.float32)
    vectors[cells.is_valid().to_numpy()] = pc.list_flatten(cells).to_numpy().reshape(-1, lengths[0])
    return vectors


def _with_pictures(data: Dataset, parts: Sequence[Part], table: Table, column: str, root: Path) -> Dataset:
    """A record holds the content of an image file, or its path. A path is also the row's id."""
    cells = table.columns[column]
    contents: list[bytes | None] = [None] * len(table)
    names = [""] * len(table)
    if pa.types.is_struct(cells.type):  # as Hugging Face stores an image
        contents = pc.struct_field(cells, "bytes").to_pylist()
        names = [name or "" for name in pc.struct_field(cells, "path").to_pylist()]
    elif cells.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        contents = cells.to_pylist()
    else:
        names = table.strings(column)

    pictures: list[Picture] = [content or b"" for content in contents]
    ids = list(data.ids)
    start = 0
    for part in parts:
        records = [record for record in range(start, start + len(part.table)) if not contents[record] and names[record]]
        start += len(part.table)
        stem = part.file.stem if part.file else ""
        hints = [(data.splits[record] if data.splits else "", stem, data.labels[record]) for record in records]
        paths = locating.locate([names[record] for record in records], root / part.folder, hints, part.table.name)
        for record, path in zip(records, paths, strict=True):
            pictures[record] = path
            ids[record] = part.folder + names[record]

    blank = [record for record in range(len(table)) if not contents[record] and not names[record]]
    require(len(blank) < len(table), f"the column {column!r} of {table.name} is blank")
    if any(contents):
        ids = names if len(set(names) - {""}) == len(names) else data.ids
    else:
        for record in blank:
            pictures[record] = ""
    return replace(data, ids=ids, pictures=pictures, problems=dict.fromkeys(blank, "it names no image"))


def _with_ids(data: Dataset, keys: list[str] | None, request: Request) -> Dataset:
    """Name the rows by the table's id column if it can name them. Paths come first, unless the user says otherwise."""
    assert data.layout is not None
    if keys is None:
        return data
    # Ids that merely count the rows would name other rows once the table is sorted or cut.
    only_count = keys[0] in ("0", "1") and all(key == str(number) for number, key in enumerate(keys, int(keys[0])))
    if data.splits and len(set(keys)) < len(keys):  # each split counts its own rows
        only_count = True
        keys = [key and f"{split}/{key}" for split, key in zip(data.splits, keys, strict=True)]
    are_distinct = len(set(keys) - {""}) == len(keys)
    if request.columns.id:
        require(are_distinct, f"the column {data.layout.id!r} must name each row once, but has blanks or repeats")
    elif data.has_paths or not are_distinct:
        return replace(data, layout=replace(data.layout, id=None, unread=(*data.layout.unread, str(data.layout.id))))
    return replace(data, ids=keys, named=not only_count)
