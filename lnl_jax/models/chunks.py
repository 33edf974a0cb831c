"""Cutting a batch into pieces that fit a CPU's cache."""

from jax import Array


def in_chunks(batch: Array, most: int) -> Array:
    """From [N, ...] to [chunks, rows, ...], with as many rows as divide N evenly, from 1 up to `most`."""
    rows = max(count for count in range(1, max(most, 1) + 1) if len(batch) % count == 0)
    return batch.reshape(-1, rows, *batch.shape[1:])
