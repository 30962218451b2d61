"""Generators of random tables and formulas."""

import numpy as np
import pandas as pd

from harness.cases.case import Case
from support.r_functions import split_expressions

NUMERIC_COLUMNS = ["x", "z", "k", "`net pay`", "lambda", "my.var"]
FACTOR_COLUMNS = ["a", "b", "dose"]
# A numeric column is substituted for the placeholder N, and a factor column for G.
NUMERIC_TEMPLATES = """
    log(abs(N) + 1); log(N^2 + 1, 2); sqrt(abs(N)); exp(-N/10); I(N^2); I(-N**2); I(N * N); I(N %% 3); I(N %/% 2)
    I(N - mean(N, na.rm = TRUE)); I(N/sd(N, na.rm = T)); I(N > median(N, na.rm = TRUE)); I(N > 1 & N < 4)
    log(N + 0.123); I(!(N > 2) | flag); scale(N); scale(N, scale = FALSE); round(N, 1); floor(N); pmax(N, 1)
    pmin(N, N, na.rm = TRUE); ifelse(N > 2, N, 0); ifelse(N > 2, "hi", "Lo"); ifelse(is.na(N), -1, N)
    sin(2 * pi * N/7); rank(N); as.integer(N); poly(N, 2); poly(N, 1); poly(N, degree = 3, raw = TRUE)
    poly(N, N, degree = 2); bs(N, df = 4); bs(N, degree = 1, df = 3); ns(N, 2); splines::ns(N, df = 3)
    ns(N, knots = 2.5, Boundary.knots = c(1, 4)); ns(N, df = 3, intercept = TRUE)
    bs(N, knots = c(2, 3), Boundary.knots = c(0.5, 4.5), degree = 2); cut(N, 3); cut(N, c(-Inf, 2, 3.25, Inf))
    cut(N, 2, labels = c("l", "h"), right = FALSE); cut(N, 0:5, include.lowest = TRUE, ordered_result = TRUE)
    cut(N, quantile(N, c(0, 0.3, 1), na.rm = TRUE), include = TRUE); cut(N * 1000, seq(-1000, 9000, by = 2500))
    cut(N, 3, labels = FALSE); factor(N > 2); factor(k); factor(k * 1e5); factor(k/3); ordered(k)
    as.factor(k %% 2L); I(k %in% c(1, 3)); I(k %in% 2:3); flag
"""
FACTOR_TEMPLATES = """
    factor(G); as.numeric(G); as.character(G); C(G, contr.sum); C(G, helmert); C(G, "contr.SAS"); C(G, contr.poly)
    C(G, base = 2); interaction(G, b); interaction(a, flag, drop = TRUE, sep = "_"); ordered(G)
    factor(G, ordered = FALSE); relevel(a, ref = "North"); relevel(b, 2); I(a == "east"); I(dose >= "mid")
    I(G != "u"); is.na(G); droplevels(G); factor(a, levels = c("west", "east"))
    factor(b, levels = c("u", "v"), labels = c("one", "two")); C(b, contr.treatment(2, base = 2))
"""
RESPONSES = ["y"] * 6 + ["log(abs(y) + 1)", "y - z", "I(y > 3)", "100/(y^2 + 1)", "scale(y)"]
MODEL_ARGUMENTS = {
    "weights": ["w", "1/(1 + x^2)", "k", "k - 1", "as.numeric(b)"],
    "subset": [
        'a != "east"',
        "-(1:3)",
        "c(1:15, 2, 2, 400)",
        "x > 1 | flag",
        "c(TRUE, TRUE, FALSE)",
        "-5",
        "k < 4",
    ],
    "offset": ["z", "x/2", "log(k)"],
}


def draw_table(seed):
    """Return a random data frame for `seed`, with numeric, text, ordered and logical columns and some NAs."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(12, 90))
    frame = pd.DataFrame(
        {name.strip("`"): rng.normal(2.5, 1.2, row_count).round(rng.integers(1, 9)) for name in NUMERIC_COLUMNS}
    )
    frame["k"] = rng.integers(1, 5, row_count)
    frame["a"] = rng.choice(["east", "North", "west", "_x", "Éire"], row_count, p=[0.35, 0.3, 0.25, 0.05, 0.05])
    frame["b"] = np.where((frame["a"] == "west") & (rng.random() < 0.4), "u", rng.choice(["u", "v"], row_count))
    frame["dose"] = pd.Categorical(
        rng.choice(["low", "mid", "high"], row_count), ["low", "mid", "high", "unused"], ordered=True
    )
    frame["flag"] = pd.array(rng.random(row_count) < 0.5, dtype="boolean")
    frame["w"] = rng.random(row_count) * (rng.random(row_count) > 0.1)
    frame["y"] = frame["x"] + rng.normal(size=row_count)
    for name in frame:
        if rng.random() < 0.15:
            frame[name] = frame[name].mask(rng.random(row_count) < 0.08)
    return frame


def draw_terms(rng, depth):
    """Return a random right-hand side whose operators are nested at most `depth` levels."""
    if depth == 0 or rng.random() < 0.2:
        text = rng.choice(
            rng.choice(
                [
                    NUMERIC_COLUMNS,
                    FACTOR_COLUMNS,
                    FACTOR_COLUMNS,
                    split_expressions(NUMERIC_TEMPLATES),
                    split_expressions(NUMERIC_TEMPLATES),
                    split_expressions(FACTOR_TEMPLATES),
                ]
            )
        )
        for _ in range(text.count("N")):
            text = text.replace("North", "\0").replace("N", rng.choice(NUMERIC_COLUMNS), 1).replace("\0", "North")
        return text.replace("G", rng.choice(FACTOR_COLUMNS))
    left, right = (draw_terms(rng, depth - 1) for _ in range(2))
    template = rng.choice(
        ["{} + {}"] * 6 + ["{}:{}", "{} * {}", "{}/{}", "{} %in% {}", "{} - {}", "({} + {})^2", "({} + {})"]
    )
    return template.format(left, right)


def draw_case(rng):
    """Return a random `Case` on the columns of `draw_table`, sometimes with weights, a subset or an offset."""
    template = rng.choice(
        ["{}"] * 8
        + [
            "0 + {}",
            "{} - 1",
            "({} - 1)",
            "-1 + {} + 1",
            "{} + offset(z)",
            "0 + offset(x) + {}",
            ". - w + {}",
        ]
    )
    formula = f"{rng.choice(RESPONSES)} ~ {template.format(draw_terms(rng, rng.choice([1, 2, 2, 3])))}"
    arguments = {role: rng.choice(choices) for role, choices in MODEL_ARGUMENTS.items() if rng.random() < 0.2}
    return Case(formula, "table", formula, **arguments)
