"""The commands, examples and links in the docs work as shown."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from harness.formula.functions import FUNCTIONS

ROOT = Path(__file__).parents[1]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def read_first_code_block(page, language):
    return read_code_blocks(page, language)[0]


def test_readme_output_matches_command(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "80")
    command, expected = read_first_code_block("README.md", "console").split("\n", 1)
    out = cli(*shlex.split(command)[2:]).out
    assert "0.7525" in expected
    assert all(part in out for part in expected.split("…\n"))
    assert read_code_blocks("README.md", "console")[1] in read_first_code_block(
        "docs/audit.md", "console"
    )  # which tests/cli runs


def test_fixtures_page_example_passes_without_r(cli, write, tmp_path):
    assert (
        cli("fixtures", "regenerate", write("suite.toml", read_first_code_block("docs/fixtures.md", "toml"))).status
        == 0
    )
    environment_without_r = {
        "R2CHECK_CACHE": str(tmp_path / "cache"),
        "R2CHECK_CHANNEL": (tmp_path / "channel").as_uri(),
    }

    def run_pytest(source):
        command = [sys.executable, "-B", "-m", "pytest", "-q", write("test_mine.py", source)]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment_without_r, capture_output=True, text=True
        ).stdout

    source = read_first_code_block("docs/fixtures.md", "python")
    assert "2 passed" in run_pytest(source)
    assert "2 failed" in run_pytest(source.replace("[0]  #", "[0] + 1e-6  #"))
    assert not (tmp_path / "cache").exists()

    source = read_code_blocks("docs/fixtures.md", "python")[-1]
    assert set(re.findall(r"^(?:import|from) (\w+)", source, re.M)) == {"json", "pathlib", "numpy"}
    assert "1 passed" in run_pytest(source)
    assert "1 failed" in run_pytest(source.replace("[0]  #", "[0] + 1e-6  #"))


def test_r_squared_page_commands_run(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    runs = [cli(*shlex.split(line)[1:]) for line in "".join(read_code_blocks("docs/r-squared.md", "sh")).splitlines()]
    expected = ["implicit-intercept"] * 2 + ["squared correlation"] * 2
    assert [(run.status, text in run.out) for run, text in zip(runs, expected, strict=True)] == [(0, True)] * 4


def test_doc_links_resolve():
    def list_anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"`[^`]*`", "", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"(?<!\\)\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in list_anchors(target)), (page.name, file, anchor)


def test_formulas_page_lists_every_function():
    page = (ROOT / "docs" / "formulas.md").read_text(encoding="utf-8")
    identifiers = set(re.findall(r"[\w.]+", page))
    assert [
        name
        for name in FUNCTIONS
        if name[0].isalpha() and not re.fullmatch("a?(sin|cos|tan)h?", name) and name not in identifiers
    ] == []


def test_findings_page_is_up_to_date():
    generated = subprocess.check_output([sys.executable, "-X", "utf8", ROOT / "docs" / "findings.py"])
    assert generated == (ROOT / "docs" / "findings.md").read_bytes(), "run `make fixtures`"
