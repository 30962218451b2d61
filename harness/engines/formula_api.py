"""The engines that pass the formula unchanged to statsmodels, with patsy or formulaic as its parser."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import statsmodels.formula
from statsmodels.regression.linear_model import OLS, WLS

from harness.adapters.statsmodels import extract_statistics
from harness.cases.model import Model, PythonDesignPlan, RDesignPlan
from harness.common.errors import InputError
from harness.data.table import to_pandas
from harness.data.vectors import Factor
from harness.formula.frame import ModelFrame
from harness.formula.functions.coerce import to_numbers
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData

_QUOTED = re.compile(r"""([`"'])((?:(?!\1)[^\\]|\\.)*)\1""", re.S)


@contextmanager
def use_formula_parser(parser: str) -> Iterator[None]:
    """Make statsmodels parse formulas with `parser`, which is patsy or formulaic, inside the context."""
    options = statsmodels.formula.options
    previous_parser = options.formula_engine
    options.formula_engine = parser
    try:
        yield
    finally:
        options.formula_engine = previous_parser


def fit(sample: RegressionData, model: Model, parser: str) -> LinearRecord:
    """Return the record of the formula of `model` as `parser` reads it. Its sample is the parser's, not `sample`."""
    plan = _get_safe_plan(model)
    frame = plan.frame
    columns = {name: x.take(frame.subset_rows) for name, x in model.columns.items()}
    data = to_pandas({name: x.drop_unused_levels() if isinstance(x, Factor) else x for name, x in columns.items()})
    for name in data.select_dtypes("boolean"):  # as read_csv would give a logical column with missing values
        data[name] = data[name].to_numpy(object, na_value=np.nan)
    model_arguments = {
        role: to_numbers(plan.evaluate(frame.trees[role]))[frame.subset_rows]
        for role in ("weights", "offset")
        if role in frame.trees
    }
    is_weighted = "weights" in model_arguments
    model_class = WLS if is_weighted else OLS
    with use_formula_parser(parser):
        statsmodels_model = model_class.from_formula(model.case.formula, data, eval_env={}, **model_arguments)
    parsed_sample = _extract_sample(statsmodels_model, frame, is_weighted=is_weighted)
    return LinearRecord(parsed_sample, extract_statistics(statsmodels_model.fit()))


def _get_safe_plan(model: Model) -> PythonDesignPlan:
    """Return the plan of `model`, or raise InputError if its formula is unsafe as Python, which both parsers run."""
    if isinstance(model.plan, RDesignPlan):
        raise InputError(f"not run: {model.plan.reason}")
    formula = model.case.formula
    calls = [node for node in model.plan.frame.trees["formula"].walk() if node.type == "call"]
    if any(re.search(r"""[][(){}`"'\\#\n\r]""", quoted[2]) for quoted in _QUOTED.finditer(formula)):
        raise InputError("not run: Python could read the brackets or quotes inside a name or string as code")
    constant_powers = (node for node in calls if "**" in formula and node.head == "^" and not node.list_names())
    if any(node.head == "range" for node in calls) or not all(
        np.isfinite(to_numbers(model.plan.evaluate(node))).all() for node in constant_powers
    ):
        raise InputError("not run: as Python, range() or this power might never finish")
    return model.plan


def _extract_sample(statsmodels_model: Any, frame: ModelFrame, *, is_weighted: bool) -> RegressionData:
    rows = frame.subset_rows[np.asarray(statsmodels_model.data.row_labels)]
    names = list(statsmodels_model.exog_names)
    matrix = np.asarray(statsmodels_model.exog, dtype=float)
    response = np.asarray(statsmodels_model.endog, dtype=float)
    weights = np.asarray(statsmodels_model.weights, dtype=float) if is_weighted else None
    return RegressionData(names, matrix, response, weights, None, rows, names[:1] == ["Intercept"], "as-typed")
