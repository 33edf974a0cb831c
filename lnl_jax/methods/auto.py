"""Our own recipe: work out each row's true class by cross-fitting, train on that, and let the net improve on it."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import softmax

from lnl_jax import posterior
from lnl_jax.base import (
    Aux,
    Budget,
    Context,
    Count,
    Labels,
    Memory,
    Method,
    NonNegative,
    Phase,
    Plan,
    Positive,
    Recipe,
    Rows,
    Share,
    Survey,
    Tree,
    masked_mean,
)
from lnl_jax.functional import losses, mixmatch
from lnl_jax.methods.parts.row_memory import KEPT_CHANGED_OR_OPEN
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import WEAK_VIEW, GCEConfig, all_rows, gce_loss, plan_all_rows, supervised
from lnl_jax.posterior.evidence import smoothed_shares
from lnl_jax.posterior.features import sum_by
from lnl_jax.posterior.transition import anchor_counts, habits, noise_matrix

HEAVY_NOISE = (0.6, 0.8)  # the estimated shares of wrong labels between which `row_targets` changes its ways
GIVEN_SHARE_IN_HEAVY_NOISE = 0.8  # of the first targets
CONFIRMED_BONUS = 3  # in heavy noise, a row whose label the net confirms weighs this much more than 1
TYPICAL_SHARE = 0.2  # of a class: the rows that the net is surest of, whose labels show the class's habits


@dataclass(frozen=True)
class AutoConfig:
    """The settings under `auto`. To refine is to work the targets out again from the net's own predictions.

    Attributes:
        mixup_alpha: Mixup's Beta parameter, until refining starts.
        sharpening: The temperature at which the posterior becomes the first targets.
        balance: At 0 the net predicts by the classes' own shares, and at 1 as if they were equal.
        refine_from: The share of the epochs after which refining starts. At 1 it never does.
        fewest_to_refine: A set of fewer rows is memorised at once, so its cross-fitted targets stay better.
        least_noise_to_refine: Below this estimated noise rate, refining gains on some sets and loses on others.
        least_habit_to_refine: Refining starts at any noise rate if habits cause this share of the wrong labels. A habit
            is a common slip from one class to one label.
        refine_with_backbone: Whether a net that trains a backbone refines at any noise rate. Its features soon
            outgrow those that the first targets came from.
        follow_habits: Whether the net's predictions revise the noise matrix for classes with a habit, and the anchor
            for their labels. Either class is then a likely source of the label, so counting it again does little harm.
        refining_mixup_alpha: Mixup's Beta parameter while refining.
        refining_sharpness: Multiplies the net's logits, which mixup leaves too flat.
        label_weight: Multiplies the odds of a given label.
        anchor: The share of a refined target that stays the cross-fitted one. A net that has learned its targets by
            heart only counts each label once more, so without this a long run drifts back to the given labels.
    """

    mixup_alpha: Positive = 1.0
    sharpening: Positive = 0.5
    balance: NonNegative = 0.5
    refine_from: Share = 0.1
    fewest_to_refine: Count = 10_000
    least_noise_to_refine: Share = 0.45
    least_habit_to_refine: Share = 1 / 3
    refine_with_backbone: bool = True
    follow_habits: bool = True
    refining_mixup_alpha: Positive = 0.2
    refining_sharpness: Positive = 1.2
    label_weight: Positive = 1.0
    anchor: Share = 0.3


def _subsets(likeliest: np.ndarray, labels: np.ndarray, is_of_no_class: np.ndarray) -> np.ndarray:
    """bool[3, N]: the rows that keep their label, those that change it, and those of no class."""
    is_kept = likeliest == labels
    return np.stack([is_kept & ~is_of_no_class, ~is_kept & ~is_of_no_class, is_of_no_class])


def beliefs(truth: np.ndarray, labels: np.ndarray) -> Memory:
    """The memory that `auto` trains from, given the posterior, [N, C + 1], and the given labels, int[N]."""
    targets = truth[:, :-1]
    likeliest = truth.argmax(1)
    rightly_labelled = targets[np.arange(len(labels)), labels].sum()
    wrong_share = 1 - rightly_labelled / targets.sum() if targets.any() else 0
    return {
        "targets": targets,
        "subsets": _subsets(likeliest, labels, is_of_no_class=likeliest == targets.shape[1]),
        "shares": targets.mean(0),
        "wrong": np.array(wrong_share, np.float32),
    }


def _is_habit(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """bool[C, C]: in the noise `matrix`, the row's class often slips to the column's label."""
    classes = len(matrix)
    return (habits(matrix, smoothed_shares(labels, classes)) > 0) & ~np.eye(classes, dtype=bool)


def noise_model(targets: np.ndarray, labels: np.ndarray) -> Memory:
    """P(label | true class), and the class shares to hold predictions to.

    In heavy noise the posterior starves some classes, so the shares lean on the labels' as far as labels are wrong.
    """
    classes = targets.shape[1]
    label_shares = smoothed_shares(labels, classes)
    matrix = noise_matrix(sum_by(labels, classes, targets).T, label_shares)
    wrong_share = 1 - np.diag(matrix).mean()
    shares = (1 - wrong_share) * targets.mean(0) + wrong_share * label_shares
    return {"noise_matrix": matrix.astype(np.float32), "shares": shares.astype(np.float32)}


def is_worth_refining(matrix: np.ndarray, wrong: float, labels: np.ndarray, config: AutoConfig) -> bool:
    """Whether labels are `wrong` so often, or so much by habit in the noise `matrix`, that the heads fall short."""
    all_slips = len(matrix) - np.trace(matrix)
    by_habit = matrix[_is_habit(matrix, labels)].sum()
    return bool(wrong >= config.least_noise_to_refine or by_habit > config.least_habit_to_refine * all_slips)


def balanced(logits: np.ndarray, shares: np.ndarray, config: AutoConfig) -> np.ndarray:
    """The net's chance of each class, [N, C], held to the classes' `shares`."""
    predicted = softmax(config.refining_sharpness * logits, 1)
    predicted = predicted * (shares / (predicted.mean(0) + 1e-12))
    return predicted / (predicted.sum(1, keepdims=True) + 1e-30)


def following_habits(memory: Memory, predicted: np.ndarray, labels: np.ndarray) -> Memory:
    """The noise matrix and the anchor, revised wherever the rows that are `predicted` most surely show a habit.

    The other classes keep their first estimate, which would drift towards no noise as the net memorises labels.
    """
    counts = anchor_counts(predicted, labels, TYPICAL_SHARE)
    matrix = noise_matrix(counts, smoothed_shares(labels, len(counts))).astype(np.float32)
    is_habit = _is_habit(matrix, labels)
    has_habit = is_habit.sum(1, keepdims=True) > 0
    is_given_by_habit = is_habit.sum(0)[labels, None] > 0
    changes: Memory = {"noise_matrix": np.where(has_habit, matrix, memory["noise_matrix"])}
    changes["shares"] = np.where(has_habit[:, 0], noise_model(memory["targets"], labels)["shares"], memory["shares"])
    if "cross_fitted" in memory:
        changes["cross_fitted"] = np.where(is_given_by_habit, memory["targets"], memory["cross_fitted"])
    return changes


def refined(memory: Memory, predicted: np.ndarray, labels: np.ndarray, config: AutoConfig) -> np.ndarray:
    """New targets, [N, C]: Bayes' rule again, with what the net has `predicted` in place of the heads' predictions.

    Each row keeps its chance of no class.
    """
    is_own_class = np.eye(predicted.shape[1], dtype=np.float32)
    likelihood = memory["noise_matrix"] * (1 + (config.label_weight - 1) * is_own_class)
    joint = predicted * likelihood.T[labels] + 1e-30
    has_class = memory["targets"].sum(1, keepdims=True)
    return joint * (has_class / joint.sum(1, keepdims=True))


def row_targets(believed: Array, labels: Array, wrong: Array, refining: Array, config: AutoConfig) -> Array:
    """What a step trains on, [B, C]. A row's targets sum to its weight, so rows of no class carry none.

    Once most labels are wrong, the posterior errs on whole classes. The net then starts mostly from the given labels,
    whose errors cancel, and later favours the rows that it is sure of and those whose label it confirms.
    """
    has_class = believed.sum(1, keepdims=True)
    given = jax.nn.one_hot(labels, believed.shape[1])
    heaviness = jnp.interp(wrong, jnp.array(HEAVY_NOISE), jnp.arange(2.0))

    given_share = GIVEN_SHARE_IN_HEAVY_NOISE * heaviness
    sharpened = mixmatch.sharpen(believed, config.sharpening)
    first_targets = has_class * ((1 - given_share) * sharpened + given_share * given)

    confirmed = jnp.sum(believed * given, 1, keepdims=True)
    weight = believed.max(1, keepdims=True) * (1 + CONFIRMED_BONUS * confirmed)
    return jnp.where(refining, believed * weight**heaviness, first_targets)


def auto(budget: Budget, config: AutoConfig = AutoConfig(), warmup: GCEConfig = GCEConfig()) -> Recipe:
    """Embeddings and pretrained backbones need no warm-up. A network from scratch first learns a representation."""

    def init(labels: Labels) -> Memory:
        blank = np.zeros((len(labels.given), labels.classes + 1), np.float32)
        memory = beliefs(blank, np.asarray(labels.given))
        memory["noise_matrix"] = np.zeros((labels.classes, labels.classes), np.float32)  # until refining starts
        if config.anchor and len(labels.given) >= config.fewest_to_refine:
            memory["cross_fitted"] = blank[:, :-1]
        return memory

    def judge(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        if memory["shares"].any():  # the caller brought the posterior
            return all_rows(labels)
        given = np.asarray(labels.given)
        verified = np.where(labels.verified, given, posterior.UNVERIFIED)
        evidence = posterior.Evidence(np.asarray(survey["representation"][0]), given, int(labels.classes), verified)
        found = posterior.infer(evidence, seed=int(jax.random.bits(key)))
        return all_rows(labels, beliefs(found.truth, given))

    def refine(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        if len(labels.given) < config.fewest_to_refine:
            return all_rows(labels)
        known = jax.device_get(memory)
        given = np.asarray(labels.given)
        changes = {}
        if not known["noise_matrix"].any():
            changes = noise_model(known["targets"], given)
            outgrows_heads = budget.has_backbone and config.refine_with_backbone
            if not (outgrows_heads or is_worth_refining(changes["noise_matrix"], known["wrong"], given, config)):
                return all_rows(labels)
            if config.anchor:
                changes["cross_fitted"] = known["targets"]
        known |= changes

        predicted = balanced(np.asarray(survey["logits"][0]), known["shares"], config)
        if config.follow_habits:
            changes |= following_habits(known, predicted, given)
            known |= changes
        targets = refined(known, predicted, given, config)
        if config.anchor:
            targets = (1 - config.anchor) * targets + config.anchor * known["cross_fitted"]
        changes["targets"] = np.where(np.asarray(labels.verified)[:, None], known["targets"], targets)
        changes["subsets"] = _subsets(changes["targets"].argmax(1), given, is_of_no_class=known["subsets"][-1])
        return all_rows(labels, changes)

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        refining = memory["noise_matrix"].any()
        targets = row_targets(memory["targets"][rows.indices], rows.label, memory["wrong"], refining, config)
        alpha: Tree = jnp.where(refining, config.refining_mixup_alpha, config.mixup_alpha)
        inputs, targets = mixmatch.mixup(key, rows.views[0], targets, rows.valid, alpha=alpha)
        outputs = context.forward(params, 0, inputs)
        logits = outputs.logits + config.balance * jnp.log(memory["shares"] + 1e-9)
        return masked_mean(losses.cross_entropy(logits, targets), rows.valid), Aux((outputs.stats,), {}, {})

    def selections(memory: Memory) -> dict[str, Array]:
        return dict(zip(KEPT_CHANGED_OR_OPEN.names, memory["subsets"][:, None], strict=True))

    steady = Method(WEAK_VIEW, plan_all_rows(1), loss, init, selections)
    on_host = replace(WEAK_VIEW, host_plan=True)
    judging = steady._replace(layout=replace(on_host, sweep=frozenset({"representation"})), plan=judge)
    refining = steady._replace(layout=replace(on_host, sweep=frozenset({"logits"})), plan=refine)

    warmup_epochs = budget.warmup if budget.from_scratch and budget.epochs > 1 else 0
    main_epochs = budget.epochs - warmup_epochs
    steady_epochs = max(1, round(config.refine_from * main_epochs))
    phases = (
        Phase("warm-up", supervised(gce_loss(warmup, budget)), warmup_epochs),
        Phase("main", judging, 1),
        Phase("main", steady, steady_epochs - 1),
        Phase("main", refining, main_epochs - steady_epochs),
    )
    return tuple(phase for phase in phases if phase.epochs)


register(
    "auto",
    lambda budget, options: auto(budget, options.auto, options.gce),
    options=AutoConfig,
    needs=Needs(options_of=("gce",), posterior=beliefs),
    judges_labels=False,
)
