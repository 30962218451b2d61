"""Generates the samples that a port might fit instead of a case's: common specification errors, alone or in pairs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from harness.cases.model import Model, PythonDesignPlan
from harness.cases.sample_mutations import generate_sample_mutations
from harness.common.arrays import Integers
from harness.common.errors import InputError
from harness.data.vectors import Factor, Numeric, Vector
from harness.formula.syntax import Node, make_name_node
from harness.model.sample import INTERCEPT
from harness.solver.regression_data import PostEstimationOptions, RegressionData

_MAX_MUTATIONS = 20  # the limit for each kind of mutation
_MAX_FACTOR_LEVELS = 30  # a numeric column with more distinct values is not tried as a factor


@dataclass(frozen=True)
class _Formula:
    """A case's formula in replaceable parts. `terms` and `offsets` index into `variables`."""

    variables: tuple[str, ...]  # the response first
    terms: tuple[tuple[int, ...], ...]
    offsets: tuple[int, ...]
    intercept: bool
    subset: str | None
    imputation: str = ""  # "zero" or "mean": the replacement for missing numeric values

    def __str__(self) -> str:
        terms = [":".join(self.variables[i] for i in term) for term in (*self.terms, *((i,) for i in self.offsets))]
        return f"{self.variables[0]} ~ {' + '.join([str(int(self.intercept)), *terms])}"

    def replace_variable(self, index: int, text: str) -> "_Formula":
        """Return this formula with the variable at `index` replaced by the R expression `text`."""
        return replace(self, variables=(*self.variables[:index], text, *self.variables[index + 1 :]))

    def add_terms(self, variables: list[str]) -> "_Formula":
        """Return this formula with a main effect for each of `variables`."""
        added = tuple((len(self.variables) + i,) for i in range(len(variables)))
        return replace(self, variables=(*self.variables, *variables), terms=(*self.terms, *added))


class _ModelMutation(NamedTuple):
    """A specification error: `rewrite` changes the formula, and `edit` changes the sample that the formula gives."""

    target: object  # two mutations with the same target are not combined
    rewrite: Callable[[_Formula], _Formula] = lambda formula: formula
    edit: Callable[[RegressionData], RegressionData] = lambda sample: sample
    changes_columns: bool = False
    is_combinable: bool = True


class ModelMutator:
    """Applies common specification errors to `model`, whose correct design is `sample`."""

    def __init__(self, model: Model, sample: RegressionData) -> None:
        self.model = model
        self.sample = replace(sample, post_estimation=PostEstimationOptions()) if model.post_estimation else sample
        self._sample_cache: dict[_Formula | None, RegressionData] = {self._formula: self.sample}

    def generate_samples(self, mutation_count: int, *, keep_columns: bool = False) -> Iterator[RegressionData]:
        """Yield each solvable sample that has `mutation_count` mutations.

        With `keep_columns`, only the rows, response, weights and offset are mutated.
        """
        mutations = [
            mutation
            for mutation in self._mutations
            if not (keep_columns and mutation.changes_columns) and (mutation.is_combinable or mutation_count == 1)
        ]
        for combination in combinations(mutations, mutation_count):
            if len({mutation.target for mutation in combination}) < mutation_count:
                continue
            try:
                formula = self._formula
                for mutation in combination:
                    if formula is not None:
                        formula = mutation.rewrite(formula)
                sample = self._build_sample(formula)
                for mutation in combination:
                    sample = mutation.edit(sample)
                if not sample.n:
                    continue
                _ = sample.solution
            except InputError:  # this mutation would have raised an error in the port too
                continue
            if sample.n > 1 and sample.solution.converged:
                yield sample

    @cached_property
    def table_columns(self) -> dict[str, Vector]:
        """Every column that can be read, whether or not the model uses it."""
        columns = dict(self.model.columns)
        for name in self.model.table.column_indices:
            with suppress(InputError):
                columns[name] = columns[name] if name in columns else self.model.table.get_stored_column(name)
        return columns

    @cached_property
    def missing_rows(self) -> dict[str, Integers]:
        """The indices of the rows with a missing value, for each table column that has any."""
        return {
            name: np.flatnonzero(x.get_missing_mask())
            for name, x in self.table_columns.items()
            if x.get_missing_mask().any()
        }

    @cached_property
    def _formula(self) -> _Formula | None:
        if not isinstance(self.model.plan, PythonDesignPlan):
            return None
        terms = self.model.plan.frame.terms
        variables = tuple(node.text for node in terms.variables)
        return _Formula(variables, tuple(terms.terms), tuple(terms.offsets), terms.intercept, self.model.case.subset)

    def _build_sample(self, formula: _Formula | None) -> RegressionData:
        """Return the sample of `formula`, or raise InputError if its design cannot be built in Python."""
        if formula not in self._sample_cache:
            assert formula
            vectors = {name: _impute_missing_values(x, formula.imputation) for name, x in self.table_columns.items()}
            plan = self.model.with_changes(vectors, formula=str(formula), subset=formula.subset, contrasts={}).plan
            if not isinstance(plan, PythonDesignPlan):
                raise InputError(plan.reason)
            if plan.sample.matrix.size > 1e6:  # too large to cache
                return plan.sample
            self._sample_cache[formula] = plan.sample
        return self._sample_cache[formula]

    @cached_property
    def _mutations(self) -> list[_ModelMutation]:
        rewrites = (
            [
                *self._generate_response_mutations(),
                *self._generate_variable_mutations(),
                *self._generate_extra_term_mutations(),
            ]
            if self._formula
            else []
        )
        return [*self._generate_term_mutations(), *self._generate_row_and_weight_mutations(), *rewrites]

    def _generate_term_mutations(self) -> Iterator[_ModelMutation]:
        sample = self.sample
        if sample.intercept and sample.terms:
            yield _ModelMutation("intercept", edit=_remove_intercept, changes_columns=True)
        elif not sample.solution.spans_constant:
            yield _ModelMutation("intercept", edit=_add_intercept, changes_columns=True)
        for index, term in enumerate(sample.terms[: 2 * _MAX_MUTATIONS]):
            yield _ModelMutation(term.label, edit=partial(_remove_terms, {index}), changes_columns=True)
        if len(interactions := {i for i, term in enumerate(sample.terms) if len(term.variables) > 1}) > 1:
            yield _ModelMutation(
                "interactions", edit=partial(_remove_terms, interactions), changes_columns=True, is_combinable=False
            )

    def _generate_row_and_weight_mutations(self) -> Iterator[_ModelMutation]:
        sample = self.sample
        dropped_row_sets = [rows for rows in self.missing_rows.values() if np.isin(rows, sample.rows).any()]
        if len(dropped_row_sets) > 1:
            dropped_row_sets.insert(0, np.concatenate(dropped_row_sets))  # dropna() on all columns
        for rows in dropped_row_sets[:_MAX_MUTATIONS]:
            yield _ModelMutation("rows", edit=partial(_remove_rows, rows))
        if self.model.case.subset:
            yield _ModelMutation("rows", lambda formula: replace(formula, subset=None))
        if self.missing_rows.keys() & self.model.columns.keys():
            yield from (
                _ModelMutation("filled", partial(replace, imputation=imputation), changes_columns=True)
                for imputation in ("zero", "mean")
            )
        for mutation in generate_sample_mutations(sample):
            yield _ModelMutation(mutation.part, edit=mutation.apply, changes_columns=mutation.part == "family")

    def _get_variable_nodes(self) -> list[Node]:
        assert isinstance(self.model.plan, PythonDesignPlan)
        return self.model.plan.frame.terms.variables

    def _generate_replacements(self, node: Node) -> Iterator[str]:
        """Yield R expressions for `node` without its transformation, and with log10 instead of log."""
        columns = [name for name in dict.fromkeys(node.list_names()) if name in self.model.columns]
        if node.type == "call" and columns and not node.text.startswith(("factor(", "offset(")):
            yield make_name_node(columns[0]).text
        if node.head == "log" and len(node.arguments) == 1:
            yield f"log10({node.arguments[0].text})"

    def _generate_response_mutations(self) -> Iterator[_ModelMutation]:
        node = self._get_variable_nodes()[0]
        responses = list(self._generate_replacements(node))
        if self.sample.response.min() > 0:
            responses.append(f"log({node.text})")
        for text in responses:
            yield _ModelMutation("response", partial(_Formula.replace_variable, index=0, text=text))

    def _generate_variable_mutations(self) -> Iterator[_ModelMutation]:
        assert isinstance(self.model.plan, PythonDesignPlan)
        frame = self.model.plan.frame
        for index in sorted({i for term in frame.terms.terms for i in term})[:_MAX_MUTATIONS]:
            node, x = frame.terms.variables[index], frame.variables[index]
            misspecifications = list(self._generate_replacements(node))
            codings = []
            if isinstance(x, Factor):
                has_numeric_levels = all(level.lstrip("-").replace(".", "", 1).isdigit() for level in x.levels)
                numeric_expression = (
                    f"as.numeric(as.character({node.text}))"
                    if has_numeric_levels
                    else f"I(as.numeric({node.text}) - 1)"
                )
                misspecifications = [numeric_expression] if len(x.levels) > 2 else []
                unordered = f"factor({node.text}, ordered = FALSE)"
                codings = [
                    f"relevel({unordered}, {level})" for level in range(1, min(len(x.levels), _MAX_MUTATIONS) + 1)
                ]
            elif node.type == "name" and 2 < len(np.unique(x.values)) <= _MAX_FACTOR_LEVELS:
                misspecifications.append(f"factor({node.text})")
            elif node.type == "call" and node.head == "poly" and x.values.ndim > 1 and "raw" not in node.keywords:
                codings = [f"{node.text[:-1]}, raw = TRUE)"]
            for text in (*misspecifications, *codings):
                rewrite = partial(_Formula.replace_variable, index=index, text=text)
                yield _ModelMutation(node.text, rewrite, changes_columns=True, is_combinable=text in misspecifications)
            if (xor := _evaluate_as_xor(node, self.model.columns)) is not None:
                yield _ModelMutation(node.text, edit=partial(_replace_column, node.text, xor), changes_columns=True)

    def _generate_extra_term_mutations(self) -> Iterator[_ModelMutation]:
        assert self._formula
        unused = [
            make_name_node(name).text
            for name, x in self.table_columns.items()
            if name not in self.model.columns and isinstance(x, Numeric) and not x.get_missing_mask().any()
        ]
        additions = [[name] for name in unused[:_MAX_MUTATIONS]]
        if 1 < len(unused) <= 5 * _MAX_MUTATIONS:
            additions.append(unused)  # X is every column of the table except the response
        for names in additions:
            yield _ModelMutation(
                "more", partial(_Formula.add_terms, variables=names), changes_columns=True, is_combinable=False
            )
        terms = self._formula.terms
        interactions = [
            a + b for a, b in combinations([term for term in terms if len(term) == 1], 2) if a + b not in terms
        ]
        for interaction in interactions if len(interactions) <= _MAX_MUTATIONS else ():
            yield _ModelMutation(
                "more", partial(replace, terms=(*terms, interaction)), changes_columns=True, is_combinable=False
            )


def _impute_missing_values(x: Vector, imputation: str) -> Vector:
    """Return `x` with its missing values replaced according to `imputation`: "zero", "mean", or "" for none."""
    if not imputation or isinstance(x, Factor) or x.values.ndim > 1 or x.get_missing_mask().all():
        return x
    return Numeric(
        np.where(x.get_missing_mask(), 0 if imputation == "zero" else np.nanmean(x.values), x.values), x.kind
    )


def _select_columns(sample: RegressionData, column_indices: list[int], **changes: Any) -> RegressionData:
    return replace(
        sample, names=[sample.names[j] for j in column_indices], matrix=sample.matrix[:, column_indices], **changes
    )


def _shift_terms(sample: RegressionData, shift: int) -> dict[str, Any]:
    """Return the `terms` and `intercept` fields of `sample` after adding (`shift` 1) or removing (−1) the intercept."""
    terms = (
        replace(term, columns=range(term.columns.start + shift, term.columns.stop + shift)) for term in sample.terms
    )
    return {"terms": tuple(terms), "intercept": shift > 0}


def _remove_intercept(sample: RegressionData) -> RegressionData:
    return _select_columns(sample, list(range(1, len(sample.names))), **_shift_terms(sample, -1))


def _add_intercept(sample: RegressionData) -> RegressionData:
    matrix = np.column_stack([np.ones(len(sample.rows)), sample.matrix])
    return replace(sample, names=[INTERCEPT, *sample.names], matrix=matrix, **_shift_terms(sample, 1))


def _remove_terms(term_indices: set[int], sample: RegressionData) -> RegressionData:
    """Return `sample` without the columns of the terms at `term_indices`.

    Every term keeps its index, so that a second mutation can still refer to it.
    """
    kept, terms = list(range(sample.intercept)), []
    for index, term in enumerate(sample.terms):
        columns = range(0) if index in term_indices else term.columns
        term = term if columns else replace(term, levels=(), coding=None)
        terms.append(replace(term, columns=range(len(kept), len(kept) + len(columns))))
        kept += columns
    if not kept:
        raise InputError(f"removing the terms at indices {sorted(term_indices)} leaves no column")
    return _select_columns(sample, kept, terms=tuple(terms))


def _remove_rows(rows: Integers, sample: RegressionData) -> RegressionData:
    return sample.select_rows(~np.isin(sample.rows, rows))


def _evaluate_as_xor(node: Node, columns: Mapping[str, Vector]) -> Integers | None:
    """Return Python's value (bitwise XOR) of a `node` such as I(k^2), if k in `columns` is integer; else None."""
    power = node.arguments[0] if node.type == "call" and node.head == "I" else node
    if power.type != "call" or power.head != "^":
        return None
    if power.arguments[0].type != "name" or not power.arguments[1].value.is_integer():
        return None
    x = columns.get(power.arguments[0].head)
    if not isinstance(x, Numeric) or (x.values % 1 != 0).any():
        return None
    return np.asarray(x.values.astype(np.int64) ^ int(power.arguments[1].value))


def _replace_column(name: str, values: Integers, sample: RegressionData) -> RegressionData:
    if name not in sample.names:
        raise InputError(f"name={name!r} is not a column of the model matrix")
    matrix = sample.matrix.copy()
    matrix[:, sample.names.index(name)] = values[sample.rows]
    return replace(sample, matrix=matrix)
