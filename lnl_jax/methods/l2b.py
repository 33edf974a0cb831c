"""Learning to Bootstrap (Zhou et al. 2024): a meta set weighs each row's label against its pseudo-label."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    Aux,
    Batch,
    Budget,
    Context,
    Count,
    Labels,
    Layout,
    Memory,
    Method,
    Plan,
    Positive,
    Recipe,
    Rows,
    Stream,
    Survey,
    Tree,
    masked_mean,
)
from lnl_jax.functional import losses, selection
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import after_warmup, plain_loss, supervised


@dataclass(frozen=True)
class L2BConfig:
    """The options of L2B.

    Attributes:
        meta_size: Without verified rows, this many small losses make the meta set. At most a quarter of the rows do.
        meta_batch: The meta rows in a step, as a multiple of the batch size.
    """

    meta_size: Count = 1000
    meta_batch: Positive = 1.0


def _weights(gains: Array, rows: Rows) -> Array:
    """From how much each loss's gradient agrees with the meta set's, [2, B], to weights that sum to 1."""
    weights = jnp.where(rows.valid, jnp.maximum(gains, 0), 0)
    # A verified label gets at least the mean weight of a row, and its pseudo-label gets none.
    mean_weight = masked_mean(weights.sum(0), rows.valid)
    if_verified = jnp.stack([jnp.maximum(weights[0], mean_weight), jnp.zeros_like(weights[1])])
    weights = jnp.where(rows.verified & rows.valid, if_verified, weights)
    return weights / (weights.sum() + 1e-10)


def _loss(key: Array, params: Tree, memory: Memory, batch: Batch, context: Context) -> tuple[Array, Aux]:
    rows = batch["all"]
    meta_rows = batch["meta"]

    def meta_loss(params: Tree) -> Array:
        logits = context.forward(params, 0, meta_rows.views[0]).logits
        return masked_mean(losses.cross_entropy(logits, meta_rows.label), meta_rows.valid)

    def label_and_pseudo_label_losses(params: Tree) -> tuple[Array, Tree]:
        outputs = context.forward(params, 0, rows.views[0])
        on_labels = losses.cross_entropy(outputs.logits, rows.label)
        on_pseudo_labels = losses.cross_entropy(outputs.logits, outputs.logits.argmax(1))
        return jnp.stack([on_labels, on_pseudo_labels]), outputs.stats

    # A step on one loss lowers the meta loss by the product of their gradients.
    meta_gradient = context.grad(meta_loss, jax.lax.stop_gradient(params))
    row_losses, backward, stats = jax.vjp(label_and_pseudo_label_losses, params, has_aux=True)
    # The transpose of `backward` gives all the products at once, as `jax.jvp` would if our convolutions allowed it.
    _, transposed = jax.vjp(backward, jnp.zeros_like(row_losses))
    (gains,) = transposed((meta_gradient,))
    weights = _weights(jax.lax.stop_gradient(gains), rows)
    return jnp.sum(weights * row_losses), Aux((stats,), {}, {"pseudo_label_weight": weights[1].sum()})


def l2b(budget: Budget, config: L2BConfig = L2BConfig()) -> Recipe:
    """Returns the recipe of L2B in its stand-alone form. Its meta set is the verified rows.

    Departures from the official code:

    - The look-ahead is plain SGD, without momentum or weight decay.
    - Meta rows stay in the training set, and verified ones keep their label.
    - Without verified rows, the smallest losses of each class make the meta set, anew in each epoch.
    - That code always clips the gradient. Here that is the setting `train.clip_norm`.
    """

    def init(labels: Labels) -> Memory:
        return {"meta": labels.verified[None]}

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        row_count = len(labels.given)
        row_losses = losses.cross_entropy(survey["logits"][0], labels.given)
        quota = min(config.meta_size, row_count // 4) // labels.classes
        has_small_loss = selection.class_balanced(row_losses, labels.given, quota)
        is_meta = jnp.where(labels.verified.any(), labels.verified, has_small_loss)[None]

        pools = {"all": jnp.ones((1, row_count), bool), "meta": is_meta}
        alerts = {"no row is verified, so L2B's meta set is the rows of smallest loss": ~labels.verified.any()}
        return Plan({"meta": is_meta}, pools, jnp.full(1, row_count), alerts)

    streams = {"all": Stream(("weak",)), "meta": Stream(("weak",), config.meta_batch)}
    layout = Layout(streams, sweep=frozenset({"logits"}))
    main = Method(layout, plan, _loss, init, selections=lambda memory: {"meta": memory["meta"]})
    return after_warmup(budget, supervised(plain_loss), main)


register("l2b", lambda budget, options: l2b(budget, options.l2b), options=L2BConfig, needs=Needs(clean_labels=True))
