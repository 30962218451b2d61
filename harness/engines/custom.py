"""The engine that calls a user's function."""

from collections.abc import Iterable, Mapping
from inspect import Parameter, signature

from harness.common.errors import InputError
from harness.engines import UserFunction
from harness.engines.user_statistics import read_statistics
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData


def get_accepted_keywords(function: UserFunction, keywords: Iterable[str]) -> set[str]:
    """Return the members of `keywords` that `function` accepts as keyword arguments."""
    parameters = signature(function).parameters.values()
    accepts_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
    return set(keywords) if accepts_any else {parameter.name for parameter in parameters} & set(keywords)


def fit(sample: RegressionData, function: UserFunction) -> LinearRecord:
    """Return the record of `function(X, y, weights)` on `sample`. It returns coefficients, or a dict of statistics."""
    family = sample.family
    optional_arguments: dict[str, object] = {"columns": list(sample.unique_names), "intercept": sample.intercept}
    if family.is_glm:
        optional_arguments |= {
            "family": family.name,
            "link": family.link,
            "offset": sample.add_offset(0 * sample.response),
        }
    # The function receives copies, so that it cannot modify the arrays that the other engines use.
    y = sample.response if family.is_glm else sample.response_less_offset
    weights = None if sample.weights is None else sample.weights.copy()
    keywords = {key: optional_arguments[key] for key in get_accepted_keywords(function, optional_arguments)}
    output = function(sample.matrix.copy(), y.copy(), weights, **keywords)

    values = output if isinstance(output, Mapping) else {"coefficients": output}
    values = {name: value for name, value in values.items() if value is not None}
    if not values.keys() & {"coefficients", "fitted"}:
        raise InputError("an engine must return its coefficients, or a dict that has 'coefficients' or 'fitted'")
    statistics = read_statistics(values, sample, row_labels=range(len(sample.rows)))
    if "fitted" in statistics and len(statistics["fitted"]) == len(sample.rows) and not family.is_glm:
        statistics["fitted"] = sample.add_offset(statistics["fitted"])
    return LinearRecord(sample, statistics)
