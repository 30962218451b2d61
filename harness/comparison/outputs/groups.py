"""The numbers of one statement of R's, and the state of their match."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from harness.comparison.outputs.index import ROUNDING_TOLERANCE
from harness.comparison.outputs.parsing import PrintedNumber


class Mismatch(NamedTuple):
    """Why `expected` is not matched.

    For "label" and "order", `actual` is the port's number of the same value. For "shape", it is one that R lacks.
    """

    reason: Literal["value", "label", "order", "shape"]
    expected: PrintedNumber
    actual: PrintedNumber | None = None


@dataclass(eq=False)
class NumberGroup:
    """R's numbers from one statement or result, and the position among the port's numbers of each that was found."""

    numbers: list[PrintedNumber]
    tolerance: float = ROUNDING_TOLERANCE  # relative, beyond the digits that are printed
    is_exclusive: bool = True  # whether it needs a port number of its own for each short number
    positions: dict[PrintedNumber, int] = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)

    def iterate_neighbours(self, subset: Container[PrintedNumber]) -> Iterator[tuple[PrintedNumber, PrintedNumber]]:
        """Yield each pair of the numbers in `subset` that are consecutive in a row or in a column."""
        lines: defaultdict[tuple[str, int], list[PrintedNumber]] = defaultdict(list)
        for number in self.numbers:
            if number in subset:
                lines["row", number.row].append(number)
                lines["column", number.column].append(number)
        for line in lines.values():
            yield from pairwise(line)
