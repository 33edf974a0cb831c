"""Time `lnl audit` beside cleanlab's recipe, as whole commands in turn: python experiments/measure_audit.py INPUT

INPUT is an npz with `embeddings` and `labels`, or a CSV of numbers with a column `label`. cleanlab must be installed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(*arguments: object) -> float:
    """How long Python takes with these arguments."""
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        commands = {
            "lnl audit": ("-m", "lnl_jax", "audit", flags.input, "--out", scratch),
            "cleanlab": (Path(__file__).parent / "peers/run_cleanlab.py", flags.input, Path(scratch, "cleanlab.txt")),
        }
        print(f"lnl audit, the first time, when it may have to compile: {seconds(*commands['lnl audit']):.1f} s")
        turns = [[seconds(*command) for command in commands.values()] for _ in range(flags.repeats)]
    medians = []
    for name, times in zip(commands, zip(*turns, strict=True), strict=True):
        medians.append(statistics.median(times))
        print(f"{name}: {medians[-1]:.1f} s ({min(times):.1f} to {max(times):.1f})")
    print(f"times as fast: {medians[1] / medians[0]:.2f}")


if __name__ == "__main__":
    main()
