"""From a dataset and its vectors to a verdict on every row."""

from typing import NamedTuple

import numpy as np

from lnl_jax import posterior
from lnl_jax.data.dataset import Dataset, listed
from lnl_jax.encoders import Encoded
from lnl_jax.errors import warn
from lnl_jax.posterior import NO_CLASS, Posterior, calibration, verdicts
from lnl_jax.posterior.features import Lift, sum_by
from lnl_jax.posterior.findings import Findings
from lnl_jax.review.decisions import Review
from lnl_jax.runtime import progress
from lnl_jax.workflows import summary
from lnl_jax.workflows.gathering import Case, gather


class Judgement(NamedTuple):
    """What there was to judge, what was inferred from it, and the findings on all rows of the dataset."""

    case: Case
    posterior: Posterior
    findings: Findings


def _findings(data: Dataset, encoded: Encoded, case: Case, inferred: Posterior, review: Review) -> Findings:
    """The findings, with a summary that is still empty."""
    count, evidence, decided_labels = len(data), case.evidence, review.true_labels
    name_of = np.array([*case.class_names, ""], object)  # so that NO_CLASS has no name
    given = np.array(data.labels, object)
    verdict = np.full(count, "unreadable", object)
    suggested = np.full(count, "", object)
    p_wrong, p_unknown = np.full((2, count), np.nan)
    pred_probs = np.full((count, evidence.classes), np.nan, np.float32)
    pred_probs[np.r_[case.rows, case.unlabelled]] = inferred.predictions
    soft_labels = np.zeros_like(pred_probs)
    soft_labels[case.rows] = inferred.truth[:, :-1]

    # Rows that lack the same cells look alike and fit no class. That shows missing data, and not a stranger.
    has_gap = np.zeros(count, bool)
    has_gap[[row for row in encoded.incomplete if data.ids[row] not in decided_labels]] = True

    verdict[case.rows], suggested_class = verdicts.decide(evidence, inferred, case.misnamed, has_gap[case.rows])
    suggested[case.rows] = name_of[suggested_class]
    p_unknown[case.rows] = inferred.truth[:, -1]
    p_wrong[case.rows] = calibration.chance_wrong(inferred.truth, evidence.labels).clip(0, 1)
    verdict[(given == "") & (verdict == "keep")] = "relabel"  # a person supplied the missing label

    blank = case.unlabelled
    is_decided = np.array([data.ids[row] in decided_labels for row in blank], bool)
    p_unknown[blank] = np.where(is_decided, 1, inferred.no_class[len(case.rows) :])
    p_wrong[blank] = 1
    is_outside = (p_unknown[blank] > 0.5) & ~has_gap[blank]
    verdict[blank] = np.where(is_outside, "unknown", "unsure")
    suggested[blank] = name_of[np.where(is_outside, NO_CLASS, pred_probs[blank].argmax(1))]

    spared, left_out = review.spared, review.left_out
    for row, name in enumerate(data.ids if spared or left_out else ()):
        if name in left_out:
            verdict[row] = "left_out"
        elif name in spared and verdict[row] in ("relabel", "unknown"):
            verdict[row] = "unsure"

    return Findings(
        id=np.array(data.ids, object),
        given_label=given,
        verdict=verdict,
        suggested_label=suggested,
        p_wrong=p_wrong,
        p_unknown=p_unknown,
        pred_probs=pred_probs,
        soft_labels=soft_labels,
        class_names=case.class_names,
        noise_counts=sum_by(evidence.labels, evidence.classes, inferred.truth).T.astype(float),
        spot_check=case.spot_check,
        annotators=summary.annotators(case, inferred),
        summary={},
    )


def judge(
    data: Dataset,
    encoded: Encoded,
    review: Review,
    *,
    seed: int,
    quiet: bool,
    lift: Lift | None = None,
) -> Judgement:
    """Weigh the evidence on every row.

    Args:
        data: The rows.
        encoded: Their vectors.
        review: What people have decided.
        seed: Decides the folds.
        quiet: Show no progress.
        lift: The scale on which to put the vectors, if it is fixed already.
    """
    case = gather(data, encoded, review, lift)
    if blank := [data.ids[row] for row in case.unlabelled.tolist() if data.ids[row] not in review.labels]:
        warn(f"rows without a label, which nothing is learned from: {listed(blank)}")
    with progress.bar("judging the labels", total=posterior.FITS, unit=" fits", quiet=quiet) as bar:
        inferred = posterior.infer(case.evidence, seed=seed, on_fit=bar.update)
    if 2 * len(case.class_names) > len(case.rows):
        warn(
            f"there are {len(case.class_names):,} classes in {len(case.rows):,} rows, so most labels cannot be judged; "
            "check that the labels are classes, and not names or numbers of single rows"
        )
    elif not inferred.informative:
        warn("the rows predict their labels no better than chance; check that rows and labels line up")
    findings = _findings(data, encoded, case, inferred, review)
    findings.summary.update(summary.of_labels(data, encoded, case, inferred, findings, review.true_labels))
    return Judgement(case, inferred, findings)
