"""The results and outputs of an R script as entries of its index, in strict JSON and at full precision."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.audit.relative_paths import relativize_paths
from harness.common.arrays import to_floats
from harness.data.records import encode_numbers
from harness.golden.format import Record
from harness.golden.script_paths import deserialize_location, from_stored_path, serialize_location, to_stored_path
from harness.model.output_record import OutputRecord, TableColumn
from harness.model.result_record import ResultRecord


def serialize_result(result: ResultRecord, script: Path) -> Record:
    """Return the index entry of `result`, a result of `script`."""
    return {
        "kind": result.kind,
        "function": result.function,
        "location": serialize_location(result.location, script),
        "via": [serialize_location(location, script) for location in result.via],
        "labels": list(result.labels),
        "columns": {name: encode_numbers(values) for name, values in result.columns.items()},
        "scalars": _serialize_scalars(result.scalars),
        "settings": dict(result.settings),
        "model_coefficients": [encode_numbers(values) for values in result.model_coefficients],
        "clusters": [codes.tolist() for codes in result.clusters],
        "alternatives": {code: _serialize_scalars(scalars) for code, scalars in result.alternatives.items()},
        "is_reported": result.is_reported,
        "is_random": result.is_random,
    }


def deserialize_result(entry: Record, script: Path) -> ResultRecord:
    """Return the result that `serialize_result` stored as `entry`."""
    return ResultRecord(
        entry["kind"],
        entry["function"],
        deserialize_location(entry["location"], script),
        via=tuple(deserialize_location(location, script) for location in entry["via"]),
        labels=tuple(entry["labels"]),
        columns={name: to_floats(values) for name, values in entry["columns"].items()},
        scalars=_deserialize_scalars(entry["scalars"]),
        settings=dict(entry["settings"]),
        model_coefficients=tuple(map(to_floats, entry["model_coefficients"])),
        clusters=tuple(np.array(codes, dtype=int) for codes in entry["clusters"]),
        alternatives={code: _deserialize_scalars(scalars) for code, scalars in entry["alternatives"].items()},
        is_reported=entry["is_reported"],
        is_random=entry["is_random"],
    )


def serialize_output(output: OutputRecord, script: Path) -> Record:
    """Return the index entry of `output`, an output of `script`. Absolute paths in its text become relative."""
    model_locations = [serialize_location(location, script) for location in output.model_locations]
    return {
        "location": serialize_location(output.location, script),
        "via": [serialize_location(location, script) for location in output.via],
        "text": relativize_paths(output.text),
        "file": output.file and to_stored_path(output.file, script),
        "table": list(map(_serialize_column, output.table)),
        "omission": output.omission,
        "literals": list(map(relativize_paths, output.literals)),
        "significant_digits": output.significant_digits,
        "model_locations": sorted(model_locations, key=repr),
        "is_random": output.is_random,
    }


def deserialize_output(entry: Record, script: Path) -> OutputRecord:
    """Return the output that `serialize_output` stored as `entry`."""
    return OutputRecord(
        deserialize_location(entry["location"], script),
        via=tuple(deserialize_location(location, script) for location in entry["via"]),
        text=entry["text"],
        file=entry["file"] and from_stored_path(entry["file"], script),
        table=tuple(map(_deserialize_column, entry["table"])),
        omission=entry["omission"],
        literals=tuple(entry["literals"]),
        significant_digits=entry["significant_digits"],
        model_locations=frozenset(deserialize_location(location, script) for location in entry["model_locations"]),
        is_random=entry["is_random"],
    )


def _serialize_scalars(scalars: Mapping[str, float]) -> Record:
    return dict(zip(scalars, encode_numbers(to_floats(scalars.values())), strict=True))


def _deserialize_scalars(entry: Record) -> dict[str, float]:
    return dict(zip(entry, to_floats(entry.values()).tolist(), strict=True))


def _serialize_column(column: TableColumn) -> Record:
    return {
        "name": column.name,
        "values": None if column.values is None else encode_numbers(column.values),
        "half_units": None if column.half_units is None else encode_numbers(column.half_units),
        "text": list(column.text),
    }


def _deserialize_column(entry: Record) -> TableColumn:
    values, half_units = (None if entry[key] is None else to_floats(entry[key]) for key in ("values", "half_units"))
    return TableColumn(entry["name"], values, half_units, tuple(entry["text"]))
