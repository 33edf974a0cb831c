"""Readying a pretrained network for a new dataset, so that training starts from all that its features know.

Two things would otherwise undo those features within the first steps. BatchNorm trains on each batch's statistics,
and on new data, above all on small images, these are far from the ones that the weights were learned with. And a random
head sends gradients into the backbone that have nothing to do with the classes.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util
from jax import Array
from sklearn.covariance import shrunk_covariance

from lnl_jax.base import Tree
from lnl_jax.data.source import Source
from lnl_jax.functional import augment
from lnl_jax.loop.step import Net
from lnl_jax.models import Classifier
from lnl_jax.models.layers import BATCH_NORM_EPSILON

STATISTICS_ROWS = 1024  # how many rows the new BatchNorm statistics are measured on
HEAD_ROWS = 50_000  # the most rows that the head is fitted to
SHRINKAGE = 0.5  # of the features' covariance, towards a multiple of the identity

Moments = dict[tuple[str, ...], tuple[Any, Any]]
"""Each BatchNorm layer's path -> the mean and the variance of its input, each [channels]."""


@partial(jax.jit, static_argnums=(0, 1))
def _batch_moments(
    model: Classifier, augmentation: augment.AugmentConfig, key: Array, variables: Tree, inputs: Array
) -> Moments:
    """What reaches the backbone's BatchNorm layers from weak views of `inputs`, under their stored statistics."""
    moments: Moments = {}

    def record(method: Any, arguments: Any, options: Any, context: Any) -> Any:
        layer = context.module
        if isinstance(layer, nn.BatchNorm) and context.method_name == "__call__" and layer.path[0] == "backbone":
            by_channel = arguments[0].reshape(-1, arguments[0].shape[-1]).astype(np.float32)
            moments[layer.path] = by_channel.mean(0), by_channel.var(0)
        return method(*arguments, **options)

    weak_view = partial(augment.view, kind="weak", config=augmentation)
    views = jax.vmap(weak_view)(jax.random.split(key, len(inputs)), inputs)
    with nn.intercept_methods(record):
        model.apply(variables, views, False)
    return moments


def measure_moments(
    key: Array, model: Classifier, net: Net, source: Source, augmentation: augment.AugmentConfig, batch_size: int
) -> Moments:
    """Returns the moments of each BatchNorm layer in the backbone, over a random sample of the rows of `source`."""
    batch_size = min(batch_size, len(source), STATISTICS_ROWS)
    batches = min(len(source), STATISTICS_ROWS) // batch_size
    order_key, *view_keys = jax.random.split(key, 1 + batches)
    sample = np.asarray(jax.random.permutation(order_key, len(source)))[: batches * batch_size]
    variables = {"params": net.params, "batch_stats": net.stats}
    by_batch = [
        jax.device_get(_batch_moments(model, augmentation, view_key, variables, source.inputs[rows]))
        for view_key, rows in zip(view_keys, sample.reshape(batches, batch_size), strict=True)
    ]
    moments = {}
    for path in by_batch[0]:
        means, variances = np.stack([batch[path] for batch in by_batch], 1)
        moments[path] = means.mean(0), variances.mean(0) + means.var(0)
    return moments


def with_statistics(net: Net, moments: Moments) -> Net:
    """Give BatchNorm layers new statistics, and change their scales and biases so that each computes what it did.

        γ·(x - μ)/σ + β  =  γ′·(x - μ′)/σ′ + β′,   where γ′ = γ·σ′/σ and β′ = β + γ·(μ′ - μ)/σ

    Args:
        net: Its layers' γ, β, μ and σ².
        moments: The new μ′ and σ′².

    Returns:
        A net with the same outputs in inference mode. In training, a batch with those moments now gets them too.
    """
    params = traverse_util.flatten_dict(net.params)
    stats = traverse_util.flatten_dict(net.stats)
    for path, (mean, variance) in moments.items():
        slope = params[*path, "scale"] / np.sqrt(stats[*path, "var"] + BATCH_NORM_EPSILON)
        params[*path, "bias"] = params[*path, "bias"] + slope * (mean - stats[*path, "mean"])
        params[*path, "scale"] = slope * np.sqrt(variance + BATCH_NORM_EPSILON)
        stats[*path, "mean"] = mean
        stats[*path, "var"] = variance
    return net._replace(params=traverse_util.unflatten_dict(params), stats=traverse_util.unflatten_dict(stats))


def fitted_head(key: Array, features: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """Fit a linear head by discriminant analysis, which has no steps or rates to tune.

    Wrong labels mostly average out of the class means that it rests on.

    Args:
        key: Picks the rows, if there are more than `HEAD_ROWS`.
        features: The backbone's, [N, F].
        labels: The given labels, int[N].
        classes: C. A class without rows gets the mean of all rows, and the prior of a single one.

    Returns:
        The head's "kernel", [F, C], and "bias", [C].
    """
    rows = np.sort(jax.random.permutation(key, len(labels))[:HEAD_ROWS])
    labels = labels[rows]
    centre = features[rows].mean(0, np.float64)
    centred = features[rows] - centre

    counts = np.maximum(np.bincount(labels, minlength=classes), 1)
    class_sums = np.zeros((classes, len(centre)))
    np.add.at(class_sums, labels, centred)
    class_means = class_sums / counts[:, None]
    # The scatter of all rows, and not only that within classes, so that a handful of rows cannot make it vanish.
    covariance = shrunk_covariance(centred.T @ centred / len(rows), SHRINKAGE) + 1e-6 * np.eye(len(centre))

    kernel = np.linalg.solve(covariance, class_means.T)
    bias = np.log(counts / counts.mean()) - np.sum(class_means.T * kernel, 0) / 2 - centre @ kernel
    return {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}


def resampled_head(key: Array, features: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """As `fitted_head`, on rows drawn with replacement. Nets that are to check each other must not start alike."""
    rows = np.asarray(jax.random.randint(key, (len(labels),), 0, len(labels)))
    return fitted_head(key, features[rows], labels[rows], classes)
