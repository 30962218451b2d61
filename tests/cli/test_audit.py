"""`r2check audit`, and the goldens of a script."""

import csv
import hashlib
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import pytest

from harness import R2CheckError
from harness.golden.schema import build_schema
from harness.testing import assert_port_matches

DOCS = Path(__file__).parents[2] / "docs"
PORT_PREAMBLE = "import pandas as pd, statsmodels.formula.api as smf\ncars = pd.read_csv('cars.csv')\n"
ONE_MODEL_SCRIPT = "cars <- read.csv('cars.csv')\nfit <- lm(mpg ~ wt, cars)\n"
MATCHING_PORT = PORT_PREAMBLE + "smf.ols('mpg ~ wt', cars).fit()\n"


@pytest.fixture(autouse=True)
def example_directory(tmp_path, monkeypatch):
    shutil.copytree(DOCS / "example", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def run_audit(cli):
    def run(analysis, port, *options):
        Path("a.R").write_text(analysis)
        Path("p.py").write_text(port)
        return cli("audit", "a.R", "p.py", *options)

    return run


def test_documented_output_matches_actual_output(cli):
    blocks = re.findall(r"```console\n\$ (.*?)\n(.*?)```", (DOCS / "audit.md").read_text("utf-8"), re.S)
    runs = [cli(*shlex.split(command)[1:]) for command, _ in blocks]
    assert [run.status for run in runs] == [1, 0]
    for run, (_, documented_output) in zip(runs, blocks, strict=True):
        assert all(part in run.out for part in documented_output.split("…\n"))


def test_port_reads_r_output_file_and_script_stdout_is_suppressed(run_audit):
    Path("cars.csv").rename("source.csv")
    analysis = "Sys.sleep(1); cat('noise'); is_copied <- file.copy('source.csv', 'cars.csv')\n"
    analysis += "fit <- lm(mpg ~ wt, read.csv('cars.csv'))"
    run = run_audit(analysis, MATCHING_PORT + "print('noise'); smf.ols('hp ~ disp', cars).fit()", "--format", "json")
    report = run.json()
    assert (run.status, report["answer"], report["all_match"]) == (0, "1 of 1 model matches.", True)
    assert [(row["engine"], row["source"]) for row in report["rows"]] == [("r", "a.R:2"), ("yours", "p.py:3")]
    assert report["spare"] == [{"source": "p.py:4", "function": "OLS", "columns": ["Intercept", "disp"], "n": 40}]


def test_unchecked_model_prevents_a_match(run_audit):
    run = run_audit(ONE_MODEL_SCRIPT + "fit <- loess(mpg ~ wt, cars)", MATCHING_PORT, "--format", "json")
    assert (run.status, run.json()["all_match"]) == (1, False)
    assert "1 of 2 checks match; 1 could not be checked. Line 3: loess" in run.json()["answer"]
    assert [(entry["source"], entry["function"]) for entry in run.json()["not_checked"]] == [("a.R:3", "loess")]


def list_checks(run, *keys):
    return [tuple(check[key] for key in keys) for check in run.json()["checks"]]


def test_checks_are_in_source_order_and_ignored_by_code(cli):
    script = Path("analysis.R")
    script.write_text(script.read_text().replace("\n", "; smooth <- loess(mpg ~ wt, cars)\n", 1))
    options = ("--format", "json", "--ignore", "no-intercept", "--ignore", "not-checked")
    run = cli("audit", script, "port.py", *options)
    assert list_checks(run, "source", "port_source", "status") == [
        ("analysis.R:1", None, "ignored"),
        ("analysis.R:2", "port.py:8", "match"),
        ("analysis.R:3", "port.py:9", "match"),
        ("analysis.R:4", "port.py:10", "differs"),
        ("analysis.R:5", "port.py:11", "ignored"),
        ("analysis.R:6", None, "missing"),
    ]
    check = run.json()["checks"][3]
    assert list(check) == ["kind", "source", "port_source", "status", "codes", "message", "suggested_fix"]
    assert (run.status, check["codes"], "astype" in check["suggested_fix"]) == (1, ["factor-as-number"], True)


def test_comments_waive_checks_of_every_status(run_audit):
    Path("helper.R").write_text("fit <- function(f) lm(f, cars)\nsmooth <- loess(mpg ~ wt, cars) # r2check: ignore\n")
    analysis = """\
cars <- read.csv('cars.csv'); source('helper.R')
a <- lm(mpg ~ wt, cars) # r2check: ignore
b <- lm(qsec ~ hp, cars) # r2check: ignore the port has no intercept
# r2check: ignore
d <- fit(disp ~ gear)
"""
    run = run_audit(analysis, MATCHING_PORT + "smf.ols('qsec ~ 0 + hp', cars).fit()", "--format", "json")
    assert list_checks(run, "source", "status", "codes")[1:] == [
        ("a.R:3", "ignored", ["no-intercept"]),
        ("helper.R:1", "ignored", []),
        ("helper.R:2", "ignored", ["not-checked"]),
    ]
    assert (run.status, run.json()["all_match"], run.json()["checks"][0]["status"]) == (0, False, "match")
    assert [waiver["source"] for waiver in run.json()["waivers"]] == ["a.R:2", "a.R:3", "a.R:5", "helper.R:2"]


def test_assert_port_matches_has_the_verdict_of_the_command(cli):
    Path("a.R").write_text("cars <- read.csv('cars.csv')\nfit <- lm(mpg ~ wt, cars)\n")
    Path("p.py").write_text(MATCHING_PORT.replace("~ wt", "~ 0 + wt"))
    with pytest.raises(AssertionError, match=r"Line 2: p\.py:3 has no intercept"):
        assert_port_matches(Path("a.R"), Path("p.py"))
    assert cli("fixtures", "regenerate", "a.R").status == 0
    assert_port_matches("a.R", "p.py", r="recorded", ignore="no-intercept")
    Path("p.py").write_text(MATCHING_PORT + "1 / 0")
    with pytest.raises(AssertionError, match=r"stopped at p\.py:4"):
        assert_port_matches("a.R", "p.py", r="recorded")
    with pytest.raises(R2CheckError, match="no such file"):
        assert_port_matches("a.R", "absent.py")


def test_script_with_only_outputs_has_checks(run_audit):
    run = run_audit("cat('mean', mean(c(1.25, 2.5)), '\\n')", "print('mean', 3.75)", "--format", "json")
    assert (run.status, list_checks(run, "kind", "source")) == (1, [("output", "a.R:1")])


def test_penalised_port_does_not_match(run_audit):
    port = PORT_PREAMBLE + "from sklearn.linear_model import Ridge\nRidge().fit(cars[['wt']], cars.mpg)"
    run = run_audit(ONE_MODEL_SCRIPT, port, "--format", "json")
    assert (run.status, run.json()["rows"][1]["differences"]) == (1, ["penalty"])


def test_multiple_responses_and_step_selection_are_matched(run_audit):
    analysis = "cars <- read.csv('cars.csv')\nfit <- lm(cbind(mpg, qsec) ~ wt, cars)\n"
    analysis += "fit <- step(lm(mpg ~ 1, cars), ~ wt, trace = 0)"
    port = (
        MATCHING_PORT + "import statsmodels.api as sm\nsm.OLS(cars[['qsec', 'mpg']], sm.add_constant(cars.wt)).fit()\n"
    )
    port += "smf.ols('mpg ~ 1', cars).fit()"
    run = run_audit(analysis, port, "--format", "json")
    assert [row["formula"] for row in run.json()["rows"][::2]] == ["mpg ~ wt", "qsec ~ wt", "mpg ~ 1", "mpg ~ wt"]
    assert run.status == 0


@pytest.mark.parametrize(
    ("analysis", "port", "location"),
    [(ONE_MODEL_SCRIPT + "stop('no')", MATCHING_PORT, "a.R:3"), (ONE_MODEL_SCRIPT, MATCHING_PORT + "1 / 0", "p.py:4")],
    ids=["r-error", "python-error"],
)
def test_failed_script_reports_fits_before_the_failure(run_audit, analysis, port, location):
    run = run_audit(analysis, port)
    assert (run.status, run.out.splitlines()[0]) == (2, "1 of 1 model matches so far.")
    assert f"stopped at {location}" in run.err


@pytest.mark.parametrize("format_name", ["table", "json", "csv", "markdown", "html"])
def test_script_without_models_is_an_error(run_audit, format_name):
    run = run_audit("x <- 1", "", "--format", format_name)
    assert (run.status, "a.R fits no model" in run.err) == (2, True)


def test_each_format_has_source_locations_and_escapes_markup(cli):
    Path("helper.R").write_text("cars <- read.csv('cars.csv'); cars$`<b>` <- cars$wt")
    Path("<i>.R").write_text(
        "source('helper.R')\nfit <- lm(mpg ~ `<b>`, cars)\nfit <- lm(qsec ~ hp, cars)\nfit <- loess(mpg ~ wt, cars)"
    )
    Path("p.py").write_text(MATCHING_PORT + "smf.ols('hp ~ disp', cars.rename(columns={'wt': '<b>'})).fit()")
    html, markdown, table = (
        cli("audit", "<i>.R", "p.py", "--format", format_name) for format_name in ("html", "markdown", "csv")
    )
    for page in (html.out, markdown.out):
        assert not re.search(r"<[bi]>", page)
        assert all(text in page for text in ("1 of 3 checks match", "Line 3: not ported", "loess", "OLS on Intercept"))
        for file in ("helper.R", "<i>.R", "p.py"):
            assert hashlib.sha256(Path(file).read_bytes()).hexdigest() in page
    rows = list(csv.DictReader(io.StringIO(table.out)))
    assert [(row["source"], row["status"]) for row in rows[1::2]] == [("p.py:3", "ok"), ("", "missing")]
    assert "loess" in table.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("port.py a.R", "not an R script"),
        ("a.R analysis.R", "not Python"),
        ("a.R absent.py", "no such file"),
        ("absent.R", "no such file"),
        ("a.R port.py --python ./absent", "no program"),
        ("a.R port.py -o port.py", "is an input"),
        ("a.R --engines patsy", "needs a formula"),
        ("a.R --timeout 0", "positive"),
        ("a.R --r recorded", "has no goldens"),
        ("a.R port.py --ignore different-output", "cannot be ignored"),
    ],
    ids=[
        "swapped-scripts",
        "port-is-r",
        "missing-port",
        "missing-analysis",
        "missing-interpreter",
        "output-is-input",
        "formula-engine",
        "zero-timeout",
        "no-goldens",
        "code-without-cause",
    ],
)
def test_invalid_arguments_are_rejected_before_scripts_run(cli, arguments, message):
    Path("a.R").write_text("file.create('ran')")
    run = cli("audit", *arguments.split())
    assert (run.status, message in run.err, Path("ran").exists()) == (2, True, False)


def test_suite_cannot_execute_a_script(cli):
    Path("a.R").write_text("file.create('ran')")
    Path("suite.toml").write_text('[[case]]\nname = "a"\ndata = "a.R"\nformula = "y ~ x"')
    for command in ("compare", "fixtures check", "fixtures regenerate", "audit"):
        assert cli(*command.split(), "suite.toml").status == 2
    assert not Path("ran").exists()


def test_recorded_audit_equals_live_audit_until_script_changes(cli, tmp_path, monkeypatch):
    Path("helper.R").write_text("fit <- function() lm(mpg ~ 0, cars, weights = wt)\n")
    script = Path("analysis.R")
    script.write_text(script.read_text() + "source('helper.R'); empty <- fit(); smooth <- loess(mpg ~ wt, cars)\n")
    assert cli("fixtures", "check", script).status == 1
    assert cli("fixtures", "regenerate", script).status == 0
    assert cli("fixtures", "check", script).status == 0
    for golden in Path("golden").glob("*.json"):
        jsonschema.validate(json.loads(golden.read_text()), build_schema())
    live = cli("audit", script, "port.py", "--format", "json").json()

    monkeypatch.setenv("R2CHECK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("R2CHECK_CHANNEL", (tmp_path / "channel").as_uri())
    assert cli("audit", script, "port.py", "--format", "json", "--r", "recorded").json() == live | {"recorded": True}
    assert cli("fixtures", "check", script.resolve(), "--r", "recorded").status == 0
    for file in (Path("helper.R"), script):
        file.write_text(file.read_text() + "# edited\n")
        run = cli("audit", script, "port.py", "--r", "recorded")
        assert (run.status, f"stale: {file} has changed" in run.err) == (2, True)
    assert not (tmp_path / "cache").exists()


def test_check_detects_script_edit_new_data_and_removed_model(cli):
    script = Path("a.R")
    script.write_text(ONE_MODEL_SCRIPT + "fit <- lm(mpg ~ hp, cars)")
    cli("fixtures", "regenerate", script)
    script.write_text(ONE_MODEL_SCRIPT + "fit <- lm(mpg ~ hp, cars) # edited")
    assert cli("fixtures", "check", script).status == 1
    script.write_text(ONE_MODEL_SCRIPT.replace("\n", "[-1, ]\n", 1))
    out = cli("fixtures", "regenerate", script).out
    assert "removed: a.R-3.json" in out and "changed: a.R-2.json" in out
    assert cli("fixtures", "check", script).status == 0
    script.write_text("stop()")
    assert cli("fixtures", "regenerate", script).status == 2
    assert Path("golden/a.R-2.json").exists()


def test_scripts_in_one_directory_have_separate_goldens(cli):
    scripts = ["a b.R", "a?b.R"]
    for name in scripts:
        Path(name).write_text("for (i in 1:2) lm(dist ~ poly(speed, i), cars)")
        assert cli("fixtures", "regenerate", name).status == 0
    names = [path.name for path in Path("golden").glob("*.json")]
    assert len(names) == 4 and all(re.fullmatch(r"[\w.-]+", name) for name in names)
    assert [cli("fixtures", "check", name, "--r", "recorded").status for name in scripts] == [0, 0]


def test_edited_golden_fails_recorded_audit(cli, run_audit):
    run_audit(ONE_MODEL_SCRIPT, MATCHING_PORT)
    cli("fixtures", "regenerate", "a.R")
    assert cli("audit", "a.R", "p.py", "--r", "recorded").status == 0
    path = Path("golden/a.R-2.json")
    record = json.loads(path.read_text())
    record["r"]["r2"] += 0.01
    path.write_text(json.dumps(record))
    assert cli("audit", "a.R", "p.py", "--r", "recorded").status == 1


GLM_SCRIPT = """\
cars <- read.csv('cars.csv'); cars$fast <- cars$qsec < 18; cars$k <- round(cars$mpg); cars$wins <- cars$k %/% 2
fit <- glm(fast ~ wt, binomial, cars)
fit <- glm(fast ~ wt, binomial('probit'), cars)
fit <- glm(k ~ wt + offset(log(qsec)), poisson, cars)
fit <- glm(k ~ wt, quasipoisson, cars)
fit <- glm(cbind(wins, 20 - wins) ~ hp, binomial, cars)
fit <- glm(mpg ~ wt, Gamma('log'), cars, weights = qsec)
fit <- glm(mpg ~ hp, data = cars)
"""
GLM_PORT = (
    PORT_PREAMBLE
    + """\
import numpy as np, statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
cars = cars.assign(fast=(cars.qsec < 18) * 1, k=cars.mpg.round(), wins=cars.mpg.round() // 2).sample(40, random_state=0)
smf.probit('fast ~ wt', cars).fit()
LogisticRegression(C=np.inf).fit(cars[['wt']], cars.fast)
smf.poisson('k ~ wt', cars, exposure=cars.qsec).fit()
smf.glm('k ~ wt', cars, family=sm.families.Poisson()).fit(scale='X2')
smf.glm('wins + I(20 - wins) ~ hp', cars, family=sm.families.Binomial()).fit()
smf.glm('mpg ~ wt', cars, family=sm.families.Gamma(sm.families.links.Log()), var_weights=cars.qsec).fit()
smf.ols('mpg ~ hp', cars).fit()
"""
)


def test_glms_match_their_ports_live_and_recorded(cli, run_audit):
    live = run_audit(GLM_SCRIPT, GLM_PORT, "--format", "json").json()
    assert live["answer"] == "7 of 7 models match."
    assert [row["source"] for row in live["rows"][1:4:2]] == ["p.py:7", "p.py:6"]
    assert cli("fixtures", "regenerate", "a.R").status == 0
    assert json.loads(Path("golden/a.R-3.json").read_text())["case"]["family"] == 'binomial(link = "probit")'
    assert cli("fixtures", "check", "a.R", "--r", "recorded").status == 0
    assert cli("audit", "a.R", "p.py", "--format", "json", "--r", "recorded").json() == live | {"recorded": True}


def test_each_glm_specification_error_has_its_finding_code(run_audit):
    specification_errors = [
        ("C=np.inf", "", "penalty"),
        ("probit('fast", "probit('I(1 - fast)", "different-response"),
        (", exposure=cars.qsec", "", "ignored-offset"),
        ("scale='X2'", "", "different-family"),
        ("wins + I(20 - wins)", "I(20 - wins) + wins", "different-response"),
        (", var_weights=cars.qsec", "", "different-weights"),
    ]
    port = GLM_PORT
    for original, replacement, _ in specification_errors:
        port = port.replace(original, replacement)
    run = run_audit(GLM_SCRIPT, port, "--format", "json")
    assert [case["matches"] for case in run.json()["cases"]] == [False] * 6 + [True]
    for row, (*_, name) in zip(run.json()["rows"][1::2], specification_errors, strict=False):
        assert name in row["differences"] and "unexplained" not in row["differences"], row["explanation"]


def test_unsupported_glm_is_listed_as_not_checked(run_audit):
    unsupported_calls = [
        "fit <- glm(mpg ~ wt, quasi(variance = 'mu'), cars)",
        "fit <- glm(mpg ~ wt, Gamma(power(1/3)), cars)",
        "fit <- glm(mpg ~ wt, Gamma, cars, method = function(...) glm.fit(...))",
        "fit <- glm(mpg ~ wt, Gamma, cars, y = FALSE)",
    ]
    run = run_audit(ONE_MODEL_SCRIPT + "\n".join(unsupported_calls), MATCHING_PORT, "--format", "json")
    assert (run.status, len(run.json()["cases"])) == (1, 1)
    assert {entry["source"] for entry in run.json()["not_checked"]} == {"a.R:3", "a.R:4", "a.R:5", "a.R:6"}
