"""The models of an R script as cases, whether they were just captured or are replayed."""

import hashlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.audit.capture_types import UncheckedCall
from harness.audit.fit_collection import describe_cause
from harness.audit.r_results import build_results
from harness.audit.r_run import CapturedFit, ScriptRun
from harness.audit.script_metadata import ScriptMetadata, hash_files
from harness.audit.waivers import Waiver
from harness.cases.case import Case
from harness.common.arrays import Floats, Integers
from harness.diagnosis.comparator import Comparator
from harness.diagnosis.context import DiagnosisContext
from harness.engines.r import deserialize_sample, deserialize_statistics
from harness.model.output_record import OutputRecord
from harness.model.record import FitMetadata, ModelRecord
from harness.model.result_record import ResultRecord
from harness.model.sample import Sample
from harness.model.source_location import SourceLocation
from harness.solver.family import FAMILIES
from harness.solver.linear_record import LinearRecord

_MAX_PREFIX_LENGTH = 36


@dataclass(frozen=True, eq=False)
class RModel:
    case: Case
    location: SourceLocation
    via: tuple[SourceLocation, ...]  # the statements that led to a call inside a function
    record: ModelRecord
    missing_rows: dict[str, Integers]  # for each column of its data that has missing values, their rows
    other_columns: dict[str, Floats] = field(default_factory=dict)  # see `share_columns`
    is_random: bool = False  # whether its data depend on R's random numbers

    @cached_property
    def comparator(self) -> Comparator:
        r_expressions = self.case.r_expressions | {"response": self.case.formula.partition(" ~ ")[0]}
        if "offset(" in self.case.formula:  # the argument is then not all of the offset
            r_expressions.pop("offset", None)
        return Comparator(
            self.record, DiagnosisContext(r_expressions, lambda: self.missing_rows, other_columns=self.other_columns)
        )


@dataclass(frozen=True, eq=False)
class Analysis:
    metadata: ScriptMetadata
    models: list[RModel]
    inside_packages: tuple[UncheckedCall, ...] = ()  # not the script's models, so they do not prevent a match
    is_recorded: bool = False
    results: tuple[ResultRecord, ...] = ()
    outputs: tuple[OutputRecord, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    has_only_models: bool = False  # replayed from goldens that store no results or outputs


def share_columns(models: list[RModel]) -> list[RModel]:
    """Return `models`, each with the named numeric columns of all the models that have its response and rows."""
    columns_by_response: dict[bytes, dict[str, Floats]] = {}
    shared = []
    for model in models:
        sample = model.record.sample
        key = hashlib.sha256(sample.response.tobytes() + sample.rows.tobytes()).digest()
        columns = columns_by_response.setdefault(key, {})
        for term in sample.terms:
            if len(term.columns) == 1 and not term.factors:
                columns.setdefault(term.label, sample.matrix[:, term.columns[0]])
        shared.append(replace(model, other_columns=columns))
    return shared


def build_analysis(script: Path, run: ScriptRun) -> Analysis:
    """Return the models that `run` captured from `script`, each with a unique case name."""
    prefix = _build_case_name_prefix(script)
    name_counts = Counter[str]()
    unsupported_counts = Counter[tuple[SourceLocation, str, str]]()
    models = []
    for fit in run.fits:
        location = fit.call.location
        if description := _describe_unsupported_glm(fit):
            unsupported_counts[location, fit.call.text, description] += 1
            continue
        cell_suffix = f"-cell{location.cell}" if location.cell else ""
        name = f"{prefix}{cell_suffix}-{location.line or 'model'}"
        name_counts[name] += 1
        unique_name = name if name_counts[name] == 1 else f"{name}.{name_counts[name]}"
        models.append(_build_model(fit, unique_name, script))
    versions = {"R": run.r_version, **run.locale, **run.packages}
    unsupported_calls = [
        UncheckedCall(location, "glm", text, count, "kind", describe_cause("kind", name=description))
        for (location, text, description), count in unsupported_counts.items()
    ]
    unchecked = (*run.unchecked, *unsupported_calls)
    metadata = ScriptMetadata(str(script), hash_files(run.files), versions, unchecked, run.failure)
    return Analysis(
        metadata,
        models,
        run.inside_packages,
        results=build_results(run.result_events),
        outputs=run.outputs,
        waivers=run.waivers,
    )


def _describe_unsupported_glm(fit: CapturedFit) -> str:
    """Return a description of `fit` if it is a glm with an unsupported family or link, or else an empty string."""
    if fit.model_class != "linear" or not fit.values["family"]:
        return ""
    family, link = fit.values["family"]
    return "" if link in FAMILIES.get(family, ()) else f"glm({family}, link = {link})"


def _build_case_name_prefix(script: Path) -> str:
    """Return a prefix that is valid in a file name, and differs from that of any other script in the directory."""
    prefix = re.sub(r"^\W|[^\w.-]", "_", script.name, flags=re.ASCII)[:_MAX_PREFIX_LENGTH]
    if prefix == script.name:
        return prefix
    return f"{prefix}_{hashlib.sha256(os.fsencode(script.name)).hexdigest()[:6]}"


def _build_model(fit: CapturedFit, case_name: str, script: Path) -> RModel:
    formula = fit.formula
    if fit.response:
        formula = f"{fit.response} ~ {formula.partition(' ~ ')[2]}"
    weights, subset, offset = map(fit.arguments.get, ("weights", "subset", "offset"))
    record = _build_record(fit)
    family = None
    if isinstance(record, LinearRecord) and record.sample.family.is_glm:
        family = str(record.sample.family)
    case = Case(case_name, script.name, formula, weights, subset, offset, family=family, directory=script.parent)
    encoded_rows = fit.data.missing if fit.data else {}
    missing_rows = {column: np.frombuffer(rows).astype(int) for column, rows in encoded_rows.items()}
    return RModel(case, fit.call.location, fit.call.via, record, missing_rows, is_random=fit.call.is_random)


def _build_record(fit: CapturedFit) -> ModelRecord:
    """Return a LinearRecord if the model class of `fit` is "linear". Any other class gets a sample with no solver."""
    regression_data = deserialize_sample(fit.values)
    statistics = deserialize_statistics(fit.values)
    metadata = FitMetadata(str(fit.call.location))
    if fit.model_class == "linear":
        return LinearRecord(regression_data, statistics, metadata, fit.warnings, settings=fit.settings)
    sample = Sample(**{attribute.name: getattr(regression_data, attribute.name) for attribute in fields(Sample)})
    return ModelRecord(sample, statistics, metadata, fit.warnings, model_class=fit.model_class, settings=fit.settings)
