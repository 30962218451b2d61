"""Reject the `|` syntax of lme4, fixest and ivreg, which `lm` would silently fit as a logical OR."""

from collections.abc import Iterator

from harness.common.errors import InputError
from harness.formula.evaluate import Evaluator, validate_functions
from harness.formula.syntax import Node
from harness.formula.terms import OPERATORS

# These return a logical for any arguments, as do R's functions whose names start with "is.".
_LOGICAL_FUNCTIONS = {"==", "!=", "<", "<=", ">", ">=", "&", "!", "%in%", "xor", "grepl", "startsWith", "endsWith"}


def reject_mixed_model(formula: Node, evaluate: Evaluator) -> None:
    """Raise InputError if a `|` outside any function in `formula` has an operand that is not logical."""
    for bar in _find_bar_operators(formula):
        if not _is_logical(bar, evaluate):
            raise InputError(
                f"{bar.text[:80]} is mixed-model or instrument syntax, which lm() does not have",
                hint="for a logical OR, write I(a | b)",
            )


def _find_bar_operators(formula: Node) -> Iterator[Node]:
    """Yield the `|` and `||` calls of `formula` that are not inside a function call."""
    pending = [formula]
    while pending:
        node = pending.pop()
        if node.type == "call" and node.head in ("|", "||"):
            yield node
        elif node.head == "~" or node.head in OPERATORS:
            pending.extend(reversed(node.arguments))


def _is_logical(node: Node, evaluate: Evaluator) -> bool:
    if node.type == "call":
        if node.head in ("|", "("):
            return all(_is_logical(operand, evaluate) for operand in node.arguments)
        if node.head in _LOGICAL_FUNCTIONS or node.head.startswith("is."):
            return True
    try:
        validate_functions(node)
        return node.head != "~" and evaluate(node).kind == "logical"
    except InputError:
        return False
