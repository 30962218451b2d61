"""The cells of one result of R's as numbers, and how the port's printed output relates to them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.audit.port_output import PortOutput
from harness.audit.result_pairing import ResultComparison
from harness.audit.value_findings import (
    Differences,
    get_cell_label,
)
from harness.comparison.outputs.groups import NumberGroup
from harness.comparison.outputs.labels import extract_label
from harness.comparison.outputs.parsing import PrintedNumber
from harness.comparison.outputs.tables import MAX_TEXT_CELL_COUNT
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.comparison.result_comparison import P_VALUES, SMALLEST_P_VALUE, CellDifference, count_rows
from harness.model.result_record import ResultRecord

# How a port that prints a statistic by hand is likely to label it. Any other statistic is labelled by its name.
_STATISTIC_WORDS = {
    "coefficients": "estimate",
    "std_errors": "se",
    "t_values": "t",
    "p_values": "p",
    "conf_low": "lower",
    "conf_high": "upper",
    "pred_low": "lower",
    "pred_high": "upper",
    "estimate2": "estimate",
}
_INTERVAL_WORDS = ("ci", "interval", "lower", "upper")
# The scalars that no library prints as an extra, so that another number under their label contradicts R.
_DISTINCTIVE_SCALARS = {"coefficients": ("r2", "adj_r2", "sigma"), "test": ("p", "statistic")}


class ResultNumbers:
    """`group` has the cells of `result`. The methods need it to have been matched with the port's `output`."""

    def __init__(self, result: ResultRecord, tolerance: float) -> None:
        self.result = result
        self._cells = dict(_generate_numbers(result))
        self.group = NumberGroup(list(self._cells), max(tolerance, PRINTED_PRECISION), is_exclusive=False)

    @property
    def is_printed(self) -> bool:
        """Whether the port prints every cell."""
        return 0 < len(self._cells) < MAX_TEXT_CELL_COUNT and not self.group.mismatches

    def find_wrong_label(self, output: PortOutput) -> Differences | None:
        """Return the finding for a cell that the port prints under the label of another, or None."""
        labelled_statistics = (*self.result.columns, "r2", "adj_r2", "estimate", "estimate2")
        use_counts = Counter(self.group.positions.values())
        for reason, expected, actual in self.group.mismatches:
            if reason != "label" or self._cells[expected][0] not in labelled_statistics:
                continue
            # A port that lacks one of two equal cells, such as the mean square of one df, prints only the other.
            if (
                actual
                and use_counts[self.group.positions[expected]] == 1
                and output.matcher.is_conclusive(expected, actual, self.group.tolerance)
            ):
                return [output.build_label_finding(expected, actual)], output.get_location(actual)
        return None

    def is_corrected(self, comparison: ResultComparison, output: PortOutput) -> bool:
        """Return whether the port prints a value of R's that cannot be the rounded value of its differing result."""
        printed = {self._cells[number]: output.numbers[position] for number, position in self.group.positions.items()}
        return any(
            abs(number.value - difference.actual[row]) > number.half_unit
            for difference in comparison.differences
            for row in difference.rows.tolist()
            if (number := printed.get((difference.statistic, row)))
        )

    def is_printed_instead(self, comparison: ResultComparison, output: PortOutput) -> bool:
        """Return whether the port prints a value of its differing result, and does not print R's value for it."""
        found = {self._cells[number] for number in self.group.positions}
        return any(
            (difference.statistic, row) not in found and output.find_unclaimed(difference.actual[row])
            for difference in comparison.differences
            for row in difference.rows[:20].tolist()
        )

    def find_printed_rival(
        self, output: PortOutput, negligible: Sequence[CellDifference]
    ) -> tuple[PrintedNumber, PrintedNumber] | None:
        """Return a cell that the port does not print, and the other number that it prints in its place.

        A cell counts as printed if the port prints its own value, which has one of the differences `negligible`.
        """
        found = {self._cells[number] for number in self.group.positions}
        for difference in negligible:
            rows = difference.rows[:MAX_TEXT_CELL_COUNT].tolist()
            found |= {(difference.statistic, row) for row in rows if output.find_unclaimed(difference.actual[row], 0)}
        absent = [number for number, cell in self._cells.items() if cell not in found]
        row_labels = [output.translate_r_label(extract_label(label)) for label in self.result.labels]
        first_statistic = next(iter(self.result.columns), None)
        is_table_absent = not any(statistic == first_statistic for statistic, _ in found)
        found_records = {output.numbers[position].record_index for position in self.group.positions.values()}
        own_records = {
            output.numbers[position].record_index
            for number, position in self.group.positions.items()
            if output.matcher.is_conclusive(number, output.numbers[position], self.group.tolerance)
        }
        for expected in absent[:200]:
            statistic, row = self._cells[expected]
            for record_index, numbers in output.rivals.by_record.items():
                if statistic not in self.result.columns:
                    rival = self._find_scalar_rival(expected, numbers, record_index in found_records)
                elif row_labels:
                    in_row = [number for number in numbers if row_labels[row] <= number.label]
                    # The table of another of R's models may have the same rows.
                    claimed_count = output.matcher.record_sizes[record_index] - len(numbers)
                    is_same_table = record_index in own_records or (
                        claimed_count < 2 * len(row_labels)
                        and all(any(label <= number.label for number in numbers) for label in row_labels)
                    )
                    in_place = (
                        each for each in in_row if is_table_absent or each.label in (row_labels[row], expected.label)
                    )
                    rival = next(in_place, None) if is_same_table else None
                else:
                    row_count = count_rows(self.result)
                    has_same_shape = len(numbers) % row_count == 0 and len(numbers) <= len(self._cells)
                    rival = numbers[0] if has_same_shape else None
                if rival:
                    return expected, rival
        return None

    def _find_scalar_rival(
        self, expected: PrintedNumber, numbers: list[PrintedNumber], is_beside_result: bool
    ) -> PrintedNumber | None:
        statistic = self._cells[expected][0]
        if statistic in ("conf_low", "conf_high"):
            return next((number for number in numbers if not number.label.isdisjoint(_INTERVAL_WORDS)), None)
        if statistic not in _DISTINCTIVE_SCALARS.get(self.result.kind, ()):
            return None
        for number in numbers:
            is_unlabelled_p = statistic == "p" and is_beside_result and not number.label and 0 <= number.value < 1
            if number.label == expected.label or is_unlabelled_p:
                return number
        return None


def _generate_numbers(result: ResultRecord) -> Iterator[tuple[PrintedNumber, tuple[str, int]]]:
    """Yield each finite value of `result` as a labelled number, with its statistic and its row."""
    row_count = min(count_rows(result), MAX_TEXT_CELL_COUNT)
    cells = [
        (name, row, row, column, float(values[row]))
        for row in range(row_count)
        for column, (name, values) in enumerate(result.columns.items())
        if not (name == "std_errors" and result.kind == "covariance")
    ]
    cells += [(name, 0, -index, -index, value) for index, (name, value) in enumerate(result.scalars.items(), 1)]
    for statistic, row, line, column, value in cells:
        if not math.isfinite(value):
            continue
        row_label = result.labels[row] if result.labels and statistic in result.columns else ""
        is_matrix_cell = statistic.startswith("vcov.")
        words = result.labels[int(statistic[5:])] if is_matrix_cell else _STATISTIC_WORDS.get(statistic, statistic)
        label = extract_label(result.settings.get(f"{statistic}_name", f"{row_label} {words}"))
        half_unit = SMALLEST_P_VALUE if statistic in P_VALUES else 0
        description = result.settings.get(f"{statistic}_name") or get_cell_label(result, statistic, row)
        number = PrintedNumber(value, half_unit, f"{value:.10g}", 0, line, column, description, label, label)
        yield number, (statistic, row)
