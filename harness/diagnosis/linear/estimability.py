"""Identify the values of a statistic that have no counterpart in R's fit, and so are reported as unchecked."""

from functools import cached_property
from typing import Any

import numpy as np

from harness.common.arrays import Floats, Mask
from harness.common.linalg import compute_column_norms
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.diagnosis.linear.reference import Reference
from harness.diagnosis.linear.statistic_comparison import CandidateFit
from harness.model.statistics import Axis, Statistics
from harness.solver.linear_statistics import OUT_OF_FOLD, PREDICTIONS, TERM_DF, LinearStatistic
from harness.solver.regression_data import RegressionData


def _compute_null_space(sample: RegressionData) -> Floats:
    """Return a matrix that has, for each aliased column of `sample`, the linear combination of columns that is zero."""
    solution = sample.solution
    aliased, x = np.isnan(solution.coefficients), solution.r_factor[:, :-2]
    slopes = solution.inverse_factor @ ((x @ solution.inverse_factor).T @ x[:, aliased])
    return np.asarray(np.eye(len(aliased))[:, aliased] - slopes)


def is_estimable(sample: RegressionData, rows: Floats) -> Mask:
    """Return a mask of the `rows` whose prediction does not depend on which aliased columns of `sample` are dropped."""
    null_space = _compute_null_space(sample)
    return np.asarray(
        ~(np.abs(rows @ null_space) > PRINTED_PRECISION * (np.abs(rows) @ np.abs(null_space)) + 1e-12).any(axis=1)
    )


class Estimability:
    """Determines which of the `statistics` of `candidate_fit` can be compared with `reference`."""

    def __init__(self, reference: Reference, candidate_fit: CandidateFit, statistics: Statistics) -> None:
        self.reference = reference
        self.sample = reference.sample
        self.statistics = statistics
        reference_fit = reference.recomputed
        self.aliased = np.isnan(reference_fit.coefficients)
        # Only a fit of R's rank and with R's fitted values has R's inverse of X'WX.
        self.has_reference_inverse = (
            candidate_fit.matches_reference or candidate_fit.in_float32
        ) and candidate_fit.estimate.rank == reference_fit.rank
        self.has_reference_columns = np.array_equal(np.isnan(candidate_fit.estimate.coefficients), self.aliased)
        self.is_robust = candidate_fit.covariance is not None

    @cached_property
    def collinear_mask(self) -> Mask:
        """The mask of the aliased columns, and of the columns of which they are linear combinations."""
        contributions = np.abs(_compute_null_space(self.sample)) * self.sample.solution.column_norms[:, None]
        return np.asarray(
            self.aliased | (contributions > PRINTED_PRECISION * compute_column_norms(contributions)).any(axis=1)
        )

    def get_skipped_mask(self, statistic: LinearStatistic) -> Any:
        """Return a mask, or one boolean for all, of the values of `statistic` that have no counterpart in R's fit."""
        depends_only_on_fit = statistic.axis is Axis.MODEL or statistic is PREDICTIONS or statistic.name == "residuals"
        if depends_only_on_fit and (self.has_reference_inverse or statistic.requires != "against"):
            return np.False_
        if not self.has_reference_inverse:
            return np.True_
        if statistic is OUT_OF_FOLD:
            estimable = np.ones(len(self.sample.rows), dtype=bool)
            for held_out, training_sample, rows in self.sample.iterate_folds():
                estimable[held_out] = (
                    is_estimable(training_sample, rows.matrix) & training_sample.solution.is_reached_by_r
                )
            return ~estimable
        if statistic.axis is Axis.TERM:
            # With aliased columns among its degrees of freedom, a term's sum of squares is partly noise.
            term_dfs = self.statistics.get(TERM_DF.name, self.reference.get_statistic(TERM_DF))
            counts_aliased = self.aliased.any() and not np.array_equal(
                term_dfs, self.reference.get_statistic(TERM_DF), equal_nan=True
            )
            return np.bool_(counts_aliased and statistic is not TERM_DF)
        if self.has_reference_columns or statistic.axis is Axis.ROW:
            return np.False_
        if statistic.axis is Axis.NEW_ROW:
            assert self.sample.post_estimation.test
            return ~is_estimable(self.sample, self.sample.post_estimation.test.matrix)
        if self.is_robust and self.sample.family.is_glm:  # the sandwich inverts the Hessian, which is singular
            return np.True_
        skipped = self.collinear_mask
        if self.is_robust:  # rounding in the redundant columns can make any variance negative
            skipped = skipped | np.isnan(self.statistics.get("std_errors", 0.0))
        return skipped if statistic.axis is Axis.COEFFICIENT else (skipped | skipped[:, None]).ravel()
