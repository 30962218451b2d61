"""Code that is generated for ordinary values gives, on extreme values, R's result or a ValueError.

tests/formula compares r2check's value of each of these expressions with R's.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support.r_functions import COLUMN_DEFINITIONS, EXPRESSION_GROUPS

from harness.common.errors import InputError
from harness.data.collation import get_collation_key
from harness.data.vectors import Factor, Numeric, as_factor
from harness.formula.evaluate import Evaluator
from harness.formula.functions.pandas_code import to_python_literal
from harness.formula.syntax import parse
from harness.port.assembly import RUNTIME_FUNCTIONS
from harness.port.expressions import ExpressionTranslator
from harness.port.loader import ColumnConversion
from harness.port.source import normalize_code

# A file has no NaN beside NA: both are read as missing.
EXTREME_COLUMNS = {name: Evaluator({})(parse(code)) for name, code in COLUMN_DEFINITIONS.items() if name != "nan"}
# Columns of the same types, with no missing, infinite or large value.
ORDINARY_DEFINITIONS = {
    **dict.fromkeys(("x", "xna", "inf"), "c(1.5, 2, 0.5, 3, 1, 2.5, 0.25, 4, 0.75)"),
    **dict.fromkeys(("k", "kna", "big"), "c(1L, 2L, 3L, 1L, 5L, 4L, 2L, 6L, 1L)"),
    **dict.fromkeys(("b", "bna"), "rep(c(TRUE, FALSE, TRUE), 3)"),
    "words": 'rep(c("b", "1", "c"), 3)',
    "g": 'factor(rep(c("b", "a", "1"), 3), levels = c("b", "a", "1", "T", "unused"))',
    "o": 'ordered(rep(c("lo", "hi", "1"), 3), levels = c("lo", "1", "hi"))',
    "day": 'as.Date(rep(c("2024-01-31", "2024-01-01", "2023-05-06"), 3))',
}
ORDINARY_COLUMNS = {name: Evaluator({})(parse(code)) for name, code in ORDINARY_DEFINITIONS.items()}


def convert_to_series(x):
    """Return the R vector `x` as the column that a script would have."""
    if isinstance(x, Factor):
        return pd.Series(to_python_literal(x), dtype="string" if x.character else pd.CategoricalDtype(x.levels))
    return pd.Series(to_python_literal(x), dtype="boolean") if x.kind == "logical" else pd.Series(x.values)


EXTREME_DATA = pd.DataFrame({name: convert_to_series(x) for name, x in EXTREME_COLUMNS.items()})
NAMESPACE = {**RUNTIME_FUNCTIONS, "np": np, "pd": pd, "special": special, "partial": partial}


def check_translation(expression):
    """Return "no code", "rejected" or "correct" for `expression`, or else a description of the mismatch."""
    translator = ExpressionTranslator(
        Evaluator(ORDINARY_COLUMNS),
        {name: ColumnConversion(f"data[{name!r}]", "other") for name in ORDINARY_COLUMNS},
        9,
    )
    try:
        expected = Evaluator(EXTREME_COLUMNS)(parse(expression))
        x = translator.translate_expression(parse(expression))
        code = normalize_code(x.factor if isinstance(x.value, Factor) else x.number)
    except InputError:
        return "no code"
    if x.is_constant:
        return "no code"
    try:
        with warnings.catch_warnings(action="ignore"):
            actual = eval(code, NAMESPACE | {"data": EXTREME_DATA.copy()})
    except ValueError:
        return "rejected"
    except Exception as error:
        return f"{code} raises {error!r}"
    if isinstance(expected, Factor):
        expected = expected.drop_unused_levels() if expected.character else expected
        is_correct = list(actual.cat.categories) == list(expected.levels) and np.array_equal(
            actual.cat.codes, expected.codes
        )
    else:
        actual = np.ravel(np.asarray(actual, dtype=float))
        is_correct = actual.shape == expected.values.shape and np.allclose(actual, expected.values, 1e-12, 1e-14, True)
    return "correct" if is_correct else f"{code} gives {list(actual)}, and R {to_python_literal(expected)}"


@pytest.mark.parametrize("group", [name for name in EXPRESSION_GROUPS if name != "others"])
def test_translation_is_correct_on_extreme_values(group):
    outcomes = {expression: check_translation(expression) for expression in EXPRESSION_GROUPS[group]}
    mismatches = [
        f"{expression}: {outcome}"
        for expression, outcome in outcomes.items()
        if outcome not in ("no code", "rejected", "correct")
    ]
    assert not mismatches, "\n".join(mismatches)
    counts = pd.Series(outcomes).value_counts()
    assert counts["correct"] > 5 * counts.get("rejected", 0)


def test_as_factor_sorts_levels_in_r_collation_order():
    rng = np.random.default_rng(0)
    alphabet = [*map(chr, range(32, 127)), *"aAbB1 " * 15]
    labels = list({"".join(rng.choice(alphabet, rng.integers(1, 5))) for _ in range(3000)})
    assert list(RUNTIME_FUNCTIONS["as_factor"](pd.Series(labels)).cat.categories) == sorted(
        labels, key=get_collation_key
    )
    accented_labels = [
        "Zug",
        "Zürich",
        "Zwolle",
        "Éire",
        "Egypt",
        "Erie",
        "São Paulo",
        "Santos",
        "Sapporo",
        "Åre",
        "Çan",
        "ça",
    ]
    assert list(RUNTIME_FUNCTIONS["as_factor"](pd.Series(accented_labels)).cat.categories) == sorted(
        accented_labels, key=get_collation_key
    )
    for levels in (["Eire", "Éire"], ["Oslo", "Tromsø"]):
        with pytest.raises(ValueError, match=f"R's sort order for the level '{levels[1]}' is unknown"):
            RUNTIME_FUNCTIONS["as_factor"](pd.Series(levels))


def test_number_factor_labels_match_r():
    rng = np.random.default_rng(0)
    values = np.unique(rng.normal(size=900).round(rng.integers(9)) * 10.0 ** rng.integers(-9, 14, 900))
    values = np.append(values, [0.1 + 0.2, 0.3, 1e5, -0.0, 1 / 3])
    assert (
        tuple(RUNTIME_FUNCTIONS["number_factor"](pd.Series(values)).cat.categories) == as_factor(Numeric(values)).levels
    )
