"""The definitional choices that determine the statistics reported for a fit."""

from typing import Literal, NamedTuple, TypeAlias

from harness.model.covariance_spec import CLASSICAL, CovarianceSpec

ConventionField: TypeAlias = str  # the name of a field of Convention


class Convention(NamedTuple):
    """One definition of every statistic. The defaults give the prediction R², and otherwise follow R's `lm`."""

    # The null model of R²: the weighted mean, or zero. "correlation" is the squared correlation of response and
    # prediction; "plain-mean" leaves the weights out of the mean, and "unweighted" out of both sums.
    baseline: Literal["mean", "zero", "correlation", "plain-mean", "unweighted"] = "mean"
    # "less": the baseline has the offset too. "in-fitted": MSS/(MSS + RSS), with the offset left in the fitted values.
    offset: Literal["kept", "less", "in-fitted"] = "kept"
    # Whether the mean uses a degree of freedom: as the baseline or formula implies, or opposite to the baseline.
    mean_df: Literal["baseline", "formula", "contrary"] = "baseline"
    # n counts rows of nonzero weight or all rows, or sums the weights. "all, in the rank" also ranks all rows.
    counted: Literal["nonzero", "all", "all, in the rank", "weights"] = "nonzero"
    sigma_counted: bool = True  # σ, or the dispersion, is a parameter in AIC and BIC
    residual_df: Literal["n - rank", "n - rank - 1", "n - rank + 1", "n - columns", "n - 1"] = "n - rank"
    divisor: Literal["df", "n"] = "df"  # of RSS, for σ²

    covariance: CovarianceSpec = CLASSICAL  # of the coefficient table
    joint_covariance: CovarianceSpec = CLASSICAL  # of F, and of the intervals of predictions
    joint_df: Literal["clusters", "residual"] = "clusters"  # of a clustered F
    # "1 - t" computes the upper tail as 1 − CDF. "clusters" is t with (cluster count − 1) degrees of freedom.
    tail: Literal["t", "normal", "1 - t", "1 - normal", "clusters", "1 - clusters"] = "t"
    quantile: Literal["t", "normal", "clusters"] = "t"  # for confidence and prediction intervals
    sides: int = 2

    # The definition of out-of-sample R².
    held_out: Literal["own-mean", "correlation", "training-mean", "mean-over-folds"] = "own-mean"
    anova_type: int = 0  # 0: the type in PostEstimationOptions.anova
    term_order: Literal["r", "patsy"] = "r"
    anova_contrasts: str = ""  # for all factors, overriding the contrasts of the case
    anova_weighted: bool = True
    term_df: Literal["rank", "columns"] = "rank"

    # These apply only to a glm.
    pseudo_r2: Literal["deviance", "mcfadden", "cox-snell"] = "deviance"
    information: Literal["expected", "observed"] = "expected"
    trials_in_dispersion: bool = True
    likelihood_dispersion: Literal["deviance", "pearson"] = "deviance"
    likelihood_weights: Literal["r", "precision"] = "r"
