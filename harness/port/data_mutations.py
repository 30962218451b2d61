"""Mutate a table as a refresh of its file might, to test a generated script on other data."""

from collections.abc import Callable, Iterable

import numpy as np

from harness.formula.calls import list_names_read
from harness.formula.syntax import Node
from harness.port.paired_table import PairedTable
from harness.port.script import ScriptGenerator

_MAX_MISSING_VALUE_COUNT = 20


class TableMutator:
    """The mutations of a table. Each returns its argument itself if it does not apply to the model.

    `is_fittable` returns True for a table on which r2check accepts the model.
    """

    def __init__(
        self, generator: ScriptGenerator, is_fittable: Callable[[PairedTable], bool], rng: np.random.Generator
    ) -> None:
        self.design = generator.design
        self.case = generator.model.case
        self.trees = generator.plan.frame.trees
        self.is_fittable = is_fittable
        self.rng = rng
        kinds = {name: conversion.kind for name, conversion in generator.loader.conversions.items()}
        self.column_kinds = {name: kinds.get(name) for name in generator.model.columns}  # None for a matrix
        # The keys appear in the header of a script.
        self.mutations = {
            "new rows": self._add_rows,
            "gaps": self._add_missing_values,
            "levels": self._add_levels,
            "zero weights": self._add_zero_weight,
        }

    def _find_column_names(self, nodes: Iterable[Node]) -> set[str]:
        return {name for node in nodes for name in list_names_read(node) if name in self.column_kinds}

    def _add_rows(self, table: PairedTable) -> PairedTable:
        """Return `table` with resampled rows appended, and its numeric columns partly shuffled."""
        row_count = len(table)
        resampled_rows = self.rng.integers(row_count, size=row_count // 2 + 6)
        extended = table.take_rows(np.append(np.arange(row_count), resampled_rows))
        fixed_names: set[str] = set()
        if self.case.family:  # successes must stay in the row of their trials
            fixed_names = {name for column in self.design.fit_columns for name in column.source_columns}
        names = [name for name, kind in self.column_kinds.items() if kind == "number" and name not in fixed_names]
        return extended.shuffle_values(names, self.rng)

    def _add_missing_values(self, table: PairedTable) -> PairedTable:
        """Return `table` with a missing value in each column where R allows one, as it does not under `poly`.

        The number of columns is limited, so those that are used in expressions come first.
        """
        option_trees = [tree for role, tree in self.trees.items() if role != "formula"]
        nodes = [*self.design.terms.variables, *option_trees]
        transformed_names = self._find_column_names(node for node in nodes if node.type == "call")
        names = [*sorted(transformed_names), *sorted(self.column_kinds.keys() - transformed_names)]
        for name in names[: min(_MAX_MISSING_VALUE_COUNT, len(table) // 4)]:
            mutated = table.set_missing(name, int(self.rng.integers(len(table))))
            if name not in transformed_names or self.is_fittable(mutated):
                table = mutated
        return table

    def _add_levels(self, table: PairedTable) -> PairedTable:
        """Return `table` with a new level in each factor, except where the script lists and enforces the levels."""
        factor_nodes = [self.design.terms.variables[i] for i, x in self.design.predictors.items() if x.is_factor]
        for name in sorted(self._find_column_names(factor_nodes)):
            kind = self.column_kinds[name]
            is_converted = any(f"number_factor(data[{name!r}]" in column.code for column in self.design.shared_columns)
            if kind == "text" or (is_converted and kind in ("number", "numeric levels")):
                rows = self.rng.choice(len(table), max(len(table) // 6, 1), replace=False)
                mutated = table.add_level(name, rows)
                if self.is_fittable(mutated):
                    table = mutated
        return table

    def _add_zero_weight(self, table: PairedTable) -> PairedTable:
        """Return `table` with one zero weight, if the weights are a numeric column and the errors are not robust."""
        weights = self.trees.get("weights")
        if not weights or weights.type != "name" or self.column_kinds.get(weights.head) != "number" or self.case.vcov:
            return table
        return table.set_zero(weights.head, int(self.rng.integers(len(table))))
