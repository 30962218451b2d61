"""R's vectors as numpy arrays: the types of columns and of the values of expressions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from harness.common.arrays import Floats, Integers, Mask, replace_nan_with_na
from harness.common.errors import InputError
from harness.data.collation import get_collation_key
from harness.data.limits import check_level_count
from harness.data.zones import format_r_zone, get_utc_offset, normalize_zone, parse_r_zone

Kind: TypeAlias = Literal["double", "integer", "logical", "date", "time"]

LOGICAL_VALUES = {
    **dict.fromkeys(("T", "TRUE", "true", "True"), 1.0),
    **dict.fromkeys(("F", "FALSE", "false", "False"), 0.0),
}
INTEGER_MAX = 2**31 - 1
# The only functions that a file's `contrasts` attribute may name. R would call any function named there.
CONTRAST_NAMES = ("contr.treatment", "contr.SAS", "contr.sum", "contr.helmert", "contr.poly")


class _NALevel(str):
    """The level that R's `addNA` makes. It prints as NA, yet it is neither missing nor the text "NA"."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _NALevel)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


NA_LEVEL: str = _NALevel("NA")


@dataclass(frozen=True, eq=False)
class Numeric:
    """A vector of any non-factor `kind`, stored as float64 with shape (n,), or (n, k) with labelled `columns`.

    Dates are days, and times are seconds, since 1970.
    """

    values: Floats
    kind: Kind = "double"
    columns: tuple[str, ...] = ()
    zone: str = "UTC"  # the time zone in which times are formatted
    utc_offsets: Floats | None = None  # in seconds, for times that were parsed from text with an offset

    def __len__(self) -> int:
        return len(self.values)

    def get_missing_mask(self) -> Mask:
        """Return a mask of the rows that contain NA or NaN."""
        is_missing: Mask = np.isnan(self.values)
        return is_missing if is_missing.ndim == 1 else np.asarray(is_missing.any(axis=1))

    def take(self, rows: Integers) -> "Numeric":
        """Return the elements at the indices `rows`."""
        offsets = None if self.utc_offsets is None else self.utc_offsets[rows]
        return replace(self, values=self.values[rows], utc_offsets=offsets)


Coding: TypeAlias = tuple[Floats, list[str]]  # a levels × columns matrix, and each column's label


@dataclass(frozen=True, eq=False)
class ContrastMatrix:
    """A `contrasts` attribute that is a matrix. For k levels it may have fewer than k − 1 columns."""

    matrix: Floats
    labels: list[str]

    def __call__(self, levels: Sequence[str]) -> Coding:
        return self.matrix, self.labels


@dataclass(frozen=True)
class NamedContrasts:
    """A `contrasts` attribute that names a function. `Columns` sets `function` from the formula package."""

    name: str
    function: Callable[[Sequence[str]], Coding] | None = None

    def __post_init__(self) -> None:
        if self.name not in CONTRAST_NAMES:
            raise InputError(
                f"its contrasts are {self.name!r}, which is not one of R's contr.* functions",
                hint="save them as a matrix",
            )

    def __call__(self, levels: Sequence[str]) -> Coding:
        assert self.function
        return self.function(levels)


@dataclass(frozen=True, eq=False)
class Factor:
    """Indices into `levels`, with −1 for a missing value. With `character`, it represents an R character vector."""

    codes: Integers
    levels: tuple[str, ...]
    ordered: bool = False
    character: bool = False
    contrasts: Callable[[Sequence[str]], Coding] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def kind(self) -> str:
        return "ordered" if self.ordered else "factor"

    def get_missing_mask(self) -> Mask:
        """Return a mask of the missing rows."""
        return self.codes < 0

    def take(self, rows: Integers) -> "Factor":
        """Return the elements at the indices `rows`."""
        return replace(self, codes=self.codes[rows])

    def with_levels(self, levels: Sequence[str]) -> "Factor":
        """Return the factor recoded to `levels`. A value that is not among them becomes missing."""
        code_by_level = {level: code for code, level in enumerate(levels)}
        new_codes = np.array([*(code_by_level.get(level, -1) for level in self.levels), -1], dtype=np.int32)
        return Factor(new_codes[self.codes], tuple(levels), self.ordered, self.character)

    def drop_unused_levels(self) -> "Factor":
        """Return the factor without the levels that no row has, as R's `droplevels` does."""
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        return self if counts.all() else self.with_levels([self.levels[i] for i in np.flatnonzero(counts)])


Vector: TypeAlias = Numeric | Factor


def build_sorted_factor(codes: Integers, labels: Sequence[str], *, character: bool = False) -> Factor:
    """Return the factor whose values are `labels[codes]`, with its levels in R's default order."""
    levels = sorted(dict.fromkeys(labels), key=get_collation_key)
    return Factor(codes, tuple(labels), character=character).with_levels(levels)


def as_factor(x: Vector) -> Factor:
    """Return R's `as.factor(x)`: numbers become levels in numeric order, formatted as R prints them."""
    if isinstance(x, Factor):
        return replace(x.drop_unused_levels(), character=False) if x.character else x
    distinct, codes = np.unique(x.values, return_inverse=True)
    check_level_count(len(distinct))
    labels = [format_as_r(value, x.kind, x.zone) for value in distinct[~np.isnan(distinct)].tolist()]
    return Factor(np.where(x.get_missing_mask(), -1, codes), tuple(labels)).with_levels(list(dict.fromkeys(labels)))


def to_local_days(x: Numeric) -> Floats:
    """Return R's `as.Date` of the times `x`: the day in UTC, or the local day if they were parsed with an offset."""
    seconds = x.values if x.utc_offsets is None else x.values + x.utc_offsets
    return np.floor(seconds / 86400)


def format_as_r(value: float, kind: Kind = "double", zone: str = "UTC") -> str:
    """Return R's `as.character(value)` for `kind`: at most 15 digits, in the shorter notation. A time is in `zone`."""
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else "Inf" if value > 0 else "-Inf"
    if kind == "logical":
        return "TRUE" if value else "FALSE"
    if kind == "integer" or value == 0:
        return str(int(value))
    if kind == "date":
        return str(np.datetime64(math.floor(value), "D"))
    if kind == "time":
        local_seconds = value if zone == "UTC" else value + get_utc_offset(value, zone)
        timestamp = str(np.datetime64(round(local_seconds * 1e6), "us")).rstrip("0").rstrip(".")
        return timestamp.replace("T", " ").removesuffix(" 00:00:00")
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    return min(f"{value:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}", key=len)


def get_attributes(x: Vector) -> dict[str, Any]:
    """Return the attributes of `x` other than its kind and levels, as JSON values. Most columns have none."""
    attributes: dict[str, Any] = {}
    if isinstance(x, Numeric):
        if x.values.ndim > 1:
            attributes["columns"] = list(x.columns)
        if x.zone != "UTC":
            attributes["zone"] = x.zone
        if x.utc_offsets is not None:
            attributes["utc_offsets"] = x.utc_offsets.tolist()
        return attributes
    if NA_LEVEL in x.levels:
        attributes["na_level"] = x.levels.index(NA_LEVEL)
    if isinstance(x.contrasts, NamedContrasts):
        attributes["contrasts"] = x.contrasts.name
    elif x.contrasts:
        matrix, labels = x.contrasts(x.levels)
        attributes |= {"contrasts": matrix.ravel(order="F").tolist(), "contrast_labels": list(labels)}
    return attributes


def with_attributes(x: Vector, attributes: Mapping[str, Any]) -> Vector:
    """Return `x` with `attributes`, as `get_attributes` returns them. A matrix is given flat, in column-major order."""
    if isinstance(x, Numeric):
        columns = tuple(attributes.get("columns", ()))
        values = x.values.reshape(len(columns), -1).T if columns else x.values
        offsets = np.array(attributes["utc_offsets"], float) if "utc_offsets" in attributes else None
        return Numeric(values, x.kind, columns, normalize_zone(attributes.get("zone")), offsets)
    levels = tuple(NA_LEVEL if i == attributes.get("na_level") else level for i, level in enumerate(x.levels))
    x = replace(x, levels=levels)
    contrasts = attributes.get("contrasts")
    if contrasts is None:
        return x
    if isinstance(contrasts, str):
        return replace(x, contrasts=NamedContrasts(contrasts))
    labels = list(attributes["contrast_labels"])
    matrix = np.array(contrasts, float)
    if not labels or matrix.size != len(levels) * len(labels) or not np.isfinite(matrix).all():
        raise InputError("its contrasts are not a matrix of numbers with a row for each level")
    return replace(x, contrasts=ContrastMatrix(matrix.reshape(len(labels), -1).T, labels))


def serialize_for_r(x: Vector) -> tuple[bytes, str, list[str], dict[str, Any]]:
    """Return the data, kind, levels and attributes of `x` for the R worker.

    The data are raw float64 values, or the 1-based int32 codes of a factor.
    """
    attributes = get_attributes(x)
    if isinstance(x, Factor):
        codes = np.where(x.codes < 0, -(2**31), x.codes + 1).astype(np.int32)
        return codes.tobytes(), x.kind, list(map(str, x.levels)), attributes
    if "zone" in attributes:
        attributes["zone"] = format_r_zone(x.zone)
    return x.values.tobytes("F"), x.kind, [], attributes


def deserialize_from_r(column: dict[str, Any]) -> Vector:
    """Return the vector for a `column` from the R worker, with numbers as bytes and strings as lists."""
    fields = {key: np.frombuffer(item) if isinstance(item, bytes) else item for key, item in column.items()}
    values = fields["values"]
    (kind,) = fields["kind"]
    if "zone" in fields:
        fields["zone"] = parse_r_zone(fields["zone"][0])
    if "na_level" in fields:
        fields["na_level"] = int(fields["na_level"][0])
    if isinstance(fields.get("contrasts"), list):
        (fields["contrasts"],) = fields["contrasts"]
    if kind in ("factor", "ordered"):
        codes = np.nan_to_num(values).astype(np.int32) - 1
        return with_attributes(Factor(codes, tuple(fields["levels"]), kind == "ordered"), fields)
    return with_attributes(Numeric(replace_nan_with_na(values), kind), fields)
