"""Which estimator gives the covariance of the coefficients."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.common.arrays import Integers

HC_KINDS = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True, eq=False)
class RowIndex:
    """For each row, its cluster or its place in time, counted from 0."""

    values: Integers
    label: str = ""


class CovarianceSpec(NamedTuple):
    kind: str = "classical"  # or one of HC, "cluster" or "newey-west"
    by: RowIndex | None = None
    lag: int = 0
    # The small-sample factor of the last two kinds: G/(G − 1) for "groups", n/(n − k) for "n", and for "both"
    # G/(G − 1) × (n − 1)/(n − k).
    factor: Literal["none", "groups", "n", "both"] = "none"
    prewhitened: bool = False


CLASSICAL = CovarianceSpec()
