"""What the user sees while a command runs. Results go to stdout; all of this goes to stderr."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pstop.common.progress import Progress, no_progress

LISTED = 10  # the most participants that one message names


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def bulleted(lines: Sequence[str]) -> str:
    """An indented list that stays short however many participants share a problem."""
    more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
    return "\n".join(f"  {line}" for line in (*lines[:LISTED], *more))


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on a terminal; nothing in a log file."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress

    # No refresh thread, because workers are forked while the bar is shown.
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar = display.add_task(title, total=None)

    def show(description: str, done: int, total: int) -> None:
        text = f"{title}: {description}" if description else title
        display.update(bar, description=text, completed=done, total=total, refresh=True)

    with display:
        yield show
