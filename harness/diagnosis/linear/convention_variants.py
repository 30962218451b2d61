"""The conventions by which a library or a user may compute a statistic from a fit differently from R."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from harness.model.covariance_spec import CLASSICAL, HC_KINDS, CovarianceSpec
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.solver.convention import Convention, ConventionField
from harness.solver.linear_statistics import LinearStatistic
from harness.solver.regression_data import RegressionData


class ConventionVariant(NamedTuple):
    """An alternative `value` for the field `switch` of a `Convention`, and the code under which it is reported."""

    switch: ConventionField
    value: Any
    code: FindingCode
    required_features: str = ""  # space-separated; the variant applies only to a sample that has them all
    secondary_code: FindingCode | None = None

    def build_findings(self, base: Convention) -> list[Finding]:
        """Return a finding for each code of this variant, as a difference from the convention `base`."""
        if isinstance(self.value, CovarianceSpec):
            return [Finding(self.code, "covariance", {"actual": self.value, "expected": getattr(base, self.switch)})]
        # The same variant of the tail and of the quantile is one difference, so both give equal findings.
        details = {"switch": "tail" if self.switch == "quantile" else self.switch, "value": self.value}
        return [Finding(code, "convention", details) for code in (self.code, self.secondary_code) if code]


_TSS = FindingCode.TSS_CONVENTION
_FLOOR = FindingCode.P_VALUE_FLOOR
_NORMAL = FindingCode.NORMAL_P_VALUES
CONVENTION_VARIANTS = (
    ConventionVariant("baseline", "mean", _TSS),
    ConventionVariant("baseline", "zero", _TSS),
    ConventionVariant("offset", "kept", _TSS, "offset"),
    ConventionVariant("offset", "less", _TSS, "offset"),
    ConventionVariant("offset", "in-fitted", _TSS, "offset lm"),
    ConventionVariant("mean_df", "formula", _TSS),
    ConventionVariant("baseline", "correlation", FindingCode.SQUARED_CORRELATION),
    ConventionVariant("counted", "all", FindingCode.ZERO_WEIGHTS, "zero-weights"),
    ConventionVariant("counted", "all, in the rank", FindingCode.ZERO_WEIGHTS, "zero-weights glm"),
    ConventionVariant("sigma_counted", False, FindingCode.AIC_PARAMETER_COUNT, "dispersion"),
    ConventionVariant("tail", "normal", _NORMAL),
    ConventionVariant("tail", "t", _NORMAL),
    ConventionVariant("tail", "1 - t", _FLOOR),
    ConventionVariant("tail", "1 - normal", _NORMAL, secondary_code=_FLOOR),
    ConventionVariant("tail", "clusters", FindingCode.CLUSTER_DF, "clusters"),
    ConventionVariant("tail", "1 - clusters", FindingCode.CLUSTER_DF, "clusters", secondary_code=_FLOOR),
    ConventionVariant("quantile", "normal", _NORMAL),
    ConventionVariant("quantile", "t", _NORMAL),
    ConventionVariant("quantile", "clusters", FindingCode.CLUSTER_DF, "clusters"),
    ConventionVariant("joint_df", "residual", FindingCode.ROBUST_COVARIANCE, "clusters"),
    ConventionVariant("held_out", "correlation", FindingCode.SQUARED_CORRELATION),
    ConventionVariant("held_out", "training-mean", FindingCode.TRAINING_MEAN),
    ConventionVariant("held_out", "mean-over-folds", FindingCode.MEAN_OVER_FOLDS, "folds"),
    ConventionVariant("term_order", "patsy", FindingCode.TERM_ORDER),
    *(ConventionVariant("anova_type", number, FindingCode.ANOVA_TYPE) for number in (1, 2, 3)),
    ConventionVariant("anova_contrasts", "contr.treatment", FindingCode.ANOVA_CONTRASTS, "recoded"),
    ConventionVariant("anova_contrasts", "contr.sum", FindingCode.ANOVA_CONTRASTS, "recoded"),
    ConventionVariant("likelihood_dispersion", "pearson", FindingCode.LIKELIHOOD_DISPERSION, "glm dispersion"),
    ConventionVariant("likelihood_weights", "precision", FindingCode.LIKELIHOOD_WEIGHTS, "glm"),
    ConventionVariant("pseudo_r2", "mcfadden", FindingCode.MCFADDEN, "glm"),
    ConventionVariant("pseudo_r2", "cox-snell", FindingCode.COX_SNELL, "glm"),
    ConventionVariant("information", "observed", FindingCode.OBSERVED_INFORMATION, "glm"),
    ConventionVariant("counted", "weights", FindingCode.FREQUENCY_WEIGHTS, "weights"),
    ConventionVariant("divisor", "n", FindingCode.SIGMA_OVER_N, "dispersion"),
    ConventionVariant("trials_in_dispersion", False, FindingCode.UNWEIGHTED_DISPERSION, "trials dispersion"),
    ConventionVariant("sides", 1, FindingCode.ONE_SIDED_P),
    ConventionVariant("mean_df", "contrary", FindingCode.WRONG_DF),
    ConventionVariant("residual_df", "n - rank - 1", FindingCode.WRONG_DF),
    ConventionVariant("residual_df", "n - rank + 1", FindingCode.WRONG_DF),
    ConventionVariant("residual_df", "n - columns", FindingCode.WRONG_DF),
    ConventionVariant("residual_df", "n - 1", FindingCode.WRONG_DF),
    ConventionVariant("baseline", "plain-mean", FindingCode.UNWEIGHTED_MEAN, "weights"),
    ConventionVariant("baseline", "unweighted", FindingCode.UNWEIGHTED_SCORE, "weights lm"),
    ConventionVariant("term_df", "columns", FindingCode.ALIASED_DF),
    ConventionVariant("anova_weighted", False, FindingCode.UNWEIGHTED_ANOVA, "weights"),
)


class Alternative(NamedTuple):
    """A `convention`, and the `variants` by which it differs from the base convention."""

    convention: Convention
    variants: tuple[ConventionVariant, ...]

    @property
    def is_mistake(self) -> bool:
        return any(variant.code.is_mistake for variant in self.variants)


def list_alternatives(
    statistic: LinearStatistic, base: Convention, sample: RegressionData, declared: CovarianceSpec | None = None
) -> list[Alternative]:
    """Return `base`, and then the other conventions that can apply to `statistic` on `sample`, simplest first.

    `declared` is the covariance estimator that the candidate declares, which may have other clusters or another lag.
    """
    indexed_covariances = tuple(spec for spec in dict.fromkeys([base.covariance, declared]) if spec and spec.by)
    has_feature = {
        "offset": sample.offset is not None,
        "weights": sample.weights is not None,
        "zero-weights": sample.n < len(sample.response),
        "trials": sample.trials is not None,
        "lm": not sample.family.is_glm,
        "glm": sample.family.is_glm,
        "dispersion": sample.family.has_dispersion,
        "clusters": any(covariance.kind == "cluster" for covariance in indexed_covariances),
        "folds": sample.post_estimation.folds is not None,
        "recoded": bool(sample.post_estimation.recoded),
    }
    return _build_alternatives(
        statistic.convention_fields, base, frozenset(filter(has_feature.get, has_feature)), indexed_covariances
    )


def _generate_covariances(indexed_covariances: tuple[CovarianceSpec, ...]) -> Iterator[CovarianceSpec]:
    """Yield each of `indexed_covariances` with other corrections and adjacent lags, then the unindexed estimators."""
    for spec in indexed_covariances:
        if spec.kind == "cluster":
            yield from (spec._replace(factor=factor) for factor in ("both", "groups", "none", "n"))
        else:
            yield from (
                spec._replace(factor=factor, prewhitened=prewhitened)
                for prewhitened in (False, True)
                for factor in ("none", "n")
            )
            yield from (spec._replace(lag=lag) for lag in (spec.lag - 1, spec.lag + 1) if lag >= 0)
    yield from (CLASSICAL, *map(CovarianceSpec, HC_KINDS))


def _get_covariance_code(actual: CovarianceSpec, expected: CovarianceSpec) -> FindingCode:
    """Return the code for using the estimator `actual` where R uses `expected`."""
    if actual.kind == expected.kind == "cluster" and actual.by and expected.by and actual.by is not expected.by:
        first, second = actual.by.values, expected.by.values
        if len({len(np.unique(labels)) for labels in (first, second, first * (second.max() + 1) + second)}) > 1:
            return FindingCode.DIFFERENT_CLUSTERS
    return FindingCode.ROBUST_COVARIANCE


@lru_cache(maxsize=256)
def _build_alternatives(
    switches: tuple[ConventionField, ...],
    base: Convention,
    features: frozenset[str],
    indexed_covariances: tuple[CovarianceSpec, ...],
) -> list[Alternative]:
    """Return the plausible combinations of variants of `switches` that apply to `features`, simplest first."""
    all_variants = [
        *CONVENTION_VARIANTS,
        *(
            ConventionVariant(
                switch,
                covariance,
                _get_covariance_code(covariance, base_covariance),
            )
            for switch, base_covariance in (
                ("covariance", base.covariance),
                ("joint_covariance", base.joint_covariance),
            )
            for covariance in dict.fromkeys([base.covariance, *_generate_covariances(indexed_covariances)])
        ),
    ]
    variant_indices = {variant: index for index, variant in enumerate(all_variants)}

    def list_choices(switch: ConventionField) -> list[ConventionVariant | None]:
        differing = (
            variant for variant in all_variants if variant.switch == switch and variant.value != getattr(base, switch)
        )
        return [None, *(variant for variant in differing if features.issuperset(variant.required_features.split()))]

    def count_mistakes(variants: tuple[ConventionVariant, ...]) -> int:
        return sum(variant.code.is_mistake for variant in variants)

    # With two mistakes at once, there would be so many combinations that one might match a wrong value by chance.
    combinations = (tuple(filter(None, chosen)) for chosen in product(*map(list_choices, switches)))
    plausible = [variants for variants in combinations if count_mistakes(variants) <= 1]

    def get_sort_key(variants: tuple[ConventionVariant, ...]) -> tuple[Any, ...]:
        # An R² about the mean is often a squared correlation too, and is then reported as the former.
        is_correlation = any(variant.value == "correlation" for variant in variants)
        return (
            count_mistakes(variants),
            is_correlation,
            len(variants),
            [variant_indices[variant] for variant in variants],
        )

    plausible.sort(key=get_sort_key)
    return [
        Alternative(base._replace(**{variant.switch: variant.value for variant in chosen}), chosen)
        for chosen in plausible
    ]
