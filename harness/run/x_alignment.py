"""Align the X of `yours=(estimator, X)` with the table, by its index or its columns and never by its predictions."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from harness.cases.model import Model
from harness.common.arrays import Floats, Integers
from harness.common.errors import InputError
from harness.comparison.row_keys import MAX_CHANCE_DISTINCT_COUNT, rank_distinct_values
from harness.data.vectors import Factor, Numeric
from harness.model.column_names import find_column
from harness.solver.regression_data import RegressionData

_MAX_LEVELS = 200  # a text column with more levels is an identifier, and is not expanded to indicators
_TOLERANCE = 1e-6  # relative; wide enough for float32


class _KeyColumn(NamedTuple):
    """A column that X and R share, as integer codes that are equal where the values are."""

    x_codes: Integers
    r_codes: Integers


def align_x_rows(x: Any, expected_rows: list[Integers], sample: RegressionData, model: Model) -> Integers:
    """Return the table row index of each row of `x`, or −1. All are −1 if the alignment is ambiguous.

    `expected_rows` has the alignments that the index and the row count of `x` suggest, in order of preference.
    """
    names, matrix = _read_columns(x)
    reference = _collect_reference_columns(sample, model, names)
    matches = list(_match_columns(names, matrix, reference))
    keys = [candidates[0] for candidates in matches if len(candidates) == 1]
    joined_rows = _join_on_keys(keys, matrix, sample.rows)
    unmatched = np.full(len(matrix), -1)
    fallback = None
    for rows in expected_rows:
        _, x_indices, r_indices = np.intersect1d(rows, sample.rows, return_indices=True)
        if not len(x_indices):
            continue
        equal_keys = [key for key in keys if np.array_equal(key.x_codes[x_indices], key.r_codes[r_indices])]
        is_recoding = _is_in_column_space(matrix[x_indices], np.column_stack([*reference.values()])[r_indices])
        if is_recoding and len(equal_keys) == len(keys):
            return rows
        if is_recoding and joined_rows is not None and not any(names):
            return unmatched  # a balanced design: either the rows are permuted, or a column is reversed
        # An index of 0, 1, 2, … on a subset of the rows may have been reset, so it is no evidence by itself.
        is_reset = np.array_equal(rows, np.arange(len(rows))) and len(rows) != model.table.row_count
        is_supported = len(equal_keys) == len(matches) and not is_reset
        is_supported |= any(key.x_codes.max() >= MAX_CHANCE_DISTINCT_COUNT for key in equal_keys)
        if fallback is None and (is_recoding or is_supported):
            fallback = rows
    return next(rows for rows in (joined_rows, fallback, unmatched) if rows is not None)


def _read_columns(x: Any) -> tuple[list[str], Floats]:
    """Return the names, empty if generated, and the values of the non-constant columns. Text becomes indicators."""
    import pandas as pd

    frame = pd.DataFrame(x.toarray() if hasattr(x, "toarray") else x).infer_objects()
    has_names = all(isinstance(name, str) for name in frame.columns)
    non_numeric = frame.select_dtypes(exclude=["number", "bool"])
    identifiers = [name for name in non_numeric if non_numeric[name].nunique() > _MAX_LEVELS]
    frame = pd.get_dummies(frame.drop(columns=identifiers)).select_dtypes(["number", "bool"])
    matrix = np.nan_to_num(frame.to_numpy(float, na_value=np.nan))
    varying_indices = np.flatnonzero(np.ptp(matrix, axis=0))
    return [str(frame.columns[index]) if has_names else "" for index in varying_indices.tolist()], matrix[
        :, varying_indices
    ]


def _collect_reference_columns(sample: RegressionData, model: Model, names: list[str]) -> dict[str, Floats]:
    """Return R's columns, and the numeric table columns and level indicators in `names`, on R's rows."""
    columns = dict(zip(sample.unique_names, sample.matrix.T, strict=True))
    table = model.table
    for name, vector in model.columns.items():
        if isinstance(vector, Factor):
            values = vector.codes[sample.rows].astype(float)
            levels = dict(enumerate(vector.levels))
        else:
            values = vector.values[sample.rows]
            levels = {value: f"{value:g}" for value in np.unique(values)[:_MAX_LEVELS]}
        for value, level in levels.items():
            if f"{name}_{level}" in names:  # as pandas.get_dummies names it
                columns[f"{name}_{level}"] = (values == value).astype(float)
    for name in (name for name in names if name in table.column_indices and name not in columns):
        with suppress(InputError):
            stored = table.get_stored_column(name)
            if isinstance(stored, Numeric) and np.isfinite(stored.values[sample.rows]).all():
                columns[name] = stored.values[sample.rows]
    return columns


def _match_columns(names: list[str], matrix: Floats, reference: dict[str, Floats]) -> Iterator[list[_KeyColumn]]:
    """Yield the matches of each column of `matrix` that has any. A name restricts them to the column that it names."""
    reference_names, reference_columns = list(reference), list(reference.values())
    for name, column in zip(names, matrix.T, strict=True):
        index = find_column(name, reference_names) if name else None
        if name and index is None and len(np.unique(column)) == 2:
            continue  # it may indicate another level with the same count
        candidates = reference_columns if index is None else [reference_columns[index]]
        matches = [key for candidate in candidates if (key := _match_values(column, candidate))]
        if matches:
            yield matches


def _match_values(column: Floats, reference: Floats) -> _KeyColumn | None:
    """Return `column` and `reference` as a key, or None if they are not the same variable.

    With equal row counts, the sorted values must agree up to scaling. Otherwise most values must be shared.
    """
    if not np.ptp(reference):
        return None
    if len(column) == len(reference):
        sorted_column, sorted_reference = (np.sort(v - v.min()) / np.ptp(v) for v in (column, reference))
        if not np.allclose(sorted_column, sorted_reference, rtol=0, atol=_TOLERANCE):
            return None
        codes = rank_distinct_values(reference)
        return _KeyColumn(np.sort(codes)[np.argsort(np.argsort(column))], codes)
    x_codes, r_codes = np.split(rank_distinct_values(np.append(column, reference)), [len(column)])
    shared_count = len(np.intersect1d(x_codes, r_codes))
    is_shared = shared_count > len(np.unique(x_codes if len(column) < len(reference) else r_codes)) / 2
    return _KeyColumn(x_codes, r_codes) if is_shared else None


def _join_on_keys(keys: list[_KeyColumn], matrix: Floats, table_rows: Integers) -> Integers | None:
    """Return the member of `table_rows` that has the same `keys` as each row of `matrix`, or −1.

    Return None if `keys` leave rows of the smaller side unmatched, or do not distinguish the rows of `matrix`.
    """
    if not keys:
        return None
    codes = np.column_stack([np.append(key.x_codes, key.r_codes) for key in keys])
    x_keys, r_keys = np.split(np.unique(codes, axis=0, return_inverse=True)[1], [len(matrix)])
    _, first_indices, group_indices = np.unique(x_keys, return_index=True, return_inverse=True)
    if (np.abs(matrix - matrix[first_indices[group_indices]]) > _TOLERANCE * np.ptp(matrix, axis=0)).any():
        return None
    x_ids, r_ids = (side * len(codes) + _number_duplicates(side) for side in (x_keys, r_keys))
    _, x_indices, r_indices = np.intersect1d(x_ids, r_ids, return_indices=True)
    if len(x_indices) < min(len(x_keys), len(r_keys)):
        return None
    rows: Integers = np.full(len(matrix), -1)
    rows[x_indices] = table_rows[r_indices]
    return rows


def _number_duplicates(keys: Integers) -> Integers:
    """Return, for each key, the count of equal keys before it."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty_like(keys)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def _is_in_column_space(columns: Floats, reference: Floats) -> bool:
    """Return True if each of `columns` is an affine function of `reference`."""
    columns, reference = columns - columns.mean(axis=0), reference - reference.mean(axis=0)
    reference = reference / np.maximum(np.linalg.norm(reference, axis=0), np.finfo(float).tiny)
    residuals = columns - reference @ np.linalg.lstsq(reference, columns)[0]
    return bool((np.linalg.norm(residuals, axis=0) <= _TOLERANCE * np.linalg.norm(columns, axis=0)).all())
