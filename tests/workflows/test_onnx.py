"""Exported models give our probabilities in ONNX Runtime, by following their own note, where JAX cannot be imported."""

import json
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import onnxruntime
import pytest
from helpers import ROOT, blobs, photo_folder, refusal

import lnl_jax
from lnl_jax import learners
from lnl_jax.cli import main
from lnl_jax.models import convolution
from lnl_jax.models.resnet import ResNet
from lnl_jax.models.siglip import SiglipVision
from lnl_jax.posterior import Part
from lnl_jax.workflows.onnx_export.graph import translate

CALLER = """
import json, sys
sys.modules["jax"] = sys.modules["lnl_jax"] = None
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
if "tokenizer" in metadata:
    import tokenizers
    tokenizer = tokenizers.Tokenizer.from_str(metadata["tokenizer"])
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    texts = [tokenizer.encode(text).ids for text in sys.argv[2:]]
    texts = [ids if len(ids) <= 256 else ids[:255] + ids[-1:] for ids in texts]
    padded = lambda rows: np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
    inputs = {"input_ids": padded(texts), "attention_mask": padded([[1] * len(ids) for ids in texts])}
else:
    from PIL import Image
    side = session.get_inputs()[0].shape[1]
    squares = [Image.open(path).convert("RGB").resize((side, side), Image.BICUBIC) for path in sys.argv[2:]]
    inputs = {"images": np.stack(squares)}
print(json.dumps([json.loads(metadata["class_names"]), session.run(None, inputs)[0].tolist()]))
"""


def check_against_caller(model, path, rows):
    command = [sys.executable, "-c", CALLER, path, *rows]
    names, probabilities = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    ours = lnl_jax.predict(model, rows, quiet=True)
    assert names == ours.class_names and np.ptp(ours.probabilities[:, 0]) > 0.3
    np.testing.assert_allclose(probabilities, ours.probabilities, atol=1e-4)


def test_a_model_of_images(tmp_path, backbone, capsys):
    names = list(photo_folder(tmp_path / "photos", each=10))
    lnl_jax.save_model(lnl_jax.fit(tmp_path / "photos", backbone=backbone, image_size=42, quiet=True), tmp_path / "m")
    command = ["export", str(tmp_path / "m"), "--out", str(tmp_path / "m.onnx")]
    assert main(command) == 0
    assert "uint8[batch, 42, 42, 3]" in capsys.readouterr().out
    check_against_caller(tmp_path / "m", tmp_path / "m.onnx", [str(tmp_path / "photos" / name) for name in names[::7]])
    assert "exists already" in refusal(main, command, capsys)


@pytest.mark.filterwarnings("ignore:1 of 3 texts are longer")
def test_a_model_of_texts(tmp_path, monkeypatch):
    monkeypatch.delenv("LNL_PRECISION")  # so that a CPU with bfloat16 trains in that
    things = {"fruit": "apple pear plum cherry lemon mango", "tool": "hammer saw drill wrench chisel axe"}
    rows = [(f"{start} {thing}", label) for label in things for thing in things[label].split() for start in ("a", "my")]
    model = lnl_jax.fit(dict(zip(("text", "label"), zip(*rows, strict=True), strict=True)), quiet=True)
    lnl_jax.export(model, tmp_path / "m.onnx")
    check_against_caller(model, tmp_path / "m.onnx", ["a peach", "Where is the screwdriver?", "ripe figs " * 200])
    with pytest.raises(lnl_jax.InputError, match="give a single text in a list"):
        lnl_jax.predict(model, "a peach " * 100)


def test_every_learner_and_the_nets_of_any_format(tmp_path):
    rows, truth = blobs([30] * 3, features=8, spread=1.5)
    fitted = lnl_jax.fit({"embeddings": rows, "labels": truth}, quiet=True)
    part = Part(0, 8, is_columns=True)
    members = tuple(learners.fit(kind, part, rows, np.eye(3)[truth]) for kind in learners.KINDS)
    fitted = replace(fitted, blend=fitted.blend._replace(members=members, weights=np.ones(4, "f")))
    images = np.random.default_rng(0).integers(256, size=(5, 28, 28, 3), dtype=np.uint8)
    stored = ROOT / "tests/stored"
    cases = (fitted, "embeddings", rows), (stored / "format3", "embeddings", rows)
    for number, (model, name, inputs) in enumerate((*cases, (stored / "format2_finetuned", "images", images))):
        lnl_jax.export(model, path := tmp_path / f"{number}.onnx")
        [found] = onnxruntime.InferenceSession(path).run(None, {name: inputs})
        np.testing.assert_allclose(found, lnl_jax.predict(model, {name: inputs}, quiet=True).probabilities, atol=1e-4)


@pytest.mark.parametrize("network", [ResNet(), SiglipVision(16, 1, 2, 16, patch=8, grid=2)], ids=["resnet", "siglip"])
def test_the_other_backbones(network):
    images = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3)).astype(np.float32)
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), images, False))
    variables = jax.tree.map(lambda each: rng.uniform(0, 2 / np.prod(each.shape[:-1]), each.shape).astype("f"), shapes)
    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), 32, 32, 3), np.float32)
    with convolution.native():
        exported = translate(lambda x: network.apply(variables, x, False), {"x": rows}, "y")
    [found] = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"x": images})
    np.testing.assert_allclose(found, jax.jit(lambda v: network.apply(v, images, False))(variables), rtol=2e-3)
