"""R runs concurrently with Python: it starts early, and receives the cases in batches."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import harness
from harness.engines import select_engines
from harness.run.engine_runner import run_engines
from harness.solver.family import Family
from harness.solver.regression_data import RegressionData

IMPORT_PROBE_SCRIPT = """
import sys
from harness.cli.main import main
from harness.engines.r import LiveR

def report_imports(*arguments, start_fits=LiveR.start_fits):
    print("loaded:", [name for name in ("pandas", "scipy.linalg", "scipy.special") if name in sys.modules])
    return start_fits(*arguments)

LiveR.start_fits = report_imports
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_r_starts_before_slow_imports(tmp_path, kind):
    frame = pd.DataFrame({"y": [1, 4, 2, 8, 5, None], "x": [1.5, 2, 3, 5, 7, 1], "g": list("aébaéb")})
    getattr(frame, f"to_{kind}")(path := tmp_path / f"table.{kind}", index=False)
    command = [sys.executable, "-c", IMPORT_PROBE_SCRIPT, "compare", path, "-f", "y ~ x + g"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.startswith("loaded: []\n")


def test_results_stay_with_their_cases_across_batches(monkeypatch):
    monkeypatch.setattr("harness.run.runner._BATCH_CASE_COUNT", 3)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["y", "x"])
    formulas = [f"y ~ I(x * {k})" for k in range(1, 21)]
    result = harness.compare(frame, formulas, engines="r,numpy")
    slopes = [list(row["coefficients"].values())[1] for row in result.rows if row["engine"] == "r"]
    assert slopes == pytest.approx(np.polyfit(frame.x, frame.y, 1)[0] / np.arange(1, 21))
    assert not result.fails()


@pytest.mark.parametrize("engines", ["r", "statsmodels", "numpy,sklearn"])
def test_concurrent_solver_gives_same_rows_as_sequential(monkeypatch, engines):
    options = {"formulas": "am ~ wt", "family": "binomial", "engines": engines}
    sequential_rows = harness.compare("r:mtcars", **options).rows
    monkeypatch.setattr("harness.run.engine_runner.LARGE_CELL_COUNT", 1)
    assert harness.compare("r:mtcars", **options).rows == sequential_rows


def test_error_in_solver_thread_is_propagated(monkeypatch):
    monkeypatch.setattr("harness.run.engine_runner.LARGE_CELL_COUNT", 1)
    y, family = np.array([0.0, 1, 2, 3]), Family("gaussian", "log")
    sample = RegressionData(["(Intercept)"], np.ones((4, 1)), y, None, None, np.arange(4), True, "r", family=family)
    with pytest.raises(harness.R2CheckError, match=r"link.*log"):
        run_engines(select_engines("statsmodels"), sample, None)
