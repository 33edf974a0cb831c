"""The folder of sets to score on: GROUP/CASE/source.txt, and GROUP/CASE/SEED/ with the data and truth.csv."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lnl_jax.data import readers, tables
from lnl_jax.data.dataset import Dataset
from lnl_jax.errors import require

NOT_KNOWN = "?"


class Draw(NamedTuple):
    """One sample of the rows, and of any added noise, of one case.

    Attributes:
        group: The cases that share a table and a mean.
        case: The case's name.
        seed: The sample's name.
        source: The public set that the rows are from. Tuning leaves all cases of one source out together.
        folder: Where its files are.
    """

    group: str
    case: str
    seed: str
    source: str
    folder: Path

    def read(self) -> tuple[Dataset, np.ndarray]:
        """The rows, and each one's true label: a class's name, "" for no class, or `NOT_KNOWN`."""
        inputs = sorted(self.folder.glob("data.*"))
        require(len(inputs) == 1, f"{self.folder} must hold one input, such as data.npz or data.csv")
        data = readers.read(inputs[0])
        truth = [record["label"] for _, record in tables.read_table(self.folder / "truth.csv", ["row", "label"])]
        require(len(truth) == len(data), f"{self.folder}: truth.csv has {len(truth):,} rows, not {len(data):,}")
        return data, np.array(truth, object)


def find_draws(root: Path, only: Collection[str], seeds: Collection[str]) -> list[Draw]:
    """The draws under `root`: those of the groups and cases `only` and of `seeds`, or all if these are empty."""
    draws = []
    for folder in sorted(path.parent for path in root.glob("*/*/*/truth.csv")):
        group, case, seed = folder.parts[-3:]
        if (not only or group in only or case in only) and (not seeds or seed in seeds):
            credit = folder.parent / "source.txt"
            require(credit.is_file(), f"{folder.parent} has no source.txt, whose first line names the rows' source")
            draws.append(Draw(group, case, seed, credit.read_text("utf-8").partition("\n")[0], folder))
    require(draws, f"{root} has no GROUP/CASE/SEED/truth.csv that was asked for")
    return draws
