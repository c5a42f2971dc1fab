from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import balanced_accuracy_score, f1_score

from cvar_opt.imbalanced import (
    class_ratio_costs,
    gmean_score,
    predict_least_cost,
    search_cost_matrix,
)
from cvar_opt.imbalanced._line_search import best_column, best_weight
from cvar_opt.imbalanced._metrics import get_metric
from cvar_opt.imbalanced._probabilities import LabelledProbabilities
from cvar_opt.imbalanced._search import _climb


def worst_recall(confusion):
    return (confusion.diagonal() / confusion.sum(axis=1)).min()


METRICS = ["gmean", "balanced_accuracy", "f1_macro", worst_recall]


def reference(metric, y, predicted, weight=None):
    """Score rows of predictions without any of the package's code."""
    classes = np.unique(y)
    weight = np.ones(len(y)) if weight is None else weight
    truth = (y[:, None] == classes) * weight[:, None]
    chosen = np.asarray(predicted)[..., None] == classes
    hits, support = (chosen * truth).sum(axis=-2), truth.sum(axis=0)
    if metric == "f1_macro":
        return (2 * hits / (support + (chosen * weight[:, None]).sum(axis=-2))).mean(axis=-1)
    recall = hits / support
    if metric == "gmean":
        return recall.prod(axis=-1) ** (1 / len(classes))
    return recall.mean(axis=-1) if metric == "balanced_accuracy" else recall.min(axis=-1)


def draw(seed, n_rows, n_classes):
    rng = np.random.default_rng(seed)
    prior = 0.5 ** np.arange(n_classes)
    y = rng.choice(n_classes, n_rows, p=prior / prior.sum())
    y[:n_classes] = np.arange(n_classes)
    logits = np.eye(n_classes)[y] + rng.normal(size=(n_rows, n_classes)) + np.log(prior)
    return y, softmax(logits, axis=1)


def test_finds_a_narrow_gap():
    scores = np.array([0, 0.5001, 0.5002, 0.5003, 1])
    for proba in (scores, np.column_stack([1 - scores, scores])):
        result = search_cost_matrix([0, 0, 0, 1, 1], proba)
        assert result.score == 1
        assert predict_least_cost(proba, result.cost_matrix).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["plain", "tied", "extreme", "weighted"])
def test_two_classes_match_brute_force(metric, kind):
    for seed in range(15):
        y, proba = draw(seed, 30, 2)
        score = proba[:, 1].round(1) if kind == "tied" else proba[:, 1]
        score = expit(-200 * proba[:, 0]) if kind == "extreme" else score
        weight = np.random.default_rng(seed).random(30) if kind == "weighted" else None
        # Positive costs cannot overrule a probability of exactly 0 or 1.
        cuts = np.append(score[score > 0], 1)
        best = reference(metric, y, score >= cuts[:, None], weight).max()
        result = search_cost_matrix(y, score, metric=metric, sample_weight=weight)
        assert result.score == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("move", ["weight", "entry"])
def test_a_line_search_matches_brute_force_on_its_line(metric, move):
    for seed in range(10):
        y, proba = draw(seed, 40, 4)
        rng = np.random.default_rng(seed)
        proba[:8, rng.integers(4)] = 0
        sample = LabelledProbabilities(y, proba, rng.random(40) + 0.1)
        costs = rng.uniform(1, 2, (4, 4)) * (1 - np.eye(4)) / sample.support[:, None]
        k, direction = seed % 4, np.zeros((4, 4))
        if move == "weight":
            found = best_weight(sample, get_metric(metric), costs, k)
            direction[k] = np.arange(4) != k
        else:
            found = best_column(sample, get_metric(metric), costs, k)
            direction[sample.class_order[sample.class_order != k][-1], k] = 1
        origin = found - found[direction > 0].min() * direction

        # Every value at which any two classes swap places in any row.
        offset, slope = proba @ origin, proba @ direction
        with np.errstate(all="ignore"):
            swaps = np.concatenate(
                [
                    (offset[:, a] - offset[:, b]) / (slope[:, b] - slope[:, a])
                    for a, b in combinations(range(4), 2)
                ]
            )
        swaps = swaps[np.isfinite(swaps) & (swaps > 0)]
        values = np.concatenate([swaps * (1 - 1e-9), swaps * (1 + 1e-9), [1]])
        decisions = (offset + values[:, None, None] * slope).argmin(axis=2)
        best = reference(metric, y, decisions, sample.weight).max()
        reached = reference(metric, y, (proba @ found).argmin(axis=1), sample.weight)
        assert reached == pytest.approx(best, abs=1e-12)


def test_three_classes_come_close_to_the_best_of_all_class_weights():
    shortfalls = []
    for seed in range(20):
        y, proba = draw(seed, 20, 3)
        # Each cell of the plane of log weights has a corner where two decision boundaries cross.
        u, v = np.log(proba[:, :1] / proba[:, 1:]).T
        corners = list(product(u, v))
        corners += [(a, a + d) for a, d in product(u, v - u)]
        corners += [(b - d, b) for b, d in product(v, v - u)]
        nudges = 1e-7 * np.array([(2, 1), (1, 2), (-1, 1), (-2, -1), (-1, -2), (1, -1)])
        points = (np.array(corners)[:, None] + nudges).reshape(-1, 2)
        weights = np.exp(np.column_stack([np.zeros(len(points)), points]))
        best = reference("gmean", y, (weights[:, None] * proba).argmax(axis=2)).max()
        shortfalls.append(best - search_cost_matrix(y, proba, full_matrix=False).score)
    assert min(shortfalls) > -1e-12
    assert np.mean(np.array(shortfalls) < 1e-12) >= 0.9
    assert np.mean(shortfalls) < 0.005


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_classes", [3, 6])
def test_beats_its_starts_and_reports_what_its_matrix_scores(metric, n_classes):
    y, proba = draw(1, 150, n_classes)
    result = search_cost_matrix(y, proba, metric=metric)
    weights_only = search_cost_matrix(y, proba, metric=metric, full_matrix=False)
    mistakes = 1 - np.eye(n_classes)
    for start in (mistakes, mistakes / np.bincount(y)[:, None], class_ratio_costs(y)):
        assert result.score > reference(metric, y, predict_least_cost(proba, start))
    assert result.score >= weights_only.score
    predicted = predict_least_cost(proba, result.cost_matrix)
    assert result.score == pytest.approx(reference(metric, y, predicted))
    assert_allclose(result.recall, [np.mean(predicted[y == k] == k) for k in range(n_classes)])
    assert_array_equal(np.sign(result.cost_matrix), mistakes)
    rows = weights_only.cost_matrix
    assert_allclose(rows, rows.max(axis=1, keepdims=True) * mistakes)


def test_named_metrics_are_scikit_learns():
    y, proba = draw(2, 100, 4)
    for metric, score in [
        ("balanced_accuracy", balanced_accuracy_score),
        ("f1_macro", lambda *labels: f1_score(*labels, average="macro")),
    ]:
        result = search_cost_matrix(y, proba, metric=metric)
        assert result.score == pytest.approx(
            score(y, predict_least_cost(proba, result.cost_matrix))
        )


@pytest.mark.parametrize("metric", ["gmean", worst_recall])
def test_a_climb_leaves_a_plateau_that_no_single_move_leaves(metric):
    y = np.repeat(np.arange(4), 5)
    proba = (np.eye(4)[y] + 0.1) * [1, 1e-3, 1e-6, 1e-9]
    sample, start = LabelledProbabilities(y, proba, np.ones(20)), 1 - np.eye(4)
    assert set(predict_least_cost(proba, start)) == {0}
    costs = _climb(sample, get_metric(metric), start, [best_weight])
    assert gmean_score(y, predict_least_cost(proba, costs)) == 1
    assert search_cost_matrix(y, proba, metric=metric).score == 1


def test_the_full_matrix_finds_what_class_weights_cannot():
    # The last class shows only as doubt between the other two; its own column says nothing.
    first = np.repeat([0.9, 0.1, 0.5], 4)
    y, proba = np.repeat([0, 1, 2], 4), np.column_stack([first, 1 - first, np.zeros(12)])
    assert search_cost_matrix(y, proba, full_matrix=False).score == 0
    assert search_cost_matrix(y, proba).score == 1


def test_probabilities_that_say_nothing_give_a_valid_matrix():
    result = search_cost_matrix([0, 0, 1, 2], np.full((4, 3), 1 / 3))
    assert result.score == 0
    assert np.isfinite(result.cost_matrix).all()


def test_weights_count_as_repeats():
    y, proba = draw(3, 60, 3)
    weight = np.random.default_rng(0).integers(4, size=60)
    weighted = search_cost_matrix(y, proba, sample_weight=weight)
    repeated = search_cost_matrix(y.repeat(weight), proba.repeat(weight, axis=0))
    assert_allclose(weighted.cost_matrix, repeated.cost_matrix)
    tiny = search_cost_matrix(y, proba, sample_weight=weight * 1e-20)
    assert tiny.score == pytest.approx(weighted.score)


def test_the_form_of_the_input_does_not_matter():
    y, proba = draw(4, 120, 4)
    y.flags.writeable = proba.flags.writeable = False
    expected = search_cost_matrix(y, proba)
    order, names = np.random.default_rng(0).permutation(120), np.array(["z", "b", "m", "a"])
    for labels, table in [
        (y[order].tolist(), proba[order].tolist()),
        (y, 100 * proba),
        (y.astype(float), proba.astype(np.float32)),
        (pd.Series(names[y]), pd.DataFrame(proba, columns=names)),
    ]:
        assert search_cost_matrix(labels, table).score == pytest.approx(expected.score)


def test_a_metric_may_be_undefined_for_some_rules():
    def mean_precision(confusion):
        return (confusion.diagonal() / confusion.sum(axis=0)).mean()

    assert search_cost_matrix([0, 0, 1], [0.01, 0.02, 0.03], metric=mean_precision).score == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"proba": [[1.1, -0.1], [0.5, 0.5]]}, r"not be negative.*-0.1 at \[0, 1\]"),
        ({"proba": [[0.5, 0.5], [np.nan, 0.5]]}, r"proba must be finite.*NaN at \[1, 0\]"),
        ({"proba": [[0.5, 0.5], [np.inf, 0.5]]}, r"proba must be finite.*inf.* at \[1, 0\]"),
        ({"proba": [[0.2, 0.3, 0.5]] * 2}, r"each of the 2 classes \[0, 1\].*\(2, 3\)"),
        ({"proba": [[0.5, 0.5]] * 3}, "2 rows, but proba has 3"),
        ({"proba": [[0.5, 0.5], [0, 0]]}, "Row 1 of proba is all zero"),
        ({"proba": [0.5, 7]}, "holds 7"),
        ({"proba": ["low", "high"]}, "proba must be a rectangular array of numbers"),
        ({"y": [1, 1]}, "one class"),
        ({"sample_weight": [1, 0]}, r"zero on every row of \[1\]"),
        ({"metric": "auc"}, "metric must be one of.*'auc'"),
        ({"metric": gmean_score}, "one argument, the confusion matrix"),
        ({"metric": lambda confusion: np.nan}, "NaN or -inf for every"),
        ({"full_matrix": "no"}, "True or False"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        search_cost_matrix(**{"y": [0, 1], "proba": [0.2, 0.6]} | change)
