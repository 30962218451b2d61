"""The verdict rule: a difference in a reported value fails unless its cause is proved and its size is negligible."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from harness.common.arrays import Floats
from harness.diagnosis.linear.fit_comparison import FitComparison
from harness.diagnosis.linear.negligible_bounds import (
    MAX_RELATIVE,
    MAX_STANDARD_ERRORS,
    P_VALUE_UNDERFLOW,
    compute_bound,
    is_negligible_fit,
)
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.statistic_comparison import StatisticComparison
from harness.diagnosis.linear.tolerance import is_all_true, is_within_distance
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.solver import error_scales
from harness.solver.convention import Convention
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import COEFFICIENTS, LINEAR_STATISTICS, REPORTED, LinearStatistic
from harness.solver.regression_data import RegressionData

# For each option of a call: the statistics that it requests, and those of which a port must give at least one.
_STATISTICS_BY_OPTION = {
    option: [statistic.name for statistic in REPORTED if option in statistic.requires.split()]
    for option in ("anova", "test", "folds", "against")
} | {"vcov": ["std_errors", "t_values", "p_values", "conf_low", "conf_high", "vcov"]}
_UNINFORMATIVE_STATISTICS = {"anova.df", "nested.df"}
# For each limit of an interval, the statistic at its centre.
_INTERVAL_CENTRES = {"conf_low": "coefficients", "conf_high": "coefficients"} | {
    f"predictions.{kind}_{end}": "predictions.fit" for kind in ("conf", "pred") for end in ("low", "high")
}
# These pass at any size.
_EXEMPT_CODES = {FindingCode.AIC_PARAMETER_COUNT, FindingCode.P_VALUE_ZERO, FindingCode.P_VALUE_FLOOR}
# These can change the fitted values. Other findings without statistics, such as another coding, cannot.
_FIT_CHANGING_CODES = {
    FindingCode.CONVERGENCE,
    FindingCode.PENALTY,
    FindingCode.KEPT_DIRECTION,
    FindingCode.RANK_TOLERANCE,
}


def get_options(sample: RegressionData) -> list[str]:
    """Return the names of the post-estimation options that `sample` has."""
    post_estimation = sample.post_estimation
    is_set = {
        "anova": bool(post_estimation.anova),
        "test": post_estimation.test is not None,
        "folds": post_estimation.folds is not None,
        "against": post_estimation.reduced_sample is not None,
        "vcov": post_estimation.vcov.kind != "classical",
    }
    return [option for option in is_set if is_set[option]]


def get_requested_statistics(sample: RegressionData) -> list[str]:
    """Return the names of the statistics that the options of `sample` request."""
    return [name for option in get_options(sample) for name in _STATISTICS_BY_OPTION[option]]


def find_missing_results(sample: RegressionData, candidate: LinearRecord) -> Iterator[Finding]:
    """Yield a `not-checked` finding for each option of `sample` for which `candidate` has no statistic."""
    for option in get_options(sample):
        if not (candidate.statistics.keys() & _STATISTICS_BY_OPTION[option]) - _UNINFORMATIVE_STATISTICS:
            yield Finding(FindingCode.NOT_CHECKED, "result-missing", {"option": option})


def apply_rule_to_fit(findings: list[Finding], reference: Reference, fitted: Floats) -> list[Finding]:
    """Return `findings`, with those that change the fit marked by whether `fitted` is negligibly far from R's."""
    if not any(is_fit_changing(finding) for finding in findings):
        return findings
    std_errors = reference.get_statistic(LINEAR_STATISTICS["std_errors"])
    is_negligible = is_negligible_fit(fitted, reference.recomputed, std_errors)
    return [_set_negligibility(finding, is_negligible) if is_fit_changing(finding) else finding for finding in findings]


def apply_rule_to_weights(findings: list[Finding], reference: Reference) -> list[Finding]:
    """Return `findings`, with `frequency-weights` failing if it changes the dispersion, and so every standard error."""
    if not any(finding.code is FindingCode.FREQUENCY_WEIGHTS for finding in findings):
        return findings
    expected, actual = (
        reference.recomputed.compute_sigma(convention) for convention in (Convention(), Convention(counted="weights"))
    )
    is_negligible = bool(abs(actual - expected) <= MAX_RELATIVE * expected)
    return [
        _set_negligibility(finding, is_negligible) if finding.code is FindingCode.FREQUENCY_WEIGHTS else finding
        for finding in findings
    ]


def apply_rule_to_statistics(
    findings: list[Finding], fit_comparison: FitComparison, names: Iterable[str]
) -> list[Finding]:
    """Return `findings`, with the causes of any more than negligible difference in the statistics `names` failing."""
    if any(finding.fails and not finding.statistics for finding in findings):
        return findings  # the fit is not R's, so no statistic that follows from it can be
    for name in (name for name in names if name in fit_comparison.statistics):
        comparison = fit_comparison.compare_statistic(LINEAR_STATISTICS[name])
        if (is_accepted := _compare_with_bounds(comparison, fit_comparison)).all():
            continue
        causes = [
            finding for finding in findings if name in finding.statistics and finding.code is not FindingCode.ROUNDING
        ]
        if causes and all(finding.code in _EXEMPT_CODES for finding in causes):
            continue
        causes = [finding for finding in causes if finding.code not in _EXEMPT_CODES]
        causes = causes or [finding for finding in findings if is_fit_changing(finding)]
        difference = fit_comparison.reference.find_worst_value(comparison.statistic, comparison.value, is_accepted)
        if not causes:
            code = FindingCode.NOT_CHECKED if name in fit_comparison.unchecked else FindingCode.UNEXPLAINED
            findings = [*findings, Finding(code, "value", statistics=(name,), difference=difference)]
        for cause in (cause for cause in causes if not cause.fails):
            failing = replace(_set_negligibility(cause, False), difference=difference)
            findings = [failing if finding is cause else finding for finding in findings]
    return findings


def is_fit_changing(finding: Finding) -> bool:
    """Return True if `finding` is a cause of other fitted values that passes when they are negligibly far from R's."""
    return finding.code in _FIT_CHANGING_CODES and not finding.statistics


def _set_negligibility(finding: Finding, is_negligible: bool) -> Finding:
    """Return `finding` with its size recorded. Once it has failed, it stays failed."""
    is_negligible = is_negligible and finding.is_negligible is not False
    code = FindingCode.NOT_CONVERGED if finding.code is FindingCode.CONVERGENCE and not is_negligible else finding.code
    return replace(
        finding, code=code, is_negligible=is_negligible, suggested_fix="" if is_negligible else finding.suggested_fix
    )


def _compare_with_bounds(comparison: StatisticComparison, fit_comparison: FitComparison) -> Any:
    """Return a mask of the values of `check` that are R's to within rounding, or negligibly far from R's."""
    reference = fit_comparison.reference
    statistic = comparison.statistic
    value, expected = comparison.value, reference.get_statistic(statistic)
    centre, expected_centre = _get_centres(statistic, fit_comparison)
    bound = compute_bound(statistic, expected - expected_centre, reference.recomputed)
    if statistic is COEFFICIENTS:
        bound = MAX_STANDARD_ERRORS * reference.get_statistic(LINEAR_STATISTICS["std_errors"])
    is_negligible = is_within_distance(
        bound + comparison.rounding_allowance, value - centre, expected - expected_centre
    )
    if statistic.scale is error_scales.PROBABILITY:
        is_negligible |= (value == 0) & (expected < P_VALUE_UNDERFLOW)
    # Under separation the measured tolerance spans wherever a solver may stop, so it shows no agreement.
    if (
        is_all_true(is_negligible)
        or reference.is_indeterminate(statistic)
        or reference.infinite_coefficient_mask is not None
    ):
        return is_negligible
    return is_negligible | reference.tolerance.is_within_tolerance(
        statistic, value, expected, reference.convention, comparison.rounding_allowance
    )


def _get_centres(statistic: LinearStatistic, fit_comparison: FitComparison) -> tuple[Any, Any]:
    """Return the candidate's and R's centre of the interval of which `statistic` is a limit, or else zeros."""
    if statistic.name not in _INTERVAL_CENTRES:
        return 0.0, 0.0
    centre = LINEAR_STATISTICS[_INTERVAL_CENTRES[statistic.name]]
    expected = fit_comparison.reference.get_statistic(centre)
    is_exact = centre.name in fit_comparison.statistics and centre.name not in fit_comparison.candidate.resolution
    return fit_comparison.statistics[centre.name] if is_exact else expected, expected
