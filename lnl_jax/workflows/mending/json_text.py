"""Changing a few values in JSON as text. Parsing and writing it again would change digits, escapes and spaces."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Key = str | int

_DECODER = json.JSONDecoder()
_FILLER = re.compile(r"[\s,:]*")  # between keys and values, in a text that is known to be valid


class Member(NamedTuple):
    """A value in an object or a list: its key or place, and where its text starts and ends."""

    key: Key
    start: int
    end: int


def _after_filler(text: str, start: int) -> int:
    match = _FILLER.match(text, start)
    assert match
    return match.end()


def members(text: str, start: int = 0) -> Iterator[Member]:
    """The members of the object or list that is the first value in `text` from `start` on."""
    start = _after_filler(text, start)
    is_object = text[start] == "{"
    place = 0
    end = start + 1
    while text[start := _after_filler(text, end)] not in "]}":
        key: Key = place
        if is_object:
            key, end = _DECODER.raw_decode(text, start)
            start = _after_filler(text, end)
        _, end = _DECODER.raw_decode(text, start)
        yield Member(key, start, end)
        place += 1


def _written(value: Any, like: str) -> str:
    """`value` as JSON. Its letters are escaped if the text `like` escapes its own."""
    return json.dumps(value, ensure_ascii=like.isascii() and "\\u" in like)


def with_value(text: str, path: Sequence[Key], value: Any) -> str:
    """`text` with `value` at `path`. If the last key is not there, it is added at the end of its object or list."""
    *outer, last = path
    start = _after_filler(text, 0)
    for key in outer:
        start = [member.start for member in members(text, start) if member.key == key][-1]  # the last of a key counts
    siblings = list(members(text, start))
    if old := [member for member in siblings if member.key == last]:
        return text[: old[-1].start] + _written(value, text) + text[old[-1].end :]
    added = _written(value, text) if isinstance(last, int) else f"{_written(last, text)}: {_written(value, text)}"
    end = siblings[-1].end if siblings else start + 1
    return text[:end] + (", " if siblings else "") + added + text[end:]
