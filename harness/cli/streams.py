"""Writing to stdout, stderr and the output file."""

import sys
from pathlib import Path

from harness.common.files import replace_files
from harness.common.text import escape_control_characters


def print_diagnostic(text: str) -> None:
    """Print `text` to stderr, after the program's name and with control characters escaped."""
    print(f"r2check: {escape_control_characters(text)}", file=sys.stderr)


def write_output(text: str, output: str | None) -> None:
    """Write `text` to the file `output`, which is replaced atomically, or to stdout if `output` is None."""
    if not output:
        sys.stdout.write(text)
        return
    path, content = Path(output), text.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        path.write_bytes(content)
    else:
        replace_files({path.resolve(): content}, path.resolve().parent)
