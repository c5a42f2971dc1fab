"""Whatever learns, scores or compares pairs its rows by label, or raises."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvar_opt as co
from cvar_opt import baselines, imbalanced
from cvar_opt._learn.joint import selection

N = 60
RNG = np.random.default_rng(0)
DATES = pd.date_range("2020-01-01", periods=N)
X = pd.DataFrame(RNG.normal(size=(N, 2)), DATES, ["u", "v"])
CLASSES = (X.u + RNG.normal(size=N) / 2 > 0).astype(int)
GUESSES = (X.u > 0).astype(int)
WEIGHTS = pd.Series(RNG.uniform(0.5, 2, N), DATES)
GROUPS = pd.Series(np.arange(N) % 6, DATES)
COSTS = co.cost_table(CLASSES, fp_cost=1, fn_cost=2 * WEIGHTS, actions=["wait", "act"])
POLICY = co.CVaRPolicy(0.5, l2=0.1, surrogate="margin")
WEIGHTED = {"sample_weight": WEIGHTS}
GROUPED = WEIGHTED | {"groups": GROUPS}

FITS = {
    "policy": (POLICY, COSTS, GROUPED),
    "allocator": (co.CVaRAllocator(0.5, l2=0.1), COSTS, GROUPED),
    "regressor": (co.CVaRRegressor(0.5, l2=0.1), X.u + X.v**2, GROUPED),
    "classifier": (co.CVaRClassifier(0.5, l2=0.1), CLASSES, GROUPED),
    "plug-in": (co.PlugInPolicy(LogisticRegression(), [[0, 1], [3, 0]], cv=2), CLASSES, GROUPED),
    "forecast": (co.ForecastPolicy(LogisticRegression(), cv=2), COSTS, GROUPED),
    "ensemble": (co.CVaREnsemble(beta=0.5, n_rounds=2, cv=2), COSTS, GROUPED),
    "proportionate": (baselines.CostProportionate(LogisticRegression()), COSTS, WEIGHTED),
    "perceptron": (baselines.CostSensitivePerceptron(), COSTS, WEIGHTED),
    "MetaRisk": (baselines.MetaRisk(beta=0.5, max_iter=2), COSTS, WEIGHTED),
    "boosting": (baselines.BoostingAllocator(beta=0.5, max_iter=1), COSTS, WEIGHTED),
    "search": (
        imbalanced.CostMatrixSearch(LogisticRegression(), search="exact", cv=2),
        CLASSES,
        {"groups": GROUPS},
    ),
    "network": (imbalanced.ExpectedCostMLP(n_epochs=3), CLASSES, {}),
}
# Each takes its first input as it is, and the others through `move`.
FUNCTIONS = {
    "cost_table": lambda move: co.cost_table(CLASSES, fn_cost=move(WEIGHTS), fp_cost=move(X.v)),
    "realized_costs": lambda move: co.realized_costs(GUESSES, move(COSTS)),
    "shares": lambda move: co.realized_costs(
        pd.DataFrame({"act": WEIGHTS / 2, "wait": 1 - WEIGHTS / 2}), move(COSTS)
    ),
    "cvar_loss": lambda move: co.cvar_loss(X.u, 0.5, sample_weight=move(WEIGHTS)),
    "compare": lambda move: repr(
        co.compare({"u": X.u, "v": move(X.v)}, 0.2, sample_weight=move(WEIGHTS), n_resamples=200)
    ),
    "compare in blocks": lambda move: repr(
        co.compare({"u": X.u, "v": move(X.v)}, 0.2, block_size=3, n_resamples=200)
    ),
    "gmean_score": lambda move: imbalanced.gmean_score(
        CLASSES, move(GUESSES), sample_weight=move(WEIGHTS)
    ),
    "search_cost_matrix": lambda move: (
        imbalanced.search_cost_matrix(CLASSES, move(1 / (1 + np.exp(-X.u)))).cost_matrix
    ),
    "validation_data": lambda move: (
        imbalanced.ExpectedCostMLP(n_epochs=1)
        .fit(X, CLASSES, validation_data=(X, move(CLASSES)))
        .history_["validation_cross_entropy"]
    ),
    "make_problem": lambda move: co.solve(POLICY.make_problem(X, move(COSTS), move(WEIGHTS))).x,
    "rule_frontier": lambda move: repr(
        co.rule_frontier(POLICY, X, move(COSTS), mean_weights=[0.5], cv=2, groups=move(GROUPS))
    ),
}


def shuffled(values):
    return values.sample(frac=1, random_state=1)


def shifted(values):
    return values.shift(1, freq="D")


@pytest.mark.parametrize("name", FITS)
def test_estimators_match_rows_by_label(name):
    model, y, options = FITS[name]
    right = clone(model).fit(X, y, **options)
    model = clone(model).fit(X, shuffled(y), **{key: each[::-1] for key, each in options.items()})
    assert_array_equal(model.predict(X), right.predict(X))
    assert model.score(X, shuffled(y), WEIGHTS[::-1]) == right.score(X, y, WEIGHTS)
    for call in (model.score, model.fit):
        with pytest.raises(ValueError, match=r"index of y .* only y has 2020-03-01"):
            call(X, shifted(y))
    for key, values in options.items():
        with pytest.raises(ValueError, match=f"index of {key}"):
            model.fit(X, y, **{key: shifted(values)})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_match_rows_by_label(name):
    assert_array_equal(FUNCTIONS[name](shuffled), FUNCTIONS[name](lambda values: values))
    with pytest.raises(ValueError, match="index of"):
        FUNCTIONS[name](shifted)


def test_the_scorer_matches_rows_before_a_pipeline_drops_their_labels():
    model = make_pipeline(StandardScaler(), clone(POLICY)).fit(X, COSTS)
    scorer = co.cvar_scorer(0.5)
    assert scorer(model, X, shuffled(COSTS), WEIGHTS[::-1]) == model.score(
        X, COSTS, sample_weight=WEIGHTS
    )
    with pytest.raises(ValueError, match="index of y"):
        scorer(model, X, shifted(COSTS))


def test_a_default_index_is_matched_to_a_reordering_of_itself():
    features, costs = X.reset_index(drop=True), COSTS.reset_index(drop=True)
    right = clone(POLICY).fit(X, COSTS).coef_
    assert_array_equal(clone(POLICY).fit(features, shuffled(costs)).coef_, right)


def test_a_shuffled_training_set_goes_by_position_beside_an_array():
    features, costs, weights = (shuffled(v.reset_index(drop=True)) for v in (X, COSTS, WEIGHTS))
    right = clone(POLICY).fit(features, costs, weights).coef_
    for given in (weights, weights.sort_index(), weights.to_numpy()):
        assert_array_equal(clone(POLICY).fit(features.to_numpy(), costs, given).coef_, right)


def test_a_cost_table_keeps_the_labels_of_its_rows():
    table = co.cost_table(CLASSES.to_numpy(), fn_cost=WEIGHTS, actions=["wait", "act"])
    assert table.index.equals(DATES)
    with pytest.raises(ValueError, match="order of y is not known"):
        co.cost_table(CLASSES.to_numpy(), fn_cost=WEIGHTS, fp_cost=WEIGHTS[::-1])


@pytest.mark.parametrize("name", FITS)
def test_features_named_by_numbers_keep_their_order(name):
    model, y, _ = FITS[name]
    for names in ([0, 1], [2020, 2021]):
        features = X.set_axis(names, axis=1)
        model = clone(model).fit(features, y)
        assert_array_equal(model.predict(features), model.predict(features.to_numpy()))
        with pytest.raises(ValueError, match="but fit saw"):
            model.predict(features[names[::-1]])


def test_searches_and_pipelines_take_split_frames():
    features, _, costs, _ = train_test_split(X, COSTS, random_state=0)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), POLICY)
    search = GridSearchCV(pipeline, {"cvarpolicy__beta": [0, 0.5]}, cv=2, error_score="raise")
    scores = [
        clone(search).fit(features, each).cv_results_["mean_test_score"]
        for each in (costs, costs.to_numpy())
    ]
    assert_array_equal(*scores)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
@pytest.mark.parametrize("kind", [co.CVaRPolicy, co.CVaRRegressor, co.CVaRClassifier])
def test_the_selection_keeps_each_group_in_one_fold(kind, cv, monkeypatch):
    folds = Mock(wraps=selection.Folds)
    monkeypatch.setattr(selection, "Folds", folds)
    y, weights = COSTS if kind is co.CVaRPolicy else CLASSES, WEIGHTS.where(X.v < 1, 0)
    kind(0.5, cv=cv).fit(X, y, weights, groups=shuffled(GROUPS))
    sample, splits, *_ = folds.call_args.args
    groups = GROUPS.to_numpy()[sample.rows]
    assert len(splits) == 3
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)


def test_groups_are_checked_even_where_nothing_is_selected():
    with pytest.raises(ValueError, match="groups has shape"):
        clone(POLICY).fit(X, COSTS, groups=[1, 2])


def test_the_groups_of_an_outer_search_are_routed_to_the_selection():
    options = {"cv": GroupKFold(2), "params": {"groups": GROUPS}, "error_score": "raise"}
    with (
        sklearn.config_context(enable_metadata_routing=True),
        pytest.raises(ValueError, match="needs at least 5 groups, but groups has 3"),
    ):
        cross_validate(co.CVaRPolicy(), X, COSTS, **options)
