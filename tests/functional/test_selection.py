import jax.numpy as jnp
import numpy as np
import pytest
from jax import jit
from sklearn.mixture import GaussianMixture

from lnl_jax.base import Labels
from lnl_jax.functional import bayes, gmm, losses, selection
from lnl_jax.methods.parts.division import Divider
from lnl_jax.methods.rss_mgm import RSSMGMConfig, Split, loss_terms, split


@pytest.mark.parametrize("seed", range(4))
def test_gmm_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    values = np.r_[rng.normal(0.2, 0.05, 600), rng.normal(0.6, 0.12, 400)].astype(np.float32)
    theirs = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0).fit(values[:, None])
    ours, order = jit(gmm.fit)(values), np.argsort(theirs.means_[:, 0])
    np.testing.assert_allclose(ours.means, theirs.means_[order, 0], atol=2e-3)
    np.testing.assert_allclose(ours.weights, theirs.weights_[order], atol=5e-3)


def test_the_smallest_loss_is_never_called_noisy():
    rng = np.random.default_rng(0)
    values = np.r_[0, rng.normal(3, 0.05, 500), rng.normal(6, 1.5, 500).clip(3.5)].astype(np.float32)
    assert jit(gmm.clean_probability)(values)[0] > 0.5


def test_masks():
    assert jit(selection.consensus)(jnp.array([[0.9, 0.9, 0.5], [0.6, 0.4, 0.9]])).tolist() == [True, False, False]
    values = jnp.array([3.0, 0, 2, 1, 4])
    assert jit(selection.small_loss)(values, 0.5).tolist() == [False, True, False, True, False]
    assert selection.small_loss(values, 0.1, values > 1).tolist() == [False, False, True, False, False]
    per_class = selection.small_loss_per_class(values, jnp.array([0, 0, 0, 0, 1]), 2, 0.5)
    assert per_class.tolist() == [False, True, False, True, True]
    assert jit(selection.margin)(jnp.array([[1.0, 4, 2]])).tolist() == [2]
    assert selection.margin(jnp.array([[1.0, 4, 2]]), jnp.array([0])).tolist() == [-3]


@pytest.mark.parametrize(
    ("smoothing", "own", "passes"), [(0, 0.57, False), (0, 0.59, True), (0.6, 1 / 80, True), (0.6, 0.95, False)]
)
def test_js_selection_thresholds(smoothing, own, passes):
    label = jnp.array([0])
    prediction, target = losses.smooth_labels(label, 80, 1 - own), losses.smooth_labels(label, 80, smoothing)
    assert jit(selection.js_clean)(prediction, target, 0.75).tolist() == [passes]


def divide(logits, given, history=None):
    divider, labels = Divider("window", 2, 0.5), Labels(given, jnp.zeros(len(given), bool), 2)
    return divider.divide(divider.init(len(logits), labels) if history is None else {"window": history}, logits, labels)


def test_each_net_gets_its_peers_split():
    says_zero = jnp.tile(jnp.array([5.0, 0]), (4, 1))
    found = divide(jnp.stack([says_zero, -says_zero]), jnp.array([0, 0, 1, 1]))
    assert found.clean.tolist() == [[False, False, True, True], [True, True, False, False]]
    assert not any(found.alerts.values())


def test_equal_losses_are_all_clean_with_an_alert():
    found = divide(jnp.zeros((1, 4, 2)), jnp.array([0, 0, 1, 1]))
    assert found.clean.all()
    assert [message[:20] for message, on in found.alerts.items() if on] == ["all losses are equal"]


def test_an_empty_consensus_falls_back_on_the_latest_split():
    found = divide(jnp.tile(jnp.array([5.0, 0]), (1, 4, 1)), jnp.array([0, 0, 1, 1]), jnp.zeros((1, 2, 4)))
    assert found.clean.tolist() == [[True, True, False, False]]
    assert [message[:27] for message, on in found.alerts.items() if on] == ["too few rows count as clean"]


# Every label is 0. The rows: close to the smoothed label; confident of it; sure of another class; in two minds
# between other classes; and with views that disagree.
WEAK = jnp.log(
    jnp.array([[0.4, 0.3, 0.3], [0.99, 0.005, 0.005], [0.005, 0.99, 0.005], [1e-4, 0.6, 0.4], [0.005, 0.99, 0.005]])
)
STRONG = WEAK.at[4].set(WEAK[4, jnp.array([0, 2, 1])])


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ({}, "ccr-o"),
        ({"rss": False}, "crr-o"),
        ({"mgm": False}, "ccrrr"),
        ({"view_margin": False}, "ccr-r"),
        ({"prediction_margin": False}, "ccrro"),
        ({"margin_of": "given_label"}, "cc--o"),
        ({"js_label": "one_hot"}, "ccr-o"),
        ({"js_label": "one_hot", "smooth_confidence": False}, "-cr-o"),
    ],
)
def test_rss_mgm_subsets_and_ablations(switch, expected):
    found = jit(split, static_argnums=3)(
        WEAK, STRONG, jnp.zeros(5, int), RSSMGMConfig(smoothing=0.6, js_threshold=0.8, **switch)
    )
    assert [mask.tolist() for mask in found] == [[each == letter for each in expected] for letter in "cro"]


def test_default_smoothing_leaves_the_label_likeliest():
    assert [RSSMGMConfig().smoothing_for(classes) for classes in (2, 10, 80)] == [0.06, 0.3, 0.6]


def test_rss_mgm_loss_terms():
    weak, strong = jnp.log(jnp.array([[0.8, 0.2]] * 2)), jnp.log(jnp.array([[0.8, 0.2], [0.4, 0.6]]))
    subsets = Split(*jnp.array([[True, False], [False, True], [False, False]]))
    terms = loss_terms(weak, strong, jnp.zeros(2, int), subsets, jnp.ones(2, bool), RSSMGMConfig(smoothing=0.1))
    assert terms["labelled"] == pytest.approx(-(0.9 * np.log(0.8) + 0.1 * np.log(0.2)) / 2, rel=1e-5)
    assert terms["relabelled"] == pytest.approx(-(9 * np.log(0.6) + 4 * np.log(0.4)) / 13 / 2, rel=1e-5)
    assert terms["consistency"] == pytest.approx(0.4 * np.log(6) / 4, rel=1e-5)


def test_bayes_rule_tells_right_labels_from_wrong_ones_where_the_loss_cannot():
    """Each class gives 40% of its labels to the next, and a net has learned just that, more surely on some rows."""
    rng = np.random.default_rng(0)
    truth = np.arange(5000) % 5
    labels = np.where(rng.random(5000) < 0.4, (truth + 1) % 5, truth)
    matrix = 0.6 * np.eye(5) + 0.4 * np.roll(np.eye(5), 1, 1)
    sureness = rng.uniform(0.5, 0.99, (5000, 1))
    probabilities = sureness * matrix[truth] + (1 - sureness) / 5
    np.testing.assert_allclose(bayes.anchored_noise_matrix(probabilities, labels), matrix, atol=0.08)
    is_clean = bayes.clean_probability(np.log(probabilities), labels) > 0.5
    assert np.mean(is_clean == (labels == truth)) > 0.99
    of_label = probabilities[np.arange(5000), labels]
    assert max(np.mean((of_label > cut) == (labels == truth)) for cut in np.linspace(0, 1, 50)) < 0.99
