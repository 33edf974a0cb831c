"""Relabelling rows by their last few predictions: SELFIE, CRSSC and PLC."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax import losses, selection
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
    in_stages,
    masked_mean,
)
from lnl_jax.bounds import Count, Share
from lnl_jax.methods.noise_rate import with_noise_rate
from lnl_jax.methods.row_memory import KEPT_OR_CHANGED, pushed, write_rows
from lnl_jax.methods.supervised import after_warmup, label_smoothing, plan_all_rows

LAYOUT = Layout({"all": Stream(("weak",))})
UNKNOWN = -1


@dataclass(frozen=True)
class SELFIEConfig:
    stages: Count = 3  # so two restarts
    shortest_stage: Count = 10  # in epochs; a small budget gets fewer stages, since each passes on its errors
    window: Count = 15  # q; at most half a stage, but at least 2
    uncertainty: Share = 0.05  # ε, on the entropy of the window over ln C


@dataclass(frozen=True)
class CRSSCConfig:
    smoothing: Share = 0.2
    window: Count = 5  # at most the warm-up


@dataclass(frozen=True)
class PLCConfig:
    window: Count = 5  # at most the warm-up
    threshold: Share = 0.3  # δ at the start
    threshold_step: Share = 0.1
    final_threshold: Share = 0.9
    stalled: Share = 0.001  # δ grows after an epoch that changes less than this share of the labels


def _votes(history: Array, weights: Array, classes: int) -> Array:
    """Each class's total weight, [B, C], in a window of predicted classes, [T, B]."""
    return jnp.sum(jax.nn.one_hot(history, classes) * weights[..., None], 0)


def selfie(budget: Budget, config: SELFIEConfig = SELFIEConfig(), told: float | None = None) -> Recipe:
    """Song et al. 2019: train on small losses and on rows whose predictions have settled, then start again.

    The stages share the budget; the official code gives each a whole one. It also finds the losses in a pass of
    their own, trains on a batch of the chosen rows alone, and rounds their number up, not down.
    """
    stages, every_row = min(config.stages, budget.epochs // config.shortest_stage), plan_all_rows(1)
    budgets = budget.split(stages) if stages > 1 else [budget]
    # One prediction always agrees with itself.
    window = max(2, min(config.window, budgets[0].epochs // 2))

    def init(labels: Labels) -> Memory:
        blank = jnp.full((window, len(labels.given)), UNKNOWN)
        return KEPT_OR_CHANGED.init(labels) | {"predictions": blank, "refurbished": blank[0]}

    def lower_rate(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        rate = jnp.minimum(memory["noise_rate"], jnp.mean(memory["refurbished"] == UNKNOWN))
        return every_row(key, memory, sweep, labels)._replace(memory={"noise_rate": rate})

    def loss(
        key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context, *, warming: bool
    ) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        # A fresh net owes nothing to the last one's predictions.
        history = jnp.where(context.epoch < 1, UNKNOWN, memory["predictions"][:, rows.indices])
        refurbished, chosen = memory["refurbished"][rows.indices], rows.valid
        if not warming:
            shares = _votes(history, jnp.full((window, 1), 1 / window), context.classes)
            settled = jax.scipy.special.entr(shares).sum(1) <= config.uncertainty * jnp.log(context.classes)
            settled &= (history[-1] != UNKNOWN) & ~rows.verified
            refurbished = jnp.where(settled, shares.argmax(1), refurbished)
            each = losses.cross_entropy(outputs.logits, rows.label)
            small = selection.small_loss(each, 1 - memory["noise_rate"], rows.valid)
            chosen &= small | rows.verified | (refurbished != UNKNOWN)
        label = jnp.where(refurbished == UNKNOWN, rows.label, refurbished)
        changed = KEPT_OR_CHANGED.record(memory, rows, chosen & (label == rows.label), label != rows.label) | {
            "predictions": write_rows(memory["predictions"], rows, pushed(history, outputs.logits.argmax(1)), axis=1),
            "refurbished": write_rows(memory["refurbished"], rows, refurbished),
        }
        return masked_mean(losses.cross_entropy(outputs.logits, label), chosen), Aux((outputs.stats,), changed, {})

    warmup = Method(LAYOUT, lower_rate, partial(loss, warming=True), init)
    main = Method(LAYOUT, every_row, partial(loss, warming=False), init, KEPT_OR_CHANGED.selections)
    first, *later = (after_warmup(each, warmup, main) for each in budgets)
    return in_stages(with_noise_rate(first, budgets[0], told), *later)


def crssc(budget: Budget, config: CRSSCConfig = CRSSCConfig()) -> Recipe:
    """Sun et al. 2020, with one net: keep losses below the batch's mean, and relabel other rows that are as certain.

    The official code relabels nothing when all the other rows are that certain, or when there is only one.
    """
    window = min(config.window, budget.warmup)

    def init(labels: Labels) -> Memory:
        label_smoothing("crssc", config.smoothing, labels.classes)  # refuse a bad value before anything is written
        shape = window, len(labels.given)
        return KEPT_OR_CHANGED.init(labels) | {"predictions": jnp.full(shape, UNKNOWN), "confidences": jnp.zeros(shape)}

    def loss(
        key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context, *, warming: bool
    ) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        probabilities = jax.nn.softmax(jax.lax.stop_gradient(outputs.logits))
        newest = {"predictions": probabilities.argmax(1), "confidences": probabilities.max(1)}
        past = {name: memory[name][:, rows.indices] for name in newest}
        changed = {name: write_rows(memory[name], rows, pushed(past[name], newest[name]), axis=1) for name in newest}

        def against(label: Array) -> Array:
            return losses.cross_entropy(outputs.logits, losses.smooth_labels(label, context.classes, config.smoothing))

        each, chosen = against(rows.label), rows.valid
        if not warming:
            clean = rows.verified | (each <= masked_mean(each, rows.valid))
            certainty = probabilities.std(1)
            reused = ~clean & (certainty >= masked_mean(certainty, rows.valid & clean))
            voted = _votes(past["predictions"], past["confidences"], context.classes).argmax(1)
            each, chosen = against(jnp.where(clean, rows.label, voted)), rows.valid & (clean | reused)
            changed |= KEPT_OR_CHANGED.record(memory, rows, clean, reused)
        return masked_mean(each, chosen), Aux((outputs.stats,), changed, {})

    warmup = Method(LAYOUT, plan_all_rows(1), partial(loss, warming=True), init)
    main = warmup._replace(loss=partial(loss, warming=False), selections=KEPT_OR_CHANGED.selections)
    return after_warmup(budget, warmup, main)


def plc(budget: Budget, config: PLCConfig = PLCConfig()) -> Recipe:
    """Zhang et al. 2021: change a label where its mean probability is under δ times the top class's.

    The official code first corrects one epoch after warm-up. The window is kept in half precision here, since it
    holds every class of every row.
    """
    window, every_row = min(config.window, budget.warmup), plan_all_rows(1)

    def init(labels: Labels) -> Memory:
        blank = jnp.zeros((window, len(labels.given), labels.classes), jnp.float16)
        # Steps write to "latest" alone, so that they never copy the window.
        own = {"window": blank, "latest": blank[0], "working": labels.given, "ratio": jnp.float32(config.threshold)}
        return KEPT_OR_CHANGED.init(labels) | own

    def remember(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        changed = {"window": pushed(memory["window"], memory["latest"])}
        return every_row(key, memory, sweep, labels)._replace(memory=changed)

    def correct(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        plan = remember(key, memory, sweep, labels)
        total = plan.memory["window"].sum(0, dtype=jnp.float32)
        own = jnp.take_along_axis(total, memory["working"][:, None], 1)[:, 0]
        change = (own < memory["ratio"] * total.max(1)) & ~labels.verified
        working = jnp.where(change, total.argmax(1), memory["working"])
        grow = (change.mean() < config.stalled) & (memory["ratio"] < config.final_threshold)
        ratio = jnp.where(
            grow, jnp.minimum(memory["ratio"] + config.threshold_step, config.final_threshold), memory["ratio"]
        )
        split = jnp.stack([working == labels.given, working != labels.given])
        return plan._replace(memory=plan.memory | {"working": working, "ratio": ratio, "split": split})

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        each = losses.cross_entropy(outputs.logits, memory["working"][rows.indices])
        changed = {"latest": write_rows(memory["latest"], rows, jax.nn.softmax(outputs.logits))}
        return masked_mean(each, rows.valid), Aux((outputs.stats,), changed, {})

    main = Method(LAYOUT, correct, loss, init, KEPT_OR_CHANGED.selections)
    return after_warmup(budget, Method(LAYOUT, remember, loss, init), main)
