"""Contrast matrices, which code a factor's levels as columns, with R's column labels."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.common.errors import UnsupportedError
from harness.data.vectors import Coding, Factor, Numeric, Vector
from harness.formula import bases


def build_indicator_coding(levels: Sequence[str]) -> Coding:
    """Return the coding with one indicator column for each of `levels`."""
    return np.eye(len(levels)), list(levels)


def build_treatment_coding(levels: Sequence[str], base: int = 1) -> Coding:
    """Return `contr.treatment` for `levels`. `base` is the 1-based index of the reference level."""
    kept_indices = [i for i in range(len(levels)) if i != base - 1]
    return np.eye(len(levels))[:, kept_indices], [levels[i] for i in kept_indices]


def build_polynomial_coding(levels: Sequence[str]) -> Coding:
    """Return `contr.poly` for `levels`. Raises UnsupportedError if R's values depend on rounding error."""
    try:
        matrix = bases.contr_poly(len(levels))
    except NotImplementedError:
        raise UnsupportedError(f"R's polynomial contrasts for {len(levels)} levels are partly rounding noise") from None
    return matrix, [".L", ".Q", ".C", *(f"^{power}" for power in range(4, len(levels)))][: len(levels) - 1]


def _label_by_number(matrix: np.ndarray) -> Coding:
    return matrix, [str(column + 1) for column in range(matrix.shape[1])]


CONTRASTS: dict[str, Callable[[Sequence[str]], Coding]] = {
    "contr.treatment": build_treatment_coding,
    "contr.SAS": lambda levels: build_treatment_coding(levels, base=len(levels)),
    "contr.sum": lambda levels: _label_by_number(bases.contr_sum(len(levels))),
    "contr.helmert": lambda levels: _label_by_number(bases.contr_helmert(len(levels))),
    "contr.poly": build_polynomial_coding,
}


def as_predictor(x: Vector) -> Vector:
    """Return `x`, converted to a factor if it is logical. It has both levels even if one is unused."""
    if isinstance(x, Numeric) and x.kind == "logical":
        return Factor(np.where(x.get_missing_mask(), -1, x.values).astype(np.int8), ("FALSE", "TRUE"))
    return x


def resolve_contrasts(factor: Factor, requested: str | None, default: str) -> Coding:
    """Return the coding of `factor`, by R's order of precedence.

    The order is `requested` (`lm(contrasts=)`), the factor's attribute or C(), then `default` (`options(contrasts)`).
    """
    if requested:
        return CONTRASTS[requested](factor.levels)
    if factor.contrasts:
        return factor.contrasts(factor.levels)
    return CONTRASTS["contr.poly" if factor.ordered else default](factor.levels)
