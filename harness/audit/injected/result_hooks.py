"""Intercept the result functions that the adapters declare, and log the results of the user's own calls to them."""

from __future__ import annotations

import inspect
import sys
import threading
from contextlib import suppress
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from harness.adapters.base import Adapter, ResultCall

MAX_RECORDS_PER_CALL_SITE = 200
MAX_TOTAL_NUMBERS = 20_000_000

_get_signature = lru_cache(maxsize=None)(inspect.signature)


class _ThreadState(threading.local):
    # While a call by the user's code is in progress, the last call that it made to each hooked function, by name.
    inner_calls: dict[str, tuple[Any, ...]] | None = None
    is_extracting = False


class ResultHooks:
    """Hooks the result functions of library modules. `hooks` is the `Hooks` that attributes calls to the user's code.

    `load_serializer()` returns the module serialize.py, which imports numpy. `write_event` is that of start.py.
    """

    def __init__(
        self, hooks: Any, adapters: Any, load_serializer: Callable[[], Any], write_event: Callable[..., None]
    ) -> None:
        self._is_user_file = lru_cache(maxsize=None)(hooks.is_user_file)
        self._build_call_stack = hooks.build_call_stack
        self._adapters = adapters
        self._load_serializer = load_serializer
        self._write_event = write_event
        self._state = _ThreadState()
        self._record_counts: dict[Any, int] = {}  # by call stack and function name
        self._number_count = 0

    def hook_module(self, adapter: Adapter, module: Any) -> None:
        """Replace the result functions, methods and attributes that `module` defines, if `adapter` declares it."""
        if not module.__name__.startswith(adapter.result_modules):
            return
        wrappers: dict[Any, Any] = {}  # an alias gets the same wrapper, so that it can still be pickled
        for name, value in list(vars(module).items()):
            if inspect.isfunction(value):
                if value.__module__ == module.__name__ and value.__name__ in adapter.result_functions:
                    wrapper = self._wrap_function(adapter, value, value.__name__, is_method=False)
                    setattr(module, name, wrappers.setdefault(value, wrapper))
            elif isinstance(value, type) and value.__module__ == module.__name__ and value.__name__ == name:
                self._hook_class(adapter, value)

    def _hook_class(self, adapter: Adapter, result_type: type) -> None:
        members = vars(result_type)
        for name in members.keys() & adapter.result_methods:
            method = members[name]
            if inspect.isfunction(method):
                setattr(result_type, name, self._wrap_function(adapter, method, name, is_method=True))
            elif inspect.isfunction(getattr(method, "fn", None)):  # scikit-learn's `available_if` descriptor
                method.fn = self._wrap_function(adapter, method.fn, name, is_method=True)
        for name in members.keys() & adapter.result_attributes:
            setattr(result_type, name, self._wrap_descriptor(adapter, members[name], name))

    def _wrap_descriptor(self, adapter: Adapter, descriptor: Any, name: str) -> property:
        def get_value(instance: Any) -> Any:
            return descriptor.__get__(instance, type(instance))

        getter = self._wrap_function(adapter, get_value, name, is_method=True)
        return property(getter, getattr(descriptor, "__set__", None), doc=descriptor.__doc__)

    def _wrap_function(self, adapter: Adapter, function: Any, name: str, is_method: bool) -> Any:
        state = self._state

        @wraps(function)
        def call_and_record(*positional: Any, **keywords: Any) -> Any:
            caller = sys._getframe().f_back
            outer_calls = state.inner_calls
            if state.is_extracting or not self._is_user_call(caller):
                result = function(*positional, **keywords)
                if outer_calls is not None and not is_method:
                    outer_calls[name] = (name, function, is_method, positional, keywords, result)
                return result
            inner_calls = state.inner_calls = {}
            try:
                result = function(*positional, **keywords)
            finally:
                state.inner_calls = outer_calls
            self._record_call(adapter, caller, (name, function, is_method, positional, keywords, result), inner_calls)
            return result

        return call_and_record

    def _is_user_call(self, frame: FrameType | None) -> bool:
        """Return True if `frame` is the user's code, or only forwards a call or an attribute access of that code."""
        while frame:
            if self._is_user_file(frame.f_code.co_filename):
                return True
            module_name = str(frame.f_globals.get("__name__"))
            # pandas.core.nanops calls scipy.stats on its own behalf, to compute `corr`.
            is_dispatcher = module_name.startswith(self._adapters.DISPATCH_MODULES) and "nanops" not in module_name
            if not is_dispatcher and frame.f_code.co_name != "__getattribute__":
                break
            frame = frame.f_back
        return False

    def _record_call(
        self, adapter: Adapter, caller: FrameType | None, raw_call: tuple[Any, ...], inner_calls: dict[str, Any]
    ) -> None:
        """Write an event with the results of `raw_call`, which holds the arguments of `_bind_call`."""
        name = raw_call[0]
        call_stack = self._build_call_stack(caller)
        record_count = self._record_counts.get((call_stack, name), 0)
        if record_count >= MAX_RECORDS_PER_CALL_SITE:
            return
        records = []
        self._state.is_extracting = True
        try:
            with suppress(Exception):  # the user's objects can raise anything, and an unreadable result is absent
                call = self._bind_call(*raw_call)
                for inner_name in inner_calls.keys() & adapter.delegate_functions:
                    call.inner_calls[inner_name] = self._bind_call(*inner_calls[inner_name])
                records = self._encode_results(adapter, call, MAX_RECORDS_PER_CALL_SITE - record_count)
        finally:
            self._state.is_extracting = False
        self._record_counts[call_stack, name] = record_count + max(len(records), 1)
        if records:
            self._write_event("result", call_stack=call_stack, name=name, records=records)

    def _encode_results(self, adapter: Adapter, call: ResultCall, max_record_count: int) -> list[Any]:
        """Return the encoded results of `call`, without any that would exceed MAX_TOTAL_NUMBERS."""
        serializer = self._load_serializer()
        records = []
        for result in serializer.extract_results_silently(adapter, call)[:max_record_count]:
            arrays = (*result.columns.values(), *result.model_coefficients, *result.clusters)
            number_count = self._number_count + len(result.scalars) + sum(array.size for array in arrays)
            if number_count <= MAX_TOTAL_NUMBERS:
                self._number_count = number_count
                records.append(serializer.encode_value(result))
        return records

    def _bind_call(
        self, name: str, function: Any, is_method: bool, positional: Any, keywords: dict[str, Any], result: Any
    ) -> ResultCall:
        signature = _get_signature(function)
        bound = signature.bind(*positional, **keywords)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        instance = arguments.pop(next(iter(arguments))) if is_method else None
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments.update(arguments.pop(parameter.name))
        call: ResultCall = self._adapters.base.ResultCall(name, function, instance, arguments, result)
        return call
