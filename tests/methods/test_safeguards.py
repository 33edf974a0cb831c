"""What keeps a selection from emptying, and a long run from memorising."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lnl_jax.base import Budget, Labels
from lnl_jax.methods import auto, rss_mgm
from lnl_jax.methods.parts.division import TOO_FEW_CLEAN, Divider

GIVEN = jnp.arange(200) % 2
LABELS = Labels(GIVEN, jnp.zeros(200, bool), 2)


@pytest.mark.parametrize(("least_clean", "kept"), [(0.0, 2), (0.5, 120)])
def test_a_nearly_empty_clean_set_falls_back_on_each_classs_smallest_losses(least_clean, kept):
    predicted = jnp.where(jnp.arange(200) < 120, GIVEN, 1 - GIVEN)
    loss = jnp.linspace(10, 10.1, 200).at[:2].set(0)  # the mixture calls only two rows clean
    divider = Divider("history", window=1, threshold=0.5, least_clean=least_clean)
    division = divider.divide(divider.init(1, LABELS), jax.nn.one_hot(predicted, 2)[None], LABELS, loss[None])
    assert np.flatnonzero(division.clean[0]).tolist() == list(range(kept))
    assert division.alerts[TOO_FEW_CLEAN] == (kept > 2)


@pytest.mark.parametrize(
    ("budget", "epochs"), [(Budget(8, 2, False), 30), (Budget(8, 2, True), 100), (Budget(300, 10, True), 290)]
)
def test_rss_mgms_threshold_rises_no_faster_in_a_short_run(budget, epochs):
    assert rss_mgm.RSSMGMConfig().ramp_epochs(budget) == epochs


def test_rss_mgms_final_threshold_shuts_out_rows_that_the_net_knows_nothing_of():
    undecided, labels = jnp.zeros((1, 80)), jnp.zeros(1, int)
    assert [rss_mgm.split(undecided, undecided, labels, progress=end).clean.item() for end in (0, 1)] == [True, False]


def test_autos_targets_cannot_drift_all_the_way_to_memorised_labels():
    given = np.asarray(GIVEN)
    truth = np.c_[np.where(np.eye(2)[given], 0.3, 0.7), np.zeros(200)].astype(np.float32)
    method = auto.auto(Budget(6, 1, False), auto.AutoConfig(fewest_to_refine=1))[-1].method
    memory = method.init(LABELS) | auto.beliefs(truth, given)
    for _ in range(3):
        memory |= method.plan(jax.random.key(0), memory, {"logits": 30 * np.eye(2)[given][None]}, LABELS).memory
    np.testing.assert_allclose(memory["targets"][np.arange(200), given], 0.3 * 0.3 + 0.7, atol=1e-4)


def refined_thrice(given, truth, **options):
    """`auto`'s memory, after a vague posterior and a net that has come to know the true classes."""
    labels = Labels(given, np.zeros(len(given), bool), 4)
    vague = np.c_[0.5 * np.eye(4)[given] + 0.125, np.zeros(len(given))].astype(np.float32)
    method = auto.auto(Budget(6, 1, False), auto.AutoConfig(fewest_to_refine=1, **options))[-1].method
    memory = method.init(labels) | auto.beliefs(vague, given)
    logits = 4 * np.eye(4)[truth] + np.random.default_rng(0).normal(0, 0.1, (len(truth), 4))
    for _ in range(3):
        memory |= method.plan(jax.random.key(0), memory, {"logits": logits[None]}, labels).memory
    return memory


def test_auto_learns_a_habit_from_its_net_and_reports_the_rows_that_it_then_changes():
    truth = np.arange(4000) % 4
    slipped = (truth == 0) & (np.arange(4000) % 20 < 8)
    memory = refined_thrice(np.where(slipped, 1, truth), truth, least_noise_to_refine=0)
    np.testing.assert_allclose(memory["noise_matrix"][0], [0.6, 0.4, 0, 0], atol=0.06)
    assert memory["noise_matrix"][2, 2] < 0.7  # no habit, so it keeps the first estimate
    assert memory["targets"][slipped, 0].min() > 0.9
    assert memory["subsets"][1].tolist() == slipped.tolist()


@pytest.mark.parametrize(
    ("has_backbone", "is_allowed", "refines"), [(True, True, True), (False, True, False), (True, False, False)]
)
def test_in_light_noise_auto_lets_only_a_backbone_overrule_the_heads(has_backbone, is_allowed, refines):
    given = np.arange(400) % 4
    believed = np.c_[0.96 * np.eye(4)[given] + 0.01, np.zeros(400)].astype(np.float32)
    believed[0] = [0.1, 0.9, 0, 0, 0]  # the heads doubt a right label
    labels = Labels(given, np.zeros(400, bool), 4)
    config = auto.AutoConfig(fewest_to_refine=1, refine_with_backbone=is_allowed)
    method = auto.auto(Budget(6, 1, False, has_backbone), config)[-1].method
    memory = method.init(labels) | auto.beliefs(believed, given)
    memory |= method.plan(jax.random.key(0), memory, {"logits": 4 * np.eye(4)[given][None]}, labels).memory
    assert memory["targets"][0].argmax() == (0 if refines else 1)


@pytest.mark.parametrize(("first_row", "expected"), [([0.7, 0.3, 0, 0], True), ([0.7, 0.1, 0.1, 0.1], False)])
def test_auto_refines_in_light_noise_only_if_that_comes_from_habits(first_row, expected):
    matrix = np.vstack([first_row, np.eye(4)[1:]])
    assert auto.is_worth_refining(matrix, 0.075, np.arange(400) % 4, auto.AutoConfig()) == expected
