"""The examples of docs/differences.md give the output that the page shows."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from harness.model.finding_codes import FindingCode

PAGE = Path(__file__).parents[1] / "docs" / "differences.md"


@pytest.fixture(autouse=True)
def use_example_directory(monkeypatch):
    monkeypatch.chdir(PAGE.parent / "example")
    monkeypatch.setenv("COLUMNS", "80")


def test_python_examples_pass_doctest():
    failed, attempted = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 0) == (0, True)


def test_command_output_matches_page(cli):
    command, expected = re.search(r"```console\n\$ (.*?)\n(.*?)…", PAGE.read_text("utf-8"), re.S).groups()
    run = cli(*shlex.split(command)[1:])
    assert (run.status, run.out[: len(expected)]) == (1, expected)


def test_codes_in_mistakes_table_are_mistakes():
    names = re.findall(r"^\| `([\w-]+)`", PAGE.read_text("utf-8").partition("## The mistakes")[2], re.M)
    assert names and all(FindingCode(name).is_mistake for name in names)
