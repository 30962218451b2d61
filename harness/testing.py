"""Test a fit against R's recorded results, without R. See docs/fixtures.md."""

import os
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.cases.case import Case, read_suite, to_string_list
from harness.cases.model import Model
from harness.cases.sources import TableLoader
from harness.common.arrays import Floats, Integers
from harness.common.errors import InputError, suggest_alternatives
from harness.common.paths import BUILT_IN_SUITE
from harness.common.text import escape_control_characters
from harness.data.table import to_pandas
from harness.diagnosis.linear.comparator import FitComparator
from harness.diagnosis.linear.tolerance import BASE_TOLERANCE
from harness.engines.user_statistics import LabelError, read_statistics
from harness.golden.replay import RecordedRBackend
from harness.golden.tags import TAGS, compute_tags
from harness.model.comparison_result import ComparisonResult
from harness.model.finding import ValueDifference
from harness.model.finding_codes import FindingCode
from harness.model.serialization import nest_statistics, serialize_statistic
from harness.model.statistics import Axis
from harness.rbridge.install import DEFAULT_R
from harness.report.audit_view import describe_recording_scope
from harness.report.code_descriptions import CODE_DESCRIPTIONS
from harness.report.finding_messages import describe_finding, format_sentence
from harness.report.summary import build_summary
from harness.script_audit import audit_scripts, check_script_paths
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import LINEAR_STATISTICS, REPORTED

__all__ = ["Golden", "UncheckedWarning", "assert_port_matches", "goldens", "parametrize"]

_PASSING_CODES = {FindingCode.ROUNDING, FindingCode.SEPARATION}  # the latter leaves statistics unchecked
_Suite = str | os.PathLike[str] | None


class UncheckedWarning(UserWarning):
    """A statistic could not be compared with R's, because it is 0/0 or rounding noise, or was not recorded."""


def assert_port_matches(
    analysis_path: str | os.PathLike[str],
    port_path: str | os.PathLike[str],
    *,
    r: str = DEFAULT_R,
    ignore: str | Iterable[str] = (),
) -> None:
    """Run both scripts in the current directory, and raise AssertionError unless `r2check audit` would exit with 0.

    Parameters
    ----------
    analysis_path, port_path : path
        The R script and its Python port.
    r : str
        A pinned version of R, "system", or "recorded" for the script's goldens, which need no R.
    ignore : str or iterable of str
        The codes to accept, as with `--ignore`.

    Raises
    ------
    AssertionError
        With the audit's summary, if a check fails, a script stops, or the R script has nothing to check.
    R2CheckError
        If an argument is invalid, R is unavailable, or the goldens are missing or stale.

    Warns
    -----
    UncheckedWarning
        If the goldens hold only models.
    """
    __tracebackhide__ = True
    analysis_path, port_path = os.fspath(analysis_path), os.fspath(port_path)
    check_script_paths(analysis_path, port_path)
    result = audit_scripts(analysis_path, port_path, r=r, ignore=ignore)
    if result.fails():
        raise AssertionError("\n  ".join(map(escape_control_characters, build_summary(result))))
    for sentence in describe_recording_scope(result):
        warnings.warn(sentence, UncheckedWarning, stacklevel=2)


def goldens(
    suite: _Suite = None, *, tags: str | Iterable[str] = (), without: str | Iterable[str] = ()
) -> list["Golden"]:
    """Return the goldens of `suite`. A missing or stale one raises when it is first used.

    Parameters
    ----------
    suite : path, optional
        By default, the built-in suite, less the cases tagged `glm` or `vcov` unless `tags` asks for them.
    tags, without : str or iterable of str
        Keep only the cases that have one of `tags`, and none of `without`. A case's name counts as a tag.

    Examples
    --------
    >>> from harness.testing import goldens
    >>> [golden.name for golden in goldens(tags="aliased", without=["weights", "ill-conditioned"])]
    ['dummy-trap', 'empty-cell', 'anova-aliased']
    """
    cases = read_suite(Path(suite or BUILT_IN_SUITE).resolve())
    sources = TableLoader(cases, RecordedRBackend().load_data_set)
    candidates = [Golden(case, sources) for case in cases]
    included, excluded = _filter_by_tags(candidates, tags), _filter_by_tags(candidates, without)
    if suite is None:
        # These cases need more than least squares, so the built-in suite has them only on request.
        requested = set(to_string_list(tags))
        excluded += [
            golden for golden in candidates if golden.case.family and requested.isdisjoint({"glm", golden.name})
        ]
        excluded += [
            golden for golden in candidates if golden.case.vcov and requested.isdisjoint({"vcov", golden.name})
        ]
    return [golden for golden in candidates if (golden in included or not tags) and golden not in excluded]


def _filter_by_tags(candidates: list["Golden"], tags: str | Iterable[str]) -> list["Golden"]:
    """Return the `candidates` whose name or one of whose tags is in `tags`. Raise InputError for an unknown tag."""
    requested, known = set(to_string_list(tags)), [*TAGS, *(golden.name for golden in candidates)]
    for tag in requested.difference(known):
        raise InputError(f"there is no tag or case {tag!r}{suggest_alternatives(tag, known)}")
    return [
        golden
        for golden in candidates
        if golden.name in requested or (requested & TAGS.keys() and requested & set(golden.tags))
    ]


def parametrize(
    suite: _Suite = None,
    *,
    tags: str | Iterable[str] = (),
    without: str | Iterable[str] = (),
    xfail: str | Iterable[str] = (),
) -> Any:
    """Return a decorator that runs a pytest test once for each case, with the argument `golden`.

    Parameters
    ----------
    suite, tags, without
        As in `goldens`.
    xfail : str or iterable of str
        Tags or names of the cases that are expected to fail.

    Examples
    --------
    >>> import numpy as np
    >>> from harness.testing import parametrize
    >>> @parametrize(without="weights", xfail=["aliased", "ill-conditioned"])
    ... def test_matches_r(golden):
    ...     golden.assert_matches(coefficients=np.linalg.lstsq(golden.X, golden.y - golden.offset)[0])
    """
    import pytest

    expected = {golden.name for golden in _filter_by_tags(goldens(suite or BUILT_IN_SUITE), xfail)} if xfail else set()
    mark = pytest.mark.xfail(reason=f"expected of {', '.join(to_string_list(xfail))}")
    selected = goldens(suite, tags=tags, without=without)
    return pytest.mark.parametrize(
        "golden",
        [pytest.param(golden, id=golden.name, marks=[mark] if golden.name in expected else []) for golden in selected],
    )


class Golden:
    """One case, with its typed data, R's model matrix and response, and R's statistics."""

    def __init__(self, case: Case, sources: TableLoader) -> None:
        self.case = case
        self.name = case.name
        self.formula = case.formula
        self._sources = sources
        self._comparators: dict[float, FitComparator] = {}

    def __repr__(self) -> str:
        return f"<golden {self.name}: {self.formula}>"

    @cached_property
    def _model(self) -> Model:
        if self.case.error:
            raise InputError(self.case.error)
        # No R runs here, so allowing R code only lets R's recorded matrix replace the one built in Python.
        return self._sources.build_model(self.case, allow_r_code=True)

    @cached_property
    def _reference(self) -> LinearRecord:
        return RecordedRBackend().load_record(self._model)

    def _get_comparator(self, tolerance: float = BASE_TOLERANCE) -> FitComparator:
        if tolerance not in self._comparators:
            self._comparators[tolerance] = FitComparator(self._reference, tolerance)
        return self._comparators[tolerance]

    @property
    def tags(self) -> list[str]:
        """The properties of the case, such as `weights`, `aliased` or `ill-conditioned`."""
        return compute_tags(self._get_comparator().reference)

    @property
    def data(self) -> pd.DataFrame:
        """The columns that the case uses, on all rows, with factors as categoricals."""
        _ = self._reference
        return to_pandas(self._model.columns)

    @property
    def X(self) -> pd.DataFrame:
        """The model matrix under R's names. Its index gives the rows of `data` that R fitted."""
        sample = self._reference.sample
        return pd.DataFrame(sample.matrix, sample.rows, sample.unique_names, copy=True)

    @property
    def intercept(self) -> bool:
        """Whether the formula has an intercept. If so, it is the first column of `X`."""
        return self._reference.sample.intercept

    @property
    def family(self) -> str | None:
        """The family in R syntax, or None for a linear model."""
        return str(self._reference.sample.family) if self._reference.sample.family.is_glm else None

    @property
    def X_test(self) -> pd.DataFrame | None:
        """The model matrix of the case's new rows, if it has any."""
        test = self._reference.sample.post_estimation.test
        return (
            None if test is None else pd.DataFrame(test.matrix, columns=self._reference.sample.unique_names, copy=True)
        )

    @property
    def folds(self) -> Integers | None:
        """The fold of each row of `X`, from 0."""
        folds = self._reference.sample.post_estimation.folds
        return None if folds is None else folds.copy()

    @property
    def y(self) -> Floats:
        """The response of each row of `X`."""
        return self._reference.sample.response.copy()

    @property
    def weights(self) -> Floats:
        """The weight of each row of `X`, or ones if the case has no weights."""
        weights = self._reference.sample.weights
        return np.ones(len(self.y)) if weights is None else weights.copy()

    @property
    def offset(self) -> Floats:
        """The offset of each row of `X`, or zeros if the case has no offset."""
        return self._reference.sample.add_offset(np.zeros(len(self.y)))

    @property
    def r(self) -> dict[str, Any]:
        """R's statistics, under the names that `assert_matches` takes."""
        fit = self._reference
        statistics = {}
        for statistic in (statistic for statistic in REPORTED if statistic.applies_to(fit.sample)):
            value = fit.statistics.get(statistic.name)
            is_array = value is not None and statistic.axis in (Axis.ROW, Axis.NEW_ROW)
            statistics[statistic.name] = (
                np.array(value) if is_array else serialize_statistic(statistic, value, fit.sample)
            )
        nested = nest_statistics(statistics)
        return nested | ({"vcov": np.array(nested["vcov"], dtype=float)} if nested["vcov"] is not None else {})

    def assert_matches(self, *, tolerance: float = BASE_TOLERANCE, **statistics: Any) -> None:
        """Raise AssertionError unless each of `statistics` equals R's within `tolerance`.

        Parameters
        ----------
        tolerance : float
            The relative tolerance. The rounding error measured for this case is added to it.
        **statistics
            Any of those in `r`. Coefficients go in R's order or by name, with NaN or None for an aliased one.

        Raises
        ------
        AssertionError
            With each statistic that differs, and every cause that could be proved; or if R's glm did not converge.

        Warns
        -----
        UncheckedWarning
            If a statistic cannot be checked on this case.

        Examples
        --------
        >>> import numpy as np
        >>> from harness.testing import goldens
        >>> (golden,) = goldens(tags="salary")
        >>> golden.assert_matches(coefficients=np.linalg.lstsq(golden.X, golden.y)[0])
        """
        __tracebackhide__ = True
        if not statistics:
            raise InputError("give assert_matches at least one statistic, such as coefficients= or fitted=")
        sample = self._reference.sample
        heading = f"{self.name} ({self.formula}) differs from R:"
        try:
            candidate = LinearRecord(sample, read_statistics(statistics, sample, sample.rows.tolist()))
        except LabelError as error:
            raise AssertionError(f"{heading}\n  {error}") from None
        comparator = self._get_comparator(tolerance)
        if nonconvergence := comparator.reference.nonconvergence:
            raise AssertionError(f"{self.name} ({self.formula}) cannot be checked: {describe_finding(nonconvergence)}")
        comparison = comparator.compare(candidate)
        if set(comparison.differences) - _PASSING_CODES:
            raise AssertionError(
                "\n  ".join(
                    [
                        heading,
                        *map(_format_mismatch, comparator.list_mismatches(comparison.record)),
                        *_describe_causes(comparison),
                    ]
                )
            )
        if comparison.unchecked:
            labels = ", ".join(LINEAR_STATISTICS[name].name for name in comparison.unchecked)
            warnings.warn(f"{self.name}: {labels} cannot be checked on this case", UncheckedWarning, stacklevel=2)


def _format_mismatch(difference: ValueDifference) -> str:
    name = f"{difference.statistic}[{difference.label}]" if difference.label else difference.statistic
    suffix = f"; {difference.other_count:,} more differ" if difference.other_count else ""
    return f"{name}: {difference.actual!r}, and R has {difference.expected!r}{suffix}"


def _describe_causes(comparison: ComparisonResult[LinearRecord]) -> Iterator[str]:
    for finding in comparison.findings:
        if finding.code not in _PASSING_CODES:
            sentence = format_sentence(describe_finding(finding))
            yield f"Cause: {finding.code}. {sentence} {CODE_DESCRIPTIONS[finding.code]}"
