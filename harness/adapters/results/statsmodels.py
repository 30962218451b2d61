"""Read statsmodels' intervals, covariances and predictions, and dispatch its tests to statsmodels_tests.py."""

from __future__ import annotations

import copy
import inspect
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..base import ExtractedResult, ResultCall, format_number
from ..statsmodels import copy_result, extract_family
from .statsmodels_fit import attach_fit, describe_hac, encode_clusters, get_coefficients, list_coefficient_names
from .statsmodels_tests import TEST_EXTRACTORS

# The column of a prediction result for each column of `summary_frame`.
_PREDICTION_COLUMNS = {
    "mean": "fit",
    "predicted": "fit",
    "mean_se": "std_errors",
    "se": "std_errors",
    "mean_ci_lower": "conf_low",
    "ci_lower": "conf_low",
    "mean_ci_upper": "conf_high",
    "ci_upper": "conf_high",
    "obs_ci_lower": "pred_low",
    "obs_ci_upper": "pred_high",
}
# The result of each object that the script got from `get_prediction`. The object has no reference to its fit.
_PREDICTIONS: WeakKeyDictionary[Any, ExtractedResult] = WeakKeyDictionary()


def extract_results(call: ResultCall) -> list[ExtractedResult]:
    """Return the results of `call`."""
    name = call.function
    if name in TEST_EXTRACTORS:
        return TEST_EXTRACTORS[name](call)
    if name == "predict":
        return _extract_point_predictions(call)
    if name == "get_prediction":
        return [_extract_prediction(call)]
    if name in ("summary", "summary2"):
        return _extract_summary(call)
    if name == "summary_frame" or (name == "conf_int" and call.instance in _PREDICTIONS):
        return [_extract_prediction_interval(call)]
    if name == "conf_int":
        return [_extract_interval(call)]
    if name == "cov_params":
        return _extract_declared_covariance(call)
    return [_extract_sandwich_covariance(call)]


def _format_level(call: ResultCall) -> str:
    return format_number(1 - call.arguments["alpha"])


def _extract_interval(call: ResultCall) -> ExtractedResult:
    low, high = np.asarray(call.result, dtype=float).T
    labels = list_coefficient_names(call.instance)
    settings = {"level": _format_level(call), "method": "wald"}
    result = ExtractedResult("interval", labels, {"conf_low": low, "conf_high": high}, settings=settings)
    return attach_fit(result, call.instance)


def _extract_summary(call: ResultCall) -> list[ExtractedResult]:
    """Return the coefficient table, unless its level is that of the fit's own statistics."""
    if _format_level(call) == "0.95":
        return []
    fit = copy_result(call.instance)
    columns = {"coefficients": fit.params, "std_errors": fit.bse, "t_values": fit.tvalues, "p_values": fit.pvalues}
    columns["conf_low"], columns["conf_high"] = np.asarray(fit.conf_int(call.arguments["alpha"])).T
    settings = {"level": _format_level(call), "distribution": "t" if fit.use_t else "normal"}
    return [attach_fit(ExtractedResult("coefficients", list_coefficient_names(fit), columns, settings=settings), fit)]


def _build_covariance(fit: Any, values: Any) -> ExtractedResult:
    """Return the result for `values`, which is a covariance matrix or a vector of standard errors."""
    values = np.asarray(values, dtype=float)
    columns = {"std_errors": values}
    if values.ndim == 2:
        columns = {f"vcov.{index}": column for index, column in enumerate(values.T)}
        columns["std_errors"] = np.sqrt(np.diag(values))
    labels = list_coefficient_names(fit)
    return ExtractedResult("covariance", labels, columns, model_coefficients=[get_coefficients(fit)])


def _extract_declared_covariance(call: ResultCall) -> list[ExtractedResult]:
    if any(value is not None for value in call.arguments.values()):  # a transformation of the covariance
        return []
    return [attach_fit(_build_covariance(call.instance, call.result), call.instance)]


def _extract_sandwich_covariance(call: ResultCall) -> ExtractedResult:
    name, arguments = call.function, call.arguments
    fit = arguments.get("results", call.instance)
    result = _build_covariance(fit, call.result[0] if name == "cov_cluster_2groups" else call.result)
    if name.startswith("cov_cluster"):
        result.settings["covariance"] = "cluster"
        result.clusters = encode_clusters(arguments["group"])
        if arguments.get("group2") is not None:
            result.clusters += encode_clusters(arguments["group2"])
        if arguments.get("crv_type", "cluster") != "cluster":
            result.settings["adjustment"] = str(arguments["crv_type"])
        elif not arguments["use_correction"]:
            result.settings["adjustment"] = "none"
    elif name == "cov_hac_simple":
        lag = arguments["nlags"]
        if lag is None:  # statsmodels then uses the rule of Newey and West (1994)
            lag = 4 * (len(fit.model.endog) / 100) ** (2 / 9)
        result.settings.update(describe_hac(int(lag), arguments["weights_func"]))
    elif name.startswith("cov_nw"):
        result.settings.update(covariance="hac", lag=str(arguments["nlags"]))
    elif name == "cov_white_simple":
        result.settings["covariance"] = "HC1" if arguments["use_correction"] else "HC0"
    else:  # HC0_se, cov_HC0 or cov_hc0
        result.settings["covariance"] = name.replace("cov_", "").replace("_se", "").upper()
    return result


def _get_scale(fit: Any, arguments: dict[str, Any]) -> str:
    """Return the `scale` setting. Raise KeyError if `which` asks for neither the mean nor the linear predictor."""
    family = None if np.ndim(fit.model.endog) > 1 else extract_family(fit)
    which = "linear" if arguments.get("linear") else arguments.get("which") or "mean"
    scale = {"mean": "response", "linear": "link"}[which]
    return "response" if family is None or family[1] == "identity" else scale


def _extract_point_predictions(call: ResultCall) -> list[ExtractedResult]:
    """Return one result for each response. `predict` passes its further arguments to the model's `predict`."""
    fit = call.instance
    arguments = call.arguments
    if arguments["args"]:
        signature = inspect.signature(fit.model.predict)
        arguments = {**arguments, **signature.bind(None, None, *arguments["args"]).arguments}
    settings = {"scale": _get_scale(fit, arguments)}
    vectors = np.atleast_2d(get_coefficients(fit).T)
    columns = np.asarray(call.result, dtype=float).reshape(-1, len(vectors)).T
    return [
        ExtractedResult("prediction", columns={"fit": column}, settings=settings, model_coefficients=[vector])
        for column, vector in zip(columns, vectors)
    ]


def _read_summary_frame(frame: Any) -> dict[str, Any]:
    return {_PREDICTION_COLUMNS[name]: np.array(frame[name], dtype=float) for name in frame.columns}


def _extract_prediction(call: ResultCall) -> ExtractedResult:
    columns = _read_summary_frame(copy.copy(call.result).summary_frame())  # `summary_frame` sets an attribute
    settings = {"scale": _get_scale(call.instance, call.arguments), "level": "0.95"}
    result = attach_fit(ExtractedResult("prediction", columns=columns, settings=settings), call.instance)
    _PREDICTIONS[call.result] = result
    return result


def _extract_prediction_interval(call: ResultCall) -> ExtractedResult:
    prediction = _PREDICTIONS[call.instance]
    if call.function == "summary_frame":
        columns = _read_summary_frame(call.result)
    else:
        prefix = "pred" if call.arguments.get("obs") and "pred_low" in prediction.columns else "conf"
        low, high = np.asarray(call.result, dtype=float).T
        columns = {"fit": prediction.columns["fit"], f"{prefix}_low": low, f"{prefix}_high": high}
    return replace(prediction, columns=columns, settings={**prediction.settings, "level": _format_level(call)})
