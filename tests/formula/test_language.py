"""Compare edge cases of the formula language, which the random tests do not generate, with R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import harness
from harness.data.collation import get_collation_key
from harness.formula.functions import maths


def fit_and_compare_with_r(data, formula, **options):
    """Return the numpy engine's result row, after asserting that its coefficient names and values equal R's."""
    reference, candidate = harness.compare(data, formula, engines="r,numpy", **options).rows
    assert (candidate["design"], candidate["same_fit_as_r"]) == ("python", True)
    assert list(candidate["coefficients"]) == list(reference["coefficients"])
    np.testing.assert_allclose(
        *(np.array([*row["coefficients"].values()], float) for row in (candidate, reference)), atol=1e-10
    )
    return candidate


@pytest.mark.parametrize(
    "formula",
    """
    y ~ x - 0; y ~ x - (sd - 1); y ~ 1:x + sd; y ~ 1 * x + sd; y ~ x * 1; y ~ (x + 1):sd; y ~ -x * sd + visits
    y ~ (x + sd + arm)^2.5; y ~ TRUE + x + NULL; y ~ (site + arm)/x; y ~ x %in% (site + arm); y ~ arm:site + site
    y ~ x + offset(sd):arm; y ~ x - offset(sd); y ~ offset(sd) + offset(sd) + x; y ~ stats::offset(sd); y ~ x:y
    y ~ x + !smoker; y ~ smoker | x > 5; y ~ I(x/1e5) + I(sd * 123456) + I(visits * 0x10) + I(1L/x) + I(age^-.5)
    y ~ I(2^-x^0.1); y ~ I(-visits %% 4); y ~ log(base = 3, x); y ~ poly(x, deg = 2); y ~ poly(x, 9); y ~ I(x * 1e-4)
    y ~ I(visits * 300000000L); y ~ I(age^0 + x); y ~ round(x * 0.05, 2); y ~ cumsum(x) + seq_along(x); y ~ I(1:36)
    y ~ rep(c("b", "A", "a"), each = 12); y ~ rep(1:4, length.out = 36); y ~ factor(rep(1:2, c(10, 26)), labels = "g")
    y ~ qnorm(share) + plogis(x) + lgamma(sd); y ~ I(x/IQR(x)) + I((sd - min(sd))/max(sd, 3)); y ~ ordered(visits)
    y ~ scale(x, 2, 3); y ~ cut(x, 4, dig.lab = 1); y ~ ns(x, df = 1); y ~ bs(pmax(visits, 4), df = 6)
    y ~ bs(x, knots = NULL)
    y ~ I(site %in% c('east', "west")); y ~ I(age %in% c(NA, 22)); y ~ ifelse(smoker, "yes", 0)
    y ~ factor(x * 0 + 0.1 * visits)
    y - baseline ~ . + baseline:log(x) - assessor - ward - symptoms - control - treated - one - rest
    """.replace("\n", ";").split(";")[1:-1],
    ids=str.strip,
)
def test_formula_matches_r(trial_csv, formula):
    assert fit_and_compare_with_r(trial_csv, formula.strip())["n"] >= 10


@pytest.mark.parametrize(
    "function", [*sorted(maths.FUNCTIONS.keys() - {"round"}), "as.double", "as.logical", "is.finite", "as.ordered"]
)
def test_unary_function_matches_r(trial_csv, function):
    argument = "share + 1" if function == "acosh" else "share"
    assert fit_and_compare_with_r(trial_csv, f"y ~ 0 + x:{function}({argument})")["n"] == 36


@pytest.mark.parametrize(
    "function", ["mean", "median", "var", "sd", "IQR", "sum", "min", "max", "range", "length", "quantile"]
)
def test_summary_function_matches_r(trial_csv, function):
    assert fit_and_compare_with_r(trial_csv, f"y ~ I(x * sum({function}(baseline)))")["rank"] == 2


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.text(
        st.characters(min_codepoint=1, max_codepoint=0x17F) | st.sampled_from("中℃²½٣\u200b\u2028\u0301😀"),
        min_size=1,
        max_size=4,
    ).filter(lambda name: name.strip(".0123456789") not in ("", "y"))
)
@example("m²")
@example("आयु")
@example("a\x1b\x85")
def test_column_name_is_deparsed_as_in_r(name):
    assert fit_and_compare_with_r(pd.DataFrame({"y": [1.0, 2, 4], name: [1.0, 3, 2]}), "y ~ .")["rank"] == 2


def test_multiline_formula(trial_csv):
    assert fit_and_compare_with_r(trial_csv, "y ~ x\n  + sd")["rank"] == 3


def test_special_characters_in_names_and_levels_are_not_executed():
    levels = ['a"); stop("run', "back`tick", "two\nlines", "'", "\\", "é中", "NA", ""]
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"y": rng.random(40), 'say "hi"\n`now`': levels * 5, "class": rng.random(40), "if": rng.random(40)}
    )
    for formula in ("y ~ .", 'y ~ `say "hi"\\n\\`now\\`` + class + `if`'):
        assert fit_and_compare_with_r(data, formula)["rank"] == 10


def test_columns_with_duplicate_coefficient_names_are_kept():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.random(12), "a": ["a", "b1"] * 6, "ab1": rng.random(12)})
    assert list(fit_and_compare_with_r(data, "y ~ a + ab1")["coefficients"]) == ["(Intercept)", "ab1", "ab1 #2"]


def test_ill_conditioned_polynomial_contrasts_use_r_matrix():
    (case_result,) = harness.compare("r:ChickWeight", "weight ~ Time + Chick").case_results
    assert {(row.design, row.same_fit) for row in case_result.rows} == {("r", True)}
    assert "polynomial contrasts for 50 levels" in case_result.notes[-1]


def test_date_arithmetic_and_subset():
    data = pd.DataFrame({"y": np.random.default_rng(0).random(20), "day": pd.date_range("2024-01-01", periods=20).date})
    assert fit_and_compare_with_r(data, "y ~ I(day - min(day))", subset='day > as.Date("2024-01-05")')["n"] == 15


def test_as_date_of_time_with_utc_offset(write):
    rows = [f"{hour % 5},2024-01-{hour + 1:02}T{hour:02}:30:00+09:00" for hour in range(24)]
    path = write("t.csv", "\n".join(["y,at", *rows]))
    assert (
        fit_and_compare_with_r(path, "y ~ as.numeric(as.Date(at))", subset='as.Date(at) > as.Date("2024-01-04")')["n"]
        == 20
    )
    assert fit_and_compare_with_r(path, "y ~ 0 + I(as.Date(at) - min(as.Date(at)))")["rank"] == 1


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("aAbBzZ019 _-.,(<+/éÉèüÖßñçøя", min_size=1, max_size=4), min_size=3, max_size=12, unique=True))
def test_levels_sort_as_in_r(levels):
    data = pd.DataFrame({"y": np.arange(len(levels)), "g": levels})
    (row,) = harness.compare(
        data, "y ~ 0 + identity(as.character(g))", factors=["g"], engines="r", allow_r_code=True
    ).rows
    assert [name.removeprefix("identity(as.character(g))") for name in row["coefficients"]] == sorted(
        levels, key=get_collation_key
    )


@pytest.mark.parametrize("role", ["--formula", "--weights", "--subset", "--offset"])
@pytest.mark.parametrize(
    "code",
    [
        "file.create(MARK)",
        "system(MARK)",
        "base::system(MARK)",
        "`system`(MARK)",
        "'system'(MARK)",
        "get('system')(MARK)",
        "__import__('os')",
        "log(x, base = system(MARK))",
        "C(factor(x), 'file.create')",
        "C(factor(x), file.create)",
        "x); file.create(MARK); (x",
        "(function() file.create(MARK))()",
        "x %o% x",
        "(y <- 1)",
    ],
)
def test_unsupported_code_is_rejected_before_execution(cli, trial_csv, tmp_path, monkeypatch, role, code):
    requests = []
    monkeypatch.setattr("harness.rbridge.process.Worker.send", lambda *request: requests.append(request))
    code = code.replace("MARK", repr(str(tmp_path / "ran")))
    arguments = ["-f", f"y ~ {code}"] if role == "--formula" else ["-f", "y ~ x", role, code]
    run = cli("compare", trial_csv, *arguments, "--engines", "r,patsy,formulaic")
    assert (run.status, run.out, requests, list(tmp_path.iterdir())) == (2, "", [], [])


def test_r_sandbox_has_only_allowed_functions(trial_csv, monkeypatch):
    monkeypatch.setattr("harness.engines.r.ALLOWED_IN_R", ["sqrt"])
    with pytest.raises(harness.R2CheckError, match='could not find function "log"'):
        harness.compare(trial_csv, "y ~ sqrt(x) + log(x)")


@pytest.mark.parametrize(
    "term", ["I(g == '\\' + str(1) + \\'')", "`{print(1)}`", "I(y < 9**9**9)", "I(y + sum(range(1000000000000)))"]
)
def test_formula_engines_skip_terms_that_are_unsafe_in_python(term):
    data = pd.DataFrame({"y": [1.0, 3, 2, 5], "g": list("abab"), "{print(1)}": [1.0, 2, 4, 3]})
    for row in harness.compare(data, f"y ~ {term}", engines="patsy,formulaic").rows:
        assert row["message"].startswith("not run")


def test_allow_r_code_runs_engines_on_r_matrix(trial_csv):
    options = {"weights": "counted", "subset": "c(2:30, 2)", "offset": "baseline", "allow_r_code": True}
    r_design_rows = harness.compare(trial_csv, "y ~ sapply(x, function(v) v^2) + age", **options).rows
    python_design_rows = harness.compare(trial_csv, "y ~ I(x^2) + age", **options).rows
    assert ({row["design"] for row in r_design_rows}, {row["design"] for row in python_design_rows}) == (
        {"r"},
        {"python"},
    )
    assert [row["reported_r2"] for row in r_design_rows] == pytest.approx(
        [row["reported_r2"] for row in python_design_rows], rel=1e-12
    )
