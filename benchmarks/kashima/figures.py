"""The paper's Figures 4 to 7, and a summary of the tables."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.kashima.models import MODELS
from benchmarks.kashima.splits import Split
from benchmarks.kashima.tables import (
    DATASETS,
    DECISIONS,
    LABELS,
    best_constant,
    diagonals,
    with_paper,
)
from cvar_opt import cvar, realized_costs, value_at_risk
from cvar_opt._data.types import Floats

_BETA = 0.95
_STYLES = {
    "paper": ("black", "x", ":"),
    "meta_risk": ("tab:orange", "v", "-"),
    "boosting": ("tab:orange", "v", "-"),
    "policy": ("tab:blue", "o", "-"),
    "allocator": ("tab:blue", "o", "-"),
    "ensemble": ("tab:purple", "D", "-"),
    "forecast": ("tab:red", "^", "-"),
    "forecast_shares": ("tab:red", "^", "-"),
    "plug_in": ("tab:green", "s", "-"),
    "plug_in_shares": ("tab:green", "s", "-"),
    "population": ("grey", "", "--"),
}


def cost_distributions(synthetic: list[Split], german: list[Split]) -> Figure:
    """Draw the synthetic costs, and what MetaRisk's decisions cost on the test rows."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    (costs, first), (second, tail) = figure.subplots(2, 2)
    x = np.array([-5, 5])
    costs.plot(x, 0.1 * (x + 5), label="action +1")
    costs.plot(x, [0, 0], "--", label="action -1")
    costs.fill_between(x, -0.5, 0.5, color="tab:orange", alpha=0.15, label="its standard deviation")
    costs.set(title="Figure 4: expected cost, synthetic data", xlabel="$x_1$", ylabel="cost")
    costs.legend(loc="upper left")

    on_credit = _test_costs(german)
    for axes, losses, title, unit in [
        (first, _test_costs(synthetic), "Figure 5: MetaRisk, synthetic data", "cost"),
        (second, on_credit, "Figure 6: MetaRisk, German Credit", "cost, hundreds of DM"),
    ]:
        axes.hist(losses, bins=50, color="grey")
        axes.axvline(value_at_risk(losses, _BETA), color="tab:blue", label=f"VaR at {_BETA}")
        axes.axvline(cvar(losses, _BETA), color="tab:red", label=f"CVaR at {_BETA}")
        axes.set(title=title, xlabel=unit, ylabel="test examples")
        axes.legend()

    positive = np.sort(on_credit[on_credit > 0])[::-1]
    tail.loglog(positive, np.arange(1, len(positive) + 1) / len(on_credit), ".", color="grey")
    tail.set(
        title="Figure 7: the same costs, on logarithmic axes",
        xlabel="cost, hundreds of DM",
        ylabel="share that cost at least this",
    )
    return figure


def summary(results: pd.DataFrame) -> Figure:
    """Draw each model's test CVaR at the level it was trained for, against the constant rules."""
    figure, both = Figure(figsize=(10, 7.5), layout="constrained"), with_paper(results)
    for row, dataset in zip(figure.subplots(2, 2, sharey="row"), DATASETS, strict=True):
        for axes, decision in zip(row, DECISIONS, strict=True):
            figures = diagonals(both, dataset, decision)
            change = 100 * (figures / best_constant(figures) - 1)
            axes.axhline(0, color="black", linewidth=0.6)
            for model, values in change[change.index.isin(_STYLES)].iterrows():
                colour, marker, line = _STYLES[model]
                axes.plot(values, color=colour, marker=marker, ls=line, label=LABELS[model])
            axes.set(title=f"{DATASETS[dataset]}, {DECISIONS[decision]}", xlabel="beta")
            axes.legend(fontsize="small")
        row[0].set_ylabel("test CVaR above the best constant rule, %")
    return figure


def _test_costs(splits: list[Split]) -> Floats:
    rules = [MODELS["meta_risk"].fit(split.training, _BETA) for split in splits]
    parts = [realized_costs(r.predict(s.X), s.costs) for r, s in zip(rules, splits, strict=True)]
    return np.concatenate(parts)
