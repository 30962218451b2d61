"""Record the text that the port prints or displays. ../python_outputs.py reads the entries."""

from __future__ import annotations

import ast
import atexit
import builtins
import io
import mmap
import os
import re
import sys
import threading
import time
from functools import wraps
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from harness.audit.injected.hooks import CallStack

MAX_LINE_CHARACTERS = 4 << 20  # for one line of code
MAX_TOTAL_CHARACTERS = 32 << 20
_ENTRY_OVERHEAD = 64  # counted toward the total, so that the number of entries is bounded too
_BUFFER_CHARACTERS = 1 << 16
_MAX_EXPANDED_CELLS = MAX_LINE_CHARACTERS // 10
_MAX_ARRAY_LINE_WIDTH = 10_000  # numpy's formatting time is quadratic in the line width
_SCALAR_TYPES = frozenset((str, int, float, bool))
_IGNORED_WRITERS = re.compile(r"(warnings|_py_warnings|traceback|tqdm|progressbar|alive_progress|rich\.live)(\.|$)")


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Return `isinstance(value, module_name.class_name)`, without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _expand_table(value: Any) -> tuple[Any, str]:
    """Return the full text of `value` if it is a DataFrame, Series or ndarray, or else `value`; and the omission."""
    is_array = type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
    is_series = _is_instance(value, "pandas", "Series")
    if not (is_array or is_series or _is_instance(value, "pandas", "DataFrame")):
        return value, ""
    text = str(value)
    if ".." not in text and "\\\n" not in text:  # pandas shortens "..." in a narrow column
        return text, ""
    if value.size > _MAX_EXPANDED_CELLS:
        return text, "limit"
    if is_array:
        return sys.modules["numpy"].array2string(value, _MAX_ARRAY_LINE_WIDTH, threshold=sys.maxsize), ""
    return (value.to_string(name=True, dtype=True) if is_series else value.to_string()), ""


def _format_displayed_value(value: Any) -> tuple[str, str]:
    """Return the text that a notebook shows for `value`, which is empty for a plot; and the omission."""
    if _is_instance(value, "pandas.io.formats.style", "Styler"):
        return value.to_string(delimiter="\t"), ""
    if _is_instance(value, "IPython.core.display", "TextDisplayObject"):
        return re.sub(r"</?[a-zA-Z][^<>]*>", lambda tag: "\n" if tag[0] == "</tr>" else "  ", value.data), ""
    if _is_instance(value, "numpy", "generic"):
        return str(value), ""
    text, omission = _expand_table(value)
    if text is value:
        text = repr(value)
    is_plot = type(value).__module__.startswith("matplotlib") or re.search(r"<(Axes|matplotlib\.)", text)
    return ("" if is_plot else re.sub(r"<[^<>]* at 0x[0-9a-f]+>", "", text)), omission


class Outputs:
    """Buffers entries, and writes them as "outputs" events with `write_event`. `hooks` is the `Hooks` instance."""

    def __init__(self, hooks: Any, write_event: Callable[..., None]) -> None:
        self._hooks = hooks
        self._write_event = write_event
        self._lock = threading.RLock()
        self._entries: list[tuple[float, str, CallStack, Any]] = []  # time, kind, call stack and content
        self._buffered_size = 0
        self._is_buffered = True
        self._line_sizes: dict[CallStack, int] = {}
        self._total_size = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared with forks
        self._frame_kinds: dict[str, str] = {}

    def install(self) -> None:
        """Hook the standard streams, `print` and IPython's `display`."""
        for stream in (sys.stdout, sys.stderr):
            self._hook_stream(stream)
        builtins.print = self._wrap_print(builtins.print)
        self._hooks.module_patches["IPython.display"] = lambda module: setattr(module, "display", self.display)
        atexit.register(self.flush)  # runs after the script's threads and exit handlers
        os.register_at_fork(before=self.flush, after_in_child=self._reset_in_fork)

    def add_entry(self, kind: str, call_stack: CallStack, content: Any, size: int = _ENTRY_OVERHEAD) -> None:
        """Append an entry of about `size` characters to the buffer."""
        with self._lock:
            self._entries.append((time.time(), kind, call_stack, content))
            self._count_buffered_size(size)

    def flush(self) -> None:
        """Write the buffered entries."""
        with self._lock:
            entries, self._entries, self._buffered_size = self._entries, [], 0
            if entries:
                self._write_event("outputs", entries=entries)

    def display(self, *values: Any, **_: Any) -> None:
        """Record `values` as a notebook shows them."""
        for value in values:
            self._record_value(self._hooks.build_call_stack(sys._getframe()), value)

    def execute_cell(self, tree: ast.Module, code: str, file: str, scope: dict[str, Any]) -> None:
        """Execute the cell `code`, parsed as `tree`, in `scope`, and record the value of its last expression."""
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            exec(compile(tree, file, "exec", dont_inherit=True), scope)
            return
        exec(compile(ast.Module(tree.body[:-1], []), file, "exec", dont_inherit=True), scope)
        value = eval(compile(ast.Expression(last.value), file, "eval", dont_inherit=True), scope)
        remainder = code.encode().splitlines()[(last.end_lineno or 1) - 1][last.end_col_offset :]
        if value is not None and not remainder.lstrip().startswith(b";"):
            self._record_value(((file, last.lineno),), value)

    def _reset_in_fork(self) -> None:
        # A fork ends with os._exit or a signal, so it has no later chance to flush.
        self._lock, self._entries, self._is_buffered = threading.RLock(), [], False

    def _count_buffered_size(self, size: int) -> None:
        self._buffered_size += size
        if self._buffered_size > _BUFFER_CHARACTERS or not self._is_buffered:
            self.flush()

    def _record_value(self, call_stack: CallStack, value: Any) -> None:
        try:
            text, omission = _format_displayed_value(value)
        except Exception:  # the user's __repr__ can raise anything, and a notebook continues
            text, omission = "", "unreadable"
        if text.strip("[], "):
            self._record_text(call_stack, f"{text}\n")
        if omission:
            self.add_entry("omission", call_stack, omission)

    def _is_past_limit(self, call_stack: CallStack) -> bool:
        return self._line_sizes.get(call_stack[:1], 0) > MAX_LINE_CHARACTERS

    def _record_text(self, call_stack: CallStack, text: str) -> None:
        with self._lock:
            line_size = self._line_sizes.get(call_stack[:1], 0)
            if line_size > MAX_LINE_CHARACTERS or not text:
                return
            available = max(0, min(MAX_LINE_CHARACTERS - line_size, MAX_TOTAL_CHARACTERS - self._total_size[0]))
            is_truncated = len(text) > available
            text = str.__str__(text[:available])  # a subclass could not be unpickled
            self._line_sizes[call_stack[:1]] = MAX_LINE_CHARACTERS + 1 if is_truncated else line_size + len(text)
            if self._entries and self._entries[-1][1:3] == ("text", call_stack):
                self._entries[-1][3].append(text)
                self._total_size[0] += len(text)
                self._count_buffered_size(len(text))
            else:
                self._total_size[0] += len(text) + _ENTRY_OVERHEAD
                self.add_entry("text", call_stack, [text], len(text) + _ENTRY_OVERHEAD)
            if is_truncated:
                self.add_entry("omission", call_stack, "limit")

    def _record_write(self, text: str, is_stderr: bool) -> None:
        """Record `text` for the caller of `write`, unless it is a warning, a traceback or a progress bar."""
        call_stack = []
        is_reported = not is_stderr  # with no Python frame of the user's or of logging, stderr gets only tracebacks
        frame = sys._getframe(1).f_back
        while frame:
            code = frame.f_code
            kind = self._frame_kinds.get(code.co_filename) or self._classify_frame(frame)
            if kind == "user":
                call_stack.append((code.co_filename, frame.f_lineno))
            elif kind == "logging":
                is_reported = True
            elif kind == "ignored" and not call_stack and code.co_name != "write":  # tqdm.write prints a message
                return
            frame = frame.f_back
        if call_stack or is_reported:
            self._record_text(tuple(call_stack), text)

    def _classify_frame(self, frame: Any) -> str:
        file, module_name = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        if self._hooks.is_user_file(file):
            kind = "user"
        elif _IGNORED_WRITERS.match(module_name):
            kind = "ignored"
        else:
            kind = "logging" if module_name == "logging" else "library"
        self._frame_kinds[file] = kind
        return kind

    def _hook_stream(self, stream: Any) -> bool:
        """Hook `stream` if it is a text stream on descriptor 1 or 2, and return whether it is one.

        Only the instance's `write` is replaced, so the stream keeps its type and its other methods.
        """
        if type(stream) is not io.TextIOWrapper:
            return False
        if "write" in vars(stream):
            return True
        if getattr(stream, "name", None) not in ("<stdout>", "<stderr>", 1, 2):
            return False
        buffer: Any = stream.buffer
        is_stderr = stream.name in ("<stderr>", 2)

        def write_text(text: str) -> int:
            type(buffer).write(buffer, str.encode(text, stream.encoding, stream.errors or "strict"))
            self._record_write(text, is_stderr)
            return len(text)

        def write_bytes(data: Any) -> Any:
            byte_count = type(buffer).write(buffer, data)
            self._record_write(str(data, "utf-8", "replace"), is_stderr)
            return byte_count

        vars(stream)["write"] = write_text
        vars(buffer)["write"] = write_bytes
        return True

    def _wrap_print(self, original_print: Any) -> Any:
        @wraps(original_print)
        def print_unabbreviated(*values: Any, **keywords: Any) -> None:
            stream = sys.stdout if keywords.get("file") is None else keywords["file"]
            if not self._hook_stream(stream):
                original_print(*values, **keywords)
                return
            omission = ""
            if not _SCALAR_TYPES.issuperset(map(type, values)):
                call_stack = self._hooks.build_call_stack(sys._getframe())
                if not self._is_past_limit(call_stack):
                    values, omissions = zip(*map(_expand_table, values))  # noqa: B905  (Python 3.8 has no `strict`)
                    omission = max(omissions)
            # print would call `write`, which walks the call stack, once for each value and separator.
            keywords["file"] = text = io.StringIO()
            original_print(*values, **keywords)
            stream.write(text.getvalue())
            if omission:
                self.add_entry("omission", call_stack, omission)

        return print_unabbreviated
