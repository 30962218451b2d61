"""The statsmodels engine's `anova_lm`, which needs a fit from a formula. patsy is given R's variables and contrasts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.contrasts import ContrastMatrix
from statsmodels.regression.linear_model import OLS, WLS, RegressionResults
from statsmodels.stats.anova import anova_lm

from harness.cases.model import Model, PythonDesignPlan
from harness.common.arrays import Floats
from harness.data.vectors import Numeric
from harness.engines.formula_api import use_formula_parser
from harness.engines.user_statistics import read_anova
from harness.formula.matrix import TermComponent
from harness.model.statistics import Statistics
from harness.solver.regression_data import RegressionData


@dataclass
class _FactorCoding:
    """One factor's contrasts, in the form that patsy takes."""

    contrasts: Floats

    def code_with_intercept(self, levels: list[Any]) -> Any:
        return ContrastMatrix(np.eye(len(levels)), [f"[{j}]" for j in range(len(levels))])

    def code_without_intercept(self, _: list[Any]) -> Any:
        return ContrastMatrix(self.contrasts, [f"[{j}]" for j in range(self.contrasts.shape[1])])


def compute_anova(sample: RegressionData, model: Model, matrix_result: Any) -> Statistics:
    """Return the ANOVA table of `model`, or no statistics if patsy cannot reproduce the design of `sample`.

    `matrix_result` is statsmodels' fit to the matrix of `sample`. It is reused if patsy builds the same columns.
    """
    if not isinstance(model.plan, PythonDesignPlan):
        return {}
    layout = model.plan.layout
    data = _build_variables(layout)
    terms = [":".join(f"v{part.index}" for part in parts) for parts in layout]
    formula = f"{int(sample.intercept)} + {' + '.join(terms)}"
    with use_formula_parser("patsy"):
        design = patsy.incr_dbuilder(formula, lambda: iter([data]), patsy.EvalEnvironment([]))
        order = _find_column_indices(design, sample, dict(zip(terms, layout, strict=True)))
        if order and matrix_result.model.rank == len(order):
            formula_model = _build_model(sample, sample.matrix[:, order], design)
            formula_model.rank = matrix_result.model.rank
            result = RegressionResults(
                formula_model, matrix_result.params[order], matrix_result.normalized_cov_params[np.ix_(order, order)]
            )
        else:
            formula_model = _build_model(sample, np.asarray(patsy.dmatrix(design, data)), design)
            result = formula_model.fit()
        # If R's matrix has aliased columns, patsy's may have fewer columns for the same model.
        extra_column_count = len(design.column_names) - len(sample.names)
        if extra_column_count > 0 or (extra_column_count and formula_model.rank != sample.solution.rank):
            warnings.warn("patsy codes this formula as another model than R's, so there is no ANOVA", stacklevel=1)
            return {}
        return read_anova(anova_lm(result, typ=sample.post_estimation.anova), terms)


def _build_variables(layout: list[list[TermComponent]]) -> dict[str, Any]:
    """Return the variables of `layout` as patsy's data, named v0, v1, …, with R's contrasts on each factor."""
    data: dict[str, Any] = {}
    for part in (part for parts in layout for part in parts):
        name = f"v{part.index}"
        x = part.vector
        if isinstance(x, Numeric):
            data[name] = x.values
        elif part.coding and (not (is_full := part.coding[0].shape[1] == len(x.levels)) or name not in data):
            # patsy reads this attribute. Inside C(), it would look up each row's level in a loop.
            data[name] = pd.Categorical.from_codes(x.codes, pd.RangeIndex(len(x.levels)))
            data[name].contrast = _FactorCoding(part.coding[0][:, is_full:])
    return data


def _find_column_indices(
    design: Any, sample: RegressionData, parts_by_name: dict[str, list[TermComponent]]
) -> list[int]:
    """Return the index in `sample` of each column of `design`, or [] if patsy codes some term differently."""
    column_indices = [0] if sample.intercept else []
    terms_by_name = dict(zip(parts_by_name, sample.terms, strict=True))
    for term, subterms in list(design.term_codings.items())[sample.intercept :]:
        patsy_codings = [
            coding.matrix.tolist() for subterm in subterms for coding in subterm.contrast_matrices.values()
        ]
        if len(subterms) != 1 or patsy_codings != [
            part.coding[0].tolist() for part in parts_by_name[term.name()] if part.coding
        ]:
            return []
        column_indices += terms_by_name[term.name()].columns
    return column_indices


def _build_model(sample: RegressionData, matrix: Floats, design: Any) -> Any:
    """Return an unfitted model of `matrix` that carries `design`, as if it had been built from a formula."""
    y = sample.response_less_offset
    formula_model = OLS(y, matrix) if sample.weights is None else WLS(y, matrix, weights=sample.weights)
    formula_model.data.model_spec, formula_model.data.xnames = design, design.column_names
    return formula_model
