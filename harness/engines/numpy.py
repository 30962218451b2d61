"""r2check's built-in engine, with R's aliasing rule and the R² of the predictions.

It shares its QR decomposition with the diagnosis, but none of the formulas that its statistics are checked against.
"""

import math

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from harness.common.arrays import NA, Floats
from harness.common.linalg import compute_column_norms, compute_total_sum_of_squares
from harness.model.statistics import Statistics
from harness.solver import likelihood
from harness.solver.anova import list_adjusting_terms
from harness.solver.convention import Convention
from harness.solver.covariance import compute_influence, compute_sandwich_factor
from harness.solver.least_squares import solve_least_squares
from harness.solver.linear_record import LinearRecord
from harness.solver.out_of_sample import cross_validate
from harness.solver.regression_data import RegressionData
from harness.solver.scoring import compute_f_test_from_sums


def fit(sample: RegressionData) -> LinearRecord:
    """Return the record of the built-in solver on `sample`, with the post-estimation results that it requests."""
    solution = sample.solution
    family = sample.family
    post_estimation = sample.post_estimation
    fitted = sample.predict(solution.coefficients)
    df = sample.n - solution.rank
    deviance = family.compute_deviance(sample.response, fitted, sample.weights)
    # The working residuals and weights. For least squares they are the ordinary ones.
    residuals = (sample.response - fitted) / (
        1 if family.is_linear else family.compute_mean_derivative(family.apply_link(fitted))
    )
    scores = residuals if solution.weights is None else residuals * solution.weights
    dispersion = 1.0
    if family.has_dispersion:
        dispersion = float(scores @ residuals) / df if df else math.nan

    statistics: Statistics = {
        "fitted": fitted,
        "n": sample.n,
        "rank": solution.rank,
        "df_residual": df,
        "deviance": deviance,
    }
    if sample.tss:
        statistics["r2"] = 1 - deviance / sample.tss
    if family.is_glm:
        statistics |= _compute_glm_statistics(sample, fitted, deviance, dispersion)
    else:
        statistics |= _compute_lm_statistics(sample, deviance, df)
    if family.name == family.distribution:
        parameter_count = solution.rank + family.has_dispersion
        statistics["aic"] = 2 * parameter_count - 2 * statistics["log_lik"]
        statistics["bic"] = (
            math.log(len(fitted) if family.is_glm else sample.n) * parameter_count - 2 * statistics["log_lik"]
        )
    statistics |= _compute_coefficient_table(sample, scores, dispersion, df)
    if post_estimation.test:
        statistics |= _predict_test_rows(sample, dispersion, df)
    if post_estimation.folds is not None:
        statistics["out_of_fold"] = cross_validate(
            sample, lambda training, rows: training.predict(training.solution.coefficients, rows)
        )
    if post_estimation.anova:
        statistics |= _compute_anova(sample, dispersion, df)
    if post_estimation.reduced_sample:
        statistics |= _compare_nested_model(sample, post_estimation.reduced_sample, deviance, dispersion, df)
    return LinearRecord(sample, statistics)


def _compute_lm_statistics(sample: RegressionData, rss: float, df: int) -> Statistics:
    n = sample.n
    weights = sample.weights
    variance = rss / df if df else math.nan
    log_weights = 0 if weights is None else np.log(weights[weights > 0]).sum()
    log_lik = float(log_weights - n * (np.log(2 * math.pi * rss / n) + 1)) / 2
    statistics: Statistics = {"sigma": math.sqrt(variance), "log_lik": log_lik}
    if sample.tss:
        statistics["adj_r2"] = 1 - variance / (sample.tss / (n - 1))
    # An F test against the mean needs the mean to be a special case of the model.
    has_varying_offset = sample.offset is not None and compute_total_sum_of_squares(sample.offset, weights) > 0
    test = compute_f_test_from_sums(rss, sample.tss, n, sample.solution.rank - 1)
    if test and sample.solution.spans_constant and not has_varying_offset:
        statistics |= {"f": test.f, "df_model": test.df_model, "p": test.p}
    return statistics


def _compute_glm_statistics(sample: RegressionData, fitted: Floats, deviance: float, dispersion: float) -> Statistics:
    statistics: Statistics = {
        "null_deviance": sample.tss,
        "dispersion": dispersion,
        "converged": float(sample.solution.converged),
    }
    if sample.family.name == sample.family.distribution:
        likelihood_dispersion = deviance / likelihood.count_observations(sample, Convention())
        statistics["log_lik"] = likelihood.compute_log_lik(sample, fitted, likelihood_dispersion, Convention())
    return statistics


def _compute_coefficient_table(sample: RegressionData, scores: Floats, dispersion: float, df: int) -> Statistics:
    solution = sample.solution
    family = sample.family
    vcov = sample.post_estimation.vcov
    coefficients = solution.coefficients
    inverse_factor = solution.inverse_factor
    if vcov.kind == "classical":
        std_errors = math.sqrt(dispersion) * compute_column_norms(inverse_factor.T)
    else:
        influence = compute_influence(sample.matrix, inverse_factor, scores)
        std_errors = compute_column_norms(
            compute_sandwich_factor(vcov, influence, solution.leverage, sample.n, df) @ inverse_factor.T
        )
    t = np.abs(coefficients / std_errors)
    uses_t = not family.is_glm or (family.has_dispersion and vcov.kind == "classical")
    half_width = std_errors * (ndtri(0.975) if family.is_glm else stdtrit(df, 0.975))
    table = {
        "std_errors": std_errors,
        "t_values": coefficients / std_errors,
        "p_values": 2 * (stdtr(df, -t) if uses_t else ndtr(-t)),
        "conf_low": coefficients - half_width,
        "conf_high": coefficients + half_width,
    }
    is_aliased = np.isnan(coefficients)
    return {"coefficients": coefficients} | {name: np.where(is_aliased, NA, values) for name, values in table.items()}


def _predict_test_rows(sample: RegressionData, variance: float, df: int) -> Statistics:
    test = sample.post_estimation.test
    solution = sample.solution
    assert test
    predicted = sample.predict(solution.coefficients, test)
    values = {"fit": predicted}
    if not sample.family.is_glm:
        mean_variance = variance * np.sum((test.matrix @ solution.inverse_factor) ** 2, axis=1)
        for kind, interval_variance in (("conf", mean_variance), ("pred", mean_variance + variance)):
            half_width = stdtrit(df, 0.975) * np.sqrt(interval_variance)
            values |= {f"{kind}_low": predicted - half_width, f"{kind}_high": predicted + half_width}
    return {f"predictions.{name}": np.where(test.is_complete, column, NA) for name, column in values.items()}


def _compute_anova(sample: RegressionData, variance: float, df: int) -> Statistics:
    """Return the ANOVA table. A term's sum of squares is the squared change in the fitted values when it is added."""
    x, y = sample.solution.r_factor[:, :-2], sample.solution.r_factor[:, -1]

    def fit_columns(columns: list[int]) -> tuple[int, Floats]:
        solution = solve_least_squares(x[:, columns], y, None)
        return solution.rank, x[:, columns] @ np.nan_to_num(solution.coefficients)

    dfs, sums_of_squares = np.full((2, len(sample.terms)), NA)
    for term_index, adjusting_terms in enumerate(list_adjusting_terms(sample.terms, sample.post_estimation.anova)):
        base_columns = [*range(sample.intercept), *(j for term in adjusting_terms for j in term.columns)]
        rank, base_fitted = fit_columns(base_columns)
        new_rank, fitted = fit_columns([*base_columns, *sample.terms[term_index].columns])
        if new_rank > rank:
            dfs[term_index] = new_rank - rank
            sums_of_squares[term_index] = np.sum((fitted - base_fitted) ** 2)
    f = sums_of_squares / dfs / variance
    table = {"df": dfs, "sum_sq": sums_of_squares, "f": f, "p": fdtrc(dfs, df, f)}
    return {f"anova.{name}": np.where(np.isnan(dfs), NA, column) for name, column in table.items()}


def _compare_nested_model(
    sample: RegressionData, reduced_sample: RegressionData, deviance: float, dispersion: float, df: int
) -> Statistics:
    family = sample.family
    dropped_df = sample.solution.rank - reduced_sample.solution.rank
    fitted = reduced_sample.predict(reduced_sample.solution.coefficients)
    deviance_difference = family.compute_deviance(reduced_sample.response, fitted, reduced_sample.weights) - deviance
    statistics: Statistics = {"nested.df": dropped_df} | (
        {"nested.deviance": deviance_difference} if family.is_glm else {}
    )
    if not family.has_dispersion:
        return statistics | {"nested.p": float(chdtrc(dropped_df, max(deviance_difference, 0)))}
    f = float(np.divide(deviance_difference / dropped_df, dispersion))
    return statistics | {"nested.f": f, "nested.p": float(fdtrc(dropped_df, df, max(f, 0)))}
