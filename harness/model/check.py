"""The verdict on one model, result or output of an R script."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.source_location import SourceLocation

CheckStatus: TypeAlias = Literal["match", "differs", "missing", "not-checked", "ignored"]


@dataclass(frozen=True)
class Check:
    """
    Attributes
    ----------
    kind : str
    location, via
        The statement of the R script, and the statements that led there.
    status : str
    port_location : SourceLocation or None
    findings : tuple of Finding
        Why it is no match. Those of a match are its negligible differences.
    """

    kind: Literal["model", "result", "output"]
    location: SourceLocation
    via: tuple[SourceLocation, ...]
    status: CheckStatus
    port_location: SourceLocation | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def codes(self) -> list[FindingCode]:
        return list(dict.fromkeys(finding.code for finding in self.findings))
