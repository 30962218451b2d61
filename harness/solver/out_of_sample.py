"""Out-of-sample predictions, and the common definitions of their R²."""

import math
from collections.abc import Callable

import numpy as np

from harness.common.arrays import NA, Floats
from harness.common.linalg import compute_column_norms
from harness.solver.convention import Convention
from harness.solver.family import Family
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import NewData, RegressionData, compute_deviance_of_mean
from harness.solver.scoring import compute_squared_correlation


def _get_test_data(fit: RecomputedFit) -> NewData:
    assert fit.sample.post_estimation.test
    return fit.sample.post_estimation.test


def predict_complete_rows(rows: NewData, predict: Callable[[NewData], Floats]) -> Floats:
    """Return `predict(rows)`, of shape (m,) or (m, k), with NA for each row that has a missing predictor."""
    is_complete = rows.is_complete
    predicted = predict(
        NewData(
            rows.matrix[is_complete],
            None if rows.offset is None else rows.offset[is_complete],
            rows.response[is_complete],
        )
    )
    values = np.full((len(is_complete), *predicted.shape[1:]), NA)
    values[is_complete] = predicted
    return values


def predict_test_rows(fit: RecomputedFit, _: Convention) -> Floats:
    """Return the predictions of `fit` for the m test rows, of shape (m,), on the response scale."""
    return fit.sample.predict(fit.coefficients, _get_test_data(fit))


def make_limit_formula(sign: int, *, is_prediction_interval: bool) -> Callable[[RecomputedFit, Convention], Floats]:
    """Return the formula of the lower (`sign` −1) or upper (`sign` 1) limit of an interval at each test row.

    With `is_prediction_interval` the interval is for a new observation of weight 1, and otherwise for the mean.
    """

    def formula(fit: RecomputedFit, convention: Convention) -> Floats:
        covariance_factor = fit.compute_covariance_factor(convention, convention.joint_covariance)
        std_errors = compute_column_norms(covariance_factor @ _get_test_data(fit).matrix.T)
        if is_prediction_interval:
            std_errors = np.hypot(std_errors, fit.compute_sigma(convention))
        quantile = fit.compute_critical_value(convention._replace(covariance=convention.joint_covariance))
        return predict_test_rows(fit, convention) + sign * quantile * std_errors

    return formula


def cross_validate(sample: RegressionData, predict: Callable[[RegressionData, NewData], Floats]) -> Floats:
    """Return the out-of-fold predictions (n,) for `sample`, calling `predict(training, rows)` for each fold."""
    values = np.empty(len(sample.rows))
    for is_held_out, training, rows in sample.iterate_folds():
        values[is_held_out] = predict(training, rows)
    return values


def predict_out_of_fold(fit: RecomputedFit, _: Convention) -> Floats:
    """Return the out-of-fold predictions (n,), refitting each fold with the solver of `fit`."""

    def predict(training: RegressionData, rows: NewData) -> Floats:
        return training.predict(fit.refit(training), rows)

    return np.asarray(fit.get_or_compute("out_of_fold", lambda: cross_validate(fit.sample, predict)))


def compute_deviance_r2(
    family: Family, y: Floats, predicted: Floats, weights: Floats | None, baseline: Floats | float | None = None
) -> float:
    """Return 1 − D(`y`, `predicted`)/D(`y`, `baseline`), where D is the deviance; NaN if it is undefined.

    `baseline` defaults to the weighted mean of `y`. See Cameron and Windmeijer (1997).
    """
    if not len(y) or (weights is not None and not weights.any()):
        return math.nan
    max_mean = {"binomial": 1, "poisson": math.inf}.get(family.distribution)
    if max_mean and ((predicted < 0) | (predicted > max_mean)).any():  # outside the range of the mean
        return math.nan
    null_deviance = (
        compute_deviance_of_mean(family, y, weights)
        if baseline is None
        else family.compute_deviance(y, baseline, weights)
    )
    return 1 - family.compute_deviance(y, predicted, weights) / null_deviance if null_deviance else math.nan


def compute_test_r2(fit: RecomputedFit, convention: Convention) -> float:
    """Return the R² of the predictions for the complete test rows, as `convention.held_out` defines it."""
    sample = fit.sample
    test = _get_test_data(fit)
    is_scored = test.is_complete & ~np.isnan(test.response)
    y = test.response[is_scored]
    predicted = predict_test_rows(fit, convention)[is_scored]
    weights = None if test.weights is None else test.weights[is_scored]
    if convention.held_out == "correlation":
        return compute_squared_correlation(y, predicted, weights) if len(y) else math.nan
    training_mean = float(np.average(sample.response, weights=sample.weights))
    return compute_deviance_r2(
        sample.family, y, predicted, weights, training_mean if convention.held_out == "training-mean" else None
    )


def compute_cv_r2(fit: RecomputedFit, convention: Convention) -> float:
    """Return the R² of the out-of-fold predictions, as `convention.held_out` defines it."""
    sample = fit.sample
    assert sample.post_estimation.folds is not None
    predicted = predict_out_of_fold(fit, convention)
    return compute_pooled_r2(
        sample.family, sample.response, predicted, sample.weights, sample.post_estimation.folds, convention.held_out
    )


def compute_pooled_r2(
    family: Family, y: Floats, predicted: Floats, weights: Floats | None, folds: np.ndarray, definition: str
) -> float:
    """Return the cross-validated R² of `predicted` for `y`, given the fold index of each row in `folds`.

    `definition` is a value of `Convention.held_out`. All arrays have shape (n,).
    """
    w = np.ones(len(y)) if weights is None else weights
    match definition:
        case "correlation":
            return compute_squared_correlation(y, predicted, weights)
        case "training-mean":  # each row against the mean of the other folds
            training_means = (w @ y - np.bincount(folds, w * y)) / (w.sum() - np.bincount(folds, w))
            return compute_deviance_r2(family, y, predicted, weights, training_means[folds])
        case "mean-over-folds":
            fold_masks = (folds == fold for fold in np.unique(folds))
            return float(
                np.mean([compute_deviance_r2(family, y[rows], predicted[rows], w[rows]) for rows in fold_masks])
            )
    return compute_deviance_r2(family, y, predicted, weights)
