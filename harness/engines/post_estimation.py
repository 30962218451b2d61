"""The library-independent parts of querying the user's model for post-estimation results.

`reference` is R's sample throughout. The queries are in `statsmodels_queries.py` and `sklearn_queries.py`.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from harness.common.arrays import NA, Floats, Integers, Mask
from harness.model.statistics import Statistics
from harness.solver.regression_data import NewData, RegressionData

Query: TypeAlias = Callable[[], Statistics]


def run_queries(queries: list[Query]) -> Statistics:
    """Return the merged results of `queries`. The results of a query that raises are omitted, and so are unchecked."""
    statistics: Statistics = {}
    for query in queries:
        with warnings.catch_warnings(action="ignore"), suppress(Exception):  # the user's object may raise anything
            statistics |= query()
    return statistics


def predict_folds(folds: Integers, predict_fold: Callable[[Mask], Floats]) -> Statistics:
    """Return the statistic `out_of_fold`. `predict_fold` receives the mask of the rows of each of `folds`."""
    predicted = np.empty(len(folds))
    for fold in np.unique(folds):
        predicted[folds == fold] = predict_fold(folds == fold)
    return {"out_of_fold": predicted}


def get_test_data(reference: RegressionData) -> NewData:
    """Return the test rows of `reference`, which must have some."""
    assert reference.post_estimation.test
    return reference.post_estimation.test


def get_test_offset(reference: RegressionData) -> Floats | None:
    """Return the offset of the complete test rows of `reference`, or None if the model has none."""
    test = get_test_data(reference)
    return None if test.offset is None else test.offset[test.is_complete]


def add_link_offset(reference: RegressionData, predicted: Floats, offset: Floats | None) -> Floats:
    """Return the mean response `predicted` with `offset` added on the scale of the link of `reference`."""
    if offset is None:
        return predicted
    return reference.family.invert_link(reference.family.apply_link(predicted) + offset)


def expand_to_test_rows(reference: RegressionData, predicted: Floats) -> Floats:
    """Return `predicted`, which has a value for each complete test row, with NA inserted for the incomplete rows."""
    is_complete = get_test_data(reference).is_complete
    values = np.full(len(is_complete), NA)
    values[is_complete] = predicted
    return values


def build_test_matrix(columns: ArrayLike, reference: RegressionData) -> Floats:
    """Return the values of `columns`, which are given on R's rows, on the complete test rows.

    Each must be a column of R's matrix, or a unique linear combination of them. Otherwise raise ValueError.
    """
    test = get_test_data(reference)
    matrix = reference.matrix
    test_matrix = test.matrix[test.is_complete]
    rank = reference.solution.rank
    if not reference.solution.spans_constant:
        matrix, test_matrix = (np.column_stack([part, np.ones(len(part))]) for part in (matrix, test_matrix))
        rank += 1
    norms = np.linalg.norm(matrix, axis=0)
    test_columns = []
    for column in np.asarray(columns, dtype=float).T:
        is_equal = (matrix == column[:, None]).all(axis=0)
        if is_equal.any():
            test_columns.append(test_matrix[:, is_equal.argmax()])
            continue
        if rank < matrix.shape[1]:
            raise ValueError("R's model matrix is rank-deficient, so a recoded column has no unique test values")
        combination = np.linalg.lstsq(matrix / norms, column)[0] / norms
        if np.linalg.norm(matrix @ combination - column) > 1e-9 * np.linalg.norm(column):
            raise ValueError("a column is not in the column space of R's model matrix")
        test_columns.append(test_matrix @ combination)
    return np.column_stack(test_columns)
