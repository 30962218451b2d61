import os
import subprocess

import pytest

from harness.rbridge.install import DEFAULT_R, ensure_r


@pytest.fixture(scope="session")
def rscript():
    """Return a function that runs R code in a separate R process, independently of r2check's readers."""

    def run_script(code, directory):
        script = directory / "script.R"
        script.write_text(f'invisible(icuSetCollate(locale = "en_US"))\n{code}\n', encoding="utf-8")
        environment = {key: value for key, value in os.environ.items() if not key.startswith("R_")}
        environment |= {"LC_ALL": "C.UTF-8", "TZ": "UTC"}
        command = [ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", script]
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, encoding="utf-8")
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_script
