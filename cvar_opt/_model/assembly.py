"""From terms and limits as users write them to a `Model`, with the way back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvar_opt._model.arguments import NamedLimit
from cvar_opt._model.constraints import Constraints
from cvar_opt._model.model import Model
from cvar_opt._model.positions import Positions
from cvar_opt._model.terms.algebra import Atom, Expression, row_of
from cvar_opt._model.terms.variables import Variables


@dataclass(frozen=True)
class Slot:
    """Where a limit went: to a cap or to a linear row. Its `sign` is -1 if it was turned round."""

    is_cap: bool
    index: int
    sign: float


@dataclass(frozen=True, eq=False)
class Assembly:
    """A model, the place among its values of each atom that has one, and the limits' slots."""

    model: Model
    values: dict[Any, int]
    slots: tuple[Slot, ...]


def assemble(
    objective: Expression,
    limits: tuple[NamedLimit, ...],
    variables: Variables,
    constraints: Constraints,
    positions: Positions | None,
    earlier: Assembly | None = None,
) -> Assembly:
    """Make each limit a linear row or a cap, and each group of atoms on the same rows one term.

    If an `earlier` assembly has the same atoms, its terms are kept, with all that they know.
    """
    outputs, caps, slots = [objective], list[float](), []
    for named in limits:
        expression, sign = named.limit._as_upper_limit()
        bound, row = sign * named.limit.bound - expression._constant, row_of(expression, variables)
        slots.append(
            Slot(
                row is None, len(caps if row is None else constraints.rhs), sign * named.limit._turn
            )
        )
        if row is None:
            outputs.append(expression)
            caps.append(bound)
        else:
            equal, labels = named.limit.sense == "==", [named.label]
            constraints = constraints.with_rows(
                row[None], np.array([bound]), equal, "subject_to", labels
            )

    groups = _groups(dict.fromkeys(atom for output in outputs for _, atom in output._parts))
    atoms = tuple(atom for group in groups for atom in group)
    places = {atom: place for place, atom in enumerate(atoms)}
    mix = np.zeros((len(outputs), len(atoms)))
    for output, expression in enumerate(outputs):
        for weight, atom in expression._parts:
            mix[output, places[atom]] += weight
    if earlier is not None and list(map(id, earlier.values)) == list(map(id, atoms)):
        terms = earlier.model.terms
    else:
        terms = tuple(group[0]._bind(group, variables) for group in groups)
    model = Model(terms, mix, np.array(caps), constraints, objective._constant, positions)
    return Assembly(model, places, tuple(slots))


def _groups(atoms: dict[Atom, None]) -> list[list[Atom]]:
    groups: list[list[Atom]] = []
    for atom in atoms:
        if (group := next((each for each in groups if atom._joins(each[0])), None)) is None:
            groups.append([atom])
        else:
            group.append(atom)
    return groups
