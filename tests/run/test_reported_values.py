"""The verdict rule on single cases. Each expected verdict is first established from R's and the library's numbers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge

import harness
from harness.testing import goldens

pytestmark = pytest.mark.filterwarnings("ignore")
POISSON = sm.families.Poisson()


@pytest.fixture(scope="module")
def data():
    rng, row_count = np.random.default_rng(3), 240
    table = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.normal(size=row_count)})
    table["arm"] = rng.permutation(np.resize(["control", "high", "low"], row_count))
    table["male"], table["w"] = rng.integers(0, 2, row_count), rng.integers(1, 6, row_count)
    table["clinic"], table["month"] = np.arange(row_count) // 20, np.arange(row_count) % 8
    table["exposure"] = rng.uniform(1, 9, row_count)
    table["y"] = 20 + table.x - table.z + (table.arm == "low") + 3 * np.sin(table.clinic) + rng.normal(size=row_count)
    table["event"] = (rng.logistic(size=row_count) < table.x + table.male).astype(int)
    table["successes"] = rng.binomial(20, stats.logistic.cdf(table.x / 4))
    table["visits"] = rng.poisson(table.exposure * np.exp(table.x / 3))
    return table


def compare_port(data, formula, candidate, **options):
    """Return R's row, the port's row, and the port's failing codes."""
    result = harness.compare(data, formula, yours=candidate, **options)
    assert result.fails() == bool(result.engine_results[-1].failures)
    return result.rows[0], result.rows[-1], result.engine_results[-1].failures


def get_findings(data, formula, candidate):
    return harness.compare(data, formula, yours=candidate).engine_results[-1].findings


def get_values(row, field):
    return np.array(list(row[field].values()), dtype=float)


def compute_shift(r_row, coefficients):
    """Return the greatest distance of `coefficients` from R's, in R's standard errors."""
    return np.max(np.abs(coefficients - get_values(r_row, "coefficients")) / get_values(r_row, "std_errors"))


def test_solver_that_stops_early_beside_uncentred_year_fails():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"year": rng.integers(1990, 2021, 5000), "age": rng.normal(50, 10, 5000)})
    table["event"] = (rng.logistic(size=5000) < 0.008 * (table.year - 2005) + 0.02 * (table.age - 50) - 2).astype(int)
    for options, expected in [({"max_iter": 5000}, ["not-converged"]), ({"solver": "newton-cholesky"}, [])]:
        model = LogisticRegression(C=np.inf, **options).fit(table[["year", "age"]], table.event)
        r_row, _, codes = compare_port(table, "event ~ year + age", model, family="binomial")
        assert (compute_shift(r_row, np.append(model.intercept_, model.coef_)) > 0.1) == bool(expected)
        assert codes == expected


@pytest.mark.parametrize(("alpha", "expected"), [(0.05, []), (5, ["penalty"])], ids=["negligible", "large"])
def test_penalty_is_named_at_any_size_and_fails_beyond_the_bound(data, alpha, expected):
    model = Ridge(alpha).fit(data[["x", "z"]], data.y)
    r_row, row, codes = compare_port(data, "y ~ x + z", model)
    assert (compute_shift(r_row, np.append(model.intercept_, model.coef_)) > 0.1) == bool(expected)
    assert (codes, "penalty" in row["differences"], row["same_fit_as_r"]) == (expected, True, not expected)


def test_huge_inverse_penalty_passes(data):
    model = LogisticRegression(C=1e9).fit(data[["x", "male"]], data.event)
    r_row, _, codes = compare_port(data, "event ~ x + male", model, family="binomial")
    assert compute_shift(r_row, np.append(model.intercept_, model.coef_)) < 0.01
    assert codes == []


@pytest.mark.parametrize(
    ("formula", "port_formula", "transform"),
    [
        pytest.param("y ~ x + z", "y ~ x + z", lambda d: d.assign(x=d.z, z=d.x), id="columns-swapped"),
        pytest.param("y ~ x + z", "y ~ x + z", lambda d: d.assign(x=3 * d.z, z=d.x + 1), id="swapped-and-scaled"),
        pytest.param("y ~ male", "y ~ male", lambda d: d.assign(male=1 - d.male), id="indicator-reversed"),
        pytest.param("y ~ factor(male)", "y ~ male", lambda d: d.assign(male=1 - d.male), id="factor-reversed"),
        pytest.param("y ~ male", "y ~ C(male)", lambda d: d.assign(male=1 - d.male), id="reversed-as-factor"),
        pytest.param("y ~ w", "y ~ w", lambda d: d.assign(w=6 - d.w), id="scale-reversed"),
        pytest.param("y ~ arm", "y ~ arm", lambda d: d.replace({"low": "high", "high": "low"}), id="levels-swapped"),
        pytest.param(
            "y ~ arm", "y ~ arm", lambda d: d.replace({"low": "control", "control": "low"}), id="reference-swapped"
        ),
        pytest.param(
            "y ~ arm",
            "y ~ C(arm, Treatment('high'))",
            lambda d: d.replace({"low": "control", "control": "low"}),
            id="swapped-under-other-reference",
        ),
        pytest.param(
            "y ~ arm",
            "y ~ C(arm, Treatment('low'))",
            lambda d: d.replace({"low": "control", "control": "low"}),
            id="name-of-r-reference-level",
        ),
        pytest.param("y ~ arm", "y ~ C(arm, Sum)", lambda d: d.replace({"low": "high", "high": "low"}), id="sum"),
        pytest.param("y ~ ordered(w)", "y ~ C(w, Poly)", lambda d: d.assign(w=6 - d.w), id="ordered-levels-reversed"),
        pytest.param("y ~ scale(x) + scale(z)", "y ~ x + z", lambda d: d.assign(x=d.z, z=d.x), id="scaled-in-r"),
        pytest.param("y ~ x + z", "y ~ I(x / 10) + center(z)", lambda d: d.assign(x=d.z, z=d.x), id="wrapped"),
    ],
)
def test_name_on_another_column_fails_and_is_reported_as_given(data, formula, port_formula, transform):
    assert compare_port(data, formula, smf.ols(port_formula, data).fit())[2] == []
    fit = smf.ols(port_formula, transform(data)).fit()
    _, row, codes = compare_port(data, formula, fit)
    assert (codes, row["coefficients"]) == (["wrong-label"], fit.params.to_dict())


def test_rescaled_columns_generated_names_and_sum_contrasts_pass_label_check(data):
    assert compare_port(data, "y ~ x * z", smf.ols("y ~ x * z", data.assign(x=2 * data.x + 5)).fit())[2] == []
    renamed = data.assign(x1=data.x, x2=data.z)
    bare_fit = sm.OLS(data.y.to_numpy(), sm.add_constant(renamed[["x2", "x1"]].to_numpy())).fit()
    assert compare_port(renamed, "y ~ x1 + x2", bare_fit)[2] == []
    assert compare_port(data, "y ~ factor(male)", smf.ols("y ~ C(male)", data).fit(), contrasts="contr.sum")[2] == []


@pytest.mark.parametrize("prefix", ["arm_", ""], ids=["prefixed", "bare"])
def test_dummy_named_for_the_reference_level_must_mark_it(data, prefix):
    for arm, expected in [(data.arm, []), (data.arm.replace({"low": "control", "control": "low"}), ["wrong-label"])]:
        dummies = pd.get_dummies(arm, dtype=float).drop(columns="low").add_prefix(prefix)
        assert compare_port(data, "y ~ arm", sm.OLS(data.y, sm.add_constant(dummies)).fit())[2] == expected


@pytest.mark.parametrize(
    ("r_code", "python_code", "transform"),
    [
        pytest.param("fit <- lm(d$y ~ d$x + d$z)", "smf.ols('y ~ x + z', d).fit()", "x=d.z, z=d.x", id="dollar"),
        pytest.param(
            "fit <- lm(y ~ x, d); fit <- lm(y ~ z, d)",
            "smf.ols('y ~ x', d).fit(); smf.ols('y ~ z', d).fit()",
            "x=d.z, z=d.x",
            id="across-models",
        ),
        pytest.param(
            "fit <- lm(y ~ factor(male, labels = c('M', 'F')), d)",
            "smf.ols('y ~ male', d.assign(male=np.where(d.male, 'F', 'M'))).fit()",
            "male=1 - d.male",
            id="reference-level",
        ),
    ],
)
def test_audit_finds_wrong_labels_live_and_recorded(data, cli, tmp_path, monkeypatch, r_code, python_code, transform):
    monkeypatch.chdir(tmp_path)
    data.to_csv("data.csv", index=False)
    (tmp_path / "analysis.R").write_text(f"d <- read.csv('data.csv')\n{r_code}\n")
    prelude = "import numpy as np, pandas as pd, statsmodels.formula.api as smf\nd = pd.read_csv('data.csv')\n"
    (tmp_path / "right.py").write_text(f"{prelude}{python_code}\n")
    (tmp_path / "wrong.py").write_text(f"{prelude}d = d.assign({transform})\n{python_code}\n")
    assert cli("fixtures", "regenerate", "analysis.R").status == 0
    assert cli("audit", "analysis.R", "right.py").status == 0
    run = cli("audit", "analysis.R", "wrong.py", "--r", "recorded", "--format", "json")
    assert (run.status, "wrong-label" in run.json()["rows"][-1]["differences"]) == (1, True)


def test_type_3_anova_under_sum_contrasts_passes(data):
    fit = smf.ols("y ~ C(arm, Sum) * x", data).fit()
    assert compare_port(data, "y ~ arm * x", fit, anova=3, contrasts="contr.sum")[2] == []


def test_spline_columns_pass_label_check(data):
    assert compare_port(data, "y ~ bs(x, df = 5)", smf.ols("y ~ bs(x, df=5)", data).fit())[2] == []


def test_penalty_of_a_poisson_rate_model_is_named(data):
    model = PoissonRegressor().fit(data[["x"]], data.visits / data.exposure, sample_weight=data.exposure)
    assert compare_port(data, "visits ~ x + offset(log(exposure))", model, family="poisson")[2] == ["penalty"]


def test_glm_that_diverges_is_not_converged():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=60)})
    table["visits"] = rng.poisson(np.exp(1 + table.x))
    fit = smf.glm("visits ~ x", table, family=POISSON).fit(start_params=[30, 0], maxiter=2)
    assert not fit.converged and fit.deviance > 1e9
    assert compare_port(table, "visits ~ x", fit, family="poisson")[2] == ["not-converged"]


def test_assert_matches_names_swapped_coefficients():
    (golden,) = goldens(tags="salary")
    names, values = zip(*golden.r["coefficients"].items(), strict=True)
    with pytest.raises(AssertionError, match="wrong-label"):
        golden.assert_matches(coefficients=dict(zip(names, values[::-1], strict=True)))


@pytest.mark.parametrize(
    ("formula", "options", "fit_port", "expected"),
    [
        pytest.param(
            "cbind(successes, 20 - successes) ~ x",
            {"family": "binomial"},
            lambda d: smf.glm("I(successes / 20) ~ x", d, family=sm.families.Binomial()).fit(),
            ["different-weights"],
            id="trials-omitted",
        ),
        pytest.param(
            "visits ~ x",
            {"family": "poisson", "weights": "w"},
            lambda d: smf.glm("visits ~ x", d, family=POISSON, var_weights=d.w / d.w.mean()).fit(),
            ["different-weights"],
            id="poisson-weights-normalised",
        ),
        pytest.param(
            "visits ~ x",
            {"family": "quasipoisson", "weights": "w"},
            lambda d: smf.glm("visits ~ x", d, family=POISSON, freq_weights=d.w).fit(scale="X2"),
            ["frequency-weights"],
            id="frequency-weights-quasi",
        ),
        pytest.param(
            "y ~ x",
            {"weights": "w"},
            lambda d: smf.glm("y ~ x", d, freq_weights=d.w).fit(),
            ["frequency-weights"],
            id="frequency-weights-gaussian",
        ),
        pytest.param(
            "visits ~ x",
            {"family": "quasipoisson", "weights": "w"},
            lambda d: smf.glm("visits ~ x", d, family=POISSON, var_weights=d.w / 7).fit(scale="X2"),
            [],
            id="quasi-weights-rescaled",
        ),
        pytest.param(
            "visits ~ x + offset(log(exposure))",
            {"family": "poisson"},
            lambda d: smf.glm("I(visits / exposure) ~ x", d, family=POISSON, var_weights=d.exposure).fit(),
            [],
            id="rate-form-in-python",
        ),
        pytest.param(
            "visits / exposure ~ x",
            {"family": "quasipoisson", "weights": "exposure"},
            lambda d: smf.glm("visits ~ x", d, family=POISSON, exposure=d.exposure).fit(scale="X2"),
            [],
            id="rate-form-in-r",
        ),
        pytest.param(
            "visits ~ x + offset(log(exposure))",
            {"family": "poisson"},
            lambda d: smf.glm("I(visits / w) ~ x", d, family=POISSON, var_weights=d.w).fit(),
            ["different-columns"],
            id="rate-of-another-exposure",
        ),
    ],
)
def test_weights_pass_only_if_they_give_r_standard_errors(data, formula, options, fit_port, expected):
    fit = fit_port(data.sample(frac=1, random_state=0).reset_index(drop=True))
    r_row, _, codes = compare_port(data, formula, fit, **options)
    assert np.allclose(fit.bse, get_values(r_row, "std_errors"), rtol=0.001) == (not expected)
    assert codes == expected


def get_cluster_options(groups, **keywords):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups, "df_correction": False}, "use_t": True} | keywords


def get_hac_options(lag):
    return {"cov_type": "HAC", "cov_kwds": {"maxlags": lag}, "use_t": True}


@pytest.mark.parametrize("port_formula", ["y ~ arm + x", "y ~ C(arm, Sum) + x"], ids=["same-coding", "other-coding"])
@pytest.mark.parametrize(
    ("vcov", "get_options", "expected"),
    [
        pytest.param("cluster(clinic)", lambda d: get_cluster_options(d.clinic), [], id="same-clusters"),
        pytest.param("cluster(clinic)", lambda d: get_cluster_options(50 - d.clinic), [], id="clusters-relabelled"),
        pytest.param("cluster(clinic)", lambda d: {}, ["robust-covariance"], id="classical"),
        pytest.param("cluster(clinic)", lambda d: get_cluster_options(d.month), ["different-clusters"], id="other"),
        pytest.param("newey-west(4)", lambda d: get_hac_options(4), [], id="same-lag"),
        pytest.param("newey-west(4)", lambda d: get_hac_options(1), ["robust-covariance"], id="other-lag"),
        pytest.param("HC1", lambda d: {"cov_type": "HC1"}, ["normal-p-values"], id="normal-for-t"),
    ],
)
def test_requested_covariance_must_be_the_ports(data, port_formula, vcov, get_options, expected):
    fit = smf.ols(port_formula, data).fit(**get_options(data))
    r_row, _, codes = compare_port(data, "y ~ x + arm", fit, vcov=vcov)
    assert np.isclose(fit.pvalues["x"], r_row["p_values"]["x"], rtol=0.01, atol=0) == (not expected)
    assert codes == expected


def test_robust_errors_pass_if_the_call_requests_none(data):
    _, row, codes = compare_port(data, "y ~ x", smf.ols("y ~ x", data).fit(cov_type="HC3"))
    assert (codes, "robust-covariance" in row["differences"]) == ([], True)


@pytest.mark.parametrize(("anova_type", "expected"), [(2, []), (1, ["anova-type"])], ids=["same", "other"])
def test_requested_anova_type_must_be_the_ports(data, anova_type, expected):
    fit = smf.ols("y ~ x + z + w", data).fit()
    candidate = {"coefficients": fit.params, "anova": sm.stats.anova_lm(fit, typ=anova_type)}
    assert compare_port(data, "y ~ x + z + w", candidate, anova=2)[2] == expected


def test_requested_result_that_the_port_lacks_is_no_match(data):
    result = harness.compare(data, "y ~ x", vcov="HC3", yours=LinearRegression().fit(data[["x"]], data.y))
    assert result.engine_results[-1].failures == ["not-checked"]
    assert (result.fails(), result.fails(ignore="not-checked")) == (True, False)


def test_fitted_values_are_never_sorted_into_r_order():
    table = pd.DataFrame({"x": np.resize([-1.0, 1.0], 40)})
    table["y"] = 2 * table.x + np.random.default_rng(0).normal(size=40)
    intercept, slope = smf.ols("y ~ x", table).fit().params
    assert compare_port(table, "y ~ x", {"fitted": (intercept + slope * table.x).to_numpy()})[2] == []
    assert compare_port(table, "y ~ x", {"fitted": (intercept - slope * table.x).to_numpy()})[2] != []


def test_r2_given_without_a_fit_must_follow_r_convention(data):
    fit = smf.ols("y ~ x", data).fit()
    assert f"{1 - fit.ssr / fit.uncentered_tss:.2f}" == "0.99" != f"{fit.rsquared:.2f}"
    assert compare_port(data, "y ~ x", {"r2": "0.99"})[2] != []
    assert compare_port(data, "y ~ x", {"r2": f"{fit.rsquared:.2f}"})[2] == []
    assert compare_port(data, "y ~ x", {"aic": fit.aic})[2] == []


def test_p_value_that_underflows_is_named_and_passes(data):
    fit = smf.ols("y ~ x + z + C(clinic)", data).fit()

    def fit_with_complement(X, y, weights):
        p_value = 1 - stats.f.cdf(fit.fvalue, fit.df_model, fit.df_resid)
        assert p_value == 0 < fit.f_pvalue
        return {"coefficients": np.linalg.lstsq(X, y)[0], "p": p_value}

    result = harness.compare(data, "y ~ x + z + factor(clinic)", engines=[fit_with_complement])
    assert (result.fails(), result.rows[-1]["differences"]) == (False, ["p-value-zero"])


def test_round_float64_values_are_not_classified_as_float32():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.integers(500, 4000, 80), "baths": rng.integers(2, 8, 80) / 2})
    table["price"] = 100 * table.area + 5000 * table.baths + rng.integers(-9000, 9000, 80)
    fit = smf.ols("price ~ area + I(area**2) + baths", table).fit()
    assert compare_port(table, "price ~ poly(area, 2) + baths", fit)[2] == []


@pytest.mark.parametrize("port_formula", ["y ~ total + z + x", "y ~ total + z + I(2 * x)"], ids=["order", "coding"])
def test_finding_names_the_column_that_r_drops(data, port_formula):
    table = data.assign(total=data.x + data.z)
    fit = smf.ols(port_formula, table).fit()
    r_row, _, codes = compare_port(table, "y ~ x + z + total", fit)
    assert [name for name, value in r_row["coefficients"].items() if value is None] == ["total"]
    details = {finding.kind: finding.details for finding in get_findings(table, "y ~ x + z + total", fit)}
    assert (codes, list(details["aliased-columns"]["columns"])) == ([], ["total"])


def test_value_of_a_refit_is_not_quoted_as_r_value(data):
    fit = smf.ols("y ~ I(2 * x)", data).fit()
    fit._results._cache["bse"] = fit.bse.to_numpy() * [1, 1.37]
    _, row, codes = compare_port(data, "y ~ x", fit)
    assert (codes, "where R's is" in row["explanation"]) == (["unexplained"], False)


def test_direction_that_r_drops_fails_if_it_changes_the_predictions():
    table = pd.DataFrame({"year": np.arange(1990.0, 2030)})
    table["y"] = ((table.year - 2010) / 10) ** 4 + np.random.default_rng(0).normal(size=40)
    fit = smf.ols("y ~ t + I(t**2) + I(t**3) + I(t**4)", table.assign(t=table.year - 2010)).fit()
    r_row, _, codes = compare_port(table, "y ~ year + I(year^2) + I(year^3) + I(year^4)", fit)
    assert r_row["deviance"] > 1.5 * fit.ssr
    assert codes != []
