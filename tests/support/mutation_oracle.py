"""Decide from plain Python values what the audit of a mutant must say. This uses nothing of `harness`.

A port marks each value that its R script reports. A marker returns its first argument, and the audit never sees it.

    RESULT(value, decimals, select=None, label=None)   R prints a model or result, which the port need not print
    OUTPUT(value, decimals, select=None, label=None)   R prints or writes plain numbers, which the port must show

`decimals` is the coarser precision of the two scripts. `select` returns the part of `value` that R reports.
`label` identifies the iteration of a loop. As a script, this module runs a marked port and pickles its values.
"""

import math
import pickle
import re
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

MARKERS = ("RESULT", "OUTPUT")
MUST_FAIL, MUST_PASS, EITHER = "must fail", "must pass", "either"
NUMBER_PATTERN = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
TIMESTAMP_PATTERN = re.compile(r"\w{3}, \d\d \w{3} \d{4}|\d\d:\d\d:\d\d")  # in statsmodels' summaries


def flatten_value(value, labels=()):
    """Yield the labels and the number of each cell of `value`. The order of a table's axes is not significant."""
    if hasattr(value, "bse"):
        value = {"estimate": value.params, "error": value.bse, "p": value.pvalues}
    elif hasattr(value, "pvalue"):
        value = {"statistic": value.statistic, "p": value.pvalue}
    if isinstance(value, dict | pd.Series | pd.DataFrame):
        for label, item in value.items():
            yield from flatten_value(item, (*labels, *map(str, label if isinstance(label, tuple) else [label])))
    elif isinstance(value, list | tuple) or np.ndim(value):
        for index, item in enumerate(value):
            yield from flatten_value(item, (*labels, f"{len(labels)}:{index}"))
    elif not isinstance(value, str):
        yield tuple(sorted(labels)), float(value)


def record_port(port_path, values_path):
    """Run the marked port at `port_path`, and write its marked values and its fitted models to `values_path`."""
    sites = {}

    def record_value(marker, value, decimals, select=None, label=None, *, site):
        cells = sites.setdefault(site, (marker, decimals, {}))[2]
        cells.update(flatten_value(select(value) if select else value, () if label is None else (str(label),)))
        return value

    scope = runpy.run_path(port_path, {marker: partial(record_value, marker) for marker in MARKERS}, "__main__")
    fits = {name: [value, value.scale, value.llf] for name, value in scope.items() if hasattr(value, "bse")}
    fits |= {name: [value.coef_, value.intercept_] for name, value in scope.items() if hasattr(value, "coef_")}
    Path(values_path).write_bytes(pickle.dumps((sites, dict(flatten_value(fits)))))


def run_plain_port(marked_source, data_text, python):
    """Return what `marked_source` reports when the interpreter `python` runs it. `error` is set if it raises."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "port.py").write_text(marked_source)
        (directory / "data.csv").write_text(data_text)
        command = [python, __file__, "port.py", "values"]
        process = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if process.returncode:
            return SimpleNamespace(error=process.stderr or f"exit status {process.returncode}")
        sites, fits = pickle.loads((directory / "values").read_bytes())
        paths = sorted(path for path in directory.iterdir() if path.name not in ("port.py", "data.csv", "values"))
        texts = {"": TIMESTAMP_PATTERN.sub("", process.stdout)} | {path.name: path.read_text() for path in paths}
        return SimpleNamespace(error=None, sites=sites, fits=fits, texts=texts)


def is_beyond_rule(expected, actual, decimals):
    """Return True if `actual` differs from `expected` by a unit of the last printed digit, and by more than 1%."""
    if not math.isfinite(actual):
        return True
    difference = abs(actual - expected)
    return difference >= 10.0**-decimals and difference > 0.01 * max(abs(expected), abs(actual))


def are_cells_equal(expected, actual):
    return expected.keys() == actual.keys() and np.allclose(
        list(expected.values()), [actual[labels] for labels in expected], rtol=1e-10, atol=0, equal_nan=True
    )


def classify_mutant(original, mutant):
    """Return the verdict that the run `mutant` requires, and the reason. `original` is the run of the right port."""
    shown_numbers = [float(number) for text in mutant.texts.values() for number in NUMBER_PATTERN.findall(text)]
    is_unchanged = original.texts == mutant.texts and are_cells_equal(original.fits, mutant.fits)
    for site, (marker, decimals, expected_cells) in original.sites.items():
        actual_cells = mutant.sites[site][2] if site in mutant.sites else {}
        is_unchanged = is_unchanged and are_cells_equal(expected_cells, actual_cells)
        if marker == "RESULT" and not actual_cells:
            continue  # the object may still exist, unprinted
        for labels, expected in expected_cells.items():
            if labels in actual_cells:
                is_changed = is_beyond_rule(expected, actual_cells[labels], decimals)
            else:  # the label may have been reworded
                candidates = [*actual_cells.values(), *shown_numbers]
                is_changed = not any(abs(actual - expected) < 10.0**-decimals for actual in candidates)
            if is_changed and math.isfinite(expected):
                return MUST_FAIL, f"marker {site} {labels}: {expected:.6g} became {actual_cells.get(labels, 'absent')}"
    if is_unchanged:
        return MUST_PASS, "the output, files and fitted models are unchanged"
    return EITHER, "no number that R reports changed beyond the rule"


if __name__ == "__main__":
    record_port(*sys.argv[1:])
