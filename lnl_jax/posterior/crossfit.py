"""Each row as the heads that did not train on it see it. See docs/explanation/audit.md."""

from collections.abc import Callable, Iterator
from threading import Thread
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from lnl_jax.posterior import heads, likelihood, scorer, transition
from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.evidence import NO_CLASS, UNVERIFIED, Evidence, Part
from lnl_jax.posterior.features import Lift, Whitening, sample, sum_by
from lnl_jax.posterior.folds import FOLDS, find_units
from lnl_jax.posterior.likelihood import Noise, Opinions, Weighed
from lnl_jax.posterior.linear import LinearHeads
from lnl_jax.posterior.novelty import Novelty, held_out_novelty
from lnl_jax.posterior.scorer import Scorer

ROUNDS = 3
FITS = ROUNDS + 3
NEVER = -50.0  # as a sign of no class


class HeldOut(NamedTuple):
    """What the heads and the likelihood conclude of N labelled rows and M others, before any calibration.

    Attributes:
        predictions: float32[N + M, C], the chance of each class by content alone, supposing that the row has one.
        no_class: float32[N + M], the chance of no class by content alone.
        truth: float32[N, C + 1], the chance of each class, and last of none, by content and label together.
        is_distinct: bool[N], the row is the first of its copies that have its label.
        informative: Some head predicts the labels better than chance.
        scorer: Scores new rows.
    """

    predictions: np.ndarray
    no_class: np.ndarray
    truth: np.ndarray
    is_distinct: np.ndarray
    informative: bool
    scorer: Scorer


def too_rare(labels: np.ndarray, classes: int) -> np.ndarray:
    """bool[C]: the class has too few of `labels` for a head to learn it."""
    return np.bincount(labels, minlength=classes) < CONSTANTS.fewest_to_judge


def head_opinions(part: Part, evidence: Evidence, folds: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yields each head's held-out log-odds from one part, [N + M, C], and how much they tell of the labels."""
    count, unlabelled = len(evidence.labels), len(evidence.embeddings) - len(evidence.labels)
    chosen = heads.heads_for(part.is_columns, count + unlabelled, evidence.classes)
    if not chosen or count < 2 * CONSTANTS.fewest_to_judge:
        return
    columns = evidence.embeddings[:, part.start : part.stop]
    lift = Lift.fit(columns[:count], for_distances=True)
    whitening = Whitening.fit(lift(sample(columns)))
    rows = heads.Rows(columns, whitening.undamped(whitening(lift(columns))))
    labels = np.r_[evidence.best_known, np.full(unlabelled, heads.HIDDEN)]  # which is `NO_CLASS` too
    all_folds = np.r_[folds, np.arange(unlabelled) % FOLDS]
    for head in chosen:
        scores = heads.held_out_scores(head, rows, labels, evidence.classes, all_folds)
        yield heads.on_own_scale(scores, evidence.labels, evidence.label_shares)


def _opinion_on(part: Part, evidence: Evidence, folds: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The heads' mean log-odds from one part if they beat chance, and the most that one tells, or NaN without heads."""
    total, told = np.zeros((), np.float32), []
    for log_odds, nats in head_opinions(part, evidence, folds):
        total = total + log_odds
        told.append(nats)
    return (total / len(told) if any(told) else None), max(told, default=np.nan)


def _other_opinions(evidence: Evidence, folds: np.ndarray) -> tuple[list[np.ndarray], Lift]:
    """The log-odds from each part and each outside score that beats chance, and a lift of all parts together."""
    parts = evidence.parts or (Part(0, evidence.embeddings.shape[1]),)
    of_parts = [_opinion_on(part, evidence, folds) for part in parts]
    outside = [heads.on_own_scale(each, evidence.labels, evidence.label_shares) for each in evidence.outside_scores]
    opinions = [log_odds for log_odds, _ in of_parts if log_odds is not None]
    opinions += [log_odds for log_odds, nats in outside if nats]

    # A part that says little must not drown one that says much. One without heads counts as much as the best.
    says = np.array([nats for _, nats in of_parts])
    says = np.nan_to_num(says, nan=np.nan_to_num(says).max() or 1.0)
    lifts = [Lift.fit(evidence.embeddings[: len(evidence.labels), part.start : part.stop]) for part in parts]
    return opinions, evidence.lift or Lift.joined(lifts, says)


def _are_probabilities(evidence: Evidence) -> bool:
    """Whether the embeddings are a model's class probabilities or their logarithms. Those cannot show a stranger."""
    rows = sample(evidence.embeddings, 1000)
    if rows.shape[1] != evidence.classes:
        return False
    return any(np.allclose(total, 1, atol=0.05) for total in (rows.sum(1), np.exp(rows.clip(max=1)).sum(1)))


def _start_from_labels(
    evidence: Evidence, linear: LinearHeads, logits: np.ndarray, lifted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Novelty]:
    """Give the linear heads, whose `logits` are from the labels as they are, a first idea of the noise and strangers.

    Returns:
        The noise matrix that the most typical rows suggest, each row's novelty, and the measure of it for new rows.
    """
    labels, classes, shares = evidence.labels, evidence.classes, evidence.label_shares
    chances = softmax(logits, 1)
    matrix = transition.noise_matrix(transition.anchor_counts(chances, labels), shares)
    gain = chances[np.arange(len(labels)), labels] / shares[labels]
    information = max(float(np.log(gain + 1e-3).mean()), 0.0)
    linear.unknown_weight = np.exp(CONSTANTS.unknown_bar * information)

    is_typical = (gain >= 0.5 * (chances / shares).max(1)) & (evidence.verified != NO_CLASS)
    # Class centres come only from rows that we trust, or from classes too small to judge.
    defines_centre = is_typical | too_rare(labels, classes)[labels] | (evidence.verified >= 0)
    best_known_class = np.where(evidence.verified >= 0, evidence.verified, labels)
    novelty, measure = held_out_novelty(lifted, best_known_class, defines_centre, linear.folds % 5, classes)

    confidence = chances.max(1)
    is_outsider = (confidence < np.median(confidence)) & ~is_typical & (evidence.verified == UNVERIFIED)
    linear.train(matrix, outsiders=np.flatnonzero(is_outsider))
    return matrix, novelty, measure


def _noise_matrices(evidence: Evidence, weighed: Weighed) -> tuple[np.ndarray, np.ndarray]:
    """The noise matrix of all wrong labels, and that of the slips alone."""
    labels, classes, shares = evidence.labels, evidence.classes, evidence.label_shares
    truth = weighed.truth[: len(labels)]
    lookalikes = weighed.lookalikes[: len(labels)]
    decided = np.flatnonzero(evidence.verified != UNVERIFIED)
    truth[decided] = lookalikes[decided] = 0
    truth[decided, evidence.verified[decided]] = 1
    counts = sum_by(labels, classes, truth).T[:classes]
    slip_counts = (counts - sum_by(labels, classes, lookalikes).T).clip(0)
    return transition.noise_matrix(counts, shares), transition.noise_matrix(slip_counts, shares)


def _fit(
    evidence: Evidence, folds: np.ndarray, seed: int, on_fit: Callable[[], object]
) -> tuple[Weighed, bool, Scorer]:
    """Alternate the linear heads with the likelihood. Returns its conclusions, `informative` and the scorer."""
    labels, classes, shares = evidence.labels, evidence.classes, evidence.label_shares
    count = len(labels)
    others, lift = _other_opinions(evidence, folds)
    compiling = Thread(target=likelihood.compile_ahead, args=(count, 1 + len(others), classes))
    compiling.start()
    on_fit()

    # The lifted rows are as large as the input, so they are made anew for each use, and never kept.
    whitening = Whitening.fit(lift(sample(evidence.embeddings)))
    linear = LinearHeads(evidence, whitening(lift(evidence.embeddings)), whitening.penalty, folds, seed)
    logits = linear.train(np.eye(classes))[:count, :classes]
    informative = bool(others or heads.on_own_scale(logits, labels, shares)[1])
    on_fit()
    matrix, novelty, measure = _start_from_labels(evidence, linear, logits, lift(evidence.embeddings))
    on_fit()

    compiling.join()
    has_strangers = informative and not _are_probabilities(evidence)
    # A table's far rows are mostly odd members, and often the ones that matter. Only random labels can show them to be
    # strangers, and where one label has the majority, random labels look like right ones.
    is_table = bool(evidence.parts) and evidence.parts[0].is_columns
    counted = np.array([1, not is_table or shares.max() < 0.5], np.float32)
    slips = matrix
    parameters = likelihood.first_guess(1 + len(others), classes)
    for rounds_left in reversed(range(ROUNDS)):
        logits = linear.train(matrix)
        signs = np.column_stack([scorer.cluster_log_odds(logits, classes), novelty]).astype(np.float32)
        # Measured from here, the signs' slopes and their shift can be fitted apart.
        pivot = np.quantile(signs[:count], 0.9, axis=0).astype(np.float32)
        own = heads.on_own_scale(logits[:, :classes], labels, shares)[0]
        log_odds = own, *(transition.without_habits(each, slips, shares) for each in others)
        opinions = Opinions(log_odds, (signs - pivot) * counted if has_strangers else np.full_like(signs, NEVER))
        parameters = likelihood.fit(parameters, opinions, evidence, Noise(slips, shares), is_last=not rounds_left)
        weighed = likelihood.weigh(parameters, opinions, labels, Noise(slips, shares))
        on_fit()
        if rounds_left:
            matrix, slips = _noise_matrices(evidence, weighed)
            parameters = parameters._replace(slip_shift=np.float32(0))  # the new matrix has taken it up

    members = signs[:count][weighed.truth[:count, -1] < 0.5]
    fitted_shift = float(parameters.unknown_shift - pivot @ (counted * parameters.unknown_slopes))
    slopes, shift = scorer.for_new_rows(members, counted * parameters.unknown_slopes, fitted_shift)
    weights, biases = linear.mean()
    weights = whitening.basis @ weights
    new_rows = Scorer(lift, weights, biases - whitening.mean @ weights, measure, slopes, np.array(shift))
    return (
        weighed,
        informative,
        new_rows if has_strangers else new_rows._replace(slopes=0 * slopes, shift=np.array(NEVER)),
    )


def held_out(evidence: Evidence, seed: int, on_fit: Callable[[], object]) -> HeldOut:
    """Cross-fit the heads on the distinct rows. `on_fit` is called `FITS` times."""
    units = find_units(evidence, seed)
    weighed, informative, new_rows = _fit(units.evidence, units.folds, seed, on_fit)
    labelled = units.of_row[: len(evidence.labels)]
    is_distinct = np.zeros(len(labelled), bool)
    is_distinct[np.unique(labelled, return_index=True)[1]] = True
    return HeldOut(
        predictions=weighed.predictions[np.ix_(units.of_row, units.of_class)],
        no_class=weighed.no_class[units.of_row],
        truth=weighed.truth[np.ix_(labelled, np.r_[units.of_class, evidence.classes])],
        is_distinct=is_distinct,
        informative=informative,
        scorer=new_rows,
    )
