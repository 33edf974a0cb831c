"""CSV and TSV files as people save them. Every cell stays the text that was typed."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from lnl_jax.data.formats import text
from lnl_jax.data.formats.header import SEARCHED_ROWS, Wanted, find_header, is_data, no_header, repeats_header, width
from lnl_jax.errors import InputError, require

SEPARATORS = ",;\t|"
# How files of other kinds begin, and what to do with each.
OTHER_KINDS = {
    ("{", "[{", "[\n", "[\r"): "holds JSON; end its name with .json",
    ("<",): "holds HTML or XML; save its table as CSV",
    ("__label__",): "is in fastText's format; save it as CSV, with the columns text and label",
}

csv.field_size_limit(text.MAX_BYTES)  # one cell may hold a whole document


@dataclass(frozen=True)
class Dialect:
    """How one file is written.

    Attributes:
        codec: Its encoding.
        separator: What stands between two cells.
        quoted: Double quotes enclose a cell. Programs often write TSV in which they are ordinary characters.
        header_line: The number of lines above the header.
        header: The header's cells.
    """

    codec: str
    separator: str
    quoted: bool
    header_line: int
    header: list[str]

    def split(self, lines: Iterable[str]) -> Any:
        """A `csv.reader` of `lines`."""
        if self.quoted:
            return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        return csv.reader(lines, delimiter=self.separator, quoting=csv.QUOTE_NONE)


def _has_literal_quotes(lines: Iterable[str], tabs: int) -> bool:
    """Every line of a TSV is a whole record, and some line's quotes cannot be those of CSV."""
    found = False
    for line in lines:
        if line.strip() and line.count("\t") != tabs:
            return False
        if '"' in line and not found:
            try:
                next(csv.reader([line], delimiter="\t", strict=True))
            except csv.Error:
                found = True
    return found


@dataclass(frozen=True)
class _Grid:
    """A file's first lines, as one separator splits them. `matches` counts the wanted columns in the header."""

    separator: str
    header_line: int
    matches: int
    header: list[str]
    body: list[list[str]]

    @classmethod
    def of(cls, lines: list[str], separator: str, wanted: Wanted) -> "_Grid":
        def split(lines: list[str]) -> Any:
            return csv.reader(lines, delimiter=separator, skipinitialspace=True)

        line, matches = find_header([next(split([line]), []) for line in lines], wanted)
        header, *body = split(lines[line:])
        return cls(separator, line, matches, header, [cells for cells in body if width(cells)])

    def rank(self) -> tuple[int, bool, int, int]:
        """The right separator gives the most wanted columns, and then the tidiest grid."""
        overflowing = sum(width(cells) > len(self.header) for cells in self.body)
        return self.matches, width(self.header) > 1, -overflowing, width(self.header)

    @property
    def is_ragged(self) -> bool:
        """The separator occurs as punctuation does, and does not divide the lines alike."""
        return max(Counter(map(len, self.body)).values(), default=0) < 0.8 * len(self.body)


def _check_is_table(path: Path, first_line: str, grid: _Grid, wanted: Wanted) -> None:
    require("\0" not in first_line, f"{path} is not text; if it is UTF-16, give --encoding utf-16-le or utf-16-be")
    starts_with_data = is_data(grid.header, grid.body, wanted)
    if not grid.matches:
        for starts, cause in OTHER_KINDS.items():
            require(not first_line.lstrip().startswith(starts), f"{path} {cause}")
        require(
            not grid.is_ragged and not (starts_with_data and width(grid.header) == 1),
            f"{path} is no table: no commas, semicolons, tabs or bars divide its lines into columns. "
            "Save it as CSV, with a first line that names the columns, such as text,label",
        )
    require(not starts_with_data, f"{path} {no_header(grid.header)}")


def dialect_of(path: Path, wanted: Wanted, codec: str) -> Dialect:
    """How `path`, whose header should have the `wanted` columns, is written."""
    with text.opened(path, codec) as file:
        lines = list(islice(file, SEARCHED_ROWS))
    first_line = next(filter(str.strip, lines), "")
    require(first_line, f"{path} is empty")
    grid = max((_Grid.of(lines, separator, wanted) for separator in SEPARATORS), key=_Grid.rank)
    _check_is_table(path, first_line, grid, wanted)

    dialect = Dialect(codec, grid.separator, True, grid.header_line, grid.header)
    if grid.separator != "\t":
        return dialect
    with text.opened(path, codec) as file:
        is_literal = _has_literal_quotes(islice(file, grid.header_line, None), len(grid.header) - 1)
    return replace(dialect, quoted=not is_literal)


def records(path: Path, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """The number of the first line of each record under the header, and its cells, as many as the header has.

    Blank records and repeats of the header are left out.
    """
    header = dialect.header
    columns = len(header)
    next_line = dialect.header_line + 1
    with text.opened(path, dialect.codec) as file:
        reader = dialect.split(islice(file, dialect.header_line, None))
        try:
            next(reader)
            next_line += reader.line_num
            for cells in reader:
                line, next_line = next_line, dialect.header_line + reader.line_num + 1
                if not any(map(str.strip, cells)) or repeats_header(cells, header):
                    continue
                if cells == ["```"]:  # the end of a block that was copied from Markdown
                    continue
                if len(cells) != columns:
                    place = f"line {line}" if next_line == line + 1 else f"lines {line} to {next_line - 1}"
                    advice = f"quote each cell that holds {dialect.separator!r}, and close each quote"
                    require(width(cells) <= columns, f"{path}, {place}: more cells than columns; {advice}")
                    cells = (cells + [""] * columns)[:columns]
                yield line, cells
        except csv.Error as error:
            last_line = dialect.header_line + reader.line_num
            raise InputError(
                f"{path} is not valid CSV from line {next_line} to line {last_line}: {error}; check its quotes"
            ) from error
