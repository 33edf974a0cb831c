"""Data parallelism over the devices of all processes. The only file that calls `pmap`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lnl_jax.base import Tree

AXIS = "devices"


def pmap(function: Callable[..., Tree], *, donate: bool = False) -> Any:
    """Map `function(state, shared, shards)` over the devices.

    Every device sees the first two whole and its own part of `shards`, and must return the same result.
    """
    return jax.pmap(function, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=(0,) if donate else ())


def on_this_host(function: Callable[[Tree, Tree], Array]) -> Callable[[Tree, Tree], np.ndarray]:
    """Spread `function(weights, rows)` over this process's devices alone, which must share the rows evenly."""
    devices = jax.local_devices()
    mapped = jax.pmap(function, in_axes=(None, 0), devices=devices)

    def run(weights: Tree, batch: Tree) -> np.ndarray:
        shares = jax.tree.map(lambda rows: rows.reshape(len(devices), -1, *rows.shape[1:]), batch)
        outputs = np.asarray(mapped(weights, shares))
        return outputs.reshape(-1, *outputs.shape[2:])

    return run


def is_mapped() -> bool:
    """Returns whether the caller is being traced inside `pmap`."""
    try:
        jax.lax.axis_size(AXIS)
    except NameError:
        return False
    return True


def replicate(tree: Tree) -> Tree:
    """Returns the arrays with a whole copy on each of this process's devices."""
    mesh = Mesh(np.array(jax.local_devices()), (AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def to_host(tree: Tree) -> Tree:
    """Returns a NumPy copy. On a CPU `device_get` returns views, which a donated step would overwrite."""
    return jax.tree.map(np.array, tree)


def round_up(rows: int) -> int:
    """Returns the least number of rows, from `rows` up, that the devices can share evenly."""
    return -(-rows // jax.device_count()) * jax.device_count()


def shard(rows: np.ndarray) -> np.ndarray:
    """Returns this process's part of a whole batch, [B, ...], as [local devices, rows of a device, ...]."""
    by_process = rows.reshape(jax.process_count(), jax.local_device_count(), -1, *rows.shape[1:])
    return by_process[jax.process_index()]


def own_share(rows: Array) -> Array:
    """Inside `pmap`: returns this device's rows of a whole batch, [B, ...]."""
    size = len(rows) // jax.lax.axis_size(AXIS)
    return jax.lax.dynamic_slice_in_dim(rows, jax.lax.axis_index(AXIS) * size, size)


def gather(tree: Tree) -> Tree:
    """Inside `pmap`: returns the whole batch, joined from the devices' shares. It undoes `own_share`."""
    return jax.lax.all_gather(tree, AXIS, tiled=True)


def mean(tree: Tree) -> Tree:
    """Inside `pmap`: returns the mean of the devices' values, in one exchange however many arrays there are."""
    if jax.lax.axis_size(AXIS) == 1:
        return tree
    flat, unflatten = ravel_pytree(tree)
    return unflatten(jax.lax.pmean(flat, AXIS))
