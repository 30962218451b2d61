"""Expand a formula into its terms, as R's `terms()` does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from harness.common.errors import InputError
from harness.formula.syntax import Node, make_name_node

MAX_TERMS = 5_000
OPERATORS = ("(", "+", "-", "^", ":", "*", "/", "%in%")  # outside any function, these combine terms


@dataclass(frozen=True)
class Terms:
    """A variable is an expression, such as `x` or `log(x)`. A term is a product of variables.

    `variables` are in order of appearance, the response first. Terms and offsets index into them.
    """

    variables: list[Node]
    terms: list[tuple[int, ...]]
    offsets: list[int]
    intercept: bool

    @property
    def predictors(self) -> list[int]:
        """The sorted indices of the variables that occur in at least one term."""
        return sorted({i for term in self.terms for i in term})


def expand_formula(formula: Node, columns: Sequence[str]) -> Terms:
    """Return the terms of `formula`, where `.` denotes the `columns` that the response does not use."""
    if formula.head != "~" or formula.type != "call":
        raise InputError(f"{formula.text[:60]!r} is not a formula: it needs a response, as in 'y ~ x'")
    response, right_side = formula.arguments
    expansion = _TermExpander([response], columns)
    term_masks = expansion.expand_node(right_side, is_added=True)
    if expansion.deferred_variables:
        expansion = _TermExpander(sorted(expansion.variables, key=expansion.deferred_variables.__contains__), columns)
        term_masks = expansion.expand_node(right_side, is_added=True)
    variables = expansion.variables
    offsets = [i for i, node in enumerate(variables) if i and node.text.startswith("offset(")]
    offset_mask = sum(1 << i for i in offsets)
    # Main effects come first, then pairs, and so on. The response is not a predictor of itself.
    model_masks = sorted((term for term in term_masks if not term & offset_mask and term != 1), key=int.bit_count)
    return Terms(variables, [_list_variable_indices(term) for term in model_masks], offsets, expansion.intercept)


def _list_variable_indices(term: int) -> tuple[int, ...]:
    """Return the indices of the set bits of `term`, in ascending order."""
    indices = []
    while term:
        highest_bit = term.bit_length() - 1
        indices.append(highest_bit)
        term -= 1 << highest_bit
    return tuple(reversed(indices))


def _deduplicate_terms(terms: Iterable[int]) -> list[int]:
    unique_terms: dict[int, None] = {}
    for term in terms:
        unique_terms[term] = None
        if len(unique_terms) > MAX_TERMS:
            raise InputError(f"the formula expands to more than {MAX_TERMS:,} terms")
    return list(unique_terms)


def _cross_terms(left: list[int], right: list[int]) -> list[int]:
    """Return the distinct interactions of each term in `left` with each term in `right`."""
    if len(left) * len(right) > 200 * MAX_TERMS:
        raise InputError(f"the formula crosses {len(left):,} terms with {len(right):,}, which is too many")
    return _deduplicate_terms(a | b for a in left for b in right)


class _TermExpander:
    """Expands a right-hand side. A term is represented as a bitmask with one bit for each variable."""

    def __init__(self, variables: list[Node], columns: Sequence[str]) -> None:
        self.variables = variables
        self.index_by_text = {node.text: index for index, node in enumerate(variables)}
        self.columns = columns
        self.intercept = True
        # Columns that first appear after a `.` that excluded them. R numbers them after all the others.
        self.deferred_variables: list[Node] = []
        self.is_after_dot = False

    def register_variable(self, node: Node) -> int:
        """Return the bitmask of `node`, appending it to `variables` if it is new."""
        index = self.index_by_text.setdefault(node.text, len(self.variables))
        if index == len(self.variables):
            self.variables.append(node)
            if self.is_after_dot and node.type == "name":
                self.deferred_variables.append(node)
        return 1 << index

    def expand_node(self, node: Node, *, is_added: bool) -> list[int]:
        """Return the terms of `node`. `is_added` is false under a minus sign, where 0 and 1 swap their meanings."""
        if node.type == "null":
            return []
        if node.type == "number" and node.value in (0, 1):
            self.intercept = bool(node.value) == is_added
            return []
        if node.type in ("number", "string"):
            raise InputError(f"{node.text} is not a term; for arithmetic use I(), for a column use backticks")
        if node.text == ".":
            response_names = set(self.variables[0].list_names())
            terms = _deduplicate_terms(
                self.register_variable(make_name_node(name)) for name in self.columns if name not in response_names
            )
            self.is_after_dot = True
            return terms
        if node.type == "name" or node.head not in OPERATORS:
            return [self.register_variable(node)]
        if node.is_sum:
            return self.expand_sum(node.list_summands(), is_added=is_added)
        if len(node.arguments) == 1:  # a unary sign, or parentheses
            return self.expand_sum([(node.head, node.arguments[0])], is_added=is_added)
        left = self.expand_node(node.arguments[0], is_added=is_added)
        if node.head == "^":
            return self.expand_power(left, node)
        right = self.expand_node(node.arguments[1], is_added=is_added)
        if node.head == ":" or not left:
            return _cross_terms(left, right)
        if node.head == "*":
            return _deduplicate_terms([*left, *right, *_cross_terms(left, right)])
        if node.head == "/":
            return _deduplicate_terms([*left, *_cross_terms([reduce(or_, left)], right)])
        return _cross_terms(left, [reduce(or_, right, 0)])  # %in%

    def expand_sum(self, summands: list[tuple[str, Node]], *, is_added: bool) -> list[int]:
        """Return the terms of `summands`, where a minus sign removes its terms from the preceding ones."""
        terms: dict[int, None] = {}
        for sign, summand in summands:
            for term in self.expand_node(summand, is_added=is_added != (sign == "-")):
                if sign == "-":
                    terms.pop(term, None)
                else:
                    terms[term] = None
        return _deduplicate_terms(terms)

    def expand_power(self, base: list[int], node: Node) -> list[int]:
        """Return the interactions of the terms `base`, up to the order given by the exponent of `node`."""
        exponent = node.arguments[1]
        if exponent.type != "number" or not 2 <= exponent.value <= 1000:
            raise InputError(f"invalid power in {node.text}; for arithmetic write I({node.text})")
        result = base
        for _ in range(int(exponent.value) - 1):
            previous, result = result, _cross_terms(base, result)
            if result == previous:
                break
        return result
