"""The engine for scikit-learn's estimator of each family, fitted with its defaults to r2check's design matrix."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.metrics import d2_log_loss_score

from harness.adapters.sklearn import extract_convergence, extract_metadata
from harness.common.arrays import Floats
from harness.common.errors import InputError
from harness.engines.deserialize import deserialize_metadata
from harness.model.statistics import Statistics
from harness.solver.linear_record import LinearRecord
from harness.solver.out_of_sample import cross_validate, predict_complete_rows
from harness.solver.regression_data import NewData, RegressionData

_ESTIMATORS = {
    ("binomial", "logit"): linear_model.LogisticRegression,
    ("poisson", "log"): linear_model.PoissonRegressor,
    ("Gamma", "log"): linear_model.GammaRegressor,
    ("gaussian", "identity"): linear_model.LinearRegression,
    ("gaussian", "log"): partial(linear_model.TweedieRegressor, power=0, link="log"),
    ("inverse.gaussian", "log"): partial(linear_model.TweedieRegressor, power=3, link="log"),
}


class _FittedEstimator:
    """The estimator for the family of `sample`, constructed with `options` and fitted to `sample`."""

    def __init__(self, sample: RegressionData, options: dict[str, float]) -> None:
        family = sample.family
        if (family.distribution, family.link) not in _ESTIMATORS:
            raise InputError(f"scikit-learn has no estimator for {family.name} with the {family.link} link")
        if sample.offset is not None and not family.is_linear:
            raise InputError("scikit-learn has no offset")
        # The estimator fits the intercept, as it does by default, provided that there is another column.
        self.fits_intercept = sample.intercept and len(sample.names) > 1
        self.is_logistic = family.distribution == "binomial"
        self.x = self._select_features(sample.matrix)
        self.y = sample.response_less_offset
        self.weights = sample.weights
        if self.is_logistic and (self.y % 1).any():
            # LogisticRegression accepts no proportions, so each row becomes a weighted success and failure.
            self.weights = np.append(self.y, 1 - self.y) * (1 if self.weights is None else np.tile(self.weights, 2))
            self.x = np.vstack([self.x, self.x])
            self.y = np.repeat([1.0, 0.0], len(self.y))
        self.estimator: Any = _ESTIMATORS[family.distribution, family.link](
            fit_intercept=self.fits_intercept, **options
        )
        self.estimator.fit(self.x, self.y, sample_weight=self.weights)

    def _select_features(self, matrix: Floats) -> Floats:
        return matrix[:, 1:] if self.fits_intercept else matrix

    def predict(self, rows: NewData | RegressionData) -> Floats:
        """Return the mean response of `rows`, including their offset."""
        x = self._select_features(rows.matrix)
        predicted = self.estimator.predict_proba(x)[:, 1] if self.is_logistic else self.estimator.predict(x)
        return np.asarray(predicted if rows.offset is None else predicted + rows.offset)


def fit(sample: RegressionData, **options: float) -> LinearRecord:
    """Return the record of scikit-learn's estimator on `sample`. `options` go to its constructor."""
    model = _FittedEstimator(sample, options)
    post_estimation = sample.post_estimation
    estimator = model.estimator
    slopes = np.ravel(estimator.coef_)
    statistics: Statistics = {
        "coefficients": np.append(estimator.intercept_, slopes) if model.fits_intercept else slopes,
        "fitted": model.predict(sample),
    }
    if not model.is_logistic:
        statistics["r2"] = float(estimator.score(model.x, model.y, sample_weight=model.weights))
    elif len(model.y) == len(sample.rows):  # `score` would return the accuracy
        statistics["r2"] = float(d2_log_loss_score(model.y, statistics["fitted"], sample_weight=model.weights))
    if sample.family.is_linear:
        statistics["rank"] = float(estimator.rank_ + model.fits_intercept)
    else:
        statistics |= extract_convergence(estimator)
    if post_estimation.test:
        statistics["predictions.fit"] = predict_complete_rows(post_estimation.test, model.predict)
    if post_estimation.folds is not None:
        statistics["out_of_fold"] = cross_validate(
            sample, lambda training, rows: _FittedEstimator(training, options).predict(rows)
        )
    return LinearRecord(sample, statistics, deserialize_metadata(extract_metadata(estimator, model.x)))


SOLVER_OPTIONS = {f"LinearRegression(tol={tol:g})": partial(fit, tol=tol) for tol in (1e-15, 1e-12, 1e-9)}
