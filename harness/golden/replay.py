"""An R backend that replays golden files instead of running R."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.cases.case import Case
from harness.cases.model import Model, PythonDesignPlan
from harness.common.errors import InputError, R2CheckError
from harness.data.records import deserialize_column
from harness.data.table import Table, build_table
from harness.golden.drift import find_input_drift
from harness.golden.format import (
    Record,
    deserialize_sample,
    deserialize_statistics,
    get_golden_path,
    serialize_case,
    serialize_data,
)
from harness.golden.storage import REGENERATE_HINT, load_golden
from harness.solver.linear_record import LinearRecord


@contextmanager
def open_golden(case: Case) -> Iterator[Record]:
    """Yield the golden of `case`. A lookup or type error in the block is raised as an InputError about the file."""
    if case.name == case.formula:
        raise InputError("`--r recorded` replays the goldens of a suite file; a formula of your own needs live R")
    record = load_golden(get_golden_path(case))
    try:
        yield record
    except R2CheckError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{get_golden_path(case)} is damaged ({error!r})", hint=REGENERATE_HINT) from None


def _reject_stale_golden(case: Case, record: Record, data: Record) -> None:
    """Raise InputError unless the golden `record` was recorded for `case` and the section `data`."""
    if drift := find_input_drift(record, serialize_case(case), data):
        raise InputError(f"{get_golden_path(case)} is stale: {drift.reason}", hint=REGENERATE_HINT)


class RecordedRBackend:
    """The `RBackend` of `--r recorded`."""

    def __init__(self) -> None:
        self._versions: dict[str, set[str]] = {}

    def get_versions(self) -> dict[str, str]:
        """Return the versions of R and its packages in the goldens loaded so far."""
        return {name: " and ".join(sorted(versions)) for name, versions in self._versions.items()}

    def load_data_set(self, case: Case) -> Table:
        """Return the columns of R's data set that the golden of `case` embeds."""
        with open_golden(case) as record:
            _reject_stale_golden(case, record, record["data"])
            columns = {name: deserialize_column(column) for name, column in record["data"]["columns"].items()}
        # A case may name a column that its formula does not use, and so is not in the golden.
        unused = dict.fromkeys(filter(None, [*case.factors, *case.contrasts]), next(iter(columns.values())))
        return build_table(case.data, columns | {name: x for name, x in unused.items() if name not in columns})

    def start_fits(self, models: Sequence[Model]) -> Callable[[], list[LinearRecord | R2CheckError]]:
        """Return a function that returns R's stored fit, or the error in loading it, for each of `models`."""
        fits: list[LinearRecord | R2CheckError] = []
        for model in models:
            try:
                fits.append(self.load_record(model))
            except InputError as error:
                fits.append(error)
        return lambda: fits

    def load_record(self, model: Model) -> LinearRecord:
        """Return R's stored fit of `model`. Raise InputError if its golden is missing, damaged or stale."""
        with open_golden(model.case) as record:
            _reject_stale_golden(model.case, record, serialize_data(model))
            row = record["engines"]["r"]
            for name, version in row["versions"].items():
                self._versions.setdefault(name, set()).add(version)
            sample = (
                model.sample
                if isinstance(model.plan, PythonDesignPlan)
                else model.add_post_estimation(deserialize_sample(record["problem"]))
            )
            return LinearRecord(sample, deserialize_statistics(record["r"], sample), warnings=tuple(row["warnings"]))

    def close(self) -> None:
        """Do nothing, since a recording holds no resources."""
