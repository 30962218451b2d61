"""The argument parser. It imports no numerical library; see `main._run_command`."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from harness.common.errors import InputError
from harness.engines import DEFAULT_ENGINES, DISTRIBUTIONS
from harness.rbridge import process
from harness.rbridge.install import DEFAULT_R, RPY2_VERSIONS
from harness.report import FORMATS

_DATA_HELP = "a text, spreadsheet, Parquet, R, Stata, SPSS or SAS file, or r:NAME for one of R's data sets"
_EXPRESSION_OPTIONS = ("--subset", "--offset", "--weights", "--formula", "-f", "--against")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Raise InputError with `message`, where argparse would exit."""
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _make_option_group() -> _Parser:
    """Return a parser whose options the commands share through `parents`."""
    return _Parser(add_help=False)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all the commands."""
    r_options = _make_option_group()
    r_options.add_argument(
        "--r",
        default=DEFAULT_R,
        choices=[*RPY2_VERSIONS, "system", "recorded"],
        help="the R to use (default: %(default)s)",
    )
    r_options.add_argument(
        "--timeout",
        type=float,
        default=process.DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="R's time for one case, or the time for one script (default: %(default)g)",
    )

    data_options = _make_option_group()
    data_options.add_argument("--weights", metavar="EXPR", help="an R expression, such as 1/sd^2")
    data_options.add_argument("--subset", metavar="EXPR", help="an R condition, or row numbers")
    data_options.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, . or , for a file that leaves it in doubt",
    )

    data_options.add_argument(
        "--na", action="append", metavar="TEXT", help="a text that means missing, in place of NA and N/A; repeatable"
    )

    case_options = _make_option_group()
    case_options.add_argument(
        "--case", action="append", default=[], metavar="NAME", help="only this case of the suite; repeatable"
    )

    model_options = _make_option_group()
    model_options.add_argument(
        "source",
        nargs="?",
        metavar="DATA|SUITE.toml",
        help=f"{_DATA_HELP}; or a suite (default: the built-in one)",
    )
    model_options.add_argument("-f", "--formula", action="append", default=[], help="an R formula; repeatable")
    model_options.add_argument("--offset", metavar="EXPR", help="an R expression")
    model_options.add_argument(
        "--factor",
        action="append",
        default=[],
        metavar="COLUMN",
        help="take this column as a factor; repeatable",
    )
    model_options.add_argument(
        "--contrasts",
        action="append",
        default=[],
        metavar="[COLUMN=]NAME",
        help="such as contr.sum, for one column or for all unordered factors; repeatable",
    )
    model_options.add_argument(
        "--family", metavar="FAMILY", help='fit a glm: binomial, poisson, Gamma(link = "log"), …'
    )
    model_options.add_argument("--test", metavar="DATA", help="a table of new rows to predict")
    model_options.add_argument(
        "--folds",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="COUNT|COLUMN",
        help="cross-validate, on a seeded shuffle or by a column",
    )
    model_options.add_argument("--anova", type=int, choices=[1, 2, 3], help="the type of an ANOVA table")
    model_options.add_argument("--against", metavar="FORMULA", help="a smaller model to test this one against")
    model_options.add_argument("--vcov", metavar="KIND", help="HC0 to HC3, cluster(COLUMN) or newey-west(LAG)")
    model_options.add_argument("-o", "--output", metavar="FILE", help="write here, not to stdout")

    engine_options = _make_option_group()
    engine_options.add_argument(
        "--engines",
        metavar="A,B",
        help=f"of {', '.join(DISTRIBUTIONS)} (default: {','.join(DEFAULT_ENGINES)})",
    )
    run_options = _Parser(add_help=False, parents=[engine_options])
    run_options.add_argument(
        "--allow-r-code", action="store_true", help="let expressions run any R code; only for those you trust"
    )

    report_options = _make_option_group()
    report_options.add_argument("--format", choices=FORMATS, help="default: by the suffix of -o, or else table")
    report_options.add_argument(
        "--details", action="store_true", help="show each engine and each whole summary, as --case does"
    )
    report_options.add_argument("--exact", action="store_true", help="also solve each case in exact arithmetic")
    report_options.add_argument(
        "--fail-on",
        default="unexplained",
        choices=["unexplained", "difference", "gap"],
        help="what gives exit status 1",
    )
    report_options.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="NAME",
        help="a cause or difference that does not count for the exit status, such as aic-parameter-count; repeatable",
    )

    parser = _Parser(
        prog="r2check",
        description="Hold Python's regressions against R's lm and glm, and learn why their figures differ.",
        epilog="Exit status: 0 all is explained; 1 an unexplained difference, a mistake in your fit, fixture drift "
        "or a --fail-on hit; 2 bad input or no usable R.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    compare = commands.add_parser(
        "compare",
        parents=[model_options, data_options, case_options, report_options, run_options, r_options],
        help="compare R with Python's libraries",
    )
    compare.add_argument(
        "--yours",
        action="append",
        metavar="NAME=VALUE",
        help="a figure that your own Python printed, such as r2=0.9362 or coefficients[x]=1.25; repeatable",
    )

    audit = commands.add_parser(
        "audit",
        parents=[report_options, engine_options, r_options],
        help="check every model of an R script, and of its Python port",
        description="Run an R script and its Python port as they are, pair their models by content, and judge each "
        "pair. With no port, find each R² that misleads. An audit runs your code with your rights, in the current "
        "folder, as Rscript and python would: audit only scripts that you trust.",
        epilog="Exit status: 0 every check matches or is waived; 1 one differs, is missing or could not be checked; "
        "2 a script failed, hung or quit, or bad input. With no port, 0 and 1 are as for compare.",
    )
    audit.add_argument("analysis", metavar="ANALYSIS.R", help="or .Rmd, .qmd, .ipynb, or models in an .rds or .RData")
    audit.add_argument("port", nargs="?", metavar="PORT.py", help="or .ipynb")
    audit.add_argument("--python", metavar="PROGRAM", help="the port's interpreter (default: r2check's own)")
    audit.add_argument("-o", "--output", metavar="FILE", help="write here, not to stdout")

    score = commands.add_parser(
        "score", parents=[data_options, r_options], help="each R², the RMSE and the bias of any predictions"
    )
    score.add_argument("source", metavar="DATA", help=_DATA_HELP)
    score.add_argument("--actual", required=True, metavar="COLUMN")
    score.add_argument(
        "--predicted", required=True, action="extend", nargs="+", metavar="COLUMN", help="one or more, to compare"
    )
    score.add_argument("--training-mean", type=float, metavar="MEAN", help="also give R² about this mean")
    score.add_argument("--folds", metavar="COLUMN", help="also give the mean of the R² of each fold")
    score.add_argument(
        "--parameters",
        type=int,
        default=1,
        metavar="K",
        help="how many were fitted, beside the constant (default: 1)",
    )
    score.add_argument("--format", default="table", choices=["table", "json"])

    commands.add_parser(
        "port",
        parents=[model_options, data_options, case_options, r_options],
        help="print Python that reproduces R's numbers",
    )

    fixtures = commands.add_parser("fixtures", help="record or check the golden fixtures of a suite or an R script")
    actions = fixtures.add_subparsers(dest="action", required=True)
    for name, help_text in (
        ("regenerate", "write golden/NAME.json beside the suite"),
        ("check", "fail if a golden no longer holds"),
    ):
        action = actions.add_parser(name, parents=[case_options, run_options, r_options], help=help_text)
        action.add_argument(
            "source",
            nargs="?",
            metavar="SUITE.toml|ANALYSIS.R",
            help="default: the built-in suite. A script is run with your rights, as in an audit",
        )

    commands.add_parser("doctor", parents=[r_options], help="say what works, and how to mend what does not")
    return parser


def join_expression_options(argv: Sequence[str]) -> list[str]:
    """Return `argv` with each option that takes an R expression joined to its value by `=`.

    An expression may start with a minus sign, which argparse would parse as an option.
    """
    joined: list[str] = []
    for argument in argv:
        if joined and joined[-1] in _EXPRESSION_OPTIONS and not argument.startswith("--"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined
