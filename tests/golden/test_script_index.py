"""The index of an R script's goldens."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from harness.audit.capture_r import Analysis, build_analysis
from harness.audit.r_process import start_script
from harness.audit.script_metadata import ScriptMetadata, hash_files
from harness.audit.waivers import Waiver
from harness.golden.script import plan_script_update
from harness.golden.script_replay import replay_script
from harness.model.output_record import OutputRecord, TableColumn
from harness.model.record import ModelRecord
from harness.model.result_record import ResultRecord
from harness.model.source_location import SourceLocation
from harness.rbridge.install import DEFAULT_R
from harness.rbridge.process import DEFAULT_TIMEOUT

ANALYSIS = "d <- read.csv('d.csv')\nlm(y ~ x, d)\nlm(y ~ z, d)\n"
PORT = "import pandas as pd, statsmodels.formula.api as smf\nsmf.ols('y ~ x', pd.read_csv('d.csv')).fit()\n"


@pytest.mark.parametrize("linear_count", [1, 0], ids=["beside-a-linear-model", "no-linear-model"])
def test_model_class_without_golden_format_is_recorded_as_not_checked(cli, write, tmp_path, monkeypatch, linear_count):
    monkeypatch.chdir(tmp_path)
    write("d.csv", "y,x,z\n1,1,3\n3,2,1\n2,4,4\n5,3,1\n7,6,5\n")
    write("a.R", ANALYSIS)
    write("p.py", PORT)
    script = Path("a.R")
    with start_script(script, DEFAULT_R, DEFAULT_TIMEOUT) as running_script:
        analysis = build_analysis(script, running_script.wait_for_result())
    other_models = [
        replace(model, record=ModelRecord(model.record.sample, model.record.statistics, model_class="iv"))
        for model in analysis.models[linear_count:]
    ]
    analysis = replace(analysis, models=[*analysis.models[:linear_count], *other_models])
    plan_script_update(analysis, [], None, regenerate=True).write_files()
    assert len(list(Path("golden").glob("*.json"))) == linear_count

    run = cli("audit", script, "p.py", "--r", "recorded", "--format", "json")
    report = run.json()
    assert (run.status, report["all_match"]) == (1, False)
    assert [case["matches"] for case in report["cases"]] == [True] * linear_count
    unchecked = [(entry["source"], entry["function"]) for entry in report["not_checked"]]
    assert unchecked == [("a.R:2", "iv"), ("a.R:3", "iv")][linear_count:]


def build_reporting_analysis(script, p_value=1e-30, estimate=0.1, printed="2.5", written=1 / 3):
    """Return an analysis of `script` that has no model, and every field of a result, an output and a waiver."""
    location, caller = SourceLocation(str(script), 1), SourceLocation(str(script.parent / "lib.R"), 2, 3)
    special = np.array([np.nan, np.inf, -np.inf, 5e-324])
    result = ResultRecord(
        "coefficients", "coeftest", location, (caller,), ("é", "b"),
        {"coefficients": np.array([estimate, 2]), "p_values": np.array([p_value, 0.5]), "t_values": special},
        {"f": np.inf, "df": 3.0}, {"covariance": "cluster"}, (special,), (np.array([0, 1, 0]),),
        {"swapped-arguments": {"value": np.nan}}, is_reported=True, is_random=True,
    )  # fmt: skip
    table = (TableColumn("", text=("NaN", "a")), TableColumn("x", np.array([written, np.nan]), np.array([5e-16, 0])))
    text = f'mean\t"é" {printed}\n'
    outputs = (
        OutputRecord(location, (caller,), text, "", (), "limit", ("95%",), 7, frozenset([location, caller]), True),
        OutputRecord(location, file=str(script.parent / "out.csv"), table=table),
    )
    metadata = ScriptMetadata(str(script), hash_files([str(script)]), {"R": "4.5.3"}, (), None)
    return Analysis(metadata, [], results=(result,), outputs=outputs, waivers=(Waiver(location, 4, "a reason"),))


@pytest.fixture
def recorded_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = Path("project/a.R")
    script.parent.mkdir()
    script.write_text("1")
    plan_script_update(build_reporting_analysis(script), [], None, regenerate=True).write_files()
    return script


def test_results_outputs_and_waivers_are_replayed_exactly_from_a_moved_directory(recorded_script):
    script = recorded_script.parent.rename("moved") / "a.R"
    json.loads(Path("moved/golden/scripts/a.R.json").read_bytes(), parse_constant=pytest.fail)
    actual, expected = replay_script(script), build_reporting_analysis(script)
    assert not actual.has_only_models
    for name in ("results", "outputs", "waivers"):
        np.testing.assert_equal(*([asdict(each) for each in getattr(side, name)] for side in (actual, expected)))


@pytest.mark.parametrize(
    ("change", "expected_sections"),
    [
        ({"estimate": 0.1 + 1e-12, "p_value": 1e-30 + 1e-41, "printed": " 2.500000000001", "written": 1 - 2 / 3}, []),
        ({"estimate": 0.1 + 1e-9}, ["results"]),
        ({"p_value": 1e-31}, ["results"]),
        ({"printed": "-2.5"}, ["outputs"]),
        ({"printed": "2.5 3"}, ["outputs"]),
        ({"written": np.nan}, ["outputs"]),
    ],
    ids=["rounding-noise", "estimate", "small-p-value", "printed-sign", "extra-number", "table"],
)
def test_check_reports_a_change_beyond_rounding_noise(recorded_script, change, expected_sections):
    analysis = build_reporting_analysis(recorded_script, **change)
    update = plan_script_update(analysis, [], None, regenerate=False).index_update
    assert ([drift.section for drift in update.drifts] if update else []) == expected_sections


def test_index_of_format_1_holds_only_models_until_r_regenerates_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "script-format-1", tmp_path / "copy"))
    script, index_path = Path("analysis.R"), Path("golden/scripts/analysis.R.json")
    analysis = replay_script(script)
    assert (analysis.has_only_models, [model.case.formula for model in analysis.models]) == (True, ["y ~ x + g"])
    assert cli("fixtures", "check", script).status == 0

    cli("fixtures", "regenerate", script, "--r", "recorded")
    assert replay_script(script).has_only_models

    assert cli("fixtures", "regenerate", script).status == 0
    assert (json.loads(index_path.read_text())["format"], replay_script(script).has_only_models) == (2, False)
    assert cli("fixtures", "check", script).status == 0
