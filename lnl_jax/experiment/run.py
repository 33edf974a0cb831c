"""One benchmark run, from a config to the files in its work folder."""

import dataclasses
from pathlib import Path
from typing import Any

from lnl_jax import files, runner
from lnl_jax.config import RunConfig
from lnl_jax.experiment.benchmark import Benchmark
from lnl_jax.experiment.loading import load_benchmark
from lnl_jax.experiment.plot import plot_history
from lnl_jax.experiment.verified import with_verified


def run(
    config: RunConfig, workdir: str | Path, benchmark: Benchmark | None = None, *, quiet: bool = False
) -> dict[str, Any]:
    """Train, or go on training, in `workdir`. Returns the content of its `result.json`."""
    folder, shared = Path(workdir), benchmark or load_benchmark(config)
    data = with_verified(config, shared)
    with runner.trained(
        config,
        data.train,
        data.test,
        folder,
        data_fingerprint=data.fingerprint,
        score=lambda report: data.score(report.selections),
        quiet=quiet,
    ) as done:
        result = done.result | {
            "noise_rate": shared.noise_rate,
            "clean_labels": data.clean_labels,
            "rows": len(data.train),
            "test_rows": len(data.test),
            "scored_on": "validation" if config.data.validation else "test",
            "config": dataclasses.asdict(config),
        }
        with files.replacing(folder / "metrics.png") as partial:
            plot_history(done.history, f"{config.method} on {config.name}", data.noise_rate).savefig(partial, dpi=110)
        files.write_json(folder / "result.json", result)
    return result
