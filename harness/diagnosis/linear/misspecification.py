"""Diagnoses why a fit of R's design differs from R's fit, by causes that apply to every family."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from harness.cases.sample_mutations import SampleMutation, generate_sample_mutations
from harness.common.errors import InputError
from harness.diagnosis.linear.negligible_bounds import is_negligible_fit
from harness.diagnosis.linear.penalty import compute_gradient, meets_stopping_rule
from harness.diagnosis.linear.tolerance import MARGIN
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.solver.convention import Convention
from harness.solver.recomputed_fit import RecomputedFit
from harness.solver.regression_data import RegressionData


def diagnose_misspecification(candidate: RecomputedFit, reference: RecomputedFit) -> Finding | None:
    """Return a finding if other weights, no offset, a reversed response or another link reproduces `candidate`.

    The refit must be much closer to `candidate` than `reference` is.
    """
    sample = candidate.sample
    # A mutation that reproduces R's fit, as any link does for a single factor, explains no difference.
    distance = sample.compute_norm(candidate.fitted - reference.fitted)
    max_distance = 1e-4 * distance if sample.family.is_linear else min(1e-2 * distance, 1e-5 * sample.response_norm)
    adds_offset = sample.offset is not None and sample.family.is_linear
    if adds_offset and sample.compute_norm(sample.add_offset(candidate.fitted) - reference.fitted) < max_distance:
        return Finding(FindingCode.IGNORED_OFFSET, "offset-not-added")
    for mutation in generate_sample_mutations(sample):
        if mutation.part == "weights" and reference.rank == sample.n:  # an exact fit is the same under any weights
            continue
        with suppress(InputError):
            refit = RecomputedFit.from_builtin_solver(mutation.apply(sample))
            # The fitted values may have been computed from the coefficients with either sample.
            fitted_variants = (refit.fitted, sample.predict(refit.coefficients))
            if refit.rank == reference.rank and any(
                sample.compute_norm(candidate.fitted - fitted) < max_distance for fitted in fitted_variants
            ):
                return _build_mutation_finding(mutation, sample)
    return None


def _build_mutation_finding(mutation: SampleMutation, sample: RegressionData) -> Finding:
    """Return the finding that a fit is that of `sample` after `mutation`."""
    match mutation.part:
        case "weights":
            return Finding(FindingCode.DIFFERENT_WEIGHTS, "weights-power", {"power": mutation.value})
        case "offset":
            return Finding(FindingCode.IGNORED_OFFSET, "offset-missing")
        case "response":
            return Finding(FindingCode.DIFFERENT_RESPONSE, "response-reversed")
    if mutation.value is None:
        return Finding(FindingCode.DIFFERENT_FAMILY, "least-squares")
    return Finding(FindingCode.DIFFERENT_FAMILY, "link", {"actual": mutation.value, "expected": sample.family.link})


def _compute_relative_distance(candidate: RecomputedFit, reference: RecomputedFit) -> float:
    """Return the distance between the fitted values of `candidate` and `reference`, relative to the response norm."""
    return candidate.sample.compute_norm(candidate.fitted - reference.fitted) / candidate.sample.response_norm


def diagnose_early_stop(candidate: RecomputedFit, reference: RecomputedFit, evidence: Mapping[str, Any]) -> Finding:
    """Return `convergence` if `candidate` is negligibly far from `reference`, or else `not-converged`.

    The finding's details include `evidence`.
    """
    if is_negligible_fit(candidate.fitted, reference):
        return Finding(FindingCode.CONVERGENCE, "early-stop", evidence)
    errors = np.abs(candidate.coefficients - reference.coefficients) / reference.compute_std_errors(Convention())
    if not np.isfinite(errors).any() or candidate.coefficients is reference.coefficients:
        return Finding(FindingCode.NOT_CONVERGED, "early-stop", evidence)
    worst_index = int(np.nanargmax(errors))
    details = {**evidence, "column": candidate.sample.unique_names[worst_index], "distance": float(errors[worst_index])}
    return Finding(FindingCode.NOT_CONVERGED, "early-stop", details)


def diagnose_nonconvergence(candidate: RecomputedFit, reference: RecomputedFit) -> Finding:
    """Return the finding for a `candidate` whose library reported nonconvergence, by its distance from `reference`."""
    return diagnose_early_stop(candidate, reference, {"evidence": "reported"})


def diagnose_stopping_rule(candidate: RecomputedFit, reference: RecomputedFit, tolerance: float) -> Finding | None:
    """Return an early-stop finding if `candidate` meets the stopping rule of an iterative solver with `tolerance`.

    A relative distance from `reference` within `MARGIN * tolerance` also counts. Otherwise return None.
    """
    sample = candidate.sample
    if not tolerance:
        return None
    distance, gradient = _compute_relative_distance(candidate, reference), compute_gradient(candidate)
    if sample.family.is_linear:  # LSQR's rule: ‖X'r‖ ≤ tolerance·‖X‖‖r‖
        gradient_scale = np.linalg.norm(sample.solution.column_norms) * np.sqrt(candidate.deviance)
        is_met = bool(np.linalg.norm(gradient) <= MARGIN * tolerance * gradient_scale)
    else:
        is_met = meets_stopping_rule(sample, gradient, tolerance)
    if is_met or distance <= MARGIN * tolerance:
        return diagnose_early_stop(candidate, reference, {"evidence": "tolerance", "tolerance": tolerance})
    return None
