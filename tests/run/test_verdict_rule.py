"""Whenever a port passes, its library's numbers are within the verdict rule's bounds of R's. An exact port passes.

R2CHECK_DRAWS=2000 runs a longer search, which must also produce every code that can pass. -s shows the counts.
"""

import os
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from support.verdict_oracle import find_violations
from support.verdict_ports import draw_port
from support.verdict_scenarios import draw_scenario

import harness
from harness.common.errors import InputError
from harness.model.finding_codes import FindingCode

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 60))
COVERAGE_DRAW_COUNT = 2000
# With no-convergence there is no reference fit, so the port always fails.
PASSING_CODES = {name.value for name in FindingCode if not name.is_mistake} - {"no-convergence"} | {"penalty"}


@dataclass
class Draw:
    description: str
    status: str
    is_exact: bool
    codes: list[str] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)


def run_draw(seed):
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):
        scenario = draw_scenario(rng)
        port = draw_port(rng, scenario)
    request = {
        name: "rows" if name == "test" else value for name, value in scenario.options.items() if value is not None
    }
    description = (
        f"seed {seed}: {scenario.formula}, n={len(scenario.table)} {scenario.special_case} {request} {port.variations}"
    )
    # With a singular design or no finite maximum, a library's default solver may legitimately miss R's fit.
    is_exact = port.is_exact and scenario.special_case in ("", "no-intercept", "zero-weights")
    try:
        result = harness.compare(scenario.table, scenario.formula, yours=port.candidate, **scenario.options)
    except InputError as error:
        return Draw(f"{description} {error}", "rejected", is_exact)
    r_row, port_row = result.rows
    codes = r_row["causes"] + port_row["causes"] + port_row["differences"]
    if result.fails():
        return Draw(f"{description} {codes}", "failed", is_exact, codes)
    with warnings.catch_warnings(action="ignore"):
        violations = list(find_violations(scenario, port, r_row))
    return Draw(f"{description} {codes}", "passed", is_exact, codes, violations)


@pytest.fixture(scope="module")
def draws():
    draws = [run_draw(seed) for seed in range(DRAW_COUNT)]
    counts = {"draws": len(draws), "passed": 0, "failed": 0, "rejected": 0} | Counter(draw.status for draw in draws)
    counts["false passes"] = sum(bool(draw.violations) for draw in draws)
    counts["exact ports"] = sum(draw.is_exact for draw in draws)
    counts["false failures"] = sum(draw.is_exact and draw.status != "passed" for draw in draws)
    print(counts)
    print("passed with:", Counter(code for draw in draws if draw.status == "passed" for code in draw.codes))
    return draws


def test_a_port_that_passes_is_within_the_bounds(draws):
    false_passes = [f"{draw.description}: {draw.violations[0]}" for draw in draws if draw.violations]
    assert not false_passes, "\n".join(false_passes)


def test_an_exact_port_passes(draws):
    false_failures = [draw.description for draw in draws if draw.is_exact and draw.status != "passed"]
    assert not false_failures, "\n".join(false_failures)


def test_the_draws_include_both_verdicts(draws):
    counts = Counter(draw.status for draw in draws)
    assert min(counts["passed"], counts["failed"]) >= 0.2 * DRAW_COUNT
    assert counts["rejected"] <= 0.05 * DRAW_COUNT


@pytest.mark.skipif(DRAW_COUNT < COVERAGE_DRAW_COUNT, reason=f"needs R2CHECK_DRAWS={COVERAGE_DRAW_COUNT} or more")
def test_the_draws_produce_every_code_that_can_pass(draws):
    assert not PASSING_CODES - {code for draw in draws for code in draw.codes}
