"""Read the hypothesis tests of scipy.stats."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from ..base import ExtractedResult, ResultCall, format_flag, format_number

_TEST_NAMES = {
    "ttest_rel": "paired-t",
    "ttest_1samp": "one-sample-t",
    "pearsonr": "pearson",
    "linregress": "pearson",
    "spearmanr": "spearman",
    "kendalltau": "kendall",
    "chi2_contingency": "chi-squared",
    "chisquare": "chi-squared",
    "fisher_exact": "fisher",
    "mannwhitneyu": "mann-whitney",
    "wilcoxon": "signed-rank",
    "ks_2samp": "ks",
    "kstest": "ks",
    "binomtest": "binomial",
    "friedmanchisquare": "friedman",
}
_IS_EXACT_BY_METHOD = {"exact": True, "asymptotic": False, "asymp": False, "approx": False}
_MAX_TESTS_PER_CALL = 200
# The latest calls whose result has a method for its interval. A result is a tuple, so it has no weak reference.
_RECENT_CALLS: deque[ResultCall] = deque(maxlen=32)


def extract_results(call: ResultCall) -> list[ExtractedResult]:
    """Return one result for each test of `call`, which has several if it is vectorised over an axis."""
    if call.instance is not None:
        test_call = next(recent for recent in _RECENT_CALLS if recent.result is call.instance)
        return _build_tests(test_call, call.result, call.arguments["confidence_level"])
    compute_interval = getattr(call.result, "confidence_interval", getattr(call.result, "proportion_ci", None))
    if compute_interval is None:
        return _build_tests(call)
    _RECENT_CALLS.append(call)
    return _build_tests(call, compute_interval())


def _build_tests(call: ResultCall, interval: Any = None, level: float = 0.95) -> list[ExtractedResult]:
    values = _extract_values(call)
    settings = _extract_settings(call)
    if interval is not None:
        values["conf_low"], values["conf_high"] = interval
        settings["level"] = format_number(level)
    arrays = np.broadcast_arrays(*(np.asarray(value, dtype=float) for value in values.values()))
    if call.function == "spearmanr" and arrays[0].ndim == 2:  # a symmetric matrix of all pairs of columns
        arrays = tuple(array[np.triu_indices(len(array), 1)] for array in arrays)
    return [
        ExtractedResult(
            "test", scalars={name: float(array.flat[index]) for name, array in zip(values, arrays)}, settings=settings
        )
        for index in range(min(arrays[0].size, _MAX_TESTS_PER_CALL))
    ]


def _extract_values(call: ResultCall) -> dict[str, Any]:
    result = call.result
    if call.function == "binomtest":
        return {"statistic": result.k, "p": result.pvalue, "estimate": result.k / result.n}
    if call.function == "linregress":
        return {"estimate": result.rvalue, "p": result.pvalue}
    if call.function == "fisher_exact" and np.shape(call.arguments["table"]) != (2, 2):
        return {"p": result[1]}  # the statistic is then the table's probability, not an odds ratio
    if call.function in ("pearsonr", "spearmanr", "kendalltau", "fisher_exact"):
        return {"estimate": result[0], "p": result[1]}
    if call.function == "chi2_contingency":
        return {"statistic": result[0], "p": result[1], "df": result[2]}
    values = {"statistic": result.statistic, "p": result.pvalue}
    if hasattr(result, "df"):
        values["df"] = result.df
    return values


def _extract_settings(call: ResultCall) -> dict[str, str]:
    arguments = call.arguments
    settings = {"test": _get_test_name(call)}
    if "alternative" in arguments:
        settings["alternative"] = str(arguments["alternative"] or "two-sided")
    for name in ("correction", "use_continuity"):
        if name in arguments:
            settings["correction"] = format_flag(arguments[name])
    if call.function == "chi2_contingency" and call.result[2] != 1:  # Yates' correction applies only if df is 1
        settings["correction"] = "false"
    method = arguments.get("method", arguments.get("mode"))
    if isinstance(method, str) and method in _IS_EXACT_BY_METHOD:
        settings["exact"] = format_flag(_IS_EXACT_BY_METHOD[method])
    null_value = arguments.get("popmean", arguments.get("p", 0))
    if np.ndim(null_value) == 0 and null_value != 0:
        settings["null_value"] = format_number(null_value)
    if "center" in arguments:
        settings["center"] = str(arguments["center"])
    return settings


def _get_test_name(call: ResultCall) -> str:
    arguments = call.arguments
    if arguments.get("trim") or arguments.get("lambda_") not in (None, 1, "pearson"):  # Yuen's test, or a G-test
        return call.function
    if call.function == "ttest_ind":
        return "pooled-t" if arguments["equal_var"] else "welch-t"
    if call.function == "f_oneway":
        return "one-way-anova" if arguments.get("equal_var", True) else "welch-anova"
    return _TEST_NAMES.get(call.function, call.function)
