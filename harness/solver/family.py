"""R's families and links. Least squares is the Gaussian family with the identity link."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from harness.common.arrays import Floats
from harness.common.linalg import EPS

_ArrayFunction = Callable[[Floats], Floats]


class _Link(NamedTuple):
    link: _ArrayFunction  # η from μ
    inverse: _ArrayFunction  # μ from η
    derivative: _ArrayFunction  # dμ/dη


def _make_probability_link(link: _ArrayFunction, inverse: _ArrayFunction, derivative: _ArrayFunction) -> _Link:
    """Return a link whose mean is clipped to [EPS, 1 − EPS] and whose derivative is at least EPS, as in R."""
    return _Link(link, lambda eta: np.clip(inverse(eta), EPS, 1 - EPS), lambda eta: np.maximum(derivative(eta), EPS))


def _compute_floored_exp(eta: Floats) -> Floats:
    return np.maximum(np.exp(eta), EPS)


def _compute_logistic(eta: Floats) -> Floats:
    return np.asarray(scipy.special.expit(eta))


LINKS = {
    "identity": _Link(lambda mu: mu, lambda eta: eta, np.ones_like),
    "log": _Link(np.log, _compute_floored_exp, _compute_floored_exp),
    "sqrt": _Link(np.sqrt, np.square, lambda eta: 2 * eta),
    "inverse": _Link(np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2),
    "1/mu^2": _Link(lambda mu: 1 / mu**2, lambda eta: 1 / np.sqrt(eta), lambda eta: -0.5 / eta**1.5),
    "logit": _make_probability_link(
        lambda mu: scipy.special.logit(mu),
        _compute_logistic,
        lambda eta: _compute_logistic(eta) * _compute_logistic(-eta),
    ),
    "probit": _make_probability_link(
        lambda mu: scipy.special.ndtri(mu),
        lambda eta: scipy.special.ndtr(eta),
        lambda eta: np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi),
    ),
    "cauchit": _make_probability_link(
        lambda mu: np.tan(math.pi * (mu - 0.5)),
        lambda eta: 0.5 + np.arctan(eta) / math.pi,
        lambda eta: 1 / (math.pi * (1 + eta**2)),
    ),
    "cloglog": _make_probability_link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta: np.exp(eta - np.exp(eta)),
    ),
}
_BINOMIAL_LINKS = ("logit", "probit", "cauchit", "log", "cloglog", "identity")
_POISSON_LINKS = ("log", "identity", "sqrt")
# The links that each family accepts. The first is its default.
FAMILIES = {
    "gaussian": ("identity", "log", "inverse"),
    "binomial": _BINOMIAL_LINKS,
    "quasibinomial": _BINOMIAL_LINKS,
    "poisson": _POISSON_LINKS,
    "quasipoisson": _POISSON_LINKS,
    "Gamma": ("inverse", "identity", "log"),
    "inverse.gaussian": ("1/mu^2", "inverse", "identity", "log"),
}


@dataclass(frozen=True)
class Family:
    """An error distribution and a link, named as in R's `family`. Array arguments have shape (n,)."""

    name: str = "gaussian"
    link: str = "identity"
    is_glm: bool = True  # fitted and summarised by `glm`, not by `lm`

    def __str__(self) -> str:
        """Return the R expression for the family, without the link if it is the default."""
        return self.name if self.link == FAMILIES[self.name][0] else f'{self.name}(link = "{self.link}")'

    @property
    def distribution(self) -> str:
        """The name of the family without the prefix "quasi"."""
        return self.name.removeprefix("quasi")

    @property
    def is_linear(self) -> bool:
        """Whether the family is Gaussian with the identity link."""
        return self.name == "gaussian" and self.link == "identity"

    @property
    def has_dispersion(self) -> bool:
        """Whether the dispersion is estimated. If not, it is 1."""
        return self.name not in ("binomial", "poisson")

    def apply_link(self, mu: Floats) -> Floats:
        """Return the linear predictor η = g(`mu`)."""
        return LINKS[self.link].link(mu)

    def invert_link(self, eta: Floats) -> Floats:
        """Return the mean μ = g⁻¹(`eta`)."""
        return LINKS[self.link].inverse(eta)

    def compute_mean_derivative(self, eta: Floats) -> Floats:
        """Return dμ/dη at `eta`."""
        return LINKS[self.link].derivative(eta)

    def compute_variance(self, mu: Floats) -> Floats:
        """Return the variance function V(`mu`) (McCullagh and Nelder 1989, table 2.1)."""
        if self.distribution == "binomial":
            return mu * (1 - mu)
        return np.asarray(mu ** {"gaussian": 0, "poisson": 1, "Gamma": 2, "inverse.gaussian": 3}[self.distribution])

    def is_valid_mean(self, mu: Floats) -> bool:
        """Return True if every value of `mu` is in the range of the distribution's mean."""
        if self.distribution == "gaussian":
            return bool(np.isfinite(mu).all())
        return bool(mu.min() > 0 and mu.max() < (1 if self.distribution == "binomial" else np.inf))

    def compute_initial_mean(self, y: Floats, weights: Floats | None) -> Floats:
        """Return R's `mustart`, the starting value of μ, for the response `y` and the prior `weights`."""
        if self.distribution == "binomial":
            trials = 1 if weights is None else weights
            return (trials * y + 0.5) / (trials + 1)
        return y + 0.1 if self.distribution == "poisson" else y

    def compute_deviance(self, y: Floats, mu: Floats | float, weights: Floats | None) -> float:
        """Return the deviance of `mu` for `y`, with prior `weights` (McCullagh and Nelder 1989, section 2.3)."""
        match self.distribution:
            case "gaussian":
                unit_deviances = (y - mu) ** 2
            case "binomial":
                unit_deviances = 2 * (scipy.special.rel_entr(y, mu) + scipy.special.rel_entr(1 - y, 1 - mu))
            case "poisson":
                unit_deviances = 2 * (scipy.special.rel_entr(y, mu) - (y - mu))
            case "Gamma":
                unit_deviances = 2 * ((y - mu) / mu - np.log(y / mu))
            case _:
                unit_deviances = (y - mu) ** 2 / (y * mu**2)
        return float(unit_deviances.sum() if weights is None else weights @ unit_deviances)

    def compute_log_density(
        self, y: Floats, mu: Floats, dispersion: Floats | float, trials: Floats | float = 1
    ) -> Floats:
        """Return the log density of each `y` at `mu` and `dispersion`. A binomial `y` is a proportion of `trials`."""
        match self.distribution:
            case "gaussian":
                return np.asarray(-(np.log(2 * math.pi * dispersion) + (y - mu) ** 2 / dispersion) / 2)
            case "binomial":
                successes = y * trials
                failures = (1 - y) * trials
                log_gamma = scipy.special.gammaln
                log_binomial_coefficient = (
                    log_gamma(successes + failures + 1) - log_gamma(successes + 1) - log_gamma(failures + 1)
                )
                return np.asarray(
                    log_binomial_coefficient + scipy.special.xlogy(successes, mu) + scipy.special.xlog1py(failures, -mu)
                )
            case "poisson":
                return np.asarray(scipy.special.xlogy(y, mu) - mu - scipy.special.gammaln(y + 1))
            case "Gamma":
                shape = 1 / dispersion
                return np.asarray(shape * (np.log(shape * y / mu) - y / mu) - np.log(y) - scipy.special.gammaln(shape))
        return np.asarray(-(np.log(2 * math.pi * dispersion * y**3) + (y - mu) ** 2 / (dispersion * y * mu**2)) / 2)


LEAST_SQUARES = Family(is_glm=False)
