"""RSS-MGM: robust sample selection (RSS) and a margin-guided (MGM) split of the other rows, within each batch."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    Aux,
    Budget,
    Context,
    Labels,
    Layout,
    Memory,
    Method,
    NonNegative,
    Plan,
    Positive,
    Recipe,
    Rows,
    Share,
    Stream,
    Survey,
    Tree,
    masked_mean,
    revise,
    watch,
)
from lnl_jax.functional import losses, mixmatch, selection
from lnl_jax.methods.parts.noise_rate import estimate_noise_rate
from lnl_jax.methods.parts.row_memory import KEPT_CHANGED_OR_OPEN, write_rows
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import after_warmup, all_rows, label_smoothing, supervised

# How long τ_s takes to rise. It must outpace the net's memorising of wrong labels, but not its learning of right ones.
# Both take passes over the rows, however long the run is, and far more of them if the features must be learned too.
RAMP_ON_READY_FEATURES = 30
SHORTEST_RAMP_FROM_SCRATCH = 100

NEARLY_EMPTY = "rss_mgm's clean set is nearly empty; lower rss_mgm.js_threshold or raise rss_mgm.js_ramp_epochs"
NEARLY_FULL = (
    "rss_mgm's clean set holds nearly every row, though the net contradicts most labels. If they are wrong it will "
    "memorise them; train for longer or lower rss_mgm.js_ramp_epochs"
)


@dataclass(frozen=True)
class RSSMGMConfig:
    """The options of `rss_mgm`. The defaults read the paper's gaps in the light of Jo-SRC, which it builds on.

    Attributes:
        smoothing: ε of Eq. 20. By default 0.6, or 0.03 for each class if there are fewer than 20.
        js_threshold: τ_s at the end of warm-up.
        final_js_threshold: τ_s then rises to this, as in Jo-SRC. None keeps it constant, as in the paper.
        js_ramp_epochs: How long that takes. By default 30 epochs on embeddings or a pretrained net, and from scratch
            the rest of the run but at least 100. A shorter run ends part of the way up. 0 means the rest of the run.
        clean_floor: Whatever τ_s is, each class keeps this multiple of the estimated share of right labels.
        confidence_threshold: τ_h.
        smooth_confidence: τ_h is smoothed as the labels are. As printed, a net that aims at 1 - ε never reaches it.
        margin_threshold: τ_p.
        sharpening: The temperature of Eq. 21.
        relabel_weight: λ₁. The ablation "without SSL" sets it to 0.
        consistency_weight: λ₂.
        consistency_on_open: Whether the consistency loss covers the open set too, as Eq. 25 has it.
        rss: False drops the confidence test.
        mgm: False relabels every row that is not clean.
        view_margin: M_v. False leaves the open set empty.
        prediction_margin: M_p. False relabels every row that is neither clean nor open.
        js_label: The form of the label in Eq. 3.
        margin_of: Whose lead is the margin. The paper's prose has the top class, and Eq. 14 the given label.
        margin_on: The scores in which that lead is measured.
        clean_entropy: The weight of the entropy in Eq. 23, which prints -1.
        relabel_entropy: The weight of the entropy in Eq. 24, which prints a λ that the paper never gives.
        divide_by: What divides each sum of losses. The paper prints plain sums, which "batch" only rescales.
    """

    smoothing: Share | None = None
    js_threshold: Share = 0.75
    final_js_threshold: Share | None = 0.95
    js_ramp_epochs: NonNegative | None = None
    clean_floor: NonNegative = 1.0
    confidence_threshold: Share = 0.9
    smooth_confidence: bool = True
    margin_threshold: float = 0.9
    sharpening: Positive = 0.5
    relabel_weight: NonNegative = 0.05
    consistency_weight: NonNegative = 0.05
    consistency_on_open: bool = True
    rss: bool = True
    mgm: bool = True
    view_margin: bool = True
    prediction_margin: bool = True
    js_label: Literal["smoothed", "one_hot"] = "smoothed"
    margin_of: Literal["top_class", "given_label"] = "top_class"
    margin_on: Literal["logits", "probabilities"] = "logits"
    clean_entropy: float = 0.0
    relabel_entropy: float = 0.0
    divide_by: Literal["batch", "subset"] = "batch"

    def smoothing_for(self, classes: int) -> float:
        """Returns ε for this many classes."""
        return label_smoothing("rss_mgm", self.smoothing, classes)

    def ramp_epochs(self, budget: Budget) -> float:
        """Returns how many epochs τ_s takes to rise in a run of this budget."""
        rest_of_run = budget.epochs - budget.warmup
        if self.js_ramp_epochs is not None:
            return self.js_ramp_epochs or rest_of_run
        return max(rest_of_run, SHORTEST_RAMP_FROM_SCRATCH) if budget.from_scratch else RAMP_ON_READY_FEATURES


@dataclass(frozen=True)
class AsPrintedConfig:
    """The options of `rss_mgm_as_printed`, which otherwise reads those of `rss_mgm`.

    Attributes:
        constant_threshold: As printed. False lets τ_s rise as that of `rss_mgm` does, above the same floor.
        divide_by: As for `rss_mgm`. The paper prints sums.
    """

    constant_threshold: bool = True
    divide_by: Literal["batch", "subset"] = "batch"


class Split(NamedTuple):
    """Disjoint masks over a batch, each bool[B]. Rows in none of them are the paper's "rest".

    Attributes:
        clean: Rows that train on their given label.
        relabel: Rows that train on the net's own prediction; the paper's D_high.
        open: Rows taken to be of no class; the paper's D_OOD.
    """

    clean: Array
    relabel: Array
    open: Array


def _is_confident(weak: Array, labels: Array, config: RSSMGMConfig) -> Array:
    """p_y > τ_h (Eq. 8)."""
    classes = weak.shape[1]
    smoothing = config.smoothing_for(classes) if config.smooth_confidence else 0.0
    # What a net says of a label that is right with the chance τ_h, once it has learned to smooth.
    sure = config.confidence_threshold
    threshold = sure * (1 - smoothing) + (1 - sure) * smoothing / (classes - 1)
    return selection.confident(jax.nn.softmax(weak), labels, threshold)


def _clean_rows(weak: Array, labels: Array, config: RSSMGMConfig, progress: Array | float) -> Array:
    """Robust sample selection (Eq. 3-10)."""
    classes = weak.shape[1]
    probabilities = jax.nn.softmax(weak)
    smoothing = config.smoothing_for(classes) if config.js_label == "smoothed" else 0.0
    label_distribution = losses.smooth_labels(labels, classes, smoothing)
    final_threshold = config.js_threshold if config.final_js_threshold is None else config.final_js_threshold
    threshold = config.js_threshold + progress * (final_threshold - config.js_threshold)
    is_clean = selection.js_clean(probabilities, label_distribution, threshold)
    if config.rss:
        is_clean |= _is_confident(weak, labels, config)
    return is_clean


def _has_large_margin(weak: Array, strong: Array, labels: Array, config: RSSMGMConfig) -> Array:
    """M_p > τ_p (Eq. 14-18)."""
    if config.margin_on == "probabilities":
        weak = jax.nn.softmax(weak)
        strong = jax.nn.softmax(strong)
    leader = labels if config.margin_of == "given_label" else None
    return selection.large_margin(weak, strong, config.margin_threshold, leader)


def split(
    weak: Array, strong: Array, labels: Array, config: RSSMGMConfig = RSSMGMConfig(), progress: Array | float = 0.0
) -> Split:
    """Sort a batch's rows by the net's outputs on two views of each (Eq. 3-19).

    With p the prediction on the weak view, y the label and ỹ its smoothed form:

        clean:    1 - JS(p, ỹ) > τ_s, or p_y > τ_h
        open:     not clean, and the views predict different classes
        relabel:  neither, and the top logit leads the next by more than τ_p, on average over the views

    Args:
        weak: Logits of the weak views, [B, C].
        strong: Logits of the strong views, [B, C].
        labels: The given labels, int[B].
        config: The thresholds, and which tests to apply.
        progress: How far τ_s has risen, from 0 to 1.

    Returns:
        The three masks.

    Examples:
        Every label is 0. The net agrees on the first row, is sure of class 1 on the second, and wavers on the third.

        >>> weak = jnp.array([[3.0, 0, 0], [0, 3, 0], [0, 3, 0]])
        >>> strong = jnp.array([[3.0, 0, 0], [0, 3, 0], [0, 0, 3]])
        >>> [mask.tolist() for mask in split(weak, strong, jnp.zeros(3, int))]
        [[True, False, False], [False, True, False], [False, False, True]]
    """
    is_clean = _clean_rows(weak, labels, config, progress)
    is_open = jnp.zeros_like(is_clean)
    if config.mgm and config.view_margin:
        is_open = ~is_clean & selection.views_disagree(weak, strong)
    is_relabelled = ~is_clean & ~is_open
    if config.mgm and config.prediction_margin:
        is_relabelled &= _has_large_margin(weak, strong, labels, config)
    return Split(is_clean, is_relabelled, is_open)


def loss_terms(
    weak: Array, strong: Array, labels: Array, subsets: Split, valid: Array, config: RSSMGMConfig = RSSMGMConfig()
) -> dict[str, Array]:
    """Compute the three losses of a batch (Eq. 20-25).

    With p and p′ the predictions on the two views, m their mean and ỹ the smoothed label:

        labelled:     L_c    = Σ over clean rows of CE(ỹ, p) / B
        relabelled:   L_n    = Σ over relabelled rows of CE(sharpen(m), m) / B
        consistency:  L_cons = Σ over all rows of (KL(p‖p′) + KL(p′‖p)) / 2B

    Args:
        weak: Logits of the weak views, [B, C].
        strong: Logits of the strong views, [B, C].
        labels: The given labels, int[B].
        subsets: From `split`.
        valid: bool[B], False for rows that only fill the batch.
        config: The smoothing, the sharpening and the entropy terms.

    Returns:
        The three scalars, under the names above.

    Examples:
        One clean row of two, with an even prediction between two classes, gives (ln 2) / 2.

        >>> logits = jnp.zeros((2, 2))
        >>> subsets = Split(jnp.array([True, False]), jnp.zeros(2, bool), jnp.zeros(2, bool))
        >>> terms = loss_terms(logits, logits, jnp.zeros(2, int), subsets, jnp.ones(2, bool))
        >>> {name: round(float(value), 3) for name, value in terms.items()}
        {'labelled': 0.347, 'relabelled': 0.0, 'consistency': 0.0}
    """

    def mean_over(subset: Array, row_losses: Array) -> Array:
        counted = valid if config.divide_by == "batch" else valid & subset
        return masked_mean(row_losses * subset, counted)

    classes = weak.shape[1]
    smoothed_labels = losses.smooth_labels(labels, classes, config.smoothing_for(classes))
    on_label = losses.cross_entropy(weak, smoothed_labels) + config.clean_entropy * losses.entropy(weak)

    log_mean = jnp.logaddexp(jax.nn.log_softmax(weak), jax.nn.log_softmax(strong)) - jnp.log(2)
    pseudo_labels = jax.lax.stop_gradient(mixmatch.sharpen(jnp.exp(log_mean), config.sharpening))
    on_pseudo_label = losses.cross_entropy(log_mean, pseudo_labels) + config.relabel_entropy * losses.entropy(log_mean)

    disagreement = losses.symmetric_kl(weak, strong) / 2
    return {
        "labelled": mean_over(subsets.clean, on_label),
        "relabelled": mean_over(subsets.relabel, on_pseudo_label),
        "consistency": mean_over(~subsets.open | config.consistency_on_open, disagreement),
    }


def _label_probability(logits: Array, labels: Array) -> Array:
    return jnp.exp(-losses.cross_entropy(logits, labels))


def _take_stock(memory: Memory, logits: Array, labels: Labels) -> Memory:
    """What the floor needs from the warmed-up net. A later estimate of the noise would count memorised labels."""
    return {
        "noise_rate": estimate_noise_rate(logits, labels.given),
        "label_probability": _label_probability(logits[0], labels.given),
    }


def _warning(method: Method, *, if_nearly_full: bool) -> Method:
    """`method`, whose plan now also looks at the size of the last epoch's clean set."""

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        clean_share = method.selections(memory)["clean"].mean()
        right_share = 1 - memory["noise_rate"]
        alerts = {NEARLY_EMPTY: clean_share < right_share / 4}
        if if_nearly_full:
            alerts[NEARLY_FULL] = (clean_share > 0.9) & (right_share < 0.5)
        host_plan = method.plan(key, memory, survey, labels)
        return host_plan._replace(alerts={**host_plan.alerts, **alerts})

    return method._replace(plan=plan)


def rss_mgm(budget: Budget, config: RSSMGMConfig = RSSMGMConfig()) -> Recipe:
    """Returns a warm-up on all rows' smoothed labels, and then training on L_c + λ₁·L_n + λ₂·L_cons (Eq. 26).

    The paper's constant τ_s passes every row that the net is unsure of, so a long run memorises wrong labels. Here τ_s
    rises, and a floor under each class's share of clean rows keeps it from emptying the clean set.
    """

    def warmup_loss(logits: Array, labels: Array, context: Context) -> Array:
        smoothed_labels = losses.smooth_labels(labels, context.classes, config.smoothing_for(context.classes))
        return losses.cross_entropy(logits, smoothed_labels)

    def init(labels: Labels) -> Memory:
        config.smoothing_for(labels.classes)  # refuse a bad value before anything is written
        return KEPT_CHANGED_OR_OPEN.init(labels) | {
            "noise_rate": jnp.float32(0),
            "label_probability": jnp.zeros(len(labels.given)),  # at each row's last visit
            "under_floor": jnp.zeros(len(labels.given), bool),
        }

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        floor = config.clean_floor * (1 - memory["noise_rate"])
        likeliest = selection.small_loss_per_class(-memory["label_probability"], labels.given, labels.classes, floor)
        return all_rows(labels, {"under_floor": likeliest})

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views)
        weak, strong = jnp.split(outputs.logits, 2)

        progress = jnp.minimum((context.epoch - budget.warmup) / config.ramp_epochs(budget), 1)
        by_tests = split(jax.lax.stop_gradient(weak), jax.lax.stop_gradient(strong), rows.label, config, progress)
        is_spared = rows.verified | memory["under_floor"][rows.indices]
        subsets = Split(by_tests.clean | is_spared, by_tests.relabel & ~is_spared, by_tests.open & ~is_spared)

        terms = loss_terms(weak, strong, rows.label, subsets, rows.valid, config)
        total = terms["labelled"] + config.relabel_weight * terms["relabelled"]
        total += config.consistency_weight * terms["consistency"]

        label_probability = write_rows(memory["label_probability"], rows, _label_probability(weak, rows.label))
        changed = KEPT_CHANGED_OR_OPEN.record(memory, rows, *subsets) | {"label_probability": label_probability}
        confident = masked_mean(_is_confident(weak, rows.label, config), rows.valid)
        return total, Aux((outputs.stats,), changed, terms | {"confident_share": confident})

    layout = Layout({"all": Stream(("weak", "strong"))})
    main = Method(layout, plan, loss, init, KEPT_CHANGED_OR_OPEN.selections)
    recipe = after_warmup(budget, supervised(warmup_loss), main)
    recipe = watch(recipe, budget.warmup, budget.warmup + 1, _take_stock)
    # The first main epoch has no earlier clean set to look at, and a full one is no fault until τ_s has had its time.
    first_check = budget.warmup + 1
    late = max(first_check, min(budget.warmup + round(config.ramp_epochs(budget)), budget.epochs - 1))
    recipe = revise(recipe, first_check, late, partial(_warning, if_nearly_full=False))
    return revise(recipe, late, budget.epochs, partial(_warning, if_nearly_full=True))


def as_printed(
    budget: Budget, config: AsPrintedConfig = AsPrintedConfig(), shared: RSSMGMConfig = RSSMGMConfig()
) -> Recipe:
    """Returns `rss_mgm` with each equation as the paper prints it, and ε = 0.1, which the paper does not give."""
    printed = replace(
        shared, smoothing=0.1, js_label="one_hot", margin_of="given_label", clean_entropy=-1, divide_by=config.divide_by
    )
    printed = replace(printed, smooth_confidence=False)
    if config.constant_threshold:
        printed = replace(printed, final_js_threshold=None, clean_floor=0.0)
    return rss_mgm(budget, printed)


register("rss_mgm", lambda budget, options: rss_mgm(budget, options.rss_mgm), options=RSSMGMConfig)
register(
    "rss_mgm_as_printed",
    lambda budget, options: as_printed(budget, options.rss_mgm_as_printed, options.rss_mgm),
    options=AsPrintedConfig,
    needs=Needs(options_of=("rss_mgm",)),
)
