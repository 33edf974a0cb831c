"""The registry of methods: from a name and options to a recipe."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lnl_jax.base import Budget, Recipe
from lnl_jax.bounds import Share
from lnl_jax.errors import require, require_known
from lnl_jax.methods.auto import AutoConfig, auto
from lnl_jax.methods.dividemix import DivideMixConfig, PSSCLConfig, dividemix, psscl
from lnl_jax.methods.hambr import HamBRConfig, with_hambr
from lnl_jax.methods.rss_mgm import AS_PRINTED, RSSMGMConfig, rss_mgm
from lnl_jax.methods.supervised import GCEConfig, ce, gce


@dataclass(frozen=True)
class MethodOptions:
    """A method reads its own section and those of the methods that it is built from."""

    assumed_noise_rate: Share | None = None  # for the methods that need the rate; by default they estimate it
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
SEE_CLEAN_LABELS = {"l2b", "cleannet"}  # a benchmark verifies some rows for these, and tables say so


def register(name: str, build: Callable[[Budget, MethodOptions], Recipe]) -> None:
    """Give a recipe a name, so that runs, sweeps and `NAME+hambr` can use it."""
    require(name.isidentifier(), f"a method's name must be letters, digits and underscores, not {name!r}")
    HOSTS[name] = build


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
