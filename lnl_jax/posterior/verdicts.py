"""From the posterior to a verdict on each labelled row."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from lnl_jax.posterior.calibration import chance_wrong, likeliest_other
from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.evidence import NO_CLASS, UNVERIFIED, Evidence
from lnl_jax.posterior.infer import Posterior


def conflicts(evidence: Evidence) -> list[np.ndarray]:
    """The row numbers of each group of copies that holds more than one label."""
    copies = evidence.copies
    if copies is None:
        return []
    groups = defaultdict(list)
    for row in np.flatnonzero(np.bincount(copies)[copies] > 1).tolist():
        groups[copies[row]].append(row)
    return [np.array(rows) for rows in groups.values() if len(set(evidence.labels[rows])) > 1]


def flagged_from(wrong: np.ndarray) -> float:
    """The chance of a wrong label from which flags are expected to match the errors best, as F1 measures it.

    That is half of the best F1 that can be expected (Lipton et al. 2014), so it is lower where errors are hard to find.
    """
    found = np.cumsum(np.sort(wrong)[::-1])
    half_of_f1 = found / (np.arange(1, len(wrong) + 1) + wrong.sum())
    return max(float(half_of_f1.max(initial=0)), CONSTANTS.least_to_flag)


def _seem_labelled_at_random(rows: np.ndarray, evidence: Evidence, predictions: np.ndarray) -> bool:
    """Whether the labels of `rows` surely match their content only by chance, as strangers' do, and not as usual."""
    nearest = predictions[: len(evidence.labels)].argmax(1)
    is_match = nearest == evidence.labels
    by_chance = evidence.label_shares[nearest[rows]]
    usual = (is_match.sum() + 1) / (len(is_match) + 2)
    odds = np.where(is_match[rows], by_chance / usual, (1 - by_chance) / (1 - usual))
    return bool(expit(np.log(odds).sum()) > CONSTANTS.sure_from)


def of_no_class(evidence: Evidence, posterior: Posterior) -> np.ndarray:
    """bool[N]. Distance alone cannot tell a stranger from an odd member, so the labels must bear it out."""
    is_open = evidence.verified == UNVERIFIED
    is_likely = posterior.truth[:, -1] > CONSTANTS.unknown_from
    is_borne_out = _seem_labelled_at_random(np.flatnonzero(is_likely & is_open), evidence, posterior.predictions)
    return is_likely if is_borne_out else is_likely & ~is_open


def decide(
    evidence: Evidence, posterior: Posterior, misnamed: Mapping[int, int], is_incomplete: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each labelled row its verdict.

    Args:
        evidence: What the posterior was inferred from.
        posterior: What is believed of the rows.
        misnamed: For each class that seems to be filed under the wrong name, the class whose name fits it.
        is_incomplete: bool[N], part of the row is missing. It is then `unsure` where it would be `unknown`.

    Returns:
        The verdicts, [N], and each row's suggested class, int[N], which is `NO_CLASS` if there is none.
    """
    labels, rows, truth = evidence.labels, np.arange(len(evidence.labels)), posterior.truth
    is_open = evidence.verified == UNVERIFIED
    wrong = chance_wrong(truth, labels)
    best_other = likeliest_other(truth, labels)
    is_flagged = wrong > flagged_from(wrong[is_open & ~posterior.unjudged])

    is_of_no_class = of_no_class(evidence, posterior)

    # A label changes where that is expected to help. Until people have said how often it does, it must be surely wrong.
    is_other_class = truth[rows, best_other] > np.maximum(truth[rows, labels], truth[:, -1])
    if evidence.sample is None and evidence.answers is None:
        is_other_class &= wrong > CONSTANTS.sure_from
    verdict = np.select(
        [posterior.unjudged, ~is_flagged, is_of_no_class & is_incomplete, is_of_no_class, is_other_class],
        ["unsure", "keep", "unsure", "unknown", "relabel"],
        "unsure",
    )
    for group in conflicts(evidence):  # one row cannot rightly have two labels
        best = labels[group[np.argmax(~is_open[group] - wrong[group])]]
        verdict[group[(labels[group] != best) & (verdict[group] == "keep") & is_open[group]]] = "unsure"

    has_no_suggestion = (verdict == "unknown") | posterior.unjudged
    suggested = np.select([verdict == "keep", has_no_suggestion], [labels, NO_CLASS], best_other)
    for label, better_name in misnamed.items():
        is_member = (labels == label) & (verdict == "keep") & is_open
        verdict[is_member] = "unsure"
        suggested[is_member] = better_name
    return verdict, suggested
