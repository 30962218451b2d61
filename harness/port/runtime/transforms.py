"""R's functions of a column, for generated scripts."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from harness.formula.bases import apply_bs, apply_ns, apply_poly, learn_knots, learn_poly
from harness.formula.numerics import equal_breaks, interval_codes, interval_labels, mean


def select_columns(data: Any, numbers: Any = (), others: Any = ()) -> Any:
    """Return the columns `numbers`, converted to floats, and `others` of `data`."""
    if missing := [name for name in [*numbers, *others] if name not in data]:
        raise ValueError(f"the data have no column {missing[0]!r}")
    return data[[*numbers, *others]].astype(dict.fromkeys(numbers, float))


def parse_logical(x: Any) -> Any:
    """Return `x`, in any of R's spellings of TRUE and FALSE, as nullable booleans."""
    spellings = dict.fromkeys(["TRUE", "True", "true", "T"], True)
    spellings |= dict.fromkeys(["FALSE", "False", "false", "F"], False)
    text = x.astype("string").str.strip()
    if invalid := set(text.dropna().unique()) - spellings.keys():
        raise ValueError(f"{x.name} has {min(invalid)!r} among TRUE and FALSE")
    return text.map(spellings).astype("boolean")


def to_seconds(x: Any, date_format: str = "ISO8601") -> Any:
    """Return the times `x` as seconds since 1970, as R stores them."""
    times = pd.to_datetime(x, format=date_format, utc=True)
    return (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)


def days(x: Any, date_format: str = "ISO8601") -> Any:
    """Return the dates `x` as days since 1970, as R stores them."""
    day_count = to_seconds(x, date_format) / 86400
    if (day_count % 1 > 0).any():
        raise ValueError(f"{x.name} has a time of day, where the model has dates")
    return day_count


def as_factor(x: Any) -> Any:
    """Return `x` as a factor. Text is sorted as in R; a categorical keeps its order."""
    if x.dtype == "category":
        return x.cat.rename_categories(str)
    alphabet = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
    x = x.astype("string").astype("category")
    # An accent only breaks ties between levels that are otherwise equal.
    levels = x.cat.categories.to_series().astype(object)
    unaccented = levels.str.normalize("NFD").str.replace(r"[\u0300-\u0333]", "", regex=True)
    is_tied = unaccented.str.lower().duplicated(keep=False)
    keys = {}
    for level in levels:
        if not (unaccented[level].isascii() and unaccented[level].isprintable()) or (
            is_tied[level] and not level.isascii()
        ):
            raise ValueError(f"{x.name}: R's sort order for the level {level!r} is unknown")
        keys[level] = [alphabet.index(c) for c in unaccented[level].lower()], level.swapcase()
    return x.cat.set_categories(sorted(keys, key=keys.__getitem__))


def number_factor(x: Any, integer: bool = False) -> Any:
    """Return `x` as a factor in numeric order, labelled as R prints the numbers."""
    x = (x + 0.0).astype("category")
    labels = []
    for value in x.cat.categories:
        fixed = np.format_float_positional(value, 15, fractional=False, trim="-")
        digits, _, exponent = f"{value:.14e}".partition("e")
        scientific = f"{digits.rstrip('0').rstrip('.')}e{exponent}"
        label = fixed if integer else min(fixed, scientific, key=len)
        labels.append(label.replace("inf", "Inf"))
    return relabel(x, labels)


def set_levels(x: Any, levels: Any, labels: Any = None) -> Any:
    """Return `x` as a factor on `levels`. Any other value is a ValueError."""
    codes = pd.Index(levels).get_indexer(x)
    if len(unknown := x[(codes < 0) & x.notna()]):
        raise ValueError(f"{x.name} has the new level {unknown.tolist()[0]!r}")
    factor = pd.Categorical.from_codes(codes, pd.Index(labels or levels))
    return pd.Series(factor, x.index, name=x.name)


def relabel(x: Any, labels: Any) -> Any:
    """Return the factor `x` with new `labels`. Levels with equal labels are merged."""
    if len(labels) != len(x.cat.categories):
        raise ValueError(f"{x.name} has {len(x.cat.categories)} levels for {labels}")
    new_codes, levels = pd.factorize(pd.Index(labels))
    codes = np.append(new_codes, -1)[x.cat.codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels), x.index, name=x.name)


def relevel(x: Any, reference: Any) -> Any:
    """Return `x` with the level `reference`, a label or 1-based index, first."""
    levels = list(x.cat.categories)
    label = dict(enumerate(levels, 1)).get(reference, reference)
    if label not in levels:
        raise ValueError(f"{x.name} has no level {reference!r}")
    return x.cat.set_categories(sorted(levels, key=lambda level: level != label))


def interaction(factors: Any, separator: str) -> Any:
    """Return a factor of all combinations of `factors`. The first varies fastest."""
    combinations = product(*(x.cat.categories for x in reversed(factors)))
    levels = [separator.join(reversed(labels)) for labels in combinations]
    labels = factors[0].astype("string")
    for x in factors[1:]:
        labels = labels + separator + x.astype("string")
    return set_levels(labels, levels)


def level_numbers(x: Any) -> Any:
    """Return R's as.numeric() of the factor `x`: each value's 1-based level index."""
    return (x.cat.codes + 1.0).where(x.notna())


def places(labels: Any, ordered: Any) -> Any:
    """Return the index of each of `labels` among the levels of `ordered`."""
    level_indices = {level: i for i, level in enumerate(ordered.cat.categories)}
    return pd.Series(labels, ordered.index).map(level_indices).astype("Float64")


def cut(x: Any, breaks: Any, right: bool = True, include_lowest: bool = False, digits: int = 3) -> Any:
    """Return R's cut() of `x`. `breaks` is the break points or the interval count."""
    values = x.to_numpy()
    break_points = equal_breaks(values, breaks) if np.isscalar(breaks) else np.sort(breaks)  # type: ignore[arg-type]
    codes = interval_codes(values, break_points, right, include_lowest)
    labels = interval_labels(break_points, digits, right, include_lowest)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels)), x.index)


def nullable(x: Any) -> Any:
    """Return `x` in a nullable type, so that comparisons propagate NA as in R."""
    if np.ndim(x):
        return x.astype("Float64")
    return pd.NA if np.isnan(x) else x


def ifelse(test: Any, yes: Any, no: Any, dtype: type = float) -> Any:
    """Return `yes` where `test` is true, `no` where false, and NA where missing."""
    yes, no = pd.Series(yes, test.index, dtype), pd.Series(no, test.index, dtype)
    return yes.where(test.fillna(False), no).where(test.notna())


def rank(x: Any) -> Any:
    """Return R's rank() of `x`: ties are averaged, and missing values come last."""
    return x.rank().where(x.notna(), x.count() + x.isna().cumsum())


def power(x: Any, y: Any) -> Any:
    """Return R's x^y. Raise for the infinite cases that only Python defines."""
    if np.any((x < 0) & (np.isinf(x) | np.isinf(y))):
        raise ValueError("a power has a negative base and an infinite part")
    return (x + 0.0) ** y  # R treats -0 as 0


def quotient(x: Any, y: Any) -> Any:
    """Return R's x %/% y. Raise if `x` is infinite, where Python would give NaN."""
    if np.any(np.isinf(x)):
        raise ValueError("an infinite value is divided with %/%")
    return x // y


def no_overflow(x: Any) -> Any:
    """Return `x`. Raise if it overflows R's integers, where R would drop the rows."""
    if np.any(np.abs(x) > 2**31 - 1):
        raise ValueError("R's integers overflow here; use as.numeric() in the formula")
    return x


def defined(x: Any, sources: Any) -> Any:
    """Return `x`. Raise on a NaN not due to `sources`, which R would make a level."""
    if (x.isna() & sources.notna().all(axis=1)).any():
        raise ValueError(f"a factor made from {', '.join(sources)} has the level NaN")
    return x


def poly_basis(x: Any, degree: int) -> Any:
    """Return a function that evaluates R's poly(), as learned from `x`."""
    centres, norms = learn_poly(x, degree)
    return partial(apply_poly, centres=centres, norms=norms)


def bs_basis(
    x: Any, df: int = 0, knots: Any = None, degree: int = 3, intercept: bool = False, boundary: Any = None
) -> Any:
    """Return a function that evaluates R's B-splines bs(), as learned from `x`."""
    inner, outer = learn_knots(x, df - degree - intercept, knots, boundary)
    return partial(apply_bs, knots=inner, boundary=outer, degree=degree, intercept=intercept)


def ns_basis(x: Any, df: int = 0, knots: Any = None, intercept: bool = False, boundary: Any = None) -> Any:
    """Return a function that evaluates R's natural splines ns(), learned from `x`."""
    inner, outer = learn_knots(x, df - 1 - intercept, knots, boundary)
    return partial(apply_ns, knots=inner, boundary=outer, intercept=intercept)


def scale_basis(x: Any, center: Any = True, scale: Any = True) -> Any:
    """Return a function that evaluates R's scale(), as learned from `x`."""
    x = x.dropna()
    if isinstance(center, bool):
        center = mean(x) if center else 0
    if isinstance(scale, bool):
        scale = np.sqrt(((x - center) ** 2).sum() / max(len(x) - 1, 1)) if scale else 1
    return partial(apply_scale, center=center, scale=scale)


def apply_scale(x: Any, center: float, scale: float) -> Any:
    """Return `x` less `center`, divided by `scale`."""
    return (x - center) / scale
