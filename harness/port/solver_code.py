"""Generate the part of a script that calls statsmodels: the end of `fit`, the predictions and the two R²."""

from collections.abc import Iterator

from harness.adapters.statsmodels import STATSMODELS_FAMILIES, STATSMODELS_LINKS
from harness.cases.options import parse_vcov
from harness.data.vectors import Factor
from harness.port.design import DesignCode
from harness.port.source import format_comment, format_guard


def format_r2_output(reported_r2_code: str, prediction_r2_code: str) -> list[str]:
    """Return the last two statements of a script, which print the values of these two expressions."""
    return [
        f'print(f"R-squared as R reports it:    {{{reported_r2_code}:.12g}}")',
        f'print(f"R-squared of the predictions: {{{prediction_r2_code}:.12g}}")',
    ]


def _format_offset(design: DesignCode) -> str:
    """Return an expression for the sum of the offsets of `design`, or an empty string if it has none."""
    return " + ".join(f"frame[{key!r}]" for key in design.offset_keys)


class LeastSquaresCode:
    """The code that fits a linear model. `cluster_key` is the frame column of the clusters, or empty."""

    def __init__(self, design: DesignCode, cluster_key: str) -> None:
        self.design = design
        self.cluster_key = cluster_key
        self.weights_code = f"frame[{design.weights_key!r}]" if design.weights_key else ""
        self.vcov, _, self.lag = parse_vcov(design.model.case.vcov) if design.model.case.vcov else ("", "", 0)

    def generate_row_checks(self) -> Iterator[str]:
        """Yield the statements that validate the complete rows, and drop those that R does not fit."""
        if self.weights_code and self.vcov:
            yield from format_guard(f"({self.weights_code} <= 0).any()", "robust errors need weights above zero")
        elif self.weights_code:
            yield f"frame = drop_zero_weights(frame, {self.design.weights_key!r})"
        if self.cluster_key:
            groups = f"frame[{self.cluster_key!r}]"
            yield from format_guard(
                f"{groups}.min() < 0 or {groups}.nunique() < 2", "a cluster is missing, or there is only one"
            )

    def generate_fit(self, matrix_code: str) -> Iterator[str]:
        """Yield the statements that assign `result`. `matrix_code` is an expression for the model matrix."""
        design = self.design
        yield f"X = drop_aliased({', '.join(filter(None, [matrix_code, self.weights_code]))})"
        if design.offset_keys:
            yield from format_comment(
                "statsmodels has no offset for a linear model, so it is subtracted from the response."
            )
        if not design.terms.intercept:
            yield from format_comment("Without an intercept R takes R² about zero, as hasconst=False does.")
        y = " - ".join(f"frame[{key!r}]" for key in [*design.response_keys, *design.offset_keys])
        arguments = ", ".join(filter(None, [y, "X", self.weights_code, f"hasconst={design.terms.intercept}"]))
        yield f"model = sm.{'WLS' if self.weights_code else 'OLS'}({arguments})"
        if not self.vcov:
            yield "result = fit_by_qr(model)"
        elif self.cluster_key:
            yield from format_comment("sandwich's vcovCL(), with t on the residual degrees of freedom.")
            yield f"options = {{'groups': frame[{self.cluster_key!r}], 'df_correction': False}}"
            yield "result = fit_by_qr(model, cov_type='cluster', cov_kwds=options)"
        elif self.vcov == "newey-west":
            yield from format_comment("sandwich's NeweyWest(prewhite = FALSE). The rows are in order of time.")
            yield f"result = fit_by_qr(model, cov_type='HAC', cov_kwds={{'maxlags': {self.lag}}})"
        else:
            yield f"result = fit_by_qr(model, cov_type={self.vcov!r})"
        if self.vcov:
            yield "check_robust_errors(result)"

    def format_prediction(self) -> str:
        """Return an expression for the predictions at the model matrix `X`."""
        return " + ".join(filter(None, ["result.predict(X)", _format_offset(self.design)]))

    def generate_r2_output(self) -> Iterator[str]:
        """Yield the statements that print R's R² and the R² of the predictions."""
        design = self.design
        if design.offset_keys:
            yield f"y, weights = result.frame[{design.response_keys[0]!r}], result.model.weights"
            yield "total = weights @ (y - np.average(y, weights=weights)) ** 2"
        total = "total" if design.offset_keys else "result.centered_tss"
        yield from format_r2_output("result.rsquared", f"1 - result.ssr / {total}")


class GlmCode(LeastSquaresCode):
    """The code that fits a generalized linear model."""

    def generate_row_checks(self) -> Iterator[str]:
        """Yield the statements that validate the complete rows, and drop those that R does not fit."""
        design = self.design
        family = self.design.plan.frame.family
        yield from super().generate_row_checks()
        y = f"frame[{design.response_keys[0]!r}]"
        if len(design.response_keys) == 2:
            yield f"counts = frame[{design.response_keys!r}]"
            yield from format_guard("(counts < 0).any(axis=None)", "a count of successes or failures is negative")
            if self.vcov:
                yield from format_guard("not counts.any(axis=1).all()", "robust errors need a trial in every row")
            else:
                yield "frame = frame[counts.any(axis=1)]  # R drops a row with no trials"
        elif isinstance(design.plan.frame.variables[0], Factor):
            return
        elif family.distribution == "binomial":
            yield from format_guard(f"not {y}.between(0, 1).all()", "the response must be between 0 and 1")
        elif family.distribution == "poisson":
            yield from format_guard(f"({y} < 0).any()", "the response must not be negative")
        elif family.distribution != "gaussian" or family.link == "log":
            yield from format_guard(f"({y} <= 0).any()", "the response must be above zero")

    def generate_fit(self, matrix_code: str) -> Iterator[str]:
        """Yield the statements that assign `result`. `matrix_code` is an expression for the model matrix."""
        design = self.design
        family = self.design.plan.frame.family
        weights = self.weights_code
        yield f"X = drop_aliased({', '.join(filter(None, [matrix_code, weights]))}, tolerance=1e-11)"
        y = f"frame[{design.response_keys if len(design.response_keys) == 2 else design.response_keys[0]!r}]"
        if isinstance(design.plan.frame.variables[0], Factor):
            yield f"y = ({y}.cat.codes > 0).astype(float)  # the first level is failure"
            y = "y"
        if family.distribution == "binomial" and weights and len(design.response_keys) == 1:
            yield f"y = np.column_stack([{y} * {weights}, (1 - {y}) * {weights}])  # the weights are trials"
            y = "y"
            weights = ""
        link = f"sm.families.links.{STATSMODELS_LINKS[family.link]}()"
        yield f"family = sm.families.{STATSMODELS_FAMILIES[family.distribution]}({link}, check_link=False)"
        options = {"offset": _format_offset(design), "var_weights": weights}
        keywords = "".join(f", {name}={code}" for name, code in options.items() if code)
        yield f"model = sm.GLM({y}, X, family{keywords})"
        arguments = ["model"]
        if not family.has_dispersion:
            arguments.append("dispersion=1")
        if self.cluster_key:
            arguments.append(f"robust=partial(vcov_cl, groups=frame[{self.cluster_key!r}])")
        elif self.vcov == "newey-west":
            arguments.append(f"robust=partial(newey_west, lag={self.lag})")
        elif self.vcov:
            arguments.append(f"robust=partial(vcov_hc, kind={self.vcov!r})")
        yield f"result = fit_by_irls({', '.join(arguments)})"

    def format_prediction(self) -> str:
        """Return an expression for the predictions at the model matrix `X`."""
        return f"result.predict(X, offset={offset})" if (offset := _format_offset(self.design)) else "result.predict(X)"

    def generate_r2_output(self) -> Iterator[str]:
        """Yield the statements that print R's R² and the R² of the predictions."""
        design = self.design
        yield from format_comment("Each R² is a proportion of deviance.")
        yield "model, family = result.model, result.model.family"
        yield "y, weights = model.endog, model.var_weights"
        yield "average = np.average(y, weights=weights * model.n_trials)"
        yield "total = family.deviance(y, np.full(len(y), average), weights)"
        has_mean_as_null_model = design.terms.intercept and not design.offset_keys
        if not design.terms.intercept:
            yield from format_comment("Without an intercept, R's null model has none either.")
            eta = "model.offset" if design.offset_keys else "np.zeros(len(y))"
            yield f"null = family.deviance(y, family.link.inverse({eta}), weights)"
        elif design.offset_keys:
            yield "response, ones = model.data.orig_endog, np.ones(len(y))"
            yield "constant = sm.GLM(response, ones, family, model.offset, var_weights=weights)"
            yield "null = fit_by_irls(constant).deviance"
        null_deviance = "total" if has_mean_as_null_model else "null"
        yield from format_r2_output(f"1 - result.deviance / {null_deviance}", "1 - result.deviance / total")
