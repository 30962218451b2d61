"""Verify a generated script against R, on the original table and on tables derived from it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from harness.adapters.statsmodels import extract_fit
from harness.cases.model import Model
from harness.cases.sources import TableLoader
from harness.common.arrays import NA, Floats, Integers, Mask
from harness.common.errors import InputError, R2CheckError
from harness.common.text import join_with_conjunction
from harness.data.table import build_table
from harness.diagnosis.linear.comparator import FitComparator
from harness.engines.deserialize import deserialize_linear_fit
from harness.engines.r import LiveR, RBackend
from harness.model.finding_codes import FindingCode
from harness.model.statistics import Statistics
from harness.port.data_mutations import TableMutator
from harness.port.paired_table import PairedTable
from harness.port.script import ScriptGenerator
from harness.port.source import execute_script
from harness.report.finding_messages import describe_finding
from harness.solver.linear_record import LinearRecord
from harness.solver.linear_statistics import PREDICTION_R2, R2

_MAX_ROW_COUNT = 2_000  # of a derived table, unless 10 for each coefficient is more
# A split fails if it holds out every row of a level, so smaller ones are tried in turn.
_TEST_PROPORTIONS = (0.2, 0.2, 0.1, 0.05, 0)
# statsmodels defines these differently from R, and a script prints none of them.
_UNVERIFIED_STATISTICS = {"aic", "bic"}
_UNVERIFIED_GLM_STATISTICS = {"log_lik", "null_deviance", "r2", "conf_low", "conf_high"}
_UNVERIFIED_ROBUST_STATISTICS = {"f", "p"}


class ScriptError(Exception):
    """A script fails or differs from R. The message continues "the generated script"."""


class _RejectedTableError(ScriptError):
    """The script raised ValueError, which it is allowed to do on a mutated table."""


@contextmanager
def _convert_script_errors() -> Iterator[None]:
    """Suppress the warnings of a script, and convert its exceptions to ScriptError."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except ValueError as error:
        raise _RejectedTableError(f"raises ValueError: {error}") from error
    except Exception as error:
        raise ScriptError(f"raises {type(error).__name__}: {error}") from error


class ScriptVerifier:
    """Runs the script `source` and compares it with R. Every check raises ScriptError on a difference."""

    def __init__(self, generator: ScriptGenerator, source: str, r_backend: RBackend) -> None:
        self.generator = generator
        self.model = generator.model
        self.r_backend = r_backend
        self.rng = np.random.default_rng(0)
        with _convert_script_errors():
            self.script_globals, self.printed_lines = execute_script(source, "__main__")  # as its user will run it

    def verify_script(self, comparator: FitComparator) -> str:
        """Return a description of the tables on which the script matches R.

        `comparator` holds R's fit of the original table, which is the only one that a recording of R can verify.
        """
        self._verify_original_table(comparator)
        if not isinstance(self.r_backend, LiveR):
            return "the table"
        rows = self._sample_rows()
        sample = self._build_paired_table(rows)
        descriptions = ["the table"]
        try:
            if self._verify_held_out_rows(sample, np.isin(rows, self.generator.plan.frame.subset_rows)):
                descriptions.append("held-out rows")
            if mutation_names := self._verify_mutated_tables(sample):
                descriptions.append(f"a table with {join_with_conjunction(mutation_names)}")
        except ScriptError as error:
            raise ScriptError(f"matches R on this table, but on a changed one it {error}") from error
        if len(descriptions) == 3:  # the last contains "and" itself, so it needs a comma
            return f"{descriptions[0]}, {descriptions[1]}, and {descriptions[2]}"
        return join_with_conjunction(descriptions)

    def _verify_original_table(self, comparator: FitComparator) -> None:
        """Check the fit that the script's main block made, and the two R² that it printed."""
        result = self.script_globals["result"]
        index = self.generator.loader.data.index
        rows = index.get_indexer(result.model.data.row_labels) if index.is_unique else comparator.sample.rows
        self._check_result(result, comparator, rows, {})
        for statistic, line in zip((R2, PREDICTION_R2), self.printed_lines[-2:], strict=True):
            value = float(line.split()[-1])
            is_defined = comparator.sample.tss and not comparator.reference.is_indeterminate(statistic)
            if is_defined and not comparator.reference.matches_refit(statistic, value):
                raise ScriptError(f"prints {value:.10g} for {statistic.label}, which is not R's")

    def _sample_rows(self) -> Integers:
        """Return the sorted indices of the rows from which the other tables are built."""
        row_count = self.model.table.row_count
        max_row_count = max(_MAX_ROW_COUNT, 10 * len(self.generator.plan.sample.names))
        return np.sort(self.rng.choice(row_count, min(row_count, max_row_count), replace=False))

    def _build_paired_table(self, rows: Integers) -> PairedTable:
        loader = self.generator.loader
        data = loader.data[list(loader.vectors)]
        return PairedTable({**self.model.columns, **loader.cluster_vectors}, data, loader.conversions).take_rows(rows)

    def _verify_held_out_rows(self, table: PairedTable, in_subset: Mask) -> bool:
        """Fit most rows of `table` and predict the others. Return False if no split could be compared."""
        for proportion in _TEST_PROPORTIONS:
            candidates = self.rng.permutation(np.flatnonzero(in_subset))  # other rows can have unfitted levels
            test_rows = candidates[: max(int(proportion * len(candidates)), 1)]
            training_rows = np.setdiff1d(np.arange(len(table)), test_rows)
            if self._verify_table(table.take_rows(training_rows), table.take_rows(test_rows)):
                return True
        return False

    def _verify_mutated_tables(self, table: PairedTable) -> list[str]:
        """Return the names of the mutations of `table` that were verified.

        All are applied at once. If R or the script rejects that table, they are added one at a time.
        """
        mutations = TableMutator(self.generator, lambda table: self._build_model(table) is not None, self.rng).mutations
        applied = []
        mutated = table
        for name, mutate in mutations.items():
            if (next_table := mutate(mutated)) is not mutated:
                applied.append(name)
                mutated = next_table
        if self._verify_table(mutated):
            return applied
        verified = []
        for name in applied:
            if (next_table := mutations[name](table)) is not table and self._verify_table(next_table):
                verified.append(name)
                table = next_table
        return verified

    def _build_model(self, table: PairedTable, test_table: PairedTable | None = None) -> Model | None:
        """Return the model on `table`, with `test_table` as its test set, or None if r2check rejects them."""
        # The columns have their types already.
        case = replace(self.model.case, factors={}, ordered=(), na=None, contrasts=self.model.contrasts)
        case = replace(case, test=None if test_table is None else "the held-out rows", folds=None, against=None)
        tables = [
            build_table(self.model.table.label, paired.get_r_columns())
            for paired in (table, test_table)
            if paired is not None
        ]
        with suppress(InputError):
            return TableLoader([case], self.r_backend.load_data_set, *tables).build_model(case)
        return None

    def _verify_table(self, table: PairedTable, test_table: PairedTable | None = None) -> bool:
        """Check the fit of `table` and any predictions for `test_table`.

        Return False if R or the script rejects the tables, so that there is nothing to compare.
        """
        if not (model := self._build_model(table, test_table)):
            return False
        wait_for_fits = self.r_backend.start_fits([model])
        try:
            with _convert_script_errors():
                result = self.script_globals["fit"](table.data)
                extra_statistics = {}
                if test_table is not None:
                    predictions = self.script_globals["predict"](result, test_table.data)
                    extra_statistics["predictions.fit"] = _to_r_floats(predictions)
        except _RejectedTableError:
            return False
        finally:
            (fit,) = wait_for_fits()
        if isinstance(fit, R2CheckError):
            return False
        comparator = FitComparator(fit)
        if comparator.check_reference(check_all=True).findings:  # R's own fit is inaccurate
            return False
        self._check_result(result, comparator, np.asarray(result.model.data.row_labels), extra_statistics)
        return True

    def _check_result(
        self, result: Any, comparator: FitComparator, rows: Integers, extra_statistics: Statistics
    ) -> None:
        """Compare `extra_statistics` and the statsmodels `result`, a fit of the rows `rows`, with R's."""
        case = self.model.case
        sample = comparator.sample
        with _convert_script_errors():
            extracted = extract_fit(result)
            if case.anova:
                table = self.script_globals["anova"](result).iloc[:-1].reindex([term.label for term in sample.terms])
                extra_statistics = extra_statistics | {f"anova.{name}": _to_r_floats(table[name]) for name in table}
        unverified = set(_UNVERIFIED_STATISTICS)
        if case.family:
            unverified |= _UNVERIFIED_GLM_STATISTICS
        if case.vcov:
            unverified |= _UNVERIFIED_ROBUST_STATISTICS
        extracted.statistics = {name: value for name, value in extracted.statistics.items() if name not in unverified}
        _check_fit(comparator, deserialize_linear_fit(extracted, rows))
        # The comparator accepts columns in any order, but a script must have R's order.
        is_estimated = ~np.isnan(comparator.reference.record.statistics["coefficients"])
        if is_estimated.sum() != len(result.params):
            raise ScriptError(f"keeps {len(result.params)} columns, and R {is_estimated.sum()}")
        coefficients = np.full(len(is_estimated), NA)
        coefficients[is_estimated] = result.params
        _check_fit(comparator, LinearRecord(sample, extra_statistics | {"coefficients": coefficients}))


def _to_r_floats(values: Any) -> Floats:
    """Return the Series `values` as floats, with R's NA for missing values."""
    return np.where(values.isna(), NA, values.to_numpy(float))


def _check_fit(comparator: FitComparator, fit: LinearRecord) -> None:
    """Raise ScriptError if `fit` differs from R's by more than rounding."""
    differences = [finding for finding in comparator.compare(fit).findings if finding.code is not FindingCode.ROUNDING]
    if differences:
        raise ScriptError(f"is not R's fit: {describe_finding(differences[0])}")
