"""Fit one sample in the engines and in the built-in solver."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial

import numpy as np

from harness.cases.model import Model
from harness.diagnosis.linear.perturbation import take_last_irls_steps
from harness.engines import USER_MODEL_ENGINE, Engine
from harness.rbridge.process import PYTHON_CORE_COUNT
from harness.run.error_capture import LIBRARY_LOCK, capture_fit_errors
from harness.run.user_model import UserModel
from harness.solver.linear_record import LinearRecord
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

LARGE_CELL_COUNT = 1_000_000  # values in a model matrix
# On a large sample the built-in solver runs concurrently with these, which release the GIL during LAPACK calls.
_CONCURRENT_ENGINES = ("r", "statsmodels", "sklearn")


def precompute_solution(sample: RegressionData, *, with_tolerance: bool = False) -> None:
    """Cache the built-in solution of `sample`, so that it is computed while R is still fitting.

    With `with_tolerance`, also cache the IRLS steps from which a glm's tolerance is measured.
    """
    with np.errstate(all="ignore"):
        _ = sample.solution if sample.family.is_glm else sample.solution.leverage
        if with_tolerance and not sample.family.is_linear:
            take_last_irls_steps(RecomputedFit.from_builtin_solver(sample))


def run_engines(
    engines: Sequence[Engine], sample: RegressionData, model: Model | None, user_model: UserModel | None = None
) -> dict[str, LinearRecord | str]:
    """Return the record or the error message of each of `engines` except R, by engine name."""
    with LIBRARY_LOCK, ExitStack() as stack:
        for engine in engines:
            if engine.name not in ("r", USER_MODEL_ENGINE):
                engine.import_module()  # an import error is not an error of this case, so it is not captured
        ensure_solution: Callable[[], None] = partial(precompute_solution, sample)
        if sample.matrix.size >= LARGE_CELL_COUNT:
            stack.enter_context(_limit_blas_threads())
            executor = ThreadPoolExecutor(1)
            # statsmodels stops at another iteration than R, so its statistics need the measured tolerance.
            ensure_solution = executor.submit(
                precompute_solution, sample, with_tolerance=Engine("statsmodels") in engines
            ).result
            executor.shutdown(wait=False)  # so that Ctrl-C need not wait for it
        engine_fits: dict[str, LinearRecord | str] = {}
        for engine in engines:
            if engine.name not in _CONCURRENT_ENGINES:
                ensure_solution()
            if user_model and model and engine.name == USER_MODEL_ENGINE:
                engine_fits[USER_MODEL_ENGINE] = user_model.fit(sample, model)
            elif engine.name not in ("r", USER_MODEL_ENGINE):
                engine_fits[engine.name] = capture_fit_errors(partial(engine.fit, sample, model))
        ensure_solution()
        return engine_fits


def _limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS threads so as to leave a core for R.

    BLAS threads busy-wait for each other, so one that shares a core with R delays all of them.
    """
    import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded to be limited
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    limit: AbstractContextManager[object] = blas.limit(
        limits=min([PYTHON_CORE_COUNT, *(pool["num_threads"] for pool in blas.info())])
    )
    return limit
