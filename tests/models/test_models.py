import os
import re
import shutil
from collections import Counter

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from lnl_jax import InputError
from lnl_jax.models import ModelConfig, build_model, convolution, layers, weights, winograd, winograd_tiles
from lnl_jax.models.resnet import ResNet


@pytest.mark.parametrize(
    ("name", "parameters", "features"),
    [("cnn7", 652_722, 512), ("preact_resnet18", 11_171_274, 512), ("vgg19_bn", 38_953_418, 4096)],
)
def test_sizes(name, parameters, features):
    model = build_model(ModelConfig(name), 10)
    outputs, variables = jax.eval_shape(
        lambda: model.init_with_output(jax.random.key(0), np.zeros((2, 32, 32, 3)), False)
    )
    assert outputs["features"].shape == (2, features)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == parameters


KERNELS = [(3, 1), (3, 2), (1, 2), (7, 2)]
MAPS = [(1, 1), (2, 2), (1, 3), (4, 3), (24, 21)]


@pytest.mark.parametrize(
    ("shape", "size", "stride", "channels"),
    [(shape, *kernel, 3) for shape in MAPS for kernel in KERNELS]
    + [((side, side), 3, stride, 3) for side in winograd.SIDES for stride in (1, 2)]
    + [((side, side), 3, 1, winograd_tiles.FEWEST_CHANNELS) for side in (12, 32)],
)
def test_our_convolution_and_two_orders_of_derivatives_are_xlas(shape, size, stride, channels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, *shape, channels)).astype("f")
    kernel = rng.normal(size=(size, size, channels, channels + 2)).astype("f") * 3 / channels
    padding, layout = [(size // 2, size // 2)] * 2, ("NHWC", "HWIO", "NHWC")

    def results(convolve):
        def value_and_gradients(*both):
            value, backward = jax.vjp(lambda x, kernel: convolve(x, kernel, (stride, stride)), *both)
            return value, backward(jax.numpy.sin(value))

        def everything(*both):
            first, backward = jax.vjp(value_and_gradients, *both)
            return first, backward(jax.tree.map(lambda each: jax.numpy.full_like(each, 0.01), first))

        return jax.jit(everything)(x, kernel)

    expected = results(lambda *arguments: jax.lax.conv_general_dilated(*arguments, padding, dimension_numbers=layout))
    chex.assert_trees_all_close(results(convolution.convolve), expected, atol=2e-3)


def test_our_pooling_is_flaxs():
    x = np.random.default_rng(0).normal(size=(2, 5, 6, 3)).astype("f")
    np.testing.assert_array_equal(layers.max_pool(x), nn.max_pool(x, (2, 2), (2, 2)))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (5, 6), (16, 16)])
def test_our_overlapping_pooling_and_its_gradient_are_flaxs(shape):
    x = np.random.default_rng(0).normal(size=(2, *shape, 3)).astype("f")

    def results(pool):
        value, backward = jax.vjp(pool, x)
        return value, backward(value)

    expected = results(lambda x: nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1))))
    chex.assert_trees_all_close(results(layers.overlapping_max_pool), expected, atol=1e-6)


# Sums over each quarter of the features, from timm 1.0.32 and transformers 5.27.1 on the same pattern.
@pytest.mark.parametrize(
    ("name", "side", "expected"),
    [
        ("resnet18", 32, [81.7985, 106.6907, 71.9975, 80.357]),
        ("resnet18", 224, [87.6644, 109.6632, 98.6143, 112.5884]),
        ("resnet50", 224, [215.3396, 213.7915, 216.653, 209.0014]),
        ("dinov2-small", 224, [37.1701, 12.7824, -54.3403, 0.0927]),
    ],
)
def test_pretrained_backbones_match_their_references(name, side, expected):
    try:
        folder = weights.locate(name)
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("huggingface.co cannot be reached")
    y, x, c = np.mgrid[:side, :side, :3]
    pattern = (127.5 + 127.5 * np.sin(x / (5 + 2 * c) + np.cos(y / (7 + c)) * 3)).astype(np.float32)
    network = weights.architecture(folder)
    with jax.default_matmul_precision("highest"):
        features = jax.jit(network.apply, static_argnums=2)(
            weights.load_variables(folder, network), pattern[None], False
        )
    np.testing.assert_allclose(features.reshape(4, -1).sum(1), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", '{"model_type": "bert"}', "neither"),
        ("config.json", "[", "not a model's config"),
        ("config.json", '{"architecture": "resnet18"}', "does not match"),
        ("model.safetensors", "junk", "cannot read"),
    ],
)
def test_a_wrong_folder_of_weights_names_the_cause(backbone, tmp_path, file, content, cause):
    folder = shutil.copytree(backbone, tmp_path / "copy")
    (folder / file).write_text(content)
    with pytest.raises(InputError, match=cause):
        weights.load_variables(folder, weights.architecture(folder))


def test_an_accelerator_gets_native_convolutions_and_pooling():
    model = build_model(ModelConfig("cifar_resnet18"), 10).clone(backbone=ResNet())
    images = np.zeros((2, 32, 32, 3), np.float32)
    variables = jax.eval_shape(lambda: model.init(jax.random.key(0), images, False))

    def operations():
        loss = jax.grad(lambda variables: model.apply(variables, images, True, mutable=True)[0]["logits"].sum())
        return Counter(re.findall(r"stablehlo\.(\w+)", jax.jit(loss).lower(variables).as_text()))

    assert operations()["dot_general"] > 50
    with convolution.native():
        native = operations()
    # Twenty layers have three convolutions each, but the first needs no gradient of its input.
    assert native["convolution"] == 59 and native["dot_general"] + native["pad"] + native["slice"] < 10
