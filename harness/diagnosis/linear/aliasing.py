"""Finds the linearly independent columns of a design.

R's aliasing rule compares norms only. This module also uses the precision with which the data were stored.
"""

import math
from decimal import Decimal
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy

from harness.common.arrays import Floats
from harness.common.linalg import ALIASING_TOLERANCE, EPS, compute_r_factor
from harness.solver.regression_data import RegressionData

# The float64 residual of a column that was computed from other columns, relative to their norms.
_ARITHMETIC_TOLERANCE = 1e-14
_MAX_SAMPLED_ROWS = 2000
_MAX_PRODUCT_COLUMNS = 200  # the cost of the search for products is cubic in this


class IndependentColumns(NamedTuple):
    """The indices of the columns that are not linear combinations of earlier columns.

    The two lists differ only where the precision of the data cannot decide.
    """

    certain: list[int]
    possible: list[int]


def has_doubtful_aliasing(sample: RegressionData) -> bool:
    """Return True if R's rule dropped a column of `sample` whose residual exceeds float64 rounding error."""
    return sample.solution.max_aliased_residual > _compute_arithmetic_tolerance(sample)


def _compute_arithmetic_tolerance(sample: RegressionData) -> float:
    """Return the relative residual that float64 rounding can leave in an aliased column of `sample`."""
    return _ARITHMETIC_TOLERANCE * max(1, math.sqrt(sample.n) / 100)  # the error of the QR grows as √n


def find_independent_columns(sample: RegressionData) -> IndependentColumns:
    """Return the columns of `sample` that are certainly independent, and those that are possibly independent."""
    solution = sample.solution
    if not has_doubtful_aliasing(sample) and solution.condition_number < 1 / ALIASING_TOLERANCE / len(
        sample.names or [0]
    ):
        return IndependentColumns(solution.kept_columns, solution.kept_columns)
    precision = _StoragePrecision(sample)
    return IndependentColumns(
        *(
            _select_independent_columns(sample, precision, include_low_precision=include_low_precision)
            for include_low_precision in (True, False)
        )
    )


def _select_independent_columns(
    sample: RegressionData, precision: "_StoragePrecision", *, include_low_precision: bool
) -> list[int]:
    """Return the indices of the columns of `sample` whose residual exceeds the rounding error from `precision`.

    A dependence is measured against all of its columns, so the result does not depend on which of them is last.
    """
    x, norms = sample.solution.r_factor, sample.solution.column_norms
    kept: list[int] = []
    for j in np.flatnonzero(norms).tolist():
        r_factor = compute_r_factor([x[:, [*kept, j]]])
        residual_norm = abs(r_factor[-1, -1])
        dependence = np.zeros(len(norms))
        if kept:
            dependence[kept] = scipy.linalg.solve_triangular(r_factor[:-1, :-1], -r_factor[:-1, -1])
        dependence[j] = 1
        term_norms = np.abs(dependence) * norms
        if residual_norm <= _compute_arithmetic_tolerance(sample) * term_norms.sum():
            continue
        r_may_drop_column = residual_norm <= ALIASING_TOLERANCE * term_norms.max()
        if not (
            r_may_drop_column
            and residual_norm
            <= precision.compute_max_rounding_error(dependence, include_low_precision=include_low_precision)
        ):
            kept.append(j)
    return kept


class _StoragePrecision:
    """Bounds the error that rounding the data for storage can have caused in each column."""

    def __init__(self, sample: RegressionData) -> None:
        self.sample = sample
        self.rows = np.linspace(0, len(sample.response) - 1, min(len(sample.response), _MAX_SAMPLED_ROWS)).astype(int)
        self.submatrix = sample.matrix[self.rows]

    @cached_property
    def exponents(self) -> np.ndarray:
        """The matrix such that column c is the product of the stored columns a, each raised to `exponents[c, a]`."""
        matrix = self.submatrix
        p = matrix.shape[1]
        factors: dict[int, tuple[int, int]] = {}
        non_indicators = [j for j in range(min(p, _MAX_PRODUCT_COLUMNS)) if not np.isin(matrix[:, j], (0, 1, -1)).all()]
        non_constants = [j for j in range(min(p, _MAX_PRODUCT_COLUMNS)) if np.ptp(matrix[:, j])]
        probe = np.random.default_rng(0).random(len(matrix))
        hashes, magnitudes = probe @ matrix, probe @ np.abs(matrix)
        products = (matrix * probe[:, None]).T @ matrix
        for a, b in combinations_with_replacement(non_constants, 2):
            if a in non_indicators or b in non_indicators:
                for c in np.flatnonzero(np.abs(hashes - products[a, b]) <= 1e-12 * magnitudes).tolist():
                    if c not in (a, b) and np.allclose(matrix[:, a] * matrix[:, b], matrix[:, c], 64 * EPS, 0):
                        factors.setdefault(c, (a, b))

        def compute_exponents(c: int, visited: frozenset[int]) -> np.ndarray:
            if c not in factors or c in visited:
                return np.asarray(np.arange(p) == c)
            return np.asarray(np.sum([compute_exponents(factor, visited | {c}) for factor in factors[c]], axis=0))

        return np.array([compute_exponents(c, frozenset()) for c in range(p)], dtype=int)

    def compute_max_rounding_error(self, dependence: Floats, *, include_low_precision: bool) -> float:
        """Return the largest norm that storage rounding can give the linear combination `dependence` of the columns.

        Values with 7 or more significant digits count as rounded. Integers and values with fewer digits may be exact,
        and count only if `include_low_precision`.
        """
        errors = np.zeros(len(self.submatrix))
        for a in np.flatnonzero(self.exponents.any(axis=0)):
            values = self.submatrix[:, a]
            has_powers = self.exponents[:, a].max() > 1
            ulp = _infer_ulp(values, include_low_precision=include_low_precision and not has_powers)
            # The rounding error of a stored column propagates to its powers and products.
            slope = np.abs(self.submatrix @ (dependence * self.exponents[:, a])) / np.where(
                values == 0, 1, np.abs(values)
            )
            errors += slope * ulp / 2
        weights = 1 if self.sample.weights is None else self.sample.weights[self.rows]
        return math.sqrt(np.mean(weights * errors**2) * len(self.sample.response))


def _infer_ulp(values: Floats, *, include_low_precision: bool) -> Floats | float:
    """Return the unit in the last place (ULP) with which `values` were stored, or 0 if they count as exact."""
    numbers = [Decimal(repr(value)).normalize().as_tuple() for value in np.unique(values[values != 0]).tolist()]
    if len(numbers) < 2:
        return 0.0
    decimal_count, digit_count = (
        max(-int(number.exponent) for number in numbers),
        max(len(number.digits) for number in numbers),
    )
    if digit_count < 4 or (not include_low_precision and (digit_count < 7 or decimal_count <= 0)):
        return 0.0
    significant_ulp = 10.0 ** (np.floor(np.log10(np.abs(values) + 1e-300)) - digit_count + 1)
    ulp: Floats = np.maximum(10.0**-decimal_count, significant_ulp)
    if digit_count > 9 and (values.astype(np.float32) == values).all():
        return np.maximum(ulp, np.spacing(np.abs(values).astype(np.float32)))
    return ulp
