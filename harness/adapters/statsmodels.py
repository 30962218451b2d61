"""The adapter for statsmodels: OLS, WLS, GLM, Logit, Probit and Poisson."""

from __future__ import annotations

import copy
from types import SimpleNamespace
from typing import Any

import numpy as np

from .base import (
    Adapter,
    ExtractedCovariance,
    ExtractedFit,
    ExtractedMetadata,
    ExtractedResult,
    FitCall,
    ResultCall,
    UnsupportedModelError,
    has_string_columns,
    list_class_names,
)

# The attribute of a result that holds each statistic.
_COMMON_ATTRIBUTES = {"df_residual": "df_resid", "log_lik": "llf", "aic": "aic", "n": "nobs"}
_LEAST_SQUARES_ATTRIBUTES = {
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "f": "fvalue",
    "p": "f_pvalue",
    "df_model": "df_model",
    "bic": "bic",
    "deviance": "ssr",
}
_GLM_ATTRIBUTES = {"bic": "bic_llf", "deviance": "deviance", "null_deviance": "null_deviance", "dispersion": "scale"}
_DISCRETE_ATTRIBUTES = {"r2": "prsquared", "bic": "bic"}
_COEFFICIENT_ATTRIBUTES = {"coefficients": "params", "std_errors": "bse", "t_values": "tvalues", "p_values": "pvalues"}
PREDICTION_COLUMNS = [f"predictions.{name}" for name in ("fit", "conf_low", "conf_high", "pred_low", "pred_high")]

# statsmodels' class for each of R's families and links.
STATSMODELS_FAMILIES = {
    "gaussian": "Gaussian",
    "binomial": "Binomial",
    "poisson": "Poisson",
    "Gamma": "Gamma",
    "inverse.gaussian": "InverseGaussian",
}
STATSMODELS_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "sqrt": "Sqrt",
    "inverse": "InversePower",
    "1/mu^2": "InverseSquared",
    "probit": "Probit",
    "cauchit": "Cauchy",
    "cloglog": "CLogLog",
    "logit": "Logit",
}
_R_FAMILIES = {class_name: r_name for r_name, class_name in STATSMODELS_FAMILIES.items()}
_R_LINKS = {class_name.lower(): r_name for r_name, class_name in STATSMODELS_LINKS.items()}
_DISCRETE_FAMILIES = {"Logit": ("binomial", "logit"), "Probit": ("binomial", "probit"), "Poisson": ("poisson", "log")}


class StatsmodelsAdapter(Adapter):
    modules = ("statsmodels",)
    methods = ("fit", "fit_regularized", "fit_constrained", "iterative_fit", "get_robustcov_results")
    result_modules = tuple(f"statsmodels.{name}." for name in ("base", "discrete", "genmod", "regression", "stats"))
    result_functions = (
        *("anova_lm", "het_breuschpagan", "acorr_breusch_godfrey", "durbin_watson", "linear_reset"),
        *("ttest_ind", "proportions_ztest", "mcnemar"),
        *("cov_hc0", "cov_hc1", "cov_hc2", "cov_hc3", "cov_white_simple", "cov_cluster", "cov_cluster_2groups"),
        *("cov_hac_simple", "cov_nw_panel", "cov_nw_groupsum"),
    )
    result_methods = (
        *("conf_int", "cov_params", "predict", "get_prediction", "summary_frame", "summary", "summary2"),
        *("wald_test_terms", "f_test", "wald_test", "t_test", "compare_f_test", "compare_lr_test", "compare_lm_test"),
    )
    result_attributes = ("HC0_se", "HC1_se", "HC2_se", "HC3_se", "cov_HC0", "cov_HC1", "cov_HC2", "cov_HC3")

    def is_model(self, instance: Any) -> bool:
        return hasattr(instance, "predict")

    def get_model_name(self, call: FitCall) -> str:
        return type(getattr(call.result, "model", call.instance)).__name__

    def extract_fits(self, call: FitCall) -> list[ExtractedFit]:
        if not hasattr(call.result, "model"):
            raise UnsupportedModelError(f"{type(call.result).__name__} is not the result of a regression model")
        result = copy_result(call.result)
        if type(result.model).__name__ in ("OLS", "WLS") and np.ndim(result.model.endog) > 1:
            return [_extract_response_fit(result, index) for index in range(result.model.endog.shape[1])]
        return [extract_fit(result)]

    def extract_results(self, call: ResultCall) -> list[ExtractedResult]:
        from .results.statsmodels import extract_results

        return extract_results(call)


ADAPTER = StatsmodelsAdapter()


def extract_fit(result: Any) -> ExtractedFit:
    """Return the fit in `result`. Raise UnsupportedModelError unless R's `lm` or `glm` fits its class of model."""
    model = result.model
    family = extract_family(result)
    weights = np.ones(len(model.endog))
    for name in ("weights",) if family is None else ("freq_weights", "var_weights", "n_trials"):
        weights = weights * np.asarray(getattr(model, name, 1), dtype=float)
    offset = np.zeros(len(model.endog))
    for name in ("offset", "exposure"):  # `exposure` is stored as its logarithm
        if family is not None and getattr(model, name, None) is not None:
            offset = offset + np.asarray(getattr(model, name), dtype=float)
    trials = np.asarray(getattr(model, "n_trials", 1), dtype=float)
    statistics = extract_statistics(result)
    if family and family[0].startswith("quasi"):
        statistics = drop_likelihood_statistics(statistics)
    fit = ExtractedFit(
        library="statsmodels",
        model_class="linear",
        names=[str(name) for name in model.exog_names],
        matrix=np.asarray(model.exog, dtype=float),
        response=np.asarray(model.endog, dtype=float),
        statistics=statistics,
        weights=None if (weights == 1).all() else weights,
        offset=offset if offset.any() else None,
        trials=trials if (trials != 1).any() else None,
        row_labels=getattr(model.data, "row_labels", None),
        family=family,
        covariance=extract_covariance(get_solved_result(result)),
        metadata=_extract_metadata(result),
    )
    covariance_type = str(getattr(get_solved_result(result), "cov_type", "nonrobust")).lower()
    if fit.covariance is None and covariance_type.startswith(("cluster", "hac")):
        fit.other_covariance = covariance_type
    if hasattr(result, "results_constrained"):
        _drop_fixed_columns(fit, result.constraints)
    return fit


def extract_statistics(result: Any) -> dict[str, Any]:
    """Return the statistics that `result` reports. A penalised result reports only its coefficients."""
    result = unwrap_result(result)
    if _is_penalised(result) or not hasattr(type(result), "bse"):
        return {"coefficients": np.asarray(result.params, dtype=float)}
    class_names = list_class_names(result.model)
    is_least_squares = "WLS" in class_names
    if is_least_squares:
        scalar_attributes = _LEAST_SQUARES_ATTRIBUTES
    else:
        scalar_attributes = _GLM_ATTRIBUTES if "GLM" in class_names else _DISCRETE_ATTRIBUTES
    statistics: dict[str, Any] = {}
    for name, attribute in {**_COMMON_ATTRIBUTES, **scalar_attributes}.items():
        try:
            statistics[name] = float(np.asarray(getattr(result, attribute)).item())
        except ValueError:  # statsmodels fits the null model on first access, and that fit can fail
            if name != "null_deviance":
                raise
    for name, attribute in _COEFFICIENT_ATTRIBUTES.items():
        statistics[name] = np.asarray(getattr(result, attribute), dtype=float)
    statistics["conf_low"], statistics["conf_high"] = np.asarray(result.conf_int(), dtype=float).T
    statistics["fitted"] = np.asarray(result.fittedvalues if is_least_squares else result.predict(), dtype=float)
    if is_least_squares:
        statistics["sigma"] = float(np.sqrt(result.scale))
        if result.model.rank is not None:
            statistics["rank"] = float(result.model.rank)
        return statistics
    solved = get_solved_result(result)
    optimiser_output = getattr(solved, "mle_retvals", {})
    statistics["converged"] = float(optimiser_output.get("converged", getattr(solved, "converged", True)))
    if "null_deviance" in statistics:
        statistics["r2"] = float(1 - np.divide(statistics["deviance"], statistics["null_deviance"]))
    return statistics


def drop_likelihood_statistics(statistics: dict[str, Any]) -> dict[str, Any]:
    """Return `statistics` without those of the likelihood, which R does not report for a quasi family."""
    return {name: value for name, value in statistics.items() if name not in ("log_lik", "aic", "bic")}


def extract_covariance(result: Any) -> ExtractedCovariance | None:
    """Return the robust estimator that `result` declares, with its clusters or its lag, or None."""
    kind = str(getattr(result, "cov_type", "")).lower()
    options = getattr(result, "cov_kwds", {})
    if kind == "cluster" and np.ndim(options.get("groups", 0)) == 1:
        return ExtractedCovariance("cluster", np.unique(np.asarray(options["groups"]), return_inverse=True)[1])
    if kind == "hac" and "maxlags" in options:
        row_count = len(result.model.endog)
        lag = options["maxlags"]
        if lag is None:  # statsmodels then uses the rule of Newey and West (1994)
            lag = 4 * (row_count / 100) ** (2 / 9)
        return ExtractedCovariance("newey-west", np.arange(row_count), int(lag))
    return ExtractedCovariance(kind.upper()) if kind in ("hc0", "hc1", "hc2", "hc3") else None


def predict_with_intervals(result: Any, new_rows: Any) -> Any:
    """Return the predictions of the least-squares `result` for `new_rows`, as the columns PREDICTION_COLUMNS."""
    prediction = unwrap_result(result).get_prediction(new_rows)
    return np.column_stack([prediction.predicted_mean, prediction.conf_int(), prediction.conf_int(obs=True)])


def get_solved_result(result: Any) -> Any:
    """Return the result that the optimiser produced. `fit_constrained` copies its estimates into another one."""
    return unwrap_result(getattr(result, "results_constrained", result))


def get_optimiser(result: Any) -> str:
    """Return the lower-case `method` of `fit`. A GLM stores it in `method`, and a discrete model in `mle_settings`."""
    solved = get_solved_result(result)
    settings = getattr(solved, "mle_settings", None) or {}
    return str(settings.get("optimizer", getattr(solved, "method", "newton"))).lower()


def unwrap_result(result: Any) -> Any:
    """Return `result` without the wrapper that adds pandas labels, which costs more than a small fit does."""
    return getattr(result, "_results", result)


def copy_result(result: Any) -> Any:
    """Return an unwrapped copy of `result` to read statistics from, since a result caches each on first access."""
    duplicate = copy.copy(unwrap_result(result))
    duplicate._cache = dict(getattr(duplicate, "_cache", {}))
    return duplicate


def _is_penalised(result: Any) -> bool:
    return any("Regularized" in name or name.startswith("L1") for name in list_class_names(unwrap_result(result)))


def _extract_response_fit(result: Any, response_index: int) -> ExtractedFit:
    """Return the fit of one response of a multi-response `result`, which has coefficients and no other statistic."""
    model = copy.copy(result.model)
    model.endog = model.endog[:, response_index]
    return extract_fit(SimpleNamespace(model=model, params=result.params[:, response_index]))


def extract_family(result: Any) -> tuple[str, str] | None:
    """Return R's names for the family and the link of `result`, or None for least squares."""
    model = result.model
    class_name = type(model).__name__
    if "WLS" in list_class_names(model) and np.ndim(model.endog) == 1:
        return None
    if class_name in _DISCRETE_FAMILIES:
        return _DISCRETE_FAMILIES[class_name]
    if class_name != "GLM":
        raise UnsupportedModelError(
            f"{class_name} is neither least squares of one response nor a generalised linear model"
        )
    family_class = type(model.family).__name__
    link_class = type(model.family.link).__name__
    family = _R_FAMILIES.get(family_class)
    link = _R_LINKS.get(link_class.lower().replace("_", ""))
    if not (family and link):
        raise UnsupportedModelError(f"R's glm has no family {family_class} with the link {link_class}")
    is_quasi = family in ("binomial", "poisson") and getattr(result, "scale", 1) != 1
    return (f"quasi{family}" if is_quasi else family), link


def _extract_metadata(result: Any) -> ExtractedMetadata:
    is_penalised = _is_penalised(result)
    is_iterative = is_penalised or get_optimiser(result) not in ("newton", "irls", "pinv", "qr")
    has_formula = getattr(result.model, "formula", None) is not None
    exog = result.model.data.orig_exog
    return ExtractedMetadata(
        interface="formula" if has_formula else "arrays",
        penalty=None if is_penalised else (0, 0, False),
        solver_tolerance=1e-4 if is_iterative else 0,
        has_names=has_formula or hasattr(exog, "design_info") or has_string_columns(exog),
    )


def _drop_fixed_columns(fit: ExtractedFit, constraints: Any) -> None:
    """Move the coefficients that `constraints` fix into the offset. Raise ValueError for any other constraint."""
    constraint_matrix = np.asarray(constraints.coefs, dtype=float)
    is_fixed = np.any(constraint_matrix, axis=0)
    if is_fixed.all() or is_fixed.sum() != len(constraint_matrix):
        raise ValueError(
            "fit_constrained cannot be checked unless its constraints fix some coefficients and leave the others free; "
            "fit the reparametrised model instead"
        )
    fixed_values = np.linalg.solve(constraint_matrix[:, is_fixed], np.ravel(constraints.constants))
    if fixed_values.any():
        offset = fit.matrix[:, is_fixed] @ fixed_values
        fit.offset = offset if fit.offset is None else offset + fit.offset
        for name in ("null_deviance", "r2"):  # statsmodels' null model does not have this offset
            fit.statistics.pop(name, None)
    fit.matrix = fit.matrix[:, ~is_fixed]
    fit.names = [fit.names[index] for index in np.flatnonzero(~is_fixed)]
    for name in (*_COEFFICIENT_ATTRIBUTES, "conf_low", "conf_high"):
        fit.statistics[name] = fit.statistics[name][~is_fixed]
