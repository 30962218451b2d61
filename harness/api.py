"""`harness.compare`, and the steps that the command line shares with it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.cases.case import Case, build_cases, is_suite, to_string_list
from harness.common.errors import InputError, suggest_alternatives
from harness.data.table import Table
from harness.engines import DEFAULT_ENGINES, UserFunction, get_library_versions, select_engines
from harness.engines.r import LiveR, RBackend
from harness.rbridge.install import DEFAULT_R
from harness.rbridge.process import DEFAULT_TIMEOUT, check_timeout
from harness.report import FORMATS
from harness.report.rows import FIELDS, serialize_row
from harness.run.run_result import RunResult
from harness.run.runner import RunOptions, run_cases
from harness.run.user_model import UserModel

if TYPE_CHECKING:
    import pandas as pd


class Result(RunResult):
    """The result of `compare`. Print it, or let a notebook display it.

    Attributes
    ----------
    rows : list of dict
        One for each case and engine. docs/usage.md lists the fields.
    table : pandas.DataFrame
        The same rows.
    versions : dict
        The version of R and of each library that ran.

    Examples
    --------
    >>> import harness
    >>> result = harness.compare("r:cars", "dist ~ 0 + speed", engines="r,sklearn")
    >>> [(row["engine"], row["causes"]) for row in result.rows]
    [('r', ['through-origin']), ('sklearn', [])]
    """

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [serialize_row(row) for row in self.engine_results]

    @cached_property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(FIELDS))

    def render(self, format: str = "table") -> str:
        """Return the report as text in `format`.

        Parameters
        ----------
        format : {"table", "json", "csv", "markdown", "html"}

        Examples
        --------
        >>> import harness
        >>> harness.compare("r:cars", "dist ~ speed").render("csv")[:25]
        '"case","formula","engine"'
        """
        if format not in FORMATS:
            raise InputError(f"there is no format {format!r}{suggest_alternatives(format, FORMATS)}")
        return str(import_module(f"harness.report.as_{format}").render(self))

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        from harness.report.as_html import render_fragment

        return render_fragment(self)


def compare(
    data: "pd.DataFrame | str | os.PathLike[str] | None" = None,
    formulas: str | Iterable[str] = (),
    *,
    yours: Any = None,
    weights: str | None = None,
    subset: str | None = None,
    offset: str | None = None,
    factors: Iterable[str] | Mapping[str, Sequence[object]] = (),
    ordered: Iterable[str] = (),
    contrasts: str | Mapping[str, str] | None = None,
    decimal: str | None = None,
    na: str | Iterable[str] | None = None,
    family: str | None = None,
    test: "pd.DataFrame | str | os.PathLike[str] | None" = None,
    folds: int | str | None = None,
    anova: int | None = None,
    against: str | None = None,
    vcov: str | None = None,
    cases: Sequence[str] = (),
    engines: str | Iterable[str | UserFunction] | None = None,
    r: str = DEFAULT_R,
    exact: bool = False,
    allow_r_code: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> Result:
    """Fit each formula in R and in each engine, or take your own fit, and explain what differs.

    Parameters
    ----------
    data : DataFrame, path or None
        A table, a data file, `"r:mtcars"`, a suite file, or None for the built-in suite.
    formulas : str or iterable of str
        In R's language.
    yours : optional
        Your own fit of the one formula: a statsmodels result, a scikit-learn estimator or pipeline,
        `(estimator, X)`, or a dict of statistics such as `{"r2": 0.9362}`.
    weights, subset, offset : str, optional
        R expressions, as in `lm`.
    factors : iterable of str, or dict
        Columns to take as factors; in a dict, with their levels.
    ordered : iterable of str
        Columns to take as ordered factors.
    contrasts : str or dict, optional
        Such as `"contr.sum"`, for all unordered factors or by column.
    decimal : {".", ","}, optional
        The decimal mark, for a file in which it is ambiguous.
    na : iterable of str, optional
        The strings that denote a missing value, instead of `NA` and `N/A`.
    family : str, optional
        In R syntax, such as `'binomial'` or `'Gamma(link = "log")'`. The model is then a `glm`.
    test : DataFrame or path, optional
        New rows to predict.
    folds : int or str, optional
        Cross-validate, in this many folds of a seeded shuffle, or in those that a column gives.
    anova : {1, 2, 3}, optional
        The type of an ANOVA table.
    against : str, optional
        A smaller formula to test this one against.
    vcov : str, optional
        `HC0` to `HC3`, `cluster(COLUMN)` or `newey-west(LAG)`.
    cases : sequence of str
        Only these cases of a suite.
    engines : str or iterable, optional
        Names of libraries, or your own functions. By default r, statsmodels, sklearn and numpy; with `yours`, r.
    r : str
        A pinned version, `"system"` or `"recorded"`.
    exact : bool
        Also solve each case in exact arithmetic.
    allow_r_code : bool
        Let expressions run any R code.
    timeout : float
        The time limit for R on one case, in seconds.

    Returns
    -------
    Result

    Raises
    ------
    R2CheckError
        For bad input. In a suite, a bad case gives refused rows instead, and the others still run.

    Examples
    --------
    >>> import harness
    >>> result = harness.compare("r:cars", "dist ~ speed", yours={"r2": 0.896289})
    >>> result.rows[-1]["differences"]
    ['no-intercept']
    """
    options = RunOptions(None if engines is None else select_engines(engines), exact, allow_r_code)
    frame = None
    if data is None or isinstance(data, str | os.PathLike):
        source = None if data is None else os.fspath(data)
    else:
        frame = data
        source = "the data frame"
        options = replace(options, table=_convert_data_frame(data, source))
    case_options: dict[str, Any] = {"weights": weights, "subset": subset, "offset": offset, "contrasts": contrasts}
    case_options |= {"factors": factors, "ordered": to_string_list(ordered), "decimal": decimal}
    case_options |= {"family": family, "folds": folds, "anova": anova, "against": against, "vcov": vcov}
    if test is None or isinstance(test, str | os.PathLike):
        case_options["test"] = None if test is None else os.fspath(test)
    else:
        case_options["test"] = "the test frame"
        options = replace(options, test_table=_convert_data_frame(test, case_options["test"]))
    case_options["na"] = None if na is None else to_string_list(na)
    selected_cases = build_cases(source, to_string_list(formulas), to_string_list(cases), **case_options)
    if yours is not None:
        options = replace(options, user_model=UserModel(yours, frame, test if options.test_table else None))
    result = replace(compare_cases(selected_cases, options, r, timeout), detailed=bool(cases))
    for case_result in result.case_results:
        if case_result.error and not is_suite(source):
            raise case_result.error
    return result


def _convert_data_frame(frame: "pd.DataFrame", label: str) -> Table:
    from harness.data.arrow_conversion import convert_data_frame

    return convert_data_frame(frame, label)


def open_r(r: str, timeout: float = DEFAULT_TIMEOUT, *, for_goldens: bool = False) -> "closing[RBackend]":
    """Return a context manager for the R backend `r`, which is a pinned version, `system` or `recorded`."""
    if r == "recorded":
        from harness.golden.replay import RecordedRBackend

        return closing(RecordedRBackend())
    check_timeout(timeout)
    return closing(LiveR(r, timeout, for_goldens=for_goldens))


def compare_cases(cases: Sequence[Case], options: RunOptions, r: str, timeout: float) -> Result:
    """Run `cases` with `options` against the R backend `r`, allowing R `timeout` seconds for each case."""
    if options.user_model and len(cases) > 1:
        raise InputError("yours is one fit, so it takes one formula, or one case of a suite")
    options = replace(options, default_engines=("r",) if options.user_model else DEFAULT_ENGINES)
    with open_r(r, timeout) as backend:
        case_results = [case_result.without_matrices() for case_result in run_cases(cases, backend, options)]
        versions = {} if all(case_result.error for case_result in case_results) else backend.get_versions()
    engines = dict.fromkeys(row.engine for case_result in case_results for row in case_result.rows)
    return Result(case_results, versions | get_library_versions([*engines, "numpy"]), recorded=r == "recorded")
