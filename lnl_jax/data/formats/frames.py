"""Tables from Python: pandas, Polars, Arrow, Hugging Face datasets, and dicts of columns.

None of these libraries is imported. Their objects are known by what they can do.
"""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lnl_jax.data.formats.header import column_names
from lnl_jax.data.formats.table import Table, column_of, from_arrow, plain
from lnl_jax.data.limits import check_rows
from lnl_jax.data.pictures import is_pillow_image
from lnl_jax.errors import require

NAME = "the table"
INDEX = "__index_level_0__"  # what pandas calls its index in a parquet file


def is_frame(source: Any) -> bool:
    """`source` is a table of one of the libraries that `load` knows."""
    return any(hasattr(type(source), method) for method in ("iloc", "with_format", "collect", "__arrow_c_stream__"))


def load(source: Any) -> Table:
    """The table of a frame, or of a dict of columns."""
    if isinstance(source, Mapping):
        return _from_columns(list(source), list(source.values()))
    if hasattr(type(source), "iloc"):
        return _from_pandas(source if source.ndim == 2 else source.to_frame())
    if hasattr(type(source), "with_format"):
        return _from_hugging_face(source)
    if hasattr(type(source), "collect_schema"):
        return _from_polars(source.lazy().collect())
    return from_arrow(NAME, pa.table(source.collect() if hasattr(type(source), "collect") else source))


def _from_polars(frame: Any) -> Table:
    check_rows(len(frame))
    columns = {}
    for series in frame:
        try:
            columns[series.name] = plain(pa.chunked_array(series))
        except pa.ArrowException:  # Polars has types of its own, such as integers of 128 bits
            columns[series.name] = column_of(series.to_list())
    return Table(NAME, columns, np.arange(len(frame)))


def _storable(cell: Any) -> Any:
    """A cell that Arrow can hold: a path as text, and an image as the content of a file."""
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if is_pillow_image(cell):
        content = io.BytesIO()
        cell.save(content, "TIFF")  # which takes every mode, and loses nothing
        return content.getvalue()
    return cell


def _column(cells: Any) -> pa.ChunkedArray:
    if hasattr(cells, "isna"):
        if cells.dtype != object:
            return column_of(cells.array if cells.dtype.name == "category" else cells)
        cells = cells.where(cells.notna(), None)
    elif getattr(cells, "ndim", 0) == 1 and cells.dtype != object:
        return column_of(np.asarray(cells))
    return column_of([_storable(cell) for cell in cells])


def _from_columns(names: list[Any], columns: list[Any]) -> Table:
    require(columns, "the input is empty")
    for name, cells in zip(names, columns, strict=True):
        require(hasattr(cells, "__len__") and not isinstance(cells, str), f"{name!r} must hold one value for each row")
        require(len(cells) == len(columns[0]), f"{name!r} and {names[0]!r} differ in their number of rows")
    check_rows(len(columns[0]))
    named = zip(column_names(list(map(str, names))), map(_column, columns), strict=True)
    return Table(NAME, dict(named), np.arange(len(columns[0])))


def _from_pandas(frame: Any) -> Table:
    names = list(frame.columns)
    columns = [frame.iloc[:, place] for place in range(len(names))]
    if frame.index.nlevels == 1 and frame.index.is_unique and frame.index.tolist() != list(range(len(frame))):
        names.append(INDEX)
        columns.append(frame.index.to_series())
    return _from_columns(names, columns)


def _from_hugging_face(dataset: Any) -> Table:
    require(hasattr(dataset, "__len__"), "a streaming dataset cannot be read; load it without streaming=True")
    check_rows(len(dataset))
    # A slice, unlike `dataset.data`, follows any shuffling or filtering.
    table = from_arrow(NAME, dataset.with_format("arrow")[:])
    class_names = {name: feature.names for name, feature in dataset.features.items() if hasattr(feature, "names")}
    return replace(table, class_names=class_names)
