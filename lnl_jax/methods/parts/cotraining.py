"""Two nets that take turns at MixMatch on a division of the rows: the core of DivideMix and its descendants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    Aux,
    Budget,
    Context,
    Count,
    Labels,
    Layout,
    Memory,
    Method,
    NonNegative,
    Phase,
    Plan,
    Positive,
    Recipe,
    Rows,
    Share,
    Stream,
    Survey,
    Tree,
    masked_mean,
)
from lnl_jax.functional import losses, mixmatch
from lnl_jax.methods.parts.division import Divider, Rule, row_losses
from lnl_jax.methods.parts.row_memory import clean_rows, pushed
from lnl_jax.methods.supervised import RowLoss, supervised

NETS = 2
LEARNER, PEER = 0, 1  # the nets' slots in `params` during a turn


@dataclass(frozen=True)
class DivideMixConfig:
    """The options of `dividemix`, which its descendants also read.

    Attributes:
        division: "loss" fits a mixture to the losses. "bayes" is our own rule, for classes that are often confused.
        threshold: A row is clean when its clean probability is above this.
        class_floor: Each class keeps at least this multiple of the share that is kept overall.
        least_clean: A clean set is replaced if it is no larger than this share of the rows that the net agrees with.
        loss_window: The mixture is fitted to the mean loss of this many epochs. The authors use 5 at 90% noise.
        sharpening: The temperature that sharpens the targets.
        mixup_alpha: Mixup's share is drawn from Beta(α, α).
        unlabelled_weight: λ_u, the weight of the loss on the noisy rows.
        unlabelled_ramp: The share of the epochs over which that weight rises from 0.
        prior_weight: λ_reg, the weight of the penalty that keeps the mean prediction near the prior.
        prior: That prior. "labels" takes the shares of the given labels, which suits skewed classes.
        warmup_entropy: Warm-up minimises its loss minus this much entropy. The authors use 1 for asymmetric noise.
    """

    division: Rule = "loss"
    threshold: Share = 0.5
    class_floor: Share = 0.0
    least_clean: Share = 0.5
    loss_window: Count = 1
    sharpening: Positive = 0.5
    mixup_alpha: Positive = 4.0
    unlabelled_weight: NonNegative = 25.0
    unlabelled_ramp: Share = 16 / 300
    prior_weight: NonNegative = 1.0
    prior: Literal["uniform", "labels"] = "uniform"
    warmup_entropy: NonNegative = 0.0

    def divider(self, name: str, window: int) -> Divider:
        """Returns a divider with these options, which keeps `window` epochs in `memory[name]`."""
        return Divider(name, window, self.threshold, self.class_floor, self.least_clean, self.division)


class Contrast(NamedTuple):
    """UNICON's addition: training on strong views, with a contrastive loss on those of the noisy rows.

    Attributes:
        weight: λ_c, the weight of that loss.
        temperature: Its temperature.
    """

    weight: float
    temperature: float


class Selector(NamedTuple):
    """How the rows are divided. Row k of each array is for net k.

    Attributes:
        init: Makes the memory that it needs.
        select: (memory, logits [nets, N, C], labels) -> the changed memory, in which "clean" is bool[nets, N], and the
            plan's alerts.
        trust: memory -> the weight of each given label against the net's prediction, [nets, N].
    """

    init: Callable[[Labels], Memory]
    select: Callable[[Memory, Array, Labels], tuple[Memory, dict[str, Array]]]
    trust: Callable[[Memory], Array]


def by_divider(divider: Divider, loss_window: int) -> Selector:
    """Returns a selector that lets `divider` judge each row's mean loss over the last `loss_window` epochs."""
    recent_losses = f"{divider.name}_losses"

    def init(labels: Labels) -> Memory:
        memory = divider.init(NETS, labels)
        if loss_window > 1:
            # The mixture rescales its input, so the zeros of a short history do no harm.
            memory[recent_losses] = jnp.zeros((NETS, loss_window, len(labels.given)))
        return memory

    def select(memory: Memory, logits: Array, labels: Labels) -> tuple[Memory, dict[str, Array]]:
        loss = row_losses(logits, labels.given)
        changed = {}
        if loss_window > 1:
            spread = jnp.maximum(jnp.ptp(loss, 1, keepdims=True), 1e-6)
            scaled_loss = (loss - loss.min(1, keepdims=True)) / spread
            changed[recent_losses] = jax.vmap(pushed)(memory[recent_losses], scaled_loss)
            loss = changed[recent_losses].mean(1)
        division = divider.divide(memory, logits, labels, loss)
        return changed | {divider.name: division.history, "clean": division.clean}, division.alerts

    def newest_clean_probability(memory: Memory) -> Array:
        return memory[divider.name][:, 0]

    return Selector(init, select, newest_clean_probability)


def cautious_loss(entropy_weight: float) -> RowLoss:
    """Returns cross-entropy minus entropy, which keeps a warm-up from growing sure of asymmetric noise."""

    def row_loss(logits: Array, labels: Array, context: Context) -> Array:
        return losses.cross_entropy(logits, labels) - entropy_weight * losses.entropy(logits)

    return row_loss


def _targets(
    params: Tree, clean: Rows, noisy: Rows, trust: Array, context: Context, sharpening: float
) -> tuple[Array, Tree]:
    """The targets of the four trained views, and this pass's BatchNorm statistics, which suit test inputs best.

    A clean row's label is blended with the learner's prediction. A noisy row gets the mean prediction of both nets.
    """
    params = jax.lax.stop_gradient(params)
    learner = context.forward(params, LEARNER, clean.views[:2] + noisy.views[:2])
    peer = context.forward(params, PEER, noisy.views[:2], train=False)
    by_pool_and_view = jax.nn.softmax(learner.logits).reshape(2, 2, -1, context.classes)
    learner_on_clean, learner_on_noisy = by_pool_and_view.mean(1)
    peer_on_noisy = jax.nn.softmax(peer.logits).reshape(2, -1, context.classes).mean(0)
    refined = mixmatch.refine(clean.label, trust, learner_on_clean)
    guessed = (learner_on_noisy + peer_on_noisy) / 2
    targets = jnp.concatenate([refined, refined, guessed, guessed])
    return mixmatch.sharpen(targets, sharpening), learner.stats


def _contrastive_loss(params: Tree, rows: Rows, context: Context, temperature: float) -> Array:
    embeddings = context.forward(params, LEARNER, rows.views[-2:]).embedding
    assert embeddings is not None
    first_view, second_view = jnp.split(embeddings, 2)
    by_row = losses.contrastive(first_view, second_view, rows.valid, temperature=temperature)
    return masked_mean(by_row, rows.valid)


def co_training(
    budget: Budget, config: DivideMixConfig, selector: Selector, contrast: Contrast | None = None, *, long: bool = False
) -> Method:
    """Build the phase that follows warm-up.

        L = L_x + λ_u·L_u + λ_reg·L_reg + λ_c·L_con      (HamBR Eq. 13-17, without its outlier loss)

    Args:
        budget: Says when the ramp of λ_u starts, and how long it is.
        config: The weights, and how targets are made and mixed.
        selector: Divides the rows at the start of each epoch.
        contrast: If given, the nets train on strong views and L_con is added.
        long: An epoch draws as many clean rows as there are rows in all. Otherwise it is one pass over the clean rows.

    Returns:
        A method of two nets that take turns.
    """
    # Targets come from the first two views, and the last two are trained on.
    views = ("weak", "weak", "strong", "strong") if contrast else ("weak", "weak")
    ramp_epochs = max(config.unlabelled_ramp * budget.epochs, 1e-6)

    def init(labels: Labels) -> Memory:
        counts = jnp.bincount(labels.given, length=labels.classes)
        prior = counts if config.prior == "labels" else jnp.ones(labels.classes)
        clean = jnp.ones((NETS, len(labels.given)), bool)
        return selector.init(labels) | {"clean": clean, "prior": prior / prior.sum()}

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        changed, alerts = selector.select(memory, survey["logits"], labels)
        clean = changed["clean"]
        length = jnp.full(NETS, len(labels.given)) if long else clean.sum(1)
        return Plan(changed, {"clean": clean, "noisy": ~clean}, length, alerts)

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        clean, noisy = batch["clean"], batch["noisy"]
        [(_, net)] = context.learners
        trust = selector.trust(memory)[net, clean.indices]
        targets, stats = _targets(params, clean, noisy, trust, context, config.sharpening)

        inputs = jnp.concatenate([*clean.views[-2:], *noisy.views[-2:]])
        valid = jnp.concatenate([clean.valid, clean.valid, noisy.valid, noisy.valid])
        is_labelled = jnp.arange(len(valid)) < 2 * len(clean.valid)
        inputs, targets = mixmatch.mixup(key, inputs, targets, valid, alpha=config.mixup_alpha)
        mixed = context.forward(params, LEARNER, inputs)

        # Averaged over classes, as the authors' code does; the papers print a sum, which makes λ_u C times too strong.
        squared_error = jnp.mean((jax.nn.softmax(mixed.logits) - targets) ** 2, 1)
        terms = {
            "labelled": masked_mean(losses.cross_entropy(mixed.logits, targets), valid & is_labelled),
            "unlabelled": masked_mean(squared_error, valid & ~is_labelled),
            "prior": mixmatch.prior_penalty(mixed.logits, memory["prior"], valid),
        }
        ramp = jnp.clip((context.epoch - budget.warmup) / ramp_epochs, 0, 1)
        total = terms["labelled"] + ramp * config.unlabelled_weight * terms["unlabelled"]
        total += config.prior_weight * terms["prior"]
        if contrast:
            terms["contrastive"] = _contrastive_loss(params, noisy, context, contrast.temperature)
            total += contrast.weight * terms["contrastive"]
        return total, Aux((stats,), {}, terms, embedded=(clean, mixed.embedding))

    streams = {"clean": Stream(views, 0.5), "noisy": Stream(views, 0.5)}
    layout = Layout(streams, NETS, turns=True, embedding=bool(contrast), sweep=frozenset({"logits"}))
    return Method(layout, plan, loss, init, clean_rows)


def warm_up_pair(budget: Budget, warmup_loss: RowLoss, main: Method, name: str = "main") -> Recipe:
    """Returns a warm-up of both nets on all rows with `warmup_loss`, and then `main` as a phase called `name`."""
    warmup = Phase("warm-up", supervised(warmup_loss, nets=NETS), budget.warmup)
    return warmup, Phase(name, main, budget.epochs - budget.warmup)
