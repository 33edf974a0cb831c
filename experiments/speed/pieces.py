"""Measurements that are kept in a folder as they arrive, so that a benchmark can stop at any time and go on later."""

import json
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from lnl_jax.errors import DataWarning, require
from lnl_jax.runtime import files, hardware

FORMAT = 1


class OutOfTime(Exception):
    """This call has used its minutes."""


def _start() -> None:
    warnings.simplefilter("ignore", DataWarning)  # made-up labels upset selection, whose result is not used
    hardware.cache_compilations()


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a process of its own, which has the devices to itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start) as pool:
        return pool.submit(function, *arguments).result()


class Pieces:
    """The measurements in one folder.

    Args:
        folder: Where they are kept.
        conditions: The machine and the sizes. A folder keeps to one set of them.
        seconds: How long this call may go on starting new pieces.
    """

    def __init__(self, folder: Path, conditions: dict[str, Any], seconds: float) -> None:
        self._path = folder / "pieces.json"
        self._deadline = time.monotonic() + seconds
        self._content: dict[str, Any] = {"format": FORMAT, "conditions": conditions, "pieces": {}}
        if self._path.exists():
            self._content = files.read_versioned(self._path, FORMAT)
        stored = self._content["conditions"]
        require(stored == conditions, f"{folder} was measured with {json.dumps(stored)}; choose another --out")
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def seconds_left(self) -> float:
        """Until this call's time is up."""
        return self._deadline - time.monotonic()

    def get(self, name: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        """The stored result of this name, or else that of `measure(*arguments)`, which is then stored."""
        if name not in self._content["pieces"]:
            if self.seconds_left <= 0:
                raise OutOfTime
            self._content["pieces"][name] = measure(*arguments)
            files.write_json(self._path, self._content)
        return self._content["pieces"][name]
