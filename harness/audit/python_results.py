"""Convert the events of injected/result_hooks.py to result records."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.audit.events import Event, select_events
from harness.model.result_record import ResultRecord


def collect_results(events: Iterable[Event]) -> tuple[ResultRecord, ...]:
    """Return the results in `events`, in the order of their calls."""
    return tuple(
        _decode_result(event, encoded)
        for event in select_events(events, "result")
        for encoded in event.fields["records"]
    )


def _decode_result(event: Event, encoded: dict[str, Any]) -> ResultRecord:
    """Return the record for `encoded`, an ExtractedResult that `encode_value` in injected/serialize.py converted."""
    return ResultRecord(
        kind=encoded["kind"],
        function=event.fields["name"],
        location=event.location,
        via=event.via,
        labels=tuple(encoded["labels"]),
        columns={name: _decode_array(array, float) for name, array in encoded["columns"].items()},
        scalars=encoded["scalars"],
        settings=encoded["settings"],
        model_coefficients=tuple(_decode_array(array, float) for array in encoded["model_coefficients"]),
        clusters=tuple(_decode_array(array, int) for array in encoded["clusters"]),
        alternatives=encoded["alternatives"],
    )


def _decode_array(encoded: dict[str, Any], dtype: type) -> Any:
    return np.frombuffer(encoded["bytes"], encoded["dtype"]).astype(dtype)
