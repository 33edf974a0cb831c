"""Time the prediction of one new row, on a loaded model and from a cold start.

    taskset -c 0 python experiments/measure_predictions.py DIR

The first run trains a model of the bundled table and one of made-up texts, which is not timed.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import lnl_jax

TOPICS = {
    "cards": "card lost stolen pin blocked replacement contactless expired",
    "payments": "transfer payment pending refund charged twice declined fee",
    "account": "account close address password verify identity name login",
}
FILLER = "please why is my the not how can I do when will it has been"
Row = dict[str, str]


def texts(seed: int) -> Iterator[Row]:
    """Endless requests of twelve words, of which some tell the topic."""
    rng = np.random.default_rng(seed)
    while True:
        topic = str(rng.choice(list(TOPICS)))
        yield {"text": " ".join(rng.choice(f"{TOPICS[topic]} {FILLER} {FILLER}".split(), 12)), "label": topic}


def write(path: Path, rows: list[Row]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """After one call that is not timed."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def measure(name: str, training: Path, new_rows: Iterator[Row]) -> None:
    folder = training.with_suffix("")
    if not (folder / "model.json").exists():
        lnl_jax.train(training, folder)
    model = lnl_jax.load_model(folder)

    def on_loaded_model() -> None:
        lnl_jax.predict(model, {column: [cell] for column, cell in next(new_rows).items()}, quiet=True)

    def from_cold_start() -> None:
        new = write(folder.with_name("new.csv"), [next(new_rows)])
        command = [sys.executable, "-m", "lnl_jax", "predict", folder, new, "--out", folder.with_name("predicted.csv")]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)

    parts = [member.kind for member in model.blend.members] if model.blend else []
    print(f"{name}, by {', '.join(parts + ['network'] * bool(model.nets))}:")
    print(f"  on a loaded model: {1000 * median_seconds(on_loaded_model, 100):.1f} ms")
    print(f"  from a cold start: {median_seconds(from_cold_start, 5):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    table = folder / "digits.csv"
    if not table.exists():
        lnl_jax.example(table)
    with table.open(encoding="utf-8", newline="") as file:
        measure("one row of 64 columns", table, iter(list(csv.DictReader(file))))
    training = texts(seed=0)
    measure("one text", write(folder / "texts.csv", [next(training) for _ in range(600)]), texts(time.time_ns()))


if __name__ == "__main__":
    main()
