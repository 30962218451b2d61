"""Deserializes R objects with the rdata package. No code in the file is evaluated."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rdata.parser import CharFlags, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR  # rdata exports no parser class to extend

from harness.common.arrays import NA, Floats, replace_nan_with_na
from harness.common.errors import InputError
from harness.data.limits import check_size
from harness.data.vectors import format_as_r

# Types that rdata cannot parse, by their numbers in "R Internals", section 1.8.
_WEAK_REFERENCE = 23
_RAW = 24
_PERSISTENT = 247
_PACKAGE = 248
_BASE_NAMESPACE = 250
_UNBOUND = 252
_SKIPPED_TYPES = frozenset((_WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND))
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_UTF8 = int(CharFlags.UTF8)
_LATIN1 = int(CharFlags.LATIN1)
_PAIRLIST = RObjectType.LIST.value
# The type codes of the language and pairlist cells in a bytecode constant pool.
_LANGUAGE_IN_BYTECODE = frozenset((2, 6, 21, 239, 240, 243, 244))


class _Parser(ParserXDR):  # type: ignore[misc]
    """rdata's XDR parser, extended to skip the object types that it cannot parse. None can be a model variable."""

    def parse_int(self) -> int:
        if len(word := self.file.read(4)) < 4:
            raise EOFError("it ends too early")
        return int.from_bytes(word, signed=True)

    def _peek_flags(self) -> int:
        """Return the flags word of the next object without consuming it."""
        flags = self.parse_int()
        self.file.seek(-4, 1)
        return flags

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> Any:
        references = [] if reference_list is None else reference_list
        if info_int not in _LANGUAGE_IN_BYTECODE:
            type_code = self._peek_flags() & 0xFF
            if type_code in _SKIPPED_TYPES:
                return self._skip_object(references)
            if type_code == _PAIRLIST:
                return self._parse_pairlist(references)
            # Any bytecode inside an object that is not itself a bytecode cell has a new table of repeated cells.
            bytecode_rep_list = info_int = None
        return super().parse_R_object(references, bytecode_rep_list, info_int)

    def _skip_object(self, references: list[Any]) -> Any:
        """Consume the next object and return a placeholder, which is added to `references` if R can refer to it."""
        flags = self.parse_int()
        type_code = flags & 0xFF
        placeholder = RObject(RObjectInfo(RObjectType.RAW, False, False, False, 0, 0), None, None)
        if type_code == _RAW:
            self.file.seek(self.parse_int(), 1)
        elif type_code in (_PERSISTENT, _PACKAGE):
            self.parse_int()
            for _ in range(self.parse_int()):
                self.parse_R_object(references)
        if type_code in (_PERSISTENT, _PACKAGE, _WEAK_REFERENCE):
            references.append(placeholder)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return placeholder

    def _parse_pairlist(self, references: list[Any]) -> Any:
        """Parse a pairlist iteratively, because recursion overflows on a workspace of a few hundred objects."""
        cells = []
        while self._peek_flags() & 0xFF == _PAIRLIST:
            flags = self.parse_int()
            info = RObjectInfo(RObjectType.LIST, False, bool(flags & _HAS_ATTRIBUTES), bool(flags & _HAS_TAG), 0, 0)
            attributes = self.parse_R_object(references) if info.attributes else None
            tag = self.parse_R_object(references) if info.tag else None
            cells.append((info, attributes, tag, self.parse_R_object(references)))
        tail = self.parse_R_object(references)
        for info, attributes, tag, item in reversed(cells):
            tail = RObject(info, (item, tail), attributes, tag)
        return tail


@dataclass(frozen=True, eq=False)
class SerializedRObject:
    """A parsed R object, whose contents are converted on demand."""

    parsed: Any
    encoding: str  # of strings that do not declare an encoding

    @property
    def _is_altrep(self) -> bool:
        """Whether the object is in one of R's alternative representations (ALTREP), as 1:100 is."""
        return bool(self.parsed.info.type == RObjectType.ALTREP)

    def _wrap_child(self, parsed: Any) -> "SerializedRObject":
        """Return the nested rdata object `parsed` as an instance of this class, resolving a reference."""
        return SerializedRObject(parsed.referenced_object or parsed, self.encoding)

    def iter_pairlist(self) -> Iterator[tuple[str, "SerializedRObject"]]:
        """Yield the name and value of each element of a pairlist."""
        cell = self.parsed
        while cell.info.type == RObjectType.LIST:
            name = self._decode_string(self._wrap_child(cell.tag).parsed.value) if cell.tag else None
            yield name or "", self._wrap_child(cell.value[0])
            cell = cell.value[1]

    @cached_property
    def attributes(self) -> dict[str, "SerializedRObject"]:
        """The object's R attributes, by name."""
        pairlist = self.parsed.value[2] if self._is_altrep else self.parsed.attributes
        return dict(self._wrap_child(pairlist).iter_pairlist()) if pairlist else {}

    def get_string_attribute(self, attribute: str) -> list[str]:
        """Return the strings of `attribute`, such as `class`, or [] if it is absent or not a character vector."""
        value = self.attributes.get(attribute)
        return ["NA" if text is None else text for text in value.to_strings()] if value and value.type == "STR" else []

    @cached_property
    def _expanded(self) -> tuple[str, Any]:
        """The type name and the value of the object, with any ALTREP representation expanded."""
        if not self._is_altrep:
            return self.parsed.info.type.name, self.parsed.value
        altrep_info, state = map(self._wrap_child, self.parsed.value[:2])
        altrep_class = self._decode_string(next(altrep_info.iter_pairlist())[1].parsed.value) or ""
        if altrep_class in ("compact_intseq", "compact_realseq"):
            count, start, step = state.to_floats()
            check_size(count)
            return "INT" if altrep_class == "compact_intseq" else "REAL", start + step * np.arange(count)
        if altrep_class == "deferred_string":
            numbers = next(state.iter_pairlist())[1]
            return "STR", numbers._as_character()
        if altrep_class.startswith("wrap_"):
            return self._wrap_child(state.parsed.value[0])._expanded
        if altrep_class.startswith("arrow::"):
            return state._expanded
        raise InputError(f"it is saved in a form, {altrep_class}, that only its own package can read")

    @property
    def type(self) -> str:
        """The name of R's internal type, such as REAL, INT, LGL, STR, or VEC for a list."""
        return self._expanded[0]

    @property
    def raw_value(self) -> Any:
        """The value as rdata parsed it: an array, or a list of rdata objects."""
        return self._expanded[1]

    def to_floats(self) -> Floats:
        """Return a numeric or logical vector as floats, with NA for missing values."""
        values = np.ma.filled(self.raw_value.astype(float), NA)
        return replace_nan_with_na(values)

    def to_strings(self) -> list[str | None]:
        """Return the elements of a character vector, with None for NA."""
        return [item if item is None or isinstance(item, str) else self._decode_string(item) for item in self.raw_value]

    def list_elements(self) -> list["SerializedRObject"]:
        """Return the elements of a list."""
        return [self._wrap_child(item) for item in self.raw_value]

    def _as_character(self) -> list[str | None]:
        values = self.to_floats().tolist()
        return [
            None if np.isnan(value) else format_as_r(value, "integer" if self.type == "INT" else "double")
            for value in values
        ]

    def _decode_string(self, char: Any) -> str | None:
        """Return R's CHARSXP `char` as a string, or None if it is NA."""
        if char.value is None:
            return None
        flags = char.info.gp
        # R decodes strings that are marked latin1 as Windows-1252.
        encoding = "utf-8" if flags & _UTF8 else "cp1252" if flags & _LATIN1 else self.encoding
        return str(char.value, encoding, "backslashreplace")


def parse_serialized_object(data: bytes) -> SerializedRObject:
    """Return the object in `data`, the bytes of an .rds file, or the pairlist of objects if it is an .RData file."""
    body = data[5:] if data.startswith(b"RDX") else data
    with warnings.catch_warnings(action="ignore"):
        if body.startswith(b"X\n"):
            parsed = _Parser(memoryview(body)[2:], expand_altrep=False, altrep_constructor_dict={}).parse_all()
        else:
            parsed = parse_data(data, expand_altrep=False)
    native_encoding = parsed.extra.encoding or "utf-8"
    return SerializedRObject(
        parsed.object, "utf-8" if native_encoding in ("ANSI_X3.4-1968", "US-ASCII") else native_encoding
    )
