"""`r2check port` on the reference cases in ../shared/reference, against the statistics that plain R gave for them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.generated_scripts import get_printed_r2, get_ruff_errors

from harness.cases.case import read_suite
from harness.cli.main import main

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "reference"
# R's predict raises an error on these, so there are no predictions to match.
R_CANNOT_PREDICT = {"y ~ cut(x, 3)", "y ~ x + y"}
# Runs in a process that cannot import r2check. It reads pairs of a script and an optional file of new rows.
RUNNER_SOURCE = """
import json, runpy, sys
sys.modules["harness"] = None
for path, new in json.load(sys.stdin):
    module = runpy.run_path(path)
    result = module["fit"](module["load"]())
    actual = {"coefficients": list(result.params), "std_errors": list(result.bse)}
    if new:
        actual["predictions"] = list(module["predict"](result, module["load"](new)))
    if "anova" in module:
        actual["anova"] = list(module["anova"](result)["sum_sq"])[:-1]
    print(json.dumps(actual))
"""


def get_expected_statistics(expected):
    """Return the values in `expected` that a script also gives, by statistic, without R's NAs."""
    statistics = {name: expected[name].values() for name in ("coefficients", "std_errors") if name in expected}
    if "predictions" in expected:
        statistics["predictions"] = expected["predictions"]["fit"]
    if "anova" in expected:
        statistics["anova"] = [term["sum_sq"] for term in expected["anova"].values()]
    return {name: [value for value in values if value is not None] for name, values in statistics.items()}


@pytest.mark.parametrize("name", ["r-manual", "syntax", "analysis", "glm"])
def test_ported_reference_cases_match_r(capsys, tmp_path, name):
    suite = REFERENCE_DIRECTORY / name / "suite.toml"
    expected = json.loads(suite.with_name("expected.json").read_text())
    scripts = {}
    fully_verified_count = 0
    for case in read_suite(suite):
        status = main(["port", str(suite), "--case", case.name, "-o", str(tmp_path / f"{case.name}.py")])
        stderr = capsys.readouterr().err
        assert status == 0 or "y ~ 0 has no columns" in stderr, stderr
        if not status:
            scripts[tmp_path / f"{case.name}.py"] = case
        fully_verified_count += "held-out rows, and a table with new rows" in stderr or case.formula in R_CANNOT_PREDICT
    assert fully_verified_count >= 0.95 * len(expected)
    assert not get_ruff_errors(*scripts)

    jobs = json.dumps([(str(path), case.test and str(case.directory / case.test)) for path, case in scripts.items()])
    lines = subprocess.check_output([sys.executable, "-c", RUNNER_SOURCE], input=jobs, text=True).splitlines()
    for case, line, printed in zip(scripts.values(), lines, get_printed_r2(*scripts), strict=True):
        actual = json.loads(line)
        expected_case = expected[case.name]
        for statistic, values in get_expected_statistics(expected_case).items():
            assert actual[statistic] == pytest.approx(values, rel=1e-7, abs=1e-9), (case.name, statistic)
        for statistic, value in zip(("reported_r2", "prediction_r2"), printed, strict=True):
            assert statistic not in expected_case or value == pytest.approx(expected_case[statistic], abs=1e-9), (
                case.name,
                statistic,
            )
