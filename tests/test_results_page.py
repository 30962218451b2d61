"""The example of docs/results.md gives the output that the page shows."""

import re
import shlex
import shutil
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def read_first_code_block(language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / "results.md").read_text(encoding="utf-8"), re.S)[1]


def test_example_fails_as_documented_and_passes_with_its_fix(cli, tmp_path, monkeypatch):
    shutil.copy(DOCS / "example" / "cars.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    port = read_first_code_block("python")
    Path("means.R").write_text(read_first_code_block("r"))
    Path("means.py").write_text(port)
    command, expected = read_first_code_block("console").split("\n", 1)
    arguments = shlex.split(command)[2:]

    run = cli(*arguments)
    assert run.status == 1
    assert all(part in run.out for part in expected.split("…\n"))

    Path("means.py").write_text(port.replace("[~heavy]", "[~heavy], equal_var=False"))
    assert cli(*arguments).status == 0
