"""What an audit found of every row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

FORMAT = 1
VERDICTS = ("keep", "relabel", "unknown", "unsure", "unreadable", "left_out")
COLUMNS = ("id", "given_label", "verdict", "suggested_label", "p_wrong", "p_unknown")


class Annotator(NamedTuple):
    """How one person's answers compare with the consensus.

    Attributes:
        name: As in the input.
        answers: How many they gave.
        accuracy: The expected share of those that are right.
        confusions: Their commonest errors: the label that they gave, the true class, and how often.
    """

    name: str
    answers: int
    accuracy: float
    confusions: list[tuple[str, str, int]]


@dataclass(frozen=True)
class Findings:
    """One entry for each of N input rows, in input order. A row that was not judged has NaN for its probabilities.

    Attributes:
        id: [N], each row's name.
        given_label: [N]. With several annotators it is their vote.
        verdict: [N], each one of "keep", "relabel", "unknown", "unsure", "unreadable" and "left_out".
        suggested_label: [N].
        p_wrong: float[N], the chance that the given label is not the true class. It includes `p_unknown`.
        p_unknown: float[N], the chance that the row is of no class.
        pred_probs: float32[N, C], the chance of each class by the row's content alone, from heads that never saw it.
        soft_labels: float32[N, C], the chance of each true class by content and label together. A row sums to its
            chance of having a class, and to 0 if it has no label or cannot be read.
        class_names: The class of each column of `pred_probs` and `soft_labels`.
        noise_counts: [C + 1, C], the expected rows of each true class, and last of none, under each label.
        spot_check: The row numbers of a random sample for a person to judge.
        annotators: A rating of each annotator, the least accurate first.
        summary: The content of `summary.json`.
    """

    id: np.ndarray
    given_label: np.ndarray
    verdict: np.ndarray
    suggested_label: np.ndarray
    p_wrong: np.ndarray
    p_unknown: np.ndarray
    pred_probs: np.ndarray
    soft_labels: np.ndarray
    class_names: list[str]
    noise_counts: np.ndarray
    spot_check: np.ndarray
    annotators: list[Annotator]
    summary: dict[str, Any]

    @property
    def weight(self) -> np.ndarray:
        """float[N], how much to learn from each given label: the chance that it is right, and 0 if there is none."""
        return np.nan_to_num(1 - self.p_wrong)

    @property
    def order(self) -> np.ndarray:
        """Row numbers, most suspect first and unreadable last."""
        return np.argsort(-self.p_wrong, kind="stable")

    def table(self, rows: np.ndarray) -> list[tuple[str, ...]]:
        """`rows` as the cells of audit.csv."""
        text = [getattr(self, name)[rows].tolist() for name in COLUMNS[:4]]
        return list(zip(*text, *(as_cells(getattr(self, name)[rows]) for name in COLUMNS[4:]), strict=True))


def as_cells(probabilities: np.ndarray) -> list[str]:
    """Probabilities as the cells of a CSV, with a blank for NaN."""
    return ["" if value != value else f"{value:.6f}" for value in probabilities.tolist()]
