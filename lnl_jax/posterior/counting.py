"""How many labels are wrong: at least, by the labels alone; or within a range, by a spot check."""

import numpy as np

from lnl_jax.posterior.calibration import chance_wrong
from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.evidence import UNVERIFIED, Evidence
from lnl_jax.posterior.infer import Posterior
from lnl_jax.posterior.verdicts import of_no_class

Z_95 = 1.96


def wilson(hits: int, size: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share, of which `hits` in `size` were seen.

    Examples:
        >>> [round(end, 3) for end in wilson(20, 100)]
        [0.133, 0.289]
    """
    centre = (hits + Z_95**2 / 2) / (size + Z_95**2)
    margin = Z_95 * (hits * (size - hits) / size + Z_95**2 / 4) ** 0.5 / (size + Z_95**2)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)


def noise_range(evidence: Evidence, posterior: Posterior, skipped: int) -> tuple[float, float | None]:
    """The least and the most that the share of wrong labels can be. Only a spot check gives the second.

    Args:
        evidence: The labels and a person's decisions.
        posterior: What is believed of the rows.
        skipped: How many rows of the spot check the person passed over. Each may be right or wrong.
    """
    count = len(evidence.labels)
    is_open = evidence.verified == UNVERIFIED
    is_found_wrong = ~is_open & (evidence.verified != evidence.labels)
    found = int(is_found_wrong.sum())
    if evidence.sample is None:
        unproven = np.where(of_no_class(evidence, posterior), 0, posterior.truth[:, -1])
        chance = (chance_wrong(posterior.truth, evidence.labels) - unproven)[is_open]
        plainly_wrong = chance[chance > CONSTANTS.sure_from].sum()
        # The chances rest on a noise rate that is itself estimated from about that many rows.
        return float(found + max(plainly_wrong - Z_95 * plainly_wrong**0.5, 0)) / count, None

    wrong = int(is_found_wrong[evidence.sample].sum())
    size = len(evidence.sample) + skipped
    ends = wilson(wrong, size)[0], wilson(wrong + skipped, size)[1]
    low, high = np.clip(ends, found / count, (found + is_open.sum()) / count)  # what has been decided is certain
    return float(low), float(high)
