"""Run cases through R and the engines in batches. R fits later batches while Python processes earlier ones."""

import gc
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from harness.cases.case import Case
from harness.cases.model import Model, PythonDesignPlan
from harness.cases.notes import list_data_notes
from harness.cases.sources import TableLoader
from harness.common.errors import InputError, R2CheckError, RUnavailableError
from harness.data.table import Table
from harness.diagnosis.linear.comparator import FitComparator
from harness.engines import DEFAULT_ENGINES, USER_MODEL_ENGINE, Engine, is_installed, select_engines
from harness.engines.custom import get_accepted_keywords
from harness.engines.r import LiveR, RBackend
from harness.run.case_result import CaseResult, build_case_result, build_rejected_result
from harness.run.diagnosis_context import build_diagnosis_context
from harness.run.engine_runner import LARGE_CELL_COUNT, precompute_solution, run_engines
from harness.run.exact_check import check_exact_r2
from harness.run.option_search import OptionSearch
from harness.run.user_model import UserModel
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData

# A batch ends at this many cases, or at this many values in their model matrices.
_BATCH_CASE_COUNT = 256
_BATCH_CELL_COUNT = LARGE_CELL_COUNT
_MAX_PENDING_SMALL_BATCHES = 4  # enough to keep R busy while the libraries are imported


@dataclass(frozen=True)
class RunOptions:
    engines: Sequence[Engine] | None = None  # None: `default_engines`, and each case's `also`
    exact: bool = False
    allow_r_code: bool = False
    table: Table | None = None  # the data of every case, when it is already in memory
    test_table: Table | None = None
    user_model: UserModel | None = None
    default_engines: Sequence[str] = DEFAULT_ENGINES
    for_goldens: bool = False  # check every statistic of R's, and skip the option search


@dataclass
class _CaseJob:
    case: Case
    engines: Sequence[Engine]
    model: Model | R2CheckError
    engine_fits: dict[str, LinearRecord | str] = field(default_factory=dict)
    error: InputError | None = None  # raised by `run_engines`

    def fit_engines(self, sample: RegressionData, user_model: UserModel | None) -> None:
        """Fit `sample` in the job's engines, and set `engine_fits` or `error`."""
        assert isinstance(self.model, Model)
        try:
            self.engine_fits = run_engines(self.engines, sample, self.model, user_model)
        except InputError as error:  # a glm that has no solution, or a `user_model` that cannot be read
            self.error = error


def run_cases(cases: Sequence[Case], r_backend: RBackend, options: RunOptions) -> Iterator[CaseResult]:
    """Yield the result of each of `cases`. An invalid case yields a result with an error, and the run continues."""
    with _create_progress_bar(len(cases)) as progress:
        for case_result in chain.from_iterable(_start_batches(cases, r_backend, options)):
            if progress is not None:
                progress.update()
            yield case_result


def _start_batches(cases: Sequence[Case], r_backend: RBackend, options: RunOptions) -> Iterator[Iterator[CaseResult]]:
    """Submit each batch to R, and yield an iterator over its results once later batches are queued."""
    pending_batches: deque[Iterator[CaseResult]] = deque()
    for batch in _build_batches(cases, r_backend, options):
        wait_for_references = r_backend.start_fits([job.model for job in batch if isinstance(job.model, Model)])
        pending_batches.append(_finish_batch(batch, wait_for_references, r_backend, options))
        while len(pending_batches) > (_MAX_PENDING_SMALL_BATCHES if len(batch) == _BATCH_CASE_COUNT else 1):
            yield pending_batches.popleft()
    yield from pending_batches


def _create_progress_bar(case_count: int) -> AbstractContextManager[Any]:
    if not sys.stderr.isatty():
        return nullcontext()
    from tqdm import tqdm

    class Progress(tqdm):  # type: ignore[type-arg]
        """tqdm's own lock is a semaphore for many processes, which leaks when they are spawned."""

    Progress.set_lock(threading.RLock())
    return Progress(total=case_count, unit="case", delay=2, leave=False)


def _build_batches(cases: Sequence[Case], r_backend: RBackend, options: RunOptions) -> Iterator[list[_CaseJob]]:
    """Yield the jobs for `cases`, in batches that are limited by case count and by cell count."""
    sources = TableLoader(cases, r_backend.load_data_set, options.table, options.test_table)
    user_engines = [Engine(USER_MODEL_ENGINE)] if options.user_model else []
    batch: list[_CaseJob] = []
    cell_count = 0
    for case in cases:
        engines = [*(options.engines or select_engines(options.default_engines)), *user_engines]
        job = _CaseJob(case, engines, InputError(case.error))
        try:
            if not case.error:
                if case.also and not options.engines and not user_engines:
                    job.engines = select_engines([*options.default_engines, *filter(is_installed, case.also)])
                if case.family and case.name != case.formula:
                    # A suite's glm is not for a function that fits only least squares.
                    job.engines = [
                        engine
                        for engine in job.engines
                        if not engine.function or get_accepted_keywords(engine.function, ["family"])
                    ]
                job.model = sources.build_model(case, allow_r_code=options.allow_r_code)
                cell_count += _estimate_cell_count(job.model)
        except RUnavailableError:
            raise
        except R2CheckError as error:
            job.model = error
        batch.append(job)
        if len(batch) == _BATCH_CASE_COUNT or cell_count >= _BATCH_CELL_COUNT:
            yield batch
            if cell_count >= _BATCH_CELL_COUNT and case is not cases[-1]:
                gc.collect(0)  # some libraries leave their matrices in reference cycles
            batch, cell_count = [], 0
            sources.column_cache.clear()
    if batch:
        yield batch


def _estimate_cell_count(model: Model) -> int:
    """Return the number of values in the response of `model` and, if Python builds it, in the model matrix."""
    layout = model.plan.layout if isinstance(model.plan, PythonDesignPlan) else []
    return model.table.row_count * (1 + sum(prod(len(part.names) for part in parts) for parts in layout))


def _finish_batch(
    batch: list[_CaseJob],
    wait_for_references: Callable[[], list[LinearRecord | R2CheckError]],
    r_backend: RBackend,
    options: RunOptions,
) -> Iterator[CaseResult]:
    """Yield the result of each job of `batch`, removing the job so that its matrices can be freed."""
    # The engines run first, concurrently with R, unless they need R's matrix.
    _fit_python_designs(batch, options.user_model)
    references = iter(wait_for_references())
    live_r = r_backend if isinstance(r_backend, LiveR) else None
    while batch:
        job = batch.pop(0)
        model = job.model
        reference = next(references) if isinstance(model, Model) else model
        if (
            isinstance(model, Model)
            and isinstance(reference, LinearRecord)
            and not isinstance(model.plan, PythonDesignPlan)
        ):
            job.fit_engines(reference.sample, options.user_model)
        error = reference if isinstance(reference, R2CheckError) else job.error
        if error:
            yield build_rejected_result(job.case, job.engines, error)
            continue
        assert isinstance(model, Model) and isinstance(reference, LinearRecord)
        comparator = FitComparator(
            reference, context=build_diagnosis_context(model, reference.sample, options.user_model)
        )
        case_result = build_case_result(
            job.case, comparator, job.engines, job.engine_fits, check_all=options.for_goldens or not live_r
        )
        case_result = replace(
            case_result, model=model, notes=[*model.table.notes, *list_data_notes(model, reference.sample)]
        )
        yield (
            case_result
            if options.for_goldens
            else add_recommendations(case_result, job.engines, live_r, exact=options.exact)
        )


def _fit_python_designs(batch: list[_CaseJob], user_model: UserModel | None) -> None:
    """Run the engines on the jobs of `batch` whose model matrix is built in Python.

    All small samples are solved before any engine runs, so that the solver's code stays in the CPU cache.
    """
    jobs_with_samples = [
        (job, job.model.sample)
        for job in batch
        if isinstance(job.model, Model) and isinstance(job.model.plan, PythonDesignPlan)
    ]
    for _, sample in jobs_with_samples:
        if not sample.family.is_glm and sample.matrix.size < LARGE_CELL_COUNT:
            precompute_solution(sample)
    for job, sample in jobs_with_samples:
        job.fit_engines(sample, user_model)


def add_recommendations(
    case_result: CaseResult, engines: Sequence[Engine], live_r: RBackend | None, *, exact: bool
) -> CaseResult:
    """Return `case_result` with the exact-arithmetic check, and with verified suggestions set in its rows."""
    assert case_result.comparator and case_result.r_row
    option_search = OptionSearch(
        case_result.comparator, {engine.name: engine for engine in engines}, case_result.model, live_r
    )
    rows = list(dict.fromkeys([case_result.r_row, *case_result.rows]))
    with np.errstate(all="ignore"):
        exact_check = check_exact_r2(
            rows, case_result.comparator.sample, option_search.find_solver_option, is_requested=exact
        )
        for row in case_result.rows:
            if row.differences and not row.suggested_option:
                row.suggested_option = option_search.find_convention_option(row)
    return replace(case_result, exact_check=exact_check) if exact_check else case_result
