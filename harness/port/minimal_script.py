"""Generate a script with no runtime functions, for an `lm` of numeric columns and factors of them.

It rejects the tables on which statsmodels alone would not give R's fit. A full script fits those too.
"""

from collections.abc import Iterator

import numpy as np

from harness.port.assembly import assemble_script
from harness.port.design import DesignCode, Predictor, has_contrasts
from harness.port.script import ScriptGenerator
from harness.port.solver_code import format_r2_output
from harness.port.source import format_block, format_guard
from harness.port.variable_names import is_safe_name

# The script rejects a condition number of 1e6, below R's aliasing at 1e7. This limit leaves a margin for other data.
_MAX_CONDITION_NUMBER = 1e4


def generate_minimal_script(generator: ScriptGenerator) -> str | None:
    """Return the source of a minimal script for the model of `generator`, or None if it needs a full script."""
    if not _is_simple_model(generator):
        return None
    design = generator.design
    sample = generator.plan.sample
    column_names = {index: _get_numeric_column_name(x, design) for index, x in design.predictors.items()}
    factor_names = [column_names[index] for index, x in design.predictors.items() if x.is_factor]
    if not all(column_names.values()) or len(set(factor_names)) < len(factor_names):
        return None
    if not np.linalg.cond(sample.matrix.T @ sample.matrix) < _MAX_CONDITION_NUMBER**2:
        return None

    expressions = {i: f"C({name})" if design.predictors[i].is_factor else name for i, name in column_names.items()}
    formula = f"{design.response_keys[0]} ~ {design.format_right_side(expressions)}"
    predictor_names = list(dict.fromkeys(column_names.values()))
    used_names = list(dict.fromkeys([*design.response_keys, *predictor_names]))
    functions = [
        generator.loader.source,
        format_block("def fit(data):", _generate_fit(formula, used_names, factor_names, sample.intercept)),
        format_block("def predict(result, new):", _generate_predict(predictor_names, factor_names)),
    ]
    main_body = [
        "print((result := fit(load())).summary2().tables[1].to_string())",
        *format_r2_output("result.rsquared", "1 - result.ssr / result.centered_tss"),
    ]
    return assemble_script("\n\n".join(functions), format_block("if __name__ == '__main__':", main_body))


def _is_simple_model(generator: ScriptGenerator) -> bool:
    """Return True if the case is only a formula, with a column as its response and contrasts for every factor."""
    case = generator.model.case
    design = generator.design
    if len(case.r_expressions) > 1 or case.family or case.vcov or case.anova or generator.has_dot:
        return False
    if not design.predictors or len(design.terms.variables) > 1 + len(design.predictors):
        return False
    if any(part.coding and not has_contrasts(part) for parts in generator.plan.layout for part in parts):
        return False
    return len(design.fit_columns) == 1 and design.fit_columns[0].is_untransformed and bool(design.formula)


def _get_numeric_column_name(predictor: Predictor, design: DesignCode) -> str:
    """Return the numeric column that `predictor` is, or is a treatment-coded factor of. Otherwise return ""."""
    column = next(column for column in design.shared_columns if column.key == predictor.key)
    if predictor.basis_name or len(column.source_columns) != 1 or not is_safe_name(name := column.source_columns[0]):
        return ""
    inputs = (f"data[{name!r}]", f"data[{name!r}].astype(float)")
    is_factor = column.code in [f"number_factor({x}{option})" for x in inputs for option in ("", ", integer=True")]
    has_default_contrasts = predictor.contrasts == "contr.treatment" and predictor.keeps_contrasts_attribute is None
    return name if column.is_untransformed or (is_factor and has_default_contrasts) else ""


def _generate_fit(formula: str, column_names: list[str], factor_names: list[str], has_intercept: bool) -> Iterator[str]:
    yield f"y, X = model_matrix({formula!r}, data[{column_names!r}].astype(float))"
    conditions = [f"X.filter(like={f'C({name})'!r}).empty" for name in factor_names]
    conditions.append("not np.linalg.cond(X.T @ X) < 1e12")
    message = "a column is (nearly) aliased"
    if factor_names:
        message = f"a factor has one level, or {message}"
    yield from format_guard(" or ".join(conditions), message)
    yield f"return sm.OLS(np.asarray_chkfinite(y), X{'' if has_intercept else ', hasconst=False'}).fit()"


def _generate_predict(predictor_names: list[str], factor_names: list[str]) -> Iterator[str]:
    yield "spec = result.model.data.orig_exog.model_spec"
    for name in factor_names:
        new_levels = f"set(new[{name!r}].dropna()) - set(spec.factor_contrasts[{f'C({name})'!r}].levels)"
        yield from format_guard(new_levels, f"{name} has a level that was not fitted")
    yield f"X = spec.get_model_matrix(new[{predictor_names!r}].astype(float))"
    yield "return result.predict(X).reindex(new.index)"
