"""The checks of kind `model`: those of the models that were captured, and those of the calls that were not."""

from dataclasses import dataclass

from harness.audit.capture_r import RModel
from harness.audit.capture_types import UncheckedCall
from harness.model.check import Check, CheckStatus
from harness.model.finding_codes import FindingCode
from harness.model.source_location import SourceLocation
from harness.run.engine_result import EngineResult


@dataclass(frozen=True, kw_only=True)
class ModelCheck(Check):
    """The check of one of R's models. `row` is the port's row for it."""

    row: EngineResult

    @property
    def codes(self) -> list[FindingCode]:
        # A mistaken R² is a failure that has no finding.
        return list(dict.fromkeys([*self.row.differences, *self.row.failures]))


@dataclass(frozen=True, kw_only=True)
class UncheckedCallCheck(Check):
    """The check of a call whose models could not be compared."""

    call: UncheckedCall

    @property
    def codes(self) -> list[FindingCode]:
        return [FindingCode.NOT_CHECKED]


def build_model_check(model: RModel, row: EngineResult, port_location: SourceLocation | None) -> ModelCheck:
    """Return the check of `model`, from the port's `row` for it."""
    return ModelCheck("model", model.location, model.via, _get_status(row), port_location, tuple(row.findings), row=row)


def build_unchecked_call_check(call: UncheckedCall) -> UncheckedCallCheck:
    """Return the `not-checked` check of `call`."""
    return UncheckedCallCheck("model", call.location, (), "not-checked", call=call)


def _get_status(row: EngineResult) -> CheckStatus:
    if row.status == "missing":
        return "missing"
    if FindingCode.NO_CONVERGENCE in row.codes:
        return "not-checked"
    if row.is_match:
        return "match"
    has_difference = row.same_fit is False or any(code is not FindingCode.NOT_CHECKED for code in row.failures)
    return "differs" if has_difference else "not-checked"
