"""docs/usage.md must list every row field, keyword argument and option."""

import inspect
import re
from pathlib import Path

import pytest

import harness
from harness.cli.main import main
from harness.report.rows import FIELDS

USAGE_PAGE = (Path(__file__).parents[2] / "docs" / "usage.md").read_text(encoding="utf-8")


def test_usage_page_lists_every_field_and_keyword():
    keywords = [p.name for p in inspect.signature(harness.compare).parameters.values() if p.kind is p.KEYWORD_ONLY]
    assert [name for name in (*FIELDS, *keywords) if f"`{name}`" not in USAGE_PAGE] == []


@pytest.mark.parametrize("command", ["compare", "audit", "score"])
def test_usage_page_lists_every_option(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"^  (?:-\w[^,\n]*, )?(--[\w-]+)", capsys.readouterr().out, re.M))
    assert "--format" in options
    assert options - set(re.findall(r"--[\w-]+", USAGE_PAGE)) == set()
