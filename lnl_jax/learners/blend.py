"""One opinion from several, with weights that make its probabilities hold on rows that none of them learned from."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from lnl_jax.learners.base import Array, Member

# Gaussian priors, which matter only where few rows speak. Weights are for scores with a spread of one.
TOTAL_WEIGHT = 2.0
WEIGHT_SPREAD = 0.7
BIAS_SPREAD = 0.2  # of one class's own bias, beyond what its share explains
LEAST_SHARE = 0.02  # of the total weight; an opinion with less is not worth storing and running


class Blend(NamedTuple):
    """A model's logits are the weighted sum of its members' scores and of its nets' logits, plus the biases.

    Attributes:
        members: The learners.
        weights: float32[K + 1], one for each member and then one for the nets.
        biases: float32[C].
    """

    members: tuple[Member, ...]
    weights: np.ndarray
    biases: np.ndarray

    def logits(self, vectors: Array, net_logits: Array | None) -> Array:
        """[B, C], from the encoder's `vectors`, [B, D], and the nets' logits if the model has nets."""
        total = self.biases if net_logits is None else self.biases + self.weights[-1] * net_logits
        for weight, member in zip(self.weights[:-1], self.members, strict=True):
            total = total + weight * member.scores(vectors)
        return total


class Weighing(NamedTuple):
    """What `weigh` found of K opinions.

    Attributes:
        weights: float32[K]. At least one is above 0, if only just.
        biases: float32[C].
        shares: float[K], each opinion's share of the say.
    """

    weights: np.ndarray
    biases: np.ndarray
    shares: np.ndarray


def _fitted(scores: np.ndarray, targets: np.ndarray, log_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest weights of `scores`, [K, H, C], and biases. The classes' shares count as one more opinion."""
    count, classes = len(scores), len(log_shares)
    row_weights = targets.sum(1, keepdims=True)
    usual = np.r_[np.full(count, TOTAL_WEIGHT / count), np.zeros(1 + classes)]
    spreads = np.r_[np.full(count, WEIGHT_SPREAD), 1, np.full(classes, BIAS_SPREAD)]

    def unpacked(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return numbers[:count], numbers[count] * log_shares + numbers[count + 1 :]

    def misfit(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = unpacked(numbers)
        log_chances = log_softmax(np.tensordot(weights, scores, 1) + biases, axis=1)
        excess = row_weights * np.exp(log_chances) - targets
        by_class = excess.sum(0)
        strains = (numbers - usual) / spreads
        slopes = np.r_[np.tensordot(scores, excess, 2), by_class @ log_shares, by_class] + strains / spreads
        return strains @ strains / 2 - np.sum(targets * log_chances), slopes

    bounds = [(1e-6, None)] * count + [(None, None)] * (1 + classes)
    return unpacked(minimize(misfit, usual, jac=True, method="L-BFGS-B", bounds=bounds).x)


def weigh(opinions: np.ndarray, targets: np.ndarray, class_shares: np.ndarray) -> Weighing:
    """Find how far to trust each opinion.

    Args:
        opinions: [K, H, C], each one's scores of H rows that it did not learn from, on any scale. If there are
            no such rows, they are taken at their word.
        targets: [H, C], the chance of each true class, times the row's weight.
        class_shares: [C], of the true classes among all rows.
    """
    if not len(targets):
        even = np.full(len(opinions), 1 / len(opinions), np.float32)
        return Weighing(even, np.zeros(len(class_shares), np.float32), even)
    scores = np.array(opinions, float)
    scores -= scores.mean(2, keepdims=True)
    units = (scores - scores.mean(1, keepdims=True)).std((1, 2))
    units = np.where(units > 1e-6, units, 1.0)
    scores /= units[:, None, None]
    log_shares = np.log(class_shares) - np.log(class_shares).mean()

    weights, biases = _fitted(scores, targets, log_shares)
    is_kept = weights >= LEAST_SHARE * weights.sum()
    if not is_kept.all():
        weights = np.zeros(len(scores))
        weights[is_kept], biases = _fitted(scores[is_kept], targets, log_shares)
    return Weighing((weights / units).astype(np.float32), biases.astype(np.float32), weights / weights.sum())
