"""The scripts that `r2check port` generates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.generated_scripts import get_printed_r2, get_ruff_errors

import harness
from harness.cases.case import read_suite
from harness.common.paths import BUILT_IN_SUITE
from harness.formula.functions import FUNCTIONS
from harness.port.formatting import format_source


def test_no_intercept_script_prints_both_r2_values(cli, noise, write):
    run = cli("port", noise, "-f", "y ~ 0 + x")
    assert "ran this script against R 4.5.3" in run.err
    assert 'model_matrix("0 + x"' in run.out
    assert get_printed_r2(write("s.py", run.out)) == [pytest.approx([0.7524811, 0.0021773], abs=1e-7)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_names_and_levels_are_escaped_for_each_file_type(cli, tmp_path, suffix):
    rng = np.random.default_rng(0)
    unusual_name = "x\nraise SystemExit('''\""
    levels = ["None", "'); raise SystemExit #", "coding: rot13"]
    data = pd.DataFrame({"y": rng.random(30), unusual_name: rng.random(30), "g": levels * 10, "k": [1, 2] * 15})
    data["day"] = pd.date_range("2024-01-01", periods=30).date
    path = tmp_path / f"it's.{suffix}"
    getattr(data, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    formula = f"y ~ I(`{unusual_name}`^2) + g + k + day"
    assert cli("port", path, "-f", formula, "--factor", "k", "-o", tmp_path / "s.py").status == 0
    (row,) = harness.compare(path, formula, factors=["k"], engines="r").rows
    assert get_printed_r2(tmp_path / "s.py") == [pytest.approx([row["reported_r2"]] * 2, abs=1e-9)]
    assert not get_ruff_errors(tmp_path / "s.py")


def test_r_data_set_is_embedded_in_script(cli, write):
    run = cli("port", "r:mtcars", "-f", "mpg ~ disp + I(disp^2) + I(disp^3) + wt")
    assert get_printed_r2(write("s.py", run.out)) == [pytest.approx([0.882, 0.882], abs=5e-4)]
    assert not get_ruff_errors(write("s.py", run.out))
    assert len(run.out.splitlines()) < 150  # long lists are packed


@pytest.mark.parametrize(
    "term",
    [
        pytest.param("factor(visits * 1e5)", id="scientific-labels"),
        pytest.param("I(age > 40 | smoker)", id="logical-or"),
        pytest.param("ifelse(age > 40, 'old', 'young')", id="text-ifelse"),
        pytest.param("C(site, helmert):x", id="contrast-interaction"),
        pytest.param("ns(x, 3):arm", id="spline-interaction"),
        pytest.param(
            "bs(x, 5, Boundary.knots = c(-1, 20)) + poly(sd, deg = 2) + poly(share, 2, raw = TRUE)", id="bases"
        ),
        pytest.param(
            "C(visits, sum) + sin(2 * pi * x/7) + I(-x %/% 2) + abs(x - 5) + log(x, 3) + pnorm(share)", id="arithmetic"
        ),
        pytest.param(
            "factor(visits > 2, levels = 0:1, labels = c('few', 'many')) + cut(x, c(-1, 5, Inf), right = FALSE)",
            id="labels-and-cut",
        ),
        pytest.param(
            "interaction(arm, smoker, sep = '_') + relevel(site, 2) + I(visits %in% c(1, 3)) + I(site %in% 'east')",
            id="factor-functions",
        ),
        pytest.param(
            "pmax(x, sd, 3) + scale(baseline) + I(x/max(x) - mean(age, na.rm = TRUE)) + cumsum(share) + rank(sd)",
            id="summaries",
        ),
        pytest.param(
            "as.numeric(site) + as.integer(x) + as.logical(visits - 1) + is.na(age) + seq_along(x) + round(sd, 1)",
            id="coercions",
        ),
    ],
)
def test_term_is_ported_and_verified(cli, trial_csv, write, term):
    run = cli("port", trial_csv, "-f", f"y ~ {term}", "--weights", "counted", "--subset", "-3")
    assert "held-out rows, and a table with new rows, gaps" in run.err
    assert not get_ruff_errors(write("s.py", run.out))


def test_contrasts_option_is_ported(cli, trial_csv):
    run = cli("port", trial_csv, "-f", "y ~ site + smoker", "--contrasts", "contr.sum")
    assert (run.status, "C(site, contr.sum) + C(smoker, contr.sum)" in run.out) == (0, True)


def test_untranslatable_expression_is_named_in_error(cli, trial_csv):
    run = cli("port", trial_csv, "-f", "y ~ poly(x, sd, degree = 2)")
    assert (run.status, run.out) == (2, "")
    assert "poly(x, sd, degree = 2) has no translation" in run.err


def test_script_that_differs_from_r_is_not_printed(cli, trial_csv, monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "log2", replace(FUNCTIONS["log2"], write=FUNCTIONS["log10"].write))
    run = cli("port", trial_csv, "-f", "y ~ log2(x)")
    assert (run.status, run.out) == (2, "")
    assert "is not R's fit" in run.err


def test_simple_model_gets_minimal_script(cli, tmp_path):
    cars = pd.DataFrame({"mpg": np.sin(np.arange(32)), "wt": np.cos(np.arange(32) * 3), "cyl": [4, 6, 8, 8] * 8})
    cars.to_csv(tmp_path / "cars.csv", index=False)
    run = cli("port", tmp_path / "cars.csv", "-f", "mpg ~ wt + factor(cyl)", "-o", tmp_path / "s.py")
    assert "held-out rows, and a table with new rows, gaps and levels" in run.err
    assert len((tmp_path / "s.py").read_text().splitlines()) <= 30
    assert not get_ruff_errors(tmp_path / "s.py")


@pytest.mark.parametrize(
    ("formula", "original", "replacement"),
    [
        pytest.param(
            "y ~ poly(x, 2)",
            "design(frame, result.bases)",
            "design(frame, {'poly_x': poly_basis(frame['x'], 2)})",
            id="basis-relearned",
        ),
        pytest.param("y ~ I(x > 5)", 'nullable(data["x"])', 'data["x"]', id="missing-compared"),
        pytest.param("y ~ site", "key=keys.__getitem__", "key=str", id="level-order"),
        pytest.param("y ~ log(x) + site", '"log_x + site"', '"site + log_x"', id="column-order"),
    ],
)
def test_script_with_latent_error_is_not_printed(cli, trial_csv, monkeypatch, formula, original, replacement):
    def format_with_error(source):
        assert original in format_source(source)
        return format_source(source).replace(original, replacement)

    monkeypatch.setattr("harness.port.module.format_source", format_with_error)
    run = cli("port", trial_csv, "-f", formula)
    assert (run.status, run.out) == (2, "")
    assert "is not R's fit" in run.err


def test_header_lists_only_verified_tables(cli, trial_csv):
    recorded = cli("port", "--case", read_suite(BUILT_IN_SUITE)[0].name, "--r", "recorded").out
    assert "a recording of R 4.5.3 on the table." in recorded
    # R raises an error on another row count, so no rows can be held out or added.
    row_count = len(pd.read_csv(trial_csv))
    fixed = cli("port", trial_csv, "-f", "y ~ x", "--weights", f"1:{row_count}").out
    assert "on the table and a table with gaps." in fixed


@pytest.mark.parametrize(
    ("date_format", "term", "expected_error"),
    [
        pytest.param("%d/%m/%Y", "t", "", id="day-first"),
        pytest.param("%Y-%m-%d", "factor(t > as.Date('2024-01-20'))", "", id="date-comparison"),
        pytest.param("%Y-%m-%d %H:%M:%S", "as.Date(t)", "", id="time-as-date"),
        pytest.param("%Y-%m-%dT%H:%M:%S+00:00", "t", "", id="utc-offset"),
        # In summer the same file could have +01:00.
        pytest.param("%Y-%m-%dT%H:%M:%S+00:00", "as.Date(t)", "as.Date(t) has no translation", id="utc-offset-as-date"),
    ],
)
def test_date_and_time_columns_are_ported_or_rejected(cli, tmp_path, date_format, term, expected_error):
    times = pd.date_range("2024-01-01", periods=40, freq="29h").strftime(date_format)
    pd.DataFrame({"y": np.sin(np.arange(40)), "t": times}).to_csv(tmp_path / "t.csv", index=False)
    run = cli("port", tmp_path / "t.csv", "-f", f"y ~ {term}")
    assert (expected_error or "held-out rows, and a table with new rows and gaps") in run.err
