"""The job of `experiments/embed.py`: a benchmark's images to a `--data` file of frozen embeddings."""

import argparse
from pathlib import Path

import numpy as np

from lnl_jax.data.formats import npz
from lnl_jax.encoders.pictures import PictureEncoder
from lnl_jax.errors import InputError, exit_code, require
from lnl_jax.experiment import presets
from lnl_jax.experiment.datasets.streams import Photos
from lnl_jax.experiment.opening import contents, open_data
from lnl_jax.experiment.outsiders import load_outsiders
from lnl_jax.models import weights
from lnl_jax.runtime import files, hardware
from lnl_jax.runtime.importing import add_import_flag, import_modules

OUTSIDE_SHAPE = (32, 32, 3)
OUTSIDE_ROWS = 10_000


def _arrays_with_images(flags: argparse.Namespace) -> npz.Arrays:
    if flags.outside:
        return {"images": load_outsiders(flags.outside, OUTSIDE_SHAPE, OUTSIDE_ROWS)}
    require(flags.config or flags.data, "give --config, --data or --outside")
    dataset = presets.get(flags.config or "cifar10_sym20").data.dataset
    arrays = contents(dataset, open_data(flags.data) if flags.data else None)
    if isinstance(arrays, Photos) or "images" not in arrays:
        raise InputError("this needs images of one size, from an npz, parquet files or TFDS")
    return arrays


def _main(flags: argparse.Namespace) -> None:
    require(flags.out.suffix == ".npz", f"--out must name an .npz file, not {flags.out}")
    require(not flags.out.exists(), f"{flags.out} exists already; choose another --out")
    import_modules(flags.imports)
    source = _arrays_with_images(flags)

    arrays = {name: array for name, array in source.items() if not name.endswith(("images", "embeddings"))}
    encoder = PictureEncoder(weights.locate(flags.backbone), flags.image_size)
    for name in {"images", "test_images"} & set(source):
        pictures = list(npz.as_images(source[name], name))
        arrays[name.replace("images", "embeddings")] = encoder.embed(pictures).embeddings

    flags.out.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(flags.out) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    print(f"wrote {len(arrays['embeddings']):,} rows to {flags.out}")


def main(argv: list[str] | None = None) -> int:
    """Run the command with the flags `argv`, or else the process's own. Returns its exit code."""
    parser = argparse.ArgumentParser(
        description="Embed a benchmark's images with a frozen backbone, keeping its labels."
    )
    add = parser.add_argument
    add("--config", metavar="NAME", help="take this config's dataset from TFDS")
    add("--data", type=Path, metavar="PATH", help="or take the images of an npz, or of parquet files")
    add("--outside", metavar="SET", help="or take an out-of-distribution set, cut to CIFAR's 32 pixels first")
    add("--out", type=Path, required=True, metavar="FILE.npz")
    add("--backbone", default="dinov2-small", metavar="NAME", help="default dinov2-small")
    add("--image-size", type=int, default=112, metavar="PIXELS", help="default 112")
    add_import_flag(parser)
    flags = parser.parse_args(argv)
    hardware.cache_compilations()
    return exit_code(lambda: _main(flags))
