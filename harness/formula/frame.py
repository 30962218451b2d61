"""The model frame: a formula's variables on the rows that `lm` fits."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.common.errors import InputError, UnsupportedError
from harness.data.limits import MAX_MAGNITUDE
from harness.data.vectors import Factor, Numeric, Vector
from harness.formula.evaluate import validate_functions
from harness.formula.response import check_response_range, to_proportion
from harness.formula.syntax import Node, parse
from harness.formula.terms import Terms
from harness.solver.family import LEAST_SQUARES, Family


@dataclass(frozen=True)
class ModelFrame:
    """The evaluated variables of a model, restricted to the fitted rows."""

    trees: dict[str, Node]  # the formula, and whichever of weights, subset and offset were given
    terms: Terms
    variables: list[Vector]  # one for each of `terms.variables`
    response: Floats
    weights: Floats | None
    offset: Floats | None
    subset_rows: Integers  # the indices of the table rows that the subset selects
    rows: Integers  # the subset rows that have no missing value
    missing_counts: dict[str, int]  # for each variable, the number of subset rows where it is missing
    family: Family
    trials: Floats | None  # as in RegressionData


def get_frame_name(variable: Node) -> str:
    """Return R's model frame name for `variable`: a column has no backticks, and a call keeps the L of 1L."""
    return variable.head if variable.type == "name" else variable.typed_text


def parse_expressions(code: Mapping[str, str]) -> dict[str, Node]:
    """Return the validated syntax tree of each expression in `code`, keyed by role. Nothing is evaluated."""
    trees = {}
    for role, text in code.items():
        try:
            trees[role] = parse(text)
            validate_functions(trees[role])
            if role != "formula" and trees[role].type == "call" and trees[role].head == "~":
                raise InputError("write an expression, not a formula")
        except InputError as error:
            raise error.with_context(role) from None
    return trees


def build_model_frame(
    trees: dict[str, Node],
    terms: Terms,
    evaluate: Callable[[Node], Vector],
    row_count: int,
    family: Family = LEAST_SQUARES,
) -> ModelFrame:
    """Return the model frame of `terms`, with the weights, subset and offset in `trees`.

    The steps are in R's order: evaluate on all `row_count` rows, take the subset, drop rows with missing values, and
    drop unused levels.
    """
    extra_roles = [role for role in ("weights", "offset") if role in trees]
    nodes = [*terms.variables, *(trees[role] for role in extra_roles)]
    called_functions = (child.head for node in nodes[1:] for child in node.walk() if child.type == "call")
    if "cbind" in trees["formula"].text and "cbind" in called_functions:
        raise UnsupportedError("cbind is supported only as a binomial response")
    vectors = [require_row_count(evaluate(node), node, row_count) for node in nodes]

    rows = subset_rows = (
        _select_subset_rows(evaluate(trees["subset"]), row_count) if "subset" in trees else np.arange(row_count)
    )
    missing_counts: Counter[str] = Counter()
    is_incomplete = np.zeros(len(subset_rows), dtype=bool)
    for node, vector in zip(nodes, vectors, strict=True):
        is_missing = vector.get_missing_mask()[subset_rows] if "subset" in trees else vector.get_missing_mask()
        if missing_count := int(np.count_nonzero(is_missing)):
            missing_counts[node.text] = missing_count
            is_incomplete |= is_missing
    if missing_counts or "subset" in trees:
        rows = subset_rows[~is_incomplete]
        vectors = [vector.take(rows) for vector in vectors]
    if not len(rows):
        reason = "the subset takes none" if row_count else "it is empty"
        if missing_counts:
            reason = f"{missing_counts.most_common(1)[0][0]} is missing"
        raise InputError(f"no rows are left of the table: {reason}")
    vectors = [x.drop_unused_levels() if isinstance(x, Factor) else x for x in vectors]

    def get_numeric_column(index: int, role: str) -> Floats:
        return to_finite_column(vectors[index], f"the {role} {nodes[index].text[:80]}", rows)

    index_by_role = {role: len(terms.variables) + i for i, role in enumerate(extra_roles)}
    weights = get_numeric_column(index_by_role["weights"], "weight") if "weights" in index_by_role else None
    if weights is not None and (weights.min() < 0 or not weights.any()):
        violation = f"negative in data row {rows[weights.argmin()] + 1}" if weights.any() else "zero in every row"
        raise InputError(f"the weight {trees['weights'].text[:80]} is {violation}")
    offset_indices = [index_by_role["offset"], *terms.offsets] if "offset" in index_by_role else terms.offsets
    offsets = [get_numeric_column(i, "offset") for i in offset_indices]
    offset = sum(offsets[1:], offsets[0]) if offsets else None
    variables = vectors[: len(terms.variables)]
    trials = None
    if family.distribution == "binomial":
        vectors[0], trials = to_proportion(vectors[0])
        if trials is not None:
            weights = trials if weights is None else weights * trials
    response = get_numeric_column(0, "response")
    if family.is_glm:
        check_response_range(family, response, weights, f"the response {nodes[0].text[:80]}", rows)
        if weights is not None and not weights.any():
            raise InputError(f"the response {nodes[0].text[:80]} has no trials")
        if weights is not None and trials is None and family.distribution == "binomial":
            response = np.where(weights == 0, 0, response)  # as R sets it
    return ModelFrame(
        trees, terms, variables, response, weights, offset, subset_rows, rows, dict(missing_counts), family, trials
    )


def require_row_count(x: Vector, node: Node, row_count: int) -> Vector:
    """Return `x`, the value of `node`. Raises InputError if its length is not `row_count`."""
    if len(x) != row_count:
        raise InputError(f"{node.text[:80]} has {len(x):,} values, and the table has {row_count:,} rows")
    return x


def to_finite_column(x: Vector, label: str, rows: Integers) -> Floats:
    """Return the values of `x`, which must be one finite numeric column. `label` and `rows` are for error messages."""
    if isinstance(x, Factor):
        raise InputError(f"{label} must be numeric, and it is text or a factor, such as {x.levels[0]!r}")
    if x.values.ndim > 1:
        raise InputError(f"{label} must be a single column")
    check_finite(x.values, label, rows)
    return x.values


def check_finite(values: Floats, label: str, rows: Integers) -> None:
    """Raise InputError if `values` has an infinity, or a magnitude whose square may overflow or underflow.

    The message names `label`, and the table row, which `rows` gives for each value.
    """
    max_magnitude = max(values.max(), -values.min())
    if max_magnitude == np.inf:
        row = rows[np.argwhere(np.isinf(values))[0, 0]] + 1
        raise InputError(f"{label} is infinite in data row {row}; leave such rows out with a subset")
    if max_magnitude and not 1 / MAX_MAGNITUDE <= max_magnitude <= MAX_MAGNITUDE:
        raise InputError(f"{label} is of size {max_magnitude:.0e}, where sums of squares are not safe; rescale it")


def _select_subset_rows(index: Vector, row_count: int) -> Integers:
    """Return the indices of the rows that R's `x[index]` selects, except those that it would fill with NA."""
    if not isinstance(index, Numeric) or index.values.ndim > 1 or index.kind in ("date", "time"):
        raise InputError("the subset must be a condition or row numbers")
    if index.kind == "logical":
        return np.flatnonzero(np.resize(index.values == 1, row_count))
    row_numbers = np.trunc(index.values[np.isfinite(index.values)])
    if (row_numbers < 0).any():
        if (row_numbers > 0).any() or len(row_numbers) < len(index):
            raise InputError("the subset mixes negative row numbers with positive or missing ones")
        return np.flatnonzero(~np.isin(np.arange(1, row_count + 1), -row_numbers))
    return row_numbers[(row_numbers >= 1) & (row_numbers <= row_count)].astype(np.int64) - 1
