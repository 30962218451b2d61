"""Model matrices for new rows, compared with R's `lm` and `predict`."""

import random
import subprocess

import numpy as np
import pandas as pd
import pytest

from harness.cases.case import Case
from harness.cases.model import prepare_model
from harness.common.errors import InputError
from harness.data.table import Columns, build_table
from harness.data.vectors import Factor, Numeric
from harness.formula import bases
from harness.formula.evaluate import Evaluator
from harness.rbridge.install import DEFAULT_R, ensure_r

ROW_COUNT = 90
TRAINING_ROW_COUNT = 70
TERMS = """
    x; partial; g; o; b; k; factor(k); poly(x, 3); poly(x, 1); stats::poly(z, degree = 2); poly(x, z, degree = 2)
    poly(partial, 2, raw = TRUE); poly(log(k + z^2), 2); ns(x, 3); splines::ns(partial, df = 2); bs(x, df = 5)
    bs(z, degree = 1, df = 3); bs(partial, knots = 0, degree = 2); ns(z, knots = quantile(x, c(0.4, 0.6)))
    ns(x, 2, Boundary.knots = c(-1, 1)); scale(x); scale(partial, scale = FALSE); scale(z, center = FALSE)
    scale(x, center = min(z)); base::scale(z); I(scale(x)^2); I(poly(z, 2)); I(x - mean(x)); rank(z); I(x > median(x))
    cut(x, c(-Inf, 0, Inf)); cut(x, 2); C(g, sum); C(factor(k), helmert); relevel(g, "v"); as.numeric(factor(k))
    as.character(g); interaction(g, b); rare; `net pay`; I(k * 2L); (x > 0); (b | z > 1); (!b)
"""
PREDICT_SCRIPT = r"""
library(splines)
options(warn = -1)
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE, check.names = FALSE, na.strings = "")
d$o <- as.ordered(d$o)
for (line in readLines(file("stdin"))) {
  part <- strsplit(line, "\t")[[1]]
  options(contrasts = c(part[2], "contr.poly"))
  train <- d[seq_len(part[3]), ]
  new <- d[-seq_len(part[3]), ]
  fit <- eval(str2lang(sprintf("lm(%s, data = train)", part[1])))
  cat(attr(terms(fit), "term.labels"), sep = "\t"); cat("\n")
  cat(fit$assign, "\n")
  cat(sprintf("%.17g", coef(fit)), "\n")
  cat(tryCatch(sprintf("%.17g", predict(fit, new)), error = function(e) "error"), "\n")
  response <- eval(attr(terms(fit), "predvars")[[2]], new)
  cat(sprintf("%.17g", response), "\n")
}
"""


def draw_columns(seed):
    rng = np.random.default_rng(seed)
    # The new rows have a larger variance, so some fall outside the boundary knots.
    scale = np.where(np.arange(ROW_COUNT) < TRAINING_ROW_COUNT, 1, 2.5)
    numbers = {name: (rng.normal(size=ROW_COUNT) * scale).round(4) for name in ("x", "z", "partial", "net pay", "y")}
    numbers["partial"][rng.random(ROW_COUNT) < 0.1] = np.nan
    numbers["y"][[3, ROW_COUNT - 2]] = np.nan
    rare = rng.integers(0, 2, ROW_COUNT)
    rare[-1] = 2
    return {
        **{name: Numeric(values) for name, values in numbers.items()},
        "k": Numeric(rng.integers(1, 4, ROW_COUNT).astype(float), "integer"),
        "b": Numeric(rng.integers(0, 2, ROW_COUNT).astype(float), "logical"),
        "g": Factor(np.where(rng.random(ROW_COUNT) < 0.05, -1, rng.integers(0, 3, ROW_COUNT)), ("u", "v", "w")),
        "o": Factor(rng.integers(0, 3, ROW_COUNT), ("a", "b", "c"), ordered=True),
        "rare": Factor(rare, ("p", "q", "r")),
    }


def draw_case(rng):
    choices = [term.strip() for line in TERMS.strip().splitlines() for term in line.split(";")]
    shape = rng.choice(["{} + {} + {}", "{} * {}", "0 + {} + {}", "{}:{} + {}", "{} + offset(z/2) + {}"])
    response = rng.choice(["y", "y", "scale(y)", "I(y - mean(z))"])
    optional_arguments = {"weights": "k", "subset": "z > -1", "offset": "partial - mean(x)"}
    return Case(
        "case",
        "table",
        f"{response} ~ {shape.format(*rng.sample(choices, 3))}",
        contrasts={"": rng.choice(["contr.treatment", "contr.sum"])},
        **{role: code for role, code in optional_arguments.items() if rng.random() < 0.25},
    )


def build_model(columns, case):
    table_columns = Columns(build_table("table", columns), {}, ())
    return prepare_model(case, table_columns, Evaluator(table_columns))


def build_model_on_rows(columns, case, rows):
    """Return the model for `case` on `rows` of `columns`, as in `lm(formula, data[rows, ])`."""
    model = build_model(columns, case)
    return model.with_changes({name: x.take(rows) for name, x in model.columns.items()})


def predict_in_r(columns, cases, tmp_path):
    """Return R's term labels, assign vector, coefficients, predictions and response for each of `cases`, as text."""

    def to_csv_values(x):
        if isinstance(x, Factor):
            return pd.Categorical.from_codes(x.codes, x.levels)
        return np.where(x.values, "TRUE", "FALSE") if x.kind == "logical" else x.values

    pd.DataFrame({name: to_csv_values(x) for name, x in columns.items()}).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "predict.R").write_text(PREDICT_SCRIPT)
    stdin = "".join(f"{case.arguments}\t{case.contrasts['']}\t{TRAINING_ROW_COUNT}\n" for case in cases)
    command = [ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", tmp_path / "predict.R", tmp_path / "d.csv"]
    lines = subprocess.check_output(command, input=stdin, text=True).splitlines()
    return [lines[start : start + 5] for start in range(0, len(lines), 5)]


def parse_floats(line):
    return np.array(line.replace("NaN", "nan").replace("NA", "nan").split(), dtype=float)


@pytest.mark.parametrize("seed", range(3))
def test_predictions_and_terms_match_r(seed, tmp_path):
    rng = random.Random(seed)
    columns = draw_columns(seed)
    cases = [draw_case(rng) for _ in range(80)]
    new = {name: x.take(np.arange(TRAINING_ROW_COUNT, ROW_COUNT)) for name, x in columns.items()}
    compared_count = 0
    for case, (labels, assign, coefficients, expected, response) in zip(
        cases, predict_in_r(columns, cases, tmp_path), strict=True
    ):
        plan = build_model_on_rows(columns, case, np.arange(TRAINING_ROW_COUNT)).plan
        assert [term.label for term in plan.terms] == labels.split("\t"), case
        term_indices = [0] * plan.sample.intercept + [i + 1 for i, term in enumerate(plan.terms) for _ in term.columns]
        assert term_indices == parse_floats(assign).tolist(), case
        assert [j for term in plan.sample.terms for j in term.columns] == np.flatnonzero(term_indices).tolist()
        if expected.strip() == "error":
            with pytest.raises(InputError, match="new level"):
                plan.build_new_rows(new, ROW_COUNT - TRAINING_ROW_COUNT)
            continue
        actual = plan.build_new_rows(new, ROW_COUNT - TRAINING_ROW_COUNT)
        # R's predict ignores an aliased column and its missing values, so the complete rows can then differ.
        aliased = np.isnan(parse_floats(coefficients))
        if not aliased.any():
            assert actual.rows.tolist() == np.flatnonzero(~np.isnan(parse_floats(expected))).tolist(), case
        predictions = actual.matrix @ np.nan_to_num(parse_floats(coefficients)) + (
            0 if actual.offset is None else actual.offset
        )
        np.testing.assert_allclose(
            predictions, parse_floats(expected)[actual.rows], rtol=1e-8, atol=1e-10, err_msg=str(case)
        )
        np.testing.assert_allclose(actual.response, parse_floats(response)[actual.rows], rtol=1e-12, err_msg=str(case))
        compared_count += 1
    assert compared_count > 55


def build_plan(formula, **extra_columns):
    return build_model(draw_columns(0) | extra_columns, Case("case", "table", formula)).plan


def make_numeric(*values):
    return Numeric(np.array(values, dtype=float))


def test_one_new_row_gets_its_row_of_the_fitted_matrix():
    plan = build_plan("y ~ poly(x, z, degree = 2) + ns(z, 1) + scale(k) + g * b + o")
    row_indices = plan.sample.rows[5:6]
    actual = plan.build_new_rows({name: x.take(row_indices) for name, x in draw_columns(0).items() if name != "y"}, 1)
    np.testing.assert_allclose(actual.matrix, plan.sample.matrix[5:6], atol=1e-13)
    assert (actual.response, actual.offset) == (None, None)


def test_incomplete_row_is_dropped_even_if_it_is_the_only_row():
    actual = build_plan("y ~ g * poly(x, 2)").build_new_rows(
        {"g": make_numeric(np.nan), "x": make_numeric(1), "y": make_numeric(2)}, 1
    )
    assert (actual.matrix.shape, actual.rows.tolist(), actual.response.tolist()) == ((0, 9), [], [])


def test_only_predictor_columns_are_required():
    plan = build_plan("y ~ ns(x, knots = median(z)) + rare - rare")
    assert plan.build_new_rows({"x": make_numeric(0, 1)}, 2).matrix.shape == (2, 3)


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("y ~ g", {"g": Factor(np.array([0, 1]), ("u", "other"))}, "g has the new level 'other' in new row 2"),
        ("y ~ x", {"X": make_numeric(1, 2)}, "no column 'x'; did you mean 'X'"),
        ("y ~ I(x * T)", {"x": make_numeric(1, 2)}, "no column 'T'"),
        ("y ~ g", {"g": make_numeric(1, 2)}, "g was a factor or text in the rows fitted, and is a number"),
        ("y ~ b", {"b": make_numeric(1, 2)}, "b was logical"),
        ("y ~ log(k)", {"k": make_numeric(1, 0)}, r"log\(k\) is infinite in new row 2"),
        ("y ~ I(1:90)", {}, "has 90 values"),
    ],
    ids=[
        "new-level",
        "misspelled-column",
        "column-named-T",
        "numeric-for-factor",
        "numeric-for-logical",
        "infinite-value",
        "wrong-length",
    ],
)
def test_incompatible_new_rows_are_rejected(formula, new, message):
    with pytest.raises(InputError, match=message):
        build_plan(formula, T=make_numeric(*range(ROW_COUNT))).build_new_rows(new, 2)


def test_refit_keeps_contrasts_and_recomputes_bases():
    case = Case("case", "table", "y ~ factor(k %% 2L) + scale(x)", contrasts={"k": "contr.sum", "g": "contr.poly"})
    columns = draw_columns(0)
    rows = np.arange(10, 50)
    sample = build_model_on_rows(columns, case, rows).plan.sample
    x = columns["x"].values[rows]
    assert set(sample.matrix[:, 1]) == {-1, 1}
    np.testing.assert_allclose(sample.matrix[:, 2], (x - x.mean()) / x.std(ddof=1))


def test_stored_polynomial_basis_is_accurate_for_large_values():
    years = 2000 + np.random.default_rng(0).random(50) * 20
    np.testing.assert_allclose(bases.apply_poly(years, *bases.learn_poly(years, 6)), bases.poly(years, 6), atol=1e-11)
