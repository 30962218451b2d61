"""What may be known of R's model beyond its sample. It gives a finding its details."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from harness.common.arrays import Floats, Integers


@dataclass(frozen=True)
class ComparisonContext:
    # The R expression of the response, and of the weights, subset and offset if there are any.
    r_expressions: Mapping[str, str] = field(default_factory=dict)
    # Returns, for each column of the table that has missing values, their row indices.
    get_missing_rows: Callable[[], Mapping[str, Integers]] = dict
    # In an audit, the numeric columns of R's other models of the same response and rows, by name.
    other_columns: Mapping[str, Floats] = field(default_factory=dict, kw_only=True)
