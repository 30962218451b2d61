"""Drift: the differences between a stored golden and a current run of its case, and their cause."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harness.common.arrays import to_floats
from harness.comparison.column_space import are_columns_close
from harness.diagnosis.linear.aliasing import has_doubtful_aliasing
from harness.diagnosis.linear.tolerance import UNSTABLE_MARGIN, is_within_distance
from harness.golden.format import Record, compute_tolerance
from harness.model.finding_codes import FindingCode
from harness.model.statistics import Axis
from harness.report.rows import ROW_STATISTICS
from harness.run.case_result import CaseResult
from harness.run.reruns import rerun_engine
from harness.solver import error_scales
from harness.solver.linear_statistics import COEFFICIENTS, REPORTED, LinearStatistic

CODE_FIELDS = ("causes", "differences")  # the fields of an engine's record that list finding codes
# Whether these are reported at all depends on the processor's rounding.
PLATFORM_DEPENDENT_CODES = {FindingCode.ROUNDING, FindingCode.LOST_DIGITS}
# Stands for a section that the golden's format does not have. A section that was deleted from the file is drift.
NOT_RECORDED = object()

_ABSENT = "(absent)"
_REQUIRED_SAMPLE_KEYS = ("columns", "X", "y", "weights", "offset", "intercept", "family", "rows")
_STATISTICS_BY_FIELD = {statistic.field: statistic for statistic in ROW_STATISTICS}
# A tolerance is measured, so on another processor it may be larger or smaller by this factor.
_MAX_TOLERANCE_RATIO = 30


class Change(NamedTuple):
    """A field whose stored and current values differ."""

    field: str
    stored: Any
    current: Any

    def __str__(self) -> str:
        stored, current = (json.dumps(value, ensure_ascii=False)[:100] for value in (self.stored, self.current))
        return f"{self.field}: {stored} → {current}"


class Drift(NamedTuple):
    """The changes in one section of a golden, and their cause."""

    section: str  # "case", "data", or an engine's name
    reason: str
    changes: list[Change]


def find_input_drift(stored: Record, case: Record, data: Record) -> Drift | None:
    """Return the drift of the golden `stored` from the current `case` section, or else from `data`, if any."""
    if changes := _list_changes(stored["case"], case):
        return Drift("case", "the case changed in the suite file", changes)
    if changes := _list_changes(_normalize_column_kinds(stored["data"]), _normalize_column_kinds(data)):
        return Drift("data", "your data changed", changes)
    return None


def find_drift(stored: Record, current: Record, case_result: CaseResult) -> list[Drift]:
    """Return the drift of `stored` from `current`, the record of `case_result`, for the engines in `current`."""
    if input_drift := find_input_drift(stored, current["case"], current["data"]):
        return [input_drift]
    drifts = []
    for engine in current["engines"]:
        if engine not in stored["engines"]:
            drifts.append(Drift(engine, f"there is no record of {engine}", []))
            continue
        with np.errstate(all="ignore"):
            changes = list(_EngineComparison(engine, stored, current, case_result).find_changes())
        if changes:
            drifts.append(Drift(engine, _explain_drift(engine, stored["engines"], current["engines"]), changes))
    return drifts


def _zip_by_key(stored: Record, current: Record) -> Iterator[tuple[str, Any, Any]]:
    """Yield each key of either record with its two values, using `_ABSENT` for a missing one."""
    return ((key, stored.get(key, _ABSENT), current.get(key, _ABSENT)) for key in {**stored, **current})


def _list_changes(stored: Record, current: Record) -> list[Change]:
    return [Change(key, old, new) for key, old, new in _zip_by_key(stored, current) if old != new]


def _normalize_column_kinds(data: Record) -> Any:
    """Return `data` with integer columns declared as doubles. The two have the same hash, so this is no change."""
    return json.loads(json.dumps(data).replace('"kind": "integer"', '"kind": "double"'))


def _explain_drift(engine: str, stored_engines: Record, current_engines: Record) -> str:
    """Return the reason for the drift of `engine`: a change in its versions, or in R's, or else an edit."""
    for name in (engine, "r"):
        versions = stored_engines.get(name, {}).get("versions")
        if isinstance(versions, dict) and (changes := _list_changes(versions, current_engines[name]["versions"])):
            return f"{', '.join(f'{package} {old} → {new}' for package, old, new in changes)} changed this"
    return f"{engine} gives other figures under the same versions; was the golden edited?"


def _parse_numbers(value: Any) -> Any:
    """Return the recorded scalar, list or dict `value` as an array, or None if it is not numeric."""
    if isinstance(value, dict):
        value = list(value.values())
    try:
        return to_floats(value if isinstance(value, list) else [value])
    except (TypeError, ValueError):
        return None


def _list_element_changes(field: str, stored: Any, current: Any, is_close: Any) -> list[Change]:
    """Return a change for each element of the statistic `field` at which the mask `is_close` is false."""
    if not isinstance(current, dict | list):
        return [] if np.all(is_close) else [Change(field, stored, current)]
    labels = list(current) if isinstance(current, dict) else range(1, len(current) + 1)
    old, new = (list(values.values()) if isinstance(values, dict) else values for values in (stored, current))
    return [Change(f"{field}[{labels[i]}]", old[i], new[i]) for i in np.flatnonzero(~is_close)]


def _are_arrays_close(stored: Any, current: Any) -> bool:
    """Return whether two recorded vectors or matrices, or dicts of them, are equal to within rounding."""
    if isinstance(stored, dict) and isinstance(current, dict):
        return all(old == new or _are_arrays_close(old, new) for _, old, new in _zip_by_key(stored, current))
    if not isinstance(stored, list):
        return False
    try:
        old, new = (np.atleast_2d(np.array(values, dtype=float).T) for values in (stored, current))
    except (TypeError, ValueError):
        return False
    if old.shape != new.shape or (np.isnan(old) != np.isnan(new)).any():
        return False
    return all(map(are_columns_close, np.nan_to_num(new), np.nan_to_num(old)))


class _EngineComparison:
    """Compares one engine's records. For R, this includes the sections `tags`, `problem`, `r` and `tolerance`."""

    def __init__(self, engine: str, stored: Record, current: Record, case_result: CaseResult) -> None:
        assert case_result.comparator
        self.engine = engine
        self.stored = stored
        self.current = current
        self.stored_row = stored["engines"][engine]
        self.current_row = current["engines"][engine]
        self.case_result = case_result
        self.comparator = case_result.comparator
        self.reference = case_result.comparator.reference

    def find_changes(self) -> Iterator[Change]:
        """Yield each change that rounding and library versions do not account for."""
        if self.engine == "r":
            yield from self._compare_samples()
            yield from self._compare_r_statistics()
        elif self._is_fit_platform_dependent():
            return
        for field, old, new in _zip_by_key(self.stored_row, self.current_row):
            if field in _STATISTICS_BY_FIELD:
                if old is not _ABSENT:
                    yield from self._compare_statistic(field, _STATISTICS_BY_FIELD[field], old, new)
            elif old != new and not self._is_change_allowed(field, old, new):
                yield Change(field, old, new)

    def _compare_samples(self) -> Iterator[Change]:
        if self.stored.get("tags") != self.current["tags"]:
            yield Change("tags", self.stored.get("tags"), self.current["tags"])
        for key, old, new in _zip_by_key(self.stored["problem"], self.current["problem"]):
            if old is _ABSENT and key not in _REQUIRED_SAMPLE_KEYS:
                continue
            if old != new and not _are_arrays_close(old, new):
                yield Change(f"problem.{key}", old, new)

    def _compare_r_statistics(self) -> Iterator[Change]:
        stored, current = self.stored["r"], self.current["r"]
        for statistic in REPORTED:
            name = statistic.name
            # A golden from an earlier release lacks the statistics that were added later, and is still up to date.
            if name in stored and name in current:
                yield from self._compare_statistic(name, statistic, stored[name], current[name])
                yield from self._compare_tolerance(statistic)

    def _has_code(self, code: FindingCode) -> bool:
        """Return whether the stored or the current record lists `code`."""
        rows = (self.stored_row, self.current_row)
        return any(code in str(row.get(field)) for row in rows for field in CODE_FIELDS)

    @cached_property
    def _has_platform_dependent_code(self) -> bool:
        return any(map(self._has_code, PLATFORM_DEPENDENT_CODES))

    def _is_fit_platform_dependent(self) -> bool:
        """Return whether the design is singular, and rounding decides if the library fits noise or raises."""
        sample = self.reference.sample
        if self.engine == "numpy" or sample.solution.rank == len(sample.names):
            return False
        if {self.stored_row.get("status"), self.current_row["status"]} == {"ok", "refused"}:
            return has_doubtful_aliasing(sample)
        return self._has_code(FindingCode.FITTED_NOISE)

    def _is_change_allowed(self, field: str, old: Any, new: Any) -> bool:
        """Return whether `field`, which is not a statistic, may change from `old` to `new` without being drift."""
        if field in ("message", "warnings"):
            # The wording depends on the library's version, and a number inside a message on the processor.
            old_text, new_text = (re.sub(r"[-+.e]*\d[-+.e\d]*", "#", str(text)) for text in (old, new))
            is_other_version = self.stored_row.get("versions") != self.current_row["versions"]
            return (
                old_text == new_text
                or is_other_version
                or (field == "warnings" and self.reference.is_rounding_sensitive)
            )
        if field in CODE_FIELDS and isinstance(old, list):
            return set(map(str, old)) - PLATFORM_DEPENDENT_CODES == set(new) - PLATFORM_DEPENDENT_CODES
        if field == "gap":  # it must be the difference of two stored statistics, which are compared themselves
            reported_r2 = self.stored_row.get("reported_r2", self.stored["r"].get("r2"))
            values = _parse_numbers([reported_r2, self.stored_row.get("prediction_r2"), old])
            if values is None:
                return False
            return bool(np.isclose(values[0] - values[1], values[2], rtol=1e-9, atol=1e-12, equal_nan=True))
        if field in ("same_fit_as_r", "loo_reason"):
            return self._has_platform_dependent_code
        return field == "versions"

    def _compare_statistic(self, field: str, statistic: LinearStatistic, old: Any, new: Any) -> Iterator[Change]:
        """Yield the elements of the stored value `old` that are not within tolerance of the current value `new`."""
        reference = self.reference
        if old == new or reference.is_indeterminate(statistic) or self._depends_on_aliased_terms(statistic):
            return
        if field == "loo_r2" and self._has_platform_dependent_code and None in (old, new):
            return
        if isinstance(old, dict) and isinstance(new, dict):
            if old.keys() != new.keys():
                yield Change(field, list(old), list(new))
                return
            old = {key: old[key] for key in new}
        stored, current = _parse_numbers(old), _parse_numbers(new)
        if stored is None or current is None or None in (old, new) or type(old) is bool or len(stored) != len(current):
            yield Change(field, old, new)
            return
        is_close = np.zeros(len(current), dtype=bool) | reference.get_undefined_mask(statistic)
        is_close |= reference.is_unconverged
        if current.shape == (statistic.axis.get_shape(reference.sample) or (1,)):
            is_close |= reference.tolerance.is_within_tolerance(statistic, stored, current, reference.convention)
            if statistic is COEFFICIENTS and is_close.all() and self.engine == "r":
                is_close &= self.comparator.gives_reference_fit(stored)
        if not is_close.all() and self.engine != "r":
            is_close |= self._is_within_rerun_range(statistic, stored, current)
        yield from _list_element_changes(field, old, new, is_close)

    def _depends_on_aliased_terms(self, statistic: LinearStatistic) -> bool:
        """Return whether `statistic` is from an ANOVA that counts aliased columns, and so is partly rounding error."""
        rows = (row for row in self.case_result.rows if row.engine == self.engine)
        return statistic.axis is Axis.TERM and any(statistic.name in row.unchecked for row in rows)

    def _is_within_rerun_range(self, statistic: LinearStatistic, stored: Any, current: Any) -> Any:
        """Return a mask of where `stored` is within the library's rounding error, measured on permuted rows."""
        values = [rerun[statistic.name] for rerun in self._reruns if statistic.name in rerun]
        values = [np.ravel(value) for value in values if np.size(value) == len(current)]
        value_range = np.ptp([*values, current], axis=0) if values else 0
        return is_within_distance(UNSTABLE_MARGIN * value_range + 1e-9 * np.abs(current), stored, current)

    @cached_property
    def _reruns(self) -> list[dict[str, Any]]:
        record = self.case_result.records.get(self.engine)
        return list(rerun_engine(self.engine, record.sample, self.case_result.model)) if record else []

    def _compare_tolerance(self, statistic: LinearStatistic) -> Iterator[Change]:
        tolerances = self.stored.get("tolerance")
        if tolerances is NOT_RECORDED:
            return
        old = tolerances.get(statistic.name, _ABSENT) if isinstance(tolerances, dict) else _ABSENT
        stored = _parse_numbers(old)
        current = np.ravel(compute_tolerance(self.reference, statistic))
        if stored is not None and stored.shape == current.shape:
            is_close = (stored <= _MAX_TOLERANCE_RATIO * current) & (current <= _MAX_TOLERANCE_RATIO * stored)
            is_close |= np.isnan(current)
            if statistic.scale is error_scales.PROBABILITY:  # near underflow, it varies by many orders of magnitude
                is_close |= np.fmax(stored, current) < 1e-100
            if is_close.all():
                return
            interval = self.reference.tolerance.stable_refits.compute_interval(statistic, self.reference.convention)
            if (is_close | interval.is_noise).all():
                return
        yield Change(f"tolerance.{statistic.name}", old, [float(f"{value:.2g}") for value in current[:5].tolist()])
