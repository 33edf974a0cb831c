"""What the loop promises for every method."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache

import chex
import jax.numpy as jnp
import numpy as np
import pytest
import tiny_runs
from helpers import ROOT
from tiny_runs import INPUTS, LABELS, TRUTH, run

from lnl_jax import methods, optimizers
from lnl_jax.base import Budget
from lnl_jax.data import batches
from lnl_jax.data.source import Source

METHODS = [*methods.HOSTS, "hambr", "dividemix+hambr", "rss_mgm+hambr"]
LEARNERS = [name for name in METHODS if name != "rss_mgm_as_printed"]


@cache
def traced_run(method):
    traces = Counter()

    @cache
    def counted(function):
        def wrapper(*arguments):
            traces[function] += 1
            return function(*arguments)

        return wrapper

    return run(method, change=lambda each: each._replace(loss=counted(each.loss), plan=counted(each.plan))), traces


@pytest.mark.parametrize("method", METHODS)
def test_a_method_compiles_each_phase_once_resumes_exactly_and_learns(method):
    reports, traces = traced_run(method)
    assert set(traces.values()) == {1}
    chex.assert_trees_all_equal(run(method, state=reports[1].state)[-1].state, reports[-1].state)
    if method in LEARNERS:
        assert reports[-1].test_accuracy > 0.9
        for name in {"clean", "support"} & set(reports[-1].selections):
            chosen = reports[-1].selections[name]
            assert ((LABELS == TRUTH) & chosen).sum() / chosen.sum() > np.mean(LABELS == TRUTH) + 0.1


@pytest.mark.parametrize("host", ["psscl", "dividemix", "ce"])
def test_hambr_at_weight_zero_is_its_host(host):
    def shared_parts(reports):
        return [(net.params["backbone"], net.params["head"], net.stats["backbone"]) for net in reports[-1].state.nets]

    plain = shared_parts(run(host))
    chex.assert_trees_all_close(shared_parts(run(f"{host}+hambr", {"hambr.weight": 0})), plain, atol=2e-5)
    if host == "ce":
        with pytest.raises(AssertionError):
            chex.assert_trees_all_close(shared_parts(run("ce+hambr")), plain, atol=1e-3)


def test_outliers_can_be_redrawn_every_step():
    reports = run("ce+hambr", {"hambr.redraw": "step"})
    assert reports[-1].metrics["hambr"] < reports[3].metrics["hambr"]
    assert reports[-1].test_accuracy > 0.9


@pytest.mark.parametrize("empty", [{"noisy"}, {"clean", "noisy", "support"}])
def test_empty_pools_give_finite_training(empty):
    def emptied(method):
        def plan(*arguments):
            made = method.plan(*arguments)
            return made._replace(pools={name: pool & (name not in empty) for name, pool in made.pools.items()})

        return method._replace(plan=plan)

    last = run("hambr", change=emptied)[-1]
    assert last.metrics["unlabelled"] == last.metrics["contrastive"] == 0
    assert (last.metrics["loss"] == 0) == ("clean" in empty)


@pytest.mark.parametrize("method", ["dividemix", "rss_mgm", "auto"])
def test_verified_rows_always_count_as_clean(method):
    verified = (LABELS != TRUTH) & (np.arange(len(LABELS)) < 20)
    assert run(method, source=Source(INPUTS, LABELS, 3, verified))[-1].selections["clean"][:, verified].all()


def test_one_and_four_devices_agree(tmp_path):
    names = ["hambr", "rss_mgm", "auto"]
    command = [sys.executable, tiny_runs.__file__, tmp_path / "four.npz", *names]
    subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}, check=True)
    four = np.load(tmp_path / "four.npz")
    assert four["devices"] == 4
    assert four["uneven"] > 0.9
    for name in names:
        np.testing.assert_allclose(four[name], tiny_runs.final_weights(name), atol=1e-3)


@pytest.mark.parametrize("epochs", [2, 3, 7, 30])
@pytest.mark.parametrize("method", methods.names())
def test_every_recipe_spends_exactly_its_budget(method, epochs):
    recipe = methods.recipe(method, optimizers.TrainConfig(epochs=epochs, warmup=1 / 3).budget)
    assert sum(phase.epochs for phase in recipe) == epochs
    assert recipe[-1].name == "main"


def test_the_window_fills_during_the_last_warm_up_epochs():
    recipe = methods.recipe("hambr", Budget(30, 10))
    assert [(phase.epochs, bool(phase.method.layout.sweep)) for phase in recipe] == [(6, False), (4, True), (20, True)]


def test_learning_rates_follow_the_papers():
    cosine = optimizers.TrainConfig()
    linear = optimizers.TrainConfig(epochs=300, learning_rate=1e-3, final_rate=0.1, decay="linear", decay_from=80 / 300)
    np.testing.assert_allclose(
        optimizers.learning_rate(cosine, jnp.array([0, 15, 30])), [0.02, 0.0101, 2e-4], rtol=1e-4
    )
    np.testing.assert_allclose(
        optimizers.learning_rate(linear, jnp.array([80, 190, 300])), [1e-3, 5.5e-4, 1e-4], rtol=1e-4
    )


def test_an_epoch_sees_each_row_of_its_pool_once():
    pool = np.arange(30) % 3 == 0
    index, valid = batches.index_table(np.random.default_rng(0), pool, count=10, steps=4, size=3, width=4)
    assert sorted(index[valid]) == list(range(0, 30, 3))
    assert valid.sum(1).tolist() == [3, 3, 3, 1]
    assert pool[index].all()


def test_only_one_file_calls_pmap():
    assert [path.name for path in (ROOT / "lnl_jax").rglob("*.py") if "jax.pmap" in path.read_text()] == ["parallel.py"]
