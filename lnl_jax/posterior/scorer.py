"""The score for "no class", in a form that can be stored and applied to new rows.

It rests on two signs. The linear head has outputs for clusters of rows whose labels seem random, and a row's novelty
says how far it lies from every class. The log-odds of no class are a weighted sum of the two.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.features import Lift, chunks
from lnl_jax.posterior.novelty import Novelty

FEWEST_MEMBERS = 30  # to say what is usual of them


def cluster_log_odds(logits: np.ndarray, classes: int) -> np.ndarray:
    """float[N], from a linear head's `logits`, [N, outputs]: first the classes, then the clusters of no class."""
    pieces = (logits[chunk] for chunk in chunks(len(logits)))
    return np.concatenate([logsumexp(piece[:, classes:], 1) - logsumexp(piece[:, :classes], 1) for piece in pieces])


def for_new_rows(members: np.ndarray, slopes: np.ndarray, shift: float) -> tuple[np.ndarray, float]:
    """The slopes and the shift for new rows, given those that fit the training rows and the `members`' signs, [N, 2].

    Nothing says how many strangers new data holds, or of what kind. So both signs count alike, and the bar is where
    few members of the classes pass it.
    """
    if len(members) < FEWEST_MEMBERS:
        return slopes, shift
    slopes = 1 / np.maximum(members.std(0), 1e-3)
    totals = members @ slopes
    # A small set cannot show its own last percent.
    bar = max(np.quantile(totals, 1 - CONSTANTS.members_past_the_bar), np.median(totals) + 3)
    return 2 * slopes, -2 * bar


class Scorer(NamedTuple):
    """Gives a new row's chance of belonging to no class.

    Attributes:
        lift: Prepares embeddings for the head.
        weights: [D + 1, outputs], the mean of the folds' linear heads.
        biases: [outputs].
        novelty: Measures how far a row lies from every class.
        slopes: [2], the weights of the head's log-odds of no class and of the novelty.
        shift: A single number, which is added to their sum.
    """

    lift: Lift
    weights: np.ndarray
    biases: np.ndarray
    novelty: Novelty
    slopes: np.ndarray
    shift: np.ndarray

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """float[N], the chance of no class of each row of `embeddings`, [N, D]."""
        signs = []
        for chunk in chunks(len(embeddings)):
            lifted = self.lift(embeddings[chunk])
            log_odds = cluster_log_odds(lifted @ self.weights + self.biases, len(self.novelty.centres))
            signs.append(np.column_stack([log_odds, self.novelty(lifted)]))
        return expit(np.concatenate(signs) @ self.slopes + self.shift)
