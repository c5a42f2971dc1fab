"""The paths over the contours of F, and the excess of every problem."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.alternating.problems import DATASETS, simplex_problem
from cvar_opt import solve
from cvar_opt._data.types import Floats
from cvar_opt.baselines import alternate
from cvar_opt.datasets import load_german_credit, make_synthetic

_LEAST_SHOWN = 1e-4  # percent


def paths() -> Figure:
    """Draw both methods on problems of two columns, where F(x, alpha) is a surface."""
    stall = np.array([[1.0, 0]] * 4 + [[0, 3]])
    panels = [
        ("Five scenarios", "weight of the first asset", stall, 0.6),
        ("Synthetic", "share of action +1", make_synthetic(300, random_state=0)[1], 0.95),
        ("German Credit", "share of every loan granted", load_german_credit().costs, 0.99),
    ]
    figure = Figure(figsize=(12.5, 4.4), layout="constrained")
    for axes, (title, label, losses, beta) in zip(figure.subplots(1, 3), panels, strict=True):
        excess = _draw_path(axes, losses, beta)
        axes.set(title=f"{title}, beta {beta}: {excess:z.2%} above", xlabel=label, ylabel="alpha")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _draw_path(axes: Axes, losses: Floats, beta: float) -> float:
    problem = simplex_problem(losses, beta)
    joint, stepwise = solve(problem), alternate(problem)
    # Each round moves x at the old alpha, then alpha at the new x.
    weights = np.repeat(stepwise.path[:, 0], 2)
    alphas = np.ravel([(entry.alpha, entry.value_at_risk) for entry in stepwise.rounds])

    top = 1.4 * max(alphas.max(), joint.value_at_risk)
    across, up = np.linspace(0, 1, 101), np.linspace(-0.1 * top, top, 101)
    mixed = losses @ np.array([across, 1 - across])
    F = np.array([alpha + np.maximum(mixed - alpha, 0).mean(axis=0) / (1 - beta) for alpha in up])
    levels = joint.objective + (F.max() - joint.objective) * np.geomspace(1e-3, 1, 16)
    axes.contour(across, up, F, levels=levels, colors="0.7", linewidths=0.7)

    orange: dict[str, Any] = {"color": "tab:orange", "clip_on": False, "zorder": 3}
    axes.plot(weights, alphas, ".-", label="alternating, from alpha = 0", **orange)
    axes.plot(weights[-1], alphas[-1], "X", markersize=10, label="where it stops", **orange)
    optimum = joint.x[0], joint.value_at_risk
    axes.plot(*optimum, "*", markersize=13, color="tab:blue", zorder=4, label="joint optimum")
    line = (weights[0], optimum[0]), (alphas[0], optimum[1])
    axes.plot(*line, "--", color="tab:blue", label="a joint move: x and alpha at once")
    return stepwise.objective / joint.objective - 1


def excesses(results: pd.DataFrame) -> Figure:
    """Draw how far above the joint optimum alternating stops, and how much longer it takes."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    excess, slower = figure.subplots(1, 2, sharey=True)
    for marker, (beta, rows) in zip("osD^", results.groupby("beta"), strict=False):
        names = rows["dataset"].map(DATASETS) + ": " + rows["model"]
        percent = (100 * rows["excess"]).clip(lower=_LEAST_SHOWN)
        excess.semilogx(percent, names, marker, alpha=0.75, label=f"beta {beta:g}")
        slower.semilogx(rows["seconds"] / rows["joint_seconds"], names, marker, alpha=0.75)
    excess.set_xlabel(f"excess of alternating, % (anything less is drawn at {_LEAST_SHOWN:g})")
    slower.set_xlabel("CPU time of alternating / joint")
    slower.axvline(1, color="black", linewidth=0.6)
    excess.invert_yaxis()
    for axes in (excess, slower):
        axes.grid(color="0.9")
    figure.legend(loc="outside upper right", ncols=4)
    return figure
