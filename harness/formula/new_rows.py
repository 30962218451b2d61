"""The model matrix of rows that were not fitted, as R's `predict.lm` builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.common.errors import InputError, suggest_alternatives
from harness.data.limits import check_size
from harness.data.vectors import Factor, Vector
from harness.formula.calls import bind_arguments, list_names_read
from harness.formula.contrasts import as_predictor
from harness.formula.evaluate import Evaluator, drop_single_column_dimension, invoke_function
from harness.formula.frame import ModelFrame, require_row_count
from harness.formula.functions import FUNCTIONS
from harness.formula.functions.specification import Basis
from harness.formula.matrix import TermComponent, assemble_matrix, list_column_names
from harness.formula.response import to_proportion
from harness.formula.syntax import Node


@dataclass(frozen=True, eq=False)
class NewRows:
    """The model matrix, offset and response of new data."""

    matrix: Floats  # (len(rows), p), with the columns of the fitted matrix
    offset: Floats | None
    rows: Integers  # the indices in the new table of the rows that have every predictor and offset
    response: Floats | None  # None if the new table has no response column; NaN where it is missing
    trials: Floats | None = None


def learn_bases(variables: list[Node], evaluate: Evaluator) -> dict[int, Basis]:
    """Return the bases that R stores for prediction, keyed by index in `variables`.

    R stores only the basis of a variable's outermost call, estimated from all rows of the table.
    """
    basis_by_index = {}
    for index, node in enumerate(variables):
        # R recognises `scale` by its deparsed name, so it recomputes base::scale(x) on new data.
        if node.type != "call" or (node.package, node.head) == ("base", "scale"):
            continue
        if learn_basis := FUNCTIONS[node.head].learn:
            basis_by_index[index] = evaluate.call_with_arguments(node, learn_basis)
    return basis_by_index


class NewTable:
    """Evaluates a fitted model's variables on new `columns`, with the bases in `learned`."""

    def __init__(
        self,
        columns: Mapping[str, Vector],
        row_count: int,
        training_columns: Mapping[str, Vector],
        learned: Mapping[int, Basis],
    ) -> None:
        self.columns = columns
        self.row_count = row_count
        self.training_columns = training_columns
        self.learned = learned

    def _list_inputs(self, node: Node, index: int | None) -> list[Node]:
        """Return the expressions to evaluate for `node`: itself, or only the variables of its stored basis."""
        if index is None or index not in self.learned:
            return [node]
        positional, _ = bind_arguments(node)
        return [argument for argument in positional[: self.learned[index].variable_count] if argument]

    def _list_required_columns(self, node: Node, index: int | None) -> list[str]:
        """Return the names in `node` that were training columns, so that a new column cannot shadow `T` or `pi`."""
        names = {name for expression in self._list_inputs(node, index) for name in list_names_read(expression)}
        return sorted(name for name in names if name in self.training_columns)

    def has_required_columns(self, node: Node, index: int | None = None) -> bool:
        """Return True if the table has every column that `node`, the variable at `index`, reads."""
        return all(name in self.columns for name in self._list_required_columns(node, index))

    def evaluate_variable(self, node: Node, index: int | None = None) -> Vector:
        """Return the value of `node` on the new rows. `index` selects the variable's stored basis, if it has one."""
        required_columns = self._list_required_columns(node, index)
        for name in required_columns:
            if name not in self.columns:
                raise InputError(f"the new rows have no column {name!r}{suggest_alternatives(name, self.columns)}")
        evaluate = Evaluator({name: self.columns[name] for name in required_columns})
        values = [evaluate(expression) for expression in self._list_inputs(node, index)]
        if index is None or index not in self.learned:
            return require_row_count(values[0], node, self.row_count)
        return require_row_count(
            drop_single_column_dimension(invoke_function(node, self.learned[index].apply, *values)),
            node,
            self.row_count,
        )


def build_new_rows(frame: ModelFrame, layout: list[list[TermComponent]], table: NewTable) -> NewRows:
    """Return the rows of `table` coded as `frame` and `layout` code the fitted rows.

    The subset, the weights and any variable that the formula only subtracts are ignored.
    """
    terms, nodes = frame.terms, frame.terms.variables
    if not table.row_count:
        raise InputError("there are no new rows")
    predictors = {
        i: _recode_predictor(table.evaluate_variable(nodes[i], i), frame.variables[i], nodes[i])
        for i in terms.predictors
    }
    offset_nodes = [nodes[i] for i in terms.offsets]
    if "offset" in frame.trees:
        offset_nodes.append(frame.trees["offset"])
    offsets = [_to_numeric_column(table.evaluate_variable(node), node) for node in offset_nodes]

    is_complete = np.ones(table.row_count, dtype=bool)
    for x in predictors.values():
        is_complete &= ~x.get_missing_mask()
    for values in offsets:
        is_complete &= ~np.isnan(values)
    rows = np.flatnonzero(is_complete)

    complete_predictors = {i: x.take(rows) for i, x in predictors.items()}
    for i, x in complete_predictors.items():
        if not isinstance(x, Factor):
            _reject_infinite(x.values, nodes[i], rows)
    for node, values in zip(offset_nodes, offsets, strict=True):
        _reject_infinite(values[rows], node, rows)
    response = trials = None
    if table.has_required_columns(nodes[0], 0):
        y = table.evaluate_variable(nodes[0], 0).take(rows)
        fitted = frame.variables[0]
        if frame.family.distribution == "binomial":
            y, trials = to_proportion(y, fitted.levels[0] if isinstance(fitted, Factor) else None)
        response = _to_numeric_column(y, nodes[0])
        _reject_infinite(response, nodes[0], rows)

    check_size(len(rows), len(list_column_names(layout, intercept=terms.intercept)))
    if not len(rows):
        # Use empty vectors of the fitted types.
        complete_predictors = {i: as_predictor(frame.variables[i]).take(rows) for i in terms.predictors}
    new_layout = [[replace(part, vector=complete_predictors[part.index]) for part in parts] for parts in layout]
    matrix = assemble_matrix(new_layout, len(rows), intercept=terms.intercept)
    offset = np.sum(offsets, axis=0)[rows] if offsets else None
    return NewRows(matrix, offset, rows, response, trials)


def _describe_type(x: Vector) -> str:
    """Return the type of `x` for messages. Variables with equal descriptions are interchangeable."""
    if isinstance(x, Factor):
        return "a factor or text"
    if x.values.ndim > 1:
        return f"a matrix of {x.values.shape[1]} columns"
    return {"logical": "logical", "date": "a date", "time": "a time"}.get(x.kind, "a number")


def _recode_predictor(x: Vector, fitted: Vector, node: Node) -> Vector:
    """Return `x`, the new values of `node`, on the levels of `fitted`. A new type or level raises InputError."""
    name = node.text[:80]
    if x.get_missing_mask().all():  # an empty column has no type, and all its rows are dropped
        return x
    if _describe_type(x) != _describe_type(fitted):
        raise InputError(
            f"{name} was {_describe_type(fitted)} in the rows fitted, and is {_describe_type(x)} in the new rows"
        )
    if not isinstance(x, Factor) or not isinstance(fitted, Factor):
        return as_predictor(x)
    recoded = x.with_levels(fitted.levels)
    new_level_rows = np.flatnonzero(recoded.get_missing_mask() & ~x.get_missing_mask())
    if len(new_level_rows):
        level = x.levels[x.codes[new_level_rows[0]]]
        raise InputError(f"{name} has the new level {level!r} in new row {new_level_rows[0] + 1}; no row fitted has it")
    return recoded


def _to_numeric_column(x: Vector, node: Node) -> Floats:
    if x.get_missing_mask().all():  # an empty column has no type
        return np.full(len(x), np.nan)
    if isinstance(x, Factor) or x.values.ndim > 1:
        raise InputError(f"{node.text[:80]} must be a number, and is {_describe_type(x)} in the new rows")
    return x.values


def _reject_infinite(values: Floats, node: Node, rows: Integers) -> None:
    infinite_indices = np.argwhere(np.isinf(values))
    if len(infinite_indices):
        raise InputError(f"{node.text[:80]} is infinite in new row {rows[infinite_indices[0, 0]] + 1}")
