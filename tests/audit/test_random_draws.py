"""Models that R fits on random rows: a bootstrap, a train/test split and random folds."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.audit.capture_python import PortScript
from harness.audit.capture_r import build_analysis
from harness.audit.r_process import start_script
from harness.audit.runner import run_audit
from harness.rbridge.install import DEFAULT_R
from harness.rbridge.process import DEFAULT_TIMEOUT

ANALYSIS = {
    "constant": "fit <- lm(y ~ x + g, d[1:160, ])",
    "bootstrap": "for (i in 1:120) fit <- lm(y ~ x + g, d[sample(200, replace = TRUE), ])",
    "split": "fit <- lm(y ~ x + z, d[sample(200, 160), ])",
    "folds": "fold <- sample(rep(1:5, 40)); for (k in 1:5) fit <- glm(b ~ x + z, binomial, d[fold != k, ])",
    "weighted": "fit <- lm(log(y) ~ x + I(x^2), d[sample(200, 160), ], weights = w)",
    "basis": "fit <- lm(I(y + z / 7) ~ poly(x, 2), d[sample(200, 160), ])",
    "rounded": "fit <- glm(b ~ round(x, 1) + g, binomial, d[sample(200, 160), ])",
    "discrete": "for (i in 1:3) fit <- glm(b ~ g, binomial, d[sample(200, replace = TRUE), ])",
    "saved": "rows <- sample(200, 160); write(rows, 'rows.txt', 1); fit <- lm(y ~ z + g, d[rows, ])",
}
SETUP = """import numpy as np, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold
d, other = pd.read_csv("d.csv"), pd.read_csv("other.csv")
def resample(count, table=d): return [table.sample(frac=1, replace=True, random_state=i) for i in range(count)]
train, saved = d.sample(160, random_state=0), d.iloc[np.loadtxt("rows.txt", dtype=int) - 1]
folds = [d.iloc[rows] for rows, _ in KFold(5, shuffle=True, random_state=0).split(d)]
probit = sm.families.Binomial(sm.families.links.Probit())
"""
RANDOM, ROWS, COLUMNS, RESPONSE = "random-draws", "different-rows", "different-columns", "different-response"
# By test id: the key of ANALYSIS, the port's statement, and the expected failing codes.
PORTS = {
    "bootstrap": ("bootstrap", "[smf.ols('y ~ x + g', s).fit() for s in resample(120)]", {RANDOM}),
    "extra-term": ("bootstrap", "[smf.ols('y ~ x * g', s).fit() for s in resample(120)]", {RANDOM, COLUMNS}),
    "fewer-replicates": ("bootstrap", "[smf.ols('y ~ x + g', s).fit() for s in resample(10)]", {ROWS}),
    "split": ("split", "smf.ols('y ~ z + x', train).fit()", {RANDOM}),
    "split-sklearn": ("split", "LinearRegression().fit(train[['x', 'z']], train.y)", {RANDOM}),
    "penalty": ("split", "Ridge(100).fit(train[['x', 'z']], train.y)", {RANDOM, "penalty"}),
    "missing-term": ("split", "smf.ols('y ~ x', train).fit()", {RANDOM, COLUMNS}),
    "log-term": ("split", "smf.ols('y ~ np.log(x) + z', train).fit()", {RANDOM, COLUMNS}),
    "rescaled-term": ("split", "smf.ols('y ~ I(x / 10) + z', train).fit()", {RANDOM, "different-coding"}),
    "clipped-term": ("split", "smf.ols('y ~ x.clip(upper=9) + z', train).fit()", {RANDOM, COLUMNS}),
    "log-response": ("split", "smf.ols('np.log(y) ~ x + z', train).fit()", {RANDOM, RESPONSE}),
    "clipped-response": ("split", "smf.ols('y.clip(upper=29) ~ x + z', train).fit()", {RANDOM, RESPONSE}),
    "full-table": ("split", "smf.ols('y ~ x + z', d).fit()", {ROWS}),
    "smaller-split": ("split", "smf.ols('y ~ x + z', train[:120]).fit()", {ROWS}),
    "with-replacement": ("split", "smf.ols('y ~ x + z', d.sample(160, replace=True, random_state=0)).fit()", {ROWS}),
    "other-table": ("split", "smf.ols('y ~ x + z', other[:160]).fit()", set()),
    "folds": ("folds", "[smf.logit('b ~ x + z', s).fit(disp=0) for s in folds]", {RANDOM}),
    "folds-sklearn": (
        "folds",
        "[LogisticRegression(C=np.inf, tol=1e-10).fit(s[['x', 'z']], s.b) for s in folds]",
        {RANDOM},
    ),
    "family": ("folds", "[smf.glm('b ~ x + z', s, family=probit).fit() for s in folds]", {RANDOM, "different-family"}),
    "one-fold-repeated": ("folds", "[smf.logit('b ~ x + z', folds[0]).fit(disp=0) for s in folds]", {ROWS}),
    "weighted": ("weighted", "smf.wls('np.log(y) ~ x + I(x**2)', train, weights=train.w).fit()", {RANDOM}),
    "unweighted": ("weighted", "smf.ols('np.log(y) ~ x + I(x**2)', train).fit()", {RANDOM, "different-weights"}),
    "basis": ("basis", "smf.ols('I(y + z / 7) ~ x + I(x**2)', train).fit()", {RANDOM}),
    "chance-ties": ("rounded", "smf.logit('b ~ round(x, 1) + g', other[:160]).fit(disp=0)", None),
    "discrete": ("discrete", "[smf.logit('b ~ g', s).fit(disp=0) for s in resample(3)]", {RANDOM}),
    "reversed": ("discrete", "[smf.logit('I(1 - b) ~ g', s).fit(disp=0) for s in resample(3)]", None),
    "not-random": ("constant", "smf.ols('y ~ x + g', train).fit()", {ROWS}),
    "saved-rows": ("saved", "smf.ols('y ~ z + g', saved).fit()", set()),
    "saved-rows-extra-term": ("saved", "smf.ols('y ~ z * g', saved).fit()", {COLUMNS}),
}


def write_table(path, seed):
    generator = np.random.default_rng(seed)
    x, z, w = generator.uniform(1, 10, (3, 200)).round(2)
    y = (20 + x + generator.normal(size=200)).round(1)
    b = (generator.random(200) < 0.2).astype(int)
    pd.DataFrame({"x": x, "z": z, "w": w, "y": y, "b": b, "g": generator.choice(list("abc"), 200)}).to_csv(path)


@pytest.fixture(scope="module")
def audit_port(tmp_path_factory):
    """Return a function that audits one statement of PORTS against its statement of ANALYSIS. Each script runs once."""
    directory = tmp_path_factory.mktemp("draws")
    write_table(directory / "d.csv", 0)
    write_table(directory / "other.csv", 1)
    script, port_path = directory / "a.R", directory / "p.py"
    script.write_text("\n".join(["d <- read.csv('d.csv'); set.seed(1)", *ANALYSIS.values()]))
    port_path.write_text(SETUP + "\n".join(statement for _, statement, _ in PORTS.values()))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        with start_script(script, DEFAULT_R, DEFAULT_TIMEOUT) as running_script:
            analysis = build_analysis(script, running_script.wait_for_result())
        port = PortScript(port_path, sys.executable).run(DEFAULT_TIMEOUT)
    assert (analysis.metadata.failure, port.metadata.failure) == (None, None)

    def select_line(capture, field, line):
        unchecked = tuple(call for call in capture.metadata.unchecked if call.location.line == line)
        fits = [fit for fit in getattr(capture, field) if fit.location.line == line]
        metadata = replace(capture.metadata, unchecked=unchecked)
        return replace(capture, metadata=metadata, results=(), outputs=(), **{field: fits})

    def audit_statement(name):
        r_line, port_line = list(ANALYSIS).index(PORTS[name][0]) + 2, list(PORTS).index(name) + SETUP.count("\n") + 1
        return run_audit(select_line(analysis, "models", r_line), select_line(port, "fits", port_line), [])

    return audit_statement


@pytest.mark.parametrize("name", [name for name, (_, _, codes) in PORTS.items() if codes])
def test_call_site_has_one_check_with_the_expected_codes(audit_port, name):
    audit, expected_codes = audit_port(name), PORTS[name][2]
    (check,) = audit.checks
    assert (check.status, set(check.row.failures)) == ("differs", expected_codes)
    assert (audit.unmatched_fits, audit.port.unchecked) == ([], ())
    assert audit.fails()
    assert audit.fails(ignore=RANDOM) == (expected_codes != {RANDOM})


@pytest.mark.parametrize("name", ["other-table", "chance-ties", "reversed"])
def test_rows_that_are_not_from_the_same_table_are_not_random_draws(audit_port, name):
    assert audit_port(name).fails(ignore=RANDOM)


def test_port_that_reads_the_row_indices_matches(audit_port):
    assert audit_port("saved-rows").all_match
