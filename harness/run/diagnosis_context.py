"""Build what the diagnosis needs to know about a case, beyond its sample."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from harness.cases.model import Model, PythonDesignPlan
from harness.cases.model_mutations import ModelMutator
from harness.diagnosis.context import DiagnosisContext
from harness.run.user_model import UserModel
from harness.solver.regression_data import RegressionData


def build_diagnosis_context(model: Model, reference: RegressionData, user_model: UserModel | None) -> DiagnosisContext:
    """Return the R expressions, missing rows and misspecified variants of `model`, whose sample is `reference`.

    If the columns of the estimator in `user_model` are known, every variant has those columns.
    """
    reader = user_model.estimator_reader if user_model else None

    @cache
    def get_mutator() -> ModelMutator:
        return ModelMutator(model, reference)

    def generate_candidates(mutation_count: int) -> Iterator[RegressionData]:
        if not (reader and reader.has_known_columns):
            yield from get_mutator().generate_samples(mutation_count, keep_columns=False)
            return
        for sample in get_mutator().generate_samples(mutation_count, keep_columns=True):
            with suppress(ValueError):  # the estimator cannot predict these rows, so it was not fitted on them
                if candidate := reader.substitute_columns(sample, model):
                    yield candidate

    return DiagnosisContext(_collect_r_expressions(model), lambda: get_mutator().missing_rows, generate_candidates)


def _collect_r_expressions(model: Model) -> dict[str, str]:
    """Return the R source of each option of `model`, and of its response and its total offset."""
    expressions = model.case.r_expressions
    if isinstance(model.plan, PythonDesignPlan):
        terms = model.plan.frame.terms
        expressions["response"] = terms.variables[0].text
        offsets = [terms.variables[index].arguments[0].text for index in terms.offsets]
        offsets.append(expressions.pop("offset", ""))
        if any(offsets):
            expressions["offset"] = " + ".join(filter(None, offsets))
    return expressions
