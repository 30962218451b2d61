"""Run one formula through R's `lm` and Python's libraries, and learn why their R² differ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.common.errors import R2CheckError

if TYPE_CHECKING:
    from harness.api import Result, compare
    from harness.solver.scoring import f_test, r_squared

__all__ = ["R2CheckError", "Result", "compare", "f_test", "r_squared"]

_MODULE_BY_NAME = {"compare": "api", "Result": "api", "f_test": "solver.scoring", "r_squared": "solver.scoring"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line can start R before numpy loads.
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
