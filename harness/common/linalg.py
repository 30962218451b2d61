"""Least squares by Householder QR, with R's rule for aliased columns."""

from collections.abc import Sequence

import numpy as np
import scipy

from harness.common.arrays import Floats

EPS = float(np.finfo(float).eps)
# The default `tol` of R's lm.fit: a column is aliased if projection leaves less than this fraction of its norm.
ALIASING_TOLERANCE = 1e-7
_BLOCK_ELEMENT_COUNT = 1 << 15  # 256 KiB of float64


def split_row_blocks(row_count: int, column_count: int) -> list[slice]:
    """Return row slices of a (`row_count`, `column_count`) matrix that fit in the CPU cache, if its width allows."""
    step = max(_BLOCK_ELEMENT_COUNT // max(column_count, 1), 16 * column_count)
    return [slice(start, start + step) for start in range(0, row_count, step)]


def compute_r_factor(parts: Sequence[Floats], weights: Floats | None = None) -> Floats:
    """Return the R factor (k, k) of √`weights` × the k columns of `parts`, each of shape (n,) or (n, j).

    R'R equals the weighted cross-product, so any least-squares problem in these columns can be solved from R alone. The
    rows are processed in blocks (sequential TSQR; Demmel et al. 2012).
    """
    matrices = [part[:, None] if part.ndim == 1 else part for part in parts]
    column_count = sum(matrix.shape[1] for matrix in matrices)
    r = np.zeros((0, column_count))
    for rows in split_row_blocks(len(parts[0]), column_count):
        blocks = [matrix[rows] for matrix in matrices]
        end = len(r) + len(blocks[0])
        stack = np.empty((max(end, column_count), column_count), order="F")
        stack[: len(r)] = r
        stack[end:] = 0
        np.concatenate(blocks, axis=1, out=stack[len(r) : end])
        if weights is not None:
            stack[len(r) : end] *= np.sqrt(weights[rows])[:, None]
        r = np.triu(
            scipy.linalg.lapack.dgeqrt(min(column_count, max(4, column_count // 16)), stack, overwrite_a=True)[0][
                :column_count
            ]
        )
    return r


def compute_column_norms(matrix: Floats) -> Floats:
    """Return the Euclidean norm of each column of `matrix`, without intermediate overflow."""
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0))


def drop_aliased_columns(
    r: Floats, column_count: int, tolerance: float = ALIASING_TOLERANCE
) -> tuple[list[int], Floats]:
    """Return the indices of the non-aliased columns among the first `column_count` of the R factor `r`, and `r` rotated
    so that those columns are upper triangular.

    As in R's `lm`, columns are tested from left to right, and one is aliased if its relative norm after projecting out
    the preceding columns is at most `tolerance`.
    """
    thresholds = tolerance * compute_column_norms(r)[:column_count]
    if (np.abs(r.diagonal()[:column_count]) > thresholds).all():
        return list(range(column_count)), r
    r = r.copy()
    kept: list[int] = []
    for j in range(column_count):
        submatrix = r[len(kept) : j + 1, j:]
        residual_norm = float(compute_column_norms(submatrix[:, 0]))
        if residual_norm <= thresholds[j]:
            continue
        if len(submatrix) > 1:
            householder_vector = submatrix[:, 0] / residual_norm
            householder_vector[0] += np.copysign(1, householder_vector[0])
            submatrix -= np.outer(householder_vector / abs(householder_vector[0]), householder_vector @ submatrix)
            submatrix[1:, 0] = 0
        kept.append(j)
    return kept, r


def compute_sum_of_squares(values: Floats, weights: Floats | None) -> float:
    """Return Σ `weights` × `values`², with unit weights if `weights` is None."""
    return float(values @ values if weights is None else (weights * values) @ values)


def compute_total_sum_of_squares(y: Floats, weights: Floats | None) -> float:
    """Return Σw(y − ȳ)². Shifting `y` by one of its values first makes the result exactly zero for a constant `y`."""
    shifted = y - y[0 if weights is None else weights.argmax()]
    shifted -= shifted.sum() / len(y) if weights is None else weights @ shifted / weights.sum()
    return compute_sum_of_squares(shifted, weights)
