"""Rows of a kind that training never met. Labels cannot tell how those look, so members of the classes set the bar."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

MEMBERS_PAST_THE_BAR = 0.01
LOWEST_BAR = 3.0  # above the median, for sets too small to show their own last percent
SLOPE = 2.0
FEWEST_MEMBERS = 30


def _scores(logits: np.ndarray, usual: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Each row's energy and novelty, [N, 2]."""
    return np.c_[-logsumexp(logits - usual, 1), novelty]


class Strangeness(NamedTuple):
    """Logistic in a row's energy plus its novelty, both in the members' standard deviations.

    Energy finds rows that look like no class, and novelty the far ones that a linear head is sure of all the same.
    """

    usual: np.ndarray  # [C] a member's logit for its class, which is lower in a rare one
    weights: np.ndarray  # [2]
    bias: np.ndarray

    @classmethod
    def never(cls, classes: int) -> "Strangeness":
        return cls(np.zeros(classes), np.zeros(2), np.array(-np.inf))

    @classmethod
    def fit(cls, logits: np.ndarray, novelty: np.ndarray, homes: np.ndarray) -> "Strangeness":
        """From the members' held-out class logits [N, C] and novelty, and their likeliest classes."""
        classes = logits.shape[1]
        if len(homes) < FEWEST_MEMBERS:
            return cls.never(classes)
        own = logits[np.arange(len(homes)), homes]
        usual = np.bincount(homes, own - own.mean(), classes) / (np.bincount(homes, minlength=classes) + 5)
        scores = _scores(logits, usual, novelty)
        weights = 1 / np.maximum(scores.std(0), 1e-3)
        totals = scores @ weights
        bar = max(np.quantile(totals, 1 - MEMBERS_PAST_THE_BAR), np.median(totals) + LOWEST_BAR)
        return cls(usual, SLOPE * weights, np.array(-SLOPE * bar))

    def __call__(self, logits: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        return expit(_scores(logits, self.usual, novelty) @ self.weights + self.bias)
