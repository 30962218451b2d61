"""Compare the models of an analysis with the engines' fits, or with their matches in a port."""

from collections.abc import Sequence
from dataclasses import replace

from harness.audit.capture_python import Port
from harness.audit.capture_r import Analysis, RModel, share_columns
from harness.audit.model_checks import build_model_check, build_unchecked_call_check
from harness.audit.model_matching import ModelMatcher
from harness.audit.random_draw_checks import absorb_repeated_runs, build_random_draws_row
from harness.audit.result import AuditResult, UnmatchedFit, get_source_order
from harness.audit.value_checks import check_reported_values
from harness.engines import USER_MODEL_ENGINE, Engine, get_library_versions
from harness.model.check import Check
from harness.model.comparison_result import ComparisonResult
from harness.run.case_result import CaseResult, build_case_result
from harness.run.engine_result import EngineResult
from harness.run.engine_runner import run_engines
from harness.run.runner import add_recommendations


def run_model_case(model: RModel, engines: Sequence[Engine], *, check_all: bool) -> CaseResult:
    """Return R's row for `model`, and for an `lm` or a `glm` the row of each of `engines` on R's own matrix.

    With `check_all`, every statistic of R's is checked against the built-in solver.
    """
    if comparator := model.comparator.linear:
        records = run_engines(engines, comparator.sample, None)
        case_result = build_case_result(model.case, comparator, engines, records, check_all=check_all)
    else:
        r_row = EngineResult.from_comparison(model.case, "r", ComparisonResult(model.record, True, []))
        case_result = CaseResult(model.case, [r_row], r_row=r_row)
    for row in case_result.rows:
        row.source = str(model.location)
    return replace(case_result, notes=[f"called from {location}" for location in model.via[:1]])


def run_audit(analysis: Analysis, port: Port | None, engines: Sequence[Engine], *, exact: bool = False) -> AuditResult:
    """Return the audit of `analysis`, against `port` if there is one. R has a row whether or not it is in `engines`."""
    engines = list(dict.fromkeys([Engine("r"), *engines]))
    models, fits = share_columns(analysis.models), port.fits if port else []
    unchecked = [*analysis.metadata.unchecked, *(port.metadata.unchecked if port else ())]
    matcher = ModelMatcher(models, [fit.record for fit in fits], unchecked)
    analysis, port = absorb_repeated_runs(analysis, port, matcher.random_draws)
    # The first model of a call site with random draws stands for all of its runs.
    draws_by_model = {site.model_indices[0]: site for site in matcher.random_draws}
    absorbed_indices = {index for site in matcher.random_draws for index in site.model_indices[1:]}
    reported_models = {index: model for index, model in enumerate(models) if index not in absorbed_indices}
    case_results = []
    checks: list[Check] = []
    for index, model in reported_models.items():
        case_result = run_model_case(model, engines, check_all=analysis.is_recorded)
        port_location = None
        if index in matcher.fit_indices:
            comparison = matcher.compare_pair((index, matcher.fit_indices[index]))
            row = EngineResult.from_comparison(model.case, USER_MODEL_ENGINE, comparison, is_user=True)
            port_location = fits[matcher.fit_indices[index]].location
            case_result.rows.append(replace(row, source=str(port_location)))
        elif site := draws_by_model.get(index):
            port_location = fits[site.fit_indices[0]].location
            case_result.rows.append(build_random_draws_row(model, fits[site.fit_indices[0]], site))
        elif port:
            message = f"no fit in {port.metadata.script} is its partner"
            case_result.rows.append(EngineResult(model.case, USER_MODEL_ENGINE, True, "missing", message))
        if case_result.comparator:
            case_result = add_recommendations(case_result, [*engines, Engine(USER_MODEL_ENGINE)], None, exact=exact)
        case_results.append(case_result.without_matrices())
        if port:
            checks.append(build_model_check(model, case_results[-1].rows[-1], port_location))
    if port:
        checks += map(build_unchecked_call_check, analysis.metadata.unchecked)
        checks += check_reported_values(analysis, port, matcher)
    checks.sort(key=lambda check: get_source_order(check.location, analysis.metadata.script))
    matched_indices = set(matcher.fit_indices.values()).union(*(site.fit_indices for site in matcher.random_draws))
    unmatched_fits = [
        UnmatchedFit(fit.location, fit.function, fit.record.sample.names, fit.record.sample.n)
        for index, fit in enumerate(fits)
        if index not in matched_indices
    ]
    library_versions = get_library_versions([*(engine.name for engine in engines), "numpy"])
    return AuditResult(
        case_results,
        {"R": analysis.metadata.versions["R"]} | library_versions,
        analysis.is_recorded,
        analysis=analysis.metadata,
        port=port.metadata if port else None,
        locations=[model.location for model in reported_models.values()],
        unmatched_fits=unmatched_fits,
        inside_packages=analysis.inside_packages,
        raw_checks=checks,
        waivers=analysis.waivers if port else (),
        has_only_models=analysis.has_only_models,
    )
