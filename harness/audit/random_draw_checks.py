"""Report a call site with random draws once, in place of all of its runs."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from harness.audit.capture_python import Port, PortFit
from harness.audit.capture_r import Analysis, RModel
from harness.audit.fit_collection import MIN_RUNS
from harness.audit.random_draws import RandomDraws
from harness.audit.script_metadata import ScriptMetadata
from harness.engines import USER_MODEL_ENGINE
from harness.model.source_location import SourceLocation
from harness.run.engine_result import EngineResult


def build_random_draws_row(model: RModel, fit: PortFit, site: RandomDraws) -> EngineResult:
    """Return the port's row for `site`, whose first model and fit are `model` and `fit`. It has no statistics."""
    return EngineResult(
        model.case,
        USER_MODEL_ENGINE,
        is_user=True,
        source=str(fit.location),
        design=fit.record.sample.built_by,
        n=fit.record.sample.n,
        failures=list(dict.fromkeys(finding.code for finding in site.findings if finding.fails)),
        same_fit=False,
        same_model=False,
        findings=list(site.findings),
    )


def absorb_repeated_runs(
    analysis: Analysis, port: Port | None, sites: Sequence[RandomDraws]
) -> tuple[Analysis, Port | None]:
    """Return `analysis` and `port` without the unchecked runs that the checks of `sites` stand for."""
    if port is None:
        return analysis, port
    model_indices = {index for site in sites for index in site.model_indices}
    fit_indices = {index for site in sites for index in site.fit_indices}
    r_metadata = _drop_repeats(analysis.metadata, [model.location for model in analysis.models], model_indices)
    port_metadata = _drop_repeats(port.metadata, [fit.location for fit in port.fits], fit_indices)
    return replace(analysis, metadata=r_metadata), replace(port, metadata=port_metadata)


def _drop_repeats(metadata: ScriptMetadata, locations: Sequence[SourceLocation], indices: Set[int]) -> ScriptMetadata:
    """Return `metadata` without the repeated runs at the `locations` that `indices` select.

    They are kept at a location with MIN_RUNS other fits, since they may then be the runs of another loop.
    """
    other_counts = Counter(location for index, location in enumerate(locations) if index not in indices)
    absorbed = {locations[index] for index in indices if other_counts[locations[index]] < MIN_RUNS}
    unchecked = (call for call in metadata.unchecked if call.cause != "repeated" or call.location not in absorbed)
    return replace(metadata, unchecked=tuple(unchecked))
