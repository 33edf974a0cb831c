"""The flags of `experiments/benchmark.py`."""

import argparse
import os
import tempfile
from pathlib import Path

from lnl_jax.errors import exit_code, require
from lnl_jax.runtime import files
from speed import ours
from speed.parts import Parts
from speed.pieces import OutOfTime, Pieces, apart

PARTS = (
    "overhead",
    "outliers",
    "dividemix",
    "embedding",
    "winograd",
    "start",
    "streaming",
    "scaling",
    "hambr",
    "rss_mgm",
)
REPORT = "speed.md"


def _main(flags: argparse.Namespace, scripts: Path) -> None:
    require(min(flags.epochs, flags.repeats) > 0, "give at least 1 epoch and 1 repeat")
    require(flags.rows is None or flags.rows >= 10, "give at least 10 rows")
    checkout = flags.dividemix
    require(
        not checkout or (checkout / "Train_cifar.py").is_file(), f"{checkout} is no checkout of LiJunnan1992/DivideMix"
    )
    machine = apart(ours.machine)
    conditions = machine | {"rows": flags.rows, "epochs": flags.epochs}
    pieces = Pieces(flags.out, conditions, 60 * flags.minutes)
    sections = [f"Measured on {machine['devices']} with {os.cpu_count()} CPU cores and jax {machine['jax']}.\n"]
    print(sections[0])
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(flags, scripts, Path(scratch), machine["platform"] == "cpu", pieces)
        for name in flags.only:
            try:
                sections.append(getattr(parts, name)().markdown())
            except OutOfTime:
                print(f"The {flags.minutes:g} minutes are up, in the part {name!r}. Repeat the command to go on.")
                return
            print(sections[-1], flush=True)
            files.write_text(flags.out / REPORT, "\n".join(sections))
    print(f"All is measured. The tables are in {flags.out / REPORT}.")


def main(scripts: Path, argv: list[str] | None = None) -> int:
    """Run the benchmark with the flags `argv`, or else the process's own. `scripts` is the folder `experiments`."""
    parser = argparse.ArgumentParser(description="Time lnl_jax beside its peers, and run the papers' main configs.")
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/speed"), metavar="DIR", help="keeps the results (default runs/speed)")
    add("--minutes", type=float, default=7, help="start nothing new after this long (default 7); repeat to go on")
    add("--peer-python", metavar="PYTHON", help="an interpreter with torch, torchvision, scikit-learn and transformers")
    add("--dividemix", type=Path, metavar="DIR", help="a checkout of LiJunnan1992/DivideMix, whose code will be run")
    add("--cifar100", type=Path, metavar="PATH", help="its images for the papers' runs, in place of TFDS's")
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="run just these parts")
    add("--rows", type=int, help="by default CIFAR's 50,000 on an accelerator; it also cuts the papers' runs short")
    add("--epochs", type=int, default=4, help="in a run, the fastest of this many counts (default 4)")
    add("--repeats", type=int, default=5, help="how many runs each figure is the median of (default 5)")
    return exit_code(lambda: _main(parser.parse_args(argv), scripts))
