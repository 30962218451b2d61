"""Build the model matrix, with R's columns and column names for each term."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import numpy as np

from harness.common.arrays import Floats
from harness.common.errors import InputError
from harness.data.limits import check_size
from harness.data.vectors import Coding, Factor, Numeric, Vector
from harness.formula.contrasts import as_predictor, build_indicator_coding, resolve_contrasts
from harness.formula.frame import ModelFrame, check_finite, get_frame_name
from harness.formula.terms import Terms
from harness.model.sample import INTERCEPT, Term
from harness.solver.regression_data import RegressionData

Item = TypeVar("Item")


@dataclass(frozen=True)
class TermComponent:
    """One variable of one term. A factor has a `coding`: contrasts, or an indicator for each level."""

    index: int
    vector: Vector
    coding: Coding | None
    names: list[str]

    def build_columns(self) -> list[Floats]:
        """Return the variable's numeric columns, one for each of `names`."""
        if isinstance(self.vector, Numeric):
            return list(np.atleast_2d(self.vector.values.T))
        assert self.coding
        codes = self.vector.codes.astype(np.intp)
        return [column.take(codes) for column in np.ascontiguousarray(self.coding[0].T)]


def _find_fully_coded_factors(terms: list[tuple[int, ...]], factors: set[int], *, intercept: bool) -> list[set[int]]:
    """Return, for each of `terms`, the `factors` that get an indicator column for each level.

    A factor gets contrasts if an earlier term contains the term's other variables. If `intercept` is false, the first
    factor of the first term that has one is fully coded.
    """
    fully_coded = []
    terms_by_variable: defaultdict[int, set[int]] = defaultdict(set)  # indices of earlier terms
    for term_index, term in enumerate(terms):
        term_factors = [i for i in term if i in factors]
        term_fully_coded = set()
        for factor in term_factors:
            term_sets = [terms_by_variable[i] for i in term if i != factor]
            if term_sets and not set.intersection(*term_sets):
                term_fully_coded.add(factor)
        if term_factors and not intercept:
            term_fully_coded.add(term_factors[0])
            intercept = True
        fully_coded.append(term_fully_coded)
        for i in term:
            terms_by_variable[i].add(term_index)
    return fully_coded


def build_term_layout(
    frame: ModelFrame, contrast_by_variable: Mapping[str, str], default: str
) -> list[list[TermComponent]]:
    """Return the parts of each term of `frame`. Raises InputError, before allocating, if the matrix is invalid.

    `contrast_by_variable` is keyed by `get_frame_name`. `default` is the contrast of the other unordered factors.
    """
    terms = frame.terms.terms
    nodes = frame.terms.variables
    vectors = {i: as_predictor(frame.variables[i]) for i in frame.terms.predictors}
    for i, x in vectors.items():
        if isinstance(x, Numeric):
            check_finite(x.values, nodes[i].text, frame.rows)
        elif len(x.levels) < 2:
            raise InputError(
                f"the factor {nodes[i].text} has only the level {x.levels[0]!r} in the rows fitted; it needs two"
            )
    factors = {i for i, x in vectors.items() if isinstance(x, Factor)}
    fully_coded = _find_fully_coded_factors(terms, factors, intercept=frame.terms.intercept)
    _check_matrix_size(frame, vectors, fully_coded)

    def build_part(i: int, *, is_fully_coded: bool) -> TermComponent:
        x = vectors[i]
        name = nodes[i].text
        if isinstance(x, Numeric):
            return TermComponent(i, x, None, [name + label for label in x.columns] if x.values.ndim > 1 else [name])
        coding = (
            build_indicator_coding(x.levels)
            if is_fully_coded
            else resolve_contrasts(x, contrast_by_variable.get(get_frame_name(nodes[i])), default)
        )
        return TermComponent(i, x, coding, [name + label for label in coding[1]])

    return [
        [build_part(i, is_fully_coded=i in indices) for i in term]
        for term, indices in zip(terms, fully_coded, strict=True)
    ]


def _check_matrix_size(frame: ModelFrame, vectors: Mapping[int, Vector], fully_coded: list[set[int]]) -> None:
    level_counts = {i: len(x.levels) for i, x in vectors.items() if isinstance(x, Factor)}
    widths = {i: len(x.columns) or 1 if isinstance(x, Numeric) else level_counts[i] - 1 for i, x in vectors.items()}
    column_count = int(frame.terms.intercept)
    for term, term_fully_coded in zip(frame.terms.terms, fully_coded, strict=True):
        column_count += math.prod(level_counts[i] if i in term_fully_coded else widths[i] for i in term)
    hint = ""
    if level_counts:
        largest_factor = max(level_counts, key=level_counts.__getitem__)
        hint = f"; the factor {frame.terms.variables[largest_factor].text} has {level_counts[largest_factor]:,} levels"
    check_size(len(frame.rows), min(column_count, 10**15), hint)  # a larger count might not fit in a float


def describe_terms(terms: Terms, layout: list[list[TermComponent]]) -> tuple[Term, ...]:
    """Return a `Term` for each term in `layout`, with its variables and its range of matrix columns."""
    descriptions = []
    start = int(terms.intercept)
    for parts in layout:
        variables = tuple(terms.variables[part.index].text for part in parts)
        factors = tuple(terms.variables[part.index].text for part in parts if part.coding)
        columns = range(start, start + math.prod(len(part.names) for part in parts))
        vector, coding = parts[0].vector, parts[0].coding
        if len(parts) == 1 and coding and isinstance(vector, Factor):
            descriptions.append(Term(variables[0], variables, factors, columns, vector.levels, coding[0]))
        else:
            descriptions.append(Term(":".join(variables), variables, factors, columns))
        start = columns.stop
    return tuple(descriptions)


def _iterate_combinations(parts: Sequence[Sequence[Item]]) -> Iterator[tuple[Item, ...]]:
    """Yield the Cartesian product of `parts` in R's column order: the first part varies fastest."""
    return (combination[::-1] for combination in product(*reversed(parts)))


def list_column_names(layout: list[list[TermComponent]], *, intercept: bool) -> list[str]:
    """Return R's name for each model matrix column of `layout`."""
    names = [INTERCEPT] if intercept else []
    for parts in layout:
        names += [":".join(combination) for combination in _iterate_combinations([part.names for part in parts])]
    return names


def assemble_matrix(layout: list[list[TermComponent]], row_count: int, *, intercept: bool) -> Floats:
    """Return the column-major model matrix of `layout`, with `row_count` rows."""
    column_count = intercept + sum(math.prod(len(part.names) for part in parts) for parts in layout)
    matrix = np.empty((row_count, column_count), order="F")
    column_index = int(intercept)
    matrix[:, :column_index] = 1
    for parts in layout:
        for first, *others in _iterate_combinations([part.build_columns() for part in parts]):
            matrix[:, column_index] = first
            for column in others:
                matrix[:, column_index] *= column
            column_index += 1
    return matrix


def build_model_matrix(frame: ModelFrame, layout: list[list[TermComponent]]) -> RegressionData:
    """Return the regression data of `frame`, with the model matrix that `layout` describes."""
    intercept = frame.terms.intercept
    return RegressionData(
        names=list_column_names(layout, intercept=intercept),
        matrix=assemble_matrix(layout, len(frame.rows), intercept=intercept),
        response=frame.response,
        weights=frame.weights,
        offset=frame.offset,
        rows=frame.rows,
        intercept=intercept,
        built_by="python",
        terms=describe_terms(frame.terms, layout),
        family=frame.family,
        trials=frame.trials,
    )
