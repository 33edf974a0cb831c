"""Editing a CSV or TSV file. Only the text of the edited cells changes."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from lnl_jax.data.formats import delimited, text
from lnl_jax.data.formats.delimited import Dialect
from lnl_jax.data.formats.header import column_names
from lnl_jax.data.layout import wanted_columns
from lnl_jax.data.options import Request
from lnl_jax.errors import require
from lnl_jax.workflows.mending import Edits
from lnl_jax.workflows.mending.text_files import rewriting


def _cell_pattern(dialect: Dialect) -> re.Pattern[str]:
    """Matches one cell as `Dialect.split` finds it, with its quotes and spaces."""
    bare = rf"[^{re.escape(dialect.separator)}\r\n]*"
    return re.compile(rf' *"(?:[^"]|"")*+"|{bare}' if dialect.quoted else bare)


def _in_place_of(old: str, value: Any, dialect: Dialect) -> str:
    """`value` as a cell, with the spaces around the cell `old` and, if it had them, its quotes."""
    new = "" if value is None else str(value)
    content = old.strip(" ")
    before = old[: len(old) - len(old.lstrip(" "))]
    after = old[len(before) + len(content) :]
    breaks_record = any(mark in new for mark in (dialect.separator, "\r", "\n"))
    if dialect.quoted and (content.startswith('"') or breaks_record or '"' in new):
        return before + '"' + new.replace('"', '""') + '"'  # nothing may follow a closing quote
    require(not breaks_record, f"the label {new!r} cannot stand in a table that has no quotes")
    return before + new + after


def _edited(record: str, new_cells: Mapping[int, Any], dialect: Dialect, cell: re.Pattern[str]) -> str:
    """`record` with new values for some of its cells, by their place."""
    cells = []
    start = 0
    while True:
        match = cell.match(record, start)
        assert match
        cells.append(match[0])
        if not record.startswith(dialect.separator, match.end()):
            break
        start = match.end() + 1
    cells += [""] * (max(new_cells) + 1 - len(cells))  # a record may stop short of its label
    for place, value in new_cells.items():
        cells[place] = _in_place_of(cells[place], value, dialect)
    return dialect.separator.join(cells) + record[match.end() :]


def _next_record(lines: Iterator[str], dialect: Dialect) -> list[str]:
    """Take the lines of one record from `lines`."""
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    next(dialect.split(remembered()))
    return taken


def rewrite(path: Path, out: Path, request: Request, edits: Edits) -> None:
    """Copy `path` to `out` with the `edits`."""
    dialect = delimited.dialect_of(path, wanted_columns(request), text.codec_of(path, request.columns.encoding))
    place_of = {name: place for place, name in enumerate(column_names(dialect.header))}
    cell = _cell_pattern(dialect)
    with rewriting(path, dialect.codec, out) as (file, copy):
        lines = iter(file)
        next_line = 1
        for line, edit in sorted(edits.items()):
            copy.writelines(islice(lines, line - next_line))
            record = _next_record(lines, dialect)
            next_line = line + len(record)
            if edit is not None:
                new_cells = {place_of[name]: value for name, value in edit.items()}
                copy.write(_edited("".join(record), new_cells, dialect, cell))
        copy.writelines(lines)
