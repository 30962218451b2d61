"""Look up the port's numbers by value."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from harness.comparison.outputs.parsing import PrintedNumber

ROUNDING_TOLERANCE = 1e-9  # relative, between two computations of one number in double precision
_ROUNDING_NOISE = 1e-11  # what is left of an exact zero
_MAX_CANDIDATE_COUNT = 200


def is_same_number(expected: PrintedNumber, actual: PrintedNumber, tolerance: float = ROUNDING_TOLERANCE) -> bool:
    """Return whether one value can be printed as both, to the relative `tolerance`."""
    return expected.value == actual.value or any(
        _is_within_digits(expected, actual, scale, tolerance) for scale in _list_scales(expected, actual)
    )


def is_too_coarse(value: Any, half_unit: Any, r_half_unit: Any) -> Any:
    """Return whether the port's `value` is rounded more than R's, to fewer than two decimals and two digits.

    The parameters are numbers, or arrays of one shape.
    """
    return (half_unit > r_half_unit) & (half_unit > 0.0051) & (abs(value) < 19 * half_unit)


def _list_scales(expected: PrintedNumber, actual: PrintedNumber) -> tuple[float, ...]:
    """Return the factors that can convert `actual` to the unit of `expected`, where one is a percentage."""
    percent_difference = expected.text.endswith("%") - actual.text.endswith("%")
    return (1, 100.0**percent_difference) if percent_difference else (1,)


def _is_within_digits(expected: PrintedNumber, actual: PrintedNumber, scale: float, tolerance: float) -> bool:
    value, half_unit = actual.value * scale, actual.half_unit * scale
    if value == expected.value:
        return True
    # A p-value is never negative, so two tiny positive numbers are not taken for noise.
    if max(abs(value), abs(expected.value)) < _ROUNDING_NOISE and min(value, expected.value) <= 0:
        return True
    if is_too_coarse(value, half_unit, expected.half_unit):
        return abs(value - expected.value) <= tolerance * abs(expected.value)
    radius = half_unit + expected.half_unit
    computation_error = tolerance * abs(expected.value)
    if not math.isclose(half_unit, expected.half_unit):
        return abs(value - expected.value) <= radius + computation_error
    # Neighbours at one precision, such as 0.12 and 0.13, differ, unless the error can well cross the boundary.
    are_counts = expected.text.isdigit() and actual.text.isdigit()
    return (
        computation_error > radius / 100
        and abs(value - expected.value) <= radius + computation_error
        and not are_counts
    )


class NumberIndex:
    """The positions in `numbers`, grouped by precision and sorted by value."""

    def __init__(self, numbers: Sequence[PrintedNumber]) -> None:
        self.numbers = numbers
        groups: defaultdict[float, defaultdict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, number in enumerate(numbers):
            groups[number.half_unit][number.value].append(position)
            if number.text.endswith("%"):
                groups[number.half_unit / 100][number.value / 100].append(position)
        self._groups = [(half_unit, sorted(positions), positions) for half_unit, positions in groups.items()]

    def find_positions(self, expected: PrintedNumber, tolerance: float, near: int = 0) -> list[int]:
        """Return the sorted positions of the numbers equal to `expected`; of very many, those around `near`."""
        found: set[int] = set()
        for scale in (1, 0.01) if expected.text.endswith("%") else (1,):
            value = expected.value * scale
            radius = 1.01 * expected.half_unit * scale + tolerance * abs(value)
            if abs(value) < _ROUNDING_NOISE:
                radius += 2 * _ROUNDING_NOISE
            for half_unit, values, positions_by_value in self._groups:
                first = bisect_left(values, value - radius - 1.01 * half_unit)
                last = bisect_right(values, value + radius + 1.01 * half_unit)
                for candidate_value in values[first : min(last, first + _MAX_CANDIDATE_COUNT)]:
                    positions = positions_by_value[candidate_value]
                    start = max(bisect_left(positions, near) - _MAX_CANDIDATE_COUNT // 2, 0)
                    found.update(positions[start : start + _MAX_CANDIDATE_COUNT])
        return sorted(position for position in found if is_same_number(expected, self.numbers[position], tolerance))
