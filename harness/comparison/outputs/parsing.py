"""Read the numbers in a script's output, each with its precision and the labels of its row and column."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from harness.comparison.outputs.labels import Label, extract_label
from harness.comparison.outputs.tokens import Token, compile_wording, remove_markup, split_tokens
from harness.model.output_record import OutputRecord

_VECTOR_CONTINUATION = re.compile(r"\s*\[(?!1\])\d+\]")
_OMITTED_ROWS = re.compile(r"^#.* more rows?\b|^\s*\[ reached |^\s*--- +$", re.MULTILINE)
_SERIES_ROW = re.compile(r"\d+ {3,}\S+$")
_TEXT_FIELD = re.compile(r"^.*:\s+\S.*\s{2}(?=\S.*:)")  # as `Model: OLS  ` before `Df Model: 2`
_KEY_VALUE = re.compile(r"[:=]\s+[-+<]?\.?\d|=[-+]?\.?\d")


@dataclass(eq=False, slots=True)
class PrintedNumber:
    """
    Attributes
    ----------
    half_unit : float
        Half a unit in its last digit.
    record_index, row, column : int
        `row` counts lines through the whole script, and `column` the numbers of the line.
    description : str
        Its label as it was printed.
    label, context : Label
        The words that are nearest to it; and those together with the start of its line and its heading.
    row_name : int or None
        The integer that begins its row and has no column header, or that names it in a vector.
    is_name : bool
        Whether it is a row name or a column header, and so no result.
    is_key : bool
        Whether it is an integer that may identify its row or column.
    """

    value: float
    half_unit: float
    text: str
    record_index: int
    row: int
    column: int
    description: str = ""
    label: Label = frozenset()
    context: Label = frozenset()
    row_name: int | None = None
    is_name: bool = False
    is_key: bool = False
    is_in_array: bool = False
    is_in_excerpt: bool = False  # its output says that it omits further rows

    @property
    def digit_count(self) -> float:
        """The number of significant digits."""
        if abs(self.value) <= self.half_unit:
            return 0
        return math.floor(math.log10(abs(self.value) / self.half_unit / 2) + 1e-9) + 1 if self.half_unit else 17


@dataclass
class _Line:
    text: str
    tokens: list[Token]
    record_index: int
    is_continuation: bool = False  # of a vector that was wrapped
    is_array: bool = False  # all its numbers are values, and none is a key
    is_series_row: bool = False  # of a pandas Series with an integer index

    @property
    def numbers(self) -> list[Token]:
        return [token for token in self.tokens if token.value is not None]


def parse_outputs(records: Sequence[OutputRecord], *, is_r: bool) -> list[PrintedNumber]:
    """Return the numbers in the text of `records`, in order."""
    lines = [line for index, record in enumerate(records) for line in _split_lines(record, index, is_r)]
    parser = _LayoutParser()
    for line, next_line in pairwise([*lines, _Line("", [], -1)]):
        parser.read_line(line, next_line)
    are_excerpts = [is_r and bool(_OMITTED_ROWS.search(record.text)) for record in records]
    for number in parser.numbers:
        number.is_in_excerpt = are_excerpts[number.record_index]
        if digits := records[number.record_index].significant_digits:
            exponent = math.floor(math.log10(abs(number.value))) if number.value else -300
            number.half_unit = min(number.half_unit, 0.5 * 10.0 ** (exponent - digits + 1))
    return [number for number in parser.numbers if math.isfinite(number.value + number.half_unit)]


def _split_lines(record: OutputRecord, record_index: int, is_r: bool) -> Iterator[_Line]:
    wording = compile_wording(record.literals)
    is_in_array = False
    for raw_text in record.text.splitlines():
        text = remove_markup(raw_text, is_r=is_r)
        starts_with_bracket = raw_text.lstrip().startswith(("[", "array(["))
        is_continuation = (
            bool(_VECTOR_CONTINUATION.match(raw_text)) if is_r else is_in_array and not starts_with_bracket
        )
        is_array = starts_with_bracket or is_continuation
        is_in_array = is_array and "]" not in raw_text
        if any(character.isalnum() for character in text):
            text = text.rstrip() if is_array else text
            is_series_row = not is_r and bool(_SERIES_ROW.match(text))
            yield _Line(text, split_tokens(text, wording), record_index, is_continuation, is_array, is_series_row)


class _LayoutParser:
    """Takes each line for a heading, a header, a row under a header, or free text."""

    def __init__(self) -> None:
        self.numbers: list[PrintedNumber] = []
        self._row = 0
        self._column = 0
        self._heading = ""
        self._header: list[Token] = []
        self._header_record_index = -1
        self._previous_row: list[Token] = []
        self._previous_line = _Line("", [], -1)
        self._is_title_used = False  # whether a line of numbers has followed the heading and the header

    def read_line(self, line: _Line, next_line: _Line) -> None:
        """Append the numbers of `line`."""
        is_new_record = line.record_index != self._previous_line.record_index
        is_title = not line.numbers or self._is_numeric_header(line, next_line)
        if self._is_title_used and (is_title or is_new_record):
            self._heading = self._heading if is_title and not is_new_record and line.text[0] == " " else ""
            self._header, self._previous_row, self._is_title_used = [], [], False
        if not line.is_continuation:
            self._row += 1
            self._column = 0
        if is_title:
            self._read_title(line, next_line)
        elif line.is_series_row or (self._header and not _KEY_VALUE.search(line.text)):
            self._read_table_row(line)
        else:
            self._read_free_text(line)
        self._is_title_used = not is_title
        self._previous_line = line

    def _is_numeric_header(self, line: _Line, next_line: _Line) -> bool:
        """Return whether the numbers of `line` are column names, as of a named vector or a two-way table."""
        numbers = line.numbers
        if next_line.record_index != line.record_index or _KEY_VALUE.search(line.text):
            return False
        are_levels = all(token.is_integer or token.text.endswith("%") for token in numbers)
        if are_levels and len(next_line.tokens) == 1 and not next_line.numbers:  # pandas puts the index's name below
            return not self._is_title_used and next_line.text[0] != " " and "  " in line.text
        if not {token.end for token in numbers} <= {token.end for token in next_line.tokens}:
            return False
        if line.text.endswith(" ") and next_line.text.endswith(" ") and len(line.text) == len(next_line.text):
            is_under_header = bool(self._header) and not self._is_title_used
            is_vector = len(next_line.numbers) == len(next_line.tokens)
            return is_vector and not is_under_header and (are_levels or line.text[0] == " ") and not self._is_cat(line)
        previous = self._previous_line
        follows_variable_name = previous.text.startswith(" ") and len(previous.tokens) == 1 and not previous.numbers
        has_no_row_name = line.text[0] == " " and next_line.tokens[0].end <= line.tokens[0].start
        if follows_variable_name and line.tokens[0].value is None:
            return are_levels and len(numbers) > 1  # with one, it is the first row of a table of one column
        return are_levels and has_no_row_name and (not self._header or previous.record_index != line.record_index)

    def _is_cat(self, line: _Line) -> bool:
        """Return whether `line` has single spaces only, as `cat` leaves them, and follows such a line."""
        return "  " not in line.text and line.text[0] != " " and line.record_index == self._previous_line.record_index

    def _read_title(self, line: _Line, next_line: _Line) -> None:
        words = line.text.split()
        is_aligned = (line.text[0] == " " or "  " in line.text.strip() or "|" in line.text) and "~" not in line.text
        has_cell_for_each_word = len(words) == len(next_line.text.split()) and bool(next_line.numbers)
        is_named_vector = has_cell_for_each_word and len(next_line.numbers) == len(words) and line.text.endswith(" ")
        if line.numbers and len(self._header) == 1:  # the name of the variable whose levels these are
            self._heading, self._header = self._header[0].text, []
        if line.numbers or is_aligned or is_named_vector or (has_cell_for_each_word and len(words) > 1):
            self._header += line.tokens
            self._header_record_index = line.record_index
        elif not self._header:
            self._heading = line.text.strip()
        for token in line.numbers:
            is_name = line.text[0] == " " or line.tokens[0].value is None
            self._add_number(line, token, "", "", is_name=is_name).is_key = True

    def _read_table_row(self, line: _Line) -> None:
        # pandas omits an outer level that repeats, and a table package the term beside a standard error.
        inherited = [token for token in self._previous_row if token.end < line.tokens[0].start]
        tokens = self._previous_row = [*inherited, *line.tokens]
        headers = self._assign_headers(tokens)
        first = tokens[0]
        # Under an indented heading, free text may also begin with an integer that has no header.
        is_tabular = line.is_series_row or (
            self._header_record_index == line.record_index
            and (len(line.numbers) > 1 or self._header[-1].end == tokens[-1].end)
        )
        has_row_name = first.is_integer and len(tokens) > 1 and is_tabular and not (headers[0] or line.is_array)
        keys = _select_keys([token for token in tokens[has_row_name:] if token.value is not None], tokens[0])
        is_named_vector = len(line.numbers) == len(tokens) and line.text.endswith(" ") and bool(headers[0])
        keys = [] if line.is_array or is_named_vector else keys
        is_two_way_table = first in keys and bool(headers[0]) and self._header[-1].value is not None
        row_text = _join_tokens([token for token in tokens if token.value is None or token in keys])
        for token, header in zip(tokens[len(inherited) :], headers[len(inherited) :], strict=True):
            if token.value is None:
                continue
            is_name = (has_row_name or is_two_way_table) and token is first
            number = self._add_number(line, token, f"{row_text} {_join_tokens(header)}", "", is_name=is_name)
            number.is_key = is_name or token in keys
            if has_row_name:
                number.row_name = int(first.text)
            elif is_named_vector and len(header) == 1 and header[0].is_integer:
                number.row_name = int(header[0].text)
                number.label = number.context = extract_label(self._heading)

    def _assign_headers(self, tokens: list[Token]) -> list[list[Token]]:
        """Return the header's tokens for each of `tokens`: those above it, and those in the space on its left."""
        if len(self._header) == len(tokens) and self._header[-1].end != tokens[-1].end and not self._header[0].start:
            return [[word] for word in self._header]
        headers: list[list[Token]] = [[] for _ in tokens]
        for word in self._header:
            index = next((index for index, token in enumerate(tokens) if token.end > word.start), len(tokens) - 1)
            headers[index].append(word)
        return headers

    def _read_free_text(self, line: _Line) -> None:
        numbers = line.numbers
        keys = [] if line.is_array else _select_keys(numbers, line.tokens[0])
        prefix = line.text[: numbers[0].start]
        description = ""
        previous_end = 0
        for token in numbers:
            words = _TEXT_FIELD.sub("", line.text[previous_end : token.start])
            if token is numbers[-1] and not _KEY_VALUE.search(line.text):
                words += line.text[token.end :]
            description = words if extract_label(words) else description
            key_text = " ".join(key.text for key in keys if key.start < token.start)
            self._add_number(line, token, f"{description} {key_text}", prefix).is_key = token in keys
            previous_end = token.end

    def _add_number(
        self, line: _Line, token: Token, description: str, prefix: str, *, is_name: bool = False
    ) -> PrintedNumber:
        assert token.value is not None
        number = PrintedNumber(token.value, token.half_unit, token.text, line.record_index, self._row, self._column)
        number.description = " ".join((description.strip() or self._heading).split()).strip(':=,;"[ ').rstrip("(:= ")
        number.label = extract_label(description) or extract_label(self._heading)
        number.context = number.label | extract_label(f"{prefix} {self._heading}")
        number.is_name = is_name
        number.is_in_array = line.is_array
        self.numbers.append(number)
        self._column += 1
        return number


def _select_keys(numbers: list[Token], first_token: Token) -> list[Token]:
    """Return the integers at the start of `numbers` that identify their row, as a group or a loop variable does."""
    integer_count = next((index for index, token in enumerate(numbers) if not token.is_integer), None)
    if integer_count is None:
        return numbers[:1] if len(numbers) > 1 and numbers[0] is first_token else []
    return numbers[: min(integer_count, 3)]


def _join_tokens(tokens: list[Token]) -> str:
    """Return the text of `tokens`, with a space wherever two are not adjacent."""
    spaces = ["" if left.end == right.start else " " for left, right in pairwise(tokens)]
    return "".join(space + token.text for space, token in zip(["", *spaces], tokens, strict=False))
