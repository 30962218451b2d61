"""The script that a user writes by hand: python baseline.py both|statsmodels TASK DATA FORMULA...

For each formula it prints one statistic of TASK from R (only with `both`), and the same one from statsmodels.
"""

import sys

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

R_CODE = {
    "lm": "summary(lm(formula, data))$r.squared",
    "weights": "summary(do.call(lm, list(formula, quote(data), quote(x2 > -1), quote(1/(1 + x1^2)))))$r.squared",
    "logistic": "with(summary(glm(formula, binomial, data)), 1 - deviance / null.deviance)",
    "anova": "drop1(lm(formula, data))['x1', 'Sum of Sq']",
    "cluster": "sqrt(sandwich::vcovCL(lm(formula, data), cluster = data$g)['x1', 'x1'])",
    "test": """fit <- lm(formula, data)
        predicted <- predict(fit, data, interval = "confidence")
        predict(fit, data, interval = "prediction")
        r_squared(data$y, predicted[, "fit"])""",
    "folds": """predicted <- numeric(nrow(data))
        for (k in unique(data$fold)) {
          is_held_out <- data$fold == k
          predicted[is_held_out] <- predict(lm(formula, data[!is_held_out, ]), data[is_held_out, ])
        }
        r_squared(data$y, predicted)""",
}


def compute_r_squared(y, predicted):
    return 1 - ((y - predicted) ** 2).sum() / ((y - y.mean()) ** 2).sum()


def fit_ols(formula):
    fit = smf.ols(formula, data).fit()
    compute_r_squared(fit.model.endog, fit.fittedvalues)
    return fit.rsquared


def fit_weighted(formula):
    rows = data[data.x2 > -1]
    return smf.wls(formula, rows, weights=1 / (1 + rows.x1**2)).fit().rsquared


def fit_logistic(formula):
    from statsmodels.genmod.families import Binomial

    fit = smf.glm(formula, data, family=Binomial()).fit()
    return 1 - fit.deviance / fit.null_deviance


def compute_anova(formula):
    from statsmodels.stats.anova import anova_lm

    return anova_lm(smf.ols(formula, data).fit(), typ=2).sum_sq["x1"]


def compute_cluster_error(formula):
    return smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(data.g)[0]}).bse["x1"]


def score_predictions(formula):
    return compute_r_squared(data.y, smf.ols(formula, data).fit().get_prediction(data).summary_frame()["mean"])


def cross_validate(formula):
    predicted = np.empty(len(data))
    for k in data.fold.unique():
        is_held_out = data.fold == k
        predicted[is_held_out] = smf.ols(formula, data[~is_held_out]).fit().predict(data[is_held_out])
    return compute_r_squared(data.y, predicted)


def make_r_function(code):
    """Return a function of a formula that evaluates the R `code` on the data."""
    from rpy2 import robjects
    from rpy2.robjects import pandas2ri

    with (robjects.default_converter + pandas2ri.converter).context():
        r_data = robjects.conversion.get_conversion().py2rpy(data)
    robjects.r("bs <- splines::bs; r_squared <- function(y, fit) 1 - sum((y - fit)^2) / sum((y - mean(y))^2)")
    function = robjects.r(f"function(formula, data) {{ {code} }}")
    return lambda formula: function(robjects.Formula(formula), r_data)[0]


TASKS = {
    "lm": fit_ols,
    "weights": fit_weighted,
    "logistic": fit_logistic,
    "anova": compute_anova,
    "cluster": compute_cluster_error,
    "test": score_predictions,
    "folds": cross_validate,
}

libraries, task, path, *formulas = sys.argv[1:]
data = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
fitters = [make_r_function(R_CODE[task]), TASKS[task]] if libraries == "both" else [TASKS[task]]
for formula in formulas:
    print(*(fit(formula) for fit in fitters))
