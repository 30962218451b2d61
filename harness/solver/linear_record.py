"""The record of an `lm` or a `glm`."""

from dataclasses import dataclass

from harness.model.record import ModelRecord
from harness.solver.regression_data import RegressionData


@dataclass(frozen=True, eq=False)
class LinearRecord(ModelRecord):
    """A record whose sample can be refitted, so that a difference in it can be explained by recomputation."""

    sample: RegressionData
