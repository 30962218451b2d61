"""The code of each cause and difference. report/code_descriptions.py says what each means."""

from enum import StrEnum
from typing import Self

CONVENTION, MISTAKE = False, True


class FindingCode(StrEnum):
    """A convention is a defensible choice about the same fit. A mistake is anything else."""

    is_mistake: bool

    def __new__(cls, code: str, is_mistake: bool) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.is_mistake = code, is_mistake
        return member

    # Why a reported R² is not the R² of the predictions
    IMPLICIT_INTERCEPT = "implicit-intercept", CONVENTION
    THROUGH_ORIGIN = "through-origin", CONVENTION
    OFFSET = "offset", CONVENTION
    OFFSET_IN_FITTED = "offset-in-fitted", CONVENTION
    EMPTY_MODEL = "empty-model", CONVENTION
    CONSTANT_RESPONSE = "constant-response", CONVENTION
    SQUARED_CORRELATION = "squared-correlation", CONVENTION

    # Other figures from the same fit
    TSS_CONVENTION = "tss-convention", CONVENTION
    AIC_PARAMETER_COUNT = "aic-parameter-count", CONVENTION
    ZERO_WEIGHTS = "zero-weights", CONVENTION
    RESCALED_WEIGHTS = "rescaled-weights", CONVENTION
    ALIASED_COEFFICIENTS = "aliased-coefficients", CONVENTION
    DIFFERENT_CODING = "different-coding", CONVENTION
    ROBUST_COVARIANCE = "robust-covariance", CONVENTION
    DIFFERENT_CLUSTERS = "different-clusters", MISTAKE
    NORMAL_P_VALUES = "normal-p-values", CONVENTION
    P_VALUE_FLOOR = "p-value-floor", CONVENTION
    P_VALUE_ZERO = "p-value-zero", CONVENTION
    CLUSTER_DF = "cluster-df", CONVENTION
    FREQUENCY_WEIGHTS = "frequency-weights", CONVENTION
    TRAINING_MEAN = "training-mean", CONVENTION
    MEAN_OVER_FOLDS = "mean-over-folds", CONVENTION
    TERM_ORDER = "term-order", CONVENTION
    ANOVA_TYPE = "anova-type", CONVENTION
    ANOVA_CONTRASTS = "anova-contrasts", CONVENTION
    MCFADDEN = "mcfadden", CONVENTION
    COX_SNELL = "cox-snell", CONVENTION
    OBSERVED_INFORMATION = "observed-information", CONVENTION
    LIKELIHOOD_DISPERSION = "likelihood-dispersion", CONVENTION
    LIKELIHOOD_WEIGHTS = "likelihood-weights", CONVENTION
    ALIASED_DF = "aliased-df", MISTAKE
    UNWEIGHTED_ANOVA = "unweighted-anova", MISTAKE
    UNWEIGHTED_DISPERSION = "unweighted-dispersion", MISTAKE
    WRONG_DF = "wrong-df", MISTAKE
    SIGMA_OVER_N = "sigma-over-n", MISTAKE
    ONE_SIDED_P = "one-sided-p", MISTAKE
    UNWEIGHTED_MEAN = "unweighted-mean", MISTAKE
    UNWEIGHTED_SCORE = "unweighted-score", MISTAKE

    # The solver
    ROUNDING = "rounding", CONVENTION
    CONVERGENCE = "convergence", CONVENTION
    SEPARATION = "separation", CONVENTION
    NO_CONVERGENCE = "no-convergence", CONVENTION
    NOT_CONVERGED = "not-converged", MISTAKE
    RANK_TOLERANCE = "rank-tolerance", CONVENTION
    KEPT_DIRECTION = "kept-direction", CONVENTION
    DROPPED_DIRECTION = "dropped-direction", MISTAKE
    FITTED_NOISE = "fitted-noise", MISTAKE
    LOST_DIGITS = "lost-digits", MISTAKE
    SINGLE_PRECISION = "single-precision", MISTAKE

    # Another model
    NO_INTERCEPT = "no-intercept", MISTAKE
    FACTOR_AS_NUMBER = "factor-as-number", MISTAKE
    NUMBER_AS_FACTOR = "number-as-factor", MISTAKE
    DIFFERENT_COLUMNS = "different-columns", MISTAKE
    WRONG_LABEL = "wrong-label", MISTAKE
    DIFFERENT_ROWS = "different-rows", MISTAKE
    DIFFERENT_RESPONSE = "different-response", MISTAKE
    DIFFERENT_WEIGHTS = "different-weights", MISTAKE
    IGNORED_OFFSET = "ignored-offset", MISTAKE
    DIFFERENT_FAMILY = "different-family", MISTAKE
    DIFFERENT_INSTRUMENTS = "different-instruments", MISTAKE
    DIFFERENT_ESTIMATOR = "different-estimator", MISTAKE
    PENALTY = "penalty", MISTAKE

    # Other results and outputs
    DIFFERENT_INTERVAL = "different-interval", MISTAKE
    PREDICTION_SCALE = "prediction-scale", MISTAKE
    DIFFERENT_TEST = "different-test", MISTAKE
    SWAPPED_ARGUMENTS = "swapped-arguments", MISTAKE
    RANDOM_DRAWS = "random-draws", MISTAKE
    DIFFERENT_OUTPUT = "different-output", MISTAKE

    NOT_CHECKED = "not-checked", MISTAKE
    UNEXPLAINED = "unexplained", MISTAKE
