"""Each statement of one R script is audited against a right port, and against a port with a mistake in each."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.audit.capture_python import PortScript
from harness.audit.capture_r import build_analysis
from harness.audit.r_process import start_script
from harness.audit.runner import run_audit

R_PRELUDE = 'd <- read.csv("d.csv"); new <- data.frame(x = c(-1, 2))\n'
PYTHON_PRELUDE = """import numpy as np, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
from scipy import stats
from sklearn.metrics import r2_score
d = pd.read_csv("d.csv"); new = pd.DataFrame({"x": [-1, 2]}); a, b = d[d.g == "a"], d[d.g == "b"]
"""
# For each case: R's statement, the port with a placeholder, its right and its wrong text, and any expected code.
CASES = {
    "robust-errors": (
        "summary(lm(y1 ~ x, d))",
        "print(smf.ols('y1 ~ x', d).fit({}).summary())",
        ("", "cov_type='HC3'", "robust-covariance"),
    ),
    "other-object-printed": (
        "summary(lm(y2 ~ x + z, d))",
        "fit = smf.ols('y2 ~ x + z', d).fit(); print({}.summary())",
        ("fit", "fit.get_robustcov_results('HC0')", "robust-covariance"),
    ),
    "reference-level": (
        "coef(lm(y3 ~ g, d))",
        "smf.ols('y3 ~ C(g{})', d).fit()",
        ("", ', Treatment("b")', "different-coding"),
    ),
    "other-numbers-printed": (
        "coef(lm(y4 ~ z, d))",
        "print(smf.ols('y4 ~ z', d).fit().params{})",
        ("", " * 2", "different-output"),
    ),
    "other-numbers-beside-negligible-difference": (
        "coef(glm(event ~ z + w, binomial, d))",
        "from sklearn.linear_model import LogisticRegression; X = d[['z', 'w']]; "
        "m = LogisticRegression(C=300).fit(X, d.event); "
        "print(pd.Series({}(np.r_[m.intercept_, m.coef_[0]]), ['Intercept', *X]))",
        ("", "np.exp", "different-output"),
    ),
    "clusters": (
        "sqrt(diag(sandwich::vcovCL(lm(y5 ~ x, d), cluster = ~site)))",
        "print(smf.ols('y5 ~ x', d).fit(cov_type='cluster', cov_kwds=dict(groups={})).bse)",
        ("d.site", "d.index // 10", "different-clusters"),
    ),
    "two-way-clusters": (
        "sqrt(diag(sandwich::vcovCL(lm(y5 ~ x + w, d), cluster = list(d$site, 0:79 %/% 10))))",
        "groups = np.c_[d.site, d.index // {}]; "
        "print(smf.ols('y5 ~ x + w', d).fit(cov_type='cluster', cov_kwds=dict(groups=groups)).bse)",
        ("10", "16", None),
    ),
    "sigma-by-hand": (
        "summary(lm(y6 ~ z + w, d))",
        "m = smf.ols('y6 ~ z + w', d).fit(); print('Residual standard error:', m.resid.std(ddof={}))",
        ("3", "1", "different-output"),
    ),
    "interval-level": (
        "confint(lm(y6 ~ w, d), level = 0.9)",
        "print(smf.ols('y6 ~ w', d).fit().conf_int({}))",
        ("0.1", "", "different-interval"),
    ),
    "prediction-scale": (
        "predict(glm(event ~ x, binomial, d), new)",
        "print(smf.logit('event ~ x', d).fit(disp=0).predict(new{}))",
        (", which='linear'", "", "prediction-scale"),
    ),
    "anova-type": (
        "anova(lm(y7 ~ g + x, d))",
        "print(sm.stats.anova_lm(smf.ols('y7 ~ g + x', d).fit(), typ={}))",
        ("1", "2", "anova-type"),
    ),
    "welch-test": (
        "t.test(y1 ~ g, d)",
        "print(stats.ttest_ind(a.y1, b.y1, equal_var={}))",
        ("False", "True", "different-test"),
    ),
    "group-means-of-test": (
        "t.test(y2 ~ g, d, var.equal = TRUE)",
        "print(stats.ttest_ind(a.y2, b.y2)); print('mean of {0[0]}', a.y2.mean(), 'mean of {0[1]}', b.y2.mean())",
        ("ab", "ba", "wrong-label"),
    ),
    "other-test-with-tiny-p-value": (
        "t.test(d$y8, mu = -20)",
        "print('p-value', {}.pvalue)",
        ("stats.ttest_1samp(d.y8, -20)", "stats.pearsonr(d.x, d.x + d.z / 9)", None),
    ),
    "swapped-metric": (
        "cat('explained', summary(lm(y8 ~ x, d))$r.squared, '\\n')",
        "p = smf.ols('y8 ~ x', d).fit().fittedvalues; print('explained', r2_score({}))",
        ("d.y8, p", "p, d.y8", "swapped-arguments"),
    ),
    "written-table": (
        "write.csv(data.frame(site = d$site, s = d$x / sd(d$x)), 'out.csv')",
        "d.assign(s=d.x / d.x.std({}))[['s', 'site']].to_csv('out.csv', index=False)",
        ("", "ddof=0", "different-output"),
    ),
    "rows-of-written-table": (
        "write.csv(d[d$site > 0, c('site', 'w')], 'rows.csv', row.names = FALSE)",
        "d.loc[d.site {} 0, ['site', 'w']].to_csv('rows.csv', index=False)",
        (">", ">=", "different-output"),
    ),
    "table-without-header": (
        "write.table(cbind(d$y4, d$y7), 'bare.csv', sep = ',', row.names = FALSE, col.names = FALSE)",
        "d[['y4', '{}']].to_csv('bare.csv', index=False, header=False)",
        ("y7", "y8", "different-output"),
    ),
    "table-rounded-to-one-digit": (
        "write.csv(data.frame(q = plogis(d$y1)), 'q.csv', row.names = FALSE)",
        "pd.DataFrame(dict(q=1 / (1 + np.exp(-d.y1)))).round({}).to_csv('q.csv', index=False)",
        ("4", "1", "different-output"),
    ),
    "largest-rows": (
        "head(d[order(-d$z), c('z', 'y3')], 3)",
        "print(d.sort_values('z', ascending={})[['z', 'y3']].head(3))",
        ("False", "True", "different-output"),
    ),
}


@pytest.fixture(scope="module")
def checks_by_port(tmp_path_factory):
    """Return, for the right and the wrong port, the check of each case's result or output."""
    rng = np.random.default_rng(5)
    table = pd.DataFrame({name: rng.normal(size=80) for name in "xzw"})
    table = table.assign(g=np.where(table.x + rng.normal(size=80) > 0.6, "b", "a"), site=np.arange(80) % 8)
    for index in range(1, 9):
        table[f"y{index}"] = index + table.x + rng.normal(size=80) * np.exp(table.x / 2)
    table["event"] = (table.x + rng.logistic(size=80) > 0).astype(int)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("results"))
        table.to_csv("d.csv", index=False)
        Path("a.R").write_text(R_PRELUDE + "\n".join(statement for statement, _, _ in CASES.values()))
        analysis = build_analysis(Path("a.R"), start_script("a.R").wait_for_result())
        checks = []
        for variant in (0, 1):
            lines = [template.format(texts[variant]) for _, template, texts in CASES.values()]
            Path("port.py").write_text(PYTHON_PRELUDE + "\n".join(lines))
            audit = run_audit(analysis, PortScript(Path("port.py"), sys.executable).run(120), [])
            assert not audit.script_failures
            assert all(check.status == "match" for check in audit.checks if check.kind == "model")
            checks.append(dict(zip(CASES, (check for check in audit.checks if check.kind != "model"), strict=True)))
        return checks


@pytest.mark.parametrize("name", CASES)
def test_right_port_matches(checks_by_port, name):
    assert checks_by_port[0][name].status == "match", checks_by_port[0][name].findings


@pytest.mark.parametrize("name", CASES)
def test_wrong_port_fails_with_its_cause(checks_by_port, name):
    check = checks_by_port[1][name]
    expected_code = CASES[name][2][2]
    assert check.status != "match"
    assert expected_code is None or expected_code in check.codes


@pytest.mark.parametrize(
    ("name", "fix"),
    [("welch-test", "equal_var=False"), ("anova-type", "typ=1"), ("prediction-scale", 'which="linear"')],
)
def test_suggested_fix_is_the_argument_of_the_right_port(checks_by_port, name, fix):
    assert [finding.suggested_fix for finding in checks_by_port[1][name].findings] == [fix]
