"""Score `lnl train` on images, after moving a share of their training labels.

    python experiments/measure_finetuning.py food10 --out runs/food --finetune --image-size 112

DATA holds rightly labelled images, as train/CLASS/FILE and test/CLASS/FILE. Repeating the command resumes it.
"""

import argparse
import statistics
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import lnl_jax
from lnl_jax.functional import noise

Table = dict[str, list[str]]


def listed(images: list[Path]) -> Table:
    return {"path": [str(image.resolve()) for image in images], "label": [image.parent.name for image in images]}


def noisy_training_rows(flags: argparse.Namespace, seed: int) -> Table:
    images = sorted(flags.data.glob("train/*/*"))
    chosen = np.random.default_rng(seed).permutation(len(images))[: flags.limit]
    table = listed([images[number] for number in chosen])
    names, numbers = np.unique(table["label"], return_inverse=True)
    key, labels = jax.random.key(seed), jnp.asarray(numbers)
    if flags.noise == "next_class":
        moved = noise.asymmetric(key, labels, flags.rate, noise.next_class_map(len(names)))
    else:
        moved = noise.symmetric_exclusive(key, labels, flags.rate, len(names))
    return table | {"label": names[np.asarray(moved)].tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("--out", type=Path, required=True, metavar="DIR", help="for the model of each seed")
    add("--noise", choices=["exclusive", "next_class"], default="exclusive", help="where a label moves to")
    add("--rate", type=float, default=0.4, help="the share of labels that move")
    add("--limit", type=int, help="use only this many training rows")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--finetune", action="store_true")
    add("--backbone")
    add("--image-size", type=int, default=224)
    add("--no-refining", action="store_true", help="keep auto's first targets to the end")
    flags = parser.parse_args()

    accuracies = []
    for seed in flags.seeds:
        result = lnl_jax.train(
            noisy_training_rows(flags, seed),
            flags.out / f"seed{seed}",
            test=listed(sorted(flags.data.glob("test/*/*"))),
            root=flags.data.resolve(),
            finetune=flags.finetune,
            backbone=flags.backbone,
            image_size=flags.image_size,
            settings={"auto.refine_from": 1.0} if flags.no_refining else None,
            seed=seed,
        )
        accuracies.append(100 * result["test_accuracy"])
        print(f"seed {seed}: {accuracies[-1]:.1f}", flush=True)
    if len(accuracies) > 1:
        print(f"accuracy: {statistics.mean(accuracies):.1f} ± {statistics.stdev(accuracies):.1f}")


if __name__ == "__main__":
    main()
