"""Check the numbers that one statement of R's printed or wrote."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from harness.audit.port_output import MIN_TRACED_DIGIT_COUNT, PortOutput
from harness.audit.result_pairing import ResultPairing
from harness.audit.value_findings import Differences, build_missing_finding, quote_values
from harness.comparison.outputs.groups import Mismatch, NumberGroup
from harness.comparison.outputs.index import is_same_number
from harness.comparison.outputs.parsing import PrintedNumber
from harness.comparison.outputs.tables import count_table_rows, find_table_differences
from harness.comparison.result_comparison import CellDifference, iterate_shared_statistics
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.output_record import OutputRecord
from harness.model.result_record import ResultRecord

_MAX_DIAGNOSED_COUNT = 60  # of the mismatches of one statement


def find_output_differences(group: NumberGroup, output: PortOutput, pairing: ResultPairing) -> Differences:
    """Return the findings for the numbers of `group`, and the line of the port that they concern."""
    contradictions = [Mismatch("value", *pair) for pair in output.rivals.find_contradictions(group)]
    if not contradictions and (replacement := output.rivals.find_replacement(group)):
        contradictions.append(Mismatch("value", *replacement))
    # A key follows its row, so the other numbers say more.
    mismatches = sorted([*group.mismatches, *contradictions], key=lambda mismatch: mismatch.expected.is_key)
    findings: list[Finding] = []
    port_location = None
    other_count = len({mismatch.expected for mismatch in mismatches}) - 1
    has_absent_numbers = len(group.positions) < len(group.numbers)
    for reason, expected, actual in mismatches[:_MAX_DIAGNOSED_COUNT]:
        if reason != "value" and actual and expected.digit_count < 2 and has_absent_numbers:
            findings.append(build_missing_finding(expected.description, expected.text, other_count))  # found by chance
        elif reason == "label" and actual:
            findings.append(output.build_label_finding(expected, actual))
        elif reason == "shape" and actual:
            details = {"value": actual.text, "neighbour": expected.text}
            findings.append(Finding(FindingCode.DIFFERENT_OUTPUT, "value-inserted", details))
        elif reason == "order":
            findings.append(Finding(FindingCode.DIFFERENT_OUTPUT, "value-order", {"value": expected.text}))
        else:
            causes, printed = next(_trace_number(expected, output, pairing), ([], None))
            actual = printed or actual or output.rivals.find_rival(expected, group)
            if actual:
                findings += quote_values(causes, expected.description, expected.text, actual.text, other_count)
            else:
                findings.append(build_missing_finding(expected.description, expected.text, other_count))
        port_location = port_location or (actual and output.get_location(actual))
    # The other mismatches may have other causes, so accepting these codes must not accept them.
    if len(mismatches) > _MAX_DIAGNOSED_COUNT and all(
        each.code is not FindingCode.DIFFERENT_OUTPUT for each in findings
    ):
        findings.append(Finding(FindingCode.NOT_CHECKED, "output-omitted", {"omission": "undiagnosed"}))
    return findings, port_location or output.get_group_location(group)


def _trace_number(
    number: PrintedNumber, output: PortOutput, pairing: ResultPairing
) -> Iterator[tuple[list[Finding], PrintedNumber]]:
    """Yield causes, and the port's number: `number` is a value of a result of R's, whose port's value is printed."""
    if number.digit_count < MIN_TRACED_DIGIT_COUNT:
        return
    for actual in pairing.port_results:
        for name, value in actual.alternatives.get(FindingCode.SWAPPED_ARGUMENTS, {}).items():
            is_proved = is_same_number(number, replace(number, value=value, half_unit=0))
            if is_proved and (printed := output.find_unclaimed(actual.scalars[name])):
                details = {"function": actual.function}
                yield [Finding(FindingCode.SWAPPED_ARGUMENTS, "arguments-exchanged", details)], printed
    for expected in pairing.r_results:
        cells = list(_find_cells(number, expected))
        related = (each for each in pairing.port_results if cells and pairing.is_from_same_models(expected, each))
        for actual in related:
            comparison = pairing.compare_results(expected, actual)
            if comparison is None:
                continue
            for statistic, values, actual_values in iterate_shared_statistics(expected, actual, comparison.order):
                for row in (row for name, row in cells if name == statistic):
                    if printed := output.find_unclaimed(actual_values[row]):
                        difference = CellDifference(statistic, values, actual_values, np.array([row]))
                        if causes := pairing.diagnose_difference(comparison, difference):
                            yield causes, printed


def _find_cells(number: PrintedNumber, result: ResultRecord) -> Iterator[tuple[str, int]]:
    """Yield the statistic and row of the first few values of `result` that print as `number`."""
    for statistic, values in result.values.items():
        rows = np.flatnonzero(np.abs(values - number.value) <= number.half_unit * (1 + 1e-6))
        yield from ((statistic, row) for row in rows[:3].tolist())


def has_numbers_in_text(record: OutputRecord) -> bool:
    """Return whether a text column of the table of `record` has decimal numbers, as `0.12 (0.03)` has."""
    return any(re.search(r"\d\.\d", "\n".join(column.text)) for column in record.table)


def find_file_differences(record: OutputRecord, port_records: Sequence[OutputRecord], tolerance: float) -> Differences:
    """Return the findings for R's table `record`, against the port's table of the same file name or the most alike."""
    comparisons = []
    for actual in (each for each in port_records if each.table):
        differences = find_table_differences(record.table, actual.table, tolerance)
        if differences is not None:
            comparisons.append((actual.file != record.file, len(differences), actual, differences))
        elif actual.file == record.file:
            counts = {"expected": count_table_rows(record.table), "actual": count_table_rows(actual.table)}
            return [
                Finding(FindingCode.DIFFERENT_OUTPUT, "table-rows", {"file": record.file, **counts})
            ], actual.location
    if not comparisons:
        return [build_missing_finding("the table", record.file, 0)], None
    _, _, actual, differences = min(comparisons, key=lambda comparison: comparison[:2])
    findings = []
    for column, row, expected_value, actual_value, other_count in differences:
        label = f"{column} in row {row + 1} of {record.file}"
        if actual_value is None:
            findings.append(build_missing_finding(label, f"{expected_value:.10g}", other_count))
        else:
            findings += quote_values([], label, f"{expected_value:.10g}", f"{actual_value:.10g}", other_count)
    return findings, actual.location
