"""Small backbones that train from scratch."""

import flax.linen as nn
from jax import Array

from lnl_jax.functional import sphere
from lnl_jax.models.layers import batch_norm, conv, dense, dropout, max_pool, standardize


class MLP(nn.Module):
    """For embeddings. Only their direction counts, so their scale needs no tuning."""

    width: int = 512
    depth: int = 1

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = x.reshape(x.shape[0], -1)
        x = sphere.normalize(x) * x.shape[1] ** 0.5
        for _ in range(self.depth):
            x = nn.relu(batch_norm(dense(x, self.width), train))
        return x


class CNN4(nn.Module):
    """Small enough to learn CIFAR features on a CPU in minutes. It is from no paper."""

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        x = standardize(images)
        for width in (16, 32, 64):
            x = nn.relu(batch_norm(conv(x, width, 3, 2), train))
        return nn.relu(batch_norm(dense(x.reshape(len(x), -1), 128), train))


class CNN7(nn.Module):
    """The 7-layer CNN of Jo-SRC and RSS-MGM, up to its last layer. BatchNorm makes convolution biases redundant."""

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        x = standardize(images)
        for widths in ((64, 64), (128, 128), (196, 16)):
            for width in widths:
                x = nn.relu(batch_norm(conv(x, width, 3), train))
            x = max_pool(x)
        return nn.relu(batch_norm(dense(x.reshape(len(x), -1), 512), train))


class VGG19(nn.Module):
    """VGG-19 with BatchNorm, up to its last layer.

    Unlike torchvision's, it does not pool the last map to 7 by 7. At 64 pixels that would only repeat its four cells,
    at a cost of 94 million parameters.
    """

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        x = standardize(images)
        for width, layers in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
            for _ in range(layers):
                x = nn.relu(batch_norm(conv(x, width, 3), train))
            x = max_pool(x)
        for _ in range(2):
            x = nn.relu(dense(x.reshape(len(x), -1), 4096))
            x = dropout(self.make_rng("dropout"), x, 0.5) if train else x
        return x
