"""The plots of the HTML report, as data URLs. They contain no text from the user's data or formulas."""

import base64
import io
import math
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from harness.run.case_result import CaseResult
from harness.run.run_result import RunResult

MAX_PLOTTED_ROWS = 100
_NEUTRAL_COLOUR = "#57606a"
_RESIDUAL_COLOUR = "#0969da"
_BASELINE_COLOUR = "#bc4c00"


def _encode_data_url(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def plot_reported_against_prediction_r2(result: RunResult) -> str:
    """Return a scatter plot of the two R² values of each row of `result`, clipped to [−1, 1]."""
    figure = Figure(figsize=(5.6, 4.2), layout="constrained")
    axes = figure.subplots()
    rows = [row for row in result.engine_results if row.r2_difference is not None and math.isfinite(row.r2_difference)]
    engines = dict.fromkeys(row.engine for row in rows)
    for engine, marker in zip(engines, cycle("os^DvP<>")):
        points = np.clip([(row.prediction_r2, row.reported_r2) for row in rows if row.engine == engine], -1, 1)
        name = engine.replace("$", "").lstrip("_")
        axes.plot(*points.T, marker, markersize=11 if engine == "r" else 6, fillstyle="none", label=name)
    axes.axline((0, 0), (1, 1), color=_NEUTRAL_COLOUR, linewidth=0.8, zorder=0, label="no gap")
    axes.set(xlabel="R² of the predictions", ylabel="R² as reported")
    axes.legend(loc="lower right", frameon=False, fontsize="small")
    return _encode_data_url(figure)


def can_plot_baselines(case_result: CaseResult) -> bool:
    """Return True if R's R² in `case_result` is a ratio of unweighted sums of squares with a baseline of zero."""
    causes = case_result.r_row.causes if case_result.r_row else []
    is_unweighted_lm = case_result.case.weights is None and case_result.case.family is None
    return is_unweighted_lm and causes in (["implicit-intercept"], ["through-origin"])


def plot_baselines(case_result: CaseResult) -> list[tuple[str, str]]:
    """Return the URL and description of two plots of the residuals of `case_result`: against the mean and zero."""
    assert case_result.response is not None and case_result.fitted is not None
    y, fitted = case_result.response, case_result.fitted
    indices = np.argsort(fitted.round(9), kind="stable")[
        np.linspace(0, len(y) - 1, min(len(y), MAX_PLOTTED_ROWS)).astype(int)
    ]
    positions = np.arange(len(indices))
    rss = float(np.sum((y - fitted) ** 2))
    images = []
    for name, baseline, r2_name in (("the mean", y.mean(), "prediction R²"), ("zero", 0.0, "R's R²")):
        tss = float(np.sum((y - baseline) ** 2))
        figure = Figure(figsize=(4.6, 3.5), layout="constrained")
        axes = figure.subplots()
        axes.vlines(
            positions - 0.2,
            baseline,
            y[indices],
            color=_BASELINE_COLOUR,
            alpha=0.45,
            linewidth=1.2,
            label=f"distance from {name}",
        )
        axes.vlines(
            positions + 0.2, fitted[indices], y[indices], color=_RESIDUAL_COLOUR, linewidth=1.2, label="residual"
        )
        axes.plot(positions, y[indices], ".", color=_NEUTRAL_COLOUR, markersize=3)
        axes.axhline(baseline, color=_BASELINE_COLOUR, linewidth=1.2)
        axes.update_datalim([(0, 0), (0, y.mean())])
        axes.autoscale_view()
        title = f"Against {name}: {r2_name}\n1 − {rss:.4g} / {tss:.4g} = {1 - rss / tss:.3f}"
        axes.set(title=title, xticks=[], ylabel="response")
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
        images.append((_encode_data_url(figure), title.replace("\n", ", ")))
    return images
