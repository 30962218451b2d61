"""Generate the script for a model, verify it against R, and add its header comment."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.cases.case import Case
from harness.cases.model import Model, RDesignPlan
from harness.common.errors import InputError, UnsupportedError
from harness.diagnosis.linear.comparator import FitComparator
from harness.engines.r import LiveR, RBackend
from harness.port.formatting import format_source
from harness.port.minimal_script import generate_minimal_script
from harness.port.script import ScriptGenerator
from harness.port.source import LINE_LENGTH, format_comment
from harness.port.verify import ScriptError, ScriptVerifier
from harness.report.finding_messages import describe_finding
from harness.solver.linear_record import LinearRecord


@dataclass(frozen=True)
class VerifiedScript:
    """The source of a generated script, and what it was verified against."""

    source: str
    claim: str  # such as "R 4.5.3 on the table and held-out rows"


def generate_port(model: Model, wait_for_r_fit: Callable[[], LinearRecord], r_backend: RBackend) -> VerifiedScript:
    """Return a script that reproduces R's fit of `model`, or raise InputError.

    `wait_for_r_fit` returns that fit. It is called only once the script has been generated and run, so that R works
    concurrently.
    """
    case = model.case
    if isinstance(model.plan, RDesignPlan):
        raise UnsupportedError(f"{case.formula} cannot be ported: {model.plan.reason}")
    if not model.plan.sample.matrix.any():
        raise UnsupportedError(f"{case.formula} has no columns to fit, and statsmodels needs one")
    generator = ScriptGenerator(model, model.plan)
    minimal_source = generate_minimal_script(generator)
    source = format_source(minimal_source or generator.generate_source())
    try:
        verifier = ScriptVerifier(generator, source, r_backend)
        verified_tables = verifier.verify_script(FitComparator(wait_for_r_fit()))
    except ScriptError as error:
        # R's own error, or its failure to converge, takes precedence over the script's.
        if nonconvergence := FitComparator(wait_for_r_fit()).reference.nonconvergence:
            raise InputError(f"no script is given for {case.formula}: {describe_finding(nonconvergence)}") from error
        raise InputError(f"no script is given for {case.formula}: the generated script {error}") from error

    claim = f"R {r_backend.get_versions()['R']} on {verified_tables}"
    if not isinstance(r_backend, LiveR):
        claim = f"a recording of {claim}"
    description = _describe_case(case)
    if minimal_source:
        header = format_comment(f"{description}. r2check saw it match {claim}.", 2 * LINE_LENGTH)
    else:
        header = [
            *format_comment(f"{description}, ported by r2check.", LINE_LENGTH),
            *format_comment(f"It matched {claim}.", LINE_LENGTH),
            "",
        ]
    return VerifiedScript("\n".join([*header, source]), claim)


def _describe_case(case: Case) -> str:
    """Return the R call of `case` and its options, such as "R's lm(y ~ x), with vcov HC1"."""
    description = f"R's {'glm' if case.family else 'lm'}({case.arguments})"
    options = [f"{contrasts} for {factor or 'unordered factors'}" for factor, contrasts in case.contrasts.items()]
    if case.vcov:
        options.append(f"vcov {case.vcov}")
    if case.anova:
        options.append(f"ANOVA of type {case.anova}")
    return f"{description}, with {', '.join(options)}" if options else description
