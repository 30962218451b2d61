"""The bounds of the verdict rule: how far a difference with a proved cause may move each value and still pass."""

from typing import Any

import numpy as np

from harness.common.arrays import Floats
from harness.common.linalg import EPS, compute_column_norms
from harness.solver import error_scales, likelihood
from harness.solver.convention import Convention
from harness.solver.linear_statistics import LinearStatistic
from harness.solver.recomputed_fit import RecomputedFit

# docs/referee.md states these three, under "The verdict".
MAX_STANDARD_ERRORS = 0.1  # for an estimate
MAX_LOG_LIKELIHOOD = 0.1
MAX_RELATIVE = 0.01  # for any other value
P_VALUE_UNDERFLOW = 4 * EPS  # 1 − cdf cannot resolve a two-sided p-value below this


def is_negligible_fit(fitted: Floats, expected: RecomputedFit, std_errors: Floats | None = None) -> bool:
    """Return True if `fitted` moves no estimate, log-likelihood or fitted value of `expected` beyond its bound.

    The estimates are those that `fitted` implies for the columns of `expected`, so the result does not depend on the
    coding that produced `fitted`. Their standard errors are the classical ones, or `std_errors` where those are less.
    """
    sample, family = expected.sample, expected.sample.family
    dispersion = _get_dispersion(expected)
    deviance_change = abs(family.compute_deviance(sample.response, fitted, sample.weights) - expected.deviance)
    if not deviance_change <= 2 * MAX_LOG_LIKELIHOOD * _get_likelihood_dispersion(expected):
        return False

    weights = sample.weights if family.is_linear else expected.working_weights
    predictor = _compute_linear_predictor(fitted, expected)
    predictor_change = predictor - _compute_linear_predictor(expected.fitted, expected)
    if weights is not None:
        predictor_change = predictor_change * weights
    coefficient_change = expected.inverse_factor @ (expected.inverse_factor.T @ (sample.matrix.T @ predictor_change))
    coefficient_std_errors = np.sqrt(dispersion) * expected.sensitivity
    if std_errors is not None:
        coefficient_std_errors = np.fmin(coefficient_std_errors, std_errors)
    if not (np.abs(coefficient_change) <= MAX_STANDARD_ERRORS * coefficient_std_errors).all():
        return False

    # A bound relative to the value alone is too loose for a response far from 0, and is 0 at 0.
    magnitudes = np.minimum(np.abs(expected.fitted), sample.response.std())
    magnitudes = np.maximum(magnitudes, _compute_fitted_std_errors(expected))
    return bool((np.abs(fitted - expected.fitted) <= MAX_RELATIVE * magnitudes).all())


def compute_bound(statistic: LinearStatistic, value: Any, expected: RecomputedFit) -> Any:
    """Return the greatest negligible change in `value`, which is R's value of `statistic` for the fit `expected`."""
    if statistic.scale is error_scales.LIKELIHOOD:  # AIC and BIC contain twice the log-likelihood
        return MAX_LOG_LIKELIHOOD * (1 if statistic.name == "log_lik" else 2)
    if statistic.name in ("predictions.fit", "out_of_fold"):
        return MAX_RELATIVE * np.maximum(np.abs(value), _compute_fitted_std_errors(expected).min())
    return MAX_RELATIVE * np.abs(value)


def _is_separated(estimate: RecomputedFit) -> bool:
    return estimate.sample.solution.infinite_coefficient_mask is not None


def _get_dispersion(estimate: RecomputedFit) -> float:
    """Return the dispersion of `estimate`; at least 1 under separation, where a quasi family's tends to 0."""
    dispersion = estimate.compute_dispersion(Convention())
    return max(dispersion, 1.0) if _is_separated(estimate) else dispersion


def _get_likelihood_dispersion(estimate: RecomputedFit) -> float:
    """Return the divisor that turns a change in the deviance of `estimate` into twice that in its log-likelihood."""
    family = estimate.sample.family
    if family.distribution in ("binomial", "poisson"):
        return _get_dispersion(estimate)
    return estimate.deviance / likelihood.count_observations(estimate.sample, Convention())


def _compute_linear_predictor(fitted: Floats, estimate: RecomputedFit) -> Floats:
    """Return the link of `fitted`, with a mean of exactly 0 or 1 moved inside the range of the family of `estimate`."""
    family = estimate.sample.family
    if family.distribution in ("binomial", "poisson"):
        fitted = np.clip(fitted, EPS, 1 - EPS if family.distribution == "binomial" else np.inf)
    return family.apply_link(fitted)


def _compute_fitted_std_errors(estimate: RecomputedFit) -> Floats:
    """Return the standard error of each fitted value of `estimate`: the scale for a value near 0.

    Under separation it tends to 0 with the fitted value, so the standard deviation of the response is used instead.
    """
    sample, family = estimate.sample, estimate.sample.family
    if _is_separated(estimate):
        return np.full(len(sample.response), sample.response.std())
    link_std_errors = np.sqrt(_get_dispersion(estimate)) * compute_column_norms(
        (sample.matrix @ estimate.inverse_factor).T
    )
    return np.asarray(np.abs(family.compute_mean_derivative(family.apply_link(estimate.fitted))) * link_std_errors)
