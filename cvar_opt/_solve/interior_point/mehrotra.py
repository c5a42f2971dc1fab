"""Mehrotra's predictor-corrector method (Nocedal and Wright, sections 14.2 and 19.3)."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cvar_opt._data.clock import until
from cvar_opt._data.types import Floats
from cvar_opt._model.standard_form.program import Program, Result, Status
from cvar_opt._solve.interior_point.equations import Pairs
from cvar_opt._solve.interior_point.newton import NewtonSystem

_MOST_ITERATIONS = 300  # ten times what a solve takes, to allow for restarts
_SLOW = 60  # iterations: twice what a solve takes
_CENTERING_POWER = 3  # Mehrotra's, of the share of the gap that the affine step would leave
_QUARTER = 0.25  # of a square that a Newton step towards its zero leaves
_SHORT_STEP = 0.1  # of a full Newton step
_TO_BOUNDARY = 0.99, 0.9999  # the least and the most of the way that a step goes

# The method has jammed if its first two steps add up to a short one, or its last few to this much.
_JAM_STEPS, _JAM_LENGTH = 6, 3 * _SHORT_STEP
_UNDER_WAY = 3  # steps that add up to this leave at most exp(-3) of the first residuals
_RESTART_GROWTH = 30  # of the first gap, after a jam
_MOST_GROWTH = 1e6  # four such restarts

# Iterations without progress to wait. Once the gap is under the target, or negligible beside the
# error, what is left is rounding. Before that, the point may have far to go, and the error rises.
_PATIENCE_AT_TARGET, _PATIENCE_AT_NEGLIGIBLE, _PATIENCE = 3, 8, 100
_NEGLIGIBLE = 1e-6  # of the error
_REFINED = 0.7  # of the error: a refining step that leaves more is no progress


@dataclass(frozen=True, eq=False)
class Goal:
    """Start at a duality gap of about `gap`, with these prices on the caps.

    Stop when the gap, plus what the residuals could cost over a distance `radius`, is `target`.
    """

    gap: float
    cap_prices: Floats
    target: float
    radius: float


def interior_point(program: Program, goal: Goal, expired: Callable[[], bool]) -> Result:
    """Follow the central path until the error meets the goal, or stops falling."""
    system, trace, status = NewtonSystem(program), [], Status.TIME_LIMIT
    best, least_error, since_best = None, math.inf, 0
    with np.errstate(all="ignore"):  # a breakdown shows as NaN, and the best iterate stands
        with until(bool):  # the caller's deadline may end an iteration halfway
            for objective, gap in _iterates(system, goal):
                error = gap + _cost_of_residual(system, goal.radius)
                trace.append((time.perf_counter(), objective, error))
                since_best += 1
                if best is None or error < least_error:
                    if gap >= goal.target or error < _REFINED * least_error:
                        since_best = 0
                    best, least_error = system.save(), error
                if reason := _reason_to_stop(gap, error, since_best, goal, expired):
                    status = reason
                    break
            else:
                status = Status.ITERATION_LIMIT
        assert best is not None
        system.restore(best)
        blocks = tuple(block.result(system.variables) for block in system.blocks)
    bound_prices = system.box.multipliers[:, : system.n_x]
    return Result(
        status,
        system.variables[: system.n_x],
        system.prices,
        bound_prices,
        blocks,
        trace,
        len(trace) - 1,
        float(np.abs(system.variables[system.n_x :]).max(initial=0)),
    )


def _iterates(system: NewtonSystem, goal: Goal) -> Iterator[tuple[float, float]]:
    """Move the system from point to point, and yield the objective and the duality gap at each."""
    first_gap, lengths = goal.gap, list[float]()
    system.start(first_gap, goal.cap_prices)
    for iteration in range(_MOST_ITERATIONS):
        objective = system.update_residual()
        gap = float(system.pairs.slacks @ system.pairs.multipliers)
        yield objective, gap
        if iteration == _SLOW:
            # The weighted path lets light rows come so near their bounds that they cut every step
            # short. Go halfway to the classical path, on which all pairs weigh the same.
            system.pairs.weights[:] = (system.pairs.weights + 1 / len(system.pairs.weights)) / 2
        if _jammed(lengths) and first_gap < _MOST_GROWTH * goal.gap:
            # The optimum is farther off than the start allowed for, so start more loosely.
            first_gap, lengths = _RESTART_GROWTH * max(first_gap, gap), []
            system.start(first_gap, goal.cap_prices)
            continue
        system.factorize()
        primal, dual = _refine(system) if gap < goal.target else _predict_and_correct(system, gap)
        for block in system.curved:
            primal = dual = block.line_search(min(primal, dual), gap)
        system.move(primal, dual)
        lengths.append(min(primal, dual))


def _predict_and_correct(system: NewtonSystem, gap: float) -> tuple[float, float]:
    """Take the affine step, see how far that gets, and aim again. Return how far to go."""
    pairs = system.pairs
    np.negative(pairs.multipliers, out=pairs.rhs)
    system.solve()

    # Along the affine step, s dz + z ds = -s z. So one ratio gives both lengths.
    ratios = pairs.d_slacks / pairs.slacks
    primal = 1 / max(-float(np.minimum.reduce(ratios)), 1.0)
    dual = 1 / max(1 + float(np.maximum.reduce(ratios)), 1.0)
    by_slacks = float(pairs.d_slacks @ pairs.multipliers)
    affine_gap = gap + primal * by_slacks - dual * (gap + by_slacks)
    affine_gap += primal * dual * float(pairs.d_slacks @ pairs.d_multipliers)
    centering = min(max(affine_gap / gap, 0.0), 1.0) ** _CENTERING_POWER
    # A step only quarters the breach of a quadratic cap, and the gap must not run ahead of that.
    centering = max(centering, min(system.cost_of_curvature() / gap, _QUARTER))
    second_order = np.multiply(ratios, pairs.d_multipliers, out=ratios)  # ds dz / s
    if min(primal, dual) < _SHORT_STEP:  # a step that short says little about the curvature
        second_order *= min(primal, dual) / _SHORT_STEP
    pairs.rhs -= second_order
    to_center = np.divide(pairs.weights, pairs.slacks, out=ratios)
    to_center *= centering * gap
    pairs.rhs += to_center
    system.add_second_order(min(primal, dual))
    system.solve()
    least, most = _TO_BOUNDARY
    return _step_lengths(pairs, min(max(1 - math.sqrt(centering), least), most))


def _refine(system: NewtonSystem) -> tuple[float, float]:
    """Aim to clear the residual alone, once the gap is small enough. Return how far to go.

    The rounding of a step is in proportion to its size, and grows as the gap falls. So more steps
    towards the boundary would only add to the residual, while this short one is accurate.
    """
    system.pairs.rhs[:] = 0
    system.solve()
    return _step_lengths(system.pairs, _TO_BOUNDARY[0])


def _step_lengths(pairs: Pairs, fraction: float) -> tuple[float, float]:
    """Go this fraction of the way to where the first slack, or multiplier, would reach zero."""
    primal = float(np.minimum.reduce(pairs.d_slacks / pairs.slacks))
    dual = float(np.minimum.reduce(pairs.d_multipliers / pairs.multipliers))
    return fraction / max(-primal, fraction), fraction / max(-dual, fraction)


def _jammed(lengths: list[float]) -> bool:
    """Tell whether steps of these lengths have left too much of the first residuals."""
    if len(lengths) == 2:
        return sum(lengths) < _SHORT_STEP
    if len(lengths) < _JAM_STEPS or sum(lengths) >= _UNDER_WAY:
        return False
    return sum(lengths[-_JAM_STEPS:]) < _JAM_LENGTH


def _cost_of_residual(system: NewtonSystem, radius: float) -> float:
    """Return what the residual could add to the gap if the variables moved as far as `radius`."""
    size = np.abs(system.residual)
    # An error in a constraint costs its price, and is a breach unless the slack covers it.
    errors = size[system.n_variables :]
    breaches = np.maximum(errors - system.elastic.pairs.slacks[0], 0)
    of_constraints = errors @ np.abs(system.prices) + breaches.sum()
    of_rows = sum(block.cost_of_errors() for block in system.curved)
    return float(radius * size[: system.n_variables].sum() + of_constraints + of_rows)


def _reason_to_stop(
    gap: float, error: float, since_best: int, goal: Goal, expired: Callable[[], bool]
) -> Status | None:
    if error <= goal.target:
        return Status.CONVERGED
    if math.isnan(error) or not gap > 0:
        return Status.BROKE_DOWN
    if gap < goal.target:
        patience = _PATIENCE_AT_TARGET
    else:
        patience = _PATIENCE_AT_NEGLIGIBLE if gap < _NEGLIGIBLE * error else _PATIENCE
    if since_best >= patience:
        return Status.STALLED
    return Status.TIME_LIMIT if expired() else None
