"""The data frames that the user passed to `compare`, whose row labels identify the rows of the user's fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.cases.model import Model
from harness.common.arrays import Integers
from harness.data.table import to_pandas
from harness.engines.deserialize import infer_row_indices


@dataclass(frozen=True, eq=False)
class UserFrames:
    """The `data` and `test` arguments of `compare`. Each is None unless it was a pandas DataFrame."""

    data: Any = None
    test: Any = None

    def get_test_frame(self, model: Model) -> Any:
        """Return the test rows of `model` as a DataFrame, or None if it has none."""
        if self.test is not None or not model.post_estimation_data.test:
            return self.test
        return to_pandas(model.post_estimation_data.test)

    def get_row_labels(self, row_indices: Integers) -> list[Any]:
        """Return the label of each of the table rows `row_indices`. Without a DataFrame, a label is the index."""
        return list((row_indices if self.data is None else self.data.index[row_indices]).tolist())

    def find_row_indices(self, row_labels: Any, row_count: int) -> Integers:
        """Return the presumed table index of each of `row_count` rows, from `row_labels` unless that is None."""
        if row_labels is not None and self.data is not None and self.data.index.is_unique:
            return np.asarray(self.data.index.get_indexer(row_labels))
        return infer_row_indices(row_labels, row_count)
