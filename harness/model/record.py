"""The record of a fitted model, as its library reported it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from harness.common.arrays import NA, Integers
from harness.model.covariance_spec import CovarianceSpec
from harness.model.sample import Sample
from harness.model.statistics import STATISTICS, Axis, Statistics


class Penalty(NamedTuple):
    """The strengths in the objective ½·RSS + lasso·Σ|β| + ½·ridge·Σβ², whose sums exclude the intercept."""

    ridge: float = 0
    lasso: float = 0
    per_row: bool = False  # RSS is divided by the sum of the weights first


@dataclass(frozen=True)
class FitMetadata:
    """The source location of a fit, and the method that it declares."""

    source: str = ""  # in an audit, FILE:LINE of the call that made it
    interface: Literal["formula", "arrays", "sklearn"] = "formula"
    penalty: Penalty | None = None  # None if the fit does not declare one
    solver_tolerance: float = 0  # the tolerance of an iterative solver
    covariance: CovarianceSpec | None = None  # the estimator of the standard errors, if declared
    is_sample_inferred: bool = False  # the fit stores only part of its sample, and R's supplies the rest
    has_names: bool = False  # the column names were chosen by the user, not generated like x0
    coefficient_labels: tuple[tuple[float, str], ...] = ()  # of a dict: each coefficient, with its label as given
    # For each R column that a label names: the index of the column, and the index of the labelled value.
    labelled_columns: tuple[tuple[int, int], ...] = ()

    @property
    def is_penalised(self) -> bool:
        return bool(self.penalty and (self.penalty.ridge or self.penalty.lasso))


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """A fitted model of any class, from R or from Python. Its statistics are as reported, never recomputed.

    Attributes
    ----------
    sample : Sample
        The data that were fitted. An object that does not store its sample is given R's.
    statistics : dict
        The reported statistics. An aliased coefficient is NA, and the fitted values include the offset.
    metadata : FitMetadata
    warnings : tuple of str
    resolution : dict
        For a statistic that was printed, half a unit in its last digit. It is infinite for a value that was omitted.
    is_port : bool
        Whether it is the user's fit, to which the verdict rule applies.
    model_class : str
        Such as "linear", for `lm` and `glm`, or "iv". The adapters of both languages use the same name.
    settings : dict
        The choices that define the estimator, such as {"ties": "efron"}, under the same names in both languages.
    """

    sample: Sample
    statistics: Statistics
    metadata: FitMetadata = field(default_factory=FitMetadata)
    warnings: tuple[str, ...] = ()
    resolution: Statistics = field(default_factory=dict)
    is_port: bool = False
    model_class: str = "linear"
    settings: Mapping[str, str] = field(default_factory=dict)

    def get_omitted_mask(self, name: str) -> Any:
        """Return the mask of the values of the statistic `name` that were omitted from a partial input."""
        return self.resolution.get(name, 0) == math.inf

    @property
    def lacks_some_coefficients(self) -> bool:
        return bool(np.any(self.get_omitted_mask("coefficients")))


def reorder_statistics(statistics: Statistics, axis: Axis, order: Integers, value_count: int) -> Statistics:
    """Return `statistics`, with each that has `value_count` values along `axis` indexed by `order`.

    An index of −1 gives NA.
    """

    def reorder_values(statistic_axis: Axis, values: Any) -> Any:
        if statistic_axis is axis and np.shape(values) == (value_count,):
            return np.append(values, NA)[order]
        if (statistic_axis, axis) == (Axis.PAIR, Axis.COEFFICIENT) and np.shape(values) == (value_count**2,):
            return np.pad(values.reshape(value_count, value_count), (0, 1), constant_values=NA)[
                np.ix_(order, order)
            ].ravel()
        return values

    return {name: reorder_values(STATISTICS[name].axis, values) for name, values in statistics.items()}
