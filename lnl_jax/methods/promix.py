"""ProMix (Xiao et al. 2023): a small-loss set that confident predictions widen, trained with debiased logits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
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
    NonNegative,
    Outputs,
    Plan,
    Positive,
    Recipe,
    Rows,
    Share,
    Stream,
    Survey,
    Tree,
    masked_mean,
    subkey,
)
from lnl_jax.functional import augment, losses, mixmatch, selection
from lnl_jax.methods.parts.cotraining import NETS, cautious_loss, warm_up_pair
from lnl_jax.methods.parts.division import row_losses
from lnl_jax.methods.parts.linear import apply_linear, linear
from lnl_jax.methods.parts.noise_rate import with_noise_rate
from lnl_jax.methods.parts.row_memory import clean_rows, write_rows
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import all_rows

# The default ρ is interpolated between these. The paper gives those for 20% and 50%.
KEEP_AT_NOISE_RATE = {0.0: 0.9, 0.2: 0.7, 0.5: 0.5, 0.9: 0.1}


@dataclass(frozen=True)
class ProMixConfig:
    """The options of ProMix.

    Attributes:
        keep: ρ. Each class gives its ρN/C smallest losses to the clean set. By default it follows the noise rate.
        threshold: τ, the confidence at which a prediction counts. By default from 0.99 for 10 classes to 0.95 for 100.
        debias: κ, the weight of the class priors in the logits. By default from 0.8 for 10 classes to 0.5 for 100.
        prior_momentum: The share of those priors that is kept in each step.
        ramp: The augmented terms reach their full weight this share of the epochs after warm-up.
        guess_from: From this share of the epochs on, rows that both nets are sure of are relabelled.
        guess_up_to: Relabelling stops once this share of a batch is reliable.
        unreliable_weight: The weight of the other rows' loss, which is reached in twice the time of the ramp.
        unreliable_stays: Whether that loss stays from then on, as in the paper. The official code drops it.
        sharpening: The temperature of those rows' pseudo-labels.
        mixup_alpha: α of mixup's Beta(α, α).
        warmup_entropy: Warm-up minimises cross-entropy minus this much entropy. Use 1 for asymmetric noise.
    """

    keep: Share | None = None
    threshold: Share | None = None
    debias: NonNegative | None = None
    prior_momentum: Share = 0.9999
    ramp: Share = 40 / 600
    guess_from: Share = 350 / 600
    guess_up_to: Share = 0.9
    unreliable_weight: NonNegative = 0.1
    unreliable_stays: bool = False
    sharpening: Positive = 0.5
    mixup_alpha: Positive = 4.0
    warmup_entropy: NonNegative = 0.0


class _Judgement(NamedTuple):
    """What one net makes of a batch."""

    is_clean: Array  # bool[B]: the given label is trusted
    is_reliable: Array  # bool[B]: that, or the net's own guess is
    reliable_shift: Array  # [C]: κ ln π for the reliable rows
    other_shift: Array  # [C]: the same for the other rows


def _by_classes(chosen: float | None, classes: int, for_ten: float, for_hundred: float) -> float:
    if chosen is not None:
        return chosen
    return float(np.interp(np.log10(classes), (1, 2), (for_ten, for_hundred)))


def agreed(probabilities: Array, clean: Array, valid: Array, threshold: float, up_to: float) -> Array:
    """Choose rows to relabel: those on which both nets agree with confidence, the surest first.

    Args:
        probabilities: Both nets' predictions, [2, B, C].
        clean: The rows that are trusted already, and so left out, bool[B].
        valid: bool[B].
        threshold: What both nets' confidence must exceed.
        up_to: The share of the valid rows that the clean and the chosen may make up together.

    Returns:
        bool[B].
    """
    confidence = probabilities.max(2)
    first_class, second_class = probabilities.argmax(2)
    is_candidate = valid & ~clean & (first_class == second_class) & (confidence > threshold).all(0)
    rank = selection.ranks(jnp.where(is_candidate, -confidence.mean(0), jnp.inf))
    places_left = selection.count_of(up_to, valid.sum()) - clean.sum()
    return is_candidate & (rank < places_left)


def _mixtures(key: Array, inputs: Array, targets: Array, is_reliable: Array, alpha: float) -> list[tuple[Array, Array]]:
    """The reliable rows under mixup and under FMix, each with its targets."""
    by_mixup = mixmatch.mixup(subkey(key, "mixup"), inputs, targets, is_reliable, alpha=alpha)

    partner = mixmatch.partners(subkey(key, "partner"), is_reliable)
    mask = augment.fmix_mask(subkey(key, "mask"), inputs.shape[1:])
    share = mask.mean()
    by_fmix = jnp.where(mask, inputs, inputs[partner]), share * targets + (1 - share) * targets[partner]

    stand_ins = mixmatch.stand_ins(is_reliable)
    return [(mixed_inputs[stand_ins], mixed_targets) for mixed_inputs, mixed_targets in (by_mixup, by_fmix)]


def _net_losses(
    key: Array,
    logits_of: Callable[[Array], Array],
    weak: Array,
    rows: Rows,
    judgement: _Judgement,
    ramp: Array,
    config: ProMixConfig,
) -> tuple[Array, Array]:
    """One net's losses on its reliable rows and on the others.

    `logits_of` gives the logits of the main and the auxiliary head, [2, B, C], and `weak` holds those of the weak view.
    """

    def on_reliable_rows(logits: Array, targets: Array) -> Array:
        both_heads = losses.cross_entropy(logits + judgement.reliable_shift, targets[None]).sum(0)
        return masked_mean(both_heads, judgement.is_reliable)

    predicted = jax.lax.stop_gradient(weak[0])
    strong = logits_of(rows.views[1])
    guessed_labels = jnp.argmax(predicted - judgement.reliable_shift, 1)
    targets = jax.nn.one_hot(jnp.where(judgement.is_clean, rows.label, guessed_labels), predicted.shape[1])
    augmented_loss = on_reliable_rows(strong, targets)
    for inputs, mixed_targets in _mixtures(key, rows.views[0], targets, judgement.is_reliable, config.mixup_alpha):
        augmented_loss += on_reliable_rows(logits_of(inputs), mixed_targets)
    reliable_loss = on_reliable_rows(weak, targets) + ramp * augmented_loss

    # Only the auxiliary head learns from pseudo-labels, so their errors do not feed the head that makes them.
    pseudo_labels = jax.nn.softmax((predicted - judgement.other_shift) / config.sharpening)
    on_weak = losses.cross_entropy(weak[1] + judgement.other_shift, pseudo_labels)
    on_strong = losses.cross_entropy(strong[1] + judgement.other_shift, pseudo_labels)
    return reliable_loss, masked_mean(on_weak + ramp * on_strong, rows.valid & ~judgement.is_reliable)


def _judge(probabilities: Array, rows: Rows, memory: Memory, may_guess: Array, config: ProMixConfig) -> _Judgement:
    """Both nets' judgements, stacked, from their predictions on the weak view, [2, B, C]."""
    classes = probabilities.shape[2]
    threshold = _by_classes(config.threshold, classes, 0.99, 0.95)
    is_confirmed = jax.vmap(selection.confident, in_axes=(0, None, None))(probabilities, rows.label, threshold)
    is_clean = rows.valid & (memory["clean"][:, rows.indices] | is_confirmed)

    def guessed(is_clean: Array) -> Array:
        return may_guess & agreed(probabilities, is_clean, rows.valid, threshold, config.guess_up_to)

    shifts = _by_classes(config.debias, classes, 0.8, 0.5) * jnp.log(jnp.maximum(memory["priors"], 1e-12))
    return _Judgement(is_clean, is_clean | jax.vmap(guessed)(is_clean), shifts[:, 0], shifts[:, 1])


def _next_priors(priors: Array, probabilities: Array, is_reliable: Array, valid: Array, momentum: float) -> Array:
    """Move each net's two priors, [2, 2, C], towards its mean predictions on the reliable rows and on the others."""
    groups = jnp.stack([is_reliable, valid & ~is_reliable], 1)
    mean_predictions = jax.vmap(jax.vmap(masked_mean, in_axes=(None, 0)))(probabilities, groups)
    return priors + (1 - momentum) * groups.any(2, keepdims=True) * (mean_predictions - priors)


def _main(budget: Budget, config: ProMixConfig) -> Method:
    def init(labels: Labels) -> Memory:
        priors = jnp.ones((NETS, 2, labels.classes)) / labels.classes
        return {"clean": jnp.ones((NETS, len(labels.given)), bool), "priors": priors}

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        keep: Tree = config.keep
        if keep is None:
            noise_rates, keeps = jnp.array(list(KEEP_AT_NOISE_RATE.items())).T
            keep = jnp.interp(memory["noise_rate"], noise_rates, keeps)
        choose = partial(selection.class_balanced, labels=labels.given, quota=keep * len(labels.given) / labels.classes)
        is_clean = jax.vmap(choose)(row_losses(survey["logits"], labels.given)) | labels.verified
        return all_rows(labels, {"clean": is_clean}, nets=NETS)

    def loss(key: Array, params: Tree, memory: Memory, batch: Batch, context: Context) -> tuple[Array, Aux]:
        def both_heads(net: int, outputs: Outputs) -> Array:
            return jnp.stack([outputs.logits, apply_linear(params[net]["own"], outputs.features)])

        def logits_of(net: int, inputs: Array) -> Array:
            return both_heads(net, context.forward(params, net, inputs))

        rows = batch["all"]
        weak = [context.forward(params, net, rows.views[0]) for net in range(NETS)]
        probabilities = jax.lax.stop_gradient(jax.nn.softmax(jnp.stack([outputs.logits for outputs in weak])))
        judgements = _judge(probabilities, rows, memory, context.epoch >= config.guess_from * budget.epochs, config)

        progress = context.epoch / (budget.warmup + config.ramp * budget.epochs)
        ramp = jnp.minimum(progress, 1)
        other_weight = config.unreliable_weight * jnp.where(progress < 2, progress / 2, config.unreliable_stays)
        losses_by_net = []
        for net in range(NETS):
            net_key = jax.random.fold_in(key, net)
            judgement = _Judgement(*(field[net] for field in judgements))
            weak_logits = both_heads(net, weak[net])
            losses_by_net.append(
                _net_losses(net_key, partial(logits_of, net), weak_logits, rows, judgement, ramp, config)
            )
        reliable_loss, other_loss = jnp.array(losses_by_net).sum(0)

        is_reliable = judgements.is_reliable
        changed = {
            "priors": _next_priors(memory["priors"], probabilities, is_reliable, rows.valid, config.prior_momentum),
            "clean": write_rows(memory["clean"], rows, judgements.is_clean, axis=1),
        }
        relabelled_share = masked_mean((is_reliable & ~judgements.is_clean).mean(0), rows.valid)
        metrics = {"reliable": reliable_loss, "unreliable": other_loss, "relabelled": relabelled_share}
        stats = tuple(outputs.stats for outputs in weak)
        return reliable_loss + other_weight * other_loss, Aux(stats, changed, metrics)

    layout = Layout({"all": Stream(("weak", "randaugment"))}, NETS, sweep=frozenset({"logits"}), own=linear)
    return Method(layout, plan, loss, init, clean_rows)


def promix(budget: Budget, config: ProMixConfig = ProMixConfig(), known_rate: float | None = None) -> Recipe:
    """Returns the recipe of ProMix: two nets train together, each on its own selection.

    Unless `config.keep` is set, it needs the noise rate, which is `known_rate` or else estimated.

    Departures from the official code:

    - The two heads share each mixed batch, which saves a third of the passes.
    - FMix weights the labels by its mask's exact share.
    - Ramps rise with every step, and a prior holds still when its group of rows is empty.
    - In warm-up each net has its own order of rows, and the entropy is that of unclipped logits.
    - BatchNorm statistics are kept from the weak view alone.
    """
    recipe = warm_up_pair(budget, cautious_loss(config.warmup_entropy), _main(budget, config))
    if config.keep is not None:
        return recipe
    return with_noise_rate(recipe, budget, known_rate)


register(
    "promix",
    lambda budget, options: promix(budget, options.promix, options.assumed_noise_rate),
    options=ProMixConfig,
    needs=Needs(noise_rate=True),
)
