"""`harness.testing`, used as a maintainer would use it."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from harness import R2CheckError
from harness.testing import UncheckedWarning, goldens, parametrize

GOLDENS_BY_NAME = {golden.name: golden for golden in goldens()}


def assert_qr_fit_matches(golden):
    kept = [name for name, value in golden.r["coefficients"].items() if value is not None]
    sqrt_weights = np.sqrt(golden.weights)
    x = golden.X[kept].to_numpy()
    q, r = np.linalg.qr(x * sqrt_weights[:, None])
    beta = np.linalg.solve(r, q.T @ (sqrt_weights * (golden.y - golden.offset)))
    fitted = x @ beta + golden.offset
    coefficients = dict.fromkeys(golden.X) | dict(zip(kept, beta, strict=True))
    golden.assert_matches(coefficients=coefficients, fitted=fitted, deviance=golden.weights @ (golden.y - fitted) ** 2)


@parametrize()
@pytest.mark.filterwarnings("ignore::harness.testing.UncheckedWarning")
def test_qr_fit_matches_each_built_in_golden(golden):
    assert_qr_fit_matches(golden)


@parametrize(Path(__file__).parent / "format-1" / "suite.toml")
def test_qr_fit_matches_each_frozen_golden(golden):
    assert_qr_fit_matches(golden)


def test_data_has_factor_types_and_matrix_omits_incomplete_rows():
    data = GOLDENS_BY_NAME["ordered-factor"].data
    assert (list(data), list(data.dose.cat.categories), data.dose.cat.ordered) == (
        ["y", "dose"],
        ["low", "mid", "high"],
        True,
    )
    assert 3 not in GOLDENS_BY_NAME["missing-values"].X.index


@pytest.mark.parametrize(
    "field", ["r2", "sigma", "f", "p", "aic", "fitted", "coefficients", "std_errors", "t_values", "p_values"]
)
def test_error_of_1e_6_fails(field):
    golden = GOLDENS_BY_NAME["weighted"]
    value = golden.r[field]
    value = np.array(list(value.values())) if isinstance(value, dict) else value
    golden.assert_matches(**{field: value})
    with pytest.raises(AssertionError, match=rf"weighted .* differs from R:\n  {field}\b"):
        golden.assert_matches(**{field: value + 1e-6})


@pytest.mark.parametrize(
    ("name", "field", "attribute", "cause"),
    [
        ("noise-no-intercept", "r2", "rsquared", "tss-convention"),
        ("salary", "aic", "aic", "aic-parameter-count"),
        ("zero-weights", "df_residual", "df_resid", "zero-weights"),
        ("dummy-trap", "coefficients", "params", "aliased-coefficients"),
        ("offset-term", "fitted", "fittedvalues", "ignored-offset"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_failure_message_names_cause(name, field, attribute, cause):
    golden = GOLDENS_BY_NAME[name]
    fit = sm.WLS(golden.y - golden.offset, golden.X, golden.weights).fit()
    with pytest.raises(AssertionError, match=f"Cause: {cause}"):
        golden.assert_matches(**{field: getattr(fit, attribute)})


def test_empty_unknown_or_missing_statistics_are_rejected():
    for statistics in ({}, {"rsquared": 1}):
        with pytest.raises(R2CheckError):
            GOLDENS_BY_NAME["salary"].assert_matches(**statistics)
    for statistics in ({"r2": np.nan}, {"r2": None}, {"fitted": np.full(30, np.nan)}, {"coefficients": [1.0]}):
        with pytest.raises(AssertionError):
            GOLDENS_BY_NAME["salary"].assert_matches(**statistics)


def test_wrong_coefficients_are_not_attributed_to_aliasing():
    with pytest.raises(AssertionError, match="Cause: unexplained") as failure:
        GOLDENS_BY_NAME["dummy-trap"].assert_matches(coefficients=np.zeros(4))
    assert "aliased" not in str(failure.value)


def test_labels_match_in_any_order_and_in_patsy_syntax():
    golden = GOLDENS_BY_NAME["weighted"]
    fit = smf.wls(golden.formula, golden.data, weights=golden.weights).fit()
    assert list(fit.params.index) == ["Intercept", "arm[T.treated]", "x"]
    golden.assert_matches(coefficients=fit.params, std_errors=fit.bse.to_dict(), fitted=fit.fittedvalues[::-1])
    with pytest.raises(AssertionError, match="coefficients"):
        golden.assert_matches(coefficients=fit.params.set_axis(["Intercept", "x", "arm[T.treated]"]))
    with pytest.raises(AssertionError, match="'z', which is not one of R's columns"):
        golden.assert_matches(coefficients=fit.params.rename({"x": "z"}))


@pytest.mark.parametrize(
    ("name", "statistics"),
    [
        ("perfect-fit", {"sigma": 1e9}),
        ("perfect-fit", {"sigma": 1e-6}),
        ("perfect-fit", {"f": 100.0}),
        ("perfect-fit", {"aic": 0.0}),
        ("perfect-fit", {"std_errors": [np.nan, np.nan]}),
        ("large-mean", {"r2": 0.0}),
        ("large-mean", {"fitted": np.full(24, 1e12 + 0.4)}),
    ],
    ids=["huge-sigma", "small-sigma", "f", "aic", "nan-std-errors", "large-mean-r2", "large-mean-fitted"],
)
def test_ill_conditioned_statistics_have_bounded_tolerance(name, statistics):
    with pytest.raises(AssertionError):
        GOLDENS_BY_NAME[name].assert_matches(**statistics)


def test_uncheckable_statistic_warns():
    with pytest.warns(UncheckedWarning, match="r2 cannot be checked"):
        GOLDENS_BY_NAME["constant-response"].assert_matches(r2=1.0)
    with pytest.warns(UncheckedWarning, match="f cannot be checked"):
        GOLDENS_BY_NAME["perfect-fit"].assert_matches(f=np.inf)


def test_tolerance_argument_is_applied():
    golden = GOLDENS_BY_NAME["salary"]
    statistics = {
        "coefficients": np.array(list(golden.r["coefficients"].values())) * (1 + 1e-5),
        "r2": golden.r["r2"] + 1e-5,
    }
    golden.assert_matches(**statistics, tolerance=1e-4)
    with pytest.raises(AssertionError):
        golden.assert_matches(**statistics, tolerance=1e-6)


def test_tags_select_cases_and_mark_expected_failures():
    weighted = goldens(tags="weights", without="zero-weights")
    assert len(weighted) >= 5
    assert all(golden.weights.min() > 0 and golden.weights.std() > 0 for golden in weighted)
    marked = [case.id for case in parametrize(xfail=["no-columns", "salary"]).args[1] if case.marks]
    assert marked == ["salary", "empty-model"]
    with pytest.raises(R2CheckError, match="did you mean 'weights'"):
        goldens(tags="weight")
