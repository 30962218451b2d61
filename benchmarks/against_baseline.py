"""The headline timings: r2check against the hand-written script, both with R and statsmodels."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measurement import R2CHECK, Measurement, measure_process
from paired_runs import FOLDS, LM, LOGISTIC, PYTHON, Task, measure_pair, prepare_baseline_environment
from workloads import FULL_FORMULA, SEVEN_PREDICTORS_AND_FACTOR, make_binary_table, make_formulas, make_table

import harness
from harness.common.paths import BUILT_IN_SUITE

ROUND_COUNT = 5


def benchmark_task(name: str, data: Path, formulas: list[str], task: Task = LM) -> Measurement:
    """Print the table row `name` for `task` on `data` and `formulas`, and return r2check's measurement."""
    script, r2check = measure_pair(task, data, formulas, ROUND_COUNT)
    speedup = script.seconds / r2check.seconds
    memory_ratio = r2check.megabytes / script.megabytes
    print(f"| {name} | {script} | {r2check} | {speedup:.1f}× | {memory_ratio:.2f}× |", flush=True)
    return r2check


def benchmark_warm_call(row_count: int, formulas: list[str], directory: Path) -> str:
    """Return table cells with the time of a repeated `harness.compare`, and its ratios to the libraries' fit times."""
    frame = make_table(row_count)
    frame.to_parquet(directory / "warm.parquet")
    library_run = measure_process(
        [PYTHON, Path(__file__).with_name("library_fit_times.py"), directory / "warm.parquet", *formulas],
        prepare_baseline_environment(),
    )
    seconds = []
    for _ in range(16):
        start = time.perf_counter()
        harness.compare(frame, formulas, engines="r,statsmodels")
        seconds.append(time.perf_counter() - start)
    r2check_seconds = statistics.median(seconds[1:])
    return " | ".join(
        [
            f"{1000 * r2check_seconds:.0f} ms",
            *(f"{r2check_seconds / float(library_seconds):.1f}×" for library_seconds in library_run.output.split()),
        ]
    )


def main(directory: Path) -> None:
    """Print the benchmark tables, using `directory` for the data files."""
    for row_count in (200, 100_000, 1_000_000):
        make_table(row_count).to_parquet(directory / f"{row_count}.parquet")
    print("| work | script | r2check | speed | memory |\n|---|--:|--:|--:|--:|")
    benchmark_task("the founding example", BUILT_IN_SUITE.parent / "data" / "noise.csv", ["y ~ x", "y ~ 0 + x"])
    row_scaling = [
        benchmark_task(f"{row_count:,} rows", directory / f"{row_count}.parquet", [FULL_FORMULA])
        for row_count in (100_000, 1_000_000)
    ]
    formula_scaling = [
        benchmark_task(f"{count:,} formulas", directory / "200.parquet", make_formulas(count)) for count in (100, 1000)
    ]
    for name, row_count, task, response in (("logistic", 400_000, LOGISTIC, "won"), ("ten folds", 200_000, FOLDS, "y")):
        make_binary_table(row_count).to_parquet(path := directory / f"{task.name}.parquet")
        benchmark_task(f"{name}, {row_count:,} rows", path, [f"{response} ~ {SEVEN_PREDICTORS_AND_FACTOR}"], task)
    for name, (small, large) in (("rows", row_scaling), ("formulas", formula_scaling)):
        time_growth = large.seconds / small.seconds
        memory_growth = large.megabytes / small.megabytes
        print(f"\nTen times the {name}: {time_growth:.1f}× the time, {memory_growth:.1f}× the memory", end="")
    print("\n\n| a second call | time | against `lm` and `smf.ols` | against `lm` and `OLS.fit` |\n|---|--:|--:|--:|")
    for row_count, count in ((200, 1), (200, 100), (100_000, 1)):
        cells = benchmark_warm_call(row_count, make_formulas(count) if count > 1 else [FULL_FORMULA], directory)
        noun = "formula" if count == 1 else "formulas"
        print(f"| {row_count:,} rows, {count} {noun} | {cells} |")
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", "--help"], capture_output=True, text=True
    ).stderr
    loaded = [name for name in ("numpy", "pandas", "scipy", "pyarrow") if f" {name}\n" in imports]
    print(f"\n--help: {measure_process([R2CHECK, '--help']).seconds:.2f} s; numerical imports: {loaded or 'none'}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
