"""A proof, with no tree, that too few positions are allowed for the limits to be met.

A node's relaxation spreads a little over every asset, so it meets a turnover limit or a floor in
each sector that no portfolio of a few assets can. A tree would have to try every choice of them.

Linear limits and `Absolute` limits are sums over the variables. So is any priced sum of them, and
its least value over all allowed portfolios is found by sorting. If that is above zero, no portfolio
meets them all (Lagrangian relaxation). The prices are sought by Kelley's cutting planes.
"""

import numpy as np

from cvar_opt._data.types import Floats
from cvar_opt._model.model import Model
from cvar_opt._model.positions import Node
from cvar_opt._model.problem import Problem
from cvar_opt._solve.workspace import Workspace

_CLASH = 1e-9  # of a limit's size: far over the rounding of its sum, and far under the default tol
_MOST_CUTS = 200  # a clash of a few limits takes a few dozen
_MOST_ENTRIES = 2**20  # of limits by variables: with more, a cut costs as much as a node


def has_too_few_positions(workspace: Workspace, model: Model, root: Node) -> bool:
    """Tell whether some prices prove that no portfolio in the root meets the limits."""
    if not 0 < (len(model.caps) + len(model.constraints.rhs)) * model.n_variables <= _MOST_ENTRIES:
        return False
    shares, sides = _limits_by_variable(model, root)
    if not len(sides):
        return False
    prices, excesses = np.full(len(sides), 1 / len(sides)), list[Floats]()
    while len(excesses) < _MOST_CUTS and not workspace.monitor.expired:
        excesses.append(_cheapest(shares, prices, root).sum(axis=1) - sides)
        if prices @ excesses[-1] > _CLASH:
            return True
        # The prices under which the portfolios seen so far do worst are those of a matrix game.
        game = Problem(-np.array(excesses), 1.0, lower=0.0, budget=1.0)
        best = workspace.beside(game._model, workspace.tol).solve_natively()
        if -best.certificate.objective <= _CLASH:
            return False
        prices = np.maximum(best.x, 0)
    return False


def _cheapest(shares: Floats, prices: Floats, root: Node) -> Floats:
    """Return each variable's share of each limit, in the portfolio that costs least."""
    costs, variables = np.tensordot(prices, shares, 1), np.arange(shares.shape[2])
    choices = 1 + costs[1:].argmin(axis=0)
    gains = np.where(root.undecided, costs[0] - costs[choices, variables], 0.0)
    held = ~root.undecided
    held[np.argsort(-gains)[: min(root.quota, np.count_nonzero(gains > 0))]] = True
    return shares[:, choices * held, variables]


def _limits_by_variable(model: Model, root: Node) -> tuple[Floats, Floats]:
    """Return the shares (limits, choices, variables) and the right-hand sides, in units near 1.

    Choice 0 is not to hold a variable. Between the other choices every share is linear.
    """
    matrix, sides = model.constraints.as_inequalities()
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    choices = _choices(
        model, root, *_tightened(matrix, sides, model.within(root.lower, root.upper))
    )
    with np.errstate(invalid="ignore"):  # a zero entry leaves out even an unbounded variable
        shares = np.where(matrix[:, None] == 0, 0.0, matrix[:, None] * choices)
        caps = [_cap_by_variable(model, cap, choices) for cap in range(len(model.caps))]
        for own, side in filter(None, caps):
            shares, sides = np.concatenate([shares, own[None]]), np.append(sides, side)
        covers, counts = _covers(shares, sides, root)
    shares, sides = np.concatenate([shares, covers]), np.append(sides, counts)
    sizes = np.abs(shares).max(axis=1).sum(axis=1) + np.abs(sides)
    usable = (sizes > 0) & (sizes < np.inf)
    return shares[usable] / sizes[usable, None, None], sides[usable] / sizes[usable]


def _tightened(matrix: Floats, sides: Floats, box: Model) -> tuple[Floats, Floats]:
    """Return the bounds, narrowed by each linear limit: no asset exceeds its sector's cap."""
    lower, upper = box.box
    with np.errstate(all="ignore"):
        ends = np.where(matrix > 0, lower, upper)
        least = np.where(matrix == 0, 0.0, matrix * ends)
        slack = sides - least.sum(axis=1) + _CLASH * (np.abs(sides) + np.abs(least).sum(axis=1))
        others = ends + np.maximum(slack, 0)[:, None] / matrix
    known = np.isfinite(others)
    return (
        np.maximum(lower, others.max(axis=0, where=known & (matrix < 0), initial=-np.inf)),
        np.minimum(upper, others.min(axis=0, where=known & (matrix > 0), initial=np.inf)),
    )


def _choices(model: Model, root: Node, lower: Floats, upper: Floats) -> Floats:
    """Return 0, and then each variable's bounds, least positions and kinks, as rows."""
    least = root.positions.least
    kinks = [term.center for term in model.terms if term.center is not None]
    held = np.array([lower, upper, least, -least, *kinks])
    held = np.where(np.abs(held) < least, np.copysign(least, held), held)
    # A side that is too short for a position gives way to the other.
    low = np.where((lower > -least) & (upper >= least), np.maximum(lower, least), lower)
    high = np.where((upper < least) & (lower <= -least), np.minimum(upper, -least), upper)
    held = np.clip(
        held, np.where(root.undecided, low, lower), np.where(root.undecided, high, upper)
    )
    return np.vstack([np.zeros(len(least)), held])


def _cap_by_variable(model: Model, cap: int, choices: Floats) -> tuple[Floats, float] | None:
    """Return a cap's shares and right-hand side, unless it is more than a sum over variables."""
    shares, side = np.zeros(choices.shape), float(model.caps[cap])
    for value in np.flatnonzero(weights := model.mix[1 + cap]):
        term, place = model.owners[value]
        if (parts := model.terms[term].by_variable(place, choices)) is None:
            return None
        side, shares = side - weights[value] * parts[0], shares + weights[value] * parts[1]
    return shares, side


def _covers(shares: Floats, sides: Floats, root: Node) -> tuple[Floats, Floats]:
    """Return limits on counts: so many of the variables that help to meet a limit must be held."""
    idle, best = shares[:, 0], shares[:, 1:].min(axis=1)
    unheld = np.where(root.undecided, idle, best)
    gains = np.where(root.undecided, np.maximum(idle - best, 0), 0.0)
    excess = unheld.sum(axis=1) - sides - _CLASH * (np.abs(unheld).sum(axis=1) + np.abs(sides))
    needy = (excess > 0) & ~np.isnan(gains).any(axis=1)
    reached = np.cumsum(-np.sort(-gains[needy]), axis=1) * (1 + _CLASH)
    counts = 1.0 + np.count_nonzero(reached < excess[needy, None], axis=1)
    is_held = np.arange(shares.shape[1])[:, None] > 0
    return -1.0 * (gains[needy, None] > 0) * is_held, -counts
