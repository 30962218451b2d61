"""Text layouts, other file formats, and the missing values of each."""

import bz2
import datetime
import gzip
import io
import lzma
import random
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import harness
from harness.cases.case import make_case
from harness.cases.sources import TableLoader, list_case_names
from harness.data.arrow_conversion import convert_data_frame
from harness.data.collation import get_collation_key
from harness.data.vectors import to_local_days
from harness.formula.functions.pandas_code import to_python_literal

EXPECTED = {"y": [1.5, 2, 4], "x": [7, 8, 9]}


def open_columns(source, formula, **options):
    table = convert_data_frame(source) if isinstance(source, pd.DataFrame) else None
    case = make_case({"name": "case", "data": "frame" if table else str(source), "formula": formula, **options})
    return TableLoader([case], None, table).open_columns(case)[0]


def read_values(source, formula="y ~ x", **options):
    columns = open_columns(source, formula, **options)
    return {name: to_python_literal(columns[name]) for name in formula.replace("~", "+").replace(" ", "").split("+")}


LAYOUTS = {
    "aligned": "   y   x\n 1.5   7\n   2   8\n   4   9\n",
    "tabs and spaces": 'y\tx name\n1.5  7\t"a b"\n2 8\t"c"\n4 9\t"d e f"\n',
    "runs of tabs": "y\t\tx\n1.5\t7\n2\t\t\t8\n4\t\t9\n",
    "titles as wide as the table": "y by x\nin 1996, by hand\ny x z\n1.5 7 a\n2 8 b\n4 9 c\n",
    "comments": "# made up\ny x\n1.5 7\n2 8\n\n# the last\n4 9\n",
    "row names": "  y x\na 1.5 7\nb 2 8\nc 4 9\n",
    "omitted last cells": "y,x,note,more\n1.5,7\n2,8,seen\n4,9\n",
    "a delimiter after each row": "y,x\n1.5,7,\n2,8,\n4,9,\n",
    "a long cell": f"y,x,note\n1.5,7,{'a' * 5_000_000}\n2,8,b\n4,9,c\n",
    "a cell of two lines": 'y,x,note\n1.5,7,"a\nb"\n2,8,5" tall\n4,9,"c" or d\n',
    "a Markdown fence": "```csv\ny,x\n1.5,7\n2,8\n4,9\n```\n",
    "duplicate unused names": "z,y,z,x\n1,1.5,1,7\n1,2,1,8\n1,4,1,9\n",
    "years for names": "y,x,2019,2020,2021\n1.5,7,1,1,1\n2,8,1,1,1\n4,9,1,1,1\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_text_layout_is_read(write, layout):
    assert read_values(write("t.data", LAYOUTS[layout])) == EXPECTED


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"a long cell", "a Markdown fence"}))
def test_port_succeeds_for_text_layout(cli, write, layout):
    run = cli("port", write("t.data", LAYOUTS[layout]), "-f", "y ~ x")
    assert run.status == 0, run.err


@pytest.mark.parametrize(
    "text",
    [" 1.5  7\n 2  8\n 4  9\n", "1.5,7\n2,8\n4,9\n", "1,5;7;a\n2;8;b\n4;9;b\n"],
    ids=["whitespace", "commas", "semicolons"],
)
def test_without_a_header_the_columns_are_numbered(cli, write, text):
    path = write("t.txt", text)
    assert read_values(path, "V1 ~ V2") == {"V1": EXPECTED["y"], "V2": EXPECTED["x"]}
    assert "the choices are 'V1', 'V2'" in cli("compare", path, "-f", "y ~ x").err
    assert cli("port", path, "-f", "V1 ~ V2").status == 0


def test_first_row_with_empty_cells_is_not_skipped_as_a_title(write):
    assert read_values(write("t.csv", "1,,,\n2,3,4,5\n6,7,8,9\n"), "V1 ~ V2") == {"V1": [1, 2, 6], "V2": [None, 3, 7]}


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)], ids=["gzip", "bzip2", "xz"])
def test_compressed_text_is_read_and_truncation_is_rejected(cli, tmp_path, suffix, codec):
    path = tmp_path / f"t.csv.{suffix}"
    path.write_bytes(compressed := codec.compress(b"y,x\n1.5,7\n2,8\n4,9\n"))
    assert read_values(path) == EXPECTED
    assert cli("port", path, "-f", "y ~ x").status == 0
    path.write_bytes(compressed[:-9])
    with pytest.raises(harness.R2CheckError, match="cannot be read"):
        read_values(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('y,x,note\n1,2,a\n3,4,"b\n5,6,c\n7,8,d\n', "line 3 opens a quote"),
        ('y,x,note\n1,2,"a\n3,4,b\n5,6,"c\n7,8,d\n', "line 2 opens a quote"),
        ('y,x,note\n1,2,"a"\n3,4,"b\n5,6,"c"\n7,8,"d"\n', "line 3 opens a quote"),
        ('y,x,"note\n1,2,a\n3,4,b\n', "line 1 opens a quote"),
        ('y x note\n1 2 a\n3 4 "b\n5 6 c\n', "line 3 opens a quote"),
        ("y,x\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells, and the header 2"),
        ("y  x  z\n1  2  3\n4     6\n7  8  9\n", "line 3 has 2 of the 3 cells"),
        ("y,x,note\n1,2,warm, dry\n3,4,cold, wet\n5,6,mild\n", "line 4 has 3 of the 4 cells"),
        ("y x town\n1 2 New York\n1 3 San Jose\n", "line 2 has 4 cells"),
        ("y,x\n1,NULL\n2,NULL\n3,NULL\n4,7\n", "'NULL' among numbers.*--na"),
        ("y,x\n1,.\n2,.\n3,.\n4,7\n", r"'\.' among numbers"),
        ("y,x\n1,<LOD\n2,<LOD\n3,<LOD\n4,7\n5,8\n", "'<LOD' among numbers"),
        ("y,x\n1,1:30:00\n2,0:45:10\n3,2:00:00\n", "write its durations as numbers"),
        ("y;x;version\n3,186;1;2.2\n3,724;2;2.2\n", "--decimal"),
    ],
    ids=[
        "unclosed-quote",
        "two-unclosed-quotes",
        "unclosed-among-closed-quotes",
        "unclosed-quote-in-header",
        "unclosed-quote-with-whitespace",
        "extra-cell",
        "omitted-cell-with-whitespace",
        "unquoted-comma",
        "unquoted-space",
        "null-placeholder",
        "dot-placeholder",
        "detection-limit",
        "durations",
        "ambiguous-separator",
    ],
)
def test_malformed_or_ambiguous_text_is_rejected(write, text, message):
    with pytest.raises(harness.R2CheckError, match=message):
        read_values(write("t.csv", text))


def test_only_used_columns_determine_the_decimal_separator(write):
    path = write("t.tsv", "y\tx\tz\n1.200\t1,5\t1\n3.400\t2\t2\n")
    assert (read_values(path, "y ~ x")["y"], read_values(path, "y ~ z")["y"]) == ([1200, 3400], [1.2, 3.4])
    with pytest.raises(harness.R2CheckError, match="--decimal"):
        read_values(write("t.csv", 'y,x\n1.200,"1,5"\n3.400,2\n'))


def test_data_row_containing_a_requested_name_is_not_the_header(write):
    with pytest.raises(harness.R2CheckError, match="did you mean 'Y'"):
        harness.compare(write("t.csv", "Y,X,note\n1,2,a\n3,4,x\n5,7,b\n"), "y ~ x")


def test_factor_with_one_numeric_level_is_accepted(write):
    assert read_values(write("t.csv", "y,x\n1,low\n2,high\n3,0\n4,low\n"))["x"] == ["low", "high", "0", "low"]


@pytest.mark.parametrize("name", ["t.csv", "t.zip", "t.rds", "t.dta", "t.sav", "t.sas7bdat", "t.xls", "t.parquet"])
def test_corrupt_file_gives_one_printable_error_line(cli, tmp_path, name):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as compressed:
        compressed.writestr("noise", random.Random(0).randbytes(3000))
    (tmp_path / name).write_bytes(archive.getvalue())
    run = cli("compare", tmp_path / name, "-f", "y ~ x")
    assert run.status == 2
    assert run.err.isascii()
    assert run.err.removesuffix("\n").isprintable()


def test_case_lists_the_names_that_it_reads():
    formula = "y ~ log(`a b`) + I(g == 'z') + poly(x.1, degree = 2e1) + ."
    case = make_case({"name": "case", "data": "t.csv", "formula": formula, "weights": "w"})
    assert list_case_names(case) == {"y", "a b", "g", "x.1", ".", "w"}


FRAME_WITH_NA_CODES = pd.DataFrame(
    {"y": [1.5, 2, 4, 3, 9, 5], "x": [7, "?", 9, -999, 1, 3], "g": ["a", "NA", "?", "a", "NA", "a"]}
)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "dta", "sav", "rds", "frame", "mixed frame"])
def test_na_option_replaces_default_na_strings(cli, rscript, tmp_path, kind):
    source = tmp_path / f"t.{kind}"
    texts = FRAME_WITH_NA_CODES.astype({"x": str})
    match kind:
        case "csv" | "parquet":
            getattr(texts, f"to_{kind}")(source, index=False)
        case "xlsx":
            FRAME_WITH_NA_CODES.to_excel(source, index=False)
        case "dta" | "sav":
            getattr(pyreadstat, f"write_{kind}")(texts, str(source))
        case "rds":
            texts.to_csv(tmp_path / "t.csv")
            rscript("saveRDS(read.csv('t.csv', na.strings = ''), 't.rds')", tmp_path)
        case _:
            source = texts if kind == "frame" else FRAME_WITH_NA_CODES
    actual = read_values(source, "x ~ g", na=["?", "-999"])
    assert actual == {"x": [7, None, 9, None, 1, 3], "g": ["a", "NA", None, "a", "NA", "a"]}
    if "frame" not in kind:
        run = cli("port", source, "-f", "y ~ x + g", "--na", "?", "--na=-999")
        assert run.status == 0, run.err


def test_na_option_matches_numeric_codes_in_typed_columns():
    assert read_values(pd.DataFrame({"y": [1.0, -9], "x": [-9, 2]}), na=["-9"]) == {"y": [1, None], "x": [None, 2]}
    assert harness.compare("r:mtcars", "mpg ~ cyl", na="8", engines="r").rows[0]["n"] == 18


def test_na_option_is_independent_between_cases_on_one_file(write):
    write("t.csv", "y,x\n1,1\n2,9\n4,3\n3,4\n")
    case = '[[case]]\ndata = "t.csv"\nformula = "y ~ x"\nname = '
    suite = write("s.toml", f'{case}"all"\n{case}"some"\nna = ["9"]\n{case}"again"\n')
    assert [row["n"] for row in harness.compare(suite, engines="r").rows] == [4, 3, 4]


def test_some_na_strings_apply_only_to_numeric_columns(cli, write):
    path = write("t.csv", "y,x,g\n1,n/a,a\n2,#N/A,a\n4,1.5,n/a\n3,2,a\n7,5,n/a\n9,3,a\n")
    assert read_values(path, "x ~ g") == {"x": [None, None, 1.5, 2, 5, 3], "g": ["a", "a", "n/a", "a", "n/a", "a"]}
    assert cli("port", path, "-f", "y ~ x + g").status == 0
    with pytest.raises(harness.R2CheckError, match="'n/a' among numbers"):
        read_values(path, na=["NA"])


def test_time_with_offset_preserves_timestamp_and_local_date(write):
    times = ["2024-03-09T23:30:00-05:00", "2024-03-10T00:30:00-05:00", "2024-03-11T00:30:00-04:00", "2024-03-11T23:00Z"]
    path = write("t.csv", "y,t\n0,\n" + "".join(f"{i * i},{time}\n" for i, time in enumerate(times)))
    t = open_columns(path, "y ~ t")["t"]
    timestamps = [datetime.datetime.fromisoformat(time) for time in times]
    assert to_python_literal(t) == [None, *(timestamp.timestamp() for timestamp in timestamps)]
    assert to_local_days(t)[1:].tolist() == [
        (timestamp.date() - datetime.date(1970, 1, 1)).days for timestamp in timestamps
    ]
    (row,) = harness.compare(path, "y ~ 0 + factor(identity(as.Date(t)))", engines="r", allow_r_code=True).rows
    assert [name[-5:] for name in row["coefficients"]] == ["03-09", "03-10", "03-11"]


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", datetime.timezone(datetime.timedelta(hours=9))], ids=["named", "fixed-offset"]
)
def test_time_levels_are_formatted_in_the_column_zone(zone):
    t = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 08:30"] * 2).tz_localize(zone)
    for row in harness.compare(pd.DataFrame({"y": [1, 2, 4, 3], "t": t}), "y ~ 0 + factor(t)", engines="r,numpy").rows:
        assert list(row["coefficients"]) == ["factor(t)2024-01-01", "factor(t)2024-01-01 08:30:00"]


def test_workbook_skips_hidden_sheets_and_reads_durations_as_seconds(cli, tmp_path):
    workbook = openpyxl.Workbook()
    durations = [datetime.timedelta(minutes=90), datetime.timedelta(hours=30), datetime.time(0, 1, 30)]
    for title, names in (("old", "yxt"), ("codes", "abc"), ("data", "yxt")):
        sheet = workbook.create_sheet(title)
        for row in [(), tuple(names), *zip(EXPECTED["y"], EXPECTED["x"], durations, strict=True)]:
            sheet.append(row)
    workbook["old"].sheet_state = "hidden"
    workbook["old"]["A3"] = 99
    workbook.save(path := tmp_path / "t.xlsx")
    assert read_values(path, "y ~ x + t") == {**EXPECTED, "t": [5400, 108000, 90]}
    assert read_values(f"{path}#old")["y"][0] == 99
    assert cli("port", path, "-f", "y ~ x").status == 0


def test_numeric_sheet_cells_ignore_the_decimal_option(tmp_path):
    pd.DataFrame({"y": [1.234, "2,5", 3], "x": [1.234, "NA", 3]}).to_excel(tmp_path / "t.xlsx", index=False)
    for options in ({}, {"decimal": ","}):
        assert read_values(tmp_path / "t.xlsx", **options) == {"y": [1.234, 2.5, 3], "x": [1.234, None, 3]}


@pytest.mark.parametrize("kind", ["dta", "sav", "xpt"])
def test_stata_spss_and_sas_files_are_read_and_ported(cli, tmp_path, kind):
    path = str(tmp_path / f"t.{kind}")
    days = [datetime.date(1970, 1, day) for day in (2, 3, 5, 9, 4, 8)]
    frame = pd.DataFrame(
        {"y": [1.5, 2, 4, 3, 9, np.nan], "g": [10, 2, 7, 10, 2, 2], "s": [*"abab", "", "a"], "d": days}
    )
    labels = {} if kind == "xpt" else {"variable_value_labels": {"g": {2: "low", 10: "high"}}}
    getattr(pyreadstat, "write_xport" if kind == "xpt" else f"write_{kind}")(frame, path, **labels)
    assert read_values(path, "y ~ g + s + d") == {
        "y": [1.5, 2, 4, 3, 9, None],
        "g": [10, 2, 7, 10, 2, 2],
        "s": [*"abab", None, "a"],
        "d": [1, 2, 4, 8, 3, 7],
    }
    declared = open_columns(path, "y ~ g", factors={"g": []})
    assert declared["g"].levels == (("low", "7", "high") if labels else ("2", "7", "10"))
    assert len(open_columns(path, "y ~ g").table.notes) == (1 if labels else 0)
    assert open_columns(path, "y ~ s").table.notes == []
    assert declared.table.notes == []
    for model in (["y ~ g + s"], ["y ~ g + d", "--factor", "g"]):
        run = cli("port", path, "-f", *model)
        assert run.status == 0, run.err


def test_spss_user_missing_codes_are_missing(tmp_path):
    frame = pd.DataFrame({"y": [1.0, 2, 3], "x": [1.0, -9, 98]})
    pyreadstat.write_sav(frame, str(tmp_path / "t.sav"), missing_ranges={"x": [-9, {"lo": 90, "hi": 99}]})
    assert read_values(tmp_path / "t.sav")["x"] == [1, None, None]


def test_text_sorts_as_in_r(rscript, tmp_path):
    rng = random.Random(0)
    letters = "aAbBzZ019 -_.$€éÉßåøІЇЄҐКЛіїıIİşçğあアかカがー漢字پبکكαΩ가😀"
    strings = list(dict.fromkeys("".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(3000)))
    (tmp_path / "words").write_text("\n".join(strings) + "\n", encoding="utf-8")
    levels = rscript('writeLines(levels(factor(readLines("words"))))', tmp_path)
    assert sorted(strings, key=get_collation_key) == levels.splitlines()
