"""Invalid or oversized input gives a one-line error message and exit status 2."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import harness

TABLE = "y,height,g,same,big\n1,1,a,k,1\n3,2,b,k,Inf\n2,4,a,k,2\n5,3,b,k,3\n"


def get_error_line(run):
    """Assert that `run` exited with status 2 and printed only one line, to stderr. Return that line."""
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1), run
    return run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-f", "y ~ heigth"], "no column 'heigth'; did you mean 'height'?"),
        (["-f", "y ~ height + * g"], "syntax error at character 14: 'y ~ height + ▶* g'"),
        (["-f", "y ~ log(height"], "ends too early"),
        (["-f", "height"], "it needs a response"),
        (["-f", "y ~ 2 * height"], "2 is not a term"),
        (["-f", "y ~ loess(height)"], "loess is not one of the supported functions"),
        (["-f", "y ~ log(g)"], "log(g): it needs numbers"),
        (["-f", "y ~ cut(height, 2, oops = 1)"], "the argument 'oops' is not supported"),
        (["-f", "y ~ mean(height)"], "mean(height) has 1 values, and the table has 4 rows"),
        (["-f", "g ~ height"], "the response g must be numeric"),
        (["-f", "y ~ big"], "big is infinite in data row 2"),
        (["-f", "log(y - 1) ~ g"], "log(y - 1) is infinite in data row 1"),
        (["-f", "I(y * 1e-170) ~ g"], "is of size 5e-170"),
        (["-f", "y ~ same"], "the factor same has only the level 'k'"),
        (["-f", "y ~ g", "--subset", "y > 9"], "no rows are left"),
        (["-f", "y ~ g", "--subset", "c(-1, 2)"], "mixes negative row numbers"),
        (["-f", "y ~ g", "--weights", "-height"], "the weight -height is negative in data row"),
        (["-f", "y ~ g", "--weights", "0 * y"], "zero in every row"),
        (["-f", "y ~ g", "--factor", "G"], "did you mean 'g'?"),
        (["-f", "y ~ g", "--engines", "r,sklaern"], "did you mean 'sklearn'?"),
        (["-f", "y ~ g", "--r", "recorded"], "needs live R"),
        (["-f", "y ~ g", "--r", "3.0"], "invalid choice"),
        ([], "give it a formula"),
    ],
    ids=[
        "unknown-column",
        "syntax-error",
        "unclosed-parenthesis",
        "no-response",
        "numeric-term",
        "unsupported-function",
        "log-of-factor",
        "unsupported-argument",
        "wrong-length",
        "factor-response",
        "infinite-predictor",
        "infinite-response",
        "tiny-response",
        "single-level-factor",
        "empty-subset",
        "mixed-sign-subset",
        "negative-weights",
        "zero-weights",
        "unknown-factor",
        "unknown-engine",
        "recorded-without-suite",
        "unknown-r-version",
        "no-formula",
    ],
)
def test_invalid_model_is_rejected(cli, write, arguments, message):
    assert message in get_error_line(cli("compare", write("t.csv", TABLE), *arguments))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "y,x,x\n1,2,3\n", "2 columns are called 'x'"),
        ("t.csv", "y,x\n", "no rows of data"),
        ("t.csv", "y,x\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells, and the header 2"),
        ("t.xlsx", "y,x", "cannot be read"),
        ("t.parquet", "y,x", "cannot be read"),
        ("t.rds", "y,x", "cannot be read"),
    ],
    ids=["duplicate-column", "no-rows", "ragged-row", "corrupt-xlsx", "corrupt-parquet", "corrupt-rds"],
)
def test_invalid_data_file_is_rejected(cli, write, name, content, message):
    line = get_error_line(cli("compare", write(name, content), "-f", "y ~ x", "-f", "y ~ 0 + x"))
    assert name in line
    assert message in line


def test_missing_data_source_is_rejected(cli):
    assert "absent.csv: No such file" in get_error_line(cli("compare", "absent.csv", "-f", "y ~ x"))
    assert "no data set" in get_error_line(cli("compare", "r:absent", "-f", "y ~ x"))


def test_output_never_overwrites_the_input(cli, write):
    path = write("t.csv", TABLE)
    assert "would destroy it" in get_error_line(cli("compare", path, "-f", "y ~ g", "-o", path))
    assert path.read_text() == TABLE


def test_missing_optional_engine_reports_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyfixest", None)
    assert "pip install pyfixest" in get_error_line(cli("compare", "--engines", "pyfixest"))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('name = "b"\nwieghts = "y"', "unknown key 'wieghts'; did you mean 'weights'?"),
        ('name = "Good"', "an earlier case has the same name"),
        ('name = "../b"', "not a safe file name"),
        ('name = "nul"', "not a safe file name"),
        ('name = "b"\nsubset = -1', "subset must be text"),
        ('name = "b"\nalso = ["patsey"]', "did you mean 'patsy'?"),
        ('name = "b"\nfactors = { g = ["a"] }', "data row 2: 'b' is not one of its declared levels"),
        ("", "the key 'name' is missing"),
    ],
    ids=[
        "unknown-key",
        "duplicate-name",
        "path-in-name",
        "reserved-name",
        "non-string-subset",
        "unknown-engine",
        "undeclared-level",
        "no-name",
    ],
)
def test_invalid_case_does_not_stop_the_suite(cli, write, entry, message):
    write("t.csv", TABLE)
    cases = ['name = "good"', entry, 'name = "last"']
    suite = write("s.toml", "".join(f'[[case]]\ndata = "t.csv"\nformula = "y ~ g"\n{case}\n' for case in cases))
    run = cli("compare", suite, "--format", "json")
    assert [row["status"] for row in run.json()["rows"][::4]] == ["ok", "refused", "ok"]
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert message in run.err


def test_warnings_are_attached_to_their_case_and_engine(write):
    rows = harness.compare(write("t.csv", TABLE), ["y ~ sqrt(height - 1.5)", "y ~ height + I(2 * height)"]).rows
    warnings_by_row = {(row["formula"], row["engine"]): row["warnings"] for row in rows if row["warnings"]}
    assert list(warnings_by_row) == [("y ~ sqrt(height - 1.5)", "r"), ("y ~ height + I(2 * height)", "statsmodels")]
    assert warnings_by_row["y ~ sqrt(height - 1.5)", "r"] == ["NaNs produced"]


MEMORY_LIMITED_MAIN = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
from harness.cli.main import run
run()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_models_are_rejected_under_a_memory_limit(tmp_path, write):
    n = 100_000
    wide = pd.DataFrame(np.random.default_rng(0).random((60, 50))).add_prefix("x").assign(y=1.0)
    wide.to_parquet(tmp_path / "wide.parquet")
    pd.DataFrame({"y": np.arange(n), "id": [f"id{i}" for i in range(n)]}).to_parquet(tmp_path / "long.parquet")
    oversized_models = [
        ("long", "y ~ id", "id has 100,000 different values"),
        ("long", "y ~ factor(y)", "100,000 different values"),
        ("long", "y ~ factor(y %% 9000)", "the factor factor(y%%9000) has 9,000 levels"),
        ("long", "y ~ factor(y %% 4000)", "GB of memory"),
        ("long", "y ~ interaction(id, id)", "too many combinations"),
        ("long", "y ~ poly(y, 1e9, raw = TRUE)", "too many"),
        ("long", "y ~ ns(y, df = 1e8)", "too many"),
        ("long", "y ~ cut(y, 1e9)", "too many"),
        ("long", "y ~ rep(y, 1e6)", "GB of memory"),
        ("long", "y ~ I(1:1e12)", "GB of memory"),
        ("wide", "y ~ .^10", "more than 5,000 terms"),
        ("wide", f"y ~ {'(' * 5000}x1{')' * 5000}", "nested more than 50 deep"),
        ("wide", f"y ~ x1{' + x1' * 30000}", "too long"),
    ]
    entries = (
        f'[[case]]\nname = "c{i}"\ndata = "{data}.parquet"\nformula = "{formula}"\n'
        for i, (data, formula, _) in enumerate(oversized_models)
    )
    command = [sys.executable, "-c", MEMORY_LIMITED_MAIN, "compare", write("s.toml", "".join(entries))]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 2
    for line, (_, _, message) in zip(run.stderr.splitlines(), oversized_models, strict=True):
        assert message in line


def test_formula_with_1000_terms_is_accepted():
    data = pd.DataFrame(np.random.default_rng(0).random((1010, 1001))).add_prefix("x")
    assert harness.compare(data, f"x0 ~ {' + '.join(data.columns[1:])}", engines="numpy").rows[0]["rank"] == 1001


def test_output_never_overwrites_the_test_table(cli, write, noise):
    new = write("new.csv", "x\na\nb\n")
    run = cli("compare", noise, "-f", "y ~ x", "--test", new, "-o", new)
    assert (run.status, new.read_text()) == (2, "x\na\nb\n")
    assert "is an input" in run.err
