"""Compare random formulas with new rows, folds, ANOVA, a nested model, a covariance or a family with live R.

R and the numpy engine compute each statistic independently. R2CHECK_DRAWS=2000 runs a longer search.
"""

import os
import random
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.random_formulas import draw_case, draw_table, draw_terms

from harness.cases.case import make_case
from harness.cases.model import Model, RDesignPlan
from harness.data.arrow_conversion import convert_data_frame
from harness.engines import DEFAULT_ENGINES, select_engines
from harness.engines.r import LiveR
from harness.model.finding_codes import FindingCode
from harness.rbridge.install import DEFAULT_R
from harness.run.runner import RunOptions, run_cases
from harness.solver.linear_record import LinearRecord

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 100))
CASES_PER_TABLE = 25
COVARIANCES = ["HC0", "HC1", "HC2", "HC3", "cluster(school)", "newey-west(2)"]
LINKS = {
    "binomial": ["logit", "logit", "probit", "cloglog", "cauchit", "log"],
    "quasibinomial": ["logit", "probit"],
    "poisson": ["log", "log", "sqrt", "identity"],
    "quasipoisson": ["log"],
    "Gamma": ["inverse", "log", "identity"],
    "gaussian": ["identity", "log", "inverse"],
    "inverse.gaussian": ["1/mu^2", "log", "inverse"],
}
BINOMIAL_RESPONSES = [
    ("won", None),
    ("won > 0", None),
    ("factor(won)", None),
    ("hits/tries", "tries"),
    ("cbind(hits, tries - hits)", None),
]
# The numpy engine centres R² by design, and R's statistics may be rounding error or have no finite value.
ALLOWED_FINDINGS = {
    FindingCode.TSS_CONVENTION,
    FindingCode.ROUNDING,
    FindingCode.SEPARATION,
    FindingCode.NO_CONVERGENCE,
    FindingCode.CONSTANT_RESPONSE,
}


def draw_training_and_test_tables(seed):
    """Return a random table with a response for each family, and nine perturbed rows of it."""
    frame, rng = draw_table(seed), np.random.default_rng(seed)
    x, row_count = frame["x"].fillna(2.5) - 2.5, len(frame)
    frame["school"], frame["tries"] = rng.integers(0, 7, row_count), rng.integers(1, 9, row_count)
    frame["hits"] = rng.binomial(frame["tries"], 1 / (1 + np.exp(-x / 2)))
    frame["won"] = rng.binomial(1, 1 / (1 + np.exp(-x / 2)), row_count)
    frame["count"] = rng.poisson(np.exp(1.5 + x / 4))
    frame["time"] = rng.gamma(6, np.exp(x / 5))
    test_frame = frame.sample(9, random_state=seed).reset_index(drop=True)
    return frame, test_frame.assign(
        x=test_frame["x"] * 0.9 + 0.3, z=test_frame["z"] * 0.8 + 0.4, y=test_frame["y"] + rng.normal(size=9)
    )


def draw_case_options(rng, fields, *, is_glm):
    """Return a case with `fields` and randomly chosen post-estimation options."""
    choices = {"test": ["new"], "folds": [2, 5], "vcov": COVARIANCES} | ({} if is_glm else {"anova": [1, 2, 3]})
    fields |= {name: rng.choice(values) for name, values in choices.items() if rng.random() < (0.2 if is_glm else 0.45)}
    if rng.random() < 0.3:
        fields["against"] = fields["formula"]
        fields["formula"] += f" + {rng.choice(['school', 'tries + I(2 * tries)', 'factor(school > 3) * tries'])}"
    return make_case({"name": str(fields), "data": "table", **fields})


def draw_lm(rng):
    case = draw_case(rng)
    fields = {name: getattr(case, name) for name in ("weights", "subset", "offset")}
    return draw_case_options(rng, fields | {"formula": case.formula.replace(". - w", "x + b")}, is_glm=False)


def draw_glm(rng):
    family = rng.choice(list(LINKS))
    response, weights = (
        rng.choice(BINOMIAL_RESPONSES) if "binomial" in family else ("count" if "poisson" in family else "time", None)
    )
    terms = rng.choice(["{}"] * 5 + ["0 + {}", "{} + offset(z/20)", "x + I(2 * x) + {}"])
    fields = {
        "formula": f"{response} ~ {terms.format(draw_terms(rng, rng.choice([0, 1, 1, 2])))}",
        "family": f'{family}(link = "{rng.choice(LINKS[family])}")',
        "weights": weights or rng.choice([None] * 5 + ["k", "k - 1", "w"]),
        "subset": rng.choice([None] * 5 + ["k < 4"]),
    }
    return draw_case_options(rng, fields, is_glm=True)


# These seeds run for any value of R2CHECK_DRAWS.
REGRESSION_SEEDS = [(draw_lm, 12), (draw_lm, 75)]
REGRESSION_SEEDS += [(draw_glm, seed) for seed in (24, 49, 56, 81, 138, 155, 165, 169, 200, 202, 212, 227)]
SEQUENTIAL_SEEDS = [(draw, seed) for draw in (draw_lm, draw_glm) for seed in range(DRAW_COUNT // CASES_PER_TABLE)]


@pytest.mark.parametrize(("draw", "seed"), dict.fromkeys(SEQUENTIAL_SEEDS + REGRESSION_SEEDS))
def test_statistics_match_r(draw, seed, record_property):
    rng = random.Random(seed)
    counts = Counter()
    table, test_table = map(convert_data_frame, draw_training_and_test_tables(seed))
    cases = [draw(rng) for _ in range(CASES_PER_TABLE)]
    with closing(LiveR(DEFAULT_R, for_goldens=True)) as r:
        options = RunOptions(select_engines(DEFAULT_ENGINES), table=table, test_table=test_table, for_goldens=True)
        case_results = list(run_cases(cases, r, options))
        # R must also reject each rejected glm that has no post-estimation options.
        no_options = {"test": None, "folds": None, "vcov": None, "against": None}
        rejected = [
            result
            for result in case_results
            if result.error and result.case.family and result.case == replace(result.case, **no_options)
        ]
        columns = {name: table.get_column(name) for name in table.names}
        r_fits = r.start_fits(
            [Model(result.case, table, columns, RDesignPlan("", is_validated=False)) for result in rejected]
        )()

    failures = [
        (result.case.name, str(result.error))
        for result, fit in zip(rejected, r_fits, strict=True)
        if isinstance(fit, LinearRecord)
    ]
    library_failures = []
    for case_result in case_results:
        counts[f"rejected: {case_result.error}"[:48] if case_result.error else "fitted"] += 1
        if not case_result.error:
            numpy_result = case_result.rows[-1]
            counts["with a statistic unchecked"] += bool(numpy_result.unchecked)
            failing = [(case_result.case.name, row.engine, row.findings) for row in case_result.rows if row.fails]
            # On a glm, or a rank-deficient or wide design, a library can fail with no diagnosed cause.
            column_count = len(case_result.comparator.sample.names)
            is_ill_posed = (
                case_result.case.family
                or numpy_result.statistics["rank"] < column_count
                or numpy_result.n < 3 * column_count
            )
            library_failures += [
                failure for failure in failing if is_ill_posed and failure[1] in ("statsmodels", "sklearn")
            ]
            failures += [failure for failure in failing if failure not in library_failures]
            if numpy_result.status != "ok" or not set(numpy_result.differences) <= ALLOWED_FINDINGS:
                failures.append(
                    (
                        case_result.case.name,
                        "numpy",
                        numpy_result.message,
                        numpy_result.differences,
                        numpy_result.findings,
                    )
                )
    record_property("counts", {**counts, "a library unexplained": len(library_failures)})
    assert len(library_failures) <= 2, library_failures
    assert not failures, "\n".join(map(str, failures))
    assert counts["fitted"] >= 3
