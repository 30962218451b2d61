"""R's polynomial bases, spline bases and contrast matrices.

`r2check port` copies these functions verbatim into generated scripts, so they depend only on numpy and scipy. They
raise ValueError where R raises an error, and NotImplementedError where R returns a value that they cannot compute. A
`learn_` function returns built-in numbers, from which an `apply_` function evaluates the same basis on new values.
"""

import numpy as np
from numpy.typing import ArrayLike


def poly(x: ArrayLike, degree: int) -> np.ndarray:
    """R's poly(): orthonormal polynomials in x, each with a positive leading coefficient."""
    x = np.asarray(x, dtype=float)
    if not np.isfinite(x).all():
        raise ValueError("missing or infinite values are not allowed")
    if not 1 <= degree < len(np.unique(x)):
        raise ValueError("the degree must be at least 1 and less than the number of distinct values")
    powers = np.vander(x - x.mean(), degree + 1, increasing=True)
    q, r = np.linalg.qr(powers)
    # R's QR sets a column aside when less than 1e-7 of it is new. Stop a little short of that.
    if (np.abs(np.diag(r)) < 1e-6 * np.linalg.norm(powers, axis=0)).any():
        raise NotImplementedError(f"polynomials of degree {degree} on these values are lost in rounding")
    return np.asarray(q * np.sign(np.diag(r)))[:, 1:]


def raw_powers(x: ArrayLike, degree: int) -> np.ndarray:
    """R's poly(raw = TRUE)."""
    return np.asarray(np.power(np.asarray(x, dtype=float)[:, None], np.arange(1.0, degree + 1)))


def learn_poly(x: ArrayLike, degree: int) -> tuple[list[float], list[float]]:
    """The centres and norms in the three-term recurrence of poly(x, degree), each from degree 0 up.

    A norm is the length of the polynomial whose leading coefficient is 1.
    """
    x = np.asarray(x, dtype=float)
    centred = x - x.mean()
    basis = np.column_stack([np.full(len(x), len(x) ** -0.5), poly(x, degree)])
    centres = x.mean() + centred @ basis[:, :-1] ** 2
    ratios = centred @ (basis[:, :-1] * basis[:, 1:])  # of each norm to the one before
    norms = np.cumprod([len(x) ** 0.5, *ratios])
    return centres.tolist(), norms.tolist()


def apply_poly(x: ArrayLike, centres: list[float], norms: list[float]) -> np.ndarray:
    """The polynomials that `learn_poly` found, at x."""
    x = np.asarray(x, dtype=float)
    monic = [np.ones(len(x)), x - centres[0]]
    for k in range(1, len(centres)):
        monic.append((x - centres[k]) * monic[k] - (norms[k] / norms[k - 1]) ** 2 * monic[k - 1])
    return np.asarray(np.column_stack(monic) / norms)[:, 1:]


def learn_knots(
    x: ArrayLike, count: int, knots: ArrayLike | None = None, boundary: ArrayLike | None = None
) -> tuple[list[float], list[float]]:
    """A spline's inner knots (by default, `count` quantiles of x) and its two boundary knots."""
    x = np.asarray(x, dtype=float)
    low, high = np.sort(np.asarray([np.nanmin(x), np.nanmax(x)] if boundary is None else boundary, dtype=float))
    if not np.isfinite([low, high]).all():
        raise ValueError("the boundary knots must be finite")
    if knots is not None:
        inner = np.sort(np.atleast_1d(np.asarray(knots, dtype=float)))
    elif count < 1:
        inner = np.empty(0)
    else:
        inner = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, count + 2)[1:-1])
        between = inner[(inner > low) & (inner < high)]
        if 0 < len(between) < count:
            # R moves a knot that falls on a boundary an eighth of the way to the next one.
            lowest, highest = low + (between[0] - low) / 8, high - (high - between[-1]) / 8
            inner = np.clip(inner, lowest, highest)
    if low == high or not ((inner > low) & (inner < high)).all():
        raise NotImplementedError("the knots must lie between the boundary knots")
    return inner.tolist(), [float(low), float(high)]


def apply_bs(x: ArrayLike, knots: list[float], boundary: list[float], degree: int, intercept: bool) -> np.ndarray:
    """B-splines on these knots, at x. Beyond a boundary knot, the last polynomial piece goes on."""
    from scipy.interpolate import BSpline

    if degree < 1:
        raise ValueError("the degree must be at least 1")
    low, high = boundary
    sequence = [low] * (degree + 1) + knots + [high] * (degree + 1)
    basis = BSpline(sequence, np.eye(len(knots) + degree + 1), degree)(np.asarray(x, dtype=float))
    return basis if intercept else basis[:, 1:]


def apply_ns(x: ArrayLike, knots: list[float], boundary: list[float], intercept: bool) -> np.ndarray:
    """Natural cubic splines on these knots, at x. Beyond a boundary knot they are straight lines."""
    from scipy.interpolate import BSpline

    x = np.asarray(x, dtype=float)
    low, high = boundary
    chosen = np.eye(len(knots) + 4)[:, 0 if intercept else 1 :]
    splines = BSpline([low] * 4 + knots + [high] * 4, chosen, 3)
    nearest = np.clip(x, low, high)
    basis = splines(nearest)
    beyond = (x < low) | (x > high)
    basis[beyond] += (x - nearest)[beyond, None] * splines(nearest[beyond], nu=1)
    # Keep the combinations whose second derivative is zero at both ends.
    rotation = np.linalg.qr(splines([low, high], nu=2).T, mode="complete")[0]
    return np.asarray(basis @ rotation[:, 2:])


def contr_sum(n: int) -> np.ndarray:
    """R's contr.sum(): each level but the last, against the last."""
    return np.vstack([np.eye(n - 1), -np.ones(n - 1)])


def contr_helmert(n: int) -> np.ndarray:
    """R's contr.helmert(): each level against those before it."""
    return np.eye(n, n - 1, -1) * np.arange(1, n) - np.triu(np.ones((n, n - 1)))


def contr_poly(n: int) -> np.ndarray:
    """R's contr.poly(), the default for an ordered factor."""
    return poly(np.arange(1, n + 1), n - 1)
