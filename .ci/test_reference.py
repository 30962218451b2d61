"""Checks on the reference cases in ../shared/reference, which are not part of this repository. .ci/run runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"
SCORERS = [
    *(f"score.py {suite}" for suite in ("worked-examples", "r-manual", "syntax", "pitfalls", "nist")),
    "score_files.py files",
    "score_verdicts.py awkward",
    "score_scripts.py scripts",
    "score_analysis.py analysis",
    "score_analysis.py glm",
    "score_pairs.py pairs/verdicts.toml",
    "score_pairs.py pairs/results.toml",
    "own_fits.py",
]


@pytest.mark.parametrize("command", SCORERS)
def test_scorer_passes(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    arguments = [REFERENCE / argument for argument in command.split()]
    run = subprocess.run([sys.executable, *arguments], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_salary_example_matches_published_values():
    data = pd.read_csv(REFERENCE / "worked-examples" / "data" / "salary.csv")
    for row in harness.compare(data, "Salary ~ YearsExperience", engines="r,statsmodels,numpy").rows:
        assert [round(value) for value in row["coefficients"].values()] == [24848, 9450]
        assert (round(row["deviance"]), round(row["reported_r2"], 4)) == (938128552, 0.9570)
        assert round(row["deviance"] / (1 - row["prediction_r2"])) == 21794977852


def test_exact_r2_matches_nist_certified_values():
    certified = json.loads((REFERENCE / "nist" / "certified.json").read_text())
    case_results = harness.compare(REFERENCE / "nist" / "suite.toml", engines="r", exact=True).case_results
    assert {case_result.case.name for case_result in case_results} == certified.keys()
    for case_result in case_results:
        name = case_result.case.name
        y = case_result.response
        r2 = case_result.r_row.exact_r2
        if name.startswith("noint"):
            r2 = 1 - (1 - r2) * np.sum((y - y.mean()) ** 2) / np.sum(y**2)
        assert r2 == pytest.approx(certified[name], abs=0, rel=1e-4 if name in ("smls07", "smls08") else 1e-10), name


def test_r_is_reported_as_inaccurate_on_filip():
    for engines in (None, "r"):
        (filip,) = harness.compare(REFERENCE / "nist" / "suite.toml", cases=["filip"], engines=engines).case_results
        assert filip.exact_check.correct_rows == [] and filip.r_row in filip.exact_check.incorrect_rows
        assert (round(filip.r_row.exact_r2, 5), round(filip.r_row.prediction_r2, 5)) == (0.99673, 0.99580)
        assert int(filip.r_row.correct_digits) == 3
