"""Compare two fits whose samples may be random draws from one table, on the rows that they share."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import bdtrc, chdtrc, pdtrc

from harness.audit.model_distance import compute_model_distance
from harness.common.arrays import Floats, Integers
from harness.comparison.row_alignment import RowAlignment
from harness.diagnosis.comparator import compare_designs
from harness.model.column_names import get_base_variable
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord
from harness.solver.regression_data import RegressionData

_SIGNIFICANCE_LEVEL = 1e-6  # a difference with a lower probability is not attributed to the draw
_SHARED_ROW_SIGNIFICANCE_LEVEL = 1e-3
_MAX_CHANCE_PROBABILITY = 1 / 3  # above it, rows are shared even if one of the columns is wrong
_MAX_CATEGORY_PROPORTION = 1 / 4  # of distinct rows among all rows
_MIN_AGREEMENT = 3 / 4  # two columns are one variable if they are equal in this proportion of the aligned rows
_CENTRING_TOLERANCE = 1e-9  # of a column's mean, relative to its largest value


class Draw:
    """The sample of `fit` as its distinct rows, which are in `record`, and the `counts` of their occurrences."""

    def __init__(self, fit: ModelRecord) -> None:
        self.fit = fit
        sample = fit.sample
        arrays = {name: getattr(sample, name) for name in ("response", "matrix", "weights", "offset", "instruments")}
        if isinstance(sample, RegressionData):
            arrays["trials"] = sample.trials
        arrays = {name: values for name, values in arrays.items() if values is not None}
        codes = _encode_columns(np.column_stack(list(arrays.values())))
        _, indices, counts = np.unique(codes.sum(axis=1), return_index=True, return_counts=True)
        order = np.argsort(indices)
        indices, self.counts = indices[order], counts[order]
        distinct_arrays = {name: values[indices] for name, values in arrays.items()}
        self.record = replace(fit, sample=replace(sample, rows=sample.rows[indices], **distinct_arrays))
        self.row_count = len(codes)
        self.duplicate_count = self.row_count - len(indices)
        self._codes = codes[indices]

    @cached_property
    def chance_probability(self) -> float:
        """An estimate of the probability that a row of another table with this distribution equals one of these.

        Both estimates are too high: the proportion of rows that are duplicated, if the draw is with replacement;
        and that of rows that still occur when the most varied column is shuffled, if that column has few ties.
        """
        duplicated_proportion = (self.counts[self.counts > 1].sum() + 1) / (self.row_count + 1)
        keys, column = self._codes.sum(axis=1), max(self._codes.T, key=lambda codes: len(np.unique(codes)))
        if len(np.unique(column)) == len(column):
            return 1 / len(column)
        shuffled_keys = keys - column + np.random.default_rng(0).permuted(np.tile(column, (5, 1)), axis=1)
        return float(min(duplicated_proportion, np.isin(shuffled_keys, keys).mean()))


class DrawComparison:
    """Compares the draws `reference` and `candidate`. `findings` has every difference but that of their rows."""

    def __init__(self, reference: Draw, candidate: Draw) -> None:
        self.reference, self.candidate = reference, candidate
        self._records = reference.record, candidate.record
        self._design = compare_designs(*self._records)
        alignment = self._design.alignment
        records = alignment and _join_rows(*self._records, _pair_columns_by_value(*self._records, alignment))
        if not (records or (alignment and alignment.is_certain)):
            records = _join_rows(*self._records, _pair_columns_by_name(*self._records))
        if records:
            self._records, self._design = records, compare_designs(*records)
        self._alignment = self._design.alignment or RowAlignment(np.arange(0), np.arange(0))
        self.findings = [
            self._apply_coding_rule(finding)
            for finding in self._design.findings
            if finding.code is not FindingCode.DIFFERENT_ROWS
        ]
        # The number of times that each shared row occurs in either draw.
        self._counts = reference.counts[self._alignment.reference], candidate.counts[self._alignment.candidate]
        if len(self._alignment.reference) and not self.error_count:
            self.findings += self._find_changed_values()

    @property
    def error_count(self) -> int:
        return len({finding.code for finding in self.findings if finding.fails})

    @cached_property
    def is_related(self) -> bool:
        """Whether the shared rows prove that the draws come from one table, possibly with a specification error."""
        if self.error_count:
            return compute_model_distance(*self._records) is not None
        shared_count, distinct_count = len(self._alignment.reference), len(self.candidate.counts)
        if shared_count <= len(self.reference.fit.sample.names) + 1 or not self._alignment.is_certain:
            return False
        if (probability := self.reference.chance_probability) <= _MAX_CHANCE_PROBABILITY:
            return bool(bdtrc(shared_count - 1, distinct_count, probability) < _SHARED_ROW_SIGNIFICANCE_LEVEL)
        # Any two tables of a few categories share their rows, so the frequencies and the names must agree as well.
        is_categorical = distinct_count <= _MAX_CATEGORY_PROPORTION * self.candidate.row_count
        return is_categorical and self._has_same_frequencies() and self._has_same_variable_names()

    @property
    def has_same_rows(self) -> bool:
        return self._shared_row_count == self.reference.row_count == self.candidate.row_count

    @property
    def is_nested(self) -> bool:
        """Whether one draw contains the other, as a full table contains a part of it."""
        return self._shared_row_count == min(self.reference.row_count, self.candidate.row_count)

    @property
    def _shared_row_count(self) -> int:
        return int(np.minimum(*self._counts).sum())

    def _apply_coding_rule(self, finding: Finding) -> Finding:
        """Return `finding`, as a failure if it is of another coding, since random estimates cannot reveal its effect.

        A term that R centres on the draw, as `poly` and `scale` do, has another coding in every draw.
        """
        if finding.kind != "coding":
            return finding
        sample = self.reference.fit.sample
        is_centred = np.abs(sample.matrix.mean(axis=0)) <= _CENTRING_TOLERANCE * np.abs(sample.matrix).max(axis=0)
        terms = [term for term in sample.terms if term.label in finding.details["terms"]]
        return replace(finding, is_negligible=all(is_centred[term.columns].all() for term in terms))

    def _has_same_frequencies(self) -> bool:
        """Return True if a chi-squared test accepts that the distinct rows are equally frequent in the two draws."""
        reference, candidate = self.reference, self.candidate
        reference_only = np.delete(reference.counts, self._alignment.reference)
        candidate_only = np.delete(candidate.counts, self._alignment.candidate)
        table = np.block([
            [self._counts[0], reference_only, 0 * candidate_only],
            [self._counts[1], 0 * reference_only, candidate_only],
        ])  # fmt: skip
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        return bool(chdtrc(table.shape[1] - 1, ((table - expected) ** 2 / expected).sum()) > _SIGNIFICANCE_LEVEL)

    def _has_same_variable_names(self) -> bool:
        """Return True if each variable of R's terms is in a column name of the candidate."""
        names = " ".join(self.candidate.fit.sample.names).replace(".", "_")
        variables = {get_base_variable(name) for term in self.reference.fit.sample.terms for name in term.variables}
        return all(variable.replace(".", "_") in names for variable in variables if variable)

    def _find_changed_values(self) -> Iterator[Finding]:
        """Yield a finding if more unshared rows agree in part than chance explains, as when outliers are clipped."""
        reference, candidate = self.reference.record.sample, self.candidate.record.sample
        column_pairs = [(i, j) for j, i in enumerate(self._design.identical_columns) if i is not None]
        codes = _encode_columns(
            np.vstack([
                np.column_stack([reference.response, *(reference.matrix[:, i] for i, _ in column_pairs)]),
                np.column_stack([candidate.response, *(candidate.matrix[:, j] for _, j in column_pairs)]),
            ])
        )  # fmt: skip
        row_keys = codes.sum(axis=1)
        if self._has_excess_collisions(row_keys - codes[:, 0]):
            yield Finding(FindingCode.DIFFERENT_RESPONSE, "draw-response-values")
        elif any(map(self._has_excess_collisions, [codes[:, 0], *(row_keys - column for column in codes.T[1:])])):
            yield Finding(FindingCode.DIFFERENT_COLUMNS, "draw-column-values")

    def _has_excess_collisions(self, keys: Integers) -> bool:
        """Return True if unshared rows have equal `keys` more often across the draws than rows do within a draw."""
        reference_keys, candidate_keys = np.split(keys, [len(self.reference.counts)])
        reference_only = np.delete(reference_keys, self._alignment.reference)
        candidate_only = np.delete(candidate_keys, self._alignment.candidate)
        collision_count = len(np.intersect1d(reference_only, candidate_only))
        if not collision_count:
            return False
        key_counts = Counter(reference_keys.tolist()).values()
        collision_rate = (sum(count * (count - 1) for count in key_counts) + 2) / len(reference_keys) ** 2
        expected_count = collision_rate * len(reference_only) * len(candidate_only)
        return bool(pdtrc(collision_count - 1, expected_count) < _SIGNIFICANCE_LEVEL)


def _stack_variables(record: ModelRecord) -> Floats:
    return np.column_stack([record.sample.response, record.sample.matrix, record.sample.weights_or_ones])


def _pair_columns_by_name(reference: ModelRecord, candidate: ModelRecord) -> list[tuple[int, int]]:
    """Return the index pairs of the responses, and of the columns with one name in R's and in patsy's notation."""
    first, second = (
        [re.sub(r"\b(C|factor)\(|\[T\.|[\W_]", "", name) for name in record.sample.names]
        for record in (reference, candidate)
    )
    return [(0, 0), *((i + 1, second.index(name) + 1) for i, name in enumerate(first) if name in second)]


def _pair_columns_by_value(
    reference: ModelRecord, candidate: ModelRecord, alignment: RowAlignment
) -> list[tuple[int, int]]:
    """Return the index pairs of the variables that are equal in most rows of `alignment`, which has chance ties."""
    first, second = _stack_variables(reference), _stack_variables(candidate)
    aligned = second[alignment.candidate]
    column_pairs = []
    for i, column in enumerate(first[alignment.reference].T):
        is_nonzero = (aligned != 0) | (column[:, None] != 0)  # any two indicators of rare levels agree in their zeros
        is_equal = np.isclose(aligned, column[:, None], rtol=1e-12, atol=0)
        agreement = (is_equal & is_nonzero).sum(axis=0) / np.maximum(is_nonzero.sum(axis=0), 1)
        if agreement.max() > _MIN_AGREEMENT:
            column_pairs.append((i, int(agreement.argmax())))
    return column_pairs


def _join_rows(
    reference: ModelRecord, candidate: ModelRecord, column_pairs: list[tuple[int, int]]
) -> tuple[ModelRecord, ModelRecord] | None:
    """Return both records, numbered so that rows have one number if they are equal in all of `column_pairs`.

    The indices are those of `_stack_variables`. Return None if these variables do not identify the rows.
    """
    first, second = _stack_variables(reference), _stack_variables(candidate)
    values = np.vstack([first[:, [i for i, _ in column_pairs]], second[:, [j for _, j in column_pairs]]])
    numbers = np.split(np.unique(_encode_columns(values).sum(axis=1), return_inverse=True)[1], [len(first)])
    if any(len(np.unique(rows)) < len(rows) for rows in numbers):
        return None
    # The rows of a sample that r2check built are aligned by their numbers.
    return (
        replace(reference, sample=replace(reference.sample, rows=numbers[0])),
        replace(candidate, sample=replace(candidate.sample, rows=numbers[1], built_by="python")),
    )


def _encode_columns(values: Floats) -> Integers:
    """Return a hash of each of `values`, whose sum over any columns is equal only for rows that are equal in them.

    Values of a column that differ by less than 1e-12 of its largest value are equal.
    """
    generator = np.random.default_rng(0)
    codes = np.empty(values.shape, dtype=np.int64)
    for index, column in enumerate(values.T):
        order = np.argsort(column)
        ranks = np.append(0, np.cumsum(np.diff(column[order]) > 1e-12 * np.abs(column).max()))
        codes[order, index] = generator.integers(2**62, size=len(column))[ranks]
    return codes
