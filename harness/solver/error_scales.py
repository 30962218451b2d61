"""The scale against which the error of each kind of statistic is measured.

The thresholds in `ErrorScale.compute_material_error` are r2check's own choices: for example, 5% of σ, a quarter of
a standard error, or one unit of log-likelihood.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness.solver.convention import Convention
from harness.solver.recomputed_fit import RecomputedFit

# Residuals below this fraction of the response's standard deviation count as a perfect fit.
_PERFECT_FIT_RATIO = 1e-6


class ErrorScale(NamedTuple):
    """Two functions of the reference value of a statistic (a scalar or an array) and the reference fit."""

    compute_magnitude: Callable[[Any, RecomputedFit], Any]  # the magnitude that a relative tolerance multiplies
    compute_material_error: Callable[[Any, RecomputedFit], Any]  # the smallest error that could change a conclusion


def _compute_sqrt_tss(fit: RecomputedFit) -> float:
    sample = fit.sample
    return sample.response_norm if sample.family.is_linear else math.sqrt(sample.tss) or 1.0


def _compute_sd(fit: RecomputedFit) -> float:
    """Return the standard deviation of the response, in the units of σ."""
    return _compute_sqrt_tss(fit) / math.sqrt(fit.sample.n)


def _compute_response_sd(fit: RecomputedFit) -> float:
    """Return the weighted standard deviation of the response, in the units of the response."""
    sample = fit.sample
    return sample.response_norm / math.sqrt(sample.n if sample.weights is None else sample.weights.sum())


def _compute_floored_sigma(fit: RecomputedFit) -> float:
    return float(np.fmax(fit.compute_sigma(Convention()), _PERFECT_FIT_RATIO * _compute_sd(fit)))


def _compute_std_errors(fit: RecomputedFit) -> Any:
    return _compute_floored_sigma(fit) * fit.sensitivity


def _compute_outer_product(values: Any) -> Any:
    return np.outer(values, values).ravel()


def _make_residual_scale(null_value: Callable[[RecomputedFit], Any], power: int = 1) -> ErrorScale:
    """Return the scale of a statistic that is proportional to the residuals raised to `power`.

    `null_value(fit) ** power` is the value of the statistic for the null model.
    """
    return ErrorScale(
        lambda value, fit: np.fmax(abs(value), (1e-3 * null_value(fit)) ** power),
        lambda value, fit: 0.05 * np.fmax(abs(value), (_PERFECT_FIT_RATIO * null_value(fit)) ** power),
    )


def _compute_p_value_scale(value: Any, _: RecomputedFit) -> Any:
    """Return p × max(1, −log p) for the p-value `value`: exponentiation amplifies relative error by −log p."""
    p = np.maximum(value, 1e-290)
    return p * np.maximum(1, -np.log(p))


COUNT = ErrorScale(lambda *_: 0.0, lambda *_: 0.5)
PROPORTION = ErrorScale(lambda value, _: np.maximum(abs(value), 1), lambda value, _: 0.01 * np.maximum(abs(value), 1))
TEST_STATISTIC = ErrorScale(lambda value, _: np.maximum(abs(value), 1), lambda value, _: 0.25 + 0.05 * abs(value))
LIKELIHOOD = ErrorScale(lambda value, _: np.maximum(abs(value), 1), lambda *_: 1.0)
PROBABILITY = ErrorScale(_compute_p_value_scale, lambda value, fit: 0.2 * _compute_p_value_scale(value, fit))
SIGMA = _make_residual_scale(_compute_sd)
SUM_OF_SQUARES = _make_residual_scale(_compute_sqrt_tss, power=2)
VARIANCE = _make_residual_scale(_compute_sd, power=2)
STANDARD_ERROR = _make_residual_scale(lambda fit: _compute_sd(fit) * fit.sensitivity)
COEFFICIENT = ErrorScale(
    lambda value, fit: abs(value) + _compute_sqrt_tss(fit) * fit.sensitivity,
    lambda _, fit: 0.25 * _compute_std_errors(fit),
)
RESPONSE = ErrorScale(lambda _, fit: _compute_response_sd(fit), lambda _, fit: 0.05 * _compute_response_sd(fit))
# A prediction may lie far outside the data.
PREDICTION = ErrorScale(
    lambda value, fit: np.fmax(_compute_response_sd(fit), abs(value - fit.fitted.mean())),
    lambda value, fit: 0.05 * np.fmax(_compute_response_sd(fit), abs(value - fit.fitted.mean())),
)
# A sum of squares that is tested against σ².
EXPLAINED_SUM_OF_SQUARES = ErrorScale(
    lambda value, fit: abs(value) + _compute_sd(fit) ** 2,
    lambda value, fit: 0.05 * abs(value) + 0.25 * _compute_floored_sigma(fit) ** 2,
)
COVARIANCE = ErrorScale(
    lambda value, fit: (
        abs(value)
        + _compute_outer_product(np.fmax(_compute_floored_sigma(fit), 1e-3 * _compute_sd(fit)) * fit.sensitivity)
    ),
    lambda value, fit: 0.05 * (abs(value) + _compute_outer_product(_compute_std_errors(fit))),
)
