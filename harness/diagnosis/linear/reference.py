"""R's fit, with the refit, convention and tolerances that a comparison with it needs."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from harness.common.linalg import EPS, compute_total_sum_of_squares
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.diagnosis.linear import perturbation
from harness.diagnosis.linear.tolerance import (
    BASE_TOLERANCE,
    PerturbationSample,
    Tolerance,
    is_all_true,
    is_within_distance,
)
from harness.model.covariance_spec import CLASSICAL
from harness.model.finding import Finding, ValueDifference
from harness.model.finding_codes import FindingCode
from harness.model.statistics import Axis
from harness.solver import error_scales
from harness.solver.convention import Convention
from harness.solver.irls import R_DEVIANCE_TOLERANCE, STALLED_DEVIANCE_RATIO
from harness.solver.least_squares import solve_least_squares
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import CONVERGED, LINEAR_STATISTICS, OUT_OF_FOLD, PRESS, LinearStatistic
from harness.solver.recomputed_fit import UNIT_LEVERAGE_TOLERANCE, RecomputedFit

_LIMIT_TOLERANCE = 1e-3  # relative to the centred response's norm; R stops a separated fit after 25 iterations


class Reference:
    """The fit with which candidates are compared.

    `record` must have the coefficients and the fitted values. If it is a refit, `original` is R's fit.
    """

    def __init__(
        self,
        record: LinearRecord,
        relative_tolerance: float = BASE_TOLERANCE,
        convention: Convention | None = None,
        original: LinearRecord | None = None,
    ) -> None:
        self.record = record
        self.sample = record.sample
        self.original = original
        refit = self._refit_on_reference_columns()
        self.recomputed = replace(
            refit, coefficients=record.statistics["coefficients"], fitted=record.statistics["fitted"]
        )
        if OUT_OF_FOLD.name in record.statistics:
            self.recomputed.cache[OUT_OF_FOLD.name] = record.statistics[OUT_OF_FOLD.name]
        self.tolerance = Tolerance(refit, relative_tolerance)
        self.convention = convention or self._infer_convention()
        # Under separation, the coefficients that have no finite value.
        self.infinite_coefficient_mask = self.sample.solution.infinite_coefficient_mask

    def _refit_on_reference_columns(self) -> RecomputedFit:
        """Return the built-in solver's fit on the columns that R keeps.

        The two aliasing rules can disagree on a column that is at the threshold.
        """
        sample = self.sample
        is_kept = ~np.isnan(self.record.statistics["coefficients"])
        if (is_kept == ~np.isnan(sample.solution.coefficients)).all():
            return RecomputedFit.from_builtin_solver(sample)
        if sample.family.is_glm:
            return replace(
                RecomputedFit.from_builtin_solver(replace(sample, matrix=sample.matrix * is_kept)), sample=sample
            )
        solution = solve_least_squares(
            sample.matrix * is_kept, sample.response_less_offset, sample.weights, aliasing_tolerance=0
        )
        fitted = sample.predict(solution.coefficients)
        return RecomputedFit(sample, solution.coefficients, fitted, solution.rank, solution.inverse_factor)

    def _infer_convention(self) -> Convention:
        """Return R's convention. How `lm` treats an offset depends on R's version, and is inferred from its R²."""
        sample = self.sample
        vcov = self.sample.post_estimation.vcov
        current = Convention("mean" if sample.intercept else "zero", "less", covariance=vcov)
        if sample.family.is_glm:
            uses_t = sample.family.has_dispersion and vcov.kind == "classical"
            return current._replace(tail="t" if uses_t else "normal", quantile="normal")
        if sample.offset is None or "r2" not in self.record.statistics:
            return current
        conventions = (current, current._replace(offset="in-fitted"))
        return min(
            conventions,
            key=lambda convention: (
                np.nan_to_num(abs(self.recomputed.compute_r2(convention) - self.record.statistics["r2"])) > 1e-6
            ),
        )

    @property
    def is_unconverged(self) -> bool:
        return bool(self.nonconvergence)

    @cached_property
    def nonconvergence(self) -> Finding | None:
        """A finding if R's glm stopped before the maximum, or under separation far from the limit."""
        reported = None
        if self.record.statistics.get(CONVERGED.name, 1) == 0:
            reported = Finding(FindingCode.NO_CONVERGENCE, "r-not-converged")
        if self.sample.family.is_linear or (reported and self.infinite_coefficient_mask is None):
            return reported
        r_fit, refit = self.recomputed, self.tolerance.baseline
        # As the coefficients diverge, the working weights can become so uneven that R treats a column as aliased.
        has_dropped_column = not self.sample.solution.converged and r_fit.rank < self.sample.solution.rank
        if not has_dropped_column and self._is_near_the_limit(r_fit.fitted - refit.fitted):
            return None
        stalled = Finding(
            FindingCode.NO_CONVERGENCE, "r-stalled", {"deviance": r_fit.deviance, "minimum": refit.deviance}
        )
        if self.infinite_coefficient_mask is not None:
            return reported or (stalled if r_fit.deviance > refit.deviance else None)
        # A solver that overshoots can stall and report convergence. First verify that R fitted the same sample.
        has_same_matrix = self._is_near_the_limit(self.sample.predict(r_fit.coefficients) - r_fit.fitted)
        r_deviance = self.record.statistics.get("deviance", math.nan)
        if not (has_same_matrix and math.isclose(r_deviance, r_fit.deviance, rel_tol=PRINTED_PRECISION)):
            return None
        if has_dropped_column:
            return Finding(FindingCode.NO_CONVERGENCE, "r-diverged")
        return stalled if r_fit.deviance > STALLED_DEVIANCE_RATIO * refit.deviance else None

    def _is_near_the_limit(self, errors: Any) -> bool:
        return self.sample.compute_norm(errors) <= _LIMIT_TOLERANCE * self.sample.response_norm

    def get_statistic(self, statistic: LinearStatistic) -> Any:
        """Return R's value of `statistic`, recomputed from its fit under its convention if R does not report it."""
        if statistic.name in self.record.statistics:
            return self.record.statistics[statistic.name]
        return statistic.formula(self.recomputed, self.convention)

    def is_equal_to_12_digits(self, statistic: LinearStatistic, value: Any, expected: Any) -> bool:
        """Return True if `value` of `statistic` equals `expected` to 12 significant digits.

        Most statistics do, and this test is faster than computing their tolerance.
        """
        # On these scales the tolerance is relative to the norm of the centred response, and not to the value.
        if expected is None or statistic.scale in (error_scales.RESPONSE, error_scales.PREDICTION):
            return False
        return is_all_true((abs(value - expected) < self._equality_tolerance * abs(expected)) | (value == expected))

    @cached_property
    def _equality_tolerance(self) -> float:
        return 0 if self.is_rounding_sensitive else min(1e-12, self.tolerance.relative)

    def find_worst_value(self, statistic: LinearStatistic, value: Any, is_accepted: Any) -> ValueDifference:
        """Return the element of `value` that is furthest from the expected one, outside the mask `is_accepted`."""
        expected = self.get_statistic(statistic)
        is_refit = self.original is not None
        if statistic.axis is Axis.MODEL:
            return ValueDifference(statistic.name, "", float(value), float(expected), 0, is_refit)
        errors = np.abs(value - expected) / statistic.scale.compute_material_error(expected, self.recomputed)
        worst_index = int(np.where(is_accepted, -1, np.nan_to_num(errors, nan=np.inf)).argmax())
        label = statistic.axis.get_labels(self.sample)[worst_index]
        other_count = int(np.count_nonzero(~is_accepted)) - 1
        return ValueDifference(
            statistic.name, label, float(value[worst_index]), float(expected[worst_index]), other_count, is_refit
        )

    @cached_property
    def inconsistencies(self) -> list[Finding]:
        """The findings for all of R's statistics that the refit does not reproduce.

        R² is excluded for a model with no columns, where R defines it as 0.
        """
        skipped = (CONVERGED.name,) if self.recomputed.rank else (CONVERGED.name, "r2", "adj_r2")
        return self.find_inconsistencies(name for name in self.record.statistics if name not in skipped)

    def find_inconsistencies(self, names: Iterable[str]) -> list[Finding]:
        """Return a finding for each of R's statistics in `names` that the refit does not reproduce."""
        findings = []
        for statistic in (LINEAR_STATISTICS[name] for name in names if name in self.record.statistics):
            value = self.record.statistics[statistic.name]
            if not self.is_indeterminate(statistic) and not self.matches_refit(statistic, value):
                details: dict[str, Any] = {"statistic": statistic.name}
                if statistic.axis is Axis.MODEL:
                    details |= {"reported": value, "refit": statistic.formula(self.tolerance.baseline, self.convention)}
                findings.append(Finding(FindingCode.UNEXPLAINED, "r-inconsistent", details))
        return findings

    def matches_refit(self, statistic: LinearStatistic, value: Any) -> bool:
        """Return True if R's `value` of `statistic` follows from the refit, or else from R's fitted values."""
        tolerance, convention = self.tolerance, self.convention
        refit_value = statistic.formula(tolerance.baseline, convention)
        if self.is_equal_to_12_digits(statistic, value, refit_value):
            return True
        if tolerance.is_within_tolerance(
            statistic, np.where(self.get_undefined_mask(statistic), refit_value, value), refit_value, convention
        ).all():
            return True
        if statistic is OUT_OF_FOLD:
            for held_out, training_sample, _ in self.sample.iterate_folds():
                value = value if training_sample.solution.is_reached_by_r else np.where(held_out, refit_value, value)
            return bool(tolerance.is_within_tolerance(statistic, value, refit_value, convention).all())
        if not self.sample.family.is_linear:
            early_stop_value = statistic.formula(self._refit_with_r_stopping_rule, convention)
            if is_all_true(
                is_within_distance(
                    tolerance.compute_base_tolerance(statistic, early_stop_value), value, early_stop_value
                )
            ):
                return True
        if statistic.axis is not Axis.MODEL:
            is_separated_fit = self.infinite_coefficient_mask is not None and statistic.scale is error_scales.RESPONSE
            return is_separated_fit and self._is_near_the_limit(value - refit_value)
        expected = statistic.formula(self.recomputed, convention)
        interval = PerturbationSample(self.recomputed, perturbation.perturb_rounding).compute_interval(
            statistic, convention
        )
        return bool(interval.widen(tolerance.compute_base_tolerance(statistic, expected)).contains(value, expected))

    @cached_property
    def _refit_with_r_stopping_rule(self) -> RecomputedFit:
        """The refit that stops at R's deviance tolerance.

        Where IRLS is slow, as near the boundary of the family's range, its error exceeds the measured tolerance.
        """
        return perturbation.estimate_from_irls_step(
            self.sample.glm_solver.run_irls(R_DEVIANCE_TOLERANCE), self.tolerance.baseline
        )

    def get_undefined_mask(self, statistic: LinearStatistic) -> Any:
        """Return a mask of the values of `statistic` that depend on the stopping point, rounding or dropped columns."""
        if self.infinite_coefficient_mask is None or statistic.name == "fitted":
            test = self.sample.post_estimation.test
            if statistic.axis is Axis.NEW_ROW and test and self.recomputed.rank < len(self.sample.names):
                return ~test.is_complete  # R still predicts a row that lacks only an aliased column
            depends_on_covariance = statistic.axis is Axis.COEFFICIENT and "covariance" in statistic.convention_fields
            return self._zero_variance_mask if depends_on_covariance else np.False_
        if statistic.axis is Axis.COEFFICIENT and not self.sample.family.has_dispersion:
            return self.infinite_coefficient_mask
        if statistic.name in ("nested.f", "nested.p"):  # under complete separation their denominator tends to 0
            return np.bool_(
                self.sample.family.has_dispersion and self.recomputed.deviance < PRINTED_PRECISION * self.sample.tss
            )
        return np.bool_(
            statistic.axis is not Axis.MODEL
            or statistic.requires in ("test", "folds")
            or "divisor" in statistic.convention_fields
        )

    @cached_property
    def _zero_variance_mask(self) -> Any:
        """The mask of coefficients whose robust standard error is zero, as they depend only on exactly fitted rows."""
        if self.convention.covariance == CLASSICAL:
            return np.False_
        refit = self.tolerance.baseline
        return refit.compute_std_errors(self.convention) < 1e-6 * refit.compute_std_errors(
            self.convention._replace(covariance=CLASSICAL)
        )

    @cached_property
    def is_rounding_sensitive(self) -> bool:
        """Whether rounding error could show in any statistic. If not, the tolerances need not be measured."""
        sample = self.sample
        if not sample.family.is_linear:
            return self.infinite_coefficient_mask is not None or self.recomputed.deviance < 1e-9 * max(sample.tss, 1)
        magnitude = sample.solution.column_norms @ np.fmax(np.abs(self.recomputed.coefficients), 0)  # 0 where aliased
        rounding_error = EPS * (magnitude + sample.compute_norm(sample.response))
        return bool(math.sqrt(self.recomputed.deviance) < 1e9 * rounding_error)

    def is_indeterminate(self, statistic: LinearStatistic) -> bool:
        """Return True if R's `statistic` is 0/0, so that no value is right or wrong."""
        if statistic.scale is error_scales.COUNT:
            return False
        divides_by_leverage = "covariance" in statistic.convention_fields and self.convention.covariance.kind in (
            "HC2",
            "HC3",
        )
        if (statistic is PRESS or divides_by_leverage) and self.has_full_leverage:
            return True
        is_saturated = self.sample.n == self.recomputed.rank and self.sample.family.has_dispersion
        if is_saturated and ({"residual_df", "term_df"} & set(statistic.convention_fields)):
            return True
        return (
            "baseline" in statistic.convention_fields
            and statistic.scale is not error_scales.SUM_OF_SQUARES
            and self._is_response_constant
        )

    @cached_property
    def has_full_leverage(self) -> bool:
        """Whether some hat value is 1 to within rounding."""
        leverage_tolerance = max(UNIT_LEVERAGE_TOLERANCE, 100 * EPS * self.sample.solution.condition_number)
        return bool(1 - self.tolerance.baseline.leverage.max() <= leverage_tolerance)

    @cached_property
    def _is_response_constant(self) -> bool:
        """Whether the response, less the offset, is constant."""
        sample = self.sample
        if not sample.tss or sample.offset is None or not sample.family.is_linear:
            return not sample.tss
        rounding_error = EPS * (sample.compute_norm(sample.response) + sample.compute_norm(sample.offset))
        return math.sqrt(compute_total_sum_of_squares(sample.response_less_offset, sample.weights)) <= rounding_error
