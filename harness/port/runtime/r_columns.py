"""Readers for the columns of a parsed .rds or .RData file, for generated scripts.

rdata's conversion fails on an entire file for one matrix or list in it, and misreads several classes of column.
"""

from typing import Any

import numpy as np
import pandas as pd


def read_r_columns(parsed: Any, item: Any = None, names: Any = None) -> Any:
    """Return the columns `names` (default: all) of a data frame in `parsed`."""
    frame, encoding = parsed.object, parsed.extra.encoding
    if item is not None:
        frame = get_r_items(frame, encoding)[item]
    data: Any = {}
    for name, column in get_r_items(frame, encoding).items():
        if names is None or name in names:
            data |= convert_r_column(name, column, encoding)
    return pd.DataFrame(data)


def expand_r_sequence(state: Any) -> Any:
    """Expand R's compact a:b. rdata gets the length of a descending one wrong."""
    count, start, step = state.value
    return state.info, start + step * np.arange(count)


def get_r_items(node: Any, encoding: Any) -> Any:
    """Return the items of `node`, a named list or a pairlist, by name."""
    if node and node.info.type.name == "VEC":
        names = get_r_items(node.attributes, encoding)["names"]
        return dict(zip(decode_r_strings(names.value, encoding), node.value, strict=True))
    items = {}
    while node and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        (name,) = decode_r_strings([symbol.value], encoding)
        items[name], node = node.value
    return items


def decode_r_strings(strings: Any, encoding: Any) -> Any:
    """Decode `strings` by `encoding`, unless flagged as latin1 (4) or UTF-8 (8)."""
    native_codec = "utf-8" if encoding in (None, "ANSI_X3.4-1968", "US-ASCII") else encoding
    decoded = []
    for x in strings:
        codec = {4: "cp1252", 8: "utf-8"}.get(x.info.gp & 12, native_codec)
        decoded.append(x.value if x.value is None else x.value.decode(codec, "backslashreplace"))
    return decoded


def convert_r_column(name: str, column: Any, encoding: Any) -> Any:
    """Return `column` as pandas columns by name: one, or several for a matrix."""
    attributes = get_r_items(column.attributes, encoding)
    strings = {key: decode_r_strings(x.value, encoding) for key, x in attributes.items() if x.info.type.name == "STR"}
    if column.info.type.name == "STR":
        text = pd.Series(decode_r_strings(column.value, encoding), dtype="string")
        return {name: text.mask(text.isin(strings.get("na_values", [])))}
    values = np.ma.filled(column.value.astype(float), np.nan)
    if "factor" in strings.get("class", []):
        levels = ["<NA>" if level is None else level for level in strings["levels"]]
        return {name: pd.Categorical.from_codes(np.nan_to_num(values).astype(int) - 1, pd.Index(levels))}
    if column.info.type.name == "LGL":
        return {name: pd.array(values, dtype="boolean")}
    if "integer64" in strings.get("class", []):
        integers = values.view(np.int64)
        values = np.where(integers == -(2**63), np.nan, integers)
    if "na_values" in attributes:  # SPSS's missing values, as haven keeps them
        values[np.isin(values, attributes["na_values"].value)] = np.nan
    if "na_range" in attributes:
        low, high = attributes["na_range"].value
        values[(low <= values) & (values <= high)] = np.nan
    column_count = np.prod(attributes["dim"].value[1:]) if "dim" in attributes else 1
    if column_count == 1:
        return {name: values}
    labels = range(1, column_count + 1)
    if "dimnames" in attributes and (column_names := attributes["dimnames"].value[1].value):
        labels = decode_r_strings(column_names, encoding)
    return {f"{name}{label}": x for label, x in zip(labels, values.reshape(column_count, -1), strict=True)}
