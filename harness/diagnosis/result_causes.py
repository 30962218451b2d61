"""Name the cause of a difference between two results, and decide whether it is negligible."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from harness.common.arrays import Integers
from harness.comparison.result_comparison import CellDifference
from harness.diagnosis.linear.negligible_bounds import MAX_LOG_LIKELIHOOD, MAX_RELATIVE, MAX_STANDARD_ERRORS
from harness.model.covariance_spec import HC_KINDS
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.result_record import ResultRecord

_SETTING_CODES = {
    "covariance": FindingCode.ROBUST_COVARIANCE,
    "lag": FindingCode.ROBUST_COVARIANCE,
    "prewhitened": FindingCode.ROBUST_COVARIANCE,
    "level": FindingCode.DIFFERENT_INTERVAL,
    "method": FindingCode.DIFFERENT_INTERVAL,
    "scale": FindingCode.PREDICTION_SCALE,
    "type": FindingCode.ANOVA_TYPE,
    "contrasts": FindingCode.ANOVA_CONTRASTS,
    **dict.fromkeys(("test", "alternative", "correction", "exact", "null_value"), FindingCode.DIFFERENT_TEST),
}
# The argument that gives a setting R's value.
_SETTING_FIXES = {
    ("covariance", "classical"): 'cov_type="nonrobust"',
    **{("covariance", kind): f'cov_type="{kind}"' for kind in HC_KINDS},
    **{("type", anova_type): f"typ={anova_type}" for anova_type in "123"},
    ("scale", "link"): 'which="linear"',
    ("scale", "response"): 'which="mean"',
    ("test", "welch-t"): "equal_var=False",
    ("test", "pooled-t"): "equal_var=True",
}
_LIMITS = ("conf_low", "conf_high", "pred_low", "pred_high")
_ESTIMATES = ("coefficients", "fit", "estimate", "estimate2")
_LIKELIHOOD_BOUNDS = {"log_lik": MAX_LOG_LIKELIHOOD, "aic": 2 * MAX_LOG_LIKELIHOOD, "bic": 2 * MAX_LOG_LIKELIHOOD}
# These change no number that follows from the fit, other than the statistics that they name.
_INERT_CODES = (FindingCode.ROUNDING, FindingCode.ALIASED_COEFFICIENTS, FindingCode.RESCALED_WEIGHTS)


def diagnose_cell_difference(
    difference: CellDifference, expected: ResultRecord, actual: ResultRecord, model_findings: Sequence[Finding]
) -> list[Finding]:
    """Return the proved causes of `difference`, each marked as negligible or not, given its `model_findings`."""
    statistic = difference.statistic
    causes = list(_compare_settings(expected, actual, statistic)) or list(_compare_values(difference, expected, actual))
    if not causes and expected.kind == "coefficients":
        causes = [finding for finding in model_findings if statistic in finding.statistics]
    causes = causes or [
        finding
        for finding in model_findings
        if not finding.statistics
        and finding.code not in _INERT_CODES
        and (finding.code is not FindingCode.DIFFERENT_CODING or (statistic in expected.columns and expected.labels))
    ]
    is_small = _is_negligible(difference, expected)
    return [
        replace(
            cause,
            statistics=(),
            difference=None,
            is_negligible=cause.code is FindingCode.AIC_PARAMETER_COUNT or (is_small and not cause.fails),
        )
        for cause in causes
    ]


def _compare_settings(expected: ResultRecord, actual: ResultRecord, statistic: str) -> Iterator[Finding]:
    """Yield a finding for each declared setting that differs and can change `statistic`."""
    for name, code in _SETTING_CODES.items():
        expected_value, actual_value = expected.settings.get(name), actual.settings.get(name)
        if expected_value is None or actual_value is None or expected_value == actual_value:
            continue
        if code is FindingCode.DIFFERENT_INTERVAL and statistic not in _LIMITS:
            continue
        if code is not FindingCode.ROBUST_COVARIANCE or statistic not in _ESTIMATES:
            details = {"setting": name, "expected": expected_value, "actual": actual_value}
            yield Finding(code, "setting", details, suggested_fix=_SETTING_FIXES.get((name, expected_value), ""))
    if (
        expected.clusters
        and actual.clusters
        and statistic not in _ESTIMATES
        and _are_other_partitions(expected, actual)
    ):
        counts = {"expected": _count_clusters(expected), "actual": _count_clusters(actual)}
        yield Finding(FindingCode.DIFFERENT_CLUSTERS, "clusters", counts)


def _count_clusters(result: ResultRecord) -> list[int]:
    return [len(np.unique(clusters)) for clusters in result.clusters]


def _are_other_partitions(expected: ResultRecord, actual: ResultRecord) -> bool:
    """Return whether some clustering of `expected` is none of those of `actual`, given rows in the same order."""

    def normalize(clusters: Integers) -> bytes:
        _, first_rows, codes = np.unique(clusters, return_index=True, return_inverse=True)
        return bytes(first_rows[codes].tobytes())

    return set(map(normalize, expected.clusters)) != set(map(normalize, actual.clusters))


def _compare_values(difference: CellDifference, expected: ResultRecord, actual: ResultRecord) -> Iterator[Finding]:
    """Yield a cause that the values of both results prove by themselves."""
    statistic = difference.statistic
    if expected.kind == "test" and statistic == "statistic" and np.allclose(difference.actual, -difference.expected):
        yield Finding(FindingCode.SWAPPED_ARGUMENTS, "samples-exchanged")
    if statistic in ("p_values", "conf_low", "conf_high") and _has_same_t_values(expected, actual):
        is_expected_normal, is_actual_normal = map(_has_normal_p_values, (expected, actual))
        if is_expected_normal != is_actual_normal:
            names = ("t", "normal") if is_actual_normal else ("normal", "t")
            details = {"setting": "distribution", "expected": names[0], "actual": names[1]}
            fix = f"fit(..., use_t={is_actual_normal})"
            yield Finding(FindingCode.NORMAL_P_VALUES, "setting", details, suggested_fix=fix)
        elif actual.clusters and _has_p_values_from_t(actual, min(_count_clusters(actual)) - 1):
            fix = 'cov_kwds={"groups": ..., "df_correction": False}'
            yield Finding(FindingCode.CLUSTER_DF, "cluster-df", suggested_fix=fix)


def _has_same_t_values(expected: ResultRecord, actual: ResultRecord) -> bool:
    if not all({"t_values", "p_values"} <= result.columns.keys() for result in (expected, actual)):
        return False
    first, second = (np.sort(result.columns["t_values"]) for result in (expected, actual))
    return first.shape == second.shape and bool(np.allclose(first, second, rtol=1e-4, equal_nan=True))


def _has_normal_p_values(result: ResultRecord) -> bool:
    return _has_p_values_from_t(result, np.inf)


def _has_p_values_from_t(result: ResultRecord, df: float) -> bool:
    p_values = 2 * scipy.special.stdtr(df, -np.abs(result.columns["t_values"]))
    return bool(np.allclose(result.columns["p_values"], p_values, rtol=1e-6, atol=0, equal_nan=True))


def _is_negligible(difference: CellDifference, expected: ResultRecord) -> bool:
    """Return whether each differing value is within the bound of the verdict rule."""
    statistic = difference.statistic
    bound = MAX_RELATIVE * np.abs(difference.expected)
    if statistic in _LIKELIHOOD_BOUNDS:
        bound = np.full_like(bound, _LIKELIHOOD_BOUNDS[statistic])
    elif statistic == "coefficients" and "std_errors" in expected.columns:
        bound = MAX_STANDARD_ERRORS * expected.columns["std_errors"]
    elif statistic in _LIMITS:
        low, high = (expected.values.get(f"{statistic[:4]}_{end}", bound * np.nan) for end in ("low", "high"))
        bound = MAX_RELATIVE * (high - low) / 2
    return bool((np.abs(difference.actual - difference.expected) <= bound)[difference.rows].all())
