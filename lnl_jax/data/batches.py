"""Which rows go into which step, and loading them ahead of time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


def index_table(
    rng: np.random.Generator, pool: np.ndarray, *, count: int, steps: int, size: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `count` rows from the mask `pool`, `size` to a step. Returns row numbers and validity, [steps, width].

    A short pool is cycled, in a new order each time. Filler is made of real rows, since BatchNorm sees it.
    """
    members = np.flatnonzero(pool)
    if not len(members):
        members, count = np.arange(len(pool)), 0
    passes = np.tile(members, (-(-steps * size // len(members)), 1))
    index = rng.permuted(passes, axis=1).ravel()[: steps * size].reshape(steps, size)
    valid = np.arange(steps * size).reshape(steps, size) < count
    spare = ((0, 0), (0, width - size))
    return np.pad(index, spare, mode="wrap").astype(np.int32), np.pad(valid, spare)


def prefetch(load: Callable[[Item], Loaded], items: Iterable[Item], *, ahead: int = 2) -> Iterator[Loaded]:
    """`map(load, items)`, a few items ahead in a background thread."""
    with ThreadPoolExecutor(1) as pool:
        waiting: deque[Future[Loaded]] = deque()
        for item in items:
            waiting.append(pool.submit(load, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
