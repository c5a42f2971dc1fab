"""Choose the ridge and the surrogate loss by the risk of the pooled out-of-fold costs."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from sklearn.model_selection import KFold
from sklearn.utils.extmath import randomized_svd

from cvar_opt._checks import Floats, Indices
from cvar_opt._errors import ConvergenceWarning
from cvar_opt._estimators.base import check_some_split
from cvar_opt._estimators.scaling import column_variances
from cvar_opt._estimators.training import CONSTANT, Program, Setting
from cvar_opt._risk import value_at_risk
from cvar_opt._solvers import solve

_FOLD_TOL = 1e-4  # far below the noise of a held-out risk
_RIDGE_STEP = 5.0
_MAX_RIDGES = 10
_PATIENCE = 2
_SETTLED = 0.1  # a relative change of the coefficients at which the ridge has stopped mattering
_NEAR_TIE = 0.5  # in standard errors of the difference between two risks
_SAMPLE_ROWS = 20_000
_SAMPLE_TAIL_ROWS = 500
_COMPONENTS = 200


Splits = list[tuple[Indices, Indices]]


class Trial(NamedTuple):
    """A setting, each fold's coefficients, the cost of each held-out row, and their risk.

    `training_risk` is the mean over the folds of the risk realised on their training rows.
    """

    setting: Setting
    coef: Floats
    costs: Floats
    risk: float
    training_risk: float


class Folds:
    """A program cut into (training, held-out) parts, on which settings are tried."""

    def __init__(self, program: Program, splits: Splits, solver: str, verbose: bool) -> None:
        self.parts = [(program.take(train), program.take(test)) for train, test in splits]
        self.pooled = program.take(np.concatenate([test for _, test in splits]))
        self.solver, self.verbose = solver, verbose

    def trials(self, settings: Sequence[Setting]) -> Iterator[Trial]:
        """Try settings of one surrogate in turn, each solve starting from the one before it."""
        starts: list[Any] = [None] * len(self.parts)
        for setting in settings:
            coefs, costs, training_risk = [], [], 0.0
            for fold, (train, held_out) in enumerate(self.parts):
                start = starts[0] if starts[fold] is None else starts[fold]
                with warnings.catch_warnings():
                    # A fold's rule is judged by what it costs, so it needs no certificate.
                    warnings.simplefilter("ignore", ConvergenceWarning)
                    starts[fold] = solve(
                        train.problem(setting), solver=self.solver, tol=_FOLD_TOL, warm_start=start
                    )
                coef, intercept = train.rule(setting, starts[fold])
                coefs.append(coef)
                costs.append(held_out.realized(coef, intercept))
                training_risk += train.risk(train.realized(coef, intercept)) / len(self.parts)
            # One fold's tail can be under a row, so the folds' risks are not averaged.
            pooled = np.concatenate(costs)
            risk = self.pooled.risk(pooled)
            if self.verbose:
                print(f"{setting.surrogate:>13}  l2 {setting.l2:<9.3g} held-out risk {risk:.6g}")
            yield Trial(setting, np.array(coefs), pooled, risk, training_risk)

    def clearly_worse(self, trial: Trial, best: Trial) -> bool:
        """Tell whether a trial's risk exceeds the best by more than a near tie.

        With alpha at the VaR, a risk is the mean of one term for each row, so the difference of
        two risks has the standard error of a paired mean.
        """
        weights, mean_weight = self.pooled.weights, self.pooled.mean_weight
        p = np.ones(len(best.costs)) if weights is None else weights
        p = p / p.sum()
        tail = min(max(1 - self.pooled.beta, float(p @ p)), 1.0)  # at least one row

        def terms(costs: Floats) -> Floats:
            excess = np.maximum(costs - value_at_risk(costs, 1 - tail, sample_weight=p), 0)
            return mean_weight * costs + (1 - mean_weight) * excess / tail

        difference = terms(trial.costs) - terms(best.costs)
        error = float(np.linalg.norm(p * (difference - p @ difference)))
        return trial.risk - best.risk > _NEAR_TIE * error + _FOLD_TOL * self.pooled.cost_unit


def select(
    program: Program,
    surrogates: Sequence[str],
    l2: float | None,
    cv: int | Splits,
    rng: RandomState,
    solver: str,
    verbose: bool,
) -> Setting:
    """Return the simplest setting whose held-out risk is nearly tied with the best.

    The constant rule is the simplest, then the largest ridge, then the first of `surrogates`.
    If `l2` is given, only the surrogate is chosen.
    """
    rows, weights = _sample(program, rng)
    if len(rows) < 2:
        return CONSTANT if l2 is None else Setting(surrogates[0], l2)
    sample = replace(program.take(rows), weights=weights)
    if l2 is None and sample.room <= _FOLD_TOL * sample.cost_unit:
        if verbose:
            print("No rule can have less risk on these rows than the best constant action.")
        return CONSTANT
    folds = Folds(sample, _split(cv, rows, len(program.costs), rng), solver, verbose)

    ridges = _ridges(sample) if l2 is None else [l2]
    trials = list(folds.trials([CONSTANT])) if l2 is None else []
    for surrogate in surrogates:
        trials += _walk(folds, [Setting(surrogate, ridge) for ridge in ridges])
    best = min(trials, key=lambda trial: trial.risk)
    near_ties = [trial.setting for trial in trials if not folds.clearly_worse(trial, best)]
    return max(near_ties, key=lambda setting: setting.l2)


def leading_components(program: Program, rng: RandomState) -> Program:
    """Keep the directions of most variance of many kernel features, to select cheaply.

    The ridge shrinks the others most, and a rotation leaves its meaning unchanged.
    """
    if program.features.shape[1] <= _COMPONENTS:
        return program
    *_, directions = randomized_svd(program.features, _COMPONENTS, n_iter=2, random_state=rng)
    return replace(program, features=program.features @ directions.T)


def _walk(folds: Folds, settings: Sequence[Setting]) -> list[Trial]:
    """Weaken the ridge until the rule overfits or stops changing."""
    path: list[Trial] = []
    for trial in folds.trials(settings):
        path.append(trial)
        if len(path) <= _PATIENCE:
            continue
        best = min(path, key=lambda each: each.risk)
        # Under a strong ridge the risk can rise before it falls, but then on the training rows too.
        overfits = all(
            each.training_risk < best.training_risk and folds.clearly_worse(each, best)
            for each in path[-_PATIENCE:]
        )
        change = np.linalg.norm(trial.coef - path[-2].coef)
        if overfits or change < _SETTLED * np.linalg.norm(trial.coef):
            break
    return path


def _ridges(program: Program) -> list[float]:
    """List ridges downward from one that leaves the scores nearly constant.

    No rule pays more for its ridge than it can gain, which bounds the coefficients. The
    best ridge moves by orders of magnitude with beta, and so does this.
    """
    variance = column_variances(program.features, program.weights).max() or 1.0
    first = round(math.log(10 * max(program.room / program.cost_unit, 1) * variance, _RIDGE_STEP))
    return [_RIDGE_STEP ** (first - step) for step in range(_MAX_RIDGES)]


def _sample(program: Program, rng: RandomState) -> tuple[Indices, Floats | None]:
    """Return the rows to select on and their weights: all that count, or a sample of very many."""
    weights = program.weights
    rows = np.arange(len(program.costs)) if weights is None else np.flatnonzero(weights)
    size = max(_SAMPLE_ROWS, _SAMPLE_TAIL_ROWS / (1 - program.beta)) if program.beta < 1 else np.inf
    if len(rows) <= size:
        return rows, None if weights is None else weights[rows]
    # A uniform sample would miss rare dear rows, such as frauds. So half of it is drawn by what is
    # at stake in each row, and the weights undo that preference.
    p = np.ones(len(rows)) if weights is None else weights[rows]
    stakes = p * np.ptp(program.costs[rows], axis=1)
    chance = np.minimum(size / 2 * (p / p.sum() + stakes / (stakes.sum() or 1.0)), 1.0)
    drawn = rng.random_sample(len(rows)) < chance
    return rows[drawn], p[drawn] / chance[drawn]


def _split(cv: int | Splits, rows: Indices, n_rows: int, rng: RandomState) -> Splits:
    """Split the sample. A user's own splits count all `n_rows`, and are cut down to it."""
    if isinstance(cv, int):
        return list(KFold(min(cv, len(rows)), shuffle=True, random_state=rng).split(rows))
    position = np.full(n_rows, -1)
    position[rows] = np.arange(len(rows))
    splits = [(position[train], position[test]) for train, test in cv]
    splits = [(train[train >= 0], test[test >= 0]) for train, test in splits]
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    check_some_split(splits)
    return splits
