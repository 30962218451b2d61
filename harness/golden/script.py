"""Check and record the goldens of an R script: one ordinary golden for each model, and their index."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.audit.capture_r import Analysis, RModel
from harness.audit.capture_types import UncheckedCall
from harness.audit.runner import run_model_case
from harness.common.errors import InputError, suggest_alternatives
from harness.common.files import replace_files
from harness.engines import DISTRIBUTIONS, Engine, is_installed, select_engines
from harness.golden.drift import Drift
from harness.golden.encoding import serialize_json
from harness.golden.format import Record
from harness.golden.script_drift import find_value_drift
from harness.golden.script_index import (
    MODELS_ONLY_FORMAT,
    build_index,
    get_index_path,
    load_index,
)
from harness.golden.sync import GoldenUpdate, GoldenUpdatePlan
from harness.solver.linear_record import LinearRecord


class ScriptUpdatePlan(GoldenUpdatePlan):
    """The plan for a script's goldens. The index is not a golden, so its update is not among `updates`."""

    index_update: GoldenUpdate | None = None
    unchecked_calls: tuple[UncheckedCall, ...] = ()

    def write_files(self) -> None:
        """Write the goldens and then the index, so that an interrupted run leaves them stale."""
        super().write_files()
        if (update := self.index_update) and update.content:
            update.path.parent.mkdir(parents=True, exist_ok=True)
            replace_files({update.path: update.content}, update.path.parent)


def plan_script_update(
    analysis: Analysis, selected_names: Sequence[str], engines: Sequence[Engine] | None, *, regenerate: bool
) -> ScriptUpdatePlan:
    """Return the plan for the goldens of the models of `analysis` in `selected_names`, or of all if it is empty.

    If `engines` is None, each model is run with R and the installed engines that its golden has.
    """
    analysis = _mark_unrecordable_models(analysis)
    script = Path(analysis.metadata.script)
    case_names = [model.case.name for model in analysis.models]
    if failure := analysis.metadata.failure:
        raise InputError(f"{failure.location}: {failure.reason}", hint=failure.hint)
    if not (case_names or analysis.metadata.unchecked or analysis.results or analysis.outputs):
        raise InputError(f"{script} fits no model and reports no number")
    if selected_names and regenerate:
        raise InputError("a script's goldens are recorded together", hint="leave out --case")
    for name in selected_names:
        if name not in case_names:
            raise InputError(f"{script} has no case {name!r}{suggest_alternatives(name, case_names)}")
    plan = ScriptUpdatePlan(script, set(case_names), find_orphans=not selected_names, regenerate=regenerate)
    for model in analysis.models:
        if not selected_names or model.case.name in selected_names:
            recorded = plan.stored.get(model.case.name, {}).get("engines", ())
            default_engines = ["r", *(name for name in recorded if name in DISTRIBUTIONS and is_installed(name))]
            case_result = run_model_case(model, engines or select_engines(default_engines), check_all=True)
            plan.case_count += 1
            plan.add_case(case_result, _serialize_data(model), {"R": analysis.metadata.versions["R"]})
    for update in plan.updates:
        update.drifts = list(map(_reword_for_script, update.drifts))
    plan.index_update = _plan_index_update(script, build_index(analysis, script), regenerate=regenerate)
    plan.unchecked_calls = analysis.metadata.unchecked
    return plan


def _mark_unrecordable_models(analysis: Analysis) -> Analysis:
    """Return `analysis` with each model whose class has no golden format moved to its unchecked calls.

    The index then lists the model as not checked, so an audit with `--r recorded` cannot pass without it.
    """
    models = []
    unchecked = list(analysis.metadata.unchecked)
    for model in analysis.models:
        if isinstance(model.record, LinearRecord):
            models.append(model)
            continue
        model_class = model.record.model_class
        reason = f"the model class {model_class!r} has no golden format, so it needs live R"
        unchecked.append(UncheckedCall(model.location, model_class, model.case.formula, 1, "kind", reason))
    return replace(analysis, models=models, metadata=replace(analysis.metadata, unchecked=tuple(unchecked)))


def _serialize_data(model: RModel) -> Record:
    """Return the section `data` for `model`. It has no table to hash; a check compares the stored design matrix."""
    digest = hashlib.sha256(model.case.arguments.encode()).hexdigest()
    return {"sha256": digest, "rows": len(model.record.sample.rows), "columns": {}}


def _reword_for_script(drift: Drift) -> Drift:
    """Return `drift` with a reason that refers to the script instead of a suite file."""
    if drift.section == "case":
        return drift._replace(reason="the script fits another model here")
    if any(change.field.startswith("problem.") for change in drift.changes):
        return drift._replace(reason="the script gives this model other data")
    return drift


def _plan_index_update(script: Path, current: Record, *, regenerate: bool) -> GoldenUpdate | None:
    """Return the update that replaces the stored index of `script` with `current`, or None if it is up to date."""
    update = GoldenUpdate(get_index_path(script), "missing", content=serialize_json(current))
    if not update.path.exists():
        return update
    stored = load_index(script)
    stored_hashes = {}
    with suppress(TypeError, ValueError):
        stored_hashes = dict(stored.get("files", ()))
    for file in stored_hashes | current["files"]:
        if stored_hashes.get(file) != current["files"].get(file):
            update.drifts.append(Drift(file, "it is not the file that was recorded", []))
    # As in a golden, new versions that give the same statistics are not drift.
    skipped_keys = {"files", "versions", "format"}
    if stored["format"] == MODELS_ONLY_FORMAT:  # such an index is up to date until it is regenerated
        skipped_keys |= current.keys() - stored.keys() - {"models", "not_checked", "inside_packages"}
    for key in (key for key in current if key not in skipped_keys):
        if key in ("results", "outputs"):
            update.drifts += find_value_drift(key, stored.get(key), current[key])
        elif stored.get(key) != current[key]:
            update.drifts.append(Drift(key, "these are not as recorded", []))
    if update.drifts:
        return replace(update, state="changed")
    return replace(update, state="migrated") if regenerate and current.keys() - stored.keys() else None
