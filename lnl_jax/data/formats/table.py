"""A user's table in memory, whatever it was read from: named Arrow columns, and where each record came from."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lnl_jax.data.formats.header import name_key
from lnl_jax.data.limits import check_rows

# Records are turned into Arrow this many at a time, since Python's own objects take ten times the memory.
CHUNK = 2_000

Item = TypeVar("Item")


@dataclass(frozen=True)
class Table:
    """L records.

    Attributes:
        name: What to call the table in a message.
        columns: L cells for each column name. The cells of a text file are all strings.
        lines: int[L], where each record is: its first line, its row in a sheet or its place in a JSON list, all from 1,
            or else its number from 0.
        class_names: For a column of class numbers, as Hugging Face stores them, the name of each number.
        separator: What stood between the cells, if they are from a CSV or TSV file.
    """

    name: str
    columns: dict[str, pa.ChunkedArray]
    lines: np.ndarray
    class_names: dict[str, list[str]] = field(default_factory=dict)
    separator: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """The column called `name`, or else the first that is called so in another letter case or spacing."""
        if name in self.columns:
            return name
        return next((each for each in self.columns if name_key(each) == name_key(name)), None)

    def sample(self, name: str, size: int = 200) -> list[Any]:
        """Up to `size` cells of a column that are not blank, spread over the table. Lists and objects give none."""
        rows = np.arange(0, len(self), -(-len(self) // size) or 1)
        cells = self.columns[name].take(rows) if not pa.types.is_nested(self.columns[name].type) else pa.nulls(0)
        return [cell for cell in cells.to_pylist() if cell not in (None, "")]

    def strings(self, name: str) -> list[str]:
        """A column's cells as text without the spaces around it, and "" for a gap."""
        return pc.utf8_trim_whitespace(as_text(self.columns[name])).to_pylist()


def is_text(column: pa.ChunkedArray) -> bool:
    """The column holds strings."""
    return column.type == pa.large_string()


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as strings, with "" for a gap."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        return pa.chunked_array([[cell_text(cell) for cell in column.to_pylist()]], pa.large_string())


def cell_text(cell: Any) -> str:
    """One Python value as the text that a spreadsheet shows for it."""
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = json.dumps(cell, default=str) if isinstance(cell, list | dict) else str(cell)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


def plain(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """`column` in one of a few types: every kind of string, category, date and time becomes `large_string`."""
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    kind = column.type
    if pa.types.is_dictionary(kind):
        pieces = [plain(each.dictionary).combine_chunks().take(each.indices) for each in column.chunks]
        return pa.chunked_array(pieces, None if pieces else pa.large_string())
    if getattr(kind, "extension_name", "") == "pandas.interval":  # as pandas.cut makes them
        intervals = column.to_pandas()
        return plain(pa.array(intervals.map(str, na_action="ignore").astype(object), from_pandas=True))
    is_string = pa.types.is_string(kind) or pa.types.is_string_view(kind)
    # Python's own times have no nanoseconds, and Arrow refuses to drop them.
    if is_string or pa.types.is_null(kind) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind)):
        return column.cast(pa.large_string())
    return column


def column_of(cells: Any) -> pa.ChunkedArray:
    """Python values, a NumPy array or a pandas series as a column. Values of several types all become text."""
    try:
        return plain(pa.array(cells, from_pandas=True))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.chunked_array([[cell_text(cell) for cell in cells]], pa.large_string())


def from_arrow(name: str, table: pa.Table) -> Table:
    """An Arrow table, with the class names that Hugging Face keeps in its schema."""
    check_rows(table.num_rows)
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    class_names = {
        column: feature["names"]
        for column, feature in described.get("info", {}).get("features", {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
    columns = {column: plain(cells) for column, cells in zip(table.column_names, table.columns, strict=True)}
    return Table(name, columns, np.arange(table.num_rows), class_names)


def chunks(records: Iterable[Item]) -> Iterator[list[Item]]:
    """`records` in lists of `CHUNK`. Too many are refused as soon as they come."""
    records = iter(records)
    count = 0
    while chunk := list(islice(records, CHUNK)):
        count += len(chunk)
        check_rows(count)
        yield chunk


def _joined(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    types = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.large_string()}
    if len(types) == 1:
        (kind,) = types
    elif all(pa.types.is_integer(each) or pa.types.is_floating(each) for each in types):
        kind = pa.int64() if all(map(pa.types.is_integer, types)) else pa.float64()
    else:
        return _joined([as_text(piece) for piece in pieces])
    arrays: list[pa.Array] = []
    for piece in pieces:
        is_blank = piece.null_count == len(piece)
        arrays += [pa.nulls(len(piece), kind)] if is_blank else piece.cast(kind, safe=False).chunks
    return pa.chunked_array(arrays, kind)


def concatenate(name: str, tables: Sequence[Table]) -> Table:
    """The records of all `tables`. Columns are matched by name, and have gaps where a table lacks them."""
    check_rows(sum(map(len, tables)))
    lines = np.concatenate([np.zeros(0, int), *(table.lines for table in tables)])
    joined = Table(name, {}, lines, separator=tables[0].separator if tables else "")
    pieces: dict[str, dict[int, pa.ChunkedArray]] = {}
    for number, table in enumerate(tables):
        earlier = {name_key(column): column for column in pieces if column not in table.columns}
        for column, cells in table.columns.items():
            known_as = column if column in pieces else earlier.get(name_key(column), column)
            pieces.setdefault(known_as, {})[number] = cells
    gaps = [pa.chunked_array([pa.nulls(len(table))]) for table in tables]
    for column, piece_of in pieces.items():
        joined.columns[column] = _joined([piece_of.get(number, gap) for number, gap in enumerate(gaps)])
    return joined
