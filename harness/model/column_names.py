"""Match the name that a Python library gives a column with the name that R gives it."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from harness.common.arrays import Integers, Mask
from harness.model.sample import INTERCEPT

# A factor under treatment contrasts, whose columns are named by their levels whichever the reference level is.
_TREATMENT_FACTOR = re.compile(
    r"\b(?:C|factor|as\.factor)\(([^(),]*)"
    r"(?:, *(?:Treatment|contr\.treatment)(?:\([^()]*\))?|, *levels *= *\[[^]]*\])*\)"
)
_QUOTED_NAME = re.compile(r"""\bQ\((['"])(.*?)\1\)""")


_LEVEL_SUFFIX = re.compile(r"(.+?)\[(?:[TSH]\.)?([^][:'\"]*)\]")
# Each pattern matches a conversion to a factor or an increasing linear function, and captures its argument.
_WRAPPERS = [
    re.compile(pattern)
    for pattern in (
        r"(?:C|factor|as\.factor|ordered|relevel|scale|center|standardize)\(((?:[^(),]|\([^()]*\))+)(?:,.*)?\)",
        r"I?\(((?:[^()]|\([^()]*\))+)\)",
        r"([\w.$]+|\([^()]*\)) *[-+*/] *\d[\d.]*",
        r"poly\(([^(),]+),.*raw *= *T.*\)1",
        r"[\w.]+\$([\w.]+)",
        r"""\w+\[['"]([^'"]+)['"]\]""",
        r"""Q\(['"]([^'"]+)['"]\)""",
        r"`([^`]+)`",
    )
]


def split_level_name(name: str) -> tuple[str, str | None]:
    """Return the variable and the level of a patsy name such as `C(g, Sum)[S.b]`; the level is None if it has none."""
    match = _LEVEL_SUFFIX.fullmatch(name)
    return (match[1], normalize_level(match[2])) if match and "]:" not in name else (name, None)


def normalize_level(level: str) -> str:
    """Return `level` as R prints it: `1` for `1.0`, and `TRUE` for `True`."""
    return {"True": "TRUE", "False": "FALSE"}.get(level, re.sub(r"^(-?\d+)\.0$", r"\1", level))


def get_base_variable(expression: str) -> str | None:
    """Return the variable in `scale(d$x)`, `I(x / 10)` or `C(x, Sum)`; None for any other function of it."""
    for wrapper in _WRAPPERS:
        if match := wrapper.fullmatch(expression.strip()):
            return get_base_variable(match[1])
    return expression.strip() if re.fullmatch(r"[^\W\d][\w. ]*", expression.strip()) else None


def find_column(label: str, keys: list[str]) -> int | None:
    """Return the index of the one name among R's `keys` that matches `label`, or None."""
    if label in keys:
        return keys.index(label)
    normalized_keys = [_normalize_name(key) for key in keys]
    normalized_label = _normalize_name(label)
    return normalized_keys.index(normalized_label) if normalized_keys.count(normalized_label) == 1 else None


def arrange_by_label(count: int, is_aliased: Mask, labelled: Mapping[int, int]) -> Integers | None:
    """Return, for each column, the index of its value among `count` values, or −1. None if `count` is inconsistent.

    `labelled` maps a column to the index of the value that names it. The other values go, in their order, to the other
    columns, or to those of them that are not aliased. Values are never matched by magnitude.
    """
    order = np.full(len(is_aliased), -1)
    order[list(labelled)] = list(labelled.values())
    unlabelled = np.delete(np.arange(count), list(labelled.values()))
    for is_free in (order < 0, (order < 0) & ~is_aliased):
        if len(unlabelled) == np.count_nonzero(is_free):
            order[is_free] = unlabelled
            return order
    return None if len(unlabelled) else order


@lru_cache(maxsize=10_000)  # the names of both sides of the widest model
def _normalize_name(name: str) -> tuple[str, ...]:
    """Return one canonical form for R's `factor(g)b:x`, patsy's `x:C(g)[T.b]` and pandas' `g_b:x`."""
    if name.lower() in ("(intercept)", "intercept", "const"):
        return (INTERCEPT,)
    name = _TREATMENT_FACTOR.sub(r"\1", _QUOTED_NAME.sub(r"\2", name))
    name = re.sub(r"\.(L)inear$|\.(Q)uadratic$|\.(C)ubic$", lambda match: f".{match[match.lastindex or 0]}", name)
    name = re.sub(r"\b(?:C|ordered)\(([^(),]*)(?:[^()]|\([^()]*\))*\)(?!\[)", r"\1", name)  # a term, or a trend
    name = re.sub(r"\)\[(\d+)\]", lambda match: f"){int(match[1]) + 1}", name)  # patsy counts a basis from 0
    name = re.sub(r"\[(?:T\.)?(.*?)(?:\.0)?\]", r"\1", name).replace("**", "^").replace("np.", "")
    name = re.sub(r"[ _`]|(?<=\D)\.", "", name).replace("True", "TRUE").replace("False", "FALSE")
    return tuple(sorted(name.split(":")))
