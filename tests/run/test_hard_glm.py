"""Glms where IRLS overshoots or converges slowly, a fold is separated, or a column is nonzero only at zero weight."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special

import harness
from harness.testing import goldens

OVERSHOOT_TABLE = pd.DataFrame(
    {
        "a": [-24, -2, -1, -3, -4, 2, -5, 8],
        "b": [30, 2, 4, -8, 2, 9, -1, -7],
        "y": [1, 1, 1, 1, 0, 1, 1, 1],
        "w": [50, 50, 1, 50, 50, 1, 50, 50],
    }
)
OPTIONS = {"formulas": "y ~ a + b", "weights": "w", "family": "binomial"}


def test_r_overshoot_reported_as_converged_is_no_convergence():
    x, signs = sm.add_constant(OVERSHOOT_TABLE[["a", "b"]]).to_numpy(), 2 * OVERSHOOT_TABLE.y - 1
    min_deviance = optimize.minimize(
        lambda beta: -2 * OVERSHOOT_TABLE.w @ special.log_expit(signs * (x @ beta)), np.zeros(3)
    ).fun
    result = harness.compare(OVERSHOOT_TABLE, engines="r,numpy", **OPTIONS)
    r_row, numpy_row = result.rows
    assert r_row["deviance"] > 10 * min_deviance
    assert not any("converge" in warning for warning in r_row["warnings"])
    assert numpy_row["deviance"] == pytest.approx(min_deviance)
    assert r_row["differences"] == ["no-convergence"]
    (finding,) = result.engine_results[0].findings
    assert (finding.kind, f"{finding.details['minimum']:.7g}") == ("r-stalled", f"{min_deviance:.7g}")


def test_user_fit_fails_when_r_does_not_converge(cli, tmp_path):
    def fit_zeros(X, y, weights, family):
        return np.zeros(3)

    assert harness.compare(OVERSHOOT_TABLE, yours={"r2": 0.5}, **OPTIONS).fails()
    assert harness.compare(OVERSHOOT_TABLE, engines=[fit_zeros], **OPTIONS).fails()
    OVERSHOOT_TABLE.to_csv(tmp_path / "table.csv", index=False)
    (suite := tmp_path / "suite.toml").write_text(
        '[[case]]\nname = "o"\ndata = "table.csv"\nformula = "y ~ a + b"\nweights = "w"\nfamily = "binomial"\n'
    )
    assert "R's glm stopped at a deviance" in cli("port", suite).err
    cli("fixtures", "regenerate", suite, "--engines", "r")
    with pytest.raises(AssertionError, match="cannot be checked: R's glm stopped"):
        goldens(suite)[0].assert_matches(coefficients=[0, 0, 0])


def test_audit_reports_port_as_unchecked_when_r_does_not_converge(cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OVERSHOOT_TABLE.to_csv("table.csv", index=False)
    write("a.R", 'glm(y ~ a + b, binomial, read.csv("table.csv"), weights = w)\n')
    write(
        "p.py",
        "import pandas as pd, statsmodels.api as sm\n"
        "d = pd.read_csv('table.csv')\n"
        "sm.GLM(d.y, sm.add_constant(d[['a', 'b']]), sm.families.Binomial(), var_weights=d.w).fit(method='bfgs')\n",
    )
    run = cli("audit", "a.R", "p.py", "--details")
    assert (run.status, run.out.count("p.py:3 could not be checked")) == (1, 2)
    assert "not R's" not in run.out.partition("\n\n")[0]


@pytest.fixture
def zero_weight_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": list("abc") * 10, "x": rng.normal(size=30), "y": rng.poisson(4, 30)})
    return frame.assign(w=1.0 * (frame.g != "c"))


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_rank_that_counts_zero_weight_rows_is_identified(zero_weight_table, family):
    result = harness.compare(zero_weight_table, "y ~ x + g", weights="w", family=family, engines="statsmodels")
    (row,) = result.rows
    assert (row["df_residual"], row["rank"]) == (30 - 4, 4)
    assert set(row["differences"]) - {"normal-p-values"} == {"aliased-coefficients", "zero-weights"}
    assert "all, in the rank" in [finding.details.get("value") for finding in result.engine_results[0].findings]


@pytest.mark.parametrize(
    ("df", "expected_codes"),
    [(17, []), (27, ["zero-weights"]), (26, ["zero-weights"]), (16, ["wrong-df"]), (23, ["unexplained"])],
    ids=["correct", "all-rows", "all-rows-and-rank", "off-by-one", "arbitrary"],
)
def test_only_matching_df_is_attributed_to_zero_weights(zero_weight_table, df, expected_codes):
    result = harness.compare(zero_weight_table, "y ~ x + g", weights="w", family="poisson", yours={"df_residual": df})
    assert result.rows[-1]["differences"][:1] == expected_codes


@pytest.mark.parametrize(
    ("fold", "expected_codes"),
    [(0, ["not-checked"]), (1, ["unexplained"]), (2, ["unexplained"])],
    ids=["separated", "second", "third"],
)
def test_only_separated_fold_is_unchecked(fold, expected_codes):
    frame = pd.DataFrame({"x": np.arange(18.0), "y": [0] * 9 + [1] * 9, "fold": [0, 1, 2] * 6})
    frame.loc[[3, 12], "y"] = 1, 0  # the other folds alone are separated
    predicted = np.full(18, 0.5)
    for is_held_out in (frame.fold == 1, frame.fold == 2):
        predicted[is_held_out] = (
            smf.glm("y ~ x", frame[~is_held_out], family=sm.families.Binomial()).fit().predict(frame[is_held_out])
        )
    predicted[6 + fold] += 1e-3
    row = harness.compare(frame, "y ~ x", family="binomial", folds="fold", yours={"out_of_fold": predicted}).rows[-1]
    assert row["differences"] == expected_codes
    assert "out_of_fold" in row["unchecked"]
