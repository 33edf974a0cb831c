import jax
import numpy as np
from helpers import blobs, flipped

from lnl_jax.loop import pretrained
from lnl_jax.loop.step import Net
from lnl_jax.models.layers import BATCH_NORM_EPSILON


def test_the_fitted_head_sees_through_wrong_labels():
    features, truth = blobs([60] * 3)
    head = pretrained.fitted_head(jax.random.key(0), features, flipped(truth, 3), 3)
    assert np.mean((features @ head["kernel"] + head["bias"]).argmax(1) == truth) > 0.95


def test_resampled_heads_differ_and_each_sees_through_wrong_labels():
    features, truth = blobs([60] * 3)
    heads = [pretrained.resampled_head(jax.random.key(net), features, flipped(truth, 3), 3) for net in range(2)]
    assert not np.allclose(heads[0]["kernel"], heads[1]["kernel"], rtol=0.1)
    for head in heads:
        assert np.mean((features @ head["kernel"] + head["bias"]).argmax(1) == truth) > 0.9


def test_new_statistics_leave_a_layers_output_as_it_was():
    def output(net, x):
        weights, statistics = net.params["norm"], net.stats["norm"]
        normalised = (x - statistics["mean"]) / np.sqrt(statistics["var"] + BATCH_NORM_EPSILON)
        return weights["scale"] * normalised + weights["bias"]

    net = Net({"norm": {"scale": 2.0, "bias": 1.0}}, {"norm": {"mean": 0.5, "var": 4.0}}, ())
    moved = pretrained.with_statistics(net, {("norm",): (3.0, 0.25)})
    assert moved.stats["norm"] == {"mean": 3.0, "var": 0.25}
    np.testing.assert_allclose(output(moved, np.arange(3)), output(net, np.arange(3)), rtol=1e-5)
