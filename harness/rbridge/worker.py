"""The R worker process, and the only module that imports rpy2.

It runs as a script under the pinned R's Python, which has neither numpy nor this package. Messages are pickles of
built-in types, with vectors as raw bytes.
"""

import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any


class RSession:
    """An embedded R that has sourced r2check's scripts from `scripts_directory`."""

    def __init__(self, scripts_directory: Path) -> None:
        from importlib.metadata import version

        from rpy2 import rinterface

        rinterface.embedded.set_initoptions(("r2check", "--vanilla", "--no-echo"))
        rinterface.initr()
        for script in ("fit.R", "post_estimation.R", "columns.R", "bridge.R"):
            rinterface.baseenv["source"](str(scripts_directory / script))
        self.rinterface = rinterface
        self.functions = {name: rinterface.globalenv[name] for name in rinterface.globalenv}
        self.get_sandbox = cache(
            lambda allowed_functions: self.functions["create_sandbox"](rinterface.StrSexpVector(allowed_functions))
        )
        self.get_vector = lru_cache(maxsize=64)(self._make_vector)  # consecutive jobs share most values
        self.versions = {"R": self.functions["prepare_session"]()[0], "rpy2": version("rpy2")}

    def convert_from_r(self, value: Any) -> Any:
        """Return the R `value` in built-in types: a list as a dict, a character vector as a list, numbers as bytes."""
        if isinstance(value, self.rinterface.ListSexpVector):
            return {name: self.convert_from_r(item) for name, item in zip(value.do_slot("names"), value, strict=True)}
        if isinstance(value, self.rinterface.StrSexpVector):
            return [str(text) for text in value]
        return value.memoryview().tobytes("A") if len(value) else b""

    def call_function(self, function: str, *arguments: Any) -> Any:
        """Call the R function named `function` with `arguments`, and return its result and conditions."""
        return self.convert_from_r(self.functions["call_with_conditions"](self.functions[function], *arguments))

    def build_column(self, values: bytes, kind: str, levels: list[str], attributes: dict[str, Any]) -> Any:
        """Return an R vector of type `kind` from `values`: int32 codes into `levels` for a factor, else float64."""
        is_factor = kind in ("factor", "ordered")
        vector_type = self.rinterface.IntSexpVector if is_factor else self.rinterface.FloatSexpVector
        view = memoryview(values).cast("B").cast("i" if is_factor else "d")
        raw = vector_type.from_memoryview(view)
        column = (
            raw if kind == "double" else self.functions["as_column"](raw, kind, self.rinterface.StrSexpVector(levels))
        )
        return self.functions["with_attributes"](column, self.convert_to_r(attributes)) if attributes else column

    def fit_models(self, columns: list[Any], allowed_functions: list[str], jobs: list[Any]) -> Iterator[Any]:
        """Yield the result of each of `jobs`, whose formulas may call only `allowed_functions`.

        `columns` is emptied as it is converted, so that its buffers can be freed.
        """
        r_columns = self.rinterface.ListSexpVector([self.build_column(*columns.pop(0)) for _ in range(len(columns))])
        r_sandbox = self.get_sandbox(tuple(allowed_functions))
        for job in jobs:
            yield self.call_function("run_case", r_columns, r_sandbox, self.convert_to_r(job))

    def convert_to_r(self, value: Any) -> Any:
        """Return `value` as an R object: a dict as a named list, and strings or numbers as a vector."""
        if isinstance(value, dict):
            items = self.rinterface.ListSexpVector([self.convert_to_r(item) for item in value.values()])
            items.do_slot_assign("names", self.get_vector(*value) if value else self.rinterface.StrSexpVector([]))
            return items
        return self.get_vector(*value) if isinstance(value, list) else self.get_vector(value)

    def _make_vector(self, *items: Any) -> Any:
        is_text = bool(items) and isinstance(items[0], str)
        return self.rinterface.StrSexpVector(items) if is_text else self.rinterface.FloatSexpVector(items)

    def load_data_set(self, name: str) -> Iterator[Any]:
        """Yield the serialized R data set `name`."""
        yield self.call_function("load_data_set", name)

    def echo_columns(self, columns: dict[str, Any]) -> Iterator[Any]:
        """Yield `columns` after a round trip through R, for tests of the serialization."""
        frame = self.rinterface.baseenv["list"](
            **{name: self.build_column(*column) for name, column in columns.items()}
        )
        yield self.call_function("serialize_data_frame", frame)


def exit_with_parent() -> None:
    """Kill this process group, including R's children, when the parent closes stdin or exits."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def serve_requests(descriptor: int, scripts_directory: Path) -> None:
    """Start R, send its versions or the startup error, and answer requests on the socket `descriptor`."""
    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.set_inheritable(descriptor, False)
    stream = socket.socket(fileno=descriptor).makefile("rwb")

    def send_message(message: Any) -> None:
        pickle.dump(message, stream, protocol=5)
        stream.flush()

    try:
        session = RSession(scripts_directory)
    except Exception as error:
        send_message({"error": f"{type(error).__name__}: {error}"})
        return
    send_message(session.versions)
    handlers: dict[str, Callable[..., Iterator[Any]]] = {
        "fit": session.fit_models,
        "data_set": session.load_data_set,
        "echo": session.echo_columns,
    }
    while True:
        command, *arguments = pickle.load(stream)
        for reply in handlers[command](*arguments):
            send_message(reply)


if __name__ == "__main__":
    serve_requests(int(sys.argv[1]), Path(sys.argv[2]))
