"""Arrays of the array API standard, such as CuPy's and PyTorch's: the data stays on its device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import array_api_compat
import numpy as np

from cvar_opt._checks import Floats, Indices, as_numbers
from cvar_opt._rows.backend import EVERY_ROW, Array, Backend, Focus

_BLOCK_ENTRIES = 2**25  # fills a GPU, and bounds the float64 copy of a float32 block at 256 MB


@dataclass(frozen=True, eq=False)
class DeviceBackend(Backend):
    """Long vectors live on the device of `example`."""

    example: Array

    def __post_init__(self) -> None:
        if self._send(np.zeros(1)).dtype != self.xp.float64:
            raise ValueError(
                f"{type(self.example).__name__} would compute in less than float64, which proves "
                "nothing. Turn float64 on (in JAX, jax_enable_x64), or pass a NumPy array."
            )

    @property
    def xp(self) -> Any:
        return array_api_compat.array_namespace(self.example)

    def adopt(self, values: Any, name: str) -> Array:
        if not isinstance(values, type(self.example)):
            return self._send(as_numbers(values, name))
        if not self.xp.isdtype(values.dtype, ("real floating", "integral", "bool")):
            raise ValueError(f"{name} must hold real numbers, got dtype {values.dtype}.")
        if array_api_compat.is_torch_array(values):
            values = values.detach()
        return array_api_compat.to_device(values, self._device)

    def product(self, matrix: Array, x: Floats) -> Array:
        on_device = self._send(x)
        return self.xp.concat([block @ on_device for _, block in self._blocks(matrix)])

    def transposed_product(self, matrix: Array, vector: Array, rows: Focus = EVERY_ROW) -> Floats:
        parts = [vector[part] @ block for part, block in self._blocks(matrix)]
        return self._fetch(self.xp.sum(self.xp.stack(parts), axis=0))

    def absolute_product(
        self, matrix: Array, weights: Array, rows: Focus = EVERY_ROW, pivot: int | None = None
    ) -> Floats:
        parts = [
            weights[part] @ abs(block if pivot is None else block - block[:, pivot : pivot + 1])
            for part, block in self._blocks(matrix)
        ]
        return self._fetch(self.xp.sum(self.xp.stack(parts), axis=0))

    def take(self, array: Array, rows: Indices) -> Floats:
        return self._fetch(self.floats(self.xp.take(array, self._send(rows), axis=0)))

    def select(self, mask: Array) -> Indices:
        return self._fetch(self.xp.nonzero(mask)[0])

    def assign(self, vector: Array, rows: Indices, values: Floats) -> Array:
        if len(rows) == 0:
            return vector
        # The standard has no scatter, so each row looks itself up among `rows`.
        xp, targets = self.xp, self._send(rows)
        every_row = xp.arange(vector.shape[0], device=self._device)
        slot = xp.searchsorted(targets[: len(rows) - 1], every_row)
        hit = xp.take(targets, slot) == every_row
        return xp.where(hit, xp.take(self._send(values), slot), vector)

    def full(self, n_rows: int, value: float) -> Array:
        return self.xp.full((n_rows,), value, dtype=self.xp.float64, device=self._device)

    @property
    def _device(self) -> Any:
        return array_api_compat.device(self.example)

    def _send(self, values: Any) -> Array:
        return self.xp.asarray(np.array(values), device=self._device)

    def _fetch(self, array: Array) -> Any:
        if array_api_compat.is_cupy_array(array):
            return array.get()
        if array_api_compat.is_torch_array(array):
            return array.cpu().numpy()
        return np.array(np.from_dlpack(array, device="cpu"))

    def _blocks(self, matrix: Array) -> Iterator[tuple[slice, Array]]:
        n_rows, n_columns = matrix.shape
        step = max(_BLOCK_ENTRIES // n_columns, 1)
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            yield rows, self.xp.astype(matrix[rows, :], self.xp.float64, copy=False)
