"""Validate an expression, and evaluate it on a table's columns."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from harness.common.errors import InputError, UnsupportedError, suggest_alternatives
from harness.data.vectors import Numeric, Vector
from harness.formula.calls import bind_arguments
from harness.formula.contrasts import CONTRASTS
from harness.formula.functions import FUNCTIONS
from harness.formula.functions.coerce import make_string
from harness.formula.syntax import Node

CONSTANTS = {
    "pi": Numeric(np.array([math.pi])),
    "T": Numeric(np.ones(1), "logical"),
    "F": Numeric(np.zeros(1), "logical"),
}
# The names that are visible, besides the columns, when R evaluates a validated expression.
ALLOWED_IN_R = [*FUNCTIONS, *CONSTANTS]

Result = TypeVar("Result")


def validate_functions(expression: Node) -> None:
    """Raise UnsupportedError if `expression` uses a function that is not in `FUNCTIONS`."""
    for node in expression.walk():
        is_call = node.type == "call" and node.head != "~"
        if not is_call and not node.package:
            continue
        if node.head not in FUNCTIONS or node.package not in ("", FUNCTIONS[node.head].package):
            name = f"{node.package}::{node.head}" if node.package else node.head
            raise UnsupportedError(f"{node.text[:80]}: {name} is not one of the supported functions")


def invoke_function(
    call: Node, function: Callable[..., Result], *arguments: Vector | None, **named: Vector | None
) -> Result:
    """Return `function(*arguments, **named)`. Any error is raised as an InputError prefixed with the text of `call`."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **named)
    except InputError as error:
        raise error.with_context(call.text[:80]) from None
    except (NotImplementedError, ValueError, ArithmeticError, IndexError, TypeError, AttributeError) as error:
        raise UnsupportedError(f"{call.text[:80]}: {error}") from None


def drop_single_column_dimension(x: Vector) -> Vector:
    """Return `x`, converted to a vector if it is a one-column matrix, because R names the two alike."""
    if isinstance(x, Numeric) and x.values.shape[1:] == (1,):
        return Numeric(x.values[:, 0], x.kind)
    return x


class Evaluator:
    """Evaluates expressions on `columns`, with a cache so that formulas on one table reuse their variables."""

    def __init__(self, columns: Mapping[str, Vector]) -> None:
        self.columns = columns
        self._cache: dict[tuple[object, ...], Vector] = {}

    def __call__(self, node: Node) -> Vector:
        """Return the value of the validated expression `node`."""
        if node.type != "call":
            return self._compute_value(node)
        # Two close numbers can deparse to the same text, so the key includes their values.
        key = (node.typed_text, *(child.value for child in node.walk() if child.type == "number"))
        if key not in self._cache:
            self._cache[key] = self._compute_value(node)
        return self._cache[key]

    def call_with_arguments(self, node: Node, function: Callable[..., Result]) -> Result:
        """Return the result of `function` on the evaluated arguments of the call `node`."""
        positional, named = bind_arguments(node)
        values = [self._compute_value(argument) if argument else None for argument in positional]
        named_values = {name: self._compute_value(argument) if argument else None for name, argument in named.items()}
        return invoke_function(node, function, *values, **named_values)

    def _compute_value(self, node: Node) -> Vector:
        if node.type == "number":
            return Numeric(np.array([node.value]), node.kind)
        if node.type == "string":
            return make_string(node.head)
        if node.type == "null":
            raise UnsupportedError("NULL is not supported here")
        if node.type == "name":
            return self._resolve_name(node)
        if node.is_sum:
            (_, first), *rest = node.list_summands()
            total = self._compute_value(first)
            for sign, summand in rest:
                total = invoke_function(node, FUNCTIONS[sign].evaluate, total, self._compute_value(summand))
            return total
        result = self.call_with_arguments(node, FUNCTIONS[node.head].evaluate)
        # The one column of a contrast matrix keeps its label.
        return result if node.head in CONTRASTS else drop_single_column_dimension(result)

    def _resolve_name(self, name: Node) -> Vector:
        if name.head in self.columns and not name.package:
            return drop_single_column_dimension(self.columns[name.head])
        if name.text in CONSTANTS:
            return CONSTANTS[name.text]
        raise InputError(f"there is no column {name.head!r}{suggest_alternatives(name.head, self.columns)}")
