"""The result of comparing one record with R's."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeAlias, TypeVar

from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord
from harness.model.statistics import Statistics

RecordT_co = TypeVar("RecordT_co", bound=ModelRecord, covariant=True)
# What limits the evidence, for a candidate that is only some statistics.
Caveat: TypeAlias = Literal[
    "", "rounded", "few-digits", "pair-by-chance", "alternatives", "search-incomplete", "search-exhausted"
]


@dataclass(frozen=True, eq=False)
class ComparisonResult(Generic[RecordT_co]):
    """
    Attributes
    ----------
    record : ModelRecord
        The candidate, with R's names for the columns that R has too.
    same_fit : bool or None
        Whether its fitted values are R's. None if its statistics cannot tell.
    findings : list of Finding
        Every difference from R.
    causes : list of FindingCode
        Why its reported R² is not the R² of its predictions.
    scores : dict
        The scored statistics that have a value.
    loo_reason : str or None
        Why `scores` has no leave-one-out R².
    unchecked : list of str
        The names of the statistics that could not be compared with R's.
    caveat : Caveat
    same_model : bool
        Whether it has R's rows, response, weights and column space.
    """

    record: RecordT_co
    same_fit: bool | None
    findings: list[Finding]
    causes: list[FindingCode] = field(default_factory=list)
    scores: Statistics = field(default_factory=dict)
    loo_reason: str | None = None
    unchecked: list[str] = field(default_factory=list)
    caveat: Caveat = ""
    same_model: bool = True

    @property
    def differences(self) -> list[FindingCode]:
        return list(dict.fromkeys(finding.code for finding in self.findings))

    @property
    def failures(self) -> list[FindingCode]:
        """The codes of the mistakes, and of the other differences that the verdict rule does not accept."""
        causes = [code for code in self.causes if code.is_mistake]
        return list(dict.fromkeys([*causes, *(finding.code for finding in self.findings if finding.fails)]))

    @property
    def fails(self) -> bool:
        return bool(self.failures)

    @property
    def is_match(self) -> bool:
        return self.same_fit is True and not self.fails

    @property
    def is_unexplained(self) -> bool:
        return FindingCode.UNEXPLAINED in (*self.causes, *self.differences)
