"""The heads, and the folds that they share."""

import numpy as np
import pytest
from helpers import blobs
from sklearn.linear_model import Ridge

from lnl_jax.posterior import UNVERIFIED, Evidence, heads
from lnl_jax.posterior.folds import assign_folds
from lnl_jax.posterior.heads import neighbours, ridge, trees
from lnl_jax.posterior.linear import LinearHeads

FEATURES, TRUTH = blobs([100] * 3, features=12)
FOLDS = np.arange(300) % 20


def test_folds_are_stratified_and_keep_groups_together():
    labels, groups = np.repeat([0, 1], [55, 10]), np.r_[np.zeros(5, int), np.arange(60)]
    folds = assign_folds(np.random.default_rng(0), labels, groups, 5)
    assert len(set(folds[:6])) == 1
    assert np.bincount(folds[55:]).tolist() == [2] * 5


@pytest.mark.parametrize("head", [ridge.STRAIGHT, ridge.KERNEL, neighbours.NEIGHBOURS, trees.TREES])
def test_a_head_learns_the_classes_but_never_sees_its_own_fold(head):
    rows = heads.Rows(FEATURES, (FEATURES - FEATURES.mean(0)) / FEATURES.var(0).sum() ** 0.5)
    is_own = FOLDS % head.folds == 2
    scores = heads.held_out_scores(head, rows, TRUTH, 3, FOLDS)
    misled = heads.held_out_scores(head, rows, np.where(is_own, 0, TRUTH), 3, FOLDS)
    assert np.mean(scores.argmax(1) == TRUTH) > 0.95
    assert (scores[is_own] == misled[is_own]).all() and (scores[~is_own] != misled[~is_own]).any()


def test_the_linear_head_never_sees_its_own_fold():
    def logits(labels):
        evidence = Evidence(FEATURES, labels, 3, np.full(300, UNVERIFIED))
        return LinearHeads(evidence, FEATURES / 4, np.ones(12, np.float32), FOLDS, seed=0).train(np.eye(3))

    is_own = FOLDS % 10 == 2
    rotated = np.where(is_own, (TRUTH + 1) % 3, TRUTH)  # which keeps each label's share
    np.testing.assert_array_equal((logits(TRUTH) != logits(rotated)).any(1), ~is_own)


def test_ridge_regression_matches_scikit_learns(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([2.0]))
    theirs = Ridge(2 * FEATURES.var(0).sum()).fit(FEATURES, np.eye(3)[TRUTH])
    np.testing.assert_allclose(
        ridge.scores(ridge.fit(FEATURES, TRUTH, 3), FEATURES), theirs.predict(FEATURES), atol=1e-4
    )


def test_scores_on_any_scale_become_the_log_odds_that_drew_the_labels():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=(6000, 3)).astype(np.float32)
    labels = (log_odds + rng.gumbel(size=(6000, 3))).argmax(1)
    found, beats_chance = heads.on_own_scale(50 * log_odds + 7, labels, np.full(3, 1 / 3))
    assert beats_chance and found.std() == pytest.approx((2 / 3) ** 0.5, rel=0.1)
    assert not heads.on_own_scale(log_odds, rng.permutation(labels), np.full(3, 1 / 3))[1]
