"""Read scikit-learn's predictions, regression metrics and cross-validation scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..base import ExtractedResult, ResultCall, list_class_names
from ..sklearn import extract_coefficients, extract_family, find_affine_inverse, rescale_coefficients


def extract_results(call: ResultCall) -> list[ExtractedResult]:
    """Return the results of `call`."""
    if call.function in ("predict", "predict_proba"):
        return _extract_predictions(call)
    if call.function == "score":
        return [_extract_score(call)]
    if call.function in ("cross_val_score", "cross_validate"):
        return _extract_cross_validation(call)
    return _extract_metrics(call)


def _list_model_coefficients(estimator: Any) -> list[Any]:
    """Return the coefficients for each response of `estimator`, or of the linear model that it wraps."""
    if hasattr(estimator, "steps"):
        return _list_model_coefficients(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return _list_model_coefficients(estimator.best_estimator_)
    if "MultiOutputRegressor" in list_class_names(estimator):
        return [vector for inner in estimator.estimators_ for vector in _list_model_coefficients(inner)]
    if hasattr(estimator, "regressor_"):
        return _list_rescaled_coefficients(estimator)
    if not hasattr(estimator, "coef_"):
        return []
    return [extract_coefficients(estimator, index) for index in range(len(np.atleast_2d(estimator.coef_)))]


def _list_rescaled_coefficients(wrapper: Any) -> list[Any]:
    """Return the coefficients of the TransformedTargetRegressor `wrapper`, as `undo_target_scaling` gives them."""
    vectors = _list_model_coefficients(wrapper.regressor_)
    estimator = _get_final_estimator(wrapper)
    if extract_family(estimator) in (None, ("gaussian", "identity")):
        for index, vector in enumerate(vectors):
            affine_inverse = find_affine_inverse(wrapper.transformer_, index)
            if affine_inverse:
                has_intercept = len(vector) > np.shape(estimator.coef_)[-1]
                vectors[index] = rescale_coefficients(vector, has_intercept, *affine_inverse)
    return vectors


def _get_final_estimator(estimator: Any) -> Any:
    if hasattr(estimator, "steps"):
        return _get_final_estimator(estimator.steps[-1][1])
    inner = getattr(estimator, "best_estimator_", getattr(estimator, "regressor_", None))
    return estimator if inner is None else _get_final_estimator(inner)


def _extract_predictions(call: ResultCall) -> list[ExtractedResult]:
    estimator = _get_final_estimator(call.instance)
    extract_family(estimator)  # raises UnsupportedModelError for a classifier that the adapter does not read
    values = np.asarray(call.result)
    scale = "response"
    if call.function == "predict_proba":
        values = values[:, 1]
    elif hasattr(estimator, "classes_"):
        values = values == estimator.classes_[1]
        scale = "class"
    columns = values.astype(float).reshape(len(values), -1).T
    return [
        ExtractedResult("prediction", columns={"fit": column}, settings={"scale": scale}, model_coefficients=[vector])
        for column, vector in zip(columns, _list_model_coefficients(call.instance))
    ]


def _extract_metrics(call: ResultCall) -> list[ExtractedResult]:
    """Return one result for each value of the metric, which has several with `multioutput="raw_values"`."""
    name = call.function
    if not call.arguments.get("squared", True) and name.startswith("mean_squared"):  # before scikit-learn 1.6
        name = f"root_{name}"
    results = [
        ExtractedResult("metric", scalars={"value": float(value)}, settings={"metric": name})
        for value in np.ravel(call.result)
    ]
    arguments = call.arguments
    try:
        swapped = call.original(**{**arguments, "y_true": arguments["y_pred"], "y_pred": arguments["y_true"]})
    except ValueError:  # y_true is outside the domain of y_pred, as a zero count is for the Poisson deviance
        return results
    for result, value in zip(results, np.ravel(swapped)):
        result.alternatives["swapped-arguments"] = {"value": float(value)}
    return results


def _extract_score(call: ResultCall) -> ExtractedResult:
    """Return the metric that `score` delegated to. Predicting again could run the user's transformers."""
    if "r2_score" in call.inner_calls and call.inner_calls["r2_score"].result == call.result:
        (result,) = _extract_metrics(call.inner_calls["r2_score"])
    else:
        result = ExtractedResult("metric", scalars={"value": float(call.result)}, settings={"metric": "score"})
    result.model_coefficients = _list_model_coefficients(call.instance)
    return result


def _extract_cross_validation(call: ResultCall) -> list[ExtractedResult]:
    scoring = call.arguments["scoring"]
    scores_by_key = call.result if isinstance(call.result, dict) else {"test_score": call.result}
    results = []
    for key, scores in scores_by_key.items():
        if key.startswith("test_"):
            scorer = scoring if isinstance(scoring, str) else key[len("test_") :]
            columns = {"scores": np.asarray(scores, dtype=float)}
            settings = {"metric": call.function, "scoring": scorer}
            results.append(ExtractedResult("metric", columns=columns, settings=settings))
    return results
