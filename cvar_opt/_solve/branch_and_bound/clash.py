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
_MOST_ENTRIES = 2**21  # of limits by choices by variables: with more, a cut costs more than a node


def has_too_few_positions(workspace: Workspace, model: Model, node: Node) -> bool:
    """Tell whether some prices prove that no portfolio in a node meets the limits."""
    choices, n_limits = _choices(model, node), len(model.caps) + len(model.constraints.rhs)
    if not 0 < n_limits * choices.size <= _MOST_ENTRIES:
        return False
    shares, sides = _limits_by_variable(model, node, choices)
    if not len(sides):
        return False
    prices, excesses = np.full(len(sides), 1 / len(sides)), list[Floats]()
    while len(excesses) < _MOST_CUTS and not workspace.monitor.expired:
        excesses.append(_cheapest(shares, prices, node).sum(axis=1) - sides)
        if prices @ excesses[-1] > _CLASH:
            return True
        # The prices under which the portfolios seen so far do worst are those of a matrix game.
        game = Problem(-np.array(excesses), 1.0, lower=0.0, budget=1.0)
        best = workspace.beside(game._model, workspace.tol).solve_natively()
        if -best.certificate.objective <= _CLASH:
            return False
        prices = np.maximum(best.x, 0)
    return False


def _cheapest(shares: Floats, prices: Floats, node: Node) -> Floats:
    """Return each variable's share of each limit, in the portfolio that costs least."""
    costs, variables = np.tensordot(prices, shares, 1), np.arange(shares.shape[2])
    choices = 1 + costs[1:].argmin(axis=0)
    gains = np.where(node.undecided, costs[0] - costs[choices, variables], 0.0)
    held = ~node.undecided
    held[np.argsort(-gains)[: min(node.quota, np.count_nonzero(gains > 0))]] = True
    return shares[:, choices * held, variables]


def _limits_by_variable(model: Model, node: Node, choices: Floats) -> tuple[Floats, Floats]:
    """Return the shares (limits, choices, variables) and the right-hand sides, in units near 1."""
    matrix, sides = model.constraints.as_inequalities()
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    with np.errstate(all="ignore"):  # a limit that is not finite on every choice is left out
        limits = [(np.where(matrix[:, None] == 0, 0.0, matrix[:, None] * choices), sides)]
        limits += filter(
            None, (_cap_by_variable(model, at, choices) for at in range(len(model.caps)))
        )
        shares, sides = map(np.concatenate, zip(*limits, strict=True))
        limits += [_covers(shares, sides, node), _capacities(shares, sides, node)]
        shares, sides = map(np.concatenate, zip(*limits, strict=True))
        sizes = np.abs(shares).max(axis=1).sum(axis=1) + np.abs(sides)
    usable = (sizes > 0) & (sizes < np.inf)
    return shares[usable] / sizes[usable, None, None], sides[usable] / sizes[usable]


def _choices(model: Model, node: Node) -> Floats:
    """Return a row of zeros, for not holding a variable, and then the ways of holding it.

    Those are its bounds, least positions and kinks. Between them, every share is linear.
    """
    least, (lower, upper) = node.positions.least, model.within(node.lower, node.upper).box
    kinks = [term.center for term in model.terms if term.center is not None]
    held = np.unique([lower, upper, least, -least, *kinks], axis=0)
    held = np.where(np.abs(held) < least, np.copysign(least, held), held)
    # A side that is too short for a position gives way to the other.
    low = np.where(node.undecided & (lower > -least) & (upper >= least), least, -np.inf)
    high = np.where(node.undecided & (upper < least) & (lower <= -least), -least, np.inf)
    held = np.clip(held, np.maximum(lower, low), np.minimum(upper, high))
    return np.vstack([np.zeros(len(least)), held])


def _cap_by_variable(model: Model, cap: int, choices: Floats) -> tuple[Floats, Floats] | None:
    """Return a cap's shares and right-hand side, unless it is more than a sum over variables."""
    shares, side = np.zeros(choices.shape), float(model.caps[cap])
    for value in np.flatnonzero(weights := model.mix[1 + cap]):
        term, place = model.owners[value]
        parts = model.terms[term].by_variable(place, choices)
        if parts is None or model.terms[term].has_rows:  # a mean's slopes may be all rounding
            return None
        side, shares = side - weights[value] * parts[0], shares + weights[value] * parts[1]
    return shares[None], np.array([side])


def _covers(shares: Floats, sides: Floats, node: Node) -> tuple[Floats, Floats]:
    """Return limits on counts: so many of the variables that help to meet a limit must be held."""
    idle, best = shares[:, 0], shares[:, 1:].min(axis=1)
    unheld = np.where(node.undecided, idle, best)
    gains = np.where(node.undecided, np.maximum(idle - best, 0), 0.0)
    excess = unheld.sum(axis=1) - sides - _CLASH * (np.abs(unheld).sum(axis=1) + np.abs(sides))
    needy = (excess > 0) & ~np.isnan(gains).any(axis=1)
    reached = np.cumsum(-np.sort(-gains[needy]), axis=1) * (1 + _CLASH)
    counts = 1.0 + np.count_nonzero(reached < excess[needy, None], axis=1)
    is_held = np.arange(shares.shape[1])[:, None] > 0
    return -1.0 * (gains[needy, None] > 0) * is_held, -counts


def _capacities(shares: Floats, sides: Floats, node: Node) -> tuple[Floats, Floats]:
    """Return what each limit allows for the number of its variables that are held.

    Under a cap of 0.13, n positions of at most 0.1 hold no more than 0.07 + 0.03 n. That is the
    residual capacity inequality of Magnanti, Mirchandani and Vachani.
    """
    most = shares[:, 1:].max(axis=1)
    unheld = np.where(node.undecided, shares[:, 0], most)
    uses = np.where(node.undecided, np.maximum(most - unheld, 0), 0.0)
    left = sides - unheld.sum(axis=1) + _CLASH * (np.abs(unheld).sum(axis=1) + np.abs(sides))
    kept = (left > 0) & (left < uses.sum(axis=1))
    largest = uses[kept].max(axis=1)
    n_full, rest = np.divmod(left[kept], largest)
    is_held = (np.arange(shares.shape[1])[:, None] > 0) * (uses[kept, None] > 0)
    side = unheld[kept].sum(axis=1) + n_full * (largest - rest)
    return shares[kept] - rest[:, None, None] * is_held, side
