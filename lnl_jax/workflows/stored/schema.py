"""What `model.json` holds, and how the files of earlier releases are brought up to date.

These records describe a file, so they change only together with `FORMAT` and a new entry in `MIGRATIONS`.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

FORMAT = 4

Tensors = dict[str, np.ndarray]
"""In `weights.safetensors`: "nets/NUMBER/..." for each net's Flax variables, "scorer/..." and "blend/..."."""


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class StoredHead(_Record):
    """The nets are MLPs on the encoder's vectors."""

    kind: Literal["head"] = "head"
    width: PositiveInt
    depth: NonNegativeInt


class StoredFinetuned(_Record):
    """The nets are image backbones, which see the central `crop` of each side."""

    kind: Literal["finetuned"] = "finetuned"
    crop: Annotated[float, Field(gt=0, le=1)]


class StoredMember(_Record):
    """A learner in the blend, and the stretch of the encoder's vector that it reads."""

    kind: Literal["linear", "kernel", "trees"]
    start: NonNegativeInt
    stop: PositiveInt


class StoredColumn(_Record):
    """A column that held the training table's content, and how it was written. `dataset.Spelling` explains each."""

    name: str
    holds: Literal["text", "numbers", "dates"]
    decimal: Literal[".", ","] = "."
    marks: str = ""
    units: tuple[str, ...] = ()
    date_order: Literal["day-first", "month-first"] | None = None


class Description(_Record):
    """The content of `model.json`, but for its `format` and its `checksum`.

    Attributes:
        class_names: The name of each class number.
        label_type: The type in which labels are handed back.
        method: The method that trained the nets.
        columns: The columns of the rows' main part, in order.
        captions: The columns of text beside images.
        details: The columns of features beside the main part.
        encoder: The encoder's own settings. Its files are in the folder `backbone`.
        network: What the nets are.
        members: The learners that are blended with the nets. Earlier formats have no blend, not even an empty one.
        files: The SHA-256 of each of the model's other files. Earlier formats recorded none.
    """

    class_names: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=2)]
    label_type: Literal["text", "integer", "float", "boolean"]
    method: str
    columns: list[StoredColumn]
    captions: list[str]
    details: list[StoredColumn]
    encoder: dict[str, Any]
    network: Annotated[StoredHead | StoredFinetuned, Field(discriminator="kind")]
    members: list[StoredMember] | None = None
    files: dict[str, str]

    @field_validator("class_names")
    @classmethod
    def _are_distinct(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError("a class is named twice")
        return names


def _from_1(content: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Format 2 also scores how strange a row is. These numbers find no row strange."""
    never_strange = {
        "scorer/strangeness/usual": np.zeros(len(content["class_names"])),
        "scorer/strangeness/weights": np.zeros(2),
        "scorer/strangeness/bias": np.array(-np.inf),
    }
    return content, tensors | never_strange


def _from_2(content: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Format 3 describes its encoder. Until then, a model read embeddings or the central square of an image."""
    encoder: dict[str, Any] = {"kind": "embeddings"}
    if content["image_size"] is not None:
        encoder = {"kind": "images", "image_size": content["image_size"], "framing": "centre"}
    network = {"kind": "head", "width": content["mlp_width"], "depth": content["mlp_depth"]}
    if content["finetuned"]:
        network = {"kind": "finetuned", "crop": 1.0}
    kept = {name: content[name] for name in ("class_names", "method")}
    added = {"label_type": "text", "columns": [], "encoder": encoder, "network": network, "files": {}}
    return kept | added, tensors | {"scorer/novelty/is_lifted": np.array(False)}


def _from_3(content: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Format 4 says how each column was written. Until then any number could have any of a few units, and it was the
    encoder that read dates, and numbers with leading zeros."""
    encoder = dict(content["encoder"])
    holds = {name: {"number": "numbers", "text": "text"}[kind] for name, kind in content["columns"]}
    if "columns" in encoder:
        numeric = [column for column in encoder["columns"] if column["holds"] != "categories"]
        holds |= {column["name"]: column["holds"] for column in numeric}
        encoder["columns"] = [each | {"holds": "numbers"} if each in numeric else each for each in encoder["columns"]]
    columns = [{"name": name, "holds": kind, "units": list("%$€£¥₹")} for name, kind in holds.items()]
    return content | {"columns": columns, "captions": [], "details": [], "encoder": encoder}, tensors


Migration = Callable[[dict[str, Any], Tensors], tuple[dict[str, Any], Tensors]]
MIGRATIONS: dict[int, Migration] = {1: _from_1, 2: _from_2, 3: _from_3}
"""For each earlier format, the step to the next."""


def up_to_date(stored_format: int, content: dict[str, Any], tensors: Tensors) -> tuple[Description, Tensors]:
    """The description and the tensors of a model of any format, as the newest format has them."""
    for earlier in range(stored_format, FORMAT):
        content, tensors = MIGRATIONS[earlier](content, tensors)
    return Description.model_validate(content), tensors
