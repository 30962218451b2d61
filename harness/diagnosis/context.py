"""The context of a comparison, with the means to search for the model that gave some statistics."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.comparison.context import ComparisonContext
from harness.solver.regression_data import RegressionData


@dataclass(frozen=True)
class DiagnosisContext(ComparisonContext):
    # Yields the samples that a port might fit instead of R's, given the number of specification errors.
    generate_candidates: Callable[[int], Iterable[RegressionData]] = lambda _: ()
