"""The sections of a golden record in format 2. docs/fixtures.md describes the format, and schema.py defines it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from harness.cases.case import EXPRESSION_OPTIONS, Case
from harness.cases.model import Model
from harness.cases.options import parse_family
from harness.common.arrays import replace_nan_with_na, to_floats
from harness.data.records import hash_columns, serialize_column
from harness.data.vectors import Numeric
from harness.diagnosis.linear.reference import Reference
from harness.engines import get_library_versions
from harness.golden.encoding import encode_non_finite
from harness.golden.tags import compute_tags
from harness.model.sample import Term
from harness.model.serialization import (
    LABELLED_AXES,
    STATISTIC_GROUPS,
    flatten_statistics,
    serialize_statistic,
)
from harness.model.statistics import Axis, Statistics
from harness.report.rows import serialize_row
from harness.run.case_result import CaseResult
from harness.run.engine_result import EngineResult
from harness.solver.linear_statistics import LINEAR_STATISTICS, REPORTED, SCORED, LinearStatistic
from harness.solver.regression_data import RegressionData

FORMAT = 2
MAX_VALUES = 1_000_000  # of a matrix that r2check can build again from the data file; about 20 MB of JSON
Record: TypeAlias = dict[str, Any]
# The row fields that a replay recomputes, or that are report text.
UNRECORDED_FIELDS = ("case", "formula", "engine", "exact_r2", "correct_digits", "explanation", "unchecked", "source")
# The fields of R's row that are stored in the section `r`.
R_SECTION_FIELDS = {statistic.field for statistic in REPORTED} | STATISTIC_GROUPS.keys()
_OPTIONAL_FIELDS = {
    statistic.field for statistic in (*REPORTED, *SCORED) if statistic.requires not in ("", "lm")
} | STATISTIC_GROUPS.keys()


def get_golden_path(case: Case) -> Path:
    """Return the path of the golden file of `case`."""
    return case.directory / "golden" / f"{case.name}.json"


def serialize_case(case: Case) -> Record:
    """Return the section `case` for `case`. An absolute path is reduced to its file name."""
    record: Record = {"name": case.name, "data": Path(case.data).name if Path(case.data).is_absolute() else case.data}
    record |= {role: case.r_expressions.get(role) for role in EXPRESSION_OPTIONS}
    record["factors"] = {name: list(levels) for name, levels in sorted(case.factors.items())}
    record["ordered"] = sorted(case.ordered)
    if case.contrasts:
        record["contrasts"] = dict(sorted(case.contrasts.items()))
    if case.family:
        record["family"] = case.family
    record |= case.post_estimation
    if case.test and Path(case.test).is_absolute():
        record["test"] = Path(case.test).name
    return record


def serialize_data(model: Model) -> Record:
    """Return the section `data`: a hash of the columns of `model`, and their values for one of R's data sets."""
    is_embedded = model.case.data.startswith("r:")  # there is no file to read it from without R
    post_estimation = model.post_estimation_data
    used_columns = model.columns | (post_estimation.against.columns if post_estimation.against else {})
    if is_embedded:
        used_columns |= {
            name: model.table.get_column(name) for name in post_estimation.grouping_columns if name not in used_columns
        }
    columns = {name: serialize_column(x, with_values=is_embedded) for name, x in used_columns.items()}
    # No column can have these names, which start with a NUL.
    hashed_columns = used_columns | {f"\0test {name}": x for name, x in post_estimation.test.items()}
    hashed_columns |= {f"\0{name}": Numeric(index.astype(float)) for name, index in post_estimation.indices.items()}
    return {"sha256": hash_columns(hashed_columns), "rows": model.table.row_count, "columns": columns}


def _serialize_sample(sample: RegressionData) -> Record:
    """Return the section `problem` for `sample`, with one-based indices."""
    is_too_large = sample.matrix.size > MAX_VALUES and sample.built_by != "r"
    has_all_rows = np.array_equal(sample.rows, np.arange(len(sample.rows)))
    post_estimation = sample.post_estimation
    optional: Record = {}
    if sample.trials is not None:
        optional["trials"] = sample.trials
    if post_estimation.test:
        offset = post_estimation.test.offset
        optional["test"] = {
            "y": replace_nan_with_na(post_estimation.test.response),
            "offset": offset,
            "X": list(replace_nan_with_na(post_estimation.test.matrix)),
        }
    if post_estimation.folds is not None:
        optional["folds"] = post_estimation.folds + 1
    if post_estimation.vcov.kind == "cluster" and post_estimation.vcov.by:
        optional["clusters"] = post_estimation.vcov.by.values + 1
    if post_estimation.anova:
        optional["terms"] = {term.label: [j + 1 for j in term.columns] for term in sample.terms}
    return optional | {
        "columns": sample.unique_names,
        "intercept": sample.intercept,
        "family": str(sample.family),
        "link": sample.family.link,
        "glm": sample.family.is_glm,
        "rows": None if has_all_rows else sample.rows + 1,
        "y": sample.response,
        "weights": sample.weights,
        "offset": sample.offset,
        "X": None if is_too_large else sample.matrix,
    }


def deserialize_sample(record: Record) -> RegressionData:
    """Return the sample stored in the section `problem`, given as `record`. Its design matrix must have been stored."""
    y, weights, offset = (None if record[key] is None else to_floats(record[key]) for key in ("y", "weights", "offset"))
    assert y is not None
    rows = np.arange(len(y)) if record["rows"] is None else np.array(record["rows"]) - 1
    matrix = np.array(record["X"], dtype=float).reshape(len(y), len(record["columns"]))
    sample = RegressionData(list(record["columns"]), matrix, y, weights, offset, rows, record["intercept"], "r")
    if record.get("glm"):
        trials = to_floats(record["trials"]) if "trials" in record else None
        sample = replace(sample, family=parse_family(record["family"]), trials=trials)
    terms = (
        Term(label, tuple(label.split(":")), (), range(column_numbers[0] - 1, column_numbers[-1]))
        for label, column_numbers in record.get("terms", {}).items()
    )
    return replace(sample, terms=tuple(terms))


def deserialize_statistics(record: Record, sample: RegressionData) -> Statistics:
    """Return R's statistics for `sample` from the section `r`, given as `record`."""
    statistics: Statistics = {}
    for statistic in REPORTED:
        if (value := record.get(statistic.name)) is not None:
            values = (
                [value[key] for key in statistic.axis.get_labels(sample)] if statistic.axis in LABELLED_AXES else value
            )
            statistics[statistic.name] = float(value) if statistic.axis is Axis.MODEL else to_floats(values)
    if len(statistics["fitted"]) != len(sample.rows) or "coefficients" not in statistics:
        raise ValueError("the section r lacks the coefficients, or a fitted value for each row")
    return statistics


def compute_tolerance(reference: Reference, statistic: LinearStatistic) -> Any:
    """Return the absolute tolerance of `statistic`, rounded up to two digits; NaN where it has no value or no bound."""
    expected = reference.record.statistics.get(statistic.name, np.nan)
    if reference.is_indeterminate(statistic) or reference.is_unconverged or not np.isfinite(expected).any():
        return expected * np.nan
    interval = reference.tolerance.compute_interval(statistic, expected, reference.convention)
    radius = np.where(
        np.isfinite(expected) & ~reference.get_undefined_mask(statistic), interval.compute_radius(expected), np.nan
    )
    unit = 10.0 ** (np.floor(np.log10(np.where(radius > 0, radius, 1))) - 1)
    return np.where(np.isfinite(radius), np.ceil(radius / unit) * unit, np.nan)


def _serialize_tolerance(reference: Reference, statistic: LinearStatistic) -> Any:
    values = [
        None if np.isnan(x) else float(f"{x:.2g}") for x in np.ravel(compute_tolerance(reference, statistic)).tolist()
    ]
    if statistic.axis in LABELLED_AXES:
        return dict(zip(statistic.axis.get_labels(reference.sample), values, strict=True))
    return values[0] if statistic.axis is Axis.MODEL else values


def _serialize_engine_result(row: EngineResult, versions: dict[str, str]) -> Record:
    """Return the entry of the section `engines` for `row` and the library `versions` that produced it."""
    excluded_fields = {*UNRECORDED_FIELDS, *(R_SECTION_FIELDS if row.engine == "r" else ())}
    fields = {
        field: value for field, value in flatten_statistics(serialize_row(row)).items() if field not in excluded_fields
    }
    # A statistic that only some cases have is omitted when it has no value.
    fields = {field: value for field, value in fields.items() if value is not None or field not in _OPTIONAL_FIELDS}
    return dict(encode_non_finite({"versions": versions} | fields))


def build_golden(case_result: CaseResult, header: Record, r_versions: dict[str, str]) -> Record:
    """Return the golden record of `case_result`, without the tolerances, which are slow to compute.

    `header` has the sections `suite`, `case` and `data`.
    """
    assert case_result.comparator and case_result.r_row
    fit = case_result.comparator.reference.record
    r_statistics = {}
    for statistic in (statistic for statistic in REPORTED if statistic.applies_to(fit.sample)):
        value = fit.statistics.get(statistic.name)
        if statistic.axis is Axis.MODEL or statistic.axis in LABELLED_AXES:
            r_statistics[statistic.name] = serialize_statistic(statistic, value, fit.sample)
        elif value is not None:
            r_statistics[statistic.name] = value
    engines = {
        row.engine: _serialize_engine_result(
            row, r_versions if row.engine == "r" else get_library_versions([row.engine])
        )
        for row in (case_result.r_row, *case_result.rows)
    }
    body = encode_non_finite(
        {
            "tags": compute_tags(case_result.comparator.reference),
            "r": r_statistics,
            "problem": _serialize_sample(fit.sample),
        }
    )
    return {"generator": "r2check", "format": FORMAT, **header, **body, "engines": engines}


def add_tolerances(record: Record, reference: Reference) -> Record:
    """Return `record` with a section `tolerance` computed from `reference`, and its sections in file order."""
    with np.errstate(all="ignore"):
        tolerance = {name: _serialize_tolerance(reference, LINEAR_STATISTICS[name]) for name in record["r"]}
    order = ("generator", "format", "suite", "case", "data", "tags", "r", "tolerance", "problem", "engines")
    return {key: (record | {"tolerance": tolerance})[key] for key in order}
