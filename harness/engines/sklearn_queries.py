"""Post-estimation results of the user's scikit-learn estimator, obtained by the calls that the user would make."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness.common.arrays import Floats, Mask
from harness.engines.post_estimation import (
    Query,
    add_link_offset,
    expand_to_test_rows,
    get_test_offset,
    predict_folds,
    run_queries,
)
from harness.engines.sklearn_estimator import UserEstimator
from harness.model.statistics import Statistics
from harness.solver.regression_data import RegressionData


def query_estimator(
    estimator: UserEstimator, reference: RegressionData, x: Any, build_test_input: Callable[[], Any]
) -> Statistics:
    """Return the test and out-of-fold predictions that R's sample `reference` requests, if `estimator` can give them.

    `x` is the estimator's input for R's rows. `build_test_input` returns its input for the complete test rows.
    """

    def predict_test_rows() -> Statistics:
        predicted = add_link_offset(reference, estimator.predict(build_test_input()), get_test_offset(reference))
        return {"predictions.fit": expand_to_test_rows(reference, predicted)}

    def predict_fold(is_held_out: Mask) -> Floats:
        training = reference.select_rows(~is_held_out)
        response = training.response
        weights = training.weights
        if reference.family.is_linear:
            response = training.response_less_offset
        elif training.offset is not None:  # the rate form of a Poisson model
            exposure = np.exp(training.offset)
            response = response / exposure
            weights = training.weights_or_ones * exposure
        predicted = estimator.refit_and_predict(x[~is_held_out], response, weights, x[is_held_out])
        return add_link_offset(reference, predicted, reference.select_rows(is_held_out).offset)

    queries: list[Query] = []
    if reference.post_estimation.test:
        queries.append(predict_test_rows)
    if reference.post_estimation.folds is not None:
        queries.append(partial(predict_folds, reference.post_estimation.folds, predict_fold))
    return run_queries(queries)
