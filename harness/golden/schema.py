"""The JSON Schema of format 2, built from the list of statistics. `make fixtures` writes it to schema.json."""

import json
from collections.abc import Iterable
from typing import Any

from harness.golden.format import FORMAT, UNRECORDED_FIELDS
from harness.model.serialization import STATISTIC_GROUPS
from harness.model.statistics import Axis
from harness.report.rows import FIELDS, ROW_STATISTICS
from harness.solver.linear_statistics import REPORTED, LinearStatistic

_STRING, _BOOLEAN = {"type": "string"}, {"type": "boolean"}
_NUMBER = {"$ref": "#/$defs/number"}


def _make_array(items: Any) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _make_mapping(values: Any) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": values}


def _make_nullable(schema: Any) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "null"}]}


def _make_object(properties: dict[str, Any], optional: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return an object schema that requires all `properties` but the `optional` ones.

    Other keys are allowed, so that a later release can add some without a new format.
    """
    return {"type": "object", "required": [key for key in properties if key not in optional], "properties": properties}


def _build_statistic_properties(
    statistics: Iterable[LinearStatistic], *, use_row_fields: bool = False
) -> dict[str, Any]:
    """Return the schema of each of `statistics` by name, nested as `nest_statistics` nests the values."""
    shapes = {
        Axis.MODEL: _NUMBER,
        Axis.COEFFICIENT: _make_mapping(_NUMBER),
        Axis.PAIR: _make_array(_make_array(_NUMBER)),
        Axis.TERM: _NUMBER,
    }
    properties: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for statistic in statistics:
        name, _, key = (statistic.field if use_row_fields else statistic.name).partition(".")
        statistic_schema = {
            "description": statistic.label,
            **_make_nullable(shapes.get(statistic.axis, _make_array(_NUMBER))),
        }
        if key:
            groups.setdefault(name, {})[key] = statistic_schema
        else:
            properties[name] = statistic_schema
    for name, members in groups.items():
        group = _make_object(members, optional=tuple(members))
        properties[name] = _make_nullable(_make_mapping(group) if STATISTIC_GROUPS[name] is Axis.TERM else group)
    return properties


def build_schema() -> dict[str, Any]:
    """Return the JSON Schema of a golden file."""
    statistics = _make_object(
        _build_statistic_properties(REPORTED), optional=tuple(_build_statistic_properties(REPORTED))
    )
    numbers, strings = _make_array({"type": "number"}), _make_array(_STRING)
    engine: dict[str, Any] = {field: {} for field in FIELDS if field not in UNRECORDED_FIELDS}
    engine |= _build_statistic_properties(ROW_STATISTICS, use_row_fields=True)
    engine |= {"status": {"enum": ["ok", "refused"]}, "causes": strings, "differences": strings, "warnings": strings}
    case = {"name": _STRING, "data": _STRING, "formula": _STRING, "factors": _make_mapping(strings), "ordered": strings}
    column = _make_object(
        {"kind": _STRING, "levels": strings, "values": _make_array(_NUMBER)}, optional=("levels", "values")
    )
    sample = {
        "columns": strings,
        "X": _make_nullable(_make_array(numbers)),
        "y": numbers,
        "weights": _make_nullable(numbers),
        "offset": _make_nullable(numbers),
        "intercept": _BOOLEAN,
        "family": _STRING,
        "rows": _make_nullable(_make_array({"type": "integer", "minimum": 1})),
    }
    golden = {
        "generator": {"const": "r2check"},
        "format": {"const": FORMAT},
        "suite": _STRING,
        "case": _make_object(case | dict.fromkeys(("weights", "subset", "offset"), _make_nullable(_STRING))),
        "data": _make_object({"sha256": _STRING, "rows": {"type": "integer"}, "columns": _make_mapping(column)}),
        "tags": strings,
        "r": {"$ref": "#/$defs/figures", "required": ["coefficients", "fitted"]},
        "tolerance": {"$ref": "#/$defs/figures"},
        "problem": _make_object(sample),
        "engines": _make_mapping(_make_object({"versions": _make_mapping(_STRING), **engine}, optional=tuple(engine))),
    }
    number = {"anyOf": [{"type": ["number", "null"]}, {"enum": ["NaN", "Inf", "-Inf"]}]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"r2check golden fixture, format {FORMAT}",
        **_make_object(golden),
        "$defs": {"number": number, "figures": statistics},
    }


def format_schema() -> str:
    """Return the text of schema.json, with one line for each key of a golden."""
    lines = []
    for key, value in build_schema().items():
        if isinstance(value, dict):
            inner = ",\n".join(f"  {json.dumps(name)}: {json.dumps(part)}" for name, part in value.items())
            lines.append(f" {json.dumps(key)}: {{\n{inner}\n }}")
        else:
            lines.append(f" {json.dumps(key)}: {json.dumps(value)}")
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    print(format_schema())
