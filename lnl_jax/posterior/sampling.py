"""Drawing the spot check, a random sample for a person to judge, and recognising it among their decisions.

Rows are put in a random order that depends on their content alone, so the sample needs no record and survives
reordering. Which of `DRAWS` such orders is used depends on all the labels. A mended copy of a dataset therefore gets a
new sample, and not the very rows that were just corrected. New rows fall anywhere in the order, so a sample that
was answered before they came is topped up with those that fall inside it.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

SIZE = 100
DRAWS = 1024
FEWEST_ANSWERS = 20
LEAST_ANSWERED = 0.9  # of the sample's rows so far; a person who skips more is choosing
COINCIDENCE = 1e-8  # an earlier draw is recognised if other decisions would cover it as well only this rarely
GROWTHS = (1, 1.5, 2, 3, 5, 10)  # by which factors the rows may have multiplied since
MOST = 2 / 3  # of the answers, or of the rows of a set so small that they then need no drawing


class Sample(NamedTuple):
    """A spot check.

    Attributes:
        rows: Its row numbers, in the order in which to ask them.
        reached: How many of them, from the first, a person has worked through. It is 0 until there are enough.
        topped_up_to: How many of them had been worked through but for rows that came later, or else 0.
    """

    rows: np.ndarray
    reached: int
    topped_up_to: int = 0


class Progress(NamedTuple):
    """What a person has said of N rows, each as bool[N].

    Attributes:
        is_answered: They found the row's true class, or that it has none.
        is_wrong: That is not its label.
        is_passed: They could not tell, or people disagree.
        is_left_out: The row is no longer part of the data.
    """

    is_answered: np.ndarray
    is_wrong: np.ndarray
    is_passed: np.ndarray
    is_left_out: np.ndarray


def _hashes(texts: Sequence[str]) -> np.ndarray:
    """uint64[N]."""
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _row_hashes(digests: Sequence[str]) -> np.ndarray:
    """uint64[N]. Copies get different ones, or they would all be drawn together."""
    seen = Counter[str]()
    names = []
    for digest in digests:
        seen[digest] += 1
        names.append(f"{digest} {seen[digest]}")
    return _hashes(names)


def _places(hashes: np.ndarray, draw: int) -> np.ndarray:
    """float[N] from 0 to 1: where each row stands in the order numbered `draw`."""
    odd_multiplier = _hashes([str(draw)]) | np.uint64(1)
    return hashes * odd_multiplier / 2.0**64


def _sample(rows: np.ndarray, progress: Progress, topped_up_to: int = 0) -> Sample:
    """How far `rows` have been worked through. `page/estimates.js` follows the same rule."""
    topped_up_to = int(np.sum(~progress.is_left_out[rows[:topped_up_to]]))
    rows = rows[~progress.is_left_out[rows]]
    is_seen = (progress.is_answered | progress.is_passed)[rows]
    is_end = is_seen & (np.cumsum(is_seen) >= LEAST_ANSWERED * np.arange(1, len(rows) + 1))
    reached = max(int(np.flatnonzero(is_end).max(initial=-1)) + 1, topped_up_to)
    is_enough = progress.is_answered[rows[:reached]].sum() >= max(min(FEWEST_ANSWERS, len(rows)), 1)
    return Sample(rows, reached if is_enough else 0, topped_up_to)


def _log_choose(count: np.ndarray | int, chosen: np.ndarray | int) -> np.ndarray:
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)


def _log_chance(hits: np.ndarray, front: np.ndarray, seen: int, rows: int) -> np.ndarray:
    """That just `hits` of `seen` rows lie in the `front` of a random order, or 0 if that is fewer than usual."""
    log_chance = _log_choose(front, hits) + _log_choose(rows - front, seen - hits) - _log_choose(rows, seen)
    return np.where(hits * rows > seen * front, log_chance, 0)


def _earlier_sample(hashes: np.ndarray, progress: Progress, present_draw: int) -> Sample | None:
    """A sample that was drawn before rows were added, removed or renamed, if the decisions answer one."""
    is_seen = progress.is_answered | progress.is_passed
    seen, count = hashes[is_seen], len(hashes)
    fronts = np.minimum(min(SIZE, len(seen)) * np.array(GROWTHS) / count, 0.95)

    def excess(draw: int) -> float:
        hits = np.count_nonzero(_places(seen, draw) < fronts[:, None], axis=1)
        return np.max((hits - len(seen) * fronts) / np.sqrt(fronts * (1 - fronts)))

    # In a small set, the rows' own places are far from even, so several draws may seem to fit.
    likeliest = sorted(range(DRAWS), key=excess)[-8:]
    best, sample = np.log(COINCIDENCE), None
    for draw in set(likeliest) - {present_draw}:
        order = np.argsort(_places(hashes, draw))[: round(SIZE * GROWTHS[-1] * 1.5)]
        ends = np.flatnonzero(is_seen[order])[:SIZE] + 1
        log_chances = _log_chance(np.arange(1, len(ends) + 1), ends, len(seen), count)
        if log_chances.min(initial=0) < best:
            best, end = log_chances.min(), int(ends[log_chances.argmin()])
            sample = _sample(order[: max(end, SIZE)], progress, end)
    return sample


def spot_check(digests: Sequence[str], labels: Sequence[str], progress: Progress, *, was_clean: bool) -> Sample:
    """The spot check of N labelled rows.

    Args:
        digests: A digest of each row's content.
        labels: Each row's given label.
        progress: What a person has said of them.
        was_clean: None of their decisions ever found a wrong label.
    """
    hashes = _row_hashes(digests)
    names, label_numbers = np.unique(np.array(labels, object), return_inverse=True)
    # A sum does not depend on the order of the rows.
    of_all_labels = np.sum(_hashes(digests) * _hashes(names.tolist())[label_numbers], dtype=np.uint64)
    draw = int(of_all_labels) * DRAWS >> 64
    order = np.argsort(_places(hashes, draw))
    sample = _sample(order[:SIZE], progress)
    # If errors were found and none is left, the answers have been applied, and say nothing of the other rows.
    were_applied = not was_clean and not progress.is_wrong.any()
    answered = progress.is_answered.sum()
    counted = progress.is_answered[sample.rows[: sample.reached]].sum()
    if answered < FEWEST_ANSWERS or counted >= MOST * min(answered, SIZE) or were_applied:
        return sample
    earlier = _earlier_sample(hashes, progress, draw)
    if earlier and (was_clean or progress.is_wrong[earlier.rows[: earlier.reached]].any()):
        return earlier
    rows = np.sum(~progress.is_left_out)
    is_census = rows <= 2 * SIZE and answered >= MOST * rows
    return _sample(order, progress, len(order)) if is_census else sample
