"""Scoring a model on held-out rows or by its trial. Labels are taken as given: the audit filters and corrects none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax import posterior
from lnl_jax.data.dataset import Dataset, listed
from lnl_jax.data.labels import spelling_key
from lnl_jax.data.source import Source
from lnl_jax.data.splits import Role
from lnl_jax.encoders import Encoded
from lnl_jax.errors import require, warn
from lnl_jax.workflows import charts, grading, leaks, plain
from lnl_jax.workflows.choosing import Chosen, Trial
from lnl_jax.workflows.fitting import Lesson
from lnl_jax.workflows.grading import Answers
from lnl_jax.workflows.model import Model, class_probabilities, encode_alike, net_inputs


@dataclass(frozen=True)
class Exam:
    """The held-out rows, ready to be scored.

    Attributes:
        data: The rows.
        encoded: Their vectors.
        rows: int[H], the numbers of those that are readable and have a label.
        source: What the nets read of those, with their class numbers.
    """

    data: Dataset
    encoded: Encoded
    rows: np.ndarray
    source: Source


def held_out_rows(data: Dataset) -> Dataset | None:
    """The labelled rows of the test split or, if it has none, of the validation split."""
    has_label = np.array(data.labels, object) != ""
    for role in (Role.TEST, Role.VALIDATION):
        rows = np.flatnonzero(data.in_role(role) & has_label)
        if len(rows):
            return data.take(rows)
    return None


def _class_numbers(labels: list[str], class_names: list[str]) -> np.ndarray:
    """Each label's class, in whatever spelling or, where that is unambiguous, letter case."""
    number_of = {spelling_key(name): number for number, name in enumerate(class_names)}
    caseless = {key.casefold(): number for key, number in number_of.items()}
    if len(caseless) < len(number_of):
        caseless = {}
    keys = {label: spelling_key(label) for label in set(labels)}
    found = {label: number_of.get(key, caseless.get(key.casefold())) for label, key in keys.items()}
    if strangers := sorted(label for label, number in found.items() if number is None):
        require(len(strangers) < len(found), f"the training data has none of the test classes, {listed(strangers)}")
        warn(f"test classes that the training data lacks, whose rows count as errors: {listed(strangers)}")
    return np.array([posterior.NO_CLASS if found[label] is None else found[label] for label in labels])


def prepare_exam(lesson: Lesson, data: Dataset, *, quiet: bool) -> Exam:
    """Encode the held-out rows `data` as the lesson's rows were."""
    blueprint = lesson.blueprint
    encoded = encode_alike(blueprint.encoder, data, lesson.encoded.embeddings.shape[1], quiet=quiet)
    rows = np.array([row for row in encoded.readable.tolist() if data.labels[row]])
    require(len(rows), "the test split has no readable row with a label")
    class_names = lesson.judgement.case.class_names
    labels = _class_numbers([data.labels[row] for row in rows], class_names)
    inputs = net_inputs(blueprint.network, blueprint.encoder, lesson.judgement.posterior.scorer, data, encoded, rows)
    return Exam(data, encoded, rows, Source(inputs, labels, len(class_names)))


def _by_plain(lesson: Lesson, is_taught: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The plain classifier's classes for the vectors `new`, after it has learned the labelled rows `is_taught`."""
    evidence = lesson.judgement.case.evidence
    rows = np.flatnonzero(is_taught & (evidence.best_known != posterior.NO_CLASS))
    return plain.predict(evidence.parts, evidence.embeddings[rows], evidence.best_known[rows], new)


def _commonest(lesson: Lesson) -> int:
    return int(np.bincount(lesson.source.labels).argmax())


def _exam_answers(model: Model, lesson: Lesson, exam: Exam) -> Answers:
    probabilities = class_probabilities(model, exam.data, exam.encoded)[exam.rows]
    by_plain = _by_plain(lesson, np.ones(len(lesson.used), bool), exam.encoded.embeddings[exam.rows])
    return Answers(probabilities, exam.source.labels, by_plain, _commonest(lesson))


def _trial_answers(trial: Trial, lesson: Lesson) -> Answers:
    evidence, folds = lesson.judgement.case.evidence, lesson.folds.of_rows
    by_plain = np.zeros(len(folds), int)
    for fold in lesson.folds.tried:
        by_plain[folds == fold] = _by_plain(lesson, folds != fold, evidence.embeddings[np.flatnonzero(folds == fold)])
    has_class = evidence.best_known[trial.rows] != posterior.NO_CLASS
    rows = trial.rows[has_class]
    truth = lesson.judgement.posterior.truth[rows, :-1]
    return Answers(trial.probabilities[has_class], evidence.best_known[rows], by_plain[rows], _commonest(lesson), truth)


def _test_figures(answers: Answers, lesson: Lesson, exam: Exam) -> dict[str, Any]:
    """The accuracy on the held-out rows, with and without those that copy training rows."""
    is_taught = lesson.judgement.findings.verdict != "left_out"
    is_leaked = leaks.leaked_rows(lesson.blueprint.data, lesson.encoded, is_taught, exam.data, exam.encoded)[exam.rows]
    return {
        "test_accuracy": float(answers.is_right.mean()),
        "test_splits": list(dict.fromkeys(exam.data.splits or ())),
        "test_rows": len(exam.rows),
        "leaked_test_rows": int(is_leaked.sum()),
        "test_accuracy_without_leaks": None if is_leaked.all() else float(answers.is_right[~is_leaked].mean()),
    }


def report(chosen: Chosen, lesson: Lesson, exam: Exam | None, folder: Path) -> dict[str, Any]:
    """Draw the model's charts in `folder`, and return the entries of `result.json` on how good it is."""
    class_names = chosen.model.class_names
    answers = _exam_answers(chosen.model, lesson, exam) if exam else _trial_answers(chosen.trial, lesson)
    if not len(answers.labels):
        return {"report": None}
    rows = "held-out rows" if exam else "training rows, cross-validated"
    charts.draw(folder, answers, class_names, f"{len(answers.labels):,} {rows}, against their labels as given.")
    method = {
        "scored_on": "test" if exam else "cross_validation",
        "plain_classifier": plain.name(lesson.encoded.parts, len(class_names)),
    }
    figures = {"report": method | grading.figures(answers, class_names)}
    return figures | (_test_figures(answers, lesson, exam) if exam else {})
