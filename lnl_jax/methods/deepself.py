"""Deep self-learning (Han et al. 2019): a second label for each row, from a few prototypes of each class."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax import losses, selection, sphere
from lnl_jax.base import (
    Aux,
    Budget,
    Context,
    Labels,
    Layout,
    Memory,
    Method,
    Plan,
    Recipe,
    Rows,
    Stream,
    Sweep,
    Tree,
    masked_mean,
)
from lnl_jax.bounds import Count, Share
from lnl_jax.methods.row_memory import KEPT_OR_CHANGED
from lnl_jax.methods.supervised import after_warmup, plain_loss, plan_all_rows, supervised


@dataclass(frozen=True)
class DeepSelfConfig:
    samples: Count = 1280  # m, of each class; at most N/C
    prototypes: Count = 8  # p
    near_pairs: Share = 0.4  # the share of a class's pairs that count towards density
    distinct: float = 0.95  # a prototype's cosine to every denser row is below this
    corrected_weight: Share = 0.5  # α


def class_samples(key: Array, labels: Labels, size: int) -> Array:
    """Up to `size` and N/C random rows of each class, as [C, size] row numbers with -1 after a class's last."""
    rows = len(labels.given)
    place = selection.rank_in_class(jax.random.uniform(key, (rows,)), labels.given)
    table = jnp.full((labels.classes, min(size, -(-rows // labels.classes))), -1)
    return table.at[labels.given, place].set(jnp.arange(rows), mode="drop")


def choose_prototypes(features: Array, valid: Array, config: DeepSelfConfig = DeepSelfConfig()) -> Array:
    """A mask of the prototypes among one class's unit features."""
    cosines, pairs = features @ features.T, valid[:, None] & valid

    # Bisection finds the quantile far faster than sorting all pairs.
    def narrow(step: Array, cutoff: Array) -> Array:
        higher = cutoff + 0.5**step
        return jnp.where(jnp.sum(pairs & (cosines > higher)) >= config.near_pairs * pairs.sum(), higher, cutoff)

    density = jnp.sum(pairs & (cosines > jax.lax.fori_loop(0, 16, narrow, jnp.float32(-1))), 1)
    rank = jnp.argsort(jnp.argsort(-density))
    distinct = valid & ~jnp.any(pairs & (rank < rank[:, None]) & (cosines >= config.distinct), 1)
    return distinct & (jnp.sum(distinct & (rank < rank[:, None]), 1) < config.prototypes)


def deepself(budget: Budget, config: DeepSelfConfig = DeepSelfConfig()) -> Recipe:
    """There is no official code, and this has not been checked against the paper's text."""
    every_row = plan_all_rows(1)

    def init(labels: Labels) -> Memory:
        return KEPT_OR_CHANGED.init(labels) | {"corrected": labels.given}

    def plan(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        features, samples = sphere.normalize(sweep["features"][0]), class_samples(key, labels, config.samples)

        def centre(rows: Array) -> Array:
            return masked_mean(features[rows], choose_prototypes(features[rows], rows >= 0, config))

        # The product with the prototypes' mean is the mean cosine to them.
        scores = jnp.where(samples[:, 0] >= 0, features @ jax.lax.map(centre, samples).T, -jnp.inf)
        corrected = jnp.where(labels.verified, labels.given, scores.argmax(1))
        split = jnp.stack([corrected == labels.given, corrected != labels.given])
        return every_row(key, memory, sweep, labels)._replace(memory={"corrected": corrected, "split": split})

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        each = (1 - config.corrected_weight) * losses.cross_entropy(outputs.logits, rows.label)
        each += config.corrected_weight * losses.cross_entropy(outputs.logits, memory["corrected"][rows.indices])
        return masked_mean(each, rows.valid), Aux((outputs.stats,), {}, {})

    layout = Layout({"all": Stream(("weak",))}, sweep=frozenset({"features"}))
    return after_warmup(budget, supervised(plain_loss), Method(layout, plan, loss, init, KEPT_OR_CHANGED.selections))
