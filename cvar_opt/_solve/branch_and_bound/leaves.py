"""The multipliers of a search's leaves, of which there can be millions, stored small."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, overload

import numpy as np

from cvar_opt._certify.multipliers import Multipliers
from cvar_opt._data.types import Floats, Indices

_FIELDS = tuple(each.name for each in fields(Multipliers))
_SPARSE = 0.5  # of a vector: with fewer entries, they and their places are the smaller


@dataclass(frozen=True, eq=False)
class _Sparse:
    length: int
    places: Indices
    values: Floats

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.values.nbytes


class Leaves(Sequence[Multipliers]):
    """A sequence that unpacks each leaf's multipliers when they are asked for."""

    def __init__(self, leaves: Sequence[Multipliers]) -> None:
        self._packed = tuple(leaves)

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, index: int) -> Multipliers: ...

    @overload
    def __getitem__(self, index: slice) -> "Leaves": ...

    def __getitem__(self, index: int | slice) -> "Multipliers | Leaves":
        if isinstance(index, slice):
            return Leaves(self._packed[index])
        return _with_arrays(self._packed[index], _unpacked)

    def __repr__(self) -> str:
        return f"<the multipliers of {len(self):,} leaves>"


def pack(multipliers: Multipliers) -> Multipliers:
    """Return multipliers for `Leaves`, with only the tail of each vector of tail weights."""
    return _with_arrays(multipliers, _packed)


def n_bytes(multipliers: Multipliers) -> int:
    """Return the memory that their arrays take."""
    return sum(int(getattr(each, "nbytes", 0)) for each in _flat(_values(multipliers)))


def _values(multipliers: Multipliers) -> tuple[Any, ...]:
    return tuple(getattr(multipliers, name) for name in _FIELDS)


def _flat(value: Any) -> Iterator[Any]:
    for each in value:
        yield from _flat(each) if isinstance(each, tuple) else [each]


def _with_arrays(multipliers: Multipliers, change: Callable[[Any], Any]) -> Multipliers:
    def changed(value: Any) -> Any:
        return tuple(map(changed, value)) if isinstance(value, tuple) else change(value)

    return Multipliers(**dict(zip(_FIELDS, changed(_values(multipliers)), strict=True)))


def _packed(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        return value
    places = (value != 0).nonzero()[0]
    few = len(places) < _SPARSE * len(value)
    return _Sparse(len(value), places, value[places]) if few else value


def _unpacked(value: Any) -> Any:
    if not isinstance(value, _Sparse):
        return value
    vector = np.zeros(value.length)
    vector[value.places] = value.values
    return vector
