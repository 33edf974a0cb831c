"""DivideMix (Li et al. 2020)."""

from lnl_jax.base import Budget, Recipe
from lnl_jax.methods.parts.cotraining import DivideMixConfig, by_divider, cautious_loss, co_training, warm_up_pair
from lnl_jax.methods.registry import register


def dividemix(budget: Budget, config: DivideMixConfig = DivideMixConfig()) -> Recipe:
    """A GMM on each net's losses divides the rows for its peer, which runs MixMatch on the two sets.

    Departures from the authors' code: the four views that make the targets share one pass, whose BatchNorm statistics
    are the only ones kept; losses below the clean component's mean count as that mean; an averaged loss is rescaled
    to [0, 1] again; a nearly empty clean set is replaced, as `Divider.divide` describes.
    """
    divider = config.divider("division", window=1)
    main = co_training(budget, config, by_divider(divider, config.loss_window))
    return warm_up_pair(budget, cautious_loss(config.warmup_entropy), main)


register("dividemix", lambda budget, options: dividemix(budget, options.dividemix), options=DivideMixConfig)
