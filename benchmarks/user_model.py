"""Time `yours=`: checking a fitted object on many rows, and inferring a model from one statistic."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import statsmodels.formula.api as smf

import harness

RUN_COUNT = 3
FORMULA = "y ~ g + " + " + ".join(f"x{j}" for j in range(9))


def make_table(row_count: int) -> pd.DataFrame:
    """Return a table of `row_count` rows. Its response is rounded to three decimals, and so has many ties."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"x{j}": rng.normal(size=row_count) for j in range(9)})
    data["y"] = (30 + data.sum(axis=1) + rng.normal(size=row_count)).round(3)
    data["g"] = pd.Categorical(rng.choice(list("abcd"), row_count))
    return data


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its children, which include R."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def benchmark_interleaved(tasks: dict[str, Callable[[], object]]) -> None:
    """Run `tasks` in rotation, and print the median wall time and CPU time of each."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in tasks}
    for _ in range(RUN_COUNT):
        for name, task in tasks.items():
            start, cpu_start = time.perf_counter(), get_cpu_seconds()
            task()
            times[name].append((time.perf_counter() - start, get_cpu_seconds() - cpu_start))
    for name, runs in times.items():
        wall, cpu = map(statistics.median, zip(*runs, strict=True))
        print(f"{name}: {wall:.2f} s, and {cpu:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    small, large = make_table(1000), make_table(1_000_000)
    harness.compare(small, FORMULA, engines="r,statsmodels")
    benchmark_interleaved(
        {"a search that finds nothing": lambda: harness.compare(small, FORMULA, yours={"r2": 0.123456789})}
    )
    in_order = smf.ols(FORMULA, large).fit()
    shuffled = smf.ols(FORMULA, large.sample(frac=1, random_state=0).reset_index(drop=True)).fit()
    benchmark_interleaved(
        {
            "engines r and statsmodels": lambda: harness.compare(large, FORMULA, engines="r,statsmodels"),
            "yours": lambda: harness.compare(large, FORMULA, yours=in_order),
            "yours, with its rows shuffled": lambda: harness.compare(large, FORMULA, yours=shuffled),
        }
    )
