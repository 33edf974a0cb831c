"""Logistic regression."""

import warnings
from typing import NamedTuple, Self

import numpy as np

from lnl_jax.learners.base import Array, as_weighted_labels
from lnl_jax.posterior.features import Lift, sample

MOST_CLASSES = 1000
MOST_ROWS_TIMES_CLASSES = 2_000_000
STEPS = 80
UNSEEN = -10.0  # the score of a class that no row was of


class Linear(NamedTuple):
    """The `centre` and `radius` of a `Lift`, and the `weights`, [D + 1, C], and `biases`, [C], of the lifted rows."""

    centre: np.ndarray
    radius: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, targets: np.ndarray) -> Self:
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and predicting does not need it
        from sklearn.linear_model import LogisticRegression

        classes = targets.shape[1]
        lift = Lift.fit(columns, for_distances=True)
        weights = np.zeros((columns.shape[1] + 1, classes), np.float32)
        biases = np.full(classes, UNSEEN, np.float32)
        some = sample(np.arange(len(columns)), MOST_ROWS_TIMES_CLASSES // classes)
        rows, labels, row_weights = as_weighted_labels(targets[some])
        seen = np.unique(labels)
        biases[seen] = 0
        if len(seen) > 1:
            lifted = lift(columns, some[rows])
            mean = lifted.mean(0)
            spread = np.sqrt(lifted.var(0).sum()) or 1.0
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "The number of unique classes")
                fitted = LogisticRegression(max_iter=STEPS).fit((lifted - mean) / spread, labels, row_weights)
            scored = seen[-len(fitted.coef_) :]  # of two classes, only the second has a score
            weights[:, scored] = fitted.coef_.T / spread
            biases[scored] = fitted.intercept_ - mean @ weights[:, scored]
        return cls(lift.centre, lift.radius, weights, biases)

    def scores(self, columns: Array) -> Array:
        return Lift(self.centre, self.radius).projected(columns) @ self.weights + self.biases
