"""Refit a library on perturbed copies of a sample, to measure the rounding error of its statistics."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from harness.cases.model import Model
from harness.common.linalg import EPS
from harness.diagnosis.linear.shared_design import compute_scores
from harness.engines import FORMULA_ENGINES, Engine
from harness.model.statistics import Statistics
from harness.run.error_capture import capture_fit_errors
from harness.solver.linear_record import LinearRecord
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

_RERUN_COUNT = 8


def rerun_engine(engine_name: str, sample: RegressionData, model: Model | None) -> Iterator[Statistics]:
    """Yield the statistics and scores of `engine_name` on perturbed copies of `sample`.

    The rows are permuted, and the last bit of the response (of the predictors, for a glm) is changed.
    """
    engine = Engine("statsmodels" if engine_name in FORMULA_ENGINES else engine_name)
    rng = np.random.default_rng(0)
    for _ in range(_RERUN_COUNT):
        # Post-estimation results may depend on the row order, so with those the rows are not permuted.
        perturbed = sample if model and model.post_estimation else sample.select_rows(rng.permutation(len(sample.rows)))
        ulp_factors = 1 + EPS * rng.integers(-1, 2, len(sample.rows))
        if sample.family.is_linear:
            perturbed = replace(perturbed, response=perturbed.response * ulp_factors)
        else:
            perturbed = replace(
                perturbed, matrix=perturbed.matrix * np.where(perturbed.is_varying, ulp_factors[:, None], 1)
            )
        if isinstance(fit := capture_fit_errors(partial(engine.fit, perturbed, model)), LinearRecord):
            statistics, solution = fit.statistics, perturbed.solution
            rank = int(statistics.get("rank", solution.rank))
            recomputed = replace(
                RecomputedFit.from_builtin_solver(perturbed),
                coefficients=statistics["coefficients"],
                fitted=statistics["fitted"],
                rank=rank,
            )
            if "out_of_fold" in statistics:
                recomputed.cache["out_of_fold"] = statistics["out_of_fold"]
            yield statistics | compute_scores(recomputed, statistics, with_loo=True)
