"""Keep absolute paths out of reports and goldens, which are shared and committed."""

import os
import re
from pathlib import Path

# A slash that starts a path: not one inside a word, a relative path, an expression or a URL with a host.
_PATH_START = r"(?:file://|(?<![\w./~)\]>]))"


def relativize_paths(message: str, capture_directory: Path | None = None) -> str:
    """Rewrite the absolute paths in `message` relative to the current directory, and `capture_directory` as <tmp>."""
    if capture_directory:
        message = re.sub(rf"{re.escape(str(capture_directory))}(/+Rtmp\w+)?", "<tmp>", message)
    # Complete directory names are matched, the longest first, because a path in a message can contain spaces.
    current = Path.cwd()
    for directory in [current, *current.parents][:-1]:
        relative = os.path.relpath(directory)
        pattern = rf"{_PATH_START}{re.escape(str(directory))}"
        message = re.sub(rf"{pattern}/+(?=[\w.])", "" if directory == current else f"{relative}/", message)
        message = re.sub(rf"{pattern}(?=$|[/'\"\u2019\u201d):,;])", relative, message)

    def relativize_root(match: re.Match[str]) -> str:
        return f"{os.path.relpath('/')}{match[1]}" if os.path.isdir(match[1]) else match[0]  # noqa: PTH112

    return re.sub(rf"{_PATH_START}(/\w[\w.-]*)", relativize_root, message)
