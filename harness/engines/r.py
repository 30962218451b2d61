"""The engine for R's `lm` and `glm`. A worker process fits a batch of cases while the Python engines run."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from harness.cases.case import Case
from harness.cases.model import Model, PythonDesignPlan, RDesignPlan
from harness.cases.options import parse_family
from harness.common.arrays import Integers, is_na
from harness.common.errors import InputError, R2CheckError
from harness.data.table import Table, build_table
from harness.data.vectors import Numeric, Vector, deserialize_from_r, serialize_for_r
from harness.formula.evaluate import ALLOWED_IN_R
from harness.model.sample import Term
from harness.model.statistics import Axis, Statistics
from harness.rbridge import process
from harness.rbridge.install import ensure_packages
from harness.solver.family import LEAST_SQUARES, Family
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import LINEAR_STATISTICS
from harness.solver.regression_data import PostEstimationOptions, RegressionData


class RBackend(Protocol):
    """The source of R's results: a live R, or a recording."""

    def get_versions(self) -> dict[str, str]:
        """Return the versions of R and of its packages."""

    def load_data_set(self, case: Case) -> Table:
        """Return the R data set that `case.data` names as `r:NAME`."""

    def start_fits(self, models: Sequence[Model]) -> Callable[[], list[LinearRecord | R2CheckError]]:
        """Start to fit `models`. Return a function that waits for the record, or the error, of each."""

    def close(self) -> None:
        """Release the resources of this backend."""


class LiveR:
    """The RBackend that runs R in a worker process."""

    def __init__(self, r: str, timeout: float = process.DEFAULT_TIMEOUT, *, for_goldens: bool = False) -> None:
        """`r` selects the R installation. With `for_goldens`, R adds the statistics that only a golden stores."""
        self._r = r
        self._timeout = timeout
        self._includes_golden_statistics = for_goldens
        self._worker: process.Worker | None = None
        process.start_worker_early(r)
        # A single thread communicates with the worker, so that requests keep their order.
        self._executor = ThreadPoolExecutor(1, "r2check")
        self._last_future: Future[Any] | None = None
        self._closed = False
        self._data_sets: dict[str, Table] = {}

    def _ensure_worker(self) -> process.Worker:
        """Return the worker, after replacing it if it has exited."""
        if self._worker is None or self._worker.process.poll() is not None:
            if self._worker:
                self._worker.kill()
            self._worker = process.acquire_worker(self._r)
        if self._closed:
            self._worker.kill()
        return self._worker

    def _submit_task(self, task: Callable[[], Any]) -> Callable[[], Any]:
        """Queue `task`, and return a function that waits for its result."""
        self._last_future = self._executor.submit(task)
        return self._last_future.result

    def get_versions(self) -> dict[str, str]:
        return dict(self._submit_task(lambda: self._ensure_worker().versions)())

    def send_request(self, *request: Any) -> dict[str, Any]:
        """Send `request` to the worker and return the value of its reply. Raise InputError if R signals an error."""

        def send_and_receive() -> Any:
            worker = self._ensure_worker()
            worker.send(*request)
            return worker.receive(self._timeout)

        reply = self._submit_task(send_and_receive)()
        if "error" in reply:
            raise InputError(reply["error"][0])
        return dict(reply["value"])

    def load_data_set(self, case: Case) -> Table:
        if case.data not in self._data_sets:
            try:
                columns = self.send_request("data_set", case.data.removeprefix("r:"))
            except InputError as error:
                raise InputError(f"{case.data}: {error}") from None
            vectors = {name: deserialize_from_r(column) for name, column in columns.items()}
            if len({len(x) for x in vectors.values()}) != 1:
                raise InputError(f"{case.data} is not a plain table")
            self._data_sets[case.data] = build_table(case.data, vectors)
        return self._data_sets[case.data]

    def start_fits(self, models: Sequence[Model]) -> Callable[[], list[LinearRecord | R2CheckError]]:
        needs_sandwich = any(model.case.vcov for model in models)
        libraries = ensure_packages(self._r, ["sandwich"]).libraries if needs_sandwich else ()
        wait = self._submit_task(lambda: self._collect_replies(models, libraries))
        return lambda: [_deserialize_reply(model, reply) for model, reply in zip(models, wait(), strict=True)]

    def _collect_replies(
        self, models: Sequence[Model], libraries: Sequence[str]
    ) -> list[dict[str, Any] | R2CheckError]:
        """Return R's reply for each of `models`. If the worker is lost, a new one fits the remaining models."""
        replies: list[dict[str, Any] | R2CheckError] = []
        while len(replies) < len(models) and not self._closed:
            worker = self._ensure_worker()
            remaining_models = models[len(replies) :]
            worker.send(
                "fit",
                *_build_fit_request(
                    remaining_models, libraries, includes_golden_statistics=self._includes_golden_statistics
                ),
            )
            try:
                for _ in remaining_models:
                    replies.append(worker.receive(self._timeout))
            except process.WorkerLostError as error:
                replies.append(error)
        return replies

    def close(self) -> None:
        """Release the worker for reuse if it is idle, and otherwise interrupt it."""
        self._closed = True
        if self._worker and self._last_future and self._last_future.done():
            process.release_worker(self._worker)
        elif self._worker:
            self._worker.interrupt()
        self._executor.shutdown(wait=False, cancel_futures=True)


def _build_fit_request(
    models: Sequence[Model], libraries: Sequence[str], *, includes_golden_statistics: bool
) -> tuple[list[Any], list[str], list[Any]]:
    """Return the columns, the allowed functions and the jobs for `models`. Each distinct column is sent once."""
    column_numbers: dict[Vector, int] = {}

    def register_column(x: Vector) -> int:
        """Return the 1-based number of `x` among the columns of the request, adding it if it is new."""
        return column_numbers.setdefault(x, len(column_numbers) + 1)

    def serialize_table(columns: dict[str, Vector], row_count: int) -> dict[str, Any]:
        return {"columns": [register_column(x) for x in columns.values()], "names": list(columns), "rows": row_count}

    def serialize_model(model: Model) -> dict[str, Any]:
        return {
            "table": serialize_table(model.columns, model.table.row_count),
            "code": model.case.r_expressions,
            "contrasts": model.contrasts,
        }

    def register_indices(index: Integers) -> int:
        """Register the 0-based `index` as a 1-based column, and return that column's number."""
        return register_column(Numeric(index.astype(float) + 1))

    jobs = []
    for model in models:
        plan = model.plan
        post_estimation = model.post_estimation or PostEstimationOptions()
        post_estimation_data = model.post_estimation_data
        family = parse_family(model.case.family)
        job = serialize_model(model) | {
            "is_validated": not isinstance(plan, RDesignPlan) or plan.is_validated,
            "for_goldens": includes_golden_statistics,
        }
        job["with_design"] = isinstance(plan, RDesignPlan)
        if family.is_glm:
            job["family"] = [family.name, family.link]
        if post_estimation.test:
            job["test"] = serialize_table(post_estimation_data.test, len(post_estimation.test.matrix)) | {
                "has_response": post_estimation_data.test_has_response
            }
        if post_estimation.folds is not None:
            job["folds"] = {
                "rows": register_indices(model.sample.rows),
                "folds": register_indices(post_estimation.folds),
            }
        if post_estimation.anova:
            job["anova"] = post_estimation.anova
        if post_estimation_data.against:
            job["against"] = serialize_model(post_estimation_data.against)
        if post_estimation.vcov.kind != "classical":
            clusters = (
                [register_indices(post_estimation_data.indices["clusters"])]
                if "clusters" in post_estimation_data.indices
                else []
            )
            job |= {
                "vcov": {"kind": post_estimation.vcov.kind, "lag": post_estimation.vcov.lag, "clusters": clusters},
                "libraries": list(libraries),
            }
        jobs.append(job)
    return [serialize_for_r(x) for x in column_numbers], ALLOWED_IN_R, jobs


def _deserialize_reply(model: Model, reply: dict[str, Any] | R2CheckError) -> LinearRecord | R2CheckError:
    """Return the record in `reply`, or an error if R failed or built another design than that of `model`."""
    if isinstance(reply, R2CheckError):
        return reply
    if "error" in reply:
        return InputError(f"R refused: {' '.join(reply['error'][0].split())}")
    values = reply["value"]
    statistics = deserialize_statistics(values)
    sample = (
        model.sample
        if isinstance(model.plan, PythonDesignPlan)
        else model.add_post_estimation(deserialize_sample(values))
    )
    shape = len(statistics["fitted"]), len(values["names"])
    if values["names"] != sample.names or shape != sample.matrix.shape:
        mismatched_names = [pair for pair in zip(sample.names, values["names"], strict=False) if pair[0] != pair[1]]
        detail = ""
        if mismatched_names:
            python_name, r_name = mismatched_names[0]
            detail = f", with {python_name!r} for {r_name!r}"
        return R2CheckError(
            f"r2check built a {sample.matrix.shape} model matrix and R a {shape} one"
            f"{detail}, so there is no verdict. "
            "This is a fault in r2check"
        )
    return LinearRecord(sample, statistics, warnings=tuple(reply["warnings"]))


def deserialize_statistics(values: dict[str, Any]) -> Statistics:
    """Return the statistics that r_scripts/fit.R encoded in `values`, without the scalars that are NA."""
    layout = values["layout"][0].split()
    numbers = np.frombuffer(values["values"])
    statistics: Statistics = {}
    start = 0
    for name, length in zip(layout[::2], map(int, layout[1::2]), strict=True):
        if LINEAR_STATISTICS[name].axis is not Axis.MODEL:
            statistics[name] = numbers[start : start + length]
        elif not (math.isnan(numbers[start]) and is_na(numbers[start : start + 1])[0]):
            statistics[name] = numbers.item(start)
        start += length
    return statistics


def deserialize_sample(values: dict[str, Any]) -> RegressionData:
    """Return the sample that r_scripts/fit.R encoded in `values`."""
    numbers = {key: np.frombuffer(raw) for key, raw in values.items() if isinstance(raw, bytes)}
    names = values["names"]
    response = numbers["response"]
    weights, offset, trials = (numbers[key] if len(numbers[key]) else None for key in ("weights", "offset", "trials"))
    family = Family(*values["family"]) if values["family"] else LEAST_SQUARES
    matrix = numbers["matrix"].reshape(len(names), len(response)).T
    rows = np.arange(len(response)) if np.isnan(numbers["rows"]).any() else numbers["rows"].astype(int)

    variables = np.array(values["variables"], dtype=object)
    terms = []
    level_bounds = np.cumsum([0, *numbers["level_counts"]], dtype=int)
    membership = numbers["members"].reshape(len(values["terms"]), len(variables)) > 0
    for term_number, (label, is_used) in enumerate(zip(values["terms"], membership, strict=True), 1):
        first, end = np.searchsorted(numbers["term_of_column"], [term_number, term_number + 1]).tolist()
        factors = variables[is_used & (numbers["is_factor"] > 0)]
        term = Term(label, tuple(variables[is_used]), tuple(factors), range(first, end))
        if len(factors) == is_used.sum() == 1:
            start, stop = level_bounds[is_used.argmax() :][:2]
            first_rows = zip(values["levels"][start:stop], numbers["level_rows"][start:stop].astype(int), strict=True)
            term = term.with_levels(dict(first_rows), matrix)
        terms.append(term)
    intercept = bool(numbers["intercept"][0])
    return RegressionData(names, matrix, response, weights, offset, rows, intercept, "r", tuple(terms), family, trials)
