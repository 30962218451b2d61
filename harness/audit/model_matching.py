"""Pair R's models with the port's fits by their content.

All matching fits are paired before any differing fit is considered. The order of the fits only breaks ties. Pairs are
one to one, except that a refit in R with no Python fit of its own shares that of an identical model. Models on
random rows that have no matching fit are paired by call site instead.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from harness.audit.capture_r import RModel
from harness.audit.capture_types import UncheckedCall
from harness.audit.fingerprint import FitFingerprint
from harness.audit.model_distance import ModelDistance, compute_model_distance
from harness.audit.random_draws import RandomDraws, match_random_draws
from harness.model.comparison_result import ComparisonResult
from harness.model.record import ModelRecord

_SHORTLIST_SIZE = 4  # in a round, each fit is compared in full with this many of the other side's

Pair = tuple[int, int]  # the index of an R model, and the index of a Python fit


class ModelMatcher:
    """Pairs `models` with `fits`. `fit_indices` maps the index of each paired model to the index of its fit.

    The models and fits of `random_draws` are not in `fit_indices`. `unchecked` has both scripts' unchecked calls.
    """

    def __init__(
        self, models: Sequence[RModel], fits: Sequence[ModelRecord], unchecked: Sequence[UncheckedCall] = ()
    ) -> None:
        self.models = models
        self.fits = fits
        self.fit_indices: dict[int, int] = {}
        self._drawn_model_indices: set[int] = set()
        self._matched_fit_indices: set[int] = set()
        self._comparisons: dict[object, ComparisonResult[ModelRecord]] = {}
        self._distances: dict[object, ModelDistance | None] = {}
        with np.errstate(all="ignore"):
            self._reference_fingerprints = [FitFingerprint(model.record) for model in models]
            self._candidate_fingerprints = [FitFingerprint(fit) for fit in fits]
            self._pair_matching_fits()
            self.random_draws = self._pair_random_draws(unchecked)
            self._pair_differing_fits()
        self._pair_refits()

    def compare_pair(self, pair: Pair) -> ComparisonResult[ModelRecord]:
        """Return the cached comparison of the model and the fit whose indices are `pair`."""
        key = (self._get_cache_key(pair), self.models[pair[0]].case.arguments)
        if key not in self._comparisons:
            self._comparisons[key] = self.models[pair[0]].comparator.compare_port(self.fits[pair[1]])
        return self._comparisons[key]

    def _get_cache_key(self, pair: Pair) -> object:
        """Return the digests of `pair`, so that identical fits made in a loop share one comparison."""
        return self._reference_fingerprints[pair[0]].digest, self._candidate_fingerprints[pair[1]].digest

    def _is_unmatched(self, pair: Pair) -> bool:
        is_model_paired = pair[0] in self.fit_indices or pair[0] in self._drawn_model_indices
        return not is_model_paired and pair[1] not in self._matched_fit_indices

    def _list_unmatched_pairs(self) -> list[Pair]:
        return list(filter(self._is_unmatched, product(range(len(self.models)), range(len(self.fits)))))

    def _add_pair(self, pair: Pair) -> None:
        self.fit_indices[pair[0]] = pair[1]
        self._matched_fit_indices.add(pair[1])

    def _pair_matching_fits(self) -> None:
        screened_pairs = [
            (i, j)
            for i, j in self._list_unmatched_pairs()
            if self._reference_fingerprints[i].may_be_same_fit(self._candidate_fingerprints[j])
        ]
        for pair in sorted(
            screened_pairs,
            key=lambda pair: self._reference_fingerprints[pair[0]].count_differing_statistics(
                self._candidate_fingerprints[pair[1]]
            ),
        ):
            if self._is_unmatched(pair) and self.compare_pair(pair).is_match:
                self._add_pair(pair)

    def _pair_random_draws(self, unchecked: Sequence[UncheckedCall]) -> list[RandomDraws]:
        """Pair the call sites of the random models that neither have a matching fit nor repeat a model that has."""
        paired_digests = {self._reference_fingerprints[index].model_digest for index in self.fit_indices}
        models = {
            index: model
            for index, model in enumerate(self.models)
            if model.is_random and self._reference_fingerprints[index].model_digest not in paired_digests
        }
        fits = {index: fit for index, fit in enumerate(self.fits) if index not in self._matched_fit_indices}
        sites = match_random_draws(models, fits, unchecked)
        for site in sites:
            self._drawn_model_indices.update(site.model_indices)
            self._matched_fit_indices.update(site.fit_indices)
        return sites

    def _pair_differing_fits(self) -> None:
        """Pair the remaining models with related fits, in rounds, the closest first."""
        pending_pairs = sorted(
            self._list_unmatched_pairs(),
            key=lambda pair: (
                -self._reference_fingerprints[pair[0]].compute_similarity(self._candidate_fingerprints[pair[1]])
            ),
        )
        refit_indices = self._find_refits()
        while pending_pairs:
            shortlist = _select_shortlist(pending_pairs)
            ranked = sorted(
                (rank, pair) for pair in shortlist if (rank := self._rank_pair(pair, pair[0] in refit_indices))
            )
            if not ranked:
                return
            # Only the best kind of pair is added in a round: the next round may find a closer fit for the others.
            for rank, pair in ranked:
                if rank[:2] == ranked[0][0][:2] and self._is_unmatched(pair):
                    self._add_pair(pair)
            unrelated = shortlist - {pair for _, pair in ranked}
            pending_pairs = [pair for pair in pending_pairs if self._is_unmatched(pair) and pair not in unrelated]

    def _find_refits(self) -> set[int]:
        """Return the indices of the unpaired models that repeat a paired or an earlier model."""
        seen_digests = {self._reference_fingerprints[index].model_digest for index in self.fit_indices}
        refit_indices = set()
        for index, fingerprint in enumerate(self._reference_fingerprints):
            if index not in self.fit_indices and fingerprint.model_digest in seen_digests:
                refit_indices.add(index)
            seen_digests.add(fingerprint.model_digest)
        return refit_indices

    def _pair_refits(self) -> None:
        """Give each unpaired model the fit of an identical one. This runs last, so that it hides no incorrect fit."""
        fit_index_by_digest: dict[bytes, int] = {}
        for model_index, fit_index in self.fit_indices.items():
            fit_index_by_digest.setdefault(self._reference_fingerprints[model_index].model_digest, fit_index)
        for model_index, fingerprint in enumerate(self._reference_fingerprints):
            if fingerprint.model_digest in fit_index_by_digest:
                self.fit_indices.setdefault(model_index, fit_index_by_digest[fingerprint.model_digest])

    def _rank_pair(self, pair: Pair, is_refit: bool) -> tuple[float, ...] | None:
        """Return a sort key that is lower for a closer `pair`, or None if the model and the fit are unrelated."""
        reference = self._reference_fingerprints[pair[0]]
        candidate = self._candidate_fingerprints[pair[1]]
        key = self._get_cache_key(pair)
        if key not in self._distances:
            self._distances[key] = compute_model_distance(reference.fit, candidate.fit)
        if (distance := self._distances[key]) is None:
            return None
        # An iterative solver's fit, or an ill-conditioned one, may match and yet have failed the screen.
        fails = bool(distance.error_count) or not self.compare_pair(pair).is_match
        return (
            fails,
            distance.error_count,
            is_refit,
            distance.unshared_proportion,
            -reference.compute_similarity(candidate),
        )


def _select_shortlist(pairs: Sequence[Pair]) -> set[Pair]:
    """Return those of `pairs` that are among the first `_SHORTLIST_SIZE` of their model or of their fit."""
    counts: tuple[dict[int, int], ...] = ({}, {})
    shortlist = set()
    for pair in pairs:
        for side_counts, index in zip(counts, pair, strict=True):
            side_counts[index] = side_counts.get(index, 0) + 1
            if side_counts[index] <= _SHORTLIST_SIZE:
                shortlist.add(pair)
    return shortlist
