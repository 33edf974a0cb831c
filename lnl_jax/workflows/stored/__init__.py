"""A model as a folder that needs nothing else: JSON and safetensors, so that opening it runs no code."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from lnl_jax import encoders
from lnl_jax.data.dataset import Kind, LabelType, Spelling
from lnl_jax.data.options import Form
from lnl_jax.errors import InputError, require
from lnl_jax.runtime import files
from lnl_jax.workflows.model import Finetuned, Head, Model
from lnl_jax.workflows.stored import blend, scorer
from lnl_jax.workflows.stored.schema import (
    FORMAT,
    Description,
    StoredColumn,
    StoredFinetuned,
    StoredHead,
    Tensors,
    up_to_date,
)

DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
BACKBONE = "backbone"
FILES = (DESCRIPTION, WEIGHTS, BACKBONE)
FIRST_FORMAT_WITH_CHECKSUMS = 3


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that a file that was only indented anew is still whole."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Tensors:
    """Nested dicts of arrays by their paths. Flax's own function for this would add a second to every start."""
    tensors: Tensors = {}
    for name, value in tree.items():
        is_branch = isinstance(value, Mapping)
        tensors |= _flat(value, f"{prefix}{name}/") if is_branch else {prefix + name: np.array(value, order="C")}
    return tensors


def _nested(tensors: Tensors) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, value in tensors.items():
        *branches, name = path.split("/")
        reduce(lambda branch, key: branch.setdefault(key, {}), branches, tree)[name] = value
    return tree


def _stored_columns(spellings: Mapping[str, Spelling]) -> list[StoredColumn]:
    return [StoredColumn(name=name, **asdict(spelling)) for name, spelling in spellings.items()]


def _spellings(columns: list[StoredColumn]) -> dict[str, Spelling]:
    return {column.name: Spelling(**column.model_dump(exclude={"name"})) for column in columns}


def write_model(model: Model, folder: Path) -> None:
    """Write the model's files into `folder`, over any that are there. The description comes last."""
    encoder = model.encoder.describe()
    for name, source in encoder.files.items():
        (folder / BACKBONE / name).parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder / BACKBONE / name) as partial:
            shutil.copyfile(source, partial)
    members, blend_arrays = blend.to_stored(model.blend) if model.blend else (None, {})
    nets = {str(number): net for number, net in enumerate(model.nets)}
    with files.replacing(folder / WEIGHTS) as partial:
        partial.write_bytes(
            save(_flat({"nets": nets, "scorer": scorer.to_tensors(model.scorer), "blend": blend_arrays}))
        )

    network = model.network
    written = [WEIGHTS, *(f"{BACKBONE}/{name}" for name in encoder.files)]
    description = Description(
        class_names=model.class_names,
        label_type=model.label_type.value,
        method=model.method,
        columns=_stored_columns(model.form.columns),
        captions=list(model.form.captions),
        details=_stored_columns(model.form.details),
        encoder=encoder.settings,
        network=(
            StoredHead(width=network.width, depth=network.depth)
            if isinstance(network, Head)
            else StoredFinetuned(crop=network.crop)
        ),
        members=members,
        files={name: files.sha256(folder / name) for name in written},
    )
    content = description.model_dump(mode="json")
    files.write_json(folder / DESCRIPTION, {"format": FORMAT, **content, "checksum": _checksum(content)})


def save_model(model: Model, folder: str | os.PathLike[str]) -> None:
    """Store `model` in a new or empty folder, from which `load_model` and `lnl predict` can read it."""
    folder = Path(folder)
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(is_free, f"{folder} is in use; choose a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    write_model(model, folder)


def _model(description: Description, tensors: Tensors, folder: Path) -> Model:
    arrays = _nested(tensors)
    nets = arrays.get("nets", {})
    network = description.network
    kind = Kind(description.encoder["kind"])
    return Model(
        class_names=description.class_names,
        label_type=LabelType(description.label_type),
        method=description.method,
        form=Form(kind, _spellings(description.columns), tuple(description.captions), _spellings(description.details)),
        encoder=encoders.restore(description.encoder, folder / BACKBONE),
        network=Head(network.width, network.depth) if isinstance(network, StoredHead) else Finetuned(network.crop),
        nets=[nets[str(number)] for number in range(len(nets))],
        scorer=scorer.from_tensors(_flat(arrays["scorer"])),
        blend=None if description.members is None else blend.from_stored(description.members, arrays["blend"]),
    )


def _check_unsummed(model: Model, tensors: Tensors) -> None:
    """Without checksums, all that can be checked is that the weights are numbers and fit the description."""
    import jax
    from flax.errors import FlaxError

    from lnl_jax.encoders.pictures import PictureEncoder

    if not model.nets:
        raise ValueError("it has no network")
    if any(np.isnan(value).any() for value in tensors.values()):
        raise ValueError("some of its weights are not numbers")
    shape: tuple[int, ...] = (len(model.scorer.lift.centre) + 1,)
    if isinstance(model.network, Finetuned):
        if not isinstance(model.encoder, PictureEncoder):
            raise ValueError("it is fine-tuned, but has no image size")
        shape = (model.encoder.image_size, model.encoder.image_size, 3)
    classifier = model.classifier()
    try:
        expected = jax.eval_shape(lambda: classifier.init(jax.random.key(0), np.zeros((1, *shape), np.float32), False))
    except FlaxError as error:
        raise ValueError(error) from error
    for net in model.nets:
        used = {name: net["params"][name] for name in expected["params"]}
        if jax.tree.map(np.shape, used) != jax.tree.map(lambda each: each.shape, expected["params"]):
            raise ValueError(f"its weights do not fit {DESCRIPTION}")


def _load(folder: Path, content: dict[str, Any]) -> Model:
    stored_format = content.pop("format")
    has_checksums = stored_format >= FIRST_FORMAT_WITH_CHECKSUMS
    if has_checksums:
        if content.pop("checksum") != _checksum(content):
            raise ValueError(f"{DESCRIPTION} has been changed since training")
        for name, digest in content["files"].items():
            if not (folder / name).is_file() or files.sha256(folder / name) != digest:
                raise ValueError(f"{name} is missing, or has been changed since training")
    description, tensors = up_to_date(stored_format, content, load_file(folder / WEIGHTS))
    model = _model(description, tensors, folder)
    if not has_checksums:
        _check_unsummed(model, tensors)
    return model


def load_model(folder: str | os.PathLike[str]) -> Model:
    """The model that `lnl train` or `save_model` wrote to `folder`, in this release or any earlier one.

    Raises:
        InputError: If the folder holds no model, or a damaged one.
    """
    folder = Path(folder)
    require((folder / DESCRIPTION).is_file(), f"{folder} has no {DESCRIPTION}; give the folder that lnl train wrote")
    content = files.read_versioned(folder / DESCRIPTION, FORMAT)
    try:
        return _load(folder, content)
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except KeyError as error:
        cause = f"it lacks {error}"
    except (ValueError, TypeError, SafetensorError, FileNotFoundError) as error:
        cause = str(error)
    raise InputError(f"the model in {folder} is damaged: {cause}")
