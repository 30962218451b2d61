"""The steps of R's `lm` and `glm`, for generated scripts."""

from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import linalg, stats
from statsmodels.genmod import generalized_linear_model
from statsmodels.regression import linear_model

from harness.port.runtime.transforms import set_levels


def select_rows(frame: Any, row_numbers: Any) -> Any:
    """Return the rows at R's 1-based `row_numbers`. Negative ones exclude rows."""
    row_numbers = np.trunc(np.atleast_1d(row_numbers))
    all_rows = np.arange(1, len(frame) + 1)
    if (row_numbers <= 0).all() and row_numbers.any():
        return frame[~np.isin(all_rows, -row_numbers)]
    if (row_numbers < 0).any():
        raise ValueError("the subset mixes negative row numbers with others")
    return frame.iloc[row_numbers[np.isin(row_numbers, all_rows)].astype(int) - 1]


def drop_incomplete_rows(frame: Any) -> Any:
    """Return `frame` without its incomplete rows, and then without unused levels."""
    frame = frame.dropna().copy()
    if not len(frame):
        raise ValueError("no rows are left to fit")
    for name, x in frame.select_dtypes(float).items():
        if np.isinf(x).any():
            raise ValueError(f"{name} has an infinite value")
    for name, x in frame.select_dtypes("category").items():
        if x.cat.categories.dtype != bool:  # a logical keeps both its levels
            frame[name] = x.cat.remove_unused_categories()
        if len(frame[name].cat.categories) < 2:
            raise ValueError(f"the factor {name} has only one level")
    return frame


def drop_zero_weights(frame: Any, weight_column: str) -> Any:
    """Return the rows of positive weight. statsmodels would count the others in df."""
    if (frame[weight_column] < 0).any() or not frame[weight_column].any():
        raise ValueError("the weights must not be negative, nor all zero")
    return frame[frame[weight_column] > 0]


def apply_fitted_levels(frame: Any, fitted_frame: Any) -> Any:
    """Return `frame` on the levels of `fitted_frame`. A new level is a ValueError."""
    for name in frame.select_dtypes("category"):
        frame[name] = set_levels(frame[name], fitted_frame[name].cat.categories)
    return frame


def encode_indicators(x: Any, base: int | None = None) -> Any:
    """Return an indicator column for each level of `x`, except the index `base`."""
    X = pd.get_dummies(x, dtype=float).rename(columns=lambda level: f"{x.name}[{level}]")
    if base is not None and base >= X.shape[1]:
        raise ValueError(f"{x.name} has too few levels for its base")
    return X if base is None else X.drop(columns=X.columns[base])


def encode_contrasts(x: Any, matrix: Any) -> Any:
    """Return `x` coded by `matrix`: contrasts, or a function of the level count."""
    level_count = len(x.cat.categories)
    matrix = np.array(matrix(level_count) if callable(matrix) else matrix, dtype=float)
    if len(matrix) != level_count:
        raise ValueError(f"{x.name} has {level_count} levels, and contrasts for {len(matrix)}")
    return number_columns(x.name, matrix[x.cat.codes], x.index)


def number_columns(name: str, values: Any, index: Any) -> Any:
    """Return `values` as a data frame with the columns name[1], name[2], ..."""
    X = pd.DataFrame(np.asarray(values), index)
    return X.rename(columns=lambda j: f"{name}[{int(j) + 1}]")


def multiply_columns(left: Any, right: Any) -> Any:
    """Return R's left:right, the products of all pairs of their columns."""
    return pd.DataFrame({f"{a}:{b}": left[a] * right[b] for b in right for a in left})


def drop_aliased(X: Any, weights: Any = 1, tolerance: float = 1e-7) -> Any:
    """Return `X` without the columns that R's QR finds aliased at `tolerance`."""
    if not np.isfinite(X).all(axis=None):
        raise ValueError("the model matrix has values that are not finite")
    weighted = X.to_numpy(float) * np.sqrt(np.c_[weights])
    _, r = linalg.qr(weighted, overwrite_a=True, mode="raw")
    column_norms = np.linalg.norm(r, axis=0)
    kept_indices = []
    for j in range(X.shape[1]):
        residual_norm = np.linalg.norm(r[:, j])
        if residual_norm > tolerance * column_norms[j]:
            kept_indices.append(j)
            r -= np.outer(r[:, j], r[:, j] @ r) / residual_norm**2
    if not kept_indices:
        raise ValueError("every column of the model matrix is zero")
    return X.iloc[:, kept_indices]


def fit_by_qr(model: Any, **options: Any) -> Any:
    """Fit `model` by QR, as R does. model.fit() is inaccurate if scales differ."""
    q, r = linalg.qr(model.wexog, mode="economic")
    r_inverse = np.linalg.inv(r)
    model.rank = len(r)
    model.pinv_wexog = r_inverse @ q.T
    model.normalized_cov_params = r_inverse @ r_inverse.T
    params = np.linalg.solve(r, q.T @ model.wendog)
    is_ols = isinstance(model, sm.OLS)
    result_class = linear_model.OLSResults if is_ols else linear_model.RegressionResults
    result = result_class(model, params, model.normalized_cov_params, use_t=True, **options)
    return linear_model.RegressionResultsWrapper(result)


def check_robust_errors(result: Any) -> None:
    """Raise ValueError if a robust error of `result` is 0 or 0/0, up to rounding."""
    leverage = (result.model.wexog * result.model.pinv_wexog.T).sum(axis=1)
    if result.cov_type in ("HC2", "HC3") and leverage.max() > 1 - 1e-7:
        raise ValueError(f"{result.cov_type} is undefined where a row has leverage 1")
    classical_variances = result.scale * np.diag(result.normalized_cov_params)
    if not (np.diag(result.cov_params()) > 1e-9 * classical_variances).all():
        raise ValueError("a robust standard error is zero but for rounding")


def fit_by_irls(model: Any, dispersion: float | None = None, robust: Any = None) -> Any:
    """Fit `model` by IRLS with R's start and stopping rule, unlike model.fit()."""
    family, X, y = model.family, model.exog, model.endog
    weights = model.var_weights * model.n_trials
    offset = 0 if model.offset is None else model.offset
    is_binomial = isinstance(family, sm.families.Binomial)
    mu = y + (0.1 if isinstance(family, sm.families.Poisson) else 0.0)
    if is_binomial:
        mu = (model.n_trials * y + 0.5) / (model.n_trials + 1)
    eta = family.link(mu)
    deviance = family.deviance(y, mu, model.var_weights)
    iteration = 0
    while (iteration := iteration + 1) <= 25:
        mu_eta = family.link.inverse_deriv(eta)
        sqrt_weights = np.abs(mu_eta) * np.sqrt(weights / family.variance(mu))
        q, r = linalg.qr(X * sqrt_weights[:, None], mode="economic")
        params = np.linalg.solve(r, q.T @ (sqrt_weights * (eta - offset + (y - mu) / mu_eta)))
        previous_eta = eta
        eta = X @ params + offset
        mu = family.link.inverse(eta)
        lower_bound = -np.inf if isinstance(family, sm.families.Gaussian) else 0
        is_valid = (mu >= lower_bound) & (mu <= (1 if is_binomial else np.inf))
        if not is_valid.all() or (isinstance(family.link, sm.families.links.Sqrt) and eta.min() <= 0):
            raise ValueError("the fitted values left the range of the family or link")
        previous_deviance = deviance
        deviance = family.deviance(y, mu, model.var_weights)
        if abs(deviance - previous_deviance) < 1e-8 * (deviance + 0.1):
            break
    else:
        raise ValueError("the fit did not converge in R's 25 iterations")
    if is_binomial or isinstance(family, sm.families.Poisson):
        is_diverging = (np.abs(eta - previous_eta) > 0.01) & (family.variance(mu) < 1e-5)
        if is_diverging.any():
            raise ValueError("separation: some coefficients have no finite value")

    residuals = sqrt_weights * (y - mu) / family.link.inverse_deriv(eta)
    r_inverse = np.linalg.inv(r)
    model.df_resid = len(y) - len(r)
    model.df_model = len(r) - model.k_constant
    model.scaletype = None
    scale = float(dispersion or residuals @ residuals / model.df_resid)
    use_t = not dispersion and not robust
    result = generalized_linear_model.GLMResults(model, params, r_inverse @ r_inverse.T, scale, use_t=use_t)
    result.method = "IRLS"
    result.converged = True
    result.fit_history = {"iteration": iteration}
    if robust:
        influence = (q * residuals[:, None]) @ r_inverse.T
        result.cov_type = "robust"
        result.cov_params_default = robust(influence, (q**2).sum(axis=1))
        classical_variances = scale * (r_inverse**2).sum(axis=1)
        if not (np.diag(result.cov_params_default) > 1e-9 * classical_variances).all():
            raise ValueError("a robust standard error is zero but for rounding")
    return generalized_linear_model.GLMResultsWrapper(result)


def vcov_hc(influence: Any, leverage: Any, kind: str) -> Any:
    """Return sandwich's vcovHC(), from each row's `influence` on the coefficients."""
    if kind in ("HC2", "HC3") and leverage.max() > 1 - 1e-7:
        raise ValueError(f"{kind} is undefined where a row has leverage 1")
    n, k = influence.shape
    inflation = {"HC0": 1, "HC1": n / (n - k), "HC2": 1 / (1 - leverage), "HC3": 1 / (1 - leverage) ** 2}
    return (influence.T * inflation[kind]) @ influence


def vcov_cl(influence: Any, _leverage: Any, groups: Any) -> Any:
    """Return sandwich's vcovCL() of a glm, summing `influence` within `groups`."""
    sums = pd.DataFrame(influence).groupby(np.asarray(groups)).sum().to_numpy()
    return sums.T @ sums * len(sums) / (len(sums) - 1)


def newey_west(influence: Any, _leverage: Any, lag: int) -> Any:
    """Return sandwich's NeweyWest(prewhite = FALSE), from each row's `influence`."""
    covariance = influence.T @ influence
    for j in range(1, lag + 1):
        lagged = influence[j:].T @ influence[:-j]
        covariance += (1 - j / (lag + 1)) * (lagged + lagged.T)
    return covariance


def compute_anova(result: Any, term_variables: Any, blocks: Any, anova_type: int) -> Any:
    """Return the ANOVA table. For each term, `blocks` has its columns."""
    model = result.model
    variables = list(term_variables.values())
    rows = {}
    if anova_type == 3 and len(result.params) < sum(block.shape[1] for block in blocks):
        raise ValueError("type III ANOVA is undefined with an aliased column")
    for i, label in enumerate(term_variables):
        if not variables[i]:  # the intercept
            continue
        is_adjusted_for = {
            1: [j < i for j in range(len(term_variables))],
            2: [not set(variables[i]) <= set(other) for other in variables],
            3: [j != i for j in range(len(term_variables))],
        }[anova_type]
        preceding = [block for block, is_used in zip(blocks, is_adjusted_for, strict=True) if is_used]
        X = drop_aliased(pd.concat([*preceding, blocks[i]], axis=1), model.weights)
        effects = np.linalg.qr(model.whiten(X.to_numpy(float)))[0].T @ model.wendog
        if len(term_effects := effects[X.columns.isin(blocks[i].columns)]):
            rows[label] = len(term_effects), term_effects @ term_effects
    table = pd.DataFrame(rows.values(), pd.Index(rows), ["df", "sum_sq"])
    table["f"] = table["sum_sq"] / table["df"] / result.scale
    table["p"] = stats.f.sf(table["f"], table["df"], result.df_resid)
    table.loc["Residuals"] = result.df_resid, result.ssr, np.nan, np.nan
    return table
