"""Editing a text file so that every other byte stays."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from lnl_jax.data.formats.text import BYTE_ORDER_MARK, opened
from lnl_jax.errors import InputError, require


@contextmanager
def rewriting(path: Path, codec: str, out: Path) -> Iterator[tuple[TextIO, TextIO]]:
    """Yields the text of `path`, and its copy `out` to write to. The copy has the same encoding and byte order mark."""
    if not codec.startswith("utf"):  # Japanese and Chinese code pages have two codes for some characters
        content = path.read_bytes()
        advice = "save it as UTF-8, and audit it again"
        require(content.decode(codec).encode(codec) == content, f"{path} cannot be copied exactly in {codec}; {advice}")
    try:
        with opened(path, codec) as file, out.open("w", encoding=codec, newline="") as copy:
            if file.tell():
                copy.write(BYTE_ORDER_MARK)
            yield file, copy
    except UnicodeEncodeError as error:
        letters = error.object[error.start : error.end]
        raise InputError(
            f"{path} is in {codec}, which lacks the {letters!r} of a new label; save it as UTF-8"
        ) from None
