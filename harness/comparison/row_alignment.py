"""Aligns the rows of two samples by their values.

Each row gets a key from the columns that the samples have in common, and rows with equal keys are paired. Several
methods of building keys are tried, and the alignment under which the most columns agree is chosen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.common.arrays import Floats, Integers, Mask
from harness.common.linalg import EPS, compute_r_factor, drop_aliased_columns
from harness.comparison.column_space import ColumnSpace, are_columns_close, match_identical_columns
from harness.comparison.row_keys import (
    MAX_CHANCE_DISTINCT_COUNT,
    RowKeys,
    get_distinct_values,
    list_responses,
    rank_distinct_values,
)
from harness.model.sample import Sample


class RowAlignment(NamedTuple):
    """Pairs of row indices: row `reference[i]` of R's sample is row `candidate[i]` of the candidate's."""

    reference: Integers
    candidate: Integers
    is_guessed: Mask | None = None  # the pairs that were chosen among tied rows that differ

    @property
    def is_certain(self) -> bool:
        return self.is_guessed is None or not self.is_guessed.any()

    def drop_guessed_pairs(self) -> "RowAlignment":
        """Return this alignment without the pairs in `is_guessed`."""
        if self.is_guessed is None:
            return self
        return RowAlignment(self.reference[~self.is_guessed], self.candidate[~self.is_guessed])


class _Agreement(NamedTuple):
    """How much of two samples agrees under an alignment."""

    column_count: int  # the columns of either sample in the span of the other, plus the response, weights and offset
    is_complete: bool


def align_rows(reference: Sample, candidate: Sample) -> RowAlignment | None:
    """Return the best alignment of the rows of `candidate` with those of `reference`, or None if there is none.

    The candidate's row numbers are tried first, but are accepted only if the values confirm them.
    """
    by_row_number = RowAlignment(*_join_keys(reference.rows, candidate.rows))
    if candidate.built_by != "yours":
        return by_row_number  # the row numbers were assigned by r2check
    max_pair_count = min(len(reference.rows), len(candidate.rows))
    if len(by_row_number.reference) == max_pair_count and _is_alignment_confirmed(reference, candidate, by_row_number):
        return by_row_number
    if permutation := _align_as_permutation(reference, candidate):
        return permutation
    best = None
    best_score = (1, 0, 0.0, False)
    for alignment in _generate_alignments(reference, candidate, by_row_number):
        agreement = _measure_agreement(reference, candidate, alignment)
        if agreement.is_complete and len(alignment.reference) == max_pair_count:
            return RowAlignment(alignment.reference, alignment.candidate)  # every guessed pair is confirmed
        # In a balanced design the columns agree under several alignments, and only the response distinguishes them.
        response_distance = float(
            np.abs(reference.response[alignment.reference] - candidate.response[alignment.candidate]).sum()
        )
        score = (
            agreement.column_count,
            len(alignment.reference),
            0 if alignment is by_row_number else -response_distance,
            alignment.is_certain,
        )
        if score > best_score:
            best, best_score = alignment, score
    return best


def select_rows(values: Floats, rows: Integers) -> Floats:
    """Return `values[rows]`, without a copy if `rows` is every index in order."""
    return values if len(rows) == len(values) and (np.diff(rows) == 1).all() else values[rows]


def _is_alignment_confirmed(reference: Sample, candidate: Sample, alignment: RowAlignment) -> bool:
    """Return True if the responses agree under `alignment` and identify each row, with the equal columns if needed."""
    response = select_rows(reference.response, alignment.reference)
    if len(response) <= MAX_CHANCE_DISTINCT_COUNT or not are_columns_close(
        response, select_rows(candidate.response, alignment.candidate)
    ):
        return False
    if len(get_distinct_values(response)) == len(response):
        return True
    matrix = select_rows(reference.matrix, alignment.reference)
    matches = match_identical_columns(matrix, select_rows(candidate.matrix, alignment.candidate))
    is_shared = np.array([j in matches for j in range(matrix.shape[1])])
    return len(get_distinct_values(response + _hash_rows(matrix, is_shared))) == len(response)


def _align_as_permutation(reference: Sample, candidate: Sample) -> RowAlignment | None:
    """Return the alignment from one sort of each sample, or None.

    It succeeds if `candidate` is a row permutation of `reference`, and their common columns identify each row.
    """
    if len(reference.rows) != len(candidate.rows) or len(reference.rows) <= MAX_CHANCE_DISTINCT_COUNT:
        return None
    # A column's product with the response does not depend on the order of the rows.
    reference_products, candidate_products = (
        reference.response @ reference.matrix,
        candidate.response @ candidate.matrix,
    )
    is_same = np.isclose(reference_products[:, None], candidate_products, rtol=1e-9, atol=0)
    is_same &= (is_same.sum(axis=0) == 1) & (is_same.sum(axis=1, keepdims=True) == 1)
    multipliers = is_same * np.random.default_rng(0).random(len(candidate_products))
    reference_hashes = reference.response + np.einsum("ij,j->i", reference.matrix, multipliers.sum(axis=1))
    candidate_hashes = candidate.response + np.einsum("ij,j->i", candidate.matrix, multipliers.sum(axis=0))
    reference_order, candidate_order = np.argsort(reference_hashes), np.argsort(candidate_hashes)
    candidate_indices = np.empty_like(candidate_order)
    candidate_indices[reference_order] = candidate_order
    are_distinct = (
        np.diff(reference_hashes[reference_order]).min() > 16 * EPS * np.abs(reference_hashes).max()
    )  # by more than rounding
    if (
        are_distinct
        and are_columns_close(reference_hashes, candidate_hashes[candidate_indices])
        and are_columns_close(reference.response, candidate.response[candidate_indices])
    ):
        return RowAlignment(np.arange(len(candidate_indices)), candidate_indices)
    return None


def _hash_rows(matrix: Floats, columns: Mask | bool = True) -> Floats:
    """Return a number for each row of `matrix`, which is equal only for rows that are equal in `columns`."""
    multipliers = np.random.default_rng(0).random(matrix.shape[1]) * columns
    return np.asarray(np.einsum("ij,j->i", matrix, multipliers))  # unlike BLAS, einsum rounds every row identically


def _generate_alignments(reference: Sample, candidate: Sample, by_row_number: RowAlignment) -> Iterator[RowAlignment]:
    """Yield the alignments to try, in order of preference among those with equal scores."""
    # Two tables that are sorted by their response agree in it, regardless of the order of ties.
    is_sorted = any((sign * np.diff(candidate.response) >= 0).all() for sign in (1, -1))
    if not is_sorted:
        yield by_row_number
    strict = RowKeys(reference, candidate)
    strict.add_columns()
    yield _align_by_keys(strict)
    if not strict.is_conclusive:
        lenient = RowKeys(reference, candidate)
        lenient.add_equal_columns(may_unpair=True)
        yield _align_by_keys(lenient)
    if len(reference.rows) == len(candidate.rows):
        by_response = RowKeys(reference, candidate)
        by_response.add_response_by_rank()  # a monotone transformation preserves the ranks
        yield _align_by_keys(by_response)  # these keys are unaffected by columns that agree by chance
        by_response.add_columns()
        yield _align_by_keys(by_response)
    if is_sorted:
        yield by_row_number


def _measure_agreement(reference: Sample, candidate: Sample, alignment: RowAlignment) -> _Agreement:
    """Return the agreement of `reference` and `candidate` on the rows that `alignment` pairs."""
    if not len(alignment.reference):
        return _Agreement(0, False)
    response = candidate.response[alignment.candidate]
    same_response = any(
        are_columns_close(values[alignment.reference], response) for values in list_responses(reference)
    )
    ones = np.ones((len(alignment.reference), 1))
    matrices = [
        np.column_stack([ones, sample.matrix[rows]])
        for sample, rows in ((reference, alignment.reference), (candidate, alignment.candidate))
    ]
    if len(ones) <= max(sample.shape[1] for sample in matrices):  # with so few rows, any columns span any other
        return _Agreement(int(same_response), False)

    reference_factor, candidate_factor = np.hsplit(compute_r_factor(matrices), [matrices[0].shape[1]])
    is_spanned = np.append(
        ColumnSpace(reference_factor).contains(candidate_factor),
        ColumnSpace(candidate_factor).contains(reference_factor),
    )
    is_constant = ColumnSpace(reference_factor[:, :1]).contains(np.column_stack([candidate_factor, reference_factor]))
    weight_and_offset_matches = [
        are_columns_close(a[alignment.reference], b[alignment.candidate])
        for a, b in ((reference.weights, candidate.weights), (reference.offset, candidate.offset))
        if a is not None and b is not None and np.ptp(a)
    ]
    column_count = int((is_spanned & ~is_constant).sum()) + 2 * same_response + sum(weight_and_offset_matches)
    return _Agreement(column_count, bool(is_spanned.all()) and all(weight_and_offset_matches) and same_response)


def _join_keys(a: Integers, b: Integers) -> tuple[Integers, Integers]:
    """Return the indices into `a` and `b` that pair equal keys. The rows of a repeated key are paired in order."""
    if np.array_equal(a, b):
        return np.arange(len(a)), np.arange(len(a))
    order_a, order_b = np.argsort(a, kind="stable"), np.argsort(b, kind="stable")
    sorted_a, sorted_b = a[order_a], b[order_b]
    occurrence = np.arange(len(a)) - np.searchsorted(sorted_a, sorted_a)
    sorted_indices = np.searchsorted(sorted_b, sorted_a) + occurrence
    is_matched = sorted_indices < np.searchsorted(sorted_b, sorted_a, side="right")
    original_order = np.argsort(order_a[is_matched])
    return order_a[is_matched][original_order], order_b[sorted_indices[is_matched]][original_order]


def _align_by_keys(keys: RowKeys) -> RowAlignment:
    """Return the alignment that pairs equal `keys`, with the pairs among differing tied rows marked as guessed."""
    reference_counts, candidate_counts = keys.counts
    if max(reference_counts.max(), candidate_counts.max()) == 1:
        return RowAlignment(*_join_keys(keys.reference_keys, keys.candidate_keys))
    reference_order, candidate_order = _order_tied_rows(keys)
    reference_indices, candidate_indices = _join_keys(
        keys.reference_keys[reference_order], keys.candidate_keys[candidate_order]
    )
    pair_order = np.argsort(reference_order[reference_indices])
    reference_indices, candidate_indices = (
        reference_order[reference_indices][pair_order],
        candidate_order[candidate_indices][pair_order],
    )
    # A tie is harmless if the tied rows are identical in the sample that has at least as many of them.
    is_reference_uniform = _are_rows_equal_by_key(keys.reference_keys, keys.reference.matrix, len(candidate_counts))
    is_candidate_uniform = _are_rows_equal_by_key(keys.candidate_keys, keys.candidate.matrix, len(candidate_counts))
    is_harmless = (is_reference_uniform & (reference_counts >= candidate_counts)) | (
        is_candidate_uniform & (candidate_counts >= reference_counts)
    )
    return RowAlignment(
        reference_indices,
        candidate_indices,
        ~(is_harmless[keys.reference_keys[reference_indices]] & keys.is_informative),
    )


def _are_rows_equal_by_key(keys: Integers, matrix: Floats, key_count: int) -> Mask:
    """Return, for each of `key_count` keys, whether all the rows of `matrix` with that key are equal."""
    hashes, hash_by_key = _hash_rows(matrix), np.zeros(key_count)
    hash_by_key[keys] = hashes
    return np.asarray(np.bincount(keys, hashes != hash_by_key[keys], key_count) == 0)


def _order_tied_rows(keys: RowKeys) -> tuple[Integers, Integers]:
    """Return a row order for each sample of `keys`, to break ties.

    Rows are sorted by values that do not depend on the coding: the response, a projection and the leverage.
    """
    value_by_key = np.random.default_rng(0).random(len(keys.counts[0]))
    orders = []
    for sample, sample_keys in ((keys.reference, keys.reference_keys), (keys.candidate, keys.candidate_keys)):
        matrix = np.column_stack([np.ones(len(sample_keys)), sample.matrix])
        basis = np.linalg.qr(matrix[:, drop_aliased_columns(compute_r_factor([matrix]), matrix.shape[1])[0]])[0]
        projection, leverage = basis @ (basis.T @ value_by_key[sample_keys]), np.einsum("ij,ij->i", basis, basis)
        response = sample.response * (not keys.has_response)
        weights_and_offset = [part for part in (sample.weights, sample.offset) if part is not None]
        # The last keys come from the sample's matrix, which keeps the rows of one group together.
        invariant_ranks = [rank_distinct_values(values) for values in (response, projection, leverage)]
        orders.append(np.lexsort([*invariant_ranks, _hash_rows(matrix), *weights_and_offset][::-1]))
    return orders[0], orders[1]
