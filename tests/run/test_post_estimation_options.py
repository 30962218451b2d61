"""Post-estimation results (test rows, folds, ANOVA, covariances) and glms, on the built-in suite's clinic data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import harness
from harness.common.paths import BUILT_IN_SUITE
from harness.testing import goldens

DATA_DIRECTORY = BUILT_IN_SUITE.parent / "data"


@pytest.fixture
def clinic():
    return pd.read_csv(DATA_DIRECTORY / "clinic.csv")


@pytest.fixture
def test_rows():
    return pd.read_csv(DATA_DIRECTORY / "clinic_later.csv")


@pytest.mark.parametrize(
    ("case", "engine", "expected_codes"),
    [
        ("anova-term-order", "statsmodels", {"term-order"}),
        ("anova-aliased", "statsmodels", {"aliased-df", "aliased-coefficients"}),
        ("anova-weighted", "statsmodels", {"unweighted-anova"}),
        ("anova-type-3", "statsmodels", set()),
        ("clustered-errors", "pyfixest", {"cluster-df"}),
        ("clustered-errors", "linearmodels", {"robust-covariance", "normal-p-values"}),
        ("logistic", "statsmodels", set()),
        ("logistic", "sklearn", {"penalty"}),
        ("poisson-no-intercept", "r", {"implicit-intercept"}),
        ("poisson-exposure", "r", {"offset"}),
        ("overdispersed-counts", "statsmodels", {"unweighted-dispersion", "normal-p-values"}),
        ("gamma", "statsmodels", {"likelihood-dispersion", "normal-p-values"}),
        *(("separation", engine, {"separation"}) for engine in ("r", "statsmodels", "numpy")),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(sorted(value)) or "no-code",
)
def test_built_in_case_has_expected_codes(case, engine, expected_codes):
    (row,) = harness.compare(cases=[case], engines=engine).rows
    assert {*row["causes"], *row["differences"]} - {"aic-parameter-count"} == expected_codes


def test_each_definition_of_test_r2_is_computed_and_identified(clinic, test_rows):
    (row,) = harness.compare(clinic, "score ~ x + arm", test=test_rows, engines="r").rows
    y, predicted = test_rows.score, smf.ols("score ~ x + arm", clinic).fit().predict(test_rows)
    rss = ((y - predicted) ** 2).sum()
    assert row["test_r2"] == pytest.approx(1 - rss / ((y - y.mean()) ** 2).sum())
    assert row["test_r2_training_mean"] == pytest.approx(1 - rss / ((y - clinic.score.mean()) ** 2).sum())
    assert row["test_r2_correlation"] == pytest.approx(y.corr(predicted) ** 2)

    def get_codes(r2):
        result = harness.compare(clinic, "score ~ x + arm", test=test_rows, yours={"test_r2": r2})
        return result.rows[-1]["differences"]

    assert get_codes(row["test_r2"]) == []
    assert get_codes(row["test_r2_correlation"]) == ["squared-correlation"]
    assert get_codes(row["test_r2_training_mean"]) == ["training-mean"]
    assert get_codes(row["test_r2"] + 0.0123456789) == ["unexplained"]


def test_fold_column_matches_sklearn_predefined_split(clinic):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_score

    scores = cross_val_score(LinearRegression(), clinic[["x"]], clinic.score, cv=PredefinedSplit(clinic.team))
    r, yours = harness.compare(clinic, "score ~ x", folds="team", yours={"cv_r2": scores.mean()}).rows
    assert r["cv_r2_mean_over_folds"] == pytest.approx(scores.mean())
    assert yours["differences"] == ["mean-over-folds"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": pd.DataFrame({"x": [1], "site": ["south"]})}, "site has the new level 'south'"),
        ({"family": "Gamma", "formulas": "cost ~ x", "anova": 1}, "anova"),
        ({"against": "score ~ arm"}, "against"),
        ({"vcov": "HC3", "weights": "team - 1"}, "zero weight"),
        ({"formulas": "score ~ x + I(2 * x)", "anova": 3}, "type III has no meaning"),
        ({"family": "binomial"}, "between 0 and 1"),
    ],
    ids=["new-level", "glm-anova", "not-nested", "zero-weight", "aliased-type-3", "response-range"],
)
def test_invalid_option_raises_with_its_cause(clinic, options, message):
    with pytest.raises(harness.R2CheckError, match=message):
        harness.compare(clinic, **{"formulas": "score ~ x + site"} | options)


@pytest.mark.parametrize(
    ("options", "expected_note"),
    [
        ({"formulas": "score ~ arm * site", "anova": 3}, "reference level of arm and site"),
        ({"formulas": "cured ~ x"}, "--family"),
    ],
    ids=["type-3-contrasts", "binary-response"],
)
def test_questionable_option_adds_a_note(clinic, options, expected_note):
    (case_result,) = harness.compare(clinic, engines="r", **options).case_results
    assert any(expected_note in note for note in case_result.notes)


def test_covariance_estimator_is_identified_from_std_errors(clinic):
    def get_findings(vcov, **options):
        std_errors = smf.ols("score ~ x", clinic).fit(**options).bse.to_numpy()
        result = harness.compare(clinic, "score ~ x", vcov=vcov, yours={"std_errors": std_errors})
        assert result.engine_results[-1].findings or not result.rows[-1]["explanation"]
        return result.engine_results[-1].findings

    assert get_findings("HC3", cov_type="HC3") == []
    (finding,) = get_findings("HC3", cov_type="HC1")
    assert finding.kind == "covariance"
    assert (finding.details["actual"].kind, finding.details["expected"].kind) == ("HC1", "HC3")
    cluster_options = {"groups": clinic.team, "use_correction": False}
    (finding,) = get_findings("cluster(team)", cov_type="cluster", cov_kwds=cluster_options)
    assert (finding.details["actual"].kind, finding.details["actual"].factor) == ("cluster", "none")


def test_sandwich_default_prewhitening_is_identified(clinic):
    # sqrt(diag(NeweyWest(lm(score ~ x, clinic), lag = 2))), from sandwich itself.
    statistics = {"std_errors": [0.374313590507109, 0.125314722143247]}
    row = harness.compare(clinic, "score ~ x", vcov="newey-west(2)", yours=statistics).engine_results[-1]
    assert row.differences == ["robust-covariance"]
    assert row.findings[0].details["actual"].prewhitened


def test_golden_compares_post_estimation_statistics(clinic):
    (golden,) = goldens(tags="anova-type-3")
    fit = smf.ols("score ~ arm * site", clinic).fit()
    hat_values = fit.get_influence().hat_matrix_diag
    correct_statistics = {"anova": anova_lm(fit, typ=3), "residuals": fit.resid.to_numpy(), "hat_values": hat_values}
    golden.assert_matches(**correct_statistics, vcov=fit.cov_params().to_numpy())
    for incorrect_statistics, cause in (
        ({"anova": anova_lm(fit, typ=2)}, "anova-type"),
        ({"vcov": fit.cov_HC0}, "robust-covariance"),
        ({"hat_values": np.roll(hat_values, 1)}, "unexplained"),
    ):
        with pytest.raises(AssertionError, match=f"Cause: {cause}"):
            golden.assert_matches(**incorrect_statistics)


def test_the_conformance_suite_has_a_glm_only_on_request():
    assert not any(golden.family for golden in goldens())
    assert {golden.family for golden in goldens(tags="glm")} >= {"binomial", "poisson", "quasibinomial"}


def test_a_golden_has_the_new_rows_and_the_folds():
    shifted, folded = goldens(tags=["shifted-test-set", "small-folds"])
    shifted.assert_matches(predictions={"fit": shifted.X_test.to_numpy() @ np.linalg.lstsq(shifted.X, shifted.y)[0]})
    x, y, predicted = folded.X.to_numpy(), folded.y, np.empty(len(folded.y))
    for is_held_out in (folded.folds == fold for fold in range(20)):
        predicted[is_held_out] = x[is_held_out] @ np.linalg.lstsq(x[~is_held_out], y[~is_held_out])[0]
    folded.assert_matches(out_of_fold=predicted)
    with pytest.raises(AssertionError, match="out_of_fold"):
        folded.assert_matches(out_of_fold=folded.r["fitted"])


def test_incorrect_f_fails_on_ill_conditioned_design():
    table, formula = DATA_DIRECTORY / "scales.csv", "reading ~ year + I(year^2) + I(year^3)"
    (r,) = harness.compare(table, formula, engines="r").rows
    for factor in np.linspace(1.1, 2, 10):
        assert harness.compare(table, formula, yours={"f": r["f"] * factor}).fails()


def test_a_new_row_that_lacks_only_a_subtracted_variable_counts_in_the_test_r2():
    rng = np.random.default_rng(0)
    fitted, new = (pd.DataFrame(rng.normal(size=(rows, 2)), columns=["y", "x"]) for rows in (30, 8))
    new.loc[:2, "x"] = np.nan
    filled = "y ~ ifelse(is.na(x), 0, x)"
    result = harness.compare(fitted, f"{filled} - x", test=new)
    expected_r2 = harness.compare(fitted, filled, test=new, engines="r").rows[0]["test_r2"]
    assert [row["test_r2"] for row in result.rows] == pytest.approx([expected_r2] * 4, rel=1e-12)


def test_statsmodels_gives_no_anova_of_columns_that_patsy_adds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=40), "x": rng.normal(size=40), "a": list("uv") * 20})
    frame["b"] = np.where(frame["a"] == "u", "q", rng.choice(["p", "q"], 40))
    result = harness.compare(frame, "y ~ x:a + b:a", anova=2, engines="r,statsmodels")
    assert "patsy codes this formula as another model" in result.rows[1]["warnings"][-1]
    assert not result.fails()


@pytest.mark.parametrize("count", [0, 2])
def test_test_r2_is_undefined_for_negative_poisson_mean(count):
    fitted = pd.DataFrame({"x": range(1, 9), "y": [2, 3, 7, 8, 9, 13, 13, 17]})
    new = pd.DataFrame({"x": [-3, 2, 5], "y": [count, 4, 11]})
    result = harness.compare(fitted, "y ~ x", family='poisson(link = "identity")', test=new, engines="r,numpy")
    assert not any(np.isfinite(row["test_r2"] or np.nan) for row in result.rows)
    assert not result.fails()


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize(
    "terms", ["x + arm", "x * site * arm", "0 + arm + x:site", "0 + x:site + arm", "x + site + arm:site"]
)
@pytest.mark.parametrize("vcov", [None, "HC1"])
def test_statsmodels_engine_anova_equals_anova_lm(clinic, terms, kind, vcov):
    formula = f"score ~ {terms}"
    (row,) = harness.compare(clinic, formula, weights="years", anova=kind, vcov=vcov, engines="statsmodels").rows
    expected_anova = anova_lm(smf.wls(formula, clinic, weights=clinic.years).fit(), typ=kind).drop(index="Residual")
    assert len(row["anova"]) == len(expected_anova.drop(index="Intercept", errors="ignore"))
    f_by_variables = {frozenset(term.split(":")): f for term, f in expected_anova.F.items()}
    for term, tests in row["anova"].items():
        assert tests["f"] == pytest.approx(f_by_variables[frozenset(term.split(":"))], rel=1e-9)


def test_robust_covariance_does_not_change_intervals_or_nested_test(clinic, test_rows):
    options = {"test": test_rows, "against": "score ~ x", "weights": "years", "engines": "statsmodels"}
    (robust,), (classical,) = (
        harness.compare(clinic, "score ~ x + arm", vcov=v, **options).rows for v in ("HC3", None)
    )
    assert (robust["predictions"], robust["nested"]) == (classical["predictions"], classical["nested"])
    assert robust["std_errors"] != classical["std_errors"]


@pytest.mark.parametrize(
    ("clusters", "factor", "fails"),
    [(12, 1, False), (12, 1.01, True), (2, 1.01, False)],
    ids=["correct", "incorrect", "singular"],
)
@pytest.mark.filterwarnings("ignore:covariance of constraints")
def test_a_robust_f_is_checked_unless_its_covariance_has_no_inverse(clinic, clusters, factor, fails):
    clinic["group"] = np.arange(len(clinic)) % clusters
    fit = smf.ols("score ~ x + arm", clinic).fit(cov_type="cluster", cov_kwds={"groups": clinic.group})
    _ = fit.f_pvalue  # read before F, it is on the residual degrees of freedom, and not on those of the clusters
    fit._results._cache["fvalue"] = fit.fvalue * factor
    result = harness.compare(clinic, "score ~ x + arm", vcov="cluster(group)", yours=fit)
    assert ("unexplained" in result.rows[-1]["differences"]) == fails
    assert ("f" in result.rows[-1]["unchecked"]) == (clusters == 2)
