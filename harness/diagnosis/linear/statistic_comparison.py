"""Compare one statistic with R's. A cause is reported only if recomputing under it gives the candidate's value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness.common.linalg import EPS
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.diagnosis.linear import perturbation
from harness.diagnosis.linear.convention_variants import Alternative, list_alternatives
from harness.diagnosis.linear.negligible_bounds import P_VALUE_UNDERFLOW
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.solver_diagnosis import is_single_precision
from harness.diagnosis.linear.tolerance import PerturbationSample, ToleranceInterval, is_all_true, is_within_distance
from harness.model.covariance_spec import CovarianceSpec
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.statistics import Axis
from harness.solver import error_scales
from harness.solver.convention import Convention
from harness.solver.linear_statistics import P_VALUES, LinearStatistic
from harness.solver.recomputed_fit import RecomputedFit

_ROUNDING = Finding(FindingCode.ROUNDING, "rounding")
_UNDERFLOW = Finding(FindingCode.P_VALUE_ZERO, "underflow")


@dataclass
class CandidateFit:
    """The candidate's fit, from which its statistics are recomputed."""

    estimate: RecomputedFit
    df_model: float | None  # as reported
    covariance: CovarianceSpec | None  # as declared
    matches_reference: bool = True
    in_float32: bool = False

    @cached_property
    def rounding_perturbations(self) -> PerturbationSample:
        """Copies of `estimate` with perturbed rounding errors."""
        return PerturbationSample(self.estimate, perturbation.perturb_rounding)


@dataclass
class StatisticComparison:
    """The comparison of the candidate's `value` of `statistic` with that of `reference`."""

    reference: Reference
    candidate_fit: CandidateFit
    statistic: LinearStatistic
    value: Any
    rounding_allowance: Any = 0  # half a unit in the last printed digit
    skipped: Any = False  # the values that have no counterpart in R's fit
    is_unchecked: bool = False  # set on finding that the statistic is 0/0, or numerical noise

    def diagnose(self) -> list[Finding]:
        """Return the findings that explain `value`. Set `is_unchecked` if it cannot be compared."""
        reference = self.reference
        statistic = self.statistic
        candidate_fit = self.candidate_fit
        if self.is_within_base_tolerance:
            return []
        if reference.is_indeterminate(statistic):
            self.is_unchecked = True
            return []
        if statistic.axis is Axis.MODEL and not np.isfinite(self.value) and self._is_undefined_for_candidate():
            return []
        if self._has_only_underflow():
            return [_UNDERFLOW]
        # Rounding is tested first, because numerical noise cannot distinguish between conventions.
        if candidate_fit.matches_reference and self._may_be_rounding():
            if self.matches_reference():
                return self.diagnose_rounding()
            if reference.is_rounding_sensitive and self._is_noise_under_any_convention():
                self.is_unchecked = True
                return []
        if self._is_undefined_wald_test():
            classical = (
                alternative
                for alternative in self._alternatives_to_try
                if alternative.convention.joint_covariance.kind == "classical"
            )
            if (proof := next(filter(self._is_reproduced_by, classical), None)) is None:
                self.is_unchecked = True
                return []
        elif (proof := self.find_proof(self._alternatives_to_try)) is None:
            if self._is_infinite_from_zero_weight():
                return [Finding(FindingCode.ZERO_WEIGHTS, "convention", {"switch": "counted", "value": "all"})]
            return (
                self.diagnose_rounding()
                if candidate_fit.matches_reference and self.matches_reference()
                else self.diagnose_imprecision() or [self.build_unexplained_finding()]
            )
        if proof.variants:
            return self._build_findings(proof)
        # The value follows from the candidate's fit, whose differences from R's have already been reported.
        return (
            self.diagnose_rounding()
            if candidate_fit.matches_reference and candidate_fit.estimate.rank == reference.recomputed.rank
            else []
        )

    def _has_only_underflow(self) -> bool:
        """Return True if the p-values of a joint test differ from R's only in being 0 where R's are tiny."""
        if self.statistic.scale is not error_scales.PROBABILITY or self.statistic is P_VALUES:
            return False
        is_underflow = (self.value == 0) & (self._expected < P_VALUE_UNDERFLOW)
        return is_all_true(
            is_underflow | is_within_distance(self._reference_base_tolerance, self.value, self._expected)
        )

    def _may_be_rounding(self) -> bool:
        """Return True if rounding could explain the difference, and no convention explains it better.

        With many rows a convention changes little, but rounding would not match it to a thousandth of the tolerance.
        """
        if self.reference.is_rounding_sensitive or not self.reference.sample.family.is_linear:
            return True
        if self.is_difference_visible():
            return False
        return not any(
            self._is_reproduced_by(alternative, 1e-3)
            for alternative in self._alternatives_to_try
            if alternative.variants and not alternative.is_mistake
        )

    def _is_reproduced_by(self, alternative: Alternative, tolerance_factor: float = 1) -> bool:
        """Return True if `alternative` reproduces `value` to within `tolerance_factor` times the base tolerance."""
        recomputed = self._recompute(alternative.convention)
        return not is_all_true(np.isnan(recomputed)) and self._is_within(
            tolerance_factor * self._compute_base_tolerance(recomputed), recomputed
        )

    def _is_undefined_for_candidate(self) -> bool:
        """Return True if the statistic is undefined for the candidate's fit, as F is for an intercept-only model."""
        convention = self.reference.convention
        if self.candidate_fit.df_model == 0:
            convention = convention._replace(baseline="mean")
        recomputed = self._recompute(convention)
        return bool(np.isnan(recomputed) or (np.isinf(recomputed) and np.isnan(self.value)))

    def _is_infinite_from_zero_weight(self) -> bool:
        """Return True if a likelihood is not finite because a zero weight, as a precision, gives infinite variance."""
        sample = self.reference.sample
        if (
            self.statistic.scale is not error_scales.LIKELIHOOD
            or np.isfinite(self.value)
            or sample.n == len(sample.rows)
        ):
            return False
        return bool(np.isinf(self._recompute(Convention(counted="all", likelihood_weights="precision"))))

    def _is_undefined_wald_test(self) -> bool:
        """Return True if the statistic is a robust fit's F or its p-value, and that Wald test is undefined.

        The test needs an invertible covariance, and a column for the constant that it excludes.
        """
        if self.candidate_fit.covariance is None or self.statistic.name not in ("f", "p"):
            return False
        baseline: Any = "zero" if self.candidate_fit.df_model == self.candidate_fit.estimate.rank else "mean"
        convention = self.reference.convention._replace(
            baseline=baseline, joint_covariance=self.candidate_fit.covariance
        )
        return not np.isfinite(self.candidate_fit.estimate.compute_f_statistic(convention))

    @cached_property
    def _expected(self) -> Any:
        return self.reference.get_statistic(self.statistic)

    @cached_property
    def _alternatives_to_try(self) -> list[Alternative]:
        return list_alternatives(
            self.statistic, self.reference.convention, self.reference.sample, self.candidate_fit.covariance
        )

    def _recompute(self, convention: Convention) -> Any:
        return self.statistic.formula(self.candidate_fit.estimate, convention)

    def _is_in_interval(self, interval: ToleranceInterval, expected: Any) -> bool:
        return is_all_true(interval.contains(self.value, expected) | self.skipped)

    def _is_within(self, max_error: Any, expected: Any) -> bool:
        return is_all_true(is_within_distance(max_error, self.value, expected) | self.skipped)

    def _compute_base_tolerance(self, expected: Any) -> Any:
        return self.reference.tolerance.compute_base_tolerance(self.statistic, expected) + self.rounding_allowance

    @cached_property
    def _reference_base_tolerance(self) -> Any:
        return self._compute_base_tolerance(self._expected)

    @cached_property
    def is_within_base_tolerance(self) -> bool:
        """Whether `value` is R's to within the base tolerance, which needs no perturbed refits."""
        is_equal = self.reference.is_equal_to_12_digits(self.statistic, self.value, self._expected)
        return is_equal or self._is_within(self._reference_base_tolerance, self._expected)

    @property
    def has_skipped_values(self) -> bool:
        return bool(np.count_nonzero(self.skipped))

    def has_skipped_difference(self) -> bool:
        """Return True if some value that differs from R's passes only because it is skipped."""
        return self.has_skipped_values and bool(
            (self.skipped & ~is_within_distance(self._reference_base_tolerance, self.value, self._expected)).any()
        )

    def is_difference_visible(self, expected: Any = None) -> bool:
        """Return True if `value` differs from `expected` (by default R's) within the digits that R prints."""
        expected = self._expected if expected is None else expected
        max_error = self.reference.tolerance.compute_base_tolerance(self.statistic, expected, PRINTED_PRECISION)
        base_tolerance = (
            self._reference_base_tolerance if expected is self._expected else self._compute_base_tolerance(expected)
        )
        return not self._is_within(np.maximum(max_error, base_tolerance), expected)

    def is_difference_immaterial(self, expected: Any = None) -> bool:
        """Return True if `value` differs from `expected` (by default R's) by no more than a material error."""
        expected = self._expected if expected is None else expected
        return self._is_within(
            self.statistic.scale.compute_material_error(expected, self.reference.recomputed), expected
        )

    @cached_property
    def _accepted_mask(self) -> Any:
        value = np.where(self.skipped, self._expected, self.value)
        return self.reference.tolerance.is_within_tolerance(
            self.statistic, value, self._expected, self.reference.convention, self.rounding_allowance
        )

    def matches_reference(self) -> bool:
        """Return True if `value` is R's to within the measured tolerance."""
        return self.is_within_base_tolerance or is_all_true(self._accepted_mask)

    def diagnose_rounding(self) -> list[Finding]:
        """Return the findings for a `value` that differs from R's only by rounding.

        If the difference is material, the statistic is numerical noise, and `is_unchecked` is set.
        """
        if self.is_within_base_tolerance or not self.is_difference_visible():
            return []
        if not self.is_difference_immaterial():
            self.is_unchecked = True
            return []
        # No two glm solvers stop at the same point, so this finding would apply to every statistic.
        return [_ROUNDING] if self.reference.sample.family.is_linear else []

    def _is_noise_under_any_convention(self) -> bool:
        """Return True if, under some valid convention, the statistic is only rounding error and `value` is in its
        range.
        """
        stable_refits = self.reference.tolerance.stable_refits
        for alternative in (alternative for alternative in self._alternatives_to_try if not alternative.is_mistake):
            if self._is_undeclared_wald_test(alternative):
                continue
            if not np.any(stable_refits.compute_interval(self.statistic, alternative.convention).is_noise):
                continue
            for perturbations in (stable_refits, self.candidate_fit.rounding_perturbations):
                expected = self.statistic.formula(perturbations.baseline, alternative.convention)
                interval = perturbations.compute_interval(self.statistic, alternative.convention).widen(
                    self._compute_base_tolerance(expected)
                )
                if not np.isnan(expected).all() and self._is_in_interval(interval, expected):
                    return True
        return False

    def find_proof(self, alternatives: list[Alternative]) -> Alternative | None:
        """Return the first of `alternatives` under which the candidate's fit reproduces `value`, or None.

        A match within the base tolerance is preferred to one within the measured tolerance.
        """
        inexact_matches = []
        for alternative in alternatives:
            recomputed = self._recompute(alternative.convention)
            max_error = self._compute_base_tolerance(recomputed)
            if alternative.convention.tail.startswith("1 -"):
                if np.nan_to_num(self.value % (EPS / 2)).any():  # 1 − cdf is an integer multiple of EPS / 2
                    continue
                max_error = max_error + 4 * EPS
            if is_all_true(np.isnan(recomputed)):  # NaN is no proof of anything
                continue
            if self._is_within(max_error, recomputed):
                return alternative
            if self.statistic.scale is error_scales.COUNT or self._is_undeclared_wald_test(alternative):
                continue
            is_base_convention_noise = not alternative.variants and self.reference.is_rounding_sensitive
            if is_base_convention_noise and self._is_within_measured_tolerance(
                alternative.convention, recomputed, max_error
            ):
                return alternative
            inexact_matches.append((alternative, recomputed, max_error))
        return self._find_proof_within_measured_tolerance(inexact_matches)

    def _find_proof_within_measured_tolerance(
        self, inexact_matches: list[tuple[Alternative, Any, Any]]
    ) -> Alternative | None:
        """Return the first alternative that reproduces `value` within the measured tolerance, or None.

        `inexact_matches` has each alternative, the value recomputed under it, and the base tolerance of that value.
        """
        base_value = next(
            (recomputed for alternative, recomputed, _ in inexact_matches if not alternative.variants), np.inf
        )
        for alternative, recomputed, max_error in inexact_matches:
            # A variant is proved only if it accounts for nearly all of the difference that it is to explain.
            residual, effect = (self._compute_max_distance(other, recomputed) for other in (self.value, base_value))
            explains_difference = self.is_difference_immaterial(recomputed) and not residual > effect / 10
            is_plausible = (
                explains_difference or not alternative.variants or alternative.convention == self.reference.convention
            )
            if is_plausible and self._is_within_measured_tolerance(alternative.convention, recomputed, max_error):
                return alternative
        return None

    def _is_undeclared_wald_test(self, alternative: Alternative) -> bool:
        """Return True if `alternative` is a robust Wald test, and the candidate declares no robust covariance.

        A sandwich estimator can lose so many digits that it matches any F by chance, so it must match exactly.
        """
        return alternative.convention.joint_covariance.kind != "classical" and self.candidate_fit.covariance is None

    def _compute_max_distance(self, first: Any, second: Any) -> float:
        distances = np.abs(first - second)
        return float(np.max(distances, where=~(np.isnan(distances) | self.skipped), initial=0))

    def _is_within_measured_tolerance(self, convention: Convention, recomputed: Any, max_error: Any) -> bool:
        if self.candidate_fit.matches_reference:
            value = np.where(self.skipped, recomputed, self.value)
            if self.reference.tolerance.is_within_tolerance(
                self.statistic, value, recomputed, convention, max_error
            ).all():
                return True
        return self._is_in_interval(
            self.candidate_fit.rounding_perturbations.compute_interval(self.statistic, convention).widen(max_error),
            recomputed,
        )

    def _build_findings(self, proof: Alternative) -> list[Finding]:
        """Return the findings for the variants of `proof`."""
        findings = [
            finding for variant in proof.variants for finding in variant.build_findings(self.reference.convention)
        ]
        if self.statistic is not P_VALUES or proof.convention.tail != "normal":
            return findings
        # A p-value that has underflowed to 0 does not say which tail it came from.
        if self._is_within(0, self._recompute(proof.convention._replace(tail="1 - t"))):
            return [_UNDERFLOW if finding.code is FindingCode.NORMAL_P_VALUES else finding for finding in findings]
        return findings

    def diagnose_imprecision(self, alternatives: list[Alternative] | None = None) -> list[Finding]:
        """Return findings if float32 or an unstable solver explains `value` under one of `alternatives`.

        The error must be no larger than the one measured for that cause, and not far smaller.
        """
        tolerance = self.reference.tolerance
        statistic = self.statistic
        error_sources: list[tuple[Finding, PerturbationSample, float]] = []
        if not self.reference.sample.family.is_linear:
            return []
        if self.candidate_fit.in_float32 or is_single_precision(self.value):
            finding = Finding(FindingCode.SINGLE_PRECISION, "float32-error")
            error_sources.append((finding, tolerance.single_precision_refits, float(np.finfo(np.float32).eps)))
        elif statistic.axis is not Axis.MODEL:
            for solver, perturbations in tolerance.unstable_refits.items():
                error_sources.append(
                    (Finding(FindingCode.LOST_DIGITS, "unstable-statistic", {"solver": solver}), perturbations, 0)
                )
        for alternative in (
            (alternatives or self._alternatives_to_try)
            if error_sources and statistic.scale is not error_scales.COUNT
            else ()
        ):
            expected = statistic.formula(self.reference.recomputed, alternative.convention)
            if not self.is_difference_immaterial(expected):
                continue
            for finding, perturbations, epsilon in error_sources:
                measured_error = perturbations.compute_max_deviation(statistic, alternative.convention)
                measured_error = measured_error + epsilon * statistic.scale.compute_magnitude(
                    expected, self.reference.recomputed
                )
                is_comparable_size = np.any(np.abs(self.value - expected) > measured_error / 1000)
                if is_comparable_size and self._is_within(
                    perturbations.margin * measured_error + self._compute_base_tolerance(expected), expected
                ):
                    return [*self._build_findings(alternative), finding]
        return []

    def build_unexplained_finding(self) -> Finding:
        """Return an `unexplained` finding with the value that is furthest from R's."""
        difference = self.reference.find_worst_value(self.statistic, self.value, self._accepted_mask)
        return Finding(FindingCode.UNEXPLAINED, "value", difference=difference)

    def is_visibly_rounded(self, convention: Convention) -> bool:
        """Return True if `value` differs within the printed digits from its recomputation under `convention`."""
        return self.is_difference_visible(self._recompute(convention))
