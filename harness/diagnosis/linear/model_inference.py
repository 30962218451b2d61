"""Infers the model of a fit that does not store its sample, when R's sample does not reproduce its statistics."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.diagnosis.context import DiagnosisContext
from harness.diagnosis.linear.design_diagnosis import LinearDesignComparison
from harness.diagnosis.linear.model_search import ModelMatch, SearchResult, search_models
from harness.diagnosis.linear.penalty import build_penalty_finding
from harness.diagnosis.linear.separate_design import INFERRED_SAMPLE_CODES
from harness.model.comparison_result import Caveat, ComparisonResult
from harness.model.finding import Finding
from harness.model.record import Penalty
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData

# A match is proof if it has this many significant digits and a chance match is less probable than this.
_MIN_PROOF_DIGITS = 6
_MAX_PROOF_PROBABILITY = 0.001
# Some pair of mutations nearly always matches a number with few digits. Above this probability, none is reported.
_MAX_PAIR_PROBABILITY = 0.05


def infer_model_from_statistics(
    result: ComparisonResult[LinearRecord],
    candidate: LinearRecord,
    sample: RegressionData,
    context: DiagnosisContext,
    compare_record: Callable[[LinearRecord], ComparisonResult[LinearRecord]],
) -> ComparisonResult[LinearRecord]:
    """Return `result`, revised by a search for the mutations of `sample` that reproduce `candidate.statistics`.

    `result` compares `candidate` as a fit of R's `sample`. `context` generates the mutated samples, and
    `compare_record` compares a matching record with R's.
    """
    # A single statistic that a variant of its formula reproduces may equally come from another model.
    is_ambiguous = result.fails and result.same_fit is None
    # The search finds the sample that was fitted, which gives the finding's details and suggested fix.
    lacks_details = any(finding.code in INFERRED_SAMPLE_CODES for finding in result.findings)
    is_partial = candidate.lacks_some_coefficients  # they may be all the coefficients of a smaller model
    precision_caveat: Caveat = "few-digits" if candidate.resolution else ""
    if not (result.is_unexplained or is_ambiguous or lacks_details or is_partial):
        if not candidate.resolution:
            return result
        return replace(result, caveat="few-digits" if result.findings else "rounded")

    def compare_match(match: ModelMatch) -> ComparisonResult[LinearRecord]:
        fit = match.fit
        if not match.ridge and not fit.resolution:
            return compare_record(fit)
        # This sample reproduces the printed statistics, so only its differences from R's remain to be found.
        findings = [build_penalty_finding(Penalty(match.ridge), fit.metadata)] if match.ridge else []
        if fit.sample is not sample:
            comparison = LinearDesignComparison(sample, fit.sample, fit.metadata, context)
            if comparison.is_same_model and not match.ridge:
                return compare_record(fit)
            findings = [*(finding for finding in comparison.findings if finding.code.is_mistake), *findings]
        return ComparisonResult(fit, False, findings, same_model=False)

    for mutation_count in (1, 2):
        search = search_models(candidate, sample, context, mutation_count)
        # A statistic that a match omits has not been verified.
        results = [
            each
            for each in map(compare_match, search.matches)
            if not each.same_model or _has_all_statistics(each, candidate)
        ]
        if results and mutation_count == 2 and search.chance_match_count > _MAX_PAIR_PROBABILITY:
            return replace(result, caveat="pair-by-chance")
        if results:
            other_findings = result.findings if is_ambiguous and not result.is_unexplained else []
            return _merge_results(candidate, search, results, other_findings)
        if not result.is_unexplained:
            return replace(result, caveat=precision_caveat)
        if not search.is_complete:
            return replace(result, caveat="search-incomplete")
    return replace(result, caveat="search-exhausted")


def _has_all_statistics(result: ComparisonResult[LinearRecord], candidate: LinearRecord) -> bool:
    return result.record.statistics.keys() >= candidate.statistics.keys()


def _merge_results(
    candidate: LinearRecord,
    search: SearchResult,
    results: list[ComparisonResult[LinearRecord]],
    other_findings: list[Finding],
) -> ComparisonResult[LinearRecord]:
    """Return the single result for `candidate` from the `results` of all the matches in `search`.

    Distinct explanations, including `other_findings`, are listed as alternatives without suggested fixes.
    """
    # Prefer a recoding of R's model, which is the simplest explanation.
    if recodings := [result for result in results if result.same_model]:
        return min(recodings, key=lambda result: (result.fails, len(result.findings)))
    by_findings = {
        tuple(replace(finding, suggested_fix="") for finding in result.findings): result for result in results
    }
    distinct = list(by_findings.values())
    if len(distinct) == 1 and not other_findings:
        is_weak = candidate.resolution and (
            search.chance_match_count > _MAX_PROOF_PROBABILITY
            or _count_significant_digits(candidate) < _MIN_PROOF_DIGITS
        )
        return replace(distinct[0], caveat="few-digits" if is_weak else "")
    findings = [
        *other_findings,
        *(replace(finding, suggested_fix="") for result in distinct for finding in result.findings),
    ]
    statistics = {name: value for name, value in candidate.statistics.items() if not np.ndim(value)}
    return ComparisonResult(
        replace(candidate, statistics=statistics), False, findings, caveat="alternatives", same_model=False
    )


def _count_significant_digits(candidate: LinearRecord) -> float:
    """Return the total number of significant digits in the printed statistics of `candidate`."""
    unit_counts = (
        np.abs(candidate.statistics[name]) / (2 * half_unit) for name, half_unit in candidate.resolution.items()
    )
    return float(sum(np.nansum(np.ceil(np.log10(count + 1))) for count in unit_counts))
