"""Tests of the R worker process: installation, crashes, reuse, concurrency and cleanup."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import harness
from harness.cli.doctor import get_rpy2_requirement
from harness.rbridge import process
from harness.rbridge.install import DEFAULT_R, ensure_r

R2CHECK = [sys.executable, "-m", "harness"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("tools::pskill(Sys.getpid(), 9)", "R ended by signal 9"),
        ("quit('no', 3)", "R ended with status 3"),
        ("repeat {}", "no answer in 3 s"),
    ],
    ids=["signal", "exit", "timeout"],
)
def test_worker_crash_or_timeout_fails_only_one_case(cli, noise, fault, message):
    formulas = ["-f", "y ~ x", "-f", f"y ~ I({fault})", "-f", "y ~ 0 + x"]
    run = cli("compare", noise, *formulas, "--allow-r-code", "--timeout", 3, "--engines", "r", "--format", "json")
    rows = run.json()["rows"]
    assert ([row["status"] for row in rows], run.status) == (["ok", "refused", "ok"], 2)
    assert message in rows[1]["message"]


@pytest.mark.parametrize(
    ("signal_number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)],
    ids=["SIGINT", "SIGTERM", "SIGKILL"],
)
def test_no_worker_outlives_its_parent(noise, tmp_path, signal_number, status):
    ensure_r(DEFAULT_R)
    blocking_formula = f"y ~ I({{file.create('{tmp_path}/busy'); repeat {{}}}})"
    command = [*R2CHECK, "compare", noise, "-f", blocking_formula, "--allow-r-code"]
    # A test runner in the background may ignore SIGINT, and its children would inherit that.
    with psutil.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as parent:
        wait_until((tmp_path / "busy").exists)
        (worker,) = parent.children()
        parent.send_signal(signal_number)
        assert (parent.communicate()[1], parent.returncode) == (b"", status)

    def has_worker_exited():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_worker_exited)


def test_worker_is_reused_and_replaced_after_it_exits(noise):
    def get_worker_pid():
        (row,) = harness.compare(noise, "I(y * 0 + Sys.getpid()) ~ 1", engines="r", allow_r_code=True).rows
        return round(row["coefficients"]["(Intercept)"])

    first = get_worker_pid()
    assert get_worker_pid() == first
    os.kill(first, signal.SIGKILL)
    wait_until(
        lambda: psutil.Process(first).status() == psutil.STATUS_ZOMBIE and psutil.Process(first).num_threads() == 1
    )
    assert get_worker_pid() != first


def test_concurrent_threads_receive_the_correct_results(trial_csv):
    def compute_ranks(degree):
        return {row["rank"] for row in harness.compare(trial_csv, f"y ~ poly(x, {degree})").rows}

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(compute_ranks, range(1, 9))) == [{degree + 1} for degree in range(1, 9)]


def test_worker_ignores_user_profile_and_path_variables(noise, tmp_path, write):
    write(".Rprofile", f"file.create('{tmp_path}/ran'); options(contrasts = c('contr.sum', 'contr.poly'))")
    (tmp_path / "path" / "rpy2").mkdir(parents=True)
    (tmp_path / "path" / "rpy2" / "__init__.py").write_text("raise SystemExit")
    user_environment = {
        "R_PROFILE_USER": f"{tmp_path}/.Rprofile",
        "R_HOME": "/absent",
        "PYTHONPATH": f"{tmp_path}/path",
    }
    run = subprocess.run(
        [*R2CHECK, "compare", noise, "-f", "y ~ x"],
        cwd=tmp_path,
        env=os.environ | user_environment,
        capture_output=True,
    )
    assert (run.returncode, (tmp_path / "ran").exists()) == (0, False)


@pytest.fixture
def empty_r_cache(tmp_path, monkeypatch):
    """Return the path of an empty R cache, with the conda channel set to an empty directory."""
    monkeypatch.setenv("R2CHECK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("R2CHECK_CHANNEL", (tmp_path / "channel").as_uri())
    process.kill_all_workers()
    return tmp_path / "cache"


def test_failed_install_leaves_no_prefix_and_suggests_alternatives(cli, empty_r_cache):
    (empty_r_cache / f"r-{DEFAULT_R}.partial" / "prefix").mkdir(parents=True)
    run = cli("compare")
    assert (run.status, run.out) == (2, "")
    assert f"Installing R {DEFAULT_R}" in run.err
    assert "`--r system`" in run.err
    assert "`--r recorded`" in run.err
    assert not (empty_r_cache / f"r-{DEFAULT_R}").exists()


def test_cache_path_with_a_space_is_rejected_before_download(cli, empty_r_cache, monkeypatch):
    monkeypatch.setenv("R2CHECK_CACHE", str(empty_r_cache / "my cache"))
    assert "set R2CHECK_CACHE" in cli("compare").err
    assert not empty_r_cache.exists()


def test_compare_works_inside_a_running_event_loop(noise):
    async def run_notebook_cell():
        return harness.compare(noise, "y ~ x")

    assert len(asyncio.run(run_notebook_cell()).table) == 4


def test_recorded_mode_needs_no_r_and_is_labelled(cli, empty_r_cache):
    run = cli("compare", "--r", "recorded")
    assert (run.status, empty_r_cache.exists()) == (0, False)
    assert run.out.startswith("R's side is a recording")
    assert "0.7525" in run.out


def test_doctor_reports_a_working_installation(cli):
    ensure_r(DEFAULT_R)
    run = cli("doctor")
    assert run.status == 0
    assert f"ok      --r {DEFAULT_R}: R {DEFAULT_R} with rpy2" in run.out


def test_doctor_suggests_fixes_for_a_broken_installation(cli, empty_r_cache, monkeypatch):
    (empty_r_cache / f"r-{DEFAULT_R}").mkdir(parents=True)
    monkeypatch.setenv("R_HOME", "/absent")
    run = cli("doctor", "--r", "system")
    assert run.status == 2
    assert f"Delete {empty_r_cache}/r-{DEFAULT_R}" in run.out
    assert "BROKEN  --r system: there is no R in R_HOME" in run.out
    assert (get_rpy2_requirement("4.2.2"), get_rpy2_requirement("4.10.0")) == ("rpy2==3.5.17", "rpy2")


def test_help_imports_no_numerical_library():
    run = subprocess.run([sys.executable, "-X", "importtime", *R2CHECK[1:], "--help"], capture_output=True, text=True)
    imported = {line.split()[-1] for line in run.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "scipy", "pyarrow", "statsmodels", "sklearn"}
