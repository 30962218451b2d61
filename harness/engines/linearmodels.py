"""The engine for linearmodels' OLS, fitted to r2check's design matrix.

Its F statistic is a robust Wald χ², which has no counterpart in R's summary, so it is not reported.
"""

from functools import partial

from linearmodels import OLS

from harness.model.statistics import Statistics
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData

_SCALAR_ATTRIBUTES = {
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "deviance": "resid_ss",
    "n": "nobs",
    "df_residual": "df_resid",
    "rank": "df_model",
}
_COEFFICIENT_ATTRIBUTES = {
    "coefficients": "params",
    "std_errors": "std_errors",
    "t_values": "tstats",
    "p_values": "pvalues",
}


def fit(sample: RegressionData, **options: object) -> LinearRecord:
    """Return the record of OLS on `sample`. `options` go to `OLS.fit`, instead of the requested covariance."""
    vcov = sample.post_estimation.vcov
    if vcov.kind == "cluster" and vcov.by:
        options = options or {"cov_type": "clustered", "clusters": vcov.by.values}
    elif vcov.kind == "newey-west":
        options = options or {"cov_type": "kernel", "bandwidth": vcov.lag}
    result = OLS(sample.response_less_offset, sample.matrix, weights=sample.weights).fit(**options)
    statistics: Statistics = {name: float(getattr(result, attribute)) for name, attribute in _SCALAR_ATTRIBUTES.items()}
    if sample.weights is not None:
        del statistics["deviance"]  # linearmodels computes it with the weights rescaled to a mean of 1
    statistics |= {name: getattr(result, attribute).to_numpy() for name, attribute in _COEFFICIENT_ATTRIBUTES.items()}
    statistics["conf_low"], statistics["conf_high"] = result.conf_int().to_numpy().T
    return LinearRecord(sample, statistics | {"fitted": sample.add_offset(result.fitted_values.to_numpy()[:, 0])})


STATISTIC_OPTIONS = {
    'fit(cov_type="unadjusted", debiased=True)': (
        "robust-covariance",
        partial(fit, cov_type="unadjusted", debiased=True),
    )
}
