"""The sentence for each kind of finding. `subject` is what a sentence calls the candidate, such as "yours"."""

import math
from collections.abc import Callable, Mapping, Sequence
from textwrap import shorten
from typing import Any

from harness.common.text import join_with_conjunction
from harness.model.column_names import get_base_variable
from harness.model.comparison_result import Caveat
from harness.model.covariance_spec import CovarianceSpec
from harness.model.finding import Finding, ValueDifference
from harness.model.finding_codes import FindingCode
from harness.model.statistics import STATISTICS

USER_SUBJECT = "yours"
_Details = Mapping[str, Any]

_CAVEATS: dict[Caveat, str] = {
    "": "",
    "rounded": "Yours was compared to the digits that it has.",
    "few-digits": "That is consistent with the digits given, and no proof.",
    "pair-by-chance": "Two mistakes together can give it, but so could chance: give more digits, or the fit itself.",
    "alternatives": (
        "Those are alternatives: your figures are consistent with each. Give more digits, or the fit itself."
    ),
    "search-incomplete": "The table is too large to try all the usual mistakes.",
    "search-exhausted": "None of the usual mistakes, alone or in a pair, gives it.",
}
_TRANSFORMATIONS = {
    "log": "the logarithm of {}",
    "exp": "the exponential of {}",
    "sqrt": "the square root of {}",
    "square": "the square of {}",
    "reciprocal": "the reciprocal of {}",
    "log10": "the base-10 logarithm of {}",
    "log1p": "log(1 + {})",
    "rescaling": "a rescaling of {}",
}
_WEIGHT_POWERS = {
    None: "other numbers",
    0: "left out",
    0.5: "the square roots of R's",
    2: "the squares of R's",
    -1: "the reciprocals of R's",
    -0.5: "the reciprocals of the square roots of R's",
}
_SMALL_SAMPLE_FACTORS = {
    "none": "no factor",
    "groups": "the factor G/(G − 1)",
    "n": "the factor n/(n − k)",
    "both": "the factor G/(G − 1) × (n − 1)/(n − k)",
}
_SOLVERS = {"normal-equations": "the normal equations", "unscaled-svd": "an SVD of unscaled columns"}
_CLUSTER_DF = "t has one degree of freedom fewer than there are clusters"
_NORMAL_FOR_T = "the normal distribution stands in for t"
_T_FOR_NORMAL = "t stands in for the normal distribution"
# By field of Convention, and then by its value. A text in place of a dict is for every value.
_CONVENTIONS: dict[str, dict[Any, str] | str] = {
    "baseline": {
        "mean": "the baseline is the mean",
        "zero": "the baseline has no constant",
        "correlation": "the figure is a squared correlation",
        "plain-mean": "the baseline is the unweighted mean",
        "unweighted": "both sums of squares are unweighted",
    },
    "offset": {
        "kept": "the baseline does not have the offset",
        "less": "the baseline has the offset",
        "in-fitted": "the offset stays in the fitted values",
    },
    "mean_df": {
        "formula": "the mean takes a degree of freedom only if the formula has an intercept",
        "contrary": "the total degrees of freedom have n and n − 1 swapped",
    },
    "counted": {
        "all": "rows of zero weight are counted",
        "all, in the rank": "rows of zero weight are counted, in the rank too",
        "weights": "n is the sum of the weights",
    },
    "sigma_counted": "σ is not counted as a parameter",
    "tail": {
        "normal": _NORMAL_FOR_T,
        "t": _T_FOR_NORMAL,
        "1 - t": "the tail is taken as 1 − cdf",
        "1 - normal": "the tail is 1 − the normal cdf",
        "clusters": _CLUSTER_DF,
        "1 - clusters": _CLUSTER_DF,
    },
    "joint_df": "F has the residual degrees of freedom",
    "held_out": {
        "correlation": "the figure is a squared correlation",
        "training-mean": "the baseline is the mean of the rows fitted",
        "mean-over-folds": "it is the mean of each fold's own R²",
    },
    "term_order": "terms are added in patsy's order, with factors first",
    "anova_type": {number: f"the table is of type {'I' * number}" for number in (1, 2, 3)},
    "anova_contrasts": "the contrasts are {}",
    "likelihood_dispersion": "the likelihood is taken at Pearson's dispersion",
    "likelihood_weights": "a weight scales one row's precision, or its one trial",
    "pseudo_r2": {"mcfadden": "the figure is 1 − logLik/null logLik", "cox-snell": "the figure is Cox and Snell's"},
    "information": "the information is the observed one",
    "divisor": "σ² is taken over n",
    "trials_in_dispersion": "Pearson's χ² leaves out the numbers of trials",
    "sides": "only one tail is counted",
    "residual_df": "the residual degrees of freedom are {}",
    "term_df": "aliased columns count as degrees of freedom",
    "anova_weighted": "the sums of squares leave out the weights",
}


def describe_finding(finding: Finding, subject: str = USER_SUBJECT) -> str:
    """Return `finding` as a clause about `subject`, with the statistics that it changes and its worst value."""
    message = _MESSAGES[finding.kind]
    details = {**finding.details, "subject": subject, "your": "your" if subject == USER_SUBJECT else "its"}
    clause = message.format(**details) if isinstance(message, str) else message(details)
    if finding.difference:
        difference = describe_difference(finding.difference)
        clause = f"{clause} ({difference})" if clause else difference
    if finding.statistics and finding.code not in (FindingCode.UNEXPLAINED, FindingCode.NOT_CHECKED):
        return f"in {join_with_conjunction([STATISTICS[name].label for name in finding.statistics])}, {clause}"
    return clause


def describe_difference(difference: ValueDifference) -> str:
    """Return a clause that gives both values of `difference`."""
    name, actual, expected = STATISTICS[difference.statistic].label, difference.actual, difference.expected
    if difference.label:
        name += f" of {difference.label}"
    source = "a refit of its own design gives" if difference.is_refit else "R's is"
    clause = f"{name} is {actual:.10g} where {source} {expected:.10g}"
    if math.isfinite(actual - expected):
        clause += f" (off by {actual - expected:+.2g})"
    if difference.other_count > 0:
        clause += f", and {difference.other_count:,} more differ"
    return clause


def explain_findings(findings: Sequence[Finding], caveat: Caveat = "", subject: str = USER_SUBJECT) -> str:
    """Return `findings` as one sentence, those that fail first, followed by `caveat` and the suggested fixes."""
    ordered = sorted(findings, key=lambda finding: not finding.fails)
    clauses = dict.fromkeys(describe_finding(finding, subject) for finding in ordered)
    sentences = [format_sentence("; ".join(clauses)), _CAVEATS[caveat]]
    if fixes := dict.fromkeys(f"`{finding.suggested_fix}`" for finding in ordered if finding.suggested_fix):
        sentences.append(f"To mend it: {join_with_conjunction(list(fixes))}")
    return " ".join(filter(None, sentences))


def format_sentence(clause: str) -> str:
    """Return `clause` with a full stop, and a capital unless it starts with a statistic's label or a user's name."""
    if not clause:
        return ""
    if clause.startswith(("your", "the ", "in ", "no", "coefficient", "fitted ", "adjusted ")):
        return f"{clause[0].upper()}{clause[1:]}."
    return f"{clause}."


def _count_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _describe_rows(details: _Details) -> str:
    clauses = []
    if count := details["missing_count"]:
        clause, numbers = f"lacks {_count_rows(count)}", [str(row + 1) for row in details["missing_rows"]]
        if columns := details["incomplete_columns"]:
            names = join_with_conjunction(columns, "or")
            clause += f", exactly those where {names} is missing, which the model does not use"
        elif numbers and count > 1000:
            clause += f", the first is data row {numbers[0]}"
        elif numbers:
            clause += f", data {'row' if count == 1 else 'rows'} {join_with_conjunction(numbers, 'and', 6)}"
        clauses.append(clause)
    if count := details["extra_count"]:
        clause = f"has {_count_rows(count)} that R does not fit"
        clauses.append(f"{clause} (R takes the subset {details['subset']})" if details["subset"] else clause)
    return f"{details['subject']} {', and '.join(clauses)}"


def _describe_response(details: _Details) -> str:
    expected = f"R's, {details['expression']}" if details["expression"] else "R's"
    if details["transformation"]:
        return f"{details['your']} response is {_TRANSFORMATIONS[details['transformation']].format(expected)}"
    return f"{details['your']} response is not {expected}: they differ by up to {details['max_difference']:.2g}"


def _describe_missing_weights(details: _Details) -> str:
    expression = f" by {details['expression']}" if details["expression"] else ""
    return f"R weights the rows{expression}, and {details['subject']} does not"


def _describe_weight_power(details: _Details) -> str:
    power = details["power"]
    relation = _WEIGHT_POWERS.get(power) or f"R's to the power {power:g}"
    return f"{details['your']} weights are {relation}"


def _describe_terms(details: _Details) -> str:
    clauses, extra_columns = [], details["extra_columns"]
    if details["missing_terms"]:
        clauses.append(f"lacks {join_with_conjunction(details['missing_terms'])}")
    if extra_columns:
        names = ["an intercept" if name in details["constant_columns"] else name for name in extra_columns]
        clauses.append(f"has {join_with_conjunction(names)}, which R's does not")
    clause = f"{details['subject']} {', and '.join(clauses)}"
    if any("^" in name for name in extra_columns):
        clause += " (in Python ^ is exclusive or, and ** is the power)"
    return clause


def _describe_factor_as_number(details: _Details) -> str:
    variable = get_base_variable(details["term"]) or details["term"]
    return f"R fits {variable} as {details['level_count']} groups, and {details['subject']} as one slope"


def _describe_coding(details: _Details) -> str:
    terms = join_with_conjunction(details["terms"]) or "the model"
    return f"{details['subject']} codes {terms} with other columns than R's"


def _describe_family(details: _Details) -> str:
    expected, actual = (
        f"a glm of the family {details[side]}" if details[side] else "a linear model" for side in ("expected", "actual")
    )
    return f"R fits {expected}, and {details['subject']} is {actual}"


def _describe_convention(details: _Details) -> str:
    texts = _CONVENTIONS[details["switch"]]
    return texts.format(str(details["value"]).replace("-", "−")) if isinstance(texts, str) else texts[details["value"]]


def _describe_covariance(covariance: CovarianceSpec) -> str:
    if covariance.by is None:
        return covariance.kind
    factor = _SMALL_SAMPLE_FACTORS[covariance.factor]
    if covariance.kind == "cluster":
        return f"clustered by {covariance.by.label}, with {factor}"
    name = f"Newey-West {covariance.by.label}".strip()
    return f"{name} at lag {covariance.lag}, with {factor}{', prewhitened' if covariance.prewhitened else ''}"


def _describe_covariances(details: _Details) -> str:
    actual, expected = _describe_covariance(details["actual"]), _describe_covariance(details["expected"])
    return f"the covariance is {actual}, and R's is {expected}"


def _describe_aliased_columns(details: _Details) -> str:
    if not (names := details["columns"]):
        return "its columns are redundant and R's are not, and the fit is the same"
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return f"R gives NA for {names[0]}{more}, and the fit is the same"


def _describe_penalty(details: _Details) -> str:
    parts = [f"a {kind} penalty of {details[kind]:.4g}" for kind in ("ridge", "lasso") if details[kind]]
    return f"the fit has {' and '.join(parts)}"


def _describe_early_stop(details: _Details) -> str:
    clause = {
        "tolerance": "the solver stopped at its tolerance of {tolerance:g}",
        "reported": "the solver says that it did not converge",
        "gradient": "the solver stopped before the maximum",
    }[details["evidence"]].format(**details)
    if "column" in details:
        size = f"{details['distance']:.2g} standard errors from the maximum"
        clause += f", with the coefficient of {details['column']} {size}"
    return clause


def _describe_lost_digits(details: _Details) -> str:
    size = f"{details['relative_error']:.1e} of the response's spread"
    return f"the fitted values are off by {size}, as they are by {_SOLVERS[details['solver']]}"


def _describe_separation(details: _Details) -> str:
    return f"no finite value is right for the coefficient of {join_with_conjunction(details['columns'])}"


def _describe_inconsistency(details: _Details) -> str:
    clause = f"R's {STATISTICS[details['statistic']].label} is not that of the problem as r2check has it"
    return f"{clause}: {details['reported']:.10g} for {details['refit']:.10g}" if "refit" in details else clause


def _describe_reported_value(details: _Details) -> str:
    label = _shorten_label(details["label"]) or "the value"
    clause = f"{label} is {details['actual']} where R's is {details['expected']}"
    if details["other_count"]:
        clause += f", and {details['other_count']:,} more differ"
    return f"{describe_finding(details['cause'], details['subject'])} ({clause})" if "cause" in details else clause


def _describe_missing_value(details: _Details) -> str:
    label = f" ({_shorten_label(details['label'])})" if details["label"] else ""
    others = f", nor {details['other_count']:,} more of its numbers" if details["other_count"] else ""
    return f"the port does not give R's {details['expected']}{label}{others}"


def _shorten_label(label: str) -> str:
    return shorten(label, 60, placeholder="…")


def _describe_clusters(details: _Details) -> str:
    actual, expected = (" and ".join(map(str, details[side])) for side in ("actual", "expected"))
    return f"{details['your']} {actual} clusters are not R's {expected}"


_OMISSIONS = {
    "limit": "R's output is past the size limit",
    "unreadable": "the file that R wrote could not be read",
    "undiagnosed": "too many numbers differ to find the cause of each",
    "port": "R's numbers may be in output of the port's that is past the size limit or could not be read",
}
_MESSAGES: dict[str, str | Callable[[_Details], str]] = {
    "value": "",  # the finding's `difference` says it all
    # Rows
    "rows": _describe_rows,
    "row-count": "{subject} has {actual:,} rows, and R's has {expected:,}",
    "random-draws": (
        "R fits this model on random rows, and {subject} fits other random rows of the same table; "
        "for an exact comparison, write R's row indices to a file and read them in the port"
    ),
    "draw-count": "{subject} fits {actual:,} random draws, and R fits {expected:,}",
    "draws-nested": "R draws {expected:,} random rows, and {your} {actual:,} rows contain them or are among them",
    "draws-identical": "{subject} fits the same rows in every run, and R draws new rows",
    "draw-replacement": "{actual:.0%} of {your} rows are duplicates, against {expected:.0%} of R's random rows",
    "draw-response-values": "some rows that both draws have differ in the response",
    "draw-column-values": "some rows that both draws have differ in a predictor",
    "no-row-aligned": "none of {your} rows could be matched with one of R's",
    "some-rows-unaligned": "{your} rows could not all be matched with R's",
    "rank-unaligned": (
        "{subject} has {actual} independent columns, and R's has {expected}, "
        "but too few rows could be matched to say why"
    ),
    # Response, offset and weights
    "response": _describe_response,
    "response-values": "{your} response has other values than R's",
    "response-unaligned": "{your} response has other values than R's, and no row matches",
    "response-reversed": "{your} successes are R's failures, so every sign is reversed",
    "offset-missing": "{subject} leaves out R's offset",
    "offset-extra": "{subject} has an offset",
    "offset-values": "{your} offset is not R's",
    "offset-not-added": "the fitted values leave out the offset",
    "weights-missing": _describe_missing_weights,
    "weights-extra": "{subject} weights the rows, and R does not",
    "weights-power": _describe_weight_power,
    "weights-rescaled": "{your} weights are R's times {factor:.6g}",
    "weights-rescaled-without-dispersion": (
        "{your} weights are R's times {factor:.6g}, which changes every standard error of a {family} model"
    ),
    "rate-form": "one side fits weighted rates, and the other counts",
    # Columns
    "no-intercept": "{subject} has no intercept",
    "factor-as-number": _describe_factor_as_number,
    "number-as-factor": "R fits {term} as one slope, and {subject} as {level_count} groups",
    "terms": _describe_terms,
    "exclusive-or": (
        "{your} {column} is an exclusive or, which on these few values spans what R's power does only by chance"
    ),
    "coding": _describe_coding,
    "instruments": "{your} instruments are not R's",
    "aliased-columns": _describe_aliased_columns,
    # Labels
    "label-reversed": "{your} column {column} is R's {other} reversed",
    "label-on-other-column": "{your} column {column} has the values of R's {other}",
    "label-level-order": "{your} column {column} has the levels in another order than R's {other}",
    "label-on-other-level": "{your} column {column} marks the level {level} of R's {other}",
    "coefficients-permuted": (
        "the coefficient given for {column} is R's for {other} (coefficients without names are read in R's order)"
    ),
    # Estimator
    "setting": lambda details: (
        "{your} contrasts are {actual}, and R's are {expected}"
        if details["setting"] == "contrasts"
        else "{your} {setting} is {actual}, and R's is {expected}"
    ).format(**details),
    "family": _describe_family,
    "link": "the link is {actual}, and R's is {expected}",
    "least-squares": "the fit is by least squares",
    "penalty": _describe_penalty,
    "convention": _describe_convention,
    "covariance": _describe_covariances,
    # Solver
    "rounding": "the difference is no more than between two sound solvers",
    "underflow": "0 stands for a tiny number",
    "separation": _describe_separation,
    "early-stop": _describe_early_stop,
    "diverged": "the solver diverged",
    "rank": "the rank is given as {actual:.0f}, and R's is {expected}",
    "fewer-columns": "the fit is that of {actual} of the {column_count} columns, where R keeps {expected}",
    "truncated-svd": (
        "the fit is that of an SVD which keeps {actual} of the {column_count} directions, where R keeps {expected}"
    ),
    "coding-rank": "{your} coding keeps {actual} directions, and R {expected}",
    "cancellation": "coefficients as large as {largest:.1e} cancel but for rounding",
    "unstable-fit": _describe_lost_digits,
    "unstable-statistic": lambda details: f"the error is that of {_SOLVERS[details['solver']]}",
    "float32-data": "{your} data are float32",
    "float32-error": "the error is that of float32",
    "float32-solver": "the fit was solved in float32",
    "float32-rounded": "the fit is that of the data rounded to float32",
    # R's own fit
    "r-not-converged": "R's glm says that it did not converge",
    "r-stalled": "R's glm stopped at a deviance of {deviance:.7g}, where {minimum:.7g} can be reached",
    "r-diverged": "R's glm ran so far off that it dropped a real column",
    "r-inconsistent": _describe_inconsistency,
    # Results and outputs
    "reported-value": _describe_reported_value,
    "value-missing": _describe_missing_value,
    "value-label": "{subject} gives {value} for “{actual}”, and R for “{expected}”",
    "value-order": "{subject} has {value} at another position than R, and no label identifies it",
    "value-inserted": "{subject} has a further value, {value}, near R's {neighbour}",
    "table-rows": "the {actual:,} rows of {your} {file} are not R's {expected:,}",
    "output-omitted": lambda details: _OMISSIONS[details["omission"]],
    "clusters": _describe_clusters,
    "cluster-df": _CLUSTER_DF,
    "samples-exchanged": "the two samples are exchanged",
    "arguments-exchanged": "the two arguments of {function} are exchanged",
    "random-value": "the value depends on R's random numbers, which the port does not have",
    # What could not be compared or explained
    "value-count": "{statistic} has {actual:,} values, and R's has {expected:,}",
    "inconsistent-fitted": "the coefficients do not give the fitted values",
    "other-fit": "{your} columns seem to be R's, and yet they give another fit",
    "refit-failed": "{error}",
    "result-missing": (
        "the call requests {option}, for which {subject} gives no result "
        "(pass its results in a dict, or leave out {option})"
    ),
    "estimates-not-comparable": "{subject} has no coefficients for R's own rows and columns",
}
