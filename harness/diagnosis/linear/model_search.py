"""Searches for the samples whose solution reproduces the statistics of a fit that does not store its sample."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.comparison.column_space import match_identical_columns
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.diagnosis.context import DiagnosisContext
from harness.diagnosis.linear.misspecification import diagnose_stopping_rule
from harness.diagnosis.linear.penalty import diagnose_penalty, fit_ridge, is_penalty_inert
from harness.diagnosis.linear.tolerance import BASE_TOLERANCE
from harness.model.column_names import arrange_by_label
from harness.model.record import FitMetadata, Penalty, reorder_statistics
from harness.model.statistics import Axis
from harness.solver.convention import Convention
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import COEFFICIENTS, FITTED, LINEAR_STATISTICS, LinearStatistic
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

# The search stops after this many model matrix elements, which takes some seconds.
_MAX_MATRIX_ELEMENTS = 3e8
_DEFAULT_RIDGE = 1.0  # scikit-learn's default alpha
# The models within this multiple of the printed precision are counted, to estimate the rate of chance matches.
_NEAR_MATCH_DISTANCE = 50


class ModelMatch(NamedTuple):
    """A sample, with a ridge strength, whose solution reproduces the candidate's statistics."""

    fit: LinearRecord  # the candidate, as a fit of the matching sample
    ridge: float = 0


class SearchResult(NamedTuple):
    """The matches of a search. `is_complete` is False if it stopped at `_MAX_MATRIX_ELEMENTS`."""

    matches: list[ModelMatch]
    chance_match_count: float  # the expected number of models that match by chance
    is_complete: bool


def search_models(
    candidate: LinearRecord, sample: RegressionData, context: DiagnosisContext, mutation_count: int
) -> SearchResult:
    """Return the samples, `mutation_count` mutations from `sample`, that reproduce the statistics of `candidate`.

    `context` generates them. A ridge penalty counts as one mutation.
    """
    remaining_elements = _MAX_MATRIX_ELEMENTS
    near_match_count = 0
    matches = []
    hypotheses: Iterator[tuple[RegressionData, float]] = (
        (mutated_sample, 0.0) for mutated_sample in context.generate_candidates(mutation_count)
    )
    if candidate.metadata.penalty is None and sample.family.is_linear:
        ridge_samples = [sample] if mutation_count == 1 else context.generate_candidates(mutation_count - 1)
        hypotheses = chain(hypotheses, ((mutated_sample, _DEFAULT_RIDGE) for mutated_sample in ridge_samples))
    for mutated_sample, ridge in hypotheses:
        remaining_elements -= mutated_sample.matrix.size
        if remaining_elements < 0:
            break
        refit = fit_ridge(mutated_sample, ridge) if ridge else RecomputedFit.from_builtin_solver(mutated_sample)
        distance, fit = _compute_record_distance(candidate, refit)
        near_match_count += distance <= _NEAR_MATCH_DISTANCE
        if distance <= 1:
            metadata = replace(candidate.metadata, is_sample_inferred=False)
            metadata = replace(metadata, penalty=Penalty(ridge)) if ridge else metadata
            matches.append(ModelMatch(replace(fit, sample=mutated_sample, metadata=metadata), ridge))
    return SearchResult(matches, (near_match_count - len(matches)) / _NEAR_MATCH_DISTANCE, remaining_elements >= 0)


def _compute_record_distance(candidate: LinearRecord, refit: RecomputedFit) -> tuple[float, LinearRecord]:
    """Return the distance of the most informative statistics of `candidate` from `refit`, in units of precision.

    The second value is `candidate` with only the statistics that can be put in the order of `refit`.
    """
    statistics, sample = candidate.statistics, refit.sample
    if not all(LINEAR_STATISTICS[name].applies_to(sample) for name in statistics):
        return np.inf, candidate
    has_same_columns = candidate.metadata.interface == "sklearn" and sample.names == candidate.sample.names
    if has_same_columns and "coefficients" in statistics:
        distance = _compute_prediction_distance(refit, statistics["coefficients"], candidate.metadata)
        return distance, replace(candidate, statistics={"coefficients": statistics["coefficients"]})
    candidate = _arrange_coefficients(candidate, refit)
    for statistic in (FITTED, COEFFICIENTS):
        if statistic.name in statistics:
            return _compute_statistic_distance(candidate, statistic, refit, Convention()), candidate
    distances = (
        max(_compute_statistic_distance(candidate, LINEAR_STATISTICS[name], refit, convention) for name in statistics)
        for convention in _generate_library_conventions(sample)
    )
    return min(distances), candidate


def _has_same_fit(first: RegressionData, second: RegressionData) -> bool:
    """Return True if the samples `first` and `second` have the same rows and the same fitted values."""
    if not np.array_equal(first.rows, second.rows):
        return False
    difference = first.predict(first.solution.coefficients) - second.predict(second.solution.coefficients)
    return first.compute_norm(difference) <= PRINTED_PRECISION * first.response_norm


def _arrange_coefficients(candidate: LinearRecord, refit: RecomputedFit) -> LinearRecord:
    """Return `candidate` with its per-coefficient values in the column order of `refit`, matched by label.

    A statistic that cannot be aligned with the rows or columns of `refit` is omitted.
    """
    statistics, resolution, sample = candidate.statistics, candidate.resolution, refit.sample
    lengths = (len(value) for name, value in statistics.items() if LINEAR_STATISTICS[name].axis is Axis.COEFFICIENT)
    coefficient_count = next(lengths, 0)
    order = None
    if coefficient_count:
        order = _find_column_order(candidate, refit)
    if order is not None:
        statistics, resolution = (
            reorder_statistics(each, Axis.COEFFICIENT, order, coefficient_count) for each in (statistics, resolution)
        )

    def is_aligned(name: str) -> bool:
        axis = LINEAR_STATISTICS[name].axis
        if axis in (Axis.COEFFICIENT, Axis.PAIR) and order is None:
            return False
        return axis in (Axis.TERM, Axis.NEW_ROW) or np.shape(statistics[name]) == axis.get_shape(sample)

    kept = {name: value for name, value in statistics.items() if is_aligned(name)}
    resolution = {
        name: np.fmax(half_unit, 0) for name, half_unit in resolution.items() if name in kept
    }  # NA, if aliased
    return replace(candidate, statistics=kept, resolution=resolution)


def _find_column_order(candidate: LinearRecord, refit: RecomputedFit) -> Integers | None:
    """Return, for each column of `refit`, the index of its value in `candidate`; None if there is no match."""
    sample, mutated_sample, labelled = candidate.sample, refit.sample, dict(candidate.metadata.labelled_columns)
    if np.array_equal(sample.rows, mutated_sample.rows):
        columns = match_identical_columns(sample.matrix, mutated_sample.matrix)
    else:
        columns = [
            sample.unique_names.index(key) if key in sample.unique_names else None
            for key in mutated_sample.unique_names
        ]
    # In another coding of R's model, R's name on a different column is a wrong label, not a match.
    if not labelled.keys() <= set(columns) and _has_same_fit(sample, mutated_sample):
        return None
    values = next(
        value for name, value in candidate.statistics.items() if LINEAR_STATISTICS[name].axis is Axis.COEFFICIENT
    )
    present_indices, is_aliased = np.flatnonzero(~np.isnan(values)).tolist(), np.isnan(refit.coefficients)
    if len(present_indices) != np.count_nonzero(~is_aliased):
        return None
    labelled_indices = {
        index: present_indices.index(labelled[column])
        for index, column in enumerate(columns)
        if column in labelled and labelled[column] in present_indices
    }
    order = arrange_by_label(len(present_indices), is_aliased, labelled_indices)
    return None if order is None else np.append(present_indices, -1).astype(int)[order]


def _compute_prediction_distance(refit: RecomputedFit, coefficients: Floats, metadata: FitMetadata) -> float:
    """Return the distance between the predictions of `coefficients` and of `refit`, in units of printed precision.

    An estimator can predict any rows, and its predictions do not depend on how it treats aliased columns.
    """
    sample = refit.sample
    candidate = replace(refit, coefficients=coefficients, fitted=sample.predict(coefficients))
    if metadata.is_penalised and not is_penalty_inert(candidate, coefficients, metadata):
        return 0.0 if diagnose_penalty(candidate, coefficients, metadata) else np.inf
    early_stop = diagnose_stopping_rule(candidate, refit, metadata.solver_tolerance)
    if early_stop and not early_stop.code.is_mistake:
        return 0.0
    return sample.compute_norm(candidate.fitted - refit.fitted) / (PRINTED_PRECISION * sample.response_norm)


def accept_as_solution(sample: RegressionData, coefficients: Floats, metadata: FitMetadata) -> Floats | None:
    """Return `coefficients` if the method in `metadata` gives them on `sample`, in its column order; else None."""
    if len(coefficients) != len(sample.names):
        return None
    with np.errstate(all="ignore"):
        distance = _compute_prediction_distance(RecomputedFit.from_builtin_solver(sample), coefficients, metadata)
    return coefficients if distance <= 1 else None


def _generate_library_conventions(sample: RegressionData) -> Iterator[Convention]:
    """Yield the conventions of statsmodels, scikit-learn and R that apply to `sample`."""
    centred = Convention(offset="less", counted="all", sigma_counted=False)
    yield centred
    if sample.family.is_glm:
        yield from (centred._replace(pseudo_r2=kind) for kind in ("mcfadden", "cox-snell"))
    if not sample.intercept and not sample.solution.spans_constant:
        yield centred._replace(baseline="zero")
    yield Convention("mean" if sample.intercept else "zero", "less")


def _compute_tolerance(statistic: LinearStatistic, value: Any, refit: RecomputedFit) -> Any:
    """Return the tolerance for `value` of `statistic`, in addition to the resolution of its printed digits."""
    relative = BASE_TOLERANCE if statistic.axis is Axis.MODEL else PRINTED_PRECISION
    if refit.sample.family.is_glm:
        relative *= 100  # an iterative solver stops before the exact maximum
    magnitude = statistic.scale.compute_magnitude(value, refit)
    if statistic is COEFFICIENTS:
        magnitude = np.fmin(magnitude, np.abs(value) + 1e-3 * np.nanmax(np.abs(value)))
    return relative * magnitude


def _compute_statistic_distance(
    candidate: LinearRecord, statistic: LinearStatistic, refit: RecomputedFit, convention: Convention
) -> float:
    """Return the largest error of `statistic` in `candidate` against `refit`, as a multiple of its tolerance."""
    value, expected = candidate.statistics.get(statistic.name), statistic.formula(refit, convention)
    if value is None or np.shape(value) != np.shape(expected):
        return np.inf
    error = np.abs(value - expected)
    tolerance = candidate.resolution.get(statistic.name, 0) + _compute_tolerance(statistic, expected, refit)
    is_equal = (error == 0) | (np.isnan(value) & np.isnan(expected) & (statistic.axis is Axis.COEFFICIENT))
    return float(np.nan_to_num(np.where(is_equal, 0, error / tolerance), nan=np.inf).max(initial=0))
