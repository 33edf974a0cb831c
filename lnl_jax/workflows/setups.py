"""How to train on a user's own data."""

import math
from dataclasses import replace
from pathlib import Path

from lnl_jax.config import Setup, for_embeddings
from lnl_jax.methods.parts.cotraining import DivideMixConfig
from lnl_jax.models import ModelConfig, weights

MOST_EPOCHS = 40


def _with_steps(setup: Setup, steps: int, rows: int) -> Setup:
    """`setup` with more epochs, if a small set would otherwise get too few steps to train the network."""
    epochs = min(math.ceil(steps * setup.train.batch_size / rows), MOST_EPOCHS)
    return replace(setup, train=replace(setup.train, epochs=max(setup.train.epochs, epochs)))


def _for_finetuning(setup: Setup, backbone: Path) -> Setup:
    backbone_rate = weights.architecture(backbone).finetuning_rate
    batch_size = min(setup.train.batch_size, 32)
    train = replace(setup.train, epochs=6, batch_size=batch_size, learning_rate=3e-3, backbone_rate=backbone_rate)
    setup = replace(setup, model=ModelConfig(str(backbone)), train=train)
    return setup.with_options(auto=replace(setup.auto, mixup_alpha=0.2))


def _for_table(setup: Setup) -> Setup:
    """A table's classes are seldom nearly linear, as a pretrained network's are, and it has no column to spare."""
    return replace(
        setup,
        model=replace(setup.model, depth=2),
        augment=replace(setup.augment, weak_drop=0.0),
        train=replace(setup.train, learning_rate=3e-3),
    )


def for_own_data(rows: int, finetune: Path | None = None, *, tabular: bool = False) -> Setup:
    """What `lnl train` starts from. Users' classes may be few and skewed, and their sets small.

    Args:
        rows: How many training rows there are.
        finetune: The folder of the image backbone to train, if one is to be.
        tabular: The rows are those of a feature table.
    """
    setup = for_embeddings(Setup(method="auto"))
    batch_size = min(max(8 * (rows // 400), 16), 256)
    setup = replace(setup, train=replace(setup.train, batch_size=batch_size))
    setup = setup.with_options(dividemix=DivideMixConfig(prior="labels", class_floor=0.5))
    if finetune:
        return _with_steps(_for_finetuning(setup, finetune), 100, rows)
    if tabular:
        return _with_steps(_for_table(setup), 3000, rows)
    return _with_steps(setup, 300, rows)
