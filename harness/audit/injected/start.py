"""Run the port as `python port.py` would. The one argument is the directory shared with ../capture_python.py."""

from __future__ import annotations

import ast
import builtins
import faulthandler
import os
import pickle
import signal
import stat
import struct
import sys
import threading
import time
import traceback
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

INJECTED_DIRECTORY = Path(__file__).resolve().parent
HARNESS_DIRECTORY = INJECTED_DIRECTORY.parents[1]
_ERROR_PIPE = 9
_VERSIONED_PACKAGES = ("numpy", "scipy", "pandas", "statsmodels", "patsy", "formulaic", "sklearn")


@lru_cache(maxsize=None)  # noqa: UP033  (Python 3.8 has no `cache`)
def load_module(path: Path) -> Any:
    """Return the module at `path`, without adding it to `sys.modules`."""
    module = ModuleType(f"r2check.{path.stem}")
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def import_adapters() -> Any:
    """Return the package `harness.adapters`, imported under a private name and without changing `sys.path`."""
    spec = spec_from_file_location("_r2check_adapters", HARNESS_DIRECTORY / "adapters" / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


class Capture:
    """Runs the script, and writes its events to `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.main_process_id = os.getpid()
        self.settings = pickle.loads((directory / "settings").read_bytes())
        self.adapters = import_adapters()
        self.hooks = load_module(INJECTED_DIRECTORY / "hooks.py").Hooks(
            self.settings["absolute_path"],
            str(HARNESS_DIRECTORY),
            self.adapters,
            self.record_fit,
            self.record_unchecked,
        )
        self.outputs = load_module(INJECTED_DIRECTORY / "outputs.py").Outputs(self.hooks, self.write_event)
        self.hooks.result_hooks = load_module(INJECTED_DIRECTORY / "result_hooks.py").ResultHooks(
            self.hooks, self.adapters, lambda: load_module(INJECTED_DIRECTORY / "serialize.py"), self.write_event
        )
        self.usage: dict[Any, tuple[int, int]] = {}  # for each call, its run count and its matrix cell count
        self.event_counts: dict[Path, int] = {}

    def write_event(self, kind: str, **fields: Any) -> None:
        """Append an event to this thread's log at once, so that it survives a crash. See ../capture_log.py."""
        path = self.directory / f"events-{os.getpid()}-{threading.get_ident()}"
        number = self.event_counts[path] = self.event_counts.get(path, 0) + 1
        payload = pickle.dumps({"kind": kind, "time": time.time(), **fields}, protocol=4)
        try:
            with path.open("ab") as log:
                log.write(struct.pack("d", len(payload)) + payload + struct.pack("dd", len(payload), number))
        except OSError as error:
            self.abort_capture(error)

    def abort_capture(self, error: OSError) -> None:
        """Kill the script, which could catch an exception, and write `error` to the pipe of `SupervisedProcess`."""
        try:
            if stat.S_ISFIFO(os.fstat(_ERROR_PIPE).st_mode):  # the port may have reused the descriptor for a file
                os.write(_ERROR_PIPE, f"{error.strerror}\n".encode())
        finally:
            os.kill(self.main_process_id, signal.SIGKILL)
            os._exit(1)

    def record_unchecked(self, call_stack: Any, name: str, cause: str, detail: str = "") -> None:
        """Write an event for a call whose models cannot be checked because of `cause`."""
        self.write_event("unchecked", call_stack=call_stack, name=name, cause=cause, detail=detail)

    def record_fit(self, call_stack: Any, adapter: Any, call: Any) -> None:
        """Write an event with the fits that `adapter` extracts from `call`, or with none beyond the run limits."""
        name = adapter.get_model_name(call)
        min_runs, max_runs, max_cells = self.settings["limits"]
        run_count, cell_count = self.usage.get((call_stack, name), (0, 0))
        records = []
        signature: tuple[str, ...] = ()
        if run_count < min_runs or (run_count < max_runs and cell_count <= max_cells):
            serialize = load_module(INJECTED_DIRECTORY / "serialize.py")
            try:
                fits = serialize.extract_fits_silently(adapter, call)
            except self.adapters.base.UnsupportedModelError:
                return self.record_unchecked(call_stack, name, "kind")
            except Exception as error:  # the user's object can raise anything
                return self.record_unchecked(call_stack, name, "unreadable", f"{type(error).__name__}: {error}")
            cell_count += sum(fit.matrix.size for fit in fits)
            signature = tuple(fits[0].names) if fits else ()
            records = serialize.encode_value(fits)
        self.usage[call_stack, name] = (run_count + 1, cell_count)
        self.write_event("fit", call_stack=call_stack, name=name, signature=signature, records=records)
        return self.record_versions()

    def record_versions(self) -> None:
        """Write an event with the versions of Python and of the imported numerical packages."""
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _VERSIONED_PACKAGES}
        versions = {"Python": sys.version.split()[0], **versions}
        self.write_event("versions", versions={name: str(version) for name, version in versions.items() if version})

    def run_script(self) -> None:
        """Install the hooks, and run the script or the notebook's cells as the module `__main__`."""
        path = self.settings["absolute_path"]
        code_blocks = self.settings["cells"]
        self.record_versions()
        # After a crash or a timeout, faulthandler writes the call stack, even from within compiled code.
        stack = os.open(self.directory / "stack", os.O_WRONLY | os.O_CREAT)
        faulthandler.enable(stack)
        faulthandler.register(signal.SIGUSR2, stack)
        self.outputs.install()
        file_access = load_module(INJECTED_DIRECTORY / "file_access.py")
        file_access.FileAccess(self.hooks, self.outputs.add_entry, self.directory).install()
        self.hooks.install()

        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        sys.argv[:] = [self.settings["argument_path"]]
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = str(Path(path).resolve().parent)
        if code_blocks is None:
            vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
            code_blocks = [(path, Path(path).read_bytes(), False)]
        else:
            os.chdir(Path(path).parent)
            vars(main).update(display=self.outputs.display)
        try:
            for number, (file, code, may_fail) in enumerate(code_blocks, 1):
                self.run_code(vars(main), file, code, may_fail, is_last=number == len(code_blocks))
            self.write_event("end")
        finally:
            self.outputs.flush()
            self.record_versions()
            # Reading an attribute of a lazy module would import it.
            files = [
                vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType
            ]
            for file in files:
                if isinstance(file, str) and self.hooks.is_user_file(file):
                    self.write_event("source", path=file)
            if os.getpid() == self.main_process_id:
                self.write_event("close")

    def run_code(self, scope: dict[str, Any], file: str, code: Any, may_fail: bool, is_last: bool) -> None:
        """Execute `code` in `scope`. Write an event for any exception, and raise it again unless `may_fail`."""
        try:
            tree = ast.parse(code, file)
            if self.settings["cells"] is None:
                exec(compile(tree, file, "exec", dont_inherit=True), scope)
            else:
                self.outputs.execute_cell(tree, code, file, scope)
        except BaseException as error:
            if os.getpid() != self.main_process_id:  # a fork
                raise
            frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            call_stack = [frame for frame in reversed(frames) if self.hooks.is_user_file(frame[0])]
            if isinstance(error, SyntaxError) and error.filename and self.hooks.is_user_file(error.filename):
                call_stack.insert(0, (error.filename, error.lineno or 0))
            message = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
            if isinstance(error, SystemExit):
                # As the script's last statement, `sys.exit(main())` is a normal end.
                is_end = not error.code and is_last and call_stack[-1][1] >= tree.body[-1].lineno
                self.write_event("end" if is_end else "quit", call_stack=call_stack, message=str(error.code or 0))
            elif may_fail:
                return self.record_unchecked(call_stack, "", "skipped", message)
            else:
                hint = "name the Python that has it with --python" if isinstance(error, ModuleNotFoundError) else ""
                self.write_event("error", call_stack=call_stack, message=message, hint=hint)
            raise
        return None


if __name__ == "__main__":
    _start_module = sys.modules["__main__"]  # kept alive, since the script replaces it in sys.modules
    Capture(Path(sys.argv[1])).run_script()
