"""Running a sweep."""

import gc
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any

import jax

from lnl_jax import experiment
from lnl_jax.config import code_digests
from lnl_jax.errors import require
from lnl_jax.experiment.run import Measure
from lnl_jax.loop import runner, workdir
from lnl_jax.runtime import files
from lnl_jax.sweeps.entries import FindData, SweepRun, data_for, list_runs
from lnl_jax.sweeps.results import ERROR_LOG, FORMAT, SETTINGS, run_folder, split_name, stored_identity

REPLACED = "replaced"
RUNS_BETWEEN_UNLOADS = 8


def _hold_to(path: Path, name: str, value: Any, complaint: str) -> None:
    """Record `value`, or insist on the recorded one. The complaint may name that as {}."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_json(path, {"format": FORMAT, name: value})
    stored = files.read_versioned(path, FORMAT).get(name)
    require(stored == value, f"{complaint.format(stored)}; choose another --out")


def _claim(folder: Path, settings: Mapping[str, str]) -> None:
    visible = [entry for entry in folder.glob("*") if not entry.name.startswith(".") and entry.suffix != ".log"]
    require(not visible or (folder / SETTINGS).exists(), f"{folder} holds other files; choose a new or empty folder")
    _hold_to(folder / SETTINGS, "settings", settings, "that folder holds a sweep with the settings {}")


def _outdated_runs(folder: Path, runs: Sequence[SweepRun]) -> Iterator[Path]:
    """Stored runs of these entries whose method or network has been edited, on any config and with any seed."""
    digests_by_label: dict[str, dict[str, str]] = {}
    for run in {run.label: run for run in runs}.values():
        digests_by_label.setdefault(split_name(run.label)[0], {}).update(code_digests(run.config))
    for identity_file in sorted(folder.glob(f"*/*/seed*/{workdir.IDENTITY}")):
        place = identity_file.parent
        digests = digests_by_label.get(split_name(place.parent.name)[0])
        stored = stored_identity(place) if digests else {}
        if any(stored.get(key, digest) != digest for key, digest in (digests or {}).items()):
            yield place


def _set_aside_outdated(folder: Path, runs: Sequence[SweepRun]) -> None:
    """Move runs of older code out of the tables, so that no cell mixes two versions. Nothing is deleted."""
    outdated = list(_outdated_runs(folder, runs))
    if not outdated:
        return
    archive = next(path for number in count(1) if not (path := folder / REPLACED / str(number)).exists())
    for place in outdated:
        destination = archive.joinpath(*place.parts[-3:])
        destination.parent.mkdir(parents=True, exist_ok=True)
        place.rename(destination)
    jax.clear_caches()  # in a notebook, a trace may hold a constant that has changed since
    print(f"the code has changed since {len(outdated)} runs were made; they are now in {archive}", file=sys.stderr)


def _with_benchmarks(
    folder: Path, runs: Sequence[SweepRun], find_data: FindData
) -> Iterator[tuple[SweepRun, experiment.Benchmark]]:
    """Each run with its rows, which are loaded once for all runs that share them."""
    for (column, seed), group in groupby(runs, key=lambda run: (run.column, run.config.seed)):
        sharing = list(group)
        config = sharing[0].config
        benchmark = experiment.load_benchmark(config, find_data(config))
        _hold_to(
            folder / column / f"seed{seed}.json", "data", benchmark.fingerprint, "that folder's runs had other data"
        )
        yield from ((run, benchmark) for run in sharing)


def _is_finished(place: Path, run: SweepRun, benchmark: experiment.Benchmark, measures: Mapping[str, Measure]) -> bool:
    if not all((place / f"{name}.json").exists() for name in ("result", *measures)):
        return False
    identity = runner.identity(run.config, experiment.with_verified(run.config, benchmark).fingerprint)
    return not workdir.differences(place, identity)


def sweep(
    entries: Sequence[str],
    configs: Sequence[str],
    out: str | Path,
    *,
    seeds: Sequence[int] = (0,),
    data: Sequence[str | Path] = (),
    settings: Mapping[str, Any] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    part: tuple[int, int] = (1, 1),
    measures: Mapping[str, Measure] | None = None,
    tensorboard: bool = False,
) -> list[Path]:
    """Run every combination that a folder still lacks, going on past failures. `write_leaderboard` makes the tables.

    If a registered method or network has been edited since its runs were made, they are moved to `replaced/` and made
    again.

    Args:
        entries: The table's rows. Each is a method's name or, for a variant, "LABEL=METHOD,KEY=VALUE,...".
        configs: The table's columns, by name.
        out: The sweep's folder.
        seeds: Each combination runs once with each.
        data: Paths as for `--data`. Each is PATH, for all configs, or "DATASET=PATH".
        settings: Changes to every run, under dotted keys. A folder keeps to one set of them.
        vary: Lists of values under dotted keys, as in `{"noise.rate": [0.2, 0.4]}`. An entry runs only once for a key
            that its method does not read, or that it sets itself.
        part: This machine's share. With `(2, 4)` it makes the second of every four runs.
        measures: As for `experiment.run`.
        tensorboard: As for `experiment.run`.

    Returns:
        The work folders of the runs that failed. Each holds the traceback in `error.log`.
    """
    folder = files.location(out)
    shared_settings = {key: str(value) for key, value in (settings or {}).items()}
    find_data = data_for(data)
    own_part, part_count = part
    require(1 <= own_part <= part_count, f"part {own_part} of {part_count} does not exist; count from 1")
    all_runs = list_runs(entries, configs, seeds, shared_settings, vary or {}, find_data)
    _claim(folder, shared_settings)
    _set_aside_outdated(folder, all_runs)

    runs = all_runs[own_part - 1 :: part_count]
    failed = []
    runs_made = 0
    for number, (run, benchmark) in enumerate(_with_benchmarks(folder, runs, find_data), 1):
        place = run_folder(folder, run.column, run.label, run.config.seed)
        start = time.monotonic()
        try:
            (place / ERROR_LOG).unlink(missing_ok=True)
            if _is_finished(place, run, benchmark, measures or {}):
                continue
            result = experiment.run(
                run.config, place, benchmark, quiet=True, measures=measures, tensorboard=tensorboard
            )
            outcome = f"{result['test_accuracy']:.1%} in {time.monotonic() - start:.0f} s"
        except Exception as error:  # any fault of one method, a user's own too, must leave the others their turn
            place.mkdir(parents=True, exist_ok=True)
            files.write_text(place / ERROR_LOG, traceback.format_exc())
            failed.append(place)
            first_line, _, _ = str(error).partition("\n")
            outcome = f"failed: {first_line}"
        print(f"[{number}/{len(runs)}] {run.label} on {run.column}, seed {run.config.seed}: {outcome}", file=sys.stderr)

        # JAX keeps every program loaded, and after some forty runs on a CPU the process could map no more.
        runs_made += 1
        if runs_made % RUNS_BETWEEN_UNLOADS == 0:
            jax.clear_caches()
            gc.collect()
    return failed
