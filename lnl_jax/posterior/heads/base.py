"""What every head offers, and how one is scored on rows that it did not learn from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lnl_jax.posterior.features import chunks

HIDDEN = -1
"""The label of a row that a head must not learn from."""


class Rows(NamedTuple):
    """One part of N rows, in the two forms that heads read.

    Attributes:
        columns: float32[N, D], as the encoder gave them.
        points: float32[N, P], with the rows' distances on a common scale, and a total variance of one.
    """

    columns: np.ndarray
    points: np.ndarray


class Head(NamedTuple):
    """A small classifier.

    Attributes:
        prepare: Gives the features of `Rows`, as anything that can be indexed by row numbers. It sees no label.
        fit: Takes those features, the labels as int[N] with `HIDDEN` among them, and the number of classes.
        scores: Takes what `fit` gave and the features of B rows, and gives their class scores, [B, C], on any scale.
        folds: Into how many parts the rows are divided. It must divide `folds.FOLDS`.
    """

    prepare: Callable[[Rows], Any]
    fit: Callable[[Any, np.ndarray, int], Any]
    scores: Callable[[Any, Any], np.ndarray]
    folds: int


def held_out_scores(head: Head, rows: Rows, labels: np.ndarray, classes: int, folds: np.ndarray) -> np.ndarray:
    """float32[N, C]: each row's scores by a fit that saw no label of its fold. `labels` and `folds` are int[N]."""
    features = head.prepare(rows)
    own_folds = folds % head.folds
    scores = np.zeros((len(labels), classes), np.float32)
    for fold in np.unique(own_folds):
        taught = np.where(own_folds == fold, HIDDEN, labels)
        if len(np.unique(taught[taught != HIDDEN])) < 2:
            continue
        fitted = head.fit(features, taught, classes)
        held_out = np.flatnonzero(own_folds == fold)
        for chunk in chunks(len(held_out)):
            scores[held_out[chunk]] = head.scores(fitted, features[held_out[chunk]])
    return scores
