"""The bounds of the verdict rule, checked on R's output and a library's output without r2check's comparator."""

import re
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd

ESTIMATE_BOUND = 0.1  # in R's standard errors
LOG_LIKELIHOOD_BOUND = 0.1
RELATIVE_BOUND = 0.01
UNDERFLOW_LIMIT = 1e-15  # below this, 1 - cdf has no correct digit
IRLS_TOLERANCE = 1e-8  # of R's glm, which gives a statistic that is exactly zero only to this accuracy
ROUNDING_ERROR = 1e-10  # absolute, for responses of order 1 to 100; it matters only if the true value is zero


def find_excess(label, difference, bound):
    """Yield a message if any `difference` exceeds its `bound` or is NaN."""
    ratios = np.abs(np.asarray(difference, float)) / np.asarray(bound, float).clip(min=1e-300)
    if not (ratios <= 1).all():
        yield f"{label} differs by {ratios.max():.3g} times its bound"


def check_requested_value(path, actual, expected):
    is_p_value = path[0] == "p_values" or path[-1] == "p"
    if not (is_p_value and actual < UNDERFLOW_LIMIT and expected < UNDERFLOW_LIMIT):
        bound = RELATIVE_BOUND * np.abs(expected) + (0 if is_p_value else IRLS_TOLERANCE)
        yield from find_excess(".".join(path), np.subtract(actual, expected), bound)


def check_labels(r_design, port_design):
    """A column under one of R's names must be an increasing affine function of R's column."""
    for name, column in port_design.items():
        r_name = re.sub(r"\[(?:T\.)?(\w+)\]", r"\1", name)
        if r_name in r_design and np.ptp(column) and column.corr(r_design[r_name]) < 1 - 1e-9:
            yield f"the column named {name} is not R's {r_name}"


def check_sample(scenario, r_row, result):
    """Check the rows, response and weights that a statsmodels result holds."""
    model, table = result.model, scenario.table
    weights = getattr(model, "weights", 1.0)
    if scenario.family:
        weights = getattr(model, "var_weights", 1.0) * getattr(model, "freq_weights", 1.0)
    sample = pd.DataFrame({"y": model.endog, "w": weights}, model.data.row_labels).query("w > 0").sort_index()
    expected = table[table.w > 0]
    if not sample.index.equals(expected.index):
        yield "the rows differ"
        return
    expected_response = expected.y if scenario.family else expected.y - expected.o
    if not np.allclose(sample.y, expected_response, rtol=1e-9, atol=1e-12):
        yield "the response differs"
    weight_scale = sample.w.sum() / expected.w.sum() if scenario.has_dispersion else 1
    if not np.allclose(sample.w, weight_scale * expected.w, rtol=1e-9, atol=0):
        yield "the weights differ"
    if scenario.has_dispersion and np.any(getattr(model, "freq_weights", 1) != 1):
        ratio = np.sqrt(r_row["df_residual"] / result.df_resid)
        yield from find_excess("a standard error under frequency weights", ratio - 1, RELATIVE_BOUND)


def check_predictions(scenario, r_row, design, r_coefficients, fitted):
    family, table = scenario.glm_family, scenario.table.loc[design.index]
    r_eta = (design @ r_coefficients + table.o).to_numpy()
    r_fitted, fitted = family.link.inverse(r_eta), fitted[design.index].to_numpy()
    r_deviance, deviance = (family.deviance(table.y.to_numpy(), mu, table.w.to_numpy()) for mu in (r_fitted, fitted))
    assert np.isclose(r_deviance, r_row["deviance"], rtol=1e-5, atol=1e-5), "the test's design matrix is not R's"
    dispersion = r_row["dispersion"] if scenario.family else r_row["sigma"] ** 2

    if scenario.family == "binomial":
        r_eta = r_eta.clip(-30, 30)  # as R's logit link does, which keeps the working weights positive
    derivative = family.link.inverse_deriv(r_eta)
    working_weights = table.w.to_numpy() * derivative**2 / family.variance(family.link.inverse(r_eta))
    r_factor = np.linalg.qr(design.to_numpy() * np.sqrt(working_weights)[:, None], mode="r")
    eta_errors = np.sqrt(dispersion) * np.linalg.norm(np.linalg.solve(r_factor.T, design.to_numpy().T), axis=0)
    scale = np.maximum(np.abs(r_fitted), np.abs(derivative) * eta_errors)
    is_at_limit = (np.abs(derivative) < 1e-6) & ("separation" in scenario.special_case)
    scale = np.where(is_at_limit, table.y.std(ddof=0), scale)  # R's value there is only where its solver stopped
    yield from find_excess("a fitted value", fitted - r_fitted, RELATIVE_BOUND * scale + ROUNDING_ERROR)
    if max(deviance, r_deviance) > ROUNDING_ERROR:
        change = (deviance - r_deviance) / (2 * dispersion)
        if scenario.family in (None, "gaussian"):
            change = len(table) / 2 * np.log(deviance / r_deviance)
        yield from find_excess("the log-likelihood", change, LOG_LIKELIHOOD_BOUND)


def check_covariance(r_row, result, recoding):
    """`recoding` maps the port's coefficients to R's. Tests and limits are compared for the coefficients in common."""
    std_errors = np.sqrt(np.diag(recoding.to_numpy() @ result.cov_params().to_numpy() @ recoding.to_numpy().T))
    intervals = result.conf_int()
    for (r_name, row), std_error in zip(recoding.iterrows(), std_errors, strict=True):
        yield from check_requested_value(("std_errors", r_name), std_error, r_row["std_errors"][r_name])
        name = row.idxmax()
        if np.allclose(row, row.index == name, atol=1e-6):
            yield from check_requested_value(("t_values", r_name), result.tvalues[name], r_row["t_values"][r_name])
            yield from check_requested_value(("p_values", r_name), result.pvalues[name], r_row["p_values"][r_name])
            limits = np.array([r_row["conf_low"][r_name], r_row["conf_high"][r_name]])
            bound = RELATIVE_BOUND * np.maximum(np.abs(limits), np.ptp(limits))
            yield from find_excess(f"a confidence limit of {r_name}", intervals.loc[name] - limits, bound)


def find_violations(scenario, port, r_row):
    """Yield a message for each bound of the verdict rule that `port` exceeds."""
    if not scenario.terms:
        yield from check_requested_value(("r2",), port.candidate["r2"], r_row["reported_r2"])
        return
    for path, value in port.requested.items():
        yield from check_requested_value(path, value, reduce(getitem, path, r_row))
    full_design = scenario.build_design(scenario.table)[scenario.table.w > 0]
    r_coefficients = pd.Series(r_row["coefficients"], dtype=float).dropna()
    design = full_design[r_coefficients.index]
    bounds = ESTIMATE_BOUND * pd.Series(r_row["std_errors"], dtype=float)[design.columns] + ROUNDING_ERROR

    def recode(values):
        q_factor, r_factor = np.linalg.qr(design.to_numpy())
        return np.linalg.solve(r_factor, q_factor.T @ np.asarray(values))

    if port.fitted is None:  # printed coefficients under R's names, which may include the aliased ones
        estimates = recode(full_design @ port.coefficients)
        bounds += port.relative_precision * np.abs(estimates)
        yield from find_excess("an estimate", estimates - r_coefficients, bounds)
        return
    if port.result is not None:
        yield from check_sample(scenario, r_row, port.result)
    if not design.index.isin(port.fitted.index).all():
        yield "the port has no prediction for some of R's rows"
        return
    if port.design is None:
        eta = (scenario.glm_family.link(port.fitted) - scenario.table.o)[design.index]
    else:
        yield from check_labels(full_design, port.design.loc[design.index])
        eta = port.design.loc[design.index] @ port.coefficients
    yield from find_excess("an estimate", recode(eta) - r_coefficients, bounds)
    yield from check_predictions(scenario, r_row, design, r_coefficients, port.fitted)
    if "vcov" in scenario.request:
        recoding = pd.DataFrame(recode(port.design.loc[design.index]), design.columns, port.design.columns)
        yield from check_covariance(r_row, port.result, recoding)
