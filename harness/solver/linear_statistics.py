"""The formula, the error scale and the relevant `Convention` fields of each statistic of an `lm` or a `glm`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.model.statistics import REPORTED_STATISTICS, SCORED_STATISTICS, STATISTICS, StatisticSpec
from harness.solver import anova, error_scales, out_of_sample
from harness.solver.convention import Convention, ConventionField
from harness.solver.error_scales import ErrorScale
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData

Formula = Callable[[RecomputedFit, Convention], Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearStatistic(StatisticSpec):
    """A statistic that can be recomputed from a `RecomputedFit`."""

    scale: ErrorScale
    formula: Formula
    convention_fields: tuple[ConventionField, ...]  # the fields of Convention that can change it

    def applies_to(self, sample: RegressionData) -> bool:
        """Return True if `sample` meets every requirement in `requires`."""
        return all(_REQUIREMENT_CHECKS[requirement](sample) for requirement in self.requires.split())


_REQUIREMENT_CHECKS: dict[str, Callable[[RegressionData], bool]] = {
    "lm": lambda sample: not sample.family.is_glm,
    "family": lambda sample: sample.family.is_glm,
    "test": lambda sample: sample.post_estimation.test is not None,
    "folds": lambda sample: sample.post_estimation.folds is not None,
    "anova": lambda sample: bool(sample.post_estimation.anova),
    "against": lambda sample: sample.post_estimation.reduced_sample is not None,
}


def _make_f_test_formula(field_name: str) -> Callable[[RecomputedFit, Convention], float]:
    return lambda fit, _: getattr(fit.f_test, field_name, math.nan)


def _compute_explained_fraction(deviance: float, fit: RecomputedFit) -> float:
    return 1 - deviance / fit.sample.tss if fit.sample.tss else math.nan


def _make_held_out_formula(formula: Formula, definition: Any) -> Formula:
    """Return `formula`, an out-of-sample R², under the value `definition` of `Convention.held_out`."""
    return lambda fit, convention: formula(fit, convention._replace(held_out=definition))


def _register_statistic(
    name: str, scale: ErrorScale, formula: Formula, switches: tuple[ConventionField, ...] = ()
) -> None:
    LINEAR_STATISTICS[name] = LinearStatistic(
        **vars(STATISTICS[name]), scale=scale, formula=formula, convention_fields=switches
    )


LINEAR_STATISTICS: dict[str, LinearStatistic] = {}

# Groups of Convention fields, each named after the statistics that depend on it.
_TSS = ("baseline", "offset")
_DF = ("counted", "residual_df")
_ADJUSTED = (*_TSS, "mean_df", *_DF)
_F = (*_ADJUSTED, "joint_covariance")
_SIGMA = (*_DF, "divisor", "trials_in_dispersion")
_LIKELIHOOD = ("counted", "likelihood_dispersion", "likelihood_weights")
_CRITERION = (*_LIKELIHOOD, "sigma_counted")
_STD_ERRORS = (*_SIGMA, "covariance", "information")
_CONFIDENCE_LIMITS = (*_STD_ERRORS, "quantile")
_INTERVALS = (*_SIGMA, "joint_covariance", "quantile")
_SUMS_OF_SQUARES = ("anova_type", "term_order", "anova_contrasts", "anova_weighted")
_TERM_TESTS = (*_SUMS_OF_SQUARES, "term_df", "counted")

_register_statistic("r2", error_scales.PROPORTION, RecomputedFit.compute_r2, (*_TSS, "pseudo_r2", *_LIKELIHOOD[1:]))
_register_statistic("rank", error_scales.COUNT, lambda fit, _: fit.rank)
_register_statistic("adj_r2", error_scales.PROPORTION, RecomputedFit.compute_adj_r2, _ADJUSTED)
_register_statistic("sigma", error_scales.SIGMA, RecomputedFit.compute_sigma, _SIGMA)
_register_statistic("f", error_scales.TEST_STATISTIC, RecomputedFit.compute_f_statistic, _F)
_register_statistic("df_model", error_scales.COUNT, RecomputedFit.compute_df_model, ("baseline", "mean_df"))
_register_statistic("df_residual", error_scales.COUNT, RecomputedFit.compute_df_residual, _DF)
_register_statistic("p", error_scales.PROBABILITY, RecomputedFit.compute_f_p_value, (*_F, "joint_df"))
_register_statistic("log_lik", error_scales.LIKELIHOOD, RecomputedFit.compute_log_lik, _LIKELIHOOD)
_register_statistic("aic", error_scales.LIKELIHOOD, RecomputedFit.compute_aic, _CRITERION)
_register_statistic("bic", error_scales.LIKELIHOOD, RecomputedFit.compute_bic, _CRITERION)
_register_statistic("deviance", error_scales.SUM_OF_SQUARES, lambda fit, _: fit.deviance)
_register_statistic("n", error_scales.COUNT, RecomputedFit.count_observations, ("counted",))
_register_statistic("null_deviance", error_scales.SUM_OF_SQUARES, RecomputedFit.compute_null_deviance, _TSS)
_register_statistic("dispersion", error_scales.VARIANCE, RecomputedFit.compute_dispersion, _SIGMA)
_register_statistic("converged", error_scales.COUNT, lambda *_: 1)
_register_statistic("press", error_scales.SUM_OF_SQUARES, lambda fit, _: fit.press)
_register_statistic("max_leverage", error_scales.PROPORTION, lambda fit, _: fit.leverage.max())

_register_statistic("coefficients", error_scales.COEFFICIENT, lambda fit, _: fit.coefficients)
_register_statistic("std_errors", error_scales.STANDARD_ERROR, RecomputedFit.compute_std_errors, _STD_ERRORS)
_register_statistic("t_values", error_scales.TEST_STATISTIC, RecomputedFit.compute_t_values, _STD_ERRORS)
_register_statistic(
    "p_values", error_scales.PROBABILITY, RecomputedFit.compute_p_values, (*_STD_ERRORS, "tail", "sides")
)
_register_statistic("conf_low", error_scales.COEFFICIENT, RecomputedFit.compute_conf_low, _CONFIDENCE_LIMITS)
_register_statistic("conf_high", error_scales.COEFFICIENT, RecomputedFit.compute_conf_high, _CONFIDENCE_LIMITS)
_register_statistic("vcov", error_scales.COVARIANCE, RecomputedFit.compute_vcov, _STD_ERRORS)

_register_statistic("fitted", error_scales.RESPONSE, lambda fit, _: fit.fitted)
_register_statistic("residuals", error_scales.RESPONSE, lambda fit, _: fit.residuals)
_register_statistic("hat_values", error_scales.PROPORTION, lambda fit, _: fit.leverage)

_register_statistic("predictions.fit", error_scales.PREDICTION, out_of_sample.predict_test_rows)
for _interval in ("conf", "pred"):
    for _end, _sign in (("low", -1), ("high", 1)):
        _limit = out_of_sample.make_limit_formula(_sign, is_prediction_interval=_interval == "pred")
        _register_statistic(f"predictions.{_interval}_{_end}", error_scales.PREDICTION, _limit, _INTERVALS)
_register_statistic("test_r2", error_scales.PROPORTION, out_of_sample.compute_test_r2, ("held_out",))
_register_statistic("out_of_fold", error_scales.PREDICTION, out_of_sample.predict_out_of_fold)
_register_statistic("cv_r2", error_scales.PROPORTION, out_of_sample.compute_cv_r2, ("held_out",))

_register_statistic("anova.df", error_scales.COUNT, anova.make_column_formula("df"), (*_SUMS_OF_SQUARES, "term_df"))
_register_statistic(
    "anova.sum_sq", error_scales.EXPLAINED_SUM_OF_SQUARES, anova.make_column_formula("sum_sq"), _SUMS_OF_SQUARES
)
_register_statistic("anova.f", error_scales.TEST_STATISTIC, anova.make_column_formula("f"), _TERM_TESTS)
_register_statistic("anova.p", error_scales.PROBABILITY, anova.make_column_formula("p"), _TERM_TESTS)
_register_statistic("nested.df", error_scales.COUNT, anova.compute_nested_df)
_register_statistic("nested.deviance", error_scales.EXPLAINED_SUM_OF_SQUARES, anova.compute_nested_deviance)
_register_statistic("nested.f", error_scales.TEST_STATISTIC, anova.compute_nested_f, _DF)
_register_statistic("nested.p", error_scales.PROBABILITY, anova.compute_nested_p, _DF)

_register_statistic(
    "prediction_r2", error_scales.PROPORTION, lambda fit, _: _compute_explained_fraction(fit.deviance, fit)
)
_register_statistic("prediction_f", error_scales.TEST_STATISTIC, _make_f_test_formula("f"))
_register_statistic("prediction_df_model", error_scales.COUNT, _make_f_test_formula("df_model"))
_register_statistic("prediction_df_residual", error_scales.COUNT, _make_f_test_formula("df_residual"))
_register_statistic("prediction_p", error_scales.PROBABILITY, _make_f_test_formula("p"))
_register_statistic("loo_r2", error_scales.PROPORTION, lambda fit, _: _compute_explained_fraction(fit.press, fit))
_register_statistic(
    "test_r2_correlation", error_scales.PROPORTION, _make_held_out_formula(out_of_sample.compute_test_r2, "correlation")
)
_register_statistic(
    "cv_r2_correlation", error_scales.PROPORTION, _make_held_out_formula(out_of_sample.compute_cv_r2, "correlation")
)
_register_statistic(
    "test_r2_training_mean",
    error_scales.PROPORTION,
    _make_held_out_formula(out_of_sample.compute_test_r2, "training-mean"),
)
_register_statistic(
    "cv_r2_training_mean", error_scales.PROPORTION, _make_held_out_formula(out_of_sample.compute_cv_r2, "training-mean")
)
_register_statistic(
    "cv_r2_mean_over_folds",
    error_scales.PROPORTION,
    _make_held_out_formula(out_of_sample.compute_cv_r2, "mean-over-folds"),
)

REPORTED = tuple(LINEAR_STATISTICS[statistic.name] for statistic in REPORTED_STATISTICS)
SCORED = tuple(LINEAR_STATISTICS[statistic.name] for statistic in SCORED_STATISTICS)

R2 = LINEAR_STATISTICS["r2"]
RANK = LINEAR_STATISTICS["rank"]
CONVERGED = LINEAR_STATISTICS["converged"]
PRESS = LINEAR_STATISTICS["press"]
COEFFICIENTS = LINEAR_STATISTICS["coefficients"]
P_VALUES = LINEAR_STATISTICS["p_values"]
FITTED = LINEAR_STATISTICS["fitted"]
PREDICTIONS = LINEAR_STATISTICS["predictions.fit"]
TEST_R2 = LINEAR_STATISTICS["test_r2"]
OUT_OF_FOLD = LINEAR_STATISTICS["out_of_fold"]
CV_R2 = LINEAR_STATISTICS["cv_r2"]
TERM_DF = LINEAR_STATISTICS["anova.df"]
PREDICTION_R2 = LINEAR_STATISTICS["prediction_r2"]
LOO_R2 = LINEAR_STATISTICS["loo_r2"]
