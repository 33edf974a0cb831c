"""What can be checked of GPUs and TPUs without one."""

import chex
import jax
import numpy as np
import pytest
from helpers import COLOURS
from tiny_runs import SETTINGS, by_family, run

from lnl_jax import methods
from lnl_jax.config import Setup, override
from lnl_jax.data.source import Source
from lnl_jax.errors import InputError
from lnl_jax.models import ModelConfig, build_model
from lnl_jax.runtime import hardware, parallel
from speed import passes

LABELS = np.arange(96) % 3
IMAGES = (np.array(COLOURS)[LABELS, None, None] + np.random.default_rng(0).integers(-20, 20, (96, 8, 8, 3))).astype("B")
SOURCE = Source(IMAGES, LABELS, 3, np.arange(96) < 9)


def last_step(method, source=SOURCE, **settings):
    setup = override(Setup(), SETTINGS | {"method": method, "model.name": "cnn4"} | settings)
    recipe = methods.recipe(method, setup.train.budget, setup)
    return passes.last_step(setup, recipe, build_model(setup.model, 3, recipe), source)


@pytest.mark.parametrize("method", by_family(methods.hosts()))
def test_a_step_on_images_under_hambr_lowers_for_tpu_and_cuda_in_bfloat16(method, monkeypatch):
    monkeypatch.setenv("LNL_PRECISION", "bfloat16")
    step, arguments = last_step(f"{method}+hambr", **{"feed.steps_per_call": 2})
    exported = jax.export.export(jax.jit(step), platforms=["tpu", "cuda"])(*arguments)
    products = [line for line in exported.mlir_module().splitlines() if "stablehlo.convolution" in line]
    assert products and all("xbf16>" in line for line in products)
    assert {str(each.dtype) for each in exported.out_avals} <= {"float32", "float16", "int32", "bool"}


def test_a_network_is_sized_for_the_crop():
    step, arguments = last_step(
        "ce", **{"augment.crop": 0.5, "model.name": "cnn7"}, source=Source(np.tile(IMAGES, (1, 2, 2, 1)), LABELS, 3)
    )
    assert arguments[0].learners[0].params["backbone"]["Dense_0"]["kernel"].shape == (16, 512)
    step.lower(*arguments)


def test_vgg_drops_features_only_in_training():
    model, images = build_model(ModelConfig("vgg19_bn"), 3), np.zeros((1, 2, 32, 32, 3), "f")
    variables = jax.eval_shape(lambda: model.init(jax.random.key(0), images[0], False))

    def program(train):
        def apply(variables, key, x):
            return model.apply(variables, x, train, rngs={"dropout": key}, mutable=["batch_stats"])

        return parallel.pmap(apply).lower(variables, jax.random.key(0), images).as_text()

    assert "bernoulli" in program(True) and "bernoulli" not in program(False)


def test_only_views_that_are_mixed_travel_between_devices():
    one_view = 16 * 8 * 8 * 3
    assert passes.gathered_bytes(*last_step("rss_mgm")) < one_view / 2
    assert 2 * one_view < passes.gathered_bytes(*last_step("dividemix")) < 2.5 * one_view


def test_streaming_and_long_calls_change_nothing():
    expected = run("dividemix")[-1]
    for settings in ({"feed.resident_megabytes": 0}, {"feed.steps_per_call": 4}):
        found = run("dividemix", settings)[-1]
        chex.assert_trees_all_close(found.state, expected.state, atol=1e-5)
        assert found.metrics == pytest.approx(expected.metrics, abs=1e-5)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_both_precisions_learn_from_cropped_images(precision, monkeypatch):
    monkeypatch.setenv("LNL_PRECISION", precision)
    assert build_model(ModelConfig("cnn4"), 3).precision == precision
    assert run("ce", {"model.name": "cnn4", "augment.crop": 0.75}, source=SOURCE, test=SOURCE)[-1].test_accuracy == 1


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("LNL_PRECISION", "half")
    with pytest.raises(InputError, match="LNL_PRECISION"):
        hardware.precision(convolutions=True)
