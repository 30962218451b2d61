"""A new model class needs one adapter file for each language, and no other change."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.audit.capture_r import build_analysis
from harness.audit.r_process import start_script
from harness.common.paths import R_SCRIPTS_DIRECTORY
from harness.model.record import ModelRecord
from harness.model.sample import Sample
from harness.rbridge.install import DEFAULT_R, ensure_r
from harness.solver.linear_record import LinearRecord

# The fitter's on.exit() has no add = TRUE, so it would remove a plain exit hook.
PACKAGE_CODE = """
ridge <- function(formula, data, lambda, subclass = NULL) {
  on.exit(cat("", file = "exit_code_ran"))
  frame <- stats::model.frame(formula, data = data)
  x <- stats::model.matrix(formula, frame)
  covariance <- solve(crossprod(x) + diag(lambda, ncol(x)))
  beta <- drop(covariance %*% crossprod(x, frame[[1]]))
  fit <- list(
    coefficients = beta, fitted.values = drop(x %*% beta), covariance = covariance, lambda = lambda,
    terms = attr(frame, "terms"), model = frame, call = match.call()
  )
  structure(fit, class = c(subclass, "ridge"))
}
vcov.ridge <- function(object, ...) object$covariance
"""
ADAPTER_CODE = """
FITTERS <- "ridge"
EXTRACTORS <- list(create_extractor(list("ridge"), "ridge", get_settings = function(fit) list(lambda = fit$lambda)))
"""
PYTHON_PACKAGE_CODE = """
import numpy as np

class Ridge:
    def fit(self, matrix, response, penalty, error=0):
        self.matrix, self.response, self.penalty = matrix, response, penalty
        self.beta = np.linalg.solve(matrix.T @ matrix + penalty * np.eye(2), matrix.T @ response) + error
        return self
"""
PYTHON_ADAPTER_CODE = """
from .base import Adapter, ExtractedFit

class RidgeAdapter(Adapter):
    modules = ("ridgefit",)
    methods = ("fit",)

    def extract_fits(self, call):
        fit = call.result
        statistics, settings = {"coefficients": fit.beta}, {"lambda": str(fit.penalty)}
        return [ExtractedFit("ridgefit", "ridge", ["1", "x"], fit.matrix, fit.response, statistics, settings=settings)]

ADAPTER = RidgeAdapter()
"""
PORT_CODE = """import numpy as np, ridgefit
ridgefit.Ridge().fit(np.array([[1.0, 1], [1, 2], [1, 4], [1, 5]]), np.array([1.0, 4, 3, 9]), {arguments})
"""
SCRIPT_CODE = """library(ridgefit)
d <- data.frame(y = c(1, 4, NA, 3, 9), x = 1:5)
fit <- ridge(y ~ x, d, 2)
ridge(y ~ x, d, 2, subclass = "other")
lm(y ~ x, d)
"""
MATRIX = np.array([[1.0, 1], [1, 2], [1, 4], [1, 5]])
RESPONSE = np.array([1.0, 4, 3, 9])
COVARIANCE = np.linalg.inv(MATRIX.T @ MATRIX + 2 * np.eye(2))
COEFFICIENTS = COVARIANCE @ MATRIX.T @ RESPONSE


@pytest.fixture(scope="module")
def library_directory(tmp_path_factory):
    package = tmp_path_factory.mktemp("ridgefit")
    (package / "R").mkdir()
    (package / "R" / "ridge.R").write_text(PACKAGE_CODE)
    (package / "DESCRIPTION").write_text("Package: ridgefit\nVersion: 1.0\n")
    (package / "NAMESPACE").write_text("export(ridge)\nimportFrom(stats, vcov)\nS3method(vcov, ridge)\n")
    library = tmp_path_factory.mktemp("library")
    command = [ensure_r(DEFAULT_R) / "bin" / "R", "CMD", "INSTALL", "--no-test-load", "-l", library, package]
    subprocess.run(command, check=True, capture_output=True)
    return library


@pytest.fixture(autouse=True)
def adapter_directory(tmp_path, monkeypatch, library_directory):
    """Return the adapter directory of a copy of r_scripts/, which the capture then uses."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("R_HOME", str(ensure_r(DEFAULT_R) / "lib" / "R"))
    monkeypatch.setenv("R_LIBS", str(library_directory))
    scripts_directory = shutil.copytree(R_SCRIPTS_DIRECTORY, tmp_path / "r_scripts")
    monkeypatch.setattr("harness.audit.r_process.R_SCRIPTS_DIRECTORY", scripts_directory)
    Path("a.R").write_text(SCRIPT_CODE)
    return scripts_directory / "adapters"


def capture_analysis(name):
    analysis = build_analysis(Path(name), start_script(name, "system").wait_for_result())
    assert analysis.metadata.failure is None
    return analysis


def list_unchecked_calls(analysis):
    return [(call.location.line, call.function, call.cause, call.count) for call in analysis.metadata.unchecked]


def test_model_class_without_adapter_is_unchecked():
    analysis = capture_analysis("a.R")
    assert [model.location.line for model in analysis.models] == [5]
    assert list_unchecked_calls(analysis) == [(3, "ridge", "kind", 1), (4, "ridge", "kind", 1)]


def test_adapter_file_adds_records_for_its_exact_class(adapter_directory):
    (adapter_directory / "ridgefit.R").write_text(ADAPTER_CODE)
    analysis = capture_analysis("a.R")
    ridge, linear = analysis.models
    assert list_unchecked_calls(analysis) == [(4, "ridge", "kind", 1)]
    assert (type(linear.record), linear.record.model_class) == (LinearRecord, "linear")
    assert (ridge.location.line, ridge.case.formula, ridge.missing_rows["y"].tolist()) == (3, "y ~ x", [2])
    assert Path("exit_code_ran").exists()

    record = ridge.record
    assert (type(record), type(record.sample)) == (ModelRecord, Sample)
    assert (record.model_class, record.settings) == ("ridge", {"lambda": "2"})
    assert (record.sample.names, record.sample.rows.tolist()) == (["(Intercept)", "x"], [0, 1, 3, 4])
    assert (record.sample.matrix.tolist(), record.sample.response.tolist()) == (MATRIX.tolist(), RESPONSE.tolist())
    assert record.statistics["coefficients"] == pytest.approx(COEFFICIENTS)
    assert record.statistics["vcov"] == pytest.approx(COVARIANCE.ravel())
    assert record.statistics["std_errors"] == pytest.approx(np.sqrt(np.diag(COVARIANCE)))
    assert record.statistics["fitted"] == pytest.approx(MATRIX @ COEFFICIENTS)


def test_extraction_error_makes_the_model_unchecked(adapter_directory):
    failing_adapter = ADAPTER_CODE.replace("get_settings =", "extract_values = function(...) stop('x'), get_settings =")
    (adapter_directory / "ridgefit.R").write_text(failing_adapter)
    assert list_unchecked_calls(capture_analysis("a.R"))[0] == (3, "ridge", "failed", 1)


@pytest.mark.parametrize(
    ("arguments", "exit_status", "codes"),
    [("2", 0, []), ("3", 1, ["different-estimator"]), ("2, error=0.01", 1, ["unexplained"])],
    ids=["same", "other-setting", "other-estimates"],
)
def test_two_adapter_files_make_a_class_auditable(adapter_directory, tmp_path, arguments, exit_status, codes):
    (adapter_directory / "ridgefit.R").write_text(ADAPTER_CODE)
    harness_copy = shutil.copytree(Path(harness.__file__).parent, tmp_path / "harness")
    (harness_copy / "adapters" / "ridgefit.py").write_text(PYTHON_ADAPTER_CODE)
    Path("ridgefit.py").write_text(PYTHON_PACKAGE_CODE)
    Path("a.R").write_text("\n".join(SCRIPT_CODE.splitlines()[:3]))
    Path("port.py").write_text(PORT_CODE.format(arguments=arguments))
    command = [sys.executable, "-m", "harness", "audit", "a.R", "port.py", "--r", "system", "--format", "json"]
    process = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (process.returncode, json.loads(process.stdout)["rows"][-1]["differences"]) == (exit_status, codes)
