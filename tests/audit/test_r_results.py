"""Recognising the results of an R script. Expected numbers come from the same expressions in plain R."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.audit.capture_r import build_analysis
from harness.audit.r_process import start_script
from harness.rbridge.install import DEFAULT_R, ensure_packages, ensure_r

SETUP = """library(sandwich); library(lmtest); library(car); library(broom)
d <- transform(mtcars, g = factor(cyl)); d$hp[3] <- NA
a <- lm(mpg ~ hp, d); b <- lm(mpg ~ hp + wt, d); full <- lm(mpg ~ hp + wt + g, d)
g0 <- glm(carb ~ hp, poisson, d); g1 <- glm(carb ~ hp + wt, poisson, d); v <- aov(mpg ~ g + wt, d)
s <- lm(mpg ~ g * wt, d, contrasts = list(g = "contr.sum")); robust <- MASS::rlm(mpg ~ wt, d)
edit <- function(value, name) { value[[name]][1] <- 7; value }
"""

# An expression; its last record's kind, a statistic and some settings; and that statistic as a function of its value x.
RECOGNISED = [
    ("b", "coefficients", "coefficients", {}, "coef(x)"),
    ("g1", "coefficients", "aic", {}, "AIC(x)"),
    ("v", "anova", "sum_sq", {"type": "1"}, "anova(x)[[2]]"),
    ("coef(b)", "coefficients", "coefficients", {}, "x"),
    ("b$coefficients", "coefficients", "coefficients", {}, "x"),
    ("summary(b)", "coefficients", "p", {"distribution": "t"}, "glance(b)$p.value"),
    ("edit(summary(b), 'r.squared')", "coefficients", "r2", {}, "7"),
    ("summary(g1)", "coefficients", "p_values", {"distribution": "normal"}, "coef(x)[, 4]"),
    ("coef(summary(b))", "coefficients", "std_errors", {"covariance": "classical"}, "x[, 2]"),
    ("summary(v)", "anova", "f", {"test": "F"}, "x[[1]][[4]]"),
    ("tidy(b, conf.int = TRUE, conf.level = 0.9)", "coefficients", "conf_low", {"level": "0.9"}, "x$conf.low"),
    ("tidy(g1)", "coefficients", "t_values", {}, "x$statistic"),
    ("tidy(v)", "anova", "p", {}, "x$p.value"),
    ("glance(b)", "coefficients", "bic", {}, "BIC(b)"),
    ("glance(g1)", "coefficients", "df_model", {}, "2"),
    ("vcov(g1)", "covariance", "vcov.1", {"covariance": "classical"}, "x[, 2]"),
    ("vcovHC(b)", "covariance", "std_errors", {"covariance": "HC3"}, "sqrt(diag(x))"),
    ("sandwich(b)", "covariance", "vcov.0", {"covariance": "HC0"}, "x[, 1]"),
    ("hccm(b, type = 'hc1')", "covariance", "vcov.0", {"covariance": "HC1"}, "x[, 1]"),
    ("NeweyWest(b, lag = 2)", "covariance", "vcov.0", {"lag": "2", "prewhitened": "true"}, "x[, 1]"),
    ("kernHAC(b, prewhite = FALSE)", "covariance", "vcov.0", {"covariance": "hac", "prewhitened": "false"}, "x[, 1]"),
    ("vcovCL(b, ~gear, type = 'HC0')", "covariance", "vcov.0", {"adjustment": "type = HC0"}, "x[, 1]"),
    ("coeftest(b, vcovHC(b, 'HC1'))", "coefficients", "std_errors", {"covariance": "HC1"}, "x[, 2]"),
    ("coeftest(g1, vcovHC, type = 'HC2')", "coefficients", "p_values", {"covariance": "HC2"}, "x[, 4]"),
    ("coeftest(b, vcovCL, cluster = ~gear + am)", "coefficients", "t_values", {"covariance": "cluster"}, "x[, 3]"),
    ("coeftest(b, function(m) 2 * vcovHC(m))", "coefficients", "std_errors", {"covariance": "unknown"}, "x[, 2]"),
    ("coefci(b, vcov. = vcovHC)", "interval", "conf_low", {"covariance": "HC3"}, "x[, 1]"),
    ("confint(b, level = 0.9)", "interval", "conf_high", {"level": "0.9", "method": "wald"}, "x[, 2]"),
    ("confint(g1)", "interval", "conf_low", {"method": "profile"}, "x[, 1]"),
    ("confint.default(g1)", "interval", "conf_low", {"method": "wald"}, "x[, 1]"),
    ("predict(g1, d[1:2, ])", "prediction", "fit", {"scale": "link"}, "x"),
    ("predict(g1, type = 'resp', se.fit = TRUE)", "prediction", "std_errors", {"scale": "response"}, "x$se.fit"),
    ("predict(b, d, interval = 'pred')", "prediction", "pred_low", {"level": "0.95"}, "x[, 2]"),
    ("predict(b, d, interval = 'conf', se.fit = TRUE)", "prediction", "conf_high", {}, "x$fit[, 3]"),
    ("anova(full)", "anova", "sum_sq", {"type": "1", "test": "F"}, "x[[2]]"),
    ("anova(g1, test = 'Chisq')", "anova", "p", {"test": "LR"}, "x[[5]]"),
    ("drop1(g1, test = 'LRT')", "anova", "chisq", {"type": "drop1"}, "x$LRT"),
    ("Anova(full)", "anova", "f", {"type": "2"}, "x[[3]]"),
    ("Anova(v)", "anova", "f", {"type": "2"}, "x[[3]]"),
    ("Anova(g1)", "anova", "chisq", {"test": "LR"}, "x[[1]]"),
    ("Anova(s, type = 3)", "anova", "p", {"type": "3", "contrasts": "sum"}, "x[[4]]"),
    ("Anova(full, vcov. = vcovHC(full))", "anova", "f", {"covariance": "HC3"}, "x$F"),
    ("Anova(full, white.adjust = 'hc1')", "anova", "f", {"covariance": "HC1"}, "x$F"),
    ("anova(a, b, full)", "test", "statistic", {"test": "nested-f"}, "x$F[3]"),
    ("anova(b, a)", "test", "sum_sq", {"test": "nested-f"}, "deviance(a) - deviance(b)"),
    ("anova(g0, g1, test = 'Chisq')", "test", "statistic", {"test": "nested-lr"}, "x$Deviance[2]"),
    ("lrtest(g1, g0)", "test", "df", {"test": "nested-lr"}, "1"),
    ("waldtest(a, b, vcov = vcovHC)", "test", "statistic", {"test": "nested-f", "covariance": "HC3"}, "x$F[2]"),
    ("linearHypothesis(b, 'hp = wt')", "test", "rss", {"covariance": "classical"}, "deviance(b)"),
    ("linearHypothesis(b, 'wt', vcov. = vcovHC)", "test", "p", {"covariance": "HC3"}, "x[2, 4]"),
    ("linearHypothesis(g1, 'wt')", "test", "statistic", {"test": "wald-chisq"}, "x$Chisq[2]"),
    ("t.test(mpg ~ am, d)", "test", "estimate2", {"test": "welch-t", "alternative": "two-sided"}, "x$estimate[2]"),
    ("t.test(mpg ~ am, d, var.equal = TRUE)", "test", "df", {"test": "pooled-t"}, "30"),
    ("edit(t.test(d$mpg, mu = 3), 'p.value')", "test", "p", {"null_value": "3"}, "7"),
    ("cor.test(d$mpg, d$wt)", "test", "estimate", {"test": "pearson"}, "cor(d$mpg, d$wt)"),
    ("chisq.test(d$am, d$vs)", "test", "p", {"correction": "true"}, "x$p.value"),
    ("prop.test(c(3, 9), c(20, 20), correct = FALSE)", "test", "conf_low", {"correction": "false"}, "x$conf.int[1]"),
    ("binom.test(3, 20)", "test", "number of trials", {"test": "binomial"}, "20"),
    ("oneway.test(mpg ~ g, d)", "test", "df2", {"test": "welch-anova"}, "x$parameter[2]"),
    ("fligner.test(mpg ~ g, d)", "test", "statistic", {}, "x$statistic"),
    ("bgtest(b)", "test", "p", {"test": "breusch-godfrey"}, "x$p.value"),
    ("bptest(b)", "test", "statistic", {"test": "breusch-pagan"}, "x$statistic"),
]
UNRECOGNISED = [
    "round(coef(b), 2)",
    "exp(confint(g1))",
    "coef(summary(b))[, 1:2]",
    "unname(coef(b))",
    "edit(b, 'coefficients')",
    "edit(summary(b), 'coefficients')",
    "edit(anova(b), 'Df')",
    "summary(b, correlation = TRUE)",
    "tidy(g1, exponentiate = TRUE)",
    "vcovHC(b, sandwich = FALSE)",
    "predict(b, type = 'terms')",
    "robust",
    "coeftest(robust)",
    "d",
]
EXPRESSIONS = [case[0] for case in RECOGNISED] + UNRECOGNISED


def capture_results(path, code):
    path.write_text(code)
    run = start_script(path).wait_for_result()
    assert run.failure is None
    assert [call for call in run.unchecked if call.cause == "failed"] == []
    return build_analysis(path, run)


def run_plain_r(path, code):
    libraries = ensure_packages(DEFAULT_R, ["sandwich", "lmtest", "car", "broom", "MASS"]).libraries
    path.write_text(code)
    command = [ensure_r(DEFAULT_R) / "bin" / "Rscript", path]
    environment = os.environ | {"R_LIBS": ":".join(map(str, libraries))}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout


def select_results(analysis, expression, *, is_reported):
    line = SETUP.count("\n") + 1 + EXPRESSIONS.index(expression)
    return [result for result in analysis.results if (result.location.line, result.is_reported) == (line, is_reported)]


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    statements = "".join(f"x <- {expression}; print(x)\n" for expression in EXPRESSIONS)
    return capture_results(tmp_path_factory.mktemp("results") / "a.R", SETUP + statements)


@pytest.fixture(scope="module")
def expected_values(tmp_path_factory):
    statements = "".join(f"x <- {case[0]}; cat(sprintf('%.17g', {case[4]}), '\\n')\n" for case in RECOGNISED)
    output = run_plain_r(tmp_path_factory.mktemp("expected") / "a.R", SETUP + statements)
    return [np.array(line.replace("NA", "nan").split(), float) for line in output.splitlines()]


@pytest.mark.parametrize("index", range(len(RECOGNISED)), ids=[case[0] for case in RECOGNISED])
def test_printed_result_is_recognised(analysis, expected_values, index):
    expression, kind, statistic, settings, _ = RECOGNISED[index]
    result = select_results(analysis, expression, is_reported=True)[-1]
    assert result.kind == kind
    assert settings.items() <= result.settings.items()
    np.testing.assert_allclose({**result.columns, **result.scalars}[statistic], expected_values[index], rtol=1e-12)


@pytest.mark.parametrize("expression", UNRECOGNISED)
def test_changed_or_unknown_value_is_not_recognised(analysis, expression):
    assert select_results(analysis, expression, is_reported=True) == []


def test_comparison_identifies_its_models(analysis):
    results = select_results(analysis, "anova(a, b, full)", is_reported=True)
    assert [[len(values) for values in result.model_coefficients] for result in results] == [[2, 3], [3, 5]]
    assert [(result.scalars["df"], result.scalars["df2"]) for result in results] == [(1, 26), (2, 26)]


def test_only_the_scripts_own_calls_are_computed_results(analysis):
    results = select_results(analysis, "coeftest(g1, vcovHC, type = 'HC2')", is_reported=False)
    assert [result.function for result in results] == ["coeftest"]
    results = select_results(analysis, "exp(confint(g1))", is_reported=False)
    assert [result.function for result in results] == ["confint"]


def test_multiway_clusters_partition_the_models_rows(tmp_path):
    code = """d <- data.frame(y = c(1, NA, 4, 2, 8, 3, 9), x = 1:7, a = c(5, 5, 7, 7, 5, 2, 2))
    d$b <- c(1, 2, 1, 2, 2, 1, 2)
    fit <- lm(y ~ x, d)
    errors <- diag(sandwich::vcovCL(fit, cluster = ~a + b))
    """
    (result,) = capture_results(tmp_path / "a.R", code).results
    assert (result.function, result.location.line, result.is_reported) == ("vcovCL", 4, False)
    assert [list(cluster) for cluster in result.clusters] == [[0, 1, 1, 0, 2, 2], [0, 0, 1, 1, 0, 1]]


def test_loops_are_bounded_and_arguments_are_evaluated_as_in_plain_r(tmp_path):
    code = f"""set.seed(1); fit <- lm(mpg ~ wt, mtcars)
    for (i in 1:300) p <- t.test(rnorm(5), mu = runif(1))$p.value
    p <- predict(fit, data.frame(wt = rnorm(3)), level = stop("unused"))
    v <- sandwich::vcovCL(fit, cluster = sample(4, 32, TRUE))
    for (i in 1:300) print(confint(fit))
    writeLines(format(runif(1), digits = 15), "{tmp_path}/draw")
    """
    results = capture_results(tmp_path / "a.R", code).results
    captured_draw = Path(tmp_path, "draw").read_text()
    run_plain_r(tmp_path / "a.R", code)
    assert captured_draw == Path(tmp_path, "draw").read_text()
    assert sum(result.function == "t.test" for result in results) == 20
    assert sum(result.is_reported for result in results) == 200


def test_result_is_random_only_if_it_depends_on_random_numbers(tmp_path):
    code = "draws <- rnorm(9)\nresult <- t.test(draws)\nresult\nt.test(mtcars$mpg)\n"
    results = capture_results(tmp_path / "a.R", code).results
    assert [(result.location.line, result.is_random) for result in results if result.is_reported] == [
        (3, True),
        (4, False),
    ]
