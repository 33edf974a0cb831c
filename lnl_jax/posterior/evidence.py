"""What the audit has to go on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lnl_jax.posterior.features import Lift

NO_CLASS = -1
UNVERIFIED = -2


def smoothed_shares(labels: np.ndarray, classes: int) -> np.ndarray:
    """[C], each class's share of `labels`. Every class gets half a row more, so that no share is 0."""
    counts = np.bincount(labels, minlength=classes) + 0.5
    return counts / counts.sum()


class Part(NamedTuple):
    """The stretch of a row's vector that comes from one part of the row, such as its text.

    Attributes:
        start: Its first place in the vector.
        stop: The place after its last.
        is_columns: Its numbers mean something one by one, as a table's do and a network's do not.
    """

    start: int
    stop: int
    is_columns: bool = False


class Answers(NamedTuple):
    """What several annotators said: three int[A] arrays, with one entry for each answer."""

    row: np.ndarray
    annotator: np.ndarray
    label: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """N labelled rows of C classes, followed by M rows without a label, whose class is only predicted.

    Attributes:
        embeddings: float32[N + M, D], all finite.
        labels: int[N], each row's given class.
        classes: C.
        verified: int[N], the class that a person found, `NO_CLASS` or `UNVERIFIED`.
        parts: The parts of a vector. By default it is one network's embedding.
        copies: int[N], a number that copies of one row share. By default there are none.
        groups: int[N], a number that rows share if they must not judge each other. Copies must share it too.
        outside_scores: Class scores, float32[N + M, C], that did not see the rows' labels: the logarithms of a user's
            own probabilities, or each row's likeness to the class names.
        answers: The answers of several annotators, if there are any.
        sample: The rows of an answered spot check, which are all verified.
        lift: The scale on which to put the embeddings. By default it is fitted to them.
    """

    embeddings: np.ndarray
    labels: np.ndarray
    classes: int
    verified: np.ndarray
    parts: tuple[Part, ...] = ()
    copies: np.ndarray | None = None
    groups: np.ndarray | None = None
    outside_scores: tuple[np.ndarray, ...] = ()
    answers: Answers | None = None
    sample: np.ndarray | None = None
    lift: Lift | None = None

    @property
    def label_shares(self) -> np.ndarray:
        """float32[C], each class's share of the labels. None is 0."""
        return smoothed_shares(self.labels, self.classes).astype(np.float32)

    @property
    def best_known(self) -> np.ndarray:
        """int[N], a person's word on each row, or else its label."""
        return np.where(self.verified == UNVERIFIED, self.labels, self.verified)
