"""Match the numbers of each R statement with the port's, by value, label, shape and order."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from harness.comparison.outputs.groups import Mismatch, NumberGroup
from harness.comparison.outputs.index import NumberIndex, is_same_number
from harness.comparison.outputs.labels import Label, translate_label
from harness.comparison.outputs.layout import find_layout_mismatches
from harness.comparison.outputs.parsing import PrintedNumber

_MAX_RIVAL_LABEL_COUNT = 50  # for each word, how many of R's labels with that word are tried


class OutputMatcher:
    """Fills in the positions and mismatches of `groups`, from the port's numbers `port_numbers`."""

    def __init__(self, groups: Sequence[NumberGroup], port_numbers: Sequence[PrintedNumber]) -> None:
        self.port_numbers = port_numbers
        self.index = NumberIndex(port_numbers)
        self.claimed_positions: set[int] = set()
        self.record_sizes = Counter(number.record_index for number in port_numbers if not number.is_name)
        self._magnitude_counts = Counter(_get_magnitude(number) for number in port_numbers)
        self.vocabulary = frozenset(word for number in port_numbers for word in number.context)
        for number in (number for group in groups for number in group.numbers):
            number.label = translate_label(number.label, self.vocabulary)
            number.context = translate_label(number.context, self.vocabulary)

        self._reserved_positions: set[int] = set()
        # A statement with more digits is less ambiguous, so it chooses first.
        for group in sorted(groups, key=lambda group: -sum(number.digit_count for number in group.numbers[:50])):
            self._assign_positions(group)
        self._claimed_counts = self._count_claims(groups)
        for group in groups:
            self._remove_chance_matches(group)
        self._claimed_counts = self._count_claims(groups)
        self.output_positions = {each for group in groups if group.is_exclusive for each in group.positions.values()}
        self._find_wrong_labels(groups)
        for group in groups:
            group.mismatches += find_layout_mismatches(group, port_numbers)
            group.mismatches += [Mismatch("value", number) for number in group.numbers if number not in group.positions]

    def is_conclusive(self, expected: PrintedNumber, actual: PrintedNumber, tolerance: float) -> bool:
        """Return whether two numbers that are equal to the relative `tolerance` share too many digits for chance."""
        # By chance, one of n numbers of a given magnitude has about log10(n) of the digits.
        chance_digit_count = math.log10(self._magnitude_counts[_get_magnitude(actual)])
        digit_count = min(expected.digit_count, actual.digit_count, -math.log10(tolerance))
        return digit_count >= max(3, 2 + chance_digit_count)

    def is_mostly_claimed(self, record_index: int) -> bool:
        """Return whether at least half of the numbers of the port's record are R's."""
        return 2 * self._claimed_counts[record_index] >= self.record_sizes[record_index]

    def _count_claims(self, groups: Sequence[NumberGroup]) -> Counter[int]:
        self.claimed_positions = {position for group in groups for position in group.positions.values()}
        claimed = (self.port_numbers[position] for position in self.claimed_positions)
        return Counter(number.record_index for number in claimed if not number.is_name)

    def _assign_positions(self, group: NumberGroup) -> None:
        """Give each number of `group` the equal port number that best fits its label and its neighbours."""
        votes: Counter[int] = Counter()
        for number in group.numbers[:200]:
            positions = self.index.find_positions(number, group.tolerance)
            for record_index in {self.port_numbers[position].record_index for position in positions}:
                votes[record_index] += 1
        used_positions: set[int] = set()
        previous = -1
        for index, number in enumerate(group.numbers):
            position = self._find_successor(number, previous, group.tolerance) if used_positions else None
            if position is None or position in used_positions:
                position = self._find_best_position(group, index, previous, votes, used_positions)
            if position is not None:
                previous = group.positions[number] = position
                used_positions.add(position)
        if group.is_exclusive:
            self._reserved_positions |= used_positions

    def _find_successor(self, number: PrintedNumber, previous: int, tolerance: float) -> int | None:
        """Return the position of the value after `previous` if it is `number` with the same labels, as in a vector."""
        for position, actual in enumerate(self.port_numbers[previous + 1 : previous + 3], previous + 1):
            if not actual.is_name:
                has_same_labels = not number.context or number.context == actual.context
                is_same_row = number.row_name is None or actual.row_name is None or _has_same_row_name(number, actual)
                is_free = position not in self._reserved_positions
                is_successor = has_same_labels and is_same_row and is_free and is_same_number(number, actual, tolerance)
                return position if is_successor else None
        return None

    def _find_best_position(
        self, group: NumberGroup, index: int, previous: int, votes: Counter[int], used_positions: set[int]
    ) -> int | None:
        """Return the position for the number at `index` of `group`. `votes` counts its matches in each record."""
        number = group.numbers[index]
        following = group.numbers[index + 1 : index + 9] if number.is_key or not index else []
        ranked = []
        for position in self.index.find_positions(number, group.tolerance, previous):
            actual = self.port_numbers[position]
            is_conclusive = self.is_conclusive(number, actual, group.tolerance)
            is_taken = position in used_positions or (group.is_exclusive and position in self._reserved_positions)
            is_shareable = is_conclusive or (number.label and number.label == actual.label)
            if (is_taken and not is_shareable) or (actual.is_name and not number.is_key):
                continue
            run = zip(following, self.port_numbers[position + 1 : position + 1 + len(following)], strict=False)
            label_score = len(number.context & actual.context) + _has_same_row_name(number, actual)
            rank = (
                math.inf if is_conclusive else label_score,
                votes[actual.record_index],
                min(number.digit_count, actual.digit_count),
                label_score,
                position not in used_positions,
                number.label == actual.label,
                position == previous + 1 and previous >= 0,
                sum(is_same_number(*pair, group.tolerance) for pair in run),
                not is_taken,
                position > previous,
                -position,
            )
            ranked.append((rank, position))
        return max(ranked)[1] if ranked else None

    def _remove_chance_matches(self, group: NumberGroup) -> None:
        """Keep the matches that have many digits, a common word, a record that is mostly R's, or such a neighbour."""
        supported = set()
        for number, position in group.positions.items():
            actual = self.port_numbers[position]
            if (
                (self.is_mostly_claimed(actual.record_index) and not actual.is_name)
                or self.is_conclusive(number, actual, group.tolerance)
                or any(not word[0].isdigit() for word in number.context & actual.context)
            ):
                supported.add(number)
        if len(supported) == len(group.positions):
            return
        neighbours = list(group.iterate_neighbours(group.positions))
        for pair in [*neighbours, *reversed(neighbours)]:
            first, second = (self.port_numbers[group.positions[number]] for number in pair)
            is_aligned = first.row == second.row or (first.record_index, first.column) == (
                second.record_index,
                second.column,
            )
            if is_aligned and not supported.isdisjoint(pair):
                supported.update(pair)
        group.positions = {number: position for number, position in group.positions.items() if number in supported}

    def _find_wrong_labels(self, groups: Sequence[NumberGroup]) -> None:
        """Add a mismatch for each number that the port prints under the label of another of R's."""
        owners: dict[Label, tuple[NumberGroup, PrintedNumber]] = {}
        labels_by_word: defaultdict[str, list[Label]] = defaultdict(list)
        labels_by_group = {group: {number.label for number in group.numbers} for group in groups}
        for group in groups:
            for number in group.numbers:
                if number.label not in owners and not number.is_key:
                    owners[number.label] = (group, number)
                    for word in number.label:
                        labels_by_word[word].append(number.label)

        suspects: dict[PrintedNumber, tuple[NumberGroup, list[Label]]] = {}
        for group in groups:
            for number, position in group.positions.items():
                actual = self.port_numbers[position]
                if not number.label or number.is_key:
                    continue
                other_labels = [
                    other
                    for word in actual.label - number.context
                    for other in labels_by_word[word][:_MAX_RIVAL_LABEL_COUNT]
                    if other - number.label <= actual.label and actual.label.isdisjoint(number.label - other)
                ]
                if other_labels:
                    suspects[number] = (group, other_labels)

        for number, (group, other_labels) in suspects.items():
            # Two statements may use one word for different things, so there the other number must be misplaced too.
            if any(
                (other in labels_by_group[group] and number.label - other) or owners[other][1] in suspects
                for other in other_labels
            ):
                group.mismatches.append(Mismatch("label", number, self.port_numbers[group.positions[number]]))


def _has_same_row_name(expected: PrintedNumber, actual: PrintedNumber) -> bool:
    return expected.row_name is not None and actual.row_name in (expected.row_name, expected.row_name - 1)


def _get_magnitude(number: PrintedNumber) -> int | None:
    return math.floor(math.log10(abs(number.value))) if number.value else None
