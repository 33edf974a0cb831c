"""What a step remembers about each row of its batch."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Labels, Memory, Rows


def write_rows(table: Array, rows: Rows, values: Array, *, axis: int = 0) -> Array:
    """`table` with the batch's values at its rows along `axis`. Filler repeats real rows, so it must not write."""
    where = jnp.where(rows.valid, rows.indices, table.shape[axis])
    return table.at[(slice(None),) * axis + (where,)].set(values.astype(table.dtype), mode="drop")


def pushed(history: Array, newest: Array) -> Array:
    """A window, newest first along axis 0, moved on by one."""
    return jnp.concatenate([newest[None].astype(history.dtype), history[:-1]])


class Subsets(NamedTuple):
    """Keeps in `memory["split"]` the subsets that each row fell into on its last visit, for one net."""

    names: tuple[str, ...]

    def init(self, labels: Labels) -> Memory:
        return {"split": jnp.zeros((len(self.names), len(labels.given)), bool)}

    def record(self, memory: Memory, rows: Rows, *masks: Array) -> Memory:
        return {"split": write_rows(memory["split"], rows, jnp.stack(masks), axis=1)}

    def selections(self, memory: Memory) -> dict[str, Array]:
        return dict(zip(self.names, memory["split"][:, None], strict=True))


KEPT_OR_CHANGED = Subsets(("clean", "relabel"))
