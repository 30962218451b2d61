"""The engine for pyfixest's `feols`, fitted to r2check's design matrix."""

import numpy as np
import pandas as pd
from pyfixest import feols

from harness.common.arrays import NA, Floats
from harness.common.errors import InputError
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData


def fit(sample: RegressionData) -> LinearRecord:
    """Return the record of `feols` on `sample`, with the requested covariance estimator if pyfixest has it."""
    if not sample.names:
        raise InputError("pyfixest needs at least one column")
    names = [f"x{index}" for index in range(len(sample.names))]
    if sample.intercept:
        names[0] = "Intercept"
    data = pd.DataFrame(sample.matrix, columns=names).assign(y=sample.response_less_offset, w=sample.weights)
    terms = ["1", *names[1:]] if sample.intercept else ["0", *names]
    covariance = sample.post_estimation.vcov
    vcov: str | dict[str, str] | None = covariance.kind if covariance.kind in ("HC1", "HC2", "HC3") else None
    if covariance.kind == "cluster" and covariance.by:
        data["cluster"] = covariance.by.values
        vcov = {"CRV1": "cluster"}
    result = feols(f"y ~ {' + '.join(terms)}", data, vcov, weights=None if sample.weights is None else "w")
    coefficients = result.coef()
    intervals = result.confint()
    fitted = result.predict()

    def order_by_column(values: "pd.Series[float]") -> Floats:
        return np.array([values.get(name, NA) for name in names])

    # pyfixest 0.60 has no public accessor for `_r2`, `_adj_r2` or `_df_t`.
    statistics = {
        "r2": float(result._r2),
        "adj_r2": float(result._adj_r2),
        "n": float(len(fitted)),
        "rank": float(len(coefficients)),
        "df_residual": float(result._df_t),
        "coefficients": order_by_column(coefficients),
        "std_errors": order_by_column(result.se()),
        "t_values": order_by_column(result.tstat()),
        "p_values": order_by_column(result.pvalue()),
        "conf_low": order_by_column(intervals.iloc[:, 0]),
        "conf_high": order_by_column(intervals.iloc[:, 1]),
        "fitted": sample.add_offset(fitted),
    }
    if isinstance(vcov, dict):
        del statistics["df_residual"]  # with clusters, `_df_t` is the degrees of freedom of the t tests only
    return LinearRecord(sample, statistics)
