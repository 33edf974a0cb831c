"""The flags of `experiments/run.py`."""

import argparse
import hashlib
import sys
from dataclasses import replace
from pathlib import Path

from lnl_jax import methods, presets
from lnl_jax.config import RunConfig, flatten, override, parse_assignments
from lnl_jax.errors import exit_code, require
from lnl_jax.experiment.benchmark import Benchmark, load_benchmark, read_file
from lnl_jax.experiment.run import run

FLAG_KEYS = {"method": "method", "seed": "seed", "epochs": "train.epochs", "limit": "data.limit"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train one method on a benchmark with synthetic label noise.")
    add = parser.add_argument
    add("--config", metavar="NAME", help="a named run; see --list")
    add("--list", action="store_true", help="list the configs and methods; with --config, its settings")
    add("--method", help="swap the method, keeping the data, noise, model and budget")
    add("--compare", metavar="METHOD", help="also train this method, in a subfolder, and print both results")
    add("--data", type=Path, metavar="FILE.npz", help="images or embeddings to use in place of the config's dataset")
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
    arrays = read_file(flags.data) if flags.data else None
    if arrays and "embeddings" in arrays and config.model.name != "mlp":
        config = presets.for_embeddings(config)
    given = {key: getattr(flags, flag) for flag, key in FLAG_KEYS.items() if getattr(flags, flag) is not None}
    config = override(config, given | parse_assignments(flags.set))
    if flags.list:
        return print(*(f"{key}={value}" for key, value in flatten(config).items()), sep="\n")
    for method in filter(None, (config.method, flags.compare)):
        methods.recipe(method, config.train.budget, config)  # a wrong name should not wait for a download

    benchmark = load_benchmark(config, arrays)
    folder = flags.workdir or _default_folder(config, benchmark)
    rows = (
        f"{len(benchmark.train):,} rows, {benchmark.train.classes} classes, {benchmark.noise_rate:.1%} of labels wrong"
    )
    print(f"{config.name}: {rows}; writing to {folder}", file=sys.stderr)
    results = {config.method: run(config, folder, benchmark)}
    if flags.compare:
        results[flags.compare] = run(replace(config, method=flags.compare), folder / flags.compare, benchmark)
    print(f"\n{'test accuracy':18} {'last':>7} {'last 10':>7} {'best':>7}")
    for method, result in results.items():
        figures = " ".join(f"{result[f'test_accuracy{which}']:7.1%}" for which in ("", "_last10", "_best"))
        print(f"{method:18} {figures} (epoch {result['best_epoch']})")


def main(argv: list[str] | None = None) -> int:
    return exit_code(lambda: _main(_parser().parse_args(argv)))
