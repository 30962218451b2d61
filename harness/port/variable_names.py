"""Names for the variables of a generated script's model frame."""

import keyword
import re
import unicodedata
from dataclasses import dataclass, field

# These have another meaning in a formulaic formula, or to DataFrame.assign.
_RESERVED_NAMES = {"C", "contr", "Intercept", "self", "__debug__", *keyword.kwlist}
_OPERATOR_NAMES = {
    "I(": "", "==": "is", "!=": "is_not", "<": "below", "<=": "at_most", ">": "above", ">=": "at_least",
    "^": "to_the", "/": "over", "*": "times", "&": "and", "|": "or",
}  # fmt: skip
_MAX_DERIVED_NAME_LENGTH = 40


@dataclass
class NameAllocator:
    """Allocates unique identifiers that need no quoting in a formula."""

    column_names: list[str]
    allocated: set[str] = field(default_factory=set)

    def allocate_name(self, text: str, *, is_column: bool = False) -> str:
        """Return a new name derived from `text`. It can equal a column's name only if `text` is that column."""
        name = text if is_column and is_safe_name(text) else _derive_identifier(text)
        while name in self.allocated or not is_safe_name(name) or (name in self.column_names and not is_column):
            name += "_"
            is_column = False
        self.allocated.add(name)
        return name


def is_safe_name(name: str) -> bool:
    """Return True if a formula reads `name`, unquoted, as the variable of that name."""
    is_identifier = name.isidentifier() and bool(re.fullmatch(r"\w+", name))
    return is_identifier and name not in _RESERVED_NAMES and unicodedata.is_normalized("NFKC", name)


def _derive_identifier(expression: str) -> str:
    """Return an identifier that describes the R code `expression`, such as `x_above_5` for `I(x > 5)`."""
    name = re.sub(r"\bI\(|[<>=!]=|[<>^/*&|]", lambda match: f" {_OPERATOR_NAMES[match[0]]} ", expression)
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name))[:_MAX_DERIVED_NAME_LENGTH].strip("_")
    return name if name.isidentifier() else "v" + re.sub(r"[^A-Za-z0-9_]", "", name)
