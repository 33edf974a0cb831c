"""Named runs: both papers' tables, CIFAR with human labels, each method's own protocol, and a small demo."""

from dataclasses import replace

from lnl_jax.config import DataConfig, NoiseConfig, RunConfig, TrainConfig, override
from lnl_jax.errors import require_known
from lnl_jax.experiment.presets.protocols import PROTOCOLS
from lnl_jax.functional.augment import AugmentConfig
from lnl_jax.methods.hambr import HamBRConfig
from lnl_jax.methods.parts.cotraining import DivideMixConfig
from lnl_jax.methods.rss_mgm import RSSMGMConfig
from lnl_jax.models import ModelConfig


def _hambr(classes: int, setting: str, kind: str, unlabelled_weight: float) -> RunConfig:
    """HamBR's Tables 1 and 2. The weights of the unlabelled loss are DivideMix's for each setting."""
    config = RunConfig(
        name=f"cifar{classes}_{setting}",
        data=DataConfig(f"cifar{classes}", classes),
        train=TrainConfig(warmup=(10 if classes == 100 else 5) / 30, adapt_pretrained=True),
    ).with_options(
        dividemix=DivideMixConfig(
            unlabelled_weight=unlabelled_weight,
            threshold=0.6 if setting == "sym90" else 0.5,
            warmup_entropy=0.0 if kind == "inclusive" else 1.0,
        ),
        hambr=HamBRConfig(share=0.125),  # on images, a larger pass costs a tenth of a step and gained nothing
    )
    return override(config, {"noise.kind": kind, "noise.rate": int(setting[-2:]) / 100})


def _human(name: str, kind: str, like: RunConfig) -> RunConfig:
    """CIFAR-N is in neither paper, so it takes the settings of the nearest symmetric rate."""
    return override(like, {"name": name, "data.dataset": f"{like.data.dataset}_n", "noise.kind": kind, "noise.rate": 0})


def _rss_mgm(family: str, setting: str) -> RunConfig:
    """RSS-MGM's Tables 1 and 2."""
    return RunConfig(
        name=f"{family}_{setting}",
        method="rss_mgm",
        data=DataConfig("cifar100", 100, known_classes=80 if family == "cifar80no" else None),
        noise=NoiseConfig("exclusive" if setting.startswith("sym") else "next_class", int(setting[-2:]) / 100),
        model=ModelConfig("cnn7"),
        train=TrainConfig(
            epochs=300,
            warmup=10 / 300,
            optimizer="adam",
            weight_decay=0.0,
            learning_rate=1e-3,
            final_rate=0.1,
            decay="linear",
            decay_from=80 / 300,
        ),
    )


def _web(subject: str, classes: int, smoothing: float) -> RunConfig:
    """RSS-MGM's Table 3. The paper gives no smoothing, so that is from PNP's code for each set."""
    return RunConfig(
        name=f"web_{subject}",
        method="rss_mgm",
        data=DataConfig(f"web_{subject}", classes),
        image_size=448,
        augment=AugmentConfig(shift=0.0),
        model=ModelConfig("resnet50"),
        train=TrainConfig(
            epochs=200,
            warmup=10 / 200,
            batch_size=16,
            weight_decay=0.0,
            learning_rate=5e-4,
            final_rate=0.0,
            decay_from=10 / 200,
        ),
    ).with_options(rss_mgm=RSSMGMConfig(smoothing=smoothing))


# HamBR's Tables 3 and 4. What the paper leaves out is from PSSCL, its host.
_ANIMAL10N = RunConfig(
    name="animal10n",
    data=DataConfig("animal10n", 10),
    image_size=64,
    augment=AugmentConfig(shift=0.0),
    model=ModelConfig("vgg19_bn"),
    train=TrainConfig(warmup=10 / 30, learning_rate=0.01),
).with_options(dividemix=DivideMixConfig(unlabelled_weight=0.0))
_FOOD101 = RunConfig(
    name="food101",
    data=DataConfig("food101", 101),
    image_size=224,
    augment=AugmentConfig(shift=0.0, crop=224 / 256),
    model=ModelConfig("resnet50"),
    train=TrainConfig(warmup=10 / 30, batch_size=64),
).with_options(dividemix=DivideMixConfig(unlabelled_weight=0.0, mixup_alpha=0.5))
# RSS-MGM's Table 4, which follows Jo-SRC.
_FOOD101N = replace(
    _FOOD101,
    name="food101n",
    method="rss_mgm",
    data=DataConfig("food101n", 101),
    train=TrainConfig(
        epochs=50,
        warmup=5 / 50,
        nesterov=True,
        weight_decay=5e-3,
        learning_rate=1e-3,
        final_rate=0.0,
        decay_from=5 / 50,
    ),
).with_options(rss_mgm=RSSMGMConfig(smoothing=0.65))

_DIGITS = RunConfig(
    name="digits_open40",
    data=DataConfig("digits", 10, known_classes=8),
    noise=NoiseConfig("exclusive", 0.4),
    model=ModelConfig("mlp", width=256),
    train=TrainConfig(epochs=30, batch_size=64),
)

# What HamBR's paper leaves open, as the study `recipe` settled it on held-out rows of `cifar100_asym40`.
_SETTLED = {"model.input_size": 64, "dividemix.mixup_alpha": 0.1}

PRESETS = {
    config.name: config
    for config in [
        _hambr(10, "sym20", "inclusive", 0.0),
        _hambr(10, "sym50", "inclusive", 25.0),
        _hambr(10, "sym80", "inclusive", 25.0),
        _hambr(10, "sym90", "inclusive", 50.0),
        _hambr(10, "asym40", "cifar10_map", 0.0),
        _hambr(100, "sym20", "inclusive", 25.0),
        _hambr(100, "sym50", "inclusive", 150.0),
        override(_hambr(100, "asym40", "superclass", 25.0), _SETTLED),
        _hambr(100, "instance40", "instance", 25.0),  # in neither paper
        *(
            _rss_mgm(family, setting)
            for family in ("cifar100nc", "cifar80no")
            for setting in ("sym20", "sym50", "sym80", "asym20", "asym40")
        ),
        _human("cifar10n_worst", "human_worst", _hambr(10, "sym50", "inclusive", 25.0)),
        _human("cifar10n_aggregate", "human_aggregate", _hambr(10, "sym20", "inclusive", 0.0)),
        *(
            _human(f"cifar10n_random{number}", f"human_random{number}", _hambr(10, "sym20", "inclusive", 0.0))
            for number in (1, 2, 3)
        ),
        _human("cifar100n", "human_fine", _hambr(100, "sym50", "inclusive", 150.0)),
        _ANIMAL10N,
        _FOOD101,
        _FOOD101N,
        _web("aircraft", 100, smoothing=0.5),
        _web("bird", 200, smoothing=0.35),
        _web("car", 196, smoothing=0.5),
        _DIGITS,
        override(_DIGITS, {"name": "digits_open70", "noise.rate": 0.7}),
    ]
}
PRESETS |= {
    f"{method}_{name}": override(PRESETS[name], {"name": f"{method}_{name}", "method": method} | changes(PRESETS[name]))
    for method, (names, changes) in PROTOCOLS.items()
    for name in names
}


def get(name: str) -> RunConfig:
    require_known("config", name, PRESETS)
    return PRESETS[name]
