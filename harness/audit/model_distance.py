"""Measure whether a Python fit that differs from an R model is plausibly a port of it."""

import re
from typing import NamedTuple

import numpy as np

from harness.common.arrays import Floats
from harness.comparison.column_comparison import ColumnComparison
from harness.comparison.column_space import estimate_rounding_noise
from harness.diagnosis.comparator import compare_designs
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord

_MIN_SHARED_ROW_PROPORTION = 1 / 4  # of the rows of the smaller fit
_MIN_SHARED_TERM_PROPORTION = 1 / 2  # of the terms of both fits
_MAX_DISCRETE_VALUE_COUNT = 8  # this few distinct values can have the same rank order by chance


class ModelDistance(NamedTuple):
    error_count: int  # the number of distinct failing codes
    unshared_proportion: float  # the proportion of rows, plus that of terms, that only one of the fits has


def compute_model_distance(reference: ModelRecord, candidate: ModelRecord) -> ModelDistance | None:
    """Return the distance from `candidate` to `reference`.

    Return None unless they share their response, some rows, and most terms.
    """
    comparison = compare_designs(reference, candidate)
    error_codes = {finding.code for finding in comparison.findings if finding.fails}
    if not error_codes:
        return ModelDistance(0, 0)
    alignment = comparison.alignment
    row_counts = (reference.sample.n, candidate.sample.n)
    if alignment is None or len(alignment.reference) < _MIN_SHARED_ROW_PROPORTION * min(row_counts):
        return None
    has_other_terms = FindingCode.DIFFERENT_COLUMNS in error_codes or not alignment.is_certain
    has_other_response = FindingCode.DIFFERENT_RESPONSE in error_codes
    if has_other_response:
        responses = comparison.reference.response[alignment.reference], candidate.sample.response[alignment.candidate]
        if not (_is_same_variable(*responses) or _is_dichotomised(*responses) or _is_dichotomised(*responses[::-1])):
            return None
        # Rows can be aligned by the rank of the response, so only a shared predictor shows that the two are related.
        if has_other_terms and not np.ptp(reference.sample.matrix, axis=0).any():
            return None
    term_proportion = 1.0
    if has_other_terms:
        reference_matrix = comparison.reference.matrix[alignment.reference]
        candidate_matrix = candidate.sample.matrix[alignment.candidate]
        term_proportion = _compute_shared_term_proportion(
            ColumnComparison(comparison.reference, reference_matrix, candidate_matrix, candidate.sample.names)
        )
    if term_proportion < _MIN_SHARED_TERM_PROPORTION:
        return None
    return ModelDistance(len(error_codes), 2 - term_proportion - len(alignment.reference) / max(row_counts))


def _is_same_variable(first: Floats, second: Floats) -> bool:
    """Return True if `second` is `first` on another scale, or rounded, or with a few values changed."""
    if min(len(np.unique(first)), len(np.unique(second))) <= _MAX_DISCRETE_VALUE_COUNT:
        return bool(np.ptp(first) and np.ptp(second) and abs(np.corrcoef(first, second)[0, 1]) > 0.9999)
    steps = np.diff(second[np.lexsort((second, first))])[np.diff(np.sort(first)) > 0]
    return bool(
        (steps >= 0).all()
        or (steps <= 0).all()
        or np.mean(np.abs(first - second) <= estimate_rounding_noise(first)) > 3 / 4
    )


def _is_dichotomised(binary: Floats, values: Floats) -> bool:
    """Return True if `binary` has two values, and a threshold on `values` separates them."""
    if len(np.unique(binary)) != 2 or len(np.unique(values)) <= _MAX_DISCRETE_VALUE_COUNT:
        return False
    lower, upper = values[binary == binary.min()], values[binary == binary.max()]
    return bool(lower.max() < upper.min() or upper.max() < lower.min())


def _compute_shared_term_proportion(columns: ColumnComparison) -> float:
    """Return the proportion of both sides' terms that the other side also has, possibly on another scale."""
    reference_space = columns.reference_space.extend(columns.constant_factor)
    candidate_space = columns.candidate_space.extend(columns.constant_factor)
    is_in_candidate = candidate_space.contains(columns.reference_factor)
    is_in_reference = reference_space.contains(columns.candidate_factor)
    is_varying = np.ptp(columns.candidate_matrix, axis=0) > 0
    if len(columns.reference_matrix) <= max(
        reference_space.rank, candidate_space.rank
    ):  # the columns span every vector
        return 0
    rescaled_pairs = [
        (i, j)
        for i in np.flatnonzero(~is_in_candidate)[:10]
        for j in np.flatnonzero(~is_in_reference)[:10]
        if _is_same_variable(columns.reference_matrix[:, i], columns.candidate_matrix[:, j])
    ]
    for i, j in rescaled_pairs:
        is_in_candidate[i] = is_in_reference[j] = True
    # patsy names a term's columns by the term, with each level in square brackets.
    is_shared_by_term = {
        re.sub(r"\[[^]]*\]", "", name): is_in_reference[j]
        for j, name in enumerate(columns.candidate_names)
        if is_varying[j]
    }
    is_shared = [*(is_in_candidate[term.columns].any() for term in columns.terms), *is_shared_by_term.values()]
    return float(np.mean(is_shared)) if is_shared else 1
