"""What holds for every plot."""

import subprocess
import sys

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import cvar_opt as co
from cvar_opt import plots

LOSSES = [[1, 0], [1, 0], [1, 0], [1, 0], [0, 3]]
COSTS = {"_under $5^$": [0, 1, 8], "other": [2, 2, 3]}
X = [[0, 0], [1, 1]]
NAMED = pd.DataFrame(COSTS, index=["$^$", "a$^$", "b"]) / 10
ARGUMENTS = {
    "alternation": lambda: [co.baselines.alternate(co.Problem(LOSSES, 0.6, lower=0, budget=1))],
    "backtest": lambda: ARGUMENTS["weights"](),
    "confusion_matrix": lambda: [["$^$", "b"], ["b", "b"]],
    "convergence": lambda: [co.minimize_cvar(LOSSES, 0.6)],
    "cost_distribution": lambda: [COSTS],
    "cost_matrix": lambda: [X],
    "cost_tail": lambda: [COSTS],
    "cvar_curve": lambda: [COSTS],
    "decision_regions": lambda: [LogisticRegression().fit(X, ["$^$", "b"]), X],
    "frontier": lambda: [co.efficient_frontier(LOSSES, 0.6, n_points=2)],
    "rule_frontier": lambda: [
        {"$^$": co.rule_frontier(co.CVaRPolicy(l2=1), X * 2, X * 2, cv=2, mean_weights=[0])}
    ],
    "shares": lambda: [LogisticRegression().fit(X, ["$^$", "b"]), X],
    "weights": lambda: [co.walk_forward(NAMED, lambda past, held: [0.5, 0.5], window=1, step=2)],
}


@pytest.mark.parametrize("name", plots.__all__)
def test_draws_on_the_axes_given_and_labels_them(name):
    ax = Figure(figsize=(4, 3), dpi=40).subplots()
    assert getattr(plots, name)(*ARGUMENTS[name](), ax=ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert not plt.get_fignums()
    ax.figure.draw_without_rendering()  # a name that was read as a formula would fail here


def test_each_call_without_axes_opens_a_figure_and_a_refused_one_does_not():
    assert plots.cost_tail(COSTS).figure is not plots.cost_tail(COSTS).figure
    with pytest.raises(ValueError, match=r"pass 0\.95"):
        plots.cost_distribution(COSTS, 95)
    assert len(plt.get_fignums()) == 2


def test_an_array_of_axes_is_refused():
    with pytest.raises(ValueError, match="ax must be one matplotlib Axes, got ndarray"):
        plots.cost_tail(COSTS, ax=Figure().subplots(1, 2))


def test_without_matplotlib_the_import_works_and_a_plot_says_what_to_install():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from cvar_opt import plots; print('imported'); plots.cost_tail([1, 2])"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert run.stdout == "imported\n"
    assert "pip install matplotlib" in run.stderr
