"""Somewhere for numba and matplotlib to keep their caches, when the user has no writable home."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def provide_cache_folder() -> None:
    """Without one, numba cannot be used in a read-only install, and matplotlib warns each time."""
    if _can_write(os.environ.get("XDG_CACHE_HOME") or "~/.cache"):
        return
    # With no temporary folder either, whatever needs one says so.
    with suppress(OSError):
        folder = _private_folder()
        os.environ["XDG_CACHE_HOME"] = str(folder)
        os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))


def _can_write(name: str) -> bool:
    try:
        folder = Path(name).expanduser().absolute()
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
    except (OSError, RuntimeError):  # the home is closed to this user, or unknown
        return False
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _private_folder() -> Path:
    """The same folder in each run, unless others could put code in it for numba to load."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"pstop-cache-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return folder
    return Path(tempfile.mkdtemp(prefix="pstop-cache-"))
