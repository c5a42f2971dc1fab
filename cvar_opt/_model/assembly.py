"""From terms and limits as users write them to a `Model`, with the way back."""

from collections.abc import Iterable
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


@dataclass(eq=False)
class Assembly:
    """A model, the place among its values of each atom that has one, and the limits' slots.

    `risk` is the atom that a solution reports on: the first CVaR, or else the first mean.
    """

    model: Model
    values: dict[Any, int]
    slots: tuple[Slot, ...]
    risk: Any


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
    outputs, slots = [objective], []
    caps: list[float] = []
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

    written = [output._parts for output in outputs]
    atoms = {atom: None for parts in written for _, atom in parts}
    groups = _groups(atoms)
    places: dict[Atom, int] = {}
    for group in groups:
        for atom in group:
            places[atom] = len(places)
    mix = np.zeros((len(outputs), len(places)))
    for output, parts in enumerate(written):
        for weight, atom in parts:
            mix[output, places[atom]] += weight
    if earlier is not None and list(map(id, earlier.values)) == list(map(id, places)):
        terms = earlier.model.terms
    else:
        terms = tuple([group[0]._bind(group, variables) for group in groups])
    model = Model(terms, mix, np.array(caps), constraints, objective._constant, positions)
    return Assembly(model, places, tuple(slots), _first_risk(atoms))


def _groups(atoms: Iterable[Atom]) -> list[list[Atom]]:
    groups: list[list[Atom]] = []
    for atom in atoms:
        for group in groups:
            if atom._joins(group[0]):
                group.append(atom)
                break
        else:
            groups.append([atom])
    return groups


def _first_risk(atoms: Iterable[Atom]) -> Atom | None:
    mean = None
    for atom in atoms:
        if (risk := atom._risk) is not None and risk._has_tail:
            return atom
        mean = risk if mean is None else mean
    return mean
