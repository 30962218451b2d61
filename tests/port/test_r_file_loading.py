"""A ported script reads the user's .rds or .RData file, and never contains its rows."""

import runpy
import subprocess

import pytest
from support.generated_scripts import get_printed_r2, get_ruff_errors

from harness.rbridge.install import DEFAULT_R, ensure_r

FRAME_CODE = "set.seed(1); d <- data.frame(y = c(731.25, rnorm(29)), x = runif(30), g = c('a', 'b', 'c'))\n"
SAVE_CODE = {"rds": "saveRDS(d, 'd.rds')", "RData": "f <- function(x) x; save(f, d, file = 'd.RData')"}


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_r(code):
    return subprocess.check_output([ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", "-e", code], text=True)


@pytest.mark.parametrize(
    ("mutation", "formula", "suffix"),
    [
        pytest.param("d$m <- matrix(rnorm(60), 30)", "y ~ x + g", "rds", id="unused-matrix"),
        pytest.param("d$t <- as.POSIXlt(.Date(1:30)); d$l <- rep(list(lm), 30)", "y ~ x", "rds", id="unused-lists"),
        pytest.param("d$m <- data.frame(a = 1:30, b = 1)", "y ~ x + g", "RData", id="workspace"),
        pytest.param("d$x <- scale(d$x); d$m <- matrix(rnorm(60), 30)", "y ~ .", "rds", id="used-matrices"),
    ],
)
def test_script_loads_file_without_embedding_rows(cli, tmp_path, mutation, formula, suffix):
    expected_r2 = float(run_r(f"{FRAME_CODE}{mutation}; {SAVE_CODE[suffix]}; cat(summary(lm({formula}, d))$r.squared)"))
    run = cli("port", f"d.{suffix}", "-f", formula, "-o", "model.py")
    assert run.status == 0, run.err
    assert "731.25" not in (tmp_path / "model.py").read_text()
    assert get_printed_r2("model.py") == [pytest.approx([expected_r2] * 2, abs=1e-6)]
    assert not get_ruff_errors("model.py")
    run_r(f"{FRAME_CODE}{mutation}; d$y[1] <- 5; {SAVE_CODE[suffix]}")
    assert runpy.run_path("model.py")["load"]()["y"].iloc[0] == 5


def test_file_that_rdata_cannot_parse_is_rejected(cli):
    run_r(f"{FRAME_CODE}d$bytes <- as.raw(1:30); {SAVE_CODE['rds']}")
    run = cli("port", "d.rds", "-f", "y ~ x")
    assert (run.status, run.out, "saveRDS" in run.err) == (2, "", True)
