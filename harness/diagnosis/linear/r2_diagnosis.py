"""Explain why a reported R² differs from the R² of the candidate's predictions."""

import numpy as np

from harness.diagnosis.linear.convention_variants import list_alternatives
from harness.diagnosis.linear.fit_comparison import FitComparison
from harness.model.finding_codes import FindingCode
from harness.solver.convention import Convention
from harness.solver.linear_statistics import R2


def diagnose_r2_gap(fit_comparison: FitComparison) -> list[FindingCode]:
    """Return the causes of the difference between the reported and the prediction R² of `fit_comparison`, if any."""
    sample = fit_comparison.sample
    estimate = fit_comparison.candidate_fit.estimate
    reported_r2 = fit_comparison.statistics.get("r2")
    if not sample.tss:
        return [FindingCode.CONSTANT_RESPONSE]
    if reported_r2 is None:
        return []
    prediction_r2 = estimate.compute_r2(Convention())
    if abs(reported_r2 - prediction_r2) <= fit_comparison.reference.tolerance.relative * max(abs(prediction_r2), 1):
        return []
    if fit_comparison.reference.is_indeterminate(R2):
        return [FindingCode.OFFSET]  # the response minus the offset is constant
    if estimate.rank == 0 and reported_r2 == 0 and not sample.family.is_glm:
        return [FindingCode.EMPTY_MODEL]

    if not np.isfinite(reported_r2) and not np.isfinite(fit_comparison.reference.get_statistic(R2)):
        return [FindingCode.THROUGH_ORIGIN]  # a linear predictor of zero gives no valid mean in this family
    comparison = fit_comparison.compare_statistic(R2)
    alternatives = list_alternatives(R2, Convention(), sample)
    if (proof := comparison.find_proof(alternatives)) is None:
        findings = comparison.diagnose_imprecision(alternatives)
        return [findings[-1].code if findings else FindingCode.UNEXPLAINED]
    zero_baseline_code = (
        FindingCode.IMPLICIT_INTERCEPT if sample.solution.spans_constant else FindingCode.THROUGH_ORIGIN
    )
    codes_by_value = {"zero": zero_baseline_code, "less": FindingCode.OFFSET, "in-fitted": FindingCode.OFFSET_IN_FITTED}
    codes = [codes_by_value.get(variant.value, variant.code) for variant in proof.variants]
    if sample.family.is_linear and comparison.is_visibly_rounded(proof.convention):
        codes.append(FindingCode.ROUNDING)
    return codes
