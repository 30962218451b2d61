"""Reading and serializing golden files.

In memory, a record has each statistic under its flat name, such as `anova.f`. In a file they are nested, as in a row.
"""

import json
from collections.abc import Callable
from pathlib import Path

from harness.common.errors import InputError
from harness.golden.encoding import serialize_json
from harness.golden.format import FORMAT, Record
from harness.golden.migration import convert_format_1_layout
from harness.model.serialization import flatten_statistics, nest_statistics

REGENERATE_HINT = "run `r2check fixtures regenerate`"


class ForeignFileError(InputError):
    """A file in the golden directory is not a golden, or is damaged."""


def _map_statistic_sections(record: Record, transform: Callable[[Record], Record]) -> Record:
    """Return `record` with `transform` applied to `r`, `tolerance` and each engine's record."""
    sections = {key: transform(record[key]) for key in ("r", "tolerance") if key in record}
    return record | sections | {"engines": {name: transform(row) for name, row in record["engines"].items()}}


def serialize_golden(record: Record) -> bytes:
    """Return the content of the golden file for `record`."""
    return serialize_json(_map_statistic_sections(record, nest_statistics))


def load_golden(path: Path) -> Record:
    """Return the golden at `path`, of any format, in the current layout. Its `format` key keeps the file's value."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path} is missing", hint=REGENERATE_HINT) from None
    except (OSError, ValueError, RecursionError) as error:
        raise ForeignFileError(f"{path} cannot be read as a golden: {error}") from None
    if not isinstance(record, dict) or record.get("generator") != "r2check":
        raise ForeignFileError(f"{path} is not a golden that r2check wrote")
    if record.get("format") not in range(1, FORMAT + 1):
        reason = f"{path} has format {record.get('format')}, and this r2check reads formats up to {FORMAT}"
        raise InputError(reason, hint="upgrade r2check")
    try:
        if record["format"] == FORMAT:
            record = _map_statistic_sections(record, flatten_statistics)
        else:
            record = convert_format_1_layout(record)
        sections = [*(record[key] for key in ("case", "data", "r", "problem")), *record["engines"].values()]
        is_complete = all(isinstance(section, dict) for section in sections) and isinstance(record["suite"], str)
    except (KeyError, TypeError, ValueError, AttributeError):
        is_complete = False
    if not is_complete:
        raise ForeignFileError(f"{path} is damaged: a section is missing")
    return dict(record)
