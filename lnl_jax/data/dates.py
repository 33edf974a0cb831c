"""Dates as people write them, with or without a time of day, as seconds since 1970."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from dateutil import parser

from lnl_jax.data.dataset import DateOrder

_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]|$)")
_NUMBERED = r"\d\d?[/-]\d\d?[/-]\d\d(?:\d\d)?|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"  # 1.2.10 is a version
_YEAR_FIRST = r"\d{4}[/.-]\d\d?[/.-]\d\d?"
_NAMED = r"\d\d?[ .-]*[A-Za-z]{3,9}[ .,-]*\d\d(?:\d\d)?|[A-Za-z]{3,9}[ .]+\d\d?,? \d{4}"
_DATE = re.compile(rf"(?:({_NUMBERED})|({_YEAR_FIRST}|{_NAMED}))(?:[ ,T]+(\d\d?:\d\d.{{0,16}}))?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@lru_cache(2**17)  # a column has far fewer days and times of day than moments, and the parser is slow
def _parsed(text: str, day_first: bool = False) -> datetime:
    return parser.parse(text, dayfirst=day_first, default=_EPOCH, ignoretz=True)


def _moment(cell: str, order: DateOrder) -> datetime | None:
    if _ISO.match(cell):
        return datetime.fromisoformat(cell)
    if not (match := _DATE.fullmatch(cell)):
        return None
    numbered, other, time = match.groups()
    day = _parsed(other) if other else _parsed(numbered, order == "day-first")
    # The parser swaps the day and the month if they do not fit, which would hide a wrong order.
    if numbered and int(re.split(r"\D", numbered)[0]) != (day.day if order == "day-first" else day.month):
        return None
    return day + (_parsed(time) - _EPOCH) if time else day


def _seconds(cell: str, order: DateOrder) -> float:
    """A time without a zone counts as UTC, so that it is the same on every machine."""
    try:
        moment = _moment(cell, order)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else np.nan
    except (ValueError, OverflowError):
        return np.nan


def seconds(cells: Sequence[str], order: DateOrder) -> np.ndarray:
    """float64[N], with NaN for each cell that is no date in that order."""
    return np.array([_seconds(cell, order) for cell in cells], np.float64)
