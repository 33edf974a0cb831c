"""Linear layers for the small networks that some methods bring along."""

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Tree


def dense_layers(key: Array, **shapes: tuple[int, int]) -> Tree:
    """A layer for each name and (inputs, outputs), with Glorot's initial weights."""
    # One draw serves all layers, since each draw is slow to compile.
    draws, layers = jax.random.uniform(key, (sum(rows * columns for rows, columns in shapes.values()),), minval=-1), {}
    for name, (rows, columns) in shapes.items():
        kernel, draws = jnp.split(draws, [rows * columns])
        layers[name] = {
            "kernel": kernel.reshape(rows, columns) * (6 / (rows + columns)) ** 0.5,
            "bias": jnp.zeros(columns),
        }
    return layers


def dense(layer: Tree, inputs: Array) -> Array:
    return inputs @ layer["kernel"] + layer["bias"]
