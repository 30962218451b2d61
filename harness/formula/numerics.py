"""R's arithmetic, for results whose last bit can determine a factor level or a comparison.

`r2check port` copies these functions verbatim into generated scripts, so they depend only on numpy.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike


def mean(x: ArrayLike) -> float:
    """R sums in extended precision, and then adds the mean of what is left."""
    wide = np.asarray(x, dtype=np.longdouble)
    first = wide.sum() / len(wide)
    return float(first + (wide - first).sum() / len(wide) if np.isfinite(first) else first)


def quantile(x: ArrayLike, probabilities: ArrayLike) -> np.ndarray:
    """R's type 7, in R's arithmetic: a cut at a quantile depends on its last bit."""
    ordered, probabilities = np.sort(x), np.asarray(probabilities)
    if np.isnan(ordered).any():
        raise ValueError("missing values need na.rm = TRUE")
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise ValueError("probabilities lie between 0 and 1")
    if not len(ordered):
        return np.full(len(probabilities), np.nan)
    place = 1 + (len(ordered) - 1) * probabilities
    below = ordered[np.floor(place).astype(int) - 1]
    above = ordered[np.ceil(place).astype(int) - 1]
    share = place - np.floor(place)
    return np.asarray(np.where(above == below, below, (1 - share) * below + share * above))


def round_as_r(x: np.ndarray, places: int) -> np.ndarray:
    """The nearer of the two neighbours as doubles, and in a tie the even one."""
    scaled = x * 10.0**places
    down, up = np.floor(scaled) / 10.0**places, np.ceil(scaled) / 10.0**places
    tie_goes_down = (x - down == up - x) & (np.floor(scaled) % 2 == 0)
    rounded = np.where((x - down < up - x) | tie_goes_down, down, up)
    # A double has 15 digits, so beyond them there is nothing to round.
    return np.where(np.abs(scaled) < 1e15, rounded, x)


def equal_breaks(x: np.ndarray, intervals: int) -> np.ndarray:
    """Equal steps, with both ends moved out by a thousandth of the range."""
    if intervals < 2 or np.isnan(x).all() or np.isinf(x).any():
        raise ValueError("a number of intervals must be at least 2, and needs finite values")
    low, high = np.nanmin(x), np.nanmax(x)
    if low == high:
        margin = (abs(low) or 1) / 1000
        return np.linspace(low - margin, high + margin, intervals + 1)
    breaks = np.linspace(low, high, intervals + 1)
    margin = (high - low) / 1000
    breaks[0], breaks[-1] = low - margin, high + margin
    return breaks


def interval_codes(x: np.ndarray, breaks: np.ndarray, right: bool, include_lowest: bool) -> np.ndarray:
    """The interval that each value is in, counted from 0, or -1 if it is in none."""
    if len(breaks) < 2 or not (np.diff(breaks) > 0).all():
        raise ValueError("the breaks are not distinct numbers")
    intervals = len(breaks) - 1
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0]] = 0
        codes[x == breaks[-1]] = intervals - 1
    codes[codes == intervals] = -1
    return codes


def interval_labels(breaks: np.ndarray, digits: int, right: bool, include_lowest: bool) -> list[str]:
    """R adds digits to the labels until they differ, up to 12."""
    # R prints the infinite ones to one width, so Inf gets a space only beside -Inf.
    special = {np.inf: " Inf" if breaks[0] == -np.inf else "Inf", -np.inf: "-Inf", 0: "0"}
    for precision in range(digits, max(digits, 12) + 1):
        ends = [special.get(end, f"{end:.{precision}g}") for end in breaks.tolist()]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{i}" for i in range(1, len(breaks))]
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if include_lowest:
        outer = 0 if right else -1
        labels[outer] = f"[{labels[outer][1:-1]}]"
    return labels
