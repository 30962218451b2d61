"""Array type aliases, and R's `NA_real_`."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

# R's NA_real_ is a NaN with 1954 in its low 32 bits, which distinguishes it from the NaN of 0/0.
NA = float(np.array(0x7FF80000000007A2).view(np.float64))


def is_na(values: Floats) -> Mask:
    """Return the mask of the `values` that are R's NA, as opposed to any other NaN."""
    return np.asarray(np.isnan(values) & (values.view(np.int64) & 0xFFFFFFFF == 1954))


def replace_nan_with_na(values: Floats) -> Floats:
    """Return a copy of `values` with every NaN replaced by R's NA."""
    return np.where(np.isnan(values), NA, values)


def to_floats(values: Iterable[Any]) -> Floats:
    """Return `values` as a float array. None becomes NA, and strings such as "NaN" or "-Inf" are parsed."""
    return np.array([NA if value is None else float(value) for value in values])
