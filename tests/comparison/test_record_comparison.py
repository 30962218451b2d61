"""Two-stage least squares, written out by hand: records of a class that r2check cannot refit are still compared."""

from dataclasses import replace

import numpy as np
import pytest

from harness.comparison.record_comparison import compare_records
from harness.model.record import FitMetadata, ModelRecord
from harness.model.sample import Sample

X = np.array([1.0, 3, 2, 6, 4, 8])
Y = np.array([2.0, 3, 4, 9, 7, 11])
Z = np.array([0.0, 0, 0, 1, 1, 1])
# The Wald estimator: the slope is (9 − 3) / (6 − 2), and the line goes through the means. Least squares gives 1.35.
COEFFICIENTS = np.array([0.0, 1.5])


def build_record(rows=slice(None), columns=slice(None), coefficients=COEFFICIENTS, instrument=Z):
    matrix, instruments = np.column_stack([np.ones(6), X]), np.column_stack([np.ones(6), instrument])
    names = ["(Intercept)", "x"][columns]
    sample = Sample(
        names, matrix[rows, columns], Y[rows], None, None, np.arange(6), True, "yours", instruments=instruments[rows]
    )
    statistics = {
        "coefficients": coefficients[columns],
        "std_errors": np.array([0.94, 0.21])[columns],
        "fitted": 1.5 * X[rows],
    }
    return ModelRecord(sample, statistics, FitMetadata(has_names=True), model_class="iv", settings={"method": "2sls"})


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["same-order", "reversed"])
def test_identical_records_match(order):
    result = compare_records(build_record(), build_record(order, order))
    assert (result.is_match, result.findings) == (True, [])


def test_changed_coefficient_differs_from_the_value_that_r_reports():
    result = compare_records(build_record(), build_record(coefficients=np.array([0.0, 1.51])))
    (finding,) = result.findings
    assert (result.is_match, finding.code) == (False, "unexplained")
    assert finding.difference[:4] == ("coefficients", "x", 1.51, 1.5)


@pytest.mark.parametrize(
    ("candidate", "code"),
    [
        pytest.param(build_record(instrument=X), "different-instruments", id="instruments"),
        pytest.param(replace(build_record(), model_class="linear"), "different-estimator", id="class"),
        pytest.param(replace(build_record(), settings={"method": "liml"}), "different-estimator", id="setting"),
        pytest.param(replace(build_record(), statistics={"fitted": 1.5 * X}), "not-checked", id="no-estimates"),
    ],
)
def test_equal_numbers_of_another_model_are_no_match(candidate, code):
    result = compare_records(build_record(), candidate)
    assert (result.is_match, result.failures) == (False, [code])
