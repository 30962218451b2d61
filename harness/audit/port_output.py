"""The numbers that the port prints and writes, matched with R's."""

from collections.abc import Sequence
from dataclasses import replace

from harness.comparison.outputs.groups import NumberGroup
from harness.comparison.outputs.labels import Label, translate_label
from harness.comparison.outputs.matching import OutputMatcher
from harness.comparison.outputs.parsing import PrintedNumber, parse_outputs
from harness.comparison.outputs.rivals import RivalSearch
from harness.comparison.outputs.tables import find_table_differences, format_table
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.output_record import OutputRecord, TableColumn
from harness.model.source_location import SourceLocation

MIN_TRACED_DIGIT_COUNT = 3  # of a printed number that is taken for a value of one of its script's results


def convert_tables_to_text(records: Sequence[OutputRecord]) -> list[OutputRecord]:
    """Return `records`, with the text of each small table."""
    return [replace(record, text=format_table(record.table)) if record.table else record for record in records]


class PortOutput:
    """The port's `records`. Constructing it fills in the positions and mismatches of R's `groups`."""

    def __init__(self, records: Sequence[OutputRecord], groups: Sequence[NumberGroup]) -> None:
        self.records = records
        self.numbers = parse_outputs(convert_tables_to_text(records), is_r=False) if groups else []
        self.matcher = OutputMatcher(groups, self.numbers)
        self.rivals = RivalSearch(self.matcher)

    def get_location(self, number: PrintedNumber) -> SourceLocation:
        """Return the line of the port that output `number`."""
        return self.records[number.record_index].location

    def get_group_location(self, group: NumberGroup) -> SourceLocation | None:
        """Return the line of the port that output the first number of `group` that was found."""
        return next((self.get_location(self.numbers[position]) for position in group.positions.values()), None)

    def translate_r_label(self, label: Label) -> Label:
        """Return R's `label` in the words of the port's output."""
        return translate_label(label, self.matcher.vocabulary)

    def find_unclaimed(self, value: float, min_digit_count: int = MIN_TRACED_DIGIT_COUNT) -> PrintedNumber | None:
        """Return a number that shows `value` and is the match of none of R's, or None."""
        probe = PrintedNumber(float(value), 0, "", 0, 0, 0)
        for position in self.matcher.index.find_positions(probe, 0):
            number = self.numbers[position]
            if position not in self.matcher.claimed_positions and number.digit_count >= min_digit_count:
                return number
        return None

    def find_equal_table(self, table: Sequence[TableColumn], tolerance: float) -> OutputRecord | None:
        """Return a file of the port's that has every numeric column of `table`, or None."""
        tables = (record for record in self.records if record.table and table)
        return next((each for each in tables if find_table_differences(table, each.table, tolerance) == []), None)

    def build_label_finding(self, expected: PrintedNumber, actual: PrintedNumber) -> Finding:
        """Return the finding that the port gives R's number `expected` the label of `actual`."""
        details = {"value": expected.text, "expected": expected.description, "actual": actual.description}
        return Finding(FindingCode.WRONG_LABEL, "value-label", details)
