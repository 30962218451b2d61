"""Random mutations of the syntax tree of a port that has the markers of mutation_oracle.py."""

import ast
import copy
import re
from collections import defaultdict, deque
from dataclasses import dataclass

from support.mutation_oracle import MARKERS

# A word of a string, or an attribute that is a column, may be replaced by another of its group.
COLUMN_GROUPS = (
    ("score", "baseline", "age", "dose", "income", "hours"),
    ("region", "arm", "sex", "clinic"),
    ("cured", "smoker", "visits"),
)
WORD_GROUPS = (
    *COLUMN_GROUPS,
    ("east", "north", "west"),
    ("control", "drug"),
    ("HC0", "HC1", "HC2", "HC3", "nonrobust"),
    ("mean", "median", "std", "var", "sum", "max"),
    ("pearson", "spearman", "kendall"),
    ("two-sided", "less", "greater"),
    ("asymptotic", "exact"),
    ("linear", "lower", "midpoint", "nearest"),
    ("index", "columns", "all"),
)
FORMULA_OPERATORS = {" + ": (" * ", ":", " - "), " * ": (" + ", ":"), " ~ ": (" ~ 0 + ",)}
OPERATOR_GROUPS = (
    (ast.Add, ast.Sub, ast.Mult, ast.Div),
    (ast.Pow, ast.Mult),
    (ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.BitAnd, ast.BitOr),
)


@dataclass(frozen=True)
class Mutant:
    description: str
    marked_source: str  # for the oracle
    source: str  # for the audit


def is_marker(node):
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in MARKERS


class MarkerRemover(ast.NodeTransformer):
    def visit_Call(self, node):
        return self.visit(node.args[0]) if is_marker(node) else self.generic_visit(node)


def unparse_without_markers(tree):
    return ast.unparse(MarkerRemover().visit(copy.deepcopy(tree)))


def parse_port(marked_source):
    """Return the tree of `marked_source`, with a `site` argument in each marker that identifies it in any mutant."""
    tree = ast.parse(marked_source)
    for index, node in enumerate(list(filter(is_marker, ast.walk(tree)))):
        node.keywords.append(ast.keyword("site", ast.Constant(index)))
    return tree


def build_mutant(tree, description):
    return Mutant(description, ast.unparse(tree), unparse_without_markers(tree))


def walk_port_nodes(node):
    """Yield `node` and its descendants, except markers and their settings."""
    if is_marker(node):
        yield from walk_port_nodes(node.args[0])
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from walk_port_nodes(child)


def list_alternatives(item, groups):
    return [other for group in groups if item in group for other in group if other != item]


def list_constant_edits(value):
    """Yield the kind and the new value of each mutation of the constant `value`."""
    if isinstance(value, bool):
        yield "change a keyword value", not value
    elif isinstance(value, int):
        yield from (("change a constant", other) for other in (value + 1, value - 1, value * 2 or 2))
    elif isinstance(value, float):
        yield from (("change a constant", other) for other in (value / 2, value * 1.02, value * 2))
    elif isinstance(value, str):
        if digits := re.fullmatch(r"\.(\d)([feg])", value):
            yield from (("change a constant", f".{int(digits[1]) + step}{digits[2]}") for step in (-1, 2))
        for match in re.finditer(r"[\w-]+| [+*~] ", value):
            prefix, word, suffix = value[: match.start()], match[0], value[match.end() :]
            kind = "change a column" if list_alternatives(word, COLUMN_GROUPS) else "change a keyword value"
            yield from ((kind, prefix + other + suffix) for other in list_alternatives(word, WORD_GROUPS))
            if " ~ " in value:
                yield from (("change an operator", prefix + new + suffix) for new in FORMULA_OPERATORS.get(word, ()))


def list_edits(node):
    """Yield the kind, the field and the field's new value for each mutation of `node`."""
    if isinstance(node, ast.Call):
        for field in ("args", "keywords"):
            items = getattr(node, field)
            yield from (("drop an argument", field, items[:index] + items[index + 1 :]) for index in range(len(items)))
    if isinstance(node, ast.Call | ast.List):
        field = "args" if isinstance(node, ast.Call) else "elts"
        items = getattr(node, field)
        for index in range(len(items) - 1):
            yield "swap arguments", field, [*items[:index], items[index + 1], items[index], *items[index + 2 :]]
    elif isinstance(node, ast.Constant):
        yield from ((kind, "value", value) for kind, value in list_constant_edits(node.value))
    elif isinstance(node, ast.Attribute):
        yield from (("change a column", "attr", name) for name in list_alternatives(node.attr, COLUMN_GROUPS))
    elif isinstance(node, ast.BinOp):
        for operator in list_alternatives(type(node.op), OPERATOR_GROUPS):
            yield "change an operator", "op", operator()
    elif isinstance(node, ast.Compare):
        for operator in list_alternatives(type(node.ops[0]), OPERATOR_GROUPS):
            yield "change an operator", "ops", [operator(), *node.ops[1:]]


def apply_random_edits(tree, generator):
    """Apply each mutation to `tree` in turn, and yield its kind. `generator` draws a kind, then a mutation."""
    edits_by_kind = defaultdict(list)
    for node in walk_port_nodes(tree):
        for kind, field, value in list_edits(node):
            edits_by_kind[kind].append((node, field, value))
    while kinds := [kind for kind, edits in edits_by_kind.items() if edits]:
        kind = generator.choice(kinds)
        node, field, value = edits_by_kind[kind].pop(generator.randrange(len(edits_by_kind[kind])))
        original_value = getattr(node, field)
        setattr(node, field, value)
        yield kind
        setattr(node, field, original_value)


def generate_mutants(marked_source, generator):
    """Yield distinct mutants of `marked_source`: all that have one mutation, then those that have two, and so on."""
    trees = deque([parse_port(marked_source)])
    original_source = unparse_without_markers(trees[0])
    seen_sources = {original_source}
    while trees:
        tree = trees.popleft()
        for kind in apply_random_edits(tree, generator):
            source = unparse_without_markers(tree)
            if source not in seen_sources:
                seen_sources.add(source)
                trees.append(copy.deepcopy(tree))
                line_pairs = zip(original_source.splitlines(), source.splitlines(), strict=True)
                changes = [f"`{old.strip()}` -> `{new.strip()}`" for old, new in line_pairs if old != new]
                yield build_mutant(tree, f"{kind}: {'; '.join(changes)}")
