"""The figures by which a model is judged, from its chances for rows that it did not learn from."""

from typing import Any, NamedTuple

import numpy as np

BINS = 10


class Answers(NamedTuple):
    """What was said of H held-out rows.

    Attributes:
        probabilities: [H, C], the model's.
        labels: int[H], which they are scored against. A class that the model lacks is -1.
        plain: int[H], the plain classifier's classes.
        commonest: The class with the most training rows.
        truth: [H, C], the audit's chance of each true class, if it has seen these rows.
    """

    probabilities: np.ndarray
    labels: np.ndarray
    plain: np.ndarray
    commonest: int
    truth: np.ndarray | None = None

    @property
    def said(self) -> np.ndarray:
        """int[H], the model's classes."""
        return self.probabilities.argmax(1)

    @property
    def is_right(self) -> np.ndarray:
        """bool[H]."""
        return self.said == self.labels

    @property
    def chance_right(self) -> np.ndarray | None:
        """float[H], the audit's chance that the model's class is the true one, supposing that the row has one."""
        if self.truth is None:
            return None
        return self.truth[np.arange(len(self.truth)), self.said] / self.truth.sum(1).clip(1e-30)


def reliability(confidence: np.ndarray, is_right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of the range of confidence that has rows: their number, mean confidence, and accuracy."""
    bins = np.minimum(BINS * confidence, BINS - 1).astype(int)
    bins = np.unique(bins, return_inverse=True)[1]
    counts = np.bincount(bins)
    return counts, np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over the bins of `reliability`."""
    counts, said, found = reliability(confidence, is_right)
    return float(np.average(np.abs(said - found), weights=counts))


def _by_class(answers: Answers, class_names: list[str]) -> dict[str, dict[str, Any]]:
    def counts(classes: np.ndarray) -> list[int]:
        return np.bincount(classes[classes >= 0], minlength=len(class_names)).tolist()

    columns = counts(answers.labels), counts(answers.said), counts(answers.labels[answers.is_right])
    return {
        name: {"rows": rows, "precision": right / said if said else None, "recall": right / rows if rows else None}
        for name, rows, said, right in zip(class_names, *columns, strict=True)
    }


def figures(answers: Answers, class_names: list[str]) -> dict[str, Any]:
    """Most of the entry `report` of `result.json`."""
    chance_right = answers.chance_right
    return {
        "rows": len(answers.labels),
        "accuracy": float(answers.is_right.mean()),
        "commonest_class_accuracy": float(np.mean(answers.labels == answers.commonest)),
        "plain_accuracy": float(np.mean(answers.plain == answers.labels)),
        "expected_true_accuracy": None if chance_right is None else float(chance_right.mean()),
        "calibration_error": calibration_error(answers.probabilities.max(1), answers.is_right),
        "classes": _by_class(answers, class_names),
    }
