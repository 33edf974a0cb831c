"""Noisy training rows and test rows, with the truth kept apart for scoring."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lnl_jax.data.formats.npz import Arrays
from lnl_jax.data.source import Source
from lnl_jax.posterior import NO_CLASS


@dataclass(frozen=True)
class Benchmark:
    """The rows of a run. A method sees only `train`.

    Attributes:
        train: The training rows, with their noisy labels.
        test: The rows that accuracy is measured on.
        truth: Each training row's true class, or -1 for a row of no class, int[N]. None for a set with real noise.
        fingerprint: A digest of the rows and labels, which ties a work folder to them.
        verdicts: Reads what people found of each training label, int[N]: 1 right, 0 wrong, or -1 if nobody looked.
        rows: Each training row's number in the dataset, int[N]. `data.limit` and `data.validation` leave gaps.
        given: The caller gave the data, so the config alone does not say what it was.
    """

    train: Source
    test: Source
    truth: np.ndarray | None
    fingerprint: str
    verdicts: Callable[[], np.ndarray] | None = None
    rows: np.ndarray | None = None
    given: bool = False

    @property
    def noise_rate(self) -> float | None:
        """The share of wrong training labels, if the truth is known."""
        return None if self.truth is None else float(np.mean(self.train.labels != self.truth))

    @property
    def clean_labels(self) -> int:
        """How many training rows come with a confirmed or a refuted label."""
        is_checked = np.zeros(len(self.train), bool)
        if self.train.verified is not None:
            is_checked |= self.train.verified
        if self.train.refuted is not None:
            is_checked |= self.train.refuted >= 0
        return int(is_checked.sum())

    def score(self, selections: Arrays) -> dict[str, float | None]:
        """Compare a method's selections with the kinds of rows that they are meant to find.

        Args:
            selections: Masks by name, bool[nets, N]. "open" seeks rows of no class, "relabel" seeks wrong labels on
                known classes, and any other seeks right labels.

        Returns:
            `NAME_precision` and `NAME_recall` for each, or None where a set is empty. Without the truth, nothing.
        """
        if self.truth is None:
            return {}
        is_right = self.train.labels == self.truth
        is_of_no_class = self.truth == NO_CLASS
        sought_by_name = {"open": is_of_no_class, "relabel": ~is_right & ~is_of_no_class}
        scores = {}
        for name, is_chosen in selections.items():
            is_sought = np.broadcast_to(sought_by_name.get(name, is_right), is_chosen.shape)
            scores[f"{name}_precision"] = float(is_sought[is_chosen].mean()) if is_chosen.any() else None
            scores[f"{name}_recall"] = float(is_chosen[is_sought].mean()) if is_sought.any() else None
        return scores
