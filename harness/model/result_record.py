"""A recognised result: what a call after the fit returned, at full precision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.model.source_location import SourceLocation

ResultKind: TypeAlias = Literal["coefficients", "covariance", "interval", "prediction", "anova", "test", "metric"]


@dataclass(frozen=True, eq=False)
class ResultRecord:
    """One result, from R or from Python. Its numbers are the library's own. docs/developing.md lists the names.

    Attributes
    ----------
    kind : str
    function : str
        Such as "coeftest" or "ttest_ind".
    location, via
        The statement that printed it or, if none did, that computed it; and the statements that led there.
    labels : tuple of str
        Of the rows, as the library gives them. Empty if the rows have none, as for predictions.
    columns : dict
        For each statistic, one value for each row. A cell that the library leaves empty is NaN.
    scalars : dict
        The statistics that have one value for the whole result.
    settings : dict
        The choices that define it, such as {"scale": "link"}, under the same names in both languages.
    model_coefficients : tuple of arrays
        The coefficients of each model that it came from, which identify that model among the script's.
    clusters : tuple of arrays
        For each dimension of a clustered covariance, the cluster of each row of the model, from 0.
    alternatives : dict
        By finding code, the `scalars` that the same library function gives with the mistake of that code undone.
    is_reported : bool
        Whether the R script printed it. One that it only computed serves to explain a difference in an output.
    is_random : bool
        Whether it depends on R's random numbers.
    """

    kind: ResultKind
    function: str
    location: SourceLocation
    via: tuple[SourceLocation, ...] = ()
    labels: tuple[str, ...] = ()
    columns: Mapping[str, Floats] = field(default_factory=dict)
    scalars: Mapping[str, float] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    model_coefficients: tuple[Floats, ...] = ()
    clusters: tuple[Integers, ...] = ()
    alternatives: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    is_reported: bool = False
    is_random: bool = False

    @property
    def values(self) -> dict[str, Floats]:
        """`columns`, and each of `scalars` as an array of one value."""
        return {**{name: np.array([value]) for name, value in self.scalars.items()}, **self.columns}
