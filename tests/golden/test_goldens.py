"""Recording, checking and replaying golden files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import harness
from harness.common.arrays import NA, to_floats
from harness.common.paths import BUILT_IN_SUITE, PACKAGE_DIRECTORY
from harness.golden import encoding, schema
from harness.model.finding_codes import FindingCode
from harness.testing import goldens

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "format-1"
PLAIN_GOLDEN = json.loads((FORMAT_1_DIRECTORY / "golden" / "plain.json").read_bytes())


def read_golden_files(suite):
    return {path.name: path.read_bytes() for path in (suite.parent / "golden").iterdir() if path.is_file()}


def edit_golden(suite, change, name="plain"):
    path = suite.parent / "golden" / f"{name}.json"
    record = json.loads(path.read_bytes())
    change(record)
    path.write_text(json.dumps(record))


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    "suite",
    [BUILT_IN_SUITE, *sorted(FORMAT_1_DIRECTORY.parent.glob("format-*/suite.toml"))],
    ids=lambda suite: suite.parent.name,
)
@pytest.mark.parametrize("r", ["4.5.3", "recorded"])
def test_committed_goldens_are_up_to_date(cli, suite, r):
    run = cli("fixtures", "check", suite, "--r", r)
    assert run.status == 0, run.out + run.err


def test_rounding_noise_on_another_processor_is_not_drift():
    command = [sys.executable, "-m", "harness", "fixtures", "check", "--case=anova-aliased", "--case=perfect-fit"]
    run = subprocess.run(command, env=os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_goldens_match_schema_and_contain_no_absolute_path():
    assert (PACKAGE_DIRECTORY / "golden" / "schema.json").read_text() == schema.format_schema() + "\n", (
        "run `make fixtures`"
    )
    schemas = {1: json.loads((PACKAGE_DIRECTORY / "golden" / "schema-1.json").read_bytes()), 2: schema.build_schema()}
    paths = [*FORMAT_1_DIRECTORY.parent.glob("format-*/golden/*"), *BUILT_IN_SUITE.parent.glob("golden/*")]
    assert len(paths) > 30
    for path in paths:
        record = json.loads(path.read_bytes(), parse_constant=pytest.fail)
        jsonschema.validate(record, schemas[record["format"]])
        assert str(PACKAGE_DIRECTORY.parent) not in path.read_text()


def test_encoding_round_trips_floats_and_distinguishes_na_from_nan():
    values = np.array([0.1 + 0.2, 5e-324, -0.0, NA, np.nan, np.inf, -np.inf])
    text = json.dumps(encoding.encode_non_finite(values), allow_nan=False)
    assert json.loads(text)[3:] == [None, "NaN", "Inf", "-Inf"]
    assert to_floats(json.loads(text)).tobytes() == values.tobytes()


def list_leaf_paths(value, path=()):
    """Yield the key path of each field of the golden `value`, using only the first element of a vector."""
    if isinstance(value, dict) and value:
        for key in list(value)[: 1 if "(Intercept)" in value else None]:
            yield from list_leaf_paths(value[key], (*path, key))
    else:
        yield from list_leaf_paths(value[0], (*path, 0)) if isinstance(value, list) and value else [path]


# The versions only explain a change, and `suite` only identifies the golden's owner.
# Format 1's `noise` is not read, since rounding error is measured on each run.
SALARY_GOLDEN = json.loads((BUILT_IN_SUITE.parent / "golden" / "salary.json").read_bytes())
UNCHECKED_KEYS = {"versions", "suite", "noise", *SALARY_GOLDEN["engines"].keys() - {"r", "statsmodels"}}
RECORDED_FIELDS = [
    (golden["case"]["name"], path)
    for golden in (PLAIN_GOLDEN, SALARY_GOLDEN)
    for path in list_leaf_paths(golden)
    if not UNCHECKED_KEYS & set(path)
]


@pytest.fixture
def built_in_suite(tmp_path):
    return Path(shutil.copytree(BUILT_IN_SUITE.parent, tmp_path / "copy")) / "suite.toml"


@pytest.mark.parametrize(
    ("name", "path"), RECORDED_FIELDS, ids=lambda path: ".".join(map(str, path)) if path[0] in SALARY_GOLDEN else path
)
def test_check_detects_edit_to_any_recorded_field(cli, request, name, path):
    frozen = request.getfixturevalue("frozen" if name == "plain" else "built_in_suite")

    def modify_record(record):
        for key in path[:-1]:
            record = record[key]
        value = record[path[-1]]
        replacements = {
            float: lambda: 100 * value + 1 if path[0] == "tolerance" else value + 1e-6 * max(abs(value), 0.1),
            bool: lambda: not value,
            int: lambda: value + 2,
            str: lambda: "other",
        }
        record[path[-1]] = replacements.get(type(value), lambda: ["other"])()

    edit_golden(frozen, modify_record, name)
    before = read_golden_files(frozen)
    run = cli("fixtures", "check", frozen, "--case", name, "--engines", "r,statsmodels")
    assert run.status == (2 if path == ("format",) else 1)
    assert f"{name}.json" in run.out + run.err
    assert read_golden_files(frozen) == before


def test_check_reports_changed_fields_and_cause(cli, frozen):
    def simulate_older_sklearn(record):
        record["engines"]["sklearn"].update(reported_r2=0.5, versions={"scikit-learn": "0.1"})

    edit_golden(frozen, simulate_older_sklearn)
    replace_in_file(frozen, '"1:2"', '"2:3"')
    replace_in_file(frozen.parent / "data" / "trial.csv", ",22,", ",23,")
    out = cli("fixtures", "check", frozen).out
    assert "plain.json\n  sklearn: scikit-learn 0.1 → " in out
    assert "reported_r2: 0.5 → " in out
    assert "everything.json\n  data: your data changed" in out
    assert 'saturated.json\n  case: the case changed in the suite file\n    subset: "1:2" → "2:3"' in out


def test_missing_and_orphaned_goldens_fail_check_until_regenerated(cli, frozen):
    (frozen.parent / "golden" / "mine.json").write_text("{}")
    replace_in_file(frozen, '"plain"', '"renamed"')
    check = cli("fixtures", "check", frozen)
    assert (check.status, check.out.splitlines()[:2]) == (1, ["orphaned: plain.json", "missing: renamed.json"])
    assert cli("fixtures", "regenerate", frozen).out.splitlines()[:2] == ["removed: plain.json", "added: renamed.json"]
    assert set(read_golden_files(frozen)) == {
        "mine.json",
        "renamed.json",
        "everything.json",
        "from-r.json",
        "saturated.json",
    }
    assert cli("fixtures", "check", frozen).status == 0


def test_two_suites_share_a_golden_directory(cli, frozen):
    other = frozen.with_name("other.toml")
    other.write_text('[[case]]\nname = "own"\ndata = "r:cars"\nformula = "dist ~ speed"\n')
    before = read_golden_files(frozen)
    assert cli("fixtures", "regenerate", other).status == 0
    replace_in_file(other, "own", "plain")
    assert "belongs to suite.toml" in cli("fixtures", "regenerate", other).err
    assert read_golden_files(frozen).items() > before.items()


def test_regenerate_is_independent_of_threads_locale_and_timezone(tmp_path):
    suite = Path(shutil.copytree(BUILT_IN_SUITE.parent, tmp_path / "copy")) / "suite.toml"
    environment = {"OPENBLAS_NUM_THREADS": "3", "LC_ALL": "C", "TZ": "Asia/Kathmandu"}
    command = [sys.executable, "-m", "harness", "fixtures", "regenerate", suite]
    subprocess.run(command, env=os.environ | environment, check=True)
    assert read_golden_files(suite) == read_golden_files(BUILT_IN_SUITE)


def test_regenerate_keeps_record_of_skipped_engine(cli, frozen):
    edit_golden(frozen, lambda record: record["engines"]["r"].update(sigma=1.0))
    assert "sigma: 1.0 → " in cli("fixtures", "regenerate", frozen, "--engines", "r").out
    assert (
        json.loads(read_golden_files(frozen)["plain.json"])["engines"]["sklearn"] == PLAIN_GOLDEN["engines"]["sklearn"]
    )
    replace_in_file(frozen, "y ~ x + arm", "y ~ x")
    before = read_golden_files(frozen)
    assert "would be lost" in cli("fixtures", "regenerate", frozen, "--engines", "r").err
    assert read_golden_files(frozen) == before


@pytest.mark.parametrize("failure", ["a bad case", "a foreign file", "a newer format", "a full disk", "Ctrl-C"])
def test_regenerate_is_atomic(cli, frozen, monkeypatch, failure):
    replace_in_file(frozen, "y ~ x + arm", "y ~ x")
    replace_in_file(frozen, '"1:2"', '"1:absent"' if failure == "a bad case" else '"2:3"')
    if failure == "a foreign file":
        (frozen.parent / "golden" / "saturated.json").write_text("[]")
    if failure == "a newer format":
        edit_golden(frozen, lambda record: record.update(format=3), "saturated")
    before, write_bytes = read_golden_files(frozen), Path.write_bytes

    def fail_on_the_second_file(path, content):
        write_bytes(path, content[:100])
        if path.name == "saturated.json":
            raise KeyboardInterrupt if failure == "Ctrl-C" else OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_on_the_second_file)
    run = cli("fixtures", "regenerate", frozen)
    assert run.status == (130 if failure == "Ctrl-C" else 2)
    assert ("upgrade r2check" in run.err) == (failure == "a newer format")
    assert read_golden_files(frozen) == before


def test_regenerate_rejects_installed_suite(cli):
    assert "installed package" in cli("fixtures", "regenerate", PACKAGE_DIRECTORY / "fixtures" / "suite.toml").err


@pytest.mark.parametrize(
    ("name", "field", "value", "status"),
    [
        ("constant-response", "r2", 0.123, 0),
        ("perfect-fit", "f", 1e33, 0),
        ("perfect-fit", "f", 0.123, 1),
        ("large-mean", "r2", 0.16, 1),
    ],
    ids=["undefined-r2", "perfect-fit-large-f", "perfect-fit-small-f", "large-mean-r2"],
)
def test_noise_dominated_statistic_has_a_bounded_tolerance(cli, built_in_suite, name, field, value, status):
    edit_golden(built_in_suite, lambda record: record["r"].update({field: value}), name)
    assert cli("fixtures", "check", built_in_suite, "--case", name, "--engines", "r").status == status


@pytest.mark.parametrize("r", ["4.5.3", "recorded"])
@pytest.mark.parametrize("name", ["epoch-milliseconds", "raw-quartic-in-years", "dummy-trap"])
def test_check_detects_small_coefficient_error_on_ill_conditioned_design(cli, built_in_suite, name, r):
    def modify_record(record):
        record["r"]["coefficients"]["(Intercept)"] *= 1.001

    edit_golden(built_in_suite, modify_record, name)
    assert cli("fixtures", "check", built_in_suite, "--case", name, "--engines", "r", "--r", r).status == 1


def test_regenerate_migrates_format_1_without_data_loss(cli, frozen):
    assert "migrated: plain.json" in cli("fixtures", "regenerate", frozen, "--engines", "r").out
    after = read_golden_files(frozen)
    plain = json.loads(after["plain.json"])
    assert (plain["format"], plain["engines"]["statsmodels"]) == (2, PLAIN_GOLDEN["engines"]["statsmodels"])
    assert plain["r"]["fitted"] == pytest.approx(PLAIN_GOLDEN["r"]["fitted"], rel=1e-12)
    assert after["plain.json"].decode().count("\n   [1.0, ") == len(plain["problem"]["X"]) == 20
    assert (cli("fixtures", "check", frozen).status, cli("fixtures", "regenerate", frozen).status) == (0, 0)
    assert read_golden_files(frozen) == after


@pytest.mark.parametrize(
    ("code", "expected_status"),
    [(FindingCode.P_VALUE_FLOOR, 0), (FindingCode.RANK_TOLERANCE, 0), (FindingCode.KEPT_DIRECTION, 1)],
    ids=["redefined-p-value-floor", "redefined-rank-tolerance", "unchanged-code"],
)
def test_redefined_finding_code_is_ignored_only_in_format_1(cli, frozen, code, expected_status):
    def add_code(record):
        record["engines"]["statsmodels"]["differences"].append(code)

    edit_golden(frozen, add_code)
    assert cli("fixtures", "check", frozen, "--case", "plain").status == expected_status
    assert cli("fixtures", "regenerate", frozen, "--case", "plain").status == 0
    assert json.loads(read_golden_files(frozen)["plain.json"])["format"] == 2
    edit_golden(frozen, add_code)
    assert cli("fixtures", "check", frozen, "--case", "plain").status == 1


@pytest.mark.parametrize(("factor", "expected_status"), [(1, 0), (1.001, 1)], ids=["same-values", "edited-values"])
def test_format_1_coefficients_of_formula_engine_are_compared_by_position(cli, frozen, factor, expected_status):
    def add_patsy_record(record):
        row = record["engines"]["statsmodels"] | {"design": "as-typed"}
        r_labels = {"Intercept": "(Intercept)", "arm[T.treated]": "armtreated", "x": "x"}  # in patsy's order
        row["coefficients"] = {label: factor * row["coefficients"][r_label] for label, r_label in r_labels.items()}
        record["engines"]["patsy"] = row

    edit_golden(frozen, add_patsy_record)
    run = cli("fixtures", "check", frozen, "--case", "plain", "--engines", "r,patsy")
    assert run.status == expected_status, run.out + run.err


def test_user_suite_records_only_r_and_omits_large_matrix(cli, write, monkeypatch):
    monkeypatch.setattr("harness.golden.format.MAX_VALUES", 50)
    suite = write("s.toml", '[[case]]\nname = "own"\ndata = "r:cars"\nformula = "dist ~ speed"\n')
    assert cli("fixtures", "regenerate", suite).status == 0
    record = json.loads(read_golden_files(suite)["own.json"])
    assert (list(record["engines"]), record["problem"]["X"]) == (["r"], None)
    (golden,) = goldens(suite)
    golden.assert_matches(coefficients=np.linalg.lstsq(golden.X, golden.y)[0])


def test_replay_matches_live_r(frozen):
    live, replayed = (harness.compare(frozen, r=r).table for r in ("4.5.3", "recorded"))
    exact_columns = ["case", "engine", "causes", "differences", "n", "rank", "loo_reason"]
    assert replayed[exact_columns].equals(live[exact_columns])
    np.testing.assert_allclose(*(table[["reported_r2", "loo_r2"]] for table in (replayed, live)), rtol=1e-9)


def test_case_with_r_built_matrix_replays(cli, frozen):
    replace_in_file(frozen, "y ~ x + arm", "y ~ rev(x) + age")
    assert cli("fixtures", "regenerate", frozen, "--allow-r-code").status == 0
    assert cli("fixtures", "check", frozen, "--allow-r-code").status == 0
    rows = harness.compare(frozen, cases=["plain"], r="recorded", allow_r_code=True).rows
    assert {(row["design"], row["same_fit_as_r"], row["n"]) for row in rows} == {("r", True, 18)}


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("suite.toml", "y ~ x + arm", "y ~ x", "stale: the case changed"),
        ("suite.toml", "wool + tension", "wool", "stale: the case changed"),
        ("data/trial.csv", "7.36", "7.37", "stale: your data changed"),
        ("suite.toml", '"plain"', '"new"', "new.json is missing"),
        ("golden/plain.json", '"fitted"', '"fit"', "is damaged"),
    ],
    ids=["formula-changed", "r-data-set-formula-changed", "data-changed", "golden-missing", "golden-damaged"],
)
def test_stale_golden_is_an_error_on_replay(cli, frozen, file, old, new, message):
    replace_in_file(frozen.parent / file, old, new)
    run = cli("compare", frozen, "--r", "recorded")
    assert run.status == 2
    assert message in run.err
