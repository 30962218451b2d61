"""Notes on how a case's data was read: its column types, its options, and the rows that it omits."""

from collections import Counter
from collections.abc import Iterator
from unicodedata import normalize

import numpy as np

from harness.cases.model import Model, PythonDesignPlan, RDesignPlan
from harness.common.text import join_with_conjunction
from harness.data.vectors import Factor
from harness.formula.frame import ModelFrame
from harness.solver.regression_data import RegressionData


def list_data_notes(model: Model, sample: RegressionData) -> list[str]:
    """Return notes on the column types of `model`, its options, and the rows that `sample` omits."""
    notes = []
    factors = []
    for name, x in model.columns.items():
        if isinstance(x, Factor):
            noun = "ordered levels" if x.ordered else "levels"
            factors.append(f"{name} ({len(x.levels):,} {noun})")
            notes += _list_similar_level_notes(name, x)
        elif x.kind in ("date", "time"):
            notes.append(f"{name} counts {'days' if x.kind == 'date' else 'seconds'} since 1970")
    if factors:
        notes.insert(0, f"taken as factors: {', '.join(factors)}")
    notes += _generate_option_notes(model, sample)
    if isinstance(model.plan, RDesignPlan):
        return [
            *notes,
            f"R built the matrix, from {len(sample.rows):,} of {model.table.row_count:,} rows ({model.plan.reason})",
        ]
    return notes + list_row_notes(model.plan.frame, model.table.row_count)


def _generate_option_notes(model: Model, sample: RegressionData) -> Iterator[str]:
    """Yield notes on options that are probably unintended: `lm` on a 0/1 response, or uncentred type III contrasts."""
    y = sample.response
    if not sample.family.is_glm and y[0] in (0, 1) and sample.tss and np.isin(y, (0, 1)).all():
        yield "the response is 0 or 1, and this is a linear model; for a logistic one, add --family binomial"
    if sample.post_estimation.anova == 3 and isinstance(model.plan, PythonDesignPlan):
        interacting_factors = {name for term in sample.terms if len(term.variables) > 1 for name in term.factors}
        nodes = model.plan.frame.terms.variables
        codings = {
            nodes[part.index].text: part.coding[0] for parts in model.plan.layout for part in parts if part.coding
        }
        if uncentred := [
            name for name in sorted(interacting_factors) if np.abs(codings[name].sum(axis=0)).max() > 1e-9
        ]:
            yield (
                f"type III tests each main effect at the reference level of {join_with_conjunction(uncentred)}; "
                "for the usual table, add --contrasts contr.sum"
            )


def list_row_notes(frame: ModelFrame, row_count: int) -> list[str]:
    """Return notes on which of the table's `row_count` rows `frame` excludes, drops or gives zero weight."""
    notes = []
    subset_count = len(frame.subset_rows)
    kept_count = len(frame.rows)
    if subset_count != row_count:
        notes.append(f"the subset takes {subset_count:,} of {row_count:,} rows")
    if frame.missing_counts:
        counts_by_column = ", ".join(f"{name} in {count:,}" for name, count in frame.missing_counts.items())
        notes.append(f"{subset_count - kept_count:,} of {subset_count:,} rows dropped as missing: {counts_by_column}")
    if frame.weights is not None and not frame.weights.all():
        notes.append(f"{(frame.weights == 0).sum():,} of {kept_count:,} rows have weight zero")
    return notes


def _list_similar_level_notes(name: str, x: Factor) -> list[str]:
    """Return a note on the first levels of the factor `x` that differ only in case, Unicode form or outer dots."""
    normalized_levels = [normalize("NFKC", level).casefold().strip(" .\0") for level in x.levels[:1000]]
    for key, count in Counter(normalized_levels).items():
        if count > 1:
            similar_levels = [
                repr(level) for level, normalized in zip(x.levels, normalized_levels, strict=False) if normalized == key
            ]
            return [f"{' and '.join(similar_levels)} are different levels of {name}, as they are in R"]
    return []
