"""Excel workbooks. The table is on the sheet whose header has the most of the wanted columns."""

import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lnl_jax.data.dataset import listed
from lnl_jax.data.formats import header
from lnl_jax.data.formats.header import SEARCHED_ROWS, Wanted, width
from lnl_jax.data.formats.table import Table, cell_text, chunks, column_of, concatenate
from lnl_jax.errors import InputError, require, warn

MAX_UNPACKED_BYTES = 2**30


class Place(NamedTuple):
    """Where a table is.

    Attributes:
        sheet: Its sheet, as openpyxl reads it.
        header_row: The number of its header's row, from 1.
        header: The header's cells.
        body: The cells of the first rows under it.
    """

    sheet: Any
    header_row: int
    header: list[str]
    body: list[list[str]]

    @property
    def part(self) -> str:
        """The name of the sheet's XML file in the workbook's archive."""
        return self.sheet._worksheet_path


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The workbook for reading, with each formula replaced by the value that Excel last gave it."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(each.file_size for each in archive.infolist())
        require(size <= MAX_UNPACKED_BYTES, f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it drops
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
                yield workbook
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError) as error:
        advice = "open it in a spreadsheet, and save it as xlsx without a password"
        raise InputError(f"{path} cannot be read as an xlsx workbook ({error}); {advice}") from error


def find_tables(workbook: Any, wanted: Wanted) -> list[Place]:
    """The sheets that could hold the table, visible ones first."""
    ranked = []
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs record a wrong size
        rows = [list(map(cell_text, cells)) for cells in islice(sheet.iter_rows(values_only=True), SEARCHED_ROWS)]
        if any(map(width, rows)):
            row, matches = header.find_header(rows, wanted)
            names = rows[row] + [""] * (max(map(width, rows)) - len(rows[row]))
            ranked.append(((matches, sheet.sheet_state == "visible"), Place(sheet, row + 1, names, rows[row + 1 :])))
    best = max((rank for rank, _ in ranked), default=None)
    return [place for rank, place in ranked if rank == best]


def _merged_cells(path: Path, place: Place) -> dict[int, list[tuple[int, int]]]:
    """By their top row, the cells that are merged with those under them: each one's column from 0, and its last row."""
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(path) as archive:  # openpyxl knows of them only if it holds the whole sheet in memory
        ranges = re.findall(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""", archive.read(place.part))
    merged = defaultdict(list)
    for left, top, _, bottom in (range_boundaries(each.decode()) for each in ranges):
        if left <= len(place.header):
            merged[top].append((left - 1, bottom))
    return merged


def _records(path: Path, place: Place) -> Iterator[tuple[int, list[Any]]]:
    """Each record's row number and cells. A merged cell counts in every record that it spans."""
    merged = _merged_cells(path, place)
    spanning: dict[int, tuple[Any, int]] = {}  # by column: a merged cell's value and last row
    first_row = place.header_row + 1
    rows = place.sheet.iter_rows(min_row=first_row, max_col=len(place.header), values_only=True)
    for number, own_cells in enumerate(rows, first_row):
        spanning |= {column: (own_cells[column], last_row) for column, last_row in merged.get(number, ())}
        texts = list(map(cell_text, own_cells))
        if not width(texts) or header.repeats_header(texts, place.header):
            continue
        cells = list(own_cells)
        for column, (value, last_row) in spanning.items():
            if number <= last_row:
                cells[column] = value
        yield number, cells


def load(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    """The table in the workbook `path`. Cells keep the types that Excel gave them."""
    with opened(path) as workbook:
        places = find_tables(workbook, wanted)
        require(places, f"{path} is empty")
        place, *others = places
        require(not header.is_data(place.header, place.body, wanted), f"{path} {header.no_header(place.header)}")
        if others:
            unread = listed(other.sheet.title for other in others)
            warn(f"{path}: only the sheet {place.sheet.title!r} is read, and not {unread}")
        names = header.column_names(place.header)
        tables = []
        for chunk in chunks(_records(path, place)):
            columns = {name: column_of([cells[column] for _, cells in chunk]) for column, name in enumerate(names)}
            tables.append(Table(str(path), columns, np.array([number for number, _ in chunk])))
    return concatenate(str(path), tables)
