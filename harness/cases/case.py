"""A case, which is one model on one table, and the suite files that list cases."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, suggest_alternatives
from harness.common.paths import BUILT_IN_SUITE

ALL_FACTORS = ""  # no column has this name
EXPRESSION_OPTIONS = ("formula", "weights", "subset", "offset")
ANALYSIS_OPTIONS = ("family", "test", "folds", "anova", "against", "vcov")
_KEY_TYPES: dict[str, Any] = {
    **dict.fromkeys(
        ("name", "data", *EXPRESSION_OPTIONS, "decimal", "about", "family", "test", "against", "vcov"), str
    ),
    "folds": int | str,
    "anova": int,
    "factors": dict,
    "ordered": list,
    "na": list,
    "contrasts": dict,
    "also": list,
}
_TYPE_NAMES: dict[Any, str] = {
    int: "a whole number",
    int | str: "a count, or the name of a column",
    str: "text in quotes",
    list: "a list",
    dict: 'a table, as in { dose = ["low", "high"] }',
}
# A case's name is also its golden file's name, so it must be a valid file name on every platform.
_SAFE_NAME_PATTERN = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w .+-]{0,58}[\w+-])?")


@dataclass(frozen=True)
class Case:
    """One model on one table, with its options."""

    name: str
    data: str  # a path relative to `directory`, or r:NAME
    formula: str
    weights: str | None = None
    subset: str | None = None
    offset: str | None = None
    factors: Mapping[str, Sequence[str]] = field(default_factory=dict)  # an empty list means R's default order
    ordered: Sequence[str] = ()
    decimal: str | None = None
    na: tuple[str, ...] | None = None  # the strings that mean missing; None for the defaults
    contrasts: Mapping[str, str] = field(default_factory=dict)  # by column; under ALL_FACTORS, the default
    family: str | None = None  # in R's syntax; None for lm
    test: str | None = None  # the test table, specified like `data`
    folds: int | str | None = None  # a fold count, or the name of a column
    anova: int | None = None
    against: str | None = None
    vcov: str | None = None
    also: Sequence[str] = ()  # engines to run in addition to the default ones
    about: str = ""
    directory: Path = Path()
    error: str = ""  # why the suite's entry for this case cannot be run

    @property
    def r_expressions(self) -> dict[str, str]:
        """The formula, weights, subset and offset that are set, by argument name."""
        return {role: text for role in EXPRESSION_OPTIONS if (text := getattr(self, role)) is not None}

    @property
    def post_estimation(self) -> dict[str, str | int]:
        """The post-estimation options that are set, by name."""
        return {
            name: value for name in ANALYSIS_OPTIONS if name != "family" and (value := getattr(self, name)) is not None
        }

    @property
    def arguments(self) -> str:
        """The formula, with its weights, subset, offset and family, as in a call to `lm` or `glm`."""
        arguments = self.r_expressions | ({"family": self.family} if self.family else {})
        return ", ".join(text if role == "formula" else f"{role} = {text}" for role, text in arguments.items())


def make_case(options: Mapping[str, Any], directory: Path = Path()) -> Case:
    """Return the validated case for `options`, a suite entry or call arguments, with paths relative to `directory`."""
    entry = {key: value for key, value in options.items() if value is not None}
    if isinstance(entry.get("contrasts"), str):
        entry["contrasts"] = {ALL_FACTORS: entry["contrasts"]}
    if isinstance(entry.get("na"), str):
        entry["na"] = [entry["na"]]
    for key, value in entry.items():
        if key not in _KEY_TYPES:
            raise InputError(f"unknown key {key!r}{suggest_alternatives(key, _KEY_TYPES)}")
        if not isinstance(value, _KEY_TYPES[key]) or isinstance(value, bool):
            raise InputError(f"{key} must be {_TYPE_NAMES[_KEY_TYPES[key]]}")
        if isinstance(value, str) and re.search(
            "[\0\ud800-\udfff]" if key in (*EXPRESSION_OPTIONS, "against") else "\0", value
        ):
            raise InputError(f"{key} has a NUL character, or bytes that are not UTF-8")
    for key in ("name", "data", "formula"):
        if not entry.get(key):
            raise InputError(f"the key {key!r} is missing or empty")
    if entry.get("decimal", ".") not in (".", ","):
        raise InputError('decimal must be "." or ","')
    factors = {column: _parse_levels(column, levels) for column, levels in entry.get("factors", {}).items()}
    ordered = [str(column) for column in entry.get("ordered", [])]
    also = [str(engine) for engine in entry.get("also", [])]
    factors |= {column: [] for column in ordered if column not in factors}
    entry.update(factors=factors, ordered=ordered, also=also)
    if "na" in entry:
        entry["na"] = tuple(map(str, entry["na"]))
    return Case(**entry, directory=directory)


def _parse_levels(column: str, levels: object) -> list[str]:
    """Return the declared `levels` of `column` as strings. They must be a list of distinct values."""
    if not isinstance(levels, list | tuple):
        raise InputError(f"the levels of {column!r} must be a list")
    labels = [str(level).upper() if isinstance(level, bool) else str(level) for level in levels]
    if len(set(labels)) < len(labels):
        raise InputError(f"the levels of {column!r} name {Counter(labels).most_common(1)[0][0]!r} twice")
    return labels


def read_suite(path: Path, selected_names: Sequence[str] = ()) -> list[Case]:
    """Return the cases of the suite at `path`, or those named in `selected_names`.

    An invalid entry becomes a case with `error` set, so that the other cases still run.
    """
    try:
        document = tomllib.loads(unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    entries = document.pop("case", None)
    if document:
        raise InputError(f"{path}: unknown key {next(iter(document))!r}; a suite holds only [[case]] tables")
    if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} has no [[case]] tables")

    cases = []
    used_names = set()
    for number, entry in enumerate(entries, 1):
        name = entry.get("name") if isinstance(entry.get("name"), str) else None
        try:
            case = make_case(entry, path.parent)
            if not _SAFE_NAME_PATTERN.fullmatch(case.name):
                raise InputError("the name is not a safe file name; use up to 60 letters, digits, '-', '_' or '.'")
            if case.name.casefold() in used_names:
                name = f"{name} (case {number})"
                raise InputError("an earlier case has the same name")
            used_names.add(case.name.casefold())
        except InputError as error:
            case = Case(name or f"case {number}", "", str(entry.get("formula", "")), error=f"{path}: {error}")
        cases.append(case)
    names = [case.name for case in cases]
    for name in selected_names:
        if name not in names:
            raise InputError(f"{path} has no case {name!r}{suggest_alternatives(name, names)}")
    return [case for case in cases if not selected_names or case.name in selected_names]


def to_string_list(items: str | Iterable[str]) -> list[str]:
    """Return `items` as a list, treating a single string as one item."""
    return [items] if isinstance(items, str) else list(items)


def is_suite(source: str | None) -> bool:
    """Return True if `source` is a suite file, or None for the built-in suite."""
    return source is None or source.lower().endswith(".toml")


def build_cases(
    source: str | None, formulas: Sequence[str], selected_names: Sequence[str], **shared_options: Any
) -> list[Case]:
    """Return the cases of the suite `source`, or if it is a table, one case for each of `formulas`.

    `selected_names` filters a suite's cases. `shared_options` apply to every formula.
    """
    if not isinstance(factors := shared_options.get("factors") or {}, Mapping):
        factors = {column: [] for column in to_string_list(factors)}
    shared_options["factors"] = dict(factors)
    if source is None or is_suite(source):
        if formulas or any(shared_options.values()):
            raise InputError("a formula and its options need a data file; a suite's cases bring their own")
        return read_suite(Path(source or BUILT_IN_SUITE), selected_names)
    if not formulas or selected_names:
        raise InputError(f"{source} is data, not a suite: give it a formula, as in -f 'y ~ x', and no case name")
    return [
        make_case({"name": text or "?", "data": source, "formula": text, **shared_options})
        for text in dict.fromkeys(formulas)
    ]
