"""Serializes columns to JSON values, which golden files store and hash."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.common.arrays import Floats, is_na, to_floats
from harness.data.vectors import Factor, Numeric, Vector, format_as_r, get_attributes, with_attributes


def serialize_column(x: Vector, *, with_values: bool) -> dict[str, Any]:
    """Return the kind, levels and attributes of `x`. `with_values` adds the values, which deserialization requires."""
    record: dict[str, Any] = {"kind": x.kind}
    if isinstance(x, Factor):
        record["levels"] = list(map(str, x.levels))
    record |= get_attributes(x)
    if with_values:
        record["values"] = x.codes.tolist() if isinstance(x, Factor) else encode_numbers(x.values.ravel(order="F"))
    else:
        record.pop("utc_offsets", None)  # there is one for each row
    return record


def deserialize_column(record: Mapping[str, Any]) -> Vector:
    """Return the column that `record` describes. The record must include the values."""
    if "levels" in record:
        codes = np.array(record["values"], np.int32)
        return with_attributes(Factor(codes, tuple(record["levels"]), record["kind"] == "ordered"), record)
    return with_attributes(Numeric(to_floats(record["values"]), record["kind"]), record)


def hash_columns(columns: Mapping[str, Vector]) -> str:
    """Return the SHA-256 of the typed `columns`, which is independent of the file's format and unused columns."""
    digest = hashlib.sha256()
    for name, x in sorted(columns.items()):
        # Integer values hash equally whether the file stores them as integers or as doubles.
        kind = "double" if x.kind == "integer" else x.kind
        digest.update(json.dumps([name, kind, x.levels if isinstance(x, Factor) else [], len(x)]).encode())
        digest.update((x.codes.astype("<i4") if isinstance(x, Factor) else x.values.astype("<f8")).tobytes())
        if attributes := get_attributes(x):
            digest.update(json.dumps(attributes, sort_keys=True).encode())
    return digest.hexdigest()


def encode_numbers(values: Floats) -> list[Any]:
    """Return `values` as JSON values: None for NA, and "NaN", "Inf" or "-Inf" for other non-finite numbers."""
    items: list[Any] = values.tolist()
    nonfinite_indices = np.flatnonzero(~np.isfinite(values))
    for i, is_missing in zip(nonfinite_indices, is_na(values[nonfinite_indices].astype(float)), strict=True):
        items[i] = None if is_missing else format_as_r(values[i])
    return items
