"""Post-estimation results of the user's statsmodels fit, obtained by the calls that the user would make."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from harness.adapters import statsmodels as adapter
from harness.common.arrays import Floats, Integers, Mask
from harness.engines.post_estimation import (
    Query,
    add_link_offset,
    build_test_matrix,
    expand_to_test_rows,
    get_test_data,
    get_test_offset,
    predict_folds,
    run_queries,
)
from harness.engines.user_statistics import read_anova
from harness.model.statistics import Statistics
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import RegressionData


def query_statsmodels(
    result: Any, reference: RegressionData, record: LinearRecord, row_indices: Integers, test_frame: Any
) -> Statistics:
    """Return the post-estimation results that R's sample `reference` requests, if `result` can give them.

    `record` was extracted from `result`, and `row_indices` has the index in it of each of R's rows.
    """
    options = reference.post_estimation
    source = _StatsmodelsQueries(result, reference, record.sample.select_rows(row_indices), row_indices)
    queries: list[Query] = []
    if options.test:
        queries.append(partial(source.predict_test_rows, test_frame))
    if record.metadata.penalty is not None:  # `fit_regularized` does not store its penalty, so it cannot be repeated
        if options.anova:
            queries.append(source.compute_anova)
        if options.reduced_sample:
            queries.append(source.compare_nested_model)
        if options.folds is not None and len(row_indices) == len(record.sample.rows):
            queries.append(partial(predict_folds, options.folds, source.predict_fold))
    return run_queries(queries)


class _StatsmodelsQueries:
    """The queries on one result. `candidate` holds the sample of `result`, in the order of the rows of `reference`."""

    def __init__(
        self, result: Any, reference: RegressionData, candidate: RegressionData, row_indices: Integers
    ) -> None:
        self.result = result
        self.model = result.model
        self.reference = reference
        self.candidate = candidate
        self.row_indices = row_indices
        self.has_formula = getattr(self.model, "formula", None) is not None
        self.is_constrained = hasattr(result, "results_constrained")
        self.is_glm = hasattr(self.model, "var_weights")  # as opposed to Logit, Probit and Poisson
        self.is_least_squares = hasattr(self.model, "wexog") and not self.is_glm

    def predict_test_rows(self, test_frame: Any) -> Statistics:
        """Return the predictions for `test_frame`, with their intervals if the fit is classical least squares."""
        reference = self.reference
        test_input = self._build_test_input(test_frame)
        offset = get_test_offset(reference)
        if self.has_formula and self.is_constrained and offset is not None:
            if all(getattr(self.model, name, None) is None for name in ("offset", "exposure")):
                offset = None  # `predict` adds the fixed terms, which are R's offset
            elif self.result.constraints.constants.any():
                raise ValueError("R's offset cannot be separated into the model's offset and its fixed terms")
        if (
            self.is_least_squares
            and getattr(self.result, "cov_type", "") == "nonrobust"
            and not reference.family.is_glm
        ):
            columns = adapter.predict_with_intervals(self.result, test_input).T
        else:
            columns = [np.asarray(self.result.predict(test_input))]
        return {
            name: expand_to_test_rows(reference, add_link_offset(reference, column, offset))
            for name, column in zip(adapter.PREDICTION_COLUMNS, columns, strict=False)
        }

    def compute_anova(self) -> Statistics:
        """Return the table of `anova_lm`, which needs a least-squares fit from a formula."""
        from statsmodels.stats.anova import anova_lm

        anova_type = self.reference.post_estimation.anova
        if not (self.has_formula and self.is_least_squares):
            return {}
        if anova_type > 1 and self.result.cov_type != "nonrobust":
            return {}  # its table is then of robust Wald tests, and R's is classical
        return read_anova(anova_lm(self.result, typ=anova_type), [term.label for term in self.reference.terms])

    def compare_nested_model(self) -> Statistics:
        """Return the F or likelihood-ratio test of the result against a refit on R's reduced design."""
        reference, candidate = self.reference, self.candidate
        reduced_sample = reference.post_estimation.reduced_sample
        assert reduced_sample
        zeros = np.zeros(len(reference.rows))
        offset = candidate.add_offset(reduced_sample.add_offset(zeros) - reference.add_offset(zeros))
        reduced = self._refit_model(replace(candidate, matrix=reduced_sample.matrix, offset=offset))
        if self.is_least_squares:
            f, p, df = self._build_classical_result().compare_f_test(reduced)
            deviance = reduced.ssr - self.result.ssr
            statistics = {"nested.df": df, "nested.f": f, "nested.p": p}
        else:
            df = np.linalg.matrix_rank(candidate.matrix) - np.linalg.matrix_rank(reduced_sample.matrix)
            deviance = reduced.deviance - self.result.deviance if self.is_glm else 2 * (self.result.llf - reduced.llf)
            statistics = {"nested.df": df, "nested.p": scipy.special.chdtrc(df, max(deviance, 0))}
            if candidate.family.has_dispersion:
                f = deviance / df / self.result.scale
                statistics |= {"nested.f": f, "nested.p": scipy.special.fdtrc(df, self.result.df_resid, max(f, 0))}
        if reference.family.is_glm:
            statistics["nested.deviance"] = deviance
        return {name: float(value) for name, value in statistics.items()}

    def predict_fold(self, is_held_out: Mask) -> Floats:
        """Return the predictions for the rows `is_held_out`, from a refit on the other rows."""
        training = self.candidate.select_rows(~is_held_out)
        held_out = self.candidate.select_rows(is_held_out)
        held_out_matrix = held_out.matrix
        if self.reference.post_estimation.rebuilt_folds and self.has_formula and not self.is_constrained:
            training_matrix, held_out_matrix = self._rebuild_matrices(is_held_out)
            training = replace(training, matrix=training_matrix)
        predicted = np.asarray(self._refit_model(training).predict(held_out_matrix))
        offset = self.reference.select_rows(is_held_out).offset if held_out.offset is None else held_out.offset
        return add_link_offset(self.reference, predicted, offset)

    def _build_test_input(self, test_frame: Any) -> Any:
        """Return the argument of `result.predict` for the complete test rows."""
        is_complete = get_test_data(self.reference).is_complete
        if self.has_formula:
            return test_frame[is_complete]
        exog = self.model.exog[self.row_indices]
        if not self.is_constrained:
            return build_test_matrix(exog, self.reference)
        # R's model may lack a column whose coefficient is fixed.
        is_free = ~self.result.constraints.coefs.any(axis=0)
        test_matrix = np.zeros((is_complete.sum(), len(is_free)))
        test_matrix[:, is_free] = build_test_matrix(exog[:, is_free], self.reference)
        return test_matrix

    def _rebuild_matrices(self, is_held_out: Mask) -> tuple[Floats, Floats]:
        """Return the training and held-out matrices, with stateful transforms such as bs() learned without the fold."""
        import patsy

        data = self.model.data
        spec = data.model_spec
        frame = data.frame.iloc[data.frame.index.get_indexer(data.row_labels)[self.row_indices]]
        if not isinstance(spec, patsy.DesignInfo):
            import formulaic

            training = formulaic.model_matrix(spec.formula, frame[~is_held_out])
            return np.asarray(training), np.asarray(training.model_spec.get_model_matrix(frame[is_held_out]))
        environment = patsy.EvalEnvironment([info.state["eval_env"].namespace for info in spec.factor_infos.values()])
        training = patsy.dmatrix(patsy.ModelDesc([], spec.terms), frame[~is_held_out], environment)
        return np.asarray(training), np.asarray(patsy.dmatrix(training.design_info, frame[is_held_out]))

    def _build_classical_result(self) -> Any:
        """Return the result with the classical covariance, which R's F test uses whatever the fit's `cov_type`."""
        from statsmodels.regression.linear_model import RegressionResults

        return RegressionResults(
            self.model, np.asarray(self.result.params), np.asarray(self.result.normalized_cov_params)
        )

    def _refit_model(self, sample: RegressionData) -> Any:
        """Return the result of fitting the user's model class to `sample`, with the user's family and optimiser."""
        model_class = type(self.model)
        if self.is_least_squares:
            weights = {} if sample.weights is None else {"weights": sample.weights}
            return model_class(sample.response_less_offset, sample.matrix, **weights).fit()
        settings = getattr(adapter.get_solved_result(self.result), "mle_settings", None) or {}
        options = {name: settings[name] for name in ("maxiter", "tol", "gtol", "pgtol") if settings.get(name)}
        arguments: dict[str, Any] = {"offset": sample.offset}
        if self.is_glm:  # a Binomial instance stores the trials of its model, so it cannot be reused
            family = type(self.model.family)(self.model.family.link, check_link=False)
            arguments |= {"family": family, "var_weights": sample.weights}
        model = model_class(sample.response, sample.matrix, **arguments)
        return model.fit(method=adapter.get_optimiser(self.result), disp=False, **options)
