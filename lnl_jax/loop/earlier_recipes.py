"""What keeps a run that an earlier release began on the recipe that it began with.

A run's identity is stored in its folder, but a later release may add a setting or change a default. The same command
would then change recipe halfway, or be refused. To change a default, raise `workdir.FORMAT` and add a row here.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class Change(NamedTuple):
    """One default that is not what it was.

    Attributes:
        last_format: The newest format of work folder whose runs had the old value.
        key: The setting.
        then: Its old default. For a setting that did not exist, the value that gives the old behaviour.
        now: Its default today.
        configs: A pattern for the names of the configs that changed, if not all did.
    """

    last_format: int
    key: str
    then: Any
    now: Any
    configs: str = ".*"


CHANGES = [
    Change(1, "auto.anchor", 0.0, 0.3),
    Change(1, "dividemix.least_clean", 0.0, 0.5),
    Change(1, "hambr.least_clean", 0.0, 0.5),
    Change(1, "hambr.share", 0.5, 0.125, ".*cifar.*"),
    Change(1, "rss_mgm.final_js_threshold", None, 0.95),
    Change(1, "rss_mgm.js_ramp_epochs", 0.0, None),
    Change(1, "rss_mgm.clean_floor", 0.0, 1.0),
    Change(1, "rss_mgm.smoothing", None, 0.5, "web_aircraft|web_car"),
    Change(1, "rss_mgm.smoothing", None, 0.35, "web_bird"),
    Change(1, "rss_mgm_as_printed.constant_threshold", False, True),
    Change(1, "rss_mgm_as_printed.divide_by", "subset", "batch"),
    Change(1, "train.adapt_pretrained", False, True),
    Change(1, "model.name", "preact_resnet18", "cifar_resnet34", "ce_cifar100?n.*"),
    Change(1, "train.epochs", 300, 100, "ce_cifar100?n.*"),
    Change(1, "train.warmup", 10 / 300, 10 / 100, "ce_cifar10n.*"),
    Change(1, "train.warmup", 30 / 300, 30 / 100, "ce_cifar100n"),
    Change(1, "train.learning_rate", 0.02, 0.1, "ce_cifar100?n.*"),
    Change(1, "train.decay_from", 0.5, 0.6, "ce_cifar100?n.*"),
    Change(1, "train.decay_early_stages", False, True, "ce_cifar100?n.*"),
    Change(2, "rss_mgm.smooth_confidence", False, True),
    Change(2, "auto.anchor", 0.5, 0.3),
    Change(2, "auto.refine_from", 1 / 6, 0.1),
    Change(2, "auto.refine_from", 1.0, 0.1, ""),  # of `lnl train --finetune`, whose runs have no name
    Change(2, "auto.label_weight", 2.0, 1.0),
    Change(2, "auto.least_habit_to_refine", 1.0, 1 / 3),
    Change(2, "auto.follow_habits", False, True),
    Change(2, "auto.refine_with_backbone", False, True),
    Change(2, "model.input_size", None, 64, "cifar100_asym40"),
    Change(2, "dividemix.mixup_alpha", 4.0, 0.1, "cifar100_asym40"),
]


def _changes_since(stored_format: int, settings: Mapping[str, Any]) -> list[Change]:
    """Newest first, so that the oldest value wins in a dict if a default has changed twice."""
    name = settings.get("name", "")
    applying = [each for each in CHANGES if stored_format <= each.last_format and re.fullmatch(each.configs, name)]
    return applying[::-1]


def completed(stored_format: int, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored identity, with the values that its run had for the settings that were added since."""
    return {change.key: change.then for change in _changes_since(stored_format, stored)} | dict(stored)


def old_defaults(stored_format: int, stored: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Find the settings that differ from a stored run's only because their default has changed.

    Args:
        stored_format: Of the run's folder.
        stored: The run's identity.
        settings: Dotted settings of this release.

    Returns:
        The values that those settings had in the stored run.
    """
    had = completed(stored_format, stored)
    return {
        change.key: change.then
        for change in _changes_since(stored_format, settings)
        if change.key in settings and settings[change.key] == change.now and had.get(change.key) == change.then
    }
