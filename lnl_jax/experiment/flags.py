"""What the scripts under `experiments/` have in common."""

import argparse

from lnl_jax import hardware
from lnl_jax.config import parse_assignments

KEYS = {"method": "method", "seed": "seed", "epochs": "train.epochs", "limit": "data.limit"}


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--epochs", metavar="N", help="warm-up and ramps scale with it")
    add("--limit", metavar="ROWS", help="use this many random training rows, and at most as many test rows")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as noise.rate=0.8")


def settings_of(flags: argparse.Namespace) -> dict[str, str]:
    given = {key: value for flag, key in KEYS.items() if (value := getattr(flags, flag, None)) is not None}
    return given | parse_assignments(flags.set)


def start() -> None:
    """Settings of the whole process, which a library must leave to its caller."""
    hardware.cache_compilations()
    hardware.keep_freed_memory()
