"""The noise matrix: how often each true class is given each label."""

import itertools

import numpy as np
from scipy.special import gammaln, softmax

from lnl_jax.functional.bayes import LEAST_CONFUSION, unmixed
from lnl_jax.posterior.constants import CONSTANTS

PRIOR_STRENGTHS = 2.0 ** np.arange(13)


def anchor_counts(probabilities: np.ndarray, labels: np.ndarray, share: float = 1.0) -> np.ndarray:
    """[C, C] label counts among the rows that look most like each class: at most `share` as many as have its label."""
    classes = probabilities.shape[1]
    label_counts = np.bincount(labels, minlength=classes)
    # A rare class is seldom the likeliest, so a row goes to the class that it makes most likelier than usual.
    predicted = (probabilities / (label_counts + 0.5)).argmax(1)
    order = np.lexsort((-probabilities[np.arange(len(labels)), predicted], predicted))
    sizes = np.bincount(predicted, minlength=classes)
    rank = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    anchors = order[rank < share * label_counts[predicted[order]]]
    return np.bincount(predicted[anchors] * classes + labels[anchors], minlength=classes**2).reshape(classes, classes)


def habits(matrix: np.ndarray, label_shares: np.ndarray) -> np.ndarray:
    """The noise `matrix` with only the common slips that go one way, from a class to some particular label.

    Even slips teach a head nothing, and two classes that are taken for each other may only be hard to tell apart.
    """
    is_own = np.eye(len(matrix), dtype=bool)
    slips = np.where(is_own, 0, matrix)
    even = slips.sum(1, keepdims=True) * label_shares / (1 - label_shares[:, None])
    returned = slips.T * label_shares / label_shares[:, None]
    one_way = slips - np.maximum(even, returned)
    kept = np.where(is_own, matrix, one_way * (one_way >= LEAST_CONFUSION))
    return kept / kept.sum(1, keepdims=True)


def without_habits(log_odds: np.ndarray, matrix: np.ndarray, label_shares: np.ndarray) -> np.ndarray:
    """An opinion on the true classes, [N, C], from a head's `log_odds` of the labels, which have their `habits`."""
    mixing = habits(matrix, label_shares).astype(np.float32)
    if np.count_nonzero(mixing) == len(mixing):
        return log_odds
    of_labels = softmax(log_odds + np.log(label_shares, dtype=np.float32), 1) + 1e-20
    return log_odds + np.log(unmixed(of_labels, mixing) / of_labels + 1e-20)


def _shrink(counts: np.ndarray, *bases: np.ndarray) -> np.ndarray:
    """Each row's shares, pulled towards one of `bases` as makes the counts likeliest (empirical Bayes)."""
    totals = counts.sum(1)
    seen = np.nonzero(counts > 1e-3)  # the other cells add nothing to the evidence

    def evidence(choice: tuple[float, np.ndarray]) -> float:
        strength, base = choice
        prior = strength * np.broadcast_to(base, counts.shape)[seen]
        of_totals = gammaln(strength) - gammaln(strength + totals)
        head_start = CONSTANTS.even_slips_log_odds * (base is bases[0])
        return head_start + np.sum(of_totals) + np.sum(gammaln(prior + counts[seen]) - gammaln(prior))

    strength, base = max(itertools.product(PRIOR_STRENGTHS, bases), key=evidence)
    return (counts + strength * base) / (totals[:, None] + strength)


def noise_matrix(counts: np.ndarray, label_shares: np.ndarray) -> np.ndarray:
    """P(label | true class) from counts. Few rows cannot fill C² cells, so each borrows from the overall pattern."""
    elsewhere = 1 - np.eye(len(counts))
    flips = counts * elsewhere
    overall = (flips.sum() + 0.5) / (counts.sum() + 1)
    # All classes may slip equally often. Or a slip draws any label by its share, so that a rare class loses the most.
    by_shares = np.minimum(overall * (1 - label_shares) / (1 - label_shares @ label_shares), 0.99)
    usual_rates = np.array([overall, 1 - overall]), np.column_stack([by_shares, 1 - by_shares])
    rates = _shrink(np.stack([flips.sum(1), np.diag(counts)], 1), *usual_rates)[:, :1]
    even = label_shares * elsewhere
    targets = _shrink(flips, even / even.sum(1, keepdims=True))
    # A class is named by its likeliest label; without this, a class could drift into being another.
    rates = np.minimum(rates, 1 / (1 + targets.max(1, keepdims=True)))
    return np.diag(1 - rates[:, 0]) + rates * targets
