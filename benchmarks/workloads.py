"""The tables and formulas that the benchmarks use."""

import itertools
import random

import numpy as np
import pandas as pd

PREDICTORS = [f"x{i}" for i in range(1, 9)]
FULL_FORMULA = f"y ~ {' + '.join(PREDICTORS)} + g"
SEVEN_PREDICTORS_AND_FACTOR = f"{' + '.join(PREDICTORS[:7])} + g"


def make_table(row_count: int, level_count: int = 12) -> pd.DataFrame:
    """Return `row_count` rows of a response, 8 numeric predictors and a text column with `level_count` values."""
    rng = np.random.default_rng(row_count)
    frame = pd.DataFrame(rng.normal(size=(row_count, len(PREDICTORS))), columns=PREDICTORS)
    codes = rng.integers(level_count, size=row_count)
    y = frame.to_numpy() @ rng.normal(size=len(PREDICTORS)) + codes / level_count + rng.normal(size=row_count)
    return frame.assign(y=y, g=np.array([f"level{i:03}" for i in range(level_count)])[codes])


def make_binary_table(row_count: int) -> pd.DataFrame:
    """Return a table with 14 levels, the 0/1 response `won`, and ten folds instead of the last predictor."""
    frame = make_table(row_count, 14).drop(columns=PREDICTORS[-1])
    rng = np.random.default_rng(0)
    return frame.assign(
        won=(frame.y / 2 > rng.logistic(size=row_count)).astype(int), fold=rng.integers(10, size=row_count)
    )


def make_formulas(count: int) -> list[str]:
    """Return `count` distinct formulas that have the same meaning in R and in patsy."""
    terms = [*PREDICTORS, "g", "x1:x2", "x3:x4", "x5:x6"]
    combinations = [combination for size in range(2, 7) for combination in itertools.combinations(terms, size)]
    return [f"y ~ {' + '.join(combination)}" for combination in random.Random(0).sample(combinations, count)]
