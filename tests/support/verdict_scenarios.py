"""Random regressions for the verdict rule's property test, each with R's design matrix built independently."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm

FAMILIES = {
    None: sm.families.Gaussian(),
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "quasibinomial": sm.families.Binomial(),
    'binomial(link = "probit")': sm.families.Binomial(sm.families.links.Probit()),
    "poisson": sm.families.Poisson(),
    "quasipoisson": sm.families.Poisson(),
    'Gamma(link = "log")': sm.families.Gamma(sm.families.links.Log()),
}
FAMILY_PROBABILITIES = [0.44, 0.04, 0.18, 0.05, 0.05, 0.12, 0.08, 0.04]
FACTOR_LEVELS = {"g": ["a", "b", "c"], "arm": ["control", "treated"]}
HAC_LAG = 3


def choose(rng, options):
    return options[rng.integers(len(options))]


def draw_log_uniform(rng, lowest_exponent, highest_exponent):
    return float(10 ** rng.uniform(lowest_exponent, highest_exponent))


@dataclass(frozen=True)
class Scenario:
    """`table` has the response `y`, the prior weights `w` and the offset `o`. `request` has options of `compare`."""

    table: pd.DataFrame
    family: str | None
    terms: list[str]
    has_intercept: bool
    has_weights: bool
    has_offset: bool
    request: dict
    special_case: str

    @property
    def formula(self):
        return "y ~ " + " + ".join([str(int(self.has_intercept)), *self.terms])

    @property
    def options(self):
        options = {"family": self.family, "weights": "w" if self.has_weights else None}
        return options | {"offset": "o" if self.has_offset else None} | self.request

    @property
    def glm_family(self):
        return FAMILIES[self.family]

    @property
    def has_dispersion(self):
        return not (self.family or "").startswith(("binomial", "poisson"))

    def build_design(self, table):
        """Return R's model matrix for `table` under treatment contrasts, with R's column names."""
        columns = {"(Intercept)": 1.0} if self.has_intercept else {}
        spans_constant = self.has_intercept
        for term in self.terms:
            if term in FACTOR_LEVELS:
                columns |= {term + level: table[term] == level for level in FACTOR_LEVELS[term][spans_constant:]}
                spans_constant = True
            elif term == "x:g":
                columns |= {term + level: table.x * (table.g == level) for level in FACTOR_LEVELS["g"][1:]}
            else:
                columns[term] = table[term]
        return pd.DataFrame(columns, index=table.index).astype(float)


def draw_predictors(rng, row_count, is_balanced):
    index = np.arange(row_count)
    table = pd.DataFrame({"g": np.array(FACTOR_LEVELS["g"])[index % 3]})
    table["arm"] = np.array(FACTOR_LEVELS["arm"])[index // 3 % 2]
    if is_balanced:
        table["x"], table["z"] = 2.0 * (index // 6 % 2) - 1, 2.0 * (index // 12 % 2) - 1
    else:
        table["x"], table["z"] = rng.normal(size=(2, row_count)).round(choose(rng, [1, 3, 9]))
        table["arm"] = rng.permutation(table.arm)
    table["year"] = rng.integers(1995, 2021, row_count).astype(float)
    table["total"] = table.x + table.z
    table["clinic"], table["ward"] = index * min(row_count // 3, choose(rng, [8, 60, 300])) // row_count, index % 7
    table["fold"] = rng.permutation(index % 4)
    return table.sample(frac=1, random_state=rng).reset_index(drop=True)


def draw_response(rng, table, family, slope):
    clinic_effects = 0.3 * rng.normal(size=table.clinic.max() + 1)[table.clinic]
    eta = slope * table.x - 0.3 * table.z + 0.4 * (table.g == "b") + 0.5 * (table.arm == "treated")
    eta = (eta + 0.01 * (table.year - 2008) + table.o + clinic_effects).to_numpy()
    match FAMILIES[family]:
        case sm.families.Binomial():
            trials = table.w.clip(lower=1).astype(int)
            return rng.binomial(trials, 1 / (1 + np.exp(-eta))) / trials
        case sm.families.Poisson():
            return rng.poisson(np.exp(1 + eta / 2)).astype(float)
        case sm.families.Gamma():
            return rng.gamma(4, np.exp(eta / 2) / 4)
    return (choose(rng, [0, 20]) + eta + rng.normal(size=len(table))).round(choose(rng, [1, 9]))


def draw_request(rng, table, family, terms):
    requests = [
        {"vcov": choose(rng, ["HC0", "HC1", "HC3"]) if family is None else "HC0"},
        {"vcov": "cluster(clinic)"},
        {"test": table.sample(12, random_state=rng).assign(x=rng.normal(size=12)).reset_index(drop=True)},
    ]
    if family is None:
        requests += [{"vcov": f"newey-west({HAC_LAG})"}, {"folds": "fold"}, {"against": f"y ~ {terms[0]}"}]
        requests += [{"anova": anova_type} for anova_type in (1, 2, 3)]
    return choose(rng, requests)


def draw_scenario(rng):
    family = list(FAMILIES)[rng.choice(len(FAMILIES), p=FAMILY_PROBABILITIES)]
    special_cases = ["aliased", "no-intercept", "zero-weights"]
    if family is None:
        special_cases += ["nearly-aliased", "no-intercept"] * 2 + ["constant-response", "empty-model", "large-mean"]
    if family == "binomial":
        special_cases += ["separation", "separation", "complete-separation"]
    special_case = choose(rng, special_cases) if rng.random() < 0.3 else ""

    row_count = choose(rng, [48, 96, 240, 1200] if family else [24, 48, 240, 1200])
    table = draw_predictors(rng, row_count, is_balanced=rng.random() < 0.3)
    has_weights = special_case == "zero-weights" or rng.random() < 0.3
    has_offset = rng.random() < 0.1
    table["w"] = rng.integers(special_case != "zero-weights", 6, row_count).astype(float) if has_weights else 1.0
    if has_weights and special_case != "zero-weights" and rng.random() < 0.25:
        table["w"] = 1.0 + (np.arange(row_count) < 4)  # as frequencies, these barely change the degrees of freedom
    table["o"] = rng.uniform(0, 1, row_count).round(2) if has_offset else 0.0
    table["y"] = draw_response(rng, table, family, slope=choose(rng, [0.1, 0.5, 1.5]))

    terms = ["x", *(term for term in ("z", "year", "g", "arm") if rng.random() < 0.5)]
    match special_case:
        case "aliased" | "nearly-aliased":
            terms = list(dict.fromkeys([*terms, "z", "total"]))
            if special_case == "nearly-aliased":
                table["total"] += draw_log_uniform(rng, -14, -5) * rng.normal(size=row_count)
        case "separation":
            terms = list(dict.fromkeys([*terms, "g"]))
            table.loc[table.g == "c", "y"] = 0.0
        case "complete-separation":
            table["y"] = (table.x > 0).astype(float)
        case "large-mean":
            terms = list(dict.fromkeys([*terms, "year"]))
            column, exponents = choose(rng, [("year", (5, 7.5)), ("y", (8, 10.5))])
            table[column] += draw_log_uniform(rng, *exponents)
        case "constant-response":
            table["y"] = 3.0
        case "empty-model":
            terms = []
    if family is None and not special_case and row_count == 240 and rng.random() < 0.15:
        terms = ["x"]  # with a strong signal, normal p-values underflow and those from t do not
        table["y"] = 3 + table.x + table.o + 0.25 * rng.normal(size=row_count)
    request = draw_request(rng, table, family, terms) if not special_case and rng.random() < 0.45 else {}
    if "against" in request:
        terms = list(dict.fromkeys([*terms, "z"]))
    if "anova" in request and len(table) > 24 and rng.random() < 0.6:
        terms = list(dict.fromkeys([*terms, "g", "x:g"]))
    has_intercept = special_case not in ("no-intercept", "empty-model")
    return Scenario(table, family, terms, has_intercept, has_weights, has_offset, request, special_case)
