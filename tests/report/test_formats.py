"""Each output format, and its escaping of the user's text."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import harness

MARKUP_TEXT = "<script>alert(1)</script>|[a](b)*\x1b[2J\n"


@pytest.fixture(scope="module")
def built_in():
    return harness.compare()


@pytest.fixture(scope="module")
def markup_result():
    data = pd.DataFrame({"y": [1.0, 3, 2, 5], MARKUP_TEXT: ["a", MARKUP_TEXT] * 2})
    return replace(harness.compare(data, ["-y ~ .", f"y ~ `{MARKUP_TEXT}`"]), detailed=True)


@pytest.mark.parametrize("width", [80, 120])
@pytest.mark.parametrize(
    "arguments", [[], ["--case", "interaction-coding", "--case", "overfit"]], ids=["condensed", "detailed"]
)
def test_table_fits_terminal_width(cli, monkeypatch, width, arguments):
    monkeypatch.setenv("COLUMNS", str(width))
    assert max(map(len, cli("compare", *arguments).out.splitlines())) <= width


def test_suite_report_has_at_most_two_lines_per_case(built_in, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    assert len(repr(built_in).splitlines()) <= 2 * len(built_in.case_results)


def test_gaps_are_marked_and_each_code_is_described_once(built_in, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    text = repr(built_in)
    assert re.search(r"^\* noise-no-intercept +0\.7525 +0\.0022 +\+0\.7503  implicit-intercept$", text, re.M)
    assert re.search(r"^! raw-cubic .* \[sklearn: dropped-direction\]$", text, re.M)
    assert "R reports an R² of 0.7525 for y ~ 0 + x; its predictions earn 0.0022." in text
    assert (text.count("\nimplicit-intercept: "), text.count("aic-parameter-count")) == (1, 1)


def test_each_case_has_a_row_or_is_counted_as_matching(built_in):
    text = repr(built_in)
    shown = [
        case_result
        for case_result in built_in.case_results
        if re.search(rf"^[*! ] {case_result.case.name}( +[-(\d]|$)", text, re.M)
    ]
    omitted = [case_result for case_result in built_in.case_results if case_result not in shown]
    assert f"{len(omitted)} other cases with no gap" in text
    rows = [row for case_result in omitted for row in case_result.rows]
    assert all(row.same_fit and set(row.codes) <= {"aic-parameter-count", "tss-convention"} for row in rows)


def test_report_is_condensed_only_for_many_formulas():
    formulas = [f"mpg ~ poly(disp, {degree}) + {x}" for degree in (1, 2, 3, 4) for x in ("wt", "hp", "qsec")]
    assert repr(harness.compare("r:mtcars", formulas[:3])).count("\n  numpy ") == 3
    text = repr(harness.compare("r:mtcars", formulas, subset="cyl > 4"))
    assert "\n  numpy " not in text and all(formula in text for formula in formulas)
    assert text.count("the subset takes 21 of 32 rows") == 1


@pytest.mark.parametrize("is_suite", [True, False], ids=["suite", "formula"])
def test_detailed_case_shows_full_summary(cli, noise, is_suite):
    out = cli("compare", *(["--case", "noise-intercept"] if is_suite else [noise, "-f", "y ~ x", "--details"])).out
    assert re.search(r"AIC +48.86488 +≠ 46.86488 +- +48.86488", out)
    assert re.search(r"xb +-0.0281\d+ .*\n +std. error", out)


def test_json_is_strict_and_records_nonfinite_values(built_in):
    rows = json.loads(built_in.render("json"), parse_constant=pytest.fail)["rows"]
    by_key = {(row["case"], row["engine"]): row for row in rows}
    assert by_key["zero-weights", "statsmodels"]["nonfinite"] == {"log_lik": "-Inf", "aic": "Inf", "bic": "Inf"}
    assert by_key["dummy-trap", "r"]["coefficients"]["treated"] is None
    assert [row["prediction_r2"] for row in rows] == [row["prediction_r2"] for row in built_in.rows]


@pytest.mark.parametrize(
    "text", ["R²\u202e\x9b\U0001f600", "a\udc80b"], ids=["non-ascii-and-control", "lone-surrogate"]
)
def test_json_is_ascii_with_one_line_per_row_and_preserves_user_text(text):
    def raise_error(X, y, weights):
        raise ValueError(text)

    result = harness.compare("r:cars", "dist ~ speed", engines=["r", raise_error])
    assert text[-1] in result.rows[1]["message"]
    output = result.render("json")
    rows = [json.loads(line.rstrip(",")) for line in output.splitlines() if '"nonfinite"' in line]
    assert output.isascii()
    assert rows == json.loads(output, parse_constant=pytest.fail)["rows"]
    assert rows == [row | {"nonfinite": {}} for row in result.rows]


def test_csv_numbers_round_trip(built_in):
    table = pd.read_csv(io.StringIO(built_in.render("csv")), float_precision="round_trip")
    assert table.prediction_r2.equals(built_in.table.prediction_r2)


def test_output_suffix_selects_format(cli, noise, tmp_path):
    assert cli("compare", noise, "-f", "y ~ x", "-o", tmp_path / "out.md").out == ""
    assert "| r | 0.0022 | 0.0022 |" in (tmp_path / "out.md").read_text()


def test_csv_escapes_spreadsheet_formulas(markup_result):
    rows = list(csv.DictReader(io.StringIO(markup_result.render("csv"))))
    assert (rows[0]["formula"], len(rows)) == ("'-y ~ .", 8)


def test_terminal_and_markdown_escape_user_text(markup_result):
    assert not any("\x1b" in markup_result.render(format) for format in ("table", "csv", "json", "markdown"))
    assert r"\<script\>alert(1)\</script\>\|\[a\](b)\*\\x1b\[2J\\n" in markup_result.render("markdown")
    assert "<script" not in markup_result.render("markdown").replace("\\<", "")


def test_html_escapes_user_text(markup_result):
    for html in (markup_result.render("html"), markup_result._repr_html_()):
        page = BeautifulSoup(html, "html.parser")
        assert not page.find("script")
        assert "<script>alert(1)</script>" in page.get_text()


def test_html_size_is_bounded_for_large_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.random(100_000), "x": rng.choice(["a", "b"], 100_000)})
    html = harness.compare(data, ["y ~ x", "y ~ 0 + x"]).render("html")
    assert html.count("<img") == 3
    assert len(html.encode()) < 2_000_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_html_loads_in_chromium(cli, tmp_path):
    path = tmp_path / "report.html"
    assert cli("compare", "-o", path).status == 0
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--no-first-run",
    ]
    root_flags = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        "chromium",
        "--headless",
        "--disable-gpu",
        *offline_flags,
        *root_flags,
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    dom = subprocess.check_output([*command, "--dump-dom", path.as_uri()], stderr=subprocess.DEVNULL, timeout=120)
    page = BeautifulSoup(dom, "html.parser")
    assert "R reports an R² of 0.7525" in page.get_text() and "Nothing is unexplained." in page.ul.text
    assert [tag["src"][:15] for tag in page.select("[src]")] == ["data:image/png;"] * 3
    assert all(page.select_one(tag["href"]) for tag in page.select("[href]"))
    assert page.find_all("code")[-1].text == f"r2check compare -o {path}"
