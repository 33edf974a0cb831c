"""The file formats of tables."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lnl_jax.data.formats import csv_files, json_files, xlsx
from lnl_jax.data.formats.header import Wanted
from lnl_jax.data.formats.table import Table, from_arrow
from lnl_jax.data.limits import check_rows
from lnl_jax.errors import InputError, require

MAX_PARQUET_BYTES = 16 * 2**30
# How binary files begin, and what to do with one whose name says that it is text.
SIGNATURES = {
    b"PK\x03\x04": "is a workbook or an archive; end its name with .xlsx, or unpack it",
    b"PAR1\x15": "is parquet; end its name with .parquet",
    b"\x1f\x8b": "is compressed; unpack it",
    b"\xd0\xcf\x11\xe0": "is an old or a locked workbook of Excel; save it as xlsx, without a password",
}
TEXT_FORMATS = ("csv", "json")
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".xlsx": "xlsx",
}


def _load_parquet(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    try:
        with pq.ParquetFile(path) as file:
            check_rows(file.metadata.num_rows)
            size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
            require(size <= MAX_PARQUET_BYTES, f"{path} unpacks to over {MAX_PARQUET_BYTES >> 30} GB, the limit")
            return from_arrow(str(path), file.read())
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"{path} has a type that Arrow lacks ({error}); save that column as floats or text") from error
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as parquet: {error}") from error


_LOADERS: dict[str, Callable[[Path, Wanted, str | None], Table]] = {
    "csv": csv_files.load,
    "json": json_files.load,
    "parquet": _load_parquet,
    "xlsx": xlsx.load,
}


def format_of(path: Path) -> str:
    """The format that a table's suffix names."""
    return FORMAT_OF_SUFFIX[path.suffix.lower()]


def load(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    """The table in `path`, whose header should have the `wanted` columns. `encoding` is the user's, for a text file."""
    require(path.is_file(), f"{path} is no file")
    if format_of(path) in TEXT_FORMATS:
        with path.open("rb") as file:
            start = file.read(8)
        for signature, cause in SIGNATURES.items():
            require(not start.startswith(signature), f"{path} {cause}")
    return _LOADERS[format_of(path)](path, wanted, encoding)
