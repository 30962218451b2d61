"""What exact arithmetic says of a case, in words."""

from harness.common.text import join_with_conjunction
from harness.diagnosis.linear import exact
from harness.run.engine_result import EngineResult
from harness.run.exact_check import ExactCheck

_DISPLAY_NAMES = {"r": "R", "sklearn": "scikit-learn"}
_NOT_RUN = {
    "glm": "Exact arithmetic did not run: a glm has no solution in rational numbers.",
    "constant-response": "Exact arithmetic did not run: the response is constant.",
    "not-requested": "Exact arithmetic did not run by itself on a case this large; --exact says who is right.",
    "too-large": (
        f"Exact arithmetic did not run: its limits are {exact.MAX_COLUMNS} columns, {exact.MAX_VALUES:,} values."
    ),
}


def get_engine_display_name(row: EngineResult) -> str:
    return _DISPLAY_NAMES.get(row.engine, row.engine)


def describe_exact_check(check: ExactCheck | None) -> str:
    """Return which engines `check` found right and which wrong, or why it did not run; "" for None."""
    if check is None:
        return ""
    if check.skip_reason:
        return _NOT_RUN[check.skip_reason]
    # Enough decimals to show where each wrong value parts from the exact one.
    correct_digits = [int(row.correct_digits or 0) + 2 for row in check.incorrect_rows] or [exact.MIN_CORRECT_DIGITS]
    decimals = max(3, *correct_digits)

    def describe_correct_engines(r2: float) -> str:
        names = [get_engine_display_name(row) for row in check.correct_rows if row.exact_r2 == r2]
        return f"as {join_with_conjunction(names)} found" if names else "and no engine found it"

    if len(check.r2_values) == 1:
        (r2,) = check.r2_values
        text = f"Exact arithmetic: R² {r2:.{decimals}f} is right, {describe_correct_engines(r2)}."
    else:
        if_rounded, if_exact = (f"R² {r2:.{decimals}f}, {describe_correct_engines(r2)}" for r2 in check.r2_values)
        text = (
            "Exact arithmetic: the data cannot decide whether a column is redundant, since the others give it to "
            f"within the digits stored. If those were rounded, it is: {if_rounded}. "
            f"If they are exact, it is not: {if_exact}."
        )
    for suggested_option in dict.fromkeys(row.suggested_option for row in check.incorrect_rows):
        values = [_format_r2(row, decimals) for row in check.incorrect_rows if row.suggested_option == suggested_option]
        text += f" {join_with_conjunction(values)} {'are' if len(values) > 1 else 'is'} wrong"
        text += f": {suggested_option}." if suggested_option else "."
    return text


def _format_r2(row: EngineResult, decimals: int) -> str:
    """Return the prediction R² of `row` after the possessive of its engine."""
    name = get_engine_display_name(row)
    possessive = "your" if name == "yours" else f"{name}'" if name.endswith("s") else f"{name}'s"
    return f"{possessive} {row.prediction_r2:z.{decimals}f}"
