"""A script is generated for one table, and then used on others. Expected values come from a plain Rscript."""

import pickle
import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.generated_scripts import get_printed_r2, get_ruff_errors
from support.r_functions import run_rscript

from harness.rbridge.install import DEFAULT_R, ensure_packages


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(1, 10, row_count).round(2), "z": rng.normal(size=row_count).round(2)})
    data = data.assign(
        g=rng.choice([*"bcd"], row_count), h=rng.choice([*"uv"], row_count), k=rng.choice([4, 6, 8], row_count)
    )
    data = data.assign(
        w=rng.integers(1, 4, row_count), firm=rng.integers(12, size=row_count), n=rng.integers(5, 20, row_count)
    )
    data["y"] = (8 + data["x"] + data["z"] + 2 * (data["g"] == "c") + rng.normal(size=row_count)).round(3)
    data["hits"] = rng.binomial(data["n"], 0.2 + data["x"] / 25)
    data["won"] = np.where(rng.random(row_count) < 0.2 + data["x"] / 20, "yes", "no")
    return data


@pytest.fixture
def port_model(cli, tmp_path):
    """A function that ports a model of `make_table(60, 0)`. The module's `refit` overwrites the file and fits it."""
    path = tmp_path / "data.csv"

    def generate_module(formula, *options):
        make_table(60, 0).to_csv(path, index=False)
        run = cli("port", path, "-f", formula, *options, "-o", tmp_path / "model.py")
        assert run.status == 0, run.err
        assert not get_ruff_errors(tmp_path / "model.py")
        module = SimpleNamespace(**runpy.run_path(str(tmp_path / "model.py")), stderr=run.err)

        def refit(data):
            data.to_csv(path, index=False)
            return module.fit(module.load())

        module.refit = refit
        return module

    return generate_module


@pytest.fixture
def evaluate_in_r(tmp_path):
    """A function that returns the numbers that R `code` gives, where `d` is the current file and `new` is passed."""

    def evaluate(code, new=None):
        (make_table(1, 0) if new is None else new).to_csv(tmp_path / "new.csv", index=False)
        read_code = "".join(
            f"{name} <- read.csv({str(tmp_path / file)!r}, na.strings = ''); "
            for name, file in (("d", "data.csv"), ("new", "new.csv"))
        )
        setup_code = "library(splines); invisible(icuSetCollate(locale = 'en_US')); "
        printed = run_rscript(f"{setup_code}{read_code}cat(sprintf('%.17g', suppressWarnings({{{code}}})))")
        return pytest.approx([float(token.replace("NA", "nan")) for token in printed.split()], rel=1e-8, nan_ok=True)

    return evaluate


def get_statistics(result):
    return [*result.params, *result.bse, result.df_resid]


def format_statistics_code(call):
    return f"m <- {call}; c(coef(summary(m))[, 1:2], m$df.residual)"


@pytest.mark.parametrize(
    "terms",
    [
        pytest.param("poly(x, 2) + g", id="poly"),
        pytest.param("log(x)", id="log"),
        pytest.param("x + factor(k)", id="numeric-factor"),
        pytest.param("ns(x, 3):h + scale(z) + offset(z)", id="ns-scale-offset"),
        pytest.param("bs(x, 5) + g:h + I(x > mean(w))", id="bs-nested-summary"),
    ],
)
def test_predictions_match_r(port_model, evaluate_in_r, terms):
    module = port_model(f"y ~ {terms}")
    new = make_table(8, 1).drop(columns="y").set_axis([*"abcdefgh"])
    new.loc["a", "x"] = 14
    new.loc["b", "x"] = np.nan
    new.loc["c", ["g", "k"]] = np.nan
    predicted = module.predict(module.fit(module.load()), new)
    assert list(predicted.index) == list(new.index)
    assert list(predicted) == evaluate_in_r(f"predict(lm(y ~ {terms}, d), new)", new)


@pytest.mark.parametrize(
    ("formula", "column", "level"),
    [pytest.param("y ~ x + g", "g", "A", id="text"), pytest.param("y ~ x + factor(k)", "k", 10, id="number")],
)
def test_new_level_is_fitted_in_r_order_and_rejected_by_predict(port_model, evaluate_in_r, formula, column, level):
    module = port_model(formula)
    data = make_table(80, 2)
    data.loc[:9, column] = level
    data.loc[10:19, "g"] = "a"
    with pytest.raises(ValueError, match=f"{column} has .*level"):
        module.predict(module.fit(module.load()), data)
    assert get_statistics(module.refit(data)) == evaluate_in_r(format_statistics_code(f"lm({formula}, d)"))


def test_undeclared_level_is_rejected(cli, write, tmp_path):
    make_table(60, 0).to_csv(tmp_path / "t.csv", index=False)
    suite = write("s.toml", '[[case]]\nname = "a"\ndata = "t.csv"\nformula = "y ~ g"\nfactors = {g = ["d", "c", "b"]}')
    module = runpy.run_path(str(write("s.py", cli("port", suite).out)))
    assert list(module["fit"](make_table(30, 1)).params.index) == ["Intercept", "g[T.c]", "g[T.b]"]
    with pytest.raises(ValueError, match="g has the new level 'e'"):
        module["fit"](make_table(30, 1).replace("d", "e"))


@pytest.mark.parametrize(
    "terms",
    [
        pytest.param("I(x > 5)", id="comparison"),
        pytest.param("ifelse(x > 5, z, 0)", id="ifelse"),
        pytest.param("I(g == 'b' | x > 5)", id="logical-or"),
        pytest.param("x + g - g", id="subtracted"),
        pytest.param("factor(k)", id="factor"),
    ],
)
def test_new_missing_values_propagate(port_model, evaluate_in_r, terms):
    module = port_model(f"y ~ {terms}")
    data = make_table(80, 2)
    data.loc[:9, "x"] = np.nan
    data.loc[5:14, ["g", "k"]] = np.nan
    assert get_statistics(module.refit(data)) == evaluate_in_r(format_statistics_code(f"lm(y ~ {terms}, d)"))


@pytest.mark.parametrize(
    "subset",
    [
        pytest.param("1:20", id="range"),
        pytest.param("-(1:5)", id="negative"),
        pytest.param("c(3, 3, 55, 1:12)", id="repeated"),
        pytest.param("c(TRUE, FALSE)", id="recycled"),
        pytest.param("z > 0", id="condition"),
    ],
)
def test_subset_matches_r_on_new_data(port_model, evaluate_in_r, subset):
    module = port_model("y ~ poly(x, 2)", f"--subset={subset}")
    data = make_table(75, 2)
    data.loc[:3, "z"] = np.nan
    assert get_statistics(module.refit(data)) == evaluate_in_r(
        format_statistics_code(f"lm(y ~ poly(x, 2), d, subset = {subset})")
    )


def test_rows_with_zero_weight_are_dropped(port_model, evaluate_in_r):
    module = port_model("y ~ x + g", "--weights", "w")
    data = make_table(80, 2)
    data.loc[(data["g"] == "c") | (data.index < 5), "w"] = 0
    assert get_statistics(module.refit(data)) == evaluate_in_r(format_statistics_code("lm(y ~ x + g, d, weights = w)"))


def test_aliased_columns_are_detected_in_new_data(port_model, evaluate_in_r):
    module = port_model("y ~ x + z + g * h")
    data = make_table(80, 2)
    data["z"] = 2 * data["x"] + 1
    data.loc[data["g"] == "c", "h"] = "u"
    assert get_statistics(module.refit(data)) == evaluate_in_r(format_statistics_code("lm(y ~ x + z + g * h, d)"))


def test_badly_scaled_columns_match_r(port_model, evaluate_in_r):
    module = port_model("y ~ x + I(x^2) + z")
    data = make_table(80, 2)
    data["x"] += 2000
    data["z"] *= 1e-12
    assert get_statistics(module.refit(data)) == evaluate_in_r(format_statistics_code("lm(y ~ x + I(x^2) + z, d)"))


@pytest.mark.parametrize(
    ("formula", "new_columns", "expected_message"),
    [
        pytest.param("y ~ x + z", {"z": lambda data: data["x"] * 2}, "aliased", id="minimal-aliased"),
        pytest.param("y ~ x + factor(k)", {"k": 4}, "one level", id="minimal-one-level"),
        pytest.param("y ~ x", {"y": np.inf}, "infs", id="minimal-infinite"),
        pytest.param("y ~ x", {"x": "twelve"}, "twelve", id="minimal-text"),
        pytest.param("y ~ x + g", {"x": "twelve"}, "twelve", id="text"),
        pytest.param("y ~ x + g", {"g": "b"}, "g has only one level", id="one-level"),
        pytest.param("y ~ log(x)", {"x": 0}, "log_x has an infinite value", id="infinite"),
        pytest.param("y ~ log(x)", {"x": np.nan}, "no rows", id="no-rows"),
        pytest.param("y ~ I(k * n)", {"k": 10**9}, "overflow", id="overflow"),
        pytest.param("y ~ factor(round(sqrt(x)))", {"x": lambda data: data["x"] - 3}, "the level NaN", id="nan-level"),
        pytest.param("y ~ poly(x, 2)", {"x": lambda data: data["x"].shift()}, "missing", id="poly-missing"),
        pytest.param("y ~ .", {"more": 1}, "a new column", id="dot-new-column"),
        pytest.param(
            "y ~ C(g, sum)",
            {"y": lambda data: data["y"].mask(data["g"] == "b")},
            "a level with no row",
            id="contrasts-empty-level",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_unsupported_data_raises_value_error(port_model, formula, new_columns, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        port_model(formula).refit(make_table(80, 2).assign(**new_columns))


def test_anova_matches_r_in_term_order(port_model, evaluate_in_r):
    module = port_model("y ~ x + g * h", "--anova", "1", "--weights", "w")
    data = make_table(80, 2)
    actual = module.anova(module.refit(data))
    assert list(actual.index) == ["x", "g", "h", "g:h", "Residuals"]
    assert list(actual.to_numpy().T.ravel()) == evaluate_in_r("unlist(anova(lm(y ~ x + g * h, d, weights = w))[-3])")


@pytest.mark.parametrize(
    ("vcov", "code"),
    [
        pytest.param("HC2", "vcovHC(m, 'HC2')", id="HC2"),
        pytest.param("cluster(firm)", "vcovCL(m, cluster = d$firm[-1])", id="cluster"),
        pytest.param("newey-west(3)", "NeweyWest(m, lag = 3, prewhite = FALSE)", id="newey-west"),
    ],
)
@pytest.mark.parametrize("family", ["", "Gamma"], ids=["lm", "glm"])
def test_robust_errors_match_sandwich(port_model, evaluate_in_r, vcov, code, family):
    family_options = ["--family", family] if family else []
    module = port_model("y ~ x + g", "--vcov", vcov, "--weights", "w", *family_options)
    data = make_table(80, 2)
    data.loc[0, "x"] = np.nan
    call = f"glm(y ~ x + g, {family}, d, weights = w)" if family else "lm(y ~ x + g, d, weights = w)"
    result = module.refit(data)
    libraries = ", ".join(repr(str(path)) for path in ensure_packages(DEFAULT_R, ["sandwich"]).libraries)
    assert list(result.bse) == evaluate_in_r(f".libPaths(c({libraries})); m <- {call}; sqrt(diag(sandwich::{code}))")
    assert "Intercept" in str(result.summary())


@pytest.mark.parametrize(
    ("formula", "family", "weights"),
    [
        pytest.param("factor(won) ~ x + g", "binomial", "w", id="logit"),
        pytest.param("I(won == 'yes') ~ 0 + x + offset(z/9)", 'binomial(link = "probit")', None, id="probit"),
        pytest.param(
            "cbind(hits, n - hits) ~ poly(x, 2) + offset(z/9)", 'binomial(link = "cloglog")', "w", id="cloglog"
        ),
        pytest.param("hits/n ~ x", "quasibinomial", "n", id="quasibinomial"),
        pytest.param("hits ~ x + h + offset(log(n))", "poisson", None, id="poisson"),
        pytest.param("hits ~ x", 'quasipoisson(link = "sqrt")', "w", id="quasipoisson"),
        pytest.param("y ~ x + z", 'Gamma(link = "log")', None, id="gamma"),
        pytest.param("y ~ x", "inverse.gaussian", "w", id="inverse-gaussian"),
        pytest.param("y ~ x + g", "gaussian", None, id="gaussian"),
    ],
)
def test_glm_matches_r(port_model, evaluate_in_r, tmp_path, formula, family, weights):
    weight_options = ["--weights", weights] if weights else []
    module = port_model(formula, "--family", family, *weight_options)
    new = make_table(5, 3)
    assert "held-out rows, and a table with new rows" in module.stderr
    result = module.refit(make_table(80, 2))
    call = f"glm({formula}, {family}, d, weights = {weights or 'NULL'})"
    actual = [
        *result.params,
        *result.bse,
        *result.pvalues,
        *module.predict(result, new),
        get_printed_r2(tmp_path / "model.py")[0][0],
    ]
    code = "c(coef(summary(m))[, -3], predict(m, new, type = 'response'), 1 - m$deviance/m$null.deviance)"
    assert actual == evaluate_in_r(f"m <- {call}; {code}", new)
    assert "Deviance" in str(result.summary())


def test_separation_raises_value_error(port_model):
    data = make_table(80, 2)
    data.loc[data["g"] == "c", "won"] = "no"
    with pytest.raises(ValueError, match="separation"):
        port_model("factor(won) ~ x + g", "--family", "binomial").refit(data)


def test_result_can_be_pickled(port_model, tmp_path, monkeypatch):
    port_model("y ~ ns(x, 3) + g")
    monkeypatch.syspath_prepend(tmp_path)
    import model

    result = model.fit(model.load())
    restored = pickle.loads(pickle.dumps(result))
    assert list(model.predict(restored, make_table(5, 1))) == list(model.predict(result, make_table(5, 1)))
