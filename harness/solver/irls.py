"""Iteratively reweighted least squares (McCullagh and Nelder 1989, section 2.5), with a QR at each step."""

from dataclasses import dataclass, replace

import numpy as np

from harness.common.arrays import NA, Floats, Mask
from harness.common.errors import InputError
from harness.solver.family import Family
from harness.solver.least_squares import Solution, solve_least_squares

_GLM_ALIASING_TOLERANCE = 1e-11  # the QR tolerance of R's glm.fit: min(1e-7, epsilon / 1000)
R_DEVIANCE_TOLERANCE = 1e-8  # glm.control()$epsilon, a relative change in deviance
_R_MAX_ITERATIONS = 25  # glm.control()$maxit
STALLED_DEVIANCE_RATIO = 1.01  # a fit with this multiple of the minimum deviance is not the maximum
# r2check's own limits, which let the iteration continue to rounding error.
_DEFAULT_TOLERANCE = 1e-13
_MAX_ITERATIONS = 100
_MAX_HALVINGS = 30
# Once the deviance has converged, a linear predictor that still changes this much per iteration is diverging.
_DIVERGENT_ETA_CHANGE = 1e-3
_NEGLIGIBLE_DEVIANCE_CHANGE = 1e-9


@dataclass(frozen=True, eq=False)
class GlmSolver:
    """A GLM to fit. `matrix` is (n, p); `response`, the prior `weights` and `offset` are (n,)."""

    matrix: Floats
    response: Floats
    weights: Floats | None
    offset: Floats | float
    family: Family

    def compute_deviance(self, eta: Floats) -> float:
        """Return the deviance at the linear predictor `eta`, or NaN if `eta` is invalid for the family."""
        mu = self.family.invert_link(eta)
        is_valid = self.family.is_valid_mean(mu) and (self.family.link != "sqrt" or eta.min() > 0)
        return self.family.compute_deviance(self.response, mu, self.weights) if is_valid else np.nan

    def take_step(self, eta: Floats) -> Solution:
        """Return the weighted least-squares fit of the working response at the linear predictor `eta`."""
        mu = self.family.invert_link(eta)
        derivative = self.family.compute_mean_derivative(eta)
        weights = derivative**2 / self.family.compute_variance(mu) * (1 if self.weights is None else self.weights)
        return solve_least_squares(
            self.matrix,
            eta - self.offset + (self.response - mu) / derivative,
            weights,
            aliasing_tolerance=_GLM_ALIASING_TOLERANCE,
        )

    def find_maximum(self) -> Solution:
        """Return the maximum-likelihood solution, iterating as R does but to rounding error.

        If that ends above the deviance of an earlier iteration, refit with step halving (Marschner 2011).
        """
        solution = self.run_irls()
        return self.run_irls(require_descent=True) if solution.has_overshot else solution

    def run_irls(
        self, tolerance: float = _DEFAULT_TOLERANCE, initial_mu: Floats | None = None, *, require_descent: bool = False
    ) -> Solution:
        """Return the solution once the relative change in deviance is below `tolerance`.

        `initial_mu` (n,) defaults to R's `mustart`. With `require_descent`, a step that increases the deviance is
        halved.
        """
        with np.errstate(all="ignore"):
            eta = self.family.apply_link(
                self.family.compute_initial_mean(self.response, self.weights) if initial_mu is None else initial_mu
            )
            if not np.isfinite(eta).all():
                raise InputError(f"the link of {self.family} cannot take the response as starting values")
            deviance = self.compute_deviance(eta)
            coefficients = None
            solution = self.take_step(eta)
            min_deviance = np.inf
            exceeds_r_iterations = True
            for step in range(_MAX_ITERATIONS):
                latest = self.take_step(eta) if step else solution
                if latest.rank != solution.rank:
                    break  # the working weights vary so much that a column is numerically aliased
                solution = latest
                previous = coefficients
                coefficients, new_eta, new_deviance = self._halve_until_valid(
                    previous, solution, min_deviance if require_descent else np.inf
                )
                deviance_change = abs(new_deviance - deviance)
                eta_change = self._compute_max_change(new_eta - eta)
                relative_change = deviance_change / (new_deviance + 0.1)  # the criterion in ?glm.control
                eta = new_eta
                deviance = new_deviance
                min_deviance = min(min_deviance, deviance)
                exceeds_r_iterations = exceeds_r_iterations and (
                    relative_change >= R_DEVIANCE_TOLERANCE or step >= _R_MAX_ITERATIONS
                )
                # Further divergent steps would reach the clipping bounds of the link, and be rounding noise.
                is_diverging = (
                    self._can_separate
                    and deviance_change < _NEGLIGIBLE_DEVIANCE_CHANGE
                    and eta_change > 10 * _DIVERGENT_ETA_CHANGE
                )
                if previous is not None and (relative_change < tolerance or is_diverging):
                    break
        assert coefficients is not None
        coefficients = np.where(np.isnan(solution.coefficients), NA, coefficients)
        overshot = deviance > STALLED_DEVIANCE_RATIO * min_deviance + R_DEVIANCE_TOLERANCE
        solution = replace(
            solution,
            coefficients=coefficients,
            has_overshot=overshot,
            exceeds_r_iterations=exceeds_r_iterations or require_descent,
        )
        if previous is None or relative_change >= max(tolerance, R_DEVIANCE_TOLERANCE):
            return replace(solution, converged=False)
        return replace(
            solution,
            infinite_coefficient_mask=self._find_infinite_coefficients(
                np.nan_to_num(coefficients) - previous, eta_change
            ),
        )

    @property
    def _can_separate(self) -> bool:
        return self.family.distribution in ("binomial", "poisson")

    def _compute_max_change(self, changes: Floats) -> float:
        """Return the largest absolute value of `changes` (n,) among the rows of positive weight."""
        return float(np.abs(changes if self.weights is None else changes[self.weights > 0]).max())

    def _halve_until_valid(
        self, previous: Floats | None, solution: Solution, max_deviance: float
    ) -> tuple[Floats, Floats, float]:
        """Return the coefficients, linear predictor and deviance after the step from `previous` to `solution`.

        The step is halved until the mean is valid for the family and the deviance is at most `max_deviance`.
        """
        coefficients = np.nan_to_num(solution.coefficients)
        for halvings in range(_MAX_HALVINGS + 1):
            eta = self.matrix @ coefficients + self.offset
            if np.isfinite(deviance := self.compute_deviance(eta)) and deviance <= max_deviance:
                return coefficients, eta, deviance
            if previous is None:
                break
            coefficients = (coefficients + previous) / 2 if halvings < _MAX_HALVINGS - 1 else previous
        raise InputError(
            f"IRLS found no coefficients whose fitted values are valid for {self.family}", hint="try another link"
        )

    def _find_infinite_coefficients(self, step: Floats, eta_change: float) -> Mask | None:
        """Return the mask (p,) of the coefficients that diverge under separation, or None without separation.

        `step` is the last change in the coefficients, and `eta_change` the largest change that it made in the linear
        predictor.
        """
        if not self._can_separate or eta_change < _DIVERGENT_ETA_CHANGE:
            return None
        return np.asarray(np.abs(step) * np.abs(self.matrix).max(axis=0) > 1e-4 * eta_change)
