"""Restate a problem's constraints for variables that each have a unit of their own."""

from typing import Any

import numpy as np

from benchmarks.stress.definitions import Floats


def draw_units(rng: np.random.Generator, count: int) -> Floats:
    """Return factors from 1e-6 to 1e9: one for all variables, one of two, or one for each."""
    kinds = 10 ** rng.uniform(-6, 9, rng.choice([1, 2, count, count]))
    return np.asarray(rng.permutation(np.resize(kinds, count)))


def in_units(options: dict[str, Any], units: Floats) -> dict[str, Any]:
    """Return the options of `Problem` for ``x * units``. A budget becomes the last equality."""
    if (units == 1).all():
        return options
    options = dict(options)
    if (budget := options.pop("budget", None)) is not None:
        options["A_eq"] = np.vstack([*options.get("A_eq", ()), np.ones(len(units))])
        options["b_eq"] = np.append(options.get("b_eq", ()), budget)
    powers = {"lower": 1, "upper": 1, "min_position": 1, "A_ub": -1, "A_eq": -1, "l2": -2}
    for name, power in powers.items():
        if options.get(name) is not None:
            options[name] = options[name] * units**power
    return options
