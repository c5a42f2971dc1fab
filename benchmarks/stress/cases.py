"""The seeded problems. Each is drawn in clean units, and then handed over in awkward ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cvar_opt as co
from benchmarks.stress import losses
from benchmarks.stress.definitions import Floats, Parts, Risk, Squares, Statement, sorted_cvar
from benchmarks.stress.losses import Data
from benchmarks.stress.mandates import draw_mandate
from benchmarks.stress.reference import solve_reference
from benchmarks.stress.units import draw_units, in_units

LEVELS = [0, 1e-9, 0.01, 0.5, 0.8, 0.9, 0.9, 0.95, 0.95, 0.99, 0.999, 1 - 1e-9, 1]
KINDS = {
    "linear": 0.38,
    "sum of terms": 0.2,
    "maximum": 0.08,
    "simplex hinge": 0.1,
    "margin": 0.1,
    "absolute": 0.03,
    "squared": 0.04,
    "logistic": 0.04,
    "multinomial": 0.03,
}
_BASIC = ["linear", "linear", "linear", "simplex hinge", "margin"]


@dataclass(frozen=True)
class Case:
    """A problem, its statement in clean units, and how to solve it.

    The problem's objective is ``(clean + shift) * scale``, and its x is the clean one times
    `units`. `start` is "none", "good", "poor" or
    "wild", and `simplex` tells whether the solver may use its simplex.
    """

    seed: int
    loss: str
    problem: Callable[[], co.Problem]
    statement: Statement
    traits: list[str]
    scale: float = 1.0
    shift: float = 0.0
    units: Floats | float = 1.0
    start: str = "none"
    simplex: bool = True


class _Dice:
    """Draws the traits of a case, and notes those that it has."""

    def __init__(self, rng: np.random.Generator, traits: list[str], odds: float = 1.0) -> None:
        self.rng, self.traits, self.odds = rng, traits, odds

    def __call__(self, trait: str, chance: float) -> bool:
        if happens := self.rng.random() < chance * self.odds:
            self.traits.append(trait)
        return happens


def draw_case(
    seed: int, *, basic: bool = False, mixed: bool = False, drawdown: bool = False
) -> Case:
    """Return the case for a seed.

    A `basic` one is a linear or hinge loss on at most 3,000 dense rows, solved from no start. All
    else comes from a second stream, so that a basic case stays the same as more traits are added.
    With `mixed`, three cases in ten are handed over with a unit for each variable. With `drawdown`,
    half of the sums of terms may hold a CDaR.
    """
    rng, traits = np.random.default_rng(seed), list[str]()
    first, second = _Dice(rng, traits), _Dice(np.random.default_rng([1, seed]), traits, not basic)
    kind = str(rng.choice(_BASIC))
    mixed = _Dice(np.random.default_rng([3, seed]), traits, mixed)("mixed units", 0.3)
    if basic:
        return _draw_one_loss(seed, kind, first, second, mixed)
    kind = str(second.rng.choice(list(KINDS), p=list(KINDS.values())))
    if kind == "sum of terms":
        drawdown = _Dice(np.random.default_rng([5, seed]), traits, drawdown)("drawdown", 0.5)
        case = _draw_sum(seed, kind, first, second, mixed, drawdown)
    else:
        case = _draw_one_loss(seed, kind, first, second, mixed)
    start = str(second.rng.choice(["none", "good", "poor", "wild"], p=[0.64, 0.12, 0.12, 0.12]))
    return replace(case, start=start, simplex=not second("no simplex", 0.5))


def _draw_sum(
    seed: int, kind: str, sometimes: _Dice, also: _Dice, mixed: bool, drawdown: bool
) -> Case:
    rng = also.rng

    def vary(matrix: Floats, offset: Floats, weights: Floats | None) -> Data:
        is_sparse, n = also("sparse", 0.15), len(matrix)
        matrix = matrix * (rng.random(matrix.shape) < 0.3) if is_sparse else matrix
        order = rng.integers(n // 10 + 1, size=n) if also("repeated rows", 0.3) else np.arange(n)
        uneven = losses.uneven_weights(rng, matrix.mean(axis=1)[order], also)
        return Data(
            "linear", matrix, offset, order, weights if uneven is None else uneven, is_sparse
        )

    size = "tall" if also("tall", 0.42) else "wide" if also("wide", 0.25) else "small"
    mandate = draw_mandate(
        seed,
        quadratic=also("quadratics", 0.5),
        size=size,
        vary=vary,
        mixed=mixed,
        drawdown=drawdown,
    )
    if size == "small" and mandate.n_variables <= 5 and also("search", 0.5):
        rules = _draw_positions(rng, mandate.n_variables, 1.0)
        mandate = replace(mandate, options=mandate.options | rules)
    scales = np.ones(1 + len(mandate.limits))
    if sometimes("scale from 1e-9 to 1e12", 0.5):
        scales = 10 ** rng.uniform(-9, 12, len(scales))
    problem = partial(mandate.problem, scales)
    return Case(
        seed, kind, problem, mandate.statement(), sometimes.traits, scales[0], 0.0, mandate.units
    )


def _draw_one_loss(seed: int, kind: str, sometimes: _Dice, also: _Dice, mixed: bool) -> Case:
    rng, of_weights = sometimes.rng, kind in losses.OF_WEIGHTS
    searched = of_weights and also("search", 0.12)
    n_distinct, n_rows, n_columns = _draw_shape(kind, searched, sometimes, also)
    matrix = _draw_matrix(rng, n_distinct, n_columns, sometimes)
    if is_sparse := also("sparse", 0.15):
        matrix *= also.rng.random(matrix.shape) < also.rng.choice([0.05, 0.3])
    order = (
        np.arange(n_rows) if n_rows == n_distinct else also.rng.integers(n_distinct, size=n_rows)
    )
    options, weights = _draw_objective(n_rows, 0.3 if of_weights else 0.8, sometimes)
    uneven = losses.uneven_weights(also.rng, matrix.mean(axis=1)[order], also)

    recourse = tuple(
        (also.rng.normal(size=matrix.shape) * matrix, also.rng.normal(size=n_distinct))
        for _ in range(also.rng.integers(1, 3) * (kind == "maximum"))
    )
    if of_weights:
        side = rng.normal(size=n_distinct) if sometimes("offset", 0.1) else np.zeros(n_distinct)
        inside = _draw_portfolio_limits(rng, n_columns, options, sometimes)
    else:
        side, inside = _draw_rule(kind, matrix, options, sometimes)
    data = Data(
        kind, matrix, side, order, weights if uneven is None else uneven, is_sparse, recourse
    )
    _draw_linear_constraints(rng, inside, options, sometimes)
    _draw_caps(data, options, inside, sometimes)
    if searched:
        options |= _draw_positions(also.rng, n_columns, float(inside.sum()))

    has_units = kind != "multinomial"
    scale = (
        10 ** rng.uniform(-9, 12) if sometimes("scale from 1e-9 to 1e12", 0.5 * has_units) else 1.0
    )
    can_shift = has_units and (kind in losses.OF_SCORES or options.get("budget"))
    shift = 10 ** rng.uniform(1, 5) if can_shift and sometimes("large common offset", 0.1) else 0.0
    units = draw_units(np.random.default_rng([4, seed]), n_columns) if mixed else np.ones(n_columns)
    if not of_weights:  # each score has a coefficient for each column, and then an intercept
        units = np.resize(np.append(units, 1), len(inside))
    problem = partial(_problem, data, options, scale, shift, units)
    statement = _statement(data, options)
    return Case(seed, kind, problem, statement, sometimes.traits, scale, shift, units)


def _problem(
    data: Data, clean: dict[str, Any], scale: float, shift: float, units: Floats
) -> co.Problem:
    """Return the problem with every loss times `scale`, after adding `shift`."""
    options: dict[str, Any] = dict(clean, l2=clean.get("l2", 0) * scale, sample_weight=data.weights)
    if "max_mean" in clean:
        options["max_mean"] = (clean["max_mean"] + shift) * scale
    if "max_cvar" in clean:
        options["max_cvar"] = {at: (cap + shift) * scale for at, cap in clean["max_cvar"].items()}
    width = data.matrix.shape[1]
    if (units != 1).any():  # a ridge that is one number leaves the intercepts out by itself
        options["l2"] *= np.arange(len(units)) % (width + 1) < width
    loss = data.loss(scale, shift, clean.get("budget"), units[:width])
    return co.Problem(loss, **in_units(options, units))


def _statement(data: Data, options: dict[str, Any]) -> Statement:
    book, mix = data.book(), options.get("mean_weight", 0)
    d, width = book.slopes.shape[-1], data.matrix.shape[1]
    ridge = Squares(np.eye(d)[:, np.arange(d) % (width + 1) < width], np.zeros(d))  # no intercepts
    parts: Parts = (
        (1 - mix, Risk(book, options["beta"])),
        (mix, Risk(book, 0)),
        (options.get("l2", 0), ridge),
    )
    levels = options.get("max_cvar", {}) | (
        {0: options["max_mean"]} if "max_mean" in options else {}
    )
    caps = tuple((((1.0, Risk(book, level)),), cap) for level, cap in levels.items())
    return Statement(tuple(each for each in parts if each[0]), caps, options, d)


def _draw_shape(kind: str, searched: bool, sometimes: _Dice, also: _Dice) -> tuple[int, int, int]:
    """Return the numbers of distinct rows, of all rows, and of columns."""
    rng, of_weights = sometimes.rng, kind in losses.OF_WEIGHTS
    n_rows, n_columns = int(rng.integers(2, 150)), int(rng.integers(1, 12))
    if sometimes("one row", 0.03):
        n_rows = 1
    elif sometimes("more columns than rows", 0.1):
        n_rows = int(rng.integers(2, 30))
        n_columns = int(rng.integers(30, 120 if of_weights else 40))
    elif sometimes("enough rows to screen", 0.06):
        n_rows = int(rng.integers(2100, 3000))
        if kind == "linear" and sometimes("enough columns to screen too", 0.3):
            n_columns = int(rng.integers(33, 70))

    rng, n_distinct = also.rng, n_rows
    if searched:  # the reference tries every choice of positions
        n_columns, n_distinct = int(rng.integers(2, 6)), min(n_rows, 60)
    elif 1 < n_rows < 150 and n_columns < 12:
        if of_weights and also("wide", 0.25):
            n_columns = int(rng.integers(130, 260))
            n_distinct = n_rows = n_rows // 2 + 1
        elif also("tall", 0.63 if of_weights else 0.48):
            very = kind == "linear" and also("very tall", 0.3)
            n_rows = int(rng.integers(25_000, 60_000) if very else rng.integers(2500, 7000))
            if not also("repeated rows", 0.5 if kind == "linear" else 0.85):
                n_distinct, n_columns = (
                    n_rows,
                    n_columns if kind == "linear" else n_columns // 4 + 1,
                )
    if kind in losses.SMOOTH:  # the reference needs a cone for each piece of each distinct row
        n_distinct = min(n_distinct, int(rng.integers(20, 100)))
    return n_distinct, n_rows, n_columns


def _draw_objective(
    n_rows: int, ridge_chance: float, sometimes: _Dice
) -> tuple[dict[str, Any], Floats | None]:
    """Return the level, the mean's share and the ridge; and the rows' weights."""
    rng, weights = sometimes.rng, None
    options: dict[str, Any] = {"beta": float(rng.choice(LEVELS))}
    if not 0.01 <= options["beta"] <= 0.999:
        sometimes.traits.append("beta at or near 0 or 1")
    if sometimes("mean-CVaR mix", 0.3):
        options["mean_weight"] = float(rng.choice([0.1, 0.5, 0.99, 1]))
    if sometimes("ridge", ridge_chance):
        options["l2"] = 10 ** rng.uniform(-6, 1)
    if sometimes("weights", 0.35):
        wide = sometimes("weights over 12 orders", 0.4)
        weights = 10 ** rng.uniform(-12, 0, n_rows) if wide else rng.random(n_rows)
        if sometimes("zero weights", 0.4):
            weights[1:] *= rng.random(n_rows - 1) < 0.6
    return options, weights


def _draw_rule(
    kind: str, features: Floats, options: dict[str, Any], sometimes: _Dice
) -> tuple[Floats, Floats]:
    """Now and then add bounds. Return the costs or the targets, and a point within the bounds."""
    rng = sometimes.rng
    side = _draw_costs(rng, features, sometimes)
    n_scores = 1 if kind in losses.OF_RESIDUALS else side.shape[1] - 1
    inside = rng.normal(size=n_scores * (features.shape[1] + 1))
    inside /= 3 * np.append(_spread(features), 1).max()
    if sometimes("bounds", 0.2):
        options.update(
            lower=np.minimum(inside, -rng.random()), upper=np.maximum(inside, rng.random())
        )
    if kind == "multinomial":
        side = 1 - np.eye(side.shape[1])[side.argmin(axis=1)]
    return side[:, -1] if kind in losses.OF_RESIDUALS else side, inside


def _draw_positions(rng: np.random.Generator, n_assets: int, budget: float) -> dict[str, Any]:
    most = {"max_assets": int(rng.integers(1, n_assets))}
    least = {"min_position": budget * float(rng.choice([0.05, 0.2, 0.5]))}
    return [most, least, most | least][rng.integers(3) if n_assets < 5 else 0]  # type: ignore[return-value]


def _spread(matrix: Floats) -> Floats:
    return np.abs(matrix).mean(axis=0)


def _draw_matrix(rng: np.random.Generator, n_rows: int, n_columns: int, sometimes: Any) -> Floats:
    shape = n_rows, n_columns
    if sometimes("ties and discrete losses", 0.2):
        matrix = rng.integers(-1, 3, shape) * (rng.random(shape) < rng.uniform(0.1, 1)) * 1.0
    elif sometimes("Cauchy tails", 0.15):
        matrix = rng.standard_cauchy(shape)
    else:
        matrix = (
            rng.normal(size=shape) + rng.normal(size=(n_rows, 1)) + rng.normal(0, 0.2, n_columns)
        )
    first, second = rng.integers(n_columns, size=2)
    if sometimes("duplicate columns", 0.12):
        matrix[:, first] = matrix[:, second]
    elif sometimes("constant columns", 0.12):
        matrix[:, first] = rng.choice([0, 0, 1, -0.3])
    elif sometimes("optimum zero", 0.08):
        matrix -= matrix.mean(axis=0)
        matrix[:, first] = -matrix[:, second] * (first != second)
    if sometimes("columns of wildly different scale", 0.12):
        matrix *= 10 ** rng.uniform(-4, 4, n_columns)
    return np.asarray(matrix, dtype=np.float64)


def _draw_costs(rng: np.random.Generator, features: Floats, sometimes: Any) -> Floats:
    n_actions = int(rng.choice([2, 2, 3, 5]))
    signal = np.tanh(features / (_spread(features) + 1e-300)) @ rng.normal(
        size=(features.shape[1], n_actions)
    )
    costs = signal * rng.choice([0, 0.5, 2]) + rng.standard_t(3, signal.shape)
    if sometimes("tied costs", 0.3):
        costs = np.round(np.clip(costs, 0, 3))
    if sometimes("an action never cheapest", 0.1):
        costs[:, 0] = costs.max(axis=1) + rng.random(len(costs))
    return np.asarray(costs, dtype=np.float64)


def _draw_portfolio_limits(
    rng: np.random.Generator, n_assets: int, options: dict[str, Any], sometimes: Any
) -> Floats:
    """Add a budget and bounds, and return a point that meets them."""
    budget = float(rng.choice([1, 1, 1, 100, 0.01]))
    inside = rng.dirichlet(np.ones(n_assets)) * budget
    options.update(budget=budget, lower=0.0)
    if sometimes("short selling", 0.3):
        options["lower"] = [None, -0.5 * budget, np.where(rng.random(n_assets) < 0.5, 0, -np.inf)][
            rng.integers(3)
        ]
    if sometimes("upper bounds", 0.3):
        options["upper"] = inside * rng.choice([1, 1.5, 4], n_assets)
    if sometimes("no budget", 0.1):
        del options["budget"]
    return np.asarray(inside, dtype=np.float64)


def _draw_linear_constraints(
    rng: np.random.Generator, inside: Floats, options: dict[str, Any], sometimes: Any
) -> None:
    def rows() -> NDArray[Any]:
        shape = rng.integers(1, 4), len(inside)
        return rng.normal(size=shape) if rng.random() < 0.5 else 1.0 * (rng.random(shape) < 0.4)

    size = np.abs(inside).max()
    if sometimes("inequalities", 0.25):
        matrix = rows()
        slack = size * rng.choice([0, 0.1, 1], len(matrix))
        if sometimes("drawn to be infeasible", 0.15):
            matrix, slack = (
                np.vstack([matrix, -matrix[0]]),
                np.append(slack, -slack[0] - 0.01 * size),
            )
        options.update(A_ub=matrix, b_ub=matrix @ inside + slack)
    if sometimes("equalities", 0.2):
        matrix = rows()
        if sometimes("redundant equalities", 0.5):
            matrix = np.vstack(
                [matrix, 2 * matrix.sum(axis=0), np.ones((int("budget" in options), len(inside)))]
            )
        options.update(A_eq=matrix, b_eq=matrix @ inside)


def _draw_caps(data: Data, options: dict[str, Any], inside: Floats, sometimes: _Dice) -> None:
    """Add caps that the point `inside` meets, or else one at or under the least CVaR."""
    rng, book, everyone = sometimes.rng, data.book(), replace(data, weights=None).book()
    own, unweighted = book.losses(inside), everyone.losses(inside)
    spread = float(np.abs(unweighted - np.median(unweighted)).mean())
    if sometimes("cap at or under the least CVaR", 0.08):
        level = float(rng.choice([0.5, 0.9, 1]))
        least = _statement(data, dict(options, beta=level, mean_weight=0, l2=0))
        if (value := solve_reference(least).objective) is not None:
            under = sometimes("drawn to be infeasible", 0.3) * 1e-3 * (spread + abs(value) + 1e-3)
            options["max_cvar"] = {level: value - under}
        return
    if sometimes("cap on the mean", 0.2):
        options["max_mean"] = book.p @ own + rng.choice([0, 0.1]) * spread
    if sometimes("caps on CVaR", 0.25):
        levels = rng.choice([0.3, 0.8, 0.95, 0.99, 1], size=rng.integers(1, 4), replace=False)
        options["max_cvar"] = {
            float(level): sorted_cvar(own, book.p, level) + rng.choice([0, 0.2]) * spread
            for level in levels
        }
