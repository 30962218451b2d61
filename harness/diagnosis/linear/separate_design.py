"""Compare a fit that has its own design with the reference.

Its statistics are compared with a refit of that design, which gives what R would report for it. If the design is R's
model, two more checks link the refit to R: both have the same fitted values, and the same formulas reproduce R's
statistics.
"""

from dataclasses import replace

import numpy as np

from harness.common.arrays import Floats
from harness.common.errors import InputError
from harness.comparison.column_space import INDEPENDENCE_TOLERANCE
from harness.comparison.record_comparison import PRINTED_PRECISION, align_record, get_row_order
from harness.comparison.row_alignment import RowAlignment
from harness.diagnosis.context import DiagnosisContext
from harness.diagnosis.linear.aliasing import find_independent_columns
from harness.diagnosis.linear.design_diagnosis import LinearDesignComparison
from harness.diagnosis.linear.fit_comparison import FitComparison
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.shared_design import DIFFERENT_FIT_REASON, compare_on_shared_design
from harness.diagnosis.linear.tolerance import MARGIN
from harness.diagnosis.linear.verdict_rule import apply_rule_to_fit, apply_rule_to_statistics, is_fit_changing
from harness.model.comparison_result import ComparisonResult
from harness.model.covariance_spec import CovarianceSpec, RowIndex
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import FitMetadata
from harness.model.statistics import Statistics
from harness.solver.least_squares import solve_least_squares
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import LINEAR_STATISTICS, LOO_R2
from harness.solver.regression_data import RegressionData

_POST_ESTIMATION_OPTIONS = {"test", "folds", "anova", "against"}
_FIT_CODES = (FindingCode.PENALTY, FindingCode.NOT_CONVERGED, FindingCode.UNEXPLAINED)
# A mistake in a part of the sample that the fitted object does not store shows only in its statistics.
INFERRED_SAMPLE_CODES = (FindingCode.DIFFERENT_RESPONSE, FindingCode.DIFFERENT_WEIGHTS, FindingCode.IGNORED_OFFSET)


def compare_on_separate_design(
    reference: Reference, candidate: LinearRecord, context: DiagnosisContext
) -> ComparisonResult[LinearRecord]:
    # Post-estimation statistics refer to R's terms and new rows, whatever the candidate's columns.
    """Return the result of comparing `candidate`, which has its own sample, with `reference`.

    `context` has the expressions and data with which a difference between the designs is diagnosed.
    """
    post_estimation = {
        name: value
        for name, value in candidate.statistics.items()
        if _POST_ESTIMATION_OPTIONS & set(LINEAR_STATISTICS[name].requires.split())
    }
    comparison = LinearDesignComparison(reference.sample, candidate.sample, candidate.metadata, context)
    candidate = _normalize_candidate(candidate, comparison, post_estimation)
    if candidate.is_port and (aligned := _align_with_reference(candidate, comparison)):
        result = compare_on_shared_design(reference, replace(aligned, statistics=aligned.statistics | post_estimation))
        record = replace(candidate, statistics=candidate.statistics | post_estimation)
        return replace(result, record=record, findings=[*result.findings, *reference.inconsistencies])
    try:
        refit = _refit_candidate_design(reference, candidate.sample, comparison)
    except InputError as error:  # a glm that cannot be solved from R's starting values
        findings = (
            comparison.findings
            if not comparison.is_same_model
            else [Finding(FindingCode.UNEXPLAINED, "refit-failed", {"error": error.reason})]
        )
        return ComparisonResult(candidate, False, findings, same_model=False)
    result = compare_on_shared_design(refit, candidate)
    if not comparison.is_same_model:
        relevant_codes = _FIT_CODES + INFERRED_SAMPLE_CODES if candidate.metadata.is_sample_inferred else _FIT_CODES
        fit_findings = [
            finding for finding in result.findings if finding.code in relevant_codes and not finding.statistics
        ]
        scores = {name: value for name, value in result.scores.items() if name != LOO_R2.name}
        return ComparisonResult(
            candidate,
            False,
            [*comparison.findings, *fit_findings],
            result.causes,
            scores,
            DIFFERENT_FIT_REASON,
            same_model=False,
        )

    assert comparison.alignment
    refit_findings = _diagnose_refit_difference(reference, refit, comparison)
    findings = [*comparison.findings, *refit_findings, *result.findings, *reference.inconsistencies]
    same_fit = False if refit_findings else result.same_fit
    if candidate.is_port and any(map(is_fit_changing, findings)):  # the bounds must hold in R's coding too
        findings = apply_rule_to_fit(findings, reference, _map_fitted(_get_fitted(candidate), reference, comparison))
        same_fit = not any(finding.fails and not finding.statistics for finding in findings)
    result = replace(result, findings=findings, same_fit=same_fit)
    return _add_post_estimation(result, reference, post_estimation) if post_estimation else result


def _add_post_estimation(
    result: ComparisonResult[LinearRecord], reference: Reference, post_estimation: Statistics
) -> ComparisonResult[LinearRecord]:
    """Return `result` extended by the comparison of the statistics `post_estimation` with those of `reference`."""
    candidate, findings = result.record, result.findings
    result = replace(result, record=replace(candidate, statistics=candidate.statistics | post_estimation))
    metadata = FitMetadata(solver_tolerance=candidate.metadata.solver_tolerance)
    post_estimation_record = LinearRecord(
        reference.sample, post_estimation, metadata, resolution=candidate.resolution, is_port=candidate.is_port
    )
    if result.same_fit is False:
        return replace(result, unchecked=[*result.unchecked, *post_estimation])
    if any(map(is_fit_changing, findings)):  # they follow from a fit that is not exactly R's
        return replace(
            result,
            findings=apply_rule_to_statistics(
                findings, FitComparison(reference, post_estimation_record), post_estimation
            ),
        )
    post_estimation_result = compare_on_shared_design(reference, post_estimation_record)
    return replace(
        result,
        findings=[*findings, *(finding for finding in post_estimation_result.findings if finding not in findings)],
        scores=result.scores | post_estimation_result.scores,
        unchecked=[*result.unchecked, *post_estimation_result.unchecked],
    )


def _align_with_reference(candidate: LinearRecord, comparison: LinearDesignComparison) -> LinearRecord | None:
    """Return `candidate` as a fit of R's sample if only the row and column order differ, or else None."""
    row_order = get_row_order(comparison)
    expected_trials = comparison.reference.trials
    trials = candidate.sample.trials
    if comparison.findings or row_order is None:
        return None
    if trials is None or expected_trials is None:
        has_same_trials = trials is expected_trials
    else:
        has_same_trials = np.array_equal(trials[row_order], expected_trials)
    return align_record(candidate, comparison) if has_same_trials else None


def _get_fitted(candidate: LinearRecord) -> Floats:
    """Return the fitted values of `candidate`, or those that its coefficients give."""
    statistics = candidate.statistics
    return np.asarray(
        statistics["fitted"] if "fitted" in statistics else candidate.sample.predict(statistics["coefficients"])
    )


def _map_fitted(fitted: Floats, reference: Reference, comparison: LinearDesignComparison) -> Floats:
    """Return the candidate's `fitted` values in R's row order and on R's scale, with R's for unmatched rows."""
    assert comparison.alignment
    mapped = reference.recomputed.fitted.copy()
    mapped[comparison.alignment.reference] = fitted[comparison.alignment.candidate] * comparison.response_ratio
    return mapped


def _normalize_candidate(
    candidate: LinearRecord, comparison: LinearDesignComparison, post_estimation: Statistics
) -> LinearRecord:
    """Return `candidate` with R's names for matching columns and family, and without `post_estimation`.

    An offset that the candidate subtracted from its response is added back.
    """
    sample, reference_sample = candidate.sample, comparison.reference
    suffix = "as typed" if sample.built_by == "as-typed" else "yours"
    # I(x^2) is a different column in Python, and must not be mistaken for R's.
    names = [
        reference_sample.names[reference_index]
        if reference_index is not None
        else f"{name} ({suffix})"
        if name in reference_sample.names
        else name
        for name, reference_index in zip(sample.names, comparison.identical_columns, strict=True)
    ]
    if any(finding.code is FindingCode.WRONG_LABEL for finding in comparison.findings):
        names = sample.names
    sample = replace(
        sample, names=names, family=reference_sample.family if comparison.is_same_family else sample.family
    )
    statistics = {
        name: value
        for name, value in candidate.statistics.items()
        if name not in post_estimation and LINEAR_STATISTICS[name].applies_to(sample)
    }
    if comparison.absorbed_offset is not None:
        sample = replace(
            sample, response=sample.response + comparison.absorbed_offset, offset=comparison.absorbed_offset
        )
        if "fitted" in statistics:
            statistics["fitted"] = statistics["fitted"] + comparison.absorbed_offset
    return replace(candidate, sample=sample, statistics=statistics)


def _refit_candidate_design(
    reference: Reference, sample: RegressionData, comparison: LinearDesignComparison
) -> Reference:
    """Return a reference made by fitting the candidate's `sample` with the built-in solver."""
    coefficients = sample.solution.coefficients
    convention = None
    if comparison.is_same_model and comparison.alignment:
        covariance = _map_covariance_to_candidate_rows(
            reference.convention.covariance, comparison.alignment, len(sample.rows)
        )
        convention = reference.convention._replace(covariance=covariance)
        if sample.solution.rank < reference.recomputed.rank and sample.family.is_linear:
            # In this coding R's rule would drop a column that it keeps in its own.
            coefficients = solve_least_squares(
                sample.matrix, sample.response_less_offset, sample.weights, aliasing_tolerance=INDEPENDENCE_TOLERANCE
            ).coefficients
    record = LinearRecord(sample, {"coefficients": coefficients, "fitted": sample.predict(coefficients)})
    return Reference(record, reference.tolerance.relative, convention, reference.record)


def _map_covariance_to_candidate_rows(
    covariance: CovarianceSpec, alignment: RowAlignment, row_count: int
) -> CovarianceSpec:
    """Return `covariance` with its cluster or time index mapped by `alignment` to the candidate's `row_count` rows."""
    if covariance.by is None:
        return covariance
    values = np.zeros(row_count, dtype=int)
    values[alignment.candidate] = covariance.by.values[alignment.reference]
    return covariance._replace(by=RowIndex(values, covariance.by.label))


def _diagnose_refit_difference(
    reference: Reference, refit: Reference, comparison: LinearDesignComparison
) -> list[Finding]:
    """Return a finding if the fitted values of `refit` differ from those of `reference`.

    Two codings of one model can have different fits, if R's aliasing rule drops a column from only one.
    """
    sample = reference.sample
    refit_estimate = refit.recomputed
    errors = _map_fitted(refit_estimate.fitted, reference, comparison) - reference.recomputed.fitted
    excess_error = sample.compute_norm(errors) - PRINTED_PRECISION * sample.response_norm
    if refit_estimate.rank == reference.recomputed.rank:
        norm_ratio = sample.response_norm / (refit.sample.response_norm or 1)
        if excess_error <= 0:
            return []
        if excess_error <= MARGIN * (
            reference.tolerance.stable_refits.max_fitted_distance
            + norm_ratio * refit.tolerance.stable_refits.max_fitted_distance
        ):
            return []
    if reference.recomputed.rank < refit_estimate.rank <= len(find_independent_columns(sample).possible):
        return [
            Finding(
                FindingCode.KEPT_DIRECTION,
                "coding-rank",
                {"actual": refit_estimate.rank, "expected": reference.recomputed.rank},
            )
        ]
    return [Finding(FindingCode.UNEXPLAINED, "other-fit")]
