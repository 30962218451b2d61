"""The interface of an adapter, and the records that it extracts. This module does not import numpy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class UnsupportedModelError(Exception):
    """The object is of a model class that its adapter does not read."""


@dataclass
class ExtractedCovariance:
    """The robust covariance estimator that a fit declares."""

    kind: str  # "HC0" to "HC3", "cluster" or "newey-west"
    index: NDArray[np.intp] | None = None  # the cluster or the time index of each row, from 0
    lag: int = 0


@dataclass
class ExtractedMetadata:
    """How a model was fitted. The fields are those of `harness.model.record.FitMetadata`."""

    interface: Literal["formula", "arrays", "sklearn"] = "arrays"
    penalty: tuple[float, float, bool] | None = (0, 0, False)  # (ridge, lasso, per_row), or None if it is unknown
    solver_tolerance: float = 0  # 0 for a direct solver
    has_names: bool = False  # whether the user chose the column names


@dataclass(eq=False)
class ExtractedFit:
    """A fitted model of any class, with one response. Every number is the library's, and none is recomputed."""

    library: str
    model_class: str  # "linear" for the models of `lm` and `glm`. The R adapter of a class uses the same name
    names: list[str]  # of the columns of `matrix`
    matrix: NDArray[np.float64]  # the design matrix, of shape (n, p)
    response: NDArray[np.float64] | None  # None if the object does not store it
    statistics: dict[str, Any]  # keyed by the names in `harness.model.statistics`
    weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    trials: NDArray[np.float64] | None = None  # of a binomial response
    instruments: NDArray[np.float64] | None = None  # of shape (n, q), including the exogenous columns
    row_labels: Any = None  # the pandas index of the rows, if they have one
    family: tuple[str, str] | None = None  # R's names for the family and the link; None for least squares
    covariance: ExtractedCovariance | None = None
    other_covariance: str = ""  # the name of a declared estimator that `covariance` cannot describe
    settings: dict[str, str] = field(default_factory=dict)  # as in `harness.model.record.ModelRecord`
    metadata: ExtractedMetadata = field(default_factory=ExtractedMetadata)


@dataclass(eq=False)
class FitCall:
    """A completed call of a hooked method or function."""

    instance: Any  # the method's `self`; None for a function
    arguments: dict[str, Any]  # by parameter name, without defaults
    result: Any  # the return value
    wrappers: list[Any]  # the objects of `wrapper_modules` whose hooked method delegated the call, innermost first


@dataclass(eq=False)
class ExtractedResult:
    """What a call after the fit returned. The fields are those of `harness.model.result_record.ResultRecord`."""

    kind: Literal["coefficients", "covariance", "interval", "prediction", "anova", "test", "metric"]
    labels: list[str] = field(default_factory=list)
    columns: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    scalars: dict[str, float] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    model_coefficients: list[NDArray[np.float64]] = field(default_factory=list)
    clusters: list[NDArray[np.intp]] = field(default_factory=list)
    alternatives: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(eq=False)
class ResultCall:
    """A completed call of a hooked result function or method, or a read of a hooked attribute."""

    function: str
    original: Any  # the function without its hook
    instance: Any  # the method's `self`; None for a function
    arguments: dict[str, Any]  # by parameter name, with defaults and with the items of `**kwargs`, without `self`
    result: Any  # the return value
    inner_calls: dict[str, ResultCall] = field(default_factory=dict)  # its last call to each of `delegate_functions`


class Adapter(ABC):
    """Declares what an audit hooks in one library, and extracts the fits or the results of a hooked call."""

    modules: tuple[str, ...] = ()  # prefixes of the modules in whose classes `methods` are hooked
    methods: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()  # each as "defining.module.function"
    wrapper_modules: tuple[str, ...] = ()  # prefixes of the modules that fit on their caller's behalf; not hooked
    result_modules: tuple[str, ...] = ()  # prefixes of the modules that define the following names
    result_functions: tuple[str, ...] = ()
    result_methods: tuple[str, ...] = ()
    result_attributes: tuple[str, ...] = ()  # descriptors, such as cached properties
    delegate_functions: tuple[str, ...] = ()  # those of `result_functions` that `ResultCall.inner_calls` holds

    def is_model(self, instance: Any) -> bool:
        """Return False if calls of the hooked methods on `instance` are to be ignored, as for a transformer."""
        return True

    def preserve_arguments(self, instance: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return `arguments`, with copies of those that the call is about to overwrite."""
        return arguments

    def get_model_name(self, call: FitCall) -> str:
        """Return the name under which reports list the model that `call` fitted."""
        return type(call.result if call.instance is None else call.instance).__name__

    @abstractmethod
    def extract_fits(self, call: FitCall) -> list[ExtractedFit]:
        """Return one fit for each response of `call`, without modifying its objects, or raise UnsupportedModelError."""

    def extract_results(self, call: ResultCall) -> list[ExtractedResult]:
        """Return the results of `call`, without modifying its objects. If this raises, `call` has no results."""
        return []


def format_number(value: float) -> str:
    """Return `value` as a setting of a result, such as "0.95", without the rounding error of `1 - alpha`."""
    return f"{float(value):.12g}"


def format_flag(value: Any) -> str:
    """Return the truth value of `value` as a setting of a result."""
    return "true" if value else "false"


def list_class_names(value: Any) -> list[str]:
    """Return the names of the class of `value` and of its base classes, in method resolution order."""
    return [value_type.__name__ for value_type in type(value).__mro__]


def has_string_columns(table: Any) -> bool:
    """Return True if `table` is a data frame whose column labels are all strings."""
    return hasattr(table, "columns") and all(isinstance(name, str) for name in table.columns)
