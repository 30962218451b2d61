"""The results of all the cases of one run."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.common.errors import InputError, suggest_alternatives
from harness.comparison.record_comparison import PRINTED_PRECISION
from harness.model.finding_codes import FindingCode
from harness.run.case_result import CaseResult
from harness.run.engine_result import EngineResult

FAIL_ON_CHOICES = ("unexplained", "difference", "gap")
CODES_WITHOUT_CAUSE = (FindingCode.UNEXPLAINED, FindingCode.DIFFERENT_OUTPUT)  # these cannot be ignored


def parse_ignored_codes(names: str | Iterable[str]) -> tuple[FindingCode, ...]:
    """Return the finding codes called `names`. Raise InputError for one that is unknown or names no cause."""
    codes_by_name = {name.value: name for name in FindingCode if name not in CODES_WITHOUT_CAUSE}
    unique_names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in unique_names:
        if name in CODES_WITHOUT_CAUSE:
            raise InputError(f"the code '{name}' cannot be ignored")
        if name not in codes_by_name:
            raise InputError(
                f"there is no cause or difference {name!r} to ignore{suggest_alternatives(str(name), codes_by_name)}"
            )
    return tuple(codes_by_name[name] for name in unique_names)


@dataclass(frozen=True, eq=False, repr=False)
class RunResult:
    case_results: list[CaseResult]
    versions: dict[str, str]
    recorded: bool = False  # R's results were replayed from golden fixtures
    detailed: bool = False  # show each case's whole summary
    command: str = ""
    ignored: tuple[FindingCode, ...] = ()  # codes that `fails` ignores, which the reports list

    @cached_property
    def engine_results(self) -> list[EngineResult]:
        return [row for case_result in self.case_results for row in case_result.rows]

    def fails(self, on: str = "unexplained", ignore: str | Iterable[str] = ()) -> bool:
        """Whether the command line would exit with status 1.

        Parameters
        ----------
        on : {"unexplained", "gap", "difference"}
            Anything unexplained fails, and so does the user's own fit or function if it has a mistake, raises or is
            missing, and `yours` if R's fit did not converge. "gap" adds any cause. "difference" adds any difference
            from R, and any refusal.
        ignore : str or iterable of str
            Names of causes and differences that do not count. "unexplained" cannot be one.

        Examples
        --------
        >>> import harness
        >>> result = harness.compare("r:cars", "dist ~ 0 + speed")
        >>> result.fails(), result.fails("gap")
        (False, True)
        >>> result.fails("gap", ignore="through-origin")
        False
        """
        if on not in FAIL_ON_CHOICES:
            raise InputError(f"cannot fail on {on!r}{suggest_alternatives(on, FAIL_ON_CHOICES)}")
        ignored = {*self.ignored, *parse_ignored_codes(ignore)}

        def is_failure(row: EngineResult) -> bool:
            if row.status != "ok":
                return row.is_user or on == "difference"
            codes = [*row.failures] if row.fails else []
            if row.is_user and FindingCode.NO_CONVERGENCE in row.codes:  # so it was not checked
                codes.append(FindingCode.NO_CONVERGENCE)
            codes += {"gap": row.causes, "difference": row.differences}.get(on, [])
            return not ignored.issuperset(codes)

        r_rows = (case_result.r_row for case_result in self.case_results if case_result.r_row)
        return any(row.fails for row in r_rows) or any(map(is_failure, self.engine_results))

    @cached_property
    def equivalent_cases(self) -> dict[CaseResult, CaseResult]:
        """A map from each case to an earlier one for which R has the same fitted values but reports another R²."""
        earlier_cases = {}
        cases_by_key: defaultdict[object, dict[float, CaseResult]] = defaultdict(dict)
        for case_result in self.case_results:
            row = case_result.r_row
            if not row or row.prediction_r2 is None or row.reported_r2 is None:
                continue
            key = (case_result.case.data, case_result.case.weights, row.n, round(row.prediction_r2, 7))
            for reported_r2, earlier in cases_by_key[key].items():
                if not math.isclose(
                    reported_r2, row.reported_r2, abs_tol=PRINTED_PRECISION
                ) and _has_same_fitted_values(case_result, earlier):
                    earlier_cases[case_result] = earlier
                    break
            cases_by_key[key].setdefault(row.reported_r2, case_result)
        return earlier_cases


def _has_same_fitted_values(first: CaseResult, second: CaseResult) -> bool:
    assert first.fitted is not None and second.fitted is not None and first.response is not None
    same_shape = first.fitted.shape == second.fitted.shape
    return same_shape and bool(np.abs(first.fitted - second.fitted).max() <= PRINTED_PRECISION * first.response.std())
