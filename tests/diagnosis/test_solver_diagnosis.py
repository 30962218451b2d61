"""Every library's error on a random ill-conditioned design has a diagnosed cause."""

import os

import pytest
from support.awkward_designs import FORMULAS, draw_table

import harness
from harness.report.finding_messages import explain_findings

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 0))


# The later seeds are edge cases: extreme hat values, a nearly perfect fit, a large mean, and no residual df.
@pytest.mark.parametrize("seed", range(DRAW_COUNT // 2 // len(FORMULAS)) or [*range(6), 139, 29, 62, 147])
@pytest.mark.parametrize("weights", [None, "w"])
def test_no_engine_result_is_unexplained(seed, weights):
    rows = harness.compare(draw_table(seed), FORMULAS, weights=weights).engine_results
    assert not [
        (row.case.name, row.engine, row.causes, explain_findings(row.findings, row.caveat)) for row in rows if row.fails
    ]
