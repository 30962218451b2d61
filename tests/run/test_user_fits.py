"""`yours=` and `--yours`: the findings on the user's fit, and that each suggested fix reproduces R's fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

import harness

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    row_count = 120
    data = pd.DataFrame({column: rng.uniform(1, 5, row_count).round(2) for column in ("x", "z", "w")})
    data["firm"], data["k"] = rng.permutation(row_count) % 12, rng.integers(1, 5, row_count)
    data["remark"] = np.where(rng.permutation(row_count) < 10, None, "fine")
    data["y"] = (10 + data.x - data.z + data.firm % 3 + rng.normal(size=row_count)).round(1)
    data["won"] = (rng.logistic(size=row_count) < data.x - data.z).astype(int)
    data["count"] = rng.poisson(data.w * np.exp(data.x / 4))
    return data


def shuffle_rows(data):
    return data.sample(frac=1, random_state=1).reset_index(drop=True)


def compare_port(data, formula, candidate, **options):
    return harness.compare(data, formula, yours=candidate, **options).engine_results[-1]


@dataclass
class PortScript:
    """The source of a port in two parts, so that a suggested fix can be executed between them."""

    setup_source: str
    fit_source: str

    def run(self, table, suggested_fix=""):
        """Execute the port on the shuffled `table`, and return its fit in a form that `yours=` accepts."""
        namespace = {"np": np, "pd": pd, "sm": sm, "smf": smf, **vars(linear_model), "data": shuffle_rows(table)}
        statements = [self.setup_source, suggested_fix]
        if not suggested_fix.startswith(("fit =", "model.fit(")):
            statements.append(self.fit_source)
        exec("\n".join(statements), namespace)
        return namespace["fit"] if "fit" in namespace else (namespace["model"], namespace["X"])


def approx_penalty(strength):
    return pytest.approx(strength, rel=5e-5)


def make_case(case_id, formula, setup_source, fit_source, code, kind, options=None, **details):
    """Return a test case whose port has the error `code`, reported as a finding of `kind` that includes `details`."""
    return pytest.param(formula, options or {}, PortScript(setup_source, fit_source), code, kind, details, id=case_id)


FIT_OLS = "fit = smf.ols(formula, data).fit()"
FIT_ARRAYS = "fit = sm.OLS(y, X).fit()"
FIT_SKLEARN = "model.fit(X, y)"
FIT_LOGIT = "fit = smf.logit(formula, data).fit()"
FIT_POISSON = "fit = smf.glm(formula, data, family=sm.families.Poisson()).fit()"
SET_X = "X = data[['x', 'z']]; "
SET_X_WITH_CONSTANT = "X = sm.add_constant(data[['x', 'z']]); "
BINOMIAL = {"family": "binomial"}
POISSON = {"family": "poisson"}
# fmt: off
ERROR_CASES = [
    make_case("intercept-formula", "y ~ x", "formula = 'y ~ x - 1'", FIT_OLS, "no-intercept", "no-intercept"),
    make_case("intercept-arrays", "y ~ x + z", SET_X + "y = data.y", FIT_ARRAYS, "no-intercept", "no-intercept"),
    make_case("intercept-sklearn", "y ~ x + z", SET_X + "y = data.y; model = LinearRegression(fit_intercept=False)",
              FIT_SKLEARN, "no-intercept", "no-intercept"),
    make_case("factor-formula", "y ~ x + factor(firm)", "formula = 'y ~ x + firm'", FIT_OLS,
              "factor-as-number", "factor-as-number", term="factor(firm)", level_count=12),
    make_case("factor-arrays", "y ~ factor(firm)", "X = sm.add_constant(data[['firm']]); y = data.y", FIT_ARRAYS,
              "factor-as-number", "factor-as-number"),
    make_case("number-in-C", "y ~ x + k", "formula = 'y ~ x + C(k)'", FIT_OLS,
              "number-as-factor", "number-as-factor", term="k", level_count=4),
    make_case("number-as-string", "y ~ x + k", "formula = 'y ~ x + k'; data['k'] = data.k.astype(str)", FIT_OLS,
              "number-as-factor", "number-as-factor"),
    make_case("log-term", "y ~ x", "formula = 'y ~ np.log(x)'", FIT_OLS,
              "different-columns", "terms", missing_terms=["x"], extra_columns=["np.log(x)"]),
    make_case("exclusive-or", "y ~ k + I(k^2)", "formula = 'y ~ k + I(k^2)'", FIT_OLS,
              "different-columns", "exclusive-or"),
    make_case("missing-interaction", "y ~ x * z", SET_X_WITH_CONSTANT + "y = data.y", FIT_ARRAYS,
              "different-columns", "terms", missing_terms=["x:z"]),
    make_case("dropna", "y ~ x", "formula = 'y ~ x'; all_rows = data",
              "fit = smf.ols(formula, data if data is not all_rows else data.dropna()).fit()",
              "different-rows", "rows", missing_count=10, incomplete_columns=["remark"]),
    make_case("missing-log-response", "log(y) ~ x", "formula = 'y ~ x'", FIT_OLS,
              "different-response", "response", transformation="exp", expression="log(y)"),
    make_case("extra-log-response", "y ~ x + z", SET_X_WITH_CONSTANT + "y = np.log(data.y)", FIT_ARRAYS,
              "different-response", "response", transformation="log", expression="y"),
    make_case("weights-square-root", "y ~ x", "formula = 'y ~ x'",
              "fit = smf.wls(formula, data, weights=data.w ** 0.5).fit()",
              "different-weights", "weights-power", {"weights": "w"}, power=0.5),
    make_case("weights-arrays", "y ~ x + z", SET_X_WITH_CONSTANT + "y = data.y", FIT_ARRAYS,
              "different-weights", "weights-missing", {"weights": "1/w"}, expression="1/w"),
    make_case("weights-sklearn", "y ~ x + z", SET_X + "y = data.y; model = LinearRegression()", FIT_SKLEARN,
              "different-weights", "weights-missing", {"weights": "w"}),
    make_case("offset-linear", "y ~ x + offset(z)", "formula = 'y ~ x'", FIT_OLS, "ignored-offset", "offset-missing"),
    make_case("ridge", "y ~ x + z", SET_X + "y = data.y; model = Ridge(5)", FIT_SKLEARN,
              "penalty", "penalty", ridge=approx_penalty(5), lasso=0),
    make_case("lasso", "y ~ x + z", SET_X + "y = data.y; model = Lasso(0.1)", FIT_SKLEARN,
              "penalty", "penalty", lasso=approx_penalty(0.1)),
    make_case("logistic-default", "won ~ x + z", SET_X + "y = data.won; model = LogisticRegression()", FIT_SKLEARN,
              "penalty", "penalty", BINOMIAL, ridge=approx_penalty(1)),
    make_case("logistic-C", "won ~ x + z", SET_X + "y = data.won; model = LogisticRegression(C=0.25)", FIT_SKLEARN,
              "penalty", "penalty", BINOMIAL, ridge=approx_penalty(4)),
    make_case("liblinear-ridge", "won ~ x + z", SET_X + "y = data.won; model = LogisticRegression(solver='liblinear')",
              FIT_SKLEARN, "penalty", "penalty", BINOMIAL, ridge=approx_penalty(1), lasso=0),
    make_case("liblinear-lasso", "won ~ x + z",
              SET_X + "y = data.won; model = LogisticRegression(l1_ratio=1, solver='liblinear')", FIT_SKLEARN,
              "penalty", "penalty", BINOMIAL, lasso=approx_penalty(1)),
    make_case("poisson-default", "count ~ x + z", SET_X + "y = data['count']; model = PoissonRegressor()", FIT_SKLEARN,
              "penalty", "penalty", POISSON, ridge=approx_penalty(1)),
    make_case("linear-for-binomial", "won ~ x", "formula = 'won ~ x'", FIT_OLS,
              "different-family", "family", BINOMIAL, actual=None),
    make_case("logit-for-probit", "won ~ x", "formula = 'won ~ x'", FIT_LOGIT,
              "different-family", "family", {"family": "binomial(probit)"}, expected='binomial(link = "probit")'),
    make_case("poisson-for-quasipoisson", "count ~ x", "formula = 'count ~ x'", FIT_POISSON,
              "different-family", "family", {"family": "quasipoisson"}, expected="quasipoisson"),
    make_case("poisson-for-gamma", "y ~ x", "formula = 'y ~ x'", FIT_POISSON,
              "different-family", "family", {"family": "Gamma"}, expected="Gamma"),
    make_case("reversed-statsmodels", "won ~ x + z", SET_X_WITH_CONSTANT + "y = 1 - data.won",
              "fit = sm.Logit(y, X).fit()", "different-response", "response-reversed", BINOMIAL),
    make_case("reversed-sklearn", "won ~ x + z", SET_X + "y = 1 - data.won; model = LogisticRegression(C=np.inf)",
              FIT_SKLEARN, "different-response", "response-reversed", BINOMIAL),
    make_case("offset-poisson", "count ~ x + offset(log(w))", "formula = 'count ~ x'", FIT_POISSON,
              "ignored-offset", "offset-missing", POISSON),
    make_case("weights-poisson", "count ~ x", "formula = 'count ~ x'", FIT_POISSON,
              "different-weights", "weights-missing", POISSON | {"weights": "k"}, expression="k"),
]
# fmt: on


@pytest.mark.parametrize(("formula", "options", "script", "code", "kind", "details"), ERROR_CASES)
def test_error_is_identified_and_suggested_fix_gives_r_fit(table, formula, options, script, code, kind, details):
    row = compare_port(table, formula, script.run(table), **options)
    assert (row.fails, row.failures) == (True, [code]), row.findings
    finding = next(finding for finding in row.findings if finding.fails)
    assert (finding.kind, {key: finding.details[key] for key in details}) == (kind, details)
    (suggested_fix,) = {finding.suggested_fix for finding in row.findings} - {""}
    fixed_row = compare_port(table, formula, script.run(table, suggested_fix), **options)
    assert (fixed_row.fails, fixed_row.same_fit) == (False, True), (suggested_fix, fixed_row.findings)


@pytest.mark.parametrize(
    ("formula", "port_formula", "expected_code"),
    [("y ~ x", "y ~ np.log(x)", "different-columns"), ("y ~ factor(k)", "y ~ k", "factor-as-number")],
    ids=["log-term", "factor"],
)
def test_error_is_identified_despite_tied_response(formula, port_formula, expected_code):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(1, 5, 30), "k": np.arange(30) % 4, "y": rng.normal(size=30)})
    data.loc[1, "y"] = data.y[0]
    assert compare_port(data, formula, smf.ols(port_formula, shuffle_rows(data)).fit()).failures == [expected_code]


def test_sparse_columns_are_distinguished():
    rng = np.random.default_rng(0)
    row_count = 3000
    data = pd.DataFrame(
        {"a": rng.integers(0, 15, row_count), "b": rng.integers(0, 15, row_count), "rare": rng.random(row_count) < 0.05}
    )
    data = data.assign(y=rng.integers(0, 10, row_count), ra=data.rare * data.a, rb=data.rare * data.b)
    port_table = shuffle_rows(data)
    fit = sm.OLS(port_table.y, port_table[["rb", "ra", "b", "a"]]).fit()
    assert compare_port(data, "y ~ a + b + ra + rb", fit).failures == ["no-intercept"]


def test_rows_that_differ_only_in_weight_are_distinguished(table):
    port_table = shuffle_rows(table)
    assert not compare_port(
        table, "won ~ k", smf.wls("won ~ k", port_table, weights=port_table.w).fit(), weights="w"
    ).fails
    assert compare_port(table, "won ~ k", smf.wls("won ~ k", port_table, weights=table.w).fit(), weights="w").fails


def test_permuted_predictor_values_fail(table):
    for formula in ("y ~ x", "won ~ x", "won ~ k"):
        port_table = table.assign(x=shuffle_rows(table).x, k=shuffle_rows(table).k)
        assert compare_port(table, formula, smf.ols(formula, port_table).fit()).fails


def test_missing_and_extra_rows_are_counted(table):
    row = compare_port(table, "y ~ x + z", smf.ols("y ~ x + z", shuffle_rows(table[5:])).fit(), subset="1:100")
    assert row.failures == ["different-rows"]
    (finding,) = (finding for finding in row.findings if finding.kind == "rows")
    assert (finding.details["missing_count"], finding.details["extra_count"]) == (5, 20)


@pytest.mark.parametrize(
    ("formula", "family", "fit"),
    [
        ("won ~ x", "binomial", lambda d: smf.logit("won ~ x", d).fit()),
        ("won ~ x", "binomial(probit)", lambda d: smf.probit("won ~ x", d).fit()),
        ("won ~ x", "binomial", lambda d: smf.logit("won ~ x", d).fit(method="bfgs")),
        ("won ~ x", "binomial", lambda d: linear_model.LogisticRegression(C=np.inf).fit(d[["x"]], d.won)),
        ("won ~ x", "binomial", lambda d: linear_model.LogisticRegression(C=np.inf).fit(d[["x"]].values, d.won)),
        ("count ~ x + offset(log(w))", "poisson", lambda d: smf.poisson("count ~ x", d, exposure=d.w).fit()),
        ("count ~ x", "poisson", lambda d: linear_model.PoissonRegressor(alpha=0).fit(d[["x"]], d["count"])),
        ("y ~ x", "Gamma(log)", lambda d: linear_model.GammaRegressor(alpha=0).fit(d[["x"]], d.y)),
        ("y ~ x", "Gamma", lambda d: smf.glm("y ~ x", d, family=sm.families.Gamma()).fit()),
        ("y ~ x", "gaussian", lambda d: smf.ols("y ~ x", d).fit()),
        ("y ~ x", None, lambda d: smf.glm("y ~ x", d).fit()),
    ],
    ids=[
        "logit",
        "probit",
        "logit-bfgs",
        "sklearn-logistic",
        "sklearn-logistic-array",
        "poisson-exposure",
        "sklearn-poisson",
        "sklearn-gamma",
        "gamma",
        "ols-for-gaussian",
        "gaussian-for-lm",
    ],
)
def test_correct_glm_passes(table, formula, family, fit):
    row = compare_port(table, formula, fit(shuffle_rows(table)), family=family)
    assert (row.fails, row.same_fit) == (False, True), row.findings


@pytest.mark.parametrize("standardises", [False, True])
def test_estimator_fitted_on_array_fails_only_with_penalty(table, standardises):
    x = StandardScaler(with_mean=standardises, with_std=standardises).fit_transform(table[["x", "z"]])
    for estimator, family, expected_failures in [
        (linear_model.LogisticRegression(C=0.3), "binomial", ["penalty"]),
        (linear_model.LogisticRegression(C=np.inf), "binomial", []),
        (linear_model.Ridge(9), None, ["penalty"]),
        (linear_model.LinearRegression(), None, []),
    ]:
        assert (
            compare_port(table, "won ~ x + z", estimator.fit(x, table.won), family=family).failures == expected_failures
        )
    assert compare_port(table, "won ~ x + w", estimator).fails


@pytest.mark.parametrize("reference", [0, 3])
def test_estimator_fitted_on_array_must_have_linear_predict(table, reference):
    class Clipped(linear_model.LinearRegression):
        def predict(self, X):
            return super().predict(X).clip(max=self.upper_bound)

    x = np.column_stack([table.x, table.z, np.delete(pd.get_dummies(table.k, dtype=float), reference, axis=1)])
    estimator = Clipped().fit(x, table.y)
    estimator.upper_bound = 1000
    assert not compare_port(table, "y ~ x + z + factor(k)", estimator).fails
    estimator.upper_bound = table.y.median()
    with pytest.raises(harness.R2CheckError, match="does not predict by its coefficients"):
        compare_port(table, "y ~ x + z + factor(k)", estimator)


def test_frequency_weights_are_a_convention(table):
    fit = smf.glm("count ~ x", table, family=sm.families.Poisson(), freq_weights=table.k).fit()
    row = compare_port(table, "count ~ x", fit, family="poisson", weights="k")
    assert (row.fails, "frequency-weights" in row.differences) == (False, True), row.findings


def test_under_separation_coefficients_pass_and_penalty_fails(table):
    table.loc[table.k == 1, "won"] = 1
    table["first"] = (table.k == 1) * 1
    x, options = table[["x", "first"]], {"formula": "won ~ x + first", "family": "binomial"}
    for fit in (
        smf.glm("won ~ x + first", shuffle_rows(table), family=sm.families.Binomial()).fit(),
        smf.logit("won ~ x + first", table).fit(),
        linear_model.LogisticRegression(C=np.inf).fit(x, table.won),
    ):
        row = compare_port(table, candidate=fit, **options)
        assert (row.fails, "separation" in row.differences) == (False, True), row.findings
    assert compare_port(table, candidate=linear_model.LogisticRegression().fit(x, table.won), **options).failures == [
        "penalty"
    ]


@pytest.fixture
def separated_table(table):
    return table.assign(won=(table.x > 3) * 1)


@pytest.mark.parametrize("options", [{"max_iter": 1}, {"tol": 0.1}], ids=["max-iter", "tolerance"])
def test_under_separation_early_stop_fails(separated_table, options):
    fit = linear_model.LogisticRegression(C=np.inf, **options).fit(separated_table[["x"]], separated_table.won)
    row = compare_port(separated_table, "won ~ x", fit, family="binomial")
    assert (row.fails, row.same_fit, row.failures) == (True, False, ["not-converged"])


def test_under_separation_unconverged_solver_passes_only_near_limit(separated_table):
    def compare_coefficients(coefficients):
        def fit_unconverged(X, y, w, family):
            return {"coefficients": coefficients, "converged": 0}

        return harness.compare(separated_table, "won ~ x", family="binomial", engines=[fit_unconverged]).engine_results[
            -1
        ]

    threshold = (
        separated_table.x[separated_table.won == 1].min() + separated_table.x[separated_table.won == 0].max()
    ) / 2
    slope = 7 / (separated_table.x[separated_table.won == 1].min() - threshold)
    close_row, far_row = compare_coefficients([-slope * threshold, slope]), compare_coefficients([1.0, -5.0])
    assert (close_row.fails, close_row.differences) == (False, ["separation", "convergence"])
    assert (far_row.fails, far_row.same_fit, far_row.failures) == (True, False, ["not-converged"])


@pytest.mark.parametrize(
    "statistic",
    [{"test_r2": 0.123456789012345}, {"std_errors": [1.123456789012345] * 2}],
    ids=["test-r2", "std-errors"],
)
def test_statistic_undefined_under_separation_is_unchecked_and_fails(separated_table, statistic):
    row = compare_port(separated_table, "won ~ x", statistic, family="binomial", test=separated_table)
    assert (row.failures, row.unchecked) == (["not-checked"], list(statistic))


@pytest.mark.parametrize(
    ("dfs", "expected_code"),
    [
        ({"factor(k)": 3, "first": 1, "x": 1}, "aliased-df"),
        ({"factor(k)": 3, "x": 2}, "unexplained"),
        ({"factor(k)": 2, "x": 3}, "unexplained"),
        ({"factor(k)": 3.5, "x": 1}, "unexplained"),
    ],
    ids=["aliased-term", "extra-df", "moved-df", "fractional-df"],
)
def test_aliased_df_applies_only_to_term_with_aliased_columns(table, dfs, expected_code):
    table["first"] = (table.k == 1) * 1
    anova = {term: {"df": df} for term, df in dfs.items()}
    assert compare_port(table, "y ~ factor(k) + first + x", {"anova": anova}, anova=1).differences == [
        expected_code,
        "not-checked",
    ]


@pytest.fixture
def compare_printed(cli, table, tmp_path):
    table.to_csv(tmp_path / "d.csv", index=False)

    def run_compare(formula, *statistics):
        options = [argument for statistic in statistics for argument in ("--yours", statistic)]
        result = cli("compare", tmp_path / "d.csv", "-f", formula, *options, "--format", "json")
        return result.status, result.json()["rows"][-1]

    return run_compare


def test_a_printed_number_is_compared_to_its_digits(table, compare_printed):
    r2 = smf.ols("y ~ x + z", table).fit().rsquared
    assert [compare_printed("y ~ x + z", f"r2={r2:.{digits}f}")[0] for digits in (2, 5, 9)] == [0, 0, 0]
    assert compare_printed("y ~ x + z", f"r2={r2:.2f}0000")[0] == 1
    status, row = compare_printed("y ~ x + z", "r2=0.1234567")
    assert (status, row["differences"]) == (1, ["unexplained"])


def test_error_inferred_from_few_digits_has_caveat(table, compare_printed):
    r2 = smf.ols("y ~ 0 + x + z", table).fit().rsquared
    (status, precise_row), (_, rounded_row) = (compare_printed("y ~ x + z", f"r2={r2:.{digits}f}") for digits in (8, 3))
    assert (status, precise_row["differences"], rounded_row["differences"]) == (1, ["no-intercept"], ["no-intercept"])
    caveats = [compare_port(table, "y ~ x + z", {"r2": f"{r2:.{digits}f}"}).caveat for digits in (8, 3)]
    assert caveats[0] not in ("few-digits", "alternatives")
    assert caveats[1] == "few-digits"


def test_two_errors_are_inferred_from_one_statistic(table, compare_printed):
    r2 = smf.ols("y ~ x + firm", table.dropna()).fit().rsquared
    assert set(compare_printed("y ~ x + factor(firm)", f"r2={r2:.9f}")[1]["differences"]) == {
        "different-rows",
        "factor-as-number",
    }


def test_alternative_errors_are_listed_without_suggested_fix(table, compare_printed):
    _, row = compare_printed("y ~ x + z", "df_residual=118")
    assert set(row["differences"]) >= {"no-intercept", "different-columns"}
    engine_result = compare_port(table, "y ~ x + z", {"df_residual": "118"})
    assert engine_result.caveat == "alternatives"
    assert not any(finding.suggested_fix for finding in engine_result.findings)


def test_fitted_object_in_engines_raises_and_suggests_yours_option(table):
    for fit in (smf.ols("y ~ x", table).fit(), linear_model.LinearRegression().fit(table[["x"]], table.y)):
        with pytest.raises(harness.R2CheckError, match="yours="):
            harness.compare(table, "y ~ x", engines=["r", fit])
