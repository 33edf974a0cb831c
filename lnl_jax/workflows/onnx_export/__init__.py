"""Writing a model as one ONNX file, which runs without JAX."""

from importlib.util import find_spec

from lnl_jax.data.dataset import Kind
from lnl_jax.encoders.joined import JoinedEncoder
from lnl_jax.errors import require
from lnl_jax.runtime import files
from lnl_jax.workflows import prepare
from lnl_jax.workflows.model import Model
from lnl_jax.workflows.prepare import PathLike
from lnl_jax.workflows.stored import load_model


def export(model: Model | PathLike, out: PathLike) -> str:
    """Write a model of images, texts or embeddings as ONNX. It needs the extra `onnx`.

    Args:
        model: A model from `fit` or `load_model`, or the folder that `train` wrote.
        out: The new file, whose name ends in ".onnx".

    Returns:
        A note on how to prepare the file's inputs and read its output. The file holds it too, as its description.
    """
    path = prepare.output_path(out)
    require(path.suffix.lower() == ".onnx", f"--out must name an .onnx file, not {path}")
    require(not path.exists(), f"{path} exists already; choose another --out")
    require(find_spec("onnx"), "exporting needs the package onnx: pip install onnx")
    model = model if isinstance(model, Model) else load_model(model)
    require(
        model.form.kind is not Kind.TABLE and not isinstance(model.encoder, JoinedEncoder),
        "a model that reads a table's columns cannot be exported; one of images, texts or embeddings alone can",
    )
    from lnl_jax.workflows.onnx_export.whole_model import as_onnx

    exported = as_onnx(model)
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as partial:
        partial.write_bytes(exported.SerializeToString())
    return exported.doc_string
