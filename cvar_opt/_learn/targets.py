"""Read the y of a regressor or a classifier."""

from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import assert_all_finite, column_or_1d

from cvar_opt._data.inputs.checks import check_unmasked


def read_column(estimator: Any, y: ArrayLike | None) -> NDArray[Any]:
    """Return y as a vector with no gaps, with the errors that scikit-learn's users know."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    check_unmasked(y, "y")
    column = column_or_1d(y, warn=True)
    assert_all_finite(column, input_name="y")
    return column
