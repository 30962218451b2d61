"""Build the record of an estimator passed as `yours`.

An estimator stores its coefficients, but not its rows, response or weights. Those are taken from R's sample, which is
`reference` throughout.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from harness.cases.model import Model
from harness.common.arrays import Floats, Integers
from harness.common.errors import InputError
from harness.data.table import to_pandas
from harness.diagnosis.linear.model_search import accept_as_solution
from harness.engines.deserialize import deserialize_family, deserialize_metadata
from harness.engines.post_estimation import build_test_matrix, get_test_data
from harness.engines.rounded_statistics import build_rounded_record
from harness.engines.sklearn_estimator import UserEstimator
from harness.engines.sklearn_queries import query_estimator
from harness.model.record import FitMetadata
from harness.model.statistics import Statistics
from harness.run.user_frames import UserFrames
from harness.run.x_alignment import align_x_rows
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import PostEstimationOptions, RegressionData


class EstimatorReader:
    """Reads `estimator`, which has a `predict` method. `x` is the X of `yours=(estimator, X)`, or None."""

    def __init__(self, estimator: Any, x: Any, frames: UserFrames) -> None:
        self._outer_estimator = estimator
        self._x = x
        self._frames = frames
        self._x_rows: Integers | None = None  # the table row index of each row of `x`
        self.has_known_columns = False  # whether `build_record` found the estimator's design matrix

    @cached_property
    def _estimator(self) -> UserEstimator:
        return UserEstimator(self._outer_estimator)

    def build_record(self, reference: RegressionData, model: Model) -> LinearRecord:
        """Return the record of the estimator, from its columns, or else its coefficients, or else its predictions."""
        final_step = self._estimator.final_step
        if not hasattr(final_step, "coef_"):
            return self._read_predictions(reference, model)
        if np.ndim(final_step.coef_) > 1 and len(final_step.coef_) > 1:
            raise InputError(f"yours has {len(final_step.coef_)} responses, and R's model has one")
        if self._x is None and not (hasattr(final_step, "feature_names_in_") or self._estimator.transformers):
            return self._read_coefficients(reference, final_step.coef_.shape[-1])
        self.has_known_columns = True
        return self._read_with_columns(reference, model)

    def substitute_columns(self, sample: RegressionData, model: Model) -> RegressionData | None:
        """Return `sample` with the estimator's matrix and family, on the rows that X has; None if it has none."""
        is_kept = slice(None) if self._x is None else np.isin(sample.rows, self._align_x(sample, model))
        rows = sample.rows[is_kept]
        if not len(rows):
            return None
        fit = self._estimator.extract_fit(self._select_input(rows, model))
        family = deserialize_family(fit)
        # A linear model can subtract the offset from y. A Poisson model can fit y / exposure, weighted by exposure.
        can_absorb_offset = family.is_linear or (family.distribution, family.link) == ("poisson", "log")
        candidate = RegressionData(
            names=fit.names,
            matrix=fit.matrix,
            response=sample.response[is_kept],
            weights=None if sample.weights is None else sample.weights[is_kept],
            offset=sample.offset[is_kept] if sample.offset is not None and can_absorb_offset else None,
            rows=rows,
            intercept=fit.names[:1] == ["Intercept"],
            built_by="python",
            family=family,
        )
        metadata = deserialize_metadata(fit.metadata)
        return self._estimator.add_class_weight(candidate, fit.statistics["coefficients"], metadata)

    def _read_with_columns(self, reference: RegressionData, model: Model) -> LinearRecord:
        """Return the record of a linear estimator whose input is known, from X or from its feature names."""
        candidate = self.substitute_columns(reference, model)
        if candidate is None:
            raise _make_alignment_error()
        x = self._select_input(candidate.rows, model)
        fit = self._estimator.extract_fit(x)
        statistics = fit.statistics
        is_linear = candidate.family.is_linear
        if is_linear:
            statistics["fitted"] = candidate.add_offset(statistics["fitted"])
        elif candidate.offset is not None:  # it predicts rates
            statistics["fitted"] = statistics["fitted"] * np.exp(candidate.offset)
        # A classifier's score is its accuracy, and that of a model of rates has another null model than R's.
        if not hasattr(self._estimator.final_step, "classes_") and (is_linear or candidate.offset is None):
            y = candidate.response_less_offset if is_linear else candidate.response
            statistics["r2"] = self._estimator.compute_score(x, y, candidate.weights)
        if len(candidate.rows) == len(reference.rows):
            statistics |= self._query_post_estimation(x, reference, model)
        return LinearRecord(candidate, statistics, replace(deserialize_metadata(fit.metadata), is_sample_inferred=True))

    def _read_predictions(self, reference: RegressionData, model: Model) -> LinearRecord:
        """Return the record of an estimator without `coef_`: its predictions, in the order of R's rows."""
        if self._x is not None and not np.isin(reference.rows, self._align_x(reference, model)).all():
            raise _make_alignment_error()
        x = self._select_input(reference.rows, model)
        statistics = {"fitted": self._estimator.predict(x)} | self._query_post_estimation(x, reference, model)
        return LinearRecord(reference, statistics, FitMetadata(interface="arrays", is_sample_inferred=True))

    def _read_coefficients(self, reference: RegressionData, feature_count: int) -> LinearRecord:
        """Return the record of an estimator fitted on an unnamed array, which has only coefficients and metadata."""
        fit = self._estimator.extract_fit(np.zeros((1, feature_count)))
        coefficients = fit.statistics["coefficients"]
        metadata = replace(deserialize_metadata(fit.metadata), is_sample_inferred=True)
        family = deserialize_family(fit)
        if (family.distribution, family.link) == (reference.family.distribution, reference.family.link):
            if not self._is_predict_linear(coefficients, feature_count, reference):
                raise InputError("yours does not predict by its coefficients alone", hint="pass (estimator, X)")
            for candidate in _generate_scaling_variants(reference):
                x = candidate.matrix[:, -feature_count:]
                if len(coefficients) == len(candidate.names):
                    candidate = self._estimator.add_class_weight(candidate, coefficients, metadata)
                ordered_coefficients = accept_as_solution(candidate, coefficients, metadata)
                if ordered_coefficients is not None:
                    results = query_estimator(self._estimator, reference, x, partial(build_test_matrix, x, reference))
                    return LinearRecord(candidate, {"coefficients": ordered_coefficients, **results}, metadata)
        return build_rounded_record({"coefficients": coefficients}, reference, [])

    def _is_predict_linear(self, coefficients: Floats, feature_count: int, reference: RegressionData) -> bool:
        """Return True if `predict(X)` is the inverse link of `X @ coefficients` at the extremes of R's predictor.

        The rows of X are constructed from `coefficients`, so the estimator's columns need not be known.
        """
        linear_predictor = reference.matrix @ np.nan_to_num(reference.solution.coefficients)
        intercept = coefficients[:-feature_count].sum()
        slopes = coefficients[-feature_count:]
        extremes = np.array([linear_predictor.min(), linear_predictor.max()])
        probe = self._estimator.extract_fit(np.outer(extremes - intercept, slopes) / (slopes @ slopes or 1))
        expected = reference.family.invert_link(probe.matrix @ coefficients)
        tolerance = 1e-6 * np.abs(expected).max() + 1e-12 * abs(intercept)  # wide enough for float32
        return bool((np.abs(probe.statistics["fitted"] - expected) <= tolerance).all())

    def _query_post_estimation(self, x: Any, reference: RegressionData, model: Model) -> Statistics:
        return query_estimator(self._estimator, reference, x, partial(self._build_test_input, x, reference, model))

    def _build_test_input(self, x: Any, reference: RegressionData, model: Model) -> Any:
        """Return the complete test rows in the format of `x`, which is the estimator's input for R's rows."""
        test_frame = self._frames.get_test_frame(model)[get_test_data(reference).is_complete]
        if self._x is None:
            return test_frame[[name for name in x.columns if name in test_frame]]
        if not hasattr(x, "columns"):
            return build_test_matrix(x.toarray() if hasattr(x, "toarray") else x, reference)
        frame = to_pandas(model.columns) if self._frames.data is None else self._frames.data
        frame = frame.iloc[reference.rows]
        columns = {}
        for name in x.columns:
            if name in frame and name in test_frame and np.array_equal(x[name], frame[name]):
                columns[name] = test_frame[name]
            else:
                columns[name] = build_test_matrix(x[[name]], reference)[:, 0]
        return type(x)(columns)

    def _select_input(self, rows: Integers, model: Model) -> Any:
        """Return the estimator's input for the table rows `rows`."""
        if self._x is not None:
            assert self._x_rows is not None
            order = np.argsort(self._x_rows)
            x_indices = order[np.searchsorted(self._x_rows[order], rows)]
            return self._x.iloc[x_indices] if hasattr(self._x, "iloc") else self._x[x_indices]
        feature_names = self._estimator.feature_names
        frame = self._frames.data
        if frame is None:
            column_names = model.columns if feature_names is None else feature_names
            frame = to_pandas({name: model.table.get_column(name) for name in column_names})
        if feature_names is not None:  # a column transformer may have been fitted with columns that it does not use
            frame = frame[[name for name in feature_names if name in frame]]
        return frame.iloc[rows]

    def _align_x(self, sample: RegressionData, model: Model) -> Integers:
        """Return the table row index of each row of X, or −1. The first call, with R's sample, computes it."""
        if self._x_rows is None:
            if not hasattr(self._x, "shape"):
                self._x = np.asarray(self._x)
            row_count = self._x.shape[0]
            expected_rows = []
            if hasattr(self._x, "iloc"):
                expected_rows.append(self._frames.find_row_indices(self._x.index, row_count))
            if row_count == model.table.row_count:
                expected_rows.append(np.arange(row_count))
            elif row_count == len(sample.rows):
                expected_rows.append(sample.rows)
            self._x_rows = align_x_rows(self._x, expected_rows, sample, model)
        return self._x_rows


def _make_alignment_error() -> InputError:
    return InputError("the rows of X could not be matched with the table's", hint="give X the table's index")


def _generate_scaling_variants(reference: RegressionData) -> Iterator[RegressionData]:
    """Yield `reference`, and then `reference` after `StandardScaler`, whose output is an unnamed array."""
    yield reference
    predictors = reference.matrix[:, 1:]
    if reference.intercept and np.ptp(predictors, axis=0).all():
        standardised = (predictors - predictors.mean(axis=0)) / predictors.std(axis=0)
        matrix = np.column_stack([reference.matrix[:, 0], standardised])
        yield replace(reference, matrix=matrix, built_by="python", post_estimation=PostEstimationOptions())
