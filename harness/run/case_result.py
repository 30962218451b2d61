"""The result of fitting one case in R and in the engines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.cases.case import Case
from harness.cases.model import Model
from harness.common.arrays import Floats
from harness.common.errors import R2CheckError
from harness.diagnosis.linear.comparator import FitComparator
from harness.engines import USER_MODEL_ENGINE, Engine
from harness.run.engine_result import EngineResult
from harness.run.exact_check import ExactCheck
from harness.solver.linear_record import LinearRecord


@dataclass(frozen=True, eq=False)
class CaseResult:
    """One row for each engine. If `error` is set, every row has the status "refused"."""

    case: Case
    rows: list[EngineResult]
    notes: list[str] = field(default_factory=list)
    error: R2CheckError | None = None
    r_row: EngineResult | None = None  # set even if R is not among the selected engines
    exact_check: ExactCheck | None = None
    response: Floats | None = None
    fitted: Floats | None = None  # R's fitted values
    # These reference the model matrix, so they are cleared before the result is stored.
    model: Model | None = None
    comparator: FitComparator | None = None
    records: Mapping[str, LinearRecord] = field(default_factory=dict)

    def without_matrices(self) -> "CaseResult":
        """Return a copy without the fields that reference the model matrix."""
        return replace(self, model=None, comparator=None, records={})


def is_user_engine(engine: Engine) -> bool:
    """Return True if `engine` is the user's own function or fitted model."""
    return engine.function is not None or engine.name == USER_MODEL_ENGINE


def build_rejected_result(case: Case, engines: Sequence[Engine], error: R2CheckError) -> CaseResult:
    """Return a result for `case` in which each of `engines` has the status "refused" and the message of `error`."""
    return CaseResult(
        case,
        [EngineResult(case, engine.name, is_user_engine(engine), "refused", str(error)) for engine in engines],
        error=error,
    )


def build_case_result(
    case: Case,
    comparator: FitComparator,
    engines: Sequence[Engine],
    engine_fits: Mapping[str, LinearRecord | str],
    *,
    check_all: bool,
) -> CaseResult:
    """Return the result of comparing the fit of each of `engines` with R's.

    `engine_fits` maps an engine's name to its record or its error message. With `check_all`, every statistic of R's is
    also checked against the built-in solver.
    """
    reference = comparator.reference.record
    r_row = EngineResult.from_comparison(case, "r", comparator.check_reference(check_all=check_all))
    rows, records = [], {"r": reference}
    for engine in engines:
        if engine.name == "r":
            rows.append(r_row)
        elif isinstance(fit := engine_fits[engine.name], str):
            rows.append(EngineResult(case, engine.name, is_user_engine(engine), "refused", fit))
        else:
            if is_user_engine(engine):  # a function receives only the matrix, so it has no post-estimation results
                comparison = comparator.compare_port(fit, requires_results=engine.name == USER_MODEL_ENGINE)
            else:
                comparison = comparator.compare(fit)
            rows.append(
                EngineResult.from_comparison(
                    case, engine.name, comparison, reference.sample, is_user=is_user_engine(engine)
                )
            )
            records[engine.name] = comparison.record
    response, fitted = reference.sample.response, reference.statistics["fitted"]
    return CaseResult(case, rows, r_row=r_row, response=response, fitted=fitted, comparator=comparator, records=records)
