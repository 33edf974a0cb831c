"""The flags that the scripts under `experiments/` have in common."""

import argparse

from lnl_jax.config import parse_assignments
from lnl_jax.errors import require

# The flags that are short for one setting.
KEYS = {
    "method": "method",
    "seed": "seed",
    "epochs": "train.epochs",
    "limit": "data.limit",
    "backbone": "data.backbone",
}


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the flags that change a config. `settings_of` reads them."""
    add = parser.add_argument
    add("--epochs", metavar="N", help="warm-up and ramps scale with it")
    add("--limit", metavar="ROWS", help="use this many random training rows, and at most as many test rows")
    add("--backbone", metavar="NAME", help="train a small network on this frozen one's embeddings, such as dinov2-base")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as noise.rate=0.8")


def add_sweep_flags(parser: argparse.ArgumentParser, seeds: list[int]) -> None:
    """Give `parser` the flags of any command that makes many runs, with `seeds` as the default seeds."""
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the folder of runs and tables; repeat the command to go on")
    add("--data", nargs="+", default=[], metavar="[DATASET=]PATH", help="an npz or folder, for all or one dataset")
    add("--seeds", nargs="+", type=int, default=seeds, metavar="N", help=f"default {' '.join(map(str, seeds))}")
    add("--part", default="1/1", metavar="I/N", help="run only this machine's share, such as 2/4")
    add_setting_flags(parser)


def part_of(flags: argparse.Namespace) -> tuple[int, int]:
    """Returns the two numbers of `--part`."""
    number, _, count = flags.part.partition("/")
    require(number.isdecimal() and count.isdecimal(), f"--part takes I/N, such as 2/4, not {flags.part!r}")
    return int(number), int(count)


def settings_of(flags: argparse.Namespace) -> dict[str, str]:
    """Returns the settings that the flags give, under their dotted keys."""
    short_forms = {key: getattr(flags, flag, None) for flag, key in KEYS.items()}
    given = {key: value for key, value in short_forms.items() if value is not None}
    return given | parse_assignments(flags.set)
