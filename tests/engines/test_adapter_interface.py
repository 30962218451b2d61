"""The contract between an adapter and the audit: discovery, hooks, errors and the extracted record."""

import ast
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.adapters.base import ExtractedCovariance, ExtractedFit
from harness.audit.injected.serialize import encode_value
from harness.engines.deserialize import decode_fit, deserialize_fit
from harness.model.record import ModelRecord
from harness.solver.linear_record import LinearRecord

HARNESS_DIRECTORY = Path(harness.__file__).parent

TOY_LIBRARY = """
class Result:
    def __init__(self, kind):
        self.kind = kind

def fit_mean(y, kind):
    return Result(kind)
"""
TOY_ADAPTER = """
import numpy as np
from .base import Adapter, ExtractedFit, UnsupportedModelError

class ToyAdapter(Adapter):
    functions = ("toy.fit_mean",)

    def extract_fits(self, call):
        if call.result.kind == "unsupported":
            raise UnsupportedModelError("no such class")
        if call.result.kind == "defective":
            raise TypeError("planted error")
        y = np.array(call.arguments["y"])
        statistics = {"coefficients": y.mean(keepdims=True)}
        return [ExtractedFit("toy", "linear", ["one"], np.ones((len(y), 1)), y, statistics)]

ADAPTER = ToyAdapter()
"""
TOY_SCRIPT = """
from toy import fit_mean
fit_mean([1.0, 3.0], "supported")
fit_mean([1.0, 3.0], "unsupported")
fit_mean([1.0, 3.0], "defective")
"""
# This runs in a copy of the package that has the toy adapter.
CAPTURE_SCRIPT = """
import pathlib, pickle, sys
from harness.audit.capture_python import PortScript
port = PortScript(pathlib.Path("port.py"), sys.executable).run(60)
coefficients = [fit.record.statistics["coefficients"].tolist() for fit in port.fits]
unchecked = [(call.cause, repr(call)) for call in port.metadata.unchecked]
pathlib.Path("captured").write_bytes(pickle.dumps((coefficients, unchecked)))
"""


@pytest.mark.parametrize("path", sorted(HARNESS_DIRECTORY.glob("adapters/*.py")), ids=lambda path: path.name)
def test_adapter_has_python_38_syntax_and_imports_only_numpy(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    assert {module.partition(".")[0] for module in modules} <= {"numpy", *sys.stdlib_module_names}


@pytest.mark.parametrize(("model_class", "record_type"), [("linear", LinearRecord), ("iv", ModelRecord)])
def test_encoded_fit_is_deserialized_by_model_class(model_class, record_type):
    matrix = np.column_stack([np.ones(3), [1.0, 2, 4]])
    instruments = matrix**2 if model_class == "iv" else None
    fit = ExtractedFit("toy", model_class, ["one", "x"], matrix, np.arange(3.0), {"n": np.float64(3)})
    fit.instruments = instruments
    fit.row_labels = np.array([5, 2, 7])
    fit.covariance = ExtractedCovariance("cluster", np.array([0, 1, 1]))
    fit.settings = {"method": "toy"}
    record = deserialize_fit(decode_fit(pickle.loads(pickle.dumps(encode_value(fit)))))
    assert (type(record), record.model_class, record.settings) == (record_type, model_class, {"method": "toy"})
    assert (record.statistics, record.sample.rows.tolist()) == ({"n": 3}, [5, 2, 7])
    assert record.metadata.covariance.by.values.tolist() == [0, 1, 1]
    np.testing.assert_array_equal(record.sample.matrix, matrix)
    np.testing.assert_array_equal(record.sample.instruments, instruments)


def test_new_adapter_is_one_file_and_only_its_error_means_unsupported(tmp_path):
    shutil.copytree(HARNESS_DIRECTORY, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "harness" / "adapters" / "toy.py").write_text(TOY_ADAPTER)
    (tmp_path / "toy.py").write_text(TOY_LIBRARY)
    (tmp_path / "port.py").write_text(TOY_SCRIPT)
    subprocess.run([sys.executable, "-c", CAPTURE_SCRIPT], cwd=tmp_path, check=True)
    coefficients, unchecked = pickle.loads((tmp_path / "captured").read_bytes())
    assert coefficients == [[2.0]]
    assert [cause for cause, _ in unchecked] == ["kind", "unreadable"]
    assert "TypeError: planted error" in unchecked[1][1]
