"""The statistics of an `lm` or a `glm`, computed from its fitted values under any `Convention`.

For least squares see Seber and Lee (2003), Linear Regression Analysis; for GLMs, McCullagh and Nelder (1989). Array
shapes use n for the row count and p for the column count.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from harness.common.arrays import Floats
from harness.common.linalg import compute_column_norms, compute_sum_of_squares, compute_total_sum_of_squares
from harness.model.covariance_spec import CovarianceSpec
from harness.solver import likelihood
from harness.solver.convention import Convention
from harness.solver.covariance import compute_influence, compute_sandwich_factor, factor_sandwich_product
from harness.solver.least_squares import compute_leverage
from harness.solver.regression_data import RegressionData
from harness.solver.scoring import FTest, compute_f_tail, compute_f_test_from_sums, compute_squared_correlation

# A row whose hat value is nearer to 1 than this has no leave-one-out prediction.
UNIT_LEVERAGE_TOLERANCE = 1e-10
_SINGULAR_RCOND = 1e-6  # for the factor of a covariance matrix, so the matrix has condition number 1e12
_CONFIDENCE_LEVEL = 0.95  # the default level of R's confint and predict


def divide(numerator: float, denominator: float) -> float:
    """Return `numerator` / `denominator`; ±inf or NaN if `denominator` is zero."""
    return numerator / denominator if denominator else numerator * math.inf


def _refit_with_builtin_solver(sample: RegressionData) -> Floats:
    return sample.solution.coefficients


@dataclass(frozen=True, eq=False)
class RecomputedFit:
    """One solver's fit of `sample`, with a method for each statistic. An undefined statistic is NaN."""

    sample: RegressionData
    coefficients: Floats  # (p,), NaN where aliased
    fitted: Floats  # (n,), on the response scale
    rank: int
    inverse_factor: Floats  # (p, rank), as in Solution
    rounds_like_r: bool = False  # round as R does: TSS as MSS + RSS, and a sandwich as the product of three matrices
    # The residual norm from the QR, divided by the norm of response − fitted. It is 1 except for rounding error.
    residual_scale: float = 1
    working_weights: Floats | None = None  # (n,), of the IRLS step that gave `inverse_factor`
    refit: Callable[[RegressionData], Floats] = (
        _refit_with_builtin_solver  # the same solver, for folds and reduced models
    )
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # see get_or_compute

    @classmethod
    def from_builtin_solver(cls, sample: RegressionData) -> "RecomputedFit":
        """Return the fit of `sample` by r2check's QR or IRLS."""
        solution = sample.solution
        fitted = sample.predict(solution.coefficients)
        return cls(
            sample,
            solution.coefficients,
            fitted,
            solution.rank,
            solution.inverse_factor,
            working_weights=solution.weights,
        )

    def get_or_compute(self, key: object, compute: Callable[[], Any]) -> Any:
        """Return the value cached under `key`, calling `compute` on first use."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    @cached_property
    def residuals(self) -> Floats:
        """The response residuals y − μ, of shape (n,)."""
        residuals = self.sample.response - self.fitted
        return residuals if self.residual_scale == 1 else residuals * self.residual_scale

    @cached_property
    def deviance(self) -> float:
        """The residual deviance, which for least squares is the RSS."""
        sample = self.sample
        if sample.family.distribution == "gaussian":
            return compute_sum_of_squares(self.residuals, sample.weights)
        return sample.family.compute_deviance(sample.response, self.fitted, sample.weights)

    @property
    def _weights(self) -> Floats | None:
        return self.sample.weights if self.sample.family.is_linear else self.working_weights

    @cached_property
    def _working_residuals(self) -> Floats:
        """The working residuals (y − μ)/(dμ/dη), of shape (n,)."""
        family = self.sample.family
        return (
            self.residuals
            if family.is_linear
            else self.residuals / family.compute_mean_derivative(family.apply_link(self.fitted))
        )

    @cached_property
    def sensitivity(self) -> Floats:
        """√diag((X'WX)⁻¹), of shape (p,): the largest change in each coefficient per unit norm of change in the fit."""
        return compute_column_norms(self.inverse_factor.T)

    @cached_property
    def leverage(self) -> Floats:
        """The hat values, of shape (n,)."""
        sample = self.sample
        if self.inverse_factor is sample.solution.inverse_factor:
            return sample.solution.leverage
        return compute_leverage(sample.matrix, self._weights, self.inverse_factor)

    # Counts

    def count_observations(self, convention: Convention) -> float:
        """Return the number of observations, as `convention.counted` defines it."""
        sample = self.sample
        if convention.counted == "weights" and sample.weights is not None:
            return float((sample.weights if sample.trials is None else sample.weights / sample.trials).sum())
        return len(self.fitted) if convention.counted.startswith("all") else sample.n

    def _get_counted_rank(self, convention: Convention) -> int:
        return self.sample.rank_of_all_rows if convention.counted == "all, in the rank" else self.rank

    def compute_mean_df(self, convention: Convention) -> int:
        """Return the degrees of freedom of the null model: 1 if it estimates a mean, and otherwise 0."""
        if convention.mean_df == "formula":
            return int(self.sample.intercept)
        centred = convention.baseline != "zero"
        return int(centred if convention.mean_df == "baseline" else not centred)

    def compute_df_model(self, convention: Convention) -> int:
        """Return the model degrees of freedom: the rank minus `mean_df`."""
        return self.rank - self.compute_mean_df(convention)

    def compute_df_residual(self, convention: Convention) -> float:
        """Return the residual degrees of freedom, as `convention.residual_df` defines them."""
        rank = self._get_counted_rank(convention)
        used_df = {
            "n - rank": rank,
            "n - rank - 1": rank + 1,
            "n - rank + 1": rank - 1,
            "n - columns": len(self.coefficients),
            "n - 1": 1,
        }
        return self.count_observations(convention) - used_df[convention.residual_df]

    # Model-level statistics

    def compute_null_deviance(self, convention: Convention) -> float:
        """Return the deviance of the null model `convention.baseline`, which for least squares is the TSS."""
        compute = self._compute_tss if self.sample.family.is_linear else self._compute_glm_null_deviance
        return float(self.get_or_compute((convention.baseline, convention.offset), lambda: compute(convention)))

    def _compute_tss(self, convention: Convention) -> float:
        sample = self.sample
        is_mss_plus_rss = self.rounds_like_r or convention.offset == "in-fitted"
        values = self.fitted if is_mss_plus_rss else sample.response
        if convention.offset == "less" and sample.offset is not None:
            values = values - sample.offset
        match convention.baseline:
            case "zero":
                total = compute_sum_of_squares(values, sample.weights)
            case "plain-mean":
                total = compute_sum_of_squares(values - values.mean(), sample.weights)
            case _:
                total = (
                    sample.tss if values is sample.response else compute_total_sum_of_squares(values, sample.weights)
                )
        return total + self.deviance if is_mss_plus_rss else total

    def _compute_glm_null_deviance(self, convention: Convention) -> float:
        sample = self.sample
        return sample.family.compute_deviance(sample.response, self._compute_null_fitted(convention), sample.weights)

    def _compute_null_fitted(self, convention: Convention) -> Floats:
        sample = self.sample
        y = sample.response
        has_offset = convention.offset == "less" and sample.offset is not None
        if convention.baseline == "zero":
            return sample.family.invert_link(sample.add_offset(0 * y) if has_offset else 0 * y)
        if has_offset:
            return sample.null_fitted
        return np.full(len(y), np.average(y, weights=None if convention.baseline == "plain-mean" else sample.weights))

    def compute_r2(self, convention: Convention) -> float:
        """Return 1 − deviance/null deviance, or the alternative that `convention` selects.

        The pseudo-R² are 1 − LL/LL₀ (McFadden 1974) and 1 − exp(2(LL₀ − LL)/n) (Cox and Snell 1989),
        where LL and LL₀ are the log-likelihoods of the model and the null model.
        """
        sample = self.sample
        if convention.baseline == "correlation":
            return compute_squared_correlation(sample.response, self.fitted, sample.weights)
        if convention.baseline == "unweighted":
            values = sample.response_less_offset if convention.offset == "less" else sample.response
            return 1 - divide(compute_sum_of_squares(self.residuals, None), compute_total_sum_of_squares(values, None))
        if convention.pseudo_r2 != "deviance":
            model_log_lik = self.compute_log_lik(convention)
            null_log_lik = likelihood.compute_log_lik(
                sample,
                self._compute_null_fitted(convention),
                self._compute_likelihood_dispersion(convention),
                convention,
            )
            if convention.pseudo_r2 == "mcfadden":
                return 1 - divide(model_log_lik, null_log_lik)
            return -float(np.expm1(2 * (null_log_lik - model_log_lik) / self.count_observations(convention)))
        total = self.compute_null_deviance(convention)
        return 1 - self.deviance / total if total else math.nan

    def compute_adj_r2(self, convention: Convention) -> float:
        """Return the adjusted R²: 1 − (1 − R²)(n − `mean_df`)/`df_residual`."""
        df_total = self.count_observations(convention) - self.compute_mean_df(convention)
        df_residual = self.compute_df_residual(convention)
        return 1 - (1 - self.compute_r2(convention)) * df_total / df_residual if df_residual > 0 else math.nan

    def compute_dispersion(self, convention: Convention) -> float:
        """Return Pearson's χ² over `convention.divisor` (σ² for least squares); 1 if the dispersion is fixed."""
        if not self.sample.family.has_dispersion:
            return 1.0
        divisor = (
            self.count_observations(convention) if convention.divisor == "n" else self.compute_df_residual(convention)
        )
        chi2 = self.get_or_compute(
            ("pearson", convention.trials_in_dispersion), lambda: self._compute_pearson_chi2(convention)
        )
        return float(chi2 / divisor) if divisor > 0 else math.nan

    def _compute_pearson_chi2(self, convention: Convention) -> float:
        weights = self._weights
        trials = self.sample.trials
        if weights is not None and trials is not None and not convention.trials_in_dispersion:
            weights = weights / np.where(trials > 0, trials, 1)
        return compute_sum_of_squares(self._working_residuals, weights)

    def compute_sigma(self, convention: Convention) -> float:
        """Return the residual standard error, the square root of `dispersion`."""
        return math.sqrt(self.compute_dispersion(convention))

    def compute_f_statistic(self, convention: Convention) -> float:
        """Return the overall F statistic; a Wald test unless `convention.joint_covariance` is classical."""
        df_model = self.compute_df_model(convention)
        df_residual = self.compute_df_residual(convention)
        total = self.compute_null_deviance(convention)
        if min(df_model, df_residual) <= 0 or not total or convention.baseline in ("correlation", "unweighted"):
            return math.nan
        if convention.joint_covariance.kind != "classical":
            return self._compute_wald_statistic(convention) / df_model
        return divide((total - self.deviance) / df_model, self.deviance / df_residual)

    def _compute_wald_statistic(self, convention: Convention) -> float:
        """Return β'V⁻¹β for the coefficients that are not in the null model; NaN if V is singular."""
        tested = ~np.isnan(self.coefficients)
        if tested.sum() != self.rank:
            return math.nan
        if convention.baseline != "zero":
            tested &= self.sample.is_varying
        factor = self.compute_covariance_factor(convention, convention.joint_covariance)[:, tested]
        scales = self.sensitivity[tested]
        factor = factor / scales
        coefficients = self.coefficients[tested] / scales
        if tested.sum() != self.compute_df_model(convention) or not np.isfinite(factor + coefficients).all():
            return math.nan
        if convention.joint_covariance.kind in ("HC2", "HC3") and 1 - self.leverage.max() <= UNIT_LEVERAGE_TOLERANCE:
            return math.nan  # the contribution of that row is 0/0
        if not factor.any():
            return math.inf
        whitened, _, rank, _ = np.linalg.lstsq(factor.T, coefficients, rcond=_SINGULAR_RCOND)
        return float(whitened @ whitened) if rank == tested.sum() else math.nan

    def compute_f_p_value(self, convention: Convention) -> float:
        """Return the p-value of the overall F statistic."""
        df = self.compute_df_residual(convention)
        if convention.joint_covariance.kind == "cluster" and convention.joint_df == "clusters":
            df = _count_clusters(convention.joint_covariance) - 1
        return compute_f_tail(self.compute_f_statistic(convention), self.compute_df_model(convention), df)

    def _compute_likelihood_dispersion(self, convention: Convention) -> float:
        """Return the dispersion at which the likelihood is evaluated."""
        if convention.likelihood_dispersion == "pearson":
            return self.compute_dispersion(convention)
        return self.deviance / likelihood.count_observations(self.sample, convention)

    def compute_log_lik(self, convention: Convention) -> float:
        """Return the log-likelihood at the fitted values."""
        key = (convention.counted, convention.likelihood_dispersion, convention.likelihood_weights)
        return float(self.get_or_compute(key, lambda: self._compute_log_lik(convention)))

    def _compute_log_lik(self, convention: Convention) -> float:
        if not self.sample.family.is_glm and convention.counted != "weights":
            return likelihood.compute_least_squares_log_lik(
                self.sample, self.deviance, self.count_observations(convention)
            )
        return likelihood.compute_log_lik(
            self.sample, self.fitted, self._compute_likelihood_dispersion(convention), convention
        )

    def _count_parameters(self, convention: Convention) -> int:
        return self._get_counted_rank(convention) + (convention.sigma_counted and self.sample.family.has_dispersion)

    def compute_aic(self, convention: Convention) -> float:
        """Return 2k − 2LL, for k parameters and the log-likelihood LL (Akaike 1974)."""
        return 2 * self._count_parameters(convention) - 2 * self.compute_log_lik(convention)

    def compute_bic(self, convention: Convention) -> float:
        """Return k log n − 2LL, for k parameters and the log-likelihood LL (Schwarz 1978)."""
        n = self.count_observations(convention)
        if self.sample.family.is_glm and convention.counted == "nonzero":
            n = len(self.fitted)  # R's logLik counts every row of a glm
        return math.log(n) * self._count_parameters(convention) - 2 * self.compute_log_lik(convention)

    @cached_property
    def f_test(self) -> FTest | None:
        """The prediction F test, or None if the mean-only model is not nested in the model."""
        sample = self.sample
        has_constant_offset = sample.offset is None or not compute_total_sum_of_squares(sample.offset, sample.weights)
        if has_constant_offset and (sample.intercept or sample.solution.spans_constant):
            return compute_f_test_from_sums(self.deviance, sample.tss, sample.n, self.rank - 1)
        return None

    @cached_property
    def press(self) -> float:
        """The leave-one-out sum of squares Σw(e/(1 − h))² (Allen 1974); NaN if a hat value h is 1."""
        if 1 - self.leverage.max() <= UNIT_LEVERAGE_TOLERANCE:
            return math.nan
        return compute_sum_of_squares(self.residuals / (1 - self.leverage), self.sample.weights)

    # The coefficients

    def compute_covariance_factor(self, convention: Convention, covariance: CovarianceSpec) -> Floats:
        """Return S, with p columns, such that S'S is the estimate `covariance` of the coefficients' covariance."""
        factor = self.inverse_factor if convention.information == "expected" else self._observed_inverse_factor
        if covariance.kind == "classical" or not self.rank:
            return self.compute_sigma(convention) * factor.T
        n = self.count_observations(convention)
        df = self.compute_df_residual(convention)

        def compute_factor() -> Floats:
            scores = self._working_residuals * (1 if self._weights is None else self._weights)
            if self.rounds_like_r:
                meat = compute_sandwich_factor(covariance, self.sample.matrix * scores[:, None], self.leverage, n, df)
                return factor_sandwich_product(factor @ factor.T, meat.T @ meat)
            influence = compute_influence(self.sample.matrix, factor, scores)
            return compute_sandwich_factor(covariance, influence, self.leverage, n, df) @ factor.T

        return np.asarray(self.get_or_compute((covariance, convention.information, n, df), compute_factor))

    @cached_property
    def _observed_inverse_factor(self) -> Floats:
        """The counterpart of `inverse_factor` for the observed information, by central differences.

        The observed information equals the expected information only under a canonical link.
        """
        sample = self.sample
        family = sample.family
        eta = family.apply_link(self.fitted)
        step = 1e-5 * (np.abs(eta) if family.link in ("identity", "sqrt", "inverse", "1/mu^2") else 1)
        above, below = (
            family.compute_mean_derivative(x) / family.compute_variance(family.invert_link(x))
            for x in (eta + step, eta - step)
        )
        correction = self.residuals * (above - below) / (2 * step) * (1 if sample.weights is None else sample.weights)
        whitened = sample.matrix @ self.inverse_factor
        values, vectors = np.linalg.eigh(
            np.eye(self.inverse_factor.shape[1]) - np.nan_to_num((whitened.T * correction) @ whitened)
        )
        return np.asarray(self.inverse_factor @ vectors / np.sqrt(values))

    def compute_vcov(self, convention: Convention) -> Floats:
        """Return the covariance matrix of the coefficients, flattened to shape (p²,); NaN where aliased."""
        factor = self.compute_covariance_factor(convention, convention.covariance)
        aliased = np.isnan(self.coefficients)
        return np.where(aliased | aliased[:, None], np.nan, factor.T @ factor).ravel()

    def compute_std_errors(self, convention: Convention) -> Floats:
        """Return the standard errors (p,) under `convention.covariance`; NaN where aliased."""
        errors = compute_column_norms(self.compute_covariance_factor(convention, convention.covariance))
        return np.where(np.isnan(self.coefficients), np.nan, errors)

    def compute_t_values(self, convention: Convention) -> Floats:
        """Return each coefficient divided by its standard error, of shape (p,)."""
        return self.coefficients / self.compute_std_errors(convention)

    def _compute_t_df(self, distribution: str, convention: Convention) -> float:
        return (
            _count_clusters(convention.covariance) - 1
            if distribution == "clusters"
            else self.compute_df_residual(convention)
        )

    def compute_p_values(self, convention: Convention) -> Floats:
        """Return the p-values (p,) of `t_values`, under `convention.tail` and `convention.sides`."""
        t = np.abs(self.compute_t_values(convention))
        distribution = convention.tail.removeprefix("1 - ")
        df = self._compute_t_df(distribution, convention)

        def compute_cdf(x: Floats) -> Floats:
            return np.asarray(scipy.special.ndtr(x) if distribution == "normal" else scipy.special.stdtr(df, x))

        return convention.sides * (compute_cdf(-t) if distribution == convention.tail else 1 - compute_cdf(t))

    def compute_critical_value(self, convention: Convention) -> float:
        """Return the critical value of a two-sided 95% interval, from the distribution `convention.quantile`."""
        if convention.quantile == "normal":
            return float(scipy.special.ndtri((1 + _CONFIDENCE_LEVEL) / 2))
        return float(
            scipy.special.stdtrit(self._compute_t_df(convention.quantile, convention), (1 + _CONFIDENCE_LEVEL) / 2)
        )

    def compute_conf_low(self, convention: Convention) -> Floats:
        """Return the lower Wald confidence limits of the coefficients, of shape (p,)."""
        return self.coefficients - self.compute_critical_value(convention) * self.compute_std_errors(convention)

    def compute_conf_high(self, convention: Convention) -> Floats:
        """Return the upper Wald confidence limits of the coefficients, of shape (p,)."""
        return self.coefficients + self.compute_critical_value(convention) * self.compute_std_errors(convention)


def _count_clusters(covariance: CovarianceSpec) -> float:
    if covariance.kind != "cluster" or covariance.by is None:
        return math.nan
    return float(np.count_nonzero(np.bincount(covariance.by.values)))
