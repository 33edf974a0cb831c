"""A tiny run of any method. As a script, it saves the final weights of several, for a test on other devices."""

import sys

import jax
import numpy as np
import pytest
from helpers import blobs, flipped

from lnl_jax import loop, methods
from lnl_jax.config import Setup, override
from lnl_jax.data.source import Source
from lnl_jax.models import build_model

SETTINGS = {
    "model.name": "mlp",
    "model.width": 16,
    "train.epochs": 6,
    "train.warmup": 0.5,
    "train.batch_size": 16,
    "train.learning_rate": 0.05,
    "hambr.sampler.chains": 4,
    "cleannet.width": 16,
    "cleannet.steps": 60,
    "auto.fewest_to_refine": 1,
    "auto.least_noise_to_refine": 0,
}
INPUTS, TRUTH = blobs([33, 33, 31], features=8)
LABELS = flipped(TRUTH, 4)

# Between them, these use all that the loop offers. Each of the others is built of the same parts as one of these.
ONE_OF_EACH_FAMILY = {
    "auto",
    "ce",
    "cleannet",
    "coteaching",
    "dividemix",
    "hambr",
    "josrc",
    "l2b",
    "pnp",
    "rss_mgm",
    "sop",
}


def by_family(names):
    """`names` as a test's parameters, of which all but one of each family run only under -m thorough."""
    return [name if name in ONE_OF_EACH_FAMILY else pytest.param(name, marks=pytest.mark.thorough) for name in names]


def run(
    method, settings=(), *, rows=None, state=None, change=lambda each: each, source=None, test=Source(INPUTS, TRUTH, 3)
):
    checked = (LABELS == TRUTH) & (np.arange(len(TRUTH)) % 3 == 0) & methods.declaration(method).needs.clean_labels
    source = source or Source(INPUTS[:rows], LABELS[:rows], 3, checked[:rows])
    setup = override(Setup(), SETTINGS | dict(settings))
    recipe = methods.recipe(method, setup.train.budget, setup)
    recipe = tuple(phase._replace(method=change(phase.method)) for phase in recipe)
    model = build_model(setup.model, 3, recipe)
    options = {"augmentation": setup.augment, "feed": setup.feed, "test": test, "state": state}
    return list(loop.fit(recipe, model, source, setup.train, **options))


def final_weights(method, settings=()):
    # All 97 rows would leave one for the last batch, and BatchNorm over its copies magnifies rounding.
    nets = run(method, settings, rows=90)[-1].state.nets
    return np.concatenate([leaf.ravel() for net in nets for leaf in jax.tree.leaves((net.params, net.stats))])


if __name__ == "__main__":
    uneven = run("ce", {"train.batch_size": 10})[-1].test_accuracy
    found = {method: final_weights(method) for method in sys.argv[2:]}
    np.savez(sys.argv[1], devices=jax.local_device_count(), uneven=uneven, **found)
