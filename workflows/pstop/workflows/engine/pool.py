"""Worker processes whose death is an ordinary failure.

Nipype's MultiProc hangs when a worker is killed, and `ProcessPoolExecutor` then fails every task,
so each worker here has a pipe of its own, whose closing tells which task was lost.
"""

import gc
import multiprocessing
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from pstop.common.processes import follow_parent
from pstop.common.progress import Progress
from pstop.common.resources import Resources
from pstop.workflows.engine.failures import Failure
from pstop.workflows.engine.imports import load

Task = Callable[[Progress], Failure | None]

_PROGRESS_INTERVAL = 0.1  # seconds
PROCESS_GB = 0.15  # an interpreter with its libraries


def share_out(resources: Resources, n_tasks: int, task_gb: float) -> tuple[int, Resources]:
    """How many tasks can run at once, and what each of them may use."""
    spare_gb = max(resources.mem_gb - PROCESS_GB, resources.mem_gb / 2)
    width = max(1, min(resources.n_cpus, n_tasks, int(spare_gb / task_gb)))
    return width, Resources(resources.n_cpus // width, spare_gb / width)


class Killed(Failure):
    """A failure that the worker had no chance to record."""


class Pool:
    """Starts workers as they are needed, and kills them all when it is closed."""

    def __init__(self) -> None:
        self._workers: list[_Worker] = []

    def prepare(self, steps: Iterable[str]) -> None:
        """Start a worker that imports the steps while this process does something else."""
        self._workers.append(_Worker(tuple(steps)))

    def run(
        self, tasks: Sequence[Task], width: int, progress: Progress
    ) -> Iterator[tuple[int, Failure | None]]:
        """Each task's index and outcome as it ends, with at most `width` going at once."""
        self.shrink(width)
        waiting = deque(enumerate(tasks))
        busy: dict[_Worker, int] = {}
        while waiting or busy:
            while waiting and len(busy) < width:
                index, task = waiting.popleft()
                worker = self._idle_worker(busy)
                worker.send(task)
                busy[worker] = index
            ready = wait([worker.connection for worker in busy])
            for worker in [worker for worker in busy if worker.connection in ready]:
                message = worker.receive()
                if isinstance(message, tuple):
                    progress(*message)
                    continue
                if isinstance(message, Killed):
                    self._workers.remove(worker)
                yield busy.pop(worker), message

    def shrink(self, size: int) -> None:
        while len(self._workers) > size:
            self._workers.pop().kill()

    def close(self) -> None:
        self.shrink(0)

    def _idle_worker(self, busy: Iterable["_Worker"]) -> "_Worker":
        idle = [worker for worker in self._workers if worker not in busy]
        if not idle:
            self.prepare(())
        return idle[0] if idle else self._workers[-1]


class _Worker:
    def __init__(self, steps: tuple[str, ...]) -> None:
        # Forking saves the imports that are done already, but is safe only on Linux.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, steps))  # type: ignore[attr-defined]
        self._process.start()
        theirs.close()

    def send(self, task: Task) -> None:
        with suppress(ConnectionError):  # `receive` reports the death
            self.connection.send(task)

    def receive(self) -> tuple[str, int, int] | Failure | None:
        try:
            message: tuple[str, int, int] | Failure | None = self.connection.recv()
        except (EOFError, OSError):
            self.kill()
            return Killed(_cause_of_death(self._process.exitcode))
        return message

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _cause_of_death(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return (
            "The worker was killed, which usually means that memory ran out. Give the job more "
            "memory, or lower --n-cpus or --mem-gb."
        )
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    return f"The worker ended abruptly ({cause})."


def _serve(connection: Connection, steps: tuple[str, ...]) -> None:
    follow_parent()  # which answers Ctrl-C by killing its workers
    gc.freeze()  # or a collection would touch, and so copy, all that the parent holds
    gc.enable()
    for step in steps:
        with suppress(Exception):  # the task that needs it reports the error
            load(step)
    while True:
        task: Task = connection.recv()
        connection.send(task(_throttled(connection)))


def _throttled(connection: Connection) -> Progress:
    """A progress callback that any thread may call as often as it likes."""
    lock = threading.Lock()
    due = time.monotonic() + _PROGRESS_INTERVAL

    def progress(description: str, done: int, total: int) -> None:
        nonlocal due
        with lock:
            if time.monotonic() >= due:
                due = time.monotonic() + _PROGRESS_INTERVAL
                connection.send((description, int(done), int(total)))

    return progress
