"""Each method's own published schedule and settings, as changes to one of the papers' configs."""

from collections.abc import Callable
from typing import Any

from lnl_jax.config import RunConfig
from lnl_jax.experiment.presets.published import CIFAR10

Changes = dict[str, Any]

INCLUSIVE = [*CIFAR10.split(), "cifar100_sym20", "cifar100_sym50"]
HUMAN = ["cifar10n_aggregate", *(f"cifar10n_random{number}" for number in (1, 2, 3)), "cifar10n_worst", "cifar100n"]
CLOSED, OPEN = (
    [f"{family}_{rate}" for rate in ("sym20", "sym50", "sym80", "asym40")] for family in ("cifar100nc", "cifar80no")
)
WEB = ["web_aircraft", "web_bird", "web_car"]


def _schedule(epochs: int, warmup: int, **train: Any) -> Changes:
    return {f"train.{key}": value for key, value in {"epochs": epochs, "warmup": warmup / epochs, **train}.items()}


def _by_classes(base: RunConfig, for_ten: Any, for_hundred: Any) -> Any:
    return for_ten if base.data.classes == 10 else for_hundred


def _from_scratch(base: RunConfig, epochs: int, warmup: int | None = None, **train: Any) -> Changes:
    schedule = _schedule(epochs, warmup or _by_classes(base, 10, 30), **{"weight_decay": 5e-4, **train})
    return schedule | {"model.name": "preact_resnet18", "model.input_size": None}


def _dividemix(base: RunConfig, stages: int = 1) -> Changes:
    drop: Changes = {"decay": "step", "decay_from": 0.5, "final_rate": 0.1, "decay_early_stages": False}
    return _from_scratch(base, 300 * stages, **drop) | {"dividemix.loss_window": 5 if base.noise.rate == 0.9 else 1}


def _rrl(base: RunConfig) -> Changes:
    changes = _from_scratch(base, 200, _by_classes(base, 5, 15))
    if base.noise.kind == "cifar10_map":
        return changes | {"rrl.label_threshold": 0.4}
    return changes | _by_classes(base, {"rrl.prototype_ramp": 0}, {})


def _promix(base: RunConfig) -> Changes:
    return _from_scratch(base, 600, batch_size=256, learning_rate=0.05, final_rate=1e-3) | {
        "model.name": "cifar_resnet18",
        "promix.ramp": _by_classes(base, 40, 20) / 600,
        "promix.keep": {0.2: 0.7, 0.8: 0.2, 0.9: 0.1}.get(base.noise.rate, 0.5),  # those for 80% and 90% are ours
        "promix.warmup_entropy": base.dividemix.warmup_entropy,
    }


def _l2b(base: RunConfig) -> Changes:
    sizes = _by_classes(base, {"batch_size": 512, "clip_norm": 0.25}, {"batch_size": 256, "clip_norm": 0.8})
    return _from_scratch(base, 300, 10, learning_rate=0.15, final_rate=0, **sizes)


def _adam(decay_from: int = 80, late_momentum: float | None = 0.1) -> Changes:
    return _schedule(200, 10, decay_from=decay_from / 200, final_rate=0, late_momentum=late_momentum)


def _wrong_share(base: RunConfig) -> float:
    known = (base.data.known_classes or base.data.classes) / base.data.classes
    return round(1 - known * (1 - base.noise.rate), 4)


def _paired(base: RunConfig, decay_from: int = 80) -> Changes:
    """The Co-teaching family trains without augmentation, and is told the noise rate."""
    return _adam(decay_from) | {"augment.shift": 0, "augment.flip": False, "assumed_noise_rate": _wrong_share(base)}


def _two_drops(first: float, second: float, factor: float) -> Changes:
    return {"decay": "two_steps", "decay_from": first, "decay_until": second, "final_rate": factor**2}


def _selfie(base: RunConfig) -> Changes:
    return _from_scratch(base, 300, 25, learning_rate=0.1, **_two_drops(0.5, 0.75, 0.2)) | {
        "assumed_noise_rate": base.noise.rate
    }


def _pencil(base: RunConfig) -> Changes:
    changes = _from_scratch(
        base, 320, 70, learning_rate=0.06, weight_decay=1e-4, **_two_drops(240 / 320, 280 / 320, 0.1)
    )
    return changes | {"pencil.compatibility_weight": 4, "pencil.loss_scale": 0.1}


def _ce(base: RunConfig) -> Changes:
    """DivideMix's baseline or, on human labels, that of CIFAR-N's own code."""
    if base.name not in HUMAN:
        return _dividemix(base)
    changes = _from_scratch(base, 100, learning_rate=0.1, decay="step", decay_from=0.6, final_rate=0.1)
    return changes | {"model.name": "cifar_resnet34"}


def _resnet34(base: RunConfig, drop: float, weight_decay: float) -> Changes:
    """The schedule of ELR and of SOP."""
    epochs, first_drop = _by_classes(base, (120, 40), (150, 80))
    drops = _two_drops(first_drop / epochs, (first_drop + 40) / epochs, drop)
    return _from_scratch(base, epochs, weight_decay=weight_decay, **drops) | {"model.name": "cifar_resnet34"}


def _elr_options(base: RunConfig) -> Changes:
    return {"elr.momentum": 0.9, "elr.weight": 1} if base.noise.kind == "cifar10_map" else {}


def _elr_plus(base: RunConfig) -> Changes:
    epochs = _by_classes(base, 200, 250)
    changes = _from_scratch(base, epochs, decay="step", decay_from=1 - 50 / epochs, final_rate=0.1)
    steps = epochs * 391
    return changes | _elr_options(base) | {"elr_plus.ramp": round(40_000 / steps, 3)}


def _sop_options(base: RunConfig) -> Changes:
    by_noise = {"cifar10_map": (10, 100), "superclass": (0.1, 100)}
    u_rate, v_rate = by_noise.get(base.noise.kind, _by_classes(base, (10, 10), (1, 10)))
    return {"sop.u_rate": u_rate, "sop.v_rate": v_rate}


# Method -> the configs that it has a protocol for, and the changes to them.
PROTOCOLS: dict[str, tuple[list[str], Callable[[RunConfig], Changes]]] = {
    "ce": (INCLUSIVE + HUMAN, _ce),
    "elr": (INCLUSIVE + HUMAN, lambda base: _resnet34(base, 0.01, 1e-3) | _elr_options(base)),
    "elr_plus": (INCLUSIVE + HUMAN, _elr_plus),
    "sop": ([*INCLUSIVE, "cifar100_asym40", *HUMAN], lambda base: _resnet34(base, 0.1, 5e-4) | _sop_options(base)),
    "sop_plus": (
        [*INCLUSIVE, "cifar100_asym40", *HUMAN],
        lambda base: _from_scratch(base, 300, weight_decay=1e-3) | _sop_options(base),
    ),
    "gce": (
        INCLUSIVE[:2],
        lambda base: (
            _from_scratch(base, 120, learning_rate=0.01, weight_decay=1e-4, **_two_drops(1 / 3, 2 / 3, 0.1))
            | {"gce.ramp": False}
        ),
    ),
    "dividemix": (INCLUSIVE + HUMAN, _dividemix),
    "longremix": (INCLUSIVE, lambda base: _dividemix(base, 2)),
    "psscl": (INCLUSIVE, lambda base: _dividemix(base, 2) | {"psscl.stages": 2, "gce.ramp": False}),
    "unicon": (INCLUSIVE, lambda base: _from_scratch(base, 350, decay_until=0.8)),
    "rrl": (INCLUSIVE, _rrl),
    "promix": (INCLUSIVE + HUMAN, _promix),
    "l2b": (INCLUSIVE, _l2b),
    "decoupling": (CLOSED, lambda base: _paired(base) | {"decoupling.start": 0}),
    "coteaching": (CLOSED, lambda base: _paired(base, 100)),
    "coteaching_plus": (CLOSED, lambda base: _paired(base) | {"coteaching_plus.start": 5 / 200}),
    "jocor": (CLOSED, lambda base: _paired(base, 100)),
    "josrc": (CLOSED + OPEN, lambda base: _adam()),
    "pnp": (CLOSED + OPEN, lambda base: _adam(late_momentum=None)),
    "pnp_hard": (CLOSED + OPEN, lambda base: _adam(late_momentum=None)),
    "selfie": (INCLUSIVE[:2], _selfie),
    "pencil": (INCLUSIVE[:2], _pencil),
    "self_adaptive": (
        INCLUSIVE[:2],
        lambda base: _from_scratch(base, 200, 60, learning_rate=0.1, batch_size=256, final_rate=0),
    ),
    "plc": (
        INCLUSIVE[:2],
        lambda base: _from_scratch(
            base, 180, 8, learning_rate=0.01, nesterov=True, **_two_drops(40 / 180, 80 / 180, 0.5)
        ),
    ),
    "crssc": (
        WEB,
        lambda base: _schedule(
            100, 5, learning_rate=0.01, nesterov=True, weight_decay=3e-4, batch_size=32, decay_from=0
        ),
    ),
    "afm": (
        ["food101n"],
        lambda base: _schedule(
            30, 1, learning_rate=0.01, weight_decay=1e-4, nesterov=False, **_two_drops(0.5, 25 / 30, 0.1)
        ),
    ),
}
