"""Capturing the fits of a Python script. A line's comment lists the models that are expected at that line."""

import json
import subprocess
import sys
import venv
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.audit.capture_python import PortScript
from harness.common.errors import InputError
from harness.model.source_location import SourceLocation

DATA = """
import numpy as np, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
from sklearn import linear_model as lin
np.random.seed(1)
d = pd.DataFrame(np.random.normal(size=(40, 4)), columns=["y", "v", "x", "z"])
X = d[["x", "z"]]
"""


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capture_script(code, name="port.py", python=sys.executable, timeout=120):
    Path(name).write_text(code)
    return PortScript(Path(name), str(python)).run(timeout)


def assert_calls_match_markers(port, code):
    """`#: OLS OLS` marks two fits, and `#! RLM` a model that is not checked."""
    assert port.metadata.failure is None
    fit_calls = [(fit.location.line, fit.function) for fit in port.fits]
    unchecked_calls = [(call.location.line, call.function) for call in port.metadata.unchecked]
    for mark, actual in ((":", fit_calls), ("!", unchecked_calls)):
        lines = enumerate(code.split("\n"), 1)
        expected = [(line, name) for line, text in lines for name in text.partition(f"#{mark}")[2].split()]
        assert Counter(actual) == Counter(expected)


CALL_FORMS = """
from concurrent.futures import ThreadPoolExecutor
import multiprocessing
from sklearn import ensemble, model_selection, multioutput, pipeline, preprocessing
from statsmodels.stats.outliers_influence import variance_inflation_factor
a = smf.ols("y ~ x + z", d).fit()  #: OLS
def weighted():
    return sm.WLS(d.y, X, weights=d.z**2).fit(cov_type="HC1")  #: WLS
weighted()
a.get_robustcov_results("HC3")  #: OLS
sm.OLS(d.y, X).fit_regularized(alpha=0.1)  #: OLS
sm.WLS(d.y, X, weights=d.z**2).fit_regularized(alpha=0.1, L1_wt=0)  #: WLS
sm.OLS(d[["y", "v"]], X).fit()  #: OLS OLS
lin.LinearRegression().fit(X=X, y=d[["y", "v"]])  #: LinearRegression LinearRegression
lin.Lasso(0.1).fit(X.values.tolist(), list(d.y))  #: Lasso
lin.RidgeCV().fit(X, d.y, sample_weight=d.z**2)  #: RidgeCV
pipeline.make_pipeline(preprocessing.StandardScaler(), lin.LinearRegression()).fit(X, d.y)  #: LinearRegression
model_selection.GridSearchCV(lin.Ridge(), {"alpha": [1, 2]}).fit(X, d.y)  #: Ridge
multioutput.MultiOutputRegressor(lin.Ridge()).fit(X, d[["y", "v"]])  #: Ridge Ridge
class Subclass(lin.LinearRegression): pass
Subclass().fit(X, d.y)  #: Subclass
list(ThreadPoolExecutor(2).map(lambda v: sm.OLS(d[v], X).fit(), "yv"))  #: OLS OLS
fork = multiprocessing.get_context("fork").Process(target=lambda: sm.OLS(d.y, X).fit())  #: OLS
fork.start(); fork.join()
model_selection.cross_val_score(lin.LinearRegression(), X, d.y)
sm.stats.anova_lm(a, typ=2); sm.stats.het_breuschpagan(a.resid, a.model.exog); variance_inflation_factor(X.values, 0)
sm.RLM(d.y, X).fit()  #! RLM
sm.tsa.AutoReg(d.y, 1).fit()  #! AutoReg
ensemble.RandomForestRegressor(3).fit(X, d.y)  #! RandomForestRegressor
lin.RidgeClassifier().fit(X, d.y > 0)  #! RidgeClassifier
sm.OLS(d.y.where(d.y > 0), X).fit()  #! OLS
try: lin.LinearRegression().fit(X, d.y[:3])
except ValueError: pass
for _ in range(150): sm.OLS(d.y.sample(40, replace=True).values, X).fit()  #: OLS OLS OLS OLS OLS
"""


def test_each_call_form_is_captured_and_internal_refits_are_excluded():
    code = DATA + CALL_FORMS
    port = capture_script(code)
    *others, repeated = port.metadata.unchecked
    assert (repeated.cause, repeated.count) == ("repeated", 145)
    assert_calls_match_markers(replace(port, metadata=replace(port.metadata, unchecked=others)), code)
    assert port.metadata.versions["numpy"] == np.__version__
    for fit in port.fits:
        if fit.record.metadata.penalty == (0, 0, False):
            assert fit.record.statistics["coefficients"] == pytest.approx(fit.record.sample.solution.coefficients)


def test_capturing_changes_no_result_warning_or_random_number():
    code = DATA + (
        "import random, sys, warnings, pickle, matplotlib.pyplot as plt\n"
        "random.seed(1)\n"
        "with warnings.catch_warnings(record=True) as caught:\n"
        "    warnings.simplefilter('always')\n"
        "    fit = sm.OLS(np.zeros(2), np.eye(2)).fit()\n"
        "    before = len(caught), sorted(fit._cache)\n"
        "    fit.rsquared_adj\n"
        "values = X.values.copy()\n"
        "model = lin.LinearRegression(copy_X=False).fit(values, d.y)\n"
        "seen = before, len(caught), values.tolist(), pickle.dumps(model), np.random.random(), random.random()\n"
        "libraries = sorted(name for name in sys.modules if name.startswith(('sklearn', 'statsmodels', 'scipy')))\n"
        "where = sys.argv, sys.path, __name__, __file__, __spec__, sys.modules['__main__'].d is d\n"
        "open('seen', 'w').write(repr([seen, libraries, where]))\n"
    )
    port = capture_script(code)
    audited = Path("seen").read_text()
    subprocess.run([sys.executable, "port.py"], check=True, capture_output=True)
    assert audited == Path("seen").read_text()
    # scikit-learn centred the matrix in place; the captured matrix is the original.
    last = port.fits[-1].record
    assert last.statistics["fitted"] == pytest.approx(last.sample.predict(last.sample.solution.coefficients))


def test_interpreter_without_packages_runs_the_script_and_its_modules(tmp_path, capfd):
    venv.create(tmp_path / "bare", symlinks=True)
    python = tmp_path / "bare" / "bin" / "python"
    Path("helper.py").write_text("print('noise')")
    port = capture_script("import sys, helper\nassert 'bare' in sys.prefix\nsys.exit(0)", python=python)
    assert (port.metadata.failure, list(port.metadata.files)) == (None, ["port.py", "helper.py"])
    assert capfd.readouterr().out == ""
    failure = capture_script("\nimport statsmodels.api", python=python).metadata.failure
    assert (failure.location.line, "--python" in failure.hint) == (2, True)
    with pytest.raises(InputError, match="must name Python"):
        capture_script("", python="false")


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("1 / 0", "error"),
        ("1 +", "error"),
        ("raise SystemExit", "quit"),
        ("sys.exit('no data')", "quit"),
        ("while True: pass", "timeout"),
        ("os.abort()", "crash"),
    ],
    ids=["exception", "syntax-error", "early-exit", "exit-with-message", "timeout", "abort"],
)
def test_failure_has_its_cause_and_location(ending, cause):
    preamble = "import os, resource, sys; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    code = f"{preamble}\ndef f():\n    {ending}\nf()\npass"
    failure = capture_script(code, timeout=2 if cause == "timeout" else 60).metadata.failure
    assert (failure.location, failure.cause) == (SourceLocation("port.py", 3), cause)


def test_os_exit_is_classified_as_a_crash():
    assert capture_script("import os\nos._exit(0)\npass").metadata.failure.cause == "crash"


def test_notebook_runs_in_its_directory_and_skips_magics():
    cells = [
        "%matplotlib inline\nimport os, matplotlib.pyplot as plt\nassert os.getcwd().endswith('book')\nplt.show()",
        DATA,
        "!touch made\nd?\n%time fit = sm.OLS(d.y, X).fit()\ndisplay(fit)",
        "%%bash\ntouch made",
        "\nabsent",
    ]
    Path("book").mkdir()
    port = capture_script(
        json.dumps({"cells": [{"cell_type": "code", "source": code} for code in cells]}), "book/port.ipynb"
    )
    assert [str(fit.location) for fit in port.fits] == ["book/port.ipynb:cell 3:3"]
    assert [entry.location.cell for entry in port.metadata.unchecked] == [3, 4]
    assert str(port.metadata.failure.location) == "book/port.ipynb:cell 5:2"
