"""Compare a fit of the reference's design with the reference, and score its predictions."""

import math

from harness.diagnosis.linear.fit_comparison import FitComparison
from harness.diagnosis.linear.r2_diagnosis import diagnose_r2_gap
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.verdict_rule import (
    apply_rule_to_fit,
    apply_rule_to_statistics,
    apply_rule_to_weights,
    get_requested_statistics,
)
from harness.model.comparison_result import ComparisonResult
from harness.model.statistics import Statistics
from harness.solver.convention import Convention
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import CV_R2, LOO_R2, OUT_OF_FOLD, PREDICTIONS, SCORED, TEST_R2
from harness.solver.recomputed_fit import RecomputedFit

DIFFERENT_FIT_REASON = "its fit is not R's"
# An out-of-sample score is computed only for a fit that reports these predictions.
_PREDICTIONS_BY_OPTION = {"test": PREDICTIONS.name, "folds": OUT_OF_FOLD.name}


def compare_on_shared_design(reference: Reference, candidate: LinearRecord) -> ComparisonResult[LinearRecord]:
    """Return the result of comparing `candidate` with `reference`, whose sample it shares."""
    fit_comparison = FitComparison(reference, candidate)
    statistics = candidate.statistics
    findings, unchecked = fit_comparison.findings, fit_comparison.unchecked
    has_fit = "fitted" in statistics or ("coefficients" in statistics and not candidate.lacks_some_coefficients)
    same_fit = fit_comparison.has_reference_predictions if has_fit else None
    if candidate.is_port:
        findings = apply_rule_to_fit(findings, reference, fit_comparison.candidate_fit.estimate.fitted)
        if any(finding.is_negligible is not None for finding in findings):
            same_fit = not any(finding.fails and not finding.statistics for finding in findings)
        # Without coefficients or fitted values, the rule applies to every statistic given.
        reported_names = (
            get_requested_statistics((reference.original or reference.record).sample) if has_fit else statistics
        )
        if has_fit and reference.infinite_coefficient_mask is not None and "coefficients" in candidate.resolution:
            reported_names = [*reported_names, "coefficients"]  # rounded, they give no fitted values to compare
        findings = apply_rule_to_statistics(apply_rule_to_weights(findings, reference), fit_comparison, reported_names)
    if candidate.resolution:
        return ComparisonResult(candidate, same_fit, findings, unchecked=unchecked)
    loo_reason = _get_missing_loo_reason(reference) or (DIFFERENT_FIT_REASON if same_fit is False else None)
    scores = compute_scores(fit_comparison.candidate_fit.estimate, statistics, with_loo=not loo_reason)
    if not has_fit:
        scores = {name: value for name, value in scores.items() if name.startswith((TEST_R2.name, CV_R2.name))}
        return ComparisonResult(candidate, None, findings, scores=scores, unchecked=unchecked)
    return ComparisonResult(
        candidate, same_fit, findings, diagnose_r2_gap(fit_comparison), scores, loo_reason, unchecked
    )


def compute_scores(estimate: RecomputedFit, reported: Statistics, *, with_loo: bool) -> Statistics:
    """Return the scores of the predictions of `estimate` that are not NaN and not already in `reported`.

    The leave-one-out R² is included only if `with_loo` is True.
    """
    scores = {}
    default_convention = Convention()
    for statistic in (*SCORED, TEST_R2, CV_R2):
        predictions_name = _PREDICTIONS_BY_OPTION.get(statistic.requires)
        is_requested = predictions_name in reported if predictions_name else statistic.applies_to(estimate.sample)
        if is_requested and statistic.name not in reported and (with_loo or statistic is not LOO_R2):
            scores[statistic.name] = statistic.formula(estimate, default_convention)
    return {name: value for name, value in scores.items() if not math.isnan(value)}


def _get_missing_loo_reason(reference: Reference) -> str | None:
    """Return the reason why `reference` has no leave-one-out R², or None if it has one."""
    sample = reference.sample
    if sample.family.is_glm:
        return "it is a glm"
    if not sample.tss:
        return "the response is constant"
    if reference.has_full_leverage:
        row_number = sample.rows[reference.tolerance.baseline.leverage.argmax()] + 1
        return f"data row {row_number} has leverage 1: the other rows cannot predict it"
    return None
