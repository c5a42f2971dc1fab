"""Shadow prices under the names of the user's limits, in types that `json` can write."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cvar_opt._certify.dual import Dual
from cvar_opt._data.types import Floats
from cvar_opt._model.problem import Problem


class Prices(NDArrayOperatorsMixin, list[float]):
    """A vector that computes as an array does. It is a list, as `json` writes no other sequence.

    Arithmetic, indexing and an array's methods all give plain NumPy results.
    """

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(list(self), dtype=dtype or np.float64)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Prices) for each in options.get("out", ())):
            del options["out"]  # so `prices *= 2` gives a new array, and leaves the solution alone
        arrays = (each.copy() if isinstance(each, Prices) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # such as the address of an array that is about to be freed
            raise AttributeError(name)
        return getattr(self.copy(), name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int):
            return np.float64(super().__getitem__(index))
        return self.copy()[index]

    def __setitem__(self, index: Any, values: Any) -> None:
        array = self.copy()
        array[index] = values
        super().__setitem__(slice(None), array.tolist())

    def __bool__(self) -> bool:
        return bool(self.copy())

    def __repr__(self) -> str:
        return repr(self.copy())

    def __str__(self) -> str:
        return str(self.copy())

    def copy(self) -> Floats:  # type: ignore[override]
        """Return the prices as an array."""
        return self.__array__()


def shadow_prices(problem: Problem, x: Floats, dual: Dual, reduced_costs: Floats) -> dict[Any, Any]:
    """Return `Solution.shadow_prices`."""
    constraints = problem._constraints
    prices: dict[Any, Any] = {}
    for name, bounded in constraints.bounded.items():
        side = reduced_costs > 0 if name == "lower" else reduced_costs < 0
        if problem._positions is not None:  # a search's own bounds hold the other variables
            side &= x == getattr(constraints, name)
        prices[name] = Prices(np.where(bounded & side, reduced_costs, 0.0).tolist())
    by_row = 0.0 - dual.linear[: len(constraints.rhs)]
    for source in dict.fromkeys(constraints.sources.tolist()):
        values = by_row[constraints.sources == source]
        prices[source] = float(values[0]) if source == "budget" else Prices(values.tolist())
    for named, slot in zip(problem._limits, problem._assembly.slots, strict=True):
        table = prices.setdefault(named.path[0], {}) if len(named.path) > 1 else prices
        price = (dual.caps if slot.is_cap else dual.linear)[slot.index]
        key = named.path[-1]
        table[key.item() if isinstance(key, np.integer) else key] = 0.0 - slot.sign * float(price)
    if not any(label is not None for label in constraints.labels):
        return prices
    # A label that could mean two things gets no key of its own.
    counts = Counter([*prices, *constraints.labels])
    labelled = zip(constraints.labels, by_row.tolist(), strict=True)
    return prices | {key: price for key, price in labelled if key is not None and counts[key] == 1}
