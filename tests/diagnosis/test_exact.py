"""Exact arithmetic: which columns are aliased, which engines are correct, and which suggested fixes work."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import harness
from harness.diagnosis.linear import exact
from harness.report.exact_messages import describe_exact_check


def run_exact_check(data, formula, **options):
    return harness.compare(data, formula, **options).case_results[0].exact_check


def test_exact_r2_of_ill_conditioned_polynomial():
    # Eighth differences vanish on any polynomial of degree 7, so these are the residuals, exactly.
    x = np.arange(40.0, 49)
    residuals = np.array([1.0, -8, 28, -56, 70, -56, 28, -8, 1])
    y = (x - 44) ** 7 + residuals
    data = pd.DataFrame({"x": x, "y": y})
    for formula in ("poly(x, 7, raw = TRUE)", " + ".join(f"I(x^{k})" for k in range(7, 0, -1))):
        result = harness.compare(data, f"y ~ {formula}", engines="r")
        (row,) = result.rows
        assert row["exact_r2"] == pytest.approx(1 - residuals @ residuals / np.sum((y - y.mean()) ** 2), abs=1e-15)
        assert row["rank"] < 8
        assert row["correct_digits"] < 6
        assert [row.suggested_option for row in result.case_results[0].exact_check.incorrect_rows] == [
            "centre and rescale the predictors"
        ]


@pytest.mark.parametrize("terms", [" + ".join(order) for order in permutations(["lb", "kg", "x"])] + ["g * (lb + kg)"])
def test_one_column_in_two_units_is_aliased_in_any_order(terms):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"lb": rng.integers(100, 220, 40), "x": rng.random(40), "y": rng.random(40), "g": list("ab") * 20}
    )
    data["kg"] = (data.lb * 0.45359237).round(6)
    check = run_exact_check(data, f"y ~ {terms}", engines="r")
    assert len(check.r2_values) == 1
    assert [row.engine for row in check.correct_rows] == ["r"]
    assert not check.incorrect_rows


@pytest.mark.parametrize("formula", ["y ~ seconds + minutes", "y ~ minutes + seconds"])
def test_ambiguous_aliasing_gives_two_r2_values(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"seconds": 1_700_000_000 + rng.integers(0, 10**7, 30), "y": rng.random(30)})
    data["minutes"] = (data.seconds / 60).round()
    check = run_exact_check(data, formula, engines="r")
    assert len(check.r2_values) == 2
    assert all(0 <= r2 < 1 for r2 in check.r2_values)
    assert not check.incorrect_rows
    assert "the data cannot decide" in describe_exact_check(check)


def test_ineffective_fix_is_not_suggested():
    data = pd.DataFrame({"g": list("abc") * 8, "y": 1e12 + np.arange(24) % 5 / 10})
    message = describe_exact_check(run_exact_check(data, "y ~ g"))
    assert "subtract its mean from the response" in message
    assert "predictors" not in message
    # The logarithm of a centred column is not defined, so nothing that was tried works.
    data = pd.DataFrame({"x": 1e6 + np.arange(20.0), "y": np.arange(20.0) ** 2})
    check = run_exact_check(data, "y ~ log(x) + I(log(x)^2)", engines="r")
    assert [row.suggested_option for row in check.incorrect_rows] == [""]


def test_suggested_solver_tolerance_gives_the_correct_fit(noise):
    data = pd.read_csv(noise.with_name("scales.csv")).assign(
        m=lambda frame: (frame.group == "a") * 1, f=lambda frame: 1 - frame.m
    )
    result = harness.compare(data, "economy ~ size + I(size^2) + I(size^3) + m + f", engines="r,sklearn")
    message = describe_exact_check(result.case_results[0].exact_check)
    tolerance = float(message.partition("tol=")[2].partition(")")[0])
    x = np.column_stack([data["size"], data["size"] ** 2, data["size"] ** 3, data.m, data.f])
    assert LinearRegression(tol=tolerance).fit(x, data.economy).score(x, data.economy) == pytest.approx(
        result.rows[0]["reported_r2"]
    )


@pytest.mark.parametrize(
    "round_column",
    [
        lambda column: column,
        lambda column: column.round(8),
        lambda column: column.map("{:.9g}".format).astype(float),
        np.float32,
    ],
    ids=["unrounded", "8-decimals", "9-digits", "float32"],
)
def test_rounded_sum_of_columns_is_aliased(round_column):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["y", "x", "z"])
    data["total"] = round_column(data.x + data.z)
    (row,) = harness.compare(data, "y ~ x + z + total", weights="x^2", offset="z/3", engines="r", exact=True).rows
    assert row["rank"] == 3
    assert row["exact_r2"] == pytest.approx(row["prediction_r2"], abs=1e-13)


def test_check_is_skipped_above_the_size_limit(noise, monkeypatch):
    monkeypatch.setattr(exact, "MAX_VALUES", 100)
    (case_result,) = harness.compare(noise, "y ~ x", exact=True).case_results
    assert case_result.rows[0].exact_r2 is None
    assert case_result.exact_check.skip_reason == "too-large"
    assert "did not run" in describe_exact_check(case_result.exact_check)


def test_skipped_check_is_reported_for_doubtful_aliasing_on_a_large_case(monkeypatch):
    monkeypatch.setattr(exact, "AUTOMATIC_VALUES", 10)
    (case_result,) = harness.compare(cases=["raw-quartic-in-years"], engines="r,numpy").case_results
    assert case_result.exact_check.skip_reason == "not-requested"
    assert "--exact" in describe_exact_check(case_result.exact_check)
