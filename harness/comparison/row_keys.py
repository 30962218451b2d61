"""Assigns a key to each row of two samples, from the columns that they have in common."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.comparison.column_space import estimate_rounding_noise
from harness.model.sample import Sample

MAX_CHANCE_DISTINCT_COUNT = 8  # a column with more distinct values than this is not matched by chance
_MAX_COLUMNS = 60  # the number of columns of each sample that are used for keys
_MAX_SAMPLED_VALUES = 200  # the number of a column's distinct values that are looked up in another column
_MIN_SHARED_PROPORTION = 0.25  # the proportion of those that must occur there to pair the columns


def list_responses(reference: Sample) -> tuple[Floats, Floats]:
    """Return the response of `reference`, and the alternative that a port may use.

    The alternative is the response minus the offset, or with successes and failures swapped, where either applies.
    """
    if reference.offset is not None and reference.absorbs_offset:
        return reference.response, reference.response_less_offset
    is_proportion = reference.response.min() >= 0 and reference.response.max() <= 1
    return reference.response, 1 - reference.response if is_proportion else reference.response


def get_distinct_values(values: Floats) -> Floats:
    """Return the distinct elements of `values` in ascending order."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, np.diff(ordered) != 0)])


def rank_distinct_values(values: Floats) -> Integers:
    """Return the zero-based dense rank of each of `values`. Values that differ only by rounding share a rank."""
    order = np.argsort(values)
    codes = np.empty(len(values), dtype=np.int64)
    codes[order] = np.append(0, np.cumsum(np.diff(values[order]) > estimate_rounding_noise(values)))
    return codes


class RowKeys:
    """Keys for the rows of `reference` and `candidate`.

    All rows start with the same key. Each added column refines the keys, provided that the rows can still be paired.
    """

    def __init__(self, reference: Sample, candidate: Sample) -> None:
        self.reference = reference
        self.candidate = candidate
        self._keys = np.zeros(
            len(reference.rows) + len(candidate.rows), dtype=np.int64
        )  # reference rows, then candidate rows
        self._pair_count = self._max_pair_count = min(len(reference.rows), len(candidate.rows))
        self._reference_columns = [*list_responses(reference), *_list_non_response_columns(reference)]
        self._candidate_columns = [candidate.response, *_list_non_response_columns(candidate)]
        self._used_columns: set[int] = set()  # indices of candidate columns
        self._has_many_values = False

    @property
    def reference_keys(self) -> Integers:
        return self._keys[: len(self.reference.rows)]

    @property
    def candidate_keys(self) -> Integers:
        return self._keys[len(self.reference.rows) :]

    @property
    def counts(self) -> tuple[Integers, Integers]:
        """The number of rows with each key, in the reference and in the candidate."""
        return self._count_rows_by_key(self._keys)

    @property
    def has_response(self) -> bool:
        return 0 in self._used_columns

    @property
    def is_informative(self) -> bool:
        """Whether the keys are evidence of a match.

        If one sample has extra rows, columns with few distinct values can agree by chance.
        """
        return self._has_many_values or len(self.reference.rows) == len(self.candidate.rows)

    @property
    def is_conclusive(self) -> bool:
        """Whether every row of the smaller sample is paired, and most are paired uniquely."""
        reference_counts, candidate_counts = self.counts
        return (
            self._pair_count == self._max_pair_count
            and 2 * int(((reference_counts == 1) & (candidate_counts == 1)).sum()) > self._pair_count
        )

    def add_columns(self) -> None:
        """Refine the keys by every column that preserves all pairs: equal, then recoded, then equal in rank."""
        self.add_equal_columns(may_unpair=False)
        if not self._is_finished():
            reference_columns = [
                *map(_scale_to_unit_interval, self._reference_columns),
                *islice(_generate_indicators(self.reference), _MAX_COLUMNS),
            ]
            candidate_columns = [
                *map(_scale_to_unit_interval, self._candidate_columns),
                *islice(_generate_indicators(self.candidate), _MAX_COLUMNS),
            ]
            self._add_shared_columns(reference_columns, candidate_columns, may_unpair=False)
        # Any two columns without ties have the same ranks, so only existing keys can confirm a match by rank.
        if len(self.reference.rows) == len(self.candidate.rows) and self._used_columns and not self._is_finished():
            self._add_columns_by_rank()

    def add_equal_columns(self, *, may_unpair: bool) -> None:
        """Refine the keys by the columns that share values.

        With `may_unpair`, a column may remove chance pairs, which arise if each sample has rows that the other lacks.
        """
        self._add_shared_columns(self._reference_columns, self._candidate_columns, may_unpair=may_unpair)

    def add_response_by_rank(self) -> None:
        """Refine the keys by the rank of the response, if that preserves all pairs."""
        self._refine_keys(
            0,
            np.append(rank_distinct_values(self.reference.response), rank_distinct_values(self.candidate.response)),
            self._pair_count,
        )

    def _add_shared_columns(
        self, reference_columns: list[Floats], candidate_columns: list[Floats], *, may_unpair: bool
    ) -> None:
        for i, j, has_many_values in _find_shared_columns(reference_columns, candidate_columns):
            if self._is_finished():
                return
            min_pair_count = self._pair_count
            if may_unpair and has_many_values:
                min_pair_count = (self._pair_count + 1) // 2 if self._used_columns else 3
            if j not in self._used_columns:
                self._refine_keys(
                    j, rank_distinct_values(np.append(reference_columns[i], candidate_columns[j])), min_pair_count
                )

    def _add_columns_by_rank(self) -> None:
        reference_ranks = [rank_distinct_values(column) for column in self._reference_columns]
        candidate_ranks = {
            j: rank_distinct_values(column)
            for j, column in enumerate(self._candidate_columns)
            if j not in self._used_columns
        }
        for j in sorted(candidate_ranks, key=lambda j: -candidate_ranks[j].max()):
            for reference_codes, codes in product(
                reference_ranks, (candidate_ranks[j], candidate_ranks[j].max() - candidate_ranks[j])
            ):
                has_same_ties = codes.any() and np.array_equal(np.bincount(reference_codes), np.bincount(codes))
                if has_same_ties and self._refine_keys(j, np.append(reference_codes, codes), self._pair_count):
                    break
            if self._is_finished():
                return

    def _refine_keys(self, column_index: int, codes: Integers, min_pair_count: int) -> bool:
        """Refine the keys by `codes`, those of candidate column `column_index`, and return True.

        If fewer than `min_pair_count` pairs would remain, change nothing and return False.
        """
        refined_keys = np.unique(self._keys * (codes.max() + 1) + codes, return_inverse=True)[1]
        pair_count = int(np.minimum(*self._count_rows_by_key(refined_keys)).sum())
        if pair_count < min_pair_count:
            return False
        self._keys, self._pair_count = refined_keys, pair_count
        self._used_columns.add(column_index)
        self._has_many_values |= bool(codes.max() >= MAX_CHANCE_DISTINCT_COUNT)
        return True

    def _count_rows_by_key(self, keys: Integers) -> tuple[Integers, Integers]:
        reference_row_count, key_count = len(self.reference.rows), int(keys.max()) + 1
        return np.bincount(keys[:reference_row_count], minlength=key_count), np.bincount(
            keys[reference_row_count:], minlength=key_count
        )

    def _is_finished(self) -> bool:
        return self._pair_count == self._max_pair_count and max(counts.max() for counts in self.counts) == 1


def _find_shared_columns(
    reference_columns: list[Floats], candidate_columns: list[Floats]
) -> Iterator[tuple[int, int, bool]]:
    """Yield the indices of each pair of columns that share values, most informative first, and whether it has many.

    The first of `candidate_columns` and the first two of `reference_columns` are responses.
    """
    reference_values, reference_means = (
        [get_distinct_values(column) for column in reference_columns],
        [column.mean() for column in reference_columns],
    )
    pairs = []
    for j, column in enumerate(candidate_columns):
        values, mean = get_distinct_values(column), column.mean()
        sampled_values, has_many_values = (
            values[:: len(values) // _MAX_SAMPLED_VALUES + 1],
            len(values) > MAX_CHANCE_DISTINCT_COUNT,
        )
        for i, distinct_values in enumerate(reference_values):
            if len(values) == 1 or (j == 0) != (i < 2):
                continue
            noise = estimate_rounding_noise(distinct_values)
            nearest = distinct_values[
                np.minimum(np.searchsorted(distinct_values, sampled_values - noise), len(distinct_values) - 1)
            ]
            shared_proportion = np.mean(np.abs(nearest - sampled_values) <= noise)
            if shared_proportion >= _MIN_SHARED_PROPORTION:
                shared_count = shared_proportion * min(len(values), len(distinct_values))
                priority = (not (j == 0 and has_many_values), -shared_count, j > 0, abs(mean - reference_means[i]))
                pairs.append((priority, i, j, has_many_values))
    for _, i, j, has_many_values in sorted(pairs):
        yield i, j, has_many_values


def _scale_to_unit_interval(column: Floats) -> Floats:
    return np.asarray((column - column.min()) / (np.ptp(column) or 1))


def _generate_indicators(sample: Sample) -> Iterator[Floats]:
    """Yield an indicator for each factor level in `sample`, and for each value of a column with few values.

    The indicators do not depend on the coding.
    """
    factors = [term.columns for term in sample.terms if term.factors and len(term.variables) == 1]
    single_columns = [[j] for j in range(len(sample.names))[:_MAX_COLUMNS] if not any(j in each for each in factors)]
    for columns in (*factors, *single_columns):
        groups = rank_distinct_values(sample.matrix[:, columns] @ np.random.default_rng(0).random(len(columns)))
        if groups.any() and groups.max() < max(MAX_CHANCE_DISTINCT_COUNT, len(columns) + 1):
            yield from ((groups == group).astype(float) for group in range(groups.max() + 1))


def _list_non_response_columns(sample: Sample) -> list[Floats]:
    weights_and_offset = [part for part in (sample.weights, sample.offset) if part is not None]
    return [*sample.matrix.T[:_MAX_COLUMNS], *weights_and_offset]
