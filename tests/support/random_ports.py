"""Random models on random tables, and ports of them in several styles, with or without specification errors."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import harness

# Each term as R spells it, with the terms that it needs beside it.
TERMS = {
    **dict.fromkeys(("x", "log(z)", "k", "g", "h", "factor(firm)", "poly(u, 2)"), ()),
    "I(x^2)": ("x",),
    "x:h": ("x", "h"),
    "x:g": ("x", "g"),
}
FACTORS = {"g": "g", "h": "h", "factor(firm)": "firm", "factor(k)": "k"}


@dataclass(frozen=True)
class ModelSpec:
    terms: tuple
    family: str | None
    weights: str | None  # this and the next two are expressions for DataFrame.eval
    offset: str | None
    response: str = "y"
    intercept: bool = True
    drops_incomplete_rows: bool = False
    penalised: bool = False
    probit: bool = False


@dataclass(frozen=True)
class PortStyle:
    """The choices of a port that do not change the model."""

    interface: str
    rescales: bool
    reference_level: int
    keeps_index: bool
    seed: int


def draw_table(rng, family):
    """Return a random table for `family`. Values are rounded to produce ties, especially in the response."""
    row_count = int(rng.integers(120, 250) if family else rng.integers(40, 150))
    data = pd.DataFrame(
        {name: rng.uniform(1, 5, row_count).round(rng.choice([1, 2, 6])) for name in ("x", "z", "u", "v")}
    )
    for name, values in {"k": [1, 2, 3, 4], "g": list("abc"), "h": ["no", "yes"], "firm": [3, 5, 8, 9]}.items():
        data[name] = rng.permutation(np.resize(values, row_count))
    data["w"] = rng.permutation(np.resize([1, 2, 3, 5], row_count))
    data["o"] = rng.uniform(0, 1, row_count).round(2)
    data["remark"] = np.where(rng.permutation(row_count) < rng.integers(1, row_count // 5), np.nan, 1)
    eta = 0.3 * (data.x - data.z) + 0.4 * (data.g == "b") + 0.1 * data.k
    if family == "binomial":
        data["y"] = (rng.logistic(size=row_count) < eta).astype(int)
    elif family == "poisson":
        data["y"] = rng.poisson(np.exp(1 + eta / 2))
    else:
        data["y"] = (20 + 3 * eta + 2 * rng.normal(size=row_count)).round(rng.choice([0, 1, 2, 8]))
    return data


def draw_case(rng):
    """Return a random table, model and port style."""
    family = rng.choice([None, None, None, "binomial", "poisson"])
    selected_terms = rng.choice(list(TERMS), rng.integers(1, 5), replace=False).tolist()
    terms = tuple(
        dict.fromkeys(term for selected_term in selected_terms for term in (*TERMS[selected_term], selected_term))
    )
    interface = str(rng.choice(["formula", "arrays", "estimator", "pipeline"]))
    can_have_offset = not family or interface in ("formula", "arrays")
    weights = "w" if rng.random() < 0.3 else None
    offset = "o" if rng.random() < 0.2 and can_have_offset else None
    style = PortStyle(interface, rng.random() < 0.4, int(rng.integers(2)), rng.random() < 0.3, int(rng.integers(1e9)))
    return draw_table(rng, family), ModelSpec(terms, family, weights, offset), style


def build_error_mutations(model, style, rng):
    """Return, by finding code, a function that injects each error that is possible for `model` and `style`."""

    def replace_term(old, *new):
        return lambda spec: replace(
            spec, terms=tuple(t for term in spec.terms for t in (new if term == old else [term]))
        )

    def replace_fields(**changes):
        return lambda spec: replace(spec, **changes)

    mutations = {"different-rows": replace_fields(drops_incomplete_rows=True)}
    column_mutations = [lambda spec: replace(spec, terms=(*spec.terms, "v"))]
    if "log(z)" in model.terms:
        column_mutations.append(replace_term("log(z)", "z"))
    column_mutations += [
        replace_term(t) for t in model.terms if TERMS[t] or (t == "poly(u, 2)" and len(model.terms) > 1)
    ]
    mutations["different-columns"] = column_mutations[rng.integers(len(column_mutations))]
    # Without its intercept, a formula gives a factor all its levels.
    may_have_factor = any(term in FACTORS or term == "k" for term in model.terms)
    if style.interface != "formula" or not may_have_factor:
        mutations["no-intercept"] = replace_fields(intercept=False)
    if "factor(firm)" in model.terms:
        mutations["factor-as-number"] = replace_term("factor(firm)", "firm")
    if "k" in model.terms:
        mutations["number-as-factor"] = replace_term("k", "factor(k)")
    if model.weights:
        mutations["different-weights"] = replace_fields(weights=rng.choice([None, "w ** 0.5", "w ** 2"]))
    if model.offset:
        mutations["ignored-offset"] = replace_fields(offset=None)
    elif model.family != "poisson":
        mutations["different-response"] = replace_fields(response="1 - y" if model.family else "log(y)")
    if style.interface in ("estimator", "pipeline"):
        mutations["penalty"] = replace_fields(penalised=True)
    elif model.family == "binomial":
        mutations["different-family"] = replace_fields(probit=True)
    return mutations


def build_design(data, model, style, table):
    """Return the design matrix of `data`. Factor levels come from `table`, so that any rows get the same columns."""

    def build_columns(term):
        if ":" in term:
            return {f"x_{name}": data.x * values for name, values in build_columns(term[2:]).items()}
        if term in FACTORS:
            levels = sorted(table[FACTORS[term]].unique())
            del levels[style.reference_level]
            return {f"{FACTORS[term]}_{level}": data[FACTORS[term]] == level for level in levels}
        if term == "poly(u, 2)":
            return {"u": data.u, "u2": data.u**2}
        return {term: data.eval({"I(x^2)": "x ** 2"}.get(term, term))}

    x = pd.DataFrame(
        {name: values for term in model.terms for name, values in build_columns(term).items()}, dtype=float
    )
    return x.iloc[:, np.random.default_rng(style.seed).permutation(x.shape[1])]


def format_patsy_term(term, style, centre):
    if ":" in term:
        return ":".join(format_patsy_term(part, style, centre) for part in term.split(":"))
    if term in FACTORS:
        return f"C({FACTORS[term]}, {'Sum' if style.reference_level else 'Treatment'})"
    code = {"log(z)": "np.log(z)", "I(x^2)": "I(x ** 2)", "poly(u, 2)": "u + I(u ** 2)"}.get(term, term)
    return f"I(({code} - {centre}) / 7)" if style.rescales and "+" not in code else code


def fit_port(table, model, style):
    data = (table.dropna() if model.drops_incomplete_rows else table).sample(frac=1, random_state=style.seed)
    data = data if style.keeps_index else data.reset_index(drop=True)
    y, weights, offset = (code and data.eval(code) for code in (model.response, model.weights, model.offset))
    if offset is not None and not model.family:
        y = y - offset
    with warnings.catch_warnings(action="ignore"):
        if style.interface in ("formula", "arrays"):
            return fit_statsmodels(data, y, weights, offset, model, style, table)
        return fit_sklearn(data, y, weights, model, style, table)


def fit_statsmodels(data, y, weights, offset, model, style, table):
    if model.family:
        link = sm.families.links.Probit() if model.probit else None
        family = sm.families.Binomial(link) if model.family == "binomial" else sm.families.Poisson()
        options = {"family": family, "var_weights": weights, "offset": offset}
    else:
        options = {"weights": 1.0 if weights is None else weights}
    if style.interface == "formula":
        terms = [format_patsy_term(term, style, 2 * model.intercept) for term in reversed(model.terms)]
        formula = f"response ~ {int(model.intercept)} + {' + '.join(terms)}"
        return (smf.glm if model.family else smf.wls)(formula, data.assign(response=y), **options).fit()
    x = build_design(data, model, style, table)
    if style.rescales:
        x = (x - x.mean() * model.intercept) / x.std()
    x = sm.add_constant(x, prepend=False) if model.intercept else x
    return (sm.GLM if model.family else sm.WLS)(y, x if style.keeps_index else x.to_numpy(), **options).fit()


def fit_sklearn(data, y, weights, model, style, table):
    options = {"fit_intercept": model.intercept}
    if model.family == "binomial":
        estimator = LogisticRegression(C=0.1 if model.penalised else np.inf, solver="newton-cholesky", **options)
    elif model.family:
        estimator = PoissonRegressor(alpha=int(model.penalised), solver="newton-cholesky", **options)
    else:
        estimator = Ridge(20, **options) if model.penalised else LinearRegression(**options)
    scaler = StandardScaler(with_mean=model.intercept, with_std=True) if style.rescales else FunctionTransformer()
    if style.interface == "estimator":
        x = scaler.set_output(transform="pandas").fit_transform(build_design(data, model, style, table))
        return estimator.fit(x, y, sample_weight=weights), x
    inputs = ["x", "z", "u", "v", "k", "g", "h", "firm"]
    encoder = make_column_transformer(
        (FunctionTransformer(lambda rows: build_design(rows, model, style, table)), inputs)
    )
    pipeline = make_pipeline(encoder, scaler, estimator)
    return pipeline.fit(data[inputs], y, **{f"{pipeline.steps[-1][0]}__sample_weight": weights})


def compare_port(table, model, fit):
    """Return the engine result of comparing `fit` with R's fit of `model`."""
    formula = f"y ~ {' + '.join(model.terms)}"
    options = {"weights": model.weights, "offset": model.offset, "family": model.family}
    return harness.compare(table, formula, yours=fit, **options).engine_results[-1]


def run_trial(seed):
    """Return the row of a correct port, the codes of the errors injected into it, and the row of the incorrect port."""
    rng = np.random.default_rng(seed)
    table, model, style = draw_case(rng)
    mutations, incorrect_model = build_error_mutations(model, style, rng), model
    injected_codes = rng.choice(sorted(mutations), rng.integers(1, 3), replace=False).tolist()
    for name in injected_codes:
        incorrect_model = mutations[name](incorrect_model)
    correct_row = compare_port(table, model, fit_port(table, model, style))
    try:
        return correct_row, set(injected_codes), compare_port(table, model, fit_port(table, incorrect_model, style))
    except harness.R2CheckError as error:
        if style.interface != "estimator" or style.keeps_index or "index" not in error.hint:
            raise
        return (
            correct_row,
            set(injected_codes),
            None,
        )  # X has other columns, no labels and no response to align its rows by


def classify_outcome(injected_codes, row):
    """Return how the failures of `row` correspond to `injected_codes`."""
    if row is None:
        return "rejected"
    reported_codes = {name.value for name in row.failures}
    if not row.fails and injected_codes == {"penalty"} and "penalty" in row.differences:
        return "negligible penalty"  # beside an effect near zero; test_verdict_rule.py checks those bounds
    if not row.fails:
        return "false pass"
    if reported_codes - injected_codes - {"unexplained"}:
        return "incorrect code"
    if "unexplained" in reported_codes:
        return "unexplained"
    return "identified" if reported_codes == injected_codes else "partly identified"
