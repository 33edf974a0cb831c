"""Pretrained networks, from the Hugging Face Hub or a folder. Only JSON and safetensors are read: never code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util
from safetensors import SafetensorError, safe_open

from lnl_jax.base import Tree
from lnl_jax.errors import InputError, require, require_known
from lnl_jax.models.bert import Bert
from lnl_jax.models.dinov2 import Dinov2
from lnl_jax.models.resnet import ResNet
from lnl_jax.models.siglip import SiglipText, SiglipVision

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
# The files in which sentence-transformers says how it uses a network.
SENTENCE_CONFIG = "sentence_bert_config.json"
POOLING_CONFIG = "1_Pooling/config.json"

# PyTorch's name for each kind of Flax variable.
TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "embedding": "weight",
    "mean": "running_mean",
    "var": "running_var",
}


class Published(NamedTuple):
    """Where a network is on the Hub. The revision is pinned, so that a name always means the same weights."""

    repository: str
    revision: str
    files: tuple[str, ...] = (CONFIG, WEIGHTS)


_SENTENCE_FILES = (CONFIG, WEIGHTS, TOKENIZER, SENTENCE_CONFIG, POOLING_CONFIG)

IMAGE_BACKBONES = {
    "dinov2-small": Published("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-base": Published("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
    "resnet18": Published("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"),
    "resnet50": Published("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "siglip": Published(
        "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", (CONFIG, WEIGHTS, TOKENIZER)
    ),
}
TEXT_BACKBONES = {
    "minilm": Published(
        "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", _SENTENCE_FILES
    ),
    "multilingual": Published(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        _SENTENCE_FILES,
    ),
}


def _download(network: Published) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(network.repository, file, revision=network.revision) for file in network.files]
    except Exception as error:  # the client raises types of several libraries
        raise InputError(
            f"cannot download {network.repository} from huggingface.co ({type(error).__name__}); "
            f"copy its {', '.join(network.files)} into a folder, and give that folder as the backbone"
        ) from error
    return Path(paths[0]).parent


def locate(name: str, known: Mapping[str, Published] = IMAGE_BACKBONES) -> Path:
    """The folder that holds a network's weights, downloaded if need be.

    Args:
        name: A key of `known`, a folder, or the name of a known network's repository, with or without its owner.
        known: The networks that can be had by name.

    Raises:
        InputError: If the name is unknown, the folder lacks a file, or the download fails.
    """
    if name not in known and Path(name).is_dir():
        for file in (CONFIG, WEIGHTS):
            require((Path(name) / file).is_file(), f"{name} is not a folder of weights: it has no {file}")
        return Path(name)
    for network in known.values():
        if name in (network.repository, network.repository.partition("/")[2]):
            return _download(network)
    require_known("backbone or folder", name, known)
    return _download(known[name])


@contextmanager
def reading_config(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the content of a JSON file. A key that the block misses, or a value of a wrong type, is bad input."""
    try:
        yield json.loads(path.read_bytes())
    except InputError:
        raise
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{path} is not a model's config: {error!r}") from error


def _siglip_sizes(tower: Mapping[str, Any]) -> dict[str, Any]:
    """A SigLIP config leaves out every size that the base model has."""
    return {
        "width": tower.get("hidden_size", 768),
        "depth": tower.get("num_hidden_layers", 12),
        "heads": tower.get("num_attention_heads", 12),
        "mlp_width": tower.get("intermediate_size", 3072),
    }


def architecture(folder: Path) -> nn.Module:
    """The image backbone that the folder's config describes: timm's ResNet-18 or -50, a DINOv2 or a SigLIP."""
    with reading_config(folder / CONFIG) as config:
        if config.get("architecture") in ("resnet18", "resnet50"):
            return ResNet(int(config["architecture"].removeprefix("resnet")))
        if config.get("model_type") == "dinov2" and not config.get("use_swiglu_ffn"):
            return Dinov2(
                width=config["hidden_size"],
                depth=config["num_hidden_layers"],
                heads=config["num_attention_heads"],
                patch=config["patch_size"],
                grid=config["image_size"] // config["patch_size"],
                mlp_ratio=config["mlp_ratio"],
            )
        if config.get("model_type") == "siglip":
            tower = config["vision_config"]
            patch = tower.get("patch_size", 16)
            return SiglipVision(**_siglip_sizes(tower), patch=patch, grid=tower.get("image_size", 224) // patch)
    raise InputError(f"{folder} holds neither timm's resnet18 or resnet50, a small, base or large DINOv2, nor a SigLIP")


def siglip_text_architecture(folder: Path, precision: str) -> SiglipText:
    """The text transformer of the SigLIP in `folder`, which multiplies in the type `precision`."""
    with reading_config(folder / CONFIG) as config:
        tower = config["text_config"]
        sizes = _siglip_sizes(tower)
        return SiglipText(
            **sizes,
            vocabulary=tower.get("vocab_size", 32_000),
            positions=tower.get("max_position_embeddings", 64),
            output_width=tower.get("projection_size") or sizes["width"],
            precision=precision,
        )


def bert_architecture(folder: Path, precision: str = "float32") -> Bert:
    """The BERT that the folder's config describes, which multiplies in the type `precision`."""
    with reading_config(folder / CONFIG) as config:
        for key, needed in (("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
            found = config["model_type"] if key == "model_type" else config.get(key, needed)
            require(found == needed, f"{folder} holds no plain BERT, which text needs: its {key} is {found!r}")
        return Bert(
            width=config["hidden_size"],
            depth=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            mlp_width=config["intermediate_size"],
            vocabulary=config["vocab_size"],
            positions=config["max_position_embeddings"],
            epsilon=config.get("layer_norm_eps", 1e-12),
            token_types=config.get("type_vocab_size", 2),
            precision=precision,
        )


def variable_shapes(network: nn.Module) -> Tree:
    """The shapes of the variables of any network in this file, found without computing them."""
    inputs: tuple[Any, ...]
    if isinstance(network, Bert):
        inputs = (np.zeros((1, 1), np.int32),) * 3
    elif isinstance(network, SiglipText):
        inputs = (np.zeros((1, network.positions), np.int32),)
    else:
        inputs = (np.zeros((1, 224, 224, 3), np.float32), False)
    return jax.eval_shape(lambda: network.init(jax.random.key(0), *inputs))


def load_variables(folder: Path, network: nn.Module) -> Tree:
    """The PyTorch tensors in `folder` as the Flax variables of `network`, in float32.

    Raises:
        InputError: If the file is damaged, or a tensor is missing or of another shape.
    """
    mismatch = f"{folder / WEIGHTS} does not match its config"
    variables = {}
    try:
        with safe_open(folder / WEIGHTS, "numpy") as file:
            stored_names = set(file.keys())
            for path, wanted in traverse_util.flatten_dict(variable_shapes(network)).items():
                name = ".".join(TORCH_NAMES.get(part, part) for part in path[1:])
                require(name in stored_names, f"{mismatch}: it has no {name}")
                tensor = file.get_tensor(name).astype(np.float32, copy=False)
                if path[-1] == "kernel":  # from [outputs, inputs, ...] to [..., inputs, outputs]
                    tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
                require(tensor.shape == wanted.shape, f"{mismatch}: {name} has another shape")
                variables[path] = tensor
    except (SafetensorError, TypeError) as error:
        raise InputError(f"cannot read {folder / WEIGHTS}: {error}") from error
    return traverse_util.unflatten_dict(variables)
