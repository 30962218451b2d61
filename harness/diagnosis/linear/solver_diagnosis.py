"""Attributes a difference in fitted values on the same sample to a solver, by reproducing it with that solver."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from harness.common.arrays import Floats
from harness.common.linalg import ALIASING_TOLERANCE, EPS, compute_column_norms, compute_r_factor
from harness.diagnosis.linear import perturbation
from harness.diagnosis.linear.aliasing import find_independent_columns
from harness.diagnosis.linear.tolerance import BASE_TOLERANCE, MARGIN, UNSTABLE_MARGIN
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.solver.least_squares import solve_least_squares
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

# No solver's cutoff discards a singular value above this proportion of the largest.
_MAX_SINGULAR_VALUE_CUTOFF = 1e-4
# Takes the columns, a column of ones and the response, all weighted, and returns the coefficients.
SolverMethod = Callable[[Floats, Floats, Floats], Floats]


def is_single_precision(values: Floats) -> bool:
    """Return True if all finite `values` are float32 numbers, and at least one needs more than 12 mantissa bits.

    The second condition excludes round numbers, which are exact in any precision.
    """
    values = np.atleast_1d(values)[np.isfinite(np.atleast_1d(values))]
    mantissas = np.frexp(values)[0]
    return bool((values.astype(np.float32) == values).all() and (mantissas * 2**12 % 1 != 0).any())


class SolverDiagnosis:
    """Compares `candidate` with `reference` in the R factor of the columns, the response and both fitted vectors."""

    def __init__(self, candidate: RecomputedFit, reference: RecomputedFit) -> None:
        self.candidate = candidate
        self.reference = reference
        self.sample = candidate.sample
        sample, p = candidate.sample, len(candidate.coefficients)
        offset = 0 if sample.offset is None else sample.offset
        ones = np.broadcast_to(1.0, len(sample.response))
        parts = [sample.matrix, ones, sample.response_less_offset, candidate.fitted - offset, reference.fitted - offset]
        self.r_factor = compute_r_factor(parts, sample.weights)
        self.x = self.r_factor[:, :p]
        _, self.y, self.fitted, self.reference_fitted = self.r_factor[:, p:].T
        self.norms = compute_column_norms(self.x)
        # A solver's error lies along the singular vectors with small singular values, so each is compared separately.
        self.singular_vectors = np.linalg.svd(self.x / np.where(self.norms > 0, self.norms, 1))[0]
        self.distance = float(np.linalg.norm(self.fitted - self.reference_fitted))
        self.rounding_error = EPS * (
            self.norms @ np.abs(np.nan_to_num(candidate.coefficients)) + sample.compute_norm(sample.response)
        )

    def diagnose_difference(self) -> Finding | None:
        """Return the finding for the first solver behaviour that reproduces the candidate, or None."""
        if not np.isfinite(self.r_factor).all():
            return None
        return (
            self._diagnose_rank()
            or self._diagnose_single_precision()
            or self._diagnose_cancellation()
            or self._diagnose_unstable_solver()
        )

    def _measure_reproduction_error(self, method: SolverMethod, margin: float = UNSTABLE_MARGIN) -> float | None:
        """Return the error norm within which `method` reproduces the candidate, or None if it does not.

        The candidate must lie within `margin` times the spread of the method's refits.
        """
        p = len(self.norms)
        solutions = []
        for rotated in perturbation.generate_rotations(self.r_factor, self.candidate):
            try:
                solutions.append(method(rotated[:, :p], rotated[:, p], rotated[:, p + 1]))
            except np.linalg.LinAlgError:  # singular for this method in this rotation
                continue
        if len(solutions) < 2 or not np.isfinite(solutions).all():
            return None
        # A method that has failed numerically can give any fitted values, but only from very large coefficients.
        if (
            self.norms @ np.abs(np.nan_to_num(self.candidate.coefficients))
            < (np.abs(solutions) @ self.norms).min() / 100
        ):
            return None
        errors = (np.array(solutions) @ self.x.T - self.fitted) @ self.singular_vectors
        median_error = np.median(errors, axis=0)
        spread = np.abs(errors - median_error).max(axis=0)
        tolerance = margin * spread + MARGIN * self.rounding_error + BASE_TOLERANCE * self.sample.response_norm
        return (
            float(np.linalg.norm(spread + np.abs(median_error))) if (np.abs(median_error) <= tolerance).all() else None
        )

    def _diagnose_rank(self) -> Finding | None:
        """Return a finding if a fit on another subspace than R's reproduces the candidate."""
        for rank, method, kind in self._generate_subspace_methods():
            error_norm = self._measure_reproduction_error(method)
            # A method whose refits vary by as much as the distance from R's fit proves nothing.
            if error_norm is not None and MARGIN * error_norm < self.distance:
                details = {"actual": rank, "expected": self.reference.rank, "column_count": len(self.norms)}
                return Finding(self._classify_rank(rank), kind, details)
        return None

    def _classify_rank(self, rank: int) -> FindingCode:
        """Return the finding code for a candidate that was fitted on another subspace, of dimension `rank`."""
        if rank > self.reference.rank:
            is_independent = rank <= len(find_independent_columns(self.sample).possible)
            return FindingCode.KEPT_DIRECTION if is_independent else FindingCode.FITTED_NOISE
        if rank == self.reference.rank and self.distance <= 1e-3 * self.sample.response_norm:
            return FindingCode.RANK_TOLERANCE
        return FindingCode.DROPPED_DIRECTION

    def _generate_subspace_methods(self) -> Iterator[tuple[int, SolverMethod, str]]:
        """Yield the rank, the method and the finding kind of each other subspace that a solver may have used."""
        p = len(self.norms)
        kept, reference_kept = ~np.isnan(self.candidate.coefficients), ~np.isnan(self.reference.coefficients)
        independent = np.isin(np.arange(p), find_independent_columns(self.sample).possible)
        for columns in (independent, kept):
            if (
                (columns != reference_kept).any()
                and columns.sum() <= self.sample.n
                and self._are_columns_negligible(~columns)
            ):
                column_count = int(columns.sum())
                yield column_count, partial(_solve_on_columns, columns), "fewer-columns"
        for centred in (False, True)[: 1 + self.sample.intercept]:
            for rank in self._find_nearest_truncation_ranks(centred=centred):
                if rank != self.reference.rank or rank < p:
                    yield rank, partial(_solve_truncated_svd, rank, centred), "truncated-svd"

    def _are_columns_negligible(self, omitted: np.ndarray) -> bool:
        """Return True if each column in the mask `omitted` is almost zero, or almost in the span of the others."""
        scaled = self.x / np.where(self.norms > 0, self.norms, 1)
        q = np.linalg.qr(scaled[:, ~omitted])[0]
        residual_norms = compute_column_norms(scaled[:, omitted] - q @ (q.T @ scaled[:, omitted]))
        return bool((residual_norms * np.minimum(1, self.norms[omitted]) <= _MAX_SINGULAR_VALUE_CUTOFF).all())

    def _find_nearest_truncation_ranks(self, *, centred: bool) -> list[int]:
        """Return the ranks of the two plausible SVD truncations whose fitted values are nearest to the candidate's."""
        ones = self.r_factor[:, len(self.norms)]
        x, y, fitted = (_centre_columns(part, ones) if centred else part for part in (self.x, self.y, self.fitted))
        u, s, _ = np.linalg.svd(x[:, centred:], full_matrices=False)
        can_truncate = np.append(s, 0) <= _MAX_SINGULAR_VALUE_CUTOFF * (s[0] if len(s) else 0)
        can_truncate[0] |= np.linalg.norm(s) <= _MAX_SINGULAR_VALUE_CUTOFF * np.linalg.norm(self.x)
        fits = np.cumsum(np.column_stack([0 * y, u * (u.T @ y)]), axis=1)
        nearest = np.argsort(compute_column_norms(fits - fitted[:, None]), kind="stable")
        return [int(k) + centred for k in nearest if can_truncate[k] and k + centred <= self.sample.n][:2]

    def _restrict_to_reference_columns(self, solver: perturbation.Solver) -> SolverMethod:
        """Return a method that applies `solver` to the columns that R keeps."""
        kept = ~np.isnan(self.reference.coefficients)

        def method(x: Floats, _: Floats, y: Floats) -> Floats:
            coefficients = np.zeros(len(kept))
            coefficients[kept] = solver(x[:, kept], y)[0]
            return coefficients

        return method

    def _diagnose_single_precision(self) -> Finding | None:
        """Return a finding if a float32 solver, or data rounded to float32, reproduces the candidate."""
        sample = self.sample
        if self.distance < 1e4 * self.rounding_error:  # the error of float32 would be larger
            return None
        if is_single_precision(self.candidate.coefficients) or is_single_precision(self.candidate.fitted):
            if (
                self._measure_reproduction_error(
                    self._restrict_to_reference_columns(perturbation.solve_in_float32), UNSTABLE_MARGIN
                )
                is not None
            ):
                return Finding(FindingCode.SINGLE_PRECISION, "float32-solver")
            return None
        matrix, response = (values.astype(np.float32).astype(float) for values in (sample.matrix, sample.response))
        for rounded in (replace(sample, matrix=matrix), replace(sample, matrix=matrix, response=response)):
            remaining_distance = sample.compute_norm(
                sample.predict(rounded.solution.coefficients) - self.candidate.fitted
            )
            if remaining_distance < self.distance / 1000:
                return Finding(FindingCode.SINGLE_PRECISION, "float32-rounded")
        return None

    def _diagnose_unstable_solver(self) -> Finding | None:
        """Return a finding if a numerically unstable solver reproduces the candidate."""
        relative_error = self.distance / self.sample.response_norm
        methods = [
            (name, self._restrict_to_reference_columns(solver))
            for name, solver in perturbation.UNSTABLE_SOLVERS.items()
        ]
        methods += [("unscaled-svd", method) for _, method, _ in self._generate_subspace_methods()]
        if self.candidate.rank <= min(len(self.norms), self.sample.n):
            methods.append(("unscaled-svd", partial(_solve_truncated_svd, self.candidate.rank, False)))
        for name, method in methods:
            if self._measure_reproduction_error(method) is not None:
                return Finding(
                    FindingCode.LOST_DIGITS, "unstable-fit", {"solver": name, "relative_error": relative_error}
                )
        return None

    def _diagnose_cancellation(self) -> Finding | None:
        """Return a finding if the candidate has very large coefficients that cancel in a rank-deficient design.

        This is the evidence of a fit to pure rounding error, which no refit can reproduce.
        """
        magnitude = float(np.linalg.norm(self.x) * np.linalg.norm(np.nan_to_num(self.candidate.coefficients)))
        reference_magnitude = float(np.linalg.norm(self.x) * np.linalg.norm(np.nan_to_num(self.reference.coefficients)))
        is_rank_deficient = self.reference.rank < len(self.norms)
        if (
            is_rank_deficient
            and magnitude > MARGIN * reference_magnitude
            and self.distance <= UNSTABLE_MARGIN * EPS * magnitude
        ):
            largest = np.nanmax(np.abs(self.candidate.coefficients))
            return Finding(FindingCode.FITTED_NOISE, "cancellation", {"largest": float(largest)})
        return None


def _solve_on_columns(kept: np.ndarray, x: Floats, _: Floats, y: Floats) -> Floats:
    """Return the least-squares coefficients of `y` on the `kept` columns of `x`, and 0 for the others."""
    coefficients = np.zeros(len(kept))
    coefficients[kept] = np.nan_to_num(solve_least_squares(x[:, kept], y, None, aliasing_tolerance=0).coefficients)
    return coefficients


def _centre_columns(values: Floats, ones: Floats) -> Floats:
    """Return `values` minus their projection on `ones`, the weighted and rotated constant column."""
    return np.asarray(values - np.multiply.outer(ones, ones @ values) / (ones @ ones))


def _solve_truncated_svd(rank: int, centred: bool, x: Floats, ones: Floats, y: Floats) -> Floats:
    """Return the coefficients of `y` on `x` from the `rank` largest singular values.

    If `centred`, the columns are centred first, as in scikit-learn, and the intercept counts towards `rank`.
    """
    columns, target = (_centre_columns(x[:, 1:], ones), _centre_columns(y, ones)) if centred else (x, y)
    u, s, vt = np.linalg.svd(columns, full_matrices=False)
    k = rank - centred
    slopes = (vt[:k].T / s[:k] @ u[:, :k].T) @ target
    return np.append(ones @ (y - x[:, 1:] @ slopes) / (ones @ ones), slopes) if centred else slopes


def is_defensible_rank(sample: RegressionData, rank: float) -> bool:
    """Return True if a cutoff that libraries use gives `rank` for the matrix of `sample`, centred or not."""
    n, p = sample.matrix.shape
    x, ones = sample.solution.r_factor[:, :p], sample.solution.r_factor[:, p]
    cutoffs = [
        factor * cutoff for cutoff in (p * EPS, max(n, p) * EPS, ALIASING_TOLERANCE, 1e-6) for factor in (0.5, 1, 2)
    ]
    for centred in (False, True)[: 1 + sample.intercept]:
        s = np.linalg.svd(_centre_columns(x[:, 1:], ones) if centred else x, compute_uv=False)
        if any(np.count_nonzero(s > cutoff * s.max(initial=0)) + centred == rank for cutoff in cutoffs):
            return True
    return False
