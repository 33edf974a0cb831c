"""The plain classifier that a model is set beside: what an engineer would try first, on the labels as they are."""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from lnl_jax.posterior import Part
from lnl_jax.posterior.features import sample
from lnl_jax.posterior.heads.trees import MOST_CLASSES, threads_for

MOST_ROWS_TIMES_CLASSES = 5_000_000


def has_columns(parts: tuple[Part, ...]) -> bool:
    """Whether any part of the rows is a table's."""
    return any(part.is_columns for part in parts)


def name(parts: tuple[Part, ...], classes: int) -> str:
    """Which classifier `predict` takes for such rows."""
    return "gradient boosting" if has_columns(parts) and classes <= MOST_CLASSES else "logistic regression"


def predict(parts: tuple[Part, ...], vectors: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The labels, [M], that it gives the rows `new`, [M, D], once it has learned `labels`, [N], from `vectors`."""
    classes = len(np.unique(labels))
    rows = sample(np.arange(len(labels)), MOST_ROWS_TIMES_CLASSES // classes)
    vectors, labels = vectors[rows], labels[rows]
    counts = np.unique(labels, return_counts=True)[1]
    if len(counts) == 1:
        return np.full(len(new), labels[0])
    classifier = LogisticRegression(C=3, max_iter=300)
    if name(parts, classes) == "gradient boosting":
        # To stop early, it sets aside some rows of every class.
        can_stop_early = counts.min() > 1
        classifier = HistGradientBoostingClassifier(random_state=0, early_stopping="auto" if can_stop_early else False)
    if not has_columns(parts):
        vectors, new = normalize(vectors), normalize(new)
    with threads_for(len(labels)), warnings.catch_warnings(action="ignore"):
        return classifier.fit(vectors, labels).predict(new)
