"""Choose between the smooth and the exact search, on rows that neither has seen."""

import numpy as np

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.validation.folds import deal_folds
from cvar_opt.imbalanced._costs import decide
from cvar_opt.imbalanced._metrics import Metric, confusion_matrix
from cvar_opt.imbalanced._probabilities import LabelledProbabilities
from cvar_opt.imbalanced._search import exact_search
from cvar_opt.imbalanced._smooth import smooth_search

_N_FOLDS = 5
_N_RESAMPLES = 400
_CONFIDENCE = 0.975
_ROWS_PER_COST = 10


def cautious_search(
    sample: LabelledProbabilities, metric: Metric, rng: np.random.RandomState
) -> Floats:
    """Return the smooth search's class weights, unless the exact full matrix is clearly better."""
    if _exact_is_clearly_better(sample, metric, rng):
        return exact_search(sample, metric, full_matrix=True)
    return smooth_search(sample, metric)


def _exact_is_clearly_better(
    sample: LabelledProbabilities, metric: Metric, rng: np.random.RandomState
) -> bool:
    n_rows, n_classes = sample.proba.shape
    too_few = _ROWS_PER_COST * n_classes * (n_classes - 1)
    if n_rows < too_few or np.bincount(sample.y).min() < _N_FOLDS:
        return False
    # Each fold must leave rows of every class to search on.
    if sample.groups is not None and any(
        len(np.unique(sample.groups[sample.y == k])) < _N_FOLDS for k in range(n_classes)
    ):
        return False
    order = np.argsort(sample.proba.max(axis=1).astype(np.float32), kind="stable")
    sample = sample.take(order[rng.permutation(n_rows)])
    smooth, exact = np.empty((2, n_rows), dtype=np.intp)
    for train, test in deal_folds(_N_FOLDS, np.arange(n_rows), sample.y, sample.groups):
        seen = sample.take(train)
        smooth[test] = decide(sample.proba[test], smooth_search(seen, metric))
        exact[test] = decide(sample.proba[test], exact_search(seen, metric, full_matrix=True))
    return _share_of_wins(sample, metric, exact, smooth, rng) >= _CONFIDENCE


def _share_of_wins(
    sample: LabelledProbabilities,
    metric: Metric,
    first: Indices,
    second: Indices,
    rng: np.random.RandomState,
) -> float:
    """Return how often the first decisions outscore the second, in a paired bootstrap."""
    # Rows with the same label and decisions are interchangeable, so draw one weight for each kind.
    kinds, seen_at, kind = np.unique(
        np.column_stack([sample.y, first, second]), axis=0, return_index=True, return_inverse=True
    )
    order = np.argsort(seen_at)
    y, *decisions = kinds[order].T
    sizes = np.bincount(kind.ravel(), sample.weight)[order]
    wins = 0
    for weight in rng.gamma(sizes, size=(_N_RESAMPLES, len(sizes))):
        scores = [metric.score(confusion_matrix(y, d, weight, sample.n_classes)) for d in decisions]
        wins += scores[0] > scores[1] + 1e-12 * abs(scores[0])
    return wins / _N_RESAMPLES
