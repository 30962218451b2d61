"""Tests columns for equality, and for membership in the span of other columns."""

import numpy as np

from harness.common.arrays import Floats, Mask
from harness.common.linalg import ALIASING_TOLERANCE, EPS, compute_column_norms, compute_r_factor, drop_aliased_columns
from harness.model.sample import Sample

# Far below R's aliasing tolerance, so raw powers keep full rank, and above the rounding residual of a dummy trap.
INDEPENDENCE_TOLERANCE = 1e-12


def estimate_rounding_noise(values: Floats) -> float:
    """Return the largest difference expected in `values` when another language computes the same column."""
    return float(1e-9 * np.ptp(values) + 16 * EPS * np.abs(values).max()) if len(values) else 0.0


def are_columns_close(a: Floats, b: Floats) -> bool:
    """Return True if `a` and `b` differ by no more than the rounding noise of `a`."""
    return bool(np.abs(a - b).max(initial=0) <= estimate_rounding_noise(a))


def match_identical_columns(reference_matrix: Floats, candidate_matrix: Floats) -> list[int | None]:
    """Return, for each column of `candidate_matrix`, the index of the equal column of `reference_matrix`, or None."""
    probe = np.random.default_rng(0).random(len(reference_matrix))
    reference_hashes = probe @ reference_matrix
    is_unmatched = np.ones(reference_matrix.shape[1], dtype=bool)
    matches: list[int | None] = []
    for column, column_hash in zip(candidate_matrix.T, probe @ candidate_matrix, strict=True):
        close_indices = np.flatnonzero(
            is_unmatched & (np.abs(reference_hashes - column_hash) <= 1e-8 * (probe @ np.abs(column)))
        )
        matches.append(next((int(j) for j in close_indices if are_columns_close(reference_matrix[:, j], column)), None))
        if matches[-1] is not None:
            is_unmatched[matches[-1]] = False
    return matches


def find_kept_columns(sample: Sample) -> list[int]:
    """Return the indices of the columns of `sample` that R's aliasing rule keeps."""
    return (
        drop_aliased_columns(compute_r_factor([sample.matrix], sample.weights), len(sample.names))[0]
        if sample.names
        else []
    )


def spans_constant(sample: Sample) -> bool:
    """Return True if R's aliasing rule would drop a column of ones put after the columns of `sample`."""
    r_factor = compute_r_factor([sample.matrix, np.ones(len(sample.rows))], sample.weights)
    return len(sample.names) not in drop_aliased_columns(r_factor, len(sample.names) + 1)[0]


class ColumnSpace:
    """The span of `columns`. Pass the columns of an R factor, which have the original angles and few rows."""

    def __init__(self, columns: Floats, precision: float = ALIASING_TOLERANCE) -> None:
        self.columns, self.precision = columns, precision
        rank_tolerance = INDEPENDENCE_TOLERANCE if precision == ALIASING_TOLERANCE else precision / 10
        kept = (
            drop_aliased_columns(compute_r_factor([columns]), columns.shape[1], rank_tolerance)[0]
            if columns.size
            else []
        )
        self.basis = np.linalg.qr(columns[:, kept])[0]
        self.rank = len(kept)

    def contains(self, columns: Floats) -> Mask:
        """Return, for each of `columns`, whether it lies in this space within the relative tolerance `precision`."""
        residuals = columns - self.basis @ (self.basis.T @ columns)
        return np.asarray(compute_column_norms(residuals) <= self.precision * compute_column_norms(columns))

    def extend(self, columns: Floats) -> "ColumnSpace":
        """Return the span of this space and `columns`."""
        return ColumnSpace(np.column_stack([self.columns, columns]), self.precision)
