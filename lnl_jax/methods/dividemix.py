"""DivideMix (Li et al. 2020) and PSSCL (Zhang et al. 2025), which extends it."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from lnl_jax.base import Budget, Recipe
from lnl_jax.bounds import Bound, Count, NonNegative, Positive
from lnl_jax.methods.cotraining import Contrast, DivideMixConfig, by_gmm, cautious_loss, co_training, warm_up_pair
from lnl_jax.methods.division import Divider
from lnl_jax.methods.longremix import LongReMixConfig, staged
from lnl_jax.methods.supervised import GCEConfig, gce_loss

__all__ = ["DivideMixConfig", "PSSCLConfig", "dividemix", "psscl"]


@dataclass(frozen=True)
class PSSCLConfig:
    window: Count = 5  # T_filter
    contrastive_weight: NonNegative = 0.025  # λ_c
    contrastive_temperature: Positive = 0.05
    stages: Annotated[int, Bound(lambda x: x in (1, 2), "1 or 2")] = 1  # its paper runs 2, and HamBR builds on 1


def dividemix(budget: Budget, config: DivideMixConfig = DivideMixConfig()) -> Recipe:
    """A GMM on each net's losses divides the rows for its peer, which runs MixMatch on the two sets.

    Departures from the authors' code: the four views that make the targets share one pass, whose BatchNorm statistics
    are the only ones kept; losses below the clean component's mean count as that mean; an averaged loss is rescaled
    to [0, 1] again; an empty clean set falls back on all rows.
    """
    selector = by_gmm(Divider("division", 1, config.threshold, config.class_floor), config.loss_window)
    return warm_up_pair(budget, cautious_loss(config.warmup_entropy), co_training(budget, config, selector))


def psscl(
    budget: Budget,
    config: PSSCLConfig = PSSCLConfig(),
    host: DivideMixConfig = DivideMixConfig(),
    warmup: GCEConfig = GCEConfig(),
) -> Recipe:
    """LongReMix with a GCE warm-up, strong views and a contrastive term; by default its first stage alone.

    Departures from the authors' code: those of `longremix`; q rises from 0 in warm-up unless `warmup.ramp` is off; the
    two views of the contrastive term share one pass.
    """
    contrast = Contrast(config.contrastive_weight, config.contrastive_temperature)
    return staged(budget, config.stages, LongReMixConfig(config.window), host, partial(gce_loss, warmup), contrast)
