"""R² and the F test from predictions alone. Every engine is scored by these same functions."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from harness.common.arrays import Floats
from harness.common.errors import InputError
from harness.common.linalg import compute_sum_of_squares, compute_total_sum_of_squares


class FTest(NamedTuple):
    r_squared: float
    f: float
    df_model: int
    df_residual: int
    p: float


def r_squared(y: ArrayLike, predictions: ArrayLike, *, weights: ArrayLike | None = None) -> float | None:
    """Return the R² of `predictions`: 1 − Σw(y − ŷ)² / Σw(y − ȳ)².

    Parameters
    ----------
    y, predictions : array_like
        One column of numbers each.
    weights : array_like, optional
        They enter both sums, and the mean.

    Returns
    -------
    float or None
        Negative if the mean predicts better, and None if `y` is constant.

    Examples
    --------
    >>> import harness
    >>> harness.r_squared([1, 2, 3], [3, 2, 1])
    -3.0
    """
    return compute_r2_from_sums(*_compute_sums(y, predictions, weights)[:2])


def f_test(
    y: ArrayLike, predictions: ArrayLike, parameters: int = 1, *, weights: ArrayLike | None = None
) -> FTest | None:
    """Test in-sample predictions against the mean: F = ((TSS − RSS)/k) / (RSS/(n − k − 1)).

    Parameters
    ----------
    y, predictions : array_like
        One column of numbers each.
    parameters : int
        k, the number of fitted parameters excluding the intercept.
    weights : array_like, optional
        Rows of zero weight do not count in n.

    Returns
    -------
    FTest or None
        It has `r_squared`, `f`, `df_model`, `df_residual` and `p`. None if `y` is constant.

    Examples
    --------
    >>> import harness
    >>> harness.f_test([1, 2, 6], [1, 3, 5]).f
    6.0
    """
    rss, tss, n = _compute_sums(y, predictions, weights)
    if not 1 <= parameters <= n - 2:
        raise InputError(f"an F test on {n} rows needs between 1 and n − 2 parameters, not {parameters}")
    return compute_f_test_from_sums(rss, tss, n, parameters)


def compute_squared_correlation(y: Floats, predictions: Floats, weights: Floats | None) -> float:
    """Return the squared weighted Pearson correlation of `y` and `predictions`; NaN if either is constant."""
    y, predictions = (values - np.average(values, weights=weights) for values in (y, predictions))
    variances = compute_sum_of_squares(y, weights) * compute_sum_of_squares(predictions, weights)
    covariance = float(y @ (predictions if weights is None else weights * predictions))
    return covariance**2 / variances if variances else float("nan")


def compute_r2_from_sums(rss: float, tss: float) -> float | None:
    """Return 1 − `rss`/`tss`, or None if `tss` is zero."""
    return 1 - rss / tss if tss else None


def compute_f_test_from_sums(rss: float, tss: float, n: int, k: int) -> FTest | None:
    """Return the test F = ((`tss` − `rss`)/`k`) / (`rss`/(`n` − `k` − 1)), or None if it is undefined."""
    if not tss or not 1 <= k <= n - 2:
        return None
    f = (tss - rss) / k / (rss / (n - k - 1)) if rss else float("inf")
    return FTest(1 - rss / tss, f, k, n - k - 1, compute_f_tail(f, k, n - k - 1))


def compute_f_tail(f: float, df_model: float, df_residual: float) -> float:
    """Return the upper tail probability at `f` of F(`df_model`, `df_residual`); 1 for a negative `f`."""
    return float(scipy.special.fdtrc(df_model, df_residual, 0 if f < 0 else f))


def _compute_sums(y: ArrayLike, predictions: ArrayLike, weights: ArrayLike | None) -> tuple[float, float, int]:
    """Validate the arguments, and return the RSS, the TSS and the number of rows of nonzero weight."""
    actual = _to_finite_column("y", y)
    predicted = _to_finite_column("predictions", predictions, len(actual))
    w = None if weights is None else _to_finite_column("weights", weights, len(actual))
    if w is not None and (w.min() < 0 or not w.any()):
        raise InputError("weights must not be negative, nor all zero")
    n = len(actual) if w is None else int(np.count_nonzero(w))
    return compute_sum_of_squares(actual - predicted, w), compute_total_sum_of_squares(actual, w), n


def _to_finite_column(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    """Return `values` as a finite vector of `length` floats, or raise an InputError that names the parameter `name`."""
    try:
        column = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim != 1 or not len(column) or length not in (None, len(column)):
        raise InputError(f"{name} must be one column of {length or 'some'} numbers, and has shape {column.shape}")
    if not (finite := np.isfinite(column)).all():
        raise InputError(f"{name} is missing or infinite at position {finite.argmin()}")
    return column
