"""A self-contained HTML page, and the shorter fragment that a notebook shows."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.audit.result import AuditResult
from harness.common.text import escape_control_characters
from harness.report import audit_view, case_summary, check_messages, summary, tables, view
from harness.report.code_descriptions import CODE_DESCRIPTIONS
from harness.run.run_result import RunResult

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
)
_TEMPLATES.globals.update(
    summary=summary,
    audit_view=audit_view,
    case_summary=case_summary,
    check_messages=check_messages,
    tables=tables,
    view=view,
    code_descriptions=CODE_DESCRIPTIONS,
)


def render(result: RunResult) -> str:
    """Return `result` as an HTML page, with plots if it has an R² gap."""
    if isinstance(result, AuditResult):
        return _TEMPLATES.get_template("audit.html").render(result=result, plotted_case=None)
    has_gap = any(row.causes for case_result in result.case_results for row in view.get_engine_results(case_result))
    if not has_gap:
        return _TEMPLATES.get_template("page.html").render(result=result, plots=None, plotted_case=None)
    from harness.report import plots

    plotted_case = next(
        (case_result for case_result in result.case_results if plots.can_plot_baselines(case_result)), None
    )
    return _TEMPLATES.get_template("page.html").render(result=result, plots=plots, plotted_case=plotted_case)


def render_fragment(result: RunResult) -> str:
    """Return `result` as an HTML fragment for a notebook."""
    return _TEMPLATES.get_template("notebook.html").render(result=result)
