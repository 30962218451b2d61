"""Convert the argument `yours`, in any of its forms, to a model record."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from harness.adapters import find_library
from harness.adapters import statsmodels as statsmodels_adapter
from harness.adapters.base import UnsupportedModelError
from harness.cases.model import Model
from harness.common.arrays import Integers
from harness.common.errors import InputError
from harness.comparison.row_alignment import align_rows
from harness.engines.deserialize import deserialize_linear_fit
from harness.engines.rounded_statistics import build_rounded_record
from harness.engines.statsmodels_queries import query_statsmodels
from harness.run.estimator_reader import EstimatorReader
from harness.run.user_frames import UserFrames
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData

_ACCEPTED_FORMS = "a statsmodels result, a scikit-learn estimator or pipeline, (estimator, X), or a dict of figures"


class UserModel:
    """The value of `yours`. `frame` and `test_frame` are the DataFrames that were passed to `compare`, if any were."""

    def __init__(self, value: Any, frame: Any = None, test_frame: Any = None) -> None:
        self._fitted_object, x = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
        self._frames = UserFrames(frame, test_frame)
        self.estimator_reader: EstimatorReader | None = None
        library = find_library(self._fitted_object)
        if library == "statsmodels":
            if not hasattr(self._fitted_object, "params"):
                raise InputError(
                    "yours is a statsmodels model that has not been fitted", hint="pass the result of fit()"
                )
        elif not isinstance(self._fitted_object, Mapping):
            if not (library == "sklearn" or hasattr(self._fitted_object, "predict")):
                raise InputError(f"yours is a {type(value).__name__}", hint=f"pass {_ACCEPTED_FORMS}")
            self.estimator_reader = EstimatorReader(self._fitted_object, x, self._frames)

    def fit(self, reference: RegressionData, model: Model) -> LinearRecord:
        """Return the record of the user's fit. R's sample `reference` supplies what the object does not store."""
        if isinstance(self._fitted_object, Mapping):
            return build_rounded_record(self._fitted_object, reference, self._frames.get_row_labels(reference.rows))
        if self.estimator_reader:
            with _convert_read_errors(hint="if it does not predict from the table's columns, pass (estimator, X)"):
                return self.estimator_reader.build_record(reference, model)
        return self._read_statsmodels_result(reference, model)

    def _read_statsmodels_result(self, reference: RegressionData, model: Model) -> LinearRecord:
        result = self._fitted_object
        with _convert_read_errors():
            fit = statsmodels_adapter.extract_fit(result)
        record = deserialize_linear_fit(fit, self._frames.find_row_indices(fit.row_labels, len(fit.matrix)))
        options = reference.post_estimation
        if not (options.test or options.anova or options.reduced_sample or options.folds is not None):
            return record
        row_indices = _match_all_rows(reference, record.sample)
        if row_indices is None:
            return record
        statistics = query_statsmodels(result, reference, record, row_indices, self._frames.get_test_frame(model))
        return replace(record, statistics=record.statistics | statistics)


@contextmanager
def _convert_read_errors(hint: str = "") -> Iterator[None]:
    """Suppress the warnings of the user's object, and convert any exception from it to an InputError with `hint`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        if not isinstance(error, UnsupportedModelError):
            reason = f"{type(error).__name__}: {reason}"
        raise InputError(f"yours cannot be read: {reason}", hint=hint) from None


def _match_all_rows(reference: RegressionData, candidate: RegressionData) -> Integers | None:
    """Return the index in `candidate` of each row of `reference`, or None if some row has no match."""
    alignment = align_rows(reference, candidate)
    if alignment is None or len(alignment.reference) < len(reference.rows):
        return None
    return alignment.candidate[np.argsort(alignment.reference)]
