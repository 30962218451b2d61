"""Translate R expressions to pandas code on the table `data`. Each function's specification writes its calls."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from harness.common.errors import InputError, UnsupportedError
from harness.data.vectors import Factor, Numeric
from harness.formula.calls import bind_arguments, list_names_read
from harness.formula.evaluate import Evaluator
from harness.formula.functions import FUNCTIONS
from harness.formula.functions.pandas_code import Argument, format_python_list, format_python_value, to_python_literal
from harness.formula.syntax import Node
from harness.port.loader import ColumnConversion

_MAX_LITERAL_LENGTH = 1_000
# The functions that can return NaN for arguments that are not missing.
_NAN_PRODUCING_FUNCTIONS = {
    "/", "^", "%%", "%/%", "sqrt", "log", "log2", "log10", "log1p", "asin", "acos", "acosh", "atanh", "qnorm", "qlogis",
    "scale",
}  # fmt: skip


class ExpressionTranslator:
    """Translates R expressions on a table of `row_count` rows. `conversions` has the code for each column."""

    def __init__(self, evaluate: Evaluator, conversions: Mapping[str, ColumnConversion], row_count: int) -> None:
        self.evaluate = evaluate
        self.conversions = conversions
        self.row_count = row_count

    def translate_expression(self, node: Node) -> Argument:
        """Return the value of `node`, with its code, which is generated on first use."""
        while node.type == "call" and node.head in ("(", "I", "offset"):
            node = node.arguments[0]
        value = self.evaluate(node)
        column_names = sorted(name for name in list_names_read(node) if name in self.evaluate.columns)
        is_text_column = (
            node.type == "name" and node.head in self.conversions and self.conversions[node.head].kind == "text"
        )
        return Argument(
            value,
            partial(self._translate_variable if column_names else self._translate_constant, node),
            column_names,
            is_column=len(value) == self.row_count,
            is_text=is_text_column or (isinstance(value, Factor) and value.character),
            may_be_nan=any(child.type == "call" and child.head in _NAN_PRODUCING_FUNCTIONS for child in node.walk()),
        )

    def translate_basis(self, node: Node) -> tuple[str, Argument]:
        """Return the code that learns the basis of `node`, a call such as `poly(x, 2)`, and its input variable."""
        variable = bind_arguments(node)[0][0]
        assert variable
        return self._translate_call(node), self.translate_expression(variable)

    def _translate_variable(self, node: Node) -> str:
        """Return the code for `node`, which reads at least one column."""
        value = self.evaluate(node)
        if isinstance(value, Numeric) and value.values.ndim > 1:
            raise _build_translation_error(node, "a matrix can be ported only as a variable of the formula itself")
        if node.type == "name":
            return self.conversions[node.head].code
        if len(value) < self.row_count and value.kind not in ("double", "integer", "date", "time"):
            raise _build_translation_error(node)
        kinds = [self.conversions[name].kind for name in list_names_read(node) if name in self.conversions]
        if node.head == "as.Date" and "times with offsets" in kinds:
            raise _build_translation_error(node, "the day depends on each time's offset from UTC")
        if FUNCTIONS[node.head].learn:
            learning_code, x = self.translate_basis(node)
            return f"pd.Series(np.ravel({learning_code}({x.number})), data.index)"
        return self._translate_call(node)

    def _translate_call(self, node: Node) -> str:
        """Return the code that the specification of the function writes for the call `node`."""
        write_code = FUNCTIONS[node.head].write
        positional, named = bind_arguments(node)
        arguments = [self.translate_expression(argument) if argument else None for argument in positional]
        named_arguments = {
            name: self.translate_expression(argument) if argument else None for name, argument in named.items()
        }
        try:
            code = write_code(self.evaluate(node), *arguments, **named_arguments) if write_code else None
        except InputError as error:
            if isinstance(error, _TranslationError):
                raise
            raise _build_translation_error(node, error.reason) from None
        if code is None:
            raise _build_translation_error(node)
        return code

    def _translate_constant(self, node: Node) -> str:
        """Return the code for `node`, which reads no column."""
        if node.text == "pi":
            return "np.pi"
        # 2 * np.pi reads better than its digits.
        if node.head in ("+", "-", "*", "/", "^") and "pi" in node.list_names():
            return self._translate_call(node)
        value = self.evaluate(node)
        if isinstance(value, Numeric) and value.values.ndim > 1:
            raise _build_translation_error(node, "it is a constant matrix")
        if len(value) == 1:
            return format_python_value(to_python_literal(value)[0])
        code = self.translate_array(node)
        if isinstance(value, Factor):
            code = f"pd.Categorical({code}, {list(value.levels)!r})"
        elif value.kind == "logical":
            code = f"pd.array({code}, dtype='boolean')"
        # This fails on a table with another row count, as R does.
        return f"pd.Series({code}, data.index)" if len(value) == self.row_count else code

    def translate_array(self, node: Node) -> str:
        """Return a list or array expression for the values of the constant `node`."""
        value = self.evaluate(node)
        items = to_python_literal(value)
        if isinstance(value, Numeric) and value.kind != "logical" and len(items) > 3:
            first = value.values[0]
            steps = set(np.diff(value.values).tolist())
            if steps == {0}:
                return f"np.full({len(items)}, {float(first)!r})"
            if first.is_integer() and steps in ({1}, {-1}):
                step = int(steps.pop())
                bounds = f"{float(first)}, {int(first) + step * len(items)}"
                return f"np.arange({bounds})" if step > 0 else f"np.arange({bounds}, -1)"
        if len(items) > _MAX_LITERAL_LENGTH:
            raise _build_translation_error(node, f"it is a constant of more than {_MAX_LITERAL_LENGTH} values")
        if isinstance(value, Factor):
            return format_python_list(items)
        return f"np.array({format_python_list(items)}, dtype=float)"


class _TranslationError(UnsupportedError):
    """An expression has no translation. The message names the innermost call that has none."""


def _build_translation_error(node: Node, reason: str = "") -> _TranslationError:
    message = f"{node.text[:80]} has no translation to pandas"
    if reason:
        message += f": {reason}"
    return _TranslationError(message, hint="compute it as a column first")
