"""Prepares a case's post-estimation options: test data, folds, ANOVA, a nested model and a robust covariance."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harness.cases.case import ALL_FACTORS, Case
from harness.cases.model import Model, PostEstimationData, PythonDesignPlan, RDesignPlan, prepare_model
from harness.cases.options import parse_vcov
from harness.common.arrays import Integers
from harness.common.errors import InputError, suggest_alternatives
from harness.common.linalg import compute_r_factor, drop_aliased_columns
from harness.data.table import Columns
from harness.data.vectors import Factor, Vector
from harness.formula.calls import list_names_read
from harness.formula.evaluate import Evaluator
from harness.formula.response import check_response_range
from harness.model.covariance_spec import CovarianceSpec, RowIndex
from harness.solver.regression_data import NewData, PostEstimationOptions, RegressionData

MAX_FOLDS = 2_000
_MAX_RECODED_CELLS = 2_000_000  # the largest model matrix, in cells, that is rebuilt with other contrasts
# The result of these functions for a row is independent of other rows, so folds can share one model matrix.
_ROW_WISE_FUNCTIONS = {
    "(",
    "+",
    "-",
    "*",
    "/",
    "^",
    "I",
    "log",
    "sqrt",
    "exp",
    "offset",
    "factor",
    "as.factor",
    "cbind",
}


def attach_post_estimation(
    model: Model, columns: Columns, open_test_table: Callable[[Sequence[str]], Columns]
) -> Model:
    """Return `model` with the post-estimation options of its case validated and prepared.

    `columns` is the case's entire table. `open_test_table` reads its test table, given the names of the factor columns.
    """
    case = model.case
    if not (options := case.post_estimation):
        return model
    post_estimation = PostEstimationOptions(anova=_get_anova_type(model))
    data = PostEstimationData()
    if isinstance(model.plan, RDesignPlan):
        for name in ("test", "folds", "against"):
            if name in options:
                raise InputError(f"{name} needs a model matrix that r2check can build: {model.plan.reason}")
    steps = {"test": _add_test_data, "folds": _add_folds, "anova": _add_recoded_designs, "against": _add_nested_model}
    for name, step in steps.items():
        if name in options and isinstance(model.plan, PythonDesignPlan):
            try:
                table = open_test_table(_list_factor_names(model)) if name == "test" else columns
                post_estimation, data = step(model, model.plan, table, post_estimation, data)
            except InputError as error:
                raise error.with_context(name) from None
    if case.vcov is not None:
        post_estimation, data = _add_covariance(model, case.vcov, columns, post_estimation, data)
    return replace(model, post_estimation=post_estimation, post_estimation_data=data)


def _list_factor_names(model: Model) -> list[str]:
    return [name for name, x in model.columns.items() if isinstance(x, Factor)]


def _build_new_data(plan: PythonDesignPlan, columns: Columns | dict[str, Vector], row_count: int) -> NewData:
    """Return the prediction data for the `row_count` rows of `columns`, with NaN in the matrix for incomplete rows."""
    new_rows = plan.build_new_rows(columns, row_count)

    def expand_to_all_rows(values: np.ndarray) -> np.ndarray:
        expanded = np.full((row_count, *values.shape[1:]), np.nan)
        expanded[new_rows.rows] = values
        return expanded

    response = np.full(row_count, np.nan) if new_rows.response is None else expand_to_all_rows(new_rows.response)
    offset = None if new_rows.offset is None else np.nan_to_num(expand_to_all_rows(new_rows.offset))
    trials = None if new_rows.trials is None else np.nan_to_num(expand_to_all_rows(new_rows.trials))
    return NewData(expand_to_all_rows(new_rows.matrix), offset, response, trials)


def _add_test_data(
    model: Model,
    plan: PythonDesignPlan,
    test_columns: Columns,
    post_estimation: PostEstimationOptions,
    data: PostEstimationData,
) -> tuple[PostEstimationOptions, PostEstimationData]:
    """Return `post_estimation` and `data` with the test set from `test_columns` added."""
    test = _build_new_data(plan, test_columns, test_columns.table.row_count)
    check_response_range(plan.sample.family, test.response, None, "the response", np.arange(len(test.response)))
    if not test.is_complete.any():
        raise InputError("no new row has all the predictors")
    terms = plan.frame.terms
    has_response = not np.isnan(test.response).all()
    nodes = [terms.variables[i] for i in (*terms.predictors, *terms.offsets)]
    if has_response:
        nodes.append(terms.variables[0])
    nodes += [tree for role, tree in plan.frame.trees.items() if role == "offset"]
    required_names = {name for node in nodes for name in list_names_read(node) if name in test_columns}
    # R's predict requires every column of the model frame, even one that the formula only subtracts.
    placeholder_rows = np.full(test_columns.table.row_count, plan.frame.rows[0])
    columns = {
        name: test_columns[name] if name in required_names else x.take(placeholder_rows)
        for name, x in model.columns.items()
    }
    return replace(post_estimation, test=test), replace(data, test=columns, test_has_response=has_response)


def _compute_group_indices(columns: Columns, name: str, rows: Integers) -> Integers:
    """Return a 0-based group index for each of `rows`, from the values of the column `name`."""
    if name not in columns:
        raise InputError(f"there is no column {name!r}{suggest_alternatives(name, columns)}")
    x = columns.table.get_stored_column(name, factor=True)
    if (missing := x.get_missing_mask()[rows]).any():
        row = rows[missing.argmax()] + 1
        raise InputError(f"{name} is missing in data row {row}", hint="leave such rows out with a subset")
    values = x.codes if isinstance(x, Factor) else x.values
    _, first_indices, groups = np.unique(values[rows], return_index=True, return_inverse=True)
    if len(first_indices) < 2:
        raise InputError(f"{name} has only one value in the rows fitted")
    return np.argsort(np.argsort(first_indices))[groups]  # in order of appearance, whatever the file's type


def _add_folds(
    model: Model,
    plan: PythonDesignPlan,
    columns: Columns,
    post_estimation: PostEstimationOptions,
    data: PostEstimationData,
) -> tuple[PostEstimationOptions, PostEstimationData]:
    """Return `post_estimation` and `data` with the cross-validation folds added."""
    frame = plan.frame
    fold_option = model.case.folds
    if isinstance(fold_option, str):
        folds = _compute_group_indices(columns, fold_option, frame.rows)
        data = replace(data, indices=data.indices | {"folds": folds}, grouping_columns=(fold_option,))
    elif fold_option is not None and 2 <= fold_option <= len(frame.rows):
        folds = (
            np.random.RandomState(0).permutation(len(frame.rows)) % fold_option
        )  # numpy never changes this generator
    else:
        raise InputError(f"their count must be between 2 and the {len(frame.rows):,} rows fitted")
    if (fold_count := int(folds.max()) + 1) > MAX_FOLDS:
        raise InputError(f"{fold_count:,} are too many: the limit is {MAX_FOLDS:,}", hint="see leave-one-out R²")
    for i in frame.terms.predictors:
        if isinstance(x := frame.variables[i], Factor):
            fold_count_by_level = np.bincount(np.unique(x.codes.astype(np.int64) * fold_count + folds) // fold_count)
            if (fold_count_by_level == 1).any():
                level = x.levels[int((fold_count_by_level == 1).argmax())]
                name = frame.terms.variables[i].text
                raise InputError(f"the level {level!r} of {name} is in one fold only, so the others cannot predict it")
    if frame.weights is not None and np.count_nonzero(np.bincount(folds, frame.weights)) < 2:
        raise InputError("all the weight is in one fold")
    nodes = [*frame.terms.variables, *(tree for role, tree in frame.trees.items() if role in ("weights", "offset"))]
    if all(part.type != "call" or part.head in _ROW_WISE_FUNCTIONS for node in nodes for part in node.walk()):
        return replace(post_estimation, folds=folds), data
    rebuilt_folds = tuple(_rebuild_fold(model, plan, folds == k) for k in range(fold_count))
    return replace(post_estimation, folds=folds, rebuilt_folds=rebuilt_folds), data


def _rebuild_fold(model: Model, plan: PythonDesignPlan, is_held_out: np.ndarray) -> tuple[RegressionData, NewData]:
    """Return the training and test data of the fold `is_held_out`, with terms evaluated on the training rows."""
    training_columns = {name: x.take(plan.frame.rows[~is_held_out]) for name, x in model.columns.items()}
    held_out_columns = {name: x.take(plan.frame.rows[is_held_out]) for name, x in model.columns.items()}
    refit = model.with_changes(training_columns, subset=None).plan
    if not isinstance(refit, PythonDesignPlan):
        raise InputError(refit.reason)
    rows = _build_new_data(refit, held_out_columns, int(is_held_out.sum()))
    if not rows.is_complete.all():
        raise InputError("a term is missing in a row that is held out, since it is computed without the other rows")
    return refit.sample, rows


def _get_anova_type(model: Model) -> int:
    """Return the validated ANOVA type of `model`, or 0 if none is requested."""
    anova_type = model.case.anova
    if anova_type is not None and anova_type not in (1, 2, 3):
        raise InputError("anova must be 1, 2 or 3")
    if anova_type and model.case.family:
        raise InputError("a glm has no sums of squares for anova", hint="test a smaller model with against")
    return anova_type or 0


def _add_recoded_designs(
    model: Model, plan: PythonDesignPlan, _: Columns, post_estimation: PostEstimationOptions, data: PostEstimationData
) -> tuple[PostEstimationOptions, PostEstimationData]:
    """Validate the ANOVA request, and for type III with factor interactions, add the design under other contrasts."""
    sample = plan.sample
    if not sample.terms:
        raise InputError("the model has no terms")
    if post_estimation.anova != 3:
        return post_estimation, data
    if sample.solution.rank < len(sample.names):
        aliased = sample.unique_names[int(np.isnan(sample.solution.coefficients).argmax())]
        raise InputError(f"type III has no meaning with an aliased column, such as {aliased}", hint="use type II")
    if (
        not any(term.factors and len(term.variables) > 1 for term in sample.terms)
        or sample.matrix.size > _MAX_RECODED_CELLS
    ):
        return post_estimation, data
    names = ("contr.treatment", "contr.sum")
    recoded = {name: model.with_changes(model.columns, contrasts={ALL_FACTORS: name}).sample for name in names}
    return replace(post_estimation, recoded=recoded), data


def _add_nested_model(
    model: Model,
    plan: PythonDesignPlan,
    columns: Columns,
    post_estimation: PostEstimationOptions,
    data: PostEstimationData,
) -> tuple[PostEstimationOptions, PostEstimationData]:
    """Return `post_estimation` and `data` with the nested model of the `against` option added."""
    case: Case = replace(model.case, formula=model.case.against or "")
    nested_model = prepare_model(case, columns, Evaluator(columns))
    if not isinstance(nested_model.plan, PythonDesignPlan):
        raise InputError(nested_model.plan.reason)
    nested_sample = nested_model.plan.sample
    sample = plan.sample
    if not np.array_equal(nested_sample.rows, sample.rows):
        reason = f"it is fitted on {len(nested_sample.rows):,} rows and the model on {len(sample.rows):,}"
        raise InputError(reason, hint="leave out the rows with missing values by a subset")
    if not np.array_equal(nested_sample.response, sample.response):
        raise InputError("it has another response than the model")
    # An offset that the larger model lacks is one of its coefficients, held fixed.
    zeros = np.zeros(len(sample.rows))
    p = len(sample.names)
    r_factor = compute_r_factor(
        [sample.matrix, nested_sample.matrix, nested_sample.add_offset(zeros) - sample.add_offset(zeros)],
        sample.weights,
    )
    if max(drop_aliased_columns(r_factor, r_factor.shape[1])[0], default=0) >= max(p, 1):
        raise InputError("it is not nested in the model, which cannot express all of its terms")
    if nested_sample.solution.rank >= sample.solution.rank:
        raise InputError("it is not smaller than the model")
    return replace(post_estimation, reduced_sample=nested_sample), replace(data, against=nested_model)


def _add_covariance(
    model: Model, text: str, columns: Columns, post_estimation: PostEstimationOptions, data: PostEstimationData
) -> tuple[PostEstimationOptions, PostEstimationData]:
    """Return `post_estimation` and `data` with the covariance estimator that `text` specifies added."""
    kind, column, lag = parse_vcov(text)
    if isinstance(model.plan, RDesignPlan):
        if kind in ("cluster", "newey-west"):
            raise InputError(f"{text} needs a model matrix that r2check can build: {model.plan.reason}")
        return replace(post_estimation, vcov=CovarianceSpec(kind)), data
    sample = model.plan.sample
    if sample.n < len(sample.rows):
        raise InputError("vcov: sandwich counts rows of zero weight", hint="leave them out with a subset")
    has_valid_rank = sample.intercept and len(sample.names) < sample.n  # avoids a QR before R starts
    if not (has_valid_rank or 0 < sample.solution.rank < sample.n) or lag >= sample.n:
        raise InputError(f"vcov: {text} needs a column, and more rows than columns and than its lag")
    vcov = CovarianceSpec(kind)
    if kind == "newey-west":
        vcov = CovarianceSpec(kind, RowIndex(np.arange(sample.n)), lag)
    elif kind == "cluster":
        try:
            clusters = _compute_group_indices(columns, column, sample.rows)
        except InputError as error:
            raise error.with_context("vcov") from None
        # These are vcovCL's defaults.
        vcov = CovarianceSpec(kind, RowIndex(clusters, column), factor="groups" if sample.family.is_glm else "both")
        data = replace(
            data, indices=data.indices | {"clusters": clusters}, grouping_columns=(*data.grouping_columns, column)
        )
    return replace(post_estimation, vcov=vcov), data
