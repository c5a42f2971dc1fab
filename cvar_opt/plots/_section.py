"""A curve through some points x, to serve as one axis of a plot."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem

_STRAIGHT = 1e-5  # a solver's x is good to about this, relative to its size


@dataclass(frozen=True)
class Section:
    """A broken line with `corners` at the positions `knots`. The points given lie at `places`."""

    knots: Floats
    corners: Floats
    places: Floats
    label: str

    def at(self, place: float) -> Floats:
        """Return the x at a position on the axis."""
        position = float(np.interp(place, self.knots, np.arange(len(self.knots))))
        before = min(int(position), len(self.knots) - 2)
        start, end = self.corners[before : before + 2]
        return start + (position - before) * (end - start)


def section_through(problem: Problem, points: Floats) -> Section:
    """Return the straight line through the points if there is one, or else join them in order."""
    offsets, size = points - points[-1], float(np.abs(points).max()) or 1.0
    farthest = offsets[np.abs(offsets).max(axis=1).argmax()]
    length = float(np.abs(farthest).max())
    if length <= _STRAIGHT * size:
        farthest, length = _free_direction(problem), size
    # Of variables that move equally, as two weights do, take the first.
    variable = int(np.argmax(np.abs(farthest) >= (1 - _STRAIGHT) * np.abs(farthest).max()))
    direction = farthest / farthest[variable]
    if np.abs(offsets - np.outer(offsets[:, variable], direction)).max() <= 3 * _STRAIGHT * size:
        return _line(problem, points, direction, variable, length)

    places = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
    # A little of the first and last legs' lines shows the ground beyond the two ends.
    inner = Section(places, points, places, "")
    margin = 0.06 * places[-1]
    before, after = 2 * points[0] - inner.at(margin), 2 * points[-1] - inner.at(places[-1] - margin)
    return Section(
        np.r_[-margin, places, places[-1] + margin],
        np.vstack([before, points, after]),
        places,
        "Distance in x, along the path and on to the optimum",
    )


def _line(
    problem: Problem, points: Floats, direction: Floats, variable: int, length: float
) -> Section:
    """Run the line half its length past the points, as far as the bounds allow."""
    limits, places = problem._model.constraints, points[:, variable]
    wanted = np.array([places.min() - length / 2, places.max() + length / 2])
    moving = np.abs(direction) > 100 * _STRAIGHT
    to_bounds = np.array([limits.lower, limits.upper]) - points[-1]
    stops = places[-1] + np.sort(to_bounds[:, moving] / direction[moving], axis=0)
    knots = np.clip(wanted, min(stops[0].max(), places.min()), max(stops[1].min(), places.max()))
    knots = knots if knots[1] - knots[0] > 100 * _STRAIGHT * length else wanted
    name = variable if problem.names is None else problem.names[variable]
    corners = points[-1] + np.outer(knots - places[-1], direction)
    others = ", on the line through the path" * (problem.n_variables > 2)
    return Section(knots, corners, places, f"x[{name!r}]{others}")


def _free_direction(problem: Problem) -> Floats:
    """Return a direction that keeps the equalities, for a path that never left the optimum."""
    limits = problem._model.constraints
    # Among more variables than there are equalities, some direction is always free.
    count = min(int(limits.equal.sum()) + 1, problem.n_variables)
    equalities = np.vstack([limits.equalities[:, :count], np.zeros(count)])
    free, direction = null_space(equalities), np.zeros(problem.n_variables)
    direction[:count] = free[:, 0] if free.size else 1.0
    return direction
