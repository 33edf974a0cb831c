"""Ridge regression on the labels: straight, and through a kernel for classes of any shape."""

from typing import NamedTuple

import numpy as np

from lnl_jax.posterior.features import sample
from lnl_jax.posterior.heads.base import HIDDEN, Head, Rows

MOST_ROWS = 20_000  # to learn from
LANDMARKS = 600
PENALTIES = 4.0 ** np.arange(-2, 4)  # in units of the features' total variance


class Line(NamedTuple):
    """The weights, [F, C], and the biases, [C], of a fit."""

    weights: np.ndarray
    biases: np.ndarray


def regress(inputs: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, penalties: np.ndarray) -> Line:
    """Fit `targets`, [N, C], with the penalty that generalised cross-validation prefers. It overwrites both arrays."""
    centre = row_weights @ inputs / row_weights.sum()
    shares = row_weights @ targets / row_weights.sum()
    for values, mean in ((inputs, centre), (targets, shares)):
        values -= mean
        values *= np.sqrt(row_weights)[:, None]

    energies, directions = np.linalg.eigh(inputs.T @ inputs)
    energies = energies.clip(0)
    correlations = directions.T @ (inputs.T @ targets)
    damping = 1 / (energies + penalties[:, None] * (energies.sum() / len(inputs) + 1e-6))  # [penalties, F]
    explained = (damping * (2 - energies * damping)) @ np.square(correlations).sum(1)
    unused_rows = np.maximum(len(inputs) - 1 - damping @ energies, 1e-3)
    best = np.argmin((np.square(targets).sum() - explained) / unused_rows**2)

    weights = directions @ (damping[best, :, None].astype(np.float32) * correlations)
    return Line(weights, shares - centre @ weights)


def fit(features: np.ndarray, labels: np.ndarray, classes: int) -> Line:
    """Regress the labels that are not hidden on `features`, [N, F]."""
    rows = sample(np.flatnonzero(labels != HIDDEN), MOST_ROWS)
    targets = (labels[rows, None] == np.arange(classes)).astype(np.float32)
    return regress(features[rows], targets, np.ones(len(rows), np.float32), PENALTIES)


def scores(line: Line, features: np.ndarray) -> np.ndarray:
    """[B, C], each class's expected share among rows like these."""
    return features @ line.weights + line.biases


class KernelFeatures:
    """Features whose products approximate a Gaussian kernel (Nyström's method). Many rows' are made on demand."""

    def __init__(self, rows: Rows) -> None:
        from sklearn.kernel_approximation import Nystroem  # slow to import, and large sets do not need it
        from sklearn.metrics.pairwise import euclidean_distances

        landmarks = rows.points[np.linspace(0, len(rows.points) - 1, min(len(rows.points), LANDMARKS)).astype(int)]
        usual_distance = np.median(euclidean_distances(landmarks, squared=True)) or 1.0
        kernel = Nystroem(gamma=1 / usual_distance, n_components=len(landmarks), random_state=0)
        self._points = rows.points
        self._kernel = kernel.fit(landmarks.astype(float))
        self._ready = self._made(rows.points) if len(rows.points) <= 2 * MOST_ROWS else None

    def _made(self, points: np.ndarray) -> np.ndarray:
        return self._kernel.transform(points).astype(np.float32)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._made(self._points[rows]) if self._ready is None else self._ready[rows]


STRAIGHT = Head(lambda rows: rows.points, fit, scores, folds=10)
KERNEL = Head(KernelFeatures, fit, scores, folds=10)
