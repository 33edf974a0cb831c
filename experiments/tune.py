"""Search the settings of the leaderboard's best rivals: python experiments/tune.py --data cifar100.npz --out runs/tune

Each method gets the same number of variants. They are scored on held-out training rows with their true labels, as the
variants of `auto` were, and only each method's winner meets the test set. Repeat the command to go on.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lnl_jax import hardware

if __name__ == "__main__":
    hardware.keep_freed_memory()  # before the next import starts threads

import numpy as np

from lnl_jax import experiment, sweeps
from lnl_jax.errors import InputError, exit_code, require
from lnl_jax.sweeps.cli import refuse_failures

Choices = Mapping[str, Sequence[Any]]
Variant = dict[str, Any]

HELD_OUT_SHARE = 0.1
MAX_VARIANTS = 60  # fewer than any variant has neighbours, so that an untried one is always left
SHARE_DRAWN_AT_RANDOM = 0.5  # of the variants; the others each change the best so far

SCHEDULE: Choices = {
    "train.learning_rate": [0.0003, 0.001, 0.003, 0.01],
    "train.weight_decay": [0, 0.05, 0.2, 0.5],
    "train.warmup": [0.08, 0.17, 0.25, 0.42],
}
FORGET = [0.8, 0.9, 1, 1.1, 1.2, 1.35, 1.5]
OPTIONS: Mapping[str, Choices] = {
    "coteaching": {"coteaching.forget": FORGET},
    "peer_learning": {"peer_learning.forget": FORGET},
    "jocor": {"jocor.forget": FORGET, "jocor.agreement": [0.1, 0.3, 0.6, 0.85, 0.95]},
    "unicon": {
        "dividemix.warmup_entropy": [0, 0.5, 1],
        "dividemix.mixup_alpha": [0.2, 1, 4],
        "dividemix.sharpening": [0.3, 0.5, 0.8],
        "unicon.unlabelled_weight": [0, 30, 100, 300],
        "unicon.divergence_unit": ["nats", "bits"],
    },
    "promix": {
        "promix.warmup_entropy": [0, 0.5, 1],
        "promix.keep": [0.3, 0.4, 0.5, "none"],
        "promix.threshold": [0.7, 0.9, 0.95, 0.99],
        "promix.mixup_alpha": [0.2, 1, 4],
        "promix.guess_from": [0.25, 0.58, 1],
    },
}


def write_held_out(data: Path, destination: Path) -> None:
    """Copy an npz of embeddings, with some of its training rows in the place of its test set."""
    arrays = experiment.open_data(data)
    if not isinstance(arrays, Mapping) or not {"embeddings", "labels"} <= arrays.keys():
        raise InputError(f"{data} is no npz with embeddings and labels; embed.py writes one")
    row_count = len(arrays["labels"])
    shuffled = np.random.default_rng(0).permutation(row_count)
    held_out, kept = np.split(shuffled, [round(HELD_OUT_SHARE * row_count)])
    split: dict[str, Any] = {name: array[kept] if len(array) == row_count else array for name, array in arrays.items()}
    split["test_embeddings"] = arrays["embeddings"][held_out]
    split["test_labels"] = arrays["labels"][held_out]
    np.savez(destination, **split)


def entry(label: str, method: str, variant: Variant) -> str:
    """Returns a variant as `sweeps.sweep` takes it."""
    return ",".join([f"{label}={method}", *(f"{key}={value}" for key, value in sorted(variant.items()))])


def propose(draw: random.Random, choices: Choices, base: Variant | None) -> Variant:
    """Returns `base` with one or two of its settings drawn anew. Without a base, all are drawn."""
    keys = list(choices) if base is None else draw.sample(list(choices), draw.choice([1, 2]))
    return (base or {}) | {key: draw.choice(choices[key]) for key in keys}


def search(method: str, config: str, held_out: Path, out: Path, count: int) -> Variant:
    """Returns the best of `count` different variants of `method`. The first is its defaults."""
    choices = {**SCHEDULE, **OPTIONS[method]}
    draw = random.Random(method)
    tried: list[Variant] = []
    best: Variant = {}
    best_accuracy = 0.0
    for number in range(count):
        variant: Variant = {}
        while variant in tried:
            variant = propose(draw, choices, None if number < SHARE_DRAWN_AT_RANDOM * count else best)
        tried.append(variant)

        label = f"{method}-{number}"
        sweeps.sweep([entry(label, method, variant)], [config], out, data=[held_out])
        [cell] = sweeps.collect(out, [label], [config])
        accuracy = max(cell.values("test_accuracy"), default=0.0)  # a variant that diverges has no result
        if accuracy > best_accuracy:
            best, best_accuracy = variant, accuracy
    return best


def _main(flags: argparse.Namespace) -> None:
    require(1 <= flags.variants <= MAX_VARIANTS, f"--variants must be from 1 to {MAX_VARIANTS}")
    table = flags.out / "winners"
    with tempfile.TemporaryDirectory() as scratch:
        held_out = Path(scratch) / "held_out.npz"
        write_held_out(flags.data, held_out)
        for method in flags.methods:
            best = search(method, flags.config, held_out, flags.out / "search", flags.variants)
            winner = entry(f"{method}-tuned", method, best)
            print(winner, flush=True)
            refuse_failures(sweeps.sweep([winner], [flags.config], table, seeds=flags.seeds, data=[flags.data]))
    print(sweeps.write_leaderboard(table))


def main(argv: list[str] | None = None) -> int:
    """Run the search with the flags `argv`, or else the process's own. Returns its exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="NPZ", help="embeddings, as embed.py writes them")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder of the runs and the table")
    add("--config", default="cifar100_asym40", metavar="NAME", help="default cifar100_asym40")
    add("--methods", nargs="+", choices=list(OPTIONS), default=list(OPTIONS))
    add("--variants", type=int, default=40, metavar="N", help="for each method (default 40)")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], metavar="N", help="for the winners (default 0 1 2)")
    flags = parser.parse_args(argv)
    hardware.cache_compilations()
    return exit_code(lambda: _main(flags))


if __name__ == "__main__":
    sys.exit(main())
