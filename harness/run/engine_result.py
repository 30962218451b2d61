"""The result of one engine on one case."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.cases.case import Case
from harness.model.comparison_result import Caveat, ComparisonResult
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord
from harness.model.sample import Sample
from harness.model.serialization import serialize_statistic
from harness.model.statistics import STATISTICS, Axis


@dataclass(eq=False)
class EngineResult:
    """One row of a report, without the model matrix. docs/usage.md describes its serialized fields."""

    case: Case
    engine: str
    is_user: bool = False  # the user's own fit or function
    status: Literal["ok", "refused", "missing"] = "ok"
    message: str | None = None
    source: str | None = None
    design: str | None = None
    # By statistic name, in built-in types, except that values for new rows are arrays.
    statistics: dict[str, Any] = field(default_factory=dict)
    n: int | None = None
    causes: list[FindingCode] = field(default_factory=list)
    failures: list[FindingCode] = field(default_factory=list)  # the causes and differences that fail
    same_fit: bool | None = None
    same_model: bool = True
    loo_reason: str | None = None
    unchecked: list[str] = field(default_factory=list)
    warnings: tuple[str, ...] = ()
    findings: list[Finding] = field(default_factory=list)
    caveat: Caveat = ""
    suggested_option: str = ""  # a suggested change that was verified on this case
    exact_r2: float | None = None
    correct_digits: float | None = None

    @classmethod
    def from_comparison(
        cls,
        case: Case,
        engine: str,
        comparison: ComparisonResult[ModelRecord],
        reference_sample: Sample | None = None,
        *,
        is_user: bool = False,
    ) -> "EngineResult":
        """Return the row of `engine` for `comparison`.

        `reference_sample` supplies the term labels if the fit has a separate design.
        """
        fit, sample = comparison.record, comparison.record.sample
        statistics = {}
        for name, value in (fit.statistics | comparison.scores).items():
            if (statistic := STATISTICS[name]).in_rows:
                label_sample = reference_sample if reference_sample and statistic.axis is Axis.TERM else sample
                statistics[name] = (
                    value if statistic.axis is Axis.NEW_ROW else serialize_statistic(statistic, value, label_sample)
                )
        if "rank" not in statistics and "coefficients" in statistics and not fit.lacks_some_coefficients:
            statistics["rank"] = sum(value is not None for value in statistics["coefficients"].values())
        return cls(
            case,
            engine,
            is_user,
            source=fit.metadata.source or None,
            design=sample.built_by,
            statistics=statistics,
            n=sample.n,
            causes=comparison.causes,
            failures=comparison.failures,
            same_fit=comparison.same_fit,
            same_model=comparison.same_model,
            loo_reason=comparison.loo_reason,
            unchecked=comparison.unchecked,
            warnings=fit.warnings,
            findings=comparison.findings,
            caveat=comparison.caveat,
        )

    @property
    def reported_r2(self) -> float | None:
        return self.statistics.get("r2")

    @property
    def prediction_r2(self) -> float | None:
        return self.statistics.get("prediction_r2")

    @property
    def r2_difference(self) -> float | None:
        """The reported R² minus the R² of the predictions, or None if either is missing."""
        reported, predicted = self.reported_r2, self.prediction_r2
        return None if reported is None or predicted is None else reported - predicted

    @property
    def codes(self) -> list[FindingCode]:
        """The distinct codes of `causes` and `differences`."""
        return list(dict.fromkeys([*self.causes, *self.differences]))

    @property
    def fails(self) -> bool:
        """True if a difference is unexplained, or if the user's fit has an error. A library's error does not fail."""
        return FindingCode.UNEXPLAINED in self.codes or (self.is_user and (self.status != "ok" or bool(self.failures)))

    @property
    def differences(self) -> list[FindingCode]:
        return list(dict.fromkeys(finding.code for finding in self.findings))

    @property
    def is_match(self) -> bool:
        return self.same_fit is True and not self.failures

    def is_accepted(self, ignored: Set[FindingCode]) -> bool:
        """Return True if this is a match, or if the codes `ignored` account for the whole mismatch."""
        # A finding without statistics changes the fit itself, and so accounts for other predictions.
        is_explained = self.same_fit or any(finding.fails and not finding.statistics for finding in self.findings)
        return bool(is_explained) and ignored >= set(self.failures)
