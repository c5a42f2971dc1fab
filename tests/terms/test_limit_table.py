"""The table of limits and the explanation of a clash, each checked by solving again."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import cvar_opt as co
from cvar_opt.terms import Absolute, CDaR, CVaR, Linear, Mean

LOSSES = pd.DataFrame(
    100 * co.datasets.make_scenarios(300, 6, random_state=3), None, list("abcdef")
)
BOUNDS = {"turnover": 0.5, "floor": 0.3, "exact": 0.1, "drawdown": 13.0, "slack": 9.0, "pair": 0.3}


def mandate(**changes):
    bounds = BOUNDS | changes
    limits = {
        "turnover": Absolute(center=1 / 6) + 1 <= 1 + bounds["turnover"],
        "floor": Linear({"c": 1}) >= bounds["floor"],
        "exact": Linear({"f": 1}) == bounds["exact"],
        "drawdown": CDaR(LOSSES) <= bounds["drawdown"],
        "slack": CVaR(LOSSES, 0.99) <= bounds["slack"],
    }
    rows = pd.DataFrame({"a": [1], "b": [1]}, index=["pair"])
    options = {"lower": 0, "budget": 1, "A_ub": rows, "b_ub": [bounds["pair"]], "tol": 1e-9}
    return co.minimize(CVaR(LOSSES), limits, **options)


@pytest.mark.parametrize("name", BOUNDS)
def test_each_price_is_what_moving_the_bound_changes(name):
    solution, step = mandate(), 1e-6
    row = solution.limit_table()[name]
    change = (mandate(**{name: BOUNDS[name] + step}).objective - solution.objective) / step
    assert row["price"] == pytest.approx(change, abs=1e-5, rel=1e-3)
    assert row["slack"] >= 0
    assert row["slack"] == pytest.approx(abs(row["bound"] - row["value"]), abs=1e-9)
    assert row["slack"] * row["price"] == pytest.approx(0, abs=1e-8)


def test_the_values_are_those_of_the_terms_as_written():
    solution = mandate()
    table = solution.limit_table()
    for name, limit in solution.problem.limits.items():
        assert table[name]["value"] == pytest.approx(limit.term(solution))
    assert json.loads(json.dumps(table.to_dict())) == table.to_frame().to_dict("index")
    assert list(table) == list(BOUNDS)
    assert str(table).split()[:5] == ["value", "bound", "slack", "price", "turnover"]


def test_caps_that_are_arguments_and_bounds_have_rows_which_outlive_the_data():
    losses = LOSSES.to_numpy().copy()
    solution = co.minimize_cvar(losses, max_mean=0.5, upper=0.2)
    losses[:] = 0
    table = solution.limit_table(bounds=True)
    assert table["max_mean"]["value"] == pytest.approx(solution.mean)
    assert table["budget"]["price"] == solution.shadow_prices["budget"]
    assert {f"upper[{at}]" for at in np.flatnonzero(solution.x == 0.2)} < table.keys()
    assert co.minimize_cvar(LOSSES).limit_table().to_frame().shape == (0, 4)


def attempt(**changes):
    options = {"lower": 0, "budget": 1} | changes
    make = {
        "cap": lambda bound: CVaR(LOSSES) <= bound,
        "floor": lambda bound: Linear({"a": 1, "b": 1}) >= bound,
        "other": lambda bound: Linear({"c": 1}) >= bound,
        "exact": lambda bound: Linear({"a": 1}) == bound,
    }
    limits = {name: make[name](options.pop(name)) for name in make if name in options}
    return co.minimize(Mean(LOSSES), limits | {"idle": Absolute() <= 50}, **options)


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ({"upper": 0.1}, {"upper", "budget"}),
        ({"floor": 0.7, "upper": 0.3}, {"floor", "upper"}),
        ({"floor": 0.7, "other": 0.4}, {"floor", "other", "budget", "lower"}),
        ({"cap": 0.5}, {"cap", "budget"}),
        ({"exact": 0.5, "upper": 0.4}, {"exact", "upper"}),
        ({"exact": -0.5}, {"exact", "lower"}),
        ({"exact": 0.04, "min_position": 0.1, "upper": 1}, {"exact", "min_position"}),
        ({"upper": 0.3, "max_assets": 2}, {"upper", "budget", "max_assets"}),
        ({"upper": 0.4, "min_position": 0.35}, {"upper", "budget", "lower", "min_position"}),
    ],
)
def test_a_clash_is_least_and_each_nearest_bound_is_just_enough(given, names):
    with pytest.raises(co.InfeasibleError) as caught:
        attempt(**given)
    error = pickle.loads(pickle.dumps(caught.value))
    assert set(error.limits) == names == set(error.nearest)
    for name, bound in error.nearest.items():
        if bound is None:
            continue
        assert attempt(**given | {name: bound}).certificate.violation <= 1e-7
        before = ({"lower": 0, "budget": 1} | given)[name]
        short = bound - 1 if name == "max_assets" else bound + 1e-3 * (before - bound)
        with pytest.raises(co.InfeasibleError):
            attempt(**given | {name: short})
    assert None not in error.nearest.values()


def test_no_bound_will_do_beside_a_second_clash():
    with pytest.raises(co.InfeasibleError) as caught:
        attempt(exact=-0.5, other=0.9, upper=0.5)
    assert set(caught.value.nearest.values()) == {None}


@pytest.mark.parametrize("solve", [co.minimize_cvar, co.maximize_ratio, co.efficient_frontier])
def test_every_way_in_explains_bounds_by_name(solve):
    with pytest.raises(co.InfeasibleError) as caught:
        solve(LOSSES, upper=dict.fromkeys("abcde", 0.1) | {"f": 0.2})
    assert caught.value.nearest["upper"] == pytest.approx(
        dict.fromkeys("abcde", 0.15) | {"f": 0.25}
    )


def test_a_limit_between_two_terms_is_the_left_side_less_the_right(tmp_path):
    b, c, options = Linear({"b": 1}), Linear({"c": 1}), {"lower": 0, "budget": 1}
    for limit in (b >= c + 0.6, b - 0.6 >= c):
        solution = co.minimize(CVaR(LOSSES), [limit], **options)
        solution.save(tmp_path / "proof.npz")
        for each in (solution, co.load(tmp_path / "proof.npz")):
            row = each.limit_table()[0]
            assert row["price"] > 0 <= row["bound"] == pytest.approx(row["value"])
    with pytest.raises(co.InfeasibleError) as caught:
        co.minimize(CVaR(LOSSES), [b - 2 >= c], **options)
    assert caught.value.nearest[0] == pytest.approx(-1)
