"""The adapter for scikit-learn's linear estimators, alone or inside a Pipeline or a TransformedTargetRegressor."""

from __future__ import annotations

import copy
import sys
from typing import Any

import numpy as np

from .base import (
    Adapter,
    ExtractedFit,
    ExtractedMetadata,
    ExtractedResult,
    FitCall,
    ResultCall,
    UnsupportedModelError,
    has_string_columns,
    list_class_names,
)

_TWEEDIE_FAMILIES = {0: "gaussian", 1: "poisson", 2: "Gamma", 3: "inverse.gaussian"}  # by `power`


class SklearnAdapter(Adapter):
    modules = ("sklearn",)
    methods = ("fit",)
    # These fit the last step of a pipeline, or the best estimator of a search.
    wrapper_modules = (
        "sklearn.base",
        "sklearn.compose._target",
        "sklearn.model_selection._search",
        "sklearn.multioutput",
        "sklearn.pipeline",
        "sklearn.utils",
    )
    result_modules = (
        *("sklearn.base", "sklearn.compose", "sklearn.linear_model", "sklearn.metrics._regression"),
        *("sklearn.model_selection", "sklearn.multioutput", "sklearn.pipeline", "sklearn.svm"),
    )
    result_functions = (
        *("r2_score", "explained_variance_score", "d2_absolute_error_score", "d2_pinball_score", "d2_tweedie_score"),
        *("mean_squared_error", "root_mean_squared_error", "mean_squared_log_error", "root_mean_squared_log_error"),
        *("mean_absolute_error", "median_absolute_error", "mean_absolute_percentage_error", "max_error"),
        *("mean_poisson_deviance", "mean_gamma_deviance", "mean_tweedie_deviance", "mean_pinball_loss"),
        *("cross_val_score", "cross_validate"),
    )
    result_methods = ("predict", "predict_proba", "score")
    delegate_functions = ("r2_score",)

    def is_model(self, instance: Any) -> bool:
        return hasattr(instance, "predict")

    def preserve_arguments(self, instance: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        if getattr(instance, "copy_X", True) is False:
            return {name: copy.deepcopy(arguments.get(name)) for name in ("X", "y", "sample_weight")}
        return arguments

    def extract_fits(self, call: FitCall) -> list[ExtractedFit]:
        estimator = call.instance
        x = call.arguments.get("X")
        fits = [extract_fit(estimator, x)]
        row_count = len(fits[0].matrix)
        responses = np.asarray(call.arguments["y"]).reshape(row_count, -1)
        if hasattr(estimator, "classes_"):
            responses = responses == estimator.classes_[-1]
        fits += [extract_fit(estimator, x, index) for index in range(1, responses.shape[1])]
        weights = call.arguments.get("sample_weight")
        if weights is not None:
            weights = np.broadcast_to(np.asarray(weights, dtype=float), row_count)
        weights = apply_class_weight(estimator, responses[:, 0], weights)
        pipelines = [wrapper for wrapper in reversed(call.wrappers) if hasattr(wrapper, "steps")]
        transformers = [step for pipeline in pipelines for step in list_transformers(pipeline)]
        for response_index, fit in enumerate(fits):
            fit.response = responses[:, response_index].astype(float)
            fit.weights = weights
            # `score` returns this R², but averages it over the responses.
            if type(estimator).score is sys.modules["sklearn.base"].RegressorMixin.score:
                r2_score = sys.modules["sklearn.metrics"].r2_score
                fit.statistics["r2"] = r2_score(fit.response, fit.statistics["fitted"], sample_weight=weights)
            set_transformed_names(fit, transformers)
            for wrapper in call.wrappers:
                if hasattr(wrapper, "transformer_"):
                    undo_target_scaling(fit, wrapper.transformer_, response_index)
        return fits

    def extract_results(self, call: ResultCall) -> list[ExtractedResult]:
        from .results.sklearn import extract_results

        return extract_results(call)


ADAPTER = SklearnAdapter()


def extract_fit(estimator: Any, x: Any, response_index: int = 0) -> ExtractedFit:
    """Return the fit of `estimator` on the columns `x`, without the response and the weights, which it does not store.

    Raise UnsupportedModelError unless R's `lm` or `glm` fits its class of model.
    """
    if not hasattr(estimator, "coef_"):
        raise UnsupportedModelError(f"{type(estimator).__name__} does not predict by a linear function of its columns")
    family = extract_family(estimator)
    is_sparse = hasattr(x, "toarray")
    matrix = np.asarray(x.toarray() if is_sparse else x, dtype=float)
    names = [str(name) for name in getattr(x, "columns", [f"x{index}" for index in range(matrix.shape[1])])]
    predicted = estimator.predict_proba(x)[:, 1] if hasattr(estimator, "classes_") else estimator.predict(x)
    fitted = np.asarray(predicted, dtype=float).reshape(len(matrix), -1)[:, response_index]
    if getattr(estimator, "fit_intercept", True):
        names = ["Intercept", *names]
        matrix = np.column_stack([np.ones(len(matrix)), matrix])
    return ExtractedFit(
        library="sklearn",
        model_class="linear",
        names=names,
        matrix=matrix,
        response=None,
        statistics={
            "coefficients": extract_coefficients(estimator, response_index),
            "fitted": fitted,
            **(extract_convergence(estimator) if family else {}),
        },
        row_labels=getattr(x, "index", None) if hasattr(x, "columns") else None,
        family=family,
        metadata=extract_metadata(estimator, x),
    )


def extract_coefficients(estimator: Any, response_index: int = 0) -> Any:
    """Return the coefficients of one response of `estimator`, with the intercept first if it has one."""
    coefficients = np.atleast_2d(np.asarray(estimator.coef_, dtype=float))[response_index]
    if getattr(estimator, "fit_intercept", True):
        return np.append(np.atleast_1d(estimator.intercept_)[response_index], coefficients)
    return coefficients


def extract_convergence(estimator: Any) -> dict[str, float]:
    """Return the statistic `converged` of the iterative `estimator`, or no statistic if it is unknown."""
    if "LogisticRegressionCV" in list_class_names(estimator):  # `n_iter_` is that of the folds, not of the final fit
        return {}
    return {"converged": float(np.max(estimator.n_iter_) < estimator.max_iter)}


def extract_metadata(estimator: Any, x: Any) -> ExtractedMetadata:
    """Return the penalty and the solver tolerance of `estimator`, which was fitted on `x`."""
    penalty = _extract_penalty(estimator)
    class_names = set(list_class_names(estimator))
    is_direct = "LinearRegression" in class_names
    if class_names & {"Ridge", "RidgeCV"}:
        is_direct = getattr(estimator, "solver", "auto") in ("auto", "svd", "cholesky")
    tolerance = getattr(estimator, "tol", None) or 1e-6
    if penalty is None or (is_direct and not hasattr(x, "toarray")):  # a sparse `x` is solved iteratively
        tolerance = 0
    return ExtractedMetadata("sklearn", penalty, tolerance, has_string_columns(x))


def apply_class_weight(estimator: Any, response: Any, sample_weight: Any) -> Any:
    """Return `sample_weight` times the `class_weight` of each row. `response` is 1 for `classes_[1]`, otherwise 0."""
    class_weight = getattr(estimator, "class_weight", None)
    if not class_weight:
        return sample_weight
    class_index = (np.asarray(response) > 0.5).astype(int)
    weights = np.ones(len(class_index)) if sample_weight is None else sample_weight
    if class_weight == "balanced":
        return weights * weights.sum() / (2 * np.bincount(class_index, weights)[class_index])
    return weights * np.array([class_weight.get(label, 1) for label in estimator.classes_], dtype=float)[class_index]


def list_transformers(pipeline: Any) -> list[Any]:
    """Return the steps of `pipeline` before the last one, without those that are disabled."""
    return [step for _, step in pipeline.steps[:-1] if step is not None and not isinstance(step, str)]


def set_transformed_names(fit: ExtractedFit, transformers: list[Any]) -> None:
    """Name the columns of `fit` as the output of `transformers`, if each implements `get_feature_names_out`."""
    if not transformers:
        return
    names = None
    try:
        for transformer in transformers:
            names = transformer.get_feature_names_out(names)
    except (AttributeError, ValueError):
        return
    assert names is not None
    fit.names[len(fit.names) - len(names) :] = [str(name).rpartition("__")[2] for name in names]
    fit.metadata.has_names = hasattr(transformers[0], "feature_names_in_")


def transform_target(transformer: Any, values: Any, response_index: int = 0, inverse: bool = False) -> Any:
    """Return `values` of one response, mapped by the `transformer_` of a TransformedTargetRegressor."""
    columns = np.tile(np.reshape(values, (-1, 1)), getattr(transformer, "n_features_in_", 1))
    transformed = transformer.inverse_transform(columns) if inverse else transformer.transform(columns)
    return np.asarray(transformed, dtype=float).reshape(columns.shape)[:, response_index]


def find_affine_inverse(transformer: Any, response_index: int = 0) -> tuple[float, float] | None:
    """Return (shift, scale) if `transformer.inverse_transform(t)` is shift + scale * t, as for a scaler."""
    probes = np.array([0, 1024, -1024, 1, -1, 0.25, 3])
    try:
        with np.errstate(all="ignore"):
            values = transform_target(transformer, probes, response_index, inverse=True)
    except ValueError:  # a probe is outside its domain
        return None
    if not np.isfinite(values).all():
        return None
    shift = float(values[0])
    scale = float(values[1] - values[2]) / 2048
    is_affine = np.allclose(values, shift + scale * probes, rtol=1e-12, atol=1e-9 * abs(scale))
    return (shift, scale) if is_affine and scale else None


def rescale_coefficients(coefficients: Any, has_intercept: bool, shift: float, scale: float) -> Any:
    """Return the coefficients of shift + scale * y. A nonzero `shift` adds an intercept if there is none."""
    rescaled = scale * coefficients
    if has_intercept:
        rescaled[0] += shift
    return np.append(shift, rescaled) if shift and not has_intercept else rescaled


def undo_target_scaling(fit: ExtractedFit, transformer: Any, response_index: int = 0) -> None:
    """Convert `fit`, from inside a TransformedTargetRegressor, to the units of y if `transformer` is affine.

    With any other transformer, such as a logarithm, `fit` remains a model of the transformed response.
    """
    statistics = fit.statistics
    affine_inverse = find_affine_inverse(transformer, response_index)
    predicted = transform_target(transformer, statistics["fitted"], response_index, inverse=True)
    if affine_inverse is None or fit.family not in (None, ("gaussian", "identity")):
        round_trip = transform_target(transformer, predicted, response_index)
        tolerance = 1e-6 * np.abs(statistics["fitted"]).max()
        if not np.allclose(round_trip, statistics["fitted"], rtol=0, atol=tolerance):
            raise ValueError("TransformedTargetRegressor cannot be checked: inverse_func does not invert func")
        return
    shift, scale = affine_inverse
    has_intercept = fit.names[:1] == ["Intercept"]
    coefficients = rescale_coefficients(statistics["coefficients"], has_intercept, shift, scale)
    statistics.update(fitted=predicted, coefficients=coefficients)
    if shift and not has_intercept:
        fit.names = ["Intercept", *fit.names]
        fit.matrix = np.column_stack([np.ones(len(predicted)), fit.matrix])
    if fit.response is not None:
        fit.response = transform_target(transformer, fit.response, response_index, inverse=True)
    if fit.metadata.penalty:
        ridge, lasso, per_row = fit.metadata.penalty
        fit.metadata.penalty = (ridge, lasso * abs(scale), per_row)


def extract_family(estimator: Any) -> tuple[str, str] | None:
    """Return R's names for the family and the link of `estimator`, or None for least squares."""
    class_names = list_class_names(estimator)
    if "LogisticRegression" in class_names and len(estimator.classes_) == 2:
        return "binomial", "logit"
    if "PoissonRegressor" in class_names:
        return "poisson", "log"
    if "GammaRegressor" in class_names:
        return "Gamma", "log"
    if "TweedieRegressor" in class_names and estimator.power in _TWEEDIE_FAMILIES:
        default_link = "identity" if estimator.power == 0 else "log"
        return _TWEEDIE_FAMILIES[estimator.power], default_link if estimator.link == "auto" else estimator.link
    if hasattr(estimator, "classes_") or "TweedieRegressor" in class_names:
        raise UnsupportedModelError(f"this {class_names[0]} is not a model that R's lm or glm fits")
    return None


def _extract_penalty(estimator: Any) -> tuple[float, float, bool] | None:
    """Return (ridge, lasso, whether the deviance is averaged over the rows), or None if the objective is unknown."""
    class_names = set(list_class_names(estimator))
    if "LinearRegression" in class_names:
        return 0, 0, False
    l1_ratio = getattr(estimator, "l1_ratio_", getattr(estimator, "l1_ratio", 1))
    l1_ratio = 0.0 if l1_ratio is None or isinstance(l1_ratio, str) else float(np.ravel(l1_ratio)[0] or 0)
    if "LogisticRegression" in class_names:
        penalty_name = getattr(estimator, "penalty", "elasticnet")
        alpha = 0 if penalty_name in (None, "none") else _get_logistic_alpha(estimator)
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(penalty_name, l1_ratio)
        return alpha * (1 - l1_ratio), alpha * l1_ratio, False
    alpha = float(np.ravel(getattr(estimator, "alpha_", getattr(estimator, "alpha", 0)))[0])
    if class_names & {"Ridge", "RidgeCV"}:
        return alpha, 0, False
    if class_names & {"PoissonRegressor", "GammaRegressor", "TweedieRegressor"}:
        return alpha, 0, True
    if class_names & {"ElasticNet", "ElasticNetCV", "LassoCV", "LassoLars"}:
        return alpha * (1 - l1_ratio), alpha * l1_ratio, True
    return None


def _get_logistic_alpha(estimator: Any) -> float:
    """Return `alpha`, which is 1 / C. From scikit-learn 1.10, `C` is the string "deprecated" unless it was set."""
    if hasattr(estimator, "alpha_"):
        return float(np.ravel(estimator.alpha_)[0])
    inverse_alpha = estimator.C_ if hasattr(estimator, "C_") else getattr(estimator, "C", "deprecated")
    return float(estimator.alpha) if isinstance(inverse_alpha, str) else 1 / float(np.ravel(inverse_alpha)[0])
