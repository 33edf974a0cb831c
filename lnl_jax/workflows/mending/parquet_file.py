"""Editing a parquet file. The copy has the same schema, metadata, row groups and compression."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lnl_jax.data.options import Request
from lnl_jax.errors import InputError, warn
from lnl_jax.workflows.mending import Edits

ARROW_SCHEMA = b"ARROW:schema"


def _with_cells(column: pa.ChunkedArray, new_cells: Mapping[int, Any]) -> pa.ChunkedArray:
    """`column` with new values by record. Categories keep their order, and those that no record has."""
    is_coded = pa.types.is_dictionary(column.type)
    values = pa.array(new_cells.values()).cast(column.type.value_type if is_coded else column.type)
    values = values.dictionary_encode().cast(column.type) if is_coded else values
    places = np.arange(len(column))
    places[list(new_cells)] = len(column) + np.arange(len(values))
    return pa.chunked_array([*column.chunks, values]).unify_dictionaries().take(places)


def _with_index_column(table: pa.Table, path: Path) -> pa.Table:
    """pandas stores an index that counts as its start and step, which cannot skip a row. Make it a column."""
    described = json.loads((table.schema.metadata or {}).get(b"pandas", "{}"))
    index = next(iter(described.get("index_columns", ())), None)
    if not isinstance(index, dict) or (index["name"], index["start"], index["step"]) == (None, 0, 1):
        return table
    numbers = np.arange(index["start"], index["stop"], index["step"])
    if len(numbers) != len(table):  # pandas ignores it already
        return table
    is_free = isinstance(index["name"], str) and index["name"] not in table.column_names
    name = index["name"] if is_free else "__index_level_0__"
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described["columns"].append({"name": index["name"], "field_name": name, **types})
    described["index_columns"] = [name]
    warn(f"rows are left out of {path.name}, so the copy holds pandas' index as the column {name!r}")
    metadata = table.schema.metadata | {b"pandas": json.dumps(described).encode()}
    return table.append_column(name, pa.array(numbers)).replace_schema_metadata(metadata)


def _options(metadata: pq.FileMetaData) -> dict[str, Any]:
    """The options of Arrow's writer that store each column as `metadata` says that it was stored."""
    columns = [metadata.row_group(0).column(place) for place in range(metadata.num_columns)]
    leaves = [metadata.schema.column(place) for place in range(metadata.num_columns)]
    codecs = {each.path_in_schema: each.compression.replace("UNCOMPRESSED", "NONE") for each in columns}
    decimals = [leaf for leaf in leaves if leaf.logical_type.type == "DECIMAL"]
    return {
        "compression": next(iter(codecs.values())) if len(set(codecs.values())) == 1 else codecs,
        "store_schema": ARROW_SCHEMA in (metadata.metadata or {}),
        "use_deprecated_int96_timestamps": any(leaf.physical_type == "INT96" for leaf in leaves),
        "use_compliant_nested_type": not any(".list.item" in leaf.path for leaf in leaves),
        "store_decimal_as_integer": any(leaf.physical_type.startswith("INT") for leaf in decimals),
    }


def _edited(table: pa.Table, edits: Edits) -> pa.Table:
    for name in {name for edit in edits.values() for name in edit or ()}:
        new_cells = {record: edit[name] for record, edit in edits.items() if edit and name in edit}
        place = table.column_names.index(name)
        table = table.set_column(place, table.field(place), _with_cells(table[place], new_cells))
    return table


def rewrite(path: Path, out: Path, request: Request, edits: Edits) -> None:
    """Copy `path` to `out` with the `edits`."""
    with pq.ParquetFile(path) as file:
        table, metadata = file.read(), file.metadata
    is_kept = np.ones(len(table), bool)
    is_kept[[record for record, edit in edits.items() if edit is None]] = False
    options = _options(metadata)
    try:
        table = _edited(table, edits)
        table = table if is_kept.all() else _with_index_column(table, path)
        with pq.ParquetWriter(out, table.schema, **options) as writer:
            start = 0
            for size in (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)):
                if is_kept[start : start + size].any():
                    writer.write_table(table.slice(start, size).filter(is_kept[start : start + size]), size)
                start += size
            others = {key: value for key, value in (metadata.metadata or {}).items() if key != ARROW_SCHEMA}
            writer.add_key_value_metadata(others | (table.schema.metadata or {}))
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path} cannot be mended without changing its schema: {error}") from error
