"""Proves a ridge or lasso penalty: at its minimum, X'Wr is ridge·β + lasso·sign(β) in every penalised column."""

from collections.abc import Iterator

import numpy as np

from harness.common.arrays import Floats
from harness.diagnosis.linear import fix_suggestions
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import FitMetadata, Penalty
from harness.solver.family import LEAST_SQUARES, Family
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

# The proportion of the distance from least squares that a penalty may leave unexplained, by type of solver.
_DIRECT_TOLERANCE = 1e-5
_ITERATIVE_TOLERANCE = 0.05


def compute_gradient(fit: RecomputedFit) -> Floats:
    """Return the gradient of the log-likelihood at `fit`, for a dispersion of 1."""
    sample, family = fit.sample, fit.sample.family
    scores = fit.residuals * (1 if sample.weights is None else sample.weights)
    if not family.is_linear:
        mu = family.invert_link(family.apply_link(fit.fitted))
        scores = scores * family.compute_mean_derivative(family.apply_link(mu)) / family.compute_variance(mu)
    return np.asarray(sample.matrix.T @ scores)


def meets_stopping_rule(sample: RegressionData, gradient: Floats, tolerance: float) -> bool:
    """Return True if no element of `gradient`, per row of `sample`, exceeds twice `tolerance`.

    This is the stopping rule of scikit-learn's L-BFGS and statsmodels' BFGS.
    """
    total_weight = len(sample.rows) if sample.weights is None else sample.weights.sum()
    return bool(np.abs(gradient).max(initial=0) <= 2 * tolerance * total_weight)


def diagnose_penalty(candidate: RecomputedFit, coefficients: Floats | None, metadata: FitMetadata) -> Finding | None:
    """Return a `penalty` finding if `candidate` minimises a ridge or lasso objective; otherwise None.

    The penalty is that of `metadata`, or is estimated if none is declared. If `coefficients` is None, those of a linear
    model are recovered from the fitted values.
    """
    sample = candidate.sample
    weights = sample.weights_or_ones
    inverse_factor = sample.solution.inverse_factor
    if coefficients is None and not sample.family.is_linear:
        return None
    if coefficients is None:  # only the fitted values are known
        coefficients = inverse_factor @ (
            inverse_factor.T @ (sample.matrix.T @ (weights * (sample.response_less_offset - candidate.residuals)))
        )
        if (
            sample.compute_norm(sample.predict(coefficients) - candidate.fitted)
            > _DIRECT_TOLERANCE * sample.response_norm
        ):
            return None
    coefficients = np.nan_to_num(coefficients)
    gradient = compute_gradient(candidate)

    tolerance = _ITERATIVE_TOLERANCE if metadata.solver_tolerance else _DIRECT_TOLERANCE
    for penalised in (sample.is_varying, np.ones_like(sample.is_varying)):
        penalties = (
            list(_estimate_penalties(gradient, coefficients, penalised))
            if metadata.penalty is None
            else [metadata.penalty]
        )
        for penalty in penalties:
            ridge, lasso = np.multiply(penalty[:2], _sum_row_weights(sample) if penalty.per_row else 1)
            # The lasso subgradient at a zero coefficient is any value in [−lasso, lasso].
            subgradient = np.where(coefficients == 0, np.clip(gradient, -lasso, lasso), lasso * np.sign(coefficients))
            residual_gradient = gradient - penalised * (ridge * coefficients + subgradient)
            is_minimum = np.linalg.norm(inverse_factor.T @ residual_gradient) <= tolerance * np.linalg.norm(
                inverse_factor.T @ gradient
            )
            if not sample.family.is_linear:
                is_minimum |= meets_stopping_rule(sample, residual_gradient, metadata.solver_tolerance)
            if is_minimum and (penalty.ridge or penalty.lasso):
                return build_penalty_finding(penalty, metadata, sample.family)
    return None


def _sum_row_weights(sample: RegressionData) -> float:
    """Return scikit-learn's total `sample_weight` for `sample`.

    It fits a Poisson offset only as the weight of a rate.
    """
    is_rate = sample.offset is not None and not sample.family.is_linear
    return float(sample.weights_or_ones @ np.exp(sample.add_offset(0 * sample.response) * is_rate))


def is_penalty_inert(candidate: RecomputedFit, coefficients: Floats | None, metadata: FitMetadata) -> bool:
    """Return True if the penalty in `metadata` explains almost none of the gradient at `candidate`."""
    if coefficients is None or metadata.penalty is None:
        return False
    sample, penalty, coefficients = candidate.sample, metadata.penalty, np.nan_to_num(coefficients)
    penalty_gradient = penalty.ridge * np.abs(coefficients) + penalty.lasso
    penalty_gradient = penalty_gradient * (_sum_row_weights(sample) if penalty.per_row else 1)
    inverse_factor = sample.solution.inverse_factor
    return bool(
        np.linalg.norm(np.abs(inverse_factor.T) @ penalty_gradient)
        <= _ITERATIVE_TOLERANCE * np.linalg.norm(inverse_factor.T @ compute_gradient(candidate))
    )


def _estimate_penalties(gradient: Floats, coefficients: Floats, penalised: np.ndarray) -> Iterator[Penalty]:
    """Yield the ridge and the lasso penalty that best explain `gradient` in the `penalised` columns."""
    active = penalised & (coefficients != 0)
    for kind, direction in (("ridge", coefficients[active]), ("lasso", np.sign(coefficients[active]))):
        strength = float(gradient[active] @ direction / (direction @ direction)) if active.any() else 0
        # Some strength explains any single shrunken slope, so it must then have one significant digit.
        if strength > 0 and (active.sum() > 1 or np.isclose(strength, float(f"{strength:.1g}"), rtol=1e-8, atol=0)):
            yield Penalty(ridge=strength) if kind == "ridge" else Penalty(lasso=strength)


def build_penalty_finding(penalty: Penalty, metadata: FitMetadata, family: Family = LEAST_SQUARES) -> Finding:
    """Return the finding for `penalty`, with the suggested fix for `family` and the interface in `metadata`."""
    return Finding(
        FindingCode.PENALTY,
        "penalty",
        {"ridge": float(penalty.ridge), "lasso": float(penalty.lasso)},
        suggested_fix=fix_suggestions.suggest_penalty_fix(family, metadata),
    )


def fit_ridge(sample: RegressionData, strength: float) -> RecomputedFit:
    """Return the ridge fit of `sample` with penalty `strength`. The intercept is not penalised."""
    solution, p = sample.solution, len(sample.names)
    penalty_rows = np.sqrt(strength) * np.eye(p)[sample.intercept :]
    target = np.append(solution.r_factor[:, -1], np.zeros(len(penalty_rows)))
    coefficients = np.linalg.lstsq(np.vstack([solution.r_factor[:, :p], penalty_rows]), target)[0].astype(float)
    return RecomputedFit(sample, coefficients, sample.predict(coefficients), solution.rank, solution.inverse_factor)
