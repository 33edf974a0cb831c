import numpy as np
import pytest
from scipy.special import softmax

from lnl_jax import learners
from lnl_jax.learners import blend, trees
from lnl_jax.posterior import Part
from lnl_jax.posterior.heads.trees import grown


@pytest.mark.parametrize("seen", [[0, 1, 2, 3], [1, 3]])
def test_trees_as_arrays_predict_as_scikit_learns_do(seen):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(500, 5)).astype(np.float32)
    columns[:, 4] = 1 + rng.integers(4, size=500) * np.finfo(np.float32).eps  # thresholds fall between neighbours
    labels = np.array(seen)[(np.unique(columns[:, 4], return_inverse=True)[1] + (columns[:, 1] > 0)) % len(seen)]
    used = np.array([1, 2, 4])
    booster = grown(columns[:, used], labels, max_iter=20, max_depth=trees.DEPTH)
    expected = np.zeros((500, 4))
    expected[:, seen] = booster.predict_proba(columns[:, used])
    found = np.exp(trees.Trees.of(booster, used, 4).scores(columns)) - trees.LEAST_CHANCE
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("kind", learners.KINDS)
def test_a_learner_follows_soft_targets_and_their_weights(kind):
    columns = np.repeat([[0, 9], [1, 9], [1, 9]], 60, axis=0).astype(np.float32)
    targets = np.repeat([[0.7, 0.3, 0], [0, 1, 0], [0.1, 0, 0]], 60, axis=0)
    member = learners.fit(kind, Part(0, 2, True), columns, targets)
    assert member.scores(columns[[0, -1]]).argmax(1).tolist() == [0, 1]
    of_one_class = learners.fit(kind, Part(0, 2, True), columns, np.tile([0.0, 1, 0], (180, 1)))
    assert np.isfinite(of_one_class.scores(columns)).all()


def test_weighing_finds_the_scale_and_the_shares_and_drops_noise():
    rng = np.random.default_rng(0)
    evidence, noise = rng.normal(size=(2, 4000, 3))
    chances = softmax(2 * evidence + [1.5, 0, -1], axis=1)
    weighing = blend.weigh(np.stack([7 * evidence, noise]), chances, chances.mean(0))
    assert weighing.shares.tolist() == [1, 0]
    found = softmax(weighing.weights[0] * 7 * evidence + weighing.biases, axis=1)
    np.testing.assert_allclose(found, chances, atol=0.02)
