"""Builds the line of Python that fixes a proved specification error, or "" if no single line is certain to."""

import keyword
import re
from collections.abc import Mapping

from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.record import FitMetadata
from harness.solver.family import Family
from harness.solver.regression_data import RegressionData

_FUNCTIONS = ("log", "log10", "log1p", "exp", "sqrt", "abs")
_FAMILIES = {
    name: name.title().replace(".", "") for name in ("gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian")
}
_LINKS = {"inverse": "InversePower", "1/mu^2": "InverseSquared", "cauchit": "Cauchy", "cloglog": "CLogLog"}
_SIMPLE_EXPRESSION = re.compile(r"[A-Za-z0-9_.+\-*/^() ]+")
_IDENTIFIER = re.compile(r"(?<![\w.])([A-Za-z_.][\w.]*)(\(?)")


def suggest_design_fix(
    finding: Finding, reference: RegressionData, r_expressions: Mapping[str, str], metadata: FitMetadata
) -> str:
    """Return Python that removes `finding`, a difference of a sample from `reference`; "" if no one line is sure to."""
    details, family = finding.details, reference.family
    match finding.kind:
        case "no-intercept":
            return _suggest_intercept_fix(metadata)
        case "factor-as-number":
            return _suggest_factor_conversion(details["term"], metadata)
        case "number-as-factor":
            return _suggest_numeric_conversion(details["term"], details["columns"], metadata)
        case "terms" if metadata.interface == "formula" or not details["lacks_factor"]:
            return _suggest_terms_fix(details["missing_terms"], details["extra_columns"], metadata)
        case "exclusive-or":
            return 'formula = formula.replace("^", "**")'
        case "rows" if details["incomplete_columns"] and not details["extra_count"]:
            return _suggest_dropna_fix(details["incomplete_columns"])
        case "response-reversed" if metadata.interface != "formula" and reference.trials is None:
            return "y = 1 - y"
        case "response" if details["expression"] and reference.offset is None and family.distribution != "binomial":
            return _suggest_response_fix(details["expression"], metadata)
        case "offset-missing" if family.is_linear and {"response", "offset"} <= r_expressions.keys():
            return _suggest_response_fix(f"{r_expressions['response']} - ({r_expressions['offset']})", metadata)
        case "offset-missing" if not family.is_linear:
            return _suggest_refit(reference, r_expressions, metadata)
        case "family":
            return _suggest_refit(reference, r_expressions, metadata)
    if finding.code is FindingCode.DIFFERENT_WEIGHTS:
        if family.is_glm and metadata.interface != "sklearn":
            return _suggest_refit(reference, r_expressions, metadata)
        if reference.trials is None and ("weights" in r_expressions or reference.weights is None):
            return _suggest_weights_fix(r_expressions.get("weights"), metadata)
    return ""


def _translate_to_pandas(expression: str) -> str | None:
    """Return the R arithmetic `expression` as Python on the columns of `data`, or None if it is unsupported."""
    if not _SIMPLE_EXPRESSION.fullmatch(expression):
        return None
    unknown_functions = [
        name
        for name, parenthesis in _IDENTIFIER.findall(expression)
        if parenthesis and name not in (*_FUNCTIONS, "I", "offset")
    ]
    if unknown_functions or re.search(r"(?<![\w.])(pi|T|F|TRUE|FALSE|\.\d|\d+L)", expression):
        return None

    def translate_identifier(match: re.Match[str]) -> str:
        if not match[2]:
            return f"data[{match[1]!r}]"
        return f"np.{match[1]}(" if match[1] in _FUNCTIONS else "("

    return _IDENTIFIER.sub(translate_identifier, expression).replace("^", "**")


def _translate_to_patsy(term: str) -> str | None:
    """Return the R `term` in patsy syntax, or None unless it has only variables, factors and simple arithmetic."""
    names = _IDENTIFIER.findall(term)
    has_valid_names = all(
        name.isidentifier() and not keyword.iskeyword(name) for name, parenthesis in names if not parenthesis
    )
    has_known_functions = all(name in (*_FUNCTIONS, "I", "factor") for name, parenthesis in names if parenthesis)
    if not (has_valid_names and has_known_functions and _SIMPLE_EXPRESSION.fullmatch(term.replace(":", ""))):
        return None
    patsy_calls = {"I": "I(", "factor": "C("}
    return _IDENTIFIER.sub(lambda m: patsy_calls.get(m[1], f"np.{m[1]}(") if m[2] else m[1], term).replace("^", "**")


def _parse_column_name(variable: str) -> str | None:
    """Return the column name in a `variable` of the form x, factor(x) or as.factor(x); otherwise None."""
    match = re.fullmatch(r"(?:(?:as\.)?factor\()?([A-Za-z.][\w.]*)\)?", variable)
    return match[1] if match else None


def _suggest_intercept_fix(metadata: FitMetadata) -> str:
    return {
        "formula": 'formula += " + 1"',
        "arrays": "X = sm.add_constant(X)",
        "sklearn": "model.set_params(fit_intercept=True)",
    }[metadata.interface]


def _suggest_factor_conversion(variable: str, metadata: FitMetadata) -> str:
    if not (name := _parse_column_name(variable)):
        return ""
    if metadata.interface == "formula":
        return f"data[{name!r}] = data[{name!r}].astype('category')"
    return f"X = pd.get_dummies(X, columns=[{name!r}], drop_first=True, dtype=float)"


def _suggest_terms_fix(missing_terms: list[str], extra_columns: list[str], metadata: FitMetadata) -> str:
    """Return Python that adds `missing_terms` (R's labels) and removes `extra_columns` (the candidate's names)."""
    if metadata.interface == "formula":
        added = [_translate_to_patsy(term) for term in missing_terms]
        # patsy names a term's columns by the term, with each level in square brackets.
        removed = dict.fromkeys(re.sub(r"\[[^]]*\]", "", name) for name in extra_columns)
        change = "".join(f" - {term}" for term in removed) + "".join(f" + {term}" for term in added)
        return f"formula += {change.replace(' - Intercept', ' - 1')!r}" if all(added) else ""
    columns = {term: _translate_to_pandas(term.replace(":", " * ")) for term in missing_terms}
    if not all(columns.values()):
        return ""
    statements = [f"X = X.drop(columns={extra_columns!r})"] if extra_columns else []
    return "; ".join([*statements, *(f"X[{term!r}] = {code}" for term, code in columns.items())])


def _suggest_numeric_conversion(variable: str, extra_columns: list[str], metadata: FitMetadata) -> str:
    if metadata.interface == "formula" and not any(name.startswith("C(") for name in extra_columns):
        return (
            f"data[{variable!r}] = pd.to_numeric(data[{variable!r}])"
            if _parse_column_name(variable) == variable
            else ""
        )
    return _suggest_terms_fix([variable], extra_columns, metadata)


def _suggest_response_fix(expression: str, metadata: FitMetadata) -> str:
    if metadata.interface == "formula":
        left_side = _translate_to_patsy(
            expression if re.fullmatch(r"[\w.]+(\([^()]*\))?", expression) else f"I({expression})"
        )
        return f"formula = {left_side + ' ~'!r} + formula.partition('~')[2]" if left_side else ""
    return f"y = {code}" if (code := _translate_to_pandas(expression)) else ""


def _suggest_weights_fix(expression: str | None, metadata: FitMetadata) -> str:
    """Return Python that refits with the R `expression` as weights, or without weights if it is None."""
    unweighted = "None" if metadata.interface == "sklearn" else "1.0"
    code = _translate_to_pandas(expression) if expression else unweighted
    if code is None:
        return ""
    return {
        "formula": f"fit = smf.wls(formula, data, weights={code}).fit()",
        "arrays": f"fit = sm.WLS(y, X, weights={code}).fit()",
        "sklearn": f"model.fit(X, y, sample_weight={code})",
    }[metadata.interface]


def suggest_penalty_fix(family: Family, metadata: FitMetadata) -> str:
    """Return Python that removes the penalty from a model of `family`, for the interface in `metadata`."""
    if metadata.interface != "sklearn":
        return "fit = model.fit()" if metadata.interface == "formula" else ""
    if family.is_linear:
        return "model = LinearRegression(fit_intercept=model.fit_intercept)"
    if family.distribution == "binomial":  # liblinear requires a penalty
        return "model.set_params(C=np.inf, l1_ratio=0, solver='lbfgs')"
    return "model.set_params(alpha=0)"


def _suggest_refit(reference: RegressionData, r_expressions: Mapping[str, str], metadata: FitMetadata) -> str:
    """Return the complete statsmodels call with the family, weights and offset of `reference`.

    `r_expressions` maps "weights" and "offset" to their R source.
    """
    arguments = ["formula, data" if metadata.interface == "formula" else "y, X"]
    if metadata.interface == "sklearn" and reference.intercept:  # a scikit-learn X has no constant column
        arguments = ["y, sm.add_constant(X)"]
    family = reference.family
    if not family.is_glm:
        call = "smf.ols" if metadata.interface == "formula" else "sm.OLS"
        return f"fit = {call}({arguments[0]}).fit()" if reference.weights is None and reference.offset is None else ""
    if reference.trials is not None:
        return ""
    link = _LINKS.get(family.link, family.link.capitalize())
    arguments.append(f"family=sm.families.{_FAMILIES[family.distribution]}(sm.families.links.{link}())")
    for role, keyword_name, values in (
        ("weights", "var_weights", reference.weights),
        ("offset", "offset", reference.offset),
    ):
        if values is not None:
            if not (expression := _translate_to_pandas(r_expressions.get(role, ""))):
                return ""
            arguments.append(f"{keyword_name}={expression}")
    call = "smf.glm" if metadata.interface == "formula" else "sm.GLM"
    scale = "" if family.name == family.distribution else "scale='X2'"
    return f"fit = {call}({', '.join(arguments)}).fit({scale})"


def _suggest_dropna_fix(incomplete_columns: list[str]) -> str:
    """Return Python that drops rows with missing values, ignoring those in `incomplete_columns`."""
    return f"data = data.dropna(subset=data.columns.difference({incomplete_columns!r}))"
