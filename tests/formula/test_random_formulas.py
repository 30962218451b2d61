"""Compare the model matrix, column names and fit of random formulas on random tables with live R.

R2CHECK_DRAWS=5000 runs a longer search.
"""

import os
import random
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.random_formulas import draw_case, draw_table

from harness.cases.model import Model, RDesignPlan
from harness.common.errors import UnsupportedError
from harness.data.arrow_conversion import convert_data_frame
from harness.engines import DEFAULT_ENGINES, select_engines
from harness.engines.r import LiveR
from harness.rbridge.install import DEFAULT_R
from harness.run.runner import RunOptions, run_cases
from harness.solver.linear_record import LinearRecord

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 300))
CASES_PER_TABLE = 25


@pytest.mark.parametrize("seed", range(DRAW_COUNT // CASES_PER_TABLE))
def test_model_matrix_and_fit_match_r(seed, record_property):
    rng, table = random.Random(seed), convert_data_frame(draw_table(seed))
    cases = [draw_case(rng) for _ in range(CASES_PER_TABLE)]
    columns = {name: table.get_column(name) for name in table.names}
    with closing(LiveR(DEFAULT_R)) as r:
        case_results = list(run_cases(cases, r, RunOptions(select_engines(DEFAULT_ENGINES), table=table)))
        # With an RDesignPlan, R builds the model matrix and returns it.
        r_model = Model(cases[0], table, columns, RDesignPlan("", is_validated=False))
        r_fits = r.start_fits([replace(r_model, case=case) for case in cases])()

    for case_result, r_fit in zip(case_results, r_fits, strict=True):
        expressions = case_result.case.r_expressions
        if case_result.error:
            is_unsupported = isinstance(case_result.error, UnsupportedError)
            assert is_unsupported or not isinstance(r_fit, LinearRecord), (expressions, case_result.error)
            continue
        actual, expected = case_result.model.plan.sample, r_fit.sample
        assert actual.names == expected.names, expressions
        assert actual.terms == expected.terms, expressions
        assert actual.rows.tolist() == expected.rows.tolist(), expressions
        scale = np.abs(expected.matrix).max(axis=0, initial=1e-3)
        np.testing.assert_allclose(
            actual.matrix / scale, expected.matrix / scale, rtol=0, atol=1e-10, err_msg=str(expressions)
        )
        np.testing.assert_allclose(
            actual.response_less_offset, expected.response_less_offset, rtol=0, atol=1e-12, err_msg=str(expressions)
        )
        for row in case_result.rows:
            assert not row.fails, (expressions, row.engine, row.explanation)
        numpy_result = case_result.rows[-1]
        assert numpy_result.same_fit or actual.solution.condition_number > 1e6, expressions
    fitted_count = sum(not case_result.error for case_result in case_results)
    record_property("fitted", fitted_count)
    assert fitted_count >= 5
