"""A fitted classifier in memory, and what it predicts."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from lnl_jax import encoders
from lnl_jax.base import Tree
from lnl_jax.config import FeedConfig
from lnl_jax.data import labels
from lnl_jax.data.dataset import Dataset, LabelType
from lnl_jax.data.options import Form
from lnl_jax.data.source import Inputs
from lnl_jax.encoders import Encoded, Encoder
from lnl_jax.encoders.pictures import PictureEncoder
from lnl_jax.errors import require
from lnl_jax.functional.augment import AugmentConfig
from lnl_jax.loop import inference
from lnl_jax.loop.feed import Feed
from lnl_jax.loop.step import Net
from lnl_jax.models import Classifier, weights
from lnl_jax.models.plain import MLP
from lnl_jax.posterior.features import Lift
from lnl_jax.runtime import parallel
from lnl_jax.workflows.results import as_frame

BATCH_SIZE = 32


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
        confidence: float[N], the chance that the row is of that class.
        p_unknown: float[N], the chance that the row is of no class.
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
class Model:
    """All that is needed to classify new rows. `lnl_jax.fit` and `lnl_jax.load_model` give one.

    Attributes:
        class_names: The name of each class number.
        label_type: The type in which labels are handed back.
        method: The name of the method that trained it.
        form: The form of the training rows.
        encoder: Turns rows into vectors.
        network: What the nets are.
        nets: Each net's Flax variables. Their logits are averaged.
        scorer: Gives the chance of no class, from the encoder's vectors.
    """

    class_names: list[str]
    label_type: LabelType
    method: str
    form: Form
    encoder: Encoder
    network: Head | Finetuned
    nets: list[Tree]
    scorer: NoClassScore

    def classifier(self) -> Classifier:
        """The Flax module that `nets` are the variables of."""
        if isinstance(self.network, Head):
            return Classifier(MLP(self.network.width, self.network.depth), len(self.class_names))
        assert isinstance(self.encoder, PictureEncoder)
        return Classifier(weights.architecture(self.encoder.folder), len(self.class_names))


def net_inputs(
    network: Head | Finetuned, encoder: Encoder, scorer: NoClassScore, data: Dataset, encoded: Encoded, rows: np.ndarray
) -> Inputs:
    """What nets of the kind `network` read of the row numbers `rows`: images, or vectors put on a common scale."""
    if isinstance(network, Head):
        return scorer.lift(encoded.embeddings[rows])
    assert isinstance(encoder, PictureEncoder) and data.pictures is not None
    return encoder.squares([data.pictures[row] for row in rows])


def encode_alike(encoder: Encoder, data: Dataset, features: int, *, quiet: bool) -> Encoded:
    """Encode rows for a model whose training rows had vectors of `features` numbers."""
    encoded = encoders.encode(encoder, data, quiet=quiet)
    found = encoded.embeddings.shape[1]
    require(found == features, f"the model takes embeddings of {features} features, but these have {found}")
    return encoded


def class_probabilities(model: Model, data: Dataset, encoded: Encoded) -> np.ndarray:
    """float32[N, C]: the nets' probability of each class, with NaN for an unreadable row."""
    rows = encoded.readable
    inputs = net_inputs(model.network, model.encoder, model.scorer, data, encoded, rows)
    view = AugmentConfig(crop=model.network.crop) if isinstance(model.network, Finetuned) else AugmentConfig()
    step = inference.predict_step(model.classifier(), ["logits"], inputs.shape[1:], view)
    nets = parallel.replicate(tuple(Net(net["params"], net.get("batch_stats", {}), ()) for net in model.nets))
    logits = inference.sweep(step, nets, Feed(inputs, FeedConfig(resident_megabytes=0)), BATCH_SIZE)["logits"]
    probabilities = np.full((len(data), len(model.class_names)), np.nan, np.float32)
    probabilities[rows] = softmax(logits.mean(0), axis=1)
    return probabilities


def classify(model: Model, data: Dataset, *, quiet: bool) -> Predictions:
    """The model's prediction for every row of `data`."""
    encoded = encode_alike(model.encoder, data, len(model.scorer.lift.centre), quiet=quiet)
    rows = encoded.readable
    probabilities = class_probabilities(model, data, encoded)
    p_unknown = np.full(len(data), np.nan)
    p_unknown[rows] = model.scorer(encoded.embeddings[rows])
    names = np.full(len(data), "", object)
    names[rows] = np.array(model.class_names, object)[probabilities[rows].argmax(1)]
    return Predictions(
        id=np.array(data.ids, object),
        label=labels.as_values(names, model.label_type),
        confidence=probabilities.max(1) * (1 - p_unknown),
        p_unknown=p_unknown,
        probabilities=probabilities,
        class_names=labels.as_values(model.class_names, model.label_type).tolist(),
    )
