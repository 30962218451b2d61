import json
import sys
from pathlib import Path

import pytest

from harness.audit.capture_python import PortScript


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_port(code, name="port.py"):
    Path(name).write_text(code)
    port = PortScript(Path(name), sys.executable).run(120)
    assert port.metadata.failure is None
    return port


def test_printed_text():
    port = run_port("""import atexit, contextlib, io, logging, os, pprint, sys, threading, traceback, warnings, tqdm
def report(value):
    print("value", value)
for index in range(2): report(index)
sys.stdout.reconfigure(encoding="utf-8"); sys.stdout.write(f"{sys.stdout.fileno()}\\n")
sys.stdout.buffer.write(b"bytes\\n")
logging.warning("logged")
pprint.pprint([1.5])
warnings.warn("7"); traceback.print_stack(); list(tqdm.tqdm(range(3)))
with contextlib.redirect_stdout(io.StringIO()): print("hidden")
tqdm.tqdm.write("message")
if not os.fork(): print("fork"); os._exit(0)
os.wait(); sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print("rewrapped")
threading.Timer(0.2, lambda: print("thread")).start()
atexit.register(lambda: print("exit"))
""")
    assert [(record.location.line, record.text) for record in port.outputs] == [
        (3, "value 0\nvalue 1\n"),
        (5, "1\n"),
        (6, "bytes\n"),
        (7, "WARNING:root:logged\n"),
        (8, "[1.5]\n"),
        (11, "message\n"),
        (12, "fork\n"),
        (13, "rewrapped\n"),
        (14, "thread\n"),
        (15, "exit\n"),
    ]
    assert [location.line for location in port.outputs[0].via] == [4]


def test_tables_are_not_abbreviated():
    port = run_port("""import numpy as np, pandas as pd
pd.set_option("display.precision", 2); frame = pd.DataFrame(np.full((100, 30), 1 / 3))
print(frame)
print(frame[0])
print(frame.to_numpy())
print(np.zeros(10**6))
assert "..." in str(frame) and "..." in str(frame.to_numpy())
""")
    frame, series, array, oversized = port.outputs
    assert [line.split().count("0.33") for line in frame.text.splitlines()] == [0] + [30] * 100
    assert series.text.split().count("0.33") == 100
    assert [line.count("0.33333333") for line in array.text.splitlines()] == [30] * 100
    assert oversized.omission == "limit"


def test_notebook_values():
    sources = ["x = 1.5\nx + 1", "x;  # hidden", "display(x)", "from IPython.display import *\ndisplay(Markdown('3'))"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    port = run_port(json.dumps({"cells": cells}), "port.ipynb")
    outputs = [(record.location.cell, record.location.line, record.text) for record in port.outputs]
    assert outputs == [(1, 2, "2.5\n"), (3, 1, "1.5\n"), (4, 2, "3\n")]


def test_written_and_read_files():
    for name in ("input.csv", "moved.csv", "appended.log", "updated.log"):
        Path(name).write_text("x\n1.5\n")
    port = run_port("""import os, shutil, tempfile, pandas as pd, pyarrow as pa, pyarrow.parquet as pq
frame = pd.read_csv("input.csv"); frame.to_csv("a.csv"); pd.read_csv("a.csv")
print("between")
pq.write_table(pa.table(frame), "b.parquet")
frame.to_feather("c.feather")
with tempfile.NamedTemporaryFile("w", delete=False) as file: file.write("renamed 2")
shutil.move(file.name, "d.txt")
with open("appended.log", "a") as file: file.write("new 3")
with open("updated.log", "r+") as file: file.write("y")
shutil.copy("input.csv", "copied.csv"); os.rename("moved.csv", "target.csv")
os.mkdir(".cache"); frame.to_csv(".cache/e.csv")
try: open("input.csv", "x")
except FileExistsError: pass
""")
    assert [(record.location.line, record.file, record.text, record.omission) for record in port.outputs] == [
        (2, "a.csv", "", ""),
        (3, "", "between\n", ""),
        (4, "b.parquet", "", ""),
        (5, "c.feather", "", ""),
        (6, "d.txt", "renamed 2", ""),
        (8, "appended.log", "new 3", ""),
        (9, "updated.log", "", "unreadable"),
    ]
    assert [record.table[-1].values[0] for record in port.outputs if record.table] == [1.5] * 3
    assert port.written_files == {record.file for record in port.outputs} - {""}
    assert "input.csv" in port.read_files
    assert "a.csv" not in port.read_files
    port = run_port("""import pandas as pd, pyarrow.feather, pyarrow.parquet
pyarrow.parquet.read_table("b.parquet"); pyarrow.feather.read_feather("c.feather")
""")
    assert {"b.parquet", "c.feather"} <= port.read_files


def test_size_limits():
    port = run_port("for _ in range(10_000): print('1' * 999)\n" * 10)
    assert [record.omission for record in port.outputs] == ["limit"] * 10
    assert len(port.outputs[0].text) == (4 << 20) // 1000 * 1000
    assert sum(len(record.text) for record in port.outputs) <= 32 << 20
