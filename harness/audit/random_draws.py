"""Pair a call site that R runs on random rows with the port's call site that fits other draws of the same table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from statistics import median
from typing import NamedTuple

import numpy as np

from harness.audit.capture_r import RModel
from harness.audit.capture_types import UncheckedCall
from harness.audit.draw_comparison import Draw, DrawComparison
from harness.comparison.column_space import are_columns_close
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import ModelRecord

_RUN_COUNT_TOLERANCE = 0.05  # relative
_ROW_COUNT_TOLERANCE = 0.05  # relative
_MAX_DUPLICATE_PROPORTION_DIFFERENCE = 0.18  # half of the proportion of duplicates in a bootstrap sample
# The causes that are in the estimator and not in the sample, so that no draw explains them.
_ESTIMATOR_CODES = (FindingCode.PENALTY, FindingCode.DIFFERENT_ESTIMATOR, FindingCode.NOT_CONVERGED)
_SUGGESTED_FIX = 'data.iloc[pd.read_csv("rows.csv")["row"] - 1]  # R: write.csv(data.frame(row = rows), "rows.csv")'


@dataclass(frozen=True)
class RandomDraws:
    """The random models of one call site of R's, the port's fits that stand for them, and how the two differ."""

    model_indices: tuple[int, ...]
    fit_indices: tuple[int, ...]
    findings: tuple[Finding, ...]


class _DrawGroup(NamedTuple):
    """The captured runs of one specification at one call site."""

    source: str
    indices: list[int]
    draws: list[Draw]
    run_count: int  # with the runs that were only counted


def match_random_draws(
    models: Mapping[int, RModel], fits: Mapping[int, ModelRecord], unchecked: Sequence[UncheckedCall]
) -> list[RandomDraws]:
    """Return the call sites of the random `models` that are paired with some of `fits`.

    `models` and `fits` are those with no exact match, by index. `unchecked` has the unchecked calls of both scripts.
    """
    if not models:
        return []
    repeat_counts = Counter[str]()
    for call in unchecked:
        repeat_counts[str(call.location)] += call.count if call.cause == "repeated" else 0
    model_keys = {index: (str(model.location), model.case.arguments) for index, model in models.items()}
    fit_keys = {index: (fit.metadata.source, _describe_terms(fit)) for index, fit in fits.items()}
    references = _group_draws({index: model.record for index, model in models.items()}, model_keys, repeat_counts)
    candidates = _group_draws(fits, fit_keys, repeat_counts)

    sites: dict[str, RandomDraws] = {}
    for reference, candidate, findings in _pair_groups(references, candidates):
        comparison = models[reference.indices[0]].comparator.compare_port(candidate.draws[0].fit)
        findings += [finding for finding in comparison.findings if finding.code in _ESTIMATOR_CODES]
        site = sites.get(reference.source, RandomDraws((), (), ()))
        # Each draw gives the same differences, so the first finding of a kind stands for all.
        findings_by_kind: dict[str, Finding] = {}
        for finding in sorted([*site.findings, *findings], key=lambda finding: not finding.fails):
            findings_by_kind.setdefault(finding.kind, finding)
        sites[reference.source] = RandomDraws(
            tuple(sorted([*site.model_indices, *reference.indices])),
            tuple(sorted([*site.fit_indices, *candidate.indices])),
            tuple(findings_by_kind.values()),
        )
    return list(sites.values())


def _describe_terms(fit: ModelRecord) -> str:
    """Return the column names of `fit` without patsy's levels, some of which a draw may lack."""
    return repr(sorted({re.sub(r"\[[^]]*\]", "", name) for name in fit.sample.names}))


def _group_draws(
    records: Mapping[int, ModelRecord], keys: Mapping[int, tuple[str, str]], repeat_counts: Counter[str]
) -> list[_DrawGroup]:
    """Return `records` grouped by `keys`, each a source and a specification. A source's groups share its repeats."""
    indices_by_key = defaultdict(list)
    for index, key in keys.items():
        indices_by_key[key].append(index)
    site_counts = Counter(source for source, _ in keys.values())
    groups = []
    for (source, _), indices in indices_by_key.items():
        run_count = round(len(indices) * (1 + repeat_counts[source] / site_counts[source]))
        groups.append(_DrawGroup(source, indices, [Draw(records[index]) for index in indices], run_count))
    return groups


def _pair_groups(
    references: Sequence[_DrawGroup], candidates: Sequence[_DrawGroup]
) -> Iterator[tuple[_DrawGroup, _DrawGroup, list[Finding]]]:
    """Yield one-to-one pairs of related groups with their findings, those with the fewest errors first."""
    ranked = []
    for (i, reference), (j, candidate) in product(enumerate(references), enumerate(candidates)):
        if findings := _compare_groups(reference, candidate):
            error_count = len({finding.kind for finding in findings if finding.fails} - {"random-draws"})
            ranked.append((error_count, i, j, findings))
    paired_references, paired_candidates = set(), set()
    for _, i, j, findings in sorted(ranked, key=lambda entry: entry[:3]):
        if i not in paired_references and j not in paired_candidates:
            paired_references.add(i)
            paired_candidates.add(j)
            yield references[i], candidates[j], findings


def _compare_groups(reference: _DrawGroup, candidate: _DrawGroup) -> list[Finding]:
    """Return how `candidate` differs from `reference`, or nothing unless it has other draws of the same table."""
    if not DrawComparison(reference.draws[0], candidate.draws[0]).is_related:
        return []
    pair_count = max(len(reference.draws), len(candidate.draws))
    pairs = islice(zip(cycle(reference.draws), cycle(candidate.draws)), pair_count)
    comparisons = [DrawComparison(*pair) for pair in pairs]
    if all(comparison.has_same_rows for comparison in comparisons):
        return []  # the port has R's draws, so the fits are compared one by one
    findings = [finding for comparison in comparisons for finding in comparison.findings]
    if not all(comparison.is_related or comparison.error_count for comparison in comparisons):
        findings.append(Finding(FindingCode.DIFFERENT_ROWS, "some-rows-unaligned"))
    if difference := _compare_sampling(reference, candidate, comparisons):
        return [difference, *findings]
    details = {"run_count": reference.run_count}
    return [Finding(FindingCode.RANDOM_DRAWS, "random-draws", details, suggested_fix=_SUGGESTED_FIX), *findings]


def _compare_sampling(
    reference: _DrawGroup, candidate: _DrawGroup, comparisons: Sequence[DrawComparison]
) -> Finding | None:
    """Return a finding if the groups differ in the size, the number or the kind of their draws."""
    groups = (reference, candidate)
    expected, actual = (round(median(draw.row_count for draw in group.draws)) for group in groups)
    # The size of a draw varies if it is of clusters, or if rows with missing values are dropped from it.
    size_range = max(draw.row_count for draw in reference.draws) - min(draw.row_count for draw in reference.draws)
    if abs(actual - expected) > max(1, size_range, _ROW_COUNT_TOLERANCE * expected):
        return Finding(FindingCode.DIFFERENT_ROWS, "row-count", {"actual": actual, "expected": expected})
    if abs(candidate.run_count - reference.run_count) > _RUN_COUNT_TOLERANCE * reference.run_count:
        details = {"actual": candidate.run_count, "expected": reference.run_count}
        return Finding(FindingCode.DIFFERENT_ROWS, "draw-count", details)
    if all(comparison.is_nested for comparison in comparisons):
        return Finding(FindingCode.DIFFERENT_ROWS, "draws-nested", {"actual": actual, "expected": expected})
    if _is_constant(candidate) and len(candidate.draws) > 1 and not _is_constant(reference):
        return Finding(FindingCode.DIFFERENT_ROWS, "draws-identical")
    proportions = [median(draw.duplicate_count / draw.row_count for draw in group.draws) for group in groups]
    low, high = sorted(proportions)
    if high - low > _MAX_DUPLICATE_PROPORTION_DIFFERENCE + 1 / expected or (low == 0 and high * expected > 8):
        return Finding(
            FindingCode.DIFFERENT_ROWS, "draw-replacement", {"expected": proportions[0], "actual": proportions[1]}
        )
    return None


def _is_constant(group: _DrawGroup) -> bool:
    """Return True if every draw of `group` has the rows of its first."""
    row_sums = [np.sort(draw.fit.sample.response + draw.fit.sample.matrix.sum(axis=1)) for draw in group.draws]
    return all(len(sums) == len(row_sums[0]) and are_columns_close(sums, row_sums[0]) for sums in row_sums)
