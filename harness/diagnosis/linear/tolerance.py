"""Measures, by refitting, how far a statistic may differ from R's. docs/referee.md describes the method."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from harness.common.linalg import EPS
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.diagnosis.linear import perturbation
from harness.solver import error_scales
from harness.solver.convention import Convention
from harness.solver.linear_statistics import LinearStatistic
from harness.solver.recomputed_fit import RecomputedFit

BASE_TOLERANCE = 1e-9  # statistics within this relative difference are equal on any sample
# The tolerance is this multiple of the largest deviation of a refit. R and the candidate both have rounding error, and
# other stable solvers have more than Householder QR.
# tests/diagnosis/test_planted_errors.py tests the factor on them.
MARGIN = 10
# An unstable solver is measured on the small R factor, which hides the growth of its error with the row count.
UNSTABLE_MARGIN = 100
# A statistic is noise unless its material error is at least this multiple of the largest deviation of a refit.
_MIN_SIGNAL_TO_NOISE = 5


def is_within_distance(tolerance: Any, value: Any, expected: Any) -> Any:
    """Return the mask of where `value` is within `tolerance` of `expected`. Infinity and NaN match themselves."""
    is_nan = (value != value) & (expected != expected)
    return np.asarray((abs(value - expected) <= tolerance) | (value == expected) | is_nan)


def is_all_true(mask: Any) -> bool:
    """Return `np.all(mask)` without its call overhead, which dominates the comparison of a small model."""
    return np.count_nonzero(mask) == mask.size if isinstance(mask, np.ndarray) else bool(mask)


class ToleranceInterval(NamedTuple):
    """The accepted values of a statistic. Each field is a scalar, or an array with the shape of the statistic."""

    absolute_tolerance: Any  # the absolute tolerance on either side of the expected value
    is_noise: Any = False  # the mask of values on which stable solvers differ materially
    # Noise is asymmetric, so it has separate bounds: the F of a perfect fit may be infinite, but is never 1.
    low: Any = np.nan
    high: Any = np.nan

    def contains(self, value: Any, expected: Any) -> Any:
        """Return the mask of where `value` lies in this interval around `expected`."""
        is_close = is_within_distance(self.absolute_tolerance, value, expected)
        if self.is_noise is False:
            return is_close
        is_unbounded = (self.low == -np.inf) & (self.high == np.inf)
        return is_close | (self.is_noise & (((self.low <= value) & (value <= self.high)) | is_unbounded))

    def widen(self, amount: Any) -> "ToleranceInterval":
        """Return this interval, extended by `amount` on both sides."""
        return ToleranceInterval(self.absolute_tolerance + amount, self.is_noise, self.low - amount, self.high + amount)

    def compute_radius(self, expected: Any) -> Any:
        """Return the largest distance from `expected` of a value in this interval."""
        return np.where(
            self.is_noise,
            np.fmax(self.absolute_tolerance, np.maximum(expected - self.low, self.high - expected)),
            self.absolute_tolerance,
        )


class PerturbationSample:
    """Perturbed refits around the fit `baseline`, which are computed on first use."""

    def __init__(
        self,
        baseline: RecomputedFit,
        generate_refits: Callable[[RecomputedFit], list[RecomputedFit]],
        margin: float = MARGIN,
    ) -> None:
        self.baseline = baseline
        self._generate_refits = generate_refits
        self.margin = margin
        self._max_deviations: dict[tuple[LinearStatistic, Convention], Any] = {}
        self._intervals: dict[tuple[LinearStatistic, Convention], ToleranceInterval] = {}

    @cached_property
    def refits(self) -> list[RecomputedFit]:
        return self._generate_refits(self.baseline)

    @cached_property
    def max_fitted_distance(self) -> float:
        """The largest distance between the fitted values of a refit and those of the baseline."""
        baseline, sample = self.baseline, self.baseline.sample
        rounding_error = EPS * sample.compute_norm(baseline.fitted)
        return max([rounding_error, *(sample.compute_norm(refit.fitted - baseline.fitted) for refit in self.refits)])

    def compute_max_deviation(self, statistic: LinearStatistic, convention: Convention) -> Any:
        """Return the largest difference between a refit and the baseline in `statistic`, under `convention`."""
        if (statistic, convention) not in self._max_deviations:
            expected, *values = (statistic.formula(refit, convention) for refit in (self.baseline, *self.refits))
            statistics = np.array([expected, *values], dtype=float)
            is_equal = (statistics == expected) | (np.isnan(statistics) & np.isnan(expected))
            self._max_deviations[statistic, convention] = np.where(is_equal, 0, np.abs(statistics - expected)).max(
                axis=0
            )
        return self._max_deviations[statistic, convention]

    def compute_interval(self, statistic: LinearStatistic, convention: Convention) -> ToleranceInterval:
        """Return the interval that the refits give for `statistic` under `convention`. The result is cached."""
        if (statistic, convention) not in self._intervals:
            self._intervals[statistic, convention] = self._build_interval(statistic, convention)
        return self._intervals[statistic, convention]

    def _build_interval(self, statistic: LinearStatistic, convention: Convention) -> ToleranceInterval:
        expected = statistic.formula(self.baseline, convention)
        max_deviation = self.compute_max_deviation(statistic, convention)
        material_error = statistic.scale.compute_material_error(expected, self.baseline)
        if statistic.scale is error_scales.RESPONSE:
            max_deviation = np.maximum(max_deviation, self._max_row_error)
        # among many rows, all refits may be accurate in one by chance
        elif statistic.scale is error_scales.PREDICTION:
            max_deviation = np.fmax(
                max_deviation, np.nansum(max_deviation) / np.count_nonzero(~np.isnan(max_deviation))
            )
        noise = ~(_MIN_SIGNAL_TO_NOISE * max_deviation <= material_error) & (max_deviation != 0)
        allowed = np.where(noise, self.margin * max_deviation, np.fmin(self.margin * max_deviation, material_error))
        if statistic.scale in (error_scales.COUNT, error_scales.RESPONSE, error_scales.PREDICTION) or not (
            noise.any() or self._is_perfect_fit
        ):
            return ToleranceInterval(allowed, noise)
        extremes = np.array([expected, *(statistic.formula(estimate, convention) for estimate in self._extreme_refits)])
        low, high = extremes.min(axis=0), extremes.max(axis=0)
        # a confidence limit only moves outwards when all the errors are magnified
        if statistic.scale is error_scales.COEFFICIENT:
            low, high = np.fmin(low, expected - allowed), np.fmax(high, expected + allowed)
        if self._is_perfect_fit:  # every refit may have been exact by chance
            noise |= ~(high - low < material_error) & ~np.isnan(extremes).all(axis=0)
            allowed = np.fmax(allowed, np.maximum(high - expected, expected - low))
        low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        return ToleranceInterval(np.where(noise, 0, allowed), noise, low, high)

    @property
    def _max_row_error(self) -> Any:
        """The error bound for one row: Householder reflections can put all their error there, and R divides by √w."""
        weights = self.baseline.sample.weights
        return (
            self.max_fitted_distance
            if weights is None
            else self.max_fitted_distance / np.sqrt(np.where(weights > 0, weights, weights.max()))
        )

    @cached_property
    def _is_perfect_fit(self) -> bool:
        return (
            self.baseline.sample.family.is_linear
            and math.sqrt(self.baseline.deviance) <= self.margin * self.max_fitted_distance
        )

    @cached_property
    def _extreme_refits(self) -> list[RecomputedFit]:
        """The refits with their errors magnified in both directions. They bound any statistic that is only noise."""
        baseline, sample = self.baseline, self.baseline.sample
        eta = sample.family.apply_link(baseline.fitted)
        extremes = [
            replace(
                refit,
                coefficients=baseline.coefficients + factor * (refit.coefficients - baseline.coefficients),
                fitted=sample.family.invert_link(eta + factor * (sample.family.apply_link(refit.fitted) - eta)),
                residual_scale=refit.residual_scale ** (factor if abs(refit.residual_scale - 1) < 0.1 else 1),
            )
            for refit in self.refits
            for factor in (self.margin, -self.margin, 1)
        ]
        if self._is_perfect_fit:
            max_change = np.max(
                [np.abs(estimate.coefficients - baseline.coefficients) for estimate in extremes], axis=0
            )
            zeroed = np.where(np.abs(baseline.coefficients) <= max_change, 0, baseline.coefficients)
            ones = np.ones(len(baseline.fitted))
            displaced_response = sample.response + ones * self.margin * self.max_fitted_distance / sample.compute_norm(
                ones
            )
            extremes += [
                replace(baseline, coefficients=zeroed, fitted=fitted)
                for fitted in (sample.response, displaced_response)
            ]
        return extremes


class Tolerance:
    """The tolerances of all the statistics of one sample. `baseline` has the columns that R keeps."""

    def __init__(self, baseline: RecomputedFit, relative: float = BASE_TOLERANCE) -> None:
        self.baseline, self.relative = baseline, relative
        self.stable_refits = PerturbationSample(
            baseline,
            perturbation.refit_with_perturbations
            if baseline.sample.family.is_linear
            else perturbation.refit_within_r_tolerance,
        )

    @cached_property
    def unstable_refits(self) -> dict[str, PerturbationSample]:
        """The refits by each unstable solver, by name. It is empty unless the model is linear."""
        solvers = perturbation.UNSTABLE_SOLVERS if self.baseline.sample.family.is_linear else {}
        return {
            name: PerturbationSample(self.baseline, partial(perturbation.refit_with_solver, solver), UNSTABLE_MARGIN)
            for name, solver in solvers.items()
        }

    @cached_property
    def single_precision_refits(self) -> PerturbationSample:
        """The refits in single precision."""
        return PerturbationSample(self.baseline, partial(perturbation.refit_with_solver, perturbation.solve_in_float32))

    def compute_base_tolerance(self, statistic: LinearStatistic, expected: Any, relative: float | None = None) -> Any:
        """Return the absolute tolerance around `expected` that applies to `statistic` without any refit.

        `relative` overrides the relative tolerance of this object.
        """
        relative = self.relative if relative is None else relative
        tolerance = relative * statistic.scale.compute_magnitude(expected, self.baseline)
        # A loose tolerance that the user requests is applied as given. The default stays below the material error.
        if relative <= PRINTED_PRECISION:
            tolerance = np.minimum(tolerance, statistic.scale.compute_material_error(expected, self.baseline) / MARGIN)
        return np.where(np.isfinite(tolerance), tolerance, 0)

    def _compute_unstable_tolerance(self, statistic: LinearStatistic, expected: Any, convention: Convention) -> Any:
        """Return the error of common unstable solvers in `statistic`, capped at R's printed precision of `expected`."""
        errors = [
            refits.margin * refits.compute_max_deviation(statistic, convention)
            for refits in self.unstable_refits.values()
        ]
        if not errors:
            return 0
        return np.fmin(np.max(errors, axis=0), self.compute_base_tolerance(statistic, expected, PRINTED_PRECISION))

    def compute_interval(self, statistic: LinearStatistic, expected: Any, convention: Convention) -> ToleranceInterval:
        """Return the complete tolerance interval of `statistic` around `expected`, under `convention`."""
        stable_interval = self.stable_refits.compute_interval(statistic, convention)
        unstable_tolerance = self._compute_unstable_tolerance(statistic, expected, convention)
        return stable_interval._replace(
            absolute_tolerance=np.fmax(stable_interval.absolute_tolerance, unstable_tolerance)
        ).widen(self.compute_base_tolerance(statistic, expected))

    def is_within_tolerance(
        self, statistic: LinearStatistic, value: Any, expected: Any, convention: Convention, slack: Any = 0
    ) -> Any:
        """Return the mask of where `value` is within the complete tolerance, plus `slack`, of `expected`.

        Refits are computed only if the base tolerance is exceeded.
        """
        base_tolerance = self.compute_base_tolerance(statistic, expected) + slack
        if (
            is_close := is_within_distance(base_tolerance, value, expected)
        ).all() or statistic.scale is error_scales.COUNT:
            return is_close
        if is_within_distance(
            base_tolerance + self.compute_base_tolerance(statistic, expected, PRINTED_PRECISION), value, expected
        ).all():
            is_close = is_within_distance(
                base_tolerance + self._compute_unstable_tolerance(statistic, expected, convention), value, expected
            )
            if is_close.all():
                return is_close
        is_in_interval = self.compute_interval(statistic, expected, convention).widen(slack).contains(value, expected)
        if statistic.scale is error_scales.RESPONSE and is_in_interval.all():
            return is_close | self._is_error_norm_within_tolerance(statistic, value - expected, base_tolerance)
        return is_in_interval

    def _is_error_norm_within_tolerance(self, statistic: LinearStatistic, errors: Any, base_tolerance: Any) -> bool:
        """Return True if the norm of `errors` is within tolerance.

        One row may have all the rounding error, but not every row.
        """
        sample, ones = self.baseline.sample, np.ones(len(errors))
        material_error = sample.compute_norm(ones * statistic.scale.compute_material_error(errors, self.baseline))
        measured_tolerance = MARGIN * self.stable_refits.max_fitted_distance
        if _MIN_SIGNAL_TO_NOISE * self.stable_refits.max_fitted_distance <= material_error:
            measured_tolerance = min(measured_tolerance, material_error)
        unstable_tolerance = self._compute_unstable_tolerance(statistic, errors, Convention())
        return sample.compute_norm(errors) <= measured_tolerance + sample.compute_norm(
            ones * (base_tolerance + unstable_tolerance)
        )
