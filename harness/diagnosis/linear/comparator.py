"""Compare `lm` and `glm` fits with R's, for `compare`, `audit`, `fixtures check`, `assert_matches` and `port`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.common.arrays import Floats
from harness.comparison.label_check import find_wrong_coefficient_labels
from harness.diagnosis.context import DiagnosisContext
from harness.diagnosis.linear.model_inference import infer_model_from_statistics
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.separate_design import compare_on_separate_design
from harness.diagnosis.linear.shared_design import compare_on_shared_design
from harness.diagnosis.linear.tolerance import BASE_TOLERANCE
from harness.diagnosis.linear.verdict_rule import find_missing_results
from harness.model.comparison_result import ComparisonResult
from harness.model.finding import Finding, ValueDifference
from harness.model.finding_codes import FindingCode
from harness.model.statistics import Axis
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import LINEAR_STATISTICS, LOO_R2


class FitComparator:
    """Compares any number of fits with R's fit `reference`, and measures its tolerances only once."""

    def __init__(
        self, reference: LinearRecord, tolerance: float = BASE_TOLERANCE, context: DiagnosisContext | None = None
    ) -> None:
        with np.errstate(all="ignore"):
            self.reference = Reference(reference, tolerance)
        self.sample = reference.sample
        self.context = context or DiagnosisContext()

    def compare(self, candidate: LinearRecord) -> ComparisonResult[LinearRecord]:
        """Return the result of comparing `candidate` with the reference; the verdict rule applies only to a port."""
        with np.errstate(all="ignore"):
            if nonconvergence := self.reference.nonconvergence:
                return ComparisonResult(candidate, None, [nonconvergence], unchecked=list(candidate.statistics))
            result = self._compare_on_design(candidate)
            if candidate.metadata.is_sample_inferred:
                return infer_model_from_statistics(
                    result, candidate, self.sample, self.context, self._compare_on_design
                )
            return result

    def compare_port(self, candidate: LinearRecord, *, requires_results: bool = True) -> ComparisonResult[LinearRecord]:
        """Return the result of comparing the user's fit `candidate` with the reference, under the verdict rule.

        With `requires_results`, `candidate` fails if it lacks a result that a post-estimation option requests.
        """
        result = self.compare(replace(candidate, is_port=True))
        if not result.fails and (wrong_labels := find_wrong_coefficient_labels(self.sample, result.record)):
            return replace(result, same_fit=False, findings=wrong_labels)
        if not requires_results or result.same_fit is False:
            return result
        return replace(result, findings=[*result.findings, *find_missing_results(self.sample, candidate)])

    def _compare_on_design(self, candidate: LinearRecord) -> ComparisonResult[LinearRecord]:
        """Return the result of comparing `candidate` on the shared design, or else on its separate design."""
        if length_mismatches := list(self._find_length_mismatches(candidate)):
            statistics = {name: value for name, value in candidate.statistics.items() if not np.ndim(value)}
            return ComparisonResult(
                replace(candidate, statistics=statistics), False, length_mismatches, same_model=False
            )
        if candidate.sample is self.sample:
            return compare_on_shared_design(self.reference, candidate)
        return compare_on_separate_design(self.reference, candidate, self.context)

    def _find_length_mismatches(self, candidate: LinearRecord) -> Iterator[Finding]:
        """Yield a finding for each array statistic of `candidate` whose length does not match its axis."""
        for name, value in candidate.statistics.items():
            axis = LINEAR_STATISTICS[name].axis
            if axis is not Axis.MODEL:
                (expected_length,) = axis.get_shape(
                    self.sample if axis in (Axis.TERM, Axis.NEW_ROW) else candidate.sample
                )
                if len(value) != expected_length:
                    yield Finding(
                        FindingCode.UNEXPLAINED,
                        "value-count",
                        {"statistic": name, "actual": len(value), "expected": expected_length},
                    )

    def check_reference(self, *, check_all: bool = False) -> ComparisonResult[LinearRecord]:
        """Return the result of checking R's fit against the built-in solver.

        With `check_all`, every statistic is checked. Otherwise only PRESS is, or the deviance if there is no PRESS.
        """
        reference = self.reference
        statistics = self.reference.record.statistics
        with np.errstate(all="ignore"):
            result = compare_on_shared_design(reference, reference.record)
            if reference.nonconvergence:
                return replace(result, findings=[reference.nonconvergence], causes=[])
            inconsistencies = (
                reference.inconsistencies
                if check_all
                else reference.find_inconsistencies(["press" if "press" in statistics else "deviance"])
            )
        scores = dict(result.scores)
        if LOO_R2.name in scores and "press" in statistics:
            scores[LOO_R2.name] = 1 - statistics["press"] / self.sample.tss  # from R's own hat values
        return replace(result, findings=[*result.findings, *inconsistencies], scores=scores, unchecked=[])

    def gives_reference_fit(self, coefficients: Floats) -> bool:
        """Return True if a fit of the reference's design with `coefficients` has no failing difference."""
        return not self.compare(LinearRecord(self.sample, {"coefficients": coefficients})).fails

    def list_mismatches(self, candidate: LinearRecord) -> Iterator[ValueDifference]:
        """Yield the worst value of each statistic of `candidate`, a fit of R's design, that is out of tolerance."""
        reference = self.reference
        for name, value in candidate.statistics.items():
            statistic = LINEAR_STATISTICS[name]
            with np.errstate(all="ignore"):
                is_accepted = reference.tolerance.is_within_tolerance(
                    statistic, value, reference.get_statistic(statistic), reference.convention
                )
                if is_accepted.all() or reference.is_indeterminate(statistic):
                    continue
                difference = reference.find_worst_value(statistic, value, is_accepted)
            yield difference
