"""From all the evidence to the chance of each row's true class. See docs/explanation/audit.md."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lnl_jax.posterior import calibration, crowd
from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.crossfit import HeldOut, held_out, too_rare
from lnl_jax.posterior.evidence import UNVERIFIED, Evidence
from lnl_jax.posterior.scorer import Scorer

MOST_BLIND_DOUBT = 0.4  # of a label that nothing can judge; under a half, so that it stays the likeliest class


class Posterior(NamedTuple):
    """What is believed of N labelled rows of C classes, and of M rows without a label.

    Attributes:
        truth: float32[N, C + 1], the chance of each true class, and last of none. A person's decision is certain.
        least_wrong: The share of the labels that are wrong even if the others are only hard to predict.
        predictions: float32[N + M, C], the chance of each class by content alone, supposing that the row has one.
        no_class: float32[N + M], the chance of no class by content alone.
        unjudged: bool[N], nothing speaks for or against the row's label.
        doubted: bool[N], a person's decision on the row looks like a slip.
        informative: Something predicts the labels better than chance.
        scorer: Scores new rows.
    """

    truth: np.ndarray
    least_wrong: float
    predictions: np.ndarray
    no_class: np.ndarray
    unjudged: np.ndarray
    doubted: np.ndarray
    informative: bool
    scorer: Scorer


def _consensus(evidence: Evidence, seen: HeldOut | None) -> tuple[np.ndarray, np.ndarray]:
    """The annotators' consensus, [N, C], and the heads' predictions that went into it."""
    assert evidence.answers is not None
    predictions = np.full((len(evidence.labels), evidence.classes), 1 / evidence.classes, np.float32)
    if seen and seen.informative:
        is_learned = ~too_rare(evidence.labels, evidence.classes)[evidence.labels]
        predictions[is_learned] = seen.predictions[: len(predictions)][is_learned]
    return crowd.consensus(evidence.answers, evidence.verified, predictions), predictions


def cross_fit(evidence: Evidence, *, seed: int = 0, on_fit: Callable[[], object] = lambda: None) -> HeldOut:
    """The slow step of `infer`: what heads that did not train on a row, or on its group, make of it."""
    if evidence.answers is None:
        majority = crowd.majority_of_copies(evidence)
        return held_out(replace(evidence, labels=np.where(majority >= 0, majority, evidence.labels)), seed, on_fit)
    # Heads learn from the consensus and improve on it, so they learn from it a second time.
    seen = held_out(replace(evidence, labels=_consensus(evidence, None)[0].argmax(1)), seed, lambda: None)
    seen = held_out(replace(evidence, labels=_consensus(evidence, seen)[0].argmax(1)), seed, on_fit)
    by_class, predictions = _consensus(evidence, seen)
    by_content = np.where(
        too_rare(evidence.labels, evidence.classes)[evidence.labels], 0, seen.no_class[: len(by_class)]
    )
    no_class = crowd.chance_of_no_class(evidence.answers, by_class, predictions, by_content)[:, None]
    return seen._replace(truth=np.c_[(1 - no_class) * by_class, no_class].astype(np.float32))


def _doubted_by(truth: np.ndarray, rows: np.ndarray, labels: np.ndarray, doubt: float, shares: np.ndarray) -> None:
    """Give each of `rows` its entry of `labels`, but for a `doubt` that the other classes share. It changes `truth`."""
    truth[rows] = np.append(shares, 0) * (doubt / (1 - shares[labels[rows], None]))
    truth[rows, labels[rows]] = 1 - doubt


def conclude(evidence: Evidence, seen: HeldOut) -> Posterior:
    """The quick step of `infer`: calibrate what the heads have `seen`, and put in what is known."""
    labels, verified = evidence.labels, evidence.verified
    shares = replace(evidence, labels=labels[seen.is_distinct]).label_shares
    majority = crowd.majority_of_copies(evidence)
    is_settled = majority >= 0
    is_rare = too_rare(labels[seen.is_distinct], evidence.classes)[labels]
    unjudged = (is_rare | (not seen.informative)) & ~is_settled & (evidence.answers is None)
    judged = np.flatnonzero(seen.is_distinct & ~unjudged & ~is_settled)

    # Annotators who differ bring each other's errors to light, so nothing is supposed of theirs.
    suppositions: tuple[calibration.Supposition, ...] = calibration.AS_SHOWN
    if evidence.answers is None and len(judged):
        suppositions = calibration.prior(seen.truth, seen.predictions, labels, judged)
    truth, least_wrong = calibration.calibrate(seen.truth, evidence, suppositions)

    wrong = calibration.chance_wrong(truth, labels)
    usual_doubt = wrong[judged].mean() if len(judged) else MOST_BLIND_DOUBT
    if evidence.sample is not None:
        usual_doubt = np.mean(verified[evidence.sample] != labels[evidence.sample])
    _doubted_by(truth, np.flatnonzero(unjudged), labels, min(usual_doubt, MOST_BLIND_DOUBT), shares)
    _doubted_by(truth, np.flatnonzero(is_settled), majority, CONSTANTS.slip_chance, shares)

    decided = np.flatnonzero(verified != UNVERIFIED)
    # People find errors that the heads cannot see, so a changed label gets more benefit of the doubt than a kept one.
    is_surprising = np.where(verified == labels, wrong > CONSTANTS.sure_from, wrong < CONSTANTS.slip_chance)
    doubted = (verified != UNVERIFIED) & is_surprising & ~unjudged & ~is_settled
    truth[decided] = 0
    truth[decided, verified[decided]] = 1  # NO_CLASS is the last column
    predictions = seen.predictions if seen.informative else np.tile(shares, (len(seen.predictions), 1))
    unjudged &= verified == UNVERIFIED
    informative = seen.informative or bool(is_settled.any())
    return Posterior(truth, least_wrong, predictions, seen.no_class, unjudged, doubted, informative, seen.scorer)


def infer(evidence: Evidence, *, seed: int = 0, on_fit: Callable[[], object] = lambda: None) -> Posterior:
    """Judge every row by heads that did not train on it or on its copies.

    Args:
        evidence: The rows, their labels, and whatever else is known.
        seed: Decides the folds.
        on_fit: Is called `FITS` times, as the work goes on.
    """
    return conclude(evidence, cross_fit(evidence, seed=seed, on_fit=on_fit))
