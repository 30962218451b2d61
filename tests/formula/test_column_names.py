"""Tests of columns that have the name of an R or Python function."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import harness
from harness.formula.functions import FUNCTIONS
from harness.rbridge.install import DEFAULT_R, ensure_r

NAMES = sorted({"I", "C", "Q", "np", "pd", "T", "F", "pi", "data", "offset", *filter(str.isidentifier, FUNCTIONS)})


def test_columns_named_as_functions_match_r_coefficients(cli, tmp_path):
    path, formula = tmp_path / "d.csv", f"y ~ {' + '.join(NAMES)} + I(I^2) + log(log) + poly(w, 2)"
    values = np.random.default_rng(0).uniform(1, 2, (3 * len(NAMES), len(NAMES) + 2))
    pd.DataFrame(values, columns=["y", "w", *NAMES]).to_csv(path, index=False)
    code = f"cat(sprintf('%.17g', coef(lm({formula}, read.csv('{path}')))))"
    stdout = subprocess.check_output([ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", "-e", code])
    for row in harness.compare(path, formula, engines="r,numpy,statsmodels,sklearn").rows:
        assert list(row["coefficients"].values()) == pytest.approx(list(map(float, stdout.split())))
    run = cli("port", path, "-f", formula)
    assert run.status == 0, run.err


@pytest.mark.parametrize("name", ["I", "C", "log", "poly", "T", "`^`"])
def test_wrong_r2_is_diagnosed_with_column_named_as_function(name):
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 3)), columns=["y", "x", name.strip("`")])
    result = harness.compare(data, f"y ~ x + {name}", yours={"r2": 0.987654}, engines="r")
    assert result.rows[-1]["differences"] == ["unexplained"]
