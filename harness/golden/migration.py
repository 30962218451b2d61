"""Migration of older goldens. This is the only module that knows format 1."""

from typing import Any

import numpy as np

from harness.diagnosis.linear.aliasing import has_doubtful_aliasing
from harness.golden.drift import CODE_FIELDS, NOT_RECORDED, PLATFORM_DEPENDENT_CODES
from harness.golden.format import R_SECTION_FIELDS, Record
from harness.model.finding_codes import FindingCode
from harness.solver.linear_statistics import REPORTED
from harness.solver.regression_data import RegressionData

# Format 1 used these codes for findings that now have another code, or reported them without proof.
_REDEFINED_CODES = {FindingCode.P_VALUE_FLOOR, FindingCode.P_VALUE_ZERO, FindingCode.RANK_TOLERANCE}


def convert_format_1_layout(record: Record) -> Record:
    """Return the format-1 `record` with its values moved to the sections of the current format.

    Format 1 has no tags or tolerances, and its `problem` has only the row numbers unless R built the design matrix.
    """
    r_row, r_section = record["engines"]["r"], record["r"]
    statistics = {statistic.name: r_row[statistic.field] for statistic in REPORTED if statistic.field in r_row}
    statistics["fitted"] = r_section["fitted"]
    statistics["max_leverage"] = r_section["max_leverage"]
    if r_section["press"] is not None:
        statistics["press"] = r_section["press"]
    has_all_rows = r_section["rows"] == list(range(1, len(r_section["fitted"]) + 1))
    sample = {"rows": None if has_all_rows else r_section["rows"]}
    if (design := r_section["design"]) is not None:
        sample |= {
            "columns": list(r_row["coefficients"]),
            "y": design["response"],
            "X": np.reshape(design["matrix"], (-1, len(design["response"]))).T.tolist(),
            **{key: design[key] for key in ("weights", "offset", "intercept")},
        }
    r_engine = {field: value for field, value in r_row.items() if field not in R_SECTION_FIELDS}
    return record | {"r": statistics, "problem": sample, "engines": record["engines"] | {"r": r_engine}}


def get_outdated_engines(stored: Record, current: Record) -> set[str]:
    """Return the engines of `current` whose records in `stored` are rewritten by `regenerate` even without drift."""
    if stored["format"] == 1:
        return set(current["engines"])
    return {"r"} if current["r"].keys() - stored["r"].keys() else set()


def migrate_for_comparison(stored: Record, current: Record, sample: RegressionData) -> Record:
    """Return `stored` in the form that `find_drift` compares with `current`. The result is never written.

    Whatever format 1 did not record in today's meaning is marked as not recorded, or copied from `current`.
    Every number in `stored` is kept.
    """
    if stored["format"] != 1:
        return stored
    engines = dict(stored["engines"])
    for name in engines.keys() & current["engines"].keys():
        engines[name] = _migrate_engine_record(name, engines[name], current["engines"][name], sample)
    return stored | {
        "tags": current["tags"],
        "tolerance": NOT_RECORDED,
        "problem": current["problem"] | stored["problem"],
        "engines": engines,
    }


def _migrate_engine_record(engine: str, stored: Record, current: Record, sample: RegressionData) -> Record:
    """Return the format-1 record `stored` of `engine` with today's finding codes and coefficient labels."""
    migrated = dict(stored)
    all_codes = set()
    for field in CODE_FIELDS:
        if isinstance(stored.get(field), list) and field in current:
            stored_codes, current_codes = set(map(str, stored[field])), set(current[field])
            all_codes |= stored_codes | current_codes
            if _are_codes_equivalent(stored_codes, current_codes, is_same_fit=stored.get("same_fit_as_r") is not False):
                migrated[field] = sorted(current_codes | (stored_codes & PLATFORM_DEPENDENT_CODES))
    # Format 1 reported a library's fit to rounding noise in an exactly aliased column as KEPT_DIRECTION.
    is_exactly_aliased = sample.solution.rank < len(sample.names) and not has_doubtful_aliasing(sample)
    has_fitted_noise = FindingCode.KEPT_DIRECTION in all_codes and is_exactly_aliased and engine not in ("r", "numpy")
    if has_fitted_noise and isinstance(stored.get("differences"), list):
        migrated["differences"] = [*migrated["differences"], FindingCode.FITTED_NOISE]
    if current.get("design") == "as-typed":  # format 1 translated fewer of a formula engine's labels to R's
        for field in ("coefficients", "std_errors", "t_values", "p_values"):
            if field in stored:
                migrated[field] = _relabel_by_position(stored[field], current.get(field))
    return migrated


def _are_codes_equivalent(stored_codes: set[str], current_codes: set[str], *, is_same_fit: bool) -> bool:
    """Return whether format 1 could have reported `stored_codes` for a fit that now has `current_codes`."""
    ignored = PLATFORM_DEPENDENT_CODES | _REDEFINED_CODES
    if FindingCode.P_VALUE_FLOOR in stored_codes:
        # Format 1 had no confidence intervals, which are what reveals the use of the normal distribution.
        ignored |= {FindingCode.NORMAL_P_VALUES}
    if not is_same_fit and FindingCode.ROUNDING in stored_codes:  # format 1 stopped the diagnosis at that code
        return stored_codes - ignored <= current_codes
    return stored_codes - ignored == current_codes - ignored


def _relabel_by_position(stored: Any, current: Any) -> Any:
    """Return the values of `stored` under the keys of `current`, if the two are dicts that differ only in labels."""
    if not (isinstance(stored, dict) and isinstance(current, dict)):
        return stored
    if stored.keys() == current.keys() or len(stored) != len(current):
        return stored
    return dict(zip(current, stored.values(), strict=True))
