"""Parse the statistics that a user supplies: numbers, arrays, dicts and Series, labelled as in R or in Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.common.arrays import NA, Floats, replace_nan_with_na
from harness.common.errors import InputError, suggest_alternatives
from harness.model.column_names import find_column
from harness.model.serialization import STATISTIC_GROUPS, flatten_statistics
from harness.model.statistics import Axis, Statistics
from harness.solver.linear_statistics import REPORTED
from harness.solver.regression_data import RegressionData

_REPORTED = {statistic.name: statistic for statistic in REPORTED}
_REQUIREMENT_TEXTS = {"lm": "a linear model", "family": "a glm"}
_ANOVA_COLUMNS = {"df": "df", "sum_sq": "sum_sq", "F": "f", "PR(>F)": "p"}
_NON_TERM_ROWS = ("Residual", "Residuals", "Intercept", "(Intercept)")


class LabelError(InputError):
    """The labels of a statistic do not correspond one-to-one to R's columns."""


def read_statistics(user_values: Mapping[str, Any], sample: RegressionData, row_labels: Sequence[Any]) -> Statistics:
    """Return `user_values` with each labelled array in the order of `sample`, whose rows are `row_labels`.

    An array of the wrong length is returned as it is, for the comparison to report.
    """
    statistics: Statistics = {}
    for name, value in flatten_user_statistics(user_values).items():
        if name not in _REPORTED:
            raise InputError(f"there is no figure {name!r}{suggest_alternatives(str(name), _REPORTED)}")
        statistic = _REPORTED[name]
        if not statistic.applies_to(sample):
            requirements = " and ".join(
                _REQUIREMENT_TEXTS.get(requirement, f"the option {requirement}")
                for requirement in statistic.requires.split()
            )
            raise InputError(f"this case has no {name}, which needs {requirements}")
        match statistic.axis:
            case Axis.MODEL:
                statistics[name] = _read_scalar(name, value)
            case Axis.COEFFICIENT:
                statistics[name] = _read_by_name(name, value, sample.unique_names)
            case Axis.TERM:
                statistics[name] = _read_by_name(name, value, statistic.axis.get_labels(sample))
            case Axis.PAIR:
                statistics[name] = _read_covariance(name, value, sample.unique_names)
            case Axis.ROW:
                statistics[name] = _read_by_row(name, value, row_labels)
            case Axis.NEW_ROW:
                statistics[name] = _read_numbers(name, value)
    return statistics


def flatten_user_statistics(user_values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `user_values` under dotted names. `predictions` may be an array, and `anova` a table of `anova_lm`."""
    statistics = dict(user_values)
    for name in STATISTIC_GROUPS.keys() & statistics.keys():
        if name == "anova" and hasattr(statistics[name], "columns"):
            statistics[name] = (
                statistics[name].rename(columns=_ANOVA_COLUMNS).filter(_ANOVA_COLUMNS.values()).to_dict("index")
            )
        elif hasattr(statistics[name], "columns"):
            statistics[name] = statistics[name].to_dict("list")
        elif name == "predictions" and not isinstance(statistics[name], Mapping):
            statistics[name] = {"fit": statistics[name]}
        if not isinstance(statistics[name], Mapping) or not statistics[name]:
            raise InputError(f"{name} must be a dict of figures")
    if "anova" in statistics:
        if not all(isinstance(row, Mapping) for row in statistics["anova"].values()):
            raise InputError("anova must have a dict of figures for each term")
        statistics["anova"] = {term: row for term, row in statistics["anova"].items() if term not in _NON_TERM_ROWS}
    return flatten_statistics(statistics)


def read_anova(table: Any, terms: list[str]) -> Statistics:
    """Return the statistics in `table`, from `anova_lm`, in which `terms` are the labels of R's terms."""
    return {
        name: _read_by_name(name, values, terms) for name, values in flatten_user_statistics({"anova": table}).items()
    }


def _read_covariance(name: str, values: Any, reference_names: list[str]) -> Floats:
    """Return the square matrix `values`, flattened, in the order of `reference_names` if it is labelled."""
    if not hasattr(values, "columns") or not all(isinstance(label, str) for label in values.columns):
        return _read_numbers(name, values)
    indices = _find_label_indices(name, list(values.columns), reference_names)
    ordered = np.full((len(reference_names), len(reference_names)), NA)
    ordered[np.ix_(indices, indices)] = values.to_numpy(float)
    return ordered.ravel()


def _read_numbers(name: str, values: Any) -> Floats:
    """Return `values` as a flat float array, with None and NaN as R's NA. `name` is for the error message."""
    try:
        array = np.array(list(values.values()) if isinstance(values, Mapping) else values, dtype=float).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    return replace_nan_with_na(array)


def _read_scalar(name: str, value: Any) -> float:
    if len(array := _read_numbers(name, value)) != 1:
        raise InputError(f"{name} must be one number, and has {len(array)}")
    return float(array[0])


def get_labels(values: Any) -> list[Any] | None:
    """Return the keys of a mapping or the index of a Series, or None if `values` is unlabelled."""
    if isinstance(values, Mapping):
        return list(values)
    return values.index.tolist() if hasattr(values, "iloc") else None


def _read_by_row(name: str, values: Any, row_labels: Sequence[Any]) -> Floats:
    """Return `values`, in the order of `row_labels` if its labels are a permutation of them."""
    array = _read_numbers(name, values)
    labels = get_labels(values)
    if labels is None or len(labels) != len(row_labels):
        return array
    indices = {label: index for index, label in enumerate(labels)}
    if len(indices) < len(labels) or indices.keys() != set(row_labels):
        return array
    return np.asarray(array[[indices[label] for label in row_labels]])


def _read_by_name(name: str, values: Any, reference_names: list[str]) -> Floats:
    """Return `values` in the order of `reference_names` if it has string labels, with NA for the absent ones."""
    array = _read_numbers(name, values)
    labels = get_labels(values)
    if labels is None or not any(isinstance(label, str) for label in labels):
        return _read_by_row(name, values, range(len(array)))
    ordered = np.full(len(reference_names), NA)
    ordered[_find_label_indices(name, [str(label) for label in labels], reference_names)] = array
    return ordered


def _find_label_indices(name: str, labels: list[str], reference_names: list[str]) -> list[int]:
    """Return the index of each of `labels` in `reference_names`, or raise LabelError."""
    indices = []
    for label in labels:
        if (index := find_column(label, reference_names)) is None:
            raise LabelError(
                f"{name} has {label!r}, which is not one of R's columns{suggest_alternatives(label, reference_names)}"
            )
        indices.append(index)
    if len(set(indices)) < len(indices):
        raise LabelError(f"{name} has two labels for one of R's columns")
    return indices
