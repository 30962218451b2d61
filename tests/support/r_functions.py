"""R expressions that call each supported function on each column type, and a runner for plain R."""

import subprocess
from itertools import product

from harness.formula.functions import FUNCTIONS
from harness.rbridge.install import DEFAULT_R, ensure_r

COLUMN_DEFINITIONS = {
    "x": "c(2.5, -1.5, 0, 0.5, 100000, 3, 1)",
    "k": "c(3L, -2L, 0L, 1L, 100000L, 3L, 15L)",
    "big": "c(2000000000L, 2000000000L, -2000000000L, 1L, 7L, 2147483647L, 100000L)",
    "b": "c(TRUE, FALSE, TRUE, TRUE, FALSE, FALSE, TRUE)",
    "kna": "c(1L, NA, 0L, -4L, 2L, 9L, 5L)",
    "bna": "c(TRUE, NA, FALSE, NA, TRUE, FALSE, TRUE)",
    "xna": "c(NA, 1, 0.25, -3, 2, 7, 0)",
    "nan": "c(NaN, 1, 0, -2.5, 2, 4, 8)",
    "inf": "c(Inf, -Inf, 0, 1, -Inf, Inf, -0.5)",
    "words": 'c("b", "1", " 2.5", "TRUE", NA, "1e+05", "1_0")',
    "g": 'factor(c("b", "a", "1", "a", NA, "T", "b"), levels = c("b", "a", "1", "T", "unused"))',
    "o": 'ordered(c("lo", "hi", "1", "lo", "hi", NA, "1"), levels = c("lo", "1", "hi"))',
    "day": 'as.Date(c("2024-01-31", "1969-12-31", NA, "2024-02-29", "2000-01-01", "2024-01-31", "2024-03-01"))',
}
NUMERIC_COLUMNS = ["x", "k", "big", "b", "kna", "bna", "xna", "nan", "inf"]
OPERATORS = ["+", "-", "*", "/", "^", "%%", "%/%", "==", "!=", "<", ">=", "&", "|", "%in%"]
UNARY_FUNCTIONS = [name for name in FUNCTIONS if name[0].isalpha() and not name.startswith(("contr.", "seq"))]
SUMMARIES = ["mean", "median", "var", "sd", "IQR", "sum", "min", "max", "range", "quantile"]
# Each column name is substituted for the placeholder A.
COLUMN_TEMPLATES = """
    -A; +A; !A; seq_along(A); round(A, 1); round(A, -1); round(A, -5); round(A/8, 2); log(A, 2); log(A, 10); log(A, 3)
    log(2, A); A^0.5; A^-1; (-A)^-1; A %% 0L; A %/% 0L; A %/% 0.1; A %in% NA; A %in% NaN; A %in% c(NA, 1)
    A %in% c("1", NA); A == "1"; A == "1e+05"; A == "100000"; A == "TRUE"; A == 1; A > "1"; rep(A, 2); rep(A, each = 2)
    factor(A, levels = c(0, 1)); factor(A, levels = c(1e5, 3)); factor(A, levels = c(100000L, 3L))
    factor(A, levels = c(TRUE, FALSE)); factor(A, levels = c("1", "TRUE", "100000")); factor(A, labels = "v")
    factor(A, levels = 0:1, labels = c("no", "yes")); factor(A, levels = c(0, 1, 3), labels = c("u", "v", "u"))
    ordered(A, levels = c(1, 0)); relevel(factor(A), 2); relevel(factor(A), "1"); relevel(factor(A), 0)
    cut(A, 2); cut(A, 1); cut(A, c(0, 5, Inf)); cut(A, c(-Inf, 0, 5)); cut(A, c(-Inf, 0, Inf), right = FALSE)
    cut(A, c(-Inf, 0, Inf), include.lowest = TRUE); cut(A, c(0, 1, 3), right = FALSE, include.lowest = TRUE)
    cut(A, c(3, NA, 0, 1e5), dig.lab = 6); cut(A, 0:3, labels = FALSE); cut(A * 0, 3); cut(A * 0 + 2, 3)
    poly(A, 0); poly(A, 0, raw = TRUE); poly(A, 2); poly(A, 2, raw = TRUE); poly(A, x, degree = 2, raw = TRUE)
    bs(A, df = 4); bs(A, degree = 0); ns(A, 2); ns(A, knots = 1, Boundary.knots = c(0, 2)); scale(A, FALSE)
    scale(A, TRUE, FALSE); scale(A, 1, 2); C(A, sum); quantile(A, 0.3, TRUE); quantile(A, 2); sum(A, k); max(A, 2L)
    ifelse(A, 1L, 0L); ifelse(b, A, 0L); ifelse(bna, A, "z"); ifelse(TRUE, A, 0.5); c(A, 1L); c(A, "z")
    as.character(A + 0L); as.character(abs(A)); as.character(round(A)); as.character(A * 1L); interaction(A, b)
"""
OTHER_EXPRESSIONS = """
    x %% 0.1; k %% 0.3; seq(1, 3, length.out = 3); seq(1L, 5L, length.out = 3); seq(1L, 5L, length.out = 2)
    seq(1L, 5, length.out = 1); seq(1L, 5, length.out = 2); seq(1, 5, length.out = 2)
    1:3; 3:1; 0.5:3; TRUE:3; 1e5:100001; seq(1, 3); seq(1, 9, 2); seq(1L, 9L, 2L); seq(1L, 9L, 2); seq(1, 9, 2L)
    seq(1, 1, 0); seq(1, 5, -1); seq(0, 1, 0.1); seq(5, 1, -2); seq(0, 1e5, length.out = 3); seq(5)
    seq(0L, 100000L, length.out = 3); seq(0, 1, length.out = 4); seq(1, 5, 1, 5); seq(1, by = 2, length.out = 3)
    rep(1:2, c(2, 3)); rep(1:2, 1:3); rep(1:2, 2.7); rep(1:2, each = 2, length.out = 5); rep(1:2, -1)
    contr.sum(3); contr.sum(1); contr.helmert(4); contr.poly(4); contr.SAS(3); contr.treatment(3, base = 2)
    as.Date("2024-02-30"); as.Date("2024/02/03"); as.Date("01/31/2024"); as.Date("soon"); day - as.Date("2024-01-01")
    as.numeric(c("Inf", "-inf", "NaN", "NA", "1e3", ".5", "5.", "+1", "", "1,5")); as.numeric("0x1A")
    mean(x, 0.1); mean(x, trim = 0.1); sqrt(x, 2); sqrt(); log(x, oops = 1); pnorm(x, 1); pnorm(x, lower = FALSE)
    factor(g, exclude = NULL); factor(k, levels = c(1, 1)); factor(k, labels = c("a", "b")); relevel(g, "none")
    rank(x, ties.method = "min"); var(x, k); scale(x, centre = TRUE); C(g, contr.sum(3)); C(g, base = 9)
    sum(kna > 99, na.rm = TRUE); max(NA_integer_, na.rm = TRUE); mean(NA, na.rm = TRUE); sd(1); median(c(1L, 4L))
"""


def split_expressions(text):
    """Return the R expressions in `text`, which are separated by semicolons or newlines."""
    return [item.strip() for line in text.strip().splitlines() for item in line.split(";")]


EXPRESSION_GROUPS = {
    "one argument": [f"{function}({a})" for function, a in product(UNARY_FUNCTIONS, COLUMN_DEFINITIONS)],
    "na.rm": [f"{function}({a}, na.rm = TRUE)" for function, a in product(SUMMARIES, COLUMN_DEFINITIONS)],
    "operators": [
        f"{a} {operator} {b}" for operator, a, b in product(OPERATORS, COLUMN_DEFINITIONS, COLUMN_DEFINITIONS)
    ],
    "pmin and pmax": [
        f"{function}({a}, {b}, na.rm = {na_rm})"
        for function, a, b, na_rm in product(["pmin", "pmax"], NUMERIC_COLUMNS, NUMERIC_COLUMNS, ["TRUE", "FALSE"])
    ],
    "more arguments": [
        template.replace("NA", "\0").replace("FALSE", "F").replace("A", a).replace("\0", "NA")
        for template, a in product(split_expressions(COLUMN_TEMPLATES), COLUMN_DEFINITIONS)
    ],
    "others": split_expressions(OTHER_EXPRESSIONS),
}


def run_rscript(code, lines=()):
    """Run the R `code` with `lines` on stdin, and return its stdout."""
    command = [ensure_r(DEFAULT_R) / "bin" / "Rscript", "--vanilla", "-e", code]
    stdin = "".join(f"{line}\n" for line in lines).encode()
    environment = {"LC_ALL": "C.UTF-8", "TZ": "UTC", "PATH": "/usr/bin:/bin"}
    return subprocess.run(command, input=stdin, capture_output=True, check=True, env=environment).stdout.decode()
