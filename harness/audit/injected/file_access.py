"""Record the files that the port reads, writes, renames and copies. ../python_outputs.py reads the entries."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

_READ = os.O_RDONLY
_WRITE = os.O_WRONLY | os.O_TRUNC
_AUDIT_EVENTS = frozenset(("open", "os.rename", "shutil.copyfile"))
_POLARS_FORMATS = ("csv", "parquet", "ipc", "ndjson")
# Functions that open a file in compiled code, which raises no audit event: the name, the index and the name of the
# path parameter, and the flags.
_COMPILED_OPENERS = {
    "pyarrow.parquet": [
        ("ParquetWriter.__init__", 1, "where", _WRITE),
        ("ParquetFile.__init__", 1, "source", _READ),
        ("ParquetDataset.__init__", 1, "path_or_paths", _READ),
    ],
    "pyarrow.feather": [
        ("write_feather", 1, "dest", _WRITE),
        ("read_table", 0, "source", _READ),
        ("read_feather", 0, "source", _READ),
    ],
    "pyarrow.csv": [("write_csv", 1, "output_file", _WRITE), ("read_csv", 0, "input_file", _READ)],
    "pyarrow.ipc": [("new_file", 0, "sink", _WRITE), ("open_file", 0, "source", _READ)],
    "pyarrow.dataset": [("dataset", 0, "source", _READ)],
    "pyreadstat": [
        *[(f"write_{name}", 1, "dst_path", _WRITE) for name in ("dta", "sav")],
        *[(f"read_{name}", 0, "filename_path", _READ) for name in ("dta", "sav", "sas7bdat", "xport")],
    ],
    "polars": [
        *[(f"DataFrame.write_{name}", 1, "file", _WRITE) for name in (*_POLARS_FORMATS, "json")],
        *[(f"LazyFrame.sink_{name}", 1, "path", _WRITE) for name in _POLARS_FORMATS],
        *[(f"{verb}_{name}", 0, "source", _READ) for verb in ("read", "scan") for name in _POLARS_FORMATS],
    ],
}


class FileAccess:
    """Reports each access to a file outside `capture_directory` to `add_entry(kind, call_stack, content)`."""

    def __init__(self, hooks: Any, add_entry: Callable[..., None], capture_directory: Path) -> None:
        self._hooks = hooks
        self._add_entry = add_entry
        self._excluded_prefixes = (f"{capture_directory}{os.sep}", "/dev/", "/proc/", "/sys/")
        self._read_paths: set[str] = set()
        self._last_writes: dict[str, Any] = {}

    def install(self) -> None:
        """Add the audit hook, and hook the compiled readers and writers when they are imported."""
        handle_event = self._handle_event

        def filter_event(event: str, arguments: tuple[Any, ...]) -> None:  # faster to call than a bound method
            if event in _AUDIT_EVENTS:
                handle_event(event, arguments)

        sys.addaudithook(filter_event)
        for module_name, openers in _COMPILED_OPENERS.items():
            self._hooks.module_patches[module_name] = partial(self._hook_openers, openers)

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            caller = sys._getframe(1).f_back
            if not (caller and caller.f_globals.get("__name__") == "shutil" and arguments[2] & os.O_ACCMODE):
                self._record_open(arguments[0], arguments[2])
            return
        source, target = map(self._resolve_path, arguments[:2])
        if source and target:
            self._last_writes.clear()
            self._add_entry("rename" if event == "os.rename" else "copy", (), (source, target))

    def _resolve_path(self, file: Any) -> str:
        """Return the absolute path of `file`, or an empty string if it is no path, a module or a library's file."""
        with suppress(TypeError, ValueError, OSError):
            path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
            is_excluded = path.startswith(self._excluded_prefixes) or path.endswith(".py") or "__pycache__" in path
            if not is_excluded and "\0" not in path and self._hooks.is_user_file(path):
                return path
        return ""

    def _record_open(self, file: Any, flags: int) -> None:
        path = self._resolve_path(file)
        if not path:
            return
        if flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_TRUNC and path not in self._read_paths:
            self._read_paths.add(path)
            self._add_entry("read", (), path)
        if not flags & os.O_ACCMODE:
            return
        call_stack = self._hooks.build_call_stack(sys._getframe())
        if self._last_writes.get(path) == (call_stack, flags):
            return
        self._last_writes[path] = (call_stack, flags)
        size, change_time = 0, 0
        with suppress(OSError):
            status = Path(path).stat()
            size, change_time = status.st_size, status.st_ctime_ns
        offset = 0 if flags & os.O_TRUNC else size
        self._add_entry("write", call_stack, (path, offset, bool(flags & os.O_APPEND), change_time))

    def _hook_openers(self, openers: list[tuple[str, int, str, int]], module: Any) -> None:
        for qualified_name, index, parameter, flags in openers:
            class_name, _, name = qualified_name.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            if owner and hasattr(owner, name):
                setattr(owner, name, self._wrap_opener(getattr(owner, name), index, parameter, flags))

    def _wrap_opener(self, function: Any, index: int, parameter: str, flags: int) -> Any:
        @wraps(function)
        def open_file(*positional: Any, **keywords: Any) -> Any:
            self._record_open(positional[index] if len(positional) > index else keywords.get(parameter), flags)
            return function(*positional, **keywords)

        return open_file
