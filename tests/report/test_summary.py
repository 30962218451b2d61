"""The summary sentences, and the findings that give exit status 1."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.report.summary import build_summary

ANALYSIS = Path(__file__).parents[2] / "docs" / "example" / "analysis.R"
FORMULAS = ["mpg ~ 0 + wt", "mpg ~ wt"]


def fit_wrong_sigma(X, y, weights):
    return {"coefficients": np.linalg.lstsq(X, y)[0], "sigma": 2.0}


def fit_sigma_over_n(X, y, weights):
    beta = np.linalg.lstsq(X, y)[0]
    return {"coefficients": beta, "sigma": np.sqrt(np.mean((y - X @ beta) ** 2))}


def raise_error(X, y, weights):
    raise ValueError("no")


def test_summary_orders_unexplained_then_user_errors_then_r2_gap():
    summary = build_summary(
        harness.compare("r:mtcars", FORMULAS, engines=["r", fit_sigma_over_n, raise_error, fit_wrong_sigma])
    )
    assert summary[0].startswith("UNEXPLAINED: no known cause gives the figures of fit_wrong_sigma for ")
    assert "fit_wrong_sigma for mpg ~ 0 + wt and mpg ~ wt" in summary[0]
    assert summary[1].startswith("Your function fit_sigma_over_n has a mistake (sigma-over-n)")
    assert summary[2].startswith("Your function raise_error gave no fit")
    assert summary[3] == "R reports an R² of 0.7197 for mpg ~ 0 + wt; its predictions earn -2.4960."
    assert "Nothing is unexplained." not in summary


def test_summary_reports_agreement_only_for_compared_cases(write):
    assert build_summary(harness.compare("r:mtcars", "mpg ~ wt"))[0].startswith("Every engine fits as R does")
    assert build_summary(harness.compare("r:mtcars", "mpg ~ wt", engines="r"))[0].startswith("Only R ran")
    case = '[[case]]\nname = "{0}"\ndata = "r:mtcars"\nformula = "mpg ~ {0}"\n'
    result = harness.compare(write("s.toml", case.format("wt") + case.format("absent")))
    assert build_summary(result)[0] == "1 case could not be run, and went unchecked: absent."
    assert "Every engine" not in repr(result) and "not run: " in repr(result)


def test_separation_is_the_headline():
    result = harness.compare("r:mtcars", "am ~ wt + hp + qsec + gear", family="binomial", engines="r,numpy")
    assert "SEPARATED" in build_summary(result)[0] and "\n! r " in repr(result)
    assert not any("Every engine" in sentence for sentence in build_summary(result))


@pytest.mark.parametrize("yours", [None, {"r2": 0.5}], ids=["r-only", "user-statistics"])
def test_unconverged_reference_reports_no_agreement(yours):
    data = pd.DataFrame({"x": range(6), "y": [2.0, 5, 1087, 54, 1, 8]})
    result = harness.compare(data, "y ~ x", family='Gamma(link = "log")', yours=yours, engines="r")
    assert result.rows[0]["differences"] == ["no-convergence"]
    summary = " ".join(build_summary(result))
    assert "DID NOT CONVERGE" in summary and "agree" not in summary
    assert result.fails() == bool(yours)


def test_ignored_code_does_not_fail():
    result = harness.compare("r:mtcars", FORMULAS, engines="r,statsmodels,numpy")
    assert result.fails("difference", ignore="aic-parameter-count")
    assert not result.fails("difference", ignore=["aic-parameter-count", "tss-convention"])
    assert result.fails("gap", ignore="offset") and not result.fails("gap", ignore="through-origin")


def test_ignored_code_does_not_suppress_other_failures():
    def has_failure(function):
        return harness.compare("r:mtcars", "mpg ~ wt", engines=[function]).fails(ignore="sigma-over-n")

    assert [has_failure(function) for function in (fit_sigma_over_n, fit_wrong_sigma, raise_error)] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("output_format", ["table", "markdown", "html", "csv", "json"])
def test_report_lists_ignored_codes(cli, output_format):
    command = ["compare", "r:mtcars", "-f", "mpg ~ wt", "--fail-on", "difference", "--format", output_format]
    run = cli(*command, "--ignore", "aic-parameter-count")
    assert (cli(*command).status, run.status) == (1, 0)
    if output_format == "json":
        assert run.json()["ignored"] == ["aic-parameter-count"]
    else:
        assert "Ignored for the exit status: aic-parameter-count (in 1 case)" in " ".join((run.out + run.err).split())


def test_audit_with_ignore_still_fails_on_missing_model(cli, monkeypatch):
    monkeypatch.chdir(ANALYSIS.parent)
    command = ["audit", ANALYSIS.name, "--fail-on", "gap", "--engines", "r"]
    run = cli(*command, "--ignore", "implicit-intercept")
    assert (cli(*command).status, run.status, "Ignored for the exit status" in run.out) == (1, 0, True)
    assert cli("audit", ANALYSIS.name, "port.py", "--ignore=no-intercept", "--ignore=factor-as-number").status == 1


@pytest.mark.parametrize("command", [["compare"], ["audit", ANALYSIS]], ids=["compare", "audit"])
@pytest.mark.parametrize(
    ("name", "message"),
    [("unexplained", "cannot be ignored"), ("aic-parameters", "did you mean 'aic-parameter-count'")],
    ids=["unexplained", "misspelled"],
)
def test_invalid_ignore_code_is_rejected(cli, command, name, message):
    run = cli(*command, "--ignore", name)
    assert (run.status, run.out, message in run.err) == (2, "", True)
