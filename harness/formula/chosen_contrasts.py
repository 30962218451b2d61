"""Convert the `contrasts` option, keyed by column, to `lm(contrasts=)`, keyed by model frame variable."""

from collections.abc import Mapping

from harness.common.errors import InputError, UnsupportedError, suggest_alternatives
from harness.data.vectors import Factor
from harness.formula.calls import list_names_read
from harness.formula.contrasts import CONTRASTS, as_predictor
from harness.formula.evaluate import Evaluator, validate_functions
from harness.formula.frame import get_frame_name
from harness.formula.r_parser import parse_r_expression
from harness.formula.syntax import Node

_FACTOR_FUNCTIONS = ("factor", "as.factor", "ordered", "relevel", "reorder", "addNA", "droplevels")


def check_contrast_name(name: object) -> None:
    """Raise InputError unless `name` is in `CONTRASTS`. R calls the function of that name, so no other may pass."""
    if not isinstance(name, str) or name not in CONTRASTS:
        raise InputError(f"there are no contrasts called {name!r}{suggest_alternatives(str(name), CONTRASTS)}")


def map_contrasts_to_variables(
    requested: Mapping[str, str], predictors: list[Node], evaluate: Evaluator
) -> dict[str, str]:
    """Return the contrast name that `requested` assigns to each of `predictors`, keyed by model frame name.

    A key that is a column selects each factor derived from that column alone, as `cyl` selects `factor(cyl)`. A key
    that is a variable of the formula selects that variable, and takes precedence.
    """
    contrast_by_variable = {}
    for key in sorted(requested, key=lambda key: key not in evaluate.columns):
        find_variables = _find_factors_by_column if key in evaluate.columns else _find_factors_by_expression
        for variable in find_variables(key, predictors, evaluate):
            contrast_by_variable[get_frame_name(variable)] = requested[key]
    return contrast_by_variable


def _find_factors_by_column(column: str, predictors: list[Node], evaluate: Evaluator) -> list[Node]:
    """Return the factors among `predictors` that read `column` and no other column."""
    dependent = [node for node in predictors if column in list_names_read(node)]
    univariate = [node for node in dependent if sum(name in evaluate.columns for name in list_names_read(node)) == 1]
    factors = [node for node in univariate if _is_factor(node, evaluate)]
    undetermined = [node for node in univariate if _is_factor(node, evaluate) is None]
    if undetermined and not factors:
        raise InputError(
            f"contrasts: only R can tell whether {undetermined[0].text[:80]} is a factor",
            hint=f"if it is, name that in place of {column!r}",
        )
    if dependent and not factors and not isinstance(as_predictor(evaluate.columns[column]), Factor):
        raise InputError(f"contrasts: the column {column!r} is not a factor", hint="declare it one with --factor")
    return factors


def _find_factors_by_expression(key: str, predictors: list[Node], evaluate: Evaluator) -> list[Node]:
    """Return the `predictors` that equal the expression `key`. Raises InputError if one is not a factor."""
    try:
        variable = parse_r_expression(key)
    except InputError:
        variable = None
    if (
        variable is None
        or variable.type != "call"
        or not any(name in evaluate.columns for name in variable.list_names())
    ):
        raise InputError(f"contrasts: there is no column {key!r}{suggest_alternatives(key, evaluate.columns)}")
    matches = [node for node in predictors if node.text == variable.text]
    if any(_is_factor(node, evaluate) is False for node in matches):
        raise InputError(f"contrasts: {key} is not a factor")
    return matches


def _is_factor(variable: Node, evaluate: Evaluator) -> bool | None:
    """Return whether `variable` is a factor, or None if that requires evaluation in R."""
    try:
        validate_functions(variable)
        return isinstance(as_predictor(evaluate(variable)), Factor)
    except UnsupportedError:
        return True if variable.head in _FACTOR_FUNCTIONS else None
