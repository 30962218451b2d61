"""A dict of statistics as `yours`: each one is checked, under the label that it was given."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import harness

# R's formula, and one for patsy. With a factor or a basis, model inference has other codings to try.
FORMULA_PAIRS = [
    pytest.param("y ~ x + z", "y ~ z + x", id="reordered"),
    pytest.param("y ~ x + z + g", "y ~ x + z + g", id="factor"),
    pytest.param("y ~ x + z + g", "y ~ x + z + C(g, Treatment('c'))", id="reference-level"),
    pytest.param("y ~ x + z + poly(t, 2)", "y ~ x + z + t + I(t**2)", id="raw-polynomial"),
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 5, (60, 3)), columns=["x", "z", "t"]).assign(g=list("abc") * 20)
    return data.assign(y=2 * data.x - data.z + data.t**2 / 9 + (data.g == "b") + rng.normal(size=60))


def compute_statistics(formula, data):
    fit = smf.ols(formula, data).fit()
    return {
        "coefficients": fit.params,
        "fitted": fit.fittedvalues.to_numpy(),
        "std_errors": fit.bse[::-1],
        "p_values": fit.pvalues,
        "vcov": fit.cov_params(),
        "residuals": fit.resid.to_numpy(),
        "r2": fit.rsquared,
    }


def compare_statistics(table, formula, **statistics):
    return harness.compare(table, formula, yours=statistics).engine_results[-1]


def swap_labels(values, a, b):
    return values.rename({a: b, b: a})


@pytest.mark.parametrize(("formula", "port_formula"), FORMULA_PAIRS)
def test_correct_labelled_statistics_pass_in_any_order(table, formula, port_formula):
    fit = smf.ols(port_formula, table.sample(frac=1, random_state=0)).fit()
    row = compare_statistics(
        table, formula, **compute_statistics(port_formula, table) | {"fitted": fit.fittedvalues, "residuals": fit.resid}
    )
    assert (row.fails, row.same_fit, row.unchecked) == (False, True, [])


def test_coefficients_without_labels_are_read_in_the_order_of_r_columns(table):
    values = smf.ols("y ~ x + z", table).fit().params.to_numpy()
    assert compare_statistics(table, "y ~ x + z", coefficients=values).failures == []
    assert compare_statistics(table, "y ~ z + x", coefficients=values).failures == ["wrong-label"]


def test_label_of_r_reference_level_must_match_its_effect(table):
    data = table.assign(h=np.where(table.g == "b", "yes", "no"))
    intercept, effect = smf.ols("y ~ h", data).fit().params
    assert (
        compare_statistics(data, "y ~ h", coefficients={"Intercept": intercept + effect, "h[T.no]": -effect}).failures
        == []
    )
    assert compare_statistics(data, "y ~ h", coefficients={"Intercept": intercept, "h[T.no]": effect}).failures == [
        "wrong-label"
    ]


def test_label_of_one_level_on_the_effect_of_another_fails(table):
    relabelled = table.replace({"g": {"a": "b", "b": "a"}})
    assert compare_statistics(table, "y ~ x + g", coefficients=smf.ols("y ~ x + g", relabelled).fit().params).fails


@pytest.mark.parametrize(("formula", "port_formula"), FORMULA_PAIRS)
def test_incorrect_statistic_fails_beside_correct_ones(table, formula, port_formula):
    statistics = compute_statistics(port_formula, table)
    for correct_names in ({"coefficients"}, {"fitted"}, {"coefficients", "fitted"}):
        assert not compare_statistics(table, formula, **{name: statistics[name] for name in correct_names}).fails
        for incorrect_name in statistics.keys() - correct_names:
            given = {name: statistics[name] for name in correct_names} | {
                incorrect_name: 0.7 * statistics[incorrect_name]
            }
            assert compare_statistics(table, formula, **given).fails, (correct_names, incorrect_name)


@pytest.mark.parametrize(("formula", "port_formula"), FORMULA_PAIRS)
@pytest.mark.parametrize("intercept", ["Intercept", "bias"])
@pytest.mark.parametrize("decimals", [5, 20])
def test_correct_values_with_swapped_labels_fail(table, formula, port_formula, intercept, decimals):
    fit = smf.ols(port_formula, table).fit()
    coefficients, std_errors = (
        values.rename({"Intercept": intercept}).round(decimals) for values in (fit.params, fit.bse)
    )
    assert not compare_statistics(table, formula, coefficients=coefficients, std_errors=std_errors).fails
    for a, b in combinations(coefficients.index.intersection(["Intercept", "x", "z", "g[T.b]", "g[T.c]"]), 2):
        assert compare_statistics(table, formula, coefficients=swap_labels(coefficients, a, b)).fails, (a, b)
        assert compare_statistics(
            table, formula, coefficients=coefficients, std_errors=swap_labels(std_errors, a, b)
        ).fails, (a, b)


@pytest.mark.parametrize(("name", "attribute"), [("coefficients", "params"), ("std_errors", "bse")])
def test_single_labelled_value_is_compared_without_implying_same_fit(cli, table, tmp_path, name, attribute):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    values = getattr(smf.ols("y ~ x + z + g", table).fit(), attribute)

    def run_with_value(value):
        run = cli("compare", path, "-f", "y ~ x + z + g", "--yours", f"{name}[x]={value:.5f}", "--format", "json")
        return run.status, run.json()["rows"][-1]

    status, row = run_with_value(values["x"])
    assert (status, row["same_fit_as_r"], row["rank"], row["unchecked"]) == (0, None, None, [])
    status, row = run_with_value(values["z"])
    assert (status, f" of x is {round(values['z'], 5)} where" in row["explanation"]) == (1, True)


def test_a_coefficient_given_as_text_has_the_digits_that_are_written(table):
    values = smf.ols("y ~ x + z", table).fit().params
    for zeros, fails in (("", False), ("000", True)):
        texts = {name: f"{value:.1f}{zeros}" for name, value in values.items()}
        for given in (texts, list(texts.values()), {"x": texts["x"]}):
            assert compare_statistics(table, "y ~ x + z", coefficients=given).fails == fails
    assert compare_statistics(table, "y ~ x + z", coefficients={"Intercept": float(round(values["Intercept"]))}).fails


def test_labels_are_checked_when_incomplete_rows_have_zero_weight(table):
    data = table.assign(w=np.arange(60) % 3, note=np.where(np.arange(60) % 3, 1, np.nan))
    values = smf.wls("y ~ x + z", data, weights=data.w).fit().params
    for given, fails in ((values, False), (swap_labels(values, "x", "z"), True)):
        assert harness.compare(data, "y ~ x + z", weights="w", yours={"coefficients": given}).fails() == fails


@pytest.mark.parametrize(("formula", "port_formula"), FORMULA_PAIRS)
def test_fitted_values_are_aligned_by_table_index(table, formula, port_formula):
    fitted = smf.ols(port_formula, table.sample(frac=1, random_state=0)).fit().fittedvalues
    assert not compare_statistics(table, formula, fitted=fitted).fails
    assert compare_statistics(table, formula, fitted=fitted.reset_index(drop=True)).fails
    assert compare_statistics(table, formula, fitted=fitted.set_axis(fitted.index[::-1])).fails


@pytest.mark.parametrize("mean", [1e9, 1e11])
def test_large_intercept_does_not_widen_slope_tolerance_or_imply_penalty(table, mean):
    data = table.assign(y=table.y + mean)
    values = smf.ols("y ~ x + z", table).fit().params.to_numpy() + np.array([mean, 0, 0])
    assert compare_statistics(data, "y ~ x + z", coefficients=values).failures == []
    assert compare_statistics(data, "y ~ x + z", coefficients=values[[0, 2, 1]]).fails
    assert compare_statistics(data, "y ~ x + z", coefficients=values * [1, 1.02, 1]).failures == ["unexplained"]


def test_tied_fitted_values_keep_their_residuals(table):
    statistics = compute_statistics("y ~ C(g, Treatment('c'))", table)
    assert not compare_statistics(table, "y ~ g", **statistics).fails
    statistics["fitted"] = statistics["fitted"] * (1 + 1e-14 * np.random.default_rng(0).normal(size=len(table)))
    assert not compare_statistics(table, "y ~ g", **statistics).fails


def test_coefficients_of_reduced_model_are_not_accepted_as_subset():
    design = pd.DataFrame({"a": [-1, 1] * 8, "b": [-1, -1, 1, 1] * 4, "y": np.random.default_rng(0).normal(size=16)})
    smaller = smf.ols("y ~ a", design).fit().params
    assert np.allclose(smaller, smf.ols("y ~ a + b", design).fit().params[:2])
    assert compare_statistics(design, "y ~ a + b", coefficients=smaller).failures == ["different-columns"]


def test_unchecked_statistic_is_not_reported_as_agreeing(table):
    report = repr(harness.compare(table.assign(y=1.0), "y ~ x", yours={"r2": 0.123456789012345}))
    assert report.startswith("Yours could not be checked in R².")
    assert repr(harness.compare(table, "y ~ x", yours={"n": 60})).startswith("Your figures agree")
