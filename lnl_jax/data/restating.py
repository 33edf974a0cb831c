"""Columns that restate the label, such as its number or a tick for each class. They would vouch for every label."""

from collections.abc import Mapping, Sequence

import numpy as np

from lnl_jax.data.dataset import listed
from lnl_jax.data.grouping import codes_of, refined
from lnl_jax.errors import warn

SAMPLE = 20_000
LEAST_REPEATS = 20  # with fewer rows beyond one for each value, a column may follow the labels by chance
NEARLY = 0.9


def _is_filled(cells: np.ndarray) -> np.ndarray:
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def _count(codes: np.ndarray) -> int:
    return len(np.unique(codes))


def _share_told(by: np.ndarray, told: np.ndarray) -> float:
    """The share of the rows whose code in `told` is the commonest among the rows with the same code in `by`."""
    pair = refined(by, told)
    most = np.zeros(by.max() + 1, int)
    np.maximum.at(most, by, np.bincount(pair)[pair])
    return most.sum() / len(by)


def _nearly_restates(values: np.ndarray, classes: np.ndarray) -> bool:
    """Values and classes go together one to one, but for a few rows. A common class alone does not make it so."""
    if _count(values) != _count(classes):
        return False
    by_chance = np.bincount(classes).max() / len(classes)
    return min(_share_told(values, classes), _share_told(classes, values)) >= by_chance + NEARLY * (1 - by_chance)


def matches_exactly(column: np.ndarray, labels: Sequence[str]) -> bool:
    """Each value of `column` goes with one label and each label with one value, in every row."""
    values, classes = codes_of(column), codes_of(labels)
    return _count(refined(values, classes)) == _count(values) == _count(classes) > 1


def restating_columns(
    features: Mapping[str, np.ndarray], labels: Sequence[str], suspects: Sequence[str], known: Sequence[str]
) -> list[str]:
    """The columns to leave out, with a warning. One that may restate the label, or may be a good feature, gets one too.

    Args:
        features: As `Dataset.features`.
        labels: Each row's class name, or "".
        suspects: The columns whose names say that they hold the label. These need not match it in every row, since a
            label that has been corrected leaves them behind.
        known: Those that are known to restate it.
    """
    names = np.array(labels, object)
    rows = np.flatnonzero(names != "")
    rows = np.random.default_rng(0).choice(rows, SAMPLE, replace=False) if len(rows) > SAMPLE else rows
    all_classes = codes_of(names[rows])
    derived, doubtful = [], []
    together = np.zeros(len(rows), int)  # the rows that agree in all derived columns share a code
    for name, column in features.items():
        is_filled = _is_filled(column[rows])
        values, classes = codes_of(column[rows][is_filled]), all_classes[is_filled]
        if (
            name in known
            or _count(values) < 2
            or len(values) - _count(classes) < LEAST_REPEATS
            or 5 * _count(values) > 3 * len(values)
        ):
            continue
        if _share_told(classes, values) == 1 or (name in suspects and _nearly_restates(values, classes)):
            derived.append(name)
            together = refined(together, codes_of(column[rows]))
        elif _nearly_restates(values, classes) or (column.dtype == object and _share_told(values, classes) == 1):
            doubtful.append(name)

    # Columns that tell only some classes apart may be true traits of those, as feathers are of birds.
    tells_all = bool(derived) and _count(together) >= _count(all_classes)
    left_out = [*known, *(derived if tells_all else ())]
    if left_out:
        warn(f"columns left out, since they restate the label: {listed(left_out)}; --keep-columns uses them anyway")
    if doubtful := doubtful + ([] if tells_all else derived):
        warn(
            f"columns that follow the label closely: {listed(doubtful)}. If they were made from it, or it from them, "
            "they hide its errors; leave them out with --ignore-columns"
        )
    return left_out
