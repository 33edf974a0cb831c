"""A CSV or TSV file as a table."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lnl_jax.data.formats import delimited, text
from lnl_jax.data.formats.header import Wanted, column_names
from lnl_jax.data.formats.table import Table, chunks
from lnl_jax.errors import InputError


def _holds_records(table: Table, column: str, cell: str) -> bool:
    """The lines of a cell are records themselves: most have a known value where the least varied column stands."""
    names = list(table.columns)
    others = [name for name in names if name != column and table.sample(name)]
    if not others:
        return False
    witness = min(others, key=lambda name: len(set(table.sample(name))) / len(table.sample(name)))
    known = set(table.sample(witness))
    lines = [line.split(table.separator) for line in cell.splitlines() if line.strip()]
    # The cell's first line lacks the start of its record, and its last line the end.
    if names.index(witness) > names.index(column):
        lines, place = lines[:-1], names.index(witness) - len(names)
    else:
        lines, place = lines[1:], names.index(witness)
    found = [cells[place] for cells in lines if -len(cells) < place < len(cells) - 1 and cells[place] in known]
    is_telling = len(found) > 2 or any(len(value) > 2 for value in found)  # a digit or two may be chance
    return is_telling and 2 * len(found) > len(lines)


def _refuse_stray_quotes(table: Table) -> None:
    """Two stray quotes make valid CSV of everything between them. In a file of real paragraphs nothing can tell."""
    for column, cells in table.columns.items():
        long_records = pc.indices_nonzero(pc.match_substring_regex(cells, r"[\r\n]")).to_pylist()
        if len(long_records) > max(5, len(table) // 50):
            continue
        for record in long_records[:100]:
            cell = cells[record].as_py()
            if _holds_records(table, column, cell):
                first_line = table.lines[record]
                last_line = first_line + cell.count("\n") + cell.count("\r") - cell.count("\r\n")
                raise InputError(
                    f"{table.name}: line {first_line} opens a quote that only line {last_line} closes, which makes one "
                    'cell of the rows between. Remove both quotes, or write each as "" inside a quoted cell'
                )


def load(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    """The table in `path`. All its cells are strings."""
    dialect = delimited.dialect_of(path, wanted, text.announced_codec(path, encoding))
    names = column_names(dialect.header)
    pieces: list[list[pa.Array]] = [[] for _ in names]
    lines = [np.zeros(0, int)]
    for chunk in chunks(delimited.records(path, dialect)):
        chunk_lines, records = zip(*chunk, strict=True)
        lines.append(np.array(chunk_lines))
        for piece, cells in zip(pieces, zip(*records, strict=True), strict=True):
            piece.append(pa.array(cells, pa.large_string()))
    columns = {name: pa.chunked_array(piece, pa.large_string()) for name, piece in zip(names, pieces, strict=True)}
    table = Table(str(path), columns, np.concatenate(lines), separator=dialect.separator)
    if len(table) > 1:
        _refuse_stray_quotes(table)
    return table
