"""cbind, for a binomial response of successes and failures."""

import numpy as np

from harness.common.errors import UnsupportedError
from harness.data.vectors import Factor, Numeric, Vector
from harness.formula.functions.coerce import get_common_kind, is_temporal, recycle_arrays, to_column
from harness.formula.functions.specification import Function


def _cbind(*x: Vector) -> Numeric:
    if any(isinstance(vector, Factor) or is_temporal(vector) for vector in x):
        raise UnsupportedError("it is supported only for numbers")
    columns = np.broadcast_arrays(*recycle_arrays(*map(to_column, x)))
    return Numeric(np.column_stack(columns), get_common_kind(*x), ("",) * len(x))


FUNCTIONS = {"cbind": Function(_cbind)}
