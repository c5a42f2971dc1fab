"""What one round solves."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from cvar_opt._certify.point import Point
from cvar_opt._data.caching import cached_property
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.model import Model
from cvar_opt._solve.screening import sizing
from cvar_opt._solve.screening.band import Band
from cvar_opt._solve.screening.columns import working_set
from cvar_opt._solve.screening.limits import WorkingLimits
from cvar_opt._solve.screening.selection import Window
from cvar_opt._solve.screening.start import Start, first_reduced_costs
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.typical_sizes import TypicalSizes


class Purpose(Enum):
    """What a round's answer is for."""

    SAMPLE = auto()  # a start for more rows: the tolerance is loose already
    SCOUT = auto()  # a point around which a narrow band will do
    FINAL = auto()  # a certificate


@dataclass(frozen=True)
class Region:
    """A trust region and an elastic penalty. Neither changes an answer that it does not bind.

    `stretch` widens the region. `rescaling` shrinks the units, but not the region, for a solve that
    starts very near the optimum. `cap_slack` raises each cap by that share of its scale.
    """

    penalty: float
    stretch: float = 1.0
    rescaling: float = 1.0
    cap_slack: float = 0.0


@dataclass(frozen=True, eq=False)
class Plan:
    """A window of rows around `reference` for each term, some columns, and some limits."""

    settings: Settings
    reference: Point
    windows: tuple[Window, ...]
    columns: Mask
    limits: WorkingLimits
    cap_prices: Floats | None
    purpose: Purpose
    region: Region
    simplex: bool  # whether to try it first
    bands: tuple[Band, ...] | None = None  # those of an earlier solve, in place of new ones
    narrowed: bool = False  # whether the bands have had their one chance to shrink
    exchanges: int = 0  # rounds left in which rows may also leave a band
    misses: int = 0  # rounds with a band that was far too narrow
    gradual: bool = False  # whether the penalty rises by small steps, from a low start
    retries: int = 0  # rounds that screening cannot be blamed for

    @cached_property
    def typical(self) -> TypicalSizes:
        """The sizes that the solvers go by, at the reference."""
        return TypicalSizes(self.reference)

    @property
    def active(self) -> Mask:
        """Which of the terms' values are in the objective or in a working cap."""
        return np.any(self.reference.model.mix[np.append(True, self.limits.caps)], axis=0)


def first_plan(model: Model, start: Start, purpose: Purpose, settings: Settings) -> Plan:
    """Plan the first round from a starting point."""
    reference = start.point(model)
    costs = first_reduced_costs(reference) if start.reduced_costs is None else start.reduced_costs
    columns = working_set(model, reference.x, costs, settings)
    n_free = model.count_free(reference.x)
    by_simplex = simplex.AVAILABLE and model.is_piecewise_linear
    by_simplex &= n_free <= settings.simplex_free_on_band
    if by_simplex and model.n_variables <= settings.simplex_prices and not model.has_kinks:
        columns = model.constraints.lower < model.constraints.upper
    limits = WorkingLimits.near(reference, n_free, start.cap_prices, settings)
    region = Region(settings.penalty)
    plan = Plan(
        settings, reference, (), columns, limits, start.cap_prices, purpose, region, by_simplex
    )
    sizers = sizing.sizers(model, settings)
    if any(counts := [each.exchange(model.n_variables) for each in sizers]):
        return _on_worst_rows(plan, counts)
    return _on_bands(plan, start, sizers, n_free)


def _on_worst_rows(plan: Plan, counts: list[int]) -> Plan:
    """Begin to gather the worst rows of a rule that can fit any few: see `Sizer.exchange`."""
    states, settings = plan.reference.scenario_states, plan.settings
    windows = tuple(
        Window(count // 4, states[term].worst_rows(count)) if count else Window()
        for term, count in enumerate(counts)
    )
    region = replace(plan.region, stretch=settings.exchange_radius)
    plan = replace(plan, windows=windows, purpose=Purpose.SCOUT, region=region)
    return replace(plan, exchanges=settings.most_exchanges)


def _on_bands(plan: Plan, start: Start, sizers: list[sizing.Sizer], n_free: int) -> Plan:
    """Size each band for the start's coarseness, and scout first if that pays."""
    settings, sizes, shrinks = plan.settings, [], False
    margin = settings.simplex_band_margin if plan.simplex else 1
    for sizer in sizers:
        size = int(sizer.band(n_free, start.coarseness) * margin)
        crowded = int(settings.undecided_margin * start.undecided * sizer.profile.n_rows)
        shrinks |= sizer.is_tall and size > max(2 * sizer.least_band(n_free), crowded)
        sizes.append(max(size, crowded))
    # Scouting pays if it shrinks a band a good deal, or finds columns while that is cheap.
    hunts = start.coarseness == math.inf and np.count_nonzero(plan.columns) < len(plan.columns) / 2
    scouts = plan.purpose is Purpose.FINAL and start.states is None and (shrinks or hunts)
    purpose = Purpose.SCOUT if scouts else plan.purpose
    windows, bands = tuple(map(Window, sizes)), _kept_bands(plan, start)
    return replace(plan, windows=windows, purpose=purpose, bands=bands)


def _kept_bands(plan: Plan, start: Start) -> tuple[Band, ...] | None:
    """Return the last solve's bands around the start, if they all suit this round."""
    if start.bands is None:
        return None
    point, model, active = plan.reference, plan.reference.model, plan.active
    terms = zip(start.bands, point.states, model.slices, strict=True)
    bands = tuple(filter(None, (band.moved_to(state, active[own]) for band, state, own in terms)))
    return bands if len(bands) == len(model.terms) else None
