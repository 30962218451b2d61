"""Read what ties a statsmodels result to its fit: the coefficients, their names and the covariance estimator."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..base import ExtractedResult
from ..statsmodels import extract_covariance, get_solved_result, unwrap_result


def get_coefficients(fit: Any) -> Any:
    """Return a copy of the `coefficients` statistic of `fit`, which omits those that `fit_constrained` fixed."""
    fit = unwrap_result(fit)
    coefficients = np.array(fit.params, dtype=float)
    if hasattr(fit, "results_constrained"):
        return coefficients[~np.any(fit.constraints.coefs, axis=0)]
    return coefficients


def list_coefficient_names(fit: Any) -> list[str]:
    """Return the name of each element of `fit.params`."""
    return [str(name) for name in fit.model.exog_names]


def encode_clusters(groups: Any) -> list[Any]:
    """Return the cluster index of each row, for each column of `groups`."""
    table = np.asarray(groups)
    return [np.unique(column, return_inverse=True)[1] for column in table.reshape(len(table), -1).T]


def attach_fit(result: ExtractedResult, fit: Any) -> ExtractedResult:
    """Return `result`, with the coefficients of `fit` and the covariance estimator that `fit` declares."""
    result.model_coefficients = [get_coefficients(fit)]
    solved = get_solved_result(fit)
    kind = str(getattr(solved, "cov_type", "nonrobust")).lower()
    options = getattr(solved, "cov_kwds", {})
    covariance = extract_covariance(solved)
    result.settings["covariance"] = covariance.kind if covariance else kind.replace("nonrobust", "classical")
    if kind == "cluster":
        groups = options["groups"]
        result.clusters = encode_clusters(np.transpose(groups) if isinstance(groups, tuple) else groups)
    elif covariance and covariance.kind == "newey-west":
        result.settings.update(describe_hac(covariance.lag, options.get("weights_func")))
    return result


def describe_hac(lag: int, kernel: Any) -> dict[str, str]:
    """Return the settings of a HAC estimator with the weight function `kernel`. None is Bartlett's."""
    is_bartlett = kernel is None or getattr(kernel, "__name__", "") == "weights_bartlett"
    return {"covariance": "newey-west" if is_bartlett else "hac", "lag": str(lag), "prewhitened": "false"}
