"""Which rows the page holds, when a dataset has more than a browser can."""

from collections.abc import Sequence

import numpy as np

from lnl_jax.data.dataset import Dataset
from lnl_jax.posterior.findings import Findings

MAX_ROWS = 200_000
MAX_CELLS = 3_000_000
FEWEST_ROWS = 500


def capacity(data: Dataset) -> int:
    """How many rows of `data` fit on a page."""
    if not data.features:
        return MAX_ROWS
    return min(MAX_ROWS, max(MAX_CELLS // len(data.features), FEWEST_ROWS))


def by_need(findings: Findings, named_rows: list[int], copies: Sequence[np.ndarray], most: int) -> np.ndarray:
    """Choose the rows of the page.

    Args:
        findings: The audit's findings.
        named_rows: Rows that must be there: the spot check, and those that a person has decided.
        copies: The groups of copies, as row numbers.
        most: How many rows fit.

    Returns:
        At most `most` distinct row numbers, the most needed first.
    """
    order = findings.order
    is_kept = findings.verdict[order] == "keep"
    flagged, kept = order[~is_kept], order[is_kept]
    # Some kept rows must be there whatever the number of flagged ones, to compare those with.
    to_compare = kept[:: len(kept) // (most // 10) + 1] if len(order) > most else kept[:0]
    copied = np.concatenate([order[:0], *copies])[: most // 10]
    rows = np.concatenate([np.array(named_rows, int), flagged[: most // 2], copied, to_compare, flagged, kept])
    first_places = np.unique(rows, return_index=True)[1]
    return rows[np.sort(first_places)[:most]]
