"""The differences between the stored results or outputs of an R script and the current ones, beyond rounding noise."""

import math
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from harness.golden.drift import Change, Drift
from harness.golden.format import Record
from harness.model.source_location import SourceLocation

_RELATIVE_TOLERANCE = 1e-9
# An estimate that is 0 in exact arithmetic is noise of this size, relative to the largest value of its column.
_ZERO_TOLERANCE = 1e-13
_ESTIMATE_FIELD = re.compile(r"columns\.(?!p$|p_values$)|model_coefficients\[")
_NUMBER = re.compile(r"(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_MAX_CHANGE_COUNT = 3  # for each entry, so that a report never has a table of the user's rows


def find_value_drift(section: str, stored: Any, current: Record) -> list[Drift]:
    """Return a drift for each entry of `current`, the index section `section`, that differs from that of `stored`."""
    if not isinstance(stored, dict) or stored.keys() != current.keys():
        return [Drift(section, "these are not as recorded", [])]
    return [
        Drift(section, f"{SourceLocation(**entry['location'])} is not as recorded", changes)
        for key, entry in current.items()
        if (changes := list(islice(_find_changes("", stored[key], entry), _MAX_CHANGE_COUNT)))
    ]


def _find_changes(field: str, stored: Any, current: Any, absolute_tolerance: float = 0) -> Iterator[Change]:
    """Yield the differences between the JSON values `stored` and `current` of `field`."""
    if stored == current or field.endswith(".half_units"):  # noise changes how many digits R writes
        return
    if isinstance(stored, dict) and isinstance(current, dict) and stored.keys() == current.keys():
        for key in current:
            yield from _find_changes(f"{field}.{key}".lstrip("."), stored[key], current[key])
    elif isinstance(stored, list) and isinstance(current, list):
        if len(stored) != len(current):
            yield Change(f"length of {field}", len(stored), len(current))
            return
        scale = max((abs(value) for value in current if isinstance(value, float)), default=0)
        tolerance = _ZERO_TOLERANCE * scale if _ESTIMATE_FIELD.match(field) else 0
        for index, (stored_item, current_item) in enumerate(zip(stored, current, strict=True)):
            yield from _find_changes(f"{field}[{index}]", stored_item, current_item, tolerance)
    elif isinstance(stored, float) and isinstance(current, float):
        if not math.isclose(stored, current, rel_tol=_RELATIVE_TOLERANCE, abs_tol=absolute_tolerance):
            yield Change(field, stored, current)
    elif field == "text" and isinstance(stored, str):
        for stored_token, current_token in zip_longest(_split_text(stored), _split_text(current)):
            yield from _find_changes("in the text", stored_token, current_token)
    else:
        yield Change(field, stored, current)


def _split_text(text: str) -> Iterator[str | float]:
    """Yield the numbers and the words of `text`, without the whitespace, which depends on the numbers' widths."""
    for index, part in enumerate(_NUMBER.split(text)):
        yield from [float(part)] if index % 2 else part.split()
