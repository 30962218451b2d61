"""Convert what an adapter extracted, in this process or in the user's, to a model record."""

from dataclasses import replace
from typing import Any

import numpy as np

from harness.adapters.base import ExtractedCovariance, ExtractedFit, ExtractedMetadata
from harness.common.arrays import Integers
from harness.common.errors import InputError
from harness.model.covariance_spec import CLASSICAL, CovarianceSpec, RowIndex
from harness.model.record import FitMetadata, ModelRecord, Penalty
from harness.model.sample import Sample
from harness.solver.family import LEAST_SQUARES, Family
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData


def decode_fit(encoded: dict[str, Any]) -> ExtractedFit:
    """Return the fit that `encode_value` in audit/injected/serialize.py converted to `encoded`."""
    fields = _decode_arrays(encoded)
    fields["metadata"] = ExtractedMetadata(**fields["metadata"])
    if fields["covariance"] is not None:
        fields["covariance"] = ExtractedCovariance(**fields["covariance"])
    return ExtractedFit(**fields)


def _decode_arrays(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("bytes"), bytes):
        return np.frombuffer(value["bytes"], value["dtype"]).reshape(value["shape"])
    return {key: _decode_arrays(item) for key, item in value.items()}


def deserialize_fit(fit: ExtractedFit, rows: Integers | None = None, source: str = "") -> ModelRecord:
    """Return `fit` as a LinearRecord if its model class is "linear", and otherwise as a plain ModelRecord.

    `rows` is the presumed index of each row in R's table, which the comparison verifies. It defaults to the integer
    row labels of `fit`, or else to 0, 1, 2, …. `source` is the FILE:LINE of the call that made the fit.
    """
    if fit.response is None:
        raise InputError(f"the {fit.library} adapter extracted no response")
    arrays = {"matrix": fit.matrix, "response": fit.response, "weights": fit.weights, "instruments": fit.instruments}
    for name, values in arrays.items():
        if values is not None and not np.isfinite(np.sum(values)):
            raise InputError(f"the {name} of your fit has missing or infinite values, so its figures are NaN")
    if rows is None:
        rows = infer_row_indices(fit.row_labels, len(fit.response))
    has_intercept = bool(fit.names) and bool((fit.matrix[:, 0] == 1).all())
    sample_fields = (fit.names, fit.matrix, fit.response, fit.weights, fit.offset, rows, has_intercept)
    metadata = replace(
        deserialize_metadata(fit.metadata), source=source, covariance=deserialize_covariance(fit.covariance)
    )
    if fit.model_class == "linear":
        regression_data = RegressionData(*sample_fields, "yours", family=deserialize_family(fit), trials=fit.trials)
        return LinearRecord(regression_data, dict(fit.statistics), metadata, settings=fit.settings)
    sample = Sample(*sample_fields, "yours", instruments=fit.instruments)
    return ModelRecord(sample, dict(fit.statistics), metadata, model_class=fit.model_class, settings=fit.settings)


def deserialize_linear_fit(fit: ExtractedFit, rows: Integers | None = None, source: str = "") -> LinearRecord:
    """Return `deserialize_fit(fit, rows, source)`, or raise InputError if the model class of `fit` is not "linear"."""
    record = deserialize_fit(fit, rows, source)
    if not isinstance(record, LinearRecord):
        raise InputError(f"a model of class {fit.model_class!r} cannot be compared with R's lm or glm")
    return record


def infer_row_indices(row_labels: Any, row_count: int) -> Integers:
    """Return `row_labels` if they are integers, and otherwise the indices up to `row_count`."""
    labels = np.asarray(row_labels)
    return labels if labels.dtype.kind == "i" else np.arange(row_count)


def deserialize_family(fit: ExtractedFit) -> Family:
    """Return the family and the link of `fit`."""
    return Family(*fit.family) if fit.family else LEAST_SQUARES


def deserialize_metadata(metadata: ExtractedMetadata) -> FitMetadata:
    """Return `metadata` as a FitMetadata that has no source and no covariance."""
    return FitMetadata(
        interface=metadata.interface,
        penalty=None if metadata.penalty is None else Penalty(*metadata.penalty),
        solver_tolerance=metadata.solver_tolerance,
        has_names=metadata.has_names,
    )


def deserialize_covariance(
    covariance: ExtractedCovariance | None, requested: CovarianceSpec = CLASSICAL
) -> CovarianceSpec | None:
    """Return the estimator `covariance`. If it is of the kind of `requested`, return that, with the case's clusters."""
    if covariance is None:
        return None
    if covariance.kind == requested.kind:
        return requested
    if covariance.index is None:
        return CovarianceSpec(covariance.kind)
    label = "your groups" if covariance.kind == "cluster" else "in your order"
    return CovarianceSpec(covariance.kind, RowIndex(covariance.index.astype(int), label), covariance.lag)
