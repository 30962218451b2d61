"""The data that a model was fitted to, as arrays."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from harness.common.arrays import Floats, Integers, Mask
from harness.common.linalg import compute_sum_of_squares, compute_total_sum_of_squares

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Term:
    """One term of a formula, under R's labels."""

    label: str
    variables: tuple[str, ...]
    factors: tuple[str, ...]  # those of its variables that are factors, text or logical
    columns: range  # in the model matrix
    # If the term is one factor: its levels, and for each the values of the term's columns.
    levels: Sequence[str] = field(default=(), compare=False)
    coding: Floats | None = field(default=None, compare=False)

    def with_levels(self, first_rows: Mapping[str, int], matrix: Floats) -> "Term":
        """Return this term with the levels of `first_rows`, which gives each one's first row in `matrix`."""
        return replace(self, levels=list(first_rows), coding=matrix[np.ix_(list(first_rows.values()), self.columns)])

    def find_level_codes(self, matrix: Floats) -> Integers:
        """Return, for each row of the model matrix `matrix`, the index of its level."""
        assert self.coding is not None
        probe = np.random.default_rng(0).random(self.coding.shape[1])
        level_hashes, row_hashes = self.coding @ probe, matrix[:, self.columns] @ probe
        order = np.argsort(level_hashes)
        midpoints = (level_hashes[order][1:] + level_hashes[order][:-1]) / 2
        return order[np.searchsorted(midpoints, row_hashes)]


@dataclass(frozen=True, eq=False)
class Sample:
    """The estimation sample of a model of any class. It includes rows of zero weight: libraries differ on those."""

    names: list[str]  # of the columns of `matrix`
    matrix: Floats  # the design matrix, of shape (n, p)
    response: Floats
    weights: Floats | None
    offset: Floats | None
    rows: Integers  # each row's index in the table, from 0
    intercept: bool  # whether the formula has one; if so, it is the first column
    built_by: Literal["python", "r", "as-typed", "yours"]
    terms: tuple[Term, ...] = ()
    instruments: Floats | None = field(default=None, kw_only=True)  # of shape (n, q), with the exogenous columns

    @property
    def absorbs_offset(self) -> bool:
        """Whether subtracting the offset from the response gives the same model."""
        return False

    @property
    def new_row_count(self) -> int:
        """The number of rows that are to be predicted, beside those fitted."""
        return 0

    @cached_property
    def response_less_offset(self) -> Floats:
        return self.response if self.offset is None else self.response - self.offset

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self.response)) if self.weights is None else self.weights

    @cached_property
    def n(self) -> int:
        """The number of rows with nonzero weight."""
        return len(self.response) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def response_norm(self) -> float:
        """The scale of fitted values: the norm of the centred response, or of the response itself if it is constant.

        If the sample absorbs its offset, it is that of the response less the offset, where that is smaller.
        """
        totals = [compute_total_sum_of_squares(self.response, self.weights)]
        if self.offset is not None and self.absorbs_offset:
            totals.append(compute_total_sum_of_squares(self.response_less_offset, self.weights))
        total = min(filter(None, totals), default=0)
        return float(np.sqrt(total)) or self.compute_norm(self.response) or self.compute_norm(self.response_less_offset)

    @cached_property
    def is_varying(self) -> Mask:
        """For each column, whether it is not constant."""
        return np.asarray(np.ptp(self.matrix, axis=0) > 0)

    @cached_property
    def unique_names(self) -> list[str]:
        """`names`, made distinct: R may give two columns one name, as level `b1` of `a` and `1` of `ab`."""
        counts: Counter[str] = Counter()
        unique_names = []
        for name in self.names:
            counts[name] += 1
            unique_names.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
        return unique_names

    def add_offset(self, linear_predictor: Floats) -> Floats:
        """Return `linear_predictor` plus the offset, if there is one."""
        return linear_predictor if self.offset is None else linear_predictor + self.offset

    def compute_norm(self, values: Floats) -> float:
        """Return the weighted Euclidean norm of `values`, which has one value for each row."""
        return float(np.sqrt(compute_sum_of_squares(values, self.weights)))
