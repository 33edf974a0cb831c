"""What the constants of the flags are worth on a source that had no say in choosing them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.sweeps.audits.audits import CrossFitted, score
from lnl_jax.sweeps.audits.draws import Draw

GRID = {
    "most_shift": (4.0, 5.0, 6.0, 8.0),
    "unexplained_power": (1.0, 1.5, 2.0),
    "least_to_flag": (0.25, 0.35, 0.45),
}
"""The values to choose among, of the constants that decide which rows are flagged before a spot check."""


@contextmanager
def constants(changes: Mapping[str, float]) -> Iterator[None]:
    """Run the audit with other constants for a while."""
    before = asdict(CONSTANTS)
    try:
        for name, value in changes.items():
            setattr(CONSTANTS, name, type(before[name])(value))
        yield
    finally:
        for name, value in before.items():
            setattr(CONSTANTS, name, value)


def _mean_by_case(values: Iterable[tuple[Draw, np.ndarray]]) -> np.ndarray:
    by_case = defaultdict(list)
    for draw, value in values:
        by_case[draw.group, draw.case].append(value)
    return np.mean([np.mean(each, 0) for each in by_case.values()], 0)


def choose(merits: Mapping[Draw, np.ndarray], without: str | None) -> int:
    """The place of the best setting in each draw's `merits`, by the mean over the cases of all sources but one."""
    return int(_mean_by_case((draw, each) for draw, each in merits.items() if draw.source != without).argmax())


def with_sources_left_out(audits: Mapping[Draw, CrossFitted]) -> tuple[dict[Draw, float], dict[str, float]]:
    """Each draw's F1 under the constants that are best on the other sources; and those that are best on all.

    A draw without wrong labels has a say too: every flag there counts against the constants.
    """
    settings = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())]
    merits = {draw: np.zeros(len(settings)) for draw in audits}
    has_errors = set()
    for place, setting in enumerate(settings):
        with constants(setting):
            for draw, fitted in audits.items():
                figures = score(fitted)
                merits[draw][place] = figures.get("f1", -figures["flagged"])
                has_errors |= {draw} if "f1" in figures else set()
    if len({draw.source for draw in audits}) < 2:
        return {}, settings[choose(merits, None)]
    left_out = {draw: float(merits[draw][choose(merits, draw.source)]) for draw in has_errors}
    return left_out, settings[choose(merits, None)]
