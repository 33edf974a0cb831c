"""The registry of methods: from a name and options to a recipe."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lnl_jax.base import Budget, Recipe
from lnl_jax.errors import require, require_known
from lnl_jax.methods.auto import AutoConfig, auto
from lnl_jax.methods.dividemix import DivideMixConfig, PSSCLConfig, dividemix, psscl
from lnl_jax.methods.hambr import HamBRConfig, with_hambr
from lnl_jax.methods.rss_mgm import AS_PRINTED, RSSMGMConfig, rss_mgm
from lnl_jax.methods.supervised import GCEConfig, ce, gce


@dataclass(frozen=True)
class MethodOptions:
    """A method reads its own section and those of the methods that it is built from."""

    auto: AutoConfig = AutoConfig()
    gce: GCEConfig = GCEConfig()
    dividemix: DivideMixConfig = DivideMixConfig()
    psscl: PSSCLConfig = PSSCLConfig()
    hambr: HamBRConfig = HamBRConfig()
    rss_mgm: RSSMGMConfig = RSSMGMConfig()


HOSTS: dict[str, Callable[[Budget, MethodOptions], Recipe]] = {
    "auto": lambda budget, options: auto(budget, options.auto, options.gce),
    "ce": lambda budget, options: ce(budget),
    "gce": lambda budget, options: gce(budget, options.gce),
    "dividemix": lambda budget, options: dividemix(budget, options.dividemix),
    "psscl": lambda budget, options: psscl(budget, options.psscl, options.dividemix, options.gce),
    "rss_mgm": lambda budget, options: rss_mgm(budget, options.rss_mgm),
    "rss_mgm_as_printed": lambda budget, options: rss_mgm(budget, replace(options.rss_mgm, **AS_PRINTED)),  # type: ignore[arg-type]
}
ALIASES = {"hambr": "psscl+hambr"}


def names() -> list[str]:
    return [*HOSTS, *ALIASES, *(f"{host}+hambr" for host in HOSTS)]


def recipe(name: str, budget: Budget, options: MethodOptions = MethodOptions()) -> Recipe:
    """The phases of a method. `HOST+hambr` wraps any host."""
    require_known("method", name, names())
    host, _, wrapper = ALIASES.get(name, name).partition("+")
    phases = HOSTS[host](budget, options)
    needs_warmup = wrapper or len(phases) > 1
    require(not needs_warmup or budget.epochs > budget.warmup, f"{name} needs at least 2 epochs: one is warm-up")
    return with_hambr(phases, budget, options.hambr) if wrapper else phases
