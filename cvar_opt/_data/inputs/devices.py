"""Bring an array of PyTorch, CuPy, JAX or another array API library to the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_device_array(value: Any) -> bool:
    """Tell whether this is an array of the array API standard that is not NumPy's."""
    standard = hasattr(value, "__dlpack__") and hasattr(value, "device")
    return standard and not isinstance(value, np.ndarray | np.generic)


def detached(array: Any) -> Any:
    """Return a tensor, such as an ``nn.Parameter``, as a plain one that tracks no gradient."""
    return array.detach() if hasattr(array, "detach") else array


def to_host(array: Any) -> NDArray[Any]:
    """Return a device array as a NumPy array."""
    import array_api_compat

    array = detached(array)
    if array_api_compat.is_cupy_array(array):
        return array.get()
    if array_api_compat.is_torch_array(array):
        is_half = array.is_floating_point() and array.element_size() < 4  # NumPy has no bfloat16
        return (array.float() if is_half else array).cpu().numpy()
    if array_api_compat.is_jax_array(array):
        return np.array(array)  # DLPack refuses one that is spread over several devices
    return np.array(np.from_dlpack(array, device="cpu"))


def with_host_entries(values: Any) -> Any:
    """Return nested lists with each device array in them on the host."""
    if isinstance(values, list | tuple):
        return [with_host_entries(each) for each in values]
    return to_host(values) if is_device_array(values) else values
