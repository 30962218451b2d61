"""Builds a model from a case: its expressions are parsed, validated and evaluated, and its matrix is built lazily."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from harness.cases.case import ALL_FACTORS, Case
from harness.cases.options import parse_family
from harness.common.arrays import Integers
from harness.common.errors import InputError, UnsupportedError
from harness.data.limits import check_level_count
from harness.data.table import Columns, Table, build_table
from harness.data.vectors import Factor, Vector
from harness.formula.bar_operator import reject_mixed_model
from harness.formula.calls import list_names_read
from harness.formula.chosen_contrasts import check_contrast_name, map_contrasts_to_variables
from harness.formula.contrasts import CONTRASTS
from harness.formula.evaluate import Evaluator, drop_single_column_dimension
from harness.formula.frame import ModelFrame, build_model_frame, parse_expressions
from harness.formula.functions.specification import Basis
from harness.formula.matrix import TermComponent, build_model_matrix, build_term_layout, describe_terms
from harness.formula.new_rows import NewRows, NewTable, build_new_rows, learn_bases
from harness.formula.r_parser import parse_r_expression
from harness.formula.syntax import Node
from harness.formula.terms import Terms, expand_formula
from harness.model.sample import Term
from harness.solver.regression_data import PostEstimationOptions, RegressionData


@dataclass(frozen=True, eq=False)
class PythonDesignPlan:
    """A model matrix that r2check builds in Python. R builds the reference matrix independently."""

    frame: ModelFrame
    layout: list[list[TermComponent]]
    evaluate: Evaluator

    @cached_property
    def sample(self) -> RegressionData:
        return build_model_matrix(self.frame, self.layout)

    @property
    def terms(self) -> list[Term]:
        return list(describe_terms(self.frame.terms, self.layout))

    @cached_property
    def fitted_bases(self) -> dict[int, Basis]:
        """The parameters that poly, bs, ns and scale estimated from the data, by variable index."""
        return learn_bases(self.frame.terms.variables, self.evaluate)

    def build_new_rows(self, columns: Mapping[str, Vector], row_count: int) -> NewRows:
        """Return the model matrix for the `row_count` rows of `columns`, as R's `predict.lm` builds it.

        Only the required columns are read.
        """
        return build_new_rows(
            self.frame, self.layout, NewTable(columns, row_count, self.evaluate.columns, self.fitted_bases)
        )


@dataclass(frozen=True)
class RDesignPlan:
    """A model matrix that only R can build, for `reason`. The engines receive R's matrix."""

    reason: str
    is_validated: bool  # True if the code calls only allowed functions; if False, R may call any function


@dataclass(frozen=True, eq=False)
class PostEstimationData:
    """The table data that a case's post-estimation options need, in addition to the formula's columns."""

    test: dict[str, Vector] = field(default_factory=dict)  # the model's columns in the test table
    test_has_response: bool = False
    indices: dict[str, Integers] = field(default_factory=dict)  # each row's fold or cluster, if read from a column
    grouping_columns: tuple[str, ...] = ()  # the names of the fold and cluster columns
    against: "Model | None" = None


@dataclass(frozen=True, eq=False)
class Model:
    """A validated case with its data and the plan for its model matrix."""

    case: Case
    table: Table
    columns: dict[str, Vector]  # the used columns, in the table's order
    plan: PythonDesignPlan | RDesignPlan
    # For R: by the model frame's name for each variable, and under ALL_FACTORS the default.
    contrasts: dict[str, str] = field(default_factory=dict)
    post_estimation: PostEstimationOptions | None = None
    post_estimation_data: PostEstimationData = field(default_factory=PostEstimationData)

    @cached_property
    def sample(self) -> RegressionData:
        """The regression data with the post-estimation options. It requires a PythonDesignPlan."""
        assert isinstance(self.plan, PythonDesignPlan)
        return self.add_post_estimation(self.plan.sample)

    def add_post_estimation(self, sample: RegressionData) -> RegressionData:
        """Return `sample` with this model's post-estimation options."""
        return sample if self.post_estimation is None else replace(sample, post_estimation=self.post_estimation)

    def with_changes(self, vectors: Mapping[str, Vector], **changes: Any) -> "Model":
        """Return the model rebuilt on the columns `vectors`, with `changes` applied to the fields of its case."""
        columns = Columns(build_table(self.table.label, vectors), {}, (), CONTRASTS)
        # The resolved contrasts omit entries for unused columns, which `vectors` does not have.
        case = replace(self.case, **{"contrasts": self.contrasts, **changes})
        allow_r_code = isinstance(self.plan, RDesignPlan) and not self.plan.is_validated
        return prepare_model(case, columns, Evaluator(columns), allow_r_code=allow_r_code)


def prepare_model(case: Case, columns: Columns, evaluate: Evaluator, *, allow_r_code: bool = False) -> Model:
    """Return the model for `case` on `columns`. With `allow_r_code`, R evaluates code that Python does not support."""
    for name in case.contrasts.values():
        check_contrast_name(name)
    parse_family(case.family)
    try:
        frame, used_columns = _build_frame_and_columns(case, columns, evaluate)
    except UnsupportedError as error:
        return _build_model_for_r(case, columns, evaluate, error, allow_r_code=allow_r_code)
    contrasts = _resolve_contrasts(case, frame.terms, evaluate)
    plan: PythonDesignPlan | RDesignPlan
    try:
        plan = PythonDesignPlan(
            frame, build_term_layout(frame, contrasts, contrasts.get(ALL_FACTORS, "contr.treatment")), evaluate
        )
    except UnsupportedError as error:
        # All expressions have been validated and evaluated, so R can safely build the matrix.
        plan = RDesignPlan(str(error), is_validated=True)
    return Model(case, columns.table, used_columns, plan, contrasts)


def build_case_frame(case: Case, columns: Columns, evaluate: Evaluator) -> ModelFrame:
    """Return the model frame of `case` on `columns`."""
    return _build_frame_and_columns(case, columns, evaluate)[0]


def _build_frame_and_columns(case: Case, columns: Columns, evaluate: Evaluator) -> tuple[ModelFrame, dict[str, Vector]]:
    """Return the model frame of `case`, and the columns that it uses."""
    trees = parse_expressions(case.r_expressions)
    if "|" in case.formula:
        reject_mixed_model(trees["formula"], evaluate)
    terms = expand_formula(trees["formula"], list(columns))
    # The level limit applies only to predictors, not to text that the formula only subtracts or compares.
    for i in terms.predictors:
        _check_variable_levels(terms.variables[i], columns)
    used_columns = _read_used_columns(terms, _list_argument_trees(trees), columns)

    def evaluate_variable(node: Node) -> Vector:
        return (
            drop_single_column_dimension(used_columns[node.head])
            if node.type == "name" and node.head in used_columns
            else evaluate(node)
        )

    return build_model_frame(
        trees, terms, evaluate_variable, columns.table.row_count, parse_family(case.family)
    ), used_columns


def _build_model_for_r(
    case: Case, columns: Columns, evaluate: Evaluator, cause: UnsupportedError, *, allow_r_code: bool
) -> Model:
    """Return a model whose matrix R builds because of `cause`, or raise UnsupportedError without `allow_r_code`.

    Invalid R syntax and mixed-model formulas are rejected in either case.
    """
    trees = {}
    for role, text in case.r_expressions.items():
        try:
            trees[role] = parse_r_expression(text)
        except InputError as error:
            raise error.with_context(role) from None
    reject_mixed_model(trees["formula"], evaluate)
    terms = expand_formula(trees["formula"], list(columns))
    if allow_r_code:
        used_columns = _read_used_columns(terms, _list_argument_trees(trees), columns)
        return Model(
            case,
            columns.table,
            used_columns,
            RDesignPlan(str(cause), is_validated=False),
            _resolve_contrasts(case, terms, evaluate),
        )
    raise UnsupportedError(
        str(cause), hint="if this is valid R that you trust, --allow-r-code passes it to R"
    ) from None


def _list_argument_trees(trees: Mapping[str, Node]) -> list[Node]:
    """Return the weights, subset and offset expressions in `trees`."""
    return [tree for role, tree in trees.items() if role != "formula"]


def _check_variable_levels(variable: Node, columns: Columns) -> None:
    """Raise InputError if `variable` is a column, or `factor()` of one, with too many levels."""
    if variable.head in ("factor", "as.factor") and variable.arguments:
        variable = variable.arguments[0]
    if variable.type == "name" and variable.head in columns:
        x = columns.table.get_stored_column(variable.head, factor=variable.head in columns.factors)
        check_level_count(len(x.levels) if isinstance(x, Factor) else 0, variable.text)


def _collect_names(expressions: Iterable[Node]) -> set[str]:
    return {name for expression in expressions for name in list_names_read(expression)}


def _read_used_columns(terms: Terms, argument_trees: list[Node], columns: Columns) -> dict[str, Vector]:
    """Return the columns that `terms` and `argument_trees` refer to. No other column is read.

    For the `id` in `y ~ . - id`, R uses only which rows are missing, so it is read as a factor if its type cannot be
    inferred.
    """
    model_indices = {0, *terms.predictors, *terms.offsets}
    evaluated_nodes = [node for i, node in enumerate(terms.variables) if i in model_indices or node.type != "name"]
    evaluated_names = _collect_names([*evaluated_nodes, *argument_trees])
    referenced_names = _collect_names(terms.variables) | evaluated_names
    used_columns = {}
    for name in filter(referenced_names.__contains__, columns):
        try:
            used_columns[name] = columns[name]
        except InputError:
            if name in evaluated_names:
                raise
            used_columns[name] = columns.table.get_column(name, factor=True)
    return used_columns


def _resolve_contrasts(case: Case, terms: Terms, evaluate: Evaluator) -> dict[str, str]:
    """Return the contrast names of `case` by model-frame variable, with the default under ALL_FACTORS."""
    by_column = {key: name for key, name in case.contrasts.items() if key != ALL_FACTORS}
    default = {key: name for key, name in case.contrasts.items() if key == ALL_FACTORS}
    return default | map_contrasts_to_variables(by_column, [terms.variables[i] for i in terms.predictors], evaluate)
