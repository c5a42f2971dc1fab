"""Choose the ridge and the loss by the risk of the pooled out-of-fold costs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.utils.extmath import randomized_svd

from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.features.scaling import column_variances
from cvar_opt._learn.joint.program import Program, Setting
from cvar_opt._learn.joint.trials import Folds, Subsample, Trial
from cvar_opt._learn.validation.folds import Splits, make_folds
from cvar_opt._solve.first_order.choice import ROUGH_TOL
from cvar_opt._solve.monitor import Monitor

_RIDGE_STEP = 5.0
_MAX_RIDGES = 10
_PATIENCE = 2
_SAMPLE_ROWS = 20_000
_SAMPLE_TAIL_ROWS = 500
_COMPONENTS = 200


def select(
    program: Program,
    losses: Sequence[str],
    l2: float | None,
    cv: int | Splits,
    groups: Any,
    rng: RandomState,
    solver: str,
    clock: Monitor,
) -> Setting:
    """Return the simplest setting whose held-out risk is nearly tied with the best.

    The constant rule is the simplest, then the largest ridge, then the first of `losses`.
    If `l2` is given, only the loss is chosen. A loss that cannot meet the caps is left out.
    When the clock runs out, the choice is among the settings that were tried by then.
    """
    constant, is_capped = program.constant(losses[0]), bool(program.caps.by_level)
    rows, weights = _sample(program, rng)
    sample = replace(program.take(rows), weights=weights)
    is_free = l2 is None and not is_capped
    if is_free and (len(rows) < 2 or sample.attainable_gain <= ROUGH_TOL * sample.unit):
        clock.say("No rule can have less risk on these rows than the best constant one.")
        return constant
    ridges = _ridges(sample) if l2 is None else [l2]
    untried = Setting(losses[0], ridges[len(ridges) // 2])
    if len(rows) < 2:
        return untried
    splits = make_folds(cv, program.features, program.strata, groups, rows=rows, rng=rng)
    # The rows are in rising order. Unlike `positions_in`, this keeps a row that a split repeats.
    splits = [(rows.searchsorted(train), rows.searchsorted(test)) for train, test in splits]
    folds = Folds(Subsample(sample, program, rows), splits, solver, clock)

    trials = _walk(folds, losses, ridges, constant if l2 is None else None)
    if not trials or (clock.expired and all(trial.setting.is_constant for trial in trials)):
        return untried
    best = min(trials, key=lambda trial: trial.risk)
    near_ties = [trial.setting for trial in trials if not folds.clearly_worse(trial, best)]
    simplest = max(near_ties, key=lambda setting: setting.l2)
    if simplest.loss not in program.biased_by_ridge:
        return simplest
    path = [trial for trial in trials if trial.setting.loss == simplest.loss]
    return min(path, key=lambda trial: trial.risk).setting


def leading_components(program: Program, rng: RandomState) -> Program:
    """Keep the directions of most variance of many kernel features, to select cheaply.

    The ridge shrinks the others most, and a rotation leaves its meaning unchanged.
    """
    if program.features.shape[1] <= _COMPONENTS:
        return program
    *_, directions = randomized_svd(program.features, _COMPONENTS, n_iter=2, random_state=rng)
    return replace(program, features=program.features @ directions.T)


def _walk(
    folds: Folds, losses: Sequence[str], ridges: Sequence[float], constant: Setting | None
) -> list[Trial]:
    """Weaken the ridge of all losses in step, each for as long as that may pay."""
    trials: list[Trial] = []

    def extend(path: list[Trial], setting: Setting) -> bool:
        if (trial := folds.trial(setting)) is None:
            return False
        folds.clock.say(f"{setting.loss:>13}  l2 {setting.l2:<9.3g} held-out risk {trial.risk:.6g}")
        path.append(trial)
        trials.append(trial)
        return not _has_ended(folds, path)

    if constant is not None:
        extend([], constant)
    paths: dict[str, list[Trial]] = {loss: [] for loss in losses}
    for ridge in ridges:
        paths = {loss: path for loss, path in paths.items() if extend(path, Setting(loss, ridge))}
    return trials


def _has_ended(folds: Folds, path: list[Trial]) -> bool:
    """Tell whether the rule overfits, or has stopped changing."""
    if len(path) <= _PATIENCE:
        return False
    best = min(path, key=lambda each: each.risk)
    # Under a strong ridge the risk can rise before it falls, but then on the training rows too.
    overfits = all(
        each.training_risk < best.training_risk and folds.clearly_worse(each, best)
        for each in path[-_PATIENCE:]
    )
    change = np.linalg.norm(path[-1].coef - path[-2].coef)
    return overfits or bool(change < folds.program.settled * np.linalg.norm(path[-1].coef))


def _ridges(program: Program) -> list[float]:
    """List ridges downward from one that leaves the scores nearly constant.

    No rule pays more for its ridge than it can gain, which bounds the coefficients. The
    best ridge moves by orders of magnitude with beta, and so does this.
    """
    variance = column_variances(program.features, program.weights).max() or 1.0
    gain = max(program.attainable_gain / program.ridge_unit, 1)
    first = round(math.log(10 * gain * variance, _RIDGE_STEP))
    return [_RIDGE_STEP ** (first - step) for step in range(_MAX_RIDGES)]


def _sample(program: Program, rng: RandomState) -> tuple[Indices, Floats | None]:
    """Return the rows to select on and their weights: all that count, or a sample of very many."""
    weights = program.weights
    rows = np.arange(program.n_rows) if weights is None else np.flatnonzero(weights)
    size = max(_SAMPLE_ROWS, _SAMPLE_TAIL_ROWS / (1 - program.beta)) if program.beta < 1 else np.inf
    if len(rows) <= size:
        return rows, None if weights is None else weights[rows]
    # A uniform sample would miss rare costly rows, such as frauds. So half of it is drawn by each
    # row's importance, and the weights undo that preference.
    p = np.ones(len(rows)) if weights is None else weights[rows]
    importance = p * program.importance[rows]
    importance = importance / (importance.sum() or 1.0)
    chance = np.minimum(size / 2 * (p / p.sum() + importance), 1.0)
    drawn = rng.random_sample(len(rows)) < chance
    return rows[drawn], p[drawn] / chance[drawn]
