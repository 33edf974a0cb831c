"""The noise matrix: how often each true class is given each label."""

import numpy as np
from scipy.special import gammaln

PRIOR_STRENGTHS = 2.0 ** np.arange(13)


def anchor_counts(probabilities: np.ndarray, labels: np.ndarray, share: float = 0.3) -> np.ndarray:
    """[C, C] label counts among each class's most typical rows, where a disagreement is probably the label's fault."""
    classes = probabilities.shape[1]
    predicted = probabilities.argmax(1)
    order = np.lexsort((-probabilities.max(1), predicted))
    sizes = np.bincount(predicted, minlength=classes)
    rank = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    anchors = order[rank < share * sizes[predicted[order]]]
    return np.bincount(predicted[anchors] * classes + labels[anchors], minlength=classes**2).reshape(classes, classes)


def _shrink(counts: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Each row's shares, pulled towards `base` as strongly as makes the counts likeliest (empirical Bayes)."""
    totals = counts.sum(1)
    seen = np.nonzero(counts > 1e-3)  # the other cells add nothing to the evidence
    cells, shares = counts[seen], np.broadcast_to(base, counts.shape)[seen]

    def evidence(strength: float) -> float:
        prior = strength * shares
        return np.sum(gammaln(strength) - gammaln(strength + totals)) + np.sum(gammaln(prior + cells) - gammaln(prior))

    strength = max(PRIOR_STRENGTHS, key=evidence)
    return (counts + strength * base) / (totals[:, None] + strength)


def noise_matrix(counts: np.ndarray, label_shares: np.ndarray) -> np.ndarray:
    """P(label | true class) from counts. Few rows cannot fill C² cells, so each borrows from the overall pattern."""
    elsewhere = 1 - np.eye(len(counts))
    flips = counts * elsewhere
    overall = (flips.sum() + 0.5) / (counts.sum() + 1)
    rates = _shrink(np.stack([flips.sum(1), np.diag(counts)], 1), np.array([overall, 1 - overall]))[:, :1]
    even = label_shares * elsewhere
    targets = _shrink(flips, even / even.sum(1, keepdims=True))
    # A class is named by its likeliest label; without this, a class could drift into being another.
    rates = np.minimum(rates, 1 / (1 + targets.max(1, keepdims=True)))
    return np.diag(1 - rates[:, 0]) + rates * targets
