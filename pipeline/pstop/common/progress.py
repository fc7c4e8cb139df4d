"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much


def no_progress(_description: str, _done: int, _total: int) -> None:
    """Report to nobody."""
