"""Extract the fits of a call, and encode them as built-in values that any version of Python and numpy can unpickle."""

from __future__ import annotations

import dataclasses
import threading
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from harness.adapters.base import Adapter, ExtractedFit, ExtractedResult, FitCall, ResultCall

_WARNINGS_LOCK = threading.RLock()  # all threads share the warning filters


def extract_fits_silently(adapter: Adapter, call: FitCall) -> list[ExtractedFit]:
    """Return `adapter.extract_fits(call)`, with Python's and numpy's warnings suppressed."""
    with _WARNINGS_LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return adapter.extract_fits(call)


def extract_results_silently(adapter: Adapter, call: ResultCall) -> list[ExtractedResult]:
    """Return `adapter.extract_results(call)`, with Python's and numpy's warnings suppressed."""
    with _WARNINGS_LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return adapter.extract_results(call)


def encode_value(value: Any) -> Any:
    """Return `value` in built-in types. `decode_fit` in engines/deserialize.py is the inverse for an ExtractedFit.

    A dataclass becomes a dict of its fields, a numeric array a dict of its dtype, shape and bytes, and any other array
    None.
    """
    if dataclasses.is_dataclass(value):
        return encode_value(vars(value))
    if isinstance(value, dict):
        return {key: encode_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encode_value(item) for item in value]
    if isinstance(value, tuple):
        return tuple(encode_value(item) for item in value)
    if isinstance(value, np.generic):
        return value.item()
    if not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return None
    return {"dtype": array.dtype.str, "shape": array.shape, "bytes": array.tobytes()}
