"""One module for each library, whose function `fit` takes a RegressionData and returns a LinearRecord.

This module imports none of them, so the command line can list the engines without loading numpy.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from harness.common.errors import InputError, suggest_alternatives

if TYPE_CHECKING:
    from harness.cases.model import Model
    from harness.solver.linear_record import LinearRecord
    from harness.solver.regression_data import RegressionData

UserFunction: TypeAlias = Callable[..., Any]
USER_MODEL_ENGINE = "yours"  # the engine name under which the user's fit is reported
DEFAULT_ENGINES = ("r", "statsmodels", "sklearn", "numpy")
# The distributions whose versions decide each engine's numbers. Adding a library is a line here and a module.
DISTRIBUTIONS = {
    "r": (),
    "statsmodels": ("statsmodels",),
    "sklearn": ("scikit-learn",),
    "numpy": ("numpy", "scipy", "r2check"),
    "patsy": ("patsy", "statsmodels"),
    "formulaic": ("formulaic", "statsmodels"),
    "pyfixest": ("pyfixest", "scipy"),
    "linearmodels": ("linearmodels",),
}
OPTIONAL_ENGINES = ("pyfixest", "linearmodels")
FORMULA_ENGINES = ("patsy", "formulaic")
_import_cached = cache(import_module)


@dataclass(frozen=True)
class Engine:
    """A built-in engine, or the user's `function` under its name."""

    name: str
    function: UserFunction | None = None

    def import_module(self) -> ModuleType:
        """Return the module that implements this engine."""
        if self.function:
            return _import_cached("harness.engines.custom")
        name = "formula_api" if self.name in FORMULA_ENGINES else self.name
        return _import_cached(f"harness.engines.{name}")

    def fit(self, sample: "RegressionData", model: "Model | None" = None) -> "LinearRecord":
        """Return this engine's record for `sample`. `model` is needed only to fit a formula or to compute an ANOVA."""
        fit: Callable[..., LinearRecord] = self.import_module().fit
        if self.function:
            return fit(sample, self.function)
        if sample.family.is_glm and self.name not in DEFAULT_ENGINES:
            raise InputError("r2check runs it for linear models only")
        if self.name in FORMULA_ENGINES:
            return fit(sample, model, self.name)
        return fit(sample, model) if self.name == "statsmodels" else fit(sample)


def is_installed(name: str) -> bool:
    """Return False if `name` is an optional engine whose library is not installed."""
    return name not in OPTIONAL_ENGINES or find_spec(name) is not None


def get_install_command(name: str) -> str:
    """Return the shell command that installs the optional engine `name`."""
    return f"pip install {name}"


def select_engines(selection: str | Iterable[str | UserFunction]) -> list[Engine]:
    """Return the engines in `selection`, which is a comma-separated string, or an iterable of names and functions."""
    engines: dict[str, Engine] = {}
    if isinstance(selection, str):
        selection = selection.split(",")
    elif isinstance(selection, Mapping) or not hasattr(selection, "__iter__"):
        selection = [selection]  # type: ignore[list-item]
    for item in selection:
        if callable(item):
            name = getattr(item, "__name__", "custom")
            if name in (*DISTRIBUTIONS, *engines, USER_MODEL_ENGINE):
                raise InputError(f"two engines are called {name!r}; give your function another name")
            engines[name] = Engine(name, item)
        elif not isinstance(item, str):
            raise InputError(
                f"an engine is a library's name or a function, and this is a {type(item).__name__}",
                hint="to check a model that is already fitted, pass it as yours=",
            )
        elif (name := item.strip().lower()) not in DISTRIBUTIONS:
            raise InputError(f"there is no engine {name!r}{suggest_alternatives(name, DISTRIBUTIONS)}")
        elif not is_installed(name):
            raise InputError(f"the engine {name} is not installed; run `{get_install_command(name)}`")
        else:
            engines[name] = Engine(name)
    if not engines:
        raise InputError("choose at least one engine")
    return list(engines.values())


@cache
def _get_distribution_version(distribution: str) -> str:
    from importlib.metadata import version

    return version(distribution)


def get_library_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the version of each distribution on which the engines `names` depend."""
    return {
        distribution: _get_distribution_version(distribution)
        for name in names
        for distribution in DISTRIBUTIONS.get(name, ())
    }
