"""DivideMix (Li et al. 2020) and the first stage of PSSCL (Zhang et al. 2025), which extends it."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax import losses, mixmatch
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
from lnl_jax.bounds import Count, NonNegative, Positive, Share
from lnl_jax.methods.division import Divider
from lnl_jax.methods.supervised import GCEConfig, gce_loss, supervised

NETS = 2


@dataclass(frozen=True)
class DivideMixConfig:
    threshold: Share = 0.5  # on the clean probability
    class_floor: Share = 0.0  # each class keeps at least this multiple of the overall clean share
    sharpening: Positive = 0.5
    mixup_alpha: Positive = 4.0
    unlabelled_weight: NonNegative = 25.0  # λ_u
    unlabelled_ramp: Share = 16 / 300  # of the epochs
    prior_weight: NonNegative = 1.0  # λ_reg
    prior: Literal["uniform", "labels"] = "uniform"  # "labels" suits skewed classes
    warmup_entropy: NonNegative = 0.0  # warm-up minimises CE minus this much entropy; 1 for asymmetric noise


@dataclass(frozen=True)
class PSSCLConfig:
    window: Count = 5  # T_filter
    contrastive_weight: NonNegative = 0.025  # λ_c
    contrastive_temperature: Positive = 0.05


def _targets(
    params: Tree, clean: Rows, noisy: Rows, weight: Array, context: Context, sharpening: float
) -> tuple[Array, Tree]:
    """Refined labels and guesses for the four views, and the statistics of this pass: the closest to test inputs."""
    params = jax.lax.stop_gradient(params)
    own = context.forward(params, 0, jnp.concatenate([*clean.views[:2], *noisy.views[:2]]))
    peer = context.forward(params, 1, jnp.concatenate(noisy.views[:2]), train=False)
    on_clean, on_noisy = jax.nn.softmax(own.logits).reshape(2, 2, -1, context.classes).mean(1)
    guess = (on_noisy + jax.nn.softmax(peer.logits).reshape(2, -1, context.classes).mean(0)) / 2
    refined = mixmatch.refine(clean.label, weight, on_clean)
    return mixmatch.sharpen(jnp.concatenate([refined, refined, guess, guess]), sharpening), own.stats


def _co_training(budget: Budget, config: DivideMixConfig, divider: Divider, extension: PSSCLConfig | None) -> Method:
    # Targets come from the first two views, and the last two are trained on.
    views = ("weak", "weak", "strong", "strong") if extension else ("weak", "weak")

    def init(labels: Labels) -> Memory:
        counts = jnp.bincount(labels.given, length=labels.classes)
        prior = counts if config.prior == "labels" else jnp.ones(labels.classes)
        clean = jnp.ones((NETS, len(labels.given)), bool)
        return divider.init(NETS, labels) | {"clean": clean, "prior": prior / prior.sum()}

    def plan(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        history, clean, alerts = divider.divide(memory, sweep["logits"], labels)
        return Plan({divider.name: history, "clean": clean}, {"clean": clean, "noisy": ~clean}, clean.sum(1), alerts)

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        clean, noisy, [(_, net)] = batch["clean"], batch["noisy"], context.learners
        weight = memory[divider.name][net, 0, clean.indices]
        targets, stats = _targets(params, clean, noisy, weight, context, config.sharpening)
        valid = jnp.concatenate([clean.valid, clean.valid, noisy.valid, noisy.valid])
        labelled = jnp.arange(len(valid)) < 2 * len(clean.valid)
        inputs = jnp.concatenate([*clean.views[-2:], *noisy.views[-2:]])
        inputs, targets = mixmatch.mixup(key, inputs, targets, valid, alpha=config.mixup_alpha)
        logits = context.forward(params, 0, inputs).logits
        terms = {
            "labelled": masked_mean(losses.cross_entropy(logits, targets), valid & labelled),
            # Averaged over classes, as the code does; the papers print a sum, which makes λ_u C times too strong.
            "unlabelled": masked_mean(jnp.mean((jax.nn.softmax(logits) - targets) ** 2, 1), valid & ~labelled),
            "prior": mixmatch.prior_penalty(logits, memory["prior"], valid),
        }
        ramp = jnp.clip((context.epoch - budget.warmup) / max(config.unlabelled_ramp * budget.epochs, 1e-6), 0, 1)
        total = terms["labelled"] + ramp * config.unlabelled_weight * terms["unlabelled"]
        total += config.prior_weight * terms["prior"]
        if extension:
            first, second = jnp.split(context.forward(params, 0, jnp.concatenate(noisy.views[-2:])).embedding, 2)  # type: ignore[arg-type]
            each = losses.contrastive(first, second, noisy.valid, temperature=extension.contrastive_temperature)
            terms["contrastive"] = masked_mean(each, noisy.valid)
            total += extension.contrastive_weight * terms["contrastive"]
        return total, Aux((stats,), {}, terms)

    streams = {"clean": Stream(views, 0.5), "noisy": Stream(views, 0.5)}
    layout = Layout(streams, NETS, turns=True, embedding=bool(extension), sweep=frozenset({"logits"}))
    return Method(layout, plan, loss, init, lambda memory: {"clean": memory["clean"]})


def dividemix(budget: Budget, config: DivideMixConfig = DivideMixConfig()) -> Recipe:
    def warmup_loss(logits: Array, labels: Array, context: Context) -> Array:
        return losses.cross_entropy(logits, labels) - config.warmup_entropy * losses.entropy(logits)

    divider = Divider("division", 1, config.threshold, config.class_floor)
    return (
        Phase("warm-up", supervised(warmup_loss, nets=NETS), budget.warmup),
        Phase("main", _co_training(budget, config, divider, None), budget.epochs - budget.warmup),
    )


def psscl(
    budget: Budget,
    config: PSSCLConfig = PSSCLConfig(),
    host: DivideMixConfig = DivideMixConfig(),
    warmup: GCEConfig = GCEConfig(),
) -> Recipe:
    """DivideMix with a GCE warm-up, consensus over a window, strong views and a contrastive term."""
    divider = Divider("division", config.window, host.threshold, host.class_floor)
    recipe = (
        Phase("warm-up", supervised(gce_loss(warmup, budget), nets=NETS), budget.warmup),
        Phase("main", _co_training(budget, host, divider, config), budget.epochs - budget.warmup),
    )
    return divider.fill_window(recipe, budget)
