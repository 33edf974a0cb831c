"""Our side of each measurement. Each runs in a process of its own, so that it has the devices to itself."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from lnl_jax import loop, methods
from lnl_jax.base import Method, Plan, Recipe, revise
from lnl_jax.config import RunConfig, override
from lnl_jax.data.source import Source
from lnl_jax.encoders.pictures import PictureEncoder
from lnl_jax.experiment import presets
from lnl_jax.experiment.datasets.streams import Files, Stream
from lnl_jax.models import Classifier, ModelConfig, build_model, winograd, winograd_tiles
from speed import passes
from speed.inputs import half_clean, random_source

Figures = dict[str, Any]


def machine() -> Figures:
    devices = jax.local_devices()
    return {
        "platform": devices[0].platform,
        "devices": f"{len(devices)} x {devices[0].device_kind}",
        "jax": jax.__version__,
    }


def _with_fixed_split(method: Method) -> Method:
    def plan(*arguments: Any) -> Plan:
        made = method.plan(*arguments)
        if "clean" not in made.pools:
            return made
        clean = jnp.broadcast_to(half_clean(made.pools["clean"].shape[1]), made.pools["clean"].shape)
        return made._replace(pools=made.pools | {"clean": clean, "noisy": ~clean}, length=clean.sum(1))

    return method._replace(plan=plan)


def _main_phase(name: str, settings: Figures, epochs: int) -> tuple[RunConfig, Recipe, Classifier]:
    config = override(presets.get(name), settings)
    main = methods.recipe(config.method, config.train.budget, config)[-1]
    recipe = revise((main._replace(epochs=epochs),), 0, epochs, _with_fixed_split)
    return config, recipe, build_model(config.model, config.data.known_classes or config.data.classes, recipe)


def _timings(config: RunConfig, recipe: Recipe, model: Classifier, source: Source) -> Iterator[dict[str, float]]:
    """Trains an epoch for each item that is asked for."""
    for report in loop.fit(recipe, model, source, config.train, augmentation=config.augment, feed=config.feed):
        yield report.timings


def _fastest_epoch(config: RunConfig, recipe: Recipe, model: Classifier, source: Source) -> dict[str, float]:
    return min(_timings(config, recipe, model, source), key=lambda timings: timings["seconds"])


def steps_in_turn(name: str, variants: list[Figures], rows: int, epochs: int) -> list[float]:
    """The time of each variant's step, as a multiple of the first one's.

    The variants take turns, an epoch each, so that a slow minute hits them alike. The result is the median turn's.
    """
    runs = []
    for settings in variants:
        config, recipe, model = _main_phase(name, settings, epochs)
        source = random_source(rows, model.classes)
        runs.append(_timings(config, recipe, model, source))
    seconds = np.array([[timings["seconds_per_step"] for timings in turn] for turn in zip(*runs, strict=True)])
    return np.median(seconds / seconds[:, :1], 0).tolist()


def epoch(name: str, settings: Figures, rows: int, epochs: int, alone: bool) -> Figures:
    """The timings of an epoch after warm-up and, with `alone`, of the network passes in it."""
    config, recipe, model = _main_phase(name, settings, epochs)
    source = random_source(rows, model.classes)
    figures = _fastest_epoch(config, recipe, model, source)
    shape, each = source.inputs.shape[1:], passes.passes_of(config)
    figures["flops"] = passes.flops_of_passes(model, shape, each) / figures["seconds_per_step"]
    figures["peak"] = passes.peak_flops(model.precision)
    if alone:
        layout, calls = recipe[0].method.layout, 2 if jax.default_backend() == "cpu" else 50
        figures["alone"] = figures["steps"] * passes.seconds_of_passes(model, shape, each, calls)
        if layout.sweep:
            batch = passes.Pass(config.train.batch_size * (1 if calls == 2 else 8), False, False)
            figures["alone"] += layout.nets * rows / batch.rows * passes.seconds_of_passes(model, shape, [batch], calls)
    return figures


def winograd_gains(repeats: int) -> dict[str, list[float]]:
    """For three networks on CIFAR, the time of a gradient without Winograd's convolution, over that with it."""
    gains: dict[str, list[float]] = {}
    for name in ("resnet18", "preact_resnet18", "cnn7"):
        measure = partial(
            passes.seconds_of_passes, build_model(ModelConfig(name), 10), (32, 32, 3), [passes.Pass(128)], 1
        )
        for _ in range(repeats):
            with mock.patch.object(winograd, "SIDES", ()), mock.patch.object(winograd_tiles, "SIDES", ()):
                without = measure()
            gains.setdefault(name, []).append(without / measure())
    return gains


def embedding(weights: Path, folder: Path, precision: str, scratch: Path) -> float:
    """Seconds for the whole job, from loading the weights on. A first, short job has compiled the network."""
    paths = sorted(map(str, folder.iterdir()))
    os.environ["LNL_PRECISION"] = precision
    for name, some in (("first", paths[: 64 if jax.default_backend() == "cpu" else 1024]), ("timed", paths)):
        os.environ["LNL_CACHE"], start = tempfile.mkdtemp(prefix=name, dir=scratch), time.perf_counter()
        PictureEncoder(weights, 224).embed(some, quiet=True)
    return time.perf_counter() - start


def _peak_bytes() -> int | None:
    if sys.platform == "win32":  # it has no module `resource`
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def streaming(folder: Path, count: int, side: int, model_name: str) -> Figures:
    """An epoch of cross-entropy that streams the first `count` files."""
    settings = {"method": "ce", "model.name": model_name, "feed.resident_megabytes": 0}
    config, recipe, model = _main_phase("cifar10_sym50", settings, 1)
    files = Files(folder, [f"{number:07}.jpg" for number in range(count)])
    source = Source(Stream(files, np.arange(count), side), np.arange(count) % model.classes, model.classes)
    figures = _fastest_epoch(config, recipe, model, source)
    return figures | {"peak_bytes": _peak_bytes()}


def traffic(name: str) -> Figures:
    """The FLOPs of one step at the config's batch size, and what it exchanges. It is traced, and never run."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)  # one device alone would leave out some exchanges
    config, recipe, model = _main_phase(name, {}, 1)
    side = config.image_size or 32
    source = random_source(config.train.batch_size, model.classes, round(side / config.augment.crop))
    step, arguments = passes.last_step(config, recipe, model, source)
    return {
        "flops": passes.flops_of_passes(model, (side, side, 3), passes.passes_of(config)),
        "gathered": passes.gathered_bytes(step, arguments),
        "sums": passes.sum_count(step, arguments),
        "gradient": sum(leaf.nbytes for net in arguments[0].learners for leaf in jax.tree.leaves(net.params)),
    }
