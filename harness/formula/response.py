"""Convert and validate the response for each family."""

import numpy as np

from harness.common.arrays import NA, Floats, Integers
from harness.common.errors import InputError
from harness.data.vectors import Factor, Numeric, Vector
from harness.solver.family import Family


def to_proportion(x: Vector, failure_level: str | None = None) -> tuple[Vector, Floats | None]:
    """Return the binomial response `x` as a proportion, and the trial counts if it is cbind(successes, failures).

    Every level of a factor is a success except `failure_level`, which defaults to the first.
    """
    if isinstance(x, Factor):
        is_success = np.array(
            [level != (x.levels[0] if failure_level is None else failure_level) for level in x.levels]
        )
        return Numeric(np.append(is_success, NA)[x.codes]), None
    if x.values.shape[1:] != (2,):
        return x, None
    if (x.values < 0).any():
        raise InputError("a count of successes or failures is negative")
    trials = x.values.sum(axis=1)
    return Numeric(x.values[:, 0] / np.where(trials == 0, 1, trials)), trials


def check_response_range(family: Family, y: Floats, weights: Floats | None, label: str, rows: Integers) -> None:
    """Raise InputError if a non-missing value of `y` is outside the support of `family`.

    The message names `label`, and the table row, which `rows` gives for each value.
    """
    if family.distribution == "binomial":
        is_outside = ((y < 0) | (y > 1)) & (True if weights is None else weights > 0)
        valid_range = "between 0 and 1"
    elif family.distribution == "poisson":
        is_outside = y < 0
        valid_range = "zero or more"
    else:
        is_outside = (y <= 0) & (family.distribution != "gaussian")
        valid_range = "above zero"
    if is_outside.any():
        index = int(is_outside.argmax())
        raise InputError(
            f"{label} is {y[index]:g} in data row {rows[index] + 1}, and {family.name} needs it {valid_range}"
        )
