"""Check the results and outputs of an R script against those of its port."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.audit.capture_python import Port
from harness.audit.capture_r import Analysis
from harness.audit.model_matching import ModelMatcher
from harness.audit.output_checks import find_file_differences, find_output_differences, has_numbers_in_text
from harness.audit.port_output import PortOutput, convert_tables_to_text
from harness.audit.result_checks import ResultChecker
from harness.audit.result_pairing import ResultPairing
from harness.audit.value_findings import select_findings
from harness.comparison.outputs.groups import NumberGroup
from harness.comparison.outputs.parsing import PrintedNumber, parse_outputs
from harness.comparison.outputs.tables import count_table_rows, list_data_columns
from harness.model.check import Check
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.output_record import OutputRecord
from harness.model.source_location import SourceLocation


@dataclass(frozen=True, eq=False)
class _Statement:
    """All that one statement of R's printed, or one file that it wrote."""

    records: list[OutputRecord]
    group: NumberGroup
    model_indices: list[int]  # of the models that it depends on


@np.errstate(all="ignore")
def check_reported_values(analysis: Analysis, port: Port, matcher: ModelMatcher) -> list[Check]:
    """Return a check for each result that `analysis` prints, and for each of its statements that outputs numbers."""
    if not (analysis.results or analysis.outputs):
        return []
    pairing = ResultPairing(analysis, port, matcher)
    checkers = [ResultChecker(result, pairing) for result in analysis.results if result.is_reported]
    statements = _collect_statements(analysis, port, pairing)
    output = PortOutput(port.outputs, [each.group for each in statements] + [each.group for each in checkers])

    checks = []
    for checker in checkers:
        check = checker.build_check(output)
        model_indices = pairing.list_models(checker.result)
        is_random = checker.result.is_random and not _has_same_draws(analysis, matcher, model_indices)
        checks.append(_mark_random_draws(check) if is_random else check)
    for statement in statements:
        check = _check_statement(statement, output, pairing)
        is_random = any(record.is_random for record in statement.records)
        is_random = is_random and not _has_same_draws(analysis, matcher, statement.model_indices)
        checks.append(_mark_random_draws(check) if is_random else check)
    is_output_incomplete = any(record.omission for record in port.outputs)
    return [_mark_unchecked(check) if is_output_incomplete and check.status == "missing" else check for check in checks]


def _collect_statements(analysis: Analysis, port: Port, pairing: ResultPairing) -> list[_Statement]:
    """Return the statements of `analysis` that output numbers, or may have."""
    port_inputs = port.read_files - port.written_files
    # A file that R prepares for the port, such as its random row indices, is no result.
    records = [each for each in analysis.outputs if each.file not in port_inputs or each.model_locations]
    numbers_by_record: defaultdict[int, list[PrintedNumber]] = defaultdict(list)
    for number in parse_outputs(convert_tables_to_text(records), is_r=True):
        if not number.is_name:
            numbers_by_record[number.record_index].append(number)
    indices_by_source: defaultdict[object, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        has_numeric_column = any(column.values is not None for column in list_data_columns(record.table))
        if numbers_by_record[index] or record.omission or has_numeric_column or has_numbers_in_text(record):
            indices_by_source[record.location, record.via, record.file].append(index)

    statements = []
    for indices in indices_by_source.values():
        locations = {location for index in indices for location in records[index].model_locations}
        model_indices = [index for index, model in enumerate(analysis.models) if model.location in locations]
        numbers = [number for index in indices for number in numbers_by_record[index]]
        group = NumberGroup(numbers, pairing.get_tolerance(model_indices))
        statements.append(_Statement([records[index] for index in indices], group, model_indices))
    return statements


def _check_statement(statement: _Statement, output: PortOutput, pairing: ResultPairing) -> Check:
    record, group = statement.records[0], statement.group
    findings: list[Finding] = []
    port_location: SourceLocation | None = None
    has_other_rows = _has_other_rows(record, output.records)
    is_text = not record.table or (has_numbers_in_text(record) and not has_other_rows)
    if not is_text:
        findings, port_location = find_file_differences(record, output.records, group.tolerance)
    if group.numbers and (is_text or findings) and not has_other_rows:
        # A small table may also be printed, or be written in another layout.
        text_findings, text_location = find_output_differences(group, output, pairing)
        if not (port_location and any(finding.fails for finding in text_findings)):
            findings, port_location = text_findings, text_location
    omissions = [each.omission for each in statement.records if each.omission]
    if omissions or (is_text and not group.numbers):
        findings.append(Finding(FindingCode.NOT_CHECKED, "output-omitted", {"omission": [*omissions, "limit"][0]}))
    status, selected = select_findings(findings)
    return Check("output", record.location, record.via, status, port_location, selected)


def _has_other_rows(record: OutputRecord, port_records: Sequence[OutputRecord]) -> bool:
    """Return whether the port writes the table `record` to the same file, with all its columns and other rows."""
    names = {column.name for column in record.table if column.name}
    return any(
        each.file == record.file
        and names <= {column.name for column in each.table}
        and count_table_rows(each.table) != count_table_rows(record.table)
        for each in port_records
        if names
    )


def _has_same_draws(analysis: Analysis, matcher: ModelMatcher, model_indices: Sequence[int]) -> bool:
    """Return whether some of `model_indices` are fitted on random rows, and the port has those very rows."""
    pairs = [(index, matcher.fit_indices.get(index)) for index in model_indices if analysis.models[index].is_random]
    return bool(pairs) and all(fit is not None and matcher.compare_pair((index, fit)).is_match for index, fit in pairs)


def _mark_random_draws(check: Check) -> Check:
    """Return `check` with `random-draws` for each differing value that has no other cause than R's random numbers."""
    cause = Finding(FindingCode.RANDOM_DRAWS, "random-value")
    findings = [
        Finding(cause.code, each.kind, {**each.details, "cause": cause})
        if each.kind == "reported-value" and each.code in (FindingCode.DIFFERENT_OUTPUT, FindingCode.DIFFERENT_ROWS)
        else each
        for each in check.findings
    ]
    return replace(check, findings=select_findings(findings)[1])


def _mark_unchecked(check: Check) -> Check:
    """Return the missing `check` as not checked, since the port's numbers may be in output that was not kept."""
    finding = Finding(FindingCode.NOT_CHECKED, "output-omitted", {"omission": "port"})
    return replace(check, status="not-checked", findings=(finding,))
