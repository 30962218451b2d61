"""Covariance matrices of the coefficients, as R's sandwich package defines them (Zeileis 2004; Zeileis et al. 2020)."""

import numpy as np

from harness.common.arrays import Floats
from harness.common.linalg import compute_r_factor
from harness.model.covariance_spec import HC_KINDS, CovarianceSpec


def compute_influence(matrix: Floats, inverse_factor: Floats, scores: Floats) -> Floats:
    """Return the score contribution of each row, of shape (n, rank), in the basis of `inverse_factor`.

    `matrix` is (n, p), `inverse_factor` is (p, rank), and `scores`, the weighted working residuals, is (n,). The result
    is column-major, because its columns are summed.
    """
    influence = (inverse_factor.T @ matrix.T).T
    influence *= scores[:, None]
    return influence


def compute_sandwich_factor(
    covariance: CovarianceSpec, influence: Floats, leverage: Floats, n: float, df: float
) -> Floats:
    """Return a square matrix S such that S'S is the meat of the sandwich estimator `covariance`.

    `influence` (n, k) has the score contributions, `leverage` (n,) has the hat values, and `df` is the residual degrees
    of freedom. HC0 is from White (1980), HC1 to HC3 from MacKinnon and White (1985), the clustered estimator from Liang
    and Zeger (1986), and the HAC estimator from Newey and West (1987).
    """
    if covariance.kind in HC_KINDS:
        inflation = {"HC1": np.divide(n, df), "HC2": 1 / (1 - leverage), "HC3": 1 / (1 - leverage) ** 2}
        return compute_r_factor([influence], np.broadcast_to(inflation.get(covariance.kind, 1.0), len(influence)))
    assert covariance.by
    index = covariance.by.values
    if covariance.kind == "cluster":
        score_sums: Floats = np.column_stack([np.bincount(index, column) for column in influence.T])
    else:
        score_sums = _compute_moving_sums(
            influence[np.argsort(index)], covariance.lag, prewhitened=covariance.prewhitened
        )
    cluster_count = np.count_nonzero(np.bincount(index))
    cluster_correction = np.divide(cluster_count, cluster_count - 1)
    corrections = {
        "none": 1,
        "groups": cluster_correction,
        "n": np.divide(n, df),
        "both": cluster_correction * np.divide(n - 1, df),
    }
    return np.asarray(np.sqrt(corrections[covariance.factor]) * compute_r_factor([score_sums]))


def factor_sandwich_product(bread: Floats, meat: Floats) -> Floats:
    """Return S such that S'S = `bread` × `meat` × `bread`, all of shape (p, p).

    Forming the product, as R does, loses twice as many digits as `compute_sandwich_factor`.
    """
    product = bread @ meat @ bread
    std_errors = np.sqrt(np.diag(product))
    correlations = np.nan_to_num(product / std_errors / std_errors[:, None], posinf=0, neginf=0)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    return np.asarray((eigenvectors * np.sqrt(eigenvalues.clip(0))).T * std_errors)


def _compute_moving_sums(series: Floats, lag: int, *, prewhitened: bool) -> Floats:
    """Return scaled moving sums of `series` (n, k) over windows of `lag` + 1 rows.

    Their cross-product weights the autocovariance at lag j by 1 − j/(`lag` + 1), which is Bartlett's kernel.
    """
    if prewhitened:  # by a vector autoregression of order 1, whose filter is then undone (Andrews and Monahan 1992)
        scales = np.where(series.any(axis=0), np.abs(series).max(axis=0), 1)
        series = series / scales
        ar_coefficients = np.linalg.lstsq(series[:-1], series[1:])[0]
        series = (
            (series[1:] - series[:-1] @ ar_coefficients)
            @ np.linalg.inv(np.eye(len(ar_coefficients)) - ar_coefficients)
            * scales
        )
    sums = np.zeros((len(series) + lag, series.shape[1]))
    for shift in range(lag + 1):
        sums[shift : shift + len(series)] += series
    return np.asarray(sums / np.sqrt(lag + 1))
