"""Sharing the encoding of an input between hosts. The first ends with every row's vector in its cache."""

import io
import warnings
from pathlib import Path

import jax
import numpy as np

from lnl_jax import encoders
from lnl_jax.data import readers
from lnl_jax.data.dataset import Kind
from lnl_jax.data.options import Columns
from lnl_jax.encoders import cache
from lnl_jax.errors import DataWarning, require
from lnl_jax.runtime import hosts


def _packed(recorded: list[cache.Entries]) -> bytes:
    file = io.BytesIO()
    np.savez(file, *(field for entries in recorded for field in entries), allow_pickle=False)
    return file.getvalue()


def _unpacked(content: bytes) -> list[cache.Entries]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        fields = list(arrays.values())
    width = len(cache.Entries._fields)
    return [cache.Entries(str(fields[at]), *fields[at + 1 : at + width]) for at in range(0, len(fields), width)]


def encode_together(source: str, columns: Columns, backbone: str | Path | None, image_size: int, quiet: bool) -> None:
    """Encode this host's share of the rows, and send it to the first. Every host must call this alike.

    Each keeps its share in its own cache as it goes, so after a failure only what was not yet saved is encoded again.
    """
    with warnings.catch_warnings(action="ignore", category=DataWarning), cache.recording() as recorded:
        data = readers.read(source, columns)
        require(data.kind in (Kind.IMAGES, Kind.TEXT), "several hosts can share only the encoding of images or texts")
        encoder = encoders.choose(data, backbone, image_size)
        own_rows = np.arange(jax.process_index(), len(data), jax.process_count())
        if len(own_rows):
            encoder.encode(data.take(own_rows), quiet=quiet)
    hosts.wait_for_all("rows encoded")
    for content in hosts.to_first(_packed(recorded)):
        for entries in _unpacked(content):
            cache.take_in(entries)
