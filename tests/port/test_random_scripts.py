"""Random formulas on random files. Each is ported, and so verified against R, or rejected for a known reason.

R2CHECK_DRAWS=1000 runs a longer search.
"""

import os
import random

import pytest
from support.generated_scripts import get_ruff_errors
from support.random_formulas import draw_case, draw_table

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 20))
DRAWS_PER_TABLE = 10
KNOWN_ERRORS = ("has no translation", "has no columns", "leverage 1", "zero but for rounding")
KNOWN_GLM_ERRORS = ("separation", "did not converge", "left the range")
RESPONSES = {
    "binomial": "I(y > 2.5)",
    'binomial(link = "probit")': "cbind(k, 5 - k)",
    "quasipoisson": "round(abs(y))",
    'Gamma(link = "log")': "abs(y) + 1",
}
EXTRA_OPTIONS = [[]] * 6 + [
    *(["--anova", kind] for kind in "123"),
    *(["--vcov", kind] for kind in ("HC1", "HC3", "cluster(k)", "newey-west(2)")),
    ["--contrasts", "contr.sum"],
    ["--contrasts", "contr.helmert"],
]


@pytest.mark.parametrize("seed", range(DRAW_COUNT // DRAWS_PER_TABLE), ids="seed-{}".format)
def test_random_case_is_ported_or_rejected_with_known_error(cli, tmp_path, seed):
    rng = random.Random(seed)
    table = draw_table(seed)
    kind = ("csv", "parquet")[seed % 2]
    getattr(table, f"to_{kind}")(path := tmp_path / f"table.{kind}", index=False)
    failures = []
    script_paths = []
    for index in range(DRAWS_PER_TABLE):
        case = draw_case(rng)
        options = case.r_expressions
        if rng.random() < 0.3:
            family = rng.choice(list(RESPONSES))
            options |= {"family": family, "formula": f"{RESPONSES[family]} ~{case.formula.partition('~')[2]}"}
        arguments = [path, *(f"--{role}={code}" for role, code in options.items()), *rng.choice(EXTRA_OPTIONS)]
        if kind == "csv":
            arguments += ["--factor", "dose"]
        run = cli("port", *arguments, "-o", script := tmp_path / f"script{index}.py")
        if not run.status:
            script_paths.append(script)
        elif not any(message in run.err for message in KNOWN_ERRORS + KNOWN_GLM_ERRORS):
            compared = cli("compare", *arguments, "--engines", "r")
            if compared.status != 2:
                failures.append(f"{arguments[1:]}: {run.err}")
    assert not failures, "".join(failures)
    assert script_paths
    assert not get_ruff_errors(*script_paths)
