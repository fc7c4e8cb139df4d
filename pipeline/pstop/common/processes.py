"""Forked processes, for work that holds Python's lock, such as drawing."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pstop.common.resources import Resources

Item = TypeVar("Item")
Result = TypeVar("Result")

_PROCESS_GB = 0.3  # what a fork does not share with its parent, at most
_MAX_PROCESSES = 8

_inherited: tuple[Callable[[Any], Any], Sequence[Any]]  # set in each fork


def map_in_forks(
    function: Callable[[Item], Result], items: Sequence[Item], resources: Resources
) -> Iterator[Result]:
    """The results in order. Only they are pickled; a fork inherits the function and the items."""
    room = int(resources.mem_gb / _PROCESS_GB) - 1
    width = min(resources.n_cpus, len(items), room, _MAX_PROCESSES)
    # Forking is safe only on Linux, and a daemon may have no children.
    if width < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from map(function, items)
        return
    from concurrent.futures import ProcessPoolExecutor  # not needed by every importer

    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(width, context, _inherit, (function, items))
    try:
        yield from pool.map(_apply, range(len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def follow_parent() -> None:
    """Leave Ctrl-C to the parent process, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _inherit(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _inherited
    _inherited = function, items
    follow_parent()


def _apply(place: int) -> Any:
    function, items = _inherited
    return function(items[place])
