"""Extract the code of a Python notebook, without IPython's magics and shell commands."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

from harness.audit.capture_types import UncheckedCall
from harness.audit.fit_collection import describe_cause
from harness.audit.notebooks import read_jupyter_chunks
from harness.model.source_location import SourceLocation

# These change what is shown, and no result.
_DISPLAY_MAGICS = re.compile(r"%%?(matplotlib|config|load_ext|autoreload|precision|capture|time)\b.*|\?.*|[\w.]+\?\??")


class Cell(NamedTuple):
    file: str  # its name in a traceback
    code: str
    may_fail: bool


def read_python_cells(path: Path) -> tuple[list[Cell], list[UncheckedCall]]:
    """Return the cells of the notebook at `path`, and the magics and shell commands that were removed from them."""
    cells = []
    skipped = []
    for chunk in read_jupyter_chunks(path, "python"):
        lines = chunk.code.split("\n")
        for index, line in enumerate([] if _is_valid_python(chunk.code) else lines):
            text = line.strip()
            indent = line[: line.find(text)]
            if text.startswith("%time "):
                lines[index] = indent + text.removeprefix("%time ").lstrip()
            elif _DISPLAY_MAGICS.fullmatch(text):
                lines[index] = f"{indent}pass"
            elif text.startswith(("%", "!")) and not text.startswith(("% ", "!=")):
                location = SourceLocation(str(path), index + 1, chunk.cell)
                message = describe_cause("skipped", detail=f"{text} needs IPython")
                skipped.append(UncheckedCall(location, "", text, 1, "skipped", message))
                lines[index] = f"{indent}pass"
                if text.startswith("%%"):  # the rest of the cell is its input
                    del lines[index:]
                    break
        cells.append(Cell(f"<cell {chunk.cell}>", "\n".join(lines), bool(chunk.options)))
    return cells, skipped


def _is_valid_python(code: str) -> bool:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError):
        return False
    return True
