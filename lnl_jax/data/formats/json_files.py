"""A JSON list, or JSON Lines, as a table. Either is saved under either suffix."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax.data.formats import label_studio, text
from lnl_jax.data.formats.header import Wanted
from lnl_jax.data.formats.table import Table, cell_text, chunks, column_of, concatenate
from lnl_jax.errors import InputError, require

SHAPE = 'a list of records, or one record on each line, such as {"text": "Hello", "label": "greeting"}'


def _parsed(content: str, where: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}") from None


def _check_is_not_one_object(path: Path, record: dict[str, Any]) -> None:
    """Refuse a file that is one object around all its data, as COCO's files and those of pandas' default are."""
    parts = [key for key, value in record.items() if isinstance(value, list | dict) and len(value) > 1]
    if not parts or len(parts) < len(record) / 2 or label_studio.is_task(record):
        return
    if isinstance(record.get("annotations"), list) and "bbox" in str(record["annotations"][:1]):
        raise InputError(f"{path} holds boxes around objects; detection is not supported")
    raise InputError(
        f"{path} is one JSON object, with its data under {parts[0]!r}. It must be {SHAPE}; "
        'pandas writes that with orient="records"'
    )


def records(path: Path, codec: str) -> Iterator[tuple[int, Any]]:
    """Each record, with its number in the list or its line, from 1."""
    with text.opened(path, codec) as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        start = list(islice(lines, 2))
        require(start, f"{path} is empty")
        first_line = start[0][1].strip()
        if len(start) == 2 and not first_line.startswith("[") and first_line.endswith("}"):
            yield from ((number, _parsed(line, f"{path}, line {number}")) for number, line in chain(start, lines))
            return
    with text.opened(path, codec) as file:
        whole = _parsed(file.read(), str(path))
    if isinstance(whole, dict):
        _check_is_not_one_object(path, whole)
    yield from enumerate(whole, 1) if isinstance(whole, list) else [(start[0][0], whole)]


def _flat_records(path: Path, numbered: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, record in numbered:
        require(isinstance(record, dict), f"{path}, record {number}, is no object. The file must be {SHAPE}")
        for flat in label_studio.answers(record) if label_studio.is_task(record) else [record]:
            yield number, flat


def load(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    """The table in `path`. Cells keep their JSON types."""
    tables = []
    for chunk in chunks(_flat_records(path, records(path, text.announced_codec(path, encoding)))):
        names = dict.fromkeys(name for _, record in chunk for name in record)
        columns = {cell_text(name): column_of([record.get(name) for _, record in chunk]) for name in names}
        tables.append(Table(str(path), columns, np.array([number for number, _ in chunk])))
    return label_studio.with_usual_names(concatenate(str(path), tables))
