"""The judge's other half: nudge multipliers so that they prove more.

An intercept or a short position can run off to infinity, so any gradient left on it ruins the
bound. Each multiplier can move by about its slack, and moves the gradient along its own direction.
The least move that cancels the gradient is a weighted least-squares problem.

Nothing here is trusted. Each result is repaired, and its bound is computed afresh.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from cvar_opt._certify.bound import Bound, Lagrangian
from cvar_opt._certify.dual import Dual
from cvar_opt._certify.point import Point
from cvar_opt._data.clock import check_clock, until
from cvar_opt._data.matrices.stepwise import cholesky, symmetric_product
from cvar_opt._data.types import Floats, Indices, Mask
from cvar_opt._model.losses.parts import ROUNDINGS, VANISHING, rescaled

_MOST_ROUNDS = 10  # one usually does, but multipliers that should be zero get there by degrees
_FLAT = 1e-9  # of the scale: a curvature that a solver's last residual, of 1e-8, outweighs
_PROGRESS = 0.7  # a round that leaves more of the residual has met multipliers with no slack
_ENOUGH = 0.5  # of tol: a gap that allows for what breaches add to it
_FAR = 1e3  # times the size of x: a solver's last residual, over such a distance, is about tol
_NEAR_MISS = 1e-4  # a relative gap that a solver's residuals alone can explain
_EQUALITY_STEP = 10.0  # an equality's price is free, so it moves this much sooner than the rest
_WELL_CONDITIONED = 1e-5  # the least Cholesky pivot that leaves five digits of the solution
_MOST_BY_SVD = 600  # variables: it then takes a tenth of a second, and no clock can stop it
_REFINEMENTS = 3  # each gains several digits wherever the shift is small beside the matrix


def improve(
    point: Point, first: Lagrangian, tol: float, expired: Callable[[], bool]
) -> tuple[Lagrangian, Bound]:
    """Return the best Lagrangian that a first one leads to, with its bound."""
    scale, bound = point.scale, first.minimum(point)
    if point.objective - bound.value <= (allowed := _ENOUGH * tol * scale.of(0)):
        return first, bound
    tried = [(first, bound)]

    def is_enough() -> bool:
        return point.objective - max(each.value for _, each in tried) <= allowed

    def balance_last() -> None:
        with until(expired):
            tried.extend(_balanced_in_turn(point, *tried[-1], tol))

    balance_last()
    vanishes = abs(point.objective - point.model.constant) <= ROUNDINGS * scale.of(0)
    if vanishes or scale.is_rounding(0) or _runaway(point, *tried[-1]).any():
        # Here even a trace of a price on a slack limit weakens the bound.
        for simplify in (partial(_complementary, point, tol=tol), _idle):
            if not is_enough():
                tried.append((simpler := simplify(first), simpler.minimum(point)))
                balance_last()
    return max(tried, key=lambda pair: pair[1].value)


def absorbed(point: Point, lagrangian: Lagrangian) -> Lagrangian:
    """Let each variable on a kink take the slope there that best cancels its gradient."""
    model = point.model
    for term, state in enumerate(point.states if model.has_kinks else ()):
        dual, value = lagrangian.dual, model.slices[term].start
        if not (price := lagrangian.prices[value]):
            continue
        if (own := state.absorb(dual.terms[term], lagrangian.slopes(point.x) / price)) is not None:
            terms = (*dual.terms[:term], model.terms[term].repair(own), *dual.terms[term + 1 :])
            known = {key: each for key, each in lagrangian.minorants.items() if key != value}
            lagrangian = Lagrangian(model, replace(dual, terms=terms), known)
    return lagrangian


def fit_equality_prices(lagrangian: Lagrangian, x: Floats, unit: Floats | float) -> Dual:
    """Return the multipliers, with the equalities priced to cancel the gradient where x is free."""
    dual, gradient = lagrangian.dual, np.nan_to_num(lagrangian.slopes(x), posinf=0, neginf=0)
    return replace(dual, linear=dual.linear + lagrangian.model.fit_prices(x, gradient, unit))


def _balanced_in_turn(
    point: Point, lagrangian: Lagrangian, bound: Bound, tol: float
) -> Iterator[tuple[Lagrangian, Bound]]:
    """Balance the gradient by small moves, and if an intercept still runs away, by large ones."""
    last = None
    for last in _balancing(point, lagrangian, bound, tol, False):
        yield last
    if last and not point.model.penalized.all() and _runaway(point, *last).any():
        yield from _balancing(point, lagrangian, bound, tol, True)


def _balancing(
    point: Point, lagrangian: Lagrangian, bound: Bound, tol: float, rescale: bool
) -> Iterator[tuple[Lagrangian, Bound]]:
    """Yield Lagrangians whose gradient is ever nearer to zero where it weakens the bound."""
    if not _unbalanced(point, lagrangian, bound, tol).any():
        return
    model, x = point.model, point.x
    lower, upper = model.box
    loose = (upper - lower > _FAR * _size(point)) & (model.constraints.distance_to_bounds(x) > 0)
    variables = loose & _is_flat(point, lagrangian)  # any move could set these off too
    for _ in range(_MOST_ROUNDS):
        check_clock()
        if not (unbalanced := _unbalanced(point, lagrangian, bound, tol)).any():
            return
        known, variables = variables[unbalanced].all(), variables | unbalanced
        # Rounding on the others can hide the progress of those whose parts are all tiny.
        groups = np.array([variables, unbalanced])
        before = groups @ np.abs(lagrangian.slopes(x))
        moved = _balanced(point, lagrangian, np.flatnonzero(variables), rescale)
        lagrangian = Lagrangian(model, moved.repaired(model))
        bound = lagrangian.minimum(point)
        yield lagrangian, bound
        if known and not (groups @ np.abs(lagrangian.slopes(x)) < _PROGRESS * before).any():
            return


def _size(point: Point) -> Floats:
    return np.maximum(point.scale.of_variables, np.abs(point.x))


def _is_flat(point: Point, lagrangian: Lagrangian) -> Mask:
    """Mark the variables with no curvature to speak of, as under a slack cap's price."""
    return lagrangian.curvature * _size(point) ** 2 <= _FLAT * point.scale.of(0)


def _runaway(point: Point, lagrangian: Lagrangian, bound: Bound) -> Mask:
    far = bound.distances() > _FAR * _size(point)
    return far & _is_flat(point, lagrangian) & (lagrangian.gradient != 0) if far.any() else far


def _unbalanced(point: Point, lagrangian: Lagrangian, bound: Bound, tol: float) -> Mask:
    """Return the variables that run away, or else those whose residuals alone make it miss tol."""
    runaway, scale = _runaway(point, lagrangian, bound), point.scale.of(0)
    if runaway.any() or not (gap := point.objective - bound.value) > tol * scale:
        return runaway
    x, distances = point.x, point.model.constraints.distance_to_bounds(point.x)
    # A light ridge magnifies the residuals, so there a near miss shows in their size at x.
    residuals = np.abs(lagrangian.slopes(x)) @ np.abs(x) if lagrangian.curvature.any() else gap
    if min(gap, residuals) >= _NEAR_MISS * scale:
        return runaway
    # A variable that is all but on a bound may keep the slope that holds it there.
    lost = lagrangian.parts(x, lagrangian.gradient) - bound.parts
    inside = (distances > 0) & (np.maximum(distances, bound.distances()) > tol * _size(point))
    return inside & (gap - lost[inside].sum() <= tol * scale)


def _balanced(point: Point, lagrangian: Lagrangian, free: Indices, rescale: bool) -> Dual:
    """Return multipliers under which the gradient at x is nearly zero on the free variables."""
    model, dual = point.model, lagrangian.dual
    residual, gram = lagrangian.slopes(point.x)[free], np.zeros((len(free), len(free)))
    moves = [
        term.moves(own, prices, free, rescale)
        for (term, prices), own in zip(model.by_term(lagrangian.prices), dual.terms, strict=True)
    ]
    slopes = np.zeros((len(lagrangian.prices), len(free)))
    for value, each in lagrangian.minorants.items():
        slopes[value] = each.slopes(point.x)[free]
    # The price of a cap or an inequality must stay positive, so it moves in proportion to itself.
    by_caps = dual.caps[:, None] * (model.mix[1:] @ slopes)
    gram += sum(each.gram for each in moves) + by_caps.T @ by_caps
    (rows,) = np.nonzero(model.constraints.equal | (dual.linear > 0))
    matrix, equal = model.constraints.rows(rows)[:, free], model.constraints.equal[rows]
    prices = dual.linear[rows]
    steps = np.where(equal, _equality_steps(matrix, gram.diagonal(), residual), prices)
    by_rows = steps[:, None] * matrix

    amounts = _solve(gram + symmetric_product(by_rows.T, by_rows.T), -residual)
    rates, linear = by_rows @ amounts, dual.linear.copy()
    moved = prices + steps * rates
    moved *= np.abs(moved) > VANISHING * np.abs(prices)
    linear[rows] = np.where(equal, moved, rescaled(prices, 1 + rates))
    return Dual(
        rescaled(dual.caps, 1 + by_caps @ amounts),
        linear,
        tuple(each.apply(amounts) for each in moves),
    )


def _equality_steps(matrix: Floats, diagonal: Floats, residual: Floats) -> Floats:
    """Return moves in the rows' prices that outweigh the others on the least sensitive variable."""
    sizes = np.where(diagonal > 0, np.sqrt(diagonal), np.abs(residual).max())
    steps = np.min(sizes / np.abs(matrix), axis=1, where=matrix != 0, initial=np.inf)
    return np.where(steps < np.inf, _EQUALITY_STEP * steps, 0.0)


def _complementary(point: Point, lagrangian: Lagrangian, tol: float) -> Lagrangian:
    """Drop the prices of the slack limits, and take each penalty's own slopes at x."""
    model, dual, x = point.model, lagrangian.dual, point.x
    constraints, exact = model.constraints, Dual.read_off(point, np.zeros_like(model.used))
    scales = np.array([point.scale.of(1 + cap) for cap in range(len(model.caps))])
    tight = constraints.rhs - constraints.matrix @ x <= tol * constraints.row_sizes(x)
    choices = zip(model.terms, dual.terms, exact.terms, strict=True)
    dual = Dual(
        dual.caps * (point.cap_slack <= tol * scales),
        dual.linear * (tight | constraints.equal),
        tuple(own if term.has_rows else slopes for term, own, slopes in choices),
    )
    of_rows = [model.terms[term].has_rows for term, _ in model.owners]
    known = {value: each for value, each in lagrangian.minorants.items() if of_rows[value]}
    if constraints.equal.any():
        dual = fit_equality_prices(Lagrangian(model, dual, known), x, np.abs(x))
    return absorbed(point, Lagrangian(model, dual, known))


def _idle(lagrangian: Lagrangian) -> Lagrangian:
    """Drop all prices and turn every piece off: a poor bound, but often a finite one."""
    model, dual = lagrangian.model, lagrangian.dual
    terms = tuple(term.idle(own) for term, own in zip(model.terms, dual.terms, strict=True))
    return Lagrangian(model, Dual(0 * dual.caps, 0 * dual.linear, terms).repaired(model))


def _solve(gram: Floats, target: Floats) -> Floats:
    if not (np.isfinite(gram).all() and np.isfinite(target).all()):
        return np.zeros_like(target)
    size = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    gram, target = gram / size / size[:, None], target / size
    if len(gram) > _MOST_BY_SVD:
        return _by_shifted_cholesky(gram, target) / size
    with suppress(np.linalg.LinAlgError):
        if np.linalg.cholesky(gram).diagonal().min() > _WELL_CONDITIONED:
            return np.linalg.solve(gram, target) / size
    return np.linalg.lstsq(gram, target, rcond=np.finfo(np.float64).eps * 4)[0] / size


def _by_shifted_cholesky(gram: Floats, target: Floats) -> Floats:
    """Return about the least-squares solution, by iterated Tikhonov regularisation."""
    from scipy.linalg import cho_solve  # SciPy is slow to import

    try:
        upper = cholesky(gram + _WELL_CONDITIONED**2 * np.eye(len(gram))).T
    except np.linalg.LinAlgError:
        return np.zeros_like(target)
    solve = partial(cho_solve, (upper, False), check_finite=False)
    reachable, amounts = gram @ solve(target), np.zeros_like(target)
    reachable += gram @ solve(target - reachable)
    for _ in range(_REFINEMENTS):
        amounts += solve(reachable - gram @ amounts)
    return amounts
