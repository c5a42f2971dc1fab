"""Cost matrices, and the decision that they imply."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvar_opt._data.inputs.frames import labels_of
from cvar_opt._data.inputs.names import only_counts
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.costs.tables import spelling
from cvar_opt.imbalanced._inputs import (
    check_cost_matrix,
    check_proba,
    encode_labels,
    has_class_names,
)


def class_ratio_costs(y: ArrayLike) -> Floats:
    """Build the cost matrix ``C[i, j] = n_j / n_i``, with a zero diagonal.

    This is Eq. (1) of Tu and Lin, where ``n_i`` counts the rows of class ``i``. It is a baseline,
    and differs from weighting each class by one over its share: with two classes it shifts the
    odds by the *square* of the class ratio.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Class labels.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Costs ``[true, predicted]``, in the order of the sorted labels.

    Examples
    --------
    >>> class_ratio_costs(["ok", "ok", "ok", "ok", "fraud"])
    array([[0.  , 4.  ],
           [0.25, 0.  ]])
    """
    return ratio_costs(np.bincount(encode_labels(y)[1]).astype(float))


def predict_least_cost(
    proba: ArrayLike, cost_matrix: ArrayLike, *, classes: ArrayLike | None = None
) -> NDArray[Any]:
    """Predict the class ``j`` of least expected cost, ``sum_i proba[i] * cost_matrix[i, j]``.

    This is Eq. (2) of Tu and Lin. A tie goes to the earlier class.

    Parameters
    ----------
    proba : array-like of shape (n_rows, n_classes)
        Class probabilities. With two classes, that of the second class alone will do.
    cost_matrix : array-like of shape (n_classes, n_classes)
        Costs ``[true, predicted]``.
    classes : array-like of shape (n_classes,), optional
        The label of each column. Data frames labelled with these are aligned by name. It is
        needed if ``proba`` has no names and the matrix has its own in an order that is not sorted.

    Returns
    -------
    ndarray of shape (n_rows,)
        Labels if ``classes`` is given, and otherwise positions among the matrix's columns.

    Examples
    --------
    >>> costs = [[0, 1, 1], [1, 0, 1], [10, 10, 0]]
    >>> predict_least_cost([[0.5, 0.3, 0.2]], costs).tolist()
    [2]
    >>> predict_least_cost([[0.5, 0.3, 0.2]], costs, classes=["a", "b", "c"]).tolist()
    ['c']
    """
    size = len(check_cost_matrix(cost_matrix, None))
    labels = np.asarray(_classes_of(cost_matrix, proba, size) if classes is None else classes)
    if labels.ndim != 1 or len(set(labels.tolist())) != len(labels):
        raise ValueError(f"classes must name each column once, but is {labels.tolist()!r:.80}.")
    chosen = decide(check_proba(proba, labels), check_cost_matrix(cost_matrix, labels))
    return chosen if classes is None else labels[chosen]


def _classes_of(cost_matrix: Any, proba: Any, size: int) -> Any:
    """Return the classes in the order of the matrix's columns. A bare one has that of `proba`."""
    for axis in ("columns", "index"):
        if not only_counts(names := labels_of(cost_matrix, axis) or ()):
            _check_one_order(list(names), proba)
            return names
    columns = labels_of(proba, "columns") or ()
    # Columns that are 0, 1, ... in any order name positions in the matrix.
    are_positions = {spelling(each) for each in columns} == set(map(str, range(size)))
    return range(size) if are_positions or len(columns) != size else columns


def _check_one_order(names: list[Any], proba: Any) -> None:
    """Refuse unnamed probabilities, which come sorted by class, beside names in another order."""
    in_order = sorted(names, key=lambda name: (isinstance(name, str), name))
    if names != in_order and not has_class_names(proba, np.array(names)):
        raise ValueError(
            f"The columns of proba have no names. They could be in the sorted order {in_order}, "
            f"or in that of cost_matrix, {names}. Give their order with classes=, such as the "
            "model's classes_."
        )


def decide(proba: Floats, costs: Floats) -> Indices:
    """Return the column of least expected cost for each row."""
    return (proba @ costs).argmin(axis=1)


def ratio_costs(support: Floats) -> Floats:
    """Return Eq. (1) for classes of the given sizes."""
    return support / support[:, None] * (1 - np.eye(len(support)))


def weight_costs(class_weight: Floats) -> Floats:
    """Return the matrix whose decision is the largest ``class_weight * proba``."""
    return class_weight[:, None] * (1 - np.eye(len(class_weight)))
