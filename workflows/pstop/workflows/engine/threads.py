"""The threads of numerical libraries, which would otherwise take every core of the host."""

import os
import sys

_THREAD_COUNTS = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip


def limit_threads(n_threads: int) -> None:
    """Hold BLAS and OpenMP to a thread count, whether they are loaded already or later."""
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, str(n_threads)))
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(n_threads)
