"""Running a model's trained nets on new rows. JAX is imported only here, so a model without nets starts without it."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax import Array

from lnl_jax.base import Tree
from lnl_jax.data import batches
from lnl_jax.data.source import Inputs
from lnl_jax.models import Classifier
from lnl_jax.runtime import hardware, parallel
from lnl_jax.runtime.loaded import FEW_ROWS

# The two sizes of batch that are ever compiled, for each device.
VECTORS_AT_ONCE = (FEW_ROWS, 1024)
IMAGES_AT_ONCE = (1, 32)


def _centre(images: Array, share: float) -> Array:
    side = images.shape[1]
    size = max(1, round(share * side))
    start = (side - size) // 2
    return images[:, start : start + size, start : start + size]


def mean_logits(classifier: Classifier, crop: float, nets: list[Tree], inputs: Array) -> Array:
    """[B, C], from lifted vectors, or from squares of which the nets see the central `crop` of each side."""
    inputs = _centre(inputs, crop) if crop < 1 else inputs
    outputs: list[Tree] = [classifier.apply(net, inputs, False) for net in nets]
    logits = [each["logits"] for each in outputs]
    return sum(logits[1:], logits[0]) / len(nets)


def load(classifier: Classifier, crop: float, nets: list[Tree]) -> Callable[[Inputs], np.ndarray]:
    """Put `nets` on the devices, and return `mean_logits` as a function of any number of rows."""
    on_devices = parallel.replicate(nets)
    step = parallel.on_this_host(partial(mean_logits, classifier, crop))

    def run(inputs: Inputs) -> np.ndarray:
        few, many = VECTORS_AT_ONCE if len(inputs.shape) == 2 else IMAGES_AT_ONCE
        size = jax.local_device_count() * (few if len(inputs) <= FEW_ROWS else many)
        rows = np.resize(np.arange(len(inputs)), (-(-len(inputs) // size), size))
        loaded = batches.prefetch(inputs.__getitem__, list(rows)) if len(rows) > 1 else [inputs[rows[0]]]
        with hardware.float32_products():
            logits = [step(on_devices, batch) for batch in loaded]
        return np.concatenate(logits)[: len(inputs)]

    return run
