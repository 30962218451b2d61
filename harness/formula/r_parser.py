"""Parse any R expression approximately, for code that only R evaluates (`--allow-r-code`).

The tree is never evaluated as a model. It determines which columns are read, which variables take contrasts, and
whether the formula has mixed-model syntax.
"""

from contextlib import suppress
from functools import cache

from lark import Lark, Token, UnexpectedInput, v_args

from harness.common.errors import InputError, UnsupportedError
from harness.formula.syntax import Node, NodeBuilder, describe_error_location, make_name_node, make_parser, parse

# Shift/reduce conflicts, as after `function(x) x`, are resolved by shifting, as in R's parser.
_RULES = r"""
?start: expression
?statement: expression | expression "=" statement -> block
?expression: formula | formula ("<-" | "<<-") expression -> block | formula ("->" | "->>") formula -> block
?formula: or | formula TILDE or -> binary | TILDE or -> unary
?or: and | or (OR | LAZY_OR) and -> binary
?and: comparison | and (AND | LAZY_AND) comparison -> binary
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum SIGN product -> binary
?product: special | product TIMES special -> binary
?special: range | special SPECIAL range -> binary | special PIPE range -> binary
?range: signed | range COLON signed -> binary
?signed: power | SIGN signed -> unary | NOT comparison -> unary
     | ("function" | "\\") "(" arguments ")" expression -> function
     | ("if" | "while") "(" expression ")" expression ("else" expression)? -> block
     | "for" "(" name "in" expression ")" expression -> block
     | "repeat" expression -> block
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | NUMBER "i" -> constant | RAW_STRING -> constant | STRING -> string | name
     | "(" statement ")" -> brackets | "{" (statement | ";")* "}" -> block
     | atom "(" arguments ")" -> any_call | atom "[" arguments "]" -> index | atom "[[" arguments "]" "]" -> index
     | atom ("$" | "@") (NAME | QUOTED | STRING) -> member
name: NAME | QUOTED | NAME ("::" | ":::") NAME -> qualified
arguments: argument? ("," argument?)*
argument: expression | (NAME | QUOTED | STRING) "=" expression?

LAZY_OR: "||"
LAZY_AND: "&&"
PIPE.2: "|>"
RAW_STRING.3: /[rR](?P<quote>["'])(?P<dashes>-*)[(\[{].*?[)\]}](?P=dashes)(?P=quote)/s
%ignore /#[^\n]*|\r/
"""
_Arguments = tuple[tuple[Node | None, Node], ...]


def _make_opaque_call(head: str, arguments: tuple[Node, ...], keywords: tuple[str, ...] = ()) -> Node:
    """Return a call node for a construct outside the formula grammar. Its text is not R's deparsed text."""
    return Node("call", f"`{head}`({', '.join(argument.text for argument in arguments)})", head, arguments, keywords)


@v_args(inline=True)
class _PermissiveNodeBuilder(NodeBuilder):
    """Builds the nodes of the permissive grammar. Lark requires each method to have the name of its rule."""

    def constant(self, token: str) -> Node:
        return _make_opaque_call("{", ())

    def string(self, token: str) -> Node:
        with suppress(UnsupportedError):
            return super().string(token)
        return self.constant(token)

    def name(self, token: Token) -> Node:
        with suppress(UnsupportedError):
            return super().name(token)
        # A name with an escape such as \u00e9 in it, or a keyword such as `break`.
        if token.type == "QUOTED":
            with suppress(UnicodeError):
                return make_name_node(token[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape"))
        return self.constant(token)

    def argument(self, *parts: Token | Node) -> tuple[Node | None, Node]:
        keyword = make_name_node(parts[0].strip("`\"'")) if isinstance(parts[0], Token) else None
        return keyword, parts[-1] if isinstance(parts[-1], Node) else self.constant("")

    def arguments(self, *arguments: tuple[Node | None, Node]) -> _Arguments:
        return arguments

    def any_call(self, function: Node, arguments: _Arguments) -> Node:
        if function.type in ("name", "string") and function.head[:1].isalpha():
            return self.call(function, *arguments)
        values = tuple(value for _, value in arguments)
        if function.type == "name":
            return _make_opaque_call(function.head, values)
        return _make_opaque_call("{", (function, *values))

    def index(self, target: Node, arguments: _Arguments) -> Node:
        return _make_opaque_call("[", (target, *(value for _, value in arguments)))

    def member(self, target: Node, _: Token) -> Node:
        return _make_opaque_call("$", (target,))

    def block(self, *parts: Node) -> Node:
        return _make_opaque_call("{", parts)

    def function(self, parameters: _Arguments, body: Node) -> Node:
        """Return a `function` call node whose `keywords` are the names of `parameters`."""
        names = tuple((keyword or value).head for keyword, value in parameters)
        defaults = tuple(value for keyword, value in parameters if keyword)
        return _make_opaque_call("function", (*defaults, body), names)


@cache
def _get_parser() -> Lark:
    return make_parser(_RULES, _PermissiveNodeBuilder())


def parse_r_expression(text: str) -> Node:
    """Return the syntax tree of `text`. Raises InputError if `text` is not valid R."""
    with suppress(UnsupportedError):
        return parse(text)
    try:
        tree: object = _get_parser().parse(text)
    except UnexpectedInput as error:
        raise InputError(f"syntax error {describe_error_location(text, error)}") from None
    assert isinstance(tree, Node)
    return tree
