"""R's functions that estimate a basis from the data and return a matrix: poly, bs, ns and scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import product

import numpy as np

from harness.common.arrays import NA, Floats
from harness.common.errors import UnsupportedError
from harness.data.limits import check_size
from harness.data.vectors import Numeric, Vector
from harness.formula import bases
from harness.formula.functions.coerce import is_temporal, to_bool, to_column, to_count, to_scalar
from harness.formula.functions.pandas_code import Argument, require_constant
from harness.formula.functions.specification import Basis, Function
from harness.formula.numerics import mean


def _to_basis_input(x: Vector) -> Floats:
    if is_temporal(x):
        raise UnsupportedError("it needs numbers, and was given dates; wrap them in as.numeric()")
    return to_column(x)


def _label_by_number(matrix: Floats) -> Numeric:
    return Numeric(matrix, columns=tuple(str(i + 1) for i in range(matrix.shape[1])))


@dataclass(frozen=True)
class PolynomialBasis:
    """The `Basis` of `poly`."""

    degree: int
    variable_count: int
    recurrences: list[tuple[list[float], list[float]]] | None  # each variable's centres and norms; None if raw

    def apply(self, *variables: Vector) -> Numeric:
        if self.recurrences is None:
            return _multiply_polynomials([bases.raw_powers(_to_basis_input(x), self.degree) for x in variables])
        pairs = zip(variables, self.recurrences, strict=True)
        return _multiply_polynomials([bases.apply_poly(_to_basis_input(x), *recurrence) for x, recurrence in pairs])


def _multiply_polynomials(matrices: list[Floats]) -> Numeric:
    """Return the products of the columns of `matrices`, one matrix for each variable, up to their total degree."""
    if len(matrices) == 1:
        return _label_by_number(matrices[0])
    row_count, max_degree = matrices[0].shape
    with_constant = [np.column_stack([np.ones(row_count), basis]) for basis in matrices]
    columns, labels = [], []
    for reversed_degrees in product(range(max_degree + 1), repeat=len(matrices)):
        degrees = reversed_degrees[::-1]
        if 0 < sum(degrees) <= max_degree:
            factors = [basis[:, degree] for basis, degree in zip(with_constant, degrees, strict=True)]
            columns.append(np.prod(factors, axis=0))
            labels.append(".".join(map(str, degrees)))
    return Numeric(np.column_stack(columns), columns=tuple(labels))


def _resolve_poly_arguments(
    x: Vector, more: tuple[Vector, ...], degree: Vector | None, deg: Vector | None
) -> tuple[list[Floats], int]:
    """Return the variables and the degree of a call to `poly`."""
    # R uses a single scalar in `...` as the degree, so `deg =` is accepted too.
    if deg is not None:
        more += (deg,)
    if len(more) == 1 and len(more[0]) == 1:
        degree = more[0]
        more = ()
    max_degree = 1 if degree is None else to_count(degree)
    if max_degree < 1:
        raise ValueError("the degree must be at least 1")
    if any(len(other) != len(x) for other in more):
        raise ValueError("the variables differ in length")
    variable_count = 1 + len(more)
    check_size(len(x), max_degree)
    check_size(len(x), math.comb(max_degree + variable_count, max_degree) - 1)
    if (max_degree + 1) ** variable_count > 1_000_000:  # R also enumerates all combinations before filtering
        raise ValueError("there are too many combinations of degrees")
    return [to_column(variable) for variable in (x, *more)], max_degree


def _poly(
    x: Vector, *more: Vector, degree: Vector | None = None, raw: Vector | None = None, deg: Vector | None = None
) -> Numeric:
    variables, max_degree = _resolve_poly_arguments(x, more, degree, deg)
    powers = bases.raw_powers if to_bool(raw) else bases.poly
    return _multiply_polynomials([powers(values, max_degree) for values in variables])


def _learn_poly(
    x: Vector, *more: Vector, degree: Vector | None = None, raw: Vector | None = None, deg: Vector | None = None
) -> PolynomialBasis:
    variables, max_degree = _resolve_poly_arguments(x, more, degree, deg)
    recurrences = None if to_bool(raw) else [bases.learn_poly(values, max_degree) for values in variables]
    return PolynomialBasis(max_degree, len(variables), recurrences)


def _write_poly(
    result: Numeric, x: Argument, *more: Argument, raw: Argument | None = None, **degree: Argument | None
) -> str | None:
    if any(len(other.value) > 1 for other in more):
        return None
    for option in (*more, *degree.values()):
        require_constant(option)
    max_degree = len(result.columns) or 1
    return (
        f"partial(raw_powers, degree={max_degree})"
        if to_bool(require_constant(raw))
        else f"poly_basis({x.number}, {max_degree})"
    )


@dataclass(frozen=True)
class SplineBasis:
    """The `Basis` of `ns` if `natural` is true, and otherwise of `bs`."""

    natural: bool
    knots: list[float]
    boundary: list[float]
    degree: int
    intercept: bool
    variable_count: int = 1

    def apply(self, *variables: Vector) -> Numeric:
        x = _to_basis_input(variables[0])
        if self.natural:
            basis = bases.apply_ns(x, self.knots, self.boundary, self.intercept)
        else:
            basis = bases.apply_bs(x, self.knots, self.boundary, self.degree, self.intercept)
        basis[np.isnan(x)] = NA
        return _label_by_number(basis)


def _learn_knots(
    x: Vector, df: Vector | None, base_column_count: int, knots: Vector | None, boundary: Vector | None
) -> tuple[list[float], list[float]]:
    """Return the inner and boundary knots. `base_column_count` is the basis dimension with no inner knot."""
    column_count = 0 if df is None else to_count(df)
    check_size(len(x), max(column_count, base_column_count, len(knots or ())))
    inner_knots = None if knots is None else to_column(knots)
    boundary_knots = None if boundary is None else to_column(boundary)
    return bases.learn_knots(_to_basis_input(x), column_count - base_column_count, inner_knots, boundary_knots)


def _learn_bs(
    x: Vector,
    df: Vector | None = None,
    knots: Vector | None = None,
    degree: Vector | None = None,
    intercept: Vector | None = None,
    Boundary_knots: Vector | None = None,
) -> SplineBasis:
    spline_degree = 3 if degree is None else to_count(degree)
    inner_knots, boundary = _learn_knots(x, df, spline_degree + to_bool(intercept), knots, Boundary_knots)
    return SplineBasis(False, inner_knots, boundary, spline_degree, to_bool(intercept))


def _learn_ns(
    x: Vector,
    df: Vector | None = None,
    knots: Vector | None = None,
    intercept: Vector | None = None,
    Boundary_knots: Vector | None = None,
) -> SplineBasis:
    inner_knots, boundary = _learn_knots(x, df, 1 + to_bool(intercept), knots, Boundary_knots)
    return SplineBasis(True, inner_knots, boundary, 3, to_bool(intercept))


def _make_spline_writer(name: str, *parameters: str) -> Callable[..., str]:
    """Return a `write` function that calls the runtime function `name`, whose `parameters` follow x."""

    def write(_: Vector, x: Argument, *others: Argument | None, **named: Argument | None) -> str:
        arguments = dict(zip(parameters, others, strict=False)) | named
        if "Boundary_knots" in arguments:
            arguments["boundary"] = arguments.pop("Boundary_knots")
        options = [
            f"{parameter}={argument.numbers if parameter in ('knots', 'boundary') else argument.code}"
            for parameter, argument in arguments.items()
            if argument
        ]
        return f"{name}({', '.join([x.number, *options])})"

    return write


@dataclass(frozen=True)
class ScaleBasis:
    """The `Basis` of `scale`."""

    centre: float
    scale: float
    variable_count: int = 1

    def apply(self, *variables: Vector) -> Numeric:
        return Numeric((_to_basis_input(variables[0]) - self.centre) / self.scale)


def _learn_scale(x: Vector, center: Vector | None = None, scale: Vector | None = None) -> ScaleBasis:
    """Return the basis of `x`. `center` and `scale` are each a number, or a logical that requests an estimate."""
    observed = _to_basis_input(x)[~x.get_missing_mask()]
    if center is not None and center.kind != "logical":
        centre = to_scalar(center)
    else:
        centre = mean(observed) if to_bool(center, default=True) else 0.0
    if scale is not None and scale.kind != "logical":
        return ScaleBasis(centre, to_scalar(scale))
    if not to_bool(scale, default=True):
        return ScaleBasis(centre, 1.0)
    deviations = observed - centre
    deviations = deviations[~np.isnan(deviations)]
    return ScaleBasis(centre, float(np.sqrt(np.sum(deviations**2) / max(1, len(deviations) - 1))))


def _write_scale(_: Vector, x: Argument, center: Argument | None = None, scale: Argument | None = None) -> str:
    options = [f"{name}={option.code}" for name, option in (("center", center), ("scale", scale)) if option]
    return f"scale_basis({', '.join([x.number, *options])})"


def _make_basis_evaluator(learn: Callable[..., Basis]) -> Callable[..., Numeric]:
    """Return an `evaluate` function that estimates a basis with `learn`, and applies it to the same variable."""

    @wraps(learn)  # a call's arguments are matched to this signature
    def evaluate(x: Vector, *others: Vector | None, **named: Vector | None) -> Numeric:
        return learn(x, *others, **named).apply(x)

    return evaluate


FUNCTIONS = {
    "poly": Function(_poly, _write_poly, "stats", learn=_learn_poly),
    "bs": Function(
        _make_basis_evaluator(_learn_bs),
        _make_spline_writer("bs_basis", "df", "knots", "degree", "intercept", "boundary"),
        "splines",
        learn=_learn_bs,
    ),
    "ns": Function(
        _make_basis_evaluator(_learn_ns),
        _make_spline_writer("ns_basis", "df", "knots", "intercept", "boundary"),
        "splines",
        learn=_learn_ns,
    ),
    "scale": Function(_make_basis_evaluator(_learn_scale), _write_scale, learn=_learn_scale),
}
