"""Choose how a record of R's is compared: with the refit proofs of `lm` and `glm`, or by what both sides report."""

from harness.comparison.design_comparison import DesignComparison
from harness.comparison.record_comparison import compare_records
from harness.diagnosis.context import DiagnosisContext
from harness.diagnosis.linear.comparator import FitComparator
from harness.diagnosis.linear.design_diagnosis import LinearDesignComparison
from harness.model.comparison_result import ComparisonResult
from harness.model.record import ModelRecord
from harness.solver.linear_record import LinearRecord


class Comparator:
    """Compares any number of the user's fits with the record `reference`.

    `linear` is None unless `reference` is an `lm` or a `glm`.
    """

    def __init__(self, reference: ModelRecord, context: DiagnosisContext) -> None:
        self.reference, self.context = reference, context
        self.linear = FitComparator(reference, context=context) if isinstance(reference, LinearRecord) else None

    def compare_port(self, candidate: ModelRecord) -> ComparisonResult[ModelRecord]:
        """Return the result of comparing `candidate` with the reference, under the verdict rule."""
        if self.linear and isinstance(candidate, LinearRecord):
            return self.linear.compare_port(candidate)
        return compare_records(self.reference, candidate, self.context)


def compare_designs(reference: ModelRecord, candidate: ModelRecord) -> DesignComparison:
    """Return the comparison of the samples of two records, with the equivalences that their class has."""
    context = DiagnosisContext()
    if isinstance(reference, LinearRecord) and isinstance(candidate, LinearRecord):
        return LinearDesignComparison(reference.sample, candidate.sample, candidate.metadata, context)
    return DesignComparison(reference.sample, candidate.sample, context, has_names=candidate.metadata.has_names)
