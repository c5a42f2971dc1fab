"""Cut rows into a number of folds, and keep each group of rows within one fold.

Rows of one customer or one patient resemble each other. A model that trains on some of them and is
judged on the others looks better than it is on a new customer.
"""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from cvar_opt._data.inputs.labels import is_missing
from cvar_opt._data.types import Indices

Splits = list[tuple[Indices, Indices]]


def deal_folds(
    n_folds: int, order: Indices, strata: Indices | None = None, groups: Indices | None = None
) -> Splits:
    """Return the training rows and the held-out rows of each fold, both in rising order.

    `order` lists the rows to split. The folds depend on nothing else of their positions, so shuffle
    it for random folds, or sort it by content for folds that ignore the order of the data.
    `strata` and `groups` hold a whole number for every row, whether or not `order` lists it.
    Each fold gets about an equal share of each stratum, as far as whole groups allow.

    Unlike scikit-learn's splitters, this accepts strata, and data, with fewer rows than folds.
    """
    kinds = np.zeros(len(order), np.intp) if strata is None else _by_appearance(strata[order])
    if groups is None:
        folds = np.empty(len(order), np.intp)
        folds[np.argsort(kinds, kind="stable")] = np.arange(len(order)) % n_folds
    else:
        folds = _fold_of_each_row(n_folds, kinds, _by_appearance(groups[order]))
    return [(np.sort(order[folds != k]), np.sort(order[folds == k])) for k in np.unique(folds)]


def splitter_folds(cv: Any, X: Any, labels: Any, groups: Any, *, may_mix: bool = False) -> Splits:
    """Return the folds of a splitter or of a list of splits, as positions.

    Folds that were cut without the groups must keep each whole, unless they `may_mix` them.
    """
    rows, splitter = np.arange(len(labels)), check_cv(cv)
    given = {"groups": np.ravel(groups)} if groups is not None and _takes_groups(splitter) else {}
    splits = [(rows[train], rows[test]) for train, test in splitter.split(X, labels, **given)]
    if not (given or may_mix) and (codes := group_codes(groups, len(rows))) is not None:
        _check_whole_groups(cv, splits, codes)
    return splits


def _check_whole_groups(cv: Any, splits: Splits, codes: Indices) -> None:
    """Refuse a group on both sides of a split. In time order, its past may predict its future."""
    shared = [(train, test) for train, test in splits if np.isin(codes[test], codes[train]).any()]
    if any(train.max() > test.min() for train, test in shared):
        shown = f"cv={type(cv).__name__}" if hasattr(cv, "split") else "The list of splits in cv"
        raise ValueError(
            f"{shown} ignores groups, and holds out rows of a group that it also trains on, so "
            "the rule would look better than it is. Pass a number of folds or cv=GroupKFold(), or "
            "leave groups out if the rows are independent."
        )


def _takes_groups(cv: Any) -> bool:
    """Tell whether a splitter may use groups. scikit-learn's warn of groups that they ignore."""
    if not hasattr(cv, "get_metadata_routing"):
        return hasattr(cv, "split")
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def group_codes(groups: Any, n_rows: int) -> Indices | None:
    """Turn a user's group labels into whole numbers that do not depend on the order of the rows."""
    if groups is None:
        return None
    labels = read_groups(groups, n_rows)
    position = {label: at for at, label in enumerate(distinct_groups(labels))}
    return np.array([position[label] for label in labels], dtype=np.intp)


def read_groups(groups: Any, n_rows: int) -> list[Any]:
    """Return a label for each row."""
    labels = np.asarray(groups, dtype=object)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}. Give one label to each of {n_rows} rows."
        )
    return labels.ravel().tolist()


def distinct_groups(labels: list[Any]) -> list[Any]:
    """Return the different labels, in an order that does not depend on that of the rows."""
    distinct = set(labels)
    if any(map(is_missing, distinct)):
        raise ValueError("groups has missing labels. Give those rows a label, such as 'unknown'.")
    return sorted(distinct, key=str)


def _by_appearance(values: Indices) -> Indices:
    """Number the values 0, 1, ... as they first appear, so that their names do not matter."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _fold_of_each_row(n_folds: int, strata: Indices, groups: Indices) -> Indices:
    """Give each group, the largest first, to the fold that has least of the group's strata."""
    n_groups = groups.max() + 1
    if n_groups < n_folds:
        way_out = f"Pass cv={n_groups}, or leave" if n_groups > 1 else "Leave"
        raise ValueError(
            f"cv={n_folds} keeps each group in one fold, so it needs at least {n_folds} groups, "
            f"but groups has {n_groups}. {way_out} groups out if the rows are independent."
        )
    counts = np.zeros((n_groups, strata.max() + 1))
    np.add.at(counts, (groups, strata), 1)
    shares, sizes = counts / counts.sum(axis=0), counts.sum(axis=1)
    filled, n_rows = np.zeros((n_folds, shares.shape[1])), np.zeros(n_folds)
    folds = np.empty(n_groups, np.intp)
    for group in np.argsort(-shares.max(axis=1), kind="stable"):
        folds[group] = fold = np.lexsort([n_rows, filled @ shares[group]])[0]
        filled[fold] += shares[group]
        n_rows[fold] += sizes[group]
    return folds[groups]
