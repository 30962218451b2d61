"""R's `C`, which sets a factor's contrasts, and the functions that give a contrast matrix."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from harness.common.errors import UnsupportedError, suggest_alternatives
from harness.data.limits import check_size
from harness.data.vectors import Coding, Factor, Numeric, Vector
from harness.formula.contrasts import CONTRASTS, build_treatment_coding
from harness.formula.functions.categorical import write_as_factor
from harness.formula.functions.coerce import to_count, to_factor, to_numbers, to_strings
from harness.formula.functions.specification import Function


def _get_named_contrasts(name: str, base: Vector | None) -> Callable[[Sequence[str]], Coding]:
    """Return the coding function for the contrast `name`, with the reference level `base` if given."""
    # R calls the function `name`, so only the names in CONTRASTS are allowed.
    if name not in CONTRASTS:
        raise ValueError(f"these contrasts are not supported{suggest_alternatives(name, CONTRASTS)}")
    if base is None:
        return CONTRASTS[name]
    if name != "contr.treatment":
        raise ValueError(f"{name} has no base")
    return partial(build_treatment_coding, base=to_count(base))


def _wrap_contrast_matrix(contr: Numeric, level_count: int) -> Callable[[Sequence[str]], Coding]:
    """Return a coding function that returns the matrix `contr`, after checking its shape against `level_count`."""
    matrix = to_numbers(contr).reshape(len(contr), -1)
    if len(matrix) != level_count:
        raise ValueError(f"contrasts need a row for each of the {level_count} levels")
    if matrix.shape[1] != level_count - 1:
        raise UnsupportedError("contrasts need one column fewer than there are levels")
    labels = list(contr.columns) or ["1"]
    return lambda _: (matrix, labels)


def _set_contrasts(object: Vector, contr: Vector | None = None, *, base: Vector | None = None) -> Factor:
    """Return `object` as a factor with the contrasts `contr`, as R's `C` does."""
    factor = to_factor(object)
    if contr is None and base is None:
        return replace(factor, contrasts=None)  # the default, which is not known until the model is built
    if isinstance(contr, Numeric):
        if base is not None:
            raise ValueError("a matrix of contrasts has no base")
        return replace(factor, contrasts=_wrap_contrast_matrix(contr, len(factor.levels)))
    if contr is None:
        name = "contr.poly" if factor.ordered else "contr.treatment"
    else:
        (name,) = to_strings(contr)
    contrasts = _get_named_contrasts(name, base)
    if base is not None and not 1 <= to_count(base) <= len(factor.levels):
        raise ValueError(f"base must be from 1 to {len(factor.levels)}")
    return replace(factor, contrasts=contrasts)


def _define_contrast_function(name: str) -> Function:
    """Return the specification of the R function `name`, such as `contr.sum`, which returns a contrast matrix."""

    def evaluate(n: Vector, *, base: Vector | None = None) -> Numeric:
        if len(n) > 1:
            raise UnsupportedError("it needs the number of levels")
        check_size(to_count(n), to_count(n))
        if to_count(n) < 2:
            raise ValueError("contrasts need two levels or more")
        matrix, labels = _get_named_contrasts(name, base)([str(level + 1) for level in range(to_count(n))])
        return Numeric(matrix, columns=tuple(labels))

    return Function(evaluate, package="stats")


FUNCTIONS = {
    # A ported script codes its factors itself, from the model's layout.
    "C": Function(_set_contrasts, write_as_factor, "stats"),
    **{name: _define_contrast_function(name) for name in CONTRASTS},
}
