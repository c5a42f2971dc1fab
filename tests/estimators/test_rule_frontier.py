"""The frontier's figures are those of cross-validation by hand."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import cvar_opt as co
from cvar_opt._learn.validation.rule_frontier import RuleFrontier

X, COSTS = co.datasets.make_synthetic(120, random_state=0)
WEIGHTS = np.arange(120) % 3
GROUPS = np.arange(120) % 2
RULE = co.CVaRAllocator(0.8, l2=0.01)
ENDS = {"cv": 2, "mean_weights": [0, 1]}


class ByGroup(BaseEstimator):
    """Takes the action that a row's group names."""

    max_rate_gap = 1.0

    def __init__(self, beta=0.5, mean_weight=0.0):
        self.beta, self.mean_weight = beta, mean_weight

    def fit(self, X, y, groups, note=None):
        assert_array_equal(groups, X["group"])
        return self

    def predict(self, X, groups):
        return np.asarray(groups)


def test_the_figures_pool_the_weighted_folds():
    frontier = co.rule_frontier(
        RULE, X, COSTS, cv=KFold(2), mean_weights=[1, 0, 1], sample_weight=WEIGHTS
    )
    assert frontier.mean_weights.tolist() == [0, 1]
    for place, value in enumerate([0, 1]):
        costs = np.empty(120)
        for train, test in KFold(2).split(X):
            rule = co.CVaRAllocator(0.8, l2=0.01, mean_weight=value)
            rule.fit(X[train], COSTS[train], WEIGHTS[train])
            costs[test] = co.realized_costs(rule.predict(X[test]), COSTS[test])
        assert_allclose(frontier.costs[value], costs)
        assert frontier.means[place] == pytest.approx(np.average(costs, weights=WEIGHTS))
        assert frontier.cvars[place] == pytest.approx(co.cvar(costs, 0.8, sample_weight=WEIGHTS))
    assert vars(RULE) == RULE.get_params()


def test_frames_pipelines_and_searches_give_the_same_figures():
    options = ENDS | {"sample_weight": WEIGHTS}
    plain = co.rule_frontier(RULE, X.tolist(), COSTS.tolist(), **options)
    index = np.arange(120)[::-1]
    frame = pd.DataFrame(X, index, ["a", "b"]).assign(text="t")
    table = pd.DataFrame(COSTS, index, ["steady", "noisy"])
    numbers = make_column_transformer(("passthrough", ["a", "b"]))
    pipeline = make_pipeline(numbers, GridSearchCV(RULE, {"l2": [0.01]}, cv=2))
    assert_allclose(co.rule_frontier(pipeline, frame, table, **options).cvars, plain.cvars)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(numbers, sklearn.clone(RULE).set_fit_request(sample_weight=True))
        assert_allclose(co.rule_frontier(pipeline, frame, table, **options).cvars, plain.cvars)


def test_a_plug_in_takes_labels_and_trades_the_mean_for_the_tail():
    labels = np.where(X[:, 0] + 3 * np.random.default_rng(0).normal(size=120) > 3, "fire", "calm")
    rule = co.PlugInPolicy(LogisticRegression(), [[0, 4], [10, 4]], beta=0.9)
    frontier = co.rule_frontier(rule, X, labels, **ENDS)
    assert frontier.means[1] < frontier.means[0]
    assert frontier.cvars[0] < frontier.cvars[1]


def test_a_regressor_and_a_classifier_are_priced_by_their_own_losses():
    train, test = np.arange(60), np.arange(60, 120)
    options, y = {"cv": [(train, test)], "mean_weights": [0]}, COSTS[:, 1]
    regressor = co.CVaRRegressor(0.5, l2=0.01)
    errors = np.abs(regressor.fit(X[train], y[train]).predict(X[test]) - y[test])
    assert_allclose(co.rule_frontier(regressor, X, y, **options).costs[0], errors)
    classifier, labels = co.CVaRClassifier(0.1, mean_weight=0, l2=0.01), COSTS.argmin(axis=1)
    chances = classifier.fit(X[train], labels[train]).predict_proba(X[test])
    log_losses = -np.log(chances[np.arange(60), labels[test]])
    assert_allclose(co.rule_frontier(classifier, X, labels, **options).costs[0], log_losses)


def test_groups_go_to_the_splitter_that_wants_them_or_else_to_the_rule():
    frame, wanted = pd.DataFrame({"group": GROUPS}), COSTS[np.arange(120), GROUPS]
    assert_allclose(co.rule_frontier(ByGroup(), frame, COSTS, groups=GROUPS).costs[0], wanted)
    params = {"groups": GROUPS, "note": "not one for each row"}
    both = co.rule_frontier(
        ByGroup(), frame, COSTS, cv=GroupKFold(3), groups=np.arange(120) // 10, params=params
    )
    assert_allclose(both.costs[1], wanted)


def test_rows_that_are_never_held_out_do_not_count():
    frontier = co.rule_frontier(RULE, X, COSTS, cv=TimeSeriesSplit(2), mean_weights=[0])
    assert_array_equal(frontier.rows, np.arange(40, 120))


def test_a_dominated_point_shows_in_the_table_and_the_plot():
    weights, means, cvars = np.array([[0, 0.5, 0.9, 1], [3, 3, 1, 1], [5, 6, 8, 8]])
    frontier = RuleFrontier(0.9, weights, means, cvars, {}, np.arange(1000))
    assert frontier.to_frame()["efficient"].tolist() == [True, False, True, True]
    assert repr(frontier).splitlines()[2].split() == ["0.5", "3.000", "6.000", "dominated"]
    ax = co.plots.rule_frontier(frontier, ax=Figure().subplots())
    assert [each.get_xydata().tolist() for each in ax.lines] == [[[5, 3], [8, 1], [8, 1]], [[6, 3]]]
    assert [text.get_text() for text in ax.texts] == ["0", "0.5", "0.9 to 1"]
    with pytest.raises(ValueError, match=r"plots\.frontier"):
        co.plots.rule_frontier([1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LogisticRegression()}, "mean_weight parameter, got LogisticRegression"),
        ({"mean_weights": [0, 50]}, "mean_weights.*50"),
        ({"cv": 1}, "cv.*1"),
        ({"cv": []}, "cv has no split"),
        ({"groups": GROUPS}, "at least 5 groups"),
        ({"y": COSTS[:5]}, "inconsistent numbers of samples"),
        ({"params": {"sample_weight": WEIGHTS}}, "params has.*sample_weight"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        co.rule_frontier(**{"estimator": RULE, "X": X, "y": COSTS} | options)
