"""Mutate right ports at random, and compare each audit's verdict with the one that plain Python requires.

R2CHECK_DRAWS=500 runs every pair and 500 mutants in all, and -rA shows the counts.
"""

import os
import random
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.mutation_oracle import EITHER, MUST_FAIL, MUST_PASS, classify_mutant, run_plain_port
from support.mutation_pairs import PAIRS, build_data_text
from support.port_mutator import build_mutant, generate_mutants, parse_port
from support.preloaded_python import TIMEOUT_SECONDS, start_preloaded_python

from harness.audit.capture_python import PortScript
from harness.audit.capture_r import build_analysis
from harness.audit.r_process import start_script
from harness.audit.runner import run_audit

IS_LONG_RUN = "R2CHECK_DRAWS" in os.environ
DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 5))
PAIR_NAMES = random.Random(1).sample(list(PAIRS), len(PAIRS))
MUTANT_COUNTS = Counter(PAIR_NAMES[index % len(PAIRS)] for index in range(DRAW_COUNT))
DATA_TEXT = build_data_text()


@pytest.fixture(scope="module")
def preloaded_python():
    with start_preloaded_python() as launcher:
        yield launcher


def draw_cases(name, mutant_count, python):
    """Yield the right port of the pair `name`, then up to `mutant_count` mutants, each with its verdict and reason."""
    right_port = build_mutant(parse_port(PAIRS[name].marked_source), "no mutation")
    original = run_plain_port(right_port.marked_source, DATA_TEXT, python)
    assert not original.error
    yield right_port, MUST_PASS, "the port is right"
    for mutant in generate_mutants(PAIRS[name].marked_source, random.Random(name)):
        run = run_plain_port(mutant.marked_source, DATA_TEXT, python)
        if not run.error:
            yield mutant, *classify_mutant(original, run)
            mutant_count -= 1
            if not mutant_count:
                return


def audit_source(analysis, source, files, python):
    """Return the audit of the port `source`, in a working directory that holds only `files` and the port."""
    for path in Path().iterdir():
        path.unlink()
    for path, content in (files | {Path("port.py"): source.encode()}).items():
        path.write_bytes(content)
    return run_audit(analysis, PortScript(Path("port.py"), python).run(TIMEOUT_SECONDS), [])


def describe_audit(result):
    checks = [f"{check.location} {check.status} {[str(code) for code in check.codes]}" for check in result.checks]
    return "; ".join([*checks, *map(str, result.script_failures)])


@pytest.mark.parametrize("name", MUTANT_COUNTS)
def test_audit_agrees_with_plain_python(name, preloaded_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = Path("analysis.R")
    script.write_text(PAIRS[name].r_source)
    Path("data.csv").write_text(DATA_TEXT)
    analysis = build_analysis(script, start_script(script).wait_for_result())
    assert not analysis.metadata.failure
    files = {path: path.read_bytes() for path in Path().iterdir()}

    counts, disagreements = Counter(), []
    for index, (mutant, expected, reason) in enumerate(draw_cases(name, MUTANT_COUNTS[name], preloaded_python)):
        result = audit_source(analysis, mutant.source, files, preloaded_python if IS_LONG_RUN else sys.executable)
        # A port that the audit cannot run would satisfy MUST_FAIL without any comparison.
        actual = "crashed" if result.script_failures else "failed" if result.fails() else "passed"
        counts[f"{expected if index else 'right port'}, {actual}"] += 1
        if actual not in {MUST_FAIL: ["failed"], MUST_PASS: ["passed"], EITHER: ["failed", "passed"]}[expected]:
            disagreements.append(
                f"{name}: {expected}, but {actual}\n  {mutant.description}\n  {reason}\n  {describe_audit(result)}"
            )
    print(*(f"count: {name}: {outcome}: {count}" for outcome, count in sorted(counts.items())), sep="\n")
    if disagreements:
        pytest.fail("\n".join(disagreements), pytrace=False)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        pytest.param("robust-errors", "HC3", "HC0", MUST_FAIL, id="other-errors"),
        pytest.param("tapply-means", '"mean"', '"median"', MUST_FAIL, id="other-statistic"),
        pytest.param("tapply-means", '"region"', '"sex"', MUST_FAIL, id="other-groups"),
        pytest.param("tapply-means", "round(2)", "round(1)", EITHER, id="other-digits"),
        pytest.param("lm-summary", "summary()", "summary(alpha=0.1)", EITHER, id="unreported-extra"),
        pytest.param("two-way-tables", "df.region, df.arm)", "df.arm, df.region)", EITHER, id="transposed"),
        pytest.param("chi-squared-test", "correction=True", "True", MUST_PASS, id="same-value"),
    ],
)
def test_oracle_classifies_known_edits(name, old, new, expected, preloaded_python):
    source = PAIRS[name].marked_source
    assert old in source
    original, mutant = (
        run_plain_port(build_mutant(parse_port(text), "").marked_source, DATA_TEXT, preloaded_python)
        for text in (source, source.replace(old, new))
    )
    assert classify_mutant(original, mutant)[0] == expected
