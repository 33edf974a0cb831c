"""Labels that spread along the graph of nearest neighbours (Zhou et al. 2004), which follows the shape of the data."""

import numpy as np
from scipy import sparse

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.heads.base import Head, Rows

STEPS = 7


def graph(rows: Rows) -> sparse.csr_array:
    """[N, N]: how much each row hears of each other one. A row with many links counts for less in each."""
    from sklearn.neighbors import NearestNeighbors  # slow to import, and large sets do not need it

    directions = rows.points / np.linalg.norm(rows.points, axis=1, keepdims=True).clip(1e-12)
    search = NearestNeighbors(n_neighbors=min(CONSTANTS.neighbours, len(directions) - 1), algorithm="brute")
    links = sparse.csr_array(search.fit(directions).kneighbors_graph(mode="distance"), dtype=np.float32)
    cosines = 1 - links.data**2 / 2
    links.data = cosines.clip(0) ** 3
    links = links + links.T
    scale = sparse.diags_array(1 / np.sqrt(links.sum(1) + 1e-9), dtype=np.float32)
    return sparse.csr_array(scale @ links @ scale)


def fit(links: sparse.csr_array, labels: np.ndarray, classes: int) -> np.ndarray:
    """[N, C]: how much of each label has reached each row. Each class has as much in all as it has labels."""
    given = (labels[:, None] == np.arange(classes)).astype(np.float32)
    reached = given
    for _ in range(STEPS):
        reached = given + CONSTANTS.spreading * (links @ reached)
    return reached * (given.sum(0) / (reached.sum(0) + 1e-9))


def scores(reached: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """[B, C], the logarithm of each class's share of what B rows hear. No class is ruled out."""
    heard = links @ reached
    return np.log(heard / (heard.sum(1, keepdims=True) + 1e-9) + 0.1 / heard.shape[1])


NEIGHBOURS = Head(graph, fit, scores, folds=10)
