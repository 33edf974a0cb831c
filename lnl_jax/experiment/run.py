"""One benchmark run, from a config to the files in its work folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lnl_jax import methods
from lnl_jax.config import RunConfig, as_dict, override
from lnl_jax.errors import require
from lnl_jax.experiment.benchmark import Benchmark
from lnl_jax.experiment.events import event_log
from lnl_jax.experiment.loading import load_benchmark
from lnl_jax.experiment.plot import plot_history, save_figure
from lnl_jax.experiment.verified import with_verified
from lnl_jax.loop import Report, finished, runner
from lnl_jax.loop.checkpoint import History
from lnl_jax.runtime import files, hosts

ACCURACY_NAMES = {
    "test": "Test accuracy",
    "validation": "Agreement with held-out noisy labels",
    "true_validation": "Accuracy on held-out training rows",
}
"""What to call a run's accuracy, by its `scored_on`."""

Measure = Callable[[RunConfig, Benchmark, runner.Run], dict[str, Any]]
"""(config, the run's rows, the trained nets) -> figures for a JSON file."""

EpochCallback = Callable[[dict[str, Any], Report], object]
"""(the epoch's line of `metrics.jsonl`, the loop's report with the weights and selections) -> anything."""


def _result(config: RunConfig, benchmark: Benchmark, seen: Benchmark, trained: runner.Run) -> dict[str, Any]:
    """The content of `result.json`. `seen` is `benchmark` with the rows that were verified for this run."""
    reads_noise_rate = methods.declaration(config.method).needs.noise_rate
    return trained.result | {
        "noise_rate": benchmark.noise_rate,
        "clean_labels": seen.clean_labels,
        "told_noise_rate": config.assumed_noise_rate if reads_noise_rate else None,
        "rows": len(seen.train),
        "test_rows": len(seen.test),
        "scored_on": config.data.scored_on,
        "config": as_dict(override(trained.setup, {"data.given": benchmark.given})),
    }


def run(
    config: RunConfig,
    workdir: str | Path,
    benchmark: Benchmark | None = None,
    *,
    quiet: bool = False,
    measures: Mapping[str, Measure] | None = None,
    on_epoch: EpochCallback | None = None,
    tensorboard: bool = False,
) -> dict[str, Any]:
    """Train one method on one benchmark, or go on from the last checkpoint. `open_run` opens the outcome.

    Args:
        config: What to train, and on what.
        workdir: The work folder. It must be new, empty, or hold this very run.
        benchmark: The rows, if `load_benchmark` has loaded them already.
        quiet: Show no progress.
        measures: Functions that examine the trained nets. Each one's figures go to a JSON file of its name.
        on_epoch: Is called after each epoch that this call trains, as `on_epoch(metrics, report)`. If it raises an
            exception, the run stops, and can be resumed.
        tensorboard: Also write the metrics as TensorBoard events, in the work folder's `tensorboard/`.

    Returns:
        The content of the work folder's `result.json`.
    """
    folder = files.location(workdir)
    require(not (tensorboard and files.in_bucket(folder)), "TensorBoard events need a work folder on a disk, not gs://")
    benchmark = benchmark or load_benchmark(config)
    seen = with_verified(config, benchmark)
    hosts.wait_for_all("data loaded")
    writes_events = tensorboard and hosts.is_first()

    def after_epoch(history: History, report: Report) -> None:
        if writes_events:
            write_events(history)
        if on_epoch:
            on_epoch(dict(history[-1]), report)

    with (
        event_log(folder / "tensorboard") as write_events,
        runner.trained(
            config,
            seen.train,
            seen.test,
            folder,
            data_fingerprint=seen.fingerprint,
            score=lambda report: seen.score(report.selections),
            on_epoch=after_epoch,
            quiet=quiet,
        ) as trained,
    ):
        result = _result(config, benchmark, seen, trained)
        measured = {name: measure(config, seen, trained) for name, measure in (measures or {}).items()}
        if writes_events:
            write_events(trained.history)
        if hosts.is_first():
            for name, figures in measured.items():
                files.write_json(folder / f"{name}.json", {"format": runner.RESULT_FORMAT} | figures)
            finished.save_rows(folder, seen.train, seen.rows, seen.truth, trained.selections)
            figure = plot_history(trained.history, f"{config.method} on {config.name}", seen.noise_rate)
            save_figure(figure, folder / "metrics.png")
            files.write_json(folder / "result.json", result)  # last, since it marks the run as finished
    return result
