"""Try one setting of a joint model on held-out rows, and compare two such trials."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvar_opt._data.errors import InfeasibleError
from cvar_opt._data.measures import value_at_risk
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.joint.program import Program, Setting
from cvar_opt._learn.validation.folds import Splits
from cvar_opt._solve.first_order.choice import ROUGH_TOL, RoughPoint, solve_roughly
from cvar_opt._solve.monitor import Monitor

_NEAR_TIE = 0.5  # in standard errors of the difference between two risks


class Subsample(NamedTuple):
    """The program on some `rows` of the `whole`, which are often all of them."""

    program: Program
    whole: Program
    rows: Indices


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
    """A sample of a program, cut into (training, held-out) parts on which settings are tried."""

    def __init__(self, sample: Subsample, splits: Splits, solver: str, clock: Monitor) -> None:
        self.sample, self.splits, self.solver, self.clock = sample, splits, solver, clock
        self.program = program = sample.program
        self.parts = [(program.take(train), program.take(test)) for train, test in splits]
        self.pooled = program.take(np.concatenate([test for _, test in splits]))
        # By loss, and by whether the rule is constant: the training parts, and their last points.
        self._training: dict[tuple[str, bool], list[Program]] = {}
        self._points: dict[tuple[str, bool], dict[int, RoughPoint]] = {}

    def trial(self, setting: Setting) -> Trial | None:
        """Try a setting, from the last one of its loss. Return None if caps or time forbid it."""
        key = setting.loss, setting.is_constant
        if key not in self._training:
            self._training[key], self._points[key] = self._within_caps(setting), {}
        if not self._training[key]:
            return None
        points, coefs, costs, training_risks = self._points[key], [], [], []
        for fold, train in enumerate(self._training[key]):
            if self.clock.expired:
                return None
            start = points.get(fold, RoughPoint(points[0].x) if points else None)
            problem = train.ridge_problem(setting) or train.problem(setting)
            if (found := solve_roughly(problem, self.solver, start, self.clock)) is None:
                return None
            points[fold] = found
            coef, intercept = train.rule(setting, found.x)
            coefs.append(coef)
            costs.append(self.parts[fold][1].costs_of(coef, intercept))
            training_risks.append(train.risk(train.costs_of(coef, intercept)))
        # One fold's tail can be under a row, so the folds' risks are not averaged.
        pooled = np.concatenate(costs)
        risk = self.pooled.risk(pooled)
        return Trial(setting, np.array(coefs), pooled, risk, float(np.mean(training_risks)))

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
        return trial.risk - best.risk > _NEAR_TIE * error + ROUGH_TOL * self.pooled.unit

    def _within_caps(self, setting: Setting) -> list[Program]:
        """Return the training parts, or none if this loss cannot meet the caps on all rows.

        Caps that all rows can meet may be beyond one fold, by chance. So each fold's are raised
        to admit the rule of all rows. No ridge changes which rules meet them.
        """
        training = [train for train, _ in self.parts]
        whole = self.sample.whole
        if not whole.caps.by_level:
            return training
        try:
            found = solve_roughly(whole.problem(setting), self.solver, None, self.clock)
        except InfeasibleError:  # no single action meets them
            return []
        if found is None:
            return []
        losses = whole.training_losses(setting, found.x)[self.sample.rows]
        slack = ROUGH_TOL * whole.unit
        return [
            replace(train, caps=train.caps.admitting(losses[rows], train.weights, slack))
            for train, (rows, _) in zip(training, self.splits, strict=True)
        ]
