"""An audit loses no model and no file, does not change the script's locale, and reports no absolute path."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from harness.audit.capture_log import read_log_files
from harness.audit.relative_paths import relativize_paths
from harness.rbridge.install import DEFAULT_R, ensure_r

FIT = "lm(y ~ x, read.csv('d.csv'))\n"
PORT = "import os, pandas as pd, statsmodels.formula.api as smf\nsmf.ols('y ~ x', pd.read_csv('d.csv')).fit()\n"
DATA = "x,y\n1,2\n2,5\n3,4\n4,9\n"
FORMATS = ["table", "json", "csv", "markdown", "html"]


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    directory = tmp_path / "my projé"
    directory.mkdir()
    monkeypatch.chdir(directory)
    Path("d.csv").write_text(DATA)
    Path("a.R").write_text(FIT)
    Path("p.py").write_text(PORT)
    return directory


# ---- The capture log ----

R_LOG = "log_path <- function() file.path(dirname(tempdir()), paste0('events-', Sys.getpid()))\n"
R_LIMIT = "system(paste0('prlimit --pid ', Sys.getpid(), ' --fsize=', sum(file.size(log_path()), na.rm = TRUE)))"
R_FULL = "file.rename(log_path(), 'kept'); file.symlink('/dev/full', log_path())"
R_RESTORE = "unlink(log_path()); file.rename('kept', log_path())"
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, /proc and prlimit")


def wrap_in_fork(code):
    return f"parallel::mccollect(parallel::mcparallel({{{FIT}{code}}}))"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        pytest.param(f"{{{R_FULL}; try({FIT}); {R_RESTORE}}}", "No space", id="disk-temporarily-full", marks=LINUX),
        pytest.param(wrap_in_fork(f"{R_FULL}; {FIT}{R_RESTORE}"), "No space", id="disk-full-in-fork", marks=LINUX),
        pytest.param(f"{R_LIMIT}\n{FIT}", "file size limit", id="size-limit", marks=LINUX),
        pytest.param(wrap_in_fork(f"{R_LIMIT}\n{FIT}"), "killed", id="size-limit-in-fork", marks=LINUX),
        pytest.param("unlink(dirname(tempdir()), recursive = TRUE)", "No such file", id="directory-removed"),
        pytest.param("unlink(log_path())", "event 1 is missing", id="log-removed"),
        pytest.param(f"cat('partial', file = log_path(), append = TRUE)\n{FIT}", "truncated", id="partial-event"),
        pytest.param(wrap_in_fork("cat('partial', file = log_path(), append = TRUE)"), "truncated", id="in-fork"),
        pytest.param(
            f"{{try(repeat x <- c(x, list(file('')))); {FIT}closeAllConnections()}}", "conn", id="connections"
        ),
    ],
)
def test_an_incomplete_r_log_is_a_failure(cli, code, cause):
    Path("a.R").write_text(f"x <- list(); {R_LOG}{FIT}{code}\n")
    run = cli("audit", "a.R", "--engines", "r", "--format", "json")
    assert (run.status, cause in run.err) == (2, True), run.err
    assert run.json()["analysis"]["stopped"]["cause"] == "capture"


def test_an_incomplete_log_writes_no_golden(cli):
    Path("a.R").write_text(R_LOG + FIT + wrap_in_fork("cat('partial', file = log_path(), append = TRUE)"))
    assert (cli("fixtures", "regenerate", "a.R").status, Path("golden").exists()) == (2, False)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        pytest.param("limit(1)\ntry: fit()\nexcept OSError: pass\nlimit(-1)", "too large", id="temporary-size-limit"),
        pytest.param(
            "if not os.fork():\n  try: limit(0); fit()\n  finally: os._exit(0)\nos.wait()", "large", id="fork"
        ),
        pytest.param("shutil.rmtree(log.parent)", "No such file", id="directory-removed"),
        pytest.param("log.unlink()", "event 1 is missing", id="log-removed"),
        pytest.param("log.write_bytes(log.read_bytes()[:-20])", "truncated", id="partial-event"),
    ],
)
def test_an_incomplete_python_log_is_a_failure(cli, tmp_path, monkeypatch, code, cause):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    setup = f"""import pathlib, resource, shutil
(log,) = pathlib.Path({str(tmp_path)!r}).glob('r2check-*/events-*')
def limit(size): resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
def fit(): smf.ols('y ~ 1', pd.read_csv('d.csv')).fit()
"""
    Path("p.py").write_text(PORT + setup + code)
    run = cli("audit", "a.R", "p.py", "--format", "json")
    assert (run.status, run.json()["port"]["stopped"]["cause"], cause in run.err) == (2, "capture", True), run.err


def test_log_truncated_inside_a_record_is_invalid(tmp_path):
    records = [struct.pack("d", 3) + b"abc" + struct.pack("dd", 3, number) for number in (1, 2, 3)]
    for length in range(len(records[1]) + 1):
        (tmp_path / "events-1").write_bytes(records[0] + records[1][:length] + records[2])
        (log,) = read_log_files(tmp_path)
        assert (len(log.payloads), bool(log.error)) == ((3, False) if length == len(records[1]) else (1, True))


# ---- The locale ----

SORTING = """source('é.R')
d <- data.frame(y = (1:10)^2, g = c('b', 'Z', 'é', 'A', 'a'))
fit <- lm(y ~ g, d)
writeLines(c(Sys.getlocale('LC_COLLATE'), Sys.getlocale('LC_CTYPE'), coef(fit)[1], nchar('é'), sort(d$g)), 'out.txt')
"""


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({}, id="unset", marks=LINUX),
        pytest.param({"LANG": "C"}, id="LANG-C", marks=LINUX),
        pytest.param({"LC_ALL": "C"}, id="LC_ALL-C"),
        pytest.param({"LANG": "C", "LC_CTYPE": "C.UTF-8"}, id="LC_CTYPE"),
        pytest.param({"LANG": "C.UTF-8"}, id="LANG-C.UTF-8"),
        pytest.param({"LC_ALL": "en_US.UTF-8"}, id="LC_ALL-en_US"),
    ],
)
def test_a_script_has_the_locale_of_plain_rscript(variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    environment |= variables
    Path("a.R").write_text(SORTING, "utf-8")
    Path("é.R").write_text("\nlm(dist ~ speed, cars, subset = speed != nchar('é'))", "utf-8")
    subprocess.run([ensure_r(DEFAULT_R) / "bin" / "Rscript", "a.R"], env=environment, check=True, capture_output=True)
    expected = Path("out.txt").rename("expected.txt").read_bytes()
    command = [sys.executable, "-m", "harness", "audit", "a.R", "--engines", "r", "--format", "json"]
    report = json.loads(subprocess.check_output(command, env=environment))
    assert Path("out.txt").read_bytes() == expected
    collation, character_type, intercept = expected.decode().splitlines()[:3]
    versions = report["analysis"]["versions"]
    assert (versions["LC_COLLATE"], versions["LC_CTYPE"]) == (collation, character_type)
    assert report["rows"][1]["coefficients"]["(Intercept)"] == pytest.approx(float(intercept))
    assert [row["source"] for row in report["rows"]] == ["é.R:2", "a.R:3"]
    assert list(report["analysis"]["files"]) == ["a.R", "é.R"]


def test_an_index_records_the_locale_and_opens_without_it(cli):
    cli("fixtures", "regenerate", "a.R")
    path = Path("golden/scripts/a.R.json")
    index = json.loads(path.read_text())
    assert index["versions"].pop("LC_COLLATE") and index["versions"].pop("LC_CTYPE")
    path.write_text(json.dumps(index))
    assert cli("fixtures", "check", "a.R").status == 0
    assert cli("audit", "a.R", "p.py", "--r", "recorded").status == 0


# ---- The output file ----


@pytest.mark.parametrize("output", ["d.csv", "symbolic.csv", "hard.csv"])
@pytest.mark.parametrize("r", [DEFAULT_R, "recorded"])
def test_output_path_of_a_data_file_is_rejected_before_the_script_runs(cli, output, r):
    Path("symbolic.csv").symlink_to("d.csv")
    Path("hard.csv").hardlink_to("d.csv")
    Path("a.R").write_text(FIT + "file.create('ran')")
    run = cli("audit", "a.R", "-o", output, "--r", r)
    assert (run.status, output in run.err, Path(output).read_text(), Path("ran").exists()) == (2, True, DATA, False)


@pytest.mark.parametrize(
    ("script", "code"),
    [("a.R", "setwd('golden'); cat('kept', file = '../out.csv', append = TRUE)"),
     ("p.py", "with open('out.csv', 'a') as file: file.write('kept')")],
    ids=["r", "python"],
)  # fmt: skip
@pytest.mark.parametrize("has_report", [False, True], ids=["new", "appended"])
def test_a_file_that_a_script_writes_is_not_replaced(cli, script, code, has_report):
    Path("golden").mkdir()
    if has_report:
        cli("audit", "a.R", "--engines", "r", "-o", "out.csv")
    Path(script).write_text(Path(script).read_text() + code)
    assert cli("audit", "a.R", "p.py", "-o", "out.csv").status == 2
    assert Path("out.csv").read_text().endswith("kept")


def test_a_report_in_any_format_is_replaced(cli):
    cli("fixtures", "regenerate", "a.R")
    Path("report").touch()
    for output_format in [*FORMATS, "table"]:
        assert cli("audit", "a.R", "--r", "recorded", "--format", output_format, "-o", "report").status == 0, (
            output_format
        )
    Path("report").write_text("1 of 1 model matches.\n\nR 4.5.3; Python 3.11.7\n")  # as version 0.2 wrote it
    assert cli("audit", "a.R", "--r", "recorded", "-o", "report").status == 0


# ---- Paths ----


def test_no_report_or_golden_has_an_absolute_path(cli, tmp_path):
    (tmp_path / "shared.R").write_text(FIT)
    (tmp_path / "shared.py").write_text(PORT)
    Path("a.R").write_text(
        "source('../shared.R')\nwriteLines('lm(dist ~ 1, cars)', f <- tempfile()); source(f)\n"
        "options(error = expression(NULL))\nstop(normalizePath('d.csv'), ' and ', tempdir())\n"
    )
    Path("p.py").write_text("import os, sys\nsys.path.append('..')\nimport shared\nopen(os.path.abspath('../absent'))")
    assert cli("fixtures", "regenerate", "a.R").status == 0
    assert cli("fixtures", "check", "a.R").status == 0
    texts = [path.read_text() for path in Path("golden").rglob("*.json")]
    texts += [cli("audit", "a.R", "--r", "recorded", "--format", output_format).out for output_format in FORMATS]
    report = cli("audit", "a.R", "p.py", "--format", "json").json()
    assert [list(report[script_key]["files"]) for script_key in ("analysis", "port")] == [
        ["a.R", "../shared.R"],
        ["p.py", "../shared.py"],
    ]
    assert report["not_checked"][0]["why"].endswith(": d.csv and <tmp>")
    assert report["port"]["stopped"]["reason"].endswith("'../absent'")
    assert not [text for text in [*texts, json.dumps(report)] if tmp_path.name in text or "Rtmp" in text]

    shutil.rmtree("golden")
    Path("a.R").write_text("stop(normalizePath('../shared.R'))")
    assert cli("audit", "a.R", "--format", "json").json()["analysis"]["stopped"]["reason"] == "../shared.R"


def test_only_paths_are_rewritten_in_a_message(project_directory):
    unchanged = "a/b, (a)/usr, 1 /2, km /h, ../usr/x, ~/usr/x and https://example.org/usr/x"
    assert relativize_paths(unchanged) == unchanged
    assert (
        relativize_paths(f"'{project_directory}', '{project_directory}2/x', '/usr/x'")
        == f"'.', '../{project_directory.name}2/x', '{os.path.relpath('/usr/x')}'"
    )
