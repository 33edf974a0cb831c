"""Text files: their size, their encoding, and their lines."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from lnl_jax.data.formats.header import SEARCHED_ROWS
from lnl_jax.data.limits import MAX_ROWS, check_rows
from lnl_jax.errors import InputError, require, warn

MAX_BYTES = 2**30
BYTE_ORDER_MARK = "\ufeff"
WESTERN = "cp1252"
# What Excel writes as "CSV UTF-8", as "Unicode Text", and as plain "CSV" in western Europe and the Americas.
ENCODINGS = ["utf_8", "utf_16", WESTERN]
MOST_GARBLE = 0.5  # by charset_normalizer's measure; Cyrillic or Chinese that is read as WESTERN has more
ADVICE = "save it as UTF-8, or name its encoding with --encoding, such as cp1250, cp1251, cp1254 or shift_jis"


def check_size(path: Path) -> None:
    """Refuse a text file of too many bytes or records, before it is decoded or held in memory."""
    require(path.is_file(), f"no such file: {path}")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 30} GB; save it as parquet")
    with path.open("rb") as file:
        if sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b"")) <= MAX_ROWS:
            return
        file.seek(0)
        records = 0
        in_quotes = False
        for line in file:
            in_quotes ^= line.count(b'"') % 2 == 1
            if not in_quotes and line.strip(b",;\t\r\n\0"):
                records += 1
    check_rows(records - SEARCHED_ROWS)


def _first_that_fits(path: Path) -> str:
    """The first of `ENCODINGS` in which the file is valid. How likely its text looks never decides between them."""
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == WESTERN and match.chaos >= MOST_GARBLE):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; {ADVICE}")
    return match.encoding


def codec_of(path: Path, chosen: str | None = None) -> str:
    """The codec of a text file, which the user may have `chosen`. It leaves a byte order mark in the text."""
    codec = codecs.lookup(chosen or _first_that_fits(path)).name.removesuffix("-sig")
    if codec not in ("utf-16", "utf-32"):
        return codec
    with path.open("rb") as file:
        is_big_endian = file.read(4).startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    return f"{codec}-be" if is_big_endian else f"{codec}-le"


@contextmanager
def opened(path: Path, codec: str) -> Iterator[TextIO]:
    """The file's text after any byte order mark, with its line ends as they are."""
    try:
        with path.open(encoding=codec, newline="") as file:
            if file.read(1) != BYTE_ORDER_MARK:
                file.seek(0)
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in {codec}; {ADVICE}") from None


def warn_of_guess(path: Path, others: int = 0) -> None:
    """Say that `path` and some `others` are taken to be in `WESTERN`. Only a person can check that, so show a word."""
    with opened(path, WESTERN) as file:
        line = next(line for line in file if not line.isascii())
    word = next(word for word in re.split(r'[ \t\r\n,;|"]', line) if not word.isascii())
    more = f", like {others:,} more files" if others else ""
    warn(f"{path} is not Unicode, and is read as Windows-1252{more}. If {word[:40]!r} looks wrong, {ADVICE}")


def announced_codec(path: Path, chosen: str | None = None) -> str:
    """As `codec_of`, for a file that is checked for its size first, and with a warning if the codec is a guess."""
    check_size(path)
    codec = codec_of(path, chosen)
    if codec == WESTERN and not chosen:
        warn_of_guess(path)
    return codec
