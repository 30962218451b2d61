"""The user's scikit-learn estimator, inside any nesting of search, Pipeline and TransformedTargetRegressor."""

from dataclasses import replace
from typing import Any

import numpy as np

from harness.adapters import sklearn as adapter
from harness.adapters.base import ExtractedFit
from harness.common.arrays import Floats
from harness.common.errors import InputError
from harness.model.record import FitMetadata
from harness.solver.regression_data import RegressionData


class UserEstimator:
    """A fitted estimator, unwrapped to its transformers and its final step.

    Responses and predictions are on the scale of the linear model: log(y) for `func=np.log`, y for a scaler.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = step = getattr(estimator, "best_estimator_", estimator)
        self.transformers: list[Any] = []
        self.target_transformer: Any = None
        self.fit_parameter_prefix = ""  # routes a parameter of `estimator.fit` to `final_step`
        while True:
            if hasattr(step, "steps"):
                self.transformers += adapter.list_transformers(step)
                name, step = step.steps[-1]
                self.fit_parameter_prefix += f"{name}__"
            elif hasattr(step, "regressor_") and hasattr(step, "transformer_"):
                self.target_transformer, step = step.transformer_, step.regressor_
            elif hasattr(step, "best_estimator_"):
                step = step.best_estimator_
            else:
                break
        self.final_step = step
        self.feature_names = getattr([*self.transformers, step][0], "feature_names_in_", None)
        self.has_nonlinear_target = (
            self.target_transformer is not None and adapter.find_affine_inverse(self.target_transformer) is None
        )

    def transform_input(self, x: Any) -> Any:
        """Return `x` after all the transformers, which is the input of the final step."""
        for transformer in self.transformers:
            x = transformer.transform(x)
        return x

    def extract_fit(self, x: Any) -> ExtractedFit:
        """Return the fit of the final step, given the input `x` of the outermost estimator."""
        fit = adapter.extract_fit(self.final_step, self.transform_input(x))
        adapter.set_transformed_names(fit, self.transformers)
        if self.target_transformer is not None:
            adapter.undo_target_scaling(fit, self.target_transformer)
        return fit

    def predict(self, x: Any) -> Floats:
        """Return the mean response, which for a classifier is the probability of `classes_[1]`."""
        return self._predict_with(self.estimator, x)

    def _predict_with(self, estimator: Any, x: Any) -> Floats:
        if hasattr(self.final_step, "classes_"):
            name, class_count = type(self.final_step).__name__, len(self.final_step.classes_)
            if not hasattr(estimator, "predict_proba"):
                raise InputError(f"{name} has no predict_proba, and class labels cannot be compared with R's fit")
            if class_count != 2:
                raise InputError(f"{name} has {class_count} classes; expected 2")
            return np.asarray(estimator.predict_proba(x), dtype=float)[:, 1]
        predicted = np.asarray(estimator.predict(x), dtype=float).ravel()
        if self.has_nonlinear_target:
            return np.asarray(adapter.transform_target(self.target_transformer, predicted))
        return predicted

    def compute_score(self, x: Any, y: Floats, weights: Floats | None) -> float:
        """Return the estimator's `score` for the input `x`, the response `y` and `weights`."""
        if self.has_nonlinear_target:
            return float(self.final_step.score(self.transform_input(x), y, sample_weight=weights))
        return float(self.estimator.score(x, y, sample_weight=weights))

    def refit_and_predict(self, x: Any, y: Floats, weights: Floats | None, new_x: Any) -> Floats:
        """Fit a clone of the estimator, and return its predictions for `new_x`. `weights` include `class_weight`."""
        from sklearn.base import clone

        if weights is not None:
            weights = weights / self._compute_class_factors(y)
        parameters = {} if weights is None else {f"{self.fit_parameter_prefix}sample_weight": weights}
        if self.has_nonlinear_target:
            y = adapter.transform_target(self.target_transformer, y, inverse=True)
        if hasattr(self.final_step, "classes_"):
            if not np.isin(y, (0, 1)).all():
                raise ValueError("a classifier cannot be fitted to proportions")
            y = self.final_step.classes_[y.astype(int)]
        return self._predict_with(clone(self.estimator).fit(x, y, **parameters), new_x)

    def _compute_class_factors(self, response: Floats) -> Floats:
        return np.asarray(adapter.apply_class_weight(self.final_step, response, np.ones(len(response))))

    def add_class_weight(self, sample: RegressionData, coefficients: Floats, metadata: FitMetadata) -> RegressionData:
        """Return `sample` with the weights of a fit that has `class_weight`.

        An estimator does not store `sample_weight`. The candidates are the value that gives R's weights, None, and R's
        weights themselves. The one with the smallest gradient at `coefficients` is chosen.
        """
        if not getattr(self.final_step, "class_weight", None):
            return sample
        response, weights = sample.response, sample.weights
        candidates: list[Floats | None] = [None]
        if weights is not None:
            factors = self._compute_class_factors(response)
            candidates = [weights / np.where(factors > 0, factors, 1), None, weights]
        residuals = response - sample.predict(coefficients)
        ridge_gradient = (metadata.penalty.ridge if metadata.penalty else 0) * coefficients * sample.is_varying

        def compute_gradient_norm(row_weights: Floats) -> float:
            gradient = sample.matrix.T @ (row_weights * residuals) - ridge_gradient
            return round(float(np.linalg.norm(gradient) / row_weights.sum()), 10)  # proportional weights tie

        products = [adapter.apply_class_weight(self.final_step, response, candidate) for candidate in candidates]
        return replace(sample, weights=min(products, key=compute_gradient_norm))
