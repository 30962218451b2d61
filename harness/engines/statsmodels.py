"""The engine for statsmodels' OLS, WLS and GLM, fitted to r2check's design matrix."""

import gc
from functools import partial
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import OLS, WLS, RegressionResults

from harness.adapters import statsmodels as adapter
from harness.cases.model import Model
from harness.common.arrays import Floats
from harness.engines.deserialize import deserialize_covariance
from harness.model.covariance_spec import CovarianceSpec
from harness.model.record import FitMetadata
from harness.model.statistics import Statistics
from harness.solver.linear_record import LinearRecord
from harness.solver.out_of_sample import cross_validate, predict_complete_rows
from harness.solver.regression_data import NewData, RegressionData


def fit(
    sample: RegressionData, model: Model | None = None, method: str = "pinv", hasconst: bool | None = None
) -> LinearRecord:
    """Return the record of statsmodels' fit to `sample`. `method` and `hasconst` apply to least squares.

    Only an ANOVA needs `model`, because `anova_lm` takes its terms from a formula.
    """
    post_estimation = sample.post_estimation
    is_glm = sample.family.is_glm
    solve = _fit_glm if is_glm else partial(_fit_least_squares, method=method, hasconst=hasconst)
    result = solve(sample, **_build_covariance_options(post_estimation.vcov))
    statistics = adapter.extract_statistics(result)
    if not is_glm:
        statistics["fitted"] = sample.add_offset(statistics["fitted"])
    elif sample.family.name != sample.family.distribution:
        statistics = adapter.drop_likelihood_statistics(statistics)

    # With a robust covariance, statsmodels' intervals would be robust too, and R's are not.
    is_classical = is_glm or post_estimation.vcov.kind == "classical"
    classical_result = (
        result if is_classical else RegressionResults(result.model, result.params, result.normalized_cov_params)
    )
    if post_estimation.test:
        statistics |= _predict_test_rows(classical_result, post_estimation.test, is_glm=is_glm)
    if post_estimation.folds is not None:
        statistics["out_of_fold"] = cross_validate(
            sample, lambda training, rows: _predict_mean(solve(training), rows, is_glm=is_glm)
        )
    if post_estimation.reduced_sample and not is_glm:
        f, p, df = classical_result.compare_f_test(solve(post_estimation.reduced_sample))
        statistics |= {"nested.df": float(df), "nested.f": float(f), "nested.p": float(p)}
    if post_estimation.anova and model:
        from harness.engines.statsmodels_anova import compute_anova

        statistics |= compute_anova(sample, model, result)
    covariance = deserialize_covariance(adapter.extract_covariance(result), post_estimation.vcov)
    return LinearRecord(sample, statistics, FitMetadata(covariance=covariance))


def _fit_least_squares(sample: RegressionData, method: str, hasconst: bool | None, **options: Any) -> Any:
    if sample.weights is None:
        return OLS(sample.response_less_offset, sample.matrix, hasconst=hasconst).fit(method=method, **options)
    return WLS(sample.response_less_offset, sample.matrix, weights=sample.weights, hasconst=hasconst).fit(
        method=method, **options
    )


def _fit_glm(sample: RegressionData, **options: Any) -> Any:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    family = sample.family
    response = sample.response
    weights = sample.weights
    link = getattr(families.links, adapter.STATSMODELS_LINKS[family.link])()
    statsmodels_family = getattr(families, adapter.STATSMODELS_FAMILIES[family.distribution])(link, check_link=False)
    if sample.trials is not None and weights is not None:
        response = np.column_stack([response, 1 - response]) * sample.trials[:, None]
        weights = np.divide(weights, sample.trials, out=np.zeros(len(weights)), where=sample.trials > 0)
    model = GLM(response, sample.matrix, statsmodels_family, sample.offset, var_weights=weights)
    result = model.fit(scale="X2" if family.name != family.distribution else None, **options)
    gc.collect(0)  # each IRLS iteration leaves a copy of the matrix in a reference cycle
    return result


def _build_covariance_options(vcov: CovarianceSpec) -> dict[str, Any]:
    if vcov.kind == "cluster" and vcov.by:
        return {"cov_type": "cluster", "cov_kwds": {"groups": vcov.by.values}}
    if vcov.kind == "newey-west":
        return {"cov_type": "HAC", "cov_kwds": {"maxlags": vcov.lag}}
    return {} if vcov.kind == "classical" else {"cov_type": vcov.kind}


def _predict_mean(result: Any, rows: NewData, *, is_glm: bool) -> Floats:
    if is_glm:
        return np.asarray(result.predict(rows.matrix, offset=rows.offset))
    return np.asarray(result.predict(rows.matrix) + (0 if rows.offset is None else rows.offset))


def _predict_test_rows(result: Any, test: NewData, *, is_glm: bool) -> Statistics:
    if is_glm:
        return {"predictions.fit": predict_complete_rows(test, partial(_predict_mean, result, is_glm=True))}

    def predict_with_intervals(rows: NewData) -> Floats:
        offset = 0 if rows.offset is None else rows.offset[:, None]
        return np.asarray(adapter.predict_with_intervals(result, rows.matrix) + offset)

    return dict(zip(adapter.PREDICTION_COLUMNS, predict_complete_rows(test, predict_with_intervals).T, strict=True))


# The options that may reproduce R's fit, and R's statistics. run/option_search.py tests each before it is suggested.
SOLVER_OPTIONS = {'fit(method="qr")': partial(fit, method="qr")}
STATISTIC_OPTIONS = {"hasconst=False": ("tss-convention", partial(fit, hasconst=False))}
