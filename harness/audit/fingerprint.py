"""Hashes and summaries of a fit, used to select which pairs of fits to compare in full."""

import hashlib
from functools import cached_property

import numpy as np

from harness.common.arrays import Floats
from harness.model.record import ModelRecord
from harness.solver.linear_record import LinearRecord

_SCREENING_TOLERANCE = 1e-6  # relative to `response_scale`; it only screens pairs for the full comparison
_MINHASH_SIZE = 256


class FitFingerprint:
    """Summaries of `fit`. All but the digests are independent of the row order."""

    def __init__(self, fit: ModelRecord) -> None:
        self.fit = fit
        sample = fit.sample
        fitted = fit.statistics.get("fitted", sample.response)
        if "fitted" not in fit.statistics and isinstance(fit, LinearRecord):
            fitted = fit.sample.predict(fit.statistics["coefficients"])
        root_weight = sample.compute_norm(np.ones(len(fitted))) or 1
        # Neither changes with the coding, the scale of the weights, or an offset that is subtracted from the response.
        self.residual_rms = sample.compute_norm(sample.response - fitted) / root_weight
        self.response_scale = sample.response_norm / root_weight

    def may_be_same_fit(self, other: "FitFingerprint") -> bool:
        """Return True if `other` has the same row count and nearly the same residual norm."""
        return (
            self.fit.sample.n == other.fit.sample.n
            and abs(self.residual_rms - other.residual_rms) <= _SCREENING_TOLERANCE * self.response_scale
        )

    def count_differing_statistics(self, other: "FitFingerprint") -> int:
        """Return how many of the coefficients, standard errors and R² differ from those of `other`, from 0 to 3.

        Among equal fits, this is lowest for the one with the same coding and covariance.
        """
        return sum(
            left != right for left, right in zip(self._statistic_minhashes, other._statistic_minhashes, strict=True)
        )

    def compute_similarity(self, other: "FitFingerprint") -> float:
        """Return a score from 0 to 4, from the data values shared with `other` and the ratio of the residual norms."""
        jaccard_indices = (
            len(a & b) / (len(a | b) or 1) for a, b in zip(self._sample_minhashes, other._sample_minhashes, strict=True)
        )
        low, high = sorted([self.residual_rms, other.residual_rms])
        return sum(jaccard_indices) + (low / high if high > 0 else 0)

    @cached_property
    def digest(self) -> bytes:
        """A hash that is equal for two fits that differ only in their source location."""
        sample, metadata = self.fit.sample, self.fit.metadata
        labels = (
            sample.names,
            self._estimator,
            metadata.interface,
            metadata.penalty,
            metadata.solver_tolerance,
            metadata.covariance,
        )
        arrays = (sample.matrix, sample.response, sample.weights, sample.offset, sample.instruments)
        hasher = hashlib.sha256(repr(labels).encode())
        for part in (*arrays, *self.fit.statistics.values()):
            hasher.update(np.ascontiguousarray(np.nan if part is None else part, dtype=float).ravel().data)
        return hasher.digest()

    @cached_property
    def model_digest(self) -> bytes:
        """Equal for two fits with the same family, response, weights, offset and columns, in any column order."""
        sample = self.fit.sample
        vectors = map(_hash_values, (sample.response, sample.weights, sample.offset, sample.instruments))
        columns = sorted(map(_hash_values, sample.matrix.T))
        return hashlib.sha256(b"".join([repr(self._estimator).encode(), *vectors, *columns])).digest()

    @cached_property
    def _estimator(self) -> tuple[object, ...]:
        """What defines the estimator, beside the arrays of the sample."""
        if isinstance(self.fit, LinearRecord):
            return self.fit.sample.family, _hash_values(self.fit.sample.trials)
        return self.fit.model_class, sorted(self.fit.settings.items())

    @cached_property
    def _statistic_minhashes(self) -> list[frozenset[int]]:
        return [
            _compute_minhash(np.ravel(self.fit.statistics.get(name, [])))
            for name in ("coefficients", "std_errors", "r2")
        ]

    @cached_property
    def _sample_minhashes(self) -> list[frozenset[int]]:
        sample = self.fit.sample
        return [_compute_minhash(values) for values in (sample.response, sample.matrix, sample.matrix.sum(axis=0))]


def _hash_values(values: Floats | None) -> bytes:
    """Return the SHA-256 of `values`. Adding 0.0 converts -0.0 to 0.0."""
    return hashlib.sha256(b"" if values is None else (values + 0.0).tobytes()).digest()


def _compute_minhash(values: Floats) -> frozenset[int]:
    """Return the MinHash of `values` at float32 precision, whose overlap with another estimates that of the values."""
    bits = values.astype(np.float32).ravel().view(np.uint32)
    return frozenset(np.unique(bits * np.uint32(2654435761))[:_MINHASH_SIZE].tolist())  # Knuth's multiplicative hash
