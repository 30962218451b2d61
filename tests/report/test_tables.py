"""The statistics of post-estimation options and of a glm, in every format."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from bs4 import BeautifulSoup

import harness
from harness.model.statistics import Axis
from harness.report.rows import ROW_STATISTICS

TEXT_FORMATS = ["table", "markdown", "html", "notebook"]


def render_text(result, output_format):
    """Return the report of `result` in `output_format`, without markup or line breaks."""
    text = result._repr_html_() if output_format == "notebook" else result.render(output_format)
    if output_format in ("html", "notebook"):
        text = BeautifulSoup(text, "html.parser").get_text(" ")
    return " ".join(text.replace("\\", "").replace("|", " ").split())


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=60), np.tile(["a", "b", "c"], 20)
    x += g == "c"
    y = x + (g == "b") + rng.normal(size=60)
    return pd.DataFrame({"x": x, "g": g, "y": y, "won": (y > 1) * 1, "k": rng.poisson(np.exp(x / 2 + 1))})


@pytest.fixture(scope="module")
def all_options(frame):
    return harness.compare(frame[:54], "y ~ x + g", test=frame[54:], folds=4, anova=1, against="y ~ x", vcov="HC3")


@pytest.fixture(scope="module")
def logistic(frame):
    return harness.compare(frame[:54], "won ~ x + g", family="binomial", test=frame[54:], folds=4, against="won ~ x")


@pytest.mark.parametrize("output_format", [*TEXT_FORMATS, "csv"])
@pytest.mark.parametrize("fixture_name", ["all_options", "logistic"])
def test_requested_statistics_are_shown_without_details(request, fixture_name, output_format):
    result = request.getfixturevalue(fixture_name)
    text, (case_result,) = render_text(result, output_format), result.case_results
    options = set(case_result.case.post_estimation)
    requested = [
        statistic
        for statistic in ROW_STATISTICS
        if options & set(statistic.requires.split()) or ("vcov" in options and statistic.axis is Axis.COEFFICIENT)
    ]
    statistics = [
        case_result.r_row.statistics[statistic.name]
        for statistic in requested
        if statistic.name in case_result.r_row.statistics
    ]
    assert len(statistics) == len(requested) - (
        1 if fixture_name == "all_options" else 5
    )  # those of the other kind of model
    for values in statistics:
        for value in values.values() if isinstance(values, dict) else np.ravel(values).tolist():
            assert (repr(value) if output_format == "csv" else f"{value:.7g}") in text


@pytest.mark.parametrize("output_format", TEXT_FORMATS)
def test_r2_definitions_are_adjacent_and_labelled(all_options, output_format):
    text, row = render_text(all_options, output_format), all_options.rows[0]
    others = {"as a squared correlation": "_correlation", "about the training mean": "_training_mean"}
    lines = [("in-sample R²", "prediction_r2"), ("leave-one-out R²", "loo_r2"), ("cross-validated R²", "cv_r2")]
    lines += [(label, f"cv_r2{end}") for label, end in others.items()]
    lines += [("as the mean over the folds", "cv_r2_mean_over_folds"), ("test R²", "test_r2")]
    lines += [(label, f"test_r2{end}") for label, end in others.items()]
    assert re.search(r"( [-.\d]+){3} ".join(f"{label} {row[field]:.7g}" for label, field in lines), text)
    assert "folds = 4, anova = 1, against = y ~ x, vcov = HC3" in text


@pytest.mark.parametrize("output_format", TEXT_FORMATS)
def test_only_differing_cells_are_marked(all_options, output_format):
    r, candidate = (row["anova"]["x"] for row in all_options.rows[:2])
    line = f"x 1 {r['sum_sq']:.7g} {r['f']:.7g} {r['p']:.7g} statsmodels 1 ≠ {candidate['sum_sq']:.7g} ≠"
    assert line in render_text(all_options, output_format)


def test_matching_engine_has_no_marks(frame):
    result = replace(harness.compare(frame, "won ~ x", family="binomial", engines="r,statsmodels"), detailed=True)
    assert result.rows[1]["differences"] == [] and "≠" not in repr(result)


@pytest.mark.parametrize("output_format", TEXT_FORMATS)
def test_coefficients_are_not_truncated(output_format):
    data = pd.DataFrame({"y": np.sin(np.arange(160)), "g": [f"level{i % 80:02}" for i in range(160)]})
    result = replace(harness.compare(data, "y ~ g", engines="r,numpy"), detailed=True)
    text = render_text(result, output_format)
    assert all(name in text for name in result.rows[0]["coefficients"])
    assert f"upper limit {result.rows[0]['conf_high']['glevel79']:.7g}" in text


def test_new_rows_are_truncated_unless_detailed(frame):
    result = harness.compare(frame, "y ~ x", test=frame, engines="r")
    assert "the first 20 of 60 rows" in render_text(result, "table") and "row 21 " not in repr(result)
    assert "row 60 " in repr(replace(result, detailed=True))


def test_nonfinite_prediction_is_strict_json(frame):
    result = harness.compare(frame[:2], "y ~ x", test=frame[2:4], engines="r")
    (row,) = json.loads(result.render("json"), parse_constant=pytest.fail)["rows"]
    assert (row["predictions"]["conf_low"], row["nonfinite"]["predictions.conf_low.1"]) == ([None, None], "NaN")


@pytest.mark.parametrize("output_format", TEXT_FORMATS)
def test_glm_statistics_have_glm_labels(logistic, output_format):
    text = render_text(replace(logistic, detailed=True), output_format)
    assert "family = binomial" in text and "R² is the deviance-based pseudo-R²" in text
    assert f" z {logistic.rows[0]['t_values']['x']:.7g}" in text
    assert "leave-one-out" not in text


def test_estimated_dispersion_is_labelled_t(frame):
    result = replace(harness.compare(frame, "k ~ x", family="quasipoisson", engines="r"), detailed=True)
    assert f" t {result.rows[0]['t_values']['x']:.7g}" in render_text(result, "table")


def test_mcfadden_r2_is_labelled(frame):
    result = harness.compare(frame, "k ~ x", family="poisson", yours=smf.poisson("k ~ x", frame).fit(disp=0))
    assert "but yours reports McFadden's" in render_text(result, "table")


def test_glm_has_no_baseline_plots(frame):
    result = harness.compare(frame, "k ~ 0 + g", family="poisson", engines="r")
    assert (result.rows[0]["causes"], result.render("html").count("<img")) == (["implicit-intercept"], 1)


@pytest.mark.parametrize("output_format", [*TEXT_FORMATS, "csv"])
@pytest.mark.parametrize("is_suite", [False, True], ids=["formula", "suite"])
@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"formula": "y ~ x * g", "anova": 3}, "--contrasts contr.sum"),
        ({"formula": "won ~ x"}, "--family binomial"),
    ],
    ids=["type-3-contrasts", "binary-response"],
)
def test_model_warning_is_in_every_format(cli, frame, tmp_path, options, note, is_suite, output_format):
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    entry = {"name": "it", "data": data.name, **options}
    (suite := tmp_path / "s.toml").write_text("[[case]]\n" + "\n".join(f"{k} = {v!r}" for k, v in entry.items()))
    if output_format == "csv":
        arguments = [suite] if is_suite else [data, *(f"--{key}={value}" for key, value in options.items())]
        assert note in cli("compare", *arguments, "--format", "csv").err
    else:
        result = (
            harness.compare(suite)
            if is_suite
            else harness.compare(data, options["formula"], anova=options.get("anova"))
        )
        assert note in render_text(result, output_format)


def test_condensed_row_has_option_results(frame, tmp_path):
    frame.to_csv(tmp_path / "d.csv", index=False)
    (suite := tmp_path / "s.toml").write_text(
        '[[case]]\nname = "it"\ndata = "d.csv"\nformula = "y ~ x + g"\nfolds = 3\nagainst = "y ~ x"'
    )
    result = harness.compare(suite)
    row = result.rows[0]
    for output_format in TEXT_FORMATS:
        assert f"cross-validated R² {row['cv_r2']:.4f}; p = {row['nested']['p']:.3g} against y ~ x" in render_text(
            result, output_format
        )
