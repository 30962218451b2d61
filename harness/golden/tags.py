"""Tags that describe a case, by which a library's tests can select cases or mark expected failures."""

from collections.abc import Callable

import numpy as np

from harness.diagnosis.linear.reference import Reference

_CONDITION_THRESHOLD = 1e5  # the normal equations lose ten digits at this condition number


def _is_ill_conditioned(reference: Reference) -> bool:
    solution = reference.sample.solution
    unscaled_condition = solution.column_norms.max(initial=0) * np.linalg.norm(solution.inverse_factor)
    return bool(max(solution.condition_number, unscaled_condition) > _CONDITION_THRESHOLD)


TAGS: dict[str, Callable[[Reference], bool]] = {
    "weights": lambda reference: reference.sample.weights is not None,
    "zero-weights": lambda reference: reference.sample.n < len(reference.sample.rows),
    "offset": lambda reference: reference.sample.offset is not None,
    "no-intercept": lambda reference: not reference.sample.intercept,
    "no-columns": lambda reference: not reference.sample.names,
    "aliased": lambda reference: reference.recomputed.rank < len(reference.sample.names),
    "ill-conditioned": _is_ill_conditioned,
    "large-mean": lambda reference: (
        reference.sample.compute_norm(reference.sample.response) > _CONDITION_THRESHOLD * reference.sample.response_norm
    ),
    "perfect-fit": lambda reference: reference.recomputed.deviance <= (1e-10 * reference.sample.response_norm) ** 2,
    "constant-response": lambda reference: not reference.sample.tss,
    "leverage-one": lambda reference: reference.has_full_leverage,
    "glm": lambda reference: reference.sample.family.is_glm,
    "separation": lambda reference: reference.infinite_coefficient_mask is not None,
    "vcov": lambda reference: reference.sample.post_estimation.vcov.kind != "classical",
    "test": lambda reference: reference.sample.post_estimation.test is not None,
    "folds": lambda reference: reference.sample.post_estimation.folds is not None,
    "anova": lambda reference: bool(reference.sample.post_estimation.anova),
    "against": lambda reference: reference.sample.post_estimation.reduced_sample is not None,
}


def compute_tags(reference: Reference) -> list[str]:
    """Return the names in `TAGS` that apply to the fit `reference`."""
    return [tag for tag, predicate in TAGS.items() if predicate(reference)]
