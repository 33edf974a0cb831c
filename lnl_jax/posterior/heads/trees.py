"""Gradient-boosted trees, for columns, whose classes often turn on thresholds in single ones."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.features import sample, sum_by
from lnl_jax.posterior.heads.base import HIDDEN, Head

# A round grows a tree for each class, so these bounds on the work leave fewer rounds and rows to more classes.
MOST_ROUNDS = 50
MOST_TREES = 300
MOST_CLASSES = 60
MOST_ROWS_TIMES_CLASSES = 200_000
MOST_COLUMNS = 128
ROWS_FOR_THREADS = 20_000  # with fewer, threads spend longer waiting for each other than working


class Trees(NamedTuple):
    """A fit of scikit-learn, the places of the columns that it reads, and the number of classes."""

    booster: Any
    columns: np.ndarray
    classes: int


def telling_columns(inputs: np.ndarray, labels: np.ndarray, classes: int, most: int) -> np.ndarray:
    """The `most` columns whose means, or whose spreads, differ most between the classes."""
    standard = (inputs - inputs.mean(0, dtype=float)) / (inputs.std(0, dtype=float) + 1e-30)
    sizes = np.bincount(labels, minlength=classes).clip(1)[:, None]
    away = np.abs(standard) - np.abs(standard).mean(0)
    between = sum((np.square(sum_by(labels, classes, each)) / sizes).sum(0) for each in (standard, away))
    return np.sort(np.argsort(-between, kind="stable")[:most])


def threads_for(rows: int) -> threadpool_limits:
    """A context in which scikit-learn grows trees on that many rows with no more threads than help."""
    return threadpool_limits(1 if rows < ROWS_FOR_THREADS else None, "openmp")


def grown(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None, **options: Any) -> Any:
    """A `HistGradientBoostingClassifier` with these `options`, fitted."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import, and only columns need it

    shared = {"min_samples_leaf": 10, "max_features": 0.3, "early_stopping": False, "random_state": 0}
    with threads_for(len(inputs)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # the audit says that in its own words
        return HistGradientBoostingClassifier(**shared, **options).fit(inputs, labels, weights)


def fit(columns: np.ndarray, labels: np.ndarray, classes: int) -> Trees:
    """Trees on the rows of `columns`, [N, D], whose labels are not hidden."""
    rows = sample(np.flatnonzero(labels != HIDDEN), MOST_ROWS_TIMES_CLASSES // classes)
    used = telling_columns(columns[rows], labels[rows], classes, MOST_COLUMNS)
    rounds = min(MOST_ROUNDS, MOST_TREES // classes)
    booster = grown(
        columns[np.ix_(rows, used)],
        labels[rows],
        max_iter=rounds,
        learning_rate=min(CONSTANTS.boosting / rounds, 0.5),
        max_leaf_nodes=int(np.clip(np.sqrt(len(rows) * classes) / 16, 6, 31)),
        max_bins=63,
    )
    return Trees(booster, used, classes)


def scores(trees: Trees, columns: np.ndarray) -> np.ndarray:
    """[B, C], the logarithm of each class's chance. None is ruled out."""
    chances = np.zeros((len(columns), trees.classes), np.float32)
    with threadpool_limits(1, "openmp"):
        chances[:, trees.booster.classes_] = trees.booster.predict_proba(columns[:, trees.columns])
    return np.log(chances + 0.01)


TREES = Head(lambda rows: rows.columns, fit, scores, folds=5)
