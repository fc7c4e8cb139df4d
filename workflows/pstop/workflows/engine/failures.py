"""Work that did not finish, and how that is put to the user."""

import errno
from dataclasses import dataclass
from pathlib import Path

from pstop.errors import InputError


@dataclass(frozen=True)
class Failure:
    """Why one task did not finish."""

    reason: str
    bad_input: bool = False
    log: Path | None = None


class RunFailed(Exception):
    """The end of a command whose tasks failed, for reasons that have been shown already."""

    def __init__(self, message: str, *, bad_input: bool = False) -> None:
        super().__init__(message)
        self.bad_input = bad_input


def is_out_of_space(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and is_out_of_space(error):
        return f"A file could not be written: {error.strerror}. Make room, then run again."
    if isinstance(error, MemoryError):
        return "Memory ran out. Give the job more, or lower --n-cpus or --mem-gb."
    return f"{type(error).__name__}: {error}"
