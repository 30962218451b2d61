"""The index of an R script's goldens, golden/scripts/SCRIPT.json.

Each model has an ordinary golden. The index has the rest of what an audit needs: the file hashes that detect stale
goldens, each model's source location and terms, the unchecked calls, and the script's results, outputs and waivers.
"""

import json
from pathlib import Path

import numpy as np

from harness.audit.capture_r import Analysis, RModel
from harness.audit.capture_types import UncheckedCall
from harness.audit.relative_paths import relativize_paths
from harness.common.errors import InputError
from harness.golden.format import Record
from harness.golden.script_paths import deserialize_location, serialize_location, to_stored_path
from harness.golden.script_values import serialize_output, serialize_result
from harness.model.sample import Sample

_GENERATOR = "r2check audit"
MODELS_ONLY_FORMAT = 1  # it has no results, outputs, random models or waivers
_INDEX_FORMAT = 2


def get_index_path(script: Path) -> Path:
    return script.parent / "golden" / "scripts" / f"{script.name}.json"


def _get_first_rows_of_levels(sample: Sample) -> dict[str, dict[str, int]]:
    """Return, for each factor of `sample` and each of its levels, the index of the first row that has it."""
    first_rows = {}
    for term in (term for term in sample.terms if term.levels):
        codes, rows = np.unique(term.find_level_codes(sample.matrix), return_index=True)
        first_rows[term.label] = {term.levels[code]: int(row) for code, row in zip(codes, rows, strict=True)}
    return first_rows


def load_index(script: Path) -> Record:
    """Return the stored index of `script`. Raise InputError if it is missing, damaged or of a newer format."""
    path = get_index_path(script)
    try:
        index = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{script} has no goldens", hint=format_regenerate_hint(script)) from None
    except ValueError:
        index = None
    if not isinstance(index, dict) or index.get("generator") != _GENERATOR:
        raise InputError(
            f"{path} is damaged, or r2check did not write it", hint=f"delete it and {format_regenerate_hint(script)}"
        )
    if index.get("format") not in (MODELS_ONLY_FORMAT, _INDEX_FORMAT):
        raise InputError(f"{path} has format {index.get('format')}, which is too new", hint="upgrade r2check")
    return index


def format_regenerate_hint(script: Path) -> str:
    return f"run `r2check fixtures regenerate {script}`"


def _serialize_unchecked_call(call: UncheckedCall, script: Path) -> Record:
    return {
        "place": serialize_location(call.location, script),
        "function": call.function,
        "call": call.call,
        "count": call.count,
        "cause": call.cause,
        "why": call.message,
    }


def deserialize_unchecked_call(entry: Record, script: Path) -> UncheckedCall:
    location = deserialize_location(entry["place"], script)
    reason = relativize_paths(entry["why"])
    return UncheckedCall(location, entry["function"], entry["call"], entry["count"], entry["cause"], reason)


def _serialize_model(model: RModel, script: Path) -> Record:
    """Return the index entry of `model`: what an audit needs that its golden does not have."""
    return {
        "place": serialize_location(model.location, script),
        "via": [serialize_location(location, script) for location in model.via],
        "terms": [
            [term.label, term.variables, term.factors, term.columns.start, term.columns.stop]
            for term in model.record.sample.terms
        ],
        "gaps": {column: (rows + 1).tolist() for column, rows in model.missing_rows.items()},
    }


def build_index(analysis: Analysis, script: Path) -> Record:
    """Return the index of `analysis` in JSON's types, so that it can be compared with a stored one."""
    index = {
        "generator": _GENERATOR,
        "format": MODELS_ONLY_FORMAT if analysis.has_only_models else _INDEX_FORMAT,
        "files": {to_stored_path(file, script): digest for file, digest in analysis.metadata.files.items()},
        "versions": analysis.metadata.versions,
        "models": {model.case.name: _serialize_model(model, script) for model in analysis.models},
        "levels": {model.case.name: _get_first_rows_of_levels(model.record.sample) for model in analysis.models},
        "not_checked": [_serialize_unchecked_call(call, script) for call in analysis.metadata.unchecked],
        "inside_packages": [_serialize_unchecked_call(call, script) for call in analysis.inside_packages],
    }
    if not analysis.has_only_models:
        index |= {
            "random_models": [model.case.name for model in analysis.models if model.is_random],
            "results": {str(n): serialize_result(result, script) for n, result in enumerate(analysis.results, 1)},
            "outputs": {str(n): serialize_output(output, script) for n, output in enumerate(analysis.outputs, 1)},
            "waivers": [
                vars(waiver) | {"location": serialize_location(waiver.location, script)} for waiver in analysis.waivers
            ],
        }
    return dict(json.loads(json.dumps(index)))
