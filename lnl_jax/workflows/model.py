"""A fitted classifier in memory, and what it predicts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from scipy.special import softmax

from lnl_jax import encoders
from lnl_jax.data import labels
from lnl_jax.data.dataset import Dataset, LabelType
from lnl_jax.data.options import Form
from lnl_jax.data.source import Inputs
from lnl_jax.encoders import Encoded, Encoder
from lnl_jax.errors import require
from lnl_jax.learners import Blend
from lnl_jax.learners.base import ROWS_AT_ONCE
from lnl_jax.posterior.features import Lift, chunks
from lnl_jax.runtime.loaded import KeepsLoaded
from lnl_jax.workflows.results import as_frame

if TYPE_CHECKING:
    from lnl_jax.encoders.pictures import PictureEncoder
    from lnl_jax.models import Classifier


class NoClassScore(Protocol):
    """Gives each row's chance of belonging to no class, float[N], from the encoder's vectors, [N, D]."""

    @property
    def lift(self) -> Lift:
        """Puts those vectors on the scale that it and the nets read."""

    def __call__(self, embeddings: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Head:
    """Nets that are small MLPs on the frozen encoder's vectors, with `depth` hidden layers of `width` units."""

    width: int
    depth: int


@dataclass(frozen=True)
class Finetuned:
    """Nets that are whole image backbones. They see the central `crop` of each side, as a share of it."""

    crop: float


@dataclass(frozen=True)
class Predictions:
    """One entry for each input row, in input order. An unreadable row has no label, and NaN for its probabilities.

    Attributes:
        id: [N], each row's name.
        label: [N], the likeliest class, even for a row that is probably of none. It has the training labels' type.
        confidence: float[N], the chance that `label` is right, supposing that the row is of some class.
        p_unknown: float[N], a score from 0 to 1 for being of no class.
        probabilities: float32[N, C], of each class, supposing that the row is of some class.
        class_names: The class of each column of `probabilities`.
    """

    id: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    p_unknown: np.ndarray
    probabilities: np.ndarray
    class_names: list[Any]

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns `id`, `label`, `confidence` and `p_unknown`."""
        return as_frame({name: getattr(self, name) for name in ("id", "label", "confidence", "p_unknown")})


@dataclass(frozen=True)
class Model(KeepsLoaded):
    """All that is needed to classify new rows. `lnl_jax.fit` and `lnl_jax.load_model` give one.

    It loads its networks when it is first used, and several threads may use it at once.

    Attributes:
        class_names: The name of each class number.
        label_type: The type in which labels are handed back.
        method: The name of the method that trained it.
        form: The form of the training rows.
        encoder: Turns rows into vectors.
        network: What the nets are.
        nets: Each net's Flax variables. Their logits are averaged. There are none if the blend does better without.
        scorer: Gives the chance of no class, from the encoder's vectors.
        blend: Makes calibrated logits of the nets' and its members'. The models of formats 1 to 3 have none.
    """

    class_names: list[str]
    label_type: LabelType
    method: str
    form: Form
    encoder: Encoder
    network: Head | Finetuned
    nets: list[Any]
    scorer: NoClassScore
    blend: Blend | None = None

    def classifier(self) -> "Classifier":
        """The Flax module that `nets` are the variables of."""
        from lnl_jax.models import Classifier, weights
        from lnl_jax.models.plain import MLP

        if isinstance(self.network, Head):
            return Classifier(MLP(self.network.width, self.network.depth), len(self.class_names))
        return Classifier(weights.architecture(cast("PictureEncoder", self.encoder).folder), len(self.class_names))

    @property
    def crop(self) -> float:
        """The share of each side of their input that the nets see."""
        return self.network.crop if isinstance(self.network, Finetuned) else 1.0

    @cached_property
    def _predicting_encoder(self) -> Encoder:
        return self.encoder.for_predicting() if self.blend else self.encoder

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        """The vectors of new rows."""
        return encode_alike(self._predicting_encoder, data, len(self.scorer.lift.centre), quiet=quiet)

    @cached_property
    def _run_nets(self) -> Callable[[Inputs], np.ndarray]:
        from lnl_jax.workflows import nets

        return nets.load(self.classifier(), self.crop, self.nets)

    def net_logits(self, data: Dataset, encoded: Encoded, rows: np.ndarray) -> np.ndarray:
        """The nets' mean logits, [B, C], on the row numbers `rows`."""
        return self._run_nets(net_inputs(self.network, self.encoder, self.scorer, data, encoded, rows))

    def logits(self, vectors: Any, net_logits: Any | None) -> Any:
        """The model's logits, [B, C], from the encoder's `vectors` and, if it has nets, their logits."""
        return self.blend.logits(vectors, net_logits) if self.blend else net_logits


def net_inputs(
    network: Head | Finetuned, encoder: Encoder, scorer: NoClassScore, data: Dataset, encoded: Encoded, rows: np.ndarray
) -> Inputs:
    """What nets of the kind `network` read of the row numbers `rows`: images, or vectors put on a common scale."""
    if isinstance(network, Head):
        return scorer.lift(encoded.embeddings, rows)
    assert data.pictures is not None
    return cast("PictureEncoder", encoder).squares([data.pictures[row] for row in rows])


def encode_alike(encoder: Encoder, data: Dataset, features: int, *, quiet: bool) -> Encoded:
    """Encode rows for a model whose training rows had vectors of `features` numbers."""
    encoded = encoders.encode(encoder, data, quiet=quiet)
    found = encoded.embeddings.shape[1]
    require(found == features, f"the model takes embeddings of {features} features, but these have {found}")
    return encoded


def class_probabilities(model: Model, data: Dataset, encoded: Encoded) -> np.ndarray:
    """float32[N, C]: the model's probability of each class, with NaN for an unreadable row."""
    rows = encoded.readable
    net_logits = model.net_logits(data, encoded, rows) if model.nets else None
    probabilities = np.full((len(data), len(model.class_names)), np.nan, np.float32)
    for chunk in chunks(len(rows), ROWS_AT_ONCE):
        logits = model.logits(encoded.embeddings[rows[chunk]], None if net_logits is None else net_logits[chunk])
        probabilities[rows[chunk]] = softmax(logits, axis=1)
    return probabilities


def classify(model: Model, data: Dataset, *, quiet: bool) -> Predictions:
    """The model's prediction for every row of `data`."""
    encoded = model.encode(data, quiet=quiet)
    rows = encoded.readable
    probabilities = class_probabilities(model, data, encoded)
    p_unknown = np.full(len(data), np.nan)
    p_unknown[rows] = model.scorer(encoded.embeddings[rows])
    names = np.full(len(data), "", object)
    names[rows] = np.array(model.class_names, object)[probabilities[rows].argmax(1)]
    return Predictions(
        id=np.array(data.ids, object),
        label=labels.as_values(names, model.label_type),
        confidence=probabilities.max(1) * (np.ones(len(data)) if model.blend else 1 - p_unknown),
        p_unknown=p_unknown,
        probabilities=probabilities,
        class_names=labels.as_values(model.class_names, model.label_type).tolist(),
    )
