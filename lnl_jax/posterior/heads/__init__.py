"""The heads that learn from the labels as they are, and their joint opinion on one part of the rows.

Every head gets an equal say, on a scale of its own. Weights that were fitted to the labels would favour whichever head
repeats their errors best, such as one that recognises the patient whose recordings all have the wrong label.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from lnl_jax.posterior.features import sample
from lnl_jax.posterior.heads import neighbours, ridge, trees
from lnl_jax.posterior.heads.base import HIDDEN, Head, Rows, held_out_scores

__all__ = ["HIDDEN", "Head", "Rows", "heads_for", "held_out_scores", "on_own_scale"]

CELLS = 200_000  # rows times classes, to fit a scale on
BETTER_THAN_CHANCE = 4.5  # nats, which is three standard errors


def heads_for(is_columns: bool, rows: int, classes: int) -> list[Head]:
    """The heads for one part of the rows. On many of a network's embeddings, the linear head needs no other."""
    is_small = rows <= ridge.MOST_ROWS
    heads = [ridge.STRAIGHT, ridge.KERNEL] if is_small or is_columns else []
    if is_small:
        heads.append(neighbours.NEIGHBOURS)
    if is_columns and classes <= trees.MOST_CLASSES:
        heads.append(trees.TREES)
    return heads


def on_own_scale(scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Make log-odds of a head's held-out scores, as far as the labels bear them out. Some labels may be random.

    Args:
        scores: [N + M, C], on any scale.
        labels: int[N].
        shares: [C], each class's share of the labels.

    Returns:
        The log-odds beyond those shares, float32[N + M, C]; and the nats that they tell of a label, or 0 if
        they do not beat chance.
    """
    centred = scores - scores.mean(0, dtype=np.float64).astype(np.float32)
    centred -= centred.mean(1, keepdims=True)
    rows = sample(np.arange(len(labels)), max(CELLS // len(shares), 2000))
    unit = max(centred[rows].std(), 1e-6)
    some, given = centred[rows] / unit, (np.arange(len(rows)), labels[rows])

    def misfit(numbers: np.ndarray) -> tuple[float, list[float]]:
        scale, random_share = numbers.tolist()
        chances = softmax(scale * some + np.log(shares), axis=1)
        by_chance, by_head = shares[given[1]], chances[given]
        of_label = (1 - random_share) * by_head + random_share * by_chance
        lead = some[given] - np.sum(chances * some, 1)
        slopes = (1 - random_share) * by_head * lead, by_chance - by_head
        return -np.log(of_label / by_chance).mean(dtype=float), [-np.mean(each / of_label) for each in slopes]

    found = minimize(misfit, [0.5, 0.1], jac=True, method="L-BFGS-B", bounds=[(0, 20), (0.01, 0.9)], tol=1e-5)
    centred *= np.float32(found.x[0] / unit)
    return centred, float(-found.fun) if -found.fun * len(rows) > BETTER_THAN_CHANCE else 0.0
