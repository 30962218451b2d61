"""Time r2check and a script as alternating processes, and assert that their results agree. Linux only.

The script runs under the pinned R's own Python and compiled rpy2.
"""

import json
import os
import statistics
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measurement import R2CHECK, Measurement, measure_process

from harness.rbridge.install import DEFAULT_R, ensure_packages, ensure_r

PREFIX = ensure_r(DEFAULT_R)
PYTHON = PREFIX / "bin" / "python"


class Task(NamedTuple):
    """An analysis that both r2check and baseline.py can run."""

    name: str  # a key of TASKS in baseline.py
    options: dict[str, Any]  # of `compare`
    get_statistic: Callable[[dict[str, Any]], float] = itemgetter("reported_r2")  # what baseline.py prints

    def get_options(self, data: Path) -> dict[str, Any]:
        """Return `options`, with `data` as the test table if the task has one."""
        return {key: data if key == "test" else value for key, value in self.options.items()}


LM = Task("lm", {})
WEIGHTS = Task("weights", {"weights": "1/(1 + x1^2)", "subset": "x2 > -1"})
LOGISTIC = Task("logistic", {"family": "binomial"})
FOLDS = Task("folds", {"folds": "fold"}, itemgetter("cv_r2"))
TEST = Task("test", {"test": "the table itself"}, itemgetter("test_r2"))
ANOVA = Task("anova", {"anova": 2}, lambda row: row["anova"]["x1"]["sum_sq"])
CLUSTER = Task("cluster", {"vcov": "cluster(g)"}, lambda row: row["std_errors"]["x1"])


@cache
def prepare_baseline_environment() -> dict[str, str]:
    """Install this environment's library versions for the Python that has rpy2, and return its variables."""
    pins = [f"{name}=={version(name)}" for name in ("numpy", "scipy", "pandas", "pyarrow", "statsmodels", "patsy")]
    target = PREFIX.with_name(f"benchmark-{'-'.join(pins)}")
    if not target.is_dir():
        measure_process([sys.executable, "-m", "pip", "--python", PYTHON, "install", "--target", target, *pins])
    return {
        "R_HOME": str(PREFIX / "lib" / "R"),
        "R_LIBS": ":".join(ensure_packages(DEFAULT_R, ["sandwich"]).libraries),
        "PATH": f"{PREFIX / 'bin'}:{os.defpath}",
        "PYTHONPATH": str(target),
    }


def _compute_median(runs: list[Measurement]) -> Measurement:
    seconds = statistics.median(run.seconds for run in runs)
    megabytes = statistics.median(run.megabytes for run in runs)
    return Measurement(seconds, megabytes, runs[0].output)


def measure_pair(
    task: Task, data: Path, formulas: list[str], round_count: int, *, statsmodels_only: bool = False
) -> tuple[Measurement, Measurement]:
    """Return the median measurements of baseline.py and of r2check over `round_count` runs of `task`.

    Both run R and statsmodels. With `statsmodels_only`, the baseline omits R, and r2check runs four engines.
    """
    r2check_command = [R2CHECK, "compare", data, *(f"--formula={formula}" for formula in formulas)]
    r2check_command += [f"--{key}={value}" for key, value in task.get_options(data).items()]
    if not statsmodels_only:
        r2check_command += ["--engines", "r,statsmodels"]
    json_command = [*r2check_command, "--format=json"]
    libraries = "statsmodels" if statsmodels_only else "both"
    baseline_command = [PYTHON, Path(__file__).with_name("baseline.py"), libraries, task.name, data, *formulas]
    # The baseline prints no predictions, and a JSON report would contain them all.
    is_json_timed = task is not TEST
    baseline_runs = []
    r2check_runs = []
    for _ in range(round_count):
        baseline_runs.append(measure_process(baseline_command, prepare_baseline_environment()))
        r2check_runs.append(measure_process(json_command if is_json_timed else r2check_command))
    report = r2check_runs[0] if is_json_timed else measure_process(json_command)
    engines = ["statsmodels"] if statsmodels_only else ["r", "statsmodels"]
    actual = [task.get_statistic(row) for row in json.loads(report.output)["rows"] if row["engine"] in engines]
    np.testing.assert_allclose(actual, np.array(baseline_runs[0].output.split(), dtype=float), rtol=1e-8)
    return _compute_median(baseline_runs), _compute_median(r2check_runs)
