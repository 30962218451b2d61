"""Match a call's arguments to its function's parameters, and find the names that an expression reads."""

from functools import cache
from inspect import Parameter, Signature, signature

from harness.common.errors import UnsupportedError
from harness.formula.contrasts import CONTRASTS
from harness.formula.functions import FUNCTIONS
from harness.formula.syntax import Node


@cache
def _get_signature(function: str) -> Signature:
    return signature(FUNCTIONS[function].evaluate)


@cache
def _list_positional_parameters(function: str) -> list[str]:
    """Return the parameters of `function` before R's `...`, which can be matched by position or by prefix."""
    parameters = _get_signature(function).parameters
    return [name for name, parameter in parameters.items() if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD]


def _match_keyword(keyword: str, call: Node) -> str:
    """Return the name of the parameter of `call` that `keyword` matches exactly, or as a unique prefix."""
    name = keyword.replace(".", "_")
    parameter = _get_signature(call.head).parameters.get(name)
    if parameter and parameter.kind is not Parameter.VAR_POSITIONAL:
        return name
    candidates = [candidate for candidate in _list_positional_parameters(call.head) if candidate.startswith(name)]
    if len(candidates) == 1:
        return candidates[0]
    raise UnsupportedError(f"{call.text[:80]}: the argument {keyword!r} is not supported")


def bind_arguments(call: Node) -> tuple[list[Node | None], dict[str, Node | None]]:
    """Return the positional and keyword arguments of `call`, matched as in R: by name, prefix, then position.

    `name = NULL` is bound to None. Raises UnsupportedError if the arguments do not fit the function's signature.
    """
    if not any(call.keywords) and not call.head[:1].isalpha():
        return list(call.arguments), {}  # an operator
    named: dict[str, Node | None] = {}
    unnamed = []
    for keyword, argument in zip(call.keywords, call.arguments, strict=True):
        if not keyword:
            unnamed.append(argument)
            continue
        name = _match_keyword(keyword, call)
        if name in named:
            raise UnsupportedError(f"{call.text[:80]}: the argument {keyword!r} is given twice")
        named[name] = None if argument.type == "null" else argument
    positional: list[Node | None] = []
    for name in _list_positional_parameters(call.head):
        if unnamed:
            positional.append(named.pop(name) if name in named else unnamed.pop(0))
    try:
        bound = _get_signature(call.head).bind(*positional, *unnamed, **named)
    except TypeError as error:
        raise UnsupportedError(f"{call.text[:80]}: {error}") from None
    positional = list(bound.args)
    if call.head == "C" and len(positional) > 1:
        positional[1] = _quote_contrast_name(positional[1])
    return positional, bound.kwargs


def _quote_contrast_name(contr: Node | None) -> Node | None:
    """Return `contr` as a string node if it is a name: in C(g, sum) it denotes a function, never a column."""
    if contr is None or contr.type != "name":
        return contr
    return Node("string", contr.text, contr.head if contr.head in CONTRASTS else f"contr.{contr.head}")


def list_names_read(expression: Node) -> set[str]:
    """Return the variable names that `expression` reads. Those that the table has are the columns in use."""
    names = set()
    pending = [expression]
    while pending:
        node = pending.pop()
        if node.type == "name" and not node.package:
            names.add(node.head)
        elif node.head == "function" and node.type == "call":
            names |= set().union(*map(list_names_read, node.arguments)) - set(node.keywords)
        elif node.head == "get" and node.arguments and node.arguments[0].type == "string":
            names.add(node.arguments[0].head)
        elif node.head == "C" and node.type == "call":
            pending += [
                argument for index, argument in enumerate(node.arguments) if not (index and _is_contrast_name(argument))
            ]
        else:
            pending += node.arguments
    return names


def _is_contrast_name(node: Node) -> bool:
    return node.type == "name" and (node.head in CONTRASTS or f"contr.{node.head}" in CONTRASTS)
