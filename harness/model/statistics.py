"""The list of statistics. Result rows, tables, goldens and their schema are all derived from it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias

from harness.model.sample import Sample

Statistics: TypeAlias = dict[str, Any]  # by the name of a StatisticSpec: a float, or an array along its axis


class Axis(Enum):
    """What a statistic has one value for. Along any axis but MODEL, it is a flat array."""

    MODEL = auto()
    COEFFICIENT = auto()
    PAIR = auto()  # of coefficients
    TERM = auto()
    ROW = auto()
    NEW_ROW = auto()

    def get_labels(self, sample: Sample) -> list[str]:
        """Return the label of each value along this axis, for a model of `sample`."""
        match self:
            case Axis.COEFFICIENT:
                return sample.unique_names
            case Axis.PAIR:
                return [f"{a}, {b}" for a in sample.unique_names for b in sample.unique_names]
            case Axis.TERM:
                return [term.label for term in sample.terms]
            case Axis.ROW:
                return [f"data row {row + 1}" for row in sample.rows.tolist()]
            case Axis.NEW_ROW:
                return [f"new row {row + 1}" for row in range(sample.new_row_count)]
        return [""]

    def get_shape(self, sample: Sample) -> tuple[int, ...]:
        """Return the shape of a statistic along this axis, for a model of `sample`."""
        row_count, column_count = sample.matrix.shape
        match self:
            case Axis.COEFFICIENT:
                return (column_count,)
            case Axis.PAIR:
                return (column_count**2,)
            case Axis.TERM:
                return (len(sample.terms),)
            case Axis.ROW:
                return (row_count,)
            case Axis.NEW_ROW:
                return (sample.new_row_count,)
        return ()


@dataclass(frozen=True, eq=False)
class StatisticSpec:
    name: str  # in a record. In a golden, a row and `assert_matches`, `a.b` is the key b of the statistic a
    label: str  # in reports
    axis: Axis = Axis.MODEL
    requires: str = ""  # the kind of model ("lm", or "family" for a glm) and the option that it exists only with
    row_field: str = ""  # its field in a result's row, if that is not `name`
    in_rows: bool = True
    is_count: bool = False

    @property
    def field(self) -> str:
        return self.row_field or self.name


# What a library may report.
REPORTED_STATISTICS = (
    StatisticSpec("r2", "R²", row_field="reported_r2"),
    StatisticSpec("rank", "rank", is_count=True),
    StatisticSpec("adj_r2", "adjusted R²", requires="lm"),
    StatisticSpec("sigma", "sigma", requires="lm"),
    StatisticSpec("f", "F", requires="lm"),
    StatisticSpec("df_model", "model df", requires="lm", is_count=True),
    StatisticSpec("df_residual", "residual df", is_count=True),
    StatisticSpec("p", "p of F", requires="lm"),
    StatisticSpec("log_lik", "logLik"),
    StatisticSpec("aic", "AIC"),
    StatisticSpec("bic", "BIC"),
    StatisticSpec("deviance", "deviance"),
    StatisticSpec("n", "n", row_field="reported_n", is_count=True),
    StatisticSpec("null_deviance", "null deviance", requires="family"),
    StatisticSpec("dispersion", "dispersion", requires="family"),
    StatisticSpec("converged", "convergence", requires="family", in_rows=False, is_count=True),
    StatisticSpec("press", "PRESS", requires="lm", in_rows=False),
    StatisticSpec("max_leverage", "largest hat value", requires="lm", in_rows=False),
    StatisticSpec("coefficients", "coefficient", Axis.COEFFICIENT),
    StatisticSpec("std_errors", "std. error", Axis.COEFFICIENT),
    StatisticSpec("t_values", "t", Axis.COEFFICIENT),
    StatisticSpec("p_values", "p", Axis.COEFFICIENT),
    StatisticSpec("conf_low", "lower limit", Axis.COEFFICIENT),
    StatisticSpec("conf_high", "upper limit", Axis.COEFFICIENT),
    StatisticSpec("vcov", "covariance", Axis.PAIR, in_rows=False),
    StatisticSpec("fitted", "fitted value", Axis.ROW, in_rows=False),
    StatisticSpec("residuals", "residual", Axis.ROW, in_rows=False),
    StatisticSpec("hat_values", "hat value", Axis.ROW, in_rows=False),
    StatisticSpec("predictions.fit", "prediction", Axis.NEW_ROW, "test"),
    StatisticSpec("predictions.conf_low", "lower confidence limit", Axis.NEW_ROW, "test lm"),
    StatisticSpec("predictions.conf_high", "upper confidence limit", Axis.NEW_ROW, "test lm"),
    StatisticSpec("predictions.pred_low", "lower prediction limit", Axis.NEW_ROW, "test lm"),
    StatisticSpec("predictions.pred_high", "upper prediction limit", Axis.NEW_ROW, "test lm"),
    StatisticSpec("test_r2", "test R²", requires="test"),
    StatisticSpec("out_of_fold", "out-of-fold prediction", Axis.ROW, "folds", in_rows=False),
    StatisticSpec("cv_r2", "cross-validated R²", requires="folds"),
    StatisticSpec("anova.df", "df", Axis.TERM, "anova", is_count=True),
    StatisticSpec("anova.sum_sq", "sum of squares", Axis.TERM, "anova"),
    StatisticSpec("anova.f", "a term's F", Axis.TERM, "anova"),
    StatisticSpec("anova.p", "a term's p", Axis.TERM, "anova"),
    StatisticSpec("nested.df", "nested df", requires="against", is_count=True),
    StatisticSpec("nested.deviance", "nested deviance", requires="against family"),
    StatisticSpec("nested.f", "nested F", requires="against"),
    StatisticSpec("nested.p", "nested p", requires="against"),
)

# What r2check computes from a library's predictions, in the same way for every library.
SCORED_STATISTICS = (
    StatisticSpec("prediction_r2", "prediction R²"),
    StatisticSpec("prediction_f", "prediction F", requires="lm"),
    StatisticSpec("prediction_df_model", "its model df", requires="lm", is_count=True),
    StatisticSpec("prediction_df_residual", "its residual df", requires="lm", is_count=True),
    StatisticSpec("prediction_p", "its p", requires="lm"),
    StatisticSpec("loo_r2", "leave-one-out R²", requires="lm"),
    StatisticSpec("test_r2_correlation", "test R² as a squared correlation", requires="test"),
    StatisticSpec("cv_r2_correlation", "cross-validated R² as a squared correlation", requires="folds"),
    StatisticSpec("test_r2_training_mean", "test R² about the training mean", requires="test"),
    StatisticSpec("cv_r2_training_mean", "cross-validated R² about the training mean", requires="folds"),
    StatisticSpec("cv_r2_mean_over_folds", "cross-validated R² as the mean over the folds", requires="folds"),
)

STATISTICS = {statistic.name: statistic for statistic in (*REPORTED_STATISTICS, *SCORED_STATISTICS)}
