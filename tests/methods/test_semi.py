"""DivideMix's descendants, RRL, ProMix and L2B against their definitions, worked in NumPy on a two-layer net."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import jensenshannon
from scipy.special import log_softmax, logsumexp, softmax

from lnl_jax.base import Budget, ClassCount, Context, Labels, Outputs, Rows, stages
from lnl_jax.functional import augment, mixmatch
from lnl_jax.methods.dividemix import dividemix
from lnl_jax.methods.l2b import L2BConfig, l2b
from lnl_jax.methods.longremix import LongReMixConfig, longremix
from lnl_jax.methods.parts.cotraining import DivideMixConfig
from lnl_jax.methods.promix import ProMixConfig, agreed, promix
from lnl_jax.methods.psscl import PSSCLConfig, psscl
from lnl_jax.methods.rrl import RRLConfig, neighbour_vote, rrl
from lnl_jax.methods.unicon import UNICONConfig, unicon

KEY, BUDGET, EYE = jax.random.key(0), Budget(100, 10), np.eye(3)
REAL, SHARE, MASK = 12, 0.7, np.array([True, False, True, True, False])
RECIPES = {
    "unicon": unicon,
    "longremix": longremix,
    "psscl": lambda budget: psscl(budget, PSSCLConfig(stages=2)),
    "rrl": rrl,
    "promix": promix,
    "l2b": l2b,
}


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def ce(logits, targets):
    return -(targets * log_softmax(logits, -1)).sum(-1)


def layer(seed, inputs, outputs):
    return {"kernel": normal(seed, inputs, outputs), "bias": normal(seed + 1, outputs)}


def affine(layer, x):
    return x @ layer["kernel"] + layer["bias"]


def mixed(x):
    return SHARE * x + (1 - SHARE) * x[::-1]


def net(seed, own=None):
    return {"body": normal(seed, 5, 4) / 2, "head": normal(seed + 1, 4, 3), "own": own}


def logits_of(params, x):
    return x @ params["body"] @ params["head"]


def rows_of(seed, views, real=REAL):
    """Rows 0 to 11, then filler that repeats the first three under other inputs."""
    indices = np.arange(REAL + 3) % REAL
    inputs = tuple(normal(seed, views, len(indices), 5))
    return Rows(indices, indices % 3, np.zeros(len(indices), bool), np.arange(len(indices)) < real, inputs)


def real_views(rows):
    return [view[:REAL] for view in rows.views]


def labels_of(given, classes=3, verified=()):
    return Labels(np.array(given), np.isin(range(len(given)), verified), ClassCount(classes))


LABELS = labels_of(np.arange(REAL) % 3)


def stepper(method):
    """(params, memory, batch, epoch) -> (loss, aux), gradient. With turns, the learner is net 1."""

    def forward(params, slot, inputs, train=True):
        inputs = jnp.concatenate(inputs) if isinstance(inputs, tuple) else inputs
        features = inputs @ params[slot]["body"]
        embedding = features / jnp.linalg.norm(features, axis=1, keepdims=True)
        return Outputs(features @ params[slot]["head"], features, inputs, embedding, {})

    def loss(params, memory, batch, epoch):
        learners = ((0, 1),) if method.layout.turns else tuple(enumerate(range(method.layout.nets)))
        context = Context(forward, learners, epoch, 3, None, lambda function, at: jax.grad(function)(at))
        return method.loss(KEY, params, memory, batch, context)

    step = jax.jit(jax.value_and_grad(loss, has_aux=True))
    return lambda *arguments: jax.device_get(step(*arguments))


def initial(method, labels):
    return jax.device_get(jax.jit(method.init)(labels))


def planned(method, memory, labels, **survey):
    return jax.device_get(jax.jit(method.plan)(KEY, jax.device_get(memory), survey, labels))


def assert_idle_without_rows(step, params, memory, batch):
    empty = {name: rows._replace(valid=rows.valid & False) for name, rows in batch.items()}
    (loss, aux), gradient = step(params, memory, empty, 90.0)
    assert loss == 0
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradient))
    for name, value in aux.memory.items():
        assert_allclose(value, memory[name], rtol=1e-6)


def fix_draws(patch):
    """λ is SHARE, FMix's mask is MASK, and the valid rows are mixed with themselves in reverse."""

    def reverse(key, valid):
        return jnp.argsort(~valid)[jnp.maximum(valid.sum() - jnp.cumsum(valid), 0)]

    patch.setattr(jax.random, "beta", lambda *_: SHARE)
    patch.setattr(mixmatch, "partners", reverse)
    patch.setattr(augment, "fmix_mask", lambda *_: jnp.array(MASK))


@pytest.fixture
def fixed_draws(monkeypatch):
    fix_draws(monkeypatch)


@pytest.mark.parametrize("budget", [Budget(2, 1), Budget(3, 2), Budget(4, 3), Budget(7, 2), Budget(300, 30)])
@pytest.mark.parametrize("name", RECIPES)
def test_recipes_spend_their_budget_without_empty_phases(name, budget):
    recipe = RECIPES[name](budget)
    assert sum(phase.epochs for phase in recipe) == budget.epochs
    assert min(phase.epochs for phase in recipe) > 0
    assert recipe[-1].name == "main"
    assert len(stages(recipe)) == (2 if name in ("longremix", "psscl") and budget.epochs >= 4 else 1)


def test_masked_rows_are_never_partners_and_are_replaced_by_chosen_ones():
    chosen = np.array([False, True, False, False, True, True, False])
    drawn = np.array(jax.jit(jax.vmap(mixmatch.partners, (0, None)))(jax.random.split(KEY, 60), chosen))
    assert set(drawn.ravel()) == {1, 4, 5}
    assert (np.sort(drawn[:, chosen]) == [1, 4, 5]).all()
    assert len(np.unique(drawn[:, chosen], axis=0)) == 6
    assert jax.jit(mixmatch.stand_ins)(chosen).tolist() == [1, 1, 4, 5, 4, 5, 1]
    assert jax.jit(mixmatch.stand_ins)(chosen & False).tolist() == list(range(7))


@pytest.mark.parametrize(
    ("name", "trust_key", "unlabelled_weight", "contrastive_weight"),
    [
        ("unicon", "trust", 30 * 2 / (100 * 16 / 350), 0.025),
        ("longremix", "second_division", 25 * 2 / (50 * 16 / 300), 0),
        ("psscl", "second_division", 25 * 2 / (50 * 16 / 300), 0.025),
    ],
)
def test_co_training_loss(fixed_draws, name, trust_key, unlabelled_weight, contrastive_weight):
    method, params = RECIPES[name](BUDGET)[-1].method, (net(0), net(2))
    batch = {pool: rows_of(seed, 4 if contrastive_weight else 2) for seed, pool in enumerate(("clean", "noisy"))}
    trust = np.random.default_rng(0).uniform(size=(2, REAL))
    memory = initial(method, LABELS)
    memory[trust_key] = trust.reshape(memory[trust_key].shape)
    clean, noisy = real_views(batch["clean"]), real_views(batch["noisy"])

    def predicted(nets, views):
        return np.mean([softmax(logits_of(each, x), 1) for each in nets for x in views[:2]], 0)

    refined = trust[1, :, None] * EYE[LABELS.given] + (1 - trust[1, :, None]) * predicted(params[:1], clean)
    targets = np.concatenate([refined] * 2 + [predicted(params, noisy)] * 2) ** 2
    targets = mixed(targets / targets.sum(1, keepdims=True))
    logits = logits_of(params[0], mixed(np.concatenate(clean[-2:] + noisy[-2:])))
    z = unit(np.concatenate(noisy[-2:]) @ params[0]["body"])
    contrastive = [logsumexp(np.delete(z @ z[i], i) / 0.05) - z[i] @ z[i - REAL] / 0.05 for i in range(2 * REAL)]
    expected = ce(logits, targets)[: 2 * REAL].mean() - np.log(3 * softmax(logits, 1).mean(0)).mean()
    expected += unlabelled_weight * ((softmax(logits, 1) - targets)[2 * REAL :] ** 2).mean()
    step = stepper(method)
    assert_allclose(step(params, memory, batch, 12.0)[0][0], expected + contrastive_weight * np.mean(contrastive), 1e-5)
    assert_idle_without_rows(step, params, memory, batch)


@pytest.mark.parametrize(("unit_name", "base"), [("nats", np.e), ("bits", 2)])
def test_unicon_takes_as_many_rows_from_each_class(unit_name, base):
    given, logits = np.repeat([0, 1, 2], [60, 37, 3]), 2 * normal(0, 2, 100, 8)
    divergence = jensenshannon(softmax(logits, 2).mean(0), np.eye(8)[given], base, axis=1) ** 2
    cutoff = divergence.mean()
    assert (cutoff > 0.7) == (base == 2)
    if base == 2:
        cutoff -= (cutoff - divergence.min()) / 5
    quota, worst = (divergence < cutoff).sum() // 8, divergence.argmax()
    best = [row for label in range(3) for row in [i for i in divergence.argsort() if given[i] == label][:quota]]
    method = unicon(BUDGET, UNICONConfig(divergence_unit=unit_name))[-1].method
    plan = planned(method, {}, labels_of(given, 8, [worst]), logits=logits)
    assert [set(np.flatnonzero(row)) for row in plan.pools["clean"]] == [{*best, worst}] * 2
    trust = np.where((divergence < 0.5) | (np.arange(100) == worst), 1, 1 - divergence)
    assert_allclose(plan.memory["trust"], [trust] * 2, atol=1e-5)


def fitting(*nets):
    """Logits under which each net fits label 0 on the rows marked 1, and on no others."""
    return np.array([[[4.0 if mark == "1" else -4.0, 0] for mark in marks] for marks in nets])


def marks(masks):
    return ["".join(str(int(each)) for each in mask) for mask in masks]


def test_dividemix_can_average_losses_over_epochs():
    labels, method = labels_of([0] * 8, 2), dividemix(BUDGET, DivideMixConfig(loss_window=5))[-1].method
    memory, found = initial(method, labels), []
    for fits in ["11110000"] * 4 + ["11101000"] * 4:
        memory |= planned(method, memory, labels, logits=fitting(fits, fits)).memory
        found.append(marks(memory["clean"])[0])
    assert (found[0], found[4], found[7]) == ("11110000", "11110000", "11101000")
    assert set(jax.eval_shape(dividemix(BUDGET)[-1].method.init, labels)) == {"division", "clean", "prior"}


def test_longremix_trusts_the_first_nets_largest_late_consensus():
    labels, recipe = labels_of([0] * 6, 2), longremix(Budget(16, 1), LongReMixConfig(window=2))
    assert [(phase.epochs, "core" in jax.eval_shape(phase.method.init, labels)) for phase in recipe[1:3]] == [
        (3, False),
        (4, True),
    ]
    late, second = recipe[2].method, recipe[-1].method
    memory = jax.jit(lambda: late.init(labels) | second.init(labels))()
    # The last consensus is empty, and its fallback on the newest epoch must not count.
    for epoch, fits in enumerate(["100000", "111000", "111100", "000100", "111011"]):
        plan = planned(late, memory, labels, logits=fitting(fits, "000001"))
        memory |= plan.memory
        if epoch == 2:
            assert (marks(plan.pools["clean"]), plan.length.tolist()) == (["000001", "111000"], [1, 3])
    assert marks([memory["core"]]) == ["111000"]
    plan = planned(second, memory, labels, logits=fitting("000010", "000001"))
    assert (marks(plan.pools["clean"]), plan.length.tolist()) == (["111001", "111010"], [6, 6])
    assert (plan.memory["second_division"][..., :3] == 1).all()


AUTOENCODER = {"encoder": layer(10, 4, 3), "decoder": layer(12, 3, 4)}


def test_rrl_loss(fixed_draws):
    recipe, params, rows = rrl(BUDGET, RRLConfig(dimensions=3)), net(0, AUTOENCODER), rows_of(0, 2)
    working, trusted, prototypes = np.arange(REAL) // 6, np.arange(REAL) % 4 > 0, unit(normal(1, 2, 3))
    memory = {"working_labels": working, "trusted": trusted, "prototypes": np.r_[prototypes, np.zeros((1, 3))]}

    def code(x):
        return affine(AUTOENCODER["encoder"], x @ params["body"])

    def error(x):
        return np.mean((affine(AUTOENCODER["decoder"], code(x)).clip(0) - x @ params["body"]) ** 2)

    weak, strong = real_views(rows)
    z = unit(code(np.r_[weak, strong]))
    instance = np.mean([logsumexp(np.delete(z @ z[i], i) / 0.3) - z[i] @ z[i + REAL] / 0.3 for i in range(REAL)])
    scores = unit(code(mixed(np.r_[weak[trusted], strong[trusted]]))) @ prototypes.T / 0.3
    prototype = ce(scores, mixed(np.eye(2)[np.tile(working[trusted], 2)])).mean()
    rest = ce(logits_of(params, weak), EYE[working])[trusted].mean() + error(weak) + error(strong) + instance
    step = stepper(recipe[-1].method)
    for epoch, weight in ((5.0, 2), (50.0, 5)):
        assert_allclose(step((params,), memory, {"all": rows}, epoch)[0][0], rest + weight * prototype, 1e-5)
    assert_idle_without_rows(step, (params,), memory, {"all": rows})
    opening = ce(logits_of(params, weak), EYE[LABELS.given]).mean() + error(weak)
    assert_allclose(stepper(recipe[0].method)((params,), {}, {"all": rows}, 0.0)[0][0], opening, 1e-5)


def votes(z, soft, count):
    similarity = z @ z.T - 9 * np.eye(len(z))
    far = similarity < np.sort(similarity)[:, [-count]]
    return softmax(np.where(far, -np.inf, similarity / 0.3), 1) @ soft


@pytest.mark.parametrize("rows", [9, 300])
def test_neighbours_vote_across_chunks(rows):
    z, soft = unit(normal(0, rows, 6)), softmax(normal(1, rows, 2), 1)
    assert_allclose(jax.jit(neighbour_vote, static_argnums=2)(z, soft, 7, 0.3), votes(z, soft, 7), atol=1e-5)


def test_rrl_corrects_labels_by_their_neighbours():
    truth = np.arange(60) % 3
    given = np.where(np.arange(60) < 12, (truth + 1) % 3, truth)
    features, logits = 3 * np.eye(4)[truth] + normal(0, 60, 4) / 2, 4 * EYE[truth] + 2 * normal(1, 60, 3)
    labels = labels_of(given, verified=[0])
    z, p = unit(affine(AUTOENCODER["encoder"], features)), softmax(logits, 1)

    def reset(soft):
        return np.where(((soft[range(60), given] > 1 / 3) | labels.verified)[:, None], EYE[given], soft)

    _, warmup, main = (phase.method for phase in rrl(BUDGET, RRLConfig(dimensions=3, neighbours=5)))
    survey = jax.tree.map(lambda x: x[None], {"features": features, "logits": logits, "own": AUTOENCODER})
    memory, soft = initial(main, labels), reset(p)
    assert_allclose(planned(warmup, memory, labels, **survey).memory["prototypes"], unit(EYE[given].T @ z), atol=1e-5)
    for _ in range(2):
        memory |= planned(main, memory, labels, **survey).memory
        soft = reset((p + votes(z, soft, 5)) / 2)
        assert_allclose(memory["soft_labels"], soft, atol=1e-5)
    working, trusted = soft.argmax(1), soft.max(1) > 0.9
    assert (trusted & (working != given)).any()
    assert not trusted.all()
    assert_array_equal(memory["working_labels"], working)
    assert_array_equal(memory["trusted"], trusted)
    assert_array_equal(main.selections(memory)["clean"][0], trusted & (working == given))
    assert_allclose(memory["prototypes"], unit(EYE[working][trusted].T @ z[trusted]), atol=1e-5)


@pytest.mark.parametrize(("keep", "told", "quota"), [(0.3, 0.9, 3), (None, 0.2, 7), (None, 0.85, 2), (0.0, None, 1)])
def test_promix_takes_each_nets_own_smallest_losses_by_class(keep, told, quota):
    given, logits = np.repeat([0, 1, 2], [20, 8, 2]), normal(0, 2, 30, 3)
    labels, method = labels_of(given, verified=[5]), promix(BUDGET, ProMixConfig(keep=keep), told)[-1].method
    found = planned(method, initial(method, labels), labels, logits=logits).memory["clean"]
    for clean, loss in zip(found, ce(logits, EYE[given]), strict=True):
        best = [row for label in range(3) for row in [i for i in loss.argsort() if given[i] == label][:quota]]
        assert set(np.flatnonzero(clean)) == {*best, 5}


@pytest.mark.parametrize(("up_to", "expected"), [(1, "01100000"), (0.3, "00100000"), (0.1, "00000000")])
def test_promix_relabels_the_surest_agreed_rows_that_fit(up_to, expected):
    first = np.array([[1, 0.92, 0.03, 0.99, 0.99, 0.5, 0.5, 1], [1, 0.96, 0.03, 0.01, 0.85, 0.5, 0.5, 1]])
    rows = np.arange(8)
    assert marks([jax.jit(agreed)(np.stack([first, 1 - first], 2), rows == 0, rows < 7, 0.9, up_to)]) == [expected]


PROMIX = ProMixConfig(keep=0.5, threshold=0.55, prior_momentum=0.9, ramp=0.1, guess_from=0.6)
TWINS = net(0, layer(4, 4, 3)), net(0, layer(6, 4, 3)) | {"head": normal(1, 4, 3) + normal(8, 4, 3) / 2}


def test_promix_loss(fixed_draws):
    rows, chosen = rows_of(3, 2), np.arange(REAL) % np.array([[4], [5]]) == 0
    memory = {"clean": chosen, "priors": softmax(normal(9, 2, 2, 3), 2)}
    weak, strong = real_views(rows)
    p = np.array([softmax(logits_of(params, weak), 1) for params in TWINS])
    clean = chosen | (p[:, range(REAL), LABELS.given] > 0.55)
    sure = (p.max(2) > 0.55).all(0) & (p[0].argmax(1) == p[1].argmax(1))
    assert (clean != chosen).any()
    assert (sure & ~clean).any()
    assert (clean | sure).sum(1).max() <= 10

    def net_loss(params, clean, reliable, priors, ramp, beta):
        def auxiliary(x):
            return affine(params["own"], x @ params["body"])

        def both(x, targets):
            return sum(ce(logits + shift, targets).mean() for logits in (logits_of(params, x), auxiliary(x)))

        shift, other_shift = 0.8 * np.log(priors)
        x, y = weak[reliable], EYE[np.where(clean, LABELS.given, (logits_of(params, weak) - shift).argmax(1))][reliable]
        fmix = both(np.where(MASK, x, x[::-1]), 0.6 * y + 0.4 * y[::-1])
        guess = softmax(logits_of(params, weak) - other_shift, 1) ** 2
        guess /= guess.sum(1, keepdims=True)
        others = ce(auxiliary(weak) + other_shift, guess) + ramp * ce(auxiliary(strong) + other_shift, guess)
        augmented = both(strong[reliable], y) + both(mixed(x), mixed(y)) + fmix
        return both(x, y) + ramp * augmented + beta * others[~reliable].mean()

    step = stepper(promix(BUDGET, PROMIX)[-1].method)
    staying = stepper(promix(BUDGET, replace(PROMIX, unreliable_stays=True))[-1].method)
    for run, epoch, ramp, beta in ((step, 10.0, 0.5, 0.025), (step, 70.0, 1, 0), (staying, 70.0, 1, 0.1)):
        reliable = clean | sure & (epoch > 60)
        (loss, aux), _ = run(TWINS, memory, {"all": rows}, epoch)
        each = zip(TWINS, clean, reliable, memory["priors"], strict=True)
        assert_allclose(loss, sum(net_loss(*parts, ramp, beta) for parts in each), 1e-5)
        means = np.array([[p[k, reliable[k]].mean(0), p[k, ~reliable[k]].mean(0)] for k in range(2)])
        assert_allclose(aux.memory["priors"], 0.9 * memory["priors"] + 0.1 * means, 1e-5)
        assert_array_equal(aux.memory["clean"], clean)
    assert_idle_without_rows(step, TWINS, memory, {"all": rows})


def test_l2b_weighs_each_loss_by_what_a_step_on_it_does_for_the_meta_set():
    params, batch = net(0), {"all": rows_of(1, 1), "meta": rows_of(2, 1)}
    [x], [meta], given = real_views(batch["all"]), real_views(batch["meta"]), EYE[LABELS.given]
    targets = np.array([given, EYE[logits_of(params, x).argmax(1)]])
    errors = softmax(logits_of(params, x), 1) - targets
    gradients = {
        "body": np.einsum("bi,kbc,hc->kbih", x, errors, params["head"]),
        "head": np.einsum("bh,kbc->kbhc", x @ params["body"], errors),
    }

    def meta_loss(which, rate):
        return ce(
            logits_of({name: params[name] - rate * each[which] for name, each in gradients.items()}, meta), given
        ).mean()

    gains = np.reshape([meta_loss(i, -1e-6) - meta_loss(i, 1e-6) for i in np.ndindex(2, REAL)], (2, REAL)).clip(0)
    step = stepper(l2b(BUDGET)[-1].method)
    (loss, _), (gradient,) = step((params,), {}, batch, 20.0)
    assert_allclose(loss, np.average(ce(logits_of(params, x), targets), weights=gains), 1e-4)
    for name, each in gradients.items():
        assert_allclose(gradient[name], np.tensordot(gains / gains.sum(), each), atol=1e-4)
    assert_idle_without_rows(step, (params,), {}, batch)

    doubted = np.flatnonzero((gains[0] == 0) & (gains[1] > 0))[0]
    gains[:, doubted] = gains.sum() / REAL, 0
    batch["all"] = batch["all"]._replace(verified=batch["all"].indices == doubted)
    assert_allclose(
        step((params,), {}, batch, 20.0)[0][0], np.average(ce(logits_of(params, x), targets), weights=gains), 1e-4
    )


@pytest.mark.parametrize(
    ("verified", "size", "expected"), [((), 1000, [0, 1, 12, 13]), ((), 2, [0, 12]), ((7,), 4, [7])]
)
def test_l2b_prefers_verified_rows_to_small_losses(verified, size, expected):
    given = np.repeat([0, 1], [12, 4])
    logits = np.eye(2)[given] * -np.arange(16.0)[:, None]
    plan = planned(l2b(BUDGET, L2BConfig(size))[-1].method, {}, labels_of(given, 2, verified), logits=logits[None])
    assert np.flatnonzero(plan.pools["meta"]).tolist() == expected
    assert any(plan.alerts.values()) == (not verified)
