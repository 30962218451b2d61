"""Convert the "result" events of r_scripts/capture/results.R to records."""

from collections.abc import Iterable

import numpy as np

from harness.audit.events import Event
from harness.audit.r_events import decode_number
from harness.model.result_record import ResultRecord


def build_results(events: Iterable[Event]) -> tuple[ResultRecord, ...]:
    """Return a record for each of `events`, which are of kind "result", in order."""
    return tuple(map(_build_result, events))


def _build_result(event: Event) -> ResultRecord:
    record = event.fields["record"]
    return ResultRecord(
        kind=record["kind"][0],
        function=record["name"][0],
        location=event.location,
        via=event.via,
        labels=tuple(record["labels"]),
        columns={name: np.frombuffer(values) for name, values in record["columns"].items()},
        scalars={name: decode_number(value) for name, value in record["scalars"].items()},
        settings={name: value for name, (value,) in record["settings"].items()},
        model_coefficients=tuple(np.frombuffer(values) for values in record["models"]),
        clusters=tuple(np.frombuffer(values).astype(int) for values in record["clusters"]),
        is_reported=bool(event.fields["is_reported"]),
        is_random=bool(decode_number(record["is_random"])),
    )
