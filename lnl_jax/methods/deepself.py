"""Deep self-learning (Han et al. 2019): a second label for each row, from a few prototypes of each class."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Budget, Context, Count, Labels, Memory, Plan, Recipe, Rows, Share, Survey, masked_mean
from lnl_jax.functional import losses, selection, sphere
from lnl_jax.methods.parts.row_memory import KEPT_OR_CHANGED
from lnl_jax.methods.registry import register
from lnl_jax.methods.supervised import WEAK_VIEW, after_warmup, all_rows, on_weak_view, plain_loss, supervised


@dataclass(frozen=True)
class DeepSelfConfig:
    """The options of deep self-learning.

    Attributes:
        samples: m, the rows of each class among which prototypes are sought. At most N/C are used.
        prototypes: p, the number for each class.
        near_pairs: The share of a class's pairs of rows that count as near. A row's density is its number of those.
        distinct: A prototype's cosine to every denser row must be below this.
        corrected_weight: α, the weight of the prototypes' label. The given label gets 1 - α.
    """

    samples: Count = 1280
    prototypes: Count = 8
    near_pairs: Share = 0.4
    distinct: float = 0.95
    corrected_weight: Share = 0.5


def _cutoff(cosines: Array, is_pair: Array, share: float) -> Array:
    """The cosine that `share` of the pairs exceed. Bisection finds it far faster than sorting all pairs."""

    def narrow(step: Array, cutoff: Array) -> Array:
        higher = cutoff + 0.5**step
        leaves_enough = jnp.sum(is_pair & (cosines > higher)) >= share * is_pair.sum()
        return jnp.where(leaves_enough, higher, cutoff)

    return jax.lax.fori_loop(0, 16, narrow, jnp.float32(-1))


def choose_prototypes(features: Array, valid: Array, config: DeepSelfConfig = DeepSelfConfig()) -> Array:
    """Find the densest rows of one class that are not near copies of a denser one.

    Args:
        features: The class's rows at unit length, [S, F].
        valid: bool[S].
        config: How many to find, and what counts as near.

    Returns:
        The prototypes, bool[S].
    """
    cosines = features @ features.T
    is_pair = valid[:, None] & valid
    density = jnp.sum(is_pair & (cosines > _cutoff(cosines, is_pair, config.near_pairs)), 1)
    rank = selection.ranks(-density)
    is_denser = rank < rank[:, None]
    is_distinct = valid & ~jnp.any(is_pair & is_denser & (cosines >= config.distinct), 1)
    return is_distinct & (jnp.sum(is_distinct & is_denser, 1) < config.prototypes)


def deepself(budget: Budget, config: DeepSelfConfig = DeepSelfConfig()) -> Recipe:
    """Returns the recipe of deep self-learning. It has no official code, and was not checked against its paper."""

    def init(labels: Labels) -> Memory:
        return KEPT_OR_CHANGED.init(labels) | {"corrected": labels.given}

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        features = sphere.normalize(survey["features"][0])
        samples = selection.class_samples(key, labels.given, labels.classes, config.samples)

        def mean_prototype(rows: Array) -> Array:
            return masked_mean(features[rows], choose_prototypes(features[rows], rows >= 0, config))

        # The product with the prototypes' mean is the mean cosine to them.
        cosines = features @ jax.lax.map(mean_prototype, samples).T
        has_rows = samples[:, 0] >= 0
        nearest_class = jnp.where(has_rows, cosines, -jnp.inf).argmax(1)
        corrected = jnp.where(labels.verified, labels.given, nearest_class)
        is_kept = corrected == labels.given
        return all_rows(labels, {"corrected": corrected, "split": jnp.stack([is_kept, ~is_kept])})

    def loss(logits: Array, rows: Rows, memory: Memory, context: Context) -> tuple[Array, Memory]:
        row_losses = (1 - config.corrected_weight) * losses.cross_entropy(logits, rows.label)
        row_losses += config.corrected_weight * losses.cross_entropy(logits, memory["corrected"][rows.indices])
        return masked_mean(row_losses, rows.valid), {}

    layout = replace(WEAK_VIEW, sweep=frozenset({"features"}))
    main = on_weak_view(loss, layout=layout, plan=plan, init=init, selections=KEPT_OR_CHANGED.selections)
    return after_warmup(budget, supervised(plain_loss), main)


register("deepself", lambda budget, options: deepself(budget, options.deepself), options=DeepSelfConfig)
