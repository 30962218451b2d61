"""Build and run pieces of Python source."""

import ast
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from harness.common.text import escape_control_characters

LINE_LENGTH = 88  # ruff's default


def format_comment(text: str, width: int = LINE_LENGTH - 4) -> list[str]:
    """Return `text` as comment lines of at most `width` characters."""
    # On the first two lines of a file, Python would read `coding:x` as an encoding declaration.
    text = re.sub("coding(?=[:=])", "coding ", escape_control_characters(text))
    return [f"# {line}" for line in textwrap.wrap(text, width - 2, break_on_hyphens=False)]


def format_block(header: str, body: Iterable[str]) -> str:
    """Return the line `header`, followed by the lines of `body` indented."""
    return "\n".join([header, *(f"    {line}" for line in body)])


def format_guard(condition: str, message: str) -> list[str]:
    """Return the lines that raise a ValueError with `message` if the expression `condition` is true."""
    return [f"if {condition}:", f"    raise ValueError({message!r})"]


def normalize_code(code: str) -> str:
    """Return `code` without the redundant parentheses that each step of a translation adds."""
    return ast.unparse(ast.parse(code))


def execute_script(source: str, module_name: str = "port") -> tuple[dict[str, Any], list[str]]:
    """Run `source` as the module `module_name`, and return its globals and the argument of each call of `print`."""
    printed: list[str] = []
    namespace: dict[str, Any] = {"__name__": module_name, "print": printed.append}
    exec(compile(source, "<port>", "exec"), namespace)
    return namespace, printed
