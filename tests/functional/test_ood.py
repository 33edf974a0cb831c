import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import blobs, flipped

from lnl_jax import posterior
from lnl_jax.functional import ood, outliers, sphere
from lnl_jax.posterior.scorer import for_new_rows
from lnl_jax.sweeps.studies.measures import effective_rank


def test_the_two_conventions_of_fpr95_differ():
    # To flag 19 of these 20 outside rows the cut must fall to 49.5; accepting 95 inside rows lets in those below 94.
    found = ood.detection(np.arange(100.0), np.r_[9.5, 49.5, np.full(18, 200)])
    assert found == pytest.approx({"auroc": (10 + 50 + 1800) / 2000, "fpr95": 0.5, "fpr95_id": 0.1})


def test_scores_match_worked_numbers():
    logits = jnp.log(jnp.array([[1.0, 3.0]]))
    np.testing.assert_allclose([ood.softmax_score(logits), ood.energy_score(logits)], [[0.25], [-np.log(4)]], rtol=1e-5)
    references = jnp.array([[2.0, 0], [0, 3], [-1, 0]])
    np.testing.assert_allclose(
        [ood.knn_score(references[:1], references, k=k)[0] for k in (2, 3)], [2**0.5, 2], rtol=1e-5
    )
    bank = outliers.Bank(jnp.eye(2)[:, None], jnp.ones((2, 1)))
    np.testing.assert_allclose(ood.potential_score(jnp.array([[3.0, 4]]), bank), [-0.8], rtol=1e-5)
    assert effective_rank([2, 2, 2, 0]) == pytest.approx(3)


@pytest.mark.parametrize(
    ("config", "nearest", "second"),
    [({"kind": "gaussian"}, 0.85, 0.1), ({"kind": "perturbation"}, 0.7, 0.25), ({"kind": "mixup"}, 0.8, 0.5)],
)
def test_rival_samplers_stay_by_one_class_or_between_two(config, nearest, second):
    keys = sphere.normalize(jnp.eye(16)[:4, None] + 0.1 * jax.random.normal(jax.random.key(0), (4, 50, 16)))
    bank = outliers.Bank(keys.at[3].set(0), jnp.ones((4, 50)).at[3].set(0))
    points = jax.jit(outliers.virtual_outliers, static_argnums=2)(
        jax.random.key(1), bank, outliers.SamplerConfig(**config)
    )
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(np.sort(points[:, :3], 1).mean(0)[[2, 1]], [nearest, second], atol=0.13)


def test_nearest_pairs_start_between_neighbours():
    angles = jnp.array([0, 0.2, 2, 2.2, 2.05])
    centres, usable = jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1), jnp.arange(5) < 4
    points = outliers.midpoints(jax.random.key(0), centres, usable, 40, nearest=1)
    np.testing.assert_allclose(np.unique(np.arctan2(points[:, 1], points[:, 0]).round(2)), [0.1, 2.1], atol=1e-4)


def test_no_class_passes_one_half_where_one_member_in_a_hundred_is_left():
    faint = np.random.default_rng(0).normal(size=4000)
    signs = np.column_stack([faint, 7 * faint])
    slopes, shift = for_new_rows(signs, np.ones(2), -9.0)
    assert np.mean(signs @ slopes + shift > 0) == pytest.approx(0.01, abs=0.001)
    assert shift == pytest.approx(-2 * 2 * 2.33, abs=0.4)  # 2.33 deviations in each sign, at a slope of 2
    assert for_new_rows(signs[:20], np.ones(2), -9.0)[1] == -9


def test_a_class_that_training_never_met_is_suspected():
    embeddings, truth = blobs([300] * 6, spread=1.8)
    seen = (truth < 5) & (np.arange(len(truth)) % 3 > 0)
    unverified = np.full(seen.sum(), posterior.UNVERIFIED)
    scorer = posterior.infer(posterior.Evidence(embeddings[seen], flipped(truth[seen], 7, 5), 5, unverified)).scorer
    flagged = scorer(embeddings) > 0.5
    assert flagged[(truth < 5) & ~seen].mean() < 0.03
    assert flagged[truth == 5].mean() > 0.55
