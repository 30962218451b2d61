import gzip
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from harness.audit.output_files import MAX_TEXT_BYTES, read_output_file
from harness.model.source_location import SourceLocation


def read_file(path, content=None, offset=0):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_output_file(path, SourceLocation("port.py", 1), (), offset)


def get_columns(record):
    return [(column.name, list(column.text or column.values)) for column in record.table]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("a.csv", '"","x"\n"a",0.5\n"b",1.25\n', id="csv"),
        pytest.param("a.csv", '"";"x"\n"a";0,5\n"b";1,25\n', id="decimal-comma"),
        pytest.param("a.tsv", "\tx\r\na\t0.5\r\nb\t1.25\r\n", id="tsv"),
        pytest.param("a.txt", '"x"\n"a" 0.5\n"b" 1.25\n', id="write.table"),
        pytest.param("a.csv.gz", gzip.compress(b",x\na,0.5\nb,1.25\n"), id="gzip"),
    ],
)
def test_delimited_file(tmp_path, name, content):
    assert get_columns(read_file(tmp_path / name, content)) == [("", ["a", "b"]), ("x", [0.5, 1.25])]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("0.5 0.25 0.123", [5e-4] * 3),
        ("1 20 1e+05", [0] * 3),
        ("0.456 1.2e-10 NA", [5e-4, 5e-13, 0]),
        ("0 1e-04", [5e-5] * 2),
        ("1.50e+03 2.25e+00", [5, 5e-3]),
    ],
    ids=["dropped-zeros", "integers", "mixed-notation", "zero", "scientific"],
)
def test_half_units(tmp_path, cells, expected):
    (column,) = read_file(tmp_path / "a.csv", "\n".join(["x", *cells.split(), ""])).table
    np.testing.assert_allclose(column.half_units, expected)


def test_first_row_of_numbers_is_data(tmp_path):
    assert get_columns(read_file(tmp_path / "a.csv", "1.5,2\n3,4\n")) == [("", [1.5, 3]), ("", [2, 4])]


@pytest.mark.parametrize("suffix", ["parquet", "feather", "xlsx", "dta", "sav"])
def test_binary_table(tmp_path, suffix):
    frame = pd.DataFrame({"term": ["1.5***", "b"], "x": [1 / 4, 2]})
    writers = {
        "parquet": frame.to_parquet,
        "feather": frame.to_feather,
        "xlsx": lambda path: frame.to_excel(path, index=False),
        "dta": lambda path: frame.to_stata(path, write_index=False),
        "sav": lambda path: pyreadstat.write_sav(frame, str(path)),
    }
    path = tmp_path / f"a.{suffix}"
    writers[suffix](path)
    record = read_file(path)
    assert get_columns(record) == [("term", ["1.5***", "b"]), ("x", [0.25, 2])]
    assert not record.table[1].half_units.any()
    assert read_file(path, b"damaged").omission == "unreadable"


@pytest.mark.parametrize(
    "text", ["Mean: 3.5\nSD: 1.2\n", "n 30\nk 4\n", "   x  y\na  1  2\n"], ids=["labels", "counts", "aligned"]
)
def test_text_is_not_a_table(tmp_path, text):
    assert read_file(tmp_path / "a.txt", text).text == text


def test_visible_text(tmp_path):
    html = "<style>p {top: 1px}</style><p>Fit</p><table><tr>\n<th>x</th>\n<td><p>1.5</p></td></tr></table>"
    assert read_file(tmp_path / "a.html", html).text == "Fit\nx\t1.5\n"
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        cells = "<w:tc><w:p><w:t>x</w:t></w:p></w:tc><w:tc><w:p><w:t>1.</w:t><w:t>5</w:t></w:p></w:tc>"
        archive.writestr("word/document.xml", f"<w:tr>{cells}</w:tr>")
    assert read_file(tmp_path / "a.docx").text == "x\t1.5\n"


def test_binary_file_offset_and_limit(tmp_path):
    assert read_file(tmp_path / "a.png", b"\x89PNG\0\0") is None
    assert read_file(tmp_path / "a.log", "old 1\nnew 2\n", offset=6).text == "new 2\n"
    assert read_file(tmp_path / "a.log", "1\n" * MAX_TEXT_BYTES).omission == "limit"
