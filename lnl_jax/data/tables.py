"""Our own CSV files: written so that names stay text in a spreadsheet, and read back however they were saved."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lnl_jax.data.dataset import listed
from lnl_jax.data.formats import delimited, text
from lnl_jax.data.formats.header import name_key
from lnl_jax.errors import require
from lnl_jax.runtime import files

# Apostrophes in front count too, so that escaping can be undone exactly. A plain number starts no formula.
FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@])")

Row = tuple[int, dict[str, str]]
"""A record's line number, and its cells by column name."""


def escape(cell: str) -> str:
    """`cell` with an apostrophe in front if a spreadsheet would run it as a formula."""
    return "'" + cell if FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    """The inverse of `escape`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a UTF-8 CSV, whole or not at all.

    Excel shows accents only in a file that starts with a byte order mark. Since the mark trips some other programs,
    a file that is all ASCII goes without.
    """
    rows = list(rows)
    is_ascii = all("".join(row).isascii() for row in (header, *rows))
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with files.replacing(path) as partial, partial.open("w", encoding=encoding, errors="replace", newline="") as file:
        plain = csv.writer(file)
        quoting = csv.writer(file, quoting=csv.QUOTE_ALL)
        plain.writerow(header)
        for row in rows:
            # Readers, ours too, drop a leading space unless it is quoted.
            writer = quoting if any(cell.startswith(" ") for cell in row) else plain
            writer.writerow(map(escape, row))


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The named columns of every record that is not blank. Column names match in any letter case.

    Args:
        path: A CSV or TSV file.
        required: The columns that it must have.
        optional: Further columns to read if it has them.
    """
    dialect = delimited.dialect_of(path, [[name] for name in required], text.announced_codec(path))
    header = [name_key(cell) for cell in dialect.header]
    require(
        set(map(name_key, required)) <= set(header),
        f"{path} needs a header with {' and '.join(map(repr, required))}, "
        f"but its columns seem to be {listed(dialect.header, 12)}",
    )
    for name in required:
        require(header.count(name_key(name)) == 1, f"{path} has more than one column {name!r}")
    places = {name: header.index(name_key(name)) for name in (*required, *optional) if name_key(name) in header}
    return [
        (line, {name: unescape(cells[place]) for name, place in places.items()})
        for line, cells in delimited.records(path, dialect)
    ]
