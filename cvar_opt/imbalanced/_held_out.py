"""Probabilities for rows that the estimator was not trained on."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from cvar_opt._data.inputs.checks import check_count
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.validation.folds import deal_folds, group_codes, splitter_folds
from cvar_opt.imbalanced._inputs import canonical_order, check_proba
from cvar_opt.imbalanced._probabilities import LabelledProbabilities

Split = tuple[Indices, Indices]


def make_splits(
    cv: Any, X: Any, y: NDArray[Any], codes: Indices, groups: Any, rng: np.random.RandomState
) -> list[Split]:
    """Turn ``cv`` into (training rows, held-out rows) pairs."""
    if isinstance(cv, Integral):
        n_folds = check_count(cv, "cv", minimum=2)
        order = _row_order(X, codes)[rng.permutation(len(y))]
        return deal_folds(n_folds, order, codes, group_codes(groups, len(y)))
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f'cv must be a number of folds, a splitter, splits or "prefit", but is {cv!r}.'
        )
    splits = splitter_folds(cv, X, y, groups)
    if not splits or any(np.intersect1d(train, test).size for train, test in splits):
        raise ValueError(
            "cv must give at least one split, and hold out rows that it does not train on. "
            'For a model that was fitted on other rows, pass cv="prefit".'
        )
    return splits


def cross_validated(
    estimator: Any,
    X: Any,
    y: NDArray[Any],
    splits: list[Split],
    groups: Any,
    *,
    pairwise: bool,
    n_jobs: int | None,
) -> LabelledProbabilities:
    """Fit a copy of the estimator on each split, and pool its held-out probabilities."""
    classes, codes = np.unique(y, return_inverse=True)
    rows = np.concatenate([test for _, test in splits])
    never = np.setdiff1d(classes, y[rows])
    if never.size:
        raise ValueError(
            f"cv never holds out a row of the classes {never.tolist()}, so their costs cannot be "
            "searched. Pass a number of folds, or a stratified splitter."
        )
    blocks = Parallel(n_jobs=n_jobs)(
        delayed(_fold_proba)(clone(estimator), X, y, classes, split, pairwise) for split in splits
    )
    # A row that repeated splits hold out several times is still one row of evidence. Kept as
    # copies, it would fall on both sides of the folds that judge the exact search.
    totals = np.zeros((len(y), len(classes)))
    np.add.at(totals, rows, np.vstack(blocks))
    once = rows[np.sort(np.unique(rows, return_index=True)[1])]
    totals[once] /= np.bincount(rows)[once, None]
    return LabelledProbabilities(codes, totals, np.ones(len(y)), group_codes(groups, len(y))).take(
        once
    )


def aligned_proba(estimator: Any, X: Any, classes: NDArray[Any]) -> Floats:
    """Return a fitted estimator's probabilities for ``classes``; 0 for those it never saw."""
    known = np.asarray(estimator.classes_)
    given = check_proba(estimator.predict_proba(X), known)
    proba = np.zeros((len(given), len(classes)))
    proba[:, np.searchsorted(classes, known)] = given
    return proba


def warn_of_rare_classes(y: NDArray[Any], n_folds: int) -> None:
    """Say which classes have fewer rows than there are folds, and what follows from it."""
    classes, counts = np.unique(y, return_counts=True)
    rare = counts < n_folds
    if not rare.any():
        return
    sizes = dict(zip(classes[rare].tolist(), counts[rare].tolist(), strict=True))
    message = (
        f"Some classes have fewer rows than there are folds (class: rows): {sizes}. Their "
        "validation recall rests on those rows alone, and missing them all makes G-mean 0, however "
        "well the other classes do. "
    )
    if counts.min() == 1:
        message += "A class of one row is always missed: no other row can teach it. "
    message += "Read validation_recall_, or merge or drop these classes."
    warnings.warn(message, stacklevel=4)


def _fold_proba(
    estimator: Any, X: Any, y: NDArray[Any], classes: NDArray[Any], split: Split, pairwise: bool
) -> Floats:
    train, test = split
    seen = np.isin(classes, y[train])
    if seen.sum() == 1:  # most estimators refuse to fit one class
        return np.tile(seen.astype(float), (len(test), 1))
    X_train, X_test = _safe_indexing(X, train), _safe_indexing(X, test)
    if pairwise:
        X_train, X_test = (_safe_indexing(part, train, axis=1) for part in (X_train, X_test))
    return aligned_proba(estimator.fit(X_train, y[train]), X_test, classes)


def _row_order(X: Any, codes: Indices) -> Indices:
    """Order a table of numbers by value. Text, sparse and other rows stay as they came."""
    try:
        table = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError):
        return np.arange(len(codes))
    return canonical_order(table.reshape(len(codes), -1), codes)
