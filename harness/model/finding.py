"""One difference from R, as data. Only report/ turns it into a sentence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.model.finding_codes import FindingCode


class ValueDifference(NamedTuple):
    """The value of a statistic that is furthest from the expected one."""

    statistic: str
    label: str  # of the coefficient, term or row; empty for a statistic of the whole model
    actual: float
    expected: float
    other_count: int = 0  # how many other values of the statistic differ
    is_refit: bool = False  # `expected` comes from a refit of the candidate's design, and not from R


@dataclass(frozen=True)
class Finding:
    """
    Attributes
    ----------
    code : FindingCode
    kind : str
        What was observed, as a key of report/finding_messages.py. It determines the keys of `details`.
    details : dict
    statistics : tuple of str
        The names of the statistics that it changes. Empty if it changes the fit itself.
    difference : ValueDifference or None
    suggested_fix : str
        Python source that makes the change under which the fit was found to be R's.
    is_negligible : bool or None
        Under the verdict rule. None if its size was not measured, and its code then decides whether it fails.
    """

    code: FindingCode
    kind: str
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    statistics: tuple[str, ...] = ()
    difference: ValueDifference | None = None
    suggested_fix: str = ""
    is_negligible: bool | None = None

    @property
    def fails(self) -> bool:
        return self.code.is_mistake if self.is_negligible is None else not self.is_negligible
