"""Running a pretrained network on batches, over all devices of this host."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lnl_jax.base import Tree
from lnl_jax.models import weights
from lnl_jax.runtime import hardware, parallel

MOST_CPU_CORES = 16  # more do not share one batch well


def batch_size(per_cpu_core: int, per_accelerator: int) -> int:
    """How much all devices together should take at once. A CPU is fastest while a batch stays in its cache."""
    cores = min(os.cpu_count() or 1, MOST_CPU_CORES)
    return jax.local_device_count() * (per_cpu_core * cores if hardware.on_cpu() else per_accelerator)


def filling_devices(rows: int) -> int:
    """The least number of rows, from `rows` up, that this host's devices can share evenly."""
    return -(-rows // jax.local_device_count()) * jax.local_device_count()


def load(folder: Path, network: nn.Module, precision: str, apply: Callable[[Tree, Tree], Tree]) -> Callable[..., Any]:
    """Put a network's weights on the devices.

    Args:
        folder: Where the weights are.
        network: The network that they are for.
        precision: The type that it multiplies in.
        apply: Gives the network's output from its variables and one device's share of a batch.

    Returns:
        A function from a batch to the outputs of its rows. A batch is an array or a tuple of arrays, whose rows the
        devices can share evenly.
    """
    variables = jax.tree.map_with_path(
        lambda path, value: value.astype(precision) if path[-1].key == "kernel" else value,
        weights.load_variables(folder, network),
    )
    on_devices = parallel.replicate(variables)
    step = parallel.on_this_host(apply)

    def run(batch: Tree) -> np.ndarray:
        with hardware.float32_products():
            return step(on_devices, batch)

    return run


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """`vectors`, [N, D], each divided by its length."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
