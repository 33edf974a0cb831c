"""The flags of `experiments/run.py`."""

import argparse
import glob
import hashlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from lnl_jax import methods
from lnl_jax.config import RunConfig, flatten, unread
from lnl_jax.errors import exit_code, require, warn
from lnl_jax.experiment import presets
from lnl_jax.experiment.benchmark import Benchmark
from lnl_jax.experiment.datasets.layouts import LAYOUTS
from lnl_jax.experiment.flags import add_setting_flags, settings_of
from lnl_jax.experiment.loading import load_benchmark
from lnl_jax.experiment.opening import Data, configured, open_data
from lnl_jax.experiment.presets import published
from lnl_jax.experiment.registry import HUMAN_KINDS
from lnl_jax.experiment.run import ACCURACY_NAMES, run
from lnl_jax.experiment.verified import with_verified
from lnl_jax.loop import runner, workdir
from lnl_jax.runtime import files, hardware, hosts
from lnl_jax.runtime.host_flags import add_host_flags, has_several_hosts
from lnl_jax.runtime.importing import add_import_flag, import_modules
from lnl_jax.runtime.termination import Termination


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train one method on a benchmark with noisy labels.")
    add = parser.add_argument
    add("--config", metavar="NAME", help="a named run; see --list")
    add(
        "--list",
        action="store_true",
        help="list the configs and methods; with --config, the settings that its method reads",
    )
    add("--method", help="swap the method, keeping the data, noise, model and budget")
    add("--compare", metavar="METHOD", help="also train this method, in a subfolder, and print both results")
    add("--data", type=Path, metavar="PATH", help="an npz of images or embeddings, or a dataset's folder")
    add("--seed", metavar="N", help="decides the noise, the weights and the batches (default 0)")
    add_setting_flags(parser)
    add("--workdir", metavar="DIR", help="where to write or resume, also gs://BUCKET/RUN (default: under runs/)")
    add("--tensorboard", action="store_true", help="also write TensorBoard events, in the work folder")
    add_import_flag(parser)
    add_host_flags(parser, "run the same command on each, with a --workdir that all see")
    return parser


def _noise_in_words(config: RunConfig) -> str:
    if config.noise.kind in HUMAN_KINDS:
        return f"{config.noise.kind} labels"
    if config.data.dataset in LAYOUTS:
        return "real noise"
    known = f", {config.data.known_classes} classes known" if config.data.known_classes else ""
    return f"{config.noise.kind} noise {config.noise.rate:.0%}{known}"


def _list_configs() -> None:
    lines = []
    for name, config in presets.PRESETS.items():
        figure = published.figure(name, config.method)
        claim = f"published {figure.accuracy:g} in {figure.source}" if figure else ""
        training = config.method, config.model.name, f"{config.train.epochs} epochs"
        lines.append([name, *training, _noise_in_words(config), claim])
    print(tabulate(lines, tablefmt="plain"))
    print("\nmethods:", ", ".join([*methods.hosts(), *methods.wrappers()]), "and any HOST+hambr")


def _default_folder(config: RunConfig, benchmark: Benchmark) -> Path:
    """The folder of this very run if there is one. Any change of setting, data or the user's code gets a new one."""
    stem = f"{config.name}-{config.method}-seed{config.seed}"
    identity = runner.identity(config, benchmark.fingerprint)
    for stored in sorted(Path("runs").glob(f"{glob.escape(stem)}-*/{workdir.IDENTITY}")):
        if not workdir.differences(stored.parent, identity):
            return stored.parent
    return Path("runs") / f"{stem}-{hashlib.sha256(str(identity).encode()).hexdigest()[:6]}"


def _announce(config: RunConfig, benchmark: Benchmark, folder: Path) -> None:
    noise = "true labels unknown" if benchmark.noise_rate is None else f"{benchmark.noise_rate:.1%} of labels wrong"
    size = f"{len(benchmark.train):,} rows, {benchmark.train.classes} classes"
    print(f"{config.name}: {size}, {noise}; writing to {folder}", file=sys.stderr)


def _print_results(config: RunConfig, results: dict[str, dict[str, Any]]) -> None:
    lines = []
    for method, result in results.items():
        best = f"{result['test_accuracy_best']:.1%} (epoch {result['best_epoch']})"
        lines.append([method, f"{result['test_accuracy']:.1%}", f"{result['test_accuracy_last10']:.1%}", best])
    measure = ACCURACY_NAMES[config.data.scored_on].lower()
    print("\n" + tabulate(lines, [measure, "last", "last 10", "best"], tablefmt="plain"))


def _train(flags: argparse.Namespace, config: RunConfig, data: Data | None) -> None:
    benchmark = load_benchmark(config, data)
    rival = replace(config, method=flags.compare) if flags.compare else None
    if rival:
        with_verified(rival, benchmark)  # a refusal should not wait for the first run
    folder = files.location(flags.workdir or _default_folder(config, with_verified(config, benchmark)))
    if hosts.is_first():
        _announce(config, benchmark, folder)

    results = {config.method: run(config, folder, benchmark, tensorboard=flags.tensorboard)}
    if rival:
        results[rival.method] = run(rival, folder / rival.method, benchmark, tensorboard=flags.tensorboard)
    if hosts.is_first():
        _print_results(config, results)


def _warn_of_idle_settings(flags: argparse.Namespace, config: RunConfig) -> None:
    idle = unread(config) & unread(replace(config, method=flags.compare or config.method))
    for key in sorted(idle & set(settings_of(flags))):
        warn(f"{config.method} does not read {key}, so setting it changes nothing")


def _main(flags: argparse.Namespace) -> None:
    require(flags.config or flags.list, "give --config=NAME; --list shows the names")
    if has_several_hosts(flags) and not flags.list:
        require(flags.workdir, "several hosts need a --workdir that all of them see, such as gs://BUCKET/RUN")
        # This must come before anything slow, and before the user's modules can start JAX.
        hosts.join(flags.coordinator, flags.processes, flags.process)

    with Termination().watched():  # only now, because joining installs a handler that ignores SIGTERM
        import_modules(flags.imports)
        if not flags.config:
            return _list_configs()
        config = presets.get(flags.config)
        data = open_data(flags.data) if flags.data else None
        config = configured(config, settings_of(flags), lambda _: data)
        if flags.list:
            idle = unread(config)
            return print(*(f"{key}={value}" for key, value in flatten(config).items() if key not in idle), sep="\n")
        for method in filter(None, (config.method, flags.compare)):
            methods.recipe(method, config.train.budget, config)  # a wrong name should not wait for a download
        _warn_of_idle_settings(flags, config)
        _train(flags, config, data)


def main(argv: list[str] | None = None) -> int:
    """Run the command with the flags `argv`, or else the process's own. Returns its exit code."""
    flags = _parser().parse_args(argv)
    # Of several hosts, only the first would write to the cache. On resuming, it could then skip a compilation in
    # which the others wait for it.
    if not has_several_hosts(flags):
        hardware.cache_compilations()
    return hosts.exit_together(lambda: exit_code(lambda: _main(flags)))
