"""Weighted least squares by QR (Golub and Van Loan 2013, section 5.3), with rank and condition diagnostics."""

from bisect import bisect
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from harness.common import linalg
from harness.common.arrays import NA, Floats, Mask


@dataclass(frozen=True, eq=False)
class Solution:
    """The solution of a weighted least-squares problem with n rows and p columns, or of the last IRLS step."""

    matrix: Floats  # (n, p)
    weights: Floats | None
    r_factor: Floats  # (p + 2, p + 2), the R factor of √w·[matrix, ones, target]
    rotated_r_factor: Floats  # r_factor, rotated so that the kept columns are upper triangular
    kept_columns: list[int]
    coefficients: Floats  # (p,), NA where aliased
    inverse_factor: Floats  # (p, rank), zero where aliased: F such that FF' is the inverse of X'WX
    # For a glm, where `weights` are the working weights:
    converged: bool = True
    has_overshot: bool = False  # the final deviance exceeds that of an earlier iteration
    exceeds_r_iterations: bool = False  # R's glm would stop before reaching this solution
    infinite_coefficient_mask: Mask | None = None  # under separation, the coefficients that have no finite value

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self.kept_columns)

    @property
    def is_reached_by_r(self) -> bool:
        """Whether a finite maximum exists and R's `glm` converges to it. If not, predictions depend on the solver."""
        return self.converged and not self.exceeds_r_iterations and self.infinite_coefficient_mask is None

    @cached_property
    def column_norms(self) -> Floats:
        """The weighted Euclidean norm of each column, of shape (p,)."""
        return linalg.compute_column_norms(self.r_factor[:, :-2])

    @cached_property
    def spans_constant(self) -> bool:
        """Whether a column of ones appended to `matrix` would be aliased by R's rule."""
        residual_norm = linalg.compute_column_norms(self.rotated_r_factor[self.rank :, -2])
        return bool(residual_norm <= linalg.ALIASING_TOLERANCE * linalg.compute_column_norms(self.r_factor[:, -2]))

    @cached_property
    def max_aliased_residual(self) -> float:
        """The largest relative norm of an aliased column after projecting out the kept columns that precede it."""
        if self.rank == len(self.coefficients):
            return 0
        dropped = [j for j in np.flatnonzero(np.isnan(self.coefficients)) if self.column_norms[j]]
        relative_norms = (
            linalg.compute_column_norms(self.rotated_r_factor[bisect(self.kept_columns, j) :, j]) / self.column_norms[j]
            for j in dropped
        )
        return float(max(relative_norms, default=0))

    @cached_property
    def condition_number(self) -> float:
        """The condition number of the kept columns scaled to unit norm, to within a factor of `rank`."""
        return max(float(np.linalg.norm(self.column_norms[:, None] * self.inverse_factor)), 1.0)

    @cached_property
    def leverage(self) -> Floats:
        """The hat values, of shape (n,)."""
        return compute_leverage(self.matrix, self.weights, self.inverse_factor)


def solve_least_squares(
    matrix: Floats, target: Floats, weights: Floats | None, *, aliasing_tolerance: float = linalg.ALIASING_TOLERANCE
) -> Solution:
    """Return the regression of `target` (n,) on `matrix` (n, p) with `weights` (n,), by Householder QR.

    A column is dropped if its relative norm after projecting out the preceding columns is at most `aliasing_tolerance`.
    """
    p = matrix.shape[1]
    r_factor = linalg.compute_r_factor([matrix, np.broadcast_to(1.0, len(target)), target], weights)
    kept, rotated = linalg.drop_aliased_columns(r_factor, p, aliasing_tolerance)
    rank = len(kept)
    coefficients = np.full(p, NA)
    inverse_factor = np.zeros((p, rank))
    if rank:
        # Solve R·X = I, so that R·R⁻¹ is I to rounding, as hat values need. LAPACK's inverse ensures only R⁻¹·R.
        right_hand_sides = np.column_stack([np.eye(rank), rotated[:rank, -1]])
        solved = scipy.linalg.lapack.dtrtrs(rotated[:rank, kept], right_hand_sides)[0]
        inverse_factor[kept], coefficients[kept] = solved[:, :-1], solved[:, -1]
    return Solution(matrix, weights, r_factor, rotated, kept, coefficients, inverse_factor)


def compute_leverage(matrix: Floats, weights: Floats | None, inverse_factor: Floats) -> Floats:
    """Return the diagonal (n,) of the hat matrix, given `matrix` (n, p) and its `inverse_factor` (p, rank)."""
    rotated = (matrix[rows] @ inverse_factor for rows in linalg.split_row_blocks(*matrix.shape))
    squares: Floats = np.concatenate([np.einsum("ij,ij->i", block, block) for block in rotated])
    return squares if weights is None else squares * weights
