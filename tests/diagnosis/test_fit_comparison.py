"""Finding codes for real engines' fits, and `unexplained` for statistics with an injected error."""

import numpy as np
import pandas as pd
import pytest

import harness
from harness.engines import DISTRIBUTIONS
from harness.engines import statsmodels as statsmodels_engine
from harness.model.statistics import Axis
from harness.solver import error_scales
from harness.solver.linear_statistics import REPORTED

SUMMARY_STATISTICS = [
    statistic for statistic in REPORTED if statistic.requires in ("", "lm") and statistic.axis is not Axis.PAIR
]


def format_test_id(value):
    """Return the codes in a list or set `value` as a test id, or None for pytest's default id."""
    if isinstance(value, list | set):
        return "+".join(sorted(value)) or "none"
    return None


@pytest.fixture(scope="module")
def built_in_rows():
    return {(row["case"], row["engine"]): row for row in harness.compare(engines=list(DISTRIBUTIONS)).rows}


@pytest.mark.parametrize(
    ("case", "engine", "causes"),
    [
        ("salary", "r", []),
        ("intercept-only", "r", []),
        ("column-of-ones", "r", ["implicit-intercept"]),
        ("column-of-ones", "statsmodels", []),
        ("shares-sum-to-one", "r", ["implicit-intercept"]),
        ("through-origin", "statsmodels", ["through-origin"]),
        ("through-origin", "linearmodels", ["through-origin"]),
        ("through-origin", "sklearn", []),
        ("through-origin", "pyfixest", []),
        ("offset-term", "r", ["offset"]),
        ("offset-term", "numpy", []),
        ("offset-implicit-intercept", "r", ["implicit-intercept", "offset"]),
        ("offset-through-origin", "r", ["through-origin", "offset"]),
        ("empty-model", "r", ["empty-model"]),
        ("constant-response", "statsmodels", ["constant-response"]),
        ("large-mean", "r", ["rounding"]),
    ],
    ids=format_test_id,
)
def test_r2_gap_causes(built_in_rows, case, engine, causes):
    assert built_in_rows[case, engine]["causes"] == causes


@pytest.mark.parametrize(
    ("case", "engine", "differences", "same_fit"),
    [
        ("salary", "statsmodels", {"aic-parameter-count"}, True),
        ("salary", "numpy", set(), True),
        ("noise-no-intercept", "sklearn", {"tss-convention"}, True),
        ("zero-weights", "statsmodels", {"zero-weights"}, True),
        ("dummy-trap", "sklearn", {"aliased-coefficients"}, True),
        ("dummy-trap", "numpy", set(), True),
        ("raw-cubic", "sklearn", {"dropped-direction"}, False),
        ("epoch-milliseconds", "statsmodels", {"dropped-direction", "aic-parameter-count"}, False),
        ("through-origin", "linearmodels", {"robust-covariance", "p-value-zero", "normal-p-values"}, True),
        ("noise-intercept", "linearmodels", {"robust-covariance", "normal-p-values"}, True),
        ("salary", "pyfixest", {"p-value-floor"}, True),
        ("caret-is-xor", "patsy", {"different-columns"}, False),
        ("response-arithmetic", "formulaic", {"different-response"}, False),
        ("interaction-coding", "formulaic", {"different-columns"}, False),
        ("offset-argument", "patsy", {"ignored-offset"}, False),
        ("ordered-factor", "patsy", {"different-coding", "aic-parameter-count"}, True),
    ],
    ids=format_test_id,
)
def test_difference_codes_and_same_fit(built_in_rows, case, engine, differences, same_fit):
    row = built_in_rows[case, engine]
    assert (set(row["differences"]), row["same_fit_as_r"]) == (differences, same_fit)


def test_nothing_in_the_built_in_suite_is_unexplained(built_in_rows):
    assert not [key for key, row in built_in_rows.items() if "unexplained" in row["causes"] + row["differences"]]


def test_formula_engine_uses_r_names_only_for_identical_columns(built_in_rows):
    assert list(built_in_rows["noise-intercept", "patsy"]["coefficients"]) == ["(Intercept)", "xb"]
    assert "I(visits^2)" not in built_in_rows["caret-is-xor", "patsy"]["coefficients"]
    assert "'ns' is not defined" in built_in_rows["natural-spline", "patsy"]["message"]


def test_formula_engine_that_keeps_other_rows_gets_different_rows(trial_csv):
    (row,) = harness.compare(trial_csv, "y ~ x + age - age", engines="patsy").rows
    assert (row["differences"], row["n"]) == (["different-rows"], 36)


@pytest.mark.parametrize("formula", ["y ~ x + site", "y ~ 0 + site + offset(baseline)"])
@pytest.mark.parametrize("statistic", SUMMARY_STATISTICS, ids=lambda statistic: statistic.name)
def test_perturbed_statistic_is_unexplained(cli, monkeypatch, trial_csv, formula, statistic):
    original_fit = statsmodels_engine.fit
    name = statistic.name
    (case_result,) = harness.compare(trial_csv, formula, engines="r").case_results

    def fit_with_error(sample, _=None):
        fit = original_fit(sample)
        value = fit.statistics.get(name, 0.5)
        if statistic.axis is Axis.ROW:
            value = np.resize(value, len(case_result.fitted)) + 1e-4 * (np.arange(len(case_result.fitted)) == 3)
        else:
            value = value + 7 if statistic.scale is error_scales.COUNT else value * (1 + 1e-5)
        fit.statistics[name] = value
        return fit

    monkeypatch.setattr(statsmodels_engine, "fit", fit_with_error)
    run = cli("compare", trial_csv, "-f", formula, "--engines", "statsmodels", "--format", "json")
    (row,) = run.json()["rows"]
    assert "unexplained" in row["differences"]
    assert "where R's is" in row["explanation"]
    assert run.status == 1


@pytest.mark.parametrize("formula", ["y ~ x + site", "y ~ control + treated + x", "y ~ poly(x, 5, raw = TRUE)"])
@pytest.mark.parametrize("fault", ["ridge", "dropped-column"])
def test_wrong_solver_fails_even_on_ill_conditioned_design(trial_csv, formula, fault):
    def fit_incorrectly(x, y, weights):
        if fault == "ridge":
            return {"coefficients": np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)}
        return {"coefficients": [*np.linalg.lstsq(x[:, :-1], y)[0], np.nan]}

    result = harness.compare(trial_csv, formula, engines=[fit_incorrectly])
    assert result.rows[0]["differences"] == ["penalty" if fault == "ridge" else "unexplained"]
    assert result.fails()


@pytest.mark.parametrize("field", ["std_errors", "t_values", "p_values"])
def test_nan_where_r_has_a_number_is_unexplained(monkeypatch, trial_csv, field):
    original_fit = statsmodels_engine.fit

    def fit_with_error(sample, _=None):
        fit = original_fit(sample)
        fit.statistics[field][1] = np.nan
        return fit

    monkeypatch.setattr(statsmodels_engine, "fit", fit_with_error)
    assert "unexplained" in harness.compare(trial_csv, "y ~ x", engines="statsmodels").rows[0]["differences"]


def test_user_function_runs_as_engine(trial_csv):
    def fit_and_overwrite_input(x, y, weights):
        beta = np.linalg.lstsq(x, y)[0]
        r2 = np.corrcoef(y, x @ beta)[0, 1] ** 2
        x[:] = 0
        return {"coefficients": beta, "r2": r2}

    def raise_error(x, y, weights):
        raise RuntimeError("solver failed")

    user_row, refused_row, numpy_row = harness.compare(
        trial_csv, "y ~ 0 + x", engines=[fit_and_overwrite_input, raise_error, "numpy"]
    ).rows
    assert (user_row["engine"], user_row["causes"], user_row["same_fit_as_r"]) == (
        "fit_and_overwrite_input",
        ["squared-correlation"],
        True,
    )
    assert (refused_row["status"], refused_row["message"]) == ("refused", "RuntimeError: solver failed")
    assert numpy_row["same_fit_as_r"]


def test_solver_that_keeps_a_column_dropped_by_r_is_confirmed_by_exact_check(noise):
    def fit_scaled_columns(x, y, weights):
        norms = np.linalg.norm(x, axis=0)
        return {"coefficients": np.linalg.lstsq(x / norms, y, rcond=1e-15)[0] / norms}

    data = noise.with_name("scales.csv")
    result = harness.compare(data, "index ~ year + I(year^2) + I(year^3)", engines=["r", fit_scaled_columns])
    assert result.rows[1]["differences"] == ["kept-direction"]
    exact_check = result.case_results[0].exact_check
    assert [row.engine for row in exact_check.correct_rows] == ["fit_scaled_columns"]
    assert [row.engine for row in exact_check.incorrect_rows] == ["r"]


@pytest.mark.parametrize(
    ("fail_on", "formula", "status"),
    [
        ("gap", "y ~ x", 0),
        ("gap", "y ~ 0 + x", 1),
        ("difference", "y ~ x", 0),
        ("difference", "y ~ 0 + x", 1),
        ("unexplained", "y ~ 0 + x", 0),
    ],
)
def test_fail_on_sets_exit_status(cli, noise, fail_on, formula, status):
    assert cli("compare", noise, "-f", formula, "--engines", "r,sklearn", "--fail-on", fail_on).status == status


def test_leave_one_out_r2_equals_explicit_refits(trial_csv):
    data = pd.read_csv(trial_csv).query("counted > 0").reset_index()
    x, y, w = np.column_stack([np.ones(len(data)), data.x]), data.y - data.baseline, data.counted
    errors = [y[i] - x[i] @ np.polyfit(data.x.drop(i), y.drop(i), 1, w=np.sqrt(w.drop(i)))[::-1] for i in data.index]
    expected = harness.r_squared(data.y, data.y - errors, weights=w)
    for row in harness.compare(trial_csv, "y ~ x", weights="counted", offset="baseline").rows:
        assert row["loo_r2"] == pytest.approx(expected, abs=1e-12)


def test_leverage_one_has_no_leave_one_out_r2(built_in_rows):
    row = built_in_rows["leverage-one", "r"]
    assert row["loo_r2"] is None
    assert "row 1 has leverage 1" in row["loo_reason"]
