"""Build a record from statistics that were copied from printed output, inferring their precision and columns."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from harness.common.errors import InputError
from harness.engines.user_statistics import flatten_user_statistics, get_labels, read_statistics
from harness.model.column_names import arrange_by_label, find_column
from harness.model.record import FitMetadata, reorder_statistics
from harness.model.statistics import Axis
from harness.solver import error_scales
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import LINEAR_STATISTICS
from harness.solver.regression_data import RegressionData

_FULL_PRECISION_DIGITS = 13  # a number with this many significant digits was not rounded for printing


def build_rounded_record(user_values: Mapping[str, Any], sample: RegressionData, row_labels: list[Any]) -> LinearRecord:
    """Return a record of R's `sample` that has only the statistics `user_values`. `row_labels` label its rows.

    A value that is labelled with one of R's columns is compared with that column only.
    """
    if not user_values:
        raise InputError("yours has no figures", hint="give at least one, such as r2")
    user_values = flatten_user_statistics(user_values)
    solution = sample.solution
    columns = {name: _map_labels_to_columns(name, values, sample.unique_names) for name, values in user_values.items()}
    labels_by_column = {column: label for labels in columns.values() for column, label in labels.items()}
    columns_by_index = {index: column for index, column in enumerate(labels_by_column) if isinstance(column, int)}
    statistics = read_statistics(
        user_values, replace(sample, names=[*labels_by_column.values()]) if labels_by_column else sample, row_labels
    )

    coefficient_labels: tuple[tuple[float, str], ...] = ()
    if columns.get("coefficients"):
        coefficient_labels = tuple(zip(statistics["coefficients"].tolist(), labels_by_column.values(), strict=True))
    lengths = (len(value) for name, value in statistics.items() if LINEAR_STATISTICS[name].axis is Axis.COEFFICIENT)
    coefficient_count = len(labels_by_column) or next(lengths, 0)
    labelled_columns = tuple((column, index) for index, column in columns_by_index.items())
    if (
        coefficient_count
        and (order := arrange_by_label(coefficient_count, np.isnan(solution.coefficients), dict(labelled_columns)))
        is not None
    ):
        statistics = reorder_statistics(statistics, Axis.COEFFICIENT, order, coefficient_count)
        labelled_columns = tuple((column, column) for column in columns_by_index.values())

    resolution = {}
    for name, value in statistics.items():
        half_unit = (
            0 if LINEAR_STATISTICS[name].scale is error_scales.COUNT else _infer_resolution(user_values[name], value)
        )
        is_partial = 0 < len(columns[name]) < solution.rank and len(columns_by_index) == len(labels_by_column)
        if is_partial and LINEAR_STATISTICS[name].axis is Axis.COEFFICIENT:
            half_unit = np.where(np.isin(np.arange(len(value)), [*columns[name]]), half_unit, np.inf)
        if np.any(half_unit):
            resolution[name] = half_unit
    metadata = FitMetadata(
        interface="arrays",
        is_sample_inferred=True,
        coefficient_labels=coefficient_labels,
        labelled_columns=labelled_columns,
    )
    return LinearRecord(sample, statistics, metadata, resolution=resolution)


def _map_labels_to_columns(name: str, values: Any, reference_names: list[str]) -> dict[int | str, str]:
    """Return each label of the statistic `values`, keyed by its index in `reference_names`, or else by itself."""
    has_columns = name in LINEAR_STATISTICS and LINEAR_STATISTICS[name].axis in (Axis.COEFFICIENT, Axis.PAIR)
    labels = get_labels(values) if has_columns else None
    if not labels or not any(isinstance(label, str) for label in labels):
        return {}
    return {
        label if (index := find_column(label, reference_names)) is None else index: label for label in map(str, labels)
    }


def _infer_resolution(user_values: Any, values: Any) -> Any:
    """Return half a unit in the last digit of `values`, which were parsed from `user_values`; 0 at full precision."""
    texts = [user_values] if isinstance(user_values, str) else user_values
    if isinstance(texts, Mapping):
        texts = list(texts.values())
    if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
        half_units = {float(text): _infer_text_resolution(text) for text in texts}
        return np.reshape([half_units.get(value, 0.0) for value in np.ravel(values).tolist()], np.shape(values))[()]
    finite = np.atleast_1d(values)[np.isfinite(np.atleast_1d(values))]
    decimals = [Decimal(repr(value)).normalize().as_tuple() for value in finite[:200].tolist()]
    digit_count = max((len(number.digits) for number in decimals), default=_FULL_PRECISION_DIGITS)
    if digit_count >= _FULL_PRECISION_DIGITS:
        return 0.0
    # A float does not keep trailing zeros, so assume the digit count of the longest value, and at least 2.
    significant_digit_unit = 10.0 ** (
        np.floor(np.log10(np.where(values == 0, 0.1, np.abs(values)))) - max(digit_count, 2) + 1
    )
    decimal_unit = 10.0 ** min(0, *(int(number.exponent) for number in decimals))
    if len(finite) == 1:
        return 0.5 * np.nan_to_num(
            np.minimum(significant_digit_unit, min(decimal_unit, 0.01 if abs(finite[0]) == 1 else np.inf))
        )
    return 0.5 * np.nan_to_num(np.maximum(np.where(values == 0, 0, significant_digit_unit), decimal_unit))


def _infer_text_resolution(text: str) -> float:
    try:
        return 0.5 * 10.0 ** int(Decimal(text.strip()).as_tuple().exponent)
    except (InvalidOperation, ValueError):  # Inf or NaN
        return 0.0
