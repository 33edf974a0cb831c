"""A table's columns as features: numbers and dates however they are spelled, and else text.

"1,003" and "01/06/2021" can each be read in two ways. The first of these that has anything to say decides: the user's
flag, the column's other cells, the table's other columns, the way that a model read the column, and the file's
separator. If none does, the table is refused.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lnl_jax.data import dates, numbers
from lnl_jax.data.dataset import Dataset, DateOrder, Kind, Spelling, canonical, listed
from lnl_jax.data.formats.table import Table, as_text
from lnl_jax.data.labels import MISSING_MARKS
from lnl_jax.data.numbers import COMMA, OTHER_MARK, POINT, SYMBOLS, Numerals
from lnl_jax.data.options import Columns
from lnl_jax.errors import InputError, require, warn

# A column is one of numbers, or of dates, if this share of its cells are. The others, such as "unknown", become gaps.
LEAST_SHARE = 0.9
SAMPLE = 2_000
FEW_RECORDS = 16
_PLAIN_OR_BLANK = re.compile(r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?)?")
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

_GAPS = pa.array(["", ".", "inf", "-inf", "Inf", "-Inf", *sorted(MISSING_MARKS)], pa.large_string())
Choice = TypeVar("Choice")


class Feature(NamedTuple):
    """One column, as `Dataset.features`, `Dataset.spellings` and `Dataset.cells` hold it."""

    values: np.ndarray
    spelling: Spelling
    cells: np.ndarray


def _leader(counts: Mapping[Choice, int]) -> Choice | None:
    """The choice with the highest count, unless there is a tie."""
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    is_alone = len(ranked) == 1 or (len(ranked) > 1 and counts[ranked[0]] > counts[ranked[1]])
    return ranked[0] if is_alone else None


def _texts(column: pa.ChunkedArray) -> np.ndarray:
    """Equal cells share one Python string, so a column costs eight bytes a row."""
    coded = as_text(column).combine_chunks().dictionary_encode()
    names = []
    for cell in coded.dictionary.to_pylist():
        name = canonical(cell).strip()
        is_boolean = name.lower() in ("true", "false")  # each program has its own capitals for these
        names.append("" if name in MISSING_MARKS else name.lower() if is_boolean else name)
    return np.array(names, object)[coded.indices.to_numpy()]


def _floats(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def _filled(column: pa.ChunkedArray) -> pa.Array:
    """The cells as text, with nulls for the gaps."""
    cells = pc.utf8_trim_whitespace(as_text(column)).combine_chunks()
    return pc.if_else(pc.is_in(cells, _GAPS), None, cells)


@dataclass(frozen=True)
class _Survey:
    """What a sample of a column shows of its spelling.

    Attributes:
        holds: What its cells are.
        units: The unit of its numbers that is not one of `SYMBOLS`, if there is any.
        decimal: Its decimal mark, if only one fits.
        has_codes: Its numbers have leading zeros, as 007 does.
    """

    holds: str
    units: tuple[str, ...] = ()
    decimal: str | None = None
    has_codes: bool = False

    @classmethod
    def of(cls, column: pa.ChunkedArray, known: Spelling | None) -> "_Survey":
        """The survey of a column of text. A model's `known` spelling says what it holds."""
        cells = _filled(column).drop_null()
        cells = cells.take(np.arange(0, len(cells), len(cells) // SAMPLE + 1))
        numerals = Numerals.of(cells)
        units = known.units if known else tuple(numbers.worded_unit(cells, numerals))
        fits = {mark: numerals.how_many(mark, [*units, *SYMBOLS]) for mark in OTHER_MARK}
        has_codes = bool(pc.any(pc.match_substring_regex(cells, r"^0\d+$")).as_py())
        if known:
            holds: str = known.holds
        elif max(fits.values()) >= LEAST_SHARE * len(cells):
            holds = "text" if has_codes and len(pc.unique(cells)) <= numbers.FEW_VALUES else "numbers"
        else:
            most_dates = max(np.isfinite(dates.seconds(cells.to_pylist(), order)).mean() for order in ORDERS)
            holds = "dates" if most_dates >= LEAST_SHARE else "text"
        return cls(holds, units, _leader(fits), has_codes)


def _check_gaps(name: str, cells: pa.Array, values: np.ndarray, what: str) -> None:
    """Speak of the cells that are filled, but could not be read as `what`."""
    others = cells.filter(pa.array(np.isnan(values))).drop_null()
    if len(others):
        examples = listed(pc.unique(others)[:3].to_pylist())
        require(2 * len(others) <= len(cells), f"the column {name!r} must hold {what}, but has {examples}")
        warn(f"{len(others):,} cells of the column {name!r} are no {what} and count as gaps, such as {examples}")


def _mark_by_separator(name: str, cells: pa.Array, numerals: Numerals, separator: str) -> str:
    """The decimal mark of a column whose marks all stand before three digits, when nothing else tells."""
    usual = COMMA if separator == ";" else POINT  # a spreadsheet takes semicolons where commas are decimal marks
    # "765" beside "1.003" looks like thousands. But where commas part the cells, a program wrote that point.
    if separator not in ("", ",") and 0 < numerals.share_with(usual) < 1:
        example = cells.filter(pc.match_substring(cells, usual))[0].as_py()
        raise InputError(
            f"{example!r} in the column {name!r} could have a fraction or thousands; "
            "name the decimal mark with --decimal point or --decimal comma"
        )
    return usual


def _numbers(
    name: str, table: Table, survey: _Survey, known: Spelling | None, chosen: str | None, of_table: str | None
) -> Feature:
    """A column of numbers in text. The decimal mark is `chosen` by the user, or shown by the rest `of_table`."""
    cells = _filled(table.columns[name])
    shown = survey.decimal or of_table
    if (chosen or shown) == POINT and shown == POINT and pc.all(pc.match_substring_regex(cells, numbers.PLAIN)).as_py():
        values = _floats(cells)  # the usual case, which is far quicker
        marks = POINT if pc.any(pc.match_substring(cells, POINT)).as_py() else ""
        as_known = _texts(table.columns[name]) if survey.has_codes else values
        return Feature(values, Spelling("numbers", POINT, marks), as_known)

    numerals = Numerals.of(cells)
    units = known.units if known else (*survey.units, *numerals.symbols())
    if len(units) > 1 and not known:
        warn(f"the column {name!r} mixes the units {listed(units)}, and only their numbers are read")
    marks = "".join(mark for mark in OTHER_MARK if numerals.share_with(mark))
    of_model = known.decimal if known and set(marks) <= set(known.marks) else None
    decimal = chosen or shown or of_model or _mark_by_separator(name, cells, numerals, table.separator)
    values = _floats(numerals.plain(decimal, units))
    _check_gaps(name, cells, values, f"numbers in {' or '.join(units)}" if units else "numbers")

    # Digests must never change, so they rest on the cells alone, and know no unit but the symbols.
    as_known = values if decimal == (shown or POINT) else _floats(numerals.plain(shown or POINT, units))
    if survey.units or survey.has_codes:
        as_known = _texts(table.columns[name])
    return Feature(values, Spelling("numbers", decimal, marks, units), as_known)


class _Dates(NamedTuple):
    """A column of dates: its cells, and their seconds in each order."""

    cells: pa.Array
    seconds: dict[DateOrder, np.ndarray]

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "_Dates":
        cells = _filled(column)
        coded = cells.fill_null("").dictionary_encode()
        distinct, places = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        return cls(cells, {order: dates.seconds(distinct, order)[places] for order in ORDERS})

    @property
    def order(self) -> DateOrder | None:
        """The order that more of the cells fit."""
        return _leader({order: int(np.isfinite(values).sum()) for order, values in self.seconds.items()})

    def ambiguous_cell(self) -> str | None:
        """A cell that is another date in each order. Dates with dots have their day first everywhere."""
        day_first, month_first = self.seconds.values()
        cells = self.cells.filter(pa.array(np.abs(day_first - month_first) > 0))
        return cells[0].as_py() if len(cells) and "." not in cells[0].as_py()[:3] else None


def _dates(name: str, table: Table, found: _Dates, known: Spelling | None, chosen: DateOrder | None) -> Feature:
    """A column of dates, in the order that the user has `chosen` or the table shows."""
    order = chosen or (known.date_order if known else None)
    if order is None and (example := found.ambiguous_cell()):
        raise InputError(
            f"{example!r} in the column {name!r} could have its day or its month first; "
            "say which with --dates day-first or --dates month-first"
        )
    values = found.seconds[order or "day-first"]
    _check_gaps(name, found.cells, values, "dates")
    return Feature(values, Spelling("dates", date_order=order), _texts(table.columns[name]))


def _is_numeric(column: pa.ChunkedArray) -> bool:
    return any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _of_small_request(table: Table, options: Columns, known: Mapping[str, Spelling]) -> dict[str, Feature] | None:
    """A few new rows whose numbers leave nothing to decide, or else None. Arrow would take longer over each column."""
    if len(table) > FEW_RECORDS or options.decimal or table.separator not in ("", ","):
        return None
    features = {}
    for name, spelling in known.items():
        column = table.columns[name]
        if spelling.holds == "text":
            values = _texts(column)
        elif spelling.holds == "numbers" and spelling.decimal == POINT:
            cells = ["" if cell is None else str(cell) for cell in column.to_pylist()]
            if not all(map(_PLAIN_OR_BLANK.fullmatch, cells)):
                return None
            values = np.array([cell or "nan" for cell in cells], float)
        else:
            return None
        features[name] = Feature(values, spelling, values)
    return features


def read_features(
    table: Table, names: Iterable[str], options: Columns = Columns(), known: Mapping[str, Spelling] | None = None
) -> dict[str, Feature]:
    """Read the columns `names`.

    Args:
        table: The cells.
        names: The columns to read.
        options: The user's word on the decimal mark and on the order of dates.
        known: How a model read each column of its training table. By default the cells decide what they hold.
    """
    if known and (features := _of_small_request(table, options, known)):
        return features
    known_as = {name: known[name] if known else None for name in names}
    columns = {name: table.columns[name] for name in known_as}
    surveys = {name: _Survey.of(cells, known_as[name]) for name, cells in columns.items() if not _is_numeric(cells)}
    holds = {name: surveys[name].holds if name in surveys else "numbers" for name in columns}
    holds |= {name: spelling.holds for name, spelling in (known or {}).items()}
    date_columns = {name: _Dates.of(cells) for name, cells in columns.items() if holds[name] == "dates"}

    # A column that is written as it was in training says nothing new of the others.
    marks = Counter(
        survey.decimal
        for name, survey in surveys.items()
        if survey.decimal and not (known and survey.decimal == known[name].decimal and known[name].marks)
    )
    orders = Counter(column.order for column in date_columns.values() if column.order)
    chosen_mark = {"point": POINT, "comma": COMMA, None: None}[options.decimal]

    features = {}
    for name, column in columns.items():
        if holds[name] == "text":
            texts = _texts(column)
            features[name] = Feature(texts, Spelling("text"), texts)
        elif holds[name] == "dates":
            order = options.dates or date_columns[name].order or _leader(orders)
            features[name] = _dates(name, table, date_columns[name], known_as[name], order)
        elif name in surveys:
            features[name] = _numbers(name, table, surveys[name], known_as[name], chosen_mark, _leader(marks))
        else:
            values = _floats(column)
            features[name] = Feature(values, Spelling("numbers"), values)
    return features


def with_features(data: Dataset, features: Mapping[str, Feature]) -> Dataset:
    """`data` with these columns as its content."""
    return replace(
        data,
        features={name: each.values for name, each in features.items()},
        spellings={name: each.spelling for name, each in features.items()},
        cells={name: each.cells for name, each in features.items()},
    )


def without_features(data: Dataset, names: Collection[str], *, known_by: bool) -> Dataset:
    """`data` without the features `names`. Its rows may still be `known_by` them, in their digests."""
    if not names:
        return data
    assert data.layout and data.features and data.cells

    def others(columns: Mapping[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in columns.items() if name not in names}

    features = others(data.features)
    layout = replace(data.layout, unread=(*data.layout.unread, *names))
    is_main_part = data.kind is Kind.TABLE
    layout = replace(layout, content=tuple(features)) if is_main_part else replace(layout, details=tuple(features))
    cells = data.cells if known_by else others(data.cells)
    return replace(data, features=features or None, spellings=others(data.spellings), cells=cells, layout=layout)
