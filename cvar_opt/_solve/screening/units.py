"""The units in which a round is solved, and the radius of its trust region."""

import math
from dataclasses import dataclass

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.columns import share_a_unit
from cvar_opt._solve.screening.plan import Plan
from cvar_opt._solve.screening.subspace import Space

# How far an output may have to move from a point of which nothing more is known: from a normal
# tail's own spread to its distance from the median; or, where x has no risk, by a tenth of a unit.
_SCALES_IN_RANGE, _FLOORS_IN_SCALE = 5.0, 20.0
_LEAST_SHARE = 1e-3  # of the range: a band of tied rows has no width at all
_PINNED = 1e-13  # of a variable: a box this thin is the rounding of the rows that fix it


@dataclass(frozen=True, eq=False)
class Units:
    """A step in any variable moves no output by more than `share` of its range, which is how far it
    may have to move.

    The trust region allows `radius` such `steps`.
    """

    ranges: Floats
    share: float
    steps: Floats
    radius: float

    @classmethod
    def of(cls, plan: Plan, space: Space, outputs: Indices) -> "Units":
        """Choose steps for some outputs, such that a step takes no band far past its width."""
        point, typical, region, settings = plan.reference, plan.typical, plan.region, plan.settings
        model, bands = point.model, space.bands
        slack = np.append(0, point.cap_slack)[outputs]
        weights = np.array([part.sum(axis=1) for _, part in model.by_term(model.mix[outputs])]).T
        slopes = weights @ np.array([band.slopes for band in bands])
        curvatures = weights @ np.array([band.curvatures + 0 * space.x for band in bands])
        own = [
            _SCALES_IN_RANGE * typical.scale(each, _FLOORS_IN_SCALE) for each in outputs.tolist()
        ]
        ranges = np.maximum(own, slack)
        with np.errstate(divide="ignore", over="ignore"):
            by_slope = (ranges[:, None] / slopes).min(axis=0)
            by_curvature = (ranges[:, None] / curvatures).min(axis=0)
        # A weight that hardly moves the terms still has to fit its box and its constraints.
        radius, by_box = settings.radius_for_coefficients, np.full(len(space.x), np.inf)
        if share_a_unit(model):
            lower, upper = space.constraints.implied_box
            largest, widths = max(np.abs(space.x).max(), typical.unit), upper - lower
            radius = settings.radius_for_weights
            by_box = np.where(widths > _PINNED * np.abs(space.x), widths, np.inf)
            by_slope = np.minimum(
                by_slope, np.where(space.constraints.magnitudes.sum(axis=0) > 0, largest, np.inf)
            )

        def steps_for(share: float) -> Floats:
            steps = np.minimum(share * by_slope, np.sqrt(share * by_curvature))
            steps = np.minimum(steps, min(share, 1) * by_box)
            return np.where(steps < np.inf, steps, share * typical.unit)

        share, steps = 1.0, steps_for(1.0)
        if (broken := slack < 0).any():  # a step must be able to mend a broken cap, too
            moves = (slopes * steps + curvatures * steps**2).max(axis=1)
            share = float(
                np.max(-slack / np.where(moves > 0, moves, ranges), where=broken, initial=1)
            )
            steps = steps_for(share)
        if narrow := [band for band in bands if band.width < math.inf]:
            fits = min(_share_that_fits(band, steps) for band in narrow)
            share, radius = max(share * fits, _LEAST_SHARE), settings.radius_on_band
        share *= region.rescaling
        return cls(ranges, share, steps_for(share), radius * region.stretch / region.rescaling)


def _share_that_fits(band: Band, steps: Floats) -> float:
    """Return the share of these steps that moves the losses by half the band's width."""
    move = float((band.slopes * steps).max())
    return band.width / 2 / move if 2 * move > band.width else 1.0
