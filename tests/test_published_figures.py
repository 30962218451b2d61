"""Published statistics, compared with live R."""

import os
import subprocess

import numpy as np
import pytest

import harness
from harness.common.paths import R_SCRIPTS_DIRECTORY
from harness.rbridge.install import DEFAULT_R, ensure_r


def approximate_published(text):
    """Return a pytest.approx of `text` with a tolerance of half a unit in its last digit."""
    mantissa, _, exponent = text.partition("e")
    return pytest.approx(float(text), rel=0, abs=0.5 * 10 ** (int(exponent or 0) - len(mantissa.partition(".")[2])))


@pytest.fixture
def noise_result(noise):
    return harness.compare(noise, ["y ~ x", "y ~ 0 + x"])


def test_noise_with_intercept_matches_published_values(noise_result):
    r = noise_result.rows[0]
    published = {
        "reported_r2": "0.002177326",
        "adj_r2": "-0.008004538",
        "sigma": "0.302851476",
        "f": "0.213843593",
        "p": "0.644796456",
        "log_lik": "-21.432440763",
        "aic": "48.864881526",
        "bic": "56.680392084",
        "deviance": "8.988463618",
    }
    assert {field: r[field] for field in published} == {
        field: approximate_published(x) for field, x in published.items()
    }
    assert r["coefficients"] == {
        "(Intercept)": approximate_published("0.53804"),
        "xb": approximate_published("-0.02815"),
    }
    assert (r["df_residual"], r["causes"]) == (98, [])


def test_noise_without_intercept_matches_published_values(noise_result):
    r = noise_result.rows[4]
    published = {"reported_r2": "0.7524811", "adj_r2": "0.7474297", "f": "148.9647", "p": "1.935559e-30"}
    assert {field: r[field] for field in published} == {
        field: approximate_published(x) for field, x in published.items()
    }
    assert r["coefficients"] == {"xa": approximate_published("0.53804"), "xb": approximate_published("0.50989")}
    assert (r["df_model"], r["df_residual"], r["causes"]) == (2, 98, ["implicit-intercept"])


def test_equivalent_formulas_have_equal_prediction_statistics(noise_result):
    first, second = noise_result.case_results
    assert np.abs(first.fitted - second.fitted).max() < 1e-12
    assert noise_result.equivalent_cases == {second: first}
    for row in noise_result.rows:
        assert (row["prediction_r2"], row["prediction_f"]) == (
            approximate_published("0.0022"),
            approximate_published("0.21"),
        )
        assert (row["prediction_df_model"], row["prediction_df_residual"]) == (1, 98)


def test_sklearn_error_on_mtcars_cubic_is_reported(cli):
    run = cli("compare", "r:mtcars", "-f", "mpg ~ disp + I(disp^2) + I(disp^3) + wt")
    text = " ".join(run.out.split())
    assert "R² 0.882 is right, as R, statsmodels and numpy found" in text
    assert "scikit-learn's 0.714 is wrong: pass LinearRegression(tol=1e-15)" in text
    assert run.status == 0


def test_suggested_sklearn_tolerance_matches_r():
    from sklearn.linear_model import LinearRegression

    def fit_with_low_tolerance(x, y, weights):
        return {"coefficients": LinearRegression(fit_intercept=False, tol=1e-15).fit(x, y).coef_}

    (row,) = harness.compare(
        "r:mtcars", "mpg ~ disp + I(disp^2) + I(disp^3) + wt", engines=[fit_with_low_tolerance]
    ).rows
    assert row["same_fit_as_r"]


def test_r_scripts_run_under_rscript_and_reproduce_committed_data(noise, tmp_path):
    bin_directory = ensure_r(DEFAULT_R) / "bin"

    def run_rscript(*arguments):
        environment = {"PATH": f"{bin_directory}:{os.defpath}"}
        return subprocess.check_output([bin_directory / "Rscript", "--vanilla", *arguments], env=environment, text=True)

    assert "0.7524811" in run_rscript(R_SCRIPTS_DIRECTORY / "fit.R", noise, "y ~ 0 + x")
    run_rscript(R_SCRIPTS_DIRECTORY / "generate_data.R", tmp_path)
    written, committed = (
        {path.name: path.read_text() for path in directory.iterdir()} for directory in (tmp_path, noise.parent)
    )
    assert written == committed
