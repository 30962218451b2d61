"""Time each feature through the command line and the Python API, on a small table and two large ones."""

import sys
import tempfile
import time
from pathlib import Path

from measurement import R2CHECK, measure_process
from paired_runs import ANOVA, CLUSTER, FOLDS, LM, LOGISTIC, TEST, WEIGHTS, Task, measure_pair
from workloads import SEVEN_PREDICTORS_AND_FACTOR, make_binary_table, make_formulas, make_table

import harness

ROW_COUNTS = (1_000, 100_000, 1_000_000)
ROUND_COUNTS = {1_000: 5, 100_000: 3, 1_000_000: 1}
FORMULA = f"y ~ {SEVEN_PREDICTORS_AND_FACTOR}"
FEATURES = {
    "lm": (LM, FORMULA, "parquet"),
    "CSV": (LM, FORMULA, "csv"),
    "interactions": (LM, "y ~ g * x1 + x2:x3", "parquet"),
    "splines": (LM, "y ~ bs(x1, df = 8) + bs(x2, df = 6) + x3", "parquet"),
    "weights": (WEIGHTS, FORMULA, "parquet"),
    "logistic": (LOGISTIC, f"won ~ {SEVEN_PREDICTORS_AND_FACTOR}", "parquet"),
    "folds": (FOLDS, FORMULA, "parquet"),
    "test": (TEST, FORMULA, "parquet"),
    "anova": (ANOVA, FORMULA, "parquet"),
    "vcov": (CLUSTER, FORMULA, "parquet"),
}


def ensure_table_file(directory: Path, row_count: int, file_type: str = "parquet") -> Path:
    """Return the path of a table of `row_count` rows in `directory`, writing it if it does not exist."""
    path = directory / f"{row_count}.{file_type}"
    if not path.exists():
        getattr(make_binary_table(row_count), f"to_{file_type}")(path, index=False)
    return path


def time_warm_call(task: Task, path: Path, formula: str) -> float:
    """Return the seconds that `harness.compare` takes in this process for `task`."""
    start = time.perf_counter()
    harness.compare(path, formula, **task.get_options(path))
    return time.perf_counter() - start


def benchmark_features(directory: Path, names: list[str]) -> None:
    """Print a table of timings for the keys of `FEATURES` in `names`."""
    print("| feature | rows | r2check | against the script | four engines | against statsmodels alone | API, warm |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names:
        task, formula, file_type = FEATURES[name]
        time_warm_call(task, ensure_table_file(directory, ROW_COUNTS[0], file_type), formula)
        for row_count in ROW_COUNTS:
            path = ensure_table_file(directory, row_count, file_type)
            script, two_engines = (run.seconds for run in measure_pair(task, path, [formula], ROUND_COUNTS[row_count]))
            statsmodels_only, four_engines = (
                run.seconds
                for run in measure_pair(task, path, [formula], ROUND_COUNTS[row_count], statsmodels_only=True)
            )
            cells = f"{two_engines:.1f} s | {script / two_engines:.1f}× as fast"
            cells += f" | {four_engines:.1f} s | {four_engines / statsmodels_only:.2f}× the time"
            print(f"| {name} | {row_count:,} | {cells} | {time_warm_call(task, path, formula):.2f} s |", flush=True)


def benchmark_commands(directory: Path) -> None:
    """Print a table of the time and memory of the commands that have no baseline."""
    suite = directory / "suite.toml"
    make_table(1_000).to_parquet(directory / (data := "suite.parquet"))
    suite.write_text(
        "".join(
            f'[[case]]\nname = "c{i}"\ndata = "{data}"\nformula = "{f}"\n' for i, f in enumerate(make_formulas(200))
        )
    )
    arguments_by_name = {
        "the built-in suite": ["compare"],
        "the built-in suite, HTML": ["compare", "--format", "html"],
    }
    for row_count in (1_000, 1_000_000):
        path = ensure_table_file(directory, row_count)
        arguments_by_name[f"port, {row_count:,} rows"] = ["port", path, "-f", FORMULA]
        arguments_by_name[f"score, {row_count:,} rows"] = ["score", path, "--actual", "y", "--predicted", "x1"]
        arguments_by_name[f"HTML, {row_count:,} rows"] = ["compare", path, "-f", "y ~ 0 + g", "--format", "html"]
    arguments_by_name["--exact, 100,000 rows"] = [
        "compare",
        ensure_table_file(directory, 100_000),
        "-f",
        FORMULA,
        "--exact",
    ]
    for action in ("regenerate", "check"):
        arguments_by_name[f"fixtures {action}, 200 cases of 1,000 rows"] = ["fixtures", action, suite]
    arguments_by_name["--r recorded, the same suite"] = ["compare", suite, "--r", "recorded"]
    print("\n| command | time | memory |\n|---|--:|--:|")
    for name, arguments in arguments_by_name.items():
        run = measure_process([R2CHECK, *arguments])
        print(f"| {name} | {run.seconds:.1f} s | {run.megabytes:,.0f} MB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_features(Path(temporary_directory), sys.argv[1:] or list(FEATURES))
        if not sys.argv[1:]:
            benchmark_commands(Path(temporary_directory))
