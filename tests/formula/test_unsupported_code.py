"""Tests of the hint for R code that r2check cannot evaluate."""

import pytest

import harness
from harness.common.errors import InputError, UnsupportedError


@pytest.mark.parametrize("term", ["rev(x)", "x[36:1]", "np.log(x)", "log(x, oops = 1)", "poly(x, 0)"])
def test_unsupported_code_has_the_allow_r_code_hint(trial_csv, term):
    with pytest.raises(UnsupportedError) as caught:
        harness.compare(trial_csv, f"y ~ {term}", engines="r")
    assert "--allow-r-code" in caught.value.hint


@pytest.mark.parametrize("term", ["x + * sd", "log(x", "x[36:1] + (1 | site)"])
def test_code_that_allow_r_code_also_rejects_has_no_such_hint(trial_csv, term):
    with pytest.raises(InputError) as caught:
        harness.compare(trial_csv, f"y ~ {term}", engines="r")
    assert "--allow-r-code" not in str(caught.value)
