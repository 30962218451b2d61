"""Parses the options `family` and `vcov`."""

import re

from harness.common.errors import InputError, suggest_alternatives
from harness.model.covariance_spec import HC_KINDS
from harness.solver.family import FAMILIES, LEAST_SQUARES, Family

_FAMILY_PATTERN = re.compile(r"""\s*([\w.]+)\s*(?:\(\s*(?:(?:link\s*=\s*)?(["']?)([\w/^]+)\2\s*)?\))?\s*""")
_VCOV_PATTERN = re.compile(
    r"\s*(?:(HC[0-3])|cluster\(\s*`?(.+?)`?\s*\)|newey-west\(\s*(\d{1,6})\s*\))\s*", re.IGNORECASE
)


def parse_family(text: str | None) -> Family:
    """Return the family for `text`, such as `Gamma(link = "log")`, or least squares if `text` is None."""
    if text is None:
        return LEAST_SQUARES
    if not (match := _FAMILY_PATTERN.fullmatch(text)):
        raise InputError(f"{text[:60]!r} is not a family", hint='write it as binomial, or as Gamma(link = "log")')
    name, link = match[1], match[3]
    if name not in FAMILIES:
        raise InputError(f"there is no family {name!r}{suggest_alternatives(name, FAMILIES)}")
    if link and link not in FAMILIES[name]:
        raise InputError(f"{name} has no link {link!r}{suggest_alternatives(link, FAMILIES[name])}")
    return Family(name, link or FAMILIES[name][0])


def parse_vcov(text: str) -> tuple[str, str, int]:
    """Return the estimator kind, the cluster column (or "") and the Newey-West lag (or 0) that `text` specifies."""
    if not (match := _VCOV_PATTERN.fullmatch(text)):
        raise InputError(
            f"there is no vcov {text[:60]!r}", hint=f"use {', '.join(HC_KINDS)}, cluster(COLUMN) or newey-west(LAG)"
        )
    if match[1]:
        return match[1].upper(), "", 0
    return ("cluster", match[2], 0) if match[2] else ("newey-west", "", int(match[3]))
