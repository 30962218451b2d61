"""Search for a change that corrects an engine's result. A change is suggested only if a refit verifies it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from harness.cases.model import Model, PythonDesignPlan
from harness.common.errors import R2CheckError
from harness.data.vectors import Numeric
from harness.diagnosis.linear import exact
from harness.diagnosis.linear.comparator import FitComparator
from harness.engines import FORMULA_ENGINES, Engine
from harness.engines.r import RBackend
from harness.run.engine_result import EngineResult
from harness.run.error_capture import capture_fit_errors
from harness.solver.linear_record import LinearRecord
from harness.solver.regression_data import PostEstimationOptions
from harness.solver.scoring import r_squared

# Each option costs one fit, so model matrices with more values than these are skipped.
_MAX_SOLVER_CELL_COUNT = 5_000_000
_MAX_CONVENTION_CELL_COUNT = 100_000


class OptionSearch:
    """Refits one case with other library options, or with standardised data."""

    def __init__(
        self, comparator: FitComparator, engines: dict[str, Engine], model: Model | None, live_r: RBackend | None
    ) -> None:
        self.comparator = comparator
        self.sample = comparator.sample
        self.engines = engines
        self.model = model
        self.live_r = live_r

    def find_convention_option(self, row: EngineResult) -> str:
        """Return a suggested option under which the engine of `row` follows R's convention, or ""."""
        engine = self.engines[row.engine]
        if (
            row.is_user
            or engine.name == "r"
            or row.failures
            or self.sample.family.is_glm
            or self.sample.matrix.size > _MAX_CONVENTION_CELL_COUNT
        ):
            return ""
        for option, (resolved_code, fit) in getattr(engine.import_module(), "STATISTIC_OPTIONS", {}).items():
            if resolved_code in row.differences and isinstance(
                record := capture_fit_errors(partial(fit, self.sample)), LinearRecord
            ):
                remaining_codes = set(self.comparator.compare(record).differences)
                if remaining_codes <= set(row.differences) - {resolved_code}:
                    return f"pass {option}"
        return ""

    def find_solver_option(self, row: EngineResult, expected_r2: float) -> str:
        """Return a suggested change under which the predictions of the engine of `row` have `expected_r2`, or ""."""
        if row.is_user or self.sample.matrix.size > _MAX_SOLVER_CELL_COUNT:
            return ""
        for description, fit in self._generate_refits(self.engines.get(row.engine, Engine("r"))):
            if isinstance(record := capture_fit_errors(fit), LinearRecord):
                r2 = r_squared(record.sample.response, record.statistics["fitted"], weights=record.sample.weights)
                if r2 is not None and exact.count_correct_digits(r2, expected_r2) >= exact.MIN_CORRECT_DIGITS:
                    return description
        return ""

    def _generate_refits(self, engine: Engine) -> Iterator[tuple[str, Callable[[], LinearRecord]]]:
        """Yield the description of each possible change for `engine`, and a function that refits with it."""
        if engine.name != "r" and engine.name not in FORMULA_ENGINES:
            for option, fit in getattr(engine.import_module(), "SOLVER_OPTIONS", {}).items():
                yield f"pass {option}", partial(fit, self.sample)
            is_estimable = ~np.isnan(self.comparator.reference.recomputed.coefficients)
            if not is_estimable.all():
                names = [name for name, keep in zip(self.sample.names, is_estimable, strict=True) if keep]
                reduced_sample = replace(
                    self.sample,
                    names=names,
                    matrix=self.sample.matrix[:, is_estimable],
                    terms=(),
                    post_estimation=PostEstimationOptions(),
                )
                yield "leave out the columns that R marks NA", partial(engine.fit, reduced_sample)
        if engine.name != "r" or self.live_r:
            for description, model in self._standardised_models:
                yield description, partial(self._refit_model, engine, model)

    def _refit_model(self, engine: Engine, model: Model) -> LinearRecord:
        assert isinstance(model.plan, PythonDesignPlan)
        if engine.name != "r":
            return engine.fit(model.sample, model)
        assert self.live_r
        (record,) = self.live_r.start_fits([model])()
        if isinstance(record, R2CheckError):
            raise record
        return record

    @cached_property
    def _standardised_models(self) -> list[tuple[str, Model]]:
        """Copies of the model with numeric columns centred or rescaled, each with a description of the change."""
        if self.model is None or not isinstance(self.model.plan, PythonDesignPlan):
            return []
        model = self.model
        terms = self.model.plan.frame.terms
        continuous_columns = {
            name: x
            for name, x in model.columns.items()
            if isinstance(x, Numeric) and x.kind != "logical" and x.values.ndim == 1 and len(np.unique(x.values)) > 2
        }
        responses = continuous_columns.keys() & set(terms.variables[0].list_names())
        predictors = continuous_columns.keys() & {
            name for term in terms.terms for i in term for name in terms.variables[i].list_names()
        }
        centred = {name: x.values - np.nanmean(x.values) for name, x in continuous_columns.items()}
        scaled = {name: centred[name] / np.nanstd(centred[name]) for name in predictors}
        shifted = {name: centred[name] for name in responses}
        changes = [
            ("centre and rescale the predictors", scaled),
            ("subtract its mean from the response", shifted),
            (
                "centre the response, and centre and rescale the predictors",
                scaled | shifted if scaled and shifted else {},
            ),
        ]
        models = []
        for description, values in changes:
            vectors = model.columns | {name: Numeric(column) for name, column in values.items()}
            try:
                changed_model = model.with_changes(vectors) if values else None
            except R2CheckError:  # as when the formula takes a logarithm
                continue
            if (
                changed_model
                and isinstance(changed_model.plan, PythonDesignPlan)
                and np.array_equal(changed_model.plan.frame.rows, self.sample.rows)
            ):
                models.append((description, changed_model))
        return models
