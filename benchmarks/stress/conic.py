"""A statement as a linear program for HiGHS, or as a conic one for Clarabel."""

from typing import Any

import clarabel
import highspy
import numpy as np
from scipy import sparse

from benchmarks.stress.definitions import (
    Book,
    Drawdown,
    Fees,
    Floats,
    Parts,
    Risk,
    Squares,
    Statement,
)

_SECONDS = 5.0  # for one solve: a hundred times the usual
# No count of threads: HiGHS refuses to run with another than its first in this process.
_HIGHS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "time_limit": _SECONDS,
    "primal_feasibility_tolerance": 1e-10,  # these three are the least that it allows
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
_CLARABEL_TOL = 1e-11
_MOST_FOR_HIGHS = 1200  # rows: its time grows with their square, and Clarabel's does not
_STATUS = {
    "kOptimal": "optimal",
    "kInfeasible": "infeasible",
    "kUnbounded": "unbounded",
    "Solved": "optimal",
    "AlmostSolved": "nearly optimal",
    "PrimalInfeasible": "infeasible",
    "DualInfeasible": "infeasible or unbounded",
}

Entries = tuple[Any, Any]  # columns and their coefficients, which broadcast to (rows, any)


class Conic:
    """Minimise a linear or quadratic cost, with affine rows in cones. x is the first variables."""

    def __init__(self, statement: Statement, books: dict[Book, Book]) -> None:
        """State it with each book replaced by the one that `books` gives for it."""
        self.n_variables = d = statement.n_variables
        self.x, self.hessian = np.arange(d), np.zeros((d, d))
        self.triplets: list[tuple[Any, ...]] = []
        self.constants: list[Floats] = []
        self.cones: list[tuple[str, int]] = []
        self.positive: list[int] = []  # the variables, other than x, that are at least 0
        self.n_rows = 0
        self._add([1.0], (self.x, 0))  # so that there is a row
        self.losses = {key: (book.p, *self._losses(book)) for key, book in books.items()}
        self.cost = self._sum(statement.objective, is_objective=True)[0]
        for parts, cap in statement.caps:
            entries, constant = self._sum(parts, is_objective=False)
            self._add([cap - constant], *((columns, -by) for columns, by in entries))
        options = statement.options
        if "budget" in options:
            self._add([options["budget"]], (self.x, -1), cone="zero")
        for kind, cone in (("eq", "zero"), ("ub", "positive")):
            if f"A_{kind}" in options:
                self._add(options[f"b_{kind}"], (self.x, -options[f"A_{kind}"]), cone=cone)

    def solve(self, lower: Floats, upper: Floats) -> tuple[str, Floats | None]:
        """Return the status, and x if the solver ended near an optimum."""
        rows, columns, values = map(np.concatenate, zip(*self.triplets, strict=True))
        shape, cost = (self.n_rows, self.n_variables), np.zeros(self.n_variables)
        matrix = sparse.csc_array((values, (rows, columns)), shape=shape)
        for places, by in self.cost:
            cost[places] += by
        curved = self.hessian.any() or any(cone in ("soc", "exp") for cone, _ in self.cones)
        by_solver = self._clarabel if curved or self.n_rows > _MOST_FOR_HIGHS else self._highs
        box = np.repeat([[-np.inf], [np.inf]], self.n_variables, axis=1)
        box[:, self.x], box[0, self.positive] = (lower, upper), 0
        constraints = matrix, np.concatenate(self.constants), *box
        name, z = by_solver(cost, *constraints)
        if name == "DualInfeasible":  # a ray, which proves nothing until there is a point too
            name = "kUnbounded" if by_solver(0 * cost, *constraints)[0] == "Solved" else name
        elif name == "kInfeasible":  # which HiGHS can say of a program that is unbounded
            name = by_solver(0 * cost, *constraints)[0]
            name = "infeasible, yet with a point" if name == "kOptimal" else name
        status = _STATUS.get(name, "failed")
        found = status.endswith("optimal")
        return status, np.clip(np.array(z)[self.x], lower, upper) if found else None

    def _highs(
        self, cost: Floats, matrix: Any, constants: Floats, lower: Floats, upper: Floats
    ) -> tuple[str, Any]:
        highs = highspy.Highs()
        for option in _HIGHS.items():
            highs.setOptionValue(*option)
        equal = np.concatenate([np.full(count, cone == "zero") for cone, count in self.cones])
        nothing = np.zeros(0, dtype=np.int32)
        highest = np.where(equal, -constants, np.inf)
        highs.addRows(len(constants), -constants, highest, 0, nothing, nothing, np.zeros(0))
        columns = matrix.nnz, matrix.indptr, matrix.indices, matrix.data
        highs.addCols(len(cost), cost, lower, upper, *columns)
        highs.run()
        return highs.getModelStatus().name, highs.getSolution().col_value

    def _clarabel(
        self, cost: Floats, matrix: Any, constants: Floats, lower: Floats, upper: Floats
    ) -> tuple[str, Any]:
        room = np.append(-lower, upper)
        sides, columns = np.divmod(np.flatnonzero(np.isfinite(room)), len(cost))
        entries = 1.0 - 2 * sides, (np.arange(len(sides)), columns)
        box = sparse.csc_array(entries, shape=(len(sides), len(cost)))
        cones = []
        for cone, count in [*self.cones, ("positive", box.shape[0])]:
            cones += {
                "zero": [clarabel.ZeroConeT(count)],
                "positive": [clarabel.NonnegativeConeT(count)],
                "soc": [clarabel.SecondOrderConeT(count)],
                "exp": [clarabel.ExponentialConeT()] * (count // 3),
            }[cone]
        settings, hessian = clarabel.DefaultSettings(), sparse.csc_array(np.triu(self.hessian))
        settings.verbose, settings.time_limit, settings.max_threads = False, _SECONDS, 1
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _CLARABEL_TOL
        hessian.resize(len(cost), len(cost))
        rows = -sparse.vstack([matrix, box], format="csc")
        rhs = np.append(constants, room[np.isfinite(room)])
        result = clarabel.DefaultSolver(hessian, cost, rows, rhs, cones, settings).solve()
        return str(result.status), result.x

    def _new(self, *shape: int) -> Any:
        first, self.n_variables = self.n_variables, self.n_variables + int(np.prod(shape))
        return np.arange(first, self.n_variables).reshape(shape)

    def _add(self, constants: Any, *entries: Entries, cone: str = "positive") -> None:
        """Require ``constants + entries`` to lie in a cone."""
        rows = self.n_rows + np.arange(len(constants))[:, None]
        for columns, values in entries:
            triplet = np.broadcast_arrays(rows, columns, values)
            self.triplets.append(tuple(each[triplet[2] != 0] for each in triplet))
        self.constants.append(np.asarray(constants, dtype=float))
        self.cones.append((cone, len(rows)))
        self.n_rows += len(rows)

    def _losses(self, book: Book) -> tuple[Any, Floats, Floats]:
        """Return the columns, coefficients and constants of an upper bound on each row's loss."""
        n, n_joins, n_pieces, d = book.slopes.shape
        slopes, offsets = book.slopes.reshape(-1, d), book.offsets.ravel()
        if n_joins == n_pieces == 1 and book.join == "max":
            return self.x, slopes, offsets
        tops = self._new(n, n_joins)
        above = np.repeat(tops, n_pieces)[:, None]
        if book.join == "max":
            self._add(-offsets, (self.x, -slopes), (above, 1))
        elif book.join == "square":
            self._add_triples(2 * slopes, 2 * offsets, 1, (1, -1), (above, [1, 0, 1]), cone="soc")
        else:  # exp(piece - top) <= share, and the shares sum to at most 1
            shares = self._new(n * n_joins, n_pieces)
            self._add(np.ones(len(shares)), (shares, -1))
            by_share = shares.reshape(-1, 1), [0, 0, 1]
            self._add_triples(slopes, offsets, 0, (1, 0), (above, [-1, 0, 0]), by_share, cone="exp")
        return tops, book.widths, book.base

    def _add_triples(
        self, slopes: Floats, offsets: Floats, place: int, others: Any, *entries: Entries, cone: str
    ) -> None:
        """Add a cone of three rows for each piece, which stands at `place` among two constants."""
        n, first = len(slopes), len(self.cones)
        matrix = np.zeros((n, 3, len(self.x)))
        matrix[:, place] = slopes
        constants = np.insert(np.tile(np.array(others, float), (n, 1)), place, offsets, axis=1)
        own = ((np.repeat(at, 3, axis=0), np.tile(by, n)[:, None]) for at, by in entries)
        self._add(constants.ravel(), (self.x, matrix.reshape(3 * n, -1)), *own)
        self.cones[first:] = [(cone, 3)] * n

    def _sum(self, parts: Parts, is_objective: bool) -> tuple[list[Entries], float]:
        entries, constant = [], 0.0
        for by, part in parts:
            if isinstance(part, Squares) and is_objective:
                hessian = 2 * by * part.factor @ part.factor.T
                self.hessian += hessian
                own, shift = [(self.x, -hessian @ part.center / by)], 0.0
            elif isinstance(part, Risk):
                own, shift = self._risk(part)
            elif isinstance(part, Drawdown):
                own, shift = self._drawdown(part), 0.0
            else:
                own, shift = self._fees(part) if isinstance(part, Fees) else self._squares(part), 0
            entries += [(columns, by * values) for columns, values in own]
            constant += by * shift
        return entries, constant

    def _risk(self, risk: Risk) -> tuple[list[Entries], float]:
        p, columns, values, constants = self.losses[risk.book]
        if risk.beta == 0:
            weighted = p @ values if columns.ndim == 1 else (p[:, None] * values).ravel()
            return [(columns.ravel(), weighted)], float(p @ constants)
        alpha, excess = self._new(1), self._new(len(p), 1)
        self._add(-constants, (columns, -values), (alpha, 1), (excess, 1))
        self.positive += excess.ravel().tolist()
        # No row can have more than the whole tail.
        return [(alpha, 1.0), (excess.ravel(), p / np.maximum(p, 1 - risk.beta))], 0.0

    def _drawdown(self, part: Drawdown) -> list[Entries]:
        n = len(part.offset)
        depth, excess, alpha = self._new(n, 1), self._new(n, 1), self._new(1)
        goes_on = (np.arange(n)[:, None] % part.length > 0).astype(float)
        self._add(-part.offset, (self.x, -part.matrix), (depth, 1), (np.roll(depth, 1), -goes_on))
        self._add(np.zeros(n), (depth, -1), (alpha, 1), (excess, 1))
        self.positive += np.concatenate([depth.ravel(), excess.ravel(), alpha]).tolist()
        return [(alpha, 1.0), (excess.ravel(), 1 / max(n * (1 - part.beta), 1))]

    def _fees(self, fees: Fees) -> list[Entries]:
        paid = self._new(len(self.x), 1)
        for rate in (fees.above, -fees.below):
            self._add(rate * fees.center, (self.x[:, None], -rate[:, None]), (paid, 1))
        return [(paid.ravel(), 1.0)]

    def _squares(self, squares: Squares) -> list[Entries]:
        """``||u||^2 <= top`` is ``||(top - 1, 2 u)|| <= top + 1``."""
        top, rows = self._new(1), np.vstack([np.zeros((2, len(self.x))), 2 * squares.factor.T])
        constants, by_top = -rows @ squares.center, np.zeros((len(rows), 1))
        constants[:2], by_top[:2] = (1, -1), 1
        self._add(constants, (self.x, rows), (top, by_top), cone="soc")
        return [(top, 1.0)]
