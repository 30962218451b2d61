"""One module for each Python library, which reads that library's fitted objects. Nothing here fits a model.

To add a library, add `PACKAGE.py`, named after its top-level package, and define `ADAPTER` in it (see `base.Adapter`).
Any other module belongs in a subpackage, as those in `results` do.

An audit imports this package into the user's interpreter under a private name. Its modules must therefore run on
Python 3.8, import each other only relatively, and import nothing but numpy and the standard library. They identify
objects by class name. An adapter is imported only after its library is, so an audit never imports numpy by itself.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

from .base import Adapter

LIBRARIES = tuple(sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"__init__", "base"}))
# Modules that call any function for their caller, whichever library it is from.
DISPATCH_MODULES = ("joblib", "pandas.")


def load_adapter(library: str) -> Adapter:
    """Return the adapter of `library`, which is one of LIBRARIES."""
    adapter: Adapter = import_module(f".{library}", __name__).ADAPTER
    return adapter


def find_library(model: Any) -> str | None:
    """Return the member of LIBRARIES that defines the class of `model` or its nearest base class, or None."""
    packages = (model_type.__module__.partition(".")[0] for model_type in type(model).__mro__)
    return next((package for package in packages if package in LIBRARIES), None)
