"""Encoding of records as strict JSON, which has no NaN or infinity."""

import json
import math
from typing import Any

import numpy as np

from harness.data.records import encode_numbers
from harness.data.vectors import format_as_r


def encode_non_finite(value: Any) -> Any:
    """Return `value` with arrays as lists, NA as None, and other non-finite numbers as R's strings for them."""
    if isinstance(value, np.ndarray):
        return encode_numbers(value)
    if isinstance(value, dict):
        return {key: encode_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encode_non_finite(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else format_as_r(value)
    return value


def serialize_json(record: dict[str, Any]) -> bytes:
    """Return `record` as UTF-8 JSON, with one key or one matrix row per line."""
    return (_format_value(record, "") + "\n").encode()


def _format_value(value: Any, indent: str) -> str:
    line_break = f"\n{indent} "
    if isinstance(value, dict) and value:
        items = (f"{_format_value(key, '')}: {_format_value(item, indent + ' ')}" for key, item in value.items())
        return f"{{{line_break}{f',{line_break}'.join(items)}\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list):
        return f"[{line_break}{f',{line_break}'.join(_format_value(row, '') for row in value)}\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
