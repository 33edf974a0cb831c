"""What the loop promises for every method."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache
from unittest.mock import Mock

import chex
import jax.numpy as jnp
import numpy as np
import pytest
import tiny_runs
from helpers import ROOT
from tiny_runs import INPUTS, LABELS, TRUTH, by_family, run

from lnl_jax import methods
from lnl_jax.base import Budget
from lnl_jax.data import batches
from lnl_jax.data.source import Source
from lnl_jax.loop import inference, optimizers
from lnl_jax.loop.epochs import _schedule
from lnl_jax.methods import auto

METHODS = [*methods.hosts(), "hambr", "rss_mgm+hambr"]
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

    def watched(each):
        return each._replace(loss=counted(each.loss), plan=each.plan if each.layout.host_plan else counted(each.plan))

    return run(method, change=watched), traces


@pytest.mark.parametrize("method", by_family(METHODS))
def test_a_method_compiles_each_phase_once_resumes_exactly_and_learns(method):
    reports, traces = traced_run(method)
    assert set(traces.values()) == {1}
    chex.assert_trees_all_equal(run(method, state=reports[2].state)[-1].state, reports[-1].state)
    if method in LEARNERS:
        assert reports[-1].test_accuracy > 0.9
        if method.startswith("pnp"):  # its head never sees a label
            return
        for name in {"clean", "support"} & set(reports[-1].selections):
            chosen = reports[-1].selections[name]
            assert ((LABELS == TRUTH) & chosen).sum() / chosen.sum() > np.mean(LABELS == TRUTH) + 0.1


@pytest.mark.parametrize("host", by_family(["psscl", "ce"]))
def test_hambr_at_weight_zero_is_its_host(host):
    def shared_parts(reports):
        return [(net.params["backbone"], net.params["head"], net.stats["backbone"]) for net in reports[-1].state.nets]

    plain = shared_parts(run(host))
    chex.assert_trees_all_close(shared_parts(run(f"{host}+hambr", {"hambr.weight": 0})), plain, atol=2e-5)
    if host == "ce":
        with pytest.raises(AssertionError):
            chex.assert_trees_all_close(shared_parts(run("ce+hambr")), plain, atol=1e-3)


def test_hambr_can_reuse_its_hosts_pass():
    reports = run("dividemix+hambr", {"hambr.view": "host", "hambr.weight": 1})
    assert 0 < reports[-1].metrics["hambr"] < reports[3].metrics["hambr"]
    assert reports[-1].test_accuracy > 0.9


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


@pytest.mark.parametrize("names", [["hambr"], pytest.param(methods.hosts(), marks=pytest.mark.thorough)])
def test_one_and_four_devices_agree(tmp_path, names):
    command = [sys.executable, tiny_runs.__file__, tmp_path / "four.npz", *names]
    subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}, check=True)
    four = np.load(tmp_path / "four.npz")
    assert four["devices"] == 4
    assert four["uneven"] > 0.9
    for name in names:
        np.testing.assert_allclose(four[name], tiny_runs.final_weights(name), atol=1e-3, err_msg=name)


@pytest.mark.thorough
@pytest.mark.parametrize("host", [name for name in methods.hosts() if name in LEARNERS])
def test_every_method_learns_under_hambr(host):
    last = run(f"{host}+hambr")[-1]
    assert last.test_accuracy > 0.85 and last.metrics["hambr"] > 0


@pytest.mark.parametrize("method", methods.names())
def test_every_recipe_spends_exactly_its_budget(method):
    for epochs in (2, 3, 7, 30):
        recipe = methods.recipe(method, optimizers.TrainConfig(epochs=epochs, warmup=1 / 3).budget)
        assert sum(phase.epochs for phase in recipe) == epochs
        assert recipe[-1].name == "main"


def test_each_stage_starts_afresh_and_runs_the_whole_schedule():
    reports = traced_run("longremix")[0]
    assert [report.phase for report in reports] == ["warm-up", "first stage", "first stage", "warm-up", "main", "main"]
    kernels = [report.state.nets[0].params["head"]["kernel"].ravel() for report in reports]
    assert np.corrcoef(kernels[1], kernels[2])[0, 1] > 0.9 > np.corrcoef(kernels[2], kernels[3])[0, 1]
    train = optimizers.TrainConfig(epochs=7, decay_early_stages=False)
    epochs = list(_schedule(methods.recipe("longremix", train.budget), train))
    found = [(each.number, each.train.epochs, each.train.final_rate) for each in epochs]
    assert found[2:4] == [(2, 3, 1.0), (0, 4, 0.01)]


def test_auto_refines_by_bayes_rule():
    memory = {
        "noise_matrix": np.array([[0.8, 0.2], [0.4, 0.6]]),
        "targets": np.array([[0.5, 0], [0, 1]]),
    }
    config = auto.AutoConfig(label_weight=2)
    found = auto.refined(memory, np.array([[0.25, 0.75], [0.75, 0.25]]), np.array([0, 1]), config)
    np.testing.assert_allclose(found, [[0.5 * 4 / 7, 0.5 * 3 / 7], [1 / 3, 2 / 3]], rtol=1e-5)


@pytest.mark.parametrize(
    ("wrong", "refining", "expected"),
    [(0.5, False, [0.72, 0.08]), (0.5, True, [0.6, 0.2]), (0.9, False, [0.144, 0.656]), (0.9, True, [0.576, 0.192])],
)
def test_auto_leans_on_labels_and_sure_rows_only_in_heavy_noise(wrong, refining, expected):
    found = auto.row_targets(jnp.array([[0.6, 0.2]]), jnp.array([1]), wrong, refining, auto.AutoConfig())
    np.testing.assert_allclose(found, [expected], rtol=1e-5)


def test_auto_sweeps_for_its_posterior_but_not_to_skip_refining(monkeypatch):
    watched = Mock(wraps=inference.survey)
    monkeypatch.setattr(inference, "survey", watched)
    run("auto", {"auto.fewest_to_refine": 1000}, test=None)
    assert watched.call_count == 1


def test_a_run_is_tied_only_to_the_options_that_its_method_reads():
    assert methods.declaration("hambr").reads == {"hambr", "psscl", "dividemix", "gce"}


def test_the_window_fills_during_the_last_warm_up_epochs():
    recipe = methods.recipe("hambr", Budget(30, 10))
    assert [(phase.epochs, bool(phase.method.layout.sweep)) for phase in recipe] == [(6, False), (4, True), (20, True)]


def test_learning_rates_follow_the_papers():
    cosine = optimizers.TrainConfig()
    linear = optimizers.TrainConfig(epochs=300, learning_rate=1e-3, final_rate=0.1, decay="linear", decay_from=80 / 300)
    np.testing.assert_allclose(
        optimizers.learning_rate(cosine, jnp.array([0, 15, 30])), [0.02, 0.0101, 2e-4], rtol=1e-4
    )
    for decay, expected in (("step", [1, 0.01, 0.01]), ("two_steps", [1, 0.1, 0.01])):
        drops = optimizers.TrainConfig(epochs=8, learning_rate=1, decay=decay, decay_from=0.5, decay_until=0.75)
        np.testing.assert_allclose(optimizers.learning_rate(drops, jnp.array([3.9, 4, 6])), expected, rtol=1e-4)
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
