"""From held-out scores to probabilities, with a few numbers fitted so that the given labels are likeliest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.optimize import Bounds, minimize

NO_CLASS = -1
UNVERIFIED = -2

# People err most on ambiguous images, where a wrong label looks like an error of the head. The likelihood is nearly
# flat in the two numbers that say so. Each earns this many nats a row per unit, and so rises until the labels object.
AMBIGUITY_REWARD = 0.015
RESEMBLANCE_REWARD = 0.02  # times the labels' information
UNKNOWN_REWARD = 0.1  # likewise
SHIFT_COST = 0.001  # keeps the rewards from dragging the noise far from the matrix's
VAGUENESS_COST = 0.05
MAX_RESEMBLANCE = 0.12
CELLS = 1_000_000


class Calibration(NamedTuple):
    log_sharpness: float = 0.3  # scales the class logits
    unknown_slope: float = 1.0  # scales the log-odds of no class
    unknown_shift: float = 0.0
    fence: float = 3.2  # the novelty from which a row counts as far from every class
    far_log_odds: float = 4.0  # that a far row belongs to no class
    flip_shift: float = 0.0  # shifts the log-odds of a wrong label
    ambiguity: float = 1.0  # how fast those log-odds grow as the top class's probability falls
    resemblance: float = 0.0  # how much wrong labels favour the classes that the row looks like


LOWEST = Calibration(-1.0, 1.0, -12.0, 2.5, -6.0, -6.0, 0.0, 0.0)
HIGHEST = Calibration(3.0, 12.0, 12.0, 30.0, 6.0, 2.0, 3.0, MAX_RESEMBLANCE)
# By the number of rows. A head that learned from few errs often, and a high ambiguity would blame the labels for it.
MAX_AMBIGUITY = {2000: 1.0, 10_000: HIGHEST.ambiguity}
# Steps that change the likelihood about equally, without which the search stops short.
UNITS = Calibration(1.0, 8.0, 12.0, 4.0, 8.0, 4.0, 8.0, 0.5)


class Scores(NamedTuple):
    logits: Array | np.ndarray  # [N, outputs]: the classes, then clusters of no class
    novelty: Array | np.ndarray  # [N]


class Noise(NamedTuple):
    matrix: np.ndarray  # [C, C]
    label_shares: np.ndarray  # [C]: also how rows of no class are labelled
    offsets: np.ndarray  # [outputs]
    information: float  # the nats by which an embedding predicts its label better than the shares do


def from_looks(numbers: Calibration, scores: Scores, offsets: np.ndarray, classes: int) -> tuple[Array, Array]:
    """What the embedding alone says: P(class | some class), [B, C], and P(no class), [B]."""
    total = scores.logits + offsets
    log_odds = jax.nn.logsumexp(total[:, classes:], 1) - jax.nn.logsumexp(total[:, :classes], 1)
    clustered = jax.nn.sigmoid(numbers.unknown_slope * log_odds + numbers.unknown_shift)
    far = jax.nn.sigmoid(numbers.far_log_odds) * jax.nn.sigmoid(4 * (scores.novelty - numbers.fence))
    known = jax.nn.softmax(jnp.exp(numbers.log_sharpness) * scores.logits[:, :classes] + offsets[:classes])
    return known, 1 - (1 - clustered) * (1 - far)


def _joint(numbers: Calibration, scores: Scores, labels: ArrayLike, noise: Noise) -> tuple[Array, Array, Array]:
    """The results of `from_looks`, and P(true class, given label | embedding) as [B, C + 1]."""
    classes = len(noise.matrix)
    known, unknown = from_looks(numbers, scores, noise.offsets, classes)
    # The odds of label l against the true class c are the matrix's, times gain × (p_l / p_c)^resemblance.
    gain = jnp.exp(numbers.flip_shift + numbers.ambiguity * (0.7 - known.max(1, keepdims=True)))
    pull = jnp.exp(numbers.resemblance * jnp.log(jnp.maximum(known, 1e-6)))
    kept, own = jnp.diag(noise.matrix), jax.nn.one_hot(labels, classes)
    flips = noise.matrix - jnp.diag(kept)
    weights = kept * pull * own + gain * flips.T[labels] * jnp.sum(pull * own, 1, keepdims=True)
    inside = (1 - unknown[:, None]) * known * weights / (kept * pull + gain * (pull @ flips.T))
    return known, unknown, jnp.column_stack([inside, unknown * jnp.asarray(noise.label_shares)[labels]]) + 1e-20


@jax.jit
@jax.value_and_grad
def _misfit(values: Array, scores: Scores, labels: Array, verified: Array, noise: Noise) -> Array:
    numbers, usual = Calibration(*values), Calibration()
    _, unknown, joint = _joint(numbers, scores, labels, noise)
    confirmed = joint[jnp.arange(len(labels)), verified]  # NO_CLASS picks the last column
    likelihood = jnp.log(jnp.where(verified == UNVERIFIED, joint.sum(1), confirmed)).mean()
    # An even chance of no class for all rows explains labels as well as random flips do, and a head that hedges over
    # every class explains a cluster of no class. So a vague chance of no class is charged, and a firm one rewarded.
    firmness = jnp.mean(UNKNOWN_REWARD * noise.information * unknown**2 - VAGUENESS_COST * unknown * (1 - unknown))
    # Weak priors, which matter only where few rows speak. Regularised heads are less sure than they should be.
    prior = (numbers.log_sharpness - 1.5) ** 2 / 2 + numbers.flip_shift**2 / 2 + numbers.unknown_shift**2 / 20
    prior += (numbers.fence - usual.fence) ** 2 + (numbers.far_log_odds - usual.far_log_odds) ** 2 / 8
    leaning = AMBIGUITY_REWARD * numbers.ambiguity + RESEMBLANCE_REWARD * noise.information * numbers.resemblance
    leaning -= SHIFT_COST * numbers.flip_shift**2
    return prior / len(labels) - likelihood - firmness - leaning


def calibrate(
    start: Calibration,
    scores: Scores,
    labels: np.ndarray,
    verified: np.ndarray,
    noise: Noise,
    *,
    rows: int,
    final: bool,
) -> Calibration:
    """Fit to a sample of the set's `rows`.

    Only the `final` fit may use `resemblance`: fed back into the noise matrix, it blames clean labels.
    """
    arrays = jax.device_put((scores, labels, verified, noise))
    units = np.array(UNITS)

    def misfit(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _misfit((steps * units).astype(np.float32), *arrays)
        return float(value), np.asarray(gradient) * units

    # With few wrong labels there is no pattern to see, and the head's own errors would pass for one.
    most = min(MAX_RESEMBLANCE, 2 * noise.label_shares @ (1 - np.diag(noise.matrix))) if final else 0.0
    ambiguity = float(np.interp(rows, list(MAX_AMBIGUITY), list(MAX_AMBIGUITY.values())))
    bounds = Bounds(LOWEST / units, HIGHEST._replace(ambiguity=ambiguity, resemblance=most) / units)
    # A fit goes on from the last one, so only the final one must converge; small problems can afford to throughout.
    options = {"maxfun": 60 if scores.logits.size < CELLS // 2 else 20 if final else 6, "ftol": 3e-6}
    found = minimize(misfit, start / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return Calibration(*(found.x * units).tolist())


def rows_at_once(outputs: int) -> int:
    """How many rows to fit the numbers on, and to score in one call."""
    return int(np.clip(CELLS // outputs, 4000, 25_000))


@jax.jit
def _probabilities(numbers: Calibration, scores: Scores, labels: ArrayLike, noise: Noise) -> tuple[Array, Array]:
    known, _, joint = _joint(numbers, scores, labels, noise)
    return known, joint / joint.sum(1, keepdims=True)


def probabilities(numbers: Calibration, scores: Scores, labels: np.ndarray, noise: Noise) -> list[np.ndarray]:
    """P(class | embedding, some class), [N, C], and the posterior that also weighs the given label, [N, C + 1]."""
    count, classes = len(labels), len(noise.matrix)
    size = min(count, rows_at_once(len(noise.offsets)))
    results = [np.empty((count, width), np.float32) for width in (classes, classes + 1)]
    for start in range(0, count, size):
        rows = slice(min(start, count - size), start + size)  # the last chunk overlaps, to keep one shape
        parts = _probabilities(numbers, Scores(*(each[rows] for each in scores)), labels[rows], noise)
        for whole, part in zip(results, parts, strict=True):
            whole[rows] = part
    return results


def compile_ahead(rows: int, fitted_rows: int, classes: int, outputs: int) -> None:
    """Compile for these sizes. That takes a fifth of an audit but only one core, so a spare thread can do it."""
    noise = Noise(np.eye(classes, dtype="f"), np.ones(classes, "f"), np.ones(outputs, "f"), 0.0)

    def blank(count: int) -> tuple[Scores, np.ndarray]:
        size = min(count, rows_at_once(outputs))
        return Scores(np.zeros((size, outputs), "f"), np.zeros(size, "f")), np.zeros(size, np.int32)

    scores, labels = blank(fitted_rows)
    _misfit.lower(np.ones(len(LOWEST), "f"), scores, labels, labels, noise).compile()
    _probabilities.lower(LOWEST, *blank(rows), noise).compile()
