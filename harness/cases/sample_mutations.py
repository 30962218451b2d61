"""The usual specification errors that change a sample's weights, offset, response or family, and not its columns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from harness.common.errors import InputError
from harness.solver.family import FAMILIES, LEAST_SQUARES
from harness.solver.regression_data import RegressionData

_WEIGHT_POWERS = (0, 0.5, 2, -1)


class SampleMutation(NamedTuple):
    part: Literal["weights", "offset", "response", "family"]
    apply: Callable[[RegressionData], RegressionData]  # raises InputError if the error cannot be made on that sample
    value: float | str | None = None  # the power of the weights; the link, or None for least squares


def generate_sample_mutations(sample: RegressionData) -> Iterator[SampleMutation]:
    """Yield each such error that a port of `sample` can make."""
    family = sample.family
    if sample.weights is not None:
        for power in _WEIGHT_POWERS:
            yield SampleMutation("weights", partial(_raise_weights, power), power)
    if sample.offset is not None:
        yield SampleMutation("offset", partial(replace, offset=None))
    if family.distribution == "binomial":
        yield SampleMutation("response", lambda sample: replace(sample, response=1 - sample.response))
    if not family.is_linear:
        yield SampleMutation("family", partial(replace, family=LEAST_SQUARES))
    for link in FAMILIES[family.name] if family.is_glm else ():
        if link != family.link:
            yield SampleMutation("family", partial(replace, family=replace(family, link=link)), link)


def _raise_weights(power: float, sample: RegressionData) -> RegressionData:
    if sample.weights is None or (power < 0 and not sample.weights.all()):
        raise InputError("a weight of zero has no reciprocal")
    return replace(sample, weights=sample.weights**power if power else None)
