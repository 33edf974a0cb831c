"""Telling right labels from wrong ones by Bayes' rule, through a noise matrix that a net's predictions suggest.

Where a class is often given one other label, a net learns both, and a small loss marks an easy row and not a right
label. What tells the two apart is which class comes second.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

ANCHOR_SHARE = 0.3  # of an average class: the rows that look most like a class are taken to be of it
LEAST_CONFUSION = 0.1  # a smaller share of a class's anchors may be strays from other classes
UNMIXING_STEPS = 5

Chances = TypeVar("Chances", Array, np.ndarray)


def anchored_noise_matrix(probabilities: Array, labels: Array) -> Array:
    """Estimate P(label | true class) from the labels of the rows that look most like each class.

    Args:
        probabilities: A net's, [N, C].
        labels: The given labels, int[N].

    Returns:
        [C, C]. Rare confusions cannot be told from chance, so those of a class all get the same share.

    Examples:
        >>> probabilities = jnp.repeat(jnp.array([[0.6, 0.4], [0.1, 0.9]]), 10, axis=0)
        >>> labels = jnp.array([0, 0, 1] + 7 * [0] + 10 * [1])
        >>> print(anchored_noise_matrix(probabilities, labels).round(2))
        [[0.62 0.38]
         [0.12 0.88]]
    """
    rows, classes = probabilities.shape
    anchor_count = max(round(ANCHOR_SHARE * rows / classes), 1)
    _, anchors = jax.lax.top_k(probabilities.T, anchor_count)
    counts = jax.vmap(lambda of_class: jnp.bincount(of_class, length=classes))(labels[anchors])
    shares = (counts + 1 / classes) / (anchor_count + 1)  # no label is impossible
    is_rare = (shares < LEAST_CONFUSION) & ~jnp.eye(classes, dtype=bool)
    rare_share = jnp.sum(shares * is_rare, 1, keepdims=True) / jnp.maximum(is_rare.sum(1, keepdims=True), 1)
    return jnp.where(is_rare, rare_share, shares)


def unmixed(probabilities: Chances, matrix: Chances) -> Chances:
    """The chances of the true classes, [N, C], behind a net's `probabilities` of the labels, [N, C].

    These are a few steps of Richardson and Lucy's deconvolution. Unlike the inverse of the noise `matrix`, they give no
    negative chance, and they do little harm once the net predicts the true classes by itself.
    """
    chances = probabilities
    for _ in range(UNMIXING_STEPS):
        chances = chances * ((probabilities / (chances @ matrix)) @ matrix.T)
    return chances


def clean_probability(logits: Array, labels: Array) -> Array:
    """The chance that each label is right: P(y | x)·T[y, y] / Σ P(c | x)·T[c, y] for the label y.

    Args:
        logits: A net's, on all training rows, [N, C].
        labels: The given labels, int[N].

    Returns:
        [N].
    """
    probabilities = jax.nn.softmax(logits)
    matrix = anchored_noise_matrix(probabilities, labels)
    joint = unmixed(probabilities, matrix) * matrix.T[labels]
    return joint[jnp.arange(len(labels)), labels] / joint.sum(1)
