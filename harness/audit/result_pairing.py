"""Relate R's results to the port's through the models that they came from, and compare them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from harness.audit.capture_python import Port, PortFit
from harness.audit.capture_r import Analysis
from harness.audit.model_matching import ModelMatcher
from harness.common.arrays import Floats, Integers
from harness.comparison.outputs.index import ROUNDING_TOLERANCE
from harness.comparison.record_comparison import get_row_order
from harness.comparison.result_comparison import CellDifference, align_result_rows, find_cell_differences, is_comparable
from harness.diagnosis.comparator import compare_designs
from harness.diagnosis.linear.negligible_bounds import MAX_RELATIVE
from harness.diagnosis.result_causes import diagnose_cell_difference
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord
from harness.model.result_record import ResultRecord
from harness.model.source_location import SourceLocation
from harness.model.statistics import STATISTICS, Axis

# A value that is derived from the estimates, such as an odds ratio or a p-value, magnifies their relative error.
_ERROR_MAGNIFICATION = 30
_MAX_CANDIDATE_COUNT = 8  # of the port's results, for one of R's
_SOLVER_CODES = {FindingCode.ROUNDING, FindingCode.CONVERGENCE, FindingCode.PENALTY}


@dataclass(frozen=True, eq=False)
class ResultComparison:
    expected: ResultRecord
    actual: ResultRecord
    order: Integers  # the port's row for each of R's
    differences: list[CellDifference]

    @cached_property
    def distance(self) -> float:
        """The mean relative error of the differing values, plus a quarter for each differing setting; 0 if equal."""
        expected, actual = self.expected.settings, self.actual.settings
        setting_count = sum(expected[name] != actual[name] for name in expected.keys() & actual.keys())
        errors = [
            np.abs(each.actual - each.expected)[each.rows] / (np.abs(each.actual) + np.abs(each.expected))[each.rows]
            for each in self.differences
        ]
        return setting_count / 4 + float(np.nan_to_num(np.concatenate(errors), nan=1).mean()) if errors else 0


class ResultPairing:
    """The results of both scripts. Each fitted model is also a result, of the kind "coefficients"."""

    def __init__(self, analysis: Analysis, port: Port, matcher: ModelMatcher) -> None:
        self._matcher = matcher
        self._models = analysis.models
        self.r_results = [*analysis.results, *(_convert_model(each.record, each.location) for each in self._models)]
        self.port_results = [*port.results, *map(_convert_fit, port.fits)]
        self._model_indices = _index_by_coefficients(model.record for model in self._models)
        self._fit_indices = _index_by_coefficients(fit.record for fit in port.fits)
        self._compare_designs = cache(lambda i, j: compare_designs(self._models[i].record, port.fits[j].record))
        self.compare_results = cache(self._compare_results)
        self.compare_with_closest = cache(self._compare_with_closest)
        self._measure_tolerance = cache(self._measure_model_tolerance)

    def list_models(self, result: ResultRecord) -> list[int]:
        """Return the index of each model that R's `result` came from."""
        keys = map(_get_key, result.model_coefficients)
        return [self._model_indices[key][0] for key in keys if key in self._model_indices]

    def is_from_same_models(self, expected: ResultRecord, actual: ResultRecord) -> bool:
        """Return whether `actual` came from the fits that are paired with the models of `expected`, or their equals."""
        model_indices = self.list_models(expected)
        paired = [self._matcher.fit_indices.get(index) for index in model_indices]
        for site in self._matcher.random_draws:
            if not set(model_indices).isdisjoint(site.model_indices):
                paired += site.fit_indices
        paired_keys = {_get_fit_key(self._matcher.fits[index]) for index in paired if index is not None}
        actual_keys = set(map(_get_key, actual.model_coefficients))
        return bool(paired_keys & actual_keys) or not (expected.model_coefficients or actual_keys)

    def get_tolerance(self, model_indices: Iterable[int]) -> float:
        """Return the relative error that the matching fits of `model_indices` can cause in a derived value."""
        return max([ROUNDING_TOLERANCE, *map(self._measure_tolerance, model_indices)])

    def _measure_model_tolerance(self, model_index: int) -> float:
        fit_index = self._matcher.fit_indices.get(model_index)
        if fit_index is None:
            return 0
        comparison = self._matcher.compare_pair((model_index, fit_index))
        expected, actual = self._models[model_index].record.statistics, self._matcher.fits[fit_index].statistics
        if not comparison.is_match or FindingCode.DIFFERENT_CODING in comparison.differences:
            return 0
        errors = [0.0]
        for name in ("coefficients", "std_errors"):
            has_other_cause = any(
                name in each.statistics and each.code not in _SOLVER_CODES for each in comparison.findings
            )
            if name in actual and np.shape(actual[name]) == np.shape(expected[name]) and not has_other_cause:
                first, second = np.sort(expected[name]), np.sort(actual[name])
                scale = np.abs(first) + np.fmin.reduce(expected["std_errors"], initial=np.inf)
                with np.errstate(all="ignore"):
                    error = np.fmax.reduce(2 * np.abs(second - first) / scale, initial=0)
                errors.append(float(error) if error < MAX_RELATIVE else 0)
        return min(_ERROR_MAGNIFICATION * max(errors), MAX_RELATIVE)

    def _iterate_model_pairs(self, expected: ResultRecord, actual: ResultRecord) -> Iterator[tuple[int, int]]:
        actual_keys = set(map(_get_key, actual.model_coefficients))
        for model_index in self.list_models(expected):
            fit_index = self._matcher.fit_indices.get(model_index)
            if fit_index is not None and (key := _get_fit_key(self._matcher.fits[fit_index])) in actual_keys:
                same_fits = (index for index in self._fit_indices[key] if self._is_source(index, actual))
                yield model_index, next(same_fits, fit_index)

    def _is_source(self, fit_index: int, actual: ResultRecord) -> bool:
        """Return whether `actual` has the very standard errors of the fit, among several with equal coefficients."""
        return self._matcher.fits[fit_index].statistics.get("std_errors") is actual.columns.get("std_errors", False)

    def _compare_with_closest(self, expected: ResultRecord) -> list[ResultComparison]:
        """Return the comparisons of `expected` with the port's equal results and those of its models, closest first."""
        candidates = [each for each in self.port_results if is_comparable(expected, each)]
        if len(candidates) > _MAX_CANDIDATE_COUNT:
            candidates.sort(key=lambda actual: _estimate_distance(expected, actual))
            related = [each for each in candidates if self.is_from_same_models(expected, each)]
            candidates = list(dict.fromkeys([candidates[0], *related[:_MAX_CANDIDATE_COUNT]]))
        comparisons = filter(None, (self.compare_results(expected, actual) for actual in candidates))
        kept = [each for each in comparisons if not each.differences or self.is_from_same_models(expected, each.actual)]
        return sorted(kept, key=lambda each: each.distance)

    def _compare_results(self, expected: ResultRecord, actual: ResultRecord) -> ResultComparison | None:
        """Return the comparison of two results, or None if their rows cannot be aligned."""
        tolerance = self.get_tolerance(self.list_models(expected))
        order = align_result_rows(expected, actual, {})
        if order is None:
            return None
        differences = find_cell_differences(expected, actual, order, tolerance)
        if differences and expected.labels and (known := self._find_equal_columns(expected, actual)):
            order = align_result_rows(expected, actual, known)
            assert order is not None
            differences = find_cell_differences(expected, actual, order, tolerance)
        return ResultComparison(expected, actual, order, differences)

    def _find_equal_columns(self, expected: ResultRecord, actual: ResultRecord) -> dict[str, str]:
        """Return the port's name for each column of R's design that its own design has."""
        names = {}
        for pair in self._iterate_model_pairs(expected, actual):
            design = self._compare_designs(*pair)
            for name, index in zip(design.candidate.names, design.identical_columns, strict=True):
                if index is not None:
                    names[design.reference.names[index]] = name
        return names

    def diagnose_difference(self, comparison: ResultComparison, difference: CellDifference) -> list[Finding]:
        """Return the proved causes of `difference`, which is one of those of `comparison`."""
        expected, actual = comparison.expected, comparison.actual
        pairs = list(self._iterate_model_pairs(expected, actual))
        if actual.clusters and pairs and (rows := get_row_order(self._compare_designs(*pairs[0]))) is not None:
            clusters = tuple(each[rows] for each in actual.clusters if len(each) == len(rows))
            actual = replace(actual, clusters=clusters)
        elif pairs:
            actual = replace(actual, clusters=())
        model_findings = [finding for pair in pairs for finding in self._matcher.compare_pair(pair).findings]
        return diagnose_cell_difference(difference, expected, actual, model_findings)


def _estimate_distance(expected: ResultRecord, actual: ResultRecord) -> float:
    """Return a cheap sort key: the sum of the relative differences of the scalars and of the first column's sum."""
    pairs = [(value, actual.scalars[name]) for name, value in expected.scalars.items() if name in actual.scalars]
    for name in [name for name in expected.columns if name in actual.columns][:1]:
        pairs.append((float(np.nansum(expected.columns[name])), float(np.nansum(actual.columns[name]))))
    return sum(abs(a - b) / (abs(a) + abs(b)) for a, b in pairs if a != b and math.isfinite(a - b))


def _convert_model(record: ModelRecord, location: SourceLocation) -> ResultRecord:
    """Return the coefficient table and the scalar statistics of `record` as a result."""
    statistics = record.statistics
    columns = {name: values for name, values in statistics.items() if STATISTICS[name].axis is Axis.COEFFICIENT}
    scalars = {name: value for name, value in statistics.items() if STATISTICS[name].axis is Axis.MODEL}
    covariance = record.metadata.covariance
    settings = {"covariance": covariance.kind if covariance else "classical", "level": "0.95", "method": "wald"}
    if covariance and covariance.kind == "newey-west":
        settings |= {"lag": str(covariance.lag), "prewhitened": "false"}
    return ResultRecord(
        "coefficients",
        "fit",
        location,
        labels=tuple(record.sample.names),
        columns=columns,
        scalars=scalars,
        settings=settings,
        model_coefficients=(statistics["coefficients"],) if "coefficients" in statistics else (),
        clusters=(covariance.by.values,) if covariance and covariance.kind == "cluster" and covariance.by else (),
    )


def _convert_fit(fit: PortFit) -> ResultRecord:
    """Return `_convert_model` for the port's `fit`, with the statistics of a covariance that our solver lacks."""
    if not fit.other_covariance:
        return _convert_model(fit.record, fit.location)
    result = _convert_model(replace(fit.record, statistics=fit.record.statistics | fit.other_statistics), fit.location)
    return replace(result, settings={**result.settings, "covariance": fit.other_covariance})


def _get_key(coefficients: Floats) -> bytes:
    """Return a key that is equal for equal `coefficients`, whether or not they include the aliased ones."""
    return coefficients[~np.isnan(coefficients)].tobytes()


def _get_fit_key(record: ModelRecord) -> bytes:
    return _get_key(np.asarray(record.statistics.get("coefficients", ()), dtype=float))


def _index_by_coefficients(records: Iterable[ModelRecord]) -> dict[bytes, Sequence[int]]:
    indices: defaultdict[bytes, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        indices[_get_fit_key(record)].append(index)
    return dict(indices)
