"""How far a row lies from every class. It finds scattered rows of no class, which form no cluster for a head."""

from typing import NamedTuple

import numpy as np

from lnl_jax.posterior.features import sample, sum_by


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30)  # so that squares cannot overflow
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


class Novelty(NamedTuple):
    """Measures a row against the classes by cosines.

    Attributes:
        centres: [C, D], the classes' mean directions.
        usual: [C], a usual member's cosine to its centre.
        spread: A single number, the standard deviation of those cosines.
    """

    centres: np.ndarray
    usual: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, labels: np.ndarray, classes: int) -> "Novelty":
        """The measure for the members `embeddings`, [N, D], of the classes `labels`, int[N]."""
        rows = _unit(embeddings)
        sizes = np.bincount(labels, minlength=classes)
        sums = sum_by(labels, classes, rows)
        rows, labels = rows[sizes[labels] > 1], labels[sizes[labels] > 1]
        if len(rows) < 10:  # too few to say what is usual
            return cls(_unit(sums), np.zeros(classes, np.float32), np.array(np.inf, np.float32))
        cosines = np.sum(rows * _unit(sums[labels] - rows), 1)  # to the other members, as a new row would be
        overall = np.median(cosines)
        usual = overall + np.bincount(labels, cosines - overall, classes) / (sizes + 5)
        spread = max(1.48 * np.median(np.abs(cosines - usual[labels])), 0.05 * (1 - overall), 1e-5)
        return cls(_unit(sums), usual.astype(np.float32), np.array(spread, np.float32))

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Standard deviations beyond the usual member of the nearest class."""
        return (self.usual - _unit(embeddings) @ self.centres.T).min(1) / self.spread


def held_out_novelty(
    lifted: np.ndarray, labels: np.ndarray, is_member: np.ndarray, folds: np.ndarray, classes: int
) -> tuple[np.ndarray, Novelty]:
    """Each row's novelty against the members of the classes in the other folds.

    Args:
        lifted: float32[N + M, D + 1]. The last M rows have no label.
        labels: int[N], each row's class.
        is_member: bool[N], the rows that are typical of their class.
        folds: int[N], each row's fold.
        classes: How many classes there are.

    Returns:
        float32[N + M], and the measure for new rows.
    """

    def fitted(chosen: np.ndarray) -> Novelty:
        rows = sample(np.flatnonzero(chosen), max(5000, 50 * classes))
        return Novelty.fit(lifted[rows], labels[rows], classes)

    novelty = np.zeros(len(lifted), np.float32)
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        novelty[rows] = fitted(is_member & (folds != fold))(lifted[rows])
    measure = fitted(is_member)
    novelty[len(folds) :] = measure(lifted[len(folds) :])
    return novelty, measure
