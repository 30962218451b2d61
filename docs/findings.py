"""Write findings.md from the built-in suite's goldens: python docs/findings.py > docs/findings.md"""

import json
from collections import defaultdict
from collections.abc import Iterator

from harness.cases.case import read_suite
from harness.common.paths import BUILT_IN_SUITE
from harness.engines import DISTRIBUTIONS
from harness.golden.format import get_golden_path
from harness.model.finding_codes import FindingCode
from harness.report.as_markdown import escape_markdown, format_table
from harness.report.code_descriptions import CODE_DESCRIPTIONS
from harness.report.view import format_r2

CASES = read_suite(BUILT_IN_SUITE)
GOLDENS = {case.name: json.loads(get_golden_path(case).read_bytes()) for case in CASES}


def format_reported_r2(golden: dict, engine: str) -> str:
    """Return the table cell for the R² that `engine` reports in `golden`."""
    row = golden["engines"][engine]
    r2 = golden["r"]["r2"] if engine == "r" else row["reported_r2"]
    if row["status"] != "ok":
        return "refused"
    if golden["tolerance"]["r2"] is None:
        return "noise"
    gap_mark = " ◆" if row["causes"] else ""
    fit_mark = "" if row["same_fit_as_r"] else " ≠"
    return format_r2(r2) + gap_mark + fit_mark


def index_cases_by_code() -> dict[str, dict[str, list[str]]]:
    """Return the case names by finding code and engine."""
    cases_by_code: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case, golden in GOLDENS.items():
        for engine, row in golden["engines"].items():
            for name in row["causes"] + row["differences"]:
                cases_by_code[name][engine].append(case)
    return cases_by_code


def format_code_table(*, mistakes: bool) -> str:
    """Return a Markdown table of the mistake codes if `mistakes`, and otherwise of the convention codes."""
    cases_by_code = index_cases_by_code()
    rows = [["name", "what it means", "who, and a case that shows it"]]
    for name in (name for name in FindingCode if name.is_mistake == mistakes):
        by_case = defaultdict(list)
        for engine in DISTRIBUTIONS:
            if cases := cases_by_code[name][engine]:
                by_case[cases[0]].append(engine)
        rows.append(
            [
                name,
                CODE_DESCRIPTIONS[name],
                "; ".join(f"{', '.join(engines)} ({case})" for case, engines in by_case.items()),
            ]
        )
    return format_table(rows, ["---"] * 3)


def generate_blocks() -> Iterator[str]:
    """Yield the Markdown blocks of the page."""
    versions = {
        f"{name} {version}": None
        for golden in GOLDENS.values()
        for row in golden["engines"].values()
        for name, version in row["versions"].items()
    }
    yield "# Findings: which library reports what"
    yield f"`make fixtures` writes this page from `fixtures/golden`, recorded with {', '.join(versions)}."
    yield (
        "A name stands in `causes` if it makes the reported R² differ from that of the predictions, and in "
        "`differences` if it makes a figure differ from R's."
    )
    yield "## Conventions"
    yield (
        "Each is a defensible choice about the same fit. In your own fit, one fails if it moves a reported value by "
        "more than [the verdict rule](referee.md#the-verdict) allows."
    )
    yield format_code_table(mistakes=False)
    yield "## Mistakes"
    yield (
        "In your own fit or function, each gives exit status 1, unless it is a negligible `penalty`. In a library's "
        "row, only `unexplained` does."
    )
    yield format_code_table(mistakes=True)
    yield "## Reported R², case by case"
    yield escape_markdown(
        "◆ marks a figure that is not the R² of the engine's predictions, and ≠ a fit that is not R's."
    )
    rows = [
        [
            f"{case.name}: {case.arguments}",
            *(format_reported_r2(GOLDENS[case.name], engine) for engine in DISTRIBUTIONS),
        ]
        for case in CASES
    ]
    yield format_table([["case", *DISTRIBUTIONS], *rows], ["---", *["--:"] * len(DISTRIBUTIONS)])


if __name__ == "__main__":
    print("\n\n".join(generate_blocks()))
