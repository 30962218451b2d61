"""Check a result that R printed: against the port's objects, and against what the port prints in its place."""

import numpy as np

from harness.audit.port_output import PortOutput
from harness.audit.result_numbers import ResultNumbers
from harness.audit.result_pairing import ResultComparison, ResultPairing
from harness.audit.value_findings import (
    Differences,
    build_missing_finding,
    quote_cell,
    quote_values,
    select_findings,
)
from harness.comparison.result_comparison import is_comparable
from harness.model.check import Check
from harness.model.finding import Finding
from harness.model.output_record import TableColumn
from harness.model.result_record import ResultRecord


class ResultChecker:
    """Checks R's `result`. `group` has its cells as numbers, to be found in the port's output before `build_check`."""

    def __init__(self, result: ResultRecord, pairing: ResultPairing) -> None:
        self.result = result
        self._pairing = pairing
        self._tolerance = pairing.get_tolerance(pairing.list_models(result))
        self._numbers = ResultNumbers(result, self._tolerance)
        self.group = self._numbers.group

    def build_check(self, output: PortOutput) -> Check:
        """Return the verdict on the result, given the port's matched `output`."""
        findings, port_location = self._find_differences(output)
        status, selected = select_findings(findings)
        return Check("result", self.result.location, self.result.via, status, port_location, selected)

    def _find_differences(self, output: PortOutput) -> Differences:
        if wrong_label := self._numbers.find_wrong_label(output):
            return wrong_label
        comparisons = self._pairing.compare_with_closest(self.result)
        graded = ((each, self._diagnose_comparison(each)) for each in comparisons)
        accepted = next((entry for entry in graded if not any(finding.fails for finding in entry[1])), None)
        is_printed = self._numbers.is_printed
        if accepted and is_printed:
            return accepted[1], accepted[0].actual.location
        if rejected := self._find_rejected_result(comparisons, output, only_if_printed=True):
            return rejected
        rival = self._numbers.find_printed_rival(output, accepted[0].differences if accepted else [])
        if accepted and not rival:
            return accepted[1], accepted[0].actual.location
        if not accepted:
            if table := output.find_equal_table(_convert_to_table(self.result), self._tolerance):
                return [], table.location
            # The port may compute R's values by hand, beside a library's result that has others.
            attempts = [each for each in comparisons if not (is_printed and self._numbers.is_corrected(each, output))]
            if rejected := self._find_rejected_result(attempts, output, only_if_printed=False):
                return rejected
            if is_printed:
                return [], output.get_group_location(self.group)
        if rival:
            expected, actual = rival
            return quote_values([], expected.description, expected.text, actual.text), output.get_location(actual)
        absent = [mismatch.expected for mismatch in self.group.mismatches] or self.group.numbers
        return [build_missing_finding(each.description, each.text, len(absent) - 1) for each in absent[:1]], None

    def _find_rejected_result(
        self, comparisons: list[ResultComparison], output: PortOutput, *, only_if_printed: bool
    ) -> Differences | None:
        """Return the findings of the first of `comparisons` that is a failed attempt at R's result, or None."""
        for comparison in comparisons:
            if only_if_printed and not self._numbers.is_printed_instead(comparison, output):
                continue
            findings = self._diagnose_comparison(comparison)
            if any(finding.fails for finding in findings) and not self._is_closer_to_other_result(comparison):
                return findings, comparison.actual.location
        return None

    def _is_closer_to_other_result(self, comparison: ResultComparison) -> bool:
        """Return whether the port's result is the closest to another that R printed, and so is no attempt at this."""
        actual = comparison.actual
        if actual.kind == "coefficients":  # one fit serves every table of its model
            return False
        others = (each for each in self._pairing.r_results if each.is_reported and is_comparable(each, actual))
        closest = (best for each in others for best in self._pairing.compare_with_closest(each)[:1])
        return any(best.actual is actual and best.distance < comparison.distance for best in closest)

    def _diagnose_comparison(self, comparison: ResultComparison) -> list[Finding]:
        findings = []
        for difference in comparison.differences:
            findings += quote_cell(self._pairing.diagnose_difference(comparison, difference), self.result, difference)
        return findings


def _convert_to_table(result: ResultRecord) -> list[TableColumn]:
    """Return the columns of `result` if they are all that it has and its rows have no labels, as for predictions."""
    if result.labels or result.scalars:
        return []
    return [TableColumn(name, values, np.zeros(len(values))) for name, values in result.columns.items()]
