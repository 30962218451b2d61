"""Identify how a candidate's response or weights were computed from R's."""

from collections.abc import Callable

import numpy as np

from harness.common.arrays import Floats
from harness.comparison.column_space import are_columns_close

_TRANSFORMATIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "square": np.square,
    "reciprocal": np.reciprocal,
    "log10": np.log10,
    "log1p": np.log1p,
}


def find_transformation(actual: Floats, expected: Floats) -> str | None:
    """Return the name of the function that turns `expected` into `actual`, "rescaling" if it is linear, or None."""
    for name, function in _TRANSFORMATIONS.items():
        if are_columns_close(actual, function(expected)):
            return name
    if not (np.ptp(actual) and np.ptp(expected)):
        return None
    actual, expected = (np.abs(values - values.mean()) / values.std() for values in (actual, expected))
    return "rescaling" if are_columns_close(actual, expected) else None


def are_proportional(first: Floats, second: Floats) -> bool:
    """Return True if the weights `first` are the weights `second` times a positive constant."""
    if not (first.any() and second.any()):
        return False
    return bool(np.allclose(first / first.max(), second / second.max(), rtol=1e-8, atol=0))


def find_power(actual: Floats, expected: Floats) -> float | None:
    """Return the power of the weights `expected` that is proportional to the weights `actual`, if there is one."""
    if actual.shape != expected.shape:
        return None
    positive = np.flatnonzero(expected > 0)
    low, high = positive[expected[positive].argmin()], positive[expected[positive].argmax()]
    power = round(float(np.log(actual[high] / actual[low]) / np.log(expected[high] / expected[low])), 6)
    return power if np.isfinite(power) and are_proportional(expected**power, actual) else None
