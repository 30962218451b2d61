"""Read statsmodels' ANOVA tables and hypothesis tests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..base import ExtractedResult, ResultCall, format_flag, format_number
from .statsmodels_fit import attach_fit, get_coefficients, list_coefficient_names

if TYPE_CHECKING:
    from collections.abc import Callable

_TERM_LABELS = {"Residual": "Residuals", "Intercept": "(Intercept)"}
_ANOVA_COLUMNS = {"df": "df", "sum_sq": "sum_sq", "mean_sq": "mean_sq", "F": "f", "PR(>F)": "p"}
_ANOVA_TYPES = {"I": "1", "II": "2", "III": "3"}
_COMPARISON_TESTS = {"compare_f_test": "nested-f", "compare_lr_test": "nested-lr"}
_ALTERNATIVES = {"larger": "greater", "l": "greater", "smaller": "less", "s": "less"}


def _build_test(name: str, fits: tuple[Any, ...] = (), **values: Any) -> ExtractedResult:
    return ExtractedResult(
        "test",
        scalars={key: float(np.asarray(value).item()) for key, value in values.items()},
        settings={"test": name},
        model_coefficients=[get_coefficients(fit) for fit in fits],
    )


def _build_anova(fit: Any, table: Any, column_names: dict[str, str], anova_type: str, test: str) -> ExtractedResult:
    """Return the result for the data frame `table`. `column_names` maps its columns to those of the result."""
    labels = [_TERM_LABELS.get(label, str(label)) for label in table.index]
    columns = {
        name: np.array([np.asarray(cell, dtype=float).item() for cell in table[source]])  # a cell may be an array
        for source, name in column_names.items()
        if source in table.columns
    }
    settings = {"type": anova_type, "test": test}
    if anova_type == "3":
        interactions = "".join(name for name in list_coefficient_names(fit) if ":" in name)
        if "[T." in interactions:
            settings["contrasts"] = "treatment"
        elif "[S." in interactions:
            settings["contrasts"] = "sum"
    return ExtractedResult("anova", labels, columns, settings=settings, model_coefficients=[get_coefficients(fit)])


def _extract_anova(call: ResultCall) -> list[ExtractedResult]:
    fits = call.arguments["args"]
    if len(fits) > 1:
        return [_extract_anova_comparison(call.result, fits, index) for index in range(1, len(fits))]
    anova_type = str(call.arguments.get("typ", 1))
    anova_type = _ANOVA_TYPES.get(anova_type, anova_type)
    result = _build_anova(fits[0], call.result, _ANOVA_COLUMNS, anova_type, "F")
    if anova_type == "1":  # sequential sums of squares use no covariance estimator
        return [result]
    if call.arguments.get("robust"):
        result.settings["covariance"] = call.arguments["robust"].upper()
        return [result]
    return [attach_fit(result, fits[0])]


def _extract_anova_comparison(table: Any, fits: tuple[Any, ...], index: int) -> ExtractedResult:
    """Return the comparison of `fits[index]` with the fit before it."""
    row = table.iloc[index]
    pair = table.iloc[index - 1 : index + 1]
    return _build_test(
        "nested-f",
        fits[index - 1 : index + 1],
        statistic=row["F"],
        p=row["Pr(>F)"],
        df=abs(row["df_diff"]),
        df2=pair["df_resid"].min(),
        sum_sq=abs(row["ss_diff"]),
        rss=pair["ssr"].min(),
    )


def _extract_term_tests(call: ResultCall) -> list[ExtractedResult]:
    is_f = call.result.distribution == "F"
    column_names = {"statistic": "f" if is_f else "chisq", "pvalue": "p", "df_constraint": "df"}
    result = _build_anova(call.instance, call.result.table, column_names, "3", "F" if is_f else "Wald")
    return [attach_fit(result, call.instance)]


def _read_contrast(contrast: Any) -> dict[str, Any]:
    """Return the scalars of the F or chi-squared test `contrast`. The latter stores its df in `df_denom`."""
    values = {"statistic": contrast.statistic, "p": contrast.pvalue}
    if contrast.distribution == "F":
        return {**values, "df": contrast.df_num, "df2": contrast.df_denom}
    return {**values, "df": contrast.df_denom}


def _attach_tested_fit(result: ExtractedResult, call: ResultCall) -> ExtractedResult:
    """Return `result` with the fit of `call`, and with its covariance estimator unless an argument replaces that."""
    if call.arguments.get("cov_p") is None and call.arguments.get("invcov") is None:
        return attach_fit(result, call.instance)
    result.model_coefficients = [get_coefficients(call.instance)]
    return result


def _extract_wald_test(call: ResultCall) -> list[ExtractedResult]:
    values = _read_contrast(call.result)
    return [_attach_tested_fit(_build_test("nested-f" if "df2" in values else "wald-chisq", **values), call)]


def _extract_t_tests(call: ResultCall) -> list[ExtractedResult]:
    """Return a test for each contrast, and a coefficient table if each tests one coefficient against 0."""
    contrast = call.result
    estimates, std_errors, t_values, p_values = (
        np.ravel(values) for values in (contrast.effect, contrast.sd, contrast.statistic, contrast.pvalue)
    )
    low, high = np.asarray(contrast.conf_int(), dtype=float).T
    is_t = contrast.distribution == "t"
    values = {"estimate": estimates, "statistic": t_values, "p": p_values, "conf_low": low, "conf_high": high}
    if is_t:
        values["df"] = np.full(len(estimates), contrast.df_denom)
    results = [
        _build_test("t_test", (), **{name: column[index] for name, column in values.items()})
        for index in range(len(estimates))
    ]
    is_coefficient = estimates[:, None] == np.asarray(call.instance.params)
    if (is_coefficient.sum(axis=1) == 1).all() and np.allclose(t_values * std_errors, estimates, rtol=1e-12, atol=0):
        names = list_coefficient_names(call.instance)
        columns = {"coefficients": estimates, "std_errors": std_errors, "t_values": t_values, "p_values": p_values}
        columns.update(conf_low=low, conf_high=high)
        results.append(ExtractedResult("coefficients", [names[index] for index in is_coefficient.argmax(1)], columns))
    for result in results:
        result.settings.update(distribution="t" if is_t else "normal", level="0.95")
    return [_attach_tested_fit(result, call) for result in results]


def _extract_comparison(call: ResultCall) -> list[ExtractedResult]:
    name = _COMPARISON_TESTS.get(call.function, call.function)
    statistic, p, df = call.result
    result = _build_test(name, (call.arguments["restricted"], call.instance), statistic=statistic, p=p, df=abs(df))
    if name == "nested-f":
        result.scalars["df2"] = float(call.instance.df_resid)
    return [result]


def _extract_breusch_pagan(call: ResultCall) -> list[ExtractedResult]:
    result = _build_test("breusch-pagan", statistic=call.result[0], p=call.result[1])
    result.settings["studentized"] = format_flag(call.arguments.get("robust", True))
    return [result]


def _extract_breusch_godfrey(call: ResultCall) -> list[ExtractedResult]:
    """Return the chi-squared version of the test, and then the F version."""
    results = []
    for index, distribution in ((0, "chisq"), (2, "F")):
        fits = (call.arguments["res"],)
        result = _build_test("breusch-godfrey", fits, statistic=call.result[index], p=call.result[index + 1])
        result.settings["distribution"] = distribution
        if call.arguments["nlags"] is not None:
            result.settings["lag"] = str(call.arguments["nlags"])
        results.append(result)
    return results


def _extract_durbin_watson(call: ResultCall) -> list[ExtractedResult]:
    return [_build_test("durbin-watson", statistic=call.result)]


def _extract_reset(call: ResultCall) -> list[ExtractedResult]:
    result = _build_test("reset", (call.arguments["res"],), **_read_contrast(call.result))
    result.settings["distribution"] = "F" if "df2" in result.scalars else "chisq"
    return [result]


def _describe_hypothesis(call: ResultCall) -> dict[str, str]:
    settings = {"alternative": _ALTERNATIVES.get(call.arguments["alternative"], "two-sided")}
    if call.arguments["value"]:
        settings["null_value"] = format_number(call.arguments["value"])
    return settings


def _extract_two_sample_t(call: ResultCall) -> list[ExtractedResult]:
    statistic, p, df = call.result
    name = "pooled-t" if call.arguments["usevar"] == "pooled" else "welch-t"
    result = _build_test(name, statistic=statistic, p=p, df=df)
    result.settings.update(_describe_hypothesis(call))
    return [result]


def _extract_proportion_test(call: ResultCall) -> list[ExtractedResult]:
    result = _build_test("proportion", statistic=call.result[0], p=call.result[1])
    result.settings.update(_describe_hypothesis(call), correction="false", distribution="normal")
    return [result]


def _extract_mcnemar(call: ResultCall) -> list[ExtractedResult]:
    result = _build_test("mcnemar", statistic=call.result.statistic, p=call.result.pvalue)
    result.settings["exact"] = format_flag(call.arguments["exact"])
    if not call.arguments["exact"]:
        result.settings["correction"] = format_flag(call.arguments["correction"])
    return [result]


TEST_EXTRACTORS: dict[str, Callable[[ResultCall], list[ExtractedResult]]] = {
    "anova_lm": _extract_anova,
    "wald_test_terms": _extract_term_tests,
    "f_test": _extract_wald_test,
    "wald_test": _extract_wald_test,
    "t_test": _extract_t_tests,
    "compare_f_test": _extract_comparison,
    "compare_lr_test": _extract_comparison,
    "compare_lm_test": _extract_comparison,
    "het_breuschpagan": _extract_breusch_pagan,
    "acorr_breusch_godfrey": _extract_breusch_godfrey,
    "durbin_watson": _extract_durbin_watson,
    "linear_reset": _extract_reset,
    "ttest_ind": _extract_two_sample_t,
    "proportions_ztest": _extract_proportion_test,
    "mcnemar": _extract_mcnemar,
}
