"""The way in for problems that are not too large: the simplex, with no rounds and no new units."""

from functools import partial
from typing import NamedTuple

import numpy as np

from cvar_opt._certify.dual import Dual
from cvar_opt._certify.judge import Verdict
from cvar_opt._certify.plain import Plain, judge_plainly
from cvar_opt._certify.point import Point
from cvar_opt._data.rows.host import HOST
from cvar_opt._data.rows.weights import RowWeights
from cvar_opt._data.types import Floats, Mask
from cvar_opt._model.lowering import Lowering
from cvar_opt._model.model import Model
from cvar_opt._model.standard_form.program import Program, Status
from cvar_opt._model.terms.base import Part, Term
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.settings import Settings
from cvar_opt._solve.simplex import driver as simplex
from cvar_opt._solve.simplex.kink_form import Hinges, KinkForm
from cvar_opt._solve.simplex.working_rows import descend
from cvar_opt._solve.typical_sizes import natural_unit

_ON_KINK = 1e-12  # in units of x: a vertex lies on its kinks but for rounding
_IN_OBJECTIVE = np.array([1.0]), np.array([1.0, 0.0])  # a tail's coupling, with no cap and with one

#: The terms that have been written whole in standard form, by the values that were used.
Parts = dict[tuple[Term, bytes], Part]


class Proposal(NamedTuple):
    """A vertex and its multipliers, which nobody has checked yet."""

    model: Model
    x: Floats
    dual: Dual
    plain: Plain | None

    def judged(self, tol: float, monitor: Monitor) -> Verdict:
        """Return the verdict on them."""
        if self.plain and (verdict := judge_plainly(self.plain, self.x, self.dual, tol)):
            monitor.stats.passes += 1
            return verdict
        return monitor.judge(Point(self.model, self.x), self.dual, tol)


def propose(
    model: Model,
    parts: Parts,
    guess: Floats | None,
    cap_prices: Floats | None,
    settings: Settings,
    monitor: Monitor,
) -> Proposal | None:
    """Return the simplex's vertex, or None if it does not finish. `parts` are added to."""
    unit, plain = natural_unit(model.constraints), Plain.of(model)
    if plain is None:
        lowering = Lowering(model, _parts_of(model, parts, monitor))
        found = simplex.solve(_program(model, lowering), guess, unit, settings, monitor, cap_prices)
        status, x, steps = found.status, found.x, found.iterations
    else:
        run = partial(simplex.run_kernel, unit, settings, monitor)
        x = np.zeros(model.n_variables) if guess is None else guess
        vertex = descend(form := _plain_form(plain), x, guess is not None, None, run, settings)
        status, x, steps = vertex.status, vertex.x, vertex.steps
    monitor.stats.direct_solves += 1
    if monitor.verbose:
        n_rows = sum(profile.n_rows for profile in model.profiles)
        monitor.say(
            f"{n_rows:,} rows: solved whole, with {model.count_free(x):,} free "
            f"variables, in {steps} simplex steps ({status.value})"
        )
    if status is Status.UNBOUNDED and model.has_full_tail:
        monitor.suspect(None)
    if status is not Status.CONVERGED:
        return None
    if plain is not None:
        weights = RowWeights.of(HOST, vertex.shares[0] * form.tails[0].limits)
        return Proposal(model, x, plain.dual(vertex.prices, weights), plain)
    terms = tuple([reading.multipliers for reading in lowering.read(found, x)])
    dual = Dual(found.prices[: len(model.caps)], found.prices[len(model.caps) :], terms)
    return Proposal(model, model.tidy(x, unit, _ON_KINK) if model.has_kinks else x, dual, None)


def _parts_of(model: Model, known: Parts, monitor: Monitor) -> list[Part]:
    parts = []
    for term, used in model.by_term(model.used):
        if (key := (term, used.tobytes())) not in known:
            known[key] = term.standard_form(used)
            monitor.stats.lowerings += 1
        parts.append(known[key])
    return parts


def _program(model: Model, lowering: Lowering) -> Program:
    constraints, n_caps = model.constraints, len(model.caps)
    constants, linear = constraints.as_outputs
    return Program(
        constants=np.concatenate([lowering.constants, constants[1:]]),
        linear=np.concatenate([lowering.gradients, linear[1:]]),
        blocks=tuple(lowering.blocks),
        couplings=tuple(lowering.couplings),
        lower=constraints.lower,
        upper=constraints.upper,
        alpha_bound=np.inf,
        n_caps=n_caps,
        equal=_after_caps(model),
        penalty=np.inf,
    )


def _plain_form(plain: Plain) -> KinkForm:
    """Return what the lowering would lead to, in a third of the time."""
    model, term, matrix, mean = plain
    constraints, n_caps = model.constraints, len(model.caps)
    constants, linear = constraints.as_outputs
    term.rows.check()
    if mean is not None:
        constants = np.concatenate([constants[:1], -model.caps, constants[1:]])
        linear = np.concatenate([linear[:1], mean[None], linear[1:]])
    offsets, limits = (_by_row(each, len(matrix)) for each in (0.0, term.limits[0]))
    tails = [Hinges(matrix, None, offsets, limits, _IN_OBJECTIVE[n_caps], 1.0)]
    box = constraints.lower, constraints.upper
    return KinkForm(constants, linear, *box, n_caps, _after_caps(model), np.inf, tails)


def _by_row(values: Floats | float, n_rows: int) -> Floats:
    """Repeat a number without using memory, as `np.broadcast_to` does in five times the time."""
    if not isinstance(values, float):
        return values
    return np.ndarray((n_rows,), np.float64, np.array([values]), 0, (0,))


def _after_caps(model: Model) -> Mask:
    """Mark the equalities among the caps and the linear limits."""
    equal, n_caps = model.constraints.equal, len(model.caps)
    return np.concatenate([np.zeros(n_caps, dtype=bool), equal]) if n_caps else equal


def is_small(model: Model, settings: Settings) -> bool:
    """Tell whether there is a simplex, and it is best given the model whole."""
    constraints, n_variables = model.constraints, model.n_variables
    if not simplex.AVAILABLE:
        return False
    n_rows, copied, is_only_way = 0, len(constraints.rhs), not model.is_piecewise_linear
    for term, used in model.by_term(model.used):
        if (count := term.count_kinks(used)) is None:
            return False
        n_rows += count
        copied += count * (not term.thins_well)
    n_columns = n_variables
    if model.has_kinks:  # each gives its variable another column
        n_columns += int(np.count_nonzero(np.isfinite(model.kinks)))
    if (
        n_variables > settings.simplex_free
        and _likely_free(model, settings) > settings.simplex_free
    ):
        return False
    if (n_rows + len(constraints.rhs)) * n_columns <= settings.direct_entries:
        return True
    if n_columns > settings.direct_variables or copied * n_columns > settings.direct_entries:
        return False
    # The rounds would have to give a loss with pieces to the interior point.
    return is_only_way or n_rows * n_columns <= settings.direct_entries_in_place


def _likely_free(model: Model, settings: Settings) -> int:
    """Of the variables that can rest on a bound or a kink, only a few are likely not to."""
    constraints = model.constraints
    rests = (constraints.lower >= 0) | (constraints.upper <= 0) | np.isfinite(model.kinks).any(0)
    return model.n_variables - max(int(np.count_nonzero(rests)) - settings.few_columns // 2, 0)
