"""How a method is declared and found by its name. The package's methods and a user's are declared in the same way."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple, Self

import numpy as np

from lnl_jax.base import Budget, Memory, Recipe, Share
from lnl_jax.errors import InputError, require, require_known

NOISE_RATE_KEY = "assumed_noise_rate"
# A method's name starts its `--set` keys, so one with options cannot take a name that starts a run's own keys.
RESERVED_NAMES = frozenset(
    {NOISE_RATE_KEY, "options", "method", "seed", "model", "train", "augment", "feed"}
    | {"name", "data", "noise", "image_size"}
)


@dataclass(frozen=True)
class MethodOptions:
    """The options of every registered method, each under the method's name, as in `options.gce.q`.

    Attributes:
        assumed_noise_rate: The share of wrong labels, for the methods that need it. By default they estimate it.
        options: By method name, the options that differ from that method's defaults.
    """

    assumed_noise_rate: Share | None = None
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __getattr__(self, name: str) -> Any:
        if name not in _OPTION_CLASSES:
            raise AttributeError(f"there is no setting {name!r}, and no method of that name has options")
        return self.options.get(name, _OPTION_CLASSES[name]())

    def with_options(self, **by_method: Any) -> Self:
        """Returns a copy with some methods' options replaced, as in `setup.with_options(gce=GCEConfig(q=0.5))`."""
        for name in by_method:
            require_known("method with options", name, _OPTION_CLASSES)
        merged = self.options | by_method
        changed = {name: options for name, options in merged.items() if options != _OPTION_CLASSES[name]()}
        return dataclasses.replace(self, options=changed)


BuildRecipe = Callable[[Budget, Any], Recipe]
"""(budget, options) -> the method's phases. `options` has an attribute for each thing that the method declared."""

WrapRecipe = Callable[[Recipe, Budget, Any], Recipe]
"""(the host's phases, budget, the wrapper's own options) -> the phases of both together."""

PosteriorToMemory = Callable[[np.ndarray, np.ndarray], Memory]
"""(each row's chances of each class and of none [N, C + 1], its label [N]) -> entries of the first memory."""


class Needs(NamedTuple):
    """What a method needs beyond the rows, their labels and its own options.

    Attributes:
        options_of: The other methods whose options its recipe reads.
        but_not: The keys among those options that it does not read all the same.
        noise_rate: Its recipe reads `options.assumed_noise_rate`. Tables mark a run that was told the rate.
        clean_labels: It learns from verified rows. A benchmark verifies some for it, and tables mark the run.
        posterior: Turns the audit's posterior into memory. `train` has one at hand and passes it on in this way; a
            benchmark run has none, so the method must also work without.
    """

    options_of: tuple[str, ...] = ()
    noise_rate: bool = False
    clean_labels: bool = False
    posterior: PosteriorToMemory | None = None
    but_not: tuple[str, ...] = ()


class Declaration(NamedTuple):
    """All that the rest of the package knows about a method.

    Attributes:
        build: Makes the method's phases.
        needs: What it needs. Here `options_of` includes the method itself, if it has options.
        judges_labels: Its "clean" selection says which labels are right, so `train` lists the other rows as distrusted.
    """

    build: BuildRecipe
    needs: Needs
    judges_labels: bool = True

    @property
    def reads(self) -> set[str]:
        """The first words of the method-option keys that decide a run of this method."""
        return {*self.needs.options_of, *([NOISE_RATE_KEY] if self.needs.noise_rate else [])}


class _Wrapper(NamedTuple):
    wrap: WrapRecipe
    usual_host: str


class _CallSite(NamedTuple):
    module: str
    code: CodeType
    line: int

    def repeats(self, earlier: "_CallSite") -> bool:
        """Whether this is the earlier call run again, as in a notebook's cell or a reloaded module."""
        is_second_call_in_one_file = self.code is earlier.code and self.line != earlier.line
        return self.module == earlier.module and not is_second_call_in_one_file


_METHODS: dict[str, Declaration] = {}
_WRAPPERS: dict[str, _Wrapper] = {}
_OPTION_CLASSES: dict[str, type] = {}
_CALL_SITES: dict[str, _CallSite] = {}


def _check_options(name: str, options: Any) -> None:
    """Options are stored as JSON and set from text, so they hold single values, or groups of them."""
    for each in dataclasses.fields(options):
        value = getattr(options, each.name)
        if dataclasses.is_dataclass(value):
            _check_options(f"{name}.{each.name}", value)
        else:
            is_single = isinstance(value, bool | int | float | str | None)
            require(is_single, f"the option {name}.{each.name} must be a number, text, a bool or None, not {value!r}")


def _claim(name: str, options: type | None) -> None:
    """Take a name, and the keys under it, for whoever called `register` or `register_wrapper`."""
    require(name.isidentifier(), f"a method's name must be letters, digits and underscores, not {name!r}")
    caller = sys._getframe(2)  # inspect.stack would look up the file of every frame, which takes seconds in all
    site = _CallSite(caller.f_globals.get("__name__", ""), caller.f_code, caller.f_lineno)
    earlier = _CALL_SITES.get(name, site)
    require(site.repeats(earlier), f"{earlier.module} has already registered a method {name!r}; choose another name")
    if options is not None:
        require(name not in RESERVED_NAMES, f"{name!r} starts a run's own keys; give the method another name")
        advice = f"the options of {name} must be a dataclass, not an instance of one, with a default for every field"
        require(isinstance(options, type) and dataclasses.is_dataclass(options), advice)
        try:
            defaults = options()
        except TypeError:
            raise InputError(advice) from None
        _check_options(name, defaults)
    unregister(name)
    _CALL_SITES[name] = site
    if options is not None:
        _OPTION_CLASSES[name] = options


def register(
    name: str,
    build: BuildRecipe,
    *,
    options: type | None = None,
    needs: Needs | None = None,
    judges_labels: bool = True,
) -> None:
    """Declare a method, so that runs, sweeps, `train` and `NAME+hambr` can use it.

    A name in use is refused, unless the code that registered it is being run again, as a notebook's cell may be.

    Args:
        name: Letters, digits and underscores.
        build: Makes the phases from a `Budget` and the options. It finds its own as `options.NAME`.
        options: A dataclass with a default for every field. Each field becomes the key `NAME.FIELD`.
        needs: What else the method needs. With neither this nor `options`, it may read the noise rate and the options
            of every method registered before it, and its runs are tied to all of them.
        judges_labels: False if its "clean" selection should not decide which labels `train` lists as distrusted.
    """
    _claim(name, options)
    if options is not None:
        needs = needs or Needs()
        needs = needs._replace(options_of=(name, *needs.options_of))
    elif needs is None:
        needs = Needs(options_of=tuple(_OPTION_CLASSES), noise_rate=True)
    _METHODS[name] = Declaration(build, needs, judges_labels)


def register_wrapper(name: str, wrap: WrapRecipe, *, options: type, usual_host: str) -> None:
    """Declare a method that adds to any other, its host. The two together are named `HOST+NAME`.

    Args:
        name: Letters, digits and underscores.
        wrap: Makes the phases from the host's, the `Budget` and an instance of `options`.
        options: As for `register`.
        usual_host: The host that `name` alone stands for.
    """
    _claim(name, options)
    _WRAPPERS[name] = _Wrapper(wrap, usual_host)


def unregister(name: str) -> None:
    """Forget the method or wrapper of this name, if there is one."""
    for table in (_METHODS, _WRAPPERS, _OPTION_CLASSES, _CALL_SITES):
        table.pop(name, None)


def hosts() -> list[str]:
    """Returns the names of the methods that stand alone, in alphabetical order."""
    return sorted(_METHODS)


def wrappers() -> list[str]:
    """Returns the names of the methods that add to a host."""
    return sorted(_WRAPPERS)


def names() -> list[str]:
    """Returns every name that a run's `method` may be."""
    return [*hosts(), *wrappers(), *(f"{host}+{wrapper}" for wrapper in wrappers() for host in hosts())]


def names_with_options() -> list[str]:
    """Returns the names of the methods that have `--set` keys of their own, in alphabetical order."""
    return sorted(_OPTION_CLASSES)


def declaration(name: str) -> Declaration:
    """Returns what the method of this name declared. For `HOST+WRAPPER`, that is what both need."""
    require_known("method", name, names())
    if name in _METHODS:
        return _METHODS[name]
    host_name, _, wrapper_name = name.rpartition("+")
    wrapper = _WRAPPERS[wrapper_name]
    host = _METHODS[host_name or wrapper.usual_host]

    def build(budget: Budget, options: Any) -> Recipe:
        _require_warmup(name, budget)
        return wrapper.wrap(host.build(budget, options), budget, getattr(options, wrapper_name))

    needs = host.needs._replace(options_of=(*host.needs.options_of, wrapper_name))
    return host._replace(build=build, needs=needs)


def definitions(name: str) -> dict[str, tuple[Any, str]]:
    """Returns, for the method of this name and for its wrapper, the registered function and the registering module."""
    require_known("method", name, names())
    if name in _METHODS:
        return {name: (_METHODS[name].build, _CALL_SITES[name].module)}
    host_name, _, wrapper_name = name.rpartition("+")
    wrapper = _WRAPPERS[wrapper_name]
    return definitions(host_name or wrapper.usual_host) | {
        wrapper_name: (wrapper.wrap, _CALL_SITES[wrapper_name].module)
    }


@dataclass(frozen=True)
class _DeclaredOptions:
    """Hands a recipe only what its method declared, since nothing else is part of a run's identity."""

    _method: str
    _values: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        need = "noise_rate=True" if name == NOISE_RATE_KEY else f"options_of=({name!r},)"
        require(name in self._values, f"{self._method} reads options.{name}; register it with needs=Needs({need})")
        return self._values[name]


def _require_warmup(name: str, budget: Budget) -> None:
    require(budget.epochs > budget.warmup, f"{name} needs at least 2 epochs: one is warm-up")


def recipe(name: str, budget: Budget, options: MethodOptions = MethodOptions()) -> Recipe:
    """Build the phases of a method.

    Args:
        name: One of `names()`, such as "gce" or "dividemix+hambr".
        budget: The epochs to spend, and how many of them are warm-up.
        options: The methods' options. A run's whole config will do.

    Returns:
        The phases, whose epochs add up to the budget's.
    """
    declared = declaration(name)
    for other in declared.needs.options_of:
        require_known("method with options", other, _OPTION_CLASSES)
    values = {key: getattr(options, key) for key in declared.reads}
    phases = declared.build(budget, _DeclaredOptions(name, values))
    if len(phases) > 1:
        _require_warmup(name, budget)
    return phases
