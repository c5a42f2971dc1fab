"""The problems that both methods are given, each with the rows that are held out from it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from benchmarks.bank_marketing import load_bank_marketing
from cvar_opt import (
    CVaRAllocator,
    CVaRClassifier,
    CVaRPolicy,
    CVaRRegressor,
    Problem,
    realized_costs,
)
from cvar_opt._data.types import Floats
from cvar_opt._learn.joint.features import scores_of
from cvar_opt._learn.joint.program import Setting
from cvar_opt.baselines import BoostingAllocator, CostProportionate
from cvar_opt.datasets import load_german_credit, make_scenarios, make_synthetic

DATASETS = {
    "synthetic": "Synthetic",
    "german": "German Credit",
    "bank": "Bank marketing",
    "portfolio": "Portfolio",
}
_RIDGE = 1e-3
_LANDMARKS = 100
_QUICK_ROWS = 100
_NEW_ROWS = 50_000  # held out from generated data
_PORTFOLIOS = [("factor", 500, 30), ("factor", 10_000, 50), ("independent", 10_000, 50)]


class Split(NamedTuple):
    """Training rows and held-out rows. The targets are a cost table."""

    X: Floats
    y: Floats
    X_new: Floats
    y_new: Floats


class Task(NamedTuple):
    """A problem, and the function from its x to the cost of each held-out row."""

    problem: Problem
    held_out: Callable[[Floats], Floats]


def simplex_problem(losses: Any, beta: float) -> Problem:
    """Return the problem of the best mixture of the columns."""
    return Problem(losses, beta, lower=0.0, budget=1.0)


@cache
def splits(dataset: str, folder: Path, quick: bool) -> list[Split]:
    """Return the data's splits. Only German Credit is so small that it needs several."""
    if dataset == "synthetic":
        n_train, n_new = (_QUICK_ROWS, _QUICK_ROWS) if quick else (300, _NEW_ROWS)
        training = make_synthetic(n_train, random_state=0)
        return [Split(*training, *make_synthetic(n_new, random_state=1))]
    if dataset == "german":
        credit = load_german_credit()
        X, costs = credit.data, credit.costs
    else:
        X, costs = (frame.to_numpy() for frame in load_bank_marketing(folder))
    rows = slice(None, None, max(1, len(X) // _QUICK_ROWS) if quick else 1)
    X, costs = X[rows], costs[rows]
    folds = KFold(3, shuffle=True, random_state=0).split(X)
    parts = [Split(X[train], costs[train], X[test], costs[test]) for train, test in folds]
    return parts if dataset == "german" and not quick else parts[:1]


def boost(split: Split, beta: float) -> tuple[Floats, Floats, float]:
    """Return what each boosted rule costs on training and held-out rows, and the mixture's CVaR."""
    tree = CostProportionate(DecisionTreeClassifier(max_depth=3))
    model = BoostingAllocator(tree, beta=beta).fit(split.X, split.y)
    training, new = (
        np.column_stack([realized_costs(rule.predict(X), costs) for rule in model.rules_])
        for X, costs in (split[:2], split[2:])
    )
    return training, new, model.objective_


def mixture(losses: Floats, new_losses: Floats, beta: float) -> Task:
    """Return the task of mixing some columns."""
    return Task(simplex_problem(losses, beta), lambda x: new_losses @ x)


def ensemble(split: Split, beta: float) -> Task:
    """Mix the boosted rules. The constant ones keep that from being trivial if boosting stalls."""
    training, new, _ = boost(split, beta)
    return mixture(np.column_stack([split.y, training]), np.column_stack([split.y_new, new]), beta)


def learned(model: Any, target: Callable[[Floats], Any], split: Split, beta: float) -> Task:
    """Return the problem of the model's `make_problem`, with the way from any x to its rule."""
    model = model(beta, l2=_RIDGE)
    data = model._validate_fit(split.X, target(split.y), None)
    features, program = model._program(*data, np.random.RandomState(model.random_state))
    setting = Setting(model._candidate_losses(program)[0], _RIDGE)
    new = replace(program, targets=model._validate_targets(target(split.y_new)))

    def held_out(x: Floats) -> Floats:
        coef, intercept = features.restore(*program.rule(setting, x))
        return new.realized(scores_of(split.X_new, coef, intercept, features.kernel))

    return Task(program.problem(setting), held_out)


def builders(dataset: str, folder: Path, quick: bool) -> dict[str, list[Callable[[float], Task]]]:
    """Return, by the name of each kind of model, a function from beta to each split's task."""
    if dataset == "portfolio":
        found: dict[str, list[Callable[[float], Task]]] = {}
        for kind, n, d in [("factor", _QUICK_ROWS, 5)] if quick else _PORTFOLIOS:
            losses = make_scenarios(n + (n if quick else _NEW_ROWS), d, kind=kind, random_state=0)
            found[f"{kind}, {n:,} x {d}"] = [partial(mixture, losses[:n], losses[n:])]
        return found
    kernel: dict[str, Any] = {"kernel": "rbf", "n_components": 10 if quick else _LANDMARKS}
    models: dict[str, Callable[[Split, float], Task]] = {
        "linear policy": partial(learned, CVaRPolicy, np.asarray),
        "logistic policy": partial(learned, partial(CVaRPolicy, surrogate="logistic"), np.asarray),
        "linear allocator": partial(learned, CVaRAllocator, np.asarray),
        "kernel allocator": partial(learned, partial(CVaRAllocator, **kernel), np.asarray),
        "ensemble": ensemble,
    }
    if dataset != "bank":
        classifier = partial(CVaRClassifier, mean_weight=0.0)
        models["classifier"] = partial(learned, classifier, lambda costs: costs.argmin(axis=1))
        models["regressor"] = partial(learned, CVaRRegressor, lambda costs: costs @ [1, -1])
    parts = splits(dataset, folder, quick)
    return {name: [partial(build, split) for split in parts] for name, build in models.items()}
