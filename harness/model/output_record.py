"""What one statement printed or wrote."""

from dataclasses import dataclass
from typing import Literal

from harness.common.arrays import Floats
from harness.model.source_location import SourceLocation


@dataclass(frozen=True, eq=False)
class TableColumn:
    """One column of a written table. It has either `values` and `half_units`, or `text`."""

    name: str  # empty if the header has none, as for row names
    values: Floats | None = None  # NaN where it is missing
    half_units: Floats | None = None  # half a unit in the last digit that was written; 0 in a binary format
    text: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class OutputRecord:
    """Consecutive text from one statement, or one file. A script's records are in the order of their output.

    Attributes
    ----------
    location, via
        The statement, and the statements that led there, the innermost first.
    text : str
        As it was printed, or the content of a file that is not a delimited or binary table.
    file : str
        The path of the file, relative to the current directory. Empty for printed text.
    table : tuple of TableColumn
        The content of a delimited or binary table file.
    omission : str
        Why some of the content is not here: "limit" if it is past a size limit, "unreadable" if it could not be read.
    literals : tuple of str
        R's string constants that may occur in `text`. A number in one, as in "95% CI", is wording and not a result.
    significant_digits : int
        If R is known not to have rounded `text` further, the digits to which it printed: 0.5 then means 0.5000000.
        Otherwise 0.
    model_locations : frozenset of SourceLocation
        In R, the calls that fitted the models on which the statement depends.
    is_random : bool
        Whether the statement depends on R's random numbers.
    """

    location: SourceLocation
    via: tuple[SourceLocation, ...] = ()
    text: str = ""
    file: str = ""
    table: tuple[TableColumn, ...] = ()
    omission: Literal["", "limit", "unreadable"] = ""
    literals: tuple[str, ...] = ()
    significant_digits: int = 0
    model_locations: frozenset[SourceLocation] = frozenset()
    is_random: bool = False
