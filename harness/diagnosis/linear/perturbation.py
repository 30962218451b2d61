"""Refits a sample with perturbations to measure its rounding error. Every function uses a fixed seed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import scipy

from harness.common.arrays import Floats
from harness.common.linalg import EPS, compute_column_norms
from harness.solver.irls import R_DEVIANCE_TOLERANCE
from harness.solver.least_squares import Solution, solve_least_squares
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

# A solver takes a weighted matrix and response, and returns the coefficients and a factor F with FF' = (X'X)⁻¹.
Solver = Callable[[Floats, Floats], tuple[Floats, Floats]]
_REFIT_COUNT = 16
_REDUCED_REFIT_COUNT = 4
_LARGE_SAMPLE_COST = 2e7  # rows × columns², above which the reduced refit count applies
_LAST_STEP_CACHE = WeakKeyDictionary[Solution, list[tuple[int, Solution]]]()


def count_refits(estimate: RecomputedFit) -> int:
    """Return the number of refits to make of `estimate`, which is lower for a large design."""
    row_count, column_count = estimate.sample.matrix.shape
    return _REDUCED_REFIT_COUNT if row_count * column_count**2 > _LARGE_SAMPLE_COST else _REFIT_COUNT


def _get_kept_columns(estimate: RecomputedFit) -> np.ndarray:
    return np.flatnonzero(~np.isnan(estimate.coefficients))


def _build_refit(
    baseline: RecomputedFit, columns: np.ndarray, coefficients: Floats, inverse_factor: Floats, rounds_like_r: bool
) -> RecomputedFit:
    """Return a fit of the sample of `baseline` from the `coefficients` and `inverse_factor` of its `columns`."""
    all_coefficients, full_inverse_factor = (
        np.full(len(baseline.coefficients), np.nan),
        np.zeros((len(baseline.coefficients), len(inverse_factor))),
    )
    all_coefficients[columns], full_inverse_factor[columns, : inverse_factor.shape[1]] = coefficients, inverse_factor
    fitted = baseline.sample.predict(all_coefficients)
    return RecomputedFit(baseline.sample, all_coefficients, fitted, baseline.rank, full_inverse_factor, rounds_like_r)


def refit_with_perturbations(baseline: RecomputedFit) -> list[RecomputedFit]:
    """Refit `baseline` by Householder QR with permuted, rescaled rows and columns, to estimate rounding error.

    Rescaling rounds every value again, so the errors of the refits are independent. The refits cycle through four
    variants: residuals from the fitted values; from the QR; from the QR with R's form of the TSS; and an SVD.
    """
    sample = baseline.sample
    rng = np.random.default_rng(0)
    refits = []
    for trial in range(count_refits(baseline)):
        variant = ("fitted", "qr", "r", "svd")[trial % 4]
        rows, columns = rng.permutation(len(sample.response)), _get_kept_columns(baseline)
        if trial % 8 >= 3:
            columns = rng.permutation(columns)
        scales, y_scale = rng.uniform(1, 2, len(columns)), rng.uniform(1, 2)
        weights = None if sample.weights is None else sample.weights[rows]
        matrix = sample.matrix[np.ix_(rows, columns)] * scales
        target = sample.response_less_offset[rows] * y_scale
        # The built-in QR sums in blocks, so add the rounding error of sequential summation.
        target += (np.cumsum(target)[-1] - target.sum()) / len(target)
        solution = solve_least_squares(matrix, target, weights, aliasing_tolerance=0)
        coefficients, inverse_factor = solution.coefficients, solution.inverse_factor
        if variant == "svd" and len(columns):
            coefficients, inverse_factor = solve_unscaled_svd(
                solution.r_factor[:, :-2] / solution.column_norms, solution.r_factor[:, -1]
            )
            scales = scales / solution.column_norms
        estimate = _build_refit(
            baseline, columns, coefficients * scales / y_scale, inverse_factor * scales[:, None], variant == "r"
        )
        if variant in ("qr", "r") and estimate.deviance:
            residual_norm = float(compute_column_norms(solution.rotated_r_factor[solution.rank :, -1])) / y_scale
            estimate = replace(estimate, residual_scale=residual_norm / np.sqrt(estimate.deviance))
        refits.append(replace(estimate, refit=partial(_solve_perturbed, trial)))
    return refits


def _solve_perturbed(seed: int, sample: RegressionData) -> Floats:
    """Return the coefficients of `sample` from a numerically stable solver, perturbed according to `seed`."""
    rng = np.random.default_rng(seed)
    if not sample.family.is_linear:
        return sample.glm_solver.run_irls(R_DEVIANCE_TOLERANCE * rng.uniform(1, 10)).coefficients
    scales = rng.uniform(1, 2, len(sample.names))
    permuted = sample.select_rows(rng.permutation(len(sample.rows)))
    return (
        solve_least_squares(permuted.matrix * scales, permuted.response_less_offset, permuted.weights).coefficients
        * scales
    )


def _solve_with_solver(solver: Solver, sample: RegressionData) -> Floats:
    """Return the coefficients of the linear `sample` from `solver`, or the built-in ones if it finds it singular."""
    solution, coefficients = sample.solution, sample.solution.coefficients.copy()
    with suppress(np.linalg.LinAlgError):
        coefficients[solution.kept_columns] = solver(
            solution.r_factor[:, solution.kept_columns], solution.r_factor[:, -1]
        )[0]
    return coefficients


def refit_within_r_tolerance(baseline: RecomputedFit) -> list[RecomputedFit]:
    """Return refits of the glm `baseline`, each one IRLS step from as far away as R's stopping rule allows.

    That rule, not rounding, limits the accuracy of a glm: R's standard errors use the weights before its last step.
    """
    return [
        replace(
            estimate_from_irls_step(solution, baseline),
            rounds_like_r=bool(trial % 2),
            refit=partial(_solve_perturbed, trial),
        )
        for trial, solution in take_last_irls_steps(baseline)
    ]


def take_last_irls_steps(baseline: RecomputedFit) -> list[tuple[int, Solution]]:
    """Return the trial index and the solution of each perturbed last IRLS step around `baseline`.

    Steps around the built-in solution are cached, so they can be computed while R is still running.
    """
    builtin_solution = baseline.sample.solution
    if baseline.inverse_factor is not builtin_solution.inverse_factor:
        return list(_generate_last_steps(baseline))
    if builtin_solution not in _LAST_STEP_CACHE:
        _LAST_STEP_CACHE[builtin_solution] = list(_generate_last_steps(baseline))
    return _LAST_STEP_CACHE[builtin_solution]


def _generate_last_steps(baseline: RecomputedFit) -> Iterator[tuple[int, Solution]]:
    sample = baseline.sample
    rng = np.random.default_rng(0)
    coefficients = np.nan_to_num(baseline.coefficients)
    max_step_norm = np.sqrt(
        R_DEVIANCE_TOLERANCE * (baseline.deviance + 0.1)
    )  # the deviance grows as the square of this norm
    for trial in range(count_refits(baseline) if baseline.rank else 0):
        if sample.solution.infinite_coefficient_mask is not None:
            solution = sample.glm_solver.run_irls(R_DEVIANCE_TOLERANCE * 10 ** rng.uniform(-2, 1))
        else:
            # IRLS approaches from coefficients that are too small, so its last step is mostly parallel to them.
            radial_direction = np.linalg.lstsq(baseline.inverse_factor, coefficients)[0] * (-1) ** trial
            direction = radial_direction if trial < 2 and radial_direction.any() else rng.normal(size=baseline.rank)
            start = coefficients + max_step_norm * baseline.inverse_factor @ direction / np.linalg.norm(direction)
            if np.isnan(sample.glm_solver.compute_deviance(eta := sample.add_offset(sample.matrix @ start))):
                continue
            solution = sample.glm_solver.take_step(eta)
        if solution.rank == baseline.rank:
            yield trial, solution


def estimate_from_irls_step(solution: Solution, baseline: RecomputedFit) -> RecomputedFit:
    """Return the glm fit `baseline` as it would be if `solution` had been its last IRLS step."""
    coefficients, fitted = solution.coefficients, baseline.sample.predict(solution.coefficients)
    return replace(
        baseline,
        coefficients=coefficients,
        fitted=fitted,
        inverse_factor=solution.inverse_factor,
        working_weights=solution.weights,
    )


def perturb_rounding(baseline: RecomputedFit) -> list[RecomputedFit]:
    """Return copies of `baseline` with the same coefficients, and fitted values and response rounded differently."""
    sample = baseline.sample
    rng = np.random.default_rng(0)
    magnitudes = np.abs(sample.matrix) @ np.abs(np.nan_to_num(baseline.coefficients)) + np.abs(sample.response)
    if not sample.family.is_linear:
        return [
            replace(baseline, fitted=baseline.fitted * (1 - EPS * rng.random(len(magnitudes))))
            for _ in range(_REDUCED_REFIT_COUNT)
        ]
    refits = []
    for trial in range(count_refits(baseline)):
        # The first error is common to all rows, as that of a mean is.
        fitted_error, response_error = EPS * rng.normal(size=(2, len(magnitudes) if trial else 1))
        rounded = replace(sample, response=sample.response * (1 + response_error)) if trial % 2 else sample
        fitted = baseline.fitted + magnitudes * fitted_error
        sum_error = EPS * rng.normal()
        refits.append(replace(baseline, sample=rounded, fitted=fitted, residual_scale=1 + 2 * sum_error))
    return refits


def solve_normal_equations(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients of `y` on `x`, and the inverse factor, by inverting X'X."""
    inverse = np.linalg.inv(x.T @ x)
    scales = np.sqrt(np.abs(inverse.diagonal()))
    eigenvalues, eigenvectors = np.linalg.eigh((inverse + inverse.T) / 2 / np.outer(scales, scales))
    return inverse @ (x.T @ y), scales[:, None] * eigenvectors * np.sqrt(np.abs(eigenvalues))


def solve_unscaled_svd(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients of `y` on `x`, and the inverse factor, by an SVD without column scaling."""
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    return (vt.T / s @ u.T) @ y, vt.T / s


def solve_in_float32(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients of `y` on `x`, and the inverse factor, by a QR in single precision."""
    q, r = np.linalg.qr(x.astype(np.float32))
    inverse_factor = scipy.linalg.solve_triangular(r, np.eye(len(r), dtype=np.float32), check_finite=False)
    return (inverse_factor @ (q.T @ y.astype(np.float32))).astype(float), inverse_factor.astype(float)


UNSTABLE_SOLVERS: dict[str, Solver] = {
    "normal-equations": solve_normal_equations,
    "unscaled-svd": solve_unscaled_svd,
}


def generate_rotations(r_factor: Floats, baseline: RecomputedFit) -> Iterator[Floats]:
    """Yield a random rotation of `r_factor` for each refit of `baseline`.

    Each is a small matrix with the same column norms and angles, and different rounding errors.
    """
    rng = np.random.default_rng(0)
    # An SVD uses another algorithm on a matrix that is not tall, so a small sample keeps its row count.
    row_count = min(len(baseline.fitted), 2 * len(r_factor))
    for _ in range(count_refits(baseline)):
        yield np.linalg.qr(rng.normal(size=(row_count, len(r_factor[:row_count]))))[0] @ r_factor[:row_count]


def refit_with_solver(solver: Solver, baseline: RecomputedFit) -> list[RecomputedFit]:
    """Return refits by `solver` on the columns that `baseline` keeps.

    They use rotations of the R factor, so the cost does not grow with the row count.
    """
    columns = _get_kept_columns(baseline)
    refits = []
    for trial, rotated in enumerate(generate_rotations(baseline.sample.solution.r_factor, baseline)):
        try:
            coefficients, inverse_factor = solver(rotated[:, columns], rotated[:, -1])
        except np.linalg.LinAlgError:  # singular for this solver in this rotation
            continue
        estimate = _build_refit(baseline, columns, coefficients, inverse_factor, rounds_like_r=bool(trial % 2))
        refits.append(replace(estimate, refit=partial(_solve_with_solver, solver)))
    return refits
