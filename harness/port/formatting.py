"""Format a generated script with ruff."""

import ast
import subprocess
import sys

from harness.common.errors import InputError
from harness.port.source import LINE_LENGTH

_MIN_PACKED_ITEM_COUNT = 7


def format_source(source: str) -> str:
    """Return `source` as `ruff format` writes it by default, but with long lists of values packed into full lines."""
    command = [sys.executable, "-P", "-m", "ruff", "format", "--isolated", "--no-cache", "-"]
    process = subprocess.run(command, input=source.encode(), capture_output=True)
    if process.returncode:
        raise InputError(f"ruff could not format the script: {process.stderr.decode(errors='replace').strip()}")
    return _pack_long_lists(process.stdout.decode())


def _pack_long_lists(source: str) -> str:
    """Return `source` with each long one-item-per-line list packed, and its statement marked `fmt: skip`."""
    lines = source.split("\n")
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign | ast.Return)]
    for statement in sorted(statements, key=lambda node: -node.lineno):
        lists = [node for node in ast.walk(statement) if isinstance(node, ast.List) and _is_packable(node)]
        if lists and statement.end_lineno:
            lines[statement.end_lineno - 1] += "  # fmt: skip"
        for node in sorted(lists, key=lambda node: -node.lineno):
            item_lines = slice(node.lineno, node.lineno + len(node.elts))
            lines[item_lines] = _pack_lines(lines[item_lines])
    return "\n".join(lines)


def _is_packable(node: ast.List) -> bool:
    """Return True if `node` is a long list of simple values, with one on each line."""
    has_simple_items = all(isinstance(item, ast.Constant | ast.UnaryOp | ast.Attribute) for item in node.elts)
    has_one_item_per_line = node.end_lineno == node.lineno + len(node.elts) + 1
    return has_simple_items and has_one_item_per_line and len(node.elts) >= _MIN_PACKED_ITEM_COUNT


def _pack_lines(item_lines: list[str]) -> list[str]:
    """Return `item_lines` joined into as few lines as fit the line length."""
    lines = item_lines[:1]
    for item in item_lines[1:]:
        if len(lines[-1]) + 1 + len(item.lstrip()) <= LINE_LENGTH:
            lines[-1] += f" {item.lstrip()}"
        else:
            lines.append(item)
    return lines
