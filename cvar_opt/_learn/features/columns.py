"""Read the columns of a table of any kind, and put new ones in a copy of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvar_opt._data.inputs.frames import as_frame, is_categorical, labels_of

#: A name, the cells, and whether the column is declared categorical.
Column = tuple[Any, NDArray[Any], bool]


def table_columns(X: Any) -> list[Column]:
    """Return the columns of a frame, a 2-D array or a list of rows, and none for anything else."""
    if (frame := _frame(X)) is not None:
        return [_column(series) for series in frame.iter_columns()]
    table = _array(X)
    return [(at, cells, False) for at, cells in enumerate(table.T)] if table.ndim == 2 else []


def with_columns(X: Any, changes: dict[int, NDArray[Any]]) -> Any:
    """Return X with new cells in the columns at these positions. X itself is not changed."""
    if not changes:
        return X
    if (frame := _frame(X)) is None:
        table = _array(X)
        table = table.astype(table.dtype if table.dtype.kind in "iufb" else object)
        for at, cells in changes.items():
            table[:, at] = cells
        return table
    import narwhals.stable.v2 as nw

    for at, cells in changes.items():
        name = frame.columns[at]
        values = cells.tolist() if cells.dtype.kind == "O" else cells
        series = nw.new_series(name, values, backend=frame.implementation)
        if is_categorical(frame.get_column(name)) and series.dtype == nw.String:
            series = series.cast(nw.Categorical)
        frame = frame.with_columns(series)
    return frame.to_native()


def _frame(X: Any) -> Any:
    return None if labels_of(X, "columns") is None else as_frame(X)


def _array(X: Any) -> NDArray[Any]:
    if isinstance(X, list | tuple):
        return np.array(X, dtype=object)
    return X if type(X) is np.ndarray else np.empty(0)


def _column(series: Any) -> Column:
    if is_categorical(series):
        return series.name, np.fromiter(series.to_list(), dtype=object, count=len(series)), True
    return series.name, np.asarray(series.to_native()), False
