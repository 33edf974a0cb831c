"""A backbone with a linear classifier and, where a method needs it, a projection head."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import EMBEDDING_SIZE, Count, Recipe, Tree
from lnl_jax.errors import require_known
from lnl_jax.functional import sphere
from lnl_jax.models import networks, weights
from lnl_jax.models.dinov2 import Dinov2
from lnl_jax.models.layers import batch_norm, dense
from lnl_jax.models.networks import CONVOLUTIONAL, FROM_SCRATCH
from lnl_jax.models.plain import MLP
from lnl_jax.models.siglip import SiglipVision
from lnl_jax.runtime import hardware


@dataclass(frozen=True)
class ModelConfig:
    name: str = "resnet18"  # one of FROM_SCRATCH, a pretrained backbone, or a folder of weights
    input_size: Count | None = None  # images are resized to this side after augmentation
    width: Count = 512  # of the MLP
    depth: Count = 1  # the MLP's hidden layers


class Classifier(nn.Module):
    backbone: nn.Module
    classes: int
    embedding: bool = False
    input_size: int | None = None
    pretrained: Path | None = None  # the folder that `initialize` loads the backbone from
    precision: str = "float32"  # of an image backbone's products; heads and losses are always in float32

    @nn.compact
    def __call__(self, inputs: Array, train: bool) -> dict[str, Array | None]:
        x = inputs.astype(jnp.float32)
        if self.input_size and x.ndim == 4:
            x = jax.image.resize(x, (len(x), self.input_size, self.input_size, 3), "bilinear")
        features = self.backbone(x.astype(self.precision) if x.ndim == 4 else x, train).astype(jnp.float32)
        embedding = None
        if self.embedding:
            projected = dense(features, EMBEDDING_SIZE, "projection")
            embedding = sphere.normalize(batch_norm(projected, train, "projection_norm"))
        return {
            "logits": dense(features, self.classes, "head"),
            "features": features,
            "representation": x if x.ndim == 2 else features,
            "embedding": embedding,
        }


def is_transformer(backbone: nn.Module) -> bool:
    """Whether an image backbone is a transformer, and not a convolutional network."""
    return isinstance(backbone, Dinov2 | SiglipVision)


def precision_for(backbone: nn.Module) -> str:
    """The type that an image backbone multiplies fastest in on this machine."""
    return hardware.precision(convolutions=not is_transformer(backbone))


def build_model(config: ModelConfig, classes: int, recipe: Recipe = ()) -> Classifier:
    """The model of `config`, with the heads that `recipe` needs."""
    if not Path(config.name).is_dir():
        require_known("model", config.name, [*FROM_SCRATCH, *weights.IMAGE_BACKBONES, *networks.REGISTERED])
    folder = None
    if config.name in networks.REGISTERED:
        backbone = networks.REGISTERED[config.name].make(config)
    elif config.name in FROM_SCRATCH:
        backbone = MLP(config.width, config.depth) if config.name == "mlp" else CONVOLUTIONAL[config.name]
    else:
        folder = weights.locate(config.name)
        backbone = weights.architecture(folder)
    embedding = any(phase.method.layout.embedding for phase in recipe)
    precision = "float32" if config.name == "mlp" else precision_for(backbone)
    return Classifier(backbone, classes, embedding, config.input_size, folder, precision)


@partial(jax.jit, static_argnums=(1, 2))
def _random_variables(key: Array, model: Classifier, shape: tuple[int, ...]) -> Tree:
    variables = model.init(key, jnp.zeros((1, *shape)), False)
    # Dropping what will be replaced lets the compiler skip drawing it.
    replaced = "backbone" if model.pretrained else None
    return {kind: {name: part for name, part in tree.items() if name != replaced} for kind, tree in variables.items()}


def initialize(key: Array, model: Classifier, shape: tuple[int, ...]) -> tuple[Tree, Tree]:
    """Parameters and BatchNorm statistics for inputs of `shape`."""
    variables = _random_variables(key, model, shape)
    if model.pretrained:
        for kind, tree in weights.load_variables(model.pretrained, model.backbone).items():
            variables[kind]["backbone"] = tree
    return variables["params"], variables.get("batch_stats", {})
