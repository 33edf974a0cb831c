"""Which training rows a model's candidates are tried on."""

from typing import NamedTuple

import numpy as np

from lnl_jax.posterior import UNVERIFIED, Evidence
from lnl_jax.posterior.folds import find_units

ENOUGH_TO_SCORE = 2000  # distinct rows; further folds would add time, and hardly change the weights
FEWEST_FOLDS = 3
MOST_FOLDS = 10
NEVER = -1  # as a fold


class TrialFolds(NamedTuple):
    """N labelled rows as U units, in folds. A unit is a row with its copies, and a group lies in one fold.

    Attributes:
        unit_of_row: int[N].
        first_rows: int[U], a row of each unit.
        of_units: int[U], each unit's fold.
        tried: The folds that are held out in turn.
        has_kin: bool[U], another fold has the unit's label. Without that, no candidate can get it right.
    """

    unit_of_row: np.ndarray
    first_rows: np.ndarray
    of_units: np.ndarray
    tried: list[int]
    has_kin: np.ndarray

    @property
    def of_rows(self) -> np.ndarray:
        """int[N], each row's fold."""
        return self.of_units[self.unit_of_row]


def trial_folds(evidence: Evidence, seed: int, *, only_one: bool, spare_verified: bool) -> TrialFolds:
    """Divide the labelled rows.

    Args:
        evidence: The rows.
        seed: Decides the folds.
        only_one: Hold out a single small fold.
        spare_verified: The method cannot do without the rows that a person has decided, so none is held out.
    """
    units = find_units(evidence, seed)
    unit_of_row = units.of_row[: len(evidence.labels)]
    first_rows = np.unique(unit_of_row, return_index=True)[1]
    count = MOST_FOLDS if only_one else int(np.clip(len(first_rows) // ENOUGH_TO_SCORE, FEWEST_FOLDS, MOST_FOLDS))
    folds = units.folds % count
    if spare_verified:
        folds[evidence.verified[first_rows] != UNVERIFIED] = NEVER

    labels = evidence.labels[first_rows]
    has_kin = np.zeros(len(folds), bool)
    tried: list[int] = []
    for fold in range(1 if only_one else count):
        is_inside = folds == fold
        is_needed = np.isin(folds, tried).sum() < ENOUGH_TO_SCORE
        if is_needed and is_inside.any() and len(np.unique(labels[~is_inside])) > 1:
            tried.append(fold)
            has_kin[is_inside] = np.isin(labels[is_inside], labels[~is_inside])
    return TrialFolds(unit_of_row, first_rows, folds, tried, has_kin)
