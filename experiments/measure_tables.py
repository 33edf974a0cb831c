"""Time reading and mending a long CSV: python experiments/measure_tables.py DIR

The first run audits the table, which takes minutes and is not timed. Later runs use that audit again.
"""

import argparse
import csv
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lnl_jax
from lnl_jax.data import readers

CLASSES = np.array(["ash", "birch", "cedar"])
TOWNS = np.array(["Köln", "Nice, France", "Rome"])


def write_table(path: Path, rows: int) -> None:
    """An id, six numbers, a town and a label, of which 3% are wrong."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=rows)
    numbers = (rng.normal(size=(6, rows)) + 3 * truth).round(3)
    labels = CLASSES[np.where(rng.random(rows) < 0.03, (truth + 1) % 3, truth)]
    columns = [[f"r{row}" for row in range(rows)], *numbers.tolist(), rng.choice(TOWNS, rows), labels]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["id", *"abcdef", "town", "label"], *zip(*columns, strict=True)])


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median of the CPU time, which other programs on the machine disturb less than they do the clock."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    table, audit, copy = (flags.folder / name for name in (f"{flags.rows}.csv", f"audit{flags.rows}", "copy"))
    if not (audit / "summary.json").exists():
        flags.folder.mkdir(parents=True, exist_ok=True)
        write_table(table, flags.rows)
        lnl_jax.audit(table, audit)

    def mend() -> None:
        lnl_jax.apply(audit, copy)
        shutil.rmtree(copy)

    print(f"read: {median_seconds(lambda: readers.read(table), flags.repeats):.1f} s")
    print(f"apply, which reads it too: {median_seconds(mend, flags.repeats):.1f} s")


if __name__ == "__main__":
    main()
