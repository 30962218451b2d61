"""Log-likelihoods. Libraries agree on the densities, but interpret the weights and the dispersion differently."""

import math

import numpy as np

from harness.common.arrays import Floats
from harness.solver.convention import Convention
from harness.solver.regression_data import RegressionData


def compute_least_squares_log_lik(sample: RegressionData, rss: float, n: float) -> float:
    """Return R's `logLik` of an `lm` of `n` rows: (Σ log w − n (log(2π `rss`/n) + 1))/2."""
    if n > sample.n:
        return -math.inf  # the logarithm of a zero weight
    weights = sample.weights
    log_weights = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
    log_variance = math.log(2 * math.pi * rss / n) if rss else -math.inf
    return (log_weights - n * (log_variance + 1)) / 2


def _has_precision_weights(sample: RegressionData, convention: Convention) -> bool:
    """Return True if the weights are inverse variances, as in R's Gaussian family, and False for frequencies."""
    if sample.family.distribution == "gaussian":
        return convention.counted != "weights"
    return convention.likelihood_weights == "precision"


def count_observations(sample: RegressionData, convention: Convention) -> float:
    """Return the divisor of the deviance in the dispersion of a likelihood: the row count or the sum of weights."""
    if sample.weights is None or _has_precision_weights(sample, convention):
        return len(sample.rows)
    return float(sample.weights.sum())


def compute_log_lik(sample: RegressionData, mu: Floats, dispersion: float, convention: Convention) -> float:
    """Return the log-likelihood of `sample` at the means `mu` (n,) and `dispersion`; NaN for a quasi family."""
    family = sample.family
    y = sample.response
    weights = sample.weights_or_ones
    if family.name != family.distribution:
        return math.nan  # a quasi family has none
    if family.name == "binomial":
        return _compute_binomial_log_lik(sample, mu, weights, convention)
    if family.name == "poisson":
        is_count = np.abs(y - np.round(y)) <= 1e-7 * np.maximum(y, 1)
        if convention.likelihood_weights == "r" and not is_count.all():
            return -math.inf  # R's dpois is zero for a non-integer; 1e-7 is its tolerance
        return float(weights @ family.compute_log_density(y, mu, 1))
    if _has_precision_weights(sample, convention):
        return float(family.compute_log_density(y, mu, dispersion / weights).sum()) if weights.all() else -math.inf
    return float(weights @ family.compute_log_density(y, mu, dispersion))


def _compute_binomial_log_lik(sample: RegressionData, mu: Floats, weights: Floats, convention: Convention) -> float:
    """Return the binomial log-likelihood at `mu`.

    Without a `cbind` response, R treats `weights` as numbers of trials. It rounds the trials and the successes.
    """
    has_trials = sample.trials is not None and sample.trials.max() > 1
    trials = sample.trials if has_trials and sample.trials is not None else weights
    if convention.likelihood_weights == "precision" and not has_trials:
        return float(weights @ sample.family.compute_log_density(sample.response, mu, 1))
    integer_trials = np.round(trials)
    proportions = np.round(trials * sample.response) / np.maximum(integer_trials, 1)
    frequencies = np.divide(weights, trials, out=np.zeros(len(mu)), where=trials > 0)
    return float(frequencies @ sample.family.compute_log_density(proportions, mu, 1, integer_trials))
