"""The result of an audit."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.audit.capture_types import ScriptFailure, UncheckedCall
from harness.audit.model_checks import ModelCheck
from harness.audit.script_metadata import ScriptMetadata
from harness.audit.waivers import Waiver
from harness.model.check import Check
from harness.model.finding_codes import FindingCode
from harness.model.source_location import SourceLocation
from harness.run.run_result import RunResult, parse_ignored_codes


@dataclass(frozen=True)
class UnmatchedFit:
    """A fit in the port that is paired with no R model."""

    location: SourceLocation
    function: str
    columns: list[str]
    row_count: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AuditResult(RunResult):
    analysis: ScriptMetadata
    port: ScriptMetadata | None
    locations: list[SourceLocation]  # of the model of each case
    unmatched_fits: list[UnmatchedFit] = field(default_factory=list)
    inside_packages: tuple[UncheckedCall, ...] = ()
    raw_checks: list[Check] = field(default_factory=list)  # `checks`, before `waivers` and `ignored` are applied
    waivers: tuple[Waiver, ...] = ()
    has_only_models: bool = False  # as in Analysis

    @property
    def scripts(self) -> list[ScriptMetadata]:
        return [self.analysis, self.port] if self.port else [self.analysis]

    @property
    def script_failures(self) -> list[ScriptFailure]:
        return [script.failure for script in self.scripts if script.failure]

    @cached_property
    def checks(self) -> list[Check]:
        """A check for each model, result and output of the R script, in source order. Empty if there is no port."""
        return [
            replace(check, status="ignored")
            if check.status != "match" and self._is_accepted(check, set(self.ignored))
            else check
            for check in self.raw_checks
        ]

    @property
    def is_empty(self) -> bool:
        return not (self.case_results or self.analysis.unchecked or self.raw_checks)

    @property
    def is_complete(self) -> bool:
        """True if both scripts ran to their end, and the R script has something to check."""
        return not (self.script_failures or self.is_empty)

    @property
    def all_match(self) -> bool:
        """True if there is a port, both scripts completed, and every check is a match."""
        return bool(self.port) and self.is_complete and all(check.status == "match" for check in self.raw_checks)

    def find_waivers(self, check: Check) -> list[Waiver]:
        """Return the waivers whose statements contain the location of `check`, or one that led there."""
        return [waiver for waiver in self.waivers if waiver.covers_any([check.location, *check.via])]

    def _is_accepted(self, check: Check, ignored: Set[FindingCode]) -> bool:
        return check.status == "match" or bool(self.find_waivers(check)) or is_accepted_by_codes(check, ignored)

    def fails(self, on: str = "unexplained", ignore: str | Iterable[str] = ()) -> bool:
        """Return True if `RunResult.fails` does, or if there is a port and some check is neither matched nor waived."""
        ignored = {*self.ignored, *parse_ignored_codes(ignore)}
        if self.port is None:
            return super().fails(on, ignored)
        if not (self.is_complete and all(self._is_accepted(check, ignored) for check in self.raw_checks)):
            return True
        unwaived_checks = [check for check in self.raw_checks if not self.find_waivers(check)]
        if on == "difference" and not all(ignored.issuperset(check.codes) for check in unwaived_checks):
            return True
        unwaived_rows = {check.row for check in unwaived_checks if isinstance(check, ModelCheck)}
        case_results = [
            replace(case_result, rows=[row for row in case_result.rows if not row.is_user or row in unwaived_rows])
            for case_result in self.case_results
        ]
        return RunResult(case_results, self.versions).fails(on, ignored)


def is_accepted_by_codes(check: Check, ignored: Set[FindingCode]) -> bool:
    """Return True if the codes `ignored` account for all that makes `check` fail. None accounts for a missing one."""
    if check.status == "missing" or not check.codes:
        return False
    if isinstance(check, ModelCheck):
        is_unconverged = FindingCode.NO_CONVERGENCE in set(check.row.codes) - ignored
        return check.row.is_accepted(ignored) and not is_unconverged
    failing_codes = [finding.code for finding in check.findings if finding.fails]
    return ignored >= set(failing_codes or check.codes)


def get_source_order(location: SourceLocation, script: str) -> tuple[bool, str, int, int]:
    """Return the sort key of `location`. The lines of `script` come first, and then those of each other file."""
    return location.file != script, location.file, location.cell or 0, location.line or 0
