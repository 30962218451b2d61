"""A column that no formula uses has no effect, whatever its name and values."""

import csv
import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.cases.case import make_case
from harness.cases.sources import TableLoader
from harness.data.arrow_conversion import convert_data_frame
from harness.formula.functions.pandas_code import to_python_literal

# y has three decimals, so its separator could also be a thousands separator.
USED_COLUMNS = {"y": [3.186, 3.724, 6.185, 1.002], "x": [1.5, 2.25, None, 4.0], "g": ["a", "b", "b", "c"]}
ROW_COUNT = 4

AMBIGUOUS_CELLS = [
    "2,4",
    "2.2",
    "1.200",
    "a;b;c",
    "a\tb",
    "p|q|r",
    "1 2 3 4",
    'say "hi"',
    "two\nlines",
    "",
    "?",
    "y",
    "#",
    "'",
]
CELLS = st.sampled_from(AMBIGUOUS_CELLS) | st.text(" ,;|\t\"'\n#.019ayxé", max_size=8)
TEXT_COLUMNS = st.lists(CELLS, min_size=ROW_COUNT, max_size=ROW_COUNT) | CELLS.map(lambda cell: [cell] * ROW_COUNT)
NAMES = st.sampled_from(["", "z", "2019", "1.5", "a;b", "p, q, r, s", "V1", "my note", "#", "log", "Y"])
NON_TEXT_COLUMNS = st.sampled_from(
    [
        [1, 2, 3, 4],
        [np.inf, np.nan, 0, 1e300],
        [None] * ROW_COUNT,
        [True, False, True, None],
        [datetime.date(2024, 1, 1)] * ROW_COUNT,
        [datetime.timedelta(hours=30)] * ROW_COUNT,
    ]
)
NESTED_COLUMNS = st.sampled_from(
    [[[1], [], [2, 3], None], [{"k": 1}] * ROW_COUNT, [b"\xff"] * ROW_COUNT, ["\0"] * ROW_COUNT]
)
DETERMINISTIC = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def build_unused_columns_strategy(values, names=NAMES, **options):
    """Return a strategy for lists of unused columns, each as (column index, name, values)."""
    return st.lists(st.tuples(st.integers(0, 3), names, values), min_size=1, max_size=5, **options)


def build_frame(unused_columns):
    columns = list(USED_COLUMNS.items())
    for column_index, name, values in unused_columns:
        columns.insert(column_index, (name, values))
    return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)


def read_used_columns(source, table=None):
    case = make_case({"name": "case", "data": str(source), "formula": "y ~ log(x) + g"})
    columns, _ = TableLoader([case], None, table).open_columns(case)
    return {name: to_python_literal(columns[name]) for name in USED_COLUMNS}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("unused")


@pytest.mark.parametrize(
    ("delimiter", "decimal"),
    [(",", "."), (";", ","), (";", "."), ("\t", "."), ("|", ".")],
    ids=["comma", "semicolon-decimal-comma", "semicolon", "tab", "bar"],
)
@DETERMINISTIC
@given(
    unused_columns=build_unused_columns_strategy(TEXT_COLUMNS | NON_TEXT_COLUMNS),
    title=st.sampled_from(["", "Trial of y, x and g; 2024\n"]),
)
def test_unused_columns_are_ignored_in_delimited_text(directory, delimiter, decimal, unused_columns, title):
    text = build_frame(unused_columns).to_csv(sep=delimiter, decimal=decimal, index=False)
    (directory / "t.csv").write_text(title + text, encoding="utf-8")
    assert read_used_columns(directory / "t.csv") == USED_COLUMNS


@DETERMINISTIC
@given(
    unused_columns=build_unused_columns_strategy(TEXT_COLUMNS.filter(lambda cells: "\n" not in "".join(cells))),
    separator=st.sampled_from([" ", "   "]),
)
def test_unused_columns_are_ignored_in_whitespace_separated_text(directory, unused_columns, separator):
    text = build_frame(unused_columns).to_csv(sep="~", index=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC)
    (directory / "t.dat").write_text(text.replace("~", separator), encoding="utf-8")
    assert read_used_columns(directory / "t.dat") == USED_COLUMNS


@DETERMINISTIC
@given(unused_columns=build_unused_columns_strategy(TEXT_COLUMNS | NON_TEXT_COLUMNS))
def test_unused_columns_are_ignored_in_a_sheet(directory, unused_columns):
    build_frame(unused_columns).to_excel(directory / "t.xlsx", index=False)
    assert read_used_columns(directory / "t.xlsx") == USED_COLUMNS


@DETERMINISTIC
@given(
    unused_columns=build_unused_columns_strategy(
        TEXT_COLUMNS | NON_TEXT_COLUMNS | NESTED_COLUMNS, unique_by=lambda column: column[1]
    )
)
def test_unused_columns_are_ignored_in_parquet(directory, unused_columns):
    build_frame(unused_columns).to_parquet(directory / "t.parquet")
    assert read_used_columns(directory / "t.parquet") == USED_COLUMNS


@DETERMINISTIC
@given(
    unused_columns=build_unused_columns_strategy(
        TEXT_COLUMNS | NON_TEXT_COLUMNS | NESTED_COLUMNS | st.just([1, "?", 2j, print]), NAMES | st.integers()
    )
)
def test_unused_columns_are_ignored_in_a_data_frame(unused_columns):
    assert read_used_columns("the data frame", convert_data_frame(build_frame(unused_columns))) == USED_COLUMNS


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_unused_out_of_range_date_is_ignored_in_stata_and_spss(directory, kind):
    write = getattr(pyreadstat, f"write_{kind}")
    formats = {"born": "%td" if kind == "dta" else "DATE11"}
    write(build_frame([(0, "born", [1e17] * ROW_COUNT)]), str(directory / f"t.{kind}"), variable_format=formats)
    assert read_used_columns(directory / f"t.{kind}") == USED_COLUMNS
