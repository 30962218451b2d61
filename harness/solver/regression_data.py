"""The sample of an `lm` or a `glm`, with its family, its post-estimation options and the built-in solution."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from harness.common.arrays import Floats, Integers, Mask
from harness.common.errors import InputError
from harness.common.linalg import compute_total_sum_of_squares
from harness.model.covariance_spec import CLASSICAL, CovarianceSpec
from harness.model.sample import INTERCEPT, Sample
from harness.solver.family import LEAST_SQUARES, Family
from harness.solver.irls import GlmSolver
from harness.solver.least_squares import Solution, solve_least_squares


@dataclass(frozen=True, eq=False)
class NewData:
    """The m rows to predict. A missing predictor is NaN in `matrix` (m, p), and a missing response in `response`."""

    matrix: Floats
    offset: Floats | None
    response: Floats
    weights: Floats | None = None

    @cached_property
    def is_complete(self) -> Mask:
        """The mask (m,) of the rows that have every predictor and the offset."""
        return np.asarray(~np.isnan(self.matrix).any(axis=1) & ~np.isnan(0 if self.offset is None else self.offset))


@dataclass(frozen=True, eq=False)
class PostEstimationOptions:
    """The results that are requested in addition to the summary of a fit."""

    test: NewData | None = None
    folds: Integers | None = None  # (n,), the zero-based fold index of each row
    # The training sample and held-out rows of each fold, if bases or levels must be recomputed per fold.
    rebuilt_folds: tuple[tuple["RegressionData", NewData], ...] = ()
    anova: int = 0  # the ANOVA type, 1 to 3; 0 for no table
    recoded: Mapping[str, "RegressionData"] = field(default_factory=dict)  # for type III, under other contrasts
    reduced_sample: "RegressionData | None" = None  # the reduced model of a nested test
    vcov: CovarianceSpec = CLASSICAL


@dataclass(frozen=True, eq=False)
class RegressionData(Sample):
    """A sample that r2check can fit itself."""

    family: Family = LEAST_SQUARES
    # The row totals of cbind(successes, failures). The response is then a proportion, and the weights include them.
    trials: Floats | None = None
    post_estimation: PostEstimationOptions = field(default_factory=PostEstimationOptions)

    @property
    def absorbs_offset(self) -> bool:
        return self.family.is_linear

    @property
    def new_row_count(self) -> int:
        return len(self.post_estimation.test.matrix) if self.post_estimation.test else 0

    @cached_property
    def tss(self) -> float:
        """The deviance of the weighted mean, which for least squares is the total sum of squares."""
        return compute_deviance_of_mean(self.family, self.response, self.weights)

    @property
    def glm_solver(self) -> GlmSolver:
        """The IRLS solver for this sample."""
        return GlmSolver(
            self.matrix, self.response, self.weights, 0 if self.offset is None else self.offset, self.family
        )

    @cached_property
    def solution(self) -> Solution:
        """The built-in solution: by IRLS for a `glm`, and by QR for an `lm`."""
        return (
            self.glm_solver.find_maximum()
            if self.family.is_glm
            else solve_least_squares(self.matrix, self.response_less_offset, self.weights)
        )

    @cached_property
    def rank_of_all_rows(self) -> int:
        """The rank of the unweighted `matrix`, including the rows of zero weight."""
        return solve_least_squares(self.matrix, self.response, None).rank

    @cached_property
    def null_fitted(self) -> Floats:
        """The fitted values (n,) of the model with only an intercept and the offset; NaN if it cannot be fitted."""
        null_sample = replace(self, names=[INTERCEPT], matrix=np.ones((len(self.rows), 1)), terms=())
        try:  # start from the fitted values of the full model, as R does
            return null_sample.predict(
                null_sample.glm_solver.run_irls(initial_mu=self.predict(self.solution.coefficients)).coefficients
            )
        except InputError:
            return np.full(len(self.rows), np.nan)

    def predict(self, coefficients: Floats, rows: "NewData | RegressionData | None" = None) -> Floats:
        """Return the predictions from `coefficients` (p,) for `rows`, by default this sample, on the response scale.

        An aliased (NaN) coefficient counts as zero.
        """
        rows = self if rows is None else rows
        eta = rows.matrix @ np.where(np.isnan(coefficients), 0, coefficients)
        return self.family.invert_link(eta if rows.offset is None else eta + rows.offset)

    def select_rows(self, rows: Integers | Mask) -> "RegressionData":
        """Return the sample restricted to `rows`, without post-estimation options."""
        row_arrays = {
            name: getattr(self, name) for name in ("matrix", "response", "weights", "offset", "rows", "trials")
        }
        return replace(
            self,
            post_estimation=PostEstimationOptions(),
            **{name: x[rows] for name, x in row_arrays.items() if x is not None},
        )

    def iterate_folds(self) -> Iterator[tuple[Mask, "RegressionData", NewData]]:
        """Yield, for each fold, the mask (n,) of its rows, the training sample, and the held-out rows."""
        assert self.post_estimation.folds is not None
        for fold in range(self.post_estimation.folds.max() + 1):
            is_held_out = self.post_estimation.folds == fold
            if self.post_estimation.rebuilt_folds:
                yield is_held_out, *self.post_estimation.rebuilt_folds[fold]
            else:
                held_out = self.select_rows(is_held_out)
                yield (
                    is_held_out,
                    self.select_rows(~is_held_out),
                    NewData(held_out.matrix, held_out.offset, held_out.response, held_out.weights),
                )


def compute_deviance_of_mean(family: Family, y: Floats, weights: Floats | None) -> float:
    """Return the deviance of the weighted mean of `y` under `family`; exactly zero if `y` is constant."""
    total = compute_total_sum_of_squares(y, weights)
    if family.distribution == "gaussian" or not total:
        return total
    return family.compute_deviance(y, float(np.average(y, weights=weights)), weights)
