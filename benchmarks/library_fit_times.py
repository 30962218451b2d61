"""Print the seconds that R and statsmodels take to fit loaded data: library_fit_times.py DATA FORMULA..."""

import statistics
import sys
import timeit
from functools import partial

import pandas as pd
import statsmodels.formula.api as smf
from rpy2 import robjects
from rpy2.robjects import pandas2ri
from statsmodels.regression.linear_model import OLS

path, *formulas = sys.argv[1:]
data = pd.read_parquet(path)
with (robjects.default_converter + pandas2ri.converter).context():
    robjects.globalenv["data"] = data
fit_in_r = robjects.r("function(formula) summary(lm(as.formula(formula), data))$r.squared")
models = [smf.ols(formula, data) for formula in formulas]


def fit_all(*, from_formula: bool) -> None:
    """Fit each formula in R and in statsmodels, which builds its design matrix again only if `from_formula`."""
    for formula, model in zip(formulas, models, strict=True):
        fit_in_r(formula)
        fit = (smf.ols(formula, data) if from_formula else OLS(model.endog, model.exog)).fit()
        _ = fit.rsquared, fit.f_pvalue, fit.pvalues, fit.aic


# As the baseline fits, and then with statsmodels' matrix already built.
for from_formula in (True, False):
    print(statistics.median(timeit.repeat(partial(fit_all, from_formula=from_formula), number=1, repeat=15)))
