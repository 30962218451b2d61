"""Capture the exceptions and warnings of a library's fit."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.common.errors import R2CheckError
from harness.solver.linear_record import LinearRecord

# Capturing warnings, limiting BLAS and choosing statsmodels' parser change state that all threads share.
LIBRARY_LOCK = threading.RLock()


def capture_fit_errors(fit: Callable[[], LinearRecord]) -> LinearRecord | str:
    """Return the record from calling `fit`, with its warnings, or an error message if the fit failed."""
    with LIBRARY_LOCK, warnings.catch_warnings(record=True, action="always") as caught_warnings:
        try:
            record = fit()
        except Exception as error:  # a library may raise any exception type
            message = (str(error).strip().splitlines() or [""])[0]
            return message if isinstance(error, R2CheckError) else f"{type(error).__name__}: {message}"
    if not np.isfinite(record.statistics.get("fitted", 0)).all():
        return "its fitted values are not all finite"
    # Deprecation warnings between libraries do not concern this case.
    relevant_warnings = [
        warning for warning in caught_warnings if not issubclass(warning.category, DeprecationWarning | FutureWarning)
    ]
    if not relevant_warnings:
        return record
    messages = [" ".join(str(warning.message).split()) for warning in relevant_warnings]
    return replace(record, warnings=tuple(dict.fromkeys(messages)))
