"""Parse the subset of R's syntax that formulas use, and deparse it as R does."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Literal
from unicodedata import category

import regex
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from harness.common.arrays import NA
from harness.common.errors import InputError, UnsupportedError
from harness.data.vectors import INTEGER_MAX, Kind, format_as_r

MAX_LENGTH = 100_000
MAX_DEPTH = 50
MAX_NODES = 5_000

# The rules are in order of increasing operator precedence, as in R's ?Syntax.
_RULES = r"""
?start: or | or TILDE or -> binary
?or: and | or OR and -> binary
?and: not | and AND not -> binary
?not: comparison | NOT not -> unary
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum SIGN product -> binary | sum SIGN negation -> binary
negation: NOT not -> unary
?product: special | product TIMES special -> binary
?special: range | special SPECIAL range -> binary
?range: signed | range COLON signed -> binary
?signed: power | SIGN signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | STRING -> string | name | "(" or ")" -> brackets
     | name "(" (argument ("," argument)*)? ")" -> call
name: NAME | QUOTED | NAME "::" NAME -> qualified
argument: or | NAME "=" or | QUOTED "=" or
"""
_TOKENS = r"""
TILDE: "~"
OR: /\|(?!\|)/
AND: /&(?!&)/
NOT: /!(?!=)/
COMPARE: /<=|>=|==|!=|<(?!-)|>/
SIGN: /\+|-(?!>)/
TIMES: /\*(?!\*)|\//
SPECIAL: /%[^%\n]*%/
COLON: /:(?!:)/
POWER: /\^|\*\*/
NUMBER.2: /(0[xX][0-9a-fA-F]+|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)L?/
QUOTED: /`([^`\\]|\\.)+`/s
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
%ignore /[ \t\n]+/
"""
# R's syntactic names. Python's \w differs: it includes ² and excludes the vowel signs of Hindi.
_NAME = r"(?!_|\.?[0-9])[\p{Alphabetic}\p{Nd}._]+"
_CONSTANTS: dict[str, tuple[float, Kind]] = {
    "TRUE": (1, "logical"),
    "FALSE": (0, "logical"),
    "NA": (NA, "logical"),
    "NA_real_": (NA, "double"),
    "NA_integer_": (NA, "integer"),
    "Inf": (math.inf, "double"),
    "NaN": (math.nan, "double"),
}
_KEYWORDS = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "NA_character_"}
_ESCAPES = dict(zip("abfnrtv\\\"'`", "\a\b\f\n\r\t\v\\\"'`", strict=True))
_UNSPACED_OPERATORS = {"^", "/", ":", "%%", "%/%"}


@dataclass(frozen=True, eq=False)
class Node:
    """An expression. `text` is R's deparsed text, which is also R's name for a term.

    Operators and parentheses are calls, as in R. `head` is the variable name, function name or string value.
    """

    type: Literal["number", "string", "null", "name", "call"]
    text: str
    head: str = ""
    arguments: tuple["Node", ...] = ()
    keywords: tuple[str, ...] = ()  # one for each argument of a function; "" where it has none
    package: str = ""
    value: float = 0.0
    kind: Kind = "double"
    typed_text: str = ""  # `text`, but with 1L for the integer 1, as a model frame names its variables
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        depths = [argument.depth + 1 for argument in self.arguments]
        if self.is_sum:
            # a + b + c + … is left-nested, but is always traversed iteratively, so it does not add depth.
            depths[0] -= self.arguments[0].is_sum
        if not self.typed_text:
            object.__setattr__(self, "typed_text", self.text)
        object.__setattr__(self, "depth", max(depths, default=0))
        if self.depth > MAX_DEPTH:
            raise InputError(f"the expression is nested more than {MAX_DEPTH} deep")

    @property
    def is_sum(self) -> bool:
        return self.head in ("+", "-") and len(self.arguments) == 2

    def list_summands(self) -> list[tuple[str, "Node"]]:
        """Return the operands of a sum with their signs: a − b + c gives (+, a), (−, b), (+, c)."""
        node = self
        summands = []
        while node.is_sum:
            summands.append((node.head, node.arguments[1]))
            node = node.arguments[0]
        return [("+", node), *reversed(summands)]

    def walk(self) -> Iterator["Node"]:
        """Yield this node and its descendants in pre-order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.arguments))

    def list_names(self) -> list[str]:
        """Return the `head` of every name node in this expression, in order of appearance."""
        return [node.head for node in self.walk() if node.type == "name"]


def _quote_text(text: str, delimiter: str) -> str:
    """Return `text` enclosed in `delimiter`, with R's escape sequences."""
    escape_letters = {
        character: letter for letter, character in _ESCAPES.items() if letter.isalpha() or letter in (delimiter, "\\")
    }

    def escape_character(character: str) -> str:
        if character in escape_letters:
            return f"\\{escape_letters[character]}"
        if category(character) not in ("Cc", "Cn", "Zl", "Zp"):
            return character
        code_point = ord(character)
        if code_point < 128:
            return f"\\{code_point:03o}"
        return f"\\u{code_point:04x}" if code_point < 0x10000 else f"\\U{{{code_point:06x}}}"

    return f"{delimiter}{''.join(map(escape_character, text))}{delimiter}"


def _unquote_token(token: str) -> str:
    def decode_escape(match: re.Match[str]) -> str:
        if match[1] not in _ESCAPES:
            raise UnsupportedError(f"the escape \\{match[1]} is not supported; type the character itself")
        return _ESCAPES[match[1]]

    return re.sub(r"\\(.)", decode_escape, token[1:-1], flags=re.S)


@lru_cache(maxsize=4096)
def make_name_node(name: str) -> Node:
    """Return the node for the variable `name`. Its text has backticks if `name` is not syntactic in R."""
    is_reserved = name in _KEYWORDS or name in _CONSTANTS or name == "NULL"
    is_syntactic = regex.fullmatch(_NAME, name) and not is_reserved
    return Node("name", name if is_syntactic else _quote_text(name, "`"), name)


@v_args(inline=True)
class NodeBuilder(Transformer[Token, Node]):
    """Builds a node for each grammar rule. Lark requires each method to have the name of its rule."""

    def number(self, token: str) -> Node:
        digits = token.removesuffix("L")
        value = float.fromhex(digits) if digits[1:2] in ("x", "X") else float(digits)
        kind: Kind = "integer" if token[-1] == "L" and value.is_integer() and value <= INTEGER_MAX else "double"
        text = format_as_r(value, kind)
        return Node("number", text, value=value, kind=kind, typed_text=f"{text}L" if kind == "integer" else text)

    def string(self, token: str) -> Node:
        return Node("string", _quote_text(_unquote_token(token), '"'), _unquote_token(token))

    def name(self, token: Token) -> Node:
        identifier = str(token)
        if token.type == "QUOTED":
            return make_name_node(_unquote_token(identifier))
        if identifier in _CONSTANTS:
            value, kind = _CONSTANTS[identifier]
            return Node("number", identifier.partition("_")[0], value=float(value), kind=kind, typed_text=identifier)
        if identifier in _KEYWORDS:
            raise UnsupportedError(f"R's `{identifier}` is not supported; if it is a column, put it in backticks")
        return Node("null", identifier) if identifier == "NULL" else make_name_node(identifier)

    def qualified(self, package: str, name: str) -> Node:
        return Node("name", f"{package}::{name}", str(name), package=str(package))

    def argument(self, *parts: Token | Node) -> tuple[Node | None, Token | Node]:
        return (self.name(parts[0]) if isinstance(parts[0], Token) else None), parts[-1]

    def call(self, function: Node, *arguments: tuple[Node | None, Node]) -> Node:
        if not function.head[:1].isalpha():
            raise UnsupportedError(f"{function.text} cannot be called as a function")
        nodes = tuple(node for _, node in arguments)
        keywords = tuple(key.head or key.text if key else "" for key, _ in arguments)
        prefixes = [f"{key.text} = " if key else "" for key, _ in arguments]
        argument_text = ", ".join(prefix + node.text for prefix, node in zip(prefixes, nodes, strict=True))
        typed_argument_text = ", ".join(prefix + node.typed_text for prefix, node in zip(prefixes, nodes, strict=True))
        text, typed_text = f"{function.text}({argument_text})", f"{function.text}({typed_argument_text})"
        return Node("call", text, function.head, nodes, keywords, function.package, typed_text=typed_text)

    def brackets(self, inner: Node) -> Node:
        return Node("call", f"({inner.text})", "(", (inner,), typed_text=f"({inner.typed_text})")

    def unary(self, operator: str, operand: Node) -> Node:
        text, typed_text = f"{operator}{operand.text}", f"{operator}{operand.typed_text}"
        return Node("call", text, str(operator), (operand,), typed_text=typed_text)

    def binary(self, left: Node, token: str, right: Node) -> Node:
        operator = "^" if token == "**" else str(token)
        separator = operator if operator in _UNSPACED_OPERATORS else f" {operator} "
        text, typed_text = f"{left.text}{separator}{right.text}", f"{left.typed_text}{separator}{right.typed_text}"
        return Node("call", text, operator, (left, right), typed_text=typed_text)


def make_parser(rules: str, builder: NodeBuilder) -> Lark:
    """Return an LALR parser for `rules` over R's tokens, whose nodes `builder` creates."""
    return Lark(f"{_TOKENS}NAME: /{_NAME}/\n{rules}", parser="lalr", transformer=builder, regex=True)


@cache
def _get_parser() -> Lark:
    return make_parser(_RULES, NodeBuilder())


def describe_error_location(text: str, error: UnexpectedInput) -> str:
    """Return the location of the parse `error` in `text`, with an excerpt, for an error message."""
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return f"at the end: {text[-60:]!r} ends too early"
    offset = error.pos_in_stream or 0
    excerpt = f"{text[max(offset - 40, 0) : offset]}▶{text[offset : offset + 30]}"
    return f"at character {offset + 1}: {excerpt!r}"


@lru_cache(maxsize=2048)  # each case is parsed twice: to select its columns, and to fit it
def parse(text: str) -> Node:
    """Return the syntax tree of `text`. Raises UnsupportedError for text outside the grammar, even if it is valid R."""
    if len(text) > MAX_LENGTH or text.count("+") + text.count("-") > MAX_NODES:
        raise InputError(f"the expression is too long: over {MAX_LENGTH:,} characters or {MAX_NODES:,} sums")
    try:
        tree: object = _get_parser().parse(text)
    except UnexpectedInput as error:
        raise UnsupportedError(f"the syntax is not supported {describe_error_location(text, error)}") from None
    assert isinstance(tree, Node)
    return tree
