"""Divide a script's model events into fits and unchecked calls, for R and for Python."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.audit.capture_types import Cause, UncheckedCall
from harness.audit.events import Event, collapse_whitespace, select_events
from harness.audit.relative_paths import relativize_paths
from harness.common.errors import InputError
from harness.model.source_location import SourceLocation

# A call that is reached through one call stack is checked on every run if it runs at most MAX_RUNS times, as in a loop
# over formulas or groups. Beyond that it is treated as a simulation, and only MIN_RUNS of each formula are checked.
# After MIN_RUNS, a call is also only counted once its model matrices have held MAX_CELLS numbers in total.
MIN_RUNS = 5
MAX_RUNS = 100
MAX_CELLS = 50_000_000
RUN_LIMITS = (MIN_RUNS, MAX_RUNS, MAX_CELLS)

_CAUSE_MESSAGES: dict[Cause, str] = {
    "kind": "{name} models cannot be checked",
    "strata": "an aov with Error() strata cannot be checked",
    "repeated": "the call ran many times, and only its first runs are checked",
    "failed": "R could not give its figures: {detail}",
    "skipped": "code here did not run: {detail}",
    "elsewhere": "any models fitted in another R process are not seen",
    "subprocess": "any models fitted in another Python process are not seen",
    "unreadable": "this {name} could not be read: {detail}",
    "package": "the package {detail} fitted models of its own",
}

FitT = TypeVar("FitT")


@dataclass(frozen=True)
class CapturedCall:
    """One run of a call that fitted a model."""

    location: SourceLocation  # the line of the word `lm`, or of the `update` or `lapply` that called it
    via: tuple[SourceLocation, ...]  # the statements that led there, the innermost first
    function: str  # such as "lm", "aov" or "OLS"; "step" or "stepAIC" for the model that it selected
    text: str  # as in `UncheckedCall.call`
    run_number: int  # from 1
    run_count: int  # of all runs of this call
    is_random: bool = False  # in R, whether its statement depends on random numbers


def describe_cause(cause: Cause, *, name: str = "", detail: str = "") -> str:
    """Return the message for a call of the function `name` that is unchecked because of `cause`."""
    return _CAUSE_MESSAGES[cause].format(name=name, detail=detail)


def collect_fits(
    events: Sequence[Event], build_fit: Callable[[CapturedCall, Any], FitT], error_cause: Cause, capture_directory: Path
) -> tuple[list[FitT], list[UncheckedCall]]:
    """Return the fits in `events`, and the calls that cannot be checked, each in order of first appearance.

    A "fit" event has `name`, `records` (one for each response; none beyond the run limits) and `signature`, which
    identifies its formula. `build_fit` converts one record. If it raises InputError, the call is unchecked because of
    `error_cause`. In messages, `capture_directory` is replaced by a placeholder.
    """
    fit_events = select_events(events, "fit")
    site_run_counts = Counter(_get_call_site(event) for event in fit_events)
    stack_run_counts = Counter((_get_call_site(event), event.via) for event in fit_events)
    site_run_numbers: Counter[object] = Counter()
    formula_run_numbers: Counter[object] = Counter()

    fits = []
    unchecked_counts: Counter[tuple[SourceLocation, str, str, Cause, str]] = Counter()
    for event in select_events(events, "fit", "unchecked"):
        site = _get_call_site(event)
        if event.kind == "unchecked":
            unchecked_counts[*site, event.fields["cause"], collapse_whitespace(event.fields["detail"])] += 1
            continue
        formula_key = (site, event.via, event.fields["signature"])
        site_run_numbers[site] += 1
        formula_run_numbers[formula_key] += 1
        is_simulation = stack_run_counts[site, event.via] > MAX_RUNS
        if not event.fields["records"] or (is_simulation and formula_run_numbers[formula_key] > MIN_RUNS):
            unchecked_counts[*site, "repeated", ""] += 1
            continue
        name = event.fields["name"]
        is_random = bool(event.fields.get("is_random"))
        call = CapturedCall(
            event.location, event.via, name, event.call, site_run_numbers[site], site_run_counts[site], is_random
        )
        for record in event.fields["records"]:
            try:
                fits.append(build_fit(call, record))
            except InputError as error:
                unchecked_counts[*site, error_cause, collapse_whitespace(error.reason)] += 1

    unchecked_calls = []
    for (location, name, text, cause, detail), count in unchecked_counts.items():
        message = relativize_paths(describe_cause(cause, name=name, detail=detail), capture_directory)
        unchecked_calls.append(UncheckedCall(location, name, text, count, cause, message))
    return fits, unchecked_calls


def _get_call_site(event: Event) -> tuple[SourceLocation, str, str]:
    """Return the location, function name and source text of the call in `event`."""
    return event.location, event.fields["name"], event.call
