"""Gathering all that a dataset says about its labels, in the numbers that the posterior works with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lnl_jax import encoders
from lnl_jax.data.dataset import Dataset, class_names
from lnl_jax.encoders import Encoded
from lnl_jax.errors import warn
from lnl_jax.posterior import NO_CLASS, UNVERIFIED, Evidence, names, sampling
from lnl_jax.posterior.evidence import Answers
from lnl_jax.posterior.features import Lift
from lnl_jax.review.decisions import Review

LEAST_PROBABILITY = 1e-4  # a user's model is never believed to rule a class out


@dataclass(frozen=True)
class Case:
    """The readable rows of a dataset, ready to be judged.

    Attributes:
        rows: int[N], the places in the dataset of those that have a label, given or decided.
        unlabelled: int[M], the places of the others.
        class_names: The name of each class number.
        evidence: What is known of them, in that order.
        spot_check: The places of the rows of the spot check.
        skipped: How many of those a person passed over while answering it.
        topped_up_to: How many of them had been worked through but for rows that came later, or else 0.
        misnamed: For each class that seems to be filed under the wrong name, the class whose name fits it.
        annotators: The name of each annotator's number.
        copies: The places of each group of copies in the dataset.
    """

    rows: np.ndarray
    unlabelled: np.ndarray
    class_names: list[str]
    evidence: Evidence
    spot_check: np.ndarray
    skipped: int
    topped_up_to: int
    misnamed: dict[int, int]
    annotators: list[str]
    copies: list[np.ndarray]


def _answers(data: Dataset, rows: np.ndarray, labels: np.ndarray, number_of: Mapping[str, int]) -> Answers | None:
    """The answers on `rows`. A row that nobody answered has its label as the answer of one more, nameless annotator."""
    if data.annotations is None:
        return None
    given = data.annotations.take(rows, len(data))
    label_numbers = np.array([number_of.get(name, NO_CLASS) for name in given.label_names])
    unanswered = np.setdiff1d(np.arange(len(rows)), given.row)
    return Answers(
        row=np.r_[given.row, unanswered],
        annotator=np.r_[given.annotator, np.full(len(unanswered), len(given.annotators))],
        label=np.r_[label_numbers[given.label], labels[unanswered]],
    )


def _log_probabilities(data: Dataset, rows: np.ndarray, classes: list[str]) -> list[np.ndarray]:
    if data.pred_probs is None or not set(classes) <= set(data.pred_probs):
        return []
    return [np.log(np.column_stack([data.pred_probs[name][rows] for name in classes]) + LEAST_PROBABILITY)]


def _name_scores(
    vectors: Mapping[str, np.ndarray] | None, embeddings: np.ndarray, labels: np.ndarray, classes: list[str]
) -> tuple[list[np.ndarray], dict[int, int]]:
    """Each row's likeness to the class names, if they have vectors, and the classes that they show misnamed."""
    if vectors is None or not set(classes) <= set(vectors):
        return [], {}
    scores = names.likeness(embeddings, np.stack([vectors[name] for name in classes]))
    naming = names.check_names(scores[: len(labels)], labels)
    if not naming.is_credible:
        warn(f"only {naming.fitting_share:.0%} of the classes look like their names; check the names and their order")
    return [scores], naming.misnamed if naming.is_credible else {}


def _spot_check(data: Dataset, readable: np.ndarray, review: Review) -> sampling.Sample:
    """Its rows are places in the dataset. Those that were left out still count for the draw, so that it stays."""
    rows = np.array([row for row in readable.tolist() if data.labels[row]], int)
    ids, labels, digests = ([column[row] for row in rows.tolist()] for column in (data.ids, data.labels, data.digests))
    true_labels, spared, left_out = review.true_labels, review.spared, review.left_out
    progress = sampling.Progress(
        is_answered=np.array([name in true_labels for name in ids], bool),
        is_wrong=np.array([true_labels.get(name, label) != label for name, label in zip(ids, labels, strict=True)]),
        is_passed=np.array([name in spared for name in ids], bool),
        is_left_out=np.array([name in left_out for name in ids], bool),
    )
    drawn = sampling.spot_check(digests, labels, progress, was_clean=review.found_nothing_wrong)
    return drawn._replace(rows=rows[drawn.rows])


def gather(data: Dataset, encoded: Encoded, review: Review, lift: Lift | None) -> Case:
    """Number the classes, draw the spot check, and collect the evidence. `judging.judge` describes the arguments."""
    decided_labels, left_out = review.true_labels, review.left_out
    readable = np.array([row for row in encoded.readable.tolist() if data.ids[row] not in left_out], int)
    label_of = {row: data.labels[row] or decided_labels.get(data.ids[row], "") for row in readable.tolist()}
    label_of = {row: label for row, label in label_of.items() if label}
    decided = [decided_labels.get(data.ids[row]) for row in label_of]
    answered = data.annotations.label_names if data.annotations else []
    classes = class_names([*label_of.values(), *filter(None, decided), *answered], len(label_of))
    number_of = {name: number for number, name in enumerate(classes)} | {"": NO_CLASS}
    labels = np.array([number_of[label] for label in label_of.values()], np.int32)
    verified = np.array([UNVERIFIED if label is None else number_of[label] for label in decided], np.int32)

    rows = np.array(list(label_of))
    unlabelled = np.setdiff1d(readable, rows)
    judged = np.r_[rows, unlabelled]
    embeddings = encoded.embeddings if len(rows) == len(data) else encoded.embeddings[judged]
    main_part = embeddings[:, : encoded.main_part.shape[1]]
    name_scores, misnamed = _name_scores(data.name_embeddings or encoded.name_embeddings, main_part, labels, classes)

    is_decided = verified != UNVERIFIED
    drawn = _spot_check(data, encoded.readable, review)
    reached = np.searchsorted(rows, drawn.rows[: drawn.reached])
    copies = encoders.find_copies(data, encoded)
    same, related = encoders.kinship(data, encoded, copies)
    evidence = Evidence(
        embeddings=embeddings,
        labels=labels,
        classes=len(classes),
        verified=verified,
        parts=encoded.parts,
        copies=same[rows],
        groups=related[rows],
        outside_scores=(*_log_probabilities(data, judged, classes), *name_scores),
        answers=_answers(data, rows, labels, number_of),
        sample=reached[is_decided[reached]] if drawn.reached else None,
        lift=lift,
    )
    return Case(
        rows=rows,
        unlabelled=unlabelled,
        class_names=classes,
        evidence=evidence,
        spot_check=drawn.rows,
        skipped=int(np.sum(~is_decided[reached])),
        topped_up_to=drawn.topped_up_to,
        misnamed=misnamed,
        annotators=data.annotations.annotators if data.annotations else [],
        copies=copies,
    )
