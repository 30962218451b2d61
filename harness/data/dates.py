"""Parses dates and times in text columns. A column that has more than one valid interpretation is rejected."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.common.errors import InputError
from harness.data.arrow_conversion import convert_arrow_column, convert_to_numeric, to_arrow_strings
from harness.data.vectors import Numeric

DATE_PATTERN = r"^(\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}|\d{1,2}[ -]\pL{3,9}[ -]\d{2,4}|\pL{3,9} \d{1,2}, \d{4})([ T].*)?$"
_DATE_FORMATS = [
    *(
        date_format.replace("/", separator)
        for date_format in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y")
        for separator in "/.-"
    ),
    *(
        date_format.replace("%b", month)
        for date_format in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
        for month in ("%b", "%B")
    ),
]


def parse_dates(cells: tuple[str, ...]) -> Numeric | None:
    """Return `cells` as dates or times, or None if no format matches. Raise InputError if two formats disagree."""
    if not pc.match_substring_regex(to_arrow_strings(cells[:1]), DATE_PATTERN)[0].as_py():
        return None
    interpretations = []
    for arrow_type in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            interpretations.append(pa.array(cells).cast(arrow_type))
            break
    for date_format in [] if interpretations else _DATE_FORMATS:
        with suppress(ValueError):
            interpretations.append(pa.array([datetime.strptime(cell, date_format).date() for cell in cells]))
    if any(not interpretation.equals(interpretations[0]) for interpretation in interpretations):
        raise InputError(
            f"dates such as {cells[0]!r} could have the day or the month first; "
            "write them as 2024-01-31, or declare the column a factor (--factor)"
        )
    dates = convert_arrow_column(interpretations[0]) if interpretations else None
    if not isinstance(dates, Numeric):
        return None
    return _add_utc_offsets(dates, cells) if getattr(interpretations[0].type, "tz", None) else dates


def _add_utc_offsets(times: Numeric, cells: tuple[str, ...]) -> Numeric:
    """Return `times` with the UTC offset of each of `cells`, which daylight saving can change within a column."""
    clock_times = pc.replace_substring_regex(pa.array(cells), r"(Z|[+-]\d\d(:?\d\d)?)$", "").cast(pa.timestamp("us"))
    offsets = np.round(convert_to_numeric(clock_times.cast(pa.int64()), "time", 10**6).values - times.values)
    return replace(times, utc_offsets=offsets) if offsets.any() else times
