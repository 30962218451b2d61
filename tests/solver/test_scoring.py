import numpy as np
import pytest

import harness
from harness.report.rows import serialize_row


def test_r_squared_matches_manual_calculation():
    assert harness.r_squared([1, 2, 6], [1, 3, 5]) == pytest.approx(1 - 2 / 14)
    assert harness.r_squared([1, 2, 3], [3, 2, 1]) == -3
    assert harness.r_squared([1, 2, 6], [1, 3, 5], weights=[2, 1, 1]) == pytest.approx(1 - 2 / 17)


def test_a_constant_response_has_no_r_squared():
    assert harness.r_squared([0.1] * 7, np.arange(7)) is None
    assert harness.r_squared([5, 0.1, 0.1, 0.1], [0, 1, 2, 3], weights=[0, 1, 3, 7]) is None
    assert harness.f_test([0.1] * 7, np.arange(7)) is None


def test_a_column_of_predictions_is_not_broadcast():
    assert harness.r_squared(np.array([1, 2, 6]), np.array([[1], [3], [5]])) == pytest.approx(1 - 2 / 14)


@pytest.mark.parametrize(
    ("arguments", "weights", "message"),
    [
        (([1, 2, 3], [1, 2]), None, "one column of 3"),
        (([1, 2, 3], [1, np.nan, 3]), None, "position 1"),
        ((["a", "b"], [1, 2]), None, "must be numbers"),
        (([1, 2, 3], [1, 2, 3]), [1, -1, 1], "negative"),
        (([1, 2, 3], [1, 2, 3], 2), None, "parameters"),
    ],
    ids=["length-mismatch", "nan", "non-numeric", "negative-weight", "too-many-parameters"],
)
def test_f_test_rejects_invalid_input(arguments, weights, message):
    with pytest.raises(harness.R2CheckError, match=message):
        harness.f_test(*arguments, weights=weights)


def test_score_of_r_fitted_values_matches_r_f_test(cli, trial_csv, write):
    (case_result,) = harness.compare(trial_csv, "y ~ x + site", weights="counted", engines="r").case_results
    weights = [1, 1, 0, 2] * 9
    lines = [f"{y},{fit},{w}" for y, fit, w in zip(case_result.response, case_result.fitted, weights, strict=True)]
    path = write("p.csv", "\n".join(["the truth,p,w", *lines, "1,NA,1"]))
    result = cli(
        "score",
        path,
        "--actual",
        "the truth",
        "--predicted",
        "p",
        "--parameters",
        3,
        "--weights",
        "w",
        "--format",
        "json",
    )
    expected_row = serialize_row(case_result.r_row)
    expected = {
        "n": 27,
        "r_squared": expected_row["reported_r2"],
        "f": expected_row["f"],
        "df_model": 3,
        "df_residual": 23,
        "p": expected_row["p"],
    }
    assert {name: result.json()[name] for name in expected} == pytest.approx(expected, rel=1e-10)
    assert "1 of 37 rows dropped" in result.err


def test_score_text_output(cli, write):
    path = write("p.csv", "y,p\n1,1\n2,3\n6,5\n")
    assert cli("score", path, "--actual", "y", "--predicted", "p").out.startswith(
        "R² = 0.8571429, F(1, 1) = 6, p = 0.24"
    )


def test_score_gives_each_definition_for_each_column(cli, write):
    path = write("p.csv", "y,close,shifted,fold\n1,1,11,a\n2,3,12,a\n6,5,16,b\n7,7,17,b\n9,,19,b\n")
    options = ("--actual", "y", "--predicted", "close", "shifted", "--folds", "fold", "--training-mean", 3)
    close, shifted = cli("score", path, *options, "--format", "json").json().values()
    # Both are scored on the four rows that both have, whose TSS is 26 about their mean, and 30 about 3.
    names = ("n", "r_squared", "about_training_mean", "mean_over_folds", "rmse", "bias")
    assert [close[name] for name in names] == pytest.approx([4, 1 - 2 / 26, 1 - 2 / 30, -1, 0.5**0.5, 0])
    assert [shifted[name] for name in names] == pytest.approx([4, 1 - 400 / 26, 1 - 400 / 30, -399, 10, 10])
    assert (shifted["squared_correlation"], shifted["f"], shifted["p"]) == (pytest.approx(1), None, None)
    output = cli("score", path, *options).out
    assert (
        "shifted: R² = -14.38462, n = 4; no test" in output and "only for a least-squares fit to these same" in output
    )
