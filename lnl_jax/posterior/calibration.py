"""From what the labels show to what is true: a prior, which a person's answers update. See docs/explanation/audit.md.

The labels cannot settle two things. People err where a row is ambiguous, a head learns their habits, and most of their
errors then look like the head's own. And right labels that are hard to predict can look like errors. So the log-odds of
a wrong label are shifted, for the whole dataset alike, under each of two suppositions.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.evidence import NO_CLASS, UNVERIFIED, Evidence, smoothed_shares
from lnl_jax.posterior.features import sample

PRIOR_DISAGREEMENTS = 20  # with fewer, or with two classes, their pattern cannot be seen, and counts as half human
MOST_LATER_DECISIONS = 2_000  # to fit on
TINY = 1e-12


class Supposition(NamedTuple):
    """How much to add to each row's log-odds of being of another class than its label, and how likely that is."""

    shift: float
    chance: float


AS_SHOWN = (Supposition(0.0, 1.0),)


def how_human(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """From 0 to 1, by how the given label ranks among the other classes on the rows whose prediction it contradicts.

    A random slip ranks halfway, and is in plain sight. A head's own error leaves the right label at the top. Errors
    of people and of rules lie between.
    """
    count, classes = predictions.shape
    shares = smoothed_shares(labels, classes)
    predicted = predictions.argmax(1)
    weights = weights * (predicted != labels) * predictions.max(1) ** 3 * (classes > 2)
    likeness = predictions / shares
    is_below = likeness < likeness[np.arange(count), labels, None]
    is_below[np.arange(count), predicted] = False
    ranks = (is_below @ shares + shares[labels] / 2) / (1 - shares[predicted])
    above_halfway = np.clip(2 * (weights @ ranks) / max(weights.sum(), 1e-9) - 1, 0, 1)
    in_between = 4 * above_halfway * (1 - above_halfway)
    return float(np.average([in_between, 0.5], weights=[weights.sum(), PRIOR_DISAGREEMENTS]))


def prior(truth: np.ndarray, predictions: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> tuple[Supposition, ...]:
    """Suppose that errors are hidden, or that the labels are only hard. Random slips leave room for neither.

    Args:
        truth: [N, C + 1], the chance of each class, and last of none, as far as the labels show it.
        predictions: [N, C], the chance of each class by content alone.
        labels: int[N].
        rows: The rows to go by.
    """
    rows = sample(rows, 50_000)
    truth, predictions, labels = truth[rows], predictions[rows], labels[rows]
    has_class = 1 - truth[:, -1].astype(float)
    explained = np.sum(has_class - truth[np.arange(len(rows)), labels])
    disagreements = has_class @ (predictions.argmax(1) != labels)
    unexplained = np.clip(1 - explained / max(disagreements, 1e-9), 0, 1)
    human = how_human(predictions, labels, has_class)
    hidden = Supposition(
        CONSTANTS.most_shift * unexplained**CONSTANTS.unexplained_power * human, 1 - CONSTANTS.hard_chance
    )
    return hidden, Supposition(-CONSTANTS.hard_shift * human, CONSTANTS.hard_chance)


def chance_wrong(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """float[N]: the chance that each of `labels` is not the true class. It stays exact however small it is."""
    return np.sum(truth, 1, dtype=float, where=labels[:, None] != np.arange(truth.shape[1]))


def likeliest_other(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """int[N]: each row's likeliest class but for its label, by `truth`, [N, C + 1]."""
    return np.where(labels[:, None] == np.arange(truth.shape[1] - 1), np.float32(-1), truth[:, :-1]).argmax(1)


class Doubts(NamedTuple):
    """Three questions about each of N rows, as log-odds.

    Attributes:
        no_class: That the row has no class.
        other_class: That its label is wrong, supposing that it has a class.
        suggestion: That the likeliest other class is then the true one.
    """

    no_class: np.ndarray
    other_class: np.ndarray
    suggestion: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, labels: np.ndarray, suggested: np.ndarray) -> "Doubts":
        """The log-odds in `truth`, [N, C + 1]."""
        rows = np.arange(len(labels))
        other = chance_wrong(truth[:, :-1], labels) + 1e-30
        return cls(
            logit(truth[:, -1].astype(float).clip(TINY, 1 - TINY)),
            np.log(other) - np.log(truth[rows, labels] + 1e-30),
            logit((truth[rows, suggested] / other).clip(TINY, 1 - TINY)),
        )

    def outcomes(self) -> np.ndarray:
        """[4, N]: the chances that the label is right, that the suggestion is, that another class is, and none."""
        has_class, is_wrong = expit(-self.no_class), expit(self.other_class)
        wrong = has_class * is_wrong
        right = has_class * expit(-self.other_class)
        return np.stack([right, wrong * expit(self.suggestion), wrong * expit(-self.suggestion), expit(self.no_class)])


def _corrected(doubts: Doubts, labels: np.ndarray, supposed: float, numbers: np.ndarray) -> Doubts:
    """`doubts` under a supposition's shift. `numbers` are its further corrections, all 0 until there are answers."""
    shift, log_slope, no_class_shift, suggestion_shift, _, *by_label = numbers.tolist()
    other_class = shift + np.exp(log_slope) * (doubts.other_class + supposed) + np.array(by_label)[labels]
    return Doubts(doubts.no_class + no_class_shift, other_class, doubts.suggestion + suggestion_shift)


def _fitted(
    doubts: Doubts, labels: np.ndarray, found: np.ndarray, was_chosen: np.ndarray, supposed: float
) -> tuple[np.ndarray, float]:
    """The likeliest corrections, and their misfit, given S answers.

    Args:
        doubts: Of the answered rows.
        labels: int[S], their labels, numbered from 0 among themselves.
        found: int[S], which of `Doubts.outcomes` the person found.
        was_chosen: bool[S], the row is not from the spot check. People record wrong labels more readily than right
            ones. That changes only the log-odds' level, so these rows get a shift of their own, which is then dropped.
        supposed: The supposition's shift.
    """
    shift, label = CONSTANTS.shift_spread, CONSTANTS.label_spread
    spreads = np.r_[shift, CONSTANTS.slope_spread, label, label, shift, np.full(labels.max() + 1, label)]

    def misfit(steps: np.ndarray) -> float:
        numbers = steps * spreads
        corrected = _corrected(doubts, labels, supposed, numbers)
        corrected = corrected._replace(other_class=corrected.other_class + was_chosen * numbers[4])
        of_answer = corrected.outcomes()[found, np.arange(len(found))]
        strain = 2.5 * np.log1p(steps**2 / 4).sum()  # Student's t, so that many answers can overrule the prior wholly
        return strain - np.log(of_answer + CONSTANTS.slip_chance / 3).sum()

    # If the labels hide errors altogether, those pass for slips of the person, and a search from no shift stays there.
    as_found = np.zeros(len(spreads))
    as_found[0] = -np.quantile(doubts.other_class + supposed, np.mean(found == 0)) / shift
    searches = [minimize(misfit, start, method="L-BFGS-B") for start in (np.zeros(len(spreads)), as_found)]
    best = min(searches, key=lambda search: search.fun)
    return best.x * spreads, best.fun


def _updated(doubts: Doubts, suggested: np.ndarray, evidence: Evidence, supposed: float) -> tuple[Doubts, float]:
    """`doubts` under one supposition, corrected by the spot check and any later decisions; and how ill those fit it."""
    labels, verified = evidence.labels, evidence.verified
    if evidence.sample is None:
        return doubts._replace(other_class=doubts.other_class + supposed), 0.0
    later = sample(np.setdiff1d(np.flatnonzero(verified != UNVERIFIED), evidence.sample), MOST_LATER_DECISIONS)
    rows = np.r_[evidence.sample, later]
    answers = verified[rows]
    found = np.select([answers == labels[rows], answers == suggested[rows], answers == NO_CLASS], [0, 1, 3], 2)
    # Only the labels that the spot check met get a correction of their own. The others share one more.
    met = np.unique(labels[evidence.sample])
    place_of_label = np.full(evidence.classes, len(met))
    place_of_label[met] = np.arange(len(met))
    answered = Doubts(*(each[rows] for each in doubts))
    numbers, misfit = _fitted(answered, place_of_label[labels[rows]], found, np.isin(rows, later), supposed)
    return _corrected(doubts, place_of_label[labels], supposed, np.append(numbers, 0)), misfit


def calibrate(truth: np.ndarray, evidence: Evidence, suppositions: tuple[Supposition, ...]) -> tuple[np.ndarray, float]:
    """Correct `truth`, [N, C + 1], by the suppositions and a person's answers.

    Returns:
        The corrected chances, and the share of wrong labels under the supposition that has the fewest.
    """
    labels, rows = evidence.labels, np.arange(len(evidence.labels))
    suggested = likeliest_other(truth, labels)
    doubts = Doubts.of(truth, labels, suggested)
    updates = [_updated(doubts, suggested, evidence, each.shift) for each in suppositions]
    weights = softmax([np.log(each.chance) - misfit for each, (_, misfit) in zip(suppositions, updates, strict=True)])
    outcomes = np.stack([updated.outcomes() for updated, _ in updates])
    right, suggestion, other, no_class = np.tensordot(weights, outcomes, 1)

    corrected = truth + np.float32(1e-30)
    corrected[rows, labels] = corrected[rows, suggested] = corrected[:, -1] = 0
    corrected *= (other / corrected.sum(1, dtype=float).clip(1e-30))[:, None].astype(np.float32)
    corrected[rows, labels] = right
    corrected[rows, suggested] = suggestion
    corrected[:, -1] = no_class
    return corrected, float(1 - outcomes[:, 0].mean(1).max())
