"""Which row of a group of copies stays when the others are left out. The page and `lnl apply` both go by this."""

from collections.abc import Sequence

import numpy as np

from lnl_jax.data.dataset import Dataset
from lnl_jax.data.splits import Role


def in_keeping_order(data: Dataset, groups: Sequence[np.ndarray], p_wrong: np.ndarray) -> list[np.ndarray]:
    """Each group's row numbers, with the one to keep first.

    A labelled row comes before one without. Then comes the test split, then validation and then any other, so that
    scores stay comparable with earlier ones. Within a split the likeliest label comes first, and then the first row.
    """
    by_split = np.select([data.in_role(Role.TEST), data.in_role(Role.VALIDATION)], [0, 1], 2)
    is_unlabelled = np.array(data.labels, object) == ""
    doubt = np.nan_to_num(p_wrong).round(2)  # a smaller difference means nothing
    return [group[np.lexsort((group, doubt[group], by_split[group], is_unlabelled[group]))] for group in groups]
