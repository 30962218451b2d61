"""Computes the exact least-squares fit of float64 data in rational arithmetic."""

import math
from typing import Any

import numpy as np

from harness.common.arrays import Floats
from harness.diagnosis.linear.aliasing import find_independent_columns
from harness.solver.regression_data import RegressionData

# The cost grows as rows × columns², and the size of the rationals grows with the column count.
AUTOMATIC_VALUES = 50_000
AUTOMATIC_COLUMNS = 30
MAX_VALUES = 5_000_000
MAX_COLUMNS = 200
MAX_DIGITS = 15.0
MIN_CORRECT_DIGITS = 6  # an R² with fewer correct digits is reported as wrong


def is_within_size_limits(sample: RegressionData, *, is_requested: bool) -> bool:
    """Return True if `sample` is small enough for exact arithmetic. The limits are higher if `is_requested`."""
    max_values, max_columns = (MAX_VALUES, MAX_COLUMNS) if is_requested else (AUTOMATIC_VALUES, AUTOMATIC_COLUMNS)
    return sample.matrix.size <= max_values and len(sample.names) <= max_columns


def count_correct_digits(r2: float, exact_r2: float) -> float:
    """Return −log₁₀ of the error of `r2` relative to `exact_r2`, or to 0.001 if that is larger in magnitude."""
    error = abs(r2 - exact_r2) / max(abs(exact_r2), 1e-3)
    return min(max(math.floor(-10 * math.log10(error)) / 10, 0.0), MAX_DIGITS) if error else MAX_DIGITS


def _scale_to_integers(values: Floats) -> Any:
    """Return Python integers that equal `values` times a common power of two, exactly."""
    fractions, exponents = np.frexp(values)
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    nonzero = mantissas != 0
    trailing_zeros = np.where(nonzero, np.frexp((mantissas & -mantissas).astype(float))[1] - 1, 0)
    exponents = exponents - 53 + trailing_zeros
    min_exponent = int(exponents[nonzero].min()) if nonzero.any() else 0
    return (mantissas >> trailing_zeros).astype(object) << np.where(nonzero, exponents - min_exponent, 0).astype(object)


def compute_exact_r2(sample: RegressionData) -> list[float]:
    """Return the prediction R² of the exact fit of `sample`, whose response must not be constant.

    If the data cannot decide whether a column is aliased, the list has two values: without the column, and with it.
    """
    from flint import fmpq, fmpq_mat, fmpz_mat

    n, p = sample.matrix.shape
    # The response and offset share a scale, so that they can be subtracted exactly.
    response_and_offset = _scale_to_integers(
        np.append(sample.response, np.zeros(n) if sample.offset is None else sample.offset)
    )
    columns = [
        *map(_scale_to_integers, sample.matrix.T),
        response_and_offset[:n] - response_and_offset[n:],
        response_and_offset[:n],
        np.ones(n, dtype=object),
    ]
    target_index, response_index, constant_index = p, p + 1, p + 2
    left = right = fmpz_mat([column.tolist() for column in columns])
    if sample.weights is not None:
        weights = _scale_to_integers(sample.weights)
        right = fmpz_mat([(column * weights).tolist() for column in columns])
    gram = left * right.transpose()

    def compute_rss(j: int, kept: list[int]) -> Any:
        """Return the RSS of column `j` regressed on the columns `kept`, by the normal equations."""
        normal_matrix = fmpq_mat(len(kept), len(kept), [gram[a, b] for a in kept for b in kept])
        slopes = normal_matrix.solve(fmpq_mat(len(kept), 1, [gram[a, j] for a in kept])).entries() if kept else []
        return fmpq(gram[j, j]) - sum(slope * gram[a, j] for slope, a in zip(slopes, kept, strict=True))

    independent = find_independent_columns(sample)
    column_sets = [independent.certain] if independent.certain == independent.possible else independent
    return [
        float(1 - compute_rss(target_index, kept) / compute_rss(response_index, [constant_index]))
        for kept in column_sets
    ]
