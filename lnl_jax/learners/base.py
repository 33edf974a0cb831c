"""What every learner offers."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lnl_jax.posterior.features import chunks

Array = Any
"""One of NumPy's arrays, or one of JAX's."""

ROWS_AT_ONCE = 512
LEAST_SHARE = 0.1  # of a row's likeliest class; the less likely ones would multiply the work and teach little


class Learner(Protocol):
    """A fitted classifier, as a named tuple of arrays. The names of its fields are part of the stored format."""

    @classmethod
    def fit(cls, columns: np.ndarray, targets: np.ndarray) -> Self:
        """Learn from `columns`, [N, D]. Each row of `targets`, [N, C], sums to that row's weight."""

    def scores(self, columns: Array) -> Array:
        """The class scores of B rows, [B, C], on any scale."""

    def _asdict(self) -> dict[str, np.ndarray]: ...


class Member(NamedTuple):
    """A learner, with the name of its kind and the stretch of a row's vector that it reads."""

    kind: str
    start: int
    stop: int
    learner: Learner

    def scores(self, vectors: Array) -> Array:
        """The class scores, [B, C], of whole vectors."""
        return self.learner.scores(vectors[:, self.start : self.stop])

    def scores_in_chunks(self, vectors: np.ndarray) -> np.ndarray:
        """`scores` of any number of rows."""
        return np.concatenate([self.scores(vectors[chunk]) for chunk in chunks(len(vectors), ROWS_AT_ONCE)])


def as_weighted_labels(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Soft `targets`, [N, C], as scikit-learn takes them: row numbers that may repeat, their labels, and weights."""
    rows, labels = np.nonzero(targets > LEAST_SHARE * targets.max(1, keepdims=True))
    return rows, labels, targets[rows, labels]
