"""The flags of `experiments/score_audit.py`."""

import argparse
import hashlib
import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from lnl_jax.data.dataset import Dataset
from lnl_jax.errors import InputError, exit_code, require_known
from lnl_jax.posterior.constants import CONSTANTS, READ_AFTER_THE_HEADS
from lnl_jax.runtime import files, hardware
from lnl_jax.sweeps.audits import audits, peers, report, tuning
from lnl_jax.sweeps.audits.audits import Figures
from lnl_jax.sweeps.audits.draws import find_draws

COMPARISONS = {"heads": peers.best_head, "cleanlab": peers.cleanlab, "model": peers.models}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Score the audit and the trained model on sets with true labels.")
    add = parser.add_argument
    add("cases", type=Path, metavar="CASES", help="a folder laid out as docs/results/audit.md describes")
    add("--out", type=Path, required=True, metavar="DIR", help="for the tables and all finished work")
    add("--only", nargs="+", default=[], metavar="NAME", help="these groups and cases")
    add("--seeds", nargs="+", default=[], metavar="SEED", help="these draws of each case")
    add("--with", nargs="+", default=[], choices=COMPARISONS, dest="comparisons", help="what else to measure")
    add("--leave-out", action="store_true", help="also score each source under constants chosen without it")
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="change constants of posterior/constants.py")
    return parser


def _changes(settings: list[str]) -> dict[str, float]:
    changes = {}
    for name, _, value in (each.partition("=") for each in settings):
        require_known("constant", name, asdict(CONSTANTS))
        try:
            changes[name] = float(value)
        except ValueError:
            raise InputError(f"--set {name} needs a number, not {value!r}") from None
    return changes


def _name_of(constants: dict[str, float]) -> str:
    return hashlib.sha256(json.dumps(constants).encode()).hexdigest()[:8]


def _once(path: Path, measure: Callable[[Dataset, np.ndarray], Figures], data: Dataset, truth: np.ndarray) -> Figures:
    if not path.exists():
        files.write_json(path, measure(data, truth))
    return json.loads(path.read_text("utf-8"))


def _measure(flags: argparse.Namespace) -> None:
    # Finished work is filed under the constants that it depends on.
    of_heads = {name: value for name, value in asdict(CONSTANTS).items() if name not in READ_AFTER_THE_HEADS}
    names = {"heads": _name_of(of_heads), "cleanlab": "peers", "model": _name_of(asdict(CONSTANTS))}
    results, first_audits = {}, {}
    for draw in find_draws(flags.cases, flags.only, flags.seeds):
        print(draw.group, draw.case, draw.seed, file=sys.stderr)
        folder = flags.out / draw.group / draw.case / draw.seed
        (folder / names["heads"]).mkdir(parents=True, exist_ok=True)
        data, truth = draw.read()
        first_audits[draw], second = audits.audit_twice(data, truth, folder / names["heads"])
        results[draw] = audits.score_both(first_audits[draw], second)
        for name in flags.comparisons:
            results[draw] |= _once(folder / f"{name}-{names[name]}.json", COMPARISONS[name], data, truth)

    texts = []
    if flags.leave_out:
        left_out, best = tuning.with_sources_left_out(first_audits)
        for draw, value in left_out.items():
            results[draw]["f1_left_out"] = value
        texts.append(f"Best on all sources: {', '.join(f'{name}={value}' for name, value in best.items())}.\n")
    texts += [table.markdown() for table in report.tables(results)]
    files.write_text(flags.out / "tables.md", "\n".join(texts))
    files.write_json(flags.out / "figures.json", {"/".join(draw[:3]): each for draw, each in results.items()})
    print(*texts, sep="\n")


def _main(flags: argparse.Namespace) -> None:
    with tuning.constants(_changes(flags.set)), warnings.catch_warnings(action="ignore"):
        _measure(flags)


def main(argv: list[str] | None = None) -> int:
    flags = _parser().parse_args(argv)
    hardware.cache_compilations()
    return exit_code(lambda: _main(flags))
