"""The description of a run, with dotted overrides and checks of every value."""

import dataclasses
import math
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from lnl_jax.augment import AugmentConfig
from lnl_jax.bounds import Count, Seed, Share
from lnl_jax.errors import InputError, require, require_known
from lnl_jax.loop.feed import FeedConfig
from lnl_jax.loop.optimizers import TrainConfig
from lnl_jax.methods import MethodOptions
from lnl_jax.models import ModelConfig

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class DataConfig:
    dataset: str = "cifar10"  # "digits", the name of a folder layout, or that of a TFDS dataset
    classes: Count = 10  # a folder's own count takes its place
    known_classes: Count | None = None  # the classes from here on become rows of no class
    limit: Count | None = None  # a random subset of this many training rows, and as many test rows
    verified: Count | None = None  # rows given their true label; by default 1000 for methods that need some, else none
    validation: Count | None = None  # training rows held out and scored, with their noisy labels, as the test set


@dataclass(frozen=True)
class NoiseConfig:
    kind: Literal[
        "inclusive",
        "exclusive",
        "cifar10_map",
        "superclass",
        "next_class",
        "human_worst",
        "human_aggregate",
        "human_fine",
    ] = "inclusive"
    rate: Share = 0.0


@dataclass(frozen=True)
class Setup(MethodOptions):
    """How to train, on any data."""

    method: str = "hambr"
    seed: Seed = 0
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    augment: AugmentConfig = AugmentConfig()
    feed: FeedConfig = FeedConfig()


@dataclass(frozen=True)
class RunConfig(Setup):
    """A benchmark run: a setup, a dataset and the noise to add to it."""

    name: str = "custom"
    data: DataConfig = DataConfig()
    noise: NoiseConfig = NoiseConfig()
    image_size: Count | None = None  # the side after `augment.crop`; by default the images' own, or 224 if they differ


_hints: Callable[[Any], dict[str, Any]] = cache(partial(get_type_hints, include_extras=True))


def _leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    for name, hint in _hints(type(config)).items():
        value = getattr(config, name)
        if dataclasses.is_dataclass(value):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value, hint


def flatten(config: Any) -> dict[str, Any]:
    """Every setting under its dotted key."""
    return {key: value for key, value, _ in _leaves(config)}


def _parse(key: str, text: str, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return None if text.lower() in ("none", "null") else _parse(key, text, arguments[0])
    if origin is Literal:
        require_known(f"value of {key}", text, arguments)
        return text
    if origin is Annotated:
        value = _parse(key, text, arguments[0])
        require(arguments[1].holds(value), f"{key} must be {arguments[1].text}, not {text}")
        return value
    if hint is bool:
        require_known(f"value of {key}", text.lower(), ("true", "false"))
        return text.lower() == "true"
    try:
        value = hint(text)
    except ValueError:
        raise InputError(f"{key} must be {'a whole' if hint is int else 'a'} number, not {text!r}") from None
    require(hint is not float or math.isfinite(value), f"{key} must be finite, not {text}")
    return value


def _replace(config: Any, path: list[str], value: Any) -> Any:
    head, *rest = path
    return dataclasses.replace(config, **{head: _replace(getattr(config, head), rest, value) if rest else value})


def override(config: Settings, changes: Mapping[str, Any]) -> Settings:
    """A copy with dotted keys changed, as in `{"noise.rate": 0.8}`. Values may be given as text."""
    hints = {key: hint for key, _, hint in _leaves(config)}
    for key, value in changes.items():
        require_known("key", key, hints)
        config = _replace(config, key.split("."), _parse(key, str(value), hints[key]))
    return config


def validate(config: Any) -> None:
    """Refuse any value outside its field's range."""
    override(config, flatten(config))


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    for each in assignments:
        require("=" in each, f"--set takes KEY=VALUE, not {each!r}")
    return dict(each.split("=", 1) for each in assignments)
