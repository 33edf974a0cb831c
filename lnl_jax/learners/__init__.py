"""The small classifiers that a model blends with its network. They learn from the posterior, and are plain arrays.

A fitted one scores NumPy's arrays and JAX's alike, so that the code which predicts is also the code that is exported.
"""

import numpy as np

from lnl_jax.learners import linear, trees, waves
from lnl_jax.learners.base import Learner, Member
from lnl_jax.learners.blend import Blend
from lnl_jax.posterior.evidence import Part
from lnl_jax.posterior.heads import ridge
from lnl_jax.posterior.heads.trees import MOST_CLASSES

__all__ = ["KINDS", "Blend", "Learner", "Member", "candidates", "fit"]

KINDS: dict[str, type[Learner]] = {"linear": linear.Linear, "kernel": waves.Waves, "trees": trees.Trees}
"""Each kind of learner, by the name under which it is stored and reported."""


def candidates(parts: tuple[Part, ...], rows: int, classes: int) -> list[tuple[str, Part]]:
    """The kinds of learner that are worth trying on each part. On many of a network's embeddings, none is."""
    chosen = []
    for part in parts:
        if (part.is_columns or rows <= ridge.MOST_ROWS) and classes <= linear.MOST_CLASSES:
            chosen.append(("linear", part))
        if part.is_columns:
            chosen.append(("kernel", part))
        if part.is_columns and classes <= MOST_CLASSES:
            chosen.append(("trees", part))
    return chosen


def fit(kind: str, part: Part, vectors: np.ndarray, targets: np.ndarray) -> Member:
    """Fit one learner to one part of `vectors`, [N, D]. Each row of `targets`, [N, C], sums to that row's weight."""
    return Member(kind, part.start, part.stop, KINDS[kind].fit(vectors[:, part.start : part.stop], targets))
