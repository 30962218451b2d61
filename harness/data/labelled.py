"""Codes with value labels, from Stata or SPSS. As in R's haven, they stay codes unless declared a factor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harness.data.vectors import Factor, Vector, as_factor, format_as_r


def format_value_label_note(name: str) -> str:
    """Return the note for the labelled column `name` when it is not declared a factor."""
    return f"{name} has value labels and was taken by its codes; declare it a factor (--factor) to use the labels"


def apply_value_labels(x: Vector, labels: Mapping[float | str, str]) -> Factor:
    """Return `x` as a factor with `labels` as levels, in the order of their codes. Unlabelled codes are kept."""
    codes = as_factor(x)
    if isinstance(x, Factor):
        levels = [labels.get(level, level) for level in codes.levels]
    else:
        values = np.unique(x.values[~x.get_missing_mask()]).tolist()
        label_by_level = {format_as_r(value, x.kind, x.zone): labels[value] for value in values if value in labels}
        levels = [label_by_level.get(level, level) for level in codes.levels]
    return replace(codes, levels=tuple(levels)).with_levels(list(dict.fromkeys(levels)))
