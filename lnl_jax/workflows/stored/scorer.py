"""The name under which each of a scorer's arrays is stored. The names are part of the format; the classes are not."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from lnl_jax.posterior.features import Lift, chunks
from lnl_jax.posterior.novelty import Novelty
from lnl_jax.posterior.scorer import Scorer, cluster_log_odds
from lnl_jax.workflows.model import NoClassScore
from lnl_jax.workflows.stored.schema import Tensors


def _lift(tensors: Tensors) -> Lift:
    return Lift(tensors["lift/centre"], tensors["lift/radius"])


def _novelty(tensors: Tensors) -> Novelty:
    return Novelty(tensors["novelty/centres"], tensors["novelty/usual"], tensors["novelty/spread"])


class ThreeWayScorer(NamedTuple):
    """The chance of no class in the models of formats 1 to 3, which must predict as they did.

    A row is of no class if it lies in a cluster of such rows, or past a fence, or is strange by its energy.
    """

    lift: Lift
    tensors: Tensors

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """float[N], the chance of no class of each row of `embeddings`, [N, D]."""
        return np.concatenate([self._of_few(embeddings[chunk]) for chunk in chunks(len(embeddings))])

    def _of_few(self, embeddings: np.ndarray) -> np.ndarray:
        stored = self.tensors
        classes = len(stored["novelty/centres"])
        lifted = self.lift(embeddings)
        logits = lifted @ stored["weights"] + stored["biases"]
        novelty = _novelty(stored)(lifted if stored["novelty/is_lifted"] else embeddings)
        log_odds = cluster_log_odds(logits + stored["offsets"], classes)
        energy = -logsumexp(logits[:, :classes] - stored["strangeness/usual"], 1)

        clustered = expit(stored["calibration/unknown_slope"] * log_odds + stored["calibration/unknown_shift"])
        far = expit(stored["calibration/far_log_odds"]) * expit(4 * (novelty - stored["calibration/fence"]))
        strange = expit(np.c_[energy, novelty] @ stored["strangeness/weights"] + stored["strangeness/bias"])
        return 1 - (1 - clustered) * (1 - far) * (1 - strange)


def to_tensors(scorer: NoClassScore) -> Tensors:
    """The scorer's arrays by their stored names."""
    if isinstance(scorer, ThreeWayScorer):
        return scorer.tensors
    assert isinstance(scorer, Scorer)
    return {
        "lift/centre": scorer.lift.centre,
        "lift/radius": scorer.lift.radius,
        "weights": scorer.weights,
        "biases": scorer.biases,
        "novelty/centres": scorer.novelty.centres,
        "novelty/usual": scorer.novelty.usual,
        "novelty/spread": scorer.novelty.spread,
        "slopes": scorer.slopes,
        "shift": scorer.shift,
    }


def from_tensors(tensors: Tensors) -> NoClassScore:
    """The inverse of `to_tensors`."""
    if "slopes" not in tensors:
        earlier = ThreeWayScorer(_lift(tensors), tensors)
        earlier(np.zeros((1, len(earlier.lift.centre))))  # which fails now if an array is missing
        return earlier
    weights, biases = tensors["weights"], tensors["biases"]
    return Scorer(_lift(tensors), weights, biases, _novelty(tensors), tensors["slopes"], tensors["shift"])
