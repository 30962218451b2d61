"""Comparison of a suite's goldens with a current run: `check` reports the drift, and `regenerate` writes the files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.cases.case import Case, read_suite
from harness.common.errors import InputError
from harness.common.files import replace_files
from harness.common.paths import PACKAGE_DIRECTORY
from harness.engines import DISTRIBUTIONS
from harness.engines.r import RBackend
from harness.golden.drift import Drift, find_drift
from harness.golden.format import Record, add_tolerances, build_golden, get_golden_path, serialize_case, serialize_data
from harness.golden.migration import get_outdated_engines, migrate_for_comparison
from harness.golden.storage import ForeignFileError, load_golden, serialize_golden
from harness.run.case_result import CaseResult
from harness.run.runner import RunOptions, run_cases

_MAX_SHOWN_CHANGES = 8


@dataclass
class GoldenUpdate:
    """A golden file that is not up to date."""

    path: Path
    state: str  # missing, changed, migrated, orphaned or unreadable
    drifts: list[Drift] = field(default_factory=list)
    content: bytes | None = None  # the new content, or None to delete the file
    error: str = ""  # why the file cannot be regenerated

    def format_drifts(self) -> Iterator[str]:
        """Yield the indented report lines that describe `drifts`."""
        for drift in self.drifts:
            yield f"  {drift.section}: {drift.reason}"
            yield from (f"    {change}" for change in drift.changes[:_MAX_SHOWN_CHANGES])
            if omitted_count := len(drift.changes[_MAX_SHOWN_CHANGES:]):
                yield f"    and {omitted_count} more"


class GoldenUpdatePlan:
    """A suite's stored goldens, and the updates that a run of its cases requires. Only `write_files` changes files."""

    def __init__(self, suite: Path, case_names: set[str], *, find_orphans: bool, regenerate: bool) -> None:
        """Load the goldens of `suite`. With `find_orphans`, plan to delete those that are not in `case_names`."""
        self.suite = suite
        self.regenerate = regenerate
        self.case_count = 0
        self.updates: list[GoldenUpdate] = []
        self.case_errors: list[str] = []  # a message for each case that could not be run
        self.unexplained_cases: list[str] = []
        self.skipped_engines: set[str] = set()  # engines that have stored records and were not run
        self.stored: dict[str, Record] = {}
        self._load_errors: dict[str, str] = {}
        for path in sorted((suite.parent / "golden").glob("*.json")):
            try:
                record = load_golden(path)
                # Other suites in the same directory store their goldens here too.
                if record["suite"] != suite.name and (suite.parent / record["suite"]).is_file():
                    raise ForeignFileError(f"{path} belongs to {record['suite']}, which has a case of the same name")
            except ForeignFileError as error:
                self._load_errors[path.stem] = str(error)
                continue
            if path.stem in case_names:
                self.stored[path.stem] = record
            elif find_orphans:
                orphan = GoldenUpdate(path, "orphaned")
                if record["case"].get("name") != path.stem:  # the user made this copy, so it is never deleted
                    orphan.error = f"{path} is a copy of another golden"
                self.updates.append(orphan)

    def add_case(self, case_result: CaseResult, data: Record, r_versions: dict[str, str]) -> None:
        """Compare `case_result`, whose `data` section is given, with its golden, and plan an update if it needs one."""
        assert case_result.comparator and case_result.r_row
        name = case_result.case.name
        path = get_golden_path(case_result.case)
        reference = case_result.comparator.reference
        if any(row.fails for row in (case_result.r_row, *case_result.rows)):
            self.unexplained_cases.append(name)
        if name in self._load_errors:
            self.updates.append(GoldenUpdate(path, "unreadable", error=self._load_errors[name]))
            return
        header = {"suite": self.suite.name, "case": serialize_case(case_result.case), "data": data}
        current = build_golden(case_result, header, r_versions)
        update = GoldenUpdate(path, "missing")
        record = current
        if stored := self.stored.get(name):
            skipped_engines = sorted(stored["engines"].keys() - current["engines"].keys())
            self.skipped_engines.update(skipped_engines)
            drifts = find_drift(migrate_for_comparison(stored, current, reference.sample), current, case_result)
            outdated_engines = get_outdated_engines(stored, current)
            if not drifts and not (self.regenerate and outdated_engines):
                return
            update = GoldenUpdate(path, "changed" if drifts else "migrated", drifts)
            changed_sections = {drift.section for drift in drifts}
            if not changed_sections & {"case", "data"}:
                record = _replace_engine_records(stored, current, changed_sections | outdated_engines)
            elif skipped_engines:
                update.error = (
                    f"{path}: {drifts[0].reason}, so the record of {', '.join(skipped_engines)} would be lost; "
                    "run with those engines too, or delete the file"
                )
        if self.regenerate:
            update.content = serialize_golden(record if "tolerance" in record else add_tolerances(record, reference))
        self.updates.append(update)

    def write_files(self) -> None:
        """Apply all the updates, or raise and apply none."""
        for update in self.updates:
            if update.error:
                raise InputError(f"{update.error}. Nothing was written")
        if self.updates:
            directory = self.suite.parent / "golden"
            directory.mkdir(exist_ok=True)
            replace_files({update.path: update.content for update in self.updates}, directory)


def _replace_engine_records(stored: Record, current: Record, engines: set[str]) -> Record:
    """Return `stored` with only the sections of `engines` taken from `current`, which keeps the file's diff small."""
    replaced = {name: record for name, record in current["engines"].items() if name in engines}
    return (current if "r" in engines else stored) | {"engines": stored["engines"] | replaced}


def plan_update(
    suite: Path, selected_names: Sequence[str], r_backend: RBackend, options: RunOptions, *, regenerate: bool
) -> GoldenUpdatePlan:
    """Run the cases of `suite` in `selected_names`, or all if it is empty, and return the plan for their goldens."""
    all_cases = read_suite(suite)
    cases = read_suite(suite, selected_names) if selected_names else all_cases
    case_names = {case.name for case in all_cases}
    plan = GoldenUpdatePlan(suite, case_names, find_orphans=not selected_names, regenerate=regenerate)
    cases = [_add_recorded_engines(case, plan.stored.get(case.name)) for case in cases]
    for case_result in run_cases(cases, r_backend, replace(options, default_engines=("r",), for_goldens=True)):
        plan.case_count += 1
        if case_result.model:
            plan.add_case(case_result, serialize_data(case_result.model), r_backend.get_versions())
        else:
            plan.case_errors.append(f"{case_result.case.name}: {case_result.error}")
    return plan


def _add_recorded_engines(case: Case, record: Record | None) -> Case:
    """Return `case`, set to run also the engines that its golden `record` has."""
    recorded = [engine for engine in record["engines"] if engine in DISTRIBUTIONS] if record else []
    return replace(case, also=[*recorded, *case.also])


def reject_installed_suite(suite: Path) -> None:
    """Raise InputError if `suite` is inside the installed package, which `regenerate` must not modify."""
    if suite.resolve().is_relative_to(PACKAGE_DIRECTORY):
        raise InputError(
            f"the built-in suite is part of the installed package; copy {suite.parent} and name the copy's suite.toml"
        )
