"""The description of a run, with dotted overrides and checks of every value."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import pydantic
from annotated_types import Interval

from lnl_jax import methods
from lnl_jax.base import Budget, Count, NonNegative, Positive, Seed, Share
from lnl_jax.errors import InputError, require, require_known
from lnl_jax.functional.augment import AugmentConfig
from lnl_jax.methods.hambr import HamBRConfig
from lnl_jax.methods.parts.cotraining import DivideMixConfig
from lnl_jax.methods.registry import NOISE_RATE_KEY, MethodOptions
from lnl_jax.models import ModelConfig, networks
from lnl_jax.runtime.code_digest import code_digest

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class DataConfig:
    """The settings under `data`.

    Attributes:
        dataset: "digits", a folder layout such as "food101", a registered dataset, or one of TensorFlow Datasets.
        classes: How many classes it has. For a folder, the count found there takes its place.
        known_classes: The classes from this number on become rows of no class.
        limit: Use a random subset of this many training rows, and at most as many test rows.
        verified: How many rows get their true label. By default 1,000 for methods that need some, and else none.
        validation: How many training rows are held out and scored, with their noisy labels, in place of the test set.
        true_validation: Score those rows with their true labels, and leave out the ones of no class. Noisy labels
            reward a model for learning a consistent mistake.
        backbone: The name or folder of a frozen network that embeds the images. The MLP then trains on those.
        backbone_size: The side, in pixels, to which the images are enlarged for it.
        given: The rows came from `--data` or from Python, and not by the dataset's name. A finished run sets this.
    """

    dataset: str = "cifar10"
    classes: Count = 10
    known_classes: Count | None = None
    limit: Count | None = None
    verified: Count | None = None
    validation: Count | None = None
    true_validation: bool = False
    backbone: str | None = None
    backbone_size: Count = 224
    given: bool = False

    @property
    def scored_on(self) -> Literal["test", "validation", "true_validation"]:
        """The rows and the labels that a run's accuracy is measured against."""
        if not self.validation:
            return "test"
        return "true_validation" if self.true_validation else "validation"


@dataclass(frozen=True)
class NoiseConfig:
    """The settings under `noise`.

    Attributes:
        kind: A rule such as "inclusive" or "instance", human labels such as "human_worst", or a registered rule.
        rate: The rule's noise rate. It stays 0 for human labels.
    """

    kind: str = "inclusive"
    rate: Share = 0.0


@dataclass(frozen=True)
class TrainConfig:
    """The settings under `train`. Each stage of a method runs the whole schedule of learning rates.

    Attributes:
        epochs: The length of the run.
        warmup: The share of the epochs that is warm-up.
        batch_size: The rows in a step, over all devices. DivideMix splits them between clean rows and the others.
        optimizer: "sgd" or "adam".
        momentum: SGD's momentum, or Adam's β₁.
        late_momentum: Takes its place once the learning rate starts to decay.
        nesterov: Whether SGD uses Nesterov's momentum.
        clip_norm: The largest norm of each net's gradient.
        weight_decay: For SGD it is added to the gradient. For Adam it is decoupled, as in AdamW.
        learning_rate: The rate at the start.
        final_rate: The rate at the end, as a share of that.
        decay: How it falls. "step" drops at `decay_from`, and "two_steps" by equal factors there and at `decay_until`.
        decay_from: The share of the epochs after which the rate starts to fall.
        decay_until: The share of the epochs after which it has its final value.
        decay_early_stages: False keeps the rate constant in every stage but the last.
        backbone_rate: The backbone's learning rate, as a multiple of the heads'.
        adapt_pretrained: Before training a pretrained backbone, move its BatchNorm layers to the data's statistics
            without changing what it computes, and fit the head to its features.
        own_heads: Each net's head is then fitted to its own resample of the rows, so that the nets start apart.
    """

    epochs: Count = 30
    warmup: Share = 1 / 6
    batch_size: Count = 128
    optimizer: Literal["sgd", "adam"] = "sgd"
    momentum: Share = 0.9
    late_momentum: Share | None = None
    nesterov: bool = False
    clip_norm: Positive | None = None
    weight_decay: NonNegative = 1e-3
    learning_rate: Positive = 0.02
    final_rate: Share = 0.01
    decay: Literal["cosine", "linear", "step", "two_steps"] = "cosine"
    decay_from: Share = 0.0
    decay_until: Share = 1.0
    decay_early_stages: bool = True
    backbone_rate: NonNegative = 1.0
    adapt_pretrained: bool = False
    own_heads: bool = False

    @property
    def budget(self) -> Budget:
        """The epochs for a recipe. Warm-up gets at least one, and leaves at least one."""
        warmup_epochs = min(round(self.warmup * self.epochs), self.epochs - 1)
        return Budget(self.epochs, max(1, warmup_epochs))


@dataclass(frozen=True)
class FeedConfig:
    """The settings under `feed`, which change the speed of a run but not its result.

    Attributes:
        resident_megabytes: A set up to this size is copied to every device. A larger one is streamed.
        steps_per_call: The steps in one dispatch. By default 16 for a resident set on an accelerator, and else 1.
        checkpoint_seconds: A checkpoint is written whenever another epoch would put more work than this at risk.
    """

    resident_megabytes: NonNegative = 1024.0
    steps_per_call: Count | None = None
    checkpoint_seconds: NonNegative = 60.0


@dataclass(frozen=True)
class Setup(MethodOptions):
    """How to train, on any data. Each method's options are an attribute too, as in `setup.gce.q`.

    Attributes:
        method: One of `methods.names()`.
        seed: Decides the weights, the batches and a benchmark's noise.
        model: The network.
        train: The epochs, the optimizer and its schedule.
        augment: The views.
        feed: How rows reach the devices.
    """

    method: str = "hambr"
    seed: Seed = 0
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    augment: AugmentConfig = AugmentConfig()
    feed: FeedConfig = FeedConfig()


@dataclass(frozen=True)
class RunConfig(Setup):
    """A benchmark run: a setup, a dataset and the noise to add to it.

    Attributes:
        name: What `--config` and tables call it.
        data: The dataset.
        noise: Its noise.
        image_size: The images' side after `augment.crop`. By default their own, or 224 if they differ in size.
    """

    name: str = "custom"
    data: DataConfig = DataConfig()
    noise: NoiseConfig = NoiseConfig()
    image_size: Count | None = None


AnySetup = TypeVar("AnySetup", bound=Setup)


def for_embeddings(config: AnySetup) -> AnySetup:
    """Returns `config` with the MLP and its short schedule, which give each method one recipe whatever the noise."""
    train = TrainConfig(epochs=12, warmup=0.25, batch_size=256, optimizer="adam", learning_rate=1e-3, weight_decay=0.05)
    with_mlp = dataclasses.replace(config, model=ModelConfig("mlp"), train=train)
    hambr = dataclasses.replace(config.hambr, share=HamBRConfig.share)
    return with_mlp.with_options(dividemix=DivideMixConfig(), hambr=hambr)


@cache
def _field_types(config_class: type) -> dict[str, Any]:
    hints = get_type_hints(config_class, include_extras=True)
    return {each.name: hints[each.name] for each in dataclasses.fields(config_class)}


def _entries(config: Any) -> dict[str, Any]:
    """A config's settings and groups of settings, by name. Each method's options count as a group of their own."""
    entries: dict[str, Any] = {}
    for each in dataclasses.fields(config):
        if isinstance(config, MethodOptions) and each.name == "options":
            entries |= {name: getattr(config, name) for name in methods.names_with_options()}
        else:
            entries[each.name] = getattr(config, each.name)
    return entries


class _Setting(NamedTuple):
    value: Any
    annotation: Any


def _settings(config: Any, prefix: str = "") -> dict[str, _Setting]:
    settings: dict[str, _Setting] = {}
    for name, value in _entries(config).items():
        if dataclasses.is_dataclass(value):
            settings |= _settings(value, f"{prefix}{name}.")
        else:
            settings[prefix + name] = _Setting(value, _field_types(config.__class__)[name])
    return settings


def flatten(config: Any) -> dict[str, Any]:
    """Returns every setting of `config` under its dotted key, as in `{"train.epochs": 30, ...}`."""
    return {key: setting.value for key, setting in _settings(config).items()}


def as_dict(config: Any) -> dict[str, Any]:
    """Returns every setting of `config` in nested dicts, as in `{"train": {"epochs": 30, ...}, ...}`."""
    entries = _entries(config)
    return {name: as_dict(value) if dataclasses.is_dataclass(value) else value for name, value in entries.items()}


def unread(setup: Setup) -> set[str]:
    """Returns the keys that only other methods read, such as "gce.q" in a run of "ce"."""
    declared = methods.declaration(setup.method)
    of_others = {NOISE_RATE_KEY, *methods.names_with_options()} - declared.reads
    return {key for key in flatten(setup) if key.partition(".")[0] in of_others} | set(declared.needs.but_not)


def code_digests(setup: Setup) -> dict[str, str]:
    """Returns a digest of each method or network of the user's own that the run uses, under "the code of NAME"."""
    definitions = {f"the code of {name}": found for name, found in methods.definitions(setup.method).items()}
    if setup.model.name in networks.REGISTERED:
        definitions[f"the code of the network {setup.model.name}"] = networks.REGISTERED[setup.model.name]
    digests = {key: code_digest(definition, module) for key, (definition, module) in definitions.items()}
    return {key: digest for key, digest in digests.items() if digest is not None}


def deciding(setup: Setup) -> dict[str, Any]:
    """Returns what decides a run's result: its dotted settings, less `feed` and the unread ones, and `code_digests`."""
    idle = unread(setup) | {"data.given"}
    settings = {key: value for key, value in flatten(setup).items() if key not in idle and not key.startswith("feed.")}
    return settings | code_digests(setup)


# What a value must be, for each kind of error that pydantic finds in it.
_REQUIREMENTS = {
    "int_parsing": "a whole number",
    "float_parsing": "a number",
    "bool_parsing": "true or false",
    "finite_number": "finite",
    "greater_than": "above {gt:.10g}",
    "greater_than_equal": "at least {ge:.10g}",
    "less_than": "below {lt:.10g}",
    "less_than_equal": "at most {le:.10g}",
}


@cache
def _parser(annotation: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(annotation, config=pydantic.ConfigDict(allow_inf_nan=False))


def _closed_range(annotation: Any) -> str | None:
    """Both ends of the `Interval` in an annotation, in words. They say more than the one end that was passed."""
    if isinstance(annotation, Interval) and annotation.ge is not None and annotation.le is not None:
        return f"from {annotation.ge} to {annotation.le}"
    return next(filter(None, map(_closed_range, get_args(annotation))), None)


def _parse(key: str, text: str, annotation: Any) -> Any:
    if NoneType in get_args(annotation) and text.lower() in ("none", "null"):
        return None
    if get_origin(annotation) is Literal:
        choices = {str(choice): choice for choice in get_args(annotation)}
        require_known(f"value of {key}", text, choices)
        return choices[text]
    try:
        return _parser(annotation).validate_python(text)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    if fault["type"] in _REQUIREMENTS:
        requirement = _REQUIREMENTS[fault["type"]].format(**fault.get("ctx", {}))
        if fault["type"] in ("greater_than_equal", "less_than_equal"):
            requirement = _closed_range(annotation) or requirement
        raise InputError(f"{key} must be {requirement}, not {text or 'empty'}")
    raise InputError(f"{key} cannot be {text!r}: {fault['msg']}")


def _with_value(config: Any, key: str, value: Any) -> Any:
    name, _, inner_key = key.partition(".")
    if inner_key:
        value = _with_value(getattr(config, name), inner_key, value)
    if name in _field_types(config.__class__):
        return dataclasses.replace(config, **{name: value})
    return config.with_options(**{name: value})


def override(config: Settings, changes: Mapping[str, Any]) -> Settings:
    """Change some settings of a config.

    Args:
        config: A `RunConfig`, a `Setup`, or any group of settings in them.
        changes: New values under dotted keys, as in `{"noise.rate": 0.8}`. They may be given as text.

    Returns:
        A changed copy of `config`.

    Raises:
        InputError: A key is unknown, or a value has the wrong type or is out of range.
    """
    settings = _settings(config)
    for key, value in changes.items():
        require_known("key", key, settings)
        config = _with_value(config, key, _parse(key, str(value), settings[key].annotation))
    return config


def validate(config: Any) -> None:
    """Raise an `InputError` if any setting of `config` has the wrong type or is out of range."""
    for key, setting in _settings(config).items():
        _parse(key, str(setting.value), setting.annotation)


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    """Returns the keys and values of texts such as "noise.rate=0.8", ready for `override`."""
    for each in assignments:
        require("=" in each, f"--set takes KEY=VALUE, not {each!r}")
    return dict(each.split("=", 1) for each in assignments)
