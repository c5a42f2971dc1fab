"""Choose the backend that suits an array. Only a user of Dask, SciPy or a device imports theirs."""

from typing import Any

import numpy as np

from cvar_opt._data.inputs.devices import is_device_array
from cvar_opt._data.inputs.lazy import is_dask_frame
from cvar_opt._data.rows.backend import Backend
from cvar_opt._data.rows.host import HOST


def backend_of(data: Any) -> Backend:
    """Return the backend for the caller's data. Lists and DataFrames go to NumPy."""
    if isinstance(data, (np.ndarray, np.generic)):
        return HOST
    if type(data).__module__.startswith("scipy.sparse"):
        from cvar_opt._data.rows.sparse import SPARSE

        return SPARSE
    if type(data).__module__.startswith("dask.array") or is_dask_frame(data):
        from cvar_opt._data.rows.dask import DaskBackend

        return DaskBackend.of(data)
    if is_device_array(data):
        from cvar_opt._data.rows.device import DeviceBackend

        return DeviceBackend(data)
    return HOST
