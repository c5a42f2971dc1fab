"""The checks on X, y and the weights that every estimator makes before scikit-learn's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cvar_opt._data.inputs.checks import check_unmasked, format_label, format_labels
from cvar_opt._data.inputs.frames import as_frame, check_no_saved_index, labels_of, row_index
from cvar_opt._data.inputs.labels import aligned
from cvar_opt._data.inputs.lists import check_one_key_order
from cvar_opt._data.inputs.names import only_counts


def read_examples(X: Any, **others: Any) -> tuple[Any, ...]:
    """Return the other inputs of a fit in X's row order. Refuse masks and row numbers in X."""
    check_unmasked(X, "X")
    check_one_key_order(X, "X")
    check_no_saved_index(X, "X")
    return aligned(X=X, **others)[1:]


def check_feature_labels(estimator: Any, X: Any, *, reset: bool) -> None:
    """Hold columns that are named by numbers or dates to those of `fit`, in their order.

    scikit-learn does the same for names that are text, and takes all others by position.
    """
    labels = labels_of(X, "columns")
    if reset:
        is_text = labels is not None and all(isinstance(each, str) for each in labels)
        estimator._feature_labels = None if is_text else labels
    seen = getattr(estimator, "_feature_labels", None)
    if seen is None or labels is None or labels == seen:
        return
    if set(labels) == set(seen) or not (only_counts(labels) or only_counts(seen)):
        raise ValueError(
            f"X has the columns {format_labels(labels)}, but fit saw {format_labels(seen)}. Pass "
            "the same columns in the same order, or an array."
        )


@contextmanager
def reading_features(X: Any) -> Iterator[None]:
    """Refuse masked features, and add the place to scikit-learn's errors for NaN in a frame."""
    check_unmasked(X, "X")
    check_one_key_order(X, "X")
    try:
        yield
    except ValueError as error:
        if "Input X contains" not in str(error) or (place := _first_gap(X)) is None:
            raise
        raise ValueError(f"X is not finite at {place}. {error}") from None


def _first_gap(X: Any) -> str | None:
    if labels_of(X, "columns") is None or (frame := as_frame(X)) is None:
        return None
    index = row_index(X)
    for column in (each for each in frame.iter_columns() if each.dtype.is_numeric()):
        for row in np.flatnonzero(~np.isfinite(column.to_numpy().astype(np.float64)))[:1]:
            label = row if index is None else index[row]
            return f"row {format_label(label)}, column {format_label(column.name)}"
    return None
