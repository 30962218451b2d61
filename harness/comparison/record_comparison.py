"""Compare what two records report, for a model of any class. Nothing is refitted, so no cause is proved here."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from harness.common.arrays import Integers
from harness.comparison.context import ComparisonContext
from harness.comparison.design_comparison import DesignComparison
from harness.model.comparison_result import ComparisonResult
from harness.model.covariance_spec import RowIndex
from harness.model.finding import Finding, ValueDifference
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord, reorder_statistics
from harness.model.statistics import STATISTICS, Axis, Statistics

PRINTED_PRECISION = 1e-7  # R prints seven significant digits
_RecordT = TypeVar("_RecordT", bound=ModelRecord)


def compare_records(
    reference: ModelRecord, candidate: ModelRecord, context: ComparisonContext | None = None
) -> ComparisonResult[ModelRecord]:
    """Return the differences of `candidate` from `reference` in its sample, its settings and its statistics.

    A statistic that both report and that differs within the digits that R prints is `unexplained`.
    """
    with np.errstate(all="ignore"):
        design = DesignComparison(
            reference.sample, candidate.sample, context or ComparisonContext(), has_names=candidate.metadata.has_names
        )
    findings = [*_compare_settings(reference, candidate), *design.findings]
    if any(finding.fails for finding in findings):
        return ComparisonResult(candidate, False, findings, same_model=False)
    aligned = align_record(candidate, design)
    if aligned is None or "coefficients" not in aligned.statistics.keys() & reference.statistics.keys():
        findings.append(Finding(FindingCode.NOT_CHECKED, "estimates-not-comparable"))
        return ComparisonResult(candidate, None, findings, unchecked=list(candidate.statistics))
    differences = list(_find_value_differences(reference, aligned.statistics))
    findings += [Finding(FindingCode.UNEXPLAINED, "value", {}, (each.statistic,), each) for each in differences]
    same_fit = not any(each.statistic in ("coefficients", "fitted") for each in differences)
    return ComparisonResult(candidate, same_fit, findings)


def align_record(candidate: _RecordT, design: DesignComparison) -> _RecordT | None:
    """Return `candidate` with R's sample, if `design` found its own to be that in another row and column order."""
    rows = get_row_order(design)
    reference = design.reference
    if rows is None or None in design.identical_columns or len(candidate.sample.names) != len(reference.names):
        return None
    columns = np.argsort(np.array(design.identical_columns, dtype=int))

    def reorder(statistics: Statistics) -> Statistics:
        by_row = reorder_statistics(statistics, Axis.ROW, rows, len(rows))
        return reorder_statistics(by_row, Axis.COEFFICIENT, columns, len(columns))

    covariance = candidate.metadata.covariance
    if covariance and covariance.by:
        covariance = covariance._replace(by=RowIndex(covariance.by.values[rows], covariance.by.label))
    return replace(
        candidate,
        sample=reference,
        statistics=reorder(candidate.statistics),
        metadata=replace(candidate.metadata, covariance=covariance),
        resolution=reorder(candidate.resolution),
    )


def get_row_order(design: DesignComparison) -> Integers | None:
    """Return the candidate's index of each of R's rows, or None unless `design` found exactly the same rows."""
    alignment = design.alignment
    if alignment is None or not len(alignment.reference) == len(design.reference.rows) == len(design.candidate.rows):
        return None
    return alignment.candidate[np.argsort(alignment.reference)]


def _compare_settings(reference: ModelRecord, candidate: ModelRecord) -> Iterator[Finding]:
    """Yield a finding if the model classes differ, or else for each setting that differs or that one side lacks."""
    expected = {"model class": reference.model_class}
    actual = {"model class": candidate.model_class}
    if expected == actual:
        expected, actual = dict(reference.settings), dict(candidate.settings)
    for name in expected | actual:
        if expected.get(name) != actual.get(name):
            details = {"setting": name, "expected": expected.get(name), "actual": actual.get(name)}
            yield Finding(FindingCode.DIFFERENT_ESTIMATOR, "setting", details)


def _find_value_differences(reference: ModelRecord, statistics: Statistics) -> Iterator[ValueDifference]:
    """Yield the worst value of each of `statistics`, in R's order, that differs from that of `reference`."""
    for name in (name for name in reference.statistics if name in statistics):
        expected, actual = np.atleast_1d(reference.statistics[name]), np.atleast_1d(statistics[name])
        if expected.shape != actual.shape:
            yield ValueDifference(name, "the number of values", len(actual), len(expected))
            continue
        with np.errstate(all="ignore"):
            errors = np.abs(actual - expected) / (np.abs(expected) + _get_absolute_scale(reference, name))
        errors[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
        errors = np.nan_to_num(errors, nan=np.inf)
        if count := int(np.count_nonzero(errors > PRINTED_PRECISION)):
            worst = int(errors.argmax())
            label = STATISTICS[name].axis.get_labels(reference.sample)[worst]
            yield ValueDifference(name, label, float(actual[worst]), float(expected[worst]), count - 1)


def _get_absolute_scale(reference: ModelRecord, name: str) -> Any:
    """Return the magnitude that rounding in the statistic `name` is relative to where its value is near zero."""
    if name in ("coefficients", "conf_low", "conf_high"):
        return np.nan_to_num(reference.statistics.get("std_errors", 0.0))
    if STATISTICS[name].axis is Axis.ROW:
        return np.nanstd(reference.statistics[name])
    return 1.0 if name == "t_values" else 0.0
