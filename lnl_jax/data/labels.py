"""From labels as people write them to class names, and back to the user's own type."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from lnl_jax.data.dataset import LabelType, canonical, listed
from lnl_jax.data.options import Columns
from lnl_jax.errors import InputError, require, warn

# What pandas, R, databases and spreadsheets write for a missing value. "none" is left out: it often names a class.
MISSING_MARKS = frozenset(
    {"NA", "N/A", "n/a", "N.A.", "<NA>", "NaN", "nan", "NAN", "None", "NULL", "null", "\\N", "?", "-", "–", "—"}
    | {"#N/A", "#NA", "#NULL!", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NV", "(blank)"}
)
SEVERAL_LABELS = "several labels a row are not supported"
STRUCTURES = "spans, boxes and other structures are not supported"
REGRESSION = "regression is not supported"
# Numbers count as measurements when there are more distinct ones than this, and most of them are rare.
MOST_NUMERIC_CLASSES = 20
JOINS_LABELS = ("|", ";", ",", "#", "+", "&", "/", "\n", "\t", " and ")
JOINS_WORDS = (" ", "_", "-")

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
# Invisible characters go, and the full-width letters and digits of East Asian keyboards become plain ones.
_PLAIN_LETTERS = dict.fromkeys(map(ord, "\0\u200b\u2060\ufeff")) | {0xFEE0 + code: code for code in range(33, 127)}


def spelling_key(label: str) -> str:
    """What two spellings of one label share. Letter case still counts, and so do leading zeros.

    Example:
        >>> spelling_key("ice\\u00a0cream "), spelling_key("1.0"), spelling_key("007")
        ('ice cream', '1', '007')
    """
    plain = " ".join(canonical(label).translate(_PLAIN_LETTERS).split())
    whole_number = re.fullmatch(r"(-?\d+)[.,]0+", plain)
    return whole_number[1] if whole_number else plain


def as_names(values: Iterable[Any]) -> tuple[list[str], LabelType]:
    """Python values as label names, with "" for None and NaN, and the type that all of them share."""
    names = []
    types = set()
    for value in values:
        name, label_type = (value, LabelType.TEXT) if type(value) is str else _as_name(value)
        names.append(name)
        if name:
            types.add(label_type)
    return names, common_type(types)


def common_type(types: set[LabelType]) -> LabelType:
    """The type that can hold labels of all `types`."""
    if types == {LabelType.INTEGER, LabelType.FLOAT}:
        return LabelType.FLOAT
    return next(iter(types)) if len(types) == 1 else LabelType.TEXT


def _as_name(value: Any) -> tuple[str, LabelType]:
    if isinstance(value, bool | np.bool_):
        return str(value), LabelType.BOOLEAN
    if isinstance(value, Integral):
        return str(value), LabelType.INTEGER
    if isinstance(value, Real):
        number = float(value)
        if np.isnan(number):
            return "", LabelType.FLOAT
        return str(int(number) if number.is_integer() else number), LabelType.FLOAT
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace"), LabelType.TEXT
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        is_structured = isinstance(value, dict) or any(isinstance(part, list | dict) for part in value)
        cause = STRUCTURES if is_structured else SEVERAL_LABELS
        raise InputError(f"a label is {value!r:.60}; {cause}")
    return "" if value is None else str(value), LabelType.TEXT


def as_values(names: Sequence[str] | np.ndarray, label_type: LabelType) -> np.ndarray:
    """Label names in the user's type. A missing label is "" among texts, and None among other values."""
    if label_type is LabelType.TEXT:
        return np.array(names, object)
    parse: Any = {LabelType.INTEGER: int, LabelType.FLOAT: float, LabelType.BOOLEAN: "True".__eq__}[label_type]
    value_of = {name: parse(name) if name else None for name in set(names)}
    return np.array([value_of[name] for name in names], object if "" in value_of else None)


def _missing_marks(counts: Counter[str], kept: Collection[str]) -> list[str]:
    """The labels that stand for no label."""
    key_of = {label: spelling_key(label) for label in counts}
    marks = {*MISSING_MARKS, "[]"}
    others = set(key_of.values()) - marks - {"", "-1"}
    # -1 is a class in the pair -1 and 1, and on a scale that has other negative steps.
    if len(others) >= 2 and not any(re.fullmatch(r"-\d+", key) for key in others):
        marks.add("-1")
    if not others:
        marks.add("-1")
    if "+" in others:
        marks.discard("-")
    marks -= set(map(spelling_key, kept))
    return [label for label, key in key_of.items() if key in marks]


def _is_written_list(name: str) -> bool:
    """`name` is a list as a program prints it. A range of numbers, such as "(0, 10]", is none."""
    is_range = re.fullmatch(r"\([^,]*,[^,]*\]|\[[^,]*,[^,]*\)", name)
    return bool(re.fullmatch(r"[\[({].*['\"\d]\s*,.*[\])}]", name)) and not is_range


def _joined_by(separator: str, names: Collection[str]) -> list[str]:
    """The labels that `separator` divides into other labels, or into the same parts as another label."""
    parts_of = {name: [part.strip() for part in name.split(separator)] for name in names if separator in name}
    if separator == "," and all(re.fullmatch(r"-?\d+,[05]", name) for name in parts_of):  # half steps of a scale
        return []
    orders = Counter(tuple(sorted(parts)) for parts in parts_of.values())
    enough_parts = any if separator in "|;" else all
    if separator in "_-":  # "sit_to_stand" and "stand_to_sit" are two classes
        orders.clear()
    return [
        name
        for name, parts in parts_of.items()
        if all(parts) and (enough_parts(part in names for part in parts) or orders[tuple(sorted(parts))] > 1)
    ]


def _combination(names: Collection[str], kept: Collection[str]) -> str | None:
    """A label that is a list of other labels, if there is one.

    A separator alone proves nothing: "tench, Tinca tinca" and "animal|cat" each name one class.
    """
    if written_list := next((name for name in names if _is_written_list(name) and name not in kept), None):
        return written_list
    for separator in (*JOINS_LABELS, *JOINS_WORDS):
        joined = [] if any(separator in name for name in kept) else _joined_by(separator, names)
        # "orange juice" may well be a class beside "orange" and "juice", so what joins words needs more evidence.
        if len(joined) > (max(2, len(names) // 4) if separator in JOINS_WORDS else 0):
            return joined[0]
        if joined:
            warn(f"labels that look like several labels joined, but count as classes of their own: {listed(joined)}")
    return None


def _refuse_other_tasks(counts: Counter[str], kept: Collection[str]) -> None:
    names = dict.fromkeys(name for name in counts if name)
    if combination := _combination(names, kept):
        require(not combination.startswith(("[[", "[{")), f"a label is {combination:.60}; {STRUCTURES}")
        raise InputError(
            f"the label {combination!r} looks like a list, and {SEVERAL_LABELS}; "
            f"if it is one class, give --keep-labels {combination!r}"
        )
    if len(names) > MOST_NUMERIC_CLASSES and all(map(_NUMBER.fullmatch, names)):
        has_fractions = any(not spelling_key(name).lstrip("+-").isdecimal() for name in names)
        rows_per_value = (counts.total() - counts[""]) / len(names)
        require(
            rows_per_value >= (20 if has_fractions else 2),
            f"the labels are {len(names):,} different numbers, such as {listed(names, 3)}; {REGRESSION}",
        )


def _one_spelling(counts: Counter[str], label_case: str | None) -> dict[str, str]:
    """The commonest spelling of each label. 'Cat' beside 'cat' is usually a slip, but 'A' beside 'a' may be meant."""
    commonest_first = sorted(counts, key=lambda label: (-counts[label], label != spelling_key(label), label))
    chosen: dict[str, str] = {"": ""}
    spelling = {}
    for label in commonest_first:
        key = spelling_key(label)
        other = chosen.setdefault(key if label_case == "keep" else key.casefold(), label)
        require(
            label_case or spelling_key(other) == key,
            f"there are the labels {other!r} and {label!r}; give --label-case merge if they are one class, or keep",
        )
        spelling[label] = other
    return spelling


def _without_full_stops(counts: Counter[str], kept: Collection[str]) -> dict[str, str]:
    """For each label that is another with a full stop at its end, that other one."""
    stopped = [label for label in counts if label.endswith(".") and label[:-1] in counts and label not in (".", *kept)]
    if stopped:
        warn(f"the labels {listed(stopped)} count as {listed(label[:-1] for label in stopped)}, without the full stop")
    return {label: label[:-1] for label in stopped}


def one_spelling(labels: Sequence[str], columns: Columns) -> list[str]:
    """`labels` with one spelling for each class. Differences in letter case need the user's word."""
    spelling = _one_spelling(Counter(labels), columns.label_case)
    return [spelling[label] for label in labels]


def tidy(labels: Sequence[str], columns: Columns) -> list[str]:
    """Class names from labels as they were written: one spelling for each class, and "" for a missing label.

    Raises:
        InputError: If the labels are lists or measurements, or differ only in letter case.
    """
    counts = Counter(labels)
    marks = _missing_marks(counts, columns.keep_labels)
    if marks:
        rows = sum(counts.pop(mark) for mark in marks)
        warn(
            f"{rows:,} rows labelled {listed(marks)} count as unlabelled; "
            f"if that is a real class, give --keep-labels={spelling_key(marks[0])!r}"
        )
    spelling = _one_spelling(counts, columns.label_case)
    spelling |= {label: spelling[other] for label, other in _without_full_stops(counts, columns.keep_labels).items()}
    per_class: Counter[str] = Counter()
    for label, count in counts.items():
        per_class[spelling[label]] += count
    _refuse_other_tasks(per_class, columns.keep_labels)
    return [spelling.get(label, "") for label in labels]
