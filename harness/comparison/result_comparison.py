"""Compare two results cell by cell, at full precision."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.model.column_names import find_column, get_base_variable
from harness.model.result_record import ResultRecord

# R prints a p-value to four digits and a test statistic to five, and no p-value below machine precision.
_PRINTED_PRECISIONS = {"p": 5e-5, "p_values": 5e-5, "statistic": 5e-6}
SMALLEST_P_VALUE = 2.3e-16
_MAX_P_VALUE_TOLERANCE = 0.01
P_VALUES = ("p", "p_values")
# Rows that one library adds to an ANOVA table and the other does not.
_OPTIONAL_TERMS = ("Residuals", "(Intercept)", "<none>", "NULL")


class CellDifference(NamedTuple):
    """The values of one statistic on both sides, in R's row order, and which of them differ."""

    statistic: str
    expected: Floats
    actual: Floats
    rows: Integers


def align_result_rows(expected: ResultRecord, actual: ResultRecord, known: Mapping[str, str]) -> Integers | None:
    """Return the row of `actual` for each row of `expected`, or −1. None if unlabelled rows differ in number.

    `known` maps some of R's labels to the port's. Rows that no name identifies are taken in order.
    """
    if not (expected.labels and actual.labels):
        row_count = count_rows(expected)
        return np.arange(row_count) if row_count == count_rows(actual) or not row_count else None
    order = np.full(len(expected.labels), -1)
    r_labels = list(expected.labels)
    r_variables = [_get_variables(label) for label in r_labels]
    r_label_by_port_label = {port_label: r_label for r_label, port_label in known.items()}
    for row, label in enumerate(actual.labels):
        r_row = find_column(label, r_labels)
        if r_row is None and label in r_label_by_port_label:
            r_row = find_column(r_label_by_port_label[label], r_labels)
        if r_row is None and r_variables.count(_get_variables(label)) == 1:
            r_row = r_variables.index(_get_variables(label))
        if r_row is not None:
            order[r_row] = row
    optional = _OPTIONAL_TERMS if expected.kind == "anova" else ()
    free_rows = [row for row, label in enumerate(actual.labels) if row not in order and label not in optional]
    unnamed_rows = [row for row, label in enumerate(r_labels) if order[row] < 0 and label not in optional]
    if len(free_rows) == len(unnamed_rows):
        order[unnamed_rows] = free_rows
    return order


def _get_variables(label: str) -> frozenset[str]:
    return frozenset(get_base_variable(part) or part for part in label.split(":"))


def count_rows(result: ResultRecord) -> int:
    """Return the number of rows of `result`."""
    return max(map(len, result.columns.values()), default=0)


def is_comparable(expected: ResultRecord, actual: ResultRecord) -> bool:
    """Return whether `actual` gives what defines `expected`. Either library may add statistics of its own."""
    if expected.kind != actual.kind:
        return False
    shared_scalars = expected.scalars.keys() & actual.scalars.keys()
    if expected.kind == "test":
        p_value = expected.scalars.get("p")
        if p_value is None or "p" not in shared_scalars:
            return p_value is None and "statistic" in shared_scalars
        # Unrelated tests can share a p-value of 1, or one too small to print.
        is_identified = SMALLEST_P_VALUE < p_value < 1 or bool(shared_scalars & {"statistic", "estimate"})
        return is_identified or expected.settings.get("test") == actual.settings.get("test")
    if expected.kind == "anova":
        required = {"p"} if "p" in expected.columns else expected.columns.keys() & {"sum_sq", "deviance"}
        return bool(required) and required <= actual.columns.keys()
    if not expected.columns:
        return 2 * len(shared_scalars) > len(expected.scalars)
    return expected.columns.keys() <= actual.columns.keys()


def find_cell_differences(
    expected: ResultRecord, actual: ResultRecord, order: Integers, tolerance: float = 0
) -> list[CellDifference]:
    """Return the statistics that both results have and that differ by more than the relative `tolerance`."""
    differences = []
    for statistic, expected_values, actual_values in iterate_shared_statistics(expected, actual, order):
        relative: Floats | float = max(tolerance, _PRINTED_PRECISIONS.get(statistic, PRINTED_PRECISION))
        with np.errstate(all="ignore"):
            if statistic in P_VALUES:  # far in the tail, a p-value magnifies the error of its statistic
                relative = np.clip(tolerance * -np.log(expected_values), relative, _MAX_P_VALUE_TOLERANCE)
            bound = relative * (np.abs(expected_values) + _get_absolute_scale(expected, statistic, expected_values))
            is_equal = (np.abs(actual_values - expected_values) <= bound) | (actual_values == expected_values)
        is_equal |= np.isnan(expected_values)
        if statistic in P_VALUES:
            is_equal |= (expected_values < SMALLEST_P_VALUE) & (actual_values < 4 * SMALLEST_P_VALUE)
        if expected.kind == "anova" and statistic in expected.columns:
            is_equal |= np.isin(expected.labels, _OPTIONAL_TERMS) & np.isnan(actual_values)
        if not is_equal.all():
            differences.append(CellDifference(statistic, expected_values, actual_values, np.flatnonzero(~is_equal)))
    return differences


def iterate_shared_statistics(
    expected: ResultRecord, actual: ResultRecord, order: Integers
) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield the name and both sides' values of each statistic that both results have, in R's row order."""
    for name, values in expected.columns.items():
        if name in actual.columns:
            actual_name = f"vcov.{order[int(name[5:])]}" if name.startswith("vcov.") else name
            actual_values = actual.columns.get(actual_name, np.full(count_rows(actual), np.nan))
            yield name, values, np.append(actual_values, np.nan)[order]
    for name, value in expected.scalars.items():
        if name in actual.scalars:
            yield name, np.array([value]), np.array([actual.scalars[name]])


def _get_absolute_scale(result: ResultRecord, statistic: str, values: Floats) -> Floats | float:
    """Return the magnitude that rounding in `values` is relative to where they are near zero."""
    if statistic in P_VALUES:
        return 0.0
    if statistic in ("t_values", "statistic", "f", "chisq", "r2", "adj_r2"):
        return 0.01
    if statistic in ("coefficients", "conf_low", "conf_high") and "std_errors" in result.columns:
        return np.nan_to_num(result.columns["std_errors"])
    return 1e-5 * float(np.max(np.abs(values), initial=0, where=np.isfinite(values)))
