"""The flags of `experiments/sweep.py`."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lnl_jax import methods
from lnl_jax.errors import InputError, exit_code, require
from lnl_jax.experiment import flags as common
from lnl_jax.experiment.presets import published
from lnl_jax.runtime import hardware
from lnl_jax.runtime.importing import add_import_flag, import_modules
from lnl_jax.sweeps.entries import parse_varied
from lnl_jax.sweeps.grid import sweep
from lnl_jax.sweeps.leaderboard import FIGURES, write_leaderboard
from lnl_jax.sweeps.results import ERROR_LOG, collect

LEADERBOARD = ["cifar100_sym50", "cifar100_asym40", "cifar80no_sym50", "cifar80no_sym80", "cifar100n"]
MEMORISATION = ["cifar100_sym50", "cifar100_asym40", "cifar100_instance40", "cifar100n"]
# Few rows, many epochs and no weight decay give a network the time to learn wrong labels by heart.
LONG_SCHEDULE = {
    "data.limit": "10000",
    "train.epochs": "60",
    "train.warmup": "0.0334",
    "train.batch_size": "128",
    "train.weight_decay": "0",
    "train.decay": "linear",
    "train.decay_from": "0.2667",
    "train.final_rate": "0.1",
}


class _Table(NamedTuple):
    """What `--table` stands for. Other flags replace any part of it."""

    entries: Sequence[str] = ()
    configs: Sequence[str] = ()
    figure: str = "last"
    settings: Mapping[str, str] = {}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run methods by configs by seeds, and write tables that compare them.")
    add = parser.add_argument
    add("--table", choices=["leaderboard", "long", *published.TABLES], help="the methods and configs of a known table")
    add("--methods", nargs="+", metavar="METHOD", help="a variant is written LABEL=METHOD,KEY=VALUE,...")
    add("--configs", nargs="+", metavar="NAME")
    add("--vary", nargs="+", action="extend", default=[], metavar="KEY=A,B,...", help="such as noise.rate=0.2,0.4")
    add("--figure", choices=list(FIGURES), help="the accuracy to report (default: last, or the table's own)")
    add("--tensorboard", action="store_true", help="also write TensorBoard events, in each run's folder")
    common.add_sweep_flags(parser, seeds=[0])
    add_import_flag(parser)
    return parser


def refuse_failures(failed: Sequence[Path]) -> None:
    """Raise an `InputError` that points to the first log, if any run failed."""
    if failed:
        log = failed[0] / ERROR_LOG
        raise InputError(f"{len(failed)} runs failed; see {log}, and repeat the command to try them again")


def _known_table(name: str | None) -> _Table:
    all_methods = [*methods.hosts(), *methods.wrappers()]
    if name is None:
        return _Table()
    if name == "leaderboard":
        return _Table(all_methods, LEADERBOARD)
    if name == "long":
        return _Table(all_methods, MEMORISATION, settings=LONG_SCHEDULE)
    table = published.TABLES[name]
    return _Table(list(table.rows), table.configs, table.figure)


def _main(flags: argparse.Namespace) -> None:
    import_modules(flags.imports)
    table = _known_table(flags.table)
    entries = flags.methods or table.entries
    configs = flags.configs or table.configs
    require(entries and configs, "give --methods and --configs, or --table")
    failed = sweep(
        entries,
        configs,
        flags.out,
        seeds=flags.seeds,
        data=flags.data,
        settings={**table.settings, **common.settings_of(flags)},
        vary=parse_varied(flags.vary),
        part=common.part_of(flags),
        tensorboard=flags.tensorboard,
    )
    if collect(flags.out):
        print(write_leaderboard(flags.out, flags.figure or table.figure))
    refuse_failures(failed)


def main(argv: list[str] | None = None) -> int:
    """Run the command with the flags `argv`, or else the process's own. Returns its exit code."""
    flags = _parser().parse_args(argv)
    hardware.cache_compilations()
    return exit_code(lambda: _main(flags))
