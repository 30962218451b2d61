"""Intercept the fitting calls that the adapters declare, and attribute each to its caller.

A module is hooked when it is imported.
"""

from __future__ import annotations

import inspect
import os
import sys
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from harness.adapters.base import Adapter, FitCall

    # The file and line of each frame of the user's code, innermost first.
    CallStack = tuple[tuple[str, int], ...]

_STANDARD_LIBRARY = f"{Path(os.__file__).parent}{os.sep}"
_FILE_BACKENDS = ("agg", "cairo", "pdf", "pgf", "ps", "svg")
# Modules that have no adapter, and are patched so that no window opens and no subprocess goes unreported.
_PATCHED_MODULES = ("matplotlib", "matplotlib.pyplot", "multiprocessing.process")


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def _get_module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


class Hooks:
    """A `sys.meta_path` finder that hooks modules, and reports the calls that the user's code makes to them.

    `adapters` is the package `harness.adapters`, and `harness_directory` the directory that contains it.
    `record_fit(call_stack, adapter, call)` receives each fitting call, and
    `record_unchecked(call_stack, name, cause, detail)` each call whose models cannot be captured.
    """

    def __init__(
        self,
        script_path: str,
        harness_directory: str,
        adapters: Any,
        record_fit: Callable[[CallStack, Adapter, FitCall], None],
        record_unchecked: Callable[[CallStack, str, str, str], None],
    ) -> None:
        self._script_path = script_path
        self._excluded_prefixes = ("<", _STANDARD_LIBRARY, f"{harness_directory}{os.sep}")
        self._adapters = adapters
        self._record_fit = record_fit
        self._record_unchecked = record_unchecked
        self._fitting_libraries: set[str] = set()  # the imported libraries whose adapters extract fits
        self.result_hooks: Any = None  # the `ResultHooks` of result_hooks.py, which must be set before `install`
        self._wrapper_modules: tuple[str, ...] = adapters.DISPATCH_MODULES  # extended as each adapter is loaded
        self.module_patches: dict[str, Callable[[Any], None]] = {}  # called with the module of that name

    def install(self) -> None:
        """Hook the modules that are imported from now on, and those that sitecustomize has already imported."""
        sys.meta_path.insert(0, self)
        modules = {name: module for name, module in list(sys.modules.items()) if self._should_hook(name)}
        wrappers = {}
        for name, module in modules.items():
            functions = {key: value for key, value in vars(module).items() if inspect.isfunction(value)}
            self._hook_module(name, module)
            wrappers.update({old: vars(module)[key] for key, old in functions.items() if vars(module)[key] is not old})
        # These modules have already imported each other's functions, as scipy.stats has.
        for module in modules.values():
            for key, value in list(vars(module).items()):
                if inspect.isfunction(value) and value in wrappers:
                    setattr(module, key, wrappers[value])

    def is_user_file(self, file: str) -> bool:
        """Return True if `file` is the script, a notebook cell, or a module that is neither installed nor standard."""
        if file == self._script_path or file.startswith("<cell "):
            return True
        return not (file.startswith(self._excluded_prefixes) or _is_installed(file))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Return the other finders' spec for the module `name`, with a loader that hooks the module once it has run."""
        if not self._should_hook(name):
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            loader = spec.loader

            def execute_and_hook(module: Any) -> None:
                del vars(loader)["exec_module"]
                loader.exec_module(module)
                self._hook_module(name, module)

            vars(loader)["exec_module"] = execute_and_hook
        return spec

    def _should_hook(self, module_name: str) -> bool:
        if module_name in self.module_patches:
            return True
        return module_name in _PATCHED_MODULES or module_name.partition(".")[0] in self._adapters.LIBRARIES

    def _hook_module(self, name: str, module: Any) -> None:
        if name in self.module_patches:
            self.module_patches[name](module)
        elif name == "matplotlib":
            original_use = module.use

            def use(backend: str, **keywords: Any) -> Any:
                return original_use(backend if backend.lower() in _FILE_BACKENDS else "agg", **keywords)

            module.use = use
        elif name == "matplotlib.pyplot":
            module.show = lambda *_, **__: None
        elif name == "multiprocessing.process":
            module.BaseProcess.start = self._wrap_process_start(module.BaseProcess.start)
        else:
            self._hook_library_module(name, module)

    def _hook_library_module(self, name: str, module: Any) -> None:
        adapter: Adapter = self._adapters.load_adapter(name.partition(".")[0])
        self._wrapper_modules = tuple({*self._wrapper_modules, *adapter.wrapper_modules})
        if adapter.methods or adapter.functions:
            self._fitting_libraries.add(name.partition(".")[0])
        self.result_hooks.hook_module(adapter, module)
        for qualified_name in adapter.functions:
            module_name, _, function_name = qualified_name.rpartition(".")
            function = vars(module).get(function_name)
            if module_name == name and inspect.isfunction(function):
                setattr(module, function_name, self._wrap_fit(adapter, function, is_method=False))
        if not name.startswith(adapter.modules) or name.startswith(adapter.wrapper_modules):
            return
        classes = {value for value in vars(module).values() if isinstance(value, type) and value.__module__ == name}
        for model_type in classes:
            for method_name in adapter.methods:
                method = vars(model_type).get(method_name)
                if inspect.isfunction(method):
                    setattr(model_type, method_name, self._wrap_fit(adapter, method, is_method=True))

    def _wrap_fit(self, adapter: Adapter, function: Any, is_method: bool) -> Any:
        """Return a wrapper of `function` that reports each call, unless a library that has an adapter made it."""

        @wraps(function)
        def fit(*positional: Any, **keywords: Any) -> Any:
            caller = sys._getframe().f_back
            package = self._find_calling_package(caller)
            instance = positional[0] if is_method and positional else None
            if package in self._fitting_libraries or (is_method and not adapter.is_model(instance)):
                return function(*positional, **keywords)
            try:
                arguments = dict(inspect.signature(function).bind(*positional, **keywords).arguments)
            except TypeError:  # the call below raises the library's error for these arguments
                arguments = {}
            arguments = adapter.preserve_arguments(instance, arguments)
            result = function(*positional, **keywords)
            call = self._adapters.base.FitCall(instance, arguments, result, self._find_wrappers(adapter, caller))
            if package:
                self._record_unchecked(self.build_call_stack(caller), adapter.get_model_name(call), "package", package)
            elif result is not None:
                self._record_fit(self.build_call_stack(caller), adapter, call)
            return result

        return fit

    def _wrap_process_start(self, original_start: Any) -> Any:
        """Return a `BaseProcess.start` that reports a new interpreter. Only a forked process inherits the hooks."""

        @wraps(original_start)
        def start(process: Any) -> None:
            original_start(process)
            call_stack = self.build_call_stack(sys._getframe().f_back)
            if call_stack and getattr(process._popen, "method", "") != "fork":
                self._record_unchecked(call_stack, "", "subprocess", "")

        return start

    def _find_wrappers(self, adapter: Adapter, frame: FrameType | None) -> list[Any]:
        """Return each wrapper object whose fitting method delegated the call made in `frame`, innermost first."""
        wrappers = []
        while frame and _get_module_name(frame).startswith(self._wrapper_modules):
            if frame.f_code.co_name in adapter.methods and "self" in frame.f_locals:
                wrappers.append(frame.f_locals["self"])
            frame = frame.f_back
        return wrappers

    def _find_calling_package(self, frame: FrameType | None) -> str | None:
        """Return the installed package that made the call in `frame`, skipping wrappers, or None if the user did."""
        while frame:
            file = frame.f_code.co_filename
            module_name = _get_module_name(frame)
            package = module_name.partition(".")[0]
            if not (module_name.startswith(self._wrapper_modules) or package == "r2check"):
                if package in self._adapters.LIBRARIES or (_is_installed(file) and file != self._script_path):
                    return package
                if self.is_user_file(file):
                    break
            frame = frame.f_back
        return None

    def build_call_stack(self, frame: FrameType | None) -> CallStack:
        call_stack = []
        while frame:
            if self.is_user_file(frame.f_code.co_filename):
                call_stack.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        return tuple(call_stack)
