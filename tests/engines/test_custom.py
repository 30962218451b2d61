"""A user's function as an engine."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import harness


def solve_least_squares(x, y):
    return np.linalg.lstsq(x, y)[0]


def fit_with_labels(x, y, weights, columns):
    return pd.Series(solve_least_squares(x, y), columns)[::-1]


def fit_with_wrong_labels(x, y, weights, *, columns):
    return pd.Series(solve_least_squares(x, y), columns[::-1])


def fit_without_coefficients(x, y, weights):
    return {"fitted": x @ solve_least_squares(x, y)}


def fit_with_intercept_keyword(x, y, weights, intercept):
    beta = solve_least_squares(x, y)
    return {"coefficients": beta, "r2": 1 - np.sum((y - x @ beta) ** 2) / np.sum((y - intercept * y.mean()) ** 2)}


def raise_value_error(x, y, weights):
    raise ValueError("planted error")


@pytest.mark.parametrize(
    "formula", ["y ~ x + site + offset(baseline)", "y ~ 0 + x + sd"], ids=["offset", "no-intercept"]
)
@pytest.mark.parametrize(
    "function",
    [fit_with_labels, fit_without_coefficients, fit_with_intercept_keyword, fit_with_wrong_labels, raise_value_error],
)
def test_correct_function_passes_and_incorrect_function_fails(trial_csv, formula, function):
    result = harness.compare(trial_csv, formula, engines=[function])
    is_wrong = function in (fit_with_wrong_labels, raise_value_error)
    assert (result.fails(), result.fails("difference")) == (is_wrong, is_wrong)


def test_fitted_model_as_engine_raises_with_hint(trial_csv):
    fit = sm.OLS([1.0, 2, 4], np.ones(3)).fit()
    for engines in (["r", fit], fit):
        with pytest.raises(harness.R2CheckError, match="yours="):
            harness.compare(trial_csv, "y ~ x", engines=engines)
