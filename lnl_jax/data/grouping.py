"""Groups of equal cells, as *codes*: a number from 0 for each row, which the rows of one group share."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np


def codes_of(cells: Iterable[Any]) -> np.ndarray:
    """int[N], the codes of `cells`. All gaps are one group."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return np.unique(cells, return_inverse=True, equal_nan=True)[1]
    code_of: dict[Hashable, int] = {}
    return np.array([code_of.setdefault(cell, len(code_of)) for cell in cells], int)


def refined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The codes of the rows that agree in both of two other codes."""
    return codes_of(first * (second.max(initial=0) + 1) + second)
