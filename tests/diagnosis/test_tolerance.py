"""The measured tolerances, on random ill-conditioned designs that R has fitted.

Stable solvers that share no code with r2check pass. An error in any one statistic fails, unless the comparator reports
that statistic as unchecked. R2CHECK_DRAWS=5000 runs a longer search.
"""

import os
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from scipy import linalg, stats
from support.awkward_designs import FORMULAS, draw_table

from harness.cases.case import Case, make_case
from harness.common.paths import BUILT_IN_SUITE
from harness.data.arrow_conversion import convert_data_frame
from harness.engines import Engine
from harness.engines.r import LiveR
from harness.model.finding_codes import FindingCode
from harness.rbridge.install import DEFAULT_R
from harness.report.finding_messages import explain_findings
from harness.run.runner import RunOptions, run_cases
from harness.solver import error_scales
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import CONVERGED, REPORTED

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 90))


def solve_householder(x, y):
    q, r = linalg.qr(x, mode="economic")
    return linalg.solve_triangular(r, q.T @ y), linalg.solve_triangular(r, np.eye(len(r)))


def solve_pivoted_qr(x, y):
    q, r, order = linalg.qr(x, mode="economic", pivoting=True)
    inverse_order = np.argsort(order)
    return linalg.solve_triangular(r, q.T @ y)[inverse_order], linalg.solve_triangular(r, np.eye(len(r)))[inverse_order]


def solve_scaled_svd(x, y):
    norms = np.linalg.norm(x, axis=0)
    u, s, vt = np.linalg.svd(x / norms, full_matrices=False)
    return vt.T @ (u.T @ y / s) / norms, vt.T / s / norms[:, None]


def solve_gram_schmidt(x, y):
    augmented, r = np.column_stack([x, y]), np.zeros((x.shape[1], x.shape[1] + 1))
    for j in range(x.shape[1]):
        unit = augmented[:, j] / np.linalg.norm(augmented[:, j])
        r[j, j:] = unit @ augmented[:, j:]
        augmented[:, j:] -= np.outer(unit, r[j, j:])
    return linalg.solve_triangular(r[:, :-1], r[:, -1]), linalg.solve_triangular(r[:, :-1], np.eye(len(r)))


def compute_summary(fit_incorrectly, reference, rng):
    """Return the textbook statistics from `solver`, on the columns that `reference` keeps and with shuffled rows."""
    sample, is_kept = reference.sample, ~np.isnan(reference.statistics["coefficients"])
    w = np.ones(len(sample.rows)) if sample.weights is None else sample.weights
    y, order = sample.response_less_offset, rng.permutation(np.flatnonzero(w))
    beta, std_errors = np.full((2, len(is_kept)), np.nan)
    beta[is_kept], inverse_factor = fit_incorrectly(
        (sample.matrix[:, is_kept] * np.sqrt(w)[:, None])[order], (y * np.sqrt(w))[order]
    )
    linear_predictor = sample.matrix[:, is_kept] @ beta[is_kept]
    n, df, rss = len(order), np.float64(len(order) - is_kept.sum()), w @ (y - linear_predictor) ** 2
    tss = w @ (y - sample.intercept * np.average(y, weights=w)) ** 2
    std_errors[is_kept] = np.sqrt(rss / df) * np.linalg.norm(inverse_factor, axis=1)
    log_lik = (np.log(w[order]).sum() - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
    statistics = {
        "coefficients": beta,
        "fitted": sample.add_offset(linear_predictor),
        "std_errors": std_errors,
        "t_values": beta / std_errors,
        "p_values": 2 * stats.t.sf(np.abs(beta / std_errors), df),
        "r2": 1 - rss / tss,
        "adj_r2": 1 - rss / tss * (n - sample.intercept) / df,
        "sigma": np.sqrt(rss / df),
        "deviance": rss,
        "log_lik": log_lik,
        "aic": 2 * (is_kept.sum() + 1) - 2 * log_lik,
    }
    if df_model := is_kept.sum() - sample.intercept:
        statistics["f"] = (tss - rss) / df_model / (rss / df)
        statistics["p"] = stats.f.sf(statistics["f"], df_model, df)
    return statistics


def perturb_statistic(statistic, reference, rng):
    """Return R's `statistic` with one value changed by slightly more than a material error, or None if none can be."""
    value = np.array(reference.get_statistic(statistic), dtype=float)
    # Where the residuals are only rounding error, R's may be exactly zero by chance.
    fits = (reference.recomputed, reference.tolerance.baseline)
    steps = np.broadcast_to(np.fmax(*(statistic.scale.compute_material_error(value, fit) for fit in fits)), value.shape)
    eligible_indices = np.flatnonzero(np.isfinite(value) & (steps > 0))
    if not len(eligible_indices):
        return None
    index = rng.choice(eligible_indices)
    step = (
        2 * len(reference.sample.rows) + 9
        if statistic.scale is error_scales.COUNT
        else steps.flat[index] * rng.uniform(1.5, 3) * rng.choice([-1, 1])
    )
    value.flat[index] += step
    return None if np.array_equal(value, reference.get_statistic(statistic), equal_nan=True) else value[()]


def count_injected_error_outcomes(case_result, rng, max_count=None):
    """Inject an error into each statistic of `case_result`, or `max_count` of them, and return the outcome counts."""
    comparator = case_result.comparator
    sample = comparator.sample
    counts = Counter()
    statistics = [statistic for statistic in REPORTED if statistic.applies_to(sample) and statistic is not CONVERGED]
    for statistic in rng.permutation(statistics)[:max_count]:
        if (value := perturb_statistic(statistic, comparator.reference, rng)) is not None:
            result = comparator.compare(LinearRecord(sample, {statistic.name: value}))
            codes = set(result.differences) - {FindingCode.ROUNDING}
            assert codes or statistic.name in result.unchecked, (case_result.case.name, statistic.name, value)
            counts["detected" if result.fails else "convention" if codes else "unchecked"] += 1
    return counts


@pytest.mark.parametrize("seed", range(DRAW_COUNT // len(FORMULAS)))
def test_stable_solvers_pass_and_injected_errors_fail(seed, record_property):
    rng, counts = np.random.default_rng(seed), Counter()
    cases = [Case(formula, "table", formula, weights="w" if seed % 2 else None) for formula in FORMULAS]
    options = RunOptions([Engine("r")], table=convert_data_frame(draw_table(seed)), for_goldens=True)
    with closing(LiveR(DEFAULT_R)) as live_r, np.errstate(all="ignore"):
        for case_result in run_cases(cases, live_r, options):
            if case_result.error:
                continue
            comparator = case_result.comparator
            reference = case_result.records["r"]
            case_name = case_result.case.name
            assert not case_result.r_row.failures, (
                case_name,
                case_result.r_row.causes,
                explain_findings(case_result.r_row.findings, case_result.r_row.caveat),
            )
            counts["designs"] += 1
            for fit_incorrectly in (solve_householder, solve_pivoted_qr, solve_scaled_svd, solve_gram_schmidt):
                statistics = compute_summary(fit_incorrectly, reference, rng)
                for reported in (
                    statistics,
                    *({name: value} for name, value in statistics.items() if fit_incorrectly is solve_householder),
                ):
                    result = comparator.compare(LinearRecord(reference.sample, reported))
                    assert set(result.differences) <= {FindingCode.ROUNDING}, (
                        case_name,
                        fit_incorrectly,
                        list(reported),
                        explain_findings(result.findings, result.caveat),
                    )
                    assert not result.fails, (case_name, fit_incorrectly, result.causes)
                counts["stable solves passed"] += 1
            counts += count_injected_error_outcomes(case_result, rng, max_count=4)
    record_property("counts", dict(counts))
    # By chance, an error can equal the value that some convention gives.
    assert counts["convention"] <= 1 + counts["detected"] / 20


RESPONSES = {
    None: "score",
    "gaussian": "score",
    'gaussian(link = "log")': "cost",
    "binomial": "cured",
    'binomial(link = "probit")': "cbind(passed, tests - passed)",
    "quasibinomial": "cbind(passed, tests - passed)",
    "poisson": "visits",
    "quasipoisson": "visits",
    'Gamma(link = "log")': "cost",
    'inverse.gaussian(link = "log")': "cost",
}


@pytest.mark.parametrize("vcov", [None, "cluster(team)"])
@pytest.mark.parametrize("family", RESPONSES)
def test_injected_error_fails_in_each_family_and_with_each_option(family, vcov):
    data_directory, response = BUILT_IN_SUITE.parent / "data", RESPONSES[family]
    fields = {
        "data": str(data_directory / "clinic.csv"),
        "test": str(data_directory / "clinic_later.csv"),
        "family": family,
        "vcov": vcov,
    }
    fields |= {
        "formula": f"{response} ~ x + site",
        "against": f"{response} ~ x",
        "folds": 4,
        "anova": None if family else 2,
    }
    with closing(LiveR(DEFAULT_R, for_goldens=True)) as live_r, np.errstate(all="ignore"):
        options = RunOptions([Engine("r"), Engine("numpy")], for_goldens=True)
        (case_result,) = run_cases([make_case({"name": "clinic", **fields})], live_r, options)
        assert [(row.differences, row.unchecked) for row in case_result.rows] == [([], [])] * 2
        counts = count_injected_error_outcomes(case_result, np.random.default_rng(0))
    assert counts["detected"] >= 20
    assert counts.keys() == {"detected"}
