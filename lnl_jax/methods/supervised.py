"""Training on every row as labelled: CE, GCE and the other methods' warm-ups."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from lnl_jax import losses
from lnl_jax.base import (
    Aux,
    Budget,
    Context,
    Labels,
    Layout,
    Memory,
    Method,
    Phase,
    Plan,
    Recipe,
    Rows,
    Stream,
    Sweep,
    Tree,
    masked_mean,
)
from lnl_jax.bounds import Share
from lnl_jax.errors import require

RowLoss = Callable[[Array, Array, Context], Array]


@dataclass(frozen=True)
class GCEConfig:
    q: Share = 0.7
    ramp: bool = True  # raise q from 0 over the warm-up epochs


def label_smoothing(section: str, chosen: float | None, classes: int) -> float:
    """By default 0.6 as in Jo-SRC, but less below 20 classes: at two, 0.6 would turn every label around."""
    smoothing = min(0.6, 0.03 * classes) if chosen is None else chosen
    top = 1 - 1 / classes
    require(smoothing < top, f"{section}.smoothing must be below {top:.3g}, or the label is not the likeliest class")
    return smoothing


def plan_all_rows(nets: int) -> Callable[[Array, Memory, Sweep, Labels], Plan]:
    def plan(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        rows = len(labels.given)
        return Plan({}, {"all": jnp.ones((nets, rows), bool)}, jnp.full(nets, rows))

    return plan


def supervised(row_loss: RowLoss, *, nets: int = 1) -> Method:
    """Minimise `row_loss(logits, labels, context)` on weak views. Each net sees its own order of rows."""

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        return masked_mean(row_loss(outputs.logits, rows.label, context), rows.valid), Aux((outputs.stats,), {}, {})

    return Method(Layout({"all": Stream(("weak",))}, nets=nets, turns=True), plan_all_rows(nets), loss)


def gce_loss(config: GCEConfig, budget: Budget) -> RowLoss:
    """GCE's gradient scales with p_y^q, which at 100 classes starts near 0.04. The ramp lets a fresh head fit."""

    def row_loss(logits: Array, labels: Array, context: Context) -> Array:
        ramp = jnp.minimum(context.epoch / budget.warmup, 1) if config.ramp else 1
        return losses.generalized_cross_entropy(logits, labels, config.q * ramp)

    return row_loss


def plain_loss(logits: Array, labels: Array, context: Context) -> Array:
    return losses.cross_entropy(logits, labels)


def after_warmup(budget: Budget, warmup: Method, main: Method) -> Recipe:
    return Phase("warm-up", warmup, budget.warmup), Phase("main", main, budget.epochs - budget.warmup)


def ce(budget: Budget) -> Recipe:
    return (Phase("main", supervised(plain_loss), budget.epochs),)


def gce(budget: Budget, config: GCEConfig = GCEConfig()) -> Recipe:
    return (Phase("main", supervised(gce_loss(config, budget)), budget.epochs),)
