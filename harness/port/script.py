"""Generate a full script: `load`, `fit`, `predict`, the functions that they share, and a main block."""

from collections.abc import Iterable, Iterator

from harness.cases.model import Model, PythonDesignPlan
from harness.cases.options import parse_vcov
from harness.common.text import escape_control_characters
from harness.model.sample import INTERCEPT
from harness.port.assembly import assemble_script
from harness.port.design import DesignCode, FrameColumn
from harness.port.loader import LoaderCode
from harness.port.solver_code import GlmCode, LeastSquaresCode
from harness.port.source import LINE_LENGTH, format_block, format_comment, format_guard, normalize_code

_ANOVA_DOCSTRINGS = {
    1: "Return R's anova(): each term is added to those before it.",
    2: "Return type II ANOVA: each term is added to those that do not contain it.",
    3: "Return type III ANOVA: each term is added to all the others.",
}


class ScriptGenerator:
    """Generates the script for `model`. Each `_generate_` method yields lines of a function's body."""

    def __init__(self, model: Model, plan: PythonDesignPlan) -> None:
        self.model = model
        self.plan = plan
        self.has_dot = "." in plan.frame.trees["formula"].list_names()
        self.cluster_column = parse_vcov(model.case.vcov)[1] if model.case.vcov else ""
        self.loader = LoaderCode(model, needs_all_columns=self.has_dot, cluster_column=self.cluster_column)
        self.design = DesignCode(model, plan, self.loader)
        self.cluster_key = self.design.name_allocator.allocate_name("cluster") if self.cluster_column else ""
        solver_class = GlmCode if plan.frame.family.is_glm else LeastSquaresCode
        self.solver = solver_class(self.design, self.cluster_key)
        # The parameters of the script's `design`. `fit` stores each on its result.
        self.design_parameters = ["frame", "bases"] if self.design.bases else ["frame"]

    def generate_source(self) -> str:
        """Return the unformatted source of the script, without its header comment."""
        functions = [
            self.loader.source,
            format_block("def predictors(data):", self._generate_predictors()),
            *self._format_design_functions(),
            format_block("def fit(data):", self._generate_fit()),
            format_block("def predict(result, new):", self._generate_predict()),
        ]
        if self.model.case.anova:
            functions.append(format_block("def anova(result):", self._generate_anova(self.model.case.anova)))
        main_block = format_block("if __name__ == '__main__':", self._generate_main())
        return assemble_script("\n\n".join(functions), main_block)

    def _format_selection(self, column_names: Iterable[str]) -> str:
        """Return an expression for the columns `column_names` of `data`, with the numeric ones as floats."""
        unique_names = dict.fromkeys(column_names)
        kinds = {name: conversion.kind for name, conversion in self.loader.conversions.items()}
        numeric_names = [name for name in unique_names if kinds.get(name) == "number"]
        other_names = [name for name in unique_names if name not in numeric_names]
        arguments = ["data"]
        if numeric_names:
            arguments.append(f"numbers={numeric_names!r}")
        if other_names:
            arguments.append(f"others={other_names!r}")
        return f"select_columns({', '.join(arguments)})"

    def _generate_predictors(self) -> Iterator[str]:
        columns = self.design.shared_columns
        yield '"""Return the variables on the right of the formula, for every row of `data`."""'
        selection = self._format_selection(name for column in columns for name in column.source_columns)
        if all(column.is_untransformed for column in columns):
            yield f"return {selection}"
            return
        yield f"data = {selection}"
        if untransformed_keys := [column.key for column in columns if column.is_untransformed]:
            yield f"frame = data[{untransformed_keys!r}].copy()"
        else:
            yield "frame = pd.DataFrame(index=data.index)"
        yield from _generate_assignments(column for column in columns if not column.is_untransformed)
        yield "return frame"

    def _format_design_functions(self) -> list[str]:
        """Return the source of `design`, preceded by that of `terms` if no formula gives R's columns."""
        parameters = ", ".join(self.design_parameters)
        functions = []
        if formula := self.design.formula:
            context = ", context=bases" if self.design.bases else ""
            matrix = f"model_matrix({formula!r}, frame{context}, na_action='ignore')"
        else:
            body = [
                '"""Return the columns of each term. A Python formula would code them differently."""',
                f"return [{', '.join(self.design.generate_term_code())},]",
            ]
            functions.append(format_block(f"def terms({parameters}):", body))
            matrix = f"pd.concat(terms({parameters}), axis=1)"
        body = ['"""Return R\'s model matrix for `frame`."""', f"return {matrix}"]
        return [*functions, format_block(f"def design({parameters}):", body)]

    def _generate_fit(self) -> Iterator[str]:
        design = self.design
        yield '"""Return R\'s fit of `data` as a statsmodels result, or raise ValueError."""'
        if self.has_dot:
            # A file's first column can hold the row names, under a name that pandas invents.
            known_names = [name for name in self.loader.data if isinstance(name, str)]
            yield f"known = {known_names!r}"
            yield from format_guard(
                "not data.columns.isin(known).all()", "the . in R's formula would include a new column"
            )
        names = [name for column in (*design.fit_columns, *design.bases.values()) for name in column.source_columns]
        if subset := self.plan.frame.trees.get("subset"):
            names += design.translator.translate_expression(subset).columns
        if self.cluster_column:
            names.append(self.cluster_column)
        yield "frame = predictors(data)"
        yield f"data = {self._format_selection(names)}"
        yield from _generate_assignments(design.fit_columns)
        if self.cluster_key:
            yield f"frame[{self.cluster_key!r}] = pd.factorize(data[{self.cluster_column!r}])[0]"
        if design.bases:
            yield from format_comment("R learns a basis from all the rows, before it drops any.")
            yield "bases = {"
            for basis in design.bases.values():
                yield from (f"    {line}" for line in _add_r_comment(f"{basis.key!r}: {basis.code},", basis))
            yield "}"
        yield from self._generate_subset()
        yield from self._generate_contrast_guards()
        yield "frame = drop_incomplete_rows(frame)"
        yield from self.solver.generate_row_checks()
        yield from self.solver.generate_fit(f"design({', '.join(self.design_parameters)})")
        for name in self.design_parameters:
            yield f"result.{name} = {name}"
        yield "return result"

    def _generate_subset(self) -> Iterator[str]:
        if not (node := self.plan.frame.trees.get("subset")):
            return
        x = self.design.translator.translate_expression(node)
        code = self.design.translator.translate_array(node) if x.is_constant and len(x.value) > 1 else x.code
        if x.value.kind != "logical":
            selection = f"select_rows(frame, {code})"
        elif x.is_constant:
            selection = f"frame[np.resize({code}, len(frame)) == 1]"
        else:
            selection = f"frame[{code}]"
        yield from _add_comment(normalize_code(f"frame = {selection}"), f"R's subset = {node.text}")

    def _generate_contrast_guards(self) -> Iterator[str]:
        """Yield guards that reject a table on which R would code a factor with other contrasts."""
        for x in self.design.predictors.values():
            if x.keeps_contrasts_attribute is None:
                continue
            yield from format_comment("R drops a factor's contrasts attribute when one of its levels has no row.")
            has_all_levels = f"frame.dropna()[{x.key!r}].value_counts().all()"
            if x.keeps_contrasts_attribute:
                yield from format_guard(f"not {has_all_levels}", f"{x.key} has a level with no row")
            else:
                yield from format_guard(has_all_levels, f"{x.key} now has all its levels, and so other contrasts")

    def _format_design_arguments(self, frame_code: str) -> str:
        """Return the arguments of `design` after the fit: `frame_code`, and any bases that were learned."""
        return f"{frame_code}, result.bases" if self.design.bases else frame_code

    def _generate_predict(self) -> Iterator[str]:
        yield '"""Return R\'s predictions for `new`, with NaN where a predictor is missing."""'
        if any(x.is_factor for x in self.design.predictors.values()):
            yield "frame = apply_fitted_levels(predictors(new), result.frame)"
        else:
            yield "frame = predictors(new)"
        yield f"X = design({self._format_design_arguments('frame')})[result.params.index]"
        yield normalize_code(f"predicted = {self.solver.format_prediction()}")
        yield "return predicted.where(frame.notna().all(axis=1))"

    def _generate_anova(self, anova_type: int) -> Iterator[str]:
        yield f'"""{_ANOVA_DOCSTRINGS[anova_type]}"""'
        variables: dict[str, list[str]] = {INTERCEPT: []} if self.design.terms.intercept else {}
        variables |= {term.label: list(term.variables) for term in self.plan.terms}
        yield f"variables = {variables!r}"
        arguments = self._format_design_arguments("result.frame")
        if self.design.formula:
            yield f"X = design({arguments})"
            yield "blocks = [X[term.columns] for term in X.model_spec.structure]"
        else:
            yield f"blocks = terms({arguments})"
        yield f"return compute_anova(result, variables, blocks, anova_type={anova_type})"

    def _generate_main(self) -> Iterator[str]:
        yield "result = fit(load())"
        yield "table = {'estimate': result.params, 'std. error': result.bse}"
        yield "table |= {'t' if result.use_t else 'z': result.tvalues, 'p': result.pvalues}"
        yield "print(pd.DataFrame(table).to_string())"
        if self.model.case.anova:
            yield "print(anova(result).to_string())"
        yield from self.solver.generate_r2_output()


def _generate_assignments(columns: Iterable[FrameColumn]) -> Iterator[str]:
    for column in columns:
        yield from _add_r_comment(f"frame[{column.key!r}] = {column.code}", column)


def _add_r_comment(line: str, column: FrameColumn) -> list[str]:
    """Return `line` with a comment that gives the R expression of `column`, if it has one."""
    return _add_comment(line, f"R's {column.r_expression}") if column.r_expression else [line]


def _add_comment(line: str, text: str) -> list[str]:
    """Return `line` with the comment `text`: at its end if that fits, and otherwise above it."""
    width = LINE_LENGTH - 8
    inline = f"{line}  # {escape_control_characters(text)}"
    return [inline] if len(inline) <= width else [*format_comment(text, width), line]
