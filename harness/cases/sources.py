"""Loads and caches the tables that cases use."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import lru_cache, partial

from harness.cases.case import Case
from harness.cases.model import Model, prepare_model
from harness.cases.post_estimation import attach_post_estimation
from harness.common.errors import InputError
from harness.data.files import read_table
from harness.data.table import Columns, Table
from harness.formula.calls import list_names_read
from harness.formula.contrasts import CONTRASTS
from harness.formula.evaluate import Evaluator
from harness.formula.r_parser import parse_r_expression


def list_case_names(case: Case) -> set[str]:
    """Return the names in `case` that may refer to columns. Invalid R code contributes none, and is rejected later."""
    return {name for code in [*case.r_expressions.values(), case.against] if code for name in _list_names_in_code(code)}


@lru_cache(maxsize=2048)
def _list_names_in_code(code: str) -> Set[str]:
    with suppress(InputError):
        return list_names_read(parse_r_expression(code))
    return set()


def _get_file_key(case: Case) -> object:
    return case.directory, case.data, case.decimal


class TableLoader:
    """Reads each table of `cases` once, and releases it after the last case that uses it.

    `load_dataset` loads an r:NAME source. `table` and `test_table`, if given, replace the files that the cases name.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        load_dataset: Callable[[Case], Table],
        table: Table | None = None,
        test_table: Table | None = None,
    ) -> None:
        self._load_dataset = load_dataset
        self._supplied_table = table
        self._supplied_test_table = test_table
        self._last_case_by_file = {_get_file_key(case): case for case in cases}
        self._requested_names_by_file: defaultdict[object, set[str]] = defaultdict(set)
        for case in cases:
            self._requested_names_by_file[_get_file_key(case)] |= list_case_names(case)
        self._table_cache: dict[object, Table] = {}
        self.column_cache: dict[object, tuple[Columns, Evaluator]] = {}

    def _load_table(self, case: Case) -> Table:
        if self._supplied_table:
            return self._supplied_table
        if case.data.startswith("r:"):
            return self._load_dataset(case)
        file_key = _get_file_key(case)
        table = self._table_cache.pop(file_key, None) or read_table(
            case.data, case.directory, case.decimal, self._requested_names_by_file[file_key]
        )
        if self._last_case_by_file[file_key] is not case:
            self._table_cache[file_key] = table
        return table

    def build_model(self, case: Case, *, allow_r_code: bool = False) -> Model:
        """Return the model for `case` with its post-estimation options. `allow_r_code` permits unsupported R code."""
        columns, evaluate = self.open_columns(case)
        model = prepare_model(case, columns, evaluate, allow_r_code=allow_r_code)
        return attach_post_estimation(model, columns, partial(self._open_test_table, case, set(model.columns)))

    def _open_test_table(self, case: Case, used_names: set[str], factor_names: Sequence[str]) -> Columns:
        """Return the test table of `case`, with `factor_names` as factors. `used_names` are the model's columns."""
        assert case.test
        if case.test.startswith("r:"):
            raise InputError("the new rows must be a file, not one of R's data sets")
        table = self._supplied_test_table or read_table(case.test, case.directory, case.decimal, used_names)
        declared = {name: case.factors.get(name, ()) for name in factor_names if name in table.column_indices}
        table_view = table.with_read_options(case.na, (used_names & table.column_indices.keys()) - declared.keys())
        return Columns(table_view, declared, case.ordered, CONTRASTS)

    def open_columns(self, case: Case) -> tuple[Columns, Evaluator]:
        """Return the columns of `case` and their evaluator. Cases with equal read options share both."""
        table = self._load_table(case)
        names = list_case_names(case)
        used_names = table.column_indices.keys() if "." in names else names & table.column_indices.keys()
        table_view = table.with_read_options(case.na, used_names - case.factors.keys())
        view_key = (table, table_view.read_options, *table_view.notes, repr(case.factors), repr(case.ordered))
        if view_key not in self.column_cache:
            columns = Columns(table_view, case.factors, case.ordered, CONTRASTS)
            self.column_cache[view_key] = columns, Evaluator(columns)
        return self.column_cache[view_key]
