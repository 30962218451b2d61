"""Find the number that the port prints in the place of one of R's."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from harness.comparison.outputs.groups import NumberGroup
from harness.comparison.outputs.index import is_same_number
from harness.comparison.outputs.labels import Label
from harness.comparison.outputs.matching import OutputMatcher
from harness.comparison.outputs.parsing import PrintedNumber

_MAX_CANDIDATE_COUNT = 2000


class RivalSearch:
    """Searches the port's numbers that `matcher` matched with none of R's."""

    def __init__(self, matcher: OutputMatcher) -> None:
        self.matcher = matcher
        self.by_record: defaultdict[int, list[PrintedNumber]] = defaultdict(list)
        self.by_label: defaultdict[Label, list[PrintedNumber]] = defaultdict(list)
        self.unclaimed = [
            number
            for position, number in enumerate(matcher.port_numbers)
            if position not in matcher.claimed_positions and not number.is_name
        ]
        for number in self.unclaimed:
            self.by_record[number.record_index].append(number)
            self.by_label[number.label].append(number)
        self._output_counts = Counter(matcher.port_numbers[each].record_index for each in matcher.output_positions)
        self._spare_records: defaultdict[int, list[list[PrintedNumber]]] = defaultdict(list)  # by size
        values = (number for number in matcher.port_numbers if not (number.is_name or number.is_key))
        for record_index, record in groupby(values, key=lambda number: number.record_index):
            if not self._output_counts[record_index]:
                numbers = list(record)
                self._spare_records[len(numbers)].append(numbers)

    def find_rival(self, expected: PrintedNumber, group: NumberGroup) -> PrintedNumber | None:
        """Return the number with a label, a neighbour or a shape like that of `expected`, which was not found."""
        matched = {number: self.matcher.port_numbers[position] for number, position in group.positions.items()}
        records = {actual.record_index for actual in matched.values()}
        rows = {
            actual.row for number, actual in matched.items() if number.row == expected.row and number.digit_count > 1
        }
        ranked = []
        for actual in self.unclaimed[:_MAX_CANDIDATE_COUNT]:
            has_same_shape = len(self.by_record[actual.record_index]) == len(group.numbers) - len(matched)
            if expected.label and actual.label and len(group.numbers) > 1 and matched:
                has_same_shape = False
            common_words = {word for word in expected.context & actual.context if not word[0].isdigit()}
            is_beside = actual.row in rows or (actual.record_index in records and not expected.label)
            is_alike = 2 * len(expected.label & actual.label) >= min(len(expected.label), len(actual.label))
            evidence = len(common_words) * is_alike + is_beside + has_same_shape
            if evidence and not is_same_number(expected, actual):
                distance = abs(actual.value - expected.value)
                ranked.append(((evidence, -distance), actual))
        return max(ranked, key=lambda entry: entry[0])[1] if ranked else None

    def find_replacement(self, group: NumberGroup) -> tuple[PrintedNumber, PrintedNumber] | None:
        """Return a number of `group` and its rival, if `group` was found only among the extras of a longer output.

        The rival is in an output of the same size as `group`, which is the port of no statement of R's.
        """
        matcher = self.matcher
        expected = [number for number in group.numbers if not number.is_key]
        records = {matcher.port_numbers[position].record_index for position in group.positions.values()}
        if group.mismatches or any(2 * self._output_counts[each] >= matcher.record_sizes[each] for each in records):
            return None
        for numbers in self._spare_records.get(len(expected), []):
            pairs = zip(expected, numbers, strict=True)
            if numbers[0].record_index not in records and (
                pair := next((p for p in pairs if not is_same_number(*p)), None)
            ):
                return pair
        return None

    def find_contradictions(self, group: NumberGroup) -> Iterator[tuple[PrintedNumber, PrintedNumber]]:
        """Yield each found number of `group`, and another that has exactly its label and is more plainly its port."""
        yield from self._find_displaced_numbers(group)
        sizes = self.matcher.record_sizes
        for expected, position in group.positions.items():
            found = self.matcher.port_numbers[position]
            is_incidental = not self.matcher.is_mostly_claimed(found.record_index)
            if expected.is_key or not expected.label or (expected.label <= found.context and not is_incidental):
                continue
            for actual in self.by_label.get(expected.label, [])[:_MAX_CANDIDATE_COUNT]:
                if actual.record_index == found.record_index:
                    is_plainer = not expected.label <= found.context
                else:
                    is_plainer = sizes[actual.record_index] < sizes[found.record_index] + (not is_incidental)
                if is_plainer and not is_same_number(expected, actual, group.tolerance):
                    yield expected, actual
                    break

    def _find_displaced_numbers(self, group: NumberGroup) -> Iterator[tuple[PrintedNumber, PrintedNumber]]:
        """Yield each number that was found apart from its line, while another has its position in the port's line."""
        numbers = self.matcher.port_numbers
        for first, second in pairwise(group.positions):
            if first.row != second.row:
                continue
            for expected, neighbour, step in ((first, second, -1), (second, first, 1)):
                found, anchor = numbers[group.positions[expected]], numbers[group.positions[neighbour]]
                position = group.positions[neighbour] + step
                if found.record_index == anchor.record_index or position in self.matcher.output_positions:
                    continue
                for actual in numbers[max(position, 0) : position + 1]:
                    if actual.row == anchor.row and actual.label == expected.label and not actual.is_name:
                        yield expected, actual
