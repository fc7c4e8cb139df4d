"""The threads that a step spreads its work over."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from pstop.common.resources import Resources


@contextmanager
def worker_threads(resources: Resources) -> Iterator[ThreadPoolExecutor]:
    """A thread per core, with BLAS held to one. An error or Ctrl-C drops the waiting work."""
    pool = ThreadPoolExecutor(resources.n_cpus)
    with threadpool_limits(1):
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
