"""The comment `# r2check: ignore`, as R's parser sees it."""

import json
from pathlib import Path

import pytest

from harness.audit.r_process import start_script

SCRIPT = """\
a <- 1 # r2check: ignore trailing é
# r2check: ignore: above
b <- c(1,
       2)
d <- c(1, # r2check: ignore first line
       2)
e <- c(1,
       # r2check: ignore within a call
       sapply(1, function(i) { i }))
for (i in 1:2) { # r2check: ignore loop
  a; b # r2check: ignore after a semicolon
  # r2check: ignore above an inner statement
  c(a,
    b)
  d; # r2check: ignore semicolon last
}
f <- sapply(1,
            function(i) { i }) # r2check: ignore outside the braces
text <- "
# r2check: ignore in a string
"
g <- 1 # r2check: ignored
# h <- 1 # r2check: ignore commented out
h <- 2
# r2check: ignore above a blank line

k <- 1 #r2check:ignore
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capture_waivers(name, text):
    Path(name).write_text(text, "utf-8")
    run = start_script(name).wait_for_result()
    assert run.failure is None
    return [(str(waiver.location), waiver.last_line, waiver.reason) for waiver in run.waivers]


def test_comment_belongs_to_innermost_statement():
    assert capture_waivers("a.R", SCRIPT) == [
        ("a.R:1", 1, "trailing é"),
        ("a.R:3", 4, "above"),
        ("a.R:5", 6, "first line"),
        ("a.R:7", 9, "within a call"),
        ("a.R:10", 16, "loop"),
        ("a.R:11", 11, "after a semicolon"),
        ("a.R:13", 14, "above an inner statement"),
        ("a.R:15", 15, "semicolon last"),
        ("a.R:17", 18, "outside the braces"),
        ("a.R:27", 27, ""),
    ]


def test_r_markdown_waiver_has_document_lines():
    text = "# r2check: ignore a heading\n\n```{r}\n# r2check: ignore\nc(1,\n2)\n```\n```{r}\n# r2check: ignore\n```\n"
    assert capture_waivers("a.Rmd", text) == [("a.Rmd:5", 6, "")]


def test_jupyter_waiver_has_its_cell():
    cells = [{"cell_type": "code", "source": source} for source in ("1", "1\n2 # r2check: ignore")]
    assert capture_waivers("a.ipynb", json.dumps({"cells": cells})) == [("a.ipynb:cell 2:2", 2, "")]
