"""The native solver at its default tolerance, with no fallback, on each kind of input."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import cvar_opt
from benchmarks.speed.book import Book
from benchmarks.speed.cliffs import Cliff
from benchmarks.speed.tasks import Answer, Learning, Portfolio, Task
from cvar_opt import CVaRPolicy, efficient_frontier

_DASK_BLOCKS = 8
_BATCH = 200


def solve(task: Task, threads: int) -> Answer:
    """Call `minimize_cvar`, or `solve` on terms, or `fit` with a fixed ridge."""
    if isinstance(task, Cliff):
        return task.answer()
    if isinstance(task, Book):
        return Answer(certificates=(cvar_opt.solve(task.problem(), solver="native").certificate,))
    if isinstance(task, Portfolio):
        return Answer(certificates=(task.solve(task.losses),))
    return Answer(certificates=(task.estimator().fit(task.X, task.costs).certificate_,))


def frontier(task: Portfolio, threads: int, n_points: int) -> Answer:
    """Trace a frontier."""
    points = efficient_frontier(task.losses, task.beta, n_points=n_points, solver="native")
    return Answer(certificates=tuple(point.certificate for point in points))


def batch(task: Portfolio, threads: int, workers: int) -> Answer:
    """Solve many times over, on a pool of Python threads."""
    with ThreadPoolExecutor(workers) as pool:
        return Answer(certificates=tuple(pool.map(task.solve, [task.losses] * _BATCH)))


def default_policy(task: Learning, threads: int) -> Answer:
    """Fit a policy that chooses its own ridge."""
    policy = CVaRPolicy().fit(task.X, task.costs)
    return Answer(None, (policy.certificate_,), {"note": f"chose l2={policy.l2_:.2g}"})


def product(task: Portfolio, threads: int) -> Answer:
    """Read the losses once: the unit in which the largest solve is counted."""
    task.losses @ np.ones(task.losses.shape[1])
    return Answer()


@contextmanager
def in_float32(task: Portfolio, threads: int) -> Iterator[Callable[[], Answer]]:
    """Solve on losses that are already rounded to float32."""
    losses = task.losses.astype(np.float32)
    yield lambda: Answer(None, (task.solve(losses),), {"input_mb": losses.nbytes / 1e6})


@contextmanager
def memory_mapped(task: Portfolio, threads: int) -> Iterator[Callable[[], Answer]]:
    """Solve on a mapped file that is in the page cache."""
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "losses.npy", task.losses)
        losses = np.load(path, mmap_mode="r")
        losses.sum()  # else the file's own pages would count as the solver's memory
        yield lambda: Answer(certificates=(task.solve(losses),))


@contextmanager
def on_cluster(task: Portfolio, threads: int) -> Iterator[Callable[[], Answer]]:
    """Solve on a Dask array held by worker processes on loopback, one for each thread."""
    import dask.array as da
    from dask import delayed
    from dask.sizeof import sizeof
    from distributed import Client, LocalCluster, wait

    class CountingClient(Client):
        received = 0

        def gather(self, *args: Any, **options: Any) -> Any:
            results = super().gather(*args, **options)
            self.received += sizeof(results)
            return results

    def solve_there() -> Answer:
        client.received = 0
        return Answer(None, (task.solve(losses),), {"client_mb": client.received / 1e6})

    cluster = LocalCluster(
        n_workers=threads, threads_per_worker=1, memory_limit=0, silence_logs=logging.ERROR,
        host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
    )  # fmt: skip
    with cluster, CountingClient(cluster) as client, TemporaryDirectory() as folder:
        # The workers read files: blocks sent through this process would count as its peak memory.
        parts = []
        for index, block in enumerate(np.array_split(task.losses, _DASK_BLOCKS)):
            np.save(path := Path(folder) / f"{index}.npy", block)
            parts.append(da.from_delayed(delayed(np.load)(path), block.shape, block.dtype))
        losses = da.concatenate(parts).persist()
        wait(losses)
        yield solve_there
