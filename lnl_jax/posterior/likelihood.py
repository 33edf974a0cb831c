"""How labels come about, as a model whose few numbers are fitted so that the given labels are likeliest.

A row's content gives the chance of each true class, and of none. Its label is then the true class, or a slip that
follows the noise matrix, or a class that the row resembles. A row of no class takes a label at random.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.optimize import Bounds, minimize

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.evidence import UNVERIFIED, Evidence
from lnl_jax.posterior.features import chunks

CELLS = 500_000  # rows times classes, to fit on and to score in one call


class Parameters(NamedTuple):
    """What is fitted.

    Attributes:
        weights: [K], how far each opinion is trusted.
        biases: [C], each class's log-odds beyond its share of the labels.
        slip_shift: Is added to the noise matrix's log-odds of a slip.
        lookalike_log_odds: That a label is a class which the row resembles.
        unknown_slopes: [2], the weights of the two signs of no class.
        unknown_shift: Is added to their sum, which gives the log-odds of no class.
    """

    weights: Any
    biases: Any
    slip_shift: Any
    lookalike_log_odds: Any
    unknown_slopes: Any
    unknown_shift: Any


# Gaussian priors. They matter only where few rows speak.
PRIOR_MEAN = Parameters(0.0, 0.0, 0.0, -4.0, 2.0, -3.0)
PRIOR_SPREAD = Parameters(3.0, 0.5, 1.0, 2.0, 4.0, 3.0)
LOWEST = Parameters(0.0, -8.0, -8.0, -12.0, np.array([0.5, 0.0]), -30.0)
HIGHEST = Parameters(30.0, 8.0, 2.0, 0.0, 12.0, 12.0)
# Steps that change the likelihood about equally, without which the search stops short.
STEP = Parameters(1.0, 3.0, 4.0, 4.0, 8.0, 8.0)


class Opinions(NamedTuple):
    """What the heads say of N rows that they did not train on.

    Attributes:
        log_odds: K opinions on the classes, each float32[N, C].
        signs: float32[N, 2], the signs of no class that `scorer` describes.
    """

    log_odds: tuple[Any, ...]
    signs: Any

    def take(self, rows: np.ndarray) -> "Opinions":
        """The opinions on the row numbers `rows`."""
        return jax.tree.map(lambda values: values[rows], self)


class Noise(NamedTuple):
    """The noise matrix of the slips, P(label | true class) as [C, C], and each class's share of the labels, [C]."""

    matrix: Any
    label_shares: Any


class Weighed(NamedTuple):
    """What the model concludes on N rows.

    Attributes:
        predictions: float32[N, C], the chance of each class by content alone, supposing that the row has one.
        no_class: float32[N], the chance of no class by content alone.
        truth: float32[N, C + 1], the chance of each class, and last of none, by content and label together.
        lookalikes: float32[N, C], the part of `truth` in which the label is a look-alike.
    """

    predictions: Any
    no_class: Any
    truth: Any
    lookalikes: Any


def first_guess(opinions: int, classes: int) -> Parameters:
    """Where the search starts. It supposes some rows of no class, since from none it would not find them."""
    return Parameters(np.full(opinions, 1 / opinions), np.zeros(classes), 0.0, -3.0, np.array([2.0, 0.5]), 0.0)


def _resembling(log_chances: Array, is_label: Array) -> Array:
    """[B, C]: for each true class, the chance that a look-alike label is the given one."""
    pull = jnp.exp(CONSTANTS.resemblance * jnp.maximum(log_chances, -14))
    # The other classes' pull, summed so that the top class's cannot swallow it in rounding.
    is_top = jax.nn.one_hot(log_chances.argmax(1), log_chances.shape[1], dtype=bool)
    below_top = jnp.where(is_top, 0, pull).sum(1, keepdims=True)
    others = jnp.where(is_top, below_top, below_top + pull.max(1, keepdims=True) - pull)
    return (1 - is_label) * (pull * is_label).sum(1, keepdims=True) / others


def _joint(parameters: Parameters, opinions: Opinions, labels: Array, noise: Noise) -> Weighed:
    """As `weigh`, but `truth` and `lookalikes` are not yet divided by the chance of the given label."""
    blend = sum(weight * scores for weight, scores in zip(parameters.weights, opinions.log_odds, strict=True))
    log_chances = jax.nn.log_softmax(blend + jnp.log(noise.label_shares) + parameters.biases)
    predictions = jnp.exp(log_chances)
    no_class = jax.nn.sigmoid(jnp.sum(opinions.signs * parameters.unknown_slopes, 1) + parameters.unknown_shift)
    is_label = jax.nn.one_hot(labels, len(noise.matrix))

    odds = noise.matrix * jnp.where(jnp.eye(len(noise.matrix)), 1, jnp.exp(parameters.slip_shift))
    matrix = odds / odds.sum(1, keepdims=True)
    lookalike_rate = jax.nn.sigmoid(parameters.lookalike_log_odds)
    in_class = (1 - no_class[:, None]) * predictions
    kept_or_slipped = in_class * (1 - lookalike_rate) * matrix.T[labels]
    lookalikes = in_class * lookalike_rate * _resembling(log_chances, is_label)
    truth = jnp.column_stack([kept_or_slipped + lookalikes, no_class * noise.label_shares[labels]])
    return Weighed(predictions, no_class, truth + 1e-20, lookalikes)


@jax.jit
@jax.value_and_grad
def _misfit(
    parameters: Parameters, opinions: Opinions, labels: Array, verified: Array, counts: Array, noise: Noise
) -> Array:
    """The negative log posterior for each row. `counts` is 1 for a row, and 0 for padding."""
    joint = _joint(parameters, opinions, labels, noise)
    # An even chance of no class for every row explains the labels as well as slips do. In truth a row is in or out,
    # and usually in. So a vague chance has a cost.
    vagueness = joint.no_class * (1.5 - joint.no_class)
    chance_of_label = joint.truth.sum(1)
    # Of a decided row, the true class is seen too, unless the person slipped. NO_CLASS picks the last column.
    as_decided = (
        joint.truth[jnp.arange(len(labels)), verified] + CONSTANTS.slip_chance / len(noise.matrix) * chance_of_label
    )
    chance_of_seen = jnp.where(verified == UNVERIFIED, chance_of_label, as_decided)
    surprise = jnp.sum(counts * (CONSTANTS.vagueness_cost * vagueness - jnp.log(chance_of_seen)))
    strains = zip(parameters, PRIOR_MEAN, PRIOR_SPREAD, strict=True)
    prior = sum(jnp.sum(((value - mean) / spread) ** 2) / 2 for value, mean, spread in strains)
    return (surprise + prior) / counts.sum()


@jax.jit
def _weigh(parameters: Parameters, opinions: Opinions, labels: Array, noise: Noise) -> Weighed:
    joint = _joint(parameters, opinions, labels, noise)
    chance_of_label = joint.truth.sum(1, keepdims=True)
    return joint._replace(truth=joint.truth / chance_of_label, lookalikes=joint.lookalikes / chance_of_label)


def rows_at_once(rows: int, classes: int) -> int:
    """How many rows go into one call. Small sets are padded to a power of two, so that they share compiled code."""
    return int(min(np.clip(CELLS // classes, 4000, 25_000), 2 ** np.ceil(np.log2(rows))))


def _single(tree: Any) -> Any:
    return jax.tree.map(lambda value: np.asarray(value, np.float32), tree)


def fit(start: Parameters, opinions: Opinions, evidence: Evidence, noise: Noise, *, is_last: bool) -> Parameters:
    """The parameters under which the given labels are likeliest.

    Args:
        start: Where the search starts.
        opinions: The heads' held-out scores.
        evidence: Its labels and a person's decisions are what must be explained.
        noise: The noise matrix, which is held.
        is_last: No later fit goes on from this one, so it must converge. Small problems can afford that throughout.
    """
    count, classes = len(evidence.labels), evidence.classes
    evaluations = 60 if count * classes < CELLS else 25 if is_last else 12
    size = rows_at_once(count, classes)
    rows = np.random.default_rng(0).permutation(count)
    padded = np.resize(rows, size)
    counts = (np.arange(size) < len(rows)).astype(np.float32)
    seen = evidence.labels[padded], evidence.verified[padded].astype(np.int32)
    arguments = jax.device_put((opinions.take(padded), *seen, counts, _single(noise)))
    shapes = [np.shape(value) for value in start]
    ends = np.cumsum([np.size(value) for value in start])[:-1]

    def flat(parameters: Parameters) -> np.ndarray:
        return np.concatenate([np.broadcast_to(*pair).ravel() for pair in zip(parameters, shapes, strict=True)])

    def unflat(values: np.ndarray) -> Parameters:
        return _single(Parameters(*map(np.reshape, np.split(values, ends), shapes)))

    step = flat(STEP)

    def misfit(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = jax.device_get(_misfit(unflat(steps * step), *arguments))
        return float(value), flat(gradient) * step

    bounds = Bounds(flat(LOWEST) / step, flat(HIGHEST) / step)
    options = {"maxfun": evaluations, "ftol": 1e-7}
    found = minimize(misfit, flat(start) / step, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return unflat(found.x * step)


def weigh(parameters: Parameters, opinions: Opinions, labels: np.ndarray, noise: Noise) -> Weighed:
    """Apply Bayes' rule to all rows of `opinions`. Those past the int32[N] `labels` get a `truth` without meaning."""
    count, classes = len(opinions.signs), len(noise.matrix)
    labels = np.pad(labels, (0, count - len(labels)))
    size = rows_at_once(count, classes)
    shapes = (count, classes), (count,), (count, classes + 1), (count, classes)
    whole = Weighed(*(np.empty(shape, np.float32) for shape in shapes))
    for chunk in chunks(count, size):
        rows = np.arange(count)[chunk]
        padded = np.resize(rows, size)
        parts = _weigh(parameters, opinions.take(padded), labels[padded], _single(noise))
        for values, part in zip(whole, parts, strict=True):
            values[chunk] = np.asarray(part)[: len(rows)]
    return whole


def compile_ahead(rows: int, opinion_count: int, classes: int) -> None:
    """Compile for these sizes. That takes a fifth of an audit but only one core, so a spare thread can do it."""
    size = rows_at_once(rows, classes)
    blank = np.zeros(size, np.float32)
    labels = blank.astype(np.int32)
    opinions = Opinions((np.zeros((size, classes), np.float32),) * opinion_count, np.zeros((size, 2), np.float32))
    parameters, noise = _single((first_guess(opinion_count, classes), Noise(np.eye(classes), np.ones(classes))))
    _misfit.lower(parameters, opinions, labels, labels, blank, noise).compile()
    _weigh.lower(parameters, opinions, labels, noise).compile()
