import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.cli.main import main
from harness.common.paths import BUILT_IN_SUITE
from harness.rbridge.install import DEFAULT_R, ensure_r


@pytest.fixture(scope="session", autouse=True)
def installed_r():
    """Install R first, so that the installation notice is not in the output of the first test."""
    ensure_r(DEFAULT_R)


@pytest.fixture
def cli(capsys):
    """Return a function that runs the command line in this process, so that tests share one R worker."""

    def run_cli(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return run_cli


@pytest.fixture
def write(tmp_path):
    """Return a function that writes `content` to the file `name` in `tmp_path` and returns its path."""

    def write_file(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding))
        return path

    return write_file


@pytest.fixture
def noise():
    return BUILT_IN_SUITE.parent / "data" / "noise.csv"


@pytest.fixture
def trial_csv():
    return BUILT_IN_SUITE.parent / "data" / "trial.csv"


@pytest.fixture
def frozen(tmp_path):
    """Return the path of a writable copy of the frozen format-1 suite."""
    return Path(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "suite")) / "suite.toml"
