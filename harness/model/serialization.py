"""Conversion of statistics to built-in types, and to the nested layout of result rows and golden files."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.common.arrays import Floats, is_na
from harness.model.sample import Sample
from harness.model.statistics import REPORTED_STATISTICS, Axis, StatisticSpec

LABELLED_AXES = (Axis.COEFFICIENT, Axis.TERM)  # the axes along which a serialized statistic is a dict
STATISTIC_GROUPS = {
    statistic.name.partition(".")[0]: statistic.axis for statistic in REPORTED_STATISTICS if "." in statistic.name
}


def serialize_statistic(statistic: StatisticSpec, value: Any, sample: Sample) -> Any:
    """Return `value` of `statistic` in built-in types, with None for NA.

    A statistic with one value per coefficient or term becomes a dict keyed by the labels in `sample`.
    """
    if value is None:
        return None
    if statistic.axis is Axis.MODEL:
        return int(value) if statistic.is_count and float(value).is_integer() else float(value)
    items = to_list_with_none(value)
    if statistic.is_count:
        items = [item if item is None or math.isnan(item) else int(item) for item in items]
    return (
        dict(zip(statistic.axis.get_labels(sample), items, strict=True)) if statistic.axis in LABELLED_AXES else items
    )


def to_list_with_none(values: Floats) -> list[Any]:
    """Return `values` as a list, with None for R's NA. Other NaNs are kept."""
    items: list[Any] = values.tolist()
    if math.isnan(sum(items)):
        for index in np.flatnonzero(is_na(values)):
            items[index] = None
    return items


def nest_statistics(statistics: Mapping[str, Any]) -> dict[str, Any]:
    """Return serialized `statistics` nested: `a.b` as `[a][b]`, the ANOVA table by term, and `vcov` by row."""
    nested: dict[str, Any] = {}
    for name, value in statistics.items():
        if "." not in name:
            nested[name] = value
            continue
        group, _, key = name.partition(".")
        if isinstance(value, dict):
            for term, item in value.items():
                nested.setdefault(group, {}).setdefault(term, {})[key] = item
        else:
            nested.setdefault(group, {})[key] = value
    if values := nested.get("vcov"):
        size = math.isqrt(len(values))
        nested["vcov"] = [values[start : start + size] for start in range(0, len(values), size)]
    return nested


def flatten_statistics(statistics: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested `statistics` keyed by dotted names. This is the inverse of `nest_statistics`."""
    flattened: dict[str, Any] = {}
    for name, value in statistics.items():
        if name == "vcov" and isinstance(value, list) and all(isinstance(row, list) for row in value):
            flattened[name] = [item for row in value for item in row]
        elif name not in STATISTIC_GROUPS or not isinstance(value, Mapping):
            flattened[name] = value
        elif STATISTIC_GROUPS[name] is Axis.TERM:
            for term, row in value.items():
                for key, item in row.items():
                    flattened.setdefault(f"{name}.{key}", {})[term] = item
        else:
            flattened |= {f"{name}.{key}": item for key, item in value.items()}
    return flattened
