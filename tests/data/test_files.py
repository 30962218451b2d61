"""Files and data frames are read into the expected typed columns."""

import datetime
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.common.arrays import NA
from harness.data.arrow_conversion import convert_series
from harness.data.files import read_table
from harness.data.vectors import deserialize_from_r, serialize_for_r
from harness.engines.r import LiveR
from harness.formula.functions.pandas_code import to_python_literal
from harness.rbridge.install import DEFAULT_R

BASE_CSV = "y,n,g\n1.5,1200,Zürich\n-0.25,7,None\nNA,30000,b\n"
EXPECTED = {"y": [1.5, -0.25, None], "n": [1200, 7, 30000], "g": ["Zürich", "None", "b"]}


def read_columns(path, na=None, **options):
    table = read_table(str(path), **options)
    table = table.with_read_options(na, table.column_indices.keys())
    return {name: to_python_literal(table.get_column(name)) for name in table.column_indices}


CSV_DIALECTS = {
    **{encoding: (BASE_CSV, encoding) for encoding in ("utf-8", "utf-8-sig", "cp1252", "utf-16")},
    "crlf": (BASE_CSV.replace("\n", "\r\n"), "utf-8"),
    "cr": (BASE_CSV.replace("\n", "\r"), "utf-8"),
    "tabs": (BASE_CSV.replace(",", "\t"), "utf-8"),
    "padded-cells": (BASE_CSV.replace(",", " , "), "utf-8"),
    "trailing-delimiter": (BASE_CSV.replace("\n", ",\n"), "utf-8"),
    "empty-cell": (BASE_CSV.replace("NA", ""), "utf-8"),
    "n/a": (BASE_CSV.replace("NA", "N/A"), "utf-8"),
    "combining-accent": (BASE_CSV.replace("ü", "u\u0308"), "utf-8"),
    "full-width-digit": (BASE_CSV.replace("7", "\uff17"), "utf-8"),
    "nul-character": (BASE_CSV.replace("b", "b\0"), "utf-8"),
    "decimal-comma": (BASE_CSV.replace(",", ";").replace(".", ","), "cp1252"),
    "thousands-point": ("y;n;g\n1,5;1.200;Zürich\n-0,25;7;None\n;30.000;b\n", "utf-8"),
    "thousands-comma": ('y,n,g\n1.5,"1,200",Zürich\n-0.25,7,None\n,"30,000",b\n', "utf-8"),
    "title-and-empty-rows": ("Survey of 2024\n\n" + BASE_CSV + "\n,,\n,,\n", "utf-8"),
    "write.csv": ('"","y","n","g"\n"1",1.5,1200,"Zürich"\n"2",-0.25,7,"None"\n"3",NA,30000,"b"\n', "utf-8"),
    "write.table": ('"y"\t"n"\t"g"\n"1"\t1.5\t1200\t"Zürich"\n"2"\t-0.25\t7\t"None"\n"3"\tNA\t30000\t"b"\n', "utf-8"),
}


@pytest.mark.parametrize(("text", "encoding"), CSV_DIALECTS.values(), ids=CSV_DIALECTS)
def test_csv_dialect_gives_the_same_columns(write, text, encoding):
    assert read_columns(write("t.csv", text, encoding)) == EXPECTED


def test_write_table_output_is_read(write):
    assert read_columns(write("t.txt", '"y" "g"\n"1" 1.5 "a b"\n"2" 2 "c"\n')) == {"y": [1.5, 2], "g": ["a b", "c"]}


def test_header_is_found_with_index_column_and_missing_first_value(write):
    assert read_columns(write("t.csv", ",y,x\n0,,1\n1,2,3\n2,4,5\n")) == {"y": [None, 2, 4], "x": [1, 3, 5]}


def test_floats_are_read_exactly(write):
    values = np.random.default_rng(0).normal(size=500).tolist()
    assert read_columns(write("t.csv", "\n".join(["y", *map("{:.17g}".format, values)]))) == {"y": values}


def test_ambiguous_decimal_separator_requires_decimal_option(write):
    path = write("t.csv", "y;x\n1.200;1\n3.400;2\n")
    with pytest.raises(harness.R2CheckError, match=r"'1.200' could have a decimal or a thousands mark.*--decimal"):
        read_columns(path)
    assert (read_columns(path, decimal=",")["y"], read_columns(path, decimal=".")["y"]) == ([1200, 3400], [1.2, 3.4])


@pytest.mark.parametrize(
    "dates",
    ["2024-01-31|2024-02-01", "31/01/2024|1/2/2024", "1/31/2024|2/1/2024", "31 Jan 2024|1 Feb 2024"],
    ids=["iso", "day-first", "month-first", "month-name"],
)
def test_dates_become_days_since_1970(write, dates):
    assert read_columns(write("t.csv", "y,d\n1,{}\n2,{}\n".format(*dates.split("|"))))["d"] == [19753, 19754]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1|?|3", r"column 'x': data row 2 holds '\?' among numbers"),
        ("1|2|12 kg", "data row 3 holds '12 kg'"),
        ("$1.50|$2.25|$3", "remove the units"),
        ("01/02/2024|03/04/2024|05/06/2024", "the day or the month first"),
        ("2024-01-01|soon|2024-01-03", "data row 2 holds 'soon'"),
    ],
    ids=["placeholder", "one-unit", "currency", "ambiguous-dates", "text-among-dates"],
)
def test_malformed_column_is_rejected_unless_declared_a_factor(write, cells, message):
    path = write("t.csv", "y,x\n1,{}\n2,{}\n4,{}\n".format(*cells.split("|")))
    with pytest.raises(harness.R2CheckError, match=message):
        harness.compare(path, "y ~ x")
    assert harness.compare(path, "y ~ x", factors=["x"], engines="r").rows[0]["rank"] == 3


def test_text_among_numbers_is_rejected_only_in_a_used_column():
    data = pd.DataFrame({"y": [1.0, 2, 4], "x": [1, "?", 3], "z": [1, 5, 2]})
    with pytest.raises(harness.R2CheckError, match="column 'x': data row 2"):
        harness.compare(data, "y ~ x")
    assert harness.compare(data, "y ~ z", engines="r").rows[0]["n"] == 3


def test_numeric_levels_sort_by_value_and_long_identifiers_stay_distinct(write):
    table = read_table(str(write("t.csv", "a,b\n10.0,12345678901234567891\n9.50,12345678901234567892\n")))
    assert table.get_column("a", factor=True).levels == ("9.5", "10")
    assert len(table.get_column("b", factor=True).levels) == 2


def test_sheet_is_selected_automatically_or_by_name(tmp_path):
    path = tmp_path / "t.xlsx"
    frame = pd.DataFrame(EXPECTED)
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Read me": ["first"]}).to_excel(workbook, sheet_name="notes", index=False)
        frame.to_excel(workbook, sheet_name="one", index=False, startrow=2, startcol=1)
    assert read_columns(path) == EXPECTED
    with pd.ExcelWriter(path, mode="a") as workbook:
        frame[:2].to_excel(workbook, sheet_name="two", index=False)
    with pytest.raises(harness.R2CheckError, match=r"t.xlsx#one"):
        read_columns(path)
    assert read_columns(f"{path}#two")["n"] == [1200, 7]


@pytest.mark.parametrize("na_string", ["NA", "N/A", " NA "], ids=["NA", "N/A", "padded"])
def test_na_in_a_sheet_is_missing(tmp_path, na_string):
    pd.DataFrame({"y": [1.5, na_string, 3], "g": ["a", "b", na_string]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_columns(tmp_path / "t.xlsx") == {"y": [1.5, None, 3], "g": ["a", "b", None]}


def test_parquet_keeps_categories_and_their_order(tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical(["lo", "hi"], ["lo", "hi"], ordered=True), "k": pd.Categorical([10, 9])})
    frame.set_axis([5, 3]).to_parquet(tmp_path / "t.parquet")
    table = read_table(str(tmp_path / "t.parquet"))
    assert [(x.levels, x.ordered) for x in map(table.get_column, table.column_indices)] == [
        (("lo", "hi"), True),
        (("9", "10"), False),
    ]


def test_rds_and_rdata_preserve_types_and_level_order(noise, tmp_path):
    frame = """data.frame(y = c(1.5, NA, 3), k = c(1L, NA, 3L), ok = c(TRUE, NA, FALSE), s = c("é", NA, "a"),
        d = as.Date(c("1970-01-03", NA, "1970-01-04")), g = ordered(c("lo", NA, "hi"), c("lo", "hi")))"""
    save = (
        f'{{one <- two <- {frame}; saveRDS(one, "{tmp_path}/t.rds"); save(one, two, file = "{tmp_path}/t.RData"); y}}'
    )
    harness.compare(noise, "y ~ x", weights=save, engines="r", allow_r_code=True)
    expected = {
        "y": [1.5, None, 3],
        "k": [1, None, 3],
        "ok": [True, None, False],
        "s": ["é", None, "a"],
        "d": [2, None, 3],
        "g": ["lo", None, "hi"],
    }
    for source in (f"{tmp_path}/t.rds", f"{tmp_path}/t.RData#two"):
        assert read_columns(source) == expected
        assert (read_table(source).get_column("g").levels, read_table(source).get_column("g").ordered) == (
            ("lo", "hi"),
            True,
        )
    with pytest.raises(harness.R2CheckError, match="holds one, two"):
        read_columns(tmp_path / "t.RData")


def test_r_dataset_preserves_level_order():
    assert list(harness.compare("r:warpbreaks", "breaks ~ 0 + tension").rows[0]["coefficients"]) == [
        "tensionL",
        "tensionM",
        "tensionH",
    ]


def test_notes_report_factors_subset_and_dropped_rows(write):
    path = write("t.csv", "y,x,g\n1,1,a\n2,,b\n3,3,A\n4,5,b\n6,4,a\n5,9,b\n9,9,b\n")
    assert harness.compare(path, "y ~ x + g", subset="-7").case_results[0].notes == [
        "taken as factors: g (3 levels)",
        "'a' and 'A' are different levels of g, as they are in R",
        "the subset takes 6 of 7 rows",
        "1 of 6 rows dropped as missing: x in 1",
    ]


def build_series_strategy(elements, dtypes, to_expected=lambda value: value, *, nullable=True):
    """Return a strategy for a series of one of `dtypes`, paired with the values that R must receive for it."""
    values = st.lists(elements | st.none() if nullable else elements, min_size=1, max_size=8)
    pairs = st.tuples(values.filter(lambda items: items[0] is not None), st.sampled_from(dtypes))
    return pairs.map(
        lambda pair: (
            pd.Series(pair[0], dtype=pair[1]),
            [None if value is None else to_expected(value) for value in pair[0]],
        )
    )


TIMESTAMPS = st.integers(0, 2**32).map(lambda seconds: pd.Timestamp(seconds, unit="s"))
STRINGS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")).map("w{}".format)
SERIES = {
    "float64": build_series_strategy(
        st.floats(allow_nan=False), ["float64", "Float64", "float64[pyarrow]", object, pd.SparseDtype()]
    ),
    "float32": build_series_strategy(st.floats(allow_nan=False, width=32), ["float32", "Float32", "float32[pyarrow]"]),
    "small integers": build_series_strategy(
        st.integers(0, 127), ["int8", "uint8", "int16", "int32", "uint32", "uint64"], nullable=False
    ),
    "int32": build_series_strategy(st.integers(-(2**31), 2**31), ["Int64", "int64[pyarrow]", object]),
    "int64": build_series_strategy(st.integers(-(2**53), 2**53), ["int64"], nullable=False),
    "bool": build_series_strategy(st.booleans(), ["bool"], nullable=False),
    "nullable bool": build_series_strategy(st.booleans(), ["boolean", "bool[pyarrow]", object]),
    "decimal": build_series_strategy(
        st.decimals(-999, 999, places=3), [object, pd.ArrowDtype(pa.decimal128(9, 3))], float
    ),
    "date": build_series_strategy(
        st.dates(), [object, "date32[pyarrow]"], lambda day: (day - datetime.date(1970, 1, 1)).days
    ),
    "time": build_series_strategy(
        TIMESTAMPS, ["datetime64[ns]", "datetime64[s]", "timestamp[us][pyarrow]"], pd.Timestamp.timestamp
    ),
    "zoned time": build_series_strategy(
        TIMESTAMPS.map(lambda t: t.tz_localize("UTC")), ["datetime64[us, Asia/Tokyo]"], pd.Timestamp.timestamp
    ),
    "duration": build_series_strategy(
        st.integers(0, 10**8).map(lambda s: pd.Timedelta(seconds=s)), ["timedelta64[ns]"], pd.Timedelta.total_seconds
    ),
    "text": build_series_strategy(
        STRINGS,
        [object, "string[python]", "string[pyarrow]", "category", pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))],
        str,
    ),
    "integer categories": build_series_strategy(st.integers(0, 2**40), ["category"], str, nullable=False),
}


@pytest.mark.parametrize("kind", SERIES)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_dtype_round_trips_through_r_exactly(kind, data):
    series, expected = data.draw(SERIES[kind])
    sent = convert_series(series)
    with closing(LiveR(DEFAULT_R)) as r:
        received = deserialize_from_r(r.send_request("echo", {"x": serialize_for_r(sent)})["x"])
    assert serialize_for_r(received) == serialize_for_r(sent)
    if received.kind == "factor":
        assert to_python_literal(received) == expected
    else:
        assert (
            received.values.tobytes()
            == np.array([NA if value is None else float(value) for value in expected]).tobytes()
        )
