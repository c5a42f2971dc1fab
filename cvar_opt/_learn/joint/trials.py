"""Try one setting of a joint model on held-out rows, and compare two such trials."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvar_opt._data.errors import InfeasibleError
from cvar_opt._data.measures import value_at_risk
from cvar_opt._data.types import Floats, Indices
from cvar_opt._learn.joint.program import Program, Setting
from cvar_opt._learn.validation.folds import Splits
from cvar_opt._model.problem import Problem
from cvar_opt._solve.diagnosis import diagnose
from cvar_opt._solve.first_order.augmented_lagrangian import (
    AugmentedLagrangian,
    Iterate,
    suits_folds,
)
from cvar_opt._solve.monitor import Monitor
from cvar_opt._solve.solve import WARM_COARSENESS
from cvar_opt._solve.start import Start
from cvar_opt._solve.workspace import propose

FOLD_TOL = 1e-4  # far below the noise of a held-out risk
_NEAR_TIE = 0.5  # in standard errors of the difference between two risks


class Sample(NamedTuple):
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

    def __init__(self, sample: Sample, splits: Splits, solver: str, clock: Monitor) -> None:
        self.sample, self.splits, self.solver, self.clock = sample, splits, solver, clock
        self.program = program = sample.program
        self.parts = [(program.take(train), program.take(test)) for train, test in splits]
        self.pooled = program.take(np.concatenate([test for _, test in splits]))
        # By loss, and by whether the rule is constant: the training parts, and their last points.
        self._training: dict[tuple[str, bool], list[Program]] = {}
        self._points: dict[tuple[str, bool], dict[int, Iterate | Floats]] = {}

    def trial(self, setting: Setting) -> Trial | None:
        """Try a setting, from the last one of its loss. Return None if caps or time forbid it."""
        key = setting.loss, setting.is_constant
        if key not in self._training:
            self._training[key], self._points[key] = self._within_caps(setting), {}
        if not self._training[key]:
            return None
        points, coefs, costs, training_risks = self._points[key], [], [], []
        for fold, train in enumerate(self._training[key]):
            start = points.get(fold, _x_of(points[0]) if points else None)
            if (found := self._solve(train, setting, start)) is None:
                return None
            points[fold] = found
            coef, intercept = train.rule(setting, _x_of(found))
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
        return trial.risk - best.risk > _NEAR_TIE * error + FOLD_TOL * self.pooled.unit

    def _solve(
        self, train: Program, setting: Setting, start: Iterate | Floats | None
    ) -> Iterate | Floats | None:
        if self.clock.expired:
            return None
        if suits_folds(train, setting, self.solver):
            found = AugmentedLagrangian(train, setting).roughly(start, self.clock)
            return None if self.clock.expired else found
        guess = None if start is None else _x_of(start)
        return rough_solve(train.problem(setting), self.solver, guess, self.clock)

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
            x = rough_solve(whole.problem(setting), self.solver, None, self.clock)
        except InfeasibleError:  # no single action meets them
            return []
        if x is None:
            return []
        losses, slack = whole.training_losses(setting, x)[self.sample.rows], FOLD_TOL * whole.unit
        return [
            replace(train, caps=train.caps.admitting(losses[rows], train.weights, slack))
            for train, (rows, _) in zip(training, self.splits, strict=True)
        ]


def rough_solve(
    problem: Problem, solver: str, start: Floats | None, clock: Monitor
) -> Floats | None:
    """Return a nearly optimal point, or None if no feasible one was found in time.

    A fold's rule is judged by what it costs, so unlike `solve` this never warns of an open gap.
    """
    problem, monitor = problem._afresh(), clock.aside()
    guess = None if start is None else Start(start, WARM_COARSENESS, doubtful=True)
    monitor.on_suspicion(lambda so_far: diagnose(problem, so_far, monitor, early=True))
    try:
        verdict = propose(problem._model, solver, FOLD_TOL, monitor, guess)
    except InfeasibleError:
        return None
    finally:
        monitor.on_suspicion(None)
    return verdict.point.x if verdict and verdict.feasible and not clock.expired else None


def _x_of(point: Iterate | Floats) -> Floats:
    return point.x if isinstance(point, Iterate) else point
