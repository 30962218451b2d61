"""Building a model from a case: rejected formulas, the columns that are read, and contrasts."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import harness
from harness.cases.case import Case
from harness.cases.model import prepare_model
from harness.common.errors import InputError, UnsupportedError
from harness.data.table import Columns, Table
from harness.data.vectors import Numeric
from harness.formula.evaluate import Evaluator
from harness.rbridge.install import DEFAULT_R, ensure_r


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.random(48) + 1 for name in ("y", "x", "z")})
    frame["id"] = rng.integers(1, 5, 48)
    frame["g"] = rng.choice(list("abc"), 48)
    frame["the site"] = rng.choice(list("uvw"), 48)
    frame["o"] = pd.Categorical(rng.choice(["lo", "mid", "hi"], 48), ["lo", "mid", "hi"], ordered=True)
    frame["b"] = rng.random(48) < 0.5
    frame["d"] = rng.random(48) < 0.3
    return frame


def capture_input_error(data, formula, **options):
    with pytest.raises(InputError) as caught:
        harness.compare(data, formula, engines="r", **options)
    return caught.value


@pytest.mark.parametrize("allow_r_code", [False, True], ids=["default", "allow-r-code"])
@pytest.mark.parametrize(
    "formula",
    """
    y ~ x + (x | id); y ~ (1 | id); y ~ x + (x || id); y ~ x | z; y ~ x + (1 | g/id); y ~ x + (0 + x | g:id)
    y ~ x + (b | g); y ~ x + (1 | b); y ~ x + b | d; y ~ x | z | b; y ~ x | id | z ~ b; y ~ x + (1 | absent)
    y ~ (b || d); y ~ rev(x) + (1 | id); y ~ x[1:48] * ((1 | id)); y ~ rev(x) | z; y | z ~ x; y ~ . | z
    """.replace("\n", ";").split(";")[1:-1],
)
def test_mixed_model_and_instrument_syntax_is_rejected(data, formula, allow_r_code):
    error = capture_input_error(data, formula.strip(), allow_r_code=allow_r_code)
    assert "mixed" in error.reason
    assert "allow-r-code" not in str(error)


@pytest.mark.parametrize(
    "term", ["b | d", "x + (b | id > 3)", "(b | d | !is.na(x) & x > 1.9)", "I(b | id - 1)", "as.numeric(id - 1 | b)"]
)
def test_logical_or_is_accepted(data, term):
    assert harness.compare(data, f"y ~ {term}", engines="numpy").rows[0]["same_fit_as_r"]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ rev(x)",
        "y ~ x[48:1]",
        "y ~ poly(x, 2)[, 2]",
        "y ~ ave(x, g, FUN = median)",
        "y ~ sapply(x, function(v) if (v > 1.5) v else 0)",
        "y ~ sapply(x, \\(v) { w <- v^2; w + 1 })",
        "y ~ I(x |> log())",
        "y ~ x # and a comment",
        "y ~ I(x - mean(x, trim = 0.1))",
        "y ~ factor(g, exclude = 'a')",
        "y ~ I(as.character(g) > 'a')",
        "y ~ grepl('\\u0061', g) | b",
        "y ~ grepl(r'(\\d|a)', g)",
        "y ~ letters[id]",
        "y ~ stats::dnorm(x) + get('z')",
        "y ~ I(x * !b)",
    ],
)
def test_unsupported_r_code_is_fitted_with_allow_r_code(data, formula):
    assert "--allow-r-code" in capture_input_error(data, formula).hint
    assert harness.compare(data, formula, engines="numpy", allow_r_code=True).rows[0]["same_fit_as_r"]


@pytest.mark.parametrize(
    "formula",
    """
    y ~ s(x); y ~ np.log(x); y ~ Hmisc::rcs(x); y ~ x + Error(g); df$y ~ df$x; y ~ data[, 2]; y ~ rev(absent)
    y ~ rev(x) + time; y ~ rev(x) + log(g); y ~ rev(log(g)); y ~ x + * z; y ~ x z; y = x; y ~ log(x; cbind(y, z) ~ x
    y ~ poly(x, 0); y ~ poly(id, 4); y ~ log(x, oops = 1); y ~ sqrt(x, 2); y ~ relevel(id, 1); y ~ relevel(g, 'none')
    y ~ cut(x, c(1, 1, 2)); y ~ factor(g, labels = 1:2); y ~ x %>% log(); y ~ C(g, Treatment('a')); y ~ x$z
    """.replace("\n", ";").split(";")[1:-1],
)
def test_invalid_formula_is_rejected_with_or_without_allow_r_code(data, formula):
    for allow_r_code in (False, True):
        with pytest.raises(InputError):
            harness.compare(data, formula.strip(), engines="r", allow_r_code=allow_r_code)


@pytest.mark.parametrize("formula", ["y ~ x + * z", "y ~ x z", "y = x", "y ~ log(x", "cbind(y, z) ~ x"])
def test_allow_r_code_is_not_suggested_for_a_malformed_formula(data, formula):
    assert "allow-r-code" not in str(capture_input_error(data, formula))


def list_columns_read(formula, names, unreadable=(), **case_options):
    """Return the columns of a table with `names` that are read to prepare `formula`."""
    read_names = []

    def read_column(column_index, read_options):
        read_names.append(names[column_index])
        if names[column_index] in unreadable and not read_options.factor:
            raise InputError("it cannot be typed")
        return Numeric(np.array([1.0, 2, 4, 2]))

    columns = Columns(Table("table", names, 4, read_column), {}, ())
    case = Case("case", "table", formula, **case_options)
    model = prepare_model(case, columns, Evaluator(columns), allow_r_code=True)
    assert set(read_names) == set(model.columns)
    return list(model.columns)


@pytest.mark.parametrize(
    "term",
    [
        "C(factor(x), sum)",
        "log(x, base = 2)",
        "rev(x) + I(x * 1.)",
        "sapply(x, function(v) v)",
        "paste(x, 'v', sep = '.') # e",
        "base::rev(list(e = x)$e)",
    ],
)
def test_no_unused_column_is_read(term):
    names = ["y", "x", "sum", "log", "base", "rev", "e", "v", "sep", "r"]
    assert list_columns_read(f"y ~ {term}", names, contrasts={"v": "contr.sum"}) == ["y", "x"]


def test_every_used_column_is_read():
    names = ["y", "a b", "tick`", "w", "s", "unused"]
    assert list_columns_read("y ~ rev(`a b`)[`tick\\``]", names, weights="w[]", subset="s > 0") == names[:-1]
    assert list_columns_read("y ~ . + rev(w)", names) == names


def test_a_column_that_is_only_subtracted_need_not_have_a_type():
    assert list_columns_read("y ~ . - id", ["y", "x", "id"], unreadable=["id"]) == ["y", "x", "id"]
    with pytest.raises(InputError, match="cannot be typed"):
        list_columns_read("y ~ . - id", ["y", "x", "id"], unreadable=["id"], weights="id")


def fit_coefficients_in_r(path, *lines):
    code = "; ".join([f"d <- readRDS({str(path)!r})", *lines, "write.table(coef(fit), quote = FALSE, sep = '|')"])
    stdout = subprocess.check_output([ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", "-e", code], text=True)
    return {name: float(value) for name, value in (line.split("|") for line in stdout.splitlines()[1:])}


@pytest.fixture(scope="module")
def rds_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("contrasts") / "d.rds"
    code = f"""set.seed(1); f <- function(k) factor(sample(letters[1:k], 60, TRUE))
    d <- data.frame(y = rnorm(60), k = sample(3L, 60, TRUE), b = runif(60) < 0.5, g = f(3), own = f(4), few = f(4))
    d$o <- as.ordered(f(3)); d$`a b` <- f(3); d$words <- as.character(f(3))
    contrasts(d$own) <- "contr.helmert"; contrasts(d$few, 1) <- contr.poly(4); saveRDS(d, {str(path)!r})"""
    subprocess.check_call([ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", "-e", code.replace("\n", ";")])
    return path


SUM = "contr.sum"


@pytest.mark.parametrize(
    ("terms", "contrasts", "r_contrasts"),
    [
        ("g * b + o + words + factor(k)", {"": SUM}, ""),
        ("own + few + C(g) + C(`a b`, SAS)", {"": SUM}, ""),
        ("C(own) + factor(few)", {"": SUM}, ""),
        ("0 + g + few * b", {}, ""),
        ("own + o + `a b` + g", {"own": SUM, "o": SUM, "a b": SUM}, "own = S, o = S, `a b` = S"),
        ("C(g, helmert) + b + o", {"": "contr.SAS", "g": SUM, "b": SUM}, "'C(g, helmert)' = S, b = S"),
        ("factor(k) + g", {"k": SUM, "own": "contr.poly"}, "'factor(k)' = S"),
        ("factor(k %% 2L) + k", {"k": SUM}, "'factor(k%%2L)' = S"),
        ("interaction(g,b)", {"interaction(g,b)": SUM}, "'interaction(g, b)' = S"),
        ("rev(k) + factor(k) + g + o", {"k": SUM, "": "contr.helmert"}, "'factor(k)' = S"),
    ],
    ids=[
        "default-contrasts",
        "attributes-and-C",
        "attributes-in-calls",
        "no-intercept",
        "by-column",
        "column-inside-C",
        "column-inside-factor",
        "column-inside-expression",
        "by-expression",
        "matrix-built-by-r",
    ],
)
@pytest.mark.parametrize("subset", [None, "own != 'd' & few != 'a'"], ids=["all-rows", "subset-drops-levels"])
def test_contrasts_match_lm(rds_path, terms, contrasts, r_contrasts, subset):
    contrasts_argument = f"list({r_contrasts})" if r_contrasts else "NULL"
    expected = fit_coefficients_in_r(
        rds_path,
        f"S <- {SUM!r}; options(warn = -1, contrasts = c({contrasts.get('', 'contr.treatment')!r}, 'contr.poly'))",
        f"fit <- lm(y ~ {terms}, d, subset = {subset or 'NULL'}, contrasts = {contrasts_argument})",
    )
    options = {"contrasts": contrasts, "subset": subset, "allow_r_code": "rev" in terms}
    for row in harness.compare(rds_path, f"y ~ {terms}", engines="r,numpy", **options).rows:
        assert list(row["coefficients"]) == list(expected)
        assert row["coefficients"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g + x + rev(z)"])
@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ("q", "no contrasts called 'q'"),
        ({"o": "contr.summ"}, "did you mean 'contr.sum'"),
        ({"g": 3}, "no contrasts called 3"),
        ({"G": SUM}, "no column 'G'; did you mean 'g'"),
        ({"factor(absent)": SUM}, "no column"),
        ({"x": SUM}, "'x' is not a factor"),
    ],
    ids=["unknown-name", "misspelled-name", "not-a-string", "misspelled-column", "absent-column", "numeric-column"],
)
def test_invalid_contrasts_are_rejected(data, formula, contrasts, message):
    error = capture_input_error(data, formula, contrasts=contrasts, allow_r_code=True)
    assert message in str(error)
    assert not isinstance(error, UnsupportedError)
