"""HiGHS on the sparse LP of a credit book, adding the worst rows in rounds to a warm model."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.speed.adapters import highs
from benchmarks.speed.book import Book
from benchmarks.speed.tasks import Answer

_SLACK = 1e-9  # of a cap: a row that exceeds alpha by less is left out


def solve(task: Book, threads: int) -> Answer:
    """Minimise over x, an alpha for each cap, and an excess for each row that has been added."""
    (n, d), n_caps = task.table.shape, len(task.caps)
    tail, free = (1 - task.beta) * n, np.full(n_caps, np.inf)
    model = highs.new_model(threads)
    model.addVars(d + n_caps, np.append(np.zeros(d), -free), np.append(np.ones(d), free))
    model.changeColsCost(d, np.arange(d, dtype=np.int32), -task.margins)
    caps = np.arange(n_caps, dtype=np.int32)
    model.addRows(n_caps, -free, np.array(task.caps), n_caps, caps, d + caps, np.ones(n_caps))

    x, alphas, added = np.ones(d), -free, np.zeros((n_caps, n), dtype=bool)
    while True:
        before = added.sum()
        for cap, part in enumerate(task.parts):
            losses = part @ x
            rows = np.flatnonzero((losses > alphas[cap] + _SLACK * task.caps[cap]) & ~added[cap])
            rows = rows[np.argsort(-losses[rows])[: math.ceil(tail)]]
            if len(rows):
                _add_rows(model, part[rows], cap, 1 / tail)
                added[cap, rows] = True
        if added.sum() == before:
            return Answer(x)
        point = np.array(highs.run(model).col_value)
        x, alphas = point[:d], point[d : d + n_caps]


def _add_rows(model: Any, losses: Any, cap: int, weight: float) -> None:
    """Add ``losses @ x - alpha <= excess``, with each excess at this weight in its cap."""
    (count, d), first = losses.shape, model.getNumCol()
    zeros, ones, each = np.zeros(count), np.ones(count), np.arange(count, dtype=np.int32)
    in_cap = count, each, np.full(count, cap, dtype=np.int32), weight * ones
    model.addCols(count, zeros, zeros, np.inf * ones, *in_cap)
    alpha = sparse.csr_array((-ones, (each, np.full(count, cap))), (count, first - d))
    rows = sparse.hstack([losses, alpha, -sparse.eye_array(count)], format="csr")
    model.addRows(count, -np.inf * ones, zeros, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
