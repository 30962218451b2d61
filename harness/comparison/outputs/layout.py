"""Check that the numbers which were found are in R's rows and columns, or else in R's order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from harness.comparison.outputs.groups import Mismatch, NumberGroup
from harness.comparison.outputs.labels import Label
from harness.comparison.outputs.parsing import PrintedNumber

_MAX_DISTANCE = 100  # between two of the port's numbers, within which a further one is sought


def find_layout_mismatches(group: NumberGroup, port_numbers: Sequence[PrintedNumber]) -> list[Mismatch]:
    """Return the mismatches of `group` under the reading of its integer row names that gives the fewest."""
    matches = {number: port_numbers[position] for number, position in group.positions.items() if not number.is_key}
    r_names = {number.row_name for number in matches if number.row_name is not None}
    port_names = {number.row_name for number in matches.values() if number.row_name is not None}
    r_keys = {word for number in matches for word in number.context if word.isdigit()}
    # R counts rows from 1 and pandas from 0. Each may also number its own rows, in its own order.
    offsets: list[int | None] = [1] if r_names and port_names == {name - 1 for name in r_names} else [0]
    are_names_shared = bool(port_names) and (port_names == r_names or r_keys >= set(map(str, port_names)))
    if r_names == set(range(1, len(r_names) + 1)) and not are_names_shared:
        offsets.append(None)
    fewest: list[Mismatch] = []
    for index, offset in enumerate(offsets):
        mismatches = list(_generate_mismatches(group, matches, offset))
        if not index or len(mismatches) < len(fewest):
            fewest = mismatches
        if not fewest:
            break
    return [*fewest, *_find_further_numbers(group, matches, port_numbers)]


def _find_further_numbers(
    group: NumberGroup, matches: dict[PrintedNumber, PrintedNumber], port_numbers: Sequence[PrintedNumber]
) -> Iterator[Mismatch]:
    """Yield a mismatch if a vector or a column of R's is only part of the port's."""
    used_positions = set(group.positions.values())
    for first, second in group.iterate_neighbours(matches):
        start, end = matches[first], matches[second]
        words = _remove_integers(start.label)
        if start.record_index != end.record_index or words != _remove_integers(end.label):
            continue
        if first.is_in_excerpt or _remove_integers(first.label) != _remove_integers(second.label):
            continue
        # A line that is not an array may list further statistics before or after R's.
        margin = (
            0 if start.row == end.row and not start.is_in_array else group.positions[second] - group.positions[first]
        )
        positions = range(
            max(group.positions[first] - margin, 0), min(group.positions[second] + margin + 1, len(port_numbers))
        )
        for position in positions[:_MAX_DISTANCE]:
            other = port_numbers[position]
            if position in used_positions or other.is_name or other.is_key or other.record_index != end.record_index:
                continue
            is_in_line = start.row == other.row == end.row or start.column == other.column == end.column
            if is_in_line and _remove_integers(other.label) == words:
                yield Mismatch("shape", second, other)
                return


@lru_cache(maxsize=10_000)
def _remove_integers(label: Label) -> Label:
    return frozenset(word for word in label if not word.isdigit())


def _generate_mismatches(
    group: NumberGroup, matches: dict[PrintedNumber, PrintedNumber], offset: int | None
) -> Iterator[Mismatch]:
    """Yield the mismatches if R's row names are the port's plus `offset`, or mean nothing if that is None."""
    r_words = {number: _get_words(number, offset) for number in matches}
    port_words = {number: _get_words(actual, None if offset is None else 0) for number, actual in matches.items()}
    integer_words = {word for words in r_words.values() for word in words if word.isdigit()}
    for number, actual in matches.items():
        own_words, claimed_words = r_words[number] & integer_words, port_words[number] & integer_words
        if own_words and claimed_words and own_words.isdisjoint(claimed_words):
            yield Mismatch("label", number, actual)

    # Two cells of a square table have the same words, so only their order shows that it is transposed.
    numbers_by_words: defaultdict[Label, list[PrintedNumber]] = defaultdict(list)
    for number in (number for number in group.numbers if number in matches):
        numbers_by_words[r_words[number]].append(number)
    repeat_counts = Counter((words, number.column) for number, words in r_words.items())
    homonyms = [(a, b) for same in numbers_by_words.values() for a, b in pairwise(same) if a.value != b.value]
    for first, second in dict.fromkeys([*group.iterate_neighbours(matches), *homonyms]):
        only_first, only_second = r_words[first] - r_words[second], r_words[second] - r_words[first]
        port_first, port_second = port_words[first] - port_words[second], port_words[second] - port_words[first]
        agreement = len(only_first & port_first) + len(only_second & port_second)
        disagreement = len(only_first & port_second) + len(only_second & port_first)
        if disagreement > agreement:
            yield Mismatch("label", first, matches[first])
        elif not agreement and group.positions[first] >= group.positions[second]:
            yield Mismatch("order", second, matches[second])
        elif first.row == second.row and agreement and repeat_counts[r_words[first], first.column] > 1:
            # The lines of a loop have the same words, so only staying together keeps their numbers related.
            start, end = matches[first], matches[second]
            if start.record_index == end.record_index and start.row != end.row and start.column != end.column:
                yield Mismatch("order", second, end)


def _get_words(number: PrintedNumber, offset: int | None) -> Label:
    """Return the context of `number`, with its row name less `offset` unless that is None."""
    if number.row_name is None or offset is None:
        return number.context
    return number.context | {str(number.row_name - offset)}
