"""Rebuild the analysis of an R script from its goldens, without R."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.audit.capture_r import Analysis, RModel
from harness.audit.script_metadata import ScriptMetadata, hash_files
from harness.audit.waivers import Waiver
from harness.cases.case import Case
from harness.common.errors import InputError
from harness.golden.format import Record, deserialize_sample, deserialize_statistics, get_golden_path
from harness.golden.replay import open_golden
from harness.golden.script_index import (
    MODELS_ONLY_FORMAT,
    deserialize_unchecked_call,
    format_regenerate_hint,
    get_index_path,
    load_index,
)
from harness.golden.script_paths import deserialize_location, from_stored_path
from harness.golden.script_values import deserialize_output, deserialize_result
from harness.model.record import FitMetadata
from harness.model.sample import Term
from harness.solver.linear_record import LinearRecord

_EXPRESSION_KEYS = ("formula", "weights", "subset", "offset")


def replay_script(script: Path) -> Analysis:
    """Return the recorded analysis of `script`. Raise InputError if it, or a file that it sourced, has changed."""
    if not script.is_file():
        raise InputError(f"{script}: there is no such file")
    index = load_index(script)
    hint = format_regenerate_hint(script)
    try:
        stored_hashes = {from_stored_path(file, script): digest for file, digest in index["files"].items()}
        current_hashes = hash_files([str(script), *stored_hashes])
        for file in {**current_hashes, **stored_hashes}:
            if current_hashes.get(file) != stored_hashes.get(file):
                state = "has changed" if file in current_hashes else "is gone"
                raise InputError(f"the goldens of {script} are stale: {file} {state}", hint=hint)
        levels = index.get("levels", {})
        models = [_load_model(script, name, entry, levels.get(name, {})) for name, entry in index["models"].items()]
        versions = {"R": index["versions"]["R"], **index["versions"]}
        unchecked = tuple(deserialize_unchecked_call(entry, script) for entry in index["not_checked"])
        inside_packages = tuple(deserialize_unchecked_call(entry, script) for entry in index["inside_packages"])
        metadata = ScriptMetadata(str(script), stored_hashes, versions, unchecked, None)
        if index["format"] == MODELS_ONLY_FORMAT:
            return Analysis(metadata, models, inside_packages, is_recorded=True, has_only_models=True)
        return Analysis(
            metadata,
            [replace(model, is_random=model.case.name in index["random_models"]) for model in models],
            inside_packages,
            is_recorded=True,
            results=tuple(deserialize_result(entry, script) for entry in index["results"].values()),
            outputs=tuple(deserialize_output(entry, script) for entry in index["outputs"].values()),
            waivers=tuple(
                Waiver(deserialize_location(entry["location"], script), entry["last_line"], entry["reason"])
                for entry in index["waivers"]
            ),
        )
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{get_index_path(script)} is damaged ({error!r})", hint=hint) from None


def _load_model(script: Path, name: str, entry: Record, levels: Record) -> RModel:
    """Return the model `name` of `script` from its golden, its index `entry` and its factors' `levels`."""
    location = deserialize_location(entry["place"], script)
    call_stack = tuple(deserialize_location(caller, script) for caller in entry["via"])
    terms = [
        Term(label, tuple(variables), tuple(factors), range(start, stop))
        for label, variables, factors, start, stop in entry["terms"]
    ]
    missing_rows = {column: np.array(rows, dtype=int) - 1 for column, rows in entry["gaps"].items()}
    case = Case(name, script.name, "", directory=script.parent)
    if not get_golden_path(case).is_file():
        raise InputError(f"{get_golden_path(case)} is missing", hint=format_regenerate_hint(script))
    with open_golden(case) as golden:
        expressions = {key: golden["case"][key] for key in _EXPRESSION_KEYS}
        case = replace(case, **expressions, family=golden["case"].get("family"))
        sample = deserialize_sample(golden["problem"])
        terms = [
            term.with_levels(levels[term.label], sample.matrix) if term.label in levels else term for term in terms
        ]
        sample = replace(sample, terms=tuple(terms))
        warnings = tuple(golden["engines"]["r"]["warnings"])
        record = LinearRecord(sample, deserialize_statistics(golden["r"], sample), FitMetadata(str(location)), warnings)
    return RModel(case, location, call_stack, record, missing_rows)
