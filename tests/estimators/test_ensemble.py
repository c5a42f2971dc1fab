import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from cvar_opt import CVaRAllocator, CVaREnsemble, cvar, cvar_scorer, minimize_cvar
from cvar_opt.baselines import CostProportionate, MetaRisk
from cvar_opt.datasets import make_synthetic

HEDGE = ([[0]] * 4, [[4, 0], [0, 2], [0, 0], [0, 0]])


def always(action):
    return DummyClassifier().fit([[0]], [action])


def wide_indices(X):
    table = csr_array(X)
    table.indices, table.indptr = table.indices.astype(np.int64), table.indptr.astype(np.int64)
    return table


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    return X, X + rng.normal(size=(60, 3))


def test_constant_rules_alone_give_the_best_portfolio():
    model = CVaREnsemble(beta=0.75).fit(*HEDGE)
    assert_allclose(model.predict([[5]]), [[1 / 3, 2 / 3]], atol=1e-6)
    assert model.certificate_.optimal
    assert model.certificate_.objective == pytest.approx(4 / 3)
    assert len(model.rules_) == 2


def test_the_learner_is_trained_on_the_mix_of_probabilities_and_tail_weights():
    seen = []

    class Spy(BaseEstimator):
        def fit(self, X, y, sample_weight):
            seen.append(dict(zip(np.ravel(X), sample_weight / sample_weight.sum(), strict=True)))
            return self

        def predict(self, X):
            return np.zeros(len(X), dtype=int)

    X = np.arange(4)[:, None]
    for mean_weight in (0.0, 0.2):
        CVaREnsemble(Spy(), beta=0.75, mean_weight=mean_weight, cv=None).fit(X, HEDGE[1])
    assert seen[0] == pytest.approx({0: 1 / 3, 1: 2 / 3}, abs=1e-5)
    # Both columns must cost the same under the prices: 4 w0 = 2 w1, with 0.05 on each other row.
    assert seen[1] == pytest.approx({0: 0.3, 1: 0.6, 2: 0.05, 3: 0.05}, abs=1e-5)


def test_an_exact_learner_reaches_the_optimum_over_all_rules():
    rng = np.random.default_rng(0)
    groups, costs = np.arange(90) % 3, rng.normal(size=(90, 2))
    tables = np.indices((2, 2, 2)).reshape(3, -1)
    every_rule = np.take_along_axis(costs, tables[groups], axis=1)
    best = minimize_cvar(every_rule, 0.5).objective
    model = CVaREnsemble(CostProportionate(DecisionTreeClassifier()), beta=0.5, cv=None)
    objectives = [stage.objective for stage in model.fit(groups[:, None], costs).history_]
    assert objectives[-1] == pytest.approx(best, rel=1e-6)
    assert objectives[0] > 1.01 * best
    assert np.diff(objectives).max() <= 1e-6


def test_comes_near_the_population_optimum_on_new_rows():
    X, costs = make_synthetic(300, random_state=0)
    model = CVaREnsemble(beta=0.9).fit(X, costs)
    assert -model.score(*make_synthetic(20_000, random_state=1)) < 1.07 * 0.675
    assert model.score(X, costs) == pytest.approx(-model.certificate_.objective)
    assert len(model.rules_) - 2 == model.cv_objectives_.argmin() > 0


def test_stops_early_on_features_that_are_noise():
    rng = np.random.default_rng(0)
    X, costs = rng.normal(size=(300, 10)), rng.normal(size=(300, 2))
    stopped = CVaREnsemble(beta=0.8, patience=2).fit(X, costs)
    greedy = CVaREnsemble(beta=0.8, n_rounds=10, cv=None).fit(X, costs)
    assert len(stopped.cv_objectives_) == stopped.cv_objectives_.argmin() + 3
    assert len(stopped.rules_) < len(greedy.rules_) == 12
    test = rng.normal(size=(5000, 10)), rng.normal(size=(5000, 2))
    assert stopped.score(*test) > greedy.score(*test)


def test_a_splitter_decides_what_is_held_out():
    # The best shares on the first two rows are (1/3, 2/3), and cost 1 and 3 on the last two.
    X, costs = [[0]] * 4, [[4, 0], [0, 2], [3, 0], [3, 3]]
    model = CVaREnsemble(beta=0.5, cv=PredefinedSplit([-1, -1, 0, 0]))
    assert_allclose(model.fit(X, costs, sample_weight=[1, 1, 3, 1]).cv_objectives_, [2], rtol=1e-6)


def test_fitted_rules_of_every_kind_are_read_by_name(data):
    X, costs = data[0], pd.DataFrame(data[1], columns=["a", "b", "c"])
    shuffled = costs[["c", "a", "b"]]
    rules = [
        make_pipeline(StandardScaler(), CVaRAllocator(0.8, l2=0.01, surrogate="margin")),
        MetaRisk(beta=0.8),
    ]
    rules = [rule.fit(X, shuffled) for rule in rules]
    for rule in rules:
        alone = CVaREnsemble(beta=0.8, rules=[rule], n_rounds=0).fit(X, costs)
        assert alone.score(X, costs) == pytest.approx(rule.score(X, shuffled))
    model = CVaREnsemble(beta=0.8, rules=[*rules, always("b"), always(2)], n_rounds=0).fit(X, costs)
    assert model.rules_[:2] == rules
    assert model.score(X, costs) > max(rule.score(X, shuffled) for rule in rules)


def test_shares_are_read_by_name_through_searches_and_from_frames(data):
    X, costs = data[0], pd.DataFrame(data[1], columns=["a", "b", "c"])
    shuffled = costs[["c", "a", "b"]]
    pipeline = make_pipeline(StandardScaler(), CVaRAllocator(0.8, surrogate="margin"))
    search = GridSearchCV(pipeline, {"cvarallocator__l2": [0.01]}, cv=2).fit(X, shuffled)

    class Framed:
        def predict(self, X):
            return pd.DataFrame(search.predict(X), columns=shuffled.columns)

    for rule in (search, FrozenEstimator(search.best_estimator_), Framed()):
        alone = CVaREnsemble(beta=0.8, rules=[rule], n_rounds=0).fit(X, costs)
        assert alone.score(X, costs) == pytest.approx(search.score(X, shuffled))


def test_a_stratified_splitter_gets_the_cheapest_actions(data):
    folds = list(StratifiedKFold(2).split(data[0], data[1].argmin(axis=1)))
    stratified, listed = (
        CVaREnsemble(beta=0.7, n_rounds=1, cv=cv).fit(*data) for cv in (StratifiedKFold(2), folds)
    )
    assert_allclose(stratified.cv_objectives_, listed.cv_objectives_)


def test_actions_named_by_numbers_are_not_taken_for_positions(data):
    X, costs = data[0], pd.DataFrame(data[1], columns=[2, 0, 1])
    model = CVaREnsemble(beta=0.8, rules=[always(2)], n_rounds=2, cv=None).fit(X, costs)
    assert model.history_[0].objective == pytest.approx(cvar(costs[2], 0.8))
    assert model.score(X, costs[[0, 1, 2]]) == pytest.approx(-model.history_[-1].objective)
    assert len(model.rules_) == 3


def test_grid_search_keeps_the_given_rules_fitted():
    model = CVaREnsemble(beta=0.9, rules=[always(0), always(1)], cv=None)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model),
        {"cvarensemble__n_rounds": [0, 2]},
        scoring=cvar_scorer(0.9),
        cv=2,
    )
    X, costs = make_synthetic(600, random_state=0)
    assert search.fit(X, costs).best_params_ == {"cvarensemble__n_rounds": 2}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert_array_equal(copy.predict(X), search.predict(X))


def test_a_pipeline_inside_reads_text():
    X = pd.DataFrame({"kind": ["a", "b"] * 20})
    costs = np.tile([[0, 1], [1, 0]], (20, 1)) * np.linspace(1, 2, 40)[:, None]
    learner = CostProportionate(make_pipeline(OneHotEncoder(), LogisticRegression()))
    model = CVaREnsemble(learner, beta=0.5, cv=2).fit(X, costs)
    assert_allclose(model.predict(X[:2]), np.eye(2), atol=1e-6)


def test_units_row_order_repeats_and_containers_change_nothing(data):
    (X, costs), counts = data, np.arange(60) % 3
    X.setflags(write=False)
    costs.setflags(write=False)
    model = CVaREnsemble(beta=0.7, n_rounds=2, cv=2)
    expected = clone(model).fit(X, costs, sample_weight=counts).predict(X)
    assert np.ptp(expected, axis=0).max() > 0.1
    rows = np.repeat(np.arange(60), counts)[::-1]
    assert_allclose(model.fit(X[rows].tolist(), costs[rows].tolist()).predict(X), expected)
    assert_allclose(model.fit(csr_array(X), costs, counts).predict(csr_array(X)), expected)
    for unit in (1e9, 1e-8):
        assert_allclose(
            model.fit(X * 1e3, costs * unit, counts).predict(X * 1e3), expected, atol=1e-5
        )


@pytest.mark.parametrize("convert", [np.asarray, wide_indices])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e40, 0), (1, 1.7e9), (1, -1.7e9)])
def test_the_trees_read_features_that_float32_cannot_hold(data, unit, offset, convert):
    (X, costs), model = data, CVaREnsemble(beta=0.7, n_rounds=2, cv=None)
    expected = model.fit(X, costs).predict(X)
    assert np.ptp(expected, axis=0).max() > 0.1
    moved = X * unit + offset
    assert_allclose(model.fit(convert(moved), costs).predict(convert(moved)), expected)
    assert_allclose(model.predict(moved), expected)
    assert_allclose(model.predict(np.full((1, 3), 1e300)).sum(), 1)


@pytest.mark.parametrize("seed", [6, 7])
def test_rounding_does_not_settle_ties_in_a_tail_of_ten_rows(seed):
    X, costs = make_synthetic(200, random_state=seed)
    model = CVaREnsemble(n_rounds=5, cv=None)
    assert_allclose(model.fit(X, costs * 1e3).predict(X), model.fit(X, costs).predict(X), atol=1e-5)


def test_text_without_an_encoder_points_to_one():
    with pytest.raises(ValueError, match=r"X must hold numbers.*OneHotEncoder"):
        CVaREnsemble().fit(pd.DataFrame({"kind": ["a", "b"]}), [[0, 1], [1, 0]])


@pytest.mark.parametrize("beta", [0.0, 0.9, 1.0])
def test_awkward_tables_fit_and_certify(data, beta):
    X, costs = data
    costs[:10], costs[10:, 2], X[:, 2] = -0.5, 99, 7
    model = CVaREnsemble(beta=beta, n_rounds=2, cv=2).fit(X, costs)
    assert model.certificate_.optimal
    assert model.predict(X[10:])[:, 2].max() < 1e-6


def test_score_takes_weights():
    model = CVaREnsemble(beta=0.5).fit([[0], [0]], [[0, 50], [10, 50]])
    score = model.score([[0], [0]], [[0, 50], [10, 50]], sample_weight=[9, 1])
    assert score == pytest.approx(-2, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 95}, "beta must lie between 0 and 1, got 95"),
        ({"n_rounds": -1}, "n_rounds must .* got -1"),
        ({"cv": 1}, "cv must .* got 1"),
        ({"cv": []}, "cv has no split"),
        ({"solver": "gurobi"}, "gurobi"),
        ({"estimator": LogisticRegression()}, "CostProportionate"),
        ({"rules": []}, "rules must be a list of fitted rules"),
        ({"rules": [MetaRisk()]}, "not fitted"),
        ({"rules": [always("sell")]}, r"predicts \['sell'\], but the actions are \[0, 1\]"),
        ({"rules": [DummyRegressor().fit([[0]], [[3, 4]])]}, "sum to 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CVaREnsemble(**options).fit(*HEDGE)


def test_labels_point_to_cost_table():
    with pytest.raises(ValueError, match="cost_table"):
        CVaREnsemble().fit([[0], [1]], [0, 1])


@pytest.mark.filterwarnings("ignore:y has one column")
def test_scikit_learn_checks():
    check_estimator(CVaREnsemble(n_rounds=2, cv=2), on_skip=None)


def test_a_constant_mixture_says_so():
    x = np.linspace(-1, 1, 40)[:, None]
    model = CVaREnsemble(cv=None).fit(x, np.hstack([x, -x]))
    assert model.constant_action_ is model.advice_ is None
    assert model.fit(x, np.hstack([x + 1, x])).constant_action_ == 1
    model.set_params(n_rounds=0).fit(x, np.hstack([x, -x]))
    assert model.constant_action_ is None
    assert "the same shares" in model.advice_
    assert "raise n_rounds" in model.advice_
    old = CVaREnsemble.__new__(CVaREnsemble)
    old.__setstate__({name: value for name, value in vars(model).items() if name != "advice_"})
    assert old.advice_ is None
