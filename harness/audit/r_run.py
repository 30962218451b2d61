"""What was captured from an R script, in built-in types, so that R can be started before numpy is imported."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harness.audit.capture_types import ScriptFailure, UncheckedCall
from harness.audit.events import Event, collapse_whitespace
from harness.audit.fit_collection import CapturedCall
from harness.audit.r_events import decode_number
from harness.audit.waivers import Waiver
from harness.common.errors import InputError

if TYPE_CHECKING:
    from harness.model.output_record import OutputRecord


@dataclass(frozen=True)
class DataRows:
    """The rows of a fit within the data frame that its call was given. Indices are from 0, as float64 bytes."""

    row_count: int  # of the data frame
    rows: bytes  # the index of each fitted row. A subset can repeat or reorder rows
    missing: dict[str, bytes]  # for each column with missing values, used by the model or not, their indices


@dataclass(frozen=True)
class CapturedFit:
    """One response of one model that the script fitted.

    Attributes
    ----------
    call : CapturedCall
    model_class, settings
        As in `ModelRecord`, from the model's adapter.
    formula : str
        As fitted, with any dot expanded.
    arguments : dict
        The source text of its weights, subset and offset, if it has them.
    response : str or None
        The name of this response, if the call has several.
    values : dict
        The result of the adapter's `extract_values`: text as a list of str, and numbers as float64 bytes, a matrix by
        column. Rows are identified by their index in `data` if there is one, and otherwise in the variables.
    warnings : tuple of str
        R's warnings from computing `values`.
    data : DataRows or None
        None unless the call took its rows from a data frame given as `data`.
    """

    call: CapturedCall
    model_class: str
    settings: dict[str, str]
    formula: str
    arguments: dict[str, str]
    response: str | None
    values: dict[str, Any]
    warnings: tuple[str, ...]
    data: DataRows | None


@dataclass(frozen=True)
class ScriptRun:
    """All that was captured, up to the script's end or its failure."""

    r_version: str
    locale: dict[str, str]  # LC_COLLATE and LC_CTYPE, as R started with them
    packages: dict[str, str]  # the version of each loaded package, other than those that come with R
    files: tuple[str, ...]  # the audited file, and then those that it sourced, named as in `SourceLocation`
    fits: tuple[CapturedFit, ...]  # in the order in which they were fitted
    unchecked: tuple[UncheckedCall, ...]  # the script's other models, in order of first appearance
    inside_packages: tuple[UncheckedCall, ...]  # calls such as `step` that fit models internally; not the script's
    failure: ScriptFailure | None
    result_events: tuple[Event, ...]  # for `build_results`
    outputs: tuple["OutputRecord", ...]
    waivers: tuple[Waiver, ...]


def build_captured_fit(call: CapturedCall, record: dict[str, Any]) -> CapturedFit:
    """Return the fit in `record`, from r_scripts/capture/records.R. Raise InputError if R could not extract it."""
    if "error" in record:
        raise InputError(_join_lines(record["error"]))
    data = record["data"]
    return CapturedFit(
        call=call,
        model_class=record["model_class"][0],
        settings={name: _join_lines(lines) for name, lines in record["settings"].items()},
        formula=_join_lines(record["formula"]),
        arguments={name: _join_lines(lines) for name, lines in record["arguments"].items()},
        response=record["response"][0] or None,
        values=record["values"],
        warnings=tuple(record["warnings"]),
        data=DataRows(int(decode_number(data["row_count"])), data["rows"], data["missing"]) if data else None,
    )


def _join_lines(lines: list[str]) -> str:
    return collapse_whitespace(" ".join(lines))
