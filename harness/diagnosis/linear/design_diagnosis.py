"""The comparison of two samples, with what is particular to `lm` and `glm`: families, float32 and Poisson rates."""

from dataclasses import replace

import numpy as np

from harness.common.arrays import Floats
from harness.common.linalg import ALIASING_TOLERANCE
from harness.comparison.column_space import are_columns_close
from harness.comparison.context import ComparisonContext
from harness.comparison.design_comparison import DesignComparison
from harness.diagnosis.linear.fix_suggestions import suggest_design_fix
from harness.diagnosis.linear.solver_diagnosis import is_single_precision
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import FitMetadata
from harness.solver.regression_data import RegressionData

_FLOAT32_PRECISION = 1e-5  # of a column space whose columns were rounded to float32
_FLOAT32_ROW_COUNT = 200  # so many rows show whether data are float32


class LinearDesignComparison(DesignComparison):
    """Adds to each finding the fix for a fit that was made as `metadata` says.

    Attributes
    ----------
    is_same_family : bool
    response_ratio : array or float
        R's response over the candidate's, on the aligned rows. It is 1 unless one side fits Poisson rates.
    """

    reference: RegressionData

    def __init__(
        self, reference: RegressionData, candidate: RegressionData, metadata: FitMetadata, context: ComparisonContext
    ) -> None:
        findings = []
        compared_reference, compared_candidate = _round_like(reference, candidate), candidate
        if compared_reference is not reference:
            findings.append(Finding(FindingCode.SINGLE_PRECISION, "float32-data"))
        self.is_same_family = _is_same_family(reference, candidate, metadata)
        if not self.is_same_family:
            expected, actual = (str(each.family) if each.family.is_glm else None for each in (reference, candidate))
            findings.append(Finding(FindingCode.DIFFERENT_FAMILY, "family", {"expected": expected, "actual": actual}))
        precision = ALIASING_TOLERANCE if compared_reference is reference else _FLOAT32_PRECISION
        is_rate_form = self.is_same_family and _is_other_poisson_form(reference, candidate)
        if is_rate_form:
            compared_reference, compared_candidate = _convert_to_counts(reference), _convert_to_counts(candidate)
            findings.append(Finding(FindingCode.DIFFERENT_CODING, "rate-form"))
        super().__init__(
            compared_reference,
            compared_candidate,
            context,
            has_names=metadata.has_names,
            precision=precision,
            prior_findings=findings,
        )
        self.response_ratio: Floats | float = 1.0
        if is_rate_form and self.alignment:
            candidate_weights = candidate.weights_or_ones[self.alignment.candidate]
            self.response_ratio = candidate_weights / reference.weights_or_ones[self.alignment.reference]
        self.findings = [
            replace(finding, suggested_fix=suggest_design_fix(finding, reference, context.r_expressions, metadata))
            for finding in (_reject_rescaled_weights(finding, reference) for finding in self.findings)
        ]


def _reject_rescaled_weights(finding: Finding, reference: RegressionData) -> Finding:
    """Return `finding`, as `different-weights` if it is of rescaled weights and no dispersion absorbs the factor."""
    if finding.code is not FindingCode.RESCALED_WEIGHTS or reference.family.has_dispersion:
        return finding
    details = {**finding.details, "family": reference.family.name}
    return Finding(FindingCode.DIFFERENT_WEIGHTS, "weights-rescaled-without-dispersion", details)


def _is_same_family(reference: RegressionData, candidate: RegressionData, metadata: FitMetadata) -> bool:
    """Return True if the two have one family and link. `glm` with the Gaussian family is `lm`."""
    expected, actual = reference.family, candidate.family
    if metadata.interface == "sklearn":  # it reports no dispersion, so for it a quasi family is the plain one
        return (expected.distribution, expected.link) == (actual.distribution, actual.link)
    return (expected.name, expected.link) == (actual.name, actual.link)


def _round_like(reference: RegressionData, candidate: RegressionData) -> RegressionData:
    """Return `reference`, with its matrix and its response each rounded to float32 if that of `candidate` was."""
    for part in ("matrix", "response"):
        actual, expected = getattr(candidate, part)[:_FLOAT32_ROW_COUNT], getattr(reference, part)
        first_rows = expected[:_FLOAT32_ROW_COUNT]
        if is_single_precision(actual.ravel()) and (first_rows.astype(np.float32) != first_rows).any():
            rounded = expected.astype(np.float32).astype(float)
            # Round numbers are float32 values too, so the proof is a value that rounding has changed.
            if is_single_precision(actual[np.isin(actual, np.setdiff1d(rounded, expected))]):
                reference = replace(reference, **{part: rounded})
    return reference


def _is_other_poisson_form(reference: RegressionData, candidate: RegressionData) -> bool:
    """Return True if two log-linear Poisson samples have other responses, and the same total of weighted counts."""
    if (reference.family.distribution, reference.family.link) != ("poisson", "log"):
        return False
    if reference.weights is None and candidate.weights is None:
        return False
    if not reference.n == len(reference.rows) == candidate.n == len(candidate.rows):
        return False
    if are_columns_close(np.sort(reference.response), np.sort(candidate.response)):
        return False
    expected, actual = (sample.weights_or_ones @ sample.response for sample in (reference, candidate))
    return bool(np.isclose(actual, expected, rtol=1e-9, atol=0))


def _convert_to_counts(sample: RegressionData) -> RegressionData:
    """Return the unweighted Poisson sample that has the same estimates, deviance and covariance as `sample`."""
    weights = sample.weights_or_ones
    return replace(sample, response=sample.response * weights, weights=None, offset=sample.add_offset(np.log(weights)))
