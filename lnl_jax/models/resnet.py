"""ResNet backbones."""

from typing import ClassVar

import flax.linen as nn
from jax import Array

from lnl_jax.models.layers import batch_norm, conv, overlapping_max_pool, standardize

WIDTHS = (64, 128, 256, 512)
BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}  # in each stage, by depth


class ResNet(nn.Module):
    """The ImageNet ResNet-18, -34 or -50. Layers carry timm's names, so that its weights load by name."""

    depth: int = 18
    small_stem: bool = False  # for CIFAR: one 3 by 3 convolution, which keeps the resolution
    finetuning_rate: ClassVar[float] = 0.07  # as a multiple of the head's learning rate

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        stem = (3, 1) if self.small_stem else (7, 2)
        x = nn.relu(batch_norm(conv(standardize(images), 64, *stem, "conv1"), train, "bn1"))
        x = x if self.small_stem else overlapping_max_pool(x)
        for stage, (width, blocks) in enumerate(zip(WIDTHS, BLOCKS[self.depth], strict=True)):
            for block in range(blocks):
                x = self.block(x, width, 2 if stage and not block else 1, train, f"layer{stage + 1}.{block}")
        return x.mean((1, 2))

    def block(self, x: Array, width: int, stride: int, train: bool, name: str) -> Array:
        basic, bottleneck = [(width, 3, stride), (width, 3, 1)], [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        y = x
        for number, shape in enumerate(basic if self.depth < 50 else bottleneck, 1):
            y = conv(nn.relu(y) if number > 1 else y, *shape, f"{name}.conv{number}")
            y = batch_norm(y, train, f"{name}.bn{number}")
        if stride > 1 or x.shape != y.shape:
            x = batch_norm(conv(x, y.shape[-1], 1, stride, f"{name}.downsample.0"), train, f"{name}.downsample.1")
        return nn.relu(x + y)


class PreActResNet18(nn.Module):
    """DivideMix's variant: shortcuts start after the activation, and no BatchNorm follows the last block."""

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        x = nn.relu(batch_norm(conv(standardize(images), 64, 3), train))
        for stage, width in enumerate(WIDTHS):
            for stride in (2 if stage else 1, 1):
                x = nn.relu(batch_norm(x, train))
                y = conv(nn.relu(batch_norm(conv(x, width, 3, stride), train)), width, 3)
                x = y + (x if stride == 1 else conv(x, width, 1, stride))
        return x.mean((1, 2))
