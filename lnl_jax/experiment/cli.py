"""The flags of `experiments/run.py`."""

import argparse
import hashlib
import sys
from dataclasses import replace
from pathlib import Path

from lnl_jax import methods, presets
from lnl_jax.config import RunConfig, flatten, override, parse_assignments
from lnl_jax.data.layouts import LAYOUTS
from lnl_jax.errors import exit_code, require
from lnl_jax.experiment.benchmark import Benchmark
from lnl_jax.experiment.corruption import HUMAN_KINDS
from lnl_jax.experiment.loading import load_benchmark
from lnl_jax.experiment.opening import for_data, open_data
from lnl_jax.experiment.run import run
from lnl_jax.experiment.verified import with_verified

FLAG_KEYS = {"method": "method", "seed": "seed", "epochs": "train.epochs", "limit": "data.limit"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train one method on a benchmark with noisy labels.")
    add = parser.add_argument
    add("--config", metavar="NAME", help="a named run; see --list")
    add("--list", action="store_true", help="list the configs and methods; with --config, its settings")
    add("--method", help="swap the method, keeping the data, noise, model and budget")
    add("--compare", metavar="METHOD", help="also train this method, in a subfolder, and print both results")
    add("--data", type=Path, metavar="PATH", help="the dataset's folder, or an npz of images or embeddings")
    add("--seed", metavar="N", help="decides the noise, the weights and the batches (default 0)")
    add("--epochs", metavar="N", help="warm-up and ramps scale with it")
    add("--limit", metavar="ROWS", help="use this many random training rows, and at most as many test rows")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings, as in noise.rate=0.8",
    )
    add("--workdir", type=Path, metavar="DIR", help="where to write, or resume (default: a folder under runs/)")
    return parser


def _list_configs() -> None:
    for name, config in presets.PRESETS.items():
        outside = f", {config.data.known_classes} classes known" if config.data.known_classes else ""
        noise = f"{config.noise.kind} noise {config.noise.rate:.0%}{outside}"
        if config.noise.kind in HUMAN_KINDS or config.data.dataset in LAYOUTS:
            noise = f"{config.noise.kind} labels" if config.noise.kind in HUMAN_KINDS else "real noise"
        print(f"{name:18} {config.method:8} {config.model.name:9} {config.train.epochs:3} epochs  {noise}")
    print("\nmethods:", ", ".join(methods.names()))


def _default_folder(config: RunConfig, benchmark: Benchmark) -> Path:
    """Any change of setting or data gets a folder of its own."""
    digest = hashlib.sha256(f"{flatten(config)}{benchmark.fingerprint}".encode()).hexdigest()[:6]
    return Path("runs") / f"{config.name}-{config.method}-seed{config.seed}-{digest}"


def _main(flags: argparse.Namespace) -> None:
    if flags.list and not flags.config:
        return _list_configs()
    require(flags.config, "give --config=NAME; --list shows the names")
    config = presets.get(flags.config)
    data = open_data(flags.data) if flags.data else None
    config = for_data(config, data)
    given = {key: getattr(flags, flag) for flag, key in FLAG_KEYS.items() if getattr(flags, flag) is not None}
    config = override(config, given | parse_assignments(flags.set))
    if flags.list:
        return print(*(f"{key}={value}" for key, value in flatten(config).items()), sep="\n")
    for method in filter(None, (config.method, flags.compare)):
        methods.recipe(method, config.train.budget, config)  # a wrong name should not wait for a download

    benchmark = load_benchmark(config, data)
    if flags.compare:
        with_verified(replace(config, method=flags.compare), benchmark)  # a refusal should not wait for a run
    folder = flags.workdir or _default_folder(config, benchmark)
    wrong = "true labels unknown" if benchmark.noise_rate is None else f"{benchmark.noise_rate:.1%} of labels wrong"
    rows = f"{len(benchmark.train):,} rows, {benchmark.train.classes} classes, {wrong}"
    print(f"{config.name}: {rows}; writing to {folder}", file=sys.stderr)
    results = {config.method: run(config, folder, benchmark)}
    if flags.compare:
        results[flags.compare] = run(replace(config, method=flags.compare), folder / flags.compare, benchmark)
    title = "noisy validation" if config.data.validation else "test accuracy"
    print(f"\n{title:18} {'last':>7} {'last 10':>7} {'best':>7}")
    for method, result in results.items():
        figures = " ".join(f"{result[f'test_accuracy{which}']:7.1%}" for which in ("", "_last10", "_best"))
        print(f"{method:18} {figures} (epoch {result['best_epoch']})")


def main(argv: list[str] | None = None) -> int:
    return exit_code(lambda: _main(_parser().parse_args(argv)))
