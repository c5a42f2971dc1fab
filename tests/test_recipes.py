"""Run the code of docs/recipes.md, and check each recipe by a computation of its own."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text(encoding="utf-8")


def run(heading, changes=()):
    """Return the names that the page's first block and one recipe define, with any changes."""
    intro, *sections = PAGE.split("\n## ")
    (section,) = (each for each in sections if each.startswith(heading))
    code = "".join(re.findall(r"(?s)```python\n(.*?)```", intro + section))
    for old, new in changes:
        assert old in code
        code = code.replace(old, new)
    exec(code, names := {})
    return names


def tail_mean(values, count=25):
    """Return the mean of the largest in each column: 25 are 5% of the page's 500 rows."""
    return np.sort(values, axis=0)[-count:].mean(axis=0)


def tail_program(losses):
    """Return the CVaR's coefficients and its rows, over x, alpha and each row's excess."""
    n, d = losses.shape
    risk = np.r_[np.zeros(d), 1, np.full(n, 1 / (0.05 * n))]
    return risk, sparse.hstack([losses, -np.ones((n, 1)), -sparse.eye(n)])


def pad(rows, width):
    rows = np.atleast_2d(rows)
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])


@pytest.mark.parametrize(("cap", "least_cash"), [(1.5, 0), (6, -0.5)])
def test_cash(cap, least_cash):
    borrowing = re.search(r"`(lower=dict.*?)`", PAGE)[1]
    page = run("Cash", [("1.5], lower=0", f"{cap}], {borrowing}")] if least_cash else [])
    # With cash as the rest of the budget, the loss is the assets' excess loss less the interest.
    excess = page["losses"].to_numpy() + 0.01
    risk, rows = tail_program(excess)
    best = linprog(
        pad(excess.mean(axis=0), len(risk)),
        sparse.vstack([rows, risk[None], pad(np.ones(6), len(risk))]),
        np.r_[np.zeros(500), cap + 0.01, 1 - least_cash],
        bounds=[(0, None)] * 6 + [(None, None)] + [(0, None)] * 500,
    )
    x = best.x[:6]
    assert_allclose(page["cautious"].x, [*x, 1 - x.sum()], atol=1e-6)
    assert (x.sum() > 1) == (least_cash < 0)


def test_a_sector_map():
    page = run("A sector map")
    risk, rows = tail_program(page["losses"].to_numpy())
    sectors = [[1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, -1, -1, 0, 0]]
    best = linprog(
        risk,
        sparse.vstack([rows, pad(sectors, len(risk))]),
        np.r_[np.zeros(500), 0.3, 0.25, -0.3],
        pad(np.ones(6), len(risk)),
        [1],
        bounds=[(0, None)] * 6 + [(None, None)] + [(0, None)] * 500,
    )
    assert_allclose(page["spread"].x, best.x[:6], atol=1e-6)
    prices = [page["spread"].shadow_prices[name] for name in page["limits"]]
    assert_allclose(prices, best.ineqlin.marginals[-3:] * [1, 1, -1], atol=1e-6)
    with pytest.raises(KeyError, match="oil"):
        run("A sector map", [(' "oil": "resources",', "")])
    with pytest.raises(KeyError, match="oil"):
        run("A sector map", [('"oil": "resources"', '"oil": None')])


def test_whole_lots_are_the_best_of_all():
    page = run("Whole lots")
    prices, capital = page["lot_price"], page["capital"]
    orders = [()]
    for place, price in enumerate(prices):
        orders = [
            (*order, count)
            for order in orders
            for count in range(int(capital - prices[:place] @ order) // price + 1)
        ]
    orders = np.array(orders)
    orders = orders[orders @ prices >= 0.98 * capital]
    risks = tail_mean(page["losses"].to_numpy() @ (orders * prices / capital).T)
    assert page["order"].tolist() == orders[risks.argmin()].tolist()
    assert page["check"].lower_bound < page["check"].objective == pytest.approx(risks.min())


def test_the_price_of_a_new_deal_is_the_premium_at_which_it_is_first_taken():
    page = run("The price of a new deal")
    price, co = page["with_deal"](1e-6).shadow_prices["lower"][-1], page["co"]
    both = page["book"].assign(deal=page["offer"])
    caps = [page["CVaR"](both, 0.95) <= 2, page["CVaR"](both, 0.99) <= 3]
    for factor, is_taken in ((0.99, False), (1.01, True)):
        objective = page["Mean"](both) - page["Linear"]({"deal": factor * price})
        assert (co.minimize(objective, caps, lower=0).weights["deal"] > 1e-9) == is_taken
