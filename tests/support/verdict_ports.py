"""Random correct and incorrect ports of a scenario, each with the numbers that its library reports."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import linear_model
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.metrics import r2_score
from sklearn.naive_bayes import GaussianNB

from support.verdict_scenarios import FACTOR_LEVELS, HAC_LAG, choose, draw_log_uniform

# These leave the estimates unchanged, so a port that has no other variation must pass.
RECODINGS = {"shuffled-rows", "scaled-column", "reference-level"}
DESIGN_VARIATIONS = ["scaled-column", "swapped-labels", "reversed-column", "dropped-row"]


@dataclass
class Port:
    """Row-wise values are indexed like the scenario's table. What the library does not report is None."""

    candidate: object  # passed to `compare` as `yours=`
    variations: list[str]
    coefficients: pd.Series | None = None
    design: pd.DataFrame | None = None
    fitted: pd.Series | None = None
    result: object = None  # a statsmodels result, which also has the response, weights and covariance
    requested: dict = field(default_factory=dict)  # keyed by the path of the value in R's row
    relative_precision: float = 0  # of printed numbers

    @property
    def is_exact(self):
        return set(self.variations[1:]) <= RECODINGS


def draw_inputs(rng, scenario, variations, extra_variations=()):
    """Return the table that the port fits. The variations that were applied are appended to `variations`."""
    table = scenario.table.copy()
    options = [*DESIGN_VARIATIONS, *extra_variations]
    if scenario.family is None:
        options += ["perturbed-response"]
    if scenario.has_weights:
        options += ["rescaled-weights", "rescaled-weights", "omitted-weights"]
    variation = choose(rng, options) if rng.random() < 0.45 else ""
    match variation:
        case "scaled-column":
            table["x"] *= 10
            if "total" in scenario.terms or scenario.request:
                return scenario.table.copy()
        case "swapped-labels":
            table[["x", "z"]] = table[["z", "x"]].to_numpy()
        case "reversed-column" if "arm" in scenario.terms:
            table["arm"] = np.where(table.arm == "treated", "control", "treated")
        case "reversed-column":
            table["x"] *= -1
        case "dropped-row":
            table = table.drop(index=rng.integers(len(table)))
        case "perturbed-response":
            table["y"] *= 1 - draw_log_uniform(rng, -5, -1) * rng.random(len(table))
        case "rescaled-weights":
            table["w"] *= choose(rng, [1 / table.w.mean(), 1 / table.w.sum(), 3])
        case "omitted-weights":
            table["w"] = 1.0
    if variation:
        variations.append(variation)
    if "newey" not in scenario.request.get("vcov", "") and rng.random() < 0.3:
        variations.append("shuffled-rows")
        table = table.sample(frac=1, random_state=rng)
    return table


def draw_covariance_options(rng, scenario, table, variations):
    """Return arguments of `fit`: those that reproduce the requested `vcov`, or those of another estimator."""
    is_linear = scenario.family is None
    estimators = {kind: {"cov_type": kind} for kind in ("HC0", "HC1", "HC3")} | {None: {}}
    for column in ("clinic", "ward"):
        estimators[f"cluster({column})"] = {"cov_type": "cluster", "cov_kwds": {"groups": table[column].to_numpy()}}
    for lag in (HAC_LAG, HAC_LAG + 1):
        estimators[f"newey-west({lag})"] = {"cov_type": "HAC", "cov_kwds": {"maxlags": lag}}
    kind = scenario.request.get("vcov")
    if rng.random() < (0.4 if kind else 0.15):
        kind = choose(rng, list(estimators))
        variations.append(f"covariance {kind}")
    if not kind:
        return {}
    use_t = scenario.has_dispersion
    if rng.random() < 0.3:
        use_t = not use_t
        variations.append(f"use_t={use_t}")
    if kind.startswith("cluster") or not is_linear:
        variations.append("small-sample correction")  # statsmodels and sandwich have different defaults
    return estimators[kind] | {"use_t": use_t}


def fit_statsmodels(rng, scenario, variations, *, uses_formula):
    extra_variations = ["reference-level"] if uses_formula and not scenario.request else []
    if scenario.family:
        extra_variations += ["early-stop"] * 3
        if scenario.has_weights:
            extra_variations += ["frequency-weights"] * 4
    table = draw_inputs(rng, scenario, variations, extra_variations)
    fit_options = draw_covariance_options(rng, scenario, table, variations)
    if scenario.family is None:
        table["y"] -= table.o
        model_class, options = (sm.WLS, {"weights": table.w}) if scenario.has_weights else (sm.OLS, {})
    elif (
        scenario.family.startswith("binomial")
        and not (scenario.has_weights or scenario.special_case)
        and rng.random() < 0.4
    ):
        model_class, options = sm.Probit if "probit" in scenario.family else sm.Logit, {"offset": table.o.to_numpy()}
        fit_options |= {"disp": 0}
        if "early-stop" in variations:
            fit_options |= {"method": "bfgs", "gtol": draw_log_uniform(rng, -5, -1), "maxiter": 200}
    else:
        weights_argument = "freq_weights" if "frequency-weights" in variations else "var_weights"
        model_class, options = (
            sm.GLM,
            {"family": scenario.glm_family, "offset": table.o.to_numpy(), weights_argument: table.w},
        )
        fit_options = {
            "use_t": scenario.has_dispersion,
            "scale": "X2" if scenario.has_dispersion else None,
        } | fit_options
        if "early-stop" in variations:
            fit_options |= {"maxiter": int(rng.integers(1, 5))}
    if uses_formula:
        formula = scenario.formula
        if "reference-level" in variations:
            formula = formula.replace("+ g", "+ C(g, Treatment('b'))")
        return model_class.from_formula(formula, table, **options).fit(**fit_options)
    return model_class(table.y, scenario.build_design(table), **options).fit(**fit_options)


def read_anova(result, anova_type):
    table = sm.stats.anova_lm(result, typ=anova_type).drop(index=["Intercept", "Residual"], errors="ignore")
    table = table.rename(columns={"F": "f", "PR(>F)": "p"}, index=lambda term: term.replace("C(g, Sum)", "g"))
    return table[["df", "sum_sq", "f", "p"]].stack().to_dict()


def draw_statsmodels_port(rng, scenario):
    uses_formula = "anova" in scenario.request or "test" in scenario.request or rng.random() < 0.5
    variations = ["statsmodels formula" if uses_formula else "statsmodels arrays"]
    result = fit_statsmodels(rng, scenario, variations, uses_formula=uses_formula)
    model, rows = result.model, result.model.data.row_labels
    offset = scenario.table.o[rows] if scenario.family is None else 0
    design = pd.DataFrame(model.exog, rows, model.exog_names)
    port = Port(result, variations, result.params, design, pd.Series(result.predict(), rows) + offset, result)
    if anova_type := scenario.request.get("anova"):
        port.requested = {("anova", *key): value for key, value in read_anova(result, anova_type).items()}
        if anova_type == 1 and (scenario.has_weights or set(scenario.terms) & set(FACTOR_LEVELS)):
            variations.append("type I table")  # patsy reorders the terms, and anova_lm ignores the weights
    if (test := scenario.request.get("test")) is not None:
        if scenario.family:
            columns = {"fit": result.predict(test, offset=test.o)}
        else:
            frame = result.get_prediction(test).summary_frame().add(test.o, axis=0)
            columns = {"fit": frame["mean"], "conf_low": frame.mean_ci_lower, "conf_high": frame.mean_ci_upper}
        port.requested = {("predictions", name): values.to_numpy() for name, values in columns.items()}
    return port


def draw_estimator(rng, scenario, variations):
    """The ranges of the penalty and the tolerance give differences on both sides of the rule's bounds."""
    penalty, tolerance = 0, 1e-12
    if rng.random() < 0.4:
        penalty = draw_log_uniform(rng, -4, 1)
        variations.append(f"penalty {penalty:.2g}")
    if rng.random() < (0.6 if scenario.family else 0.2):
        tolerance = draw_log_uniform(rng, -6, -1)
        variations.append(f"tolerance {tolerance:.2g}")
    options = {"fit_intercept": scenario.has_intercept, "tol": tolerance}
    if scenario.family is None:
        if tolerance > 1e-12:
            return linear_model.Ridge(penalty, solver="lsqr", **options)
        return linear_model.Ridge(penalty, **options) if penalty else linear_model.LinearRegression(**options)
    options |= {"solver": "lbfgs" if tolerance > 1e-12 else "newton-cholesky", "max_iter": 500}
    if scenario.family == "binomial":
        return linear_model.LogisticRegression(C=1 / penalty if penalty else np.inf, **options)
    return linear_model.PoissonRegressor(alpha=penalty / len(scenario.table), **options)


def draw_sklearn_port(rng, scenario):
    has_coefficients = rng.random() < 0.7
    variations = ["sklearn" if has_coefficients else "sklearn without coef_"]
    table = draw_inputs(rng, scenario, variations)
    estimator = draw_estimator(rng, scenario, variations)
    is_classifier = scenario.family == "binomial"
    features = scenario.build_design(table).drop(columns="(Intercept)", errors="ignore")
    response = table.y
    if not has_coefficients:
        if is_classifier and rng.random() < 0.3:
            estimator = GaussianNB()
            variations.append("GaussianNB")
        elif is_classifier:
            estimator = VotingClassifier([("only", estimator)], voting="soft")
        else:
            estimator = VotingRegressor([("only", estimator)])
    estimator.fit(features, response, sample_weight=table.w)
    if not has_coefficients:
        # Only predictions are compared, so a reversed or swapped column gives a wrong slope on the true table.
        features = scenario.build_design(scenario.table)[features.columns]
        if "scaled-column" in variations:
            variations.append("trained on other units")
    fitted = estimator.predict_proba(features)[:, 1] if is_classifier else estimator.predict(features)
    port = Port((estimator, features), variations, fitted=pd.Series(fitted, features.index))
    if has_coefficients:
        port.design = features.assign(Intercept=1.0)
        port.coefficients = pd.Series(np.append(estimator.coef_, estimator.intercept_), port.design.columns)
    return port


def draw_requested_statistics(rng, scenario, result, variations):
    """Return values for the scenario's request, keyed by their path in R's row, under a random convention."""
    table, request = scenario.table.assign(y=scenario.table.y - scenario.table.o), scenario.request

    def fit_linear_model(formula, rows):
        return smf.wls(formula, rows, weights=rows.w).fit()

    def predict(training_rows, rows):
        return fit_linear_model(scenario.formula, training_rows).predict(rows) + rows.o

    if "vcov" in request:
        statistics = {"std_errors": result.bse, "t_values": result.tvalues, "p_values": result.pvalues}
        return {(name, column): value for name, values in statistics.items() for column, value in values.items()}
    if not request:
        return {}
    if scenario.family:
        test = request["test"]
        return {
            ("predictions", "fit"): np.asarray(result.predict(scenario.build_design(test), offset=test.o.to_numpy()))
        }
    if "against" in request:
        f, p, _ = result.compare_f_test(fit_linear_model(request["against"], table))
        return {("nested", "f"): f, ("nested", "p"): p}
    variations.append(convention := choose(rng, ["pooled", "training-mean", "mean-over-folds", "correlation"]))
    if "anova" in request:
        variations[-1] = f"type {(anova_type := choose(rng, [1, 2, 3, request['anova']]))}"
        formula = scenario.formula
        if anova_type == 3 and rng.random() < 0.6:
            variations.append("sum contrasts")
            formula = formula.replace("g", "C(g, Sum)")
        anova = read_anova(fit_linear_model(formula, table), anova_type)
        return {("anova", *key): value for key, value in anova.items()}
    if "folds" in request:
        name, rows, weights = "cv_r2", scenario.table, table.w
        folds = [table.fold == fold for fold in range(4)]
        predictions = pd.concat([predict(table[~fold], table[fold]) for fold in folds]).sort_index()
        baseline = sum(fold * np.average(rows.y[~fold], weights=weights[~fold]) for fold in folds)
    else:
        name, rows, weights = "test_r2", request["test"], pd.Series(np.ones(len(request["test"])))
        folds = [weights > 0]
        predictions = predict(table, rows)
        baseline = np.average(scenario.table.y, weights=table.w)
    scores = {
        "pooled": r2_score(rows.y, predictions, sample_weight=weights),
        "training-mean": 1 - weights @ (rows.y - predictions) ** 2 / (weights @ (rows.y - baseline) ** 2),
        "mean-over-folds": np.mean([r2_score(rows.y[f], predictions[f], sample_weight=weights[f]) for f in folds]),
        "correlation": np.corrcoef(rows.y, predictions)[0, 1] ** 2,
    }
    return {(name,): scores[convention]}


def draw_summary_statistics(rng, scenario, result):
    """Return statistics that no call requests, under conventions that may differ from R's."""
    if scenario.family is None:
        distribution = choose(rng, [stats.t(result.df_resid), stats.norm()])
        p_values = 2 * (1 - distribution.cdf(result.tvalues.abs()))
        options = [
            {("r2",): 1 - result.ssr / result.uncentered_tss},
            {("r2",): result.rsquared, ("aic",): result.aic},
            {("r2",): np.corrcoef(result.model.endog, result.fittedvalues)[0, 1] ** 2},
            {("p_values", name): value for name, value in zip(result.params.index, p_values, strict=True)},
        ]
    else:
        cox_snell = 1 - np.exp(2 * (result.llnull - result.llf) / result.nobs)
        options = [{("r2",): 1 - result.llf / result.llnull}, {("r2",): cox_snell}]
    return choose(rng, options)


def draw_printed_port(rng, scenario):
    variations = ["printed"]
    if not scenario.terms:
        return Port({"r2": 0.0}, variations)
    result = fit_statsmodels(rng, scenario, variations, uses_formula=False)
    if "scaled-column" in variations:
        variations.append("printed in other units")
    requested = draw_requested_statistics(rng, scenario, result, variations)
    values = {("coefficients", name): value for name, value in result.params.items()} | requested
    if not scenario.request and rng.random() < 0.7:
        variations.append("summary statistics")
        values |= draw_summary_statistics(rng, scenario, result)
    digit_count = choose(rng, [4, 7, 17])
    candidate = {}
    for (*parents, name), value in values.items():
        group = candidate
        for parent in parents:
            group = group.setdefault(parent, {})
        group[name] = np.vectorize(lambda number: float(f"{number:.{digit_count}g}"))(value).tolist()
    return Port(candidate, variations, result.params, requested=requested, relative_precision=10.0 ** (1 - digit_count))


def draw_numpy_port(rng, scenario):
    """Return the unlabelled fitted values of `lstsq`, with the rank and R²."""
    variations, table = ["numpy"], scenario.table
    design, response = scenario.build_design(table), table.y - table.o
    coefficients = np.linalg.lstsq(design, response, rcond=1e-8)[0]
    if rng.random() < 0.2:
        variations.append("reversed slope")
        coefficients[design.columns.get_loc("x")] *= -1
    fitted = design @ coefficients + table.o
    candidate = {"fitted": fitted.tolist(), "rank": int(np.linalg.matrix_rank(design))}
    if scenario.has_offset and scenario.has_intercept:
        candidate["r2"] = np.var(fitted) / (np.var(fitted) + np.mean((table.y - fitted) ** 2))  # as in R before 4.3.0
    return Port(candidate, variations, fitted=fitted)


def draw_port(rng, scenario):
    if not scenario.terms or scenario.request.keys() & {"folds", "against"}:
        return draw_printed_port(rng, scenario)
    generators = [draw_statsmodels_port] * 3 + [draw_printed_port] * 2
    has_estimator = scenario.family in (None, "poisson") or (scenario.family == "binomial" and not scenario.has_weights)
    if has_estimator and not (scenario.has_offset or scenario.request):
        generators += [draw_sklearn_port] * 4
    if not (scenario.family or scenario.has_weights or scenario.request):
        generators += [draw_numpy_port] * (6 if scenario.special_case == "nearly-aliased" else 1)
    return choose(rng, generators)(rng, scenario)
