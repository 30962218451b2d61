"""ANOVA tables of types I to III, and tests of nested models.

Each test compares two sets of columns. See Fox (2016), Applied Regression Analysis and Generalized Linear Models,
chapters 8 and 15.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from harness.common.arrays import Floats
from harness.common.linalg import compute_r_factor, drop_aliased_columns
from harness.model.sample import Term
from harness.solver.convention import Convention
from harness.solver.recomputed_fit import RecomputedFit, divide
from harness.solver.regression_data import RegressionData
from harness.solver.scoring import compute_f_tail


def list_adjusting_terms(terms: tuple[Term, ...], anova_type: int, term_order: str = "r") -> list[list[Term]]:
    """Return, for each of `terms`, the terms that are in the model before it is added.

    These are the preceding terms in `term_order` for `anova_type` 1, the terms that do not contain it for type 2, and
    all other terms for type 3.
    """
    if anova_type == 1:
        sequence = list(terms) if term_order == "r" else sort_in_patsy_order(terms)
        return [sequence[: sequence.index(term)] for term in terms]
    if anova_type == 2:
        return [[other for other in terms if not set(term.variables) <= set(other.variables)] for term in terms]
    return [[other for other in terms if other is not term] for term in terms]


def sort_in_patsy_order(terms: tuple[Term, ...]) -> list[Term]:
    """Return `terms` with those of only factors first, and the others grouped by their numeric variables."""
    numeric = [frozenset(term.variables) - set(term.factors) for term in terms]
    group_order = {group: numeric.index(group) if group else -1 for group in numeric}
    return sorted(terms, key=lambda term: group_order[numeric[terms.index(term)]])


def compute_sums_of_squares(
    sample: RegressionData, fitted: Floats, anova_type: int, term_order: str = "r"
) -> tuple[Floats, Floats]:
    """Return the degrees of freedom and the sum of squares of each term; NaN for a fully aliased term.

    `fitted`, of shape (p + 2,), is Q'√W Xβ: the fitted values in the coordinates of `sample.solution.r_factor`.
    """
    x = sample.solution.r_factor
    dfs, sums = np.full((2, len(sample.terms)), np.nan)
    for index, (term, adjusting_terms) in enumerate(
        zip(sample.terms, list_adjusting_terms(sample.terms, anova_type, term_order), strict=True)
    ):
        adjusting_columns = [*range(sample.intercept), *(j for other in adjusting_terms for j in other.columns)]
        columns = [*adjusting_columns, *term.columns]
        kept, rotated = drop_aliased_columns(compute_r_factor([x[:, columns], fitted]), len(columns))
        added_rows = [row for row, j in enumerate(kept) if j >= len(adjusting_columns)]
        if added_rows:
            dfs[index] = len(added_rows)
            sums[index] = np.sum(rotated[added_rows, -1] ** 2)
    return dfs, sums


class AnovaTable(NamedTuple):
    """The columns of an ANOVA table, each with one value per term."""

    df: Floats
    sum_sq: Floats
    f: Floats
    p: Floats


def _compute_anova_table(fit: RecomputedFit, convention: Convention) -> AnovaTable:
    sample = fit.sample
    anova_type = convention.anova_type or sample.post_estimation.anova
    term_order = convention.term_order
    coded_sample = sample
    coefficients = fit.coefficients
    if convention.anova_contrasts:
        coded_sample = sample.post_estimation.recoded[convention.anova_contrasts]
        coefficients = fit.refit(coded_sample)
    if not convention.anova_weighted:
        coded_sample = fit.get_or_compute(("unweighted", coded_sample), lambda: replace(coded_sample, weights=None))
        coefficients = fit.refit(coded_sample)
    fitted = coded_sample.solution.r_factor[:, :-2] @ np.nan_to_num(coefficients)
    dfs, sums = fit.get_or_compute(
        (anova_type, term_order, coded_sample),
        lambda: compute_sums_of_squares(coded_sample, fitted, anova_type, term_order),
    )
    if convention.term_df == "columns":
        dfs = np.array([float(len(term.columns)) for term in sample.terms])
    f = sums / dfs / fit.compute_dispersion(convention)
    return AnovaTable(dfs, sums, f, scipy.special.fdtrc(dfs, fit.compute_df_residual(convention), f))


def make_column_formula(name: str) -> Callable[[RecomputedFit, Convention], Floats]:
    """Return the formula that computes the field `name` of `AnovaTable`."""
    return lambda fit, convention: getattr(_compute_anova_table(fit, convention), name)


def _get_reduced_sample(fit: RecomputedFit) -> RegressionData:
    assert fit.sample.post_estimation.reduced_sample
    return fit.sample.post_estimation.reduced_sample


def compute_nested_df(fit: RecomputedFit, _: Convention) -> float:
    """Return the rank of `fit` minus the rank of the reduced model."""
    return fit.rank - _get_reduced_sample(fit).solution.rank


def compute_nested_deviance(fit: RecomputedFit, _: Convention) -> float:
    """Return the deviance of the reduced model minus the deviance of `fit`."""
    reduced = _get_reduced_sample(fit)
    fitted = fit.get_or_compute("smaller", lambda: reduced.predict(fit.refit(reduced)))
    return reduced.family.compute_deviance(reduced.response, fitted, reduced.weights) - fit.deviance


def compute_nested_f(fit: RecomputedFit, convention: Convention) -> float:
    """Return the F statistic against the reduced model; NaN if the dispersion is fixed, where the test is χ²."""
    if not fit.sample.family.has_dispersion or not compute_nested_df(fit, convention):
        return math.nan
    return divide(
        compute_nested_deviance(fit, convention) / compute_nested_df(fit, convention),
        fit.compute_dispersion(convention),
    )


def compute_nested_p(fit: RecomputedFit, convention: Convention) -> float:
    """Return the p-value of the F test against the reduced model, or of the χ² test if the dispersion is fixed."""
    df = compute_nested_df(fit, convention)
    if fit.sample.family.has_dispersion:
        return compute_f_tail(compute_nested_f(fit, convention), df, fit.compute_df_residual(convention))
    return float(scipy.special.chdtrc(df, max(compute_nested_deviance(fit, convention), 0)))
