"""Auditing a draw, before and after a spot check with true answers, and scoring what the audit says."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from lnl_jax import encoders
from lnl_jax.data.dataset import Dataset
from lnl_jax.encoders import Encoded
from lnl_jax.posterior import NO_CLASS, UNVERIFIED, calibration, counting, verdicts
from lnl_jax.posterior.crossfit import HeldOut
from lnl_jax.posterior.infer import conclude, cross_fit
from lnl_jax.review.decisions import Review
from lnl_jax.runtime import files
from lnl_jax.sweeps.audits.draws import NOT_KNOWN
from lnl_jax.workflows import prepare
from lnl_jax.workflows.gathering import Case, gather

Figures = dict[str, float]
UNSCORED = -3  # as a true class
OTHER = -4  # a true class that no label names


class CrossFitted(NamedTuple):
    """An audit up to its calibration, which is quick to repeat with other constants.

    Attributes:
        case: What was judged, without the vectors.
        seen: What the heads made of it.
        truth: int[N], each labelled row's true class, `NO_CLASS`, `OTHER` or `UNSCORED`.
    """

    case: Case
    seen: HeldOut
    truth: np.ndarray


def encode(data: Dataset) -> Encoded:
    """The vectors that `lnl audit` would make."""
    return encoders.encode(encoders.choose(data, None, prepare.DEFAULT_IMAGE_SIZE), data, quiet=True)


def true_classes(case: Case, truth: np.ndarray) -> np.ndarray:
    """The true labels `truth` of a dataset, as `CrossFitted.truth` has them."""
    number_of = {name: number for number, name in enumerate(case.class_names)} | {"": NO_CLASS, NOT_KNOWN: UNSCORED}
    return np.array([number_of.get(name, OTHER) for name in truth[case.rows]])


def _cross_fitted(case: Case, truth: np.ndarray, cache: Path) -> CrossFitted:
    if not cache.exists():
        arrays = cross_fit(case.evidence)._asdict()
        del arrays["scorer"]
        with files.replacing(cache) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)
    with np.load(cache) as stored:
        seen = HeldOut(**stored, scorer=None)  # type: ignore[arg-type]
    light = replace(case, evidence=replace(case.evidence, embeddings=np.empty((0, 0), np.float32)))
    return CrossFitted(light, seen, true_classes(case, truth))


def audit_twice(data: Dataset, truth: np.ndarray, cache: Path) -> tuple[CrossFitted, CrossFitted]:
    """Audit `data`, answer its spot check truly, and audit again. The heads' work is kept in the folder `cache`."""
    encoded = encode(data)
    first = gather(data, encoded, Review(), None)
    answers = {data.ids[row]: truth[row] for row in first.spot_check if truth[row] != NOT_KNOWN}
    second = gather(data, encoded, Review.of(answers), None)
    return _cross_fitted(first, truth, cache / "first.npz"), _cross_fitted(second, truth, cache / "second.npz")


def f1(is_true: np.ndarray, is_said: np.ndarray) -> float:
    """How well the rows `is_said` match the rows `is_true`."""
    return 2 * np.sum(is_true & is_said) / max(is_true.sum() + is_said.sum(), 1)


def score(fitted: CrossFitted) -> Figures:
    """Calibrate and decide under today's constants. Decided rows are not scored."""
    case, seen, truth = fitted
    evidence, labels = case.evidence, case.evidence.labels
    inferred = conclude(evidence, seen)
    verdict, suggested = verdicts.decide(evidence, inferred, case.misnamed, np.zeros(len(labels), bool))
    chance = calibration.chance_wrong(inferred.truth, labels)
    wrong_share = np.mean((labels != truth)[truth != UNSCORED])
    low, high = counting.noise_range(evidence, inferred, case.skipped)

    is_scored = (truth != UNSCORED) & (evidence.verified == UNVERIFIED)
    labels, truth, verdict, suggested = (each[is_scored] for each in (labels, truth, verdict, suggested))
    is_wrong, is_changed = labels != truth, (verdict == "relabel") | (verdict == "unknown")
    is_right_after = np.where(is_changed, suggested, labels) == truth
    figures = {
        "wrong": wrong_share,
        "estimate": chance.mean(),
        "range_holds": low <= wrong_share <= (1 if high is None else high),
        "flagged": np.mean(verdict != "keep"),
        "changed": is_changed.mean(),
        "right_before": 1 - is_wrong.mean(),
        "right_after": is_right_after.mean(),
    }
    if is_changed.any():
        figures["changes_right"] = is_right_after[is_changed].mean()
        figures["changes_expected"] = inferred.truth[is_scored][is_changed, suggested[is_changed]].mean()
    if is_wrong.any():
        figures["f1"] = f1(is_wrong, verdict != "keep")
        figures["precision"] = average_precision_score(is_wrong, chance[is_scored])
        figures["mended"] = 1 - np.sum(~is_right_after) / is_wrong.sum()
    if (truth == NO_CLASS).any():
        figures["unknown_f1"] = f1(truth == NO_CLASS, verdict == "unknown")
    return {name: float(value) for name, value in figures.items()}


def score_both(first: CrossFitted, second: CrossFitted) -> Figures:
    """The first audit's figures, and the second's under names that end in "_checked"."""
    return score(first) | {f"{name}_checked": value for name, value in score(second).items()}
