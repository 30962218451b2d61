"""R files and datasets give the same fit as in R."""

import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.data.files import read_table
from harness.data.records import deserialize_column, hash_columns, serialize_column
from harness.data.table import to_pandas
from harness.data.vectors import NA_LEVEL, Factor, Numeric, deserialize_from_r, serialize_for_r
from harness.engines.r import LiveR
from harness.formula.functions.pandas_code import to_python_literal
from harness.rbridge.install import DEFAULT_R


@pytest.fixture(scope="module")
def random_frames(rscript, tmp_path_factory):
    directory = tmp_path_factory.mktemp("frames")
    stdout = rscript(Path(__file__).with_name("random_frames.R").read_text(encoding="utf-8"), directory)
    fits = []
    for line in stdout.removesuffix("\n").split("\n"):
        file, formula, n, *pairs = line.split("\t")
        values = [None if value == "NA" else float(value) for value in pairs[1::2]]
        fits.append((directory / file, formula, int(n), pairs[::2], values))
    assert len(fits) > 100
    return fits


def test_fit_of_saved_random_frame_matches_r(random_frames):
    for path, formula, n, names, values in random_frames:
        for row in harness.compare(path, formula, engines="r,numpy").rows:
            actual = row["coefficients"]  # a duplicate name has a numeric suffix
            assert (row["n"], [re.sub(r" #\d$", "", name) for name in actual]) == (n, names), (path.name, formula)
            assert list(actual.values()) == pytest.approx(values, rel=1e-7, abs=1e-12), (path.name, formula)


def test_columns_round_trip_through_r_and_json(random_frames):
    columns = {path.name: read_table(str(path)).get_column("a") for path, *_ in random_frames}
    with closing(LiveR(DEFAULT_R)) as r:
        echoed = r.send_request("echo", {name: serialize_for_r(x) for name, x in columns.items()})
    for name, x in columns.items():
        restored = deserialize_column(json.loads(json.dumps(serialize_column(x, with_values=True), allow_nan=False)))
        assert serialize_for_r(deserialize_from_r(echoed[name])) == serialize_for_r(restored) == serialize_for_r(x), (
            name
        )
        assert hash_columns({"a": restored}) == hash_columns({"a": x}), name


def test_port_succeeds_for_every_column_class(cli, random_frames):
    for path, *_ in random_frames[: len(random_frames) // 3]:
        run = cli("port", path, "-f", "y ~ x + a")
        assert run.status == 0, (path.name, run.err)


def test_ported_script_uses_rdata_when_it_reads_the_file_correctly(cli, rscript, tmp_path):
    rscript(
        "saveRDS(warpbreaks, 'plain.rds'); d <- cars; d$speed <- scale(d$speed); saveRDS(d, 'scaled.rds')", tmp_path
    )
    assert "rdata.read_rds(" in cli("port", tmp_path / "plain.rds", "-f", "breaks ~ wool").out
    assert "read_r_columns(" in cli("port", tmp_path / "scaled.rds", "-f", "dist ~ speed").out


def test_each_attribute_changes_the_hash():
    values = np.array([0.0, 1.0])
    codes = np.array([0, 1])
    factor_record = {"kind": "factor", "levels": ["a", "NA"], "values": [0, 1]}
    columns = [
        Numeric(values, "time"),
        Numeric(values, "time", zone="Asia/Tokyo"),
        Numeric(values, "time", utc_offsets=values),
        Numeric(np.eye(2), columns=("1", "2")),
        Numeric(np.eye(2), columns=("a", "b")),
        deserialize_column(factor_record),
        Factor(codes, ("a", NA_LEVEL)),
        deserialize_column(factor_record | {"contrasts": "contr.sum"}),
        deserialize_column(factor_record | {"contrasts": [1, -1], "contrast_labels": ["1"]}),
        deserialize_column(factor_record | {"contrasts": [1, -2], "contrast_labels": ["1"]}),
    ]
    assert len({hash_columns({"x": x}) for x in columns}) == len(columns)


def test_other_workspace_objects_are_skipped(rscript, tmp_path):
    rscript(
        """
        d <- data.frame(y = c(1, 3, 2), x = 3:1, z = 1i, r = as.raw(1:3), x2 = 1, x2 = 2, check.names = FALSE)
        d$items <- list(1, mean, NULL); d$inner <- data.frame(k = 1:3); d$when <- as.POSIXlt(.Date(1:3))
        other <- data.frame(u = 1:2)
        fit <- glm(dist ~ speed, data = cars); bytes <- charToRaw("a"); package_env <- as.environment("package:stats")
        lazy <- (function(a, b) environment())(1 + 1); built_in <- c(sum, `if`); unreadable <- "\\xff"
        s4 <- getClass("numeric"); generator <- setRefClass("Box", fields = list(a = "numeric")); box <- generator$new()
        from_base <- mget(ls(baseenv())[1:150], baseenv()); from_stats <- c(lm, glm, nls, arima)
        with_source <- parse(text = "function(x) { for (i in x) g <- function(k) {k} }", keep.source = TRUE)
        compiled <- compiler::cmpfun(eval(with_source))
        for (i in 1:2000) assign(paste0("v", i), i)
        save.image("all.RData")
        """,
        tmp_path,
    )
    table = read_table(str(tmp_path / "all.RData"), requested_names={"y", "x"})
    assert to_python_literal(table.get_column("y")) == [1, 3, 2]
    assert to_python_literal(table.get_column("x")) == [3, 2, 1]
    assert table.notes == ["the table is the data frame 'd'"]
    for name, message in {"items": "a list", "z": "complex", "r": "raw bytes", "x2": "2 columns are called"}.items():
        with pytest.raises(harness.R2CheckError, match=message):
            table.get_column(name)


@pytest.mark.parametrize("save_option", ["ascii = TRUE", "compress = 'zstd'"], ids=["ascii", "zstd"])
def test_ascii_and_zstd_rds_files_are_read(rscript, tmp_path, save_option):
    rscript(f"saveRDS(data.frame(y = c(1.5, NA), x = 2:1), 't.rds', {save_option})", tmp_path)
    table = read_table(str(tmp_path / "t.rds"))
    assert (to_python_literal(table.get_column("y")), to_python_literal(table.get_column("x"))) == ([1.5, None], [2, 1])


def test_contrasts_attribute_naming_another_function_is_rejected(rscript, tmp_path):
    rscript("d <- warpbreaks; attr(d$wool, 'contrasts') <- 'file.create'; saveRDS(d, 't.rds')", tmp_path)
    with pytest.raises(harness.R2CheckError, match=r"column 'wool': its contrasts are 'file\.create'"):
        harness.compare(tmp_path / "t.rds", "breaks ~ wool", allow_r_code=True)
    assert harness.compare(tmp_path / "t.rds", "breaks ~ tension", engines="r").rows[0]["n"] == 54


def test_value_labels_become_levels_of_a_declared_factor(rscript, tmp_path):
    rscript(
        """d <- data.frame(y = c(1, 2, 4, 8, 9))
        d$g <- structure(c(10, 2, 7, 10, -9), labels = c(none = -9, low = 2, high = 10), na_values = -9,
                         class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
        saveRDS(d, "t.rds")""",
        tmp_path,
    )
    g = read_table(str(tmp_path / "t.rds")).get_column("g", factor=True)
    assert (g.levels, to_python_literal(g)) == (("low", "7", "high"), ["high", "low", "7", "high", None])
    assert "g has value labels" in harness.compare(tmp_path / "t.rds", "y ~ g", engines="r").case_results[0].notes[0]


def test_pandas_conversion_keeps_zone_and_splits_matrix():
    frame = to_pandas({"t": Numeric(np.zeros(2), "time", zone="+05:30"), "m": Numeric(np.eye(2), columns=("a", "b"))})
    assert (str(frame["t"][0]), list(frame)) == ("1970-01-01 05:30:00+05:30", ["t", "ma", "mb"])


def test_r_datasets_are_identical_by_name_and_from_rds(rscript, tmp_path):
    names = rscript(
        """for (name in ls("package:datasets")) if (is.data.frame(d <- get(name))) {
          saveRDS(d, paste0(name, ".rds")); cat(name, "")
        }""",
        tmp_path,
    ).split()
    assert len(names) > 40
    with closing(LiveR(DEFAULT_R)) as r:
        for name in names:
            table = read_table(str(tmp_path / f"{name}.rds"))
            by_name = {
                column: serialize_for_r(deserialize_from_r(x)) for column, x in r.send_request("data_set", name).items()
            }
            assert by_name == {column: serialize_for_r(table.get_column(column)) for column in table.column_indices}, (
                name
            )
