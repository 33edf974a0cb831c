"""A model as a single JAX function, from the tensors that a caller can make to the probabilities."""

import json
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array, ShapeDtypeStruct

from lnl_jax.data.pictures import Framing
from lnl_jax.encoders.pictures import PictureEncoder
from lnl_jax.encoders.texts import Pooling, TextEncoder
from lnl_jax.functional import sphere
from lnl_jax.models import convolution, weights
from lnl_jax.models.siglip import SiglipVision
from lnl_jax.workflows import nets
from lnl_jax.workflows.model import Head, Model
from lnl_jax.workflows.onnx_export.graph import translate

BATCH, TOKENS = jax.export.symbolic_shape("batch, tokens")
OUTPUT_NOTE = (
    "Output 'probabilities': float32[batch, {classes}]. The metadata 'class_names' lists its columns, in JSON. "
    "The file has no score for rows of no class."
)


class Encoding(NamedTuple):
    """An encoder as a function.

    Attributes:
        inputs: The type of each of the function's arguments, by name.
        vectors: The function.
        note: Says how to make those arguments.
        metadata: What else a caller needs for that.
    """

    inputs: dict[str, ShapeDtypeStruct]
    vectors: Callable[..., Array]
    note: str
    metadata: dict[str, str] = {}


def _of_embeddings(width: int) -> Encoding:
    note = f"Input 'embeddings': float32[batch, {width}], made as those of the training rows were."
    return Encoding({"embeddings": ShapeDtypeStruct((BATCH, width), np.float32)}, lambda rows: rows, note)


def _of_images(encoder: PictureEncoder) -> Encoding:
    backbone, side = encoder.backbone, encoder.image_size
    variables = weights.load_variables(encoder.folder, backbone)

    def vectors(images: Array) -> Array:
        found = jnp.asarray(backbone.apply(variables, images.astype(np.float32), False))
        return sphere.normalize(found) if isinstance(backbone, SiglipVision) else found

    window = "its central square" if encoder.framing is Framing.CENTRE else "all of it, without cropping,"
    note = (
        f"Input 'images': uint8[batch, {side}, {side}, 3], in RGB. Turn each image upright by its EXIF tag, and resize "
        f"{window} to {side} by {side} pixels with Pillow's BICUBIC filter. Do not normalise it."
    )
    return Encoding({"images": ShapeDtypeStruct((BATCH, side, side, 3), np.uint8)}, vectors, note)


def _of_texts(encoder: TextEncoder) -> Encoding:
    network = weights.bert_architecture(encoder.folder)
    variables = weights.load_variables(encoder.folder, network)

    def vectors(tokens: Array, mask: Array) -> Array:
        positions = jnp.broadcast_to(jnp.arange(tokens.shape[1]), tokens.shape)
        outputs = jnp.asarray(network.apply(variables, tokens, positions, mask))
        is_mean = encoder.pooling is Pooling.MEAN
        return sphere.normalize(jnp.sum(outputs * mask[:, :, None], 1) if is_mean else outputs[:, 0])

    note = (
        "Inputs 'input_ids' and 'attention_mask': int64[batch, tokens]. The metadata 'tokenizer' holds a "
        "tokenizer.json for Hugging Face's tokenizers. Encode each text with it, special tokens included. Of more than "
        f"{encoder.most_tokens} tokens, keep the first {encoder.most_tokens - 1} and the last. Pad on the right with "
        "0, where the mask is 0 and not 1."
    )
    tokenizer = json.loads((encoder.folder / weights.TOKENIZER).read_bytes()) | {"padding": None, "truncation": None}
    rows = ShapeDtypeStruct((BATCH, TOKENS), np.int32)
    return Encoding({"input_ids": rows, "attention_mask": rows}, vectors, note, {"tokenizer": json.dumps(tokenizer)})


def _encoding(model: Model) -> Encoding:
    if isinstance(model.encoder, PictureEncoder):
        return _of_images(model.encoder)
    if isinstance(model.encoder, TextEncoder):
        return _of_texts(model.encoder)
    return _of_embeddings(len(model.scorer.lift.centre))


def as_onnx(model: Model) -> onnx.ModelProto:
    """A model of images, texts or embeddings, with its note as the description."""
    encoding = _encoding(model)

    def probabilities(*inputs: Array) -> Array:
        vectors = encoding.vectors(*inputs)
        net_logits = None
        if model.nets:
            net_inputs = model.scorer.lift.projected(vectors) if isinstance(model.network, Head) else inputs[0]
            net_logits = nets.mean_logits(model.classifier(), model.crop, model.nets, net_inputs)
        return jax.nn.softmax(model.logits(vectors, net_logits))

    with convolution.native():
        exported = translate(probabilities, encoding.inputs, "probabilities")
    exported.doc_string = f"{encoding.note}\n{OUTPUT_NOTE.format(classes=len(model.class_names))}"
    onnx.helper.set_model_props(exported, {"class_names": json.dumps(model.class_names), **encoding.metadata})
    onnx.checker.check_model(exported)
    return exported
