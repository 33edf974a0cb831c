"""Pretrained backbones, from the Hugging Face Hub or a folder. Only JSON and safetensors are read: never code."""

import json
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from safetensors import SafetensorError
from safetensors.numpy import load_file

from lnl_jax.base import Tree
from lnl_jax.errors import InputError, require, require_known
from lnl_jax.models.dinov2 import Dinov2
from lnl_jax.models.resnet import ResNet

# Pinned, so that a name always means the same weights.
HUB = {
    "dinov2-small": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "resnet18": ("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"),
    "resnet50": ("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
}
CONFIG, WEIGHTS = "config.json", "model.safetensors"
TORCH_NAMES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def locate(name: str) -> Path:
    """The folder of a backbone named in `HUB`, downloaded if need be; or `name` itself if it is a folder."""
    if name not in HUB and Path(name).is_dir():
        for file in (CONFIG, WEIGHTS):
            require((Path(name) / file).is_file(), f"{name} is not a folder of weights: it has no {file}")
        return Path(name)
    require_known("backbone or folder", name, HUB)
    from huggingface_hub import hf_hub_download

    repository, revision = HUB[name]
    try:
        return [Path(hf_hub_download(repository, file, revision=revision)) for file in (CONFIG, WEIGHTS)][0].parent
    except Exception as error:  # the client raises types of several libraries
        raise InputError(
            f"cannot download {repository} from huggingface.co ({type(error).__name__}); "
            f"copy its {CONFIG} and {WEIGHTS} into a folder, and give that folder as the backbone"
        ) from error


def architecture(folder: Path) -> nn.Module:
    """The network that the folder's config describes: timm's ResNet-18 or -50, or a DINOv2."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        if config.get("architecture") in ("resnet18", "resnet50"):
            return ResNet(int(config["architecture"][-2:]))
        if config.get("model_type") == "dinov2" and not config.get("use_swiglu_ffn"):
            sizes = [config[key] for key in ("hidden_size", "num_hidden_layers", "num_attention_heads", "patch_size")]
            return Dinov2(*sizes, config["image_size"] // config["patch_size"], config["mlp_ratio"])  # type: ignore[call-arg]
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{folder / CONFIG} is not a model's config: {error!r}") from error
    raise InputError(f"{folder} holds neither timm's resnet18 or resnet50 nor a small, base or large DINOv2")


def load_variables(folder: Path, backbone: nn.Module) -> Tree:
    """The folder's PyTorch tensors as `backbone`'s variables."""
    try:
        tensors = load_file(folder / WEIGHTS)
    except (SafetensorError, TypeError) as error:
        raise InputError(f"cannot read {folder / WEIGHTS}: {error}") from error
    shapes = jax.eval_shape(lambda: backbone.init(jax.random.key(0), jnp.zeros((1, 224, 224, 3)), False))
    variables = {}
    for path, wanted in traverse_util.flatten_dict(shapes).items():
        name = ".".join(TORCH_NAMES.get(part, part) for part in path[1:])
        require(name in tensors, f"{folder / WEIGHTS} does not match its config: it has no {name}")
        tensor = tensors[name].astype(np.float32)
        if path[-1] == "kernel":
            tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
        require(tensor.shape == wanted.shape, f"{folder / WEIGHTS} does not match its config: {name} has another shape")
        variables[path] = tensor
    return traverse_util.unflatten_dict(variables)
