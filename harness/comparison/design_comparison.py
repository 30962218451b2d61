"""How the sample of a candidate differs from R's: in its rows, response, weights, offset or columns."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.common.linalg import ALIASING_TOLERANCE, compute_r_factor
from harness.comparison.column_comparison import NO_INTERCEPT, ColumnComparison
from harness.comparison.column_space import (
    ColumnSpace,
    are_columns_close,
    find_kept_columns,
    match_identical_columns,
    spans_constant,
)
from harness.comparison.context import ComparisonContext
from harness.comparison.label_check import LabelCheck
from harness.comparison.row_alignment import RowAlignment, align_rows, select_rows
from harness.comparison.row_keys import MAX_CHANCE_DISTINCT_COUNT, list_responses
from harness.comparison.vector_relations import are_proportional, find_power, find_transformation
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.sample import Sample

_IGNORED_OFFSET = Finding(FindingCode.IGNORED_OFFSET, "offset-missing")
_MAX_LISTED_ROWS = 1001  # in a finding


class DesignComparison:
    """Compares two samples. With `has_names`, the names of the candidate's columns are checked too.

    Attributes
    ----------
    findings : list of Finding
        Every difference, after those given as `prior_findings`.
    alignment : RowAlignment or None
    identical_columns : list
        For each column of the candidate, the index of R's equal column, or None.
    absorbed_offset : array or None
        R's offset on the candidate's rows, if the candidate subtracted it from the response.
    """

    def __init__(
        self,
        reference: Sample,
        candidate: Sample,
        context: ComparisonContext,
        *,
        has_names: bool,
        precision: float = ALIASING_TOLERANCE,
        prior_findings: Sequence[Finding] = (),
    ) -> None:
        self.reference, self.candidate, self.context = reference, candidate, context
        self.has_names, self.precision = has_names, precision
        self.identical_columns: list[int | None] = [None] * len(candidate.names)
        self.absorbed_offset: Floats | None = None
        self.findings = list(prior_findings)
        self.alignment = align_rows(reference, candidate)
        if self.alignment is None or not len(self.alignment.reference):
            self.findings.append(self._compare_unaligned_samples())
            return
        self.findings += self._compare_rows(self.alignment)
        findings = self._compare_contents(self.alignment)
        if not self.alignment.is_certain and any(finding.fails for finding in findings):
            findings = self._compare_certain_rows(self.alignment)
        self.findings += findings

    @property
    def is_same_model(self) -> bool:
        return not any(finding.fails for finding in self.findings)

    def _compare_unaligned_samples(self) -> Finding:
        """Return what can be proved when no row could be aligned, and so only without regard to their order."""
        reference, candidate = self.reference, self.candidate
        if reference.n != candidate.n:
            return Finding(FindingCode.DIFFERENT_ROWS, "row-count", {"actual": candidate.n, "expected": reference.n})
        has_same_size = len(reference.rows) == len(candidate.rows)
        if has_same_size and not are_columns_close(np.sort(reference.response), np.sort(candidate.response)):
            return Finding(FindingCode.DIFFERENT_RESPONSE, "response-unaligned")
        return Finding(FindingCode.UNEXPLAINED, "no-row-aligned")

    def _compare_contents(self, alignment: RowAlignment) -> list[Finding]:
        reference, candidate = self.reference, self.candidate
        findings = list(self._compare_response(alignment))
        if reference.weights is not None or candidate.weights is not None:
            expected = reference.weights_or_ones[alignment.reference]
            findings += self._compare_weights(expected, candidate.weights_or_ones[alignment.candidate])
        return [*findings, *self._compare_columns(alignment), *self._compare_instruments(alignment)]

    def _compare_certain_rows(self, alignment: RowAlignment) -> list[Finding]:
        """Return the differences that do not rest on rows aligned by guess, which can make anything look different."""
        certain, absorbed_offset = alignment.drop_guessed_pairs(), self.absorbed_offset
        # On fewer rows than the two have columns, some of one side's would span the other's by chance.
        has_enough_rows = len(certain.reference) > len(self.reference.names) + len(self.candidate.names) + 1
        findings = self._compare_contents(certain) if has_enough_rows else []
        self.absorbed_offset = absorbed_offset
        if not any(finding.fails for finding in findings):
            findings = list(self._compare_in_any_order())
        if self.is_same_model and not any(finding.fails for finding in findings):
            return [Finding(FindingCode.UNEXPLAINED, "some-rows-unaligned")]
        return findings

    def _compare_in_any_order(self) -> Iterator[Finding]:
        """Yield the differences that no alignment of the rows could remove."""
        reference, candidate = self.reference, self.candidate
        has_same_size, sorted_response = len(reference.rows) == len(candidate.rows), np.sort(candidate.response)
        lacks_offset = reference.offset is not None and candidate.offset is None
        if has_same_size and not any(are_columns_close(np.sort(y), sorted_response) for y in list_responses(reference)):
            yield Finding(FindingCode.DIFFERENT_RESPONSE, "response-values")
        elif lacks_offset and np.isin(candidate.response, reference.response).all():
            yield _IGNORED_OFFSET
        if has_same_size:
            yield from self._compare_weights(np.sort(reference.weights_or_ones), np.sort(candidate.weights_or_ones))
        elif (reference.weights is None) != (candidate.weights is None):
            yield from self._compare_weights(reference.weights_or_ones, candidate.weights_or_ones)
        lacks_intercept = spans_constant(reference) and not spans_constant(candidate)
        if lacks_intercept:
            yield NO_INTERCEPT
        expected_rank, rank = len(find_kept_columns(reference)), len(find_kept_columns(candidate))
        if has_same_size and rank + lacks_intercept != expected_rank:
            yield Finding(FindingCode.UNEXPLAINED, "rank-unaligned", {"actual": rank, "expected": expected_rank})

    def _compare_rows(self, alignment: RowAlignment) -> Iterator[Finding]:
        is_missing, is_extra = self.reference.weights_or_ones > 0, self.candidate.weights_or_ones > 0
        is_missing[alignment.reference], is_extra[alignment.candidate] = False, False
        if not (is_missing.any() or is_extra.any()):
            return
        missing_rows = self.reference.rows[is_missing]
        details = {
            "missing_count": len(missing_rows),
            "missing_rows": missing_rows[:_MAX_LISTED_ROWS].tolist() if alignment.is_certain else [],
            "incomplete_columns": self._find_incomplete_columns(alignment, missing_rows) if len(missing_rows) else [],
            "extra_count": int(is_extra.sum()),
            "subset": self.context.r_expressions.get("subset"),
        }
        yield Finding(FindingCode.DIFFERENT_ROWS, "rows", details)

    def _find_incomplete_columns(self, alignment: RowAlignment, missing_rows: Integers) -> list[str]:
        """Return the columns of the table whose missing values are, between them, exactly in `missing_rows`."""
        reference, has_weight = self.reference, self.reference.weights_or_ones > 0

        def hash_rows(rows: Integers) -> Floats:
            """Identical rows may have been aligned either way, so it is their contents that are compared."""
            is_selected = has_weight & np.isin(reference.rows, rows)
            row_sums = reference.matrix[is_selected].sum(axis=1) if alignment.is_certain else 0
            return np.sort(reference.response[is_selected] + row_sums)

        fitted_rows = reference.rows[has_weight]
        na_rows = {name: np.intersect1d(rows, fitted_rows) for name, rows in self.context.get_missing_rows().items()}
        na_rows = {name: rows for name, rows in na_rows.items() if len(rows)}
        contained = [name for name, rows in na_rows.items() if np.isin(rows, missing_rows).all()]
        for names in (*([name] for name in na_rows), contained, list(na_rows)):
            rows = np.unique(np.concatenate([na_rows[name] for name in names])) if names else missing_rows[:0]
            if len(rows) == len(np.unique(missing_rows)) and np.array_equal(hash_rows(rows), hash_rows(missing_rows)):
                return names
        return []

    def _compare_response(self, alignment: RowAlignment) -> Iterator[Finding]:
        reference, candidate = self.reference, self.candidate
        expected, actual = reference.response[alignment.reference], candidate.response[alignment.candidate]
        expected_offset = reference.add_offset(np.zeros(len(reference.rows)))[alignment.reference]
        actual_offset = candidate.add_offset(np.zeros(len(candidate.rows)))[alignment.candidate]
        may_have_absorbed_offset = reference.absorbs_offset and candidate.offset is None and expected_offset.any()
        if may_have_absorbed_offset and are_columns_close(expected - expected_offset, actual):
            self.absorbed_offset = np.zeros(len(candidate.rows))
            self.absorbed_offset[alignment.candidate] = expected_offset
            return
        if reference.n < len(reference.rows):  # R may replace the response of a row that has no weight
            has_weight = reference.weights_or_ones[alignment.reference] > 0
            expected, actual = expected[has_weight], actual[has_weight]
        if not are_columns_close(expected, actual):
            yield self._build_response_finding(actual, expected)
            if expected_offset.any() and not actual_offset.any() and not reference.absorbs_offset:
                yield _IGNORED_OFFSET
        elif not are_columns_close(expected_offset, actual_offset):
            kind = "offset-values" if expected_offset.any() else "offset-extra"
            yield Finding(FindingCode.DIFFERENT_COLUMNS, kind) if actual_offset.any() else _IGNORED_OFFSET

    def _build_response_finding(self, actual: Floats, expected: Floats) -> Finding:
        if expected.min() >= 0 and expected.max() <= 1 and are_columns_close(1 - expected, actual):
            return Finding(FindingCode.DIFFERENT_RESPONSE, "response-reversed")
        details = {
            "transformation": find_transformation(actual, expected),
            "max_difference": float(np.abs(actual - expected).max()),
            "expression": self.context.r_expressions.get("response"),
        }
        return Finding(FindingCode.DIFFERENT_RESPONSE, "response", details)

    def _compare_weights(self, expected: Floats, actual: Floats) -> Iterator[Finding]:
        details: dict[str, Any] = {}
        if np.ptp(expected) and not np.ptp(actual):
            kind, details = "weights-missing", {"expression": self.context.r_expressions.get("weights")}
        elif np.ptp(actual) and not np.ptp(expected):
            kind = "weights-extra"
        elif not np.ptp(expected) or are_proportional(expected, actual):
            if not np.isclose(actual.max(), expected.max(), rtol=1e-8, atol=0):
                factor = float(actual.max() / expected.max())
                yield Finding(FindingCode.RESCALED_WEIGHTS, "weights-rescaled", {"factor": factor})
            return
        else:
            kind, details = "weights-power", {"power": find_power(actual, expected)}
        yield Finding(FindingCode.DIFFERENT_WEIGHTS, kind, details)

    def _compare_columns(self, alignment: RowAlignment) -> Iterator[Finding]:
        reference, names = self.reference, self.candidate.names
        expected = select_rows(reference.matrix, alignment.reference)
        actual = select_rows(self.candidate.matrix, alignment.candidate)
        identical = self.identical_columns = match_identical_columns(expected, actual)
        if self.has_names and self._can_check_labels(alignment, actual):
            label_check = LabelCheck(reference, alignment.reference, expected, self.context.other_columns)
            yield from label_check.find_wrong_labels(actual, names, identical)
        has_all_columns = len(identical) == len(reference.names)
        if None not in identical and (has_all_columns or set(find_kept_columns(reference)) <= set(identical)):
            return
        if findings := list(ColumnComparison(reference, expected, actual, names, self.precision).find_differences()):
            yield from findings
        elif name := self._find_exclusive_or(expected, actual):
            yield Finding(FindingCode.DIFFERENT_COLUMNS, "exclusive-or", {"column": name})
        else:
            recoded_terms = [term.label for term in reference.terms if not set(term.columns) <= set(identical)]
            yield Finding(FindingCode.DIFFERENT_CODING, "coding", {"terms": recoded_terms})

    def _can_check_labels(self, alignment: RowAlignment, matrix: Floats) -> bool:
        """Return False if other rows or another response leave few-valued columns to be aligned under any labels."""
        response = self.candidate.response[alignment.candidate]
        has_same_rows = len(alignment.reference) >= max(self.reference.n, self.candidate.n)
        has_weight = self.reference.weights_or_ones[alignment.reference] > 0
        expected_responses = [y[alignment.reference][has_weight] for y in list_responses(self.reference)]
        has_same_response = any(are_columns_close(y, response[has_weight]) for y in expected_responses)
        if has_same_rows and has_same_response:
            return True
        shared = [column for column, index in zip(matrix.T, self.identical_columns, strict=True) if index is not None]
        return any(
            len(np.unique(column)) > MAX_CHANCE_DISTINCT_COUNT for column in (*shared, response * has_same_response)
        )

    def _find_exclusive_or(self, expected: Floats, actual: Floats) -> str | None:
        """Return the name of a column of `actual` that is Python's k ^ 2, where `expected` has k and its square."""
        is_integer = [not (column % 1).any() and np.abs(column).max() < 1e5 for column in expected.T]
        integer_columns = expected.T[is_integer].astype(np.int64)
        for name, identical, column in zip(self.candidate.names, self.identical_columns, actual.T, strict=True):
            if identical is not None or "^" not in name:
                continue
            for k, power in product(integer_columns, (2, 3)):
                if np.array_equal(column, k ^ power) and any(np.array_equal(k**power, each) for each in expected.T):
                    return name
        return None

    def _compare_instruments(self, alignment: RowAlignment) -> Iterator[Finding]:
        """Yield a finding unless both sides have no instruments, or instruments with the same column space."""
        expected, actual = self.reference.instruments, self.candidate.instruments
        if expected is None and actual is None:
            return
        if expected is not None and actual is not None:
            r_factor = compute_r_factor([expected[alignment.reference], actual[alignment.candidate]])
            first, second = np.hsplit(r_factor, [expected.shape[1]])
            if ColumnSpace(first).contains(second).all() and ColumnSpace(second).contains(first).all():
                return
        yield Finding(FindingCode.DIFFERENT_INSTRUMENTS, "instruments")
