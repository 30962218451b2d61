"""Pairing R's models with a port's fits. R fits all the models once, and each test selects some of them."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from harness.adapters.statsmodels import extract_fit
from harness.audit.capture_r import build_analysis
from harness.audit.model_matching import ModelMatcher
from harness.audit.r_process import start_script
from harness.engines.deserialize import deserialize_fit

GENERATOR = np.random.default_rng(0)
TABLE = pd.DataFrame(GENERATOR.uniform(1, 9, (120, 10)).round(6), columns=[*"yvxzabcde", "w"])
TABLE["g"], TABLE["k"] = GENERATOR.choice(list("pqr"), 120), GENERATOR.integers(1, 9, 120)
TABLE["likert"] = GENERATOR.integers(1, 6, 120)
TABLE["event"] = (TABLE.y > 5).astype(int)
TABLE["other_event"] = (TABLE.v > 5).astype(int)
SIMILAR_FORMULAS = [
    f"y ~ {' + '.join(terms)}" for size in (2, 3, 4) for terms in itertools.combinations("xzabcde", size)
]
CALLS = [
    *("y ~ x", "y ~ x + z", "y ~ x + g", "y ~ x + g, weights = w", "y ~ factor(k)", "log(y) ~ x", "y ~ 1"),
    *("y ~ x, subset = g == 'p'", "y ~ x, subset = g == 'q'", "y ~ poly(x, 2)", "y ~ x + I(x^2)", "likert ~ g"),
    *("y ~ x + offset(z)", *SIMILAR_FORMULAS),
]
SCRIPT_LINES = {call: f"lm({call}, data = d)" for call in CALLS} | {
    "reordered": "lm(y ~ g + x, data = d)",
    "updated": "update(lm(y ~ x, data = d), . ~ . + g)",
    "logistic": "glm(event ~ g + x + z + a, binomial, d)",
    "poisson": "glm(k ~ g + x + z + a, poisson, d)",
    "linear": "lm(k ~ g + x + z + a, data = d)",
    "log-linear": "lm(log(y) ~ g + x + z + a, data = d)",
}


@pytest.fixture(scope="module")
def r_models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pairing")
    TABLE.to_csv(directory / "d.csv", index=False)
    script = directory / "a.R"
    script.write_text("\n".join([f"d <- read.csv('{directory}/d.csv')", *SCRIPT_LINES.values()]))
    models_by_line = {
        model.location.line: model for model in build_analysis(script, start_script(script).wait_for_result()).models
    }
    return {key: models_by_line[line] for line, key in enumerate(SCRIPT_LINES, start=2)}


def fit_port(formula, data=TABLE, weights=1.0, **options):
    data = data.sample(frac=1, random_state=1)
    extracted_fit = extract_fit(smf.wls(formula, data, weights=data[weights] if weights == "w" else 1).fit(**options))
    return deserialize_fit(extracted_fit, np.arange(len(data)))


@pytest.mark.parametrize(
    ("call", "fit", "expected_code"),
    [
        ("y ~ x", fit_port("y ~ 0 + x"), "no-intercept"),
        ("y ~ x", fit_port("y ~ np.log(x)"), "different-columns"),
        ("y ~ x + z", fit_port("y ~ x"), "different-columns"),
        ("y ~ x + z", fit_port("y ~ x + a"), "different-columns"),
        ("y ~ x", fit_port("y ~ x + C(k)"), "different-columns"),
        ("y ~ factor(k)", fit_port("y ~ k"), "factor-as-number"),
        ("log(y) ~ x", fit_port("y ~ x"), "different-response"),
        ("y ~ x", fit_port("y ~ x", TABLE.assign(y=TABLE.y.round(1))), "different-response"),
        ("y ~ x + g, weights = w", fit_port("y ~ x + g"), "different-weights"),
        ("y ~ x, subset = g == 'p'", fit_port("y ~ x"), "different-rows"),
        ("y ~ x + offset(z)", fit_port("y ~ x"), "ignored-offset"),
        ("likert ~ g", fit_port("likert ~ g", TABLE[5:]), "different-rows"),
    ],
    ids=[
        "intercept",
        "log-term",
        "missing-term",
        "other-term",
        "extra-factor",
        "factor",
        "log-response",
        "rounded-response",
        "weights",
        "subset",
        "offset",
        "tied-response",
    ],
)
def test_incorrect_port_is_paired_and_its_error_identified(r_models, call, fit, expected_code):
    matcher = ModelMatcher([r_models[call]], [fit_port("v ~ a"), fit])
    assert matcher.fit_indices == {0: 1}
    assert expected_code in matcher.compare_pair((0, 1)).differences


@pytest.mark.parametrize(
    ("call", "fit"),
    [
        ("y ~ x", fit_port("v ~ x")),
        ("y ~ x", fit_port("y ~ z")),
        ("y ~ x", fit_port("x ~ y")),
        ("y ~ x", fit_port("y ~ 1")),
        ("y ~ 1", fit_port("y ~ x")),
        ("y ~ 1", fit_port("v ~ 1")),
        ("y ~ x", fit_port("y ~ x + a + b + c + d + e")),
        ("y ~ x", fit_port("y ~ x", TABLE.assign(y=TABLE.v, x=TABLE.a))),
        ("y ~ x, subset = g == 'p'", fit_port("y ~ x", TABLE[TABLE.g == "q"])),
        ("likert ~ g", fit_port("likert ~ x")),
        ("likert ~ g", fit_port("k ~ g")),
        ("log(y) ~ x", fit_port("y ~ z")),
        ("log(y) ~ x", fit_port("v ~ x + z")),
        ("y ~ 1", fit_port("v ~ x")),
        ("logistic", fit_port("other_event ~ g + x + z")),
        ("logistic", fit_port("v ~ g + x + z + a")),
        ("logistic", fit_port("I(1 - event) ~ b + c")),
    ],
    ids=[
        "response",
        "predictor",
        "inverted",
        "null-port",
        "null-reference",
        "null-both",
        "mostly-extra-terms",
        "same-names",
        "disjoint-rows",
        "discrete-predictor",
        "discrete-response",
        "log-other-predictor",
        "log-other-response",
        "null-other-response",
        "other-event",
        "continuous-response",
        "reversed-event",
    ],
)
def test_unrelated_fit_is_not_paired(r_models, call, fit):
    assert ModelMatcher([r_models[call]], [fit]).fit_indices == {}


def test_pairing_of_correct_ports_is_independent_of_order(r_models):
    correct_fits = {"y ~ x + g": fit_port("y ~ x + g"), "y ~ x + offset(z)": fit_port("I(y - z) ~ x")}
    correct_fits["y ~ x + I(x^2)"] = fit_port("y ~ x + I(x**2)")
    calls = [*correct_fits, "y ~ x + g, weights = w", "y ~ poly(x, 2)"]
    fits = [*correct_fits.values(), fit_port("y ~ x + g", cov_type="HC1"), fit_port("y ~ 0 + x")]
    for seed in range(6):
        for items in (calls, fits):
            random.Random(seed).shuffle(items)
        matcher = ModelMatcher([r_models[call] for call in calls], fits)
        assert all(fits[matcher.fit_indices[calls.index(call)]] is fit for call, fit in correct_fits.items())


def test_incorrect_ports_are_paired_by_row_subset(r_models):
    models = [r_models[call] for call in ("y ~ x", "y ~ x, subset = g == 'p'", "y ~ x, subset = g == 'q'")]
    fits = [fit_port("y ~ x", rows[1:]) for rows in (TABLE[TABLE.g == "q"], TABLE, TABLE[TABLE.g == "p"])]
    assert ModelMatcher(models, fits).fit_indices == {0: 1, 1: 2, 2: 0}


@pytest.mark.parametrize("formula_suffix", ["", " - 1"], ids=["correct", "no-intercept"])
def test_similar_models_are_paired_one_to_one(r_models, formula_suffix):
    matcher = ModelMatcher(
        [r_models[call] for call in SIMILAR_FORMULAS],
        [fit_port(formula + formula_suffix) for formula in reversed(SIMILAR_FORMULAS)],
    )
    assert matcher.fit_indices == {i: len(SIMILAR_FORMULAS) - 1 - i for i in range(len(SIMILAR_FORMULAS))}
    assert {matcher.compare_pair(pair).is_match for pair in matcher.fit_indices.items()} == {not formula_suffix}


REFITS = ["y ~ x + g", "y ~ x + g", "reordered", "updated"]


@pytest.mark.parametrize(
    ("formula", "expected_failures"),
    [("y ~ x + g", []), ("y ~ x", ["different-columns"])],
    ids=["correct", "incorrect"],
)
def test_one_fit_is_paired_with_every_identical_refit(r_models, formula, expected_failures):
    matcher = ModelMatcher([r_models[key] for key in REFITS], [fit_port(formula)])
    assert matcher.fit_indices == dict.fromkeys(range(len(REFITS)), 0)
    assert [matcher.compare_pair(pair).failures for pair in matcher.fit_indices.items()] == [expected_failures] * len(
        REFITS
    )


@pytest.mark.parametrize(
    ("key", "other_key", "formula"),
    [
        ("y ~ x + g", "y ~ x + g, weights = w", "y ~ x + g"),
        ("y ~ x", "y ~ x + z", "y ~ x"),
        ("y ~ x", "log(y) ~ x", "y ~ x"),
        ("y ~ x", "y ~ x + offset(z)", "y ~ x"),
        ("y ~ x", "y ~ x, subset = g == 'p'", "y ~ x"),
        ("linear", "poisson", "k ~ g + x + z + a"),
    ],
    ids=["weights", "terms", "response", "offset", "rows", "family"],
)
def test_a_fit_is_not_shared_with_a_different_model(r_models, key, other_key, formula):
    assert ModelMatcher([r_models[other_key], r_models[key]], [fit_port(formula)]).fit_indices == {1: 0}


@pytest.mark.parametrize("step", [1, -1], ids=["correct-first", "incorrect-first"])
def test_an_incorrect_second_port_of_a_refit_is_reported(r_models, step):
    matcher = ModelMatcher(
        [r_models[key] for key in REFITS], [fit_port("y ~ x + g"), fit_port("y ~ x + g", TABLE[5:])][::step]
    )
    failures = sorted(matcher.compare_pair(pair).failures for pair in matcher.fit_indices.items())
    assert failures == [[], [], [], ["different-rows"]]


def test_a_refit_does_not_take_the_incorrect_port_of_another_model(r_models):
    models = [r_models[key] for key in ("y ~ x", "y ~ x", "y ~ x + z")]
    assert ModelMatcher(models, [fit_port("y ~ x"), fit_port("y ~ x + a")]).fit_indices == {0: 0, 1: 0, 2: 1}


# For each model of R's: the correct response and family, and then an incorrect response and family.
SPECIFICATIONS = {
    "logistic": ("event", sm.families.Binomial(), "I(1 - event)", sm.families.Gaussian()),
    "poisson": ("k", sm.families.Poisson(), "I(k + 1)", sm.families.Gaussian()),
    "log-linear": ("np.log(y)", sm.families.Gaussian(), "y", sm.families.Gaussian(sm.families.links.Log())),
}
ERROR_CODES = ["different-response", "different-columns", "different-rows", "different-weights", "different-family"]


@pytest.mark.parametrize("key", SPECIFICATIONS)
@pytest.mark.parametrize("codes", list(itertools.combinations(ERROR_CODES, 2)), ids="+".join)
def test_a_fit_with_two_errors_is_paired(r_models, key, codes):
    response, family, incorrect_response, incorrect_family = SPECIFICATIONS[key]
    data = TABLE[10 if "different-rows" in codes else 0 :].sample(frac=1, random_state=1)
    terms = "x + z + a" if "different-columns" in codes else "g + x + z + a"
    model = smf.glm(
        f"{incorrect_response if 'different-response' in codes else response} ~ {terms}",
        data,
        family=incorrect_family if "different-family" in codes else family,
        var_weights=data.w if "different-weights" in codes else None,
    )
    matcher = ModelMatcher(
        [r_models[key]], [fit_port("v ~ a"), deserialize_fit(extract_fit(model.fit()), np.arange(len(data)))]
    )
    assert matcher.fit_indices == {0: 1}
    assert set(matcher.compare_pair((0, 1)).failures) == set(codes)


def test_a_linear_fit_of_a_response_that_r_dichotomises_is_paired(r_models):
    matcher = ModelMatcher([r_models["logistic"]], [fit_port("y ~ g + x + z + a")])
    assert matcher.fit_indices == {0: 0}
    assert set(matcher.compare_pair((0, 0)).failures) == {"different-response", "different-family"}


@pytest.mark.parametrize(
    ("second_model", "ignored_codes", "expected_status"),
    [
        ("", ["different-rows"], 1),
        ("", ["different-rows", "different-columns"], 0),
        ("lm(v ~ a, d)", ["different-rows", "different-columns"], 1),
    ],
    ids=["one-code-of-two", "both-codes", "unported-model"],
)
def test_ignored_codes_do_not_fail_an_audit(cli, write, second_model, ignored_codes, expected_status):
    data_path = write("d.csv", TABLE.to_csv(index=False))
    analysis_path = write("a.R", f"d <- read.csv('{data_path}')\nlm(y ~ x + z, d)\n{second_model}\n")
    imports = "import pandas as pd\nimport statsmodels.formula.api as smf\n"
    port_path = write("p.py", f"{imports}smf.ols('y ~ x', pd.read_csv('{data_path}')[5:]).fit()\n")
    options = [f"--ignore={code}" for code in ignored_codes]
    run = cli("audit", analysis_path, port_path, "--format", "json", *options)
    assert (run.status, run.json()["all_match"]) == (expected_status, False)
