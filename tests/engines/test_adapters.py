"""Reading fitted statsmodels and scikit-learn objects. `make test-latest` also runs this with unpinned libraries."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV, PoissonRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import harness
from harness.adapters import sklearn as sklearn_adapter
from harness.adapters import statsmodels as statsmodels_adapter
from harness.audit.capture_python import PortScript

pytestmark = pytest.mark.filterwarnings("ignore")

BINOMIAL, POISSON = {"family": "binomial"}, {"family": "poisson"}
UNPENALISED = {"C": np.inf, "solver": "newton-cholesky", "tol": 1e-12}


def make_table(seed=1, row_count=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.uniform(1, 5, row_count).round(2) for name in ("x", "z", "w")})
    data["g"] = np.array(["a", "b", "c"])[rng.permutation(row_count) % 3]
    data["y"] = 10 + data.x - data.z + (data.g == "b") + rng.normal(size=row_count)
    data["event"] = (rng.logistic(size=row_count) + 1 < data.x - data.z).astype(int)
    data["visits"] = rng.poisson(data.w * np.exp(data.x / 4))
    return data


@pytest.fixture
def table():
    return make_table()


def shuffle_rows(data):
    return data.sample(frac=1, random_state=1).reset_index(drop=True)


def compare_fit(data, formula, user_model, **options):
    return harness.compare(data, formula, yours=user_model, **options).engine_results[-1]


def assert_passes(engine_result):
    assert (engine_result.fails, engine_result.same_fit) == (False, True), engine_result.differences


def fit_poisson_glm(formula, data, **options):
    return smf.glm(formula, data, family=sm.families.Poisson(), **options).fit(tol=1e-12)


PENALISED = {
    "default": (lambda: LogisticRegression(tol=1e-10), 1),
    "C": (lambda: LogisticRegression(C=0.25, tol=1e-10), 4),
    "cross-validated": (lambda: LogisticRegressionCV(Cs=[0.5], tol=1e-10), 2),
}
if "alpha" in LogisticRegression().get_params():
    PENALISED["alpha"] = (lambda: LogisticRegression(alpha=3, tol=1e-10), 3)
    PENALISED["alphas"] = (lambda: LogisticRegressionCV(alphas=[5.0], tol=1e-10), 5)


@pytest.mark.parametrize(("make_estimator", "expected_ridge"), PENALISED.values(), ids=PENALISED)
def test_logistic_penalty_satisfies_the_score_equations(table, make_estimator, expected_ridge):
    x = table[["x", "z"]]
    estimator = make_estimator().fit(x, table.event)
    gradient = x.T @ (table.event - estimator.predict_proba(x)[:, 1])
    assert gradient.to_numpy() == pytest.approx(expected_ridge * estimator.coef_[0], rel=1e-3)
    assert sklearn_adapter.extract_fit(estimator, x).metadata.penalty == (expected_ridge, 0, False)
    engine_result = compare_fit(table, "event ~ x + z", estimator, **BINOMIAL)
    assert engine_result.fails and "penalty" in engine_result.differences


def test_sklearn_engine_fits_a_logistic_regression(table):
    engine_result = harness.compare(table, "event ~ x + z", engines=["r", "sklearn"], **BINOMIAL).engine_results[-1]
    assert "penalty" in engine_result.differences and "unexplained" not in engine_result.differences


def test_unpenalised_logistic_regression_cv_passes(table):
    estimator = LogisticRegressionCV(Cs=[np.inf], solver="newton-cholesky", tol=1e-12)
    assert_passes(compare_fit(table, "event ~ x + z", estimator.fit(table[["x", "z"]], table.event), **BINOMIAL))


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray], ids=["frame", "array"])
@pytest.mark.parametrize(
    ("class_weight", "weight_column", "r_weights", "expected"),
    [
        pytest.param({0: 1, 1: 3}, None, "1 + 2 * event", [], id="dict"),
        pytest.param({1: 3}, "w", "w * (1 + 2 * event)", [], id="dict-and-sample-weight"),
        pytest.param("balanced", None, "balanced", [], id="balanced"),
        pytest.param("balanced", None, None, ["different-weights"], id="r-unweighted"),
        pytest.param({1: 9}, None, "1 + 2 * event", ["different-weights"], id="other-ratio"),
        pytest.param({1: 3}, "w", "w", ["different-weights"], id="r-has-sample-weight-only"),
    ],
)
def test_class_weight_is_part_of_the_weights(table, convert, class_weight, weight_column, r_weights, expected):
    table["balanced"] = len(table) / (2 * table.groupby("event").x.transform("size"))
    estimator = LogisticRegression(class_weight=class_weight, **UNPENALISED)
    estimator.fit(convert(table[["x", "z"]]), table.event, sample_weight=table.get(weight_column))
    engine_result = compare_fit(table, "event ~ x + z", estimator, weights=r_weights, **BINOMIAL)
    assert (engine_result.fails, engine_result.failures) == (bool(expected), expected), engine_result.differences


TARGET_TRANSFORMS = {
    "log": (lambda: TransformedTargetRegressor(func=np.log, inverse_func=np.exp), "log(y)", "y"),
    "scaler": (lambda: TransformedTargetRegressor(transformer=StandardScaler()), "y", "log(y)"),
    "scaler-in-pipeline": (
        lambda: make_pipeline(StandardScaler(), TransformedTargetRegressor(transformer=StandardScaler())),
        "y",
        "log(y)",
    ),
    "log-of-pipeline": (
        lambda: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), LinearRegression()), func=np.log, inverse_func=np.exp
        ),
        "log(y)",
        "y",
    ),
}


@pytest.mark.parametrize(
    ("make_estimator", "response", "other_response"), TARGET_TRANSFORMS.values(), ids=TARGET_TRANSFORMS
)
def test_transformed_target_matches_only_its_own_response(table, make_estimator, response, other_response):
    estimator = make_estimator().fit(table[["x", "z"]], table.y)
    engine_result = compare_fit(table, f"{response} ~ x + z", estimator, test=make_table(2, 9), folds=3)
    assert_passes(engine_result)
    assert {"predictions.fit", "cv_r2"} <= get_statistic_names(engine_result)
    assert compare_fit(table, f"{other_response} ~ x + z", estimator).fails


def test_inverse_func_that_clips_is_rejected(table):
    estimator = TransformedTargetRegressor(func=lambda y: y, inverse_func=lambda y: y.clip(max=10))
    with pytest.raises(harness.R2CheckError, match="inverse_func"):
        compare_fit(table, "y ~ x + z", estimator.fit(table[["x", "z"]], table.y))


@pytest.mark.parametrize(("method", "is_iterative"), [("IRLS", False), ("lbfgs", True), ("bfgs", True)])
def test_glm_optimiser_is_read(table, method, is_iterative):
    result = smf.glm("visits ~ x + z", table, family=sm.families.Poisson()).fit(method=method)
    assert (statsmodels_adapter.extract_fit(result).metadata.solver_tolerance > 0) == is_iterative
    assert_passes(compare_fit(table, "visits ~ x + z", result, **POISSON))


@pytest.mark.parametrize("model_name", ["glm", "poisson"])
@pytest.mark.parametrize(
    ("constraint", "formula"),
    [("z = 0", "visits ~ x"), ("2 * z = 0.5", "visits ~ x + offset(0.25 * z)")],
    ids=["zero", "offset"],
)
def test_fixed_coefficient_gives_a_smaller_model(table, model_name, constraint, formula):
    options = {"family": sm.families.Poisson()} if model_name == "glm" else {}
    result = getattr(smf, model_name)("visits ~ x + z", table, **options).fit_constrained(constraint)
    engine_result = compare_fit(table, formula, result, test=make_table(2, 9), folds=3, **POISSON)
    assert_passes(engine_result)
    assert {"predictions.fit", "cv_r2"} <= get_statistic_names(engine_result)
    assert compare_fit(table, "visits ~ x + z", result, **POISSON).fails


def test_constraint_between_coefficients_cannot_be_checked(table):
    result = smf.glm("visits ~ x + z", table, family=sm.families.Poisson()).fit_constrained("x = z")
    with pytest.raises(harness.R2CheckError, match="cannot be checked"):
        compare_fit(table, "visits ~ x + z", result, **POISSON)


def test_hac_without_maxlags_has_the_default_lag(table):
    model = smf.ols("y ~ x", table)
    result = model.fit(cov_type="HAC", cov_kwds={"maxlags": None}, use_t=True)
    lag = statsmodels_adapter.extract_fit(result).covariance.lag
    assert result.bse.tolist() == model.fit(cov_type="HAC", cov_kwds={"maxlags": lag}).bse.tolist()
    assert_passes(compare_fit(table, "y ~ x", result, vcov=f"newey-west({lag})"))


def test_diverged_glm_is_read_as_not_converged(table):
    model = smf.glm("visits ~ x", table, family=sm.families.Poisson())
    result = model.fit(start_params=[150, 0], maxiter=20)
    assert result.deviance > 1e40
    assert statsmodels_adapter.extract_fit(result).statistics["converged"] == 0
    assert compare_fit(table, "visits ~ x", result, **POISSON).failures == ["not-converged"]


def test_poisson_rate_form_passes_and_an_ignored_offset_fails(table):
    x, formula = table[["x", "z"]], "visits ~ x + z + offset(log(w))"
    estimator = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)
    estimator.fit(x, table.visits / table.w, sample_weight=table.w)
    engine_result = compare_fit(table, formula, estimator, test=make_table(2, 9), folds=3, **POISSON)
    assert_passes(engine_result)
    assert {"predictions.fit", "cv_r2"} <= get_statistic_names(engine_result)
    assert compare_fit(table, formula, estimator.fit(x, table.visits), **POISSON).failures == ["ignored-offset"]


@pytest.fixture
def balanced_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": np.tile([-1.0, 1.0], 20), "b": np.repeat([-1.0, 1.0], 20)})
    return data.assign(y=2 * data.a + rng.normal(size=40))


@pytest.mark.parametrize("estimator_class", [LinearRegression, DecisionTreeRegressor])
@pytest.mark.parametrize("form", ["estimator", "frame", "array", "shuffled-index", "shuffled-frame"])
def test_reversed_slope_fails_on_a_balanced_design(balanced_table, estimator_class, form):
    data = {
        "shuffled-index": balanced_table.sample(frac=1, random_state=1),
        "shuffled-frame": shuffle_rows(balanced_table),
    }
    data = data.get(form, balanced_table)
    x = data[["a"]].to_numpy() if form == "array" else data[["a"]]
    for response, should_fail in ((data.y, False), (2 * data.y.mean() - data.y, True)):
        estimator = estimator_class().fit(x, response)
        engine_result = compare_fit(balanced_table, "y ~ a", estimator if form == "estimator" else (estimator, x))
        assert engine_result.fails == should_fail, engine_result.differences


def test_ambiguous_rows_of_a_bare_array_are_rejected(balanced_table):
    data = shuffle_rows(balanced_table)
    x = data[["a", "b"]].to_numpy()
    with pytest.raises(harness.R2CheckError, match="rows of X"):
        compare_fit(balanced_table, "y ~ a + b", (LinearRegression().fit(x, data.y), x))


def test_shuffled_and_scaled_array_is_aligned_by_its_columns(table):
    data = shuffle_rows(table)
    x = StandardScaler().fit_transform(data[["z", "x"]])
    assert_passes(compare_fit(table, "y ~ x + z", (LinearRegression().fit(x, data.y), x)))


@pytest.mark.parametrize("classifier_class", [GaussianNB, DecisionTreeClassifier])
def test_classifier_with_other_probabilities_fails(table, classifier_class):
    classifier = classifier_class().fit(table[["x", "z"]], table.event)
    assert compare_fit(table, "event ~ x + z", classifier, **BINOMIAL).fails


def test_classifier_with_rs_probabilities_passes(table):
    table["high"] = (table.x > 3) * 1
    tree = DecisionTreeClassifier().fit(table[["high"]], table.event)
    assert_passes(compare_fit(table, "event ~ high", tree, **BINOMIAL))


def test_classifier_without_predict_proba_is_rejected(table):
    with pytest.raises(harness.R2CheckError, match="predict_proba"):
        compare_fit(table, "event ~ x", SVC().fit(table[["x"]], table.event), **BINOMIAL)


def get_statistic_names(engine_result):
    return set(engine_result.statistics) - set(engine_result.unchecked)


def encode_columns(data):
    return pd.get_dummies(data[["x", "g"]], dtype=float).drop(columns="g_c")


def fit_with_x(estimator, x, y, **options):
    return estimator.fit(x, y, **options), x


def make_encoding_pipeline():
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["g"]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression())


PREDICTED, NESTED, ANOVA = {"predictions.fit", "cv_r2"}, {"nested.df", "nested.p"}, {"anova.f"}
LINEAR = {"against": "y ~ x", "anova": 2}
COUNTS = {"against": "visits ~ offset(log(w))", **POISSON}
# fmt: off
POST_ESTIMATION = {
    "ols": ("y ~ x + g", LINEAR, lambda d: smf.ols("y ~ x + g", d).fit(), PREDICTED | NESTED | ANOVA),
    "robust": ("y ~ x + g", {"against": "y ~ x", "vcov": "HC3"},
               lambda d: smf.ols("y ~ x + g", d).fit(cov_type="HC3", use_t=True), PREDICTED | NESTED),
    "wls-arrays": ("y ~ x + g", {"against": "y ~ x", "weights": "w"},
                   lambda d: sm.WLS(d.y, sm.add_constant(encode_columns(d)), d.w).fit(), PREDICTED | NESTED),
    "offset": ("y ~ x + offset(z)", {"against": "y ~ offset(z)"}, lambda d: smf.ols("I(y - z) ~ x", d).fit(),
               PREDICTED | NESTED),
    "spline": ("y ~ bs(x, df = 5)", {}, lambda d: smf.ols("y ~ bs(x, 5)", d).fit(), {"cv_r2"}),
    "glm": ("visits ~ x + offset(log(w))", COUNTS, lambda d: fit_poisson_glm("visits ~ x", d, exposure=d.w),
            PREDICTED | NESTED),
    "poisson": ("visits ~ x + offset(log(w))", COUNTS, lambda d: smf.poisson("visits ~ x", d, exposure=d.w).fit(),
                PREDICTED | NESTED),
    "gamma": ("y ~ x + z", {"family": "Gamma", "against": "y ~ x"},
              lambda d: smf.glm("y ~ x + z", d, family=sm.families.Gamma()).fit(), PREDICTED | NESTED),
    "trials": ("cbind(visits, event + 1) ~ x", BINOMIAL | {"against": "cbind(visits, event + 1) ~ 1"},
               lambda d: smf.glm("visits + I(event + 1) ~ x", d, family=sm.families.Binomial()).fit(),
               PREDICTED | NESTED),
    "logit-arrays": ("event ~ x + z", BINOMIAL | {"against": "event ~ x"},
                     lambda d: sm.Logit(d.event, sm.add_constant(d[["x", "z"]])).fit(), PREDICTED | NESTED),
    "estimator-and-x": ("y ~ x + g", {}, lambda d: fit_with_x(LinearRegression(), encode_columns(d), d.y), PREDICTED),
    "bare-array": ("y ~ x + z", {}, lambda d: LinearRegression().fit(d[["x", "z"]].to_numpy(), d.y), PREDICTED),
    "weighted-pipeline": ("y ~ x + g", {"weights": "w"}, lambda d: fit_with_x(
        make_encoding_pipeline(), d[["x", "g"]], d.y, linearregression__sample_weight=d.w), PREDICTED),
    "class-weight": ("event ~ x", BINOMIAL | {"weights": "1 + 2 * event"},
                     lambda d: LogisticRegression(class_weight={1: 3}, **UNPENALISED).fit(d[["x"]], d.event),
                     PREDICTED),
}
# fmt: on


@pytest.mark.parametrize(("formula", "options", "fit", "expected"), POST_ESTIMATION.values(), ids=POST_ESTIMATION)
def test_post_estimation_results_are_read_and_match_r(table, formula, options, fit, expected):
    if "bs(" in formula:  # patsy cannot predict outside the boundary knots of a fold
        table["x"] = table.x.clip(1.5, 4.5)
    test = {"test": make_table(2, 9)} if "predictions.fit" in expected else {}
    engine_result = compare_fit(table, formula, fit(shuffle_rows(table)), folds=3, **test, **options)
    assert_passes(engine_result)
    assert expected <= get_statistic_names(engine_result)


AUDITED_SCRIPT = """
import numpy as np, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
d = pd.read_csv("data.csv")
X = d[["x", "z"]]
LogisticRegression(class_weight="balanced").fit(X, d.event, sample_weight=d.w)
LogisticRegressionCV(Cs=[0.5]).fit(X.to_numpy(), d.event)
make_pipeline(StandardScaler(), LinearRegression()).fit(X, d.y)
TransformedTargetRegressor(transformer=StandardScaler()).fit(X, d.y)
TransformedTargetRegressor(func=np.log, inverse_func=np.exp).fit(X, d.y)
smf.glm("visits ~ x + z", d, family=sm.families.Poisson()).fit_constrained("z = 0.25")
sm.OLS(d.y, X.to_numpy()).fit(cov_type="HAC", cov_kwds={"maxlags": None})
smf.glm("visits ~ x + z", d, family=sm.families.Poisson()).fit_constrained("z = x")
"""


def test_audit_extracts_the_same_model_classes(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv")
    Path("port.py").write_text(AUDITED_SCRIPT)
    port = PortScript(Path("port.py"), sys.executable).run(120)
    weighted, cross_validated, pipeline, scaled, logged, constrained, hac = (entry.record for entry in port.fits)

    class_totals = table.groupby("event").w.transform("sum")
    assert weighted.sample.weights == pytest.approx((table.w * table.w.sum() / (2 * class_totals)).to_numpy())
    assert (cross_validated.metadata.penalty.ridge, cross_validated.metadata.has_names) == (2, False)
    assert (pipeline.sample.names, pipeline.metadata.has_names) == (["Intercept", "x", "z"], True)
    assert scaled.sample.response == pytest.approx(table.y.to_numpy())
    assert scaled.statistics["coefficients"] == pytest.approx(smf.ols("y ~ x + z", table).fit().params.to_numpy())
    assert logged.sample.response == pytest.approx(np.log(table.y.to_numpy()))
    assert (constrained.sample.names, constrained.metadata.has_names) == (["Intercept", "x"], True)
    assert constrained.sample.offset == pytest.approx(0.25 * table.z.to_numpy())
    assert (hac.metadata.covariance.lag, hac.metadata.has_names) == (4, False)
    assert [(entry.location.line, entry.cause) for entry in port.metadata.unchecked] == [(16, "unreadable")]
