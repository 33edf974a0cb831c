"""Training on every row: cross-entropy, GCE, and the skeleton that warm-ups and one-net methods are built on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    Aux,
    Batch,
    Budget,
    Context,
    Labels,
    Layout,
    Memory,
    Method,
    Phase,
    Plan,
    PlanFunction,
    Recipe,
    Rows,
    Share,
    Stream,
    Tree,
    masked_mean,
)
from lnl_jax.errors import require
from lnl_jax.functional import losses
from lnl_jax.methods.registry import Needs, register

RowLoss = Callable[[Array, Array, Context], Array]
"""(logits [B, C], labels int[B], context) -> each row's loss, [B]."""

Objective = Callable[[Array, Rows, Memory, Context], tuple[Array, Memory]]
"""(logits [B, C], rows, memory, context) -> the batch's loss, and the entries of the memory that changed."""

WEAK_VIEW = Layout({"all": Stream(("weak",))})


@dataclass(frozen=True)
class GCEConfig:
    """The options of generalized cross-entropy.

    Attributes:
        q: From 0, which is cross-entropy, to 1, which resists noise best but learns slowly.
        ramp: Whether q rises from 0 over the warm-up epochs.
    """

    q: Share = 0.7
    ramp: bool = True


def label_smoothing(section: str, chosen: float | None, classes: int) -> float:
    """Settle a method's label smoothing, ε.

    Args:
        section: The method's name, for the message if ε is too large.
        chosen: The user's ε. The default is Jo-SRC's 0.6, but less below 20 classes: at two classes, 0.6 would turn
            every label around.
        classes: The number of classes.

    Returns:
        An ε under which the label is still the likeliest class.
    """
    smoothing = min(0.6, 0.03 * classes) if chosen is None else chosen
    limit = 1 - 1 / classes
    message = f"{section}.smoothing must be below {limit:.3g}, or the label is not the likeliest class"
    require(smoothing < limit, message)
    return smoothing


def all_rows(labels: Labels, changed: Memory | None = None, *, nets: int = 1) -> Plan:
    """Returns the plan of an epoch in which the stream "all" draws every row, with the `changed` memory."""
    row_count = len(labels.given)
    return Plan(changed or {}, {"all": jnp.ones((nets, row_count), bool)}, jnp.full(nets, row_count))


def plan_all_rows(nets: int) -> PlanFunction:
    """Returns a `Method.plan` that always gives `all_rows`."""
    return lambda key, memory, survey, labels: all_rows(labels, nets=nets)


def on_weak_view(objective: Objective, **fields: Any) -> Method:
    """Make a method of one net, which takes one pass over a weak view of every row.

    Args:
        objective: Computes the loss from that pass's logits.
        **fields: Fields of the `Method` to replace, such as `init`, `plan` or `selections`.

    Returns:
        The method.
    """

    def loss(key: Array, params: Tree, memory: Memory, batch: Batch, context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        value, changed = objective(outputs.logits, rows, memory, context)
        return value, Aux((outputs.stats,), changed, {})

    return Method(WEAK_VIEW, plan_all_rows(1), loss)._replace(**fields)


def supervised(row_loss: RowLoss, *, nets: int = 1) -> Method:
    """Returns a method that minimises the mean `row_loss` on weak views. Each net sees its own order of rows."""

    def objective(logits: Array, rows: Rows, memory: Memory, context: Context) -> tuple[Array, Memory]:
        return masked_mean(row_loss(logits, rows.label, context), rows.valid), {}

    layout = replace(WEAK_VIEW, nets=nets, turns=True)
    return on_weak_view(objective, layout=layout, plan=plan_all_rows(nets))


def gce_loss(config: GCEConfig, budget: Budget) -> RowLoss:
    """Returns generalized cross-entropy as a `RowLoss`.

    Its gradient scales with p_y^q, which at 100 classes starts near 0.04. The ramp on q lets a fresh head fit.
    """

    def row_loss(logits: Array, labels: Array, context: Context) -> Array:
        ramp = jnp.minimum(context.epoch / budget.warmup, 1) if config.ramp else 1
        return losses.generalized_cross_entropy(logits, labels, config.q * ramp)

    return row_loss


def plain_loss(logits: Array, labels: Array, context: Context) -> Array:
    """Cross-entropy as a `RowLoss`: from logits, [B, C], and labels, int[B], to losses, [B]."""
    return losses.cross_entropy(logits, labels)


def after_warmup(budget: Budget, warmup: Method, main: Method) -> Recipe:
    """Returns the usual two phases: `warmup` for the budget's warm-up epochs, and `main` for the rest."""
    return Phase("warm-up", warmup, budget.warmup), Phase("main", main, budget.epochs - budget.warmup)


def ce(budget: Budget) -> Recipe:
    """Returns the recipe of plain cross-entropy, which trusts every label."""
    return (Phase("main", supervised(plain_loss), budget.epochs),)


def gce(budget: Budget, config: GCEConfig = GCEConfig()) -> Recipe:
    """Returns the recipe of generalized cross-entropy (Zhang and Sabuncu 2018)."""
    return (Phase("main", supervised(gce_loss(config, budget)), budget.epochs),)


register("ce", lambda budget, options: ce(budget), needs=Needs())
register("gce", lambda budget, options: gce(budget, options.gce), options=GCEConfig)
