"""Generate the code that builds a script's model frame and model matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import pandas as pd

from harness.cases.case import ALL_FACTORS
from harness.cases.model import Model, PythonDesignPlan
from harness.data.table import flatten_columns
from harness.data.vectors import Factor, NamedContrasts, Numeric
from harness.formula.contrasts import CONTRASTS
from harness.formula.frame import get_frame_name
from harness.formula.functions.pandas_code import Argument
from harness.formula.matrix import TermComponent
from harness.formula.syntax import Node
from harness.port.expressions import ExpressionTranslator
from harness.port.loader import LoaderCode
from harness.port.source import normalize_code
from harness.port.variable_names import NameAllocator

# The name of a contrast function, the index of the base level, or a contrast matrix.
ContrastSpec = str | int | list[list[float]]


@dataclass(frozen=True)
class FrameColumn:
    """A column of the script's model frame."""

    key: str
    code: str
    source_columns: tuple[str, ...]  # the columns of the table that `code` reads
    r_expression: str = ""  # empty for a column of the table

    @property
    def is_untransformed(self) -> bool:
        return self.code == f"data[{self.key!r}]"


@dataclass(frozen=True)
class Predictor:
    """A variable on the right side of the formula."""

    keys: list[str]  # its frame columns: several for a matrix, and the input for a basis
    basis_name: str = ""
    contrasts: ContrastSpec = ""  # empty unless it is a factor
    # R drops a factor's `contrasts` attribute if a level has no row. None if there is no such attribute to apply.
    keeps_contrasts_attribute: bool | None = None

    @property
    def key(self) -> str:
        return self.keys[0]

    @property
    def is_factor(self) -> bool:
        return self.contrasts != ""


class DesignCode:
    """The columns of a script's model frame, and the code that turns them into R's model matrix.

    Both `fit` and `predict` compute `shared_columns`. Only `fit` computes `fit_columns`.
    """

    def __init__(self, model: Model, plan: PythonDesignPlan, loader: LoaderCode) -> None:
        self.model = model
        self.plan = plan
        self.terms = plan.frame.terms
        self.translator = ExpressionTranslator(plan.evaluate, loader.conversions, model.table.row_count)
        self.name_allocator = NameAllocator(list(loader.conversions))
        self.shared_columns: list[FrameColumn] = []
        self.fit_columns: list[FrameColumn] = []
        self.bases: dict[str, FrameColumn] = {}

        nodes = self.terms.variables
        trees = plan.frame.trees
        self.predictors = {index: self._add_predictor(index, nodes[index]) for index in self.terms.predictors}
        offset_nodes = [nodes[index] for index in self.terms.offsets]
        if "offset" in trees:
            offset_nodes.append(trees["offset"])
        self.offset_keys = [self._add_numeric_column(self.shared_columns, node, "offset") for node in offset_nodes]
        self.response_keys = self._add_response(nodes[0])
        self.weights_key = ""
        if "weights" in trees:
            self.weights_key = self._add_numeric_column(self.fit_columns, trees["weights"], "weights")
        for index, node in enumerate(nodes[1:], start=1):
            if index not in self.predictors and index not in self.terms.offsets:
                self._add_subtracted_variable(node)

    def _add_column(self, target: list[FrameColumn], node: Node, x: Argument, code: str, name: str = "") -> str:
        """Return the key of the frame column that `code` computes, appending it to `target` if it is new."""
        code = normalize_code(code)
        for column in (*self.shared_columns, *target):
            if column.code == code:
                return column.key
        if node.type == "name" or code in (f"data[{source!r}]" for source in x.columns):
            key = self.name_allocator.allocate_name(x.columns[0], is_column=True)
            target.append(FrameColumn(key, code, tuple(x.columns)))
        else:
            key = self.name_allocator.allocate_name(name or node.text)
            target.append(FrameColumn(key, code, tuple(x.columns), node.text))
        return key

    def _add_numeric_column(self, target: list[FrameColumn], node: Node, name: str) -> str:
        x = self.translator.translate_expression(node)
        return self._add_column(target, node, x, x.number, name)

    def _add_matrix_columns(self, target: list[FrameColumn], node: Node) -> list[str]:
        """Return a key for each column of the matrix that `node` names, or no keys if it names no matrix."""
        value = self.plan.evaluate(node)
        if node.type != "name" or not isinstance(value, Numeric) or value.values.ndim == 1:
            return []
        return [
            self._add_column(target, node, Argument(column, str, [name]), f"data[{name!r}]")
            for name, column in flatten_columns({node.head: value}).items()
        ]

    def _add_response(self, node: Node) -> list[str]:
        """Return the key of the response `node`, or the keys of its successes and its failures."""
        if node.type == "call" and node.head == "cbind":
            counts = zip(node.arguments, ("successes", "failures"), strict=False)
            return [self._add_numeric_column(self.fit_columns, argument, name) for argument, name in counts]
        if keys := self._add_matrix_columns(self.fit_columns, node):
            return keys
        x = self.translator.translate_expression(node)
        return [self._add_column(self.fit_columns, node, x, x.factor if isinstance(x.value, Factor) else x.number)]

    def _add_subtracted_variable(self, node: Node) -> None:
        """Add a variable that is in no term, such as `g` in `y ~ . - g`. R still drops the rows where it is missing."""
        if self._add_matrix_columns(self.fit_columns, node):
            return
        x = self.translator.translate_expression(node)
        self._add_column(self.fit_columns, node, x, x.text if isinstance(x.value, Factor) else x.code)

    def _add_predictor(self, index: int, node: Node) -> Predictor:
        """Return the predictor for `node`, the formula's variable at `index`, and add its frame columns."""
        if index in self.plan.fitted_bases:
            return self._add_basis(node)
        if keys := self._add_matrix_columns(self.shared_columns, node):
            return Predictor(keys)
        x = self.translator.translate_expression(node)
        if x.value.kind == "logical":
            code = f"{x.code}.astype(pd.CategoricalDtype([False, True]))"
        elif isinstance(x.value, Factor):
            code = x.factor
        else:
            return Predictor([self._add_column(self.shared_columns, node, x, x.code)])

        keys = [self._add_column(self.shared_columns, node, x, code)]
        if requested := self.model.contrasts.get(get_frame_name(node)):
            return Predictor(keys, contrasts=requested)
        fitted = self.plan.frame.variables[index]
        has_attribute = isinstance(x.value, Factor) and bool(x.value.contrasts)
        keeps_attribute = False
        contrasts: ContrastSpec
        if isinstance(fitted, Factor) and fitted.contrasts:
            contrasts = _get_contrasts_attribute(fitted)
            keeps_attribute = True
        elif fitted.kind == "ordered":
            contrasts = "contr.poly"
        else:
            contrasts = self.model.contrasts.get(ALL_FACTORS, "contr.treatment")
        return Predictor(keys, "", contrasts, keeps_attribute if has_attribute else None)

    def _add_basis(self, node: Node) -> Predictor:
        """Return the predictor for `node`, a call such as `poly(x, 2)`, and add its basis and its input column."""
        learning_code, x = self.translator.translate_basis(node)
        if node.keywords[0]:
            key = self._add_column(self.shared_columns, node, x, x.number, "input")
        else:
            key = self._add_column(self.shared_columns, node.arguments[0], x, x.number)
        name = self.name_allocator.allocate_name(f"{node.head}_{key}")
        source_columns = tuple(self.translator.translate_expression(node).columns)
        self.bases[name] = FrameColumn(name, normalize_code(learning_code), source_columns, node.text)
        return Predictor([key], basis_name=name)

    @cached_property
    def formula(self) -> str | None:
        """The right side of a formula for which formulaic gives R's columns in R's order on any levels, or None."""
        from formulaic import model_matrix

        predictors = self.predictors.values()
        if any(len(x.keys) > 1 or not isinstance(x.contrasts, str) for x in predictors):
            return None
        expressions = {index: _format_formula_factor(x) for index, x in self.predictors.items()}
        if len(set(expressions.values())) < len(expressions):
            return None
        formula = self.format_right_side(expressions)
        sample = pd.DataFrame({x.key: pd.Categorical([*"abc"]) if x.is_factor else [1.0, 2, 3] for x in predictors})
        matrix = model_matrix(formula, sample.reindex(range(3)), context=dict.fromkeys(self.bases, abs))
        actual = [
            [[(factor.factor.expr, factor.reduced) for factor in scoped.factors] for scoped in term.scoped_terms]
            for term in matrix.model_spec.structure[self.terms.intercept :]
        ]
        expected = [[[(expressions[part.index], has_contrasts(part)) for part in parts]] for parts in self.plan.layout]
        return formula if actual == expected else None

    def format_right_side(self, expressions: dict[int, str]) -> str:
        """Return the right side of the formula, writing each variable as `expressions` has it by index."""
        terms = [":".join(expressions[part.index] for part in parts) for parts in self.plan.layout]
        if not self.terms.intercept:
            terms.insert(0, "0")
        return " + ".join(terms) or "1"

    def generate_term_code(self) -> Iterator[str]:
        """Yield an expression for the columns of each term, the intercept first."""
        if self.terms.intercept:
            yield "pd.DataFrame({'Intercept': 1.0}, frame.index)"
        for parts in self.plan.layout:
            yield reduce("multiply_columns({}, {})".format, map(self._format_part, parts))

    def _format_part(self, part: TermComponent) -> str:
        """Return an expression for the columns that `part`, one variable of a term, contributes."""
        x = self.predictors[part.index]
        column = f"frame[{x.key!r}]"
        if x.basis_name:
            return f"number_columns({x.basis_name!r}, bases[{x.basis_name!r}]({column}), frame.index)"
        if not part.coding:
            return f"frame[{x.keys!r}]"
        if not has_contrasts(part):
            return f"encode_indicators({column})"
        if isinstance(x.contrasts, list):
            return f"encode_contrasts({column}, {x.contrasts!r})"
        base = {"contr.treatment": 0, "contr.SAS": -1}.get(str(x.contrasts), x.contrasts)
        if isinstance(base, int):
            return f"encode_indicators({column}, base={base})"
        return f"encode_contrasts({column}, {base.replace('.', '_')})"


def has_contrasts(part: TermComponent) -> bool:
    """Return True if `part` is a factor that is coded with fewer columns than it has levels."""
    return part.coding is not None and len(part.coding[1]) < len(part.coding[0])


def _get_contrasts_attribute(factor: Factor) -> ContrastSpec:
    assert factor.contrasts
    if isinstance(factor.contrasts, NamedContrasts):
        return factor.contrasts.name
    if isinstance(factor.contrasts, partial):
        return int(factor.contrasts.keywords["base"]) - 1
    names = [name for name, function in CONTRASTS.items() if function is factor.contrasts]
    return names[0] if names else factor.contrasts(factor.levels)[0].tolist()


def _format_formula_factor(x: Predictor) -> str:
    """Return `x` as it is written in a formulaic formula."""
    if x.basis_name:
        return f"{x.basis_name}({x.key})"
    return x.key if x.contrasts in ("", "contr.treatment") else f"C({x.key}, {x.contrasts})"
