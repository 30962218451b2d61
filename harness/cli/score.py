"""`r2check score`: goodness-of-fit statistics for predictions from any source."""

import json
import math
from argparse import Namespace
from typing import Any

import numpy as np

from harness.api import open_r
from harness.cases.case import make_case
from harness.cases.model import build_case_frame
from harness.cases.notes import list_row_notes
from harness.cases.sources import TableLoader
from harness.cli.streams import print_diagnostic
from harness.common.arrays import Floats, Integers
from harness.common.errors import InputError
from harness.common.text import escape_control_characters
from harness.formula.frame import to_finite_column
from harness.formula.syntax import make_name_node
from harness.solver import out_of_sample, scoring
from harness.solver.family import LEAST_SQUARES

_SCORE_LABELS = {
    "r_squared": "R², as 1 − RSS/TSS",
    "squared_correlation": "squared correlation",
    "about_training_mean": "R² about the training mean",
    "mean_over_folds": "mean of each fold's R²",
    "rmse": "RMSE",
    "bias": "bias (predicted − actual)",
}


def _compute_scores(
    actual: Floats, predicted: Floats, weights: Floats | None, folds: Integers | None, arguments: Namespace
) -> dict[str, Any]:
    """Return the statistics of `predicted` against `actual`, by their JSON keys. An undefined one is None."""
    r2 = scoring.r_squared(actual, predicted, weights=weights)
    n = len(actual) if weights is None else int(np.count_nonzero(weights))
    scores: dict[str, Any] = {"n": n, **dict.fromkeys(scoring.FTest._fields)}
    # A least-squares fit with an intercept never has a negative R² on its training rows, so that case has no F test.
    is_testable = r2 is not None and r2 >= 0 and (n > 2 or arguments.parameters != 1)
    if is_testable and (f_test := scoring.f_test(actual, predicted, arguments.parameters, weights=weights)):
        scores |= f_test._asdict()
    scores["r_squared"] = r2
    scores["squared_correlation"] = (
        None if r2 is None else scoring.compute_squared_correlation(actual, predicted, weights)
    )
    if arguments.training_mean is not None:
        scores["about_training_mean"] = out_of_sample.compute_deviance_r2(
            LEAST_SQUARES, actual, predicted, weights, arguments.training_mean
        )
    if folds is not None:
        scores["mean_over_folds"] = out_of_sample.compute_pooled_r2(
            LEAST_SQUARES, actual, predicted, weights, folds, "mean-over-folds"
        )
    scores["rmse"] = math.sqrt(np.average((predicted - actual) ** 2, weights=weights))
    scores["bias"] = float(np.average(predicted - actual, weights=weights))
    return scores


def _score_columns(arguments: Namespace) -> dict[str, dict[str, Any]]:
    """Return the scores of each column in `arguments.predicted`, all on the rows that have no missing value."""
    names = list(dict.fromkeys(arguments.predicted))
    if arguments.training_mean is not None and not math.isfinite(arguments.training_mean):
        raise InputError("the training mean must be a finite number")
    # I() keeps a column that is also the response.
    terms = [("I({})" if name == arguments.actual else "{}").format(make_name_node(name).text) for name in names]
    fold_terms = [f"as.integer(factor({make_name_node(arguments.folds).text}))"] if arguments.folds else []
    formula = f"{make_name_node(arguments.actual).text} ~ {' + '.join([*terms, *fold_terms])}"
    options = {name: getattr(arguments, name) for name in ("weights", "subset", "decimal", "na")}
    case = make_case({"name": "score", "data": arguments.source, "formula": formula, **options})
    with open_r(arguments.r, arguments.timeout) as r_backend:
        columns, evaluate = TableLoader([case], r_backend.load_data_set).open_columns(case)
    frame = build_case_frame(case, columns, evaluate)
    for note in columns.table.notes + list_row_notes(frame, columns.table.row_count):
        print_diagnostic(note)
    folds = to_finite_column(frame.variables[-1], "the folds", frame.rows).astype(int) if fold_terms else None
    scores_by_column = {}
    for name, variable in zip(names, frame.variables[1:], strict=False):
        predicted = to_finite_column(variable, f"the prediction {name}", frame.rows)
        scores_by_column[name] = _compute_scores(frame.response, predicted, frame.weights, folds, arguments)
    return scores_by_column


def _format_f_test(scores: dict[str, Any], actual_column: str) -> str:
    """Return the line that gives R² and its F test, or the reason why `scores` has none."""
    r2, f, df_model, df_residual, p, n = (scores[name] for name in (*scoring.FTest._fields, "n"))
    if r2 is None:
        return f"R² is undefined: {escape_control_characters(actual_column)} is constant"
    if f is None:
        return f"R² = {r2:.7g}, n = {n}; no test, since {'the mean predicts better' if r2 < 0 else 'n is too small'}"
    return f"R² = {r2:.7g}, F({df_model}, {df_residual}) = {f:.7g}, p = {p:.7g}, n = {n}"


def _format_score(value: float | None) -> str:
    return "undefined" if value is None or math.isnan(value) else f"{value:z.7g}"


def _format_report(scores_by_column: dict[str, dict[str, Any]], actual_column: str) -> str:
    """Return the text report: each column's F test, then a table of all the scores."""
    lines = []
    for column, scores in scores_by_column.items():
        prefix = f"{escape_control_characters(column)}: " if len(scores_by_column) > 1 else ""
        lines.append(prefix + _format_f_test(scores, actual_column))
    if any(scores["f"] is not None for scores in scores_by_column.values()):
        lines.append("The F test holds only for a least-squares fit to these same rows.")
    lines.append("")
    table = [["", *map(escape_control_characters, scores_by_column)]]
    for name, label in _SCORE_LABELS.items():
        if cells := [_format_score(scores[name]) for scores in scores_by_column.values() if name in scores]:
            table.append([label, *cells])
    label_width, *cell_widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for label, *cells in table:
        lines.append("  ".join([label.ljust(label_width), *map(str.rjust, cells, cell_widths)]))
    return "\n".join(lines)


def run_score(arguments: Namespace) -> int:
    """Run `r2check score`, and return its exit status."""
    scores_by_column = _score_columns(arguments)
    if arguments.format == "json":
        finite_scores = {
            column: {name: value if value is None or math.isfinite(value) else None for name, value in scores.items()}
            for column, scores in scores_by_column.items()
        }
        print(json.dumps(finite_scores if len(arguments.predicted) > 1 else finite_scores[arguments.predicted[0]]))
    else:
        print(_format_report(scores_by_column, arguments.actual))
    return 0
