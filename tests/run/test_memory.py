"""Matrices that libraries leave in reference cycles are freed during a run, even with automatic collection off."""

import gc

import numpy as np
import pandas as pd
import pytest

import harness

ROW_COUNT = 260_000  # with four columns, each case is a batch


# formulaic leaves about four model matrices for each case, and those of the last two cases may remain.
@pytest.mark.parametrize(
    ("engine", "options", "max_matrix_count"),
    [("statsmodels", {"family": "binomial", "folds": 3}, 0), ("formulaic", {}, 9)],
    ids=["statsmodels", "formulaic"],
)
def test_matrices_of_earlier_fits_are_freed(engine, options, max_matrix_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=list("abc")).assign(y=rng.integers(2, size=ROW_COUNT))
    formulas = ["y ~ a + b + c", "y ~ a + c + b", "y ~ b + a + c", "y ~ b + c + a", "y ~ c + a + b"]
    gc.collect()
    gc.disable()
    try:
        harness.compare(frame, formulas if max_matrix_count else formulas[:1], engines=engine, **options)
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        byte_counts = {id(x): x.nbytes for x in gc.get_referents(*gc.garbage) if isinstance(x, np.ndarray)}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
    assert sum(byte_counts.values()) / (ROW_COUNT * 4 * 8) <= max_matrix_count + 0.1
