"""The units in which a round is solved, and the region that keeps its program solvable."""

import math
from dataclasses import dataclass

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.columns import share_a_unit
from cvar_opt._solve.screening.subspace import Space

# How far an output may have to move from a point of which nothing more is known: from a normal
# tail's own spread to its distance from the median; or, where x has no risk, by a tenth of a unit.
_SCALES_IN_REACH, _FLOORS_IN_SCALE = 5.0, 20.0
_LEAST_SHARE = 1e-3  # of the reach: a band of tied rows has no width at all
_PINNED = 1e-13  # of a variable: a box this thin is the rounding of the rows that fix it
# The trust region, in steps. On all rows it is wide, but coefficients drift to its edge wherever
# the loss is flat, so theirs stays near.
_RADIUS_ON_BAND, _RADIUS_FOR_WEIGHTS, _RADIUS_FOR_COEFFICIENTS = 100.0, 1000.0, 50.0


@dataclass(frozen=True)
class Region:
    """A trust region and an elastic penalty. Neither changes an answer that it does not bind.

    `stretch` widens the region. `rescaling` shrinks the units, but not the region, for a solve that
    starts very near the optimum. `cap_slack` raises each cap by that share of its scale.
    """

    stretch: float = 1.0
    penalty: float = 1e4  # in units in which prices are near 1
    rescaling: float = 1.0
    cap_slack: float = 0.0


@dataclass(frozen=True, eq=False)
class Units:
    """A step in any variable moves no output by more than `share` of its `reach`.

    The trust region allows `radius` such `steps`.
    """

    reach: Floats
    share: float
    steps: Floats
    radius: float

    @classmethod
    def of(cls, point: Point, space: Space, outputs: Indices, region: Region) -> "Units":
        """Choose steps for some outputs, such that a step takes no band far past its width."""
        model, guess, bands = point.model, point.guess, space.bands
        slack = np.append(0, point.cap_slack)[outputs]
        weights = np.array([part.sum(axis=1) for _, part in model.by_term(model.mix[outputs])]).T
        slopes = weights @ np.array([band.slopes for band in bands])
        curvatures = weights @ np.array([band.curvatures + 0 * space.x for band in bands])
        own = [_SCALES_IN_REACH * guess.scale(each, _FLOORS_IN_SCALE) for each in outputs.tolist()]
        reach = np.maximum(own, slack)
        with np.errstate(divide="ignore", over="ignore"):
            by_slope = (reach[:, None] / slopes).min(axis=0)
            by_curvature = (reach[:, None] / curvatures).min(axis=0)
        # A weight that hardly moves the terms still has to fit its box and its constraints.
        radius, by_box = _RADIUS_FOR_COEFFICIENTS, np.full(len(space.x), np.inf)
        if share_a_unit(model):
            lower, upper = space.constraints.implied_box
            largest, widths = max(np.abs(space.x).max(), guess.unit), upper - lower
            radius = _RADIUS_FOR_WEIGHTS
            by_box = np.where(widths > _PINNED * np.abs(space.x), widths, np.inf)
            by_slope = np.minimum(
                by_slope, np.where(space.constraints.magnitudes.sum(axis=0) > 0, largest, np.inf)
            )

        def steps_for(share: float) -> Floats:
            steps = np.minimum(share * by_slope, np.sqrt(share * by_curvature))
            steps = np.minimum(steps, min(share, 1) * by_box)
            return np.where(steps < np.inf, steps, share * guess.unit)

        share, steps = 1.0, steps_for(1.0)
        if (broken := slack < 0).any():  # a step must be able to mend a broken cap, too
            moves = (slopes * steps + curvatures * steps**2).max(axis=1)
            share = float(
                np.max(-slack / np.where(moves > 0, moves, reach), where=broken, initial=1)
            )
            steps = steps_for(share)
        if narrow := [band for band in bands if band.width < math.inf]:
            fits = min(_share_that_fits(band, steps) for band in narrow)
            share, radius = max(share * fits, _LEAST_SHARE), _RADIUS_ON_BAND
        share *= region.rescaling
        return cls(reach, share, steps_for(share), radius * region.stretch / region.rescaling)


def _share_that_fits(band: Band, steps: Floats) -> float:
    """Return the share of these steps that moves the losses by half the band's width."""
    move = float((band.slopes * steps).max())
    return band.width / 2 / move if 2 * move > band.width else 1.0
