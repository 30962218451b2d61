"""Determine whether a fit of the reference's design is the reference fit, and diagnose any difference.

`statistic_comparison.py` compares each statistic that follows from the fit.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from harness.common.linalg import EPS
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.diagnosis.linear.estimability import Estimability, is_estimable
from harness.diagnosis.linear.misspecification import (
    diagnose_early_stop,
    diagnose_misspecification,
    diagnose_nonconvergence,
    diagnose_stopping_rule,
)
from harness.diagnosis.linear.negligible_bounds import is_negligible_fit
from harness.diagnosis.linear.penalty import build_penalty_finding, diagnose_penalty, is_penalty_inert
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.solver_diagnosis import SolverDiagnosis, is_defensible_rank, is_single_precision
from harness.diagnosis.linear.statistic_comparison import CandidateFit, StatisticComparison
from harness.diagnosis.linear.tolerance import MARGIN, is_within_distance
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.statistics import Axis
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import (
    COEFFICIENTS,
    CONVERGED,
    FITTED,
    OUT_OF_FOLD,
    RANK,
    REPORTED,
    TERM_DF,
    LinearStatistic,
)
from harness.solver.recomputed_fit import RecomputedFit

# Both tolerances are relative to the norm of the centred response.
# Coefficients that are each correct to within rounding may still change the fitted values by this much.
_RECOMPUTED_FITTED_TOLERANCE = 1e-3
_PREDICTION_TOLERANCE = 1e-4


class FitComparison:
    """The comparison of `candidate` with `reference`, whose sample it shares.

    After `__init__`, `findings` has every difference, and `unchecked` names the statistics that could not be compared.
    """

    def __init__(self, reference: Reference, candidate: LinearRecord) -> None:
        self.reference = reference
        self.candidate = candidate
        self.statistics = candidate.statistics
        self.sample = reference.sample
        self.unchecked: list[str] = []
        self.candidate_fit = CandidateFit(
            self._build_candidate_estimate(), self.statistics.get("df_model"), candidate.metadata.covariance
        )
        self.candidate_fit.matches_reference = self._is_reference_fit()

        statistics_by_finding: defaultdict[Finding, list[str]] = defaultdict(list)
        for finding in (*self._diagnose_fit(), *self._diagnose_rank()):
            statistics_by_finding[replace(finding, statistics=())] += finding.statistics
        self.candidate_fit.in_float32 = any(
            finding.code is FindingCode.SINGLE_PRECISION for finding in statistics_by_finding
        )
        for statistic in REPORTED if candidate is not reference.record else ():
            if statistic.name in self.statistics and statistic not in (FITTED, COEFFICIENTS, RANK, CONVERGED):
                for finding in self._diagnose_statistic(statistic):
                    statistics_by_finding[finding].append(statistic.name)
        self.findings = [replace(finding, statistics=tuple(names)) for finding, names in statistics_by_finding.items()]
        self.unchecked = list(dict.fromkeys(self.unchecked))

    @property
    def has_reference_predictions(self) -> bool:
        """Whether the fitted values differ from R's only by a convention, and by too little to show in R²."""
        if any(finding.code is FindingCode.CONVERGENCE for finding in self.findings):
            return True
        has_no_fit_mistake = self.candidate_fit.matches_reference or not any(
            finding.code.is_mistake for finding in self.findings if not finding.statistics
        )
        max_error = max(_PREDICTION_TOLERANCE, self.reference.tolerance.relative) * self.sample.response_norm
        return has_no_fit_mistake and self._fitted_distance <= max_error

    @property
    def _fitted_distance(self) -> float:
        return self.sample.compute_norm(self.candidate_fit.estimate.fitted - self.reference.recomputed.fitted)

    def compare_statistic(
        self, statistic: LinearStatistic, value: Any = None, skipped: Any = False
    ) -> StatisticComparison:
        """Return the comparison of `value` with the reference's `statistic`, ignoring the mask `skipped`.

        `value` defaults to the value that the candidate reports.
        """
        value = self.statistics[statistic.name] if value is None else value
        rounding_allowance = self.candidate.resolution.get(statistic.name, 0)
        if statistic.name in self.candidate.resolution and np.any(
            omitted := self.candidate.get_omitted_mask(statistic.name)
        ):
            value = np.where(omitted, self.reference.get_statistic(statistic), value)
        skipped = (
            skipped
            | self.reference.get_undefined_mask(statistic)
            | (statistic.axis is Axis.ROW and self._nonestimable_row_mask)
        )
        return StatisticComparison(self.reference, self.candidate_fit, statistic, value, rounding_allowance, skipped)

    @cached_property
    def _fitted_comparison(self) -> StatisticComparison:
        return self.compare_statistic(FITTED)

    @cached_property
    def _coefficient_comparison(self) -> StatisticComparison:
        return self.compare_statistic(COEFFICIENTS)

    @cached_property
    def _nonestimable_row_mask(self) -> Any:
        """The mask of zero-weight rows whose prediction depends on which aliased columns are dropped.

        It is False unless the candidate is a glm that drops other columns than R.
        """
        sample = self.sample
        aliased = np.isnan(self.reference.recomputed.coefficients)
        has_reference_columns = np.array_equal(np.isnan(self.candidate_fit.estimate.coefficients), aliased)
        if sample.weights is None or sample.weights.all() or has_reference_columns or not sample.family.is_glm:
            return False
        return (sample.weights == 0) & ~is_estimable(sample, sample.matrix)

    def _build_candidate_estimate(self) -> RecomputedFit:
        """Return the fit that the candidate reports, with the reference's values for the parts that it does not."""
        statistics = self.statistics
        reference_fit = self.reference.recomputed
        # Rounded values have too few digits to recompute statistics from.
        if self.candidate is self.reference.record or self.candidate.resolution.keys() & {"coefficients", "fitted"}:
            return reference_fit
        coefficients = statistics.get("coefficients", reference_fit.coefficients)
        fitted = statistics.get("fitted")
        if fitted is None:
            fitted = self.sample.predict(coefficients) if "coefficients" in statistics else reference_fit.fitted
        rank = statistics.get("rank", reference_fit.rank)
        estimate = replace(
            reference_fit, coefficients=coefficients, fitted=fitted, rank=int(rank) if math.isfinite(rank) else 0
        )
        if (out_of_fold := statistics.get(OUT_OF_FOLD.name, reference_fit.cache.get(OUT_OF_FOLD.name))) is not None:
            estimate.cache[OUT_OF_FOLD.name] = out_of_fold
        return estimate

    def _is_reference_fit(self) -> bool:
        if self.candidate is self.reference.record:
            return True
        if self._is_at_separation_limit(self.candidate_fit.estimate.fitted):
            return True
        if "fitted" in self.statistics:
            return self._fitted_comparison.matches_reference()
        return "coefficients" not in self.statistics or self._coefficients_give_reference_fit

    def _is_at_separation_limit(self, fitted: Any) -> bool:
        """Return True if the data are separated, and `fitted` is as near as R's to the limit that solvers approach."""
        expected = self.reference.recomputed
        if self.reference.infinite_coefficient_mask is None or self.candidate.resolution.keys() & {
            "coefficients",
            "fitted",
        }:
            return False
        is_near_limit = (
            self.sample.compute_norm(fitted - expected.fitted) <= _PREDICTION_TOLERANCE * self.sample.response_norm
        )
        return is_near_limit and is_negligible_fit(fitted, expected)

    @cached_property
    def _has_reference_coefficients(self) -> bool:
        return self._coefficient_comparison.matches_reference()

    @cached_property
    def _coefficients_give_reference_fit(self) -> bool:
        if "coefficients" in self.candidate.resolution:
            return self._has_reference_coefficients
        fitted = self.sample.predict(self.statistics["coefficients"])
        tolerance = self.reference.tolerance
        if self.compare_statistic(FITTED, fitted).matches_reference():
            return True
        if self.reference.infinite_coefficient_mask is not None:
            return self._is_at_separation_limit(fitted)
        max_error = tolerance.compute_base_tolerance(
            FITTED, fitted, max(tolerance.relative, _RECOMPUTED_FITTED_TOLERANCE)
        )
        return self._has_reference_coefficients and bool(
            (np.abs(fitted - self.reference.recomputed.fitted) <= max_error).all()
        )

    def _diagnose_fit(self) -> Iterator[Finding]:
        """Yield the findings on separation, the fitted values and the coefficients."""
        if (infinite_mask := self.reference.infinite_coefficient_mask) is not None:
            names = [
                name for name, is_infinite in zip(self.sample.unique_names, infinite_mask, strict=True) if is_infinite
            ]
            yield Finding(FindingCode.SEPARATION, "separation", {"columns": names})
            if "coefficients" in self.statistics:
                self.unchecked.append("coefficients")
        if self.candidate is self.reference.record:
            return
        if not self.candidate_fit.matches_reference:
            yield from self._diagnose_different_fit()
            return
        if "fitted" in self.statistics:
            yield from self._report_rounding(self._fitted_comparison)
        if "coefficients" not in self.statistics:
            return
        comparison = self._coefficient_comparison
        aliased = np.isnan(self.reference.recomputed.coefficients)
        has_reference_columns = np.array_equal(np.isnan(comparison.value), aliased)
        if self._has_reference_coefficients or (has_reference_columns and self._coefficients_give_reference_fit):
            yield from self._report_rounding(comparison)
        elif aliased.any() and not has_reference_columns and self._coefficients_give_reference_fit:
            yield Finding(
                FindingCode.ALIASED_COEFFICIENTS, "aliased-columns", {"columns": self._list_aliased_columns()}
            )
        else:
            yield from (
                self._find_permuted_coefficients()
                or comparison.diagnose_imprecision()
                or [comparison.build_unexplained_finding()]
            )

    def _list_aliased_columns(self) -> list[str]:
        """Return the names of the coefficients that R itself gives as NA."""
        r_record = self.reference.original or self.reference.record
        return list(compress(r_record.sample.unique_names, np.isnan(r_record.statistics["coefficients"])))

    def _find_permuted_coefficients(self) -> list[Finding]:
        """Return a `wrong-label` finding if the coefficients are R's in another order. It never makes a fit pass."""
        if "coefficients" not in self.statistics or self.reference.original:
            return []
        comparison = self._coefficient_comparison
        expected = self.reference.recomputed.coefficients
        max_error = np.reshape(comparison.rounding_allowance + PRINTED_PRECISION * np.abs(comparison.value), (-1, 1))
        is_equal = is_within_distance(np.nan_to_num(max_error, posinf=0), comparison.value[:, None], expected)
        moved_indices = np.flatnonzero(~is_equal.diagonal())
        is_equal = is_equal[np.ix_(moved_indices, moved_indices)]
        if not (len(moved_indices) and is_equal.any(axis=0).all() and is_equal.any(axis=1).all()):
            return []
        column_name = self.sample.unique_names[moved_indices[0]]
        matching_name = self.sample.unique_names[moved_indices[is_equal[0].argmax()]]
        return [
            Finding(FindingCode.WRONG_LABEL, "coefficients-permuted", {"column": column_name, "other": matching_name})
        ]

    def _report_rounding(self, comparison: StatisticComparison) -> Iterator[Finding]:
        """Yield the rounding findings of `comparison`, and record its statistic as unchecked if it is."""
        yield from (
            replace(finding, statistics=(comparison.statistic.name,)) for finding in comparison.diagnose_rounding()
        )
        if comparison.is_unchecked or comparison.has_skipped_difference():
            self.unchecked.append(comparison.statistic.name)

    def _diagnose_different_fit(self) -> Iterator[Finding]:
        has_other_coefficients = "coefficients" in self.statistics and not self._has_reference_coefficients
        differing = (
            self._coefficient_comparison
            if has_other_coefficients
            else self.compare_statistic(FITTED, self._candidate_fitted)
        )
        yield from (
            self._find_permuted_coefficients()
            or self._find_causes_of_different_fit()
            or [differing.build_unexplained_finding()]
        )
        has_both = {"fitted", "coefficients"} <= self.statistics.keys() - self.candidate.resolution.keys()
        if has_both and not self._has_consistent_fitted_values():
            yield Finding(FindingCode.UNEXPLAINED, "inconsistent-fitted")

    @property
    def _candidate_fitted(self) -> Any:
        return self.statistics.get("fitted", self.candidate_fit.estimate.fitted)

    def _find_causes_of_different_fit(self) -> list[Finding]:
        """Return the proved causes of fitted values that differ from R's, or an empty list."""
        estimate = self.candidate_fit.estimate
        reference_fit = self.reference.recomputed
        metadata = self.candidate.metadata
        coefficients = self.statistics.get("coefficients")
        reports_nonconvergence = self.statistics.get(CONVERGED.name) == 0
        if estimate is reference_fit:
            return []
        if not np.isfinite(estimate.fitted).all():
            return [Finding(FindingCode.NOT_CONVERGED, "diverged")] if reports_nonconvergence else []
        if metadata.is_penalised and not is_penalty_inert(estimate, coefficients, metadata):
            if finding := diagnose_penalty(estimate, coefficients, metadata):
                return [finding]
            assert metadata.penalty
            findings = [
                build_penalty_finding(metadata.penalty, metadata, self.sample.family),
                diagnose_nonconvergence(estimate, reference_fit),
            ]
            return findings if reports_nonconvergence else []
        finding = (
            diagnose_misspecification(estimate, reference_fit)
            or (
                SolverDiagnosis(estimate, reference_fit).diagnose_difference() if self.sample.family.is_linear else None
            )
            or diagnose_stopping_rule(estimate, reference_fit, metadata.solver_tolerance)
            or diagnose_penalty(estimate, coefficients, metadata)
        )
        if finding is None and reports_nonconvergence:
            finding = diagnose_nonconvergence(estimate, reference_fit)
        if finding is None and self._is_iterative_fit_of_known_model:
            finding = diagnose_early_stop(estimate, reference_fit, {"evidence": "gradient"})
        return [finding] if finding else []

    @property
    def _is_iterative_fit_of_known_model(self) -> bool:
        """Whether the library's object records its complete sample and method, so that only its solver can differ."""
        metadata = self.candidate.metadata
        is_iterative = bool(metadata.solver_tolerance) or not self.sample.family.is_linear
        return (
            self.candidate.is_port and is_iterative and metadata.penalty is not None and not metadata.is_sample_inferred
        )

    def _has_consistent_fitted_values(self) -> bool:
        """Return True if the candidate's coefficients reproduce its fitted values to within rounding."""
        sample = self.sample
        estimate = self.candidate_fit.estimate
        precision = np.finfo(np.float32).eps if is_single_precision(estimate.coefficients) else EPS
        magnitude = sample.solution.column_norms @ np.abs(np.nan_to_num(estimate.coefficients)) + sample.compute_norm(
            estimate.fitted
        )
        max_error = PRINTED_PRECISION * sample.response_norm + MARGIN * precision * (
            magnitude if sample.family.is_linear else sample.compute_norm(estimate.fitted) * 1e3
        )
        return bool(sample.compute_norm(sample.predict(estimate.coefficients) - estimate.fitted) <= max_error)

    def _diagnose_rank(self) -> Iterator[Finding]:
        expected_rank = self.reference.recomputed.rank
        rank = self.statistics.get("rank", expected_rank)
        if rank == expected_rank or (not self.candidate_fit.matches_reference and 0 <= rank <= len(self.sample.names)):
            return
        if is_defensible_rank(self.sample, rank):
            yield Finding(FindingCode.RANK_TOLERANCE, "rank", {"actual": rank, "expected": expected_rank})
        else:
            yield self.compare_statistic(RANK).build_unexplained_finding()

    def _diagnose_statistic(self, statistic: LinearStatistic) -> list[Finding]:
        """Return the findings on `statistic`, and record it as unchecked if some value could not be compared."""
        value = self.statistics[statistic.name]
        if self.reference.is_equal_to_12_digits(statistic, value, self.reference.record.statistics.get(statistic.name)):
            return []
        comparison = self.compare_statistic(statistic)
        if comparison.is_within_base_tolerance:
            if comparison.has_skipped_difference():
                self.unchecked.append(statistic.name)
            return []
        if self.statistics.get(CONVERGED.name) == 0 and not self.candidate_fit.matches_reference:
            # Its statistics may be from an earlier iteration.
            self.unchecked.append(statistic.name)
            return []
        if np.count_nonzero(skipped := self._estimability.get_skipped_mask(statistic)):
            comparison = self.compare_statistic(statistic, skipped=skipped)
        findings = self._diagnose_out_of_fold(comparison) if statistic is OUT_OF_FOLD else comparison.diagnose()
        if (
            statistic is TERM_DF
            and any(finding.code is FindingCode.UNEXPLAINED for finding in findings)
            and self._has_aliased_term_dfs(value)
        ):
            findings = [Finding(FindingCode.ALIASED_DF, "convention", {"switch": "term_df", "value": "columns"})]
        if comparison.is_unchecked or comparison.has_skipped_values:
            self.unchecked.append(statistic.name)
        return findings

    def _has_aliased_term_dfs(self, actual_dfs: Any) -> bool:
        """Return True if `actual_dfs` exceeds R's degrees of freedom only by counting aliased columns.

        The number of aliased columns in a term depends on the formula parser.
        """
        expected_dfs = np.nan_to_num(self.reference.get_statistic(TERM_DF))
        actual_dfs = np.nan_to_num(actual_dfs)
        is_collinear_term = np.array(
            [self._estimability.collinear_mask[term.columns].any() for term in self.sample.terms], dtype=bool
        )
        column_count = sum(len(term.columns) for term in compress(self.sample.terms, is_collinear_term))
        is_count = (actual_dfs >= 0).all() and not (actual_dfs % 1).any()
        has_extra_dfs = (
            expected_dfs[is_collinear_term].sum()
            < actual_dfs[is_collinear_term].sum()
            <= column_count + self.sample.intercept
        )
        return bool(is_count and has_extra_dfs and (actual_dfs == expected_dfs)[~is_collinear_term].all())

    def _diagnose_out_of_fold(self, comparison: StatisticComparison) -> list[Finding]:
        """Return the findings on the out-of-fold predictions in `comparison`.

        They do not follow from the candidate's single fit, so no convention can be proved for them.
        """
        # A solver may stop one iteration before R, whose stopping rule leaves an error beyond the printed digits.
        if not self.sample.family.is_linear and not comparison.is_difference_visible():
            return []
        if comparison.matches_reference():
            return comparison.diagnose_rounding()
        if self.candidate.is_port and (tolerance := self.candidate.metadata.solver_tolerance):
            # verdict_rule.py bounds the size of the difference.
            return [Finding(FindingCode.CONVERGENCE, "early-stop", {"evidence": "tolerance", "tolerance": tolerance})]
        return comparison.diagnose_imprecision() or [comparison.build_unexplained_finding()]

    @cached_property
    def _estimability(self) -> Estimability:
        return Estimability(self.reference, self.candidate_fit, self.statistics)
