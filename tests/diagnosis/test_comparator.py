"""FitComparator on records built by hand, with no case, file or R process."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from harness.diagnosis.linear.comparator import FitComparator
from harness.solver.family import Family
from harness.solver.linear_record import LinearRecord
from harness.solver.out_of_sample import cross_validate
from harness.solver.regression_data import PostEstimationOptions, RegressionData

RNG = np.random.default_rng(0)
N = 30
X = np.column_stack([np.ones(N), RNG.normal(3, 1, N), RNG.normal(size=N)])
Y = X @ [1, 0.4, 0.2] + RNG.normal(size=N)
W = RNG.uniform(0.2, 3, N)


def solve_weighted_least_squares(x, y, w):
    return np.linalg.lstsq(x * np.sqrt(w)[:, None], y * np.sqrt(w))[0]


def build_reference(x=X, y=Y, w=None, offset=None, **statistics):
    names = ["(Intercept)", *(f"x{j}" for j in range(1, x.shape[1]))]
    sample = RegressionData(names, x, y, w, offset, np.arange(len(y)), True, "r")
    q, r_factor = np.linalg.qr(x if w is None else x * np.sqrt(w)[:, None])
    beta = np.linalg.solve(
        r_factor, q.T @ (sample.response_less_offset if w is None else sample.response_less_offset * np.sqrt(w))
    )
    return LinearRecord(sample, {"coefficients": beta, "fitted": sample.predict(beta), **statistics})


REFERENCE = build_reference(w=W)
BETA, RESIDUALS = REFERENCE.statistics["coefficients"], Y - REFERENCE.statistics["fitted"]
RSS, TSS = W @ RESIDUALS**2, W @ (Y - np.average(Y, weights=W)) ** 2
BREAD = np.linalg.inv(X.T @ (X * W[:, None]))
STD_ERRORS = np.sqrt(RSS / (N - 3) * BREAD.diagonal())
T = np.abs(BETA / STD_ERRORS)
HC0 = np.sqrt((BREAD @ (X.T * (W * RESIDUALS) ** 2) @ X @ BREAD).diagonal())


def test_records_compare_equal_after_pickling():
    candidate = LinearRecord(
        REFERENCE.sample,
        {"coefficients": solve_weighted_least_squares(X, Y, W), "r2": 1 - RSS / TSS, "std_errors": STD_ERRORS},
    )
    unpickled_reference, unpickled_candidate = pickle.loads(pickle.dumps((REFERENCE, candidate)))
    result = FitComparator(unpickled_reference).compare(unpickled_candidate)
    assert (result.same_fit, result.findings, result.causes) == (True, [], [])
    separate_result = FitComparator(REFERENCE).compare(pickle.loads(pickle.dumps(candidate)))
    assert (separate_result.same_fit, separate_result.findings) == (True, [])


@pytest.mark.parametrize(
    ("statistics", "expected_code", "is_mistake"),
    [
        ({"adj_r2": 1 - RSS / TSS * N / (N - 3)}, "wrong-df", True),
        ({"adj_r2": 1 - RSS / TSS * (N - 1) / (N - 4)}, "wrong-df", True),
        ({"sigma": np.sqrt(RSS / (N - 1))}, "wrong-df", True),
        ({"sigma": np.sqrt(RSS / N)}, "sigma-over-n", True),
        ({"std_errors": STD_ERRORS * np.sqrt((N - 3) / N)}, "sigma-over-n", True),
        ({"p_values": stats.t.sf(T, N - 3)}, "one-sided-p", True),
        ({"p_values": 2 * stats.norm.sf(T)}, "normal-p-values", False),
        ({"std_errors": HC0}, "robust-covariance", False),
        ({"r2": 1 - RSS / (W @ (Y - Y.mean()) ** 2)}, "unweighted-mean", True),
        ({"r2": 1 - RESIDUALS @ RESIDUALS / (N * Y.var())}, "unweighted-score", True),
        ({"r2": 1 - RSS / (W @ Y**2)}, "tss-convention", False),
        ({"deviance": float(np.float32(RSS))}, "single-precision", True),
        (
            {
                "coefficients": solve_weighted_least_squares(*(part.astype(np.float32) for part in (X, Y, W))).astype(
                    float
                )
            },
            "single-precision",
            True,
        ),
        (
            {"coefficients": solve_weighted_least_squares(X.astype(np.float32), Y.astype(np.float32), W)},
            "single-precision",
            True,
        ),
        ({"coefficients": solve_weighted_least_squares(X, Y, W**0)}, "different-weights", True),
        ({"coefficients": solve_weighted_least_squares(X, Y, W**2)}, "different-weights", True),
        ({"std_errors": STD_ERRORS * np.nan}, "unexplained", True),
        ({"std_errors": HC0 * 1.001}, "unexplained", True),
        ({"coefficients": np.float32(BETA * 1.01).astype(float)}, "unexplained", True),
        ({"p_values": stats.t.sf(T, N - 3) * 1.01}, "unexplained", True),
        ({"coefficients": BETA, "fitted": X @ BETA + 0.1}, "unexplained", True),
        ({"coefficients": BETA * 1.1, "fitted": X @ BETA}, "unexplained", True),
        ({"fitted": (X @ BETA)[1:]}, "unexplained", True),
    ],
    ids=[
        "adj-r2-total-df",
        "adj-r2-residual-df",
        "sigma-over-n-minus-1",
        "sigma-over-n",
        "std-errors-over-n",
        "one-sided-p-values",
        "normal-p-values",
        "hc0",
        "r2-unweighted-mean",
        "r2-unweighted",
        "r2-about-zero",
        "float32-deviance",
        "float32-solver",
        "float32-data",
        "no-weights",
        "squared-weights",
        "nan-std-errors",
        "scaled-hc0",
        "scaled-float32-coefficients",
        "scaled-one-sided-p-values",
        "shifted-fitted",
        "scaled-coefficients",
        "too-few-fitted",
    ],
)
def test_each_difference_gets_exactly_one_code(statistics, expected_code, is_mistake):
    result = FitComparator(REFERENCE).compare(LinearRecord(REFERENCE.sample, statistics))
    assert (result.differences, result.fails) == ([expected_code], is_mistake)


def test_unexplained_finding_has_both_values():
    candidate = LinearRecord(REFERENCE.sample, {"std_errors": STD_ERRORS * [1, 1.37, 1]})
    (finding,) = FitComparator(REFERENCE).compare(candidate).findings
    difference = finding.difference
    assert (finding.code, finding.kind) == ("unexplained", "value")
    assert (difference.statistic, difference.label, difference.other_count) == ("std_errors", "x1", 0)
    assert (difference.actual, difference.expected) == pytest.approx((STD_ERRORS[1] * 1.37, STD_ERRORS[1]))


def test_covariance_finding_identifies_the_estimator():
    candidate = LinearRecord(REFERENCE.sample, {"std_errors": HC0 * np.sqrt(N / (N - 3))})
    (finding,) = FitComparator(REFERENCE).compare(candidate).findings
    assert (finding.code, finding.kind, finding.statistics) == ("robust-covariance", "covariance", ("std_errors",))
    assert (finding.details["actual"].kind, finding.details["expected"].kind) == ("HC1", "classical")


def test_normal_equations_error_is_lost_digits_and_wrong_slope_is_unexplained():
    x = np.column_stack([np.ones(N), 1.7e12 + 6e4 * np.arange(N)])
    reference = build_reference(x, Y + np.arange(N) / 10)
    imprecise_coefficients = np.linalg.solve(x.T @ x, x.T @ reference.sample.response)
    assert FitComparator(reference).compare(
        LinearRecord(reference.sample, {"coefficients": imprecise_coefficients})
    ).differences == ["lost-digits"]
    for wrong_coefficients in (
        reference.statistics["coefficients"] * [1, -1],
        reference.statistics["coefficients"] * 1.45,
    ):
        assert FitComparator(reference).compare(
            LinearRecord(reference.sample, {"coefficients": wrong_coefficients})
        ).differences == ["unexplained"]


def test_r_4_2_offset_convention_is_detected():
    # R 4.2.2 gave this for lm(y ~ x + offset(z)) on these four rows.
    y, x, z = np.array([[1.0, 4, 2, 8], [1, 2, 3, 4], [0, 2, 1, 1]])
    reference = build_reference(np.column_stack([np.ones(4), x]), y, offset=z, r2=0.65837479270315091)
    assert FitComparator(reference).compare(reference).causes == ["offset-in-fitted"]


def test_convention_below_printed_precision_is_identified_without_refits():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(200_000), rng.normal(size=200_000)])
    reference = build_reference(x, x @ [5, 5] + rng.normal(size=len(x)))
    residuals, beta = reference.sample.response - reference.statistics["fitted"], reference.statistics["coefficients"]
    std_errors = np.sqrt(residuals @ residuals / (len(x) - 2) * np.linalg.inv(x.T @ x).diagonal())
    conf_low = beta - stats.norm.ppf(0.975) * std_errors
    comparator = FitComparator(reference)
    assert comparator.compare(LinearRecord(reference.sample, {"conf_low": conf_low})).differences == ["normal-p-values"]
    assert "refits" not in vars(comparator.reference.tolerance.stable_refits)
    assert comparator.compare(LinearRecord(reference.sample, {"conf_low": conf_low + 1e-7})).differences == [
        "unexplained"
    ]


@pytest.mark.parametrize(
    ("weights", "expected_code"),
    [(np.ones(N), "no-convergence"), (W, "unexplained")],
    ids=["same-weights", "other-weights"],
)
def test_reference_nonconvergence_requires_deviance_consistent_with_sample(weights, expected_code):
    counts = np.arange(N) % 5.0
    family = Family("poisson", "log")
    coefficients = np.array([0.1, 0.4, 0.3])
    sample = RegressionData(["(Intercept)", "x1", "x2"], X, counts, None, None, np.arange(N), True, "r", family=family)
    fitted = np.exp(X @ coefficients)
    deviance = 2 * weights @ (special.xlogy(counts, counts / fitted) - counts + fitted)
    reference = LinearRecord(
        sample, {"coefficients": coefficients, "fitted": fitted, "deviance": deviance, "converged": 1.0}
    )
    assert FitComparator(reference).check_reference().differences == [expected_code]


@pytest.mark.parametrize(
    ("error", "expected_codes"),
    [(0, []), (2e-8, []), (1e-4, ["unexplained"])],
    ids=["equal", "below-printed-precision", "visible"],
)
def test_glm_out_of_fold_predictions_must_match_to_printed_precision(error, expected_codes):
    counts = np.arange(N) % 4.0
    options = PostEstimationOptions(folds=np.arange(N) % 3)
    sample = replace(
        REFERENCE.sample, response=counts, weights=None, family=Family("poisson", "log"), post_estimation=options
    )
    beta = sample.solution.coefficients
    out_of_fold = cross_validate(
        sample, lambda training_sample, rows: training_sample.predict(training_sample.solution.coefficients, rows)
    )
    reference = LinearRecord(sample, {"coefficients": beta, "fitted": sample.predict(beta), "out_of_fold": out_of_fold})
    assert (
        FitComparator(reference).compare(LinearRecord(sample, {"out_of_fold": out_of_fold + error})).differences
        == expected_codes
    )
