"""Finds candidate columns that have the name of one of R's columns, but different values."""

from collections.abc import Iterator, Mapping

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.comparison.column_space import are_columns_close, match_identical_columns
from harness.model.column_names import find_column, get_base_variable, normalize_level, split_level_name
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord
from harness.model.sample import Sample, Term

_PERFECT_CORRELATION = 1 - 1e-10


class LabelCheck:
    """Checks the names of a candidate's columns. `matrix` is that of `reference`, on the rows `row_indices`.

    `other_columns` has, by name, the columns of R's other models of the same response, on the rows of `reference`.
    """

    def __init__(
        self, reference: Sample, row_indices: Integers, matrix: Floats, other_columns: Mapping[str, Floats]
    ) -> None:
        self.reference, self.row_indices, self.matrix = reference, row_indices, matrix
        self.other_columns = other_columns
        self.factors = [term for term in reference.terms if term.levels]

    def find_wrong_labels(self, matrix: Floats, names: list[str], identical: list[int | None]) -> Iterator[Finding]:
        """Yield a `wrong-label` finding for each column of `matrix` that is not what its name means in R.

        `identical` has, for each column, the index of R's equal column, or None. A column may be shifted and scaled
        under its name, but not reversed.
        """
        for name, column, identical_index in zip(names, matrix.T, identical, strict=True):
            claimed_index = self._find_claimed_column(name)
            if not name or (claimed_index is not None and claimed_index == identical_index):
                continue
            if claimed_index is not None:
                finding = self._compare_with_column(column, name, claimed_index)
            else:
                finding = self._compare_with_other_models(column, name)
            if finding := finding or self._compare_with_level(column, name):
                yield finding

    def _find_claimed_column(self, name: str) -> int | None:
        """Return the index of R's column that `name` spells, or else of the one that has the same base variable."""
        keys = self.reference.unique_names
        if (index := find_column(name, keys)) is not None and self._has_fixed_meaning(index):
            return index
        variable, level = split_level_name(name)
        base = get_base_variable(variable) if level in (None, "1", "TRUE") else None
        matches = [index for index, key in enumerate(keys) if base and self._get_base_variable(index, key) == base]
        return matches[0] if len(matches) == 1 else None

    def _get_base_variable(self, index: int, key: str) -> str | None:
        """Return the variable of which R's column `index` is an increasing linear function, if its name says so."""
        for term in self.reference.terms:
            if index in term.columns and term.factors:
                is_indicator = [normalize_level(level) for level in term.levels] in (["0", "1"], ["FALSE", "TRUE"])
                is_upper_level = is_indicator and len(term.columns) == 1 and self._has_fixed_meaning(index)
                return get_base_variable(term.label) if is_upper_level else None
            if index in term.columns and len(term.columns) > 1 and term.label.isidentifier():
                return get_base_variable(key.removeprefix(term.label))  # a column of a matrix
        return get_base_variable(key)

    def _has_fixed_meaning(self, index: int) -> bool:
        """Return False for a column of a basis or of a contrast such as contr.sum, whose name is only its number."""
        for term in self.reference.terms:
            if index in term.columns and term.factors == term.variables:
                is_polynomial = self.reference.names[index].endswith((".L", ".Q", ".C"))
                return is_polynomial or bool(np.isin(self.reference.matrix[:, index], (0, 1)).all())
            if index in term.columns and not term.factors:
                return len(term.columns) == 1
        return True

    def _compare_with_column(self, column: Floats, name: str, claimed_index: int) -> Finding | None:
        """Return a finding if `column` differs from R's column `claimed_index` in a way that makes `name` wrong."""
        reference_names, correlations = self.reference.unique_names, _compute_correlations(self.matrix, column)
        closest_index = int(np.abs(correlations).argmax())
        if correlations[claimed_index] >= _PERFECT_CORRELATION:
            return None
        if correlations[claimed_index] <= -_PERFECT_CORRELATION:
            return _build_finding("label-reversed", name, reference_names[claimed_index])
        if abs(correlations[closest_index]) >= _PERFECT_CORRELATION:
            return _build_finding("label-on-other-column", name, reference_names[closest_index])
        is_trend = reference_names[claimed_index].endswith(".L") and any(
            claimed_index in term.columns for term in self.factors
        )
        if is_trend and not _is_increasing(self.matrix[:, claimed_index], column):
            return _build_finding("label-level-order", name, reference_names[claimed_index])
        return None

    def _compare_with_other_models(self, column: Floats, name: str) -> Finding | None:
        """Return a finding if `column` is one of R's, and `name` is another variable in another of R's models."""
        if name not in self.other_columns or _is_increasing(self.other_columns[name][self.row_indices], column):
            return None
        correlations = np.abs(_compute_correlations(self.matrix, column))
        closest_index = int(correlations.argmax())
        if correlations[closest_index] < _PERFECT_CORRELATION:
            return None
        return _build_finding("label-on-other-column", name, self.reference.unique_names[closest_index])

    def _compare_with_level(self, column: Floats, name: str) -> Finding | None:
        """Return a finding if `name` names a level of one of R's factors, and `column` marks another."""
        for term, claimed_index in self._find_claimed_levels(name):
            codes = term.find_level_codes(self.matrix)
            values = np.full(len(term.levels), -np.inf)
            values[codes] = column
            # An indicator, a sum contrast and a Helmert contrast are each greatest at the level that names them.
            if -np.inf < values[claimed_index] < values.max() and are_columns_close(column, values[codes]):
                return _build_finding("label-on-other-level", name, term.label, level=term.levels[int(values.argmax())])
        return None

    def _find_claimed_levels(self, name: str) -> Iterator[tuple[Term, int]]:
        """Yield each of R's factors, and the index of its level, that `name` spells as g[T.b], g_b, gb or b."""
        variable, level = split_level_name(name)
        for term in self.factors:
            base = get_base_variable(term.label)
            if level is None:
                prefixes = [f"{base}_", f"{base}", ""]
                spellings = [normalize_level(name.removeprefix(each)) for each in prefixes if name.startswith(each)]
            else:
                spellings = [level] if base and get_base_variable(variable) == base else []
            levels = [normalize_level(each) for each in term.levels]
            yield from ((term, levels.index(spelling)) for spelling in spellings if spelling in levels)


def find_wrong_coefficient_labels(reference: Sample, candidate: ModelRecord) -> list[Finding]:
    """Return the `wrong-label` findings of a dict of coefficients, once they have been assigned to columns."""
    labels, sample = dict(candidate.metadata.coefficient_labels), candidate.sample
    if not labels or "coefficients" not in candidate.statistics or not np.array_equal(sample.rows, reference.rows):
        return []
    if len(labels) < len(candidate.metadata.coefficient_labels):  # equal values do not identify their labels
        return []
    names = [labels.get(value, "") for value in candidate.statistics["coefficients"].tolist()]
    check = LabelCheck(reference, np.arange(len(reference.rows)), reference.matrix, {})
    return list(check.find_wrong_labels(sample.matrix, names, match_identical_columns(reference.matrix, sample.matrix)))


def _build_finding(kind: str, column: str, other: str, **details: str) -> Finding:
    return Finding(FindingCode.WRONG_LABEL, kind, {"column": column, "other": other, **details})


def _compute_correlations(matrix: Floats, column: Floats) -> Floats:
    """Return the correlation of `column` with each column of `matrix`; 0 where either is constant."""
    centred, centred_column = matrix - matrix.mean(axis=0), column - column.mean()
    norms = np.linalg.norm(centred, axis=0) * np.linalg.norm(centred_column)
    is_defined = (np.ptp(matrix, axis=0) > 0) & (np.ptp(column) > 0)
    return np.asarray(np.divide(centred_column @ centred, norms, out=np.zeros(len(norms)), where=is_defined))


def _is_increasing(x: Floats, y: Floats) -> bool:
    """Return True if `y` never decreases as `x` increases."""
    return bool((np.diff(y[np.lexsort((y, x))]) >= -1e-9 * np.ptp(y)).all())
