"""How the columns of a candidate differ from R's, on the rows that the two share."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.common.linalg import ALIASING_TOLERANCE, compute_r_factor
from harness.comparison.column_space import ColumnSpace, are_columns_close
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.sample import Sample, Term

NO_INTERCEPT = Finding(FindingCode.NO_INTERCEPT, "no-intercept")
_MAX_LEVEL_COUNT = 1000  # a numeric variable with more values is not tested for being fitted as a factor


class ColumnComparison:
    """Compares two matrices that have the same rows: R's, whose terms `reference` gives, and the candidate's.

    Each `*_factor` attribute holds columns of one R factor of both, which have the angles of the originals.
    """

    def __init__(
        self,
        reference: Sample,
        reference_matrix: Floats,
        candidate_matrix: Floats,
        candidate_names: list[str],
        precision: float = ALIASING_TOLERANCE,
    ) -> None:
        self.reference_matrix, self.candidate_matrix = reference_matrix, candidate_matrix
        self.candidate_names, self.precision = candidate_names, precision
        self.terms = reference.terms or tuple(
            Term(name, (name,), (), range(index, index + 1))
            for index, name in enumerate(reference.names)
            if index or not reference.intercept
        )
        r_factor = compute_r_factor([np.ones(len(reference_matrix)), reference_matrix, candidate_matrix])
        parts = np.hsplit(r_factor, [1, 1 + reference_matrix.shape[1]])
        self.constant_factor, self.reference_factor, self.candidate_factor = parts
        self.reference_space = ColumnSpace(self.reference_factor, precision)
        self.candidate_space = ColumnSpace(self.candidate_factor, precision)

    @cached_property
    def lacks_intercept(self) -> bool:
        constant = self.constant_factor
        return bool(self.reference_space.contains(constant)[0] and not self.candidate_space.contains(constant)[0])

    def find_differences(self) -> Iterator[Finding]:
        """Yield a finding for each way in which the two column spaces differ."""
        space = self.candidate_space
        if self.lacks_intercept:
            yield NO_INTERCEPT
            space = space.extend(self.constant_factor)
        extra_columns = set(np.flatnonzero(~self.reference_space.contains(self.candidate_factor)).tolist())
        is_spanned = space.contains(self.reference_factor)
        # A space within another of its own rank is the same, though ill-conditioned columns may not show it both ways.
        if space.rank == self.reference_space.rank and (not extra_columns or is_spanned.all()):
            return
        missing_terms = [term for term in self.terms if not is_spanned[term.columns].all()]

        for term in [term for term in missing_terms if term.factors == term.variables == (term.label,)]:
            levels = np.unique(self.reference_matrix[:, term.columns], axis=0, return_inverse=True)[1].ravel()
            if self._is_fitted_as_number(term, levels):
                missing_terms = [other for other in missing_terms if not self._is_missing_because_of(other, term)]
                details = {"term": term.label, "level_count": int(levels.max()) + 1}
                yield Finding(FindingCode.FACTOR_AS_NUMBER, "factor-as-number", details)
        for term in self.terms:
            if extra_columns and len(term.variables) == 1 and not term.factors and len(term.columns) == 1:
                level_count, columns = self._find_level_columns(term, extra_columns)
                if columns:
                    extra_columns -= set(columns)
                    names = [self.candidate_names[index] for index in columns]
                    details = {"term": term.label, "level_count": level_count, "columns": names}
                    yield Finding(FindingCode.NUMBER_AS_FACTOR, "number-as-factor", details)
        if missing_terms or extra_columns:
            yield self._build_terms_finding(missing_terms, sorted(extra_columns))

    def _is_fitted_as_number(self, term: Term, levels: Integers) -> bool:
        """Return True if the candidate has just one column within the factor `term`, with a value for each level."""
        columns = np.column_stack([self.constant_factor, self.reference_factor[:, term.columns]])
        is_within_factor = ColumnSpace(columns, self.precision).contains(self.candidate_factor)
        indices = np.flatnonzero(is_within_factor & ~ColumnSpace(self.constant_factor).contains(self.candidate_factor))
        first_rows = np.unique(levels, return_index=True)[1]
        if len(indices) != 1:
            return False
        return len(np.unique(self.candidate_matrix[first_rows, indices[0]])) == len(first_rows) > 2

    def _is_missing_because_of(self, term: Term, factor: Term) -> bool:
        """Return True if `term` is missing only because `factor` is numeric. The candidate then has part of `term`."""
        if term is factor or factor.label not in term.variables:
            return term is factor
        other_columns = [index for index in range(self.reference_matrix.shape[1]) if index not in term.columns]
        other_space = ColumnSpace(self.reference_factor[:, other_columns], self.precision)
        is_shared = self.reference_space.contains(self.candidate_factor)
        return not other_space.contains(self.candidate_factor)[is_shared].all()

    def _find_level_columns(self, term: Term, extra_columns: set[int]) -> tuple[int, list[int]]:
        """Return the number of values of the numeric `term`, and those of `extra_columns` that code them as levels."""
        reference, candidate = self.reference_matrix, self.candidate_matrix
        values, first_rows, levels = np.unique(reference[:, term.columns[0]], return_index=True, return_inverse=True)
        if not 2 < len(values) <= min(candidate.shape[1] + 1, _MAX_LEVEL_COUNT):
            return 0, []
        coding_columns = [
            index
            for index, column in enumerate(candidate.T)
            if are_columns_close(column, column[first_rows][levels]) and np.ptp(column)
        ]
        coding = candidate[first_rows][:, coding_columns]
        are_contrasts = all(len(np.unique(column.round(9))) <= 3 for column in coding.T)  # and not powers
        if not are_contrasts or ColumnSpace(np.column_stack([np.ones(len(values)), coding])).rank < len(values):
            return 0, []
        # The interactions of the variable are by level too.
        indicators = np.eye(len(values))[levels]
        partners = [other for other in self.terms if term.label in other.variables or self._is_margin(other, term)]
        by_level = [indicators * reference[:, [index]] for other in partners for index in other.columns]
        r_factor, width = compute_r_factor([candidate, reference, indicators, *by_level]), candidate.shape[1]
        is_explained = ColumnSpace(r_factor[:, width:], self.precision).contains(r_factor[:, :width])
        return len(values), [index for index in sorted(extra_columns) if is_explained[index]]

    def _is_margin(self, other: Term, term: Term) -> bool:
        """Return True if R's model has the interaction of `other` with `term`."""
        interaction = {*other.variables, term.label}
        return term.label not in other.variables and any(set(each.variables) == interaction for each in self.terms)

    def _build_terms_finding(self, missing_terms: list[Term], extra_columns: list[int]) -> Finding:
        is_constant = ColumnSpace(self.constant_factor).contains(self.candidate_factor)
        details = {
            "missing_terms": [term.label for term in missing_terms],
            "lacks_factor": any(term.factors for term in missing_terms),
            "extra_columns": [self.candidate_names[index] for index in extra_columns],
            "constant_columns": [self.candidate_names[index] for index in extra_columns if is_constant[index]],
        }
        return Finding(FindingCode.DIFFERENT_COLUMNS, "terms", details)
