"""What the studies measure on trained nets."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import entropy
from sklearn.manifold import TSNE

from lnl_jax.config import RunConfig
from lnl_jax.data.source import Inputs
from lnl_jax.experiment import Benchmark, load_outsiders
from lnl_jax.experiment.run import Measure
from lnl_jax.functional import ood, outliers, sphere
from lnl_jax.loop import inference
from lnl_jax.loop.feed import Feed
from lnl_jax.loop.runner import Run
from lnl_jax.posterior import NO_CLASS
from lnl_jax.runtime import parallel

OUTSIDE_ROWS, MAPPED_ROWS, BANK_SIZE = 10_000, 1500, 1000
SCORES = ("softmax", "energy", "knn", "potential")

Outputs = dict[str, np.ndarray]


def _outputs(config: RunConfig, run: Run, inputs: Inputs) -> Outputs:
    """The nets' mean logits, and the first net's features and, if it has one, embedding."""
    names = ["logits", "features", *(["embedding"] if run.model.embedding else [])]
    step = inference.predict_step(run.model, names, inputs.shape[1:], config.augment)
    found = inference.survey(
        step, parallel.replicate(run.state.nets), Feed(inputs, config.feed), config.train.batch_size
    )
    features = found["features"][0]
    return {"logits": found["logits"].mean(0), "features": features, "space": found.get("embedding", [features])[0]}


def _scorer(data: Benchmark, run: Run, train: Outputs) -> Callable[[Outputs], Outputs]:
    """Neighbours come from the rows that the method trusts, in the projection head's space or else the features'."""
    trusted = run.selections["clean"][0] if "clean" in run.selections else np.ones(len(data.train), bool)
    labels, classes = jnp.asarray(data.train.labels), data.train.classes
    size = min(BANK_SIZE, -(-len(labels) // classes))
    slots = outliers.bank_slots(jax.random.key(0), labels, jnp.asarray(trusted), size)
    space = sphere.normalize(jnp.asarray(train["space"]))
    bank = outliers.class_bank(space, labels, jnp.ones(len(labels)), slots, classes=classes, size=size)
    references = space * trusted[:, None] if trusted.any() else space
    k = int(np.clip(trusted.sum() // (2 * classes), 1, 50))  # more would reach into other classes

    def score(rows: Outputs) -> Outputs:
        logits = jnp.asarray(rows["logits"])
        by_logits = ood.softmax_score(logits), ood.energy_score(logits)
        by_space = ood.knn_score(rows["space"], references, k=k), ood.potential_score(rows["space"], bank)
        return dict(zip(SCORES, map(np.asarray, by_logits + by_space), strict=True))

    return score


def outside_detection(sets: Mapping[str, str]) -> Measure:
    """How well each score tells the test rows from each of `sets`, given as for `load_outsiders`."""
    load = cache(load_outsiders)

    def measure(config: RunConfig, data: Benchmark, run: Run) -> dict[str, Any]:
        score = _scorer(data, run, _outputs(config, run, data.train.inputs))
        inside, found = score(_outputs(config, run, data.test.inputs)), {}
        for name, origin in sets.items():
            outside = score(_outputs(config, run, load(origin, data.test.inputs.shape[1:], OUTSIDE_ROWS)))
            found[name] = {kind: ood.detection(inside[kind], outside[kind]) for kind in SCORES}
        return {"sets": found}

    return measure


def open_rows(config: RunConfig, data: Benchmark, run: Run) -> dict[str, Any]:
    """The AUROC of each score for the training rows of no class."""
    train, outside = _outputs(config, run, data.train.inputs), data.truth == NO_CLASS
    scores = _scorer(data, run, train)(train)
    return {kind: ood.detection(values[~outside], values[outside])["auroc"] for kind, values in scores.items()}


def effective_rank(singular_values: Sequence[float] | np.ndarray) -> float:
    """exp of the entropy of the singular values' shares."""
    return float(np.exp(entropy(singular_values)))


def geometry(config: RunConfig, data: Benchmark, run: Run) -> dict[str, Any]:
    """The spectrum of the centred test features, over its largest value, and a t-SNE map of some of them."""
    features = _outputs(config, run, data.test.inputs)["features"]
    values = np.linalg.svd(features - features.mean(0), compute_uv=False)
    some = np.random.default_rng(0).permutation(len(features))[:MAPPED_ROWS]
    figures = {"spectrum": (values / values[0]).tolist(), "effective_rank": effective_rank(values)}
    if config.seed == 0:  # only one map is drawn, and t-SNE is slow
        places = TSNE(perplexity=min(30, len(some) // 4), random_state=0).fit_transform(features[some])
        figures |= {"map": places.round(2).tolist(), "labels": data.test.labels[some].tolist()}
    return figures
