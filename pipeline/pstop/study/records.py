"""What a stage keeps on disk about itself, so that finished work can be told from the rest.

A stage's files are complete only if its record lists them, they still match it, and no journal
exists. The journal names each file before it is written and is removed after the record is.
"""

import errno
import fcntl
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import isal_zlib

from pstop.common.writer import Writer, remove_partials

Json = dict[str, Any]

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class StageLog:
    """The record, journal, last attempt and log of one stage, for one visit or for the group."""

    root: Path  # the output folder, from which records name their files
    folder: Path
    name: str

    @property
    def record_file(self) -> Path:
        return self.folder / f"{self.name}.json"

    @property
    def log_file(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def _attempt_file(self) -> Path:
        return self.folder / f"{self.name}.attempt"

    @property
    def _journal_file(self) -> Path:
        return self.folder / f"{self.name}.journal"

    @property
    def is_open(self) -> bool:
        """Whether a run has begun to write files and has not finished."""
        return self._journal_file.exists()

    def exists(self) -> bool:
        """Whether the stage may have left files."""
        return self.is_open or self.record_file.exists()

    def record(self) -> Json | None:
        """The record of the last run that finished."""
        return _read_json(self.record_file)

    def attempt(self) -> Json | None:
        """The note of a later run that failed, was killed, or is still going."""
        return _read_json(self._attempt_file)

    def damage(self, record: Json) -> str | None:
        """Why the files on disk are no longer those that `record` lists, if they are not."""
        if self.is_open:
            return "a later run began to replace its files"
        for name, stamp in record["outputs"].items():
            if not _matches(self.root / name, stamp):
                return f"{name} was deleted or changed"
        return None

    def note_attempt(self, attempt: Json) -> None:
        Writer().write_json(self._attempt_file, attempt)

    @contextmanager
    def writing(self, record: Json) -> Iterator[Writer]:
        """A writer for the stage's files. If the block ends well, `record` is completed."""
        stamps: dict[str, Json] = {}
        one_at_a_time = threading.Lock()

        def announce(path: Path, partial: Path, content: bytes) -> None:
            name = str(path.relative_to(self.root))
            stamps[name] = {"size": len(content), "crc32": isal_zlib.crc32(content)}
            with one_at_a_time:
                self._journal({"name": name, "partial": partial.name, **stamps[name]})

        yield Writer(announce)
        outputs = {
            name: stamp | {"mtime_ns": (self.root / name).stat().st_mtime_ns}
            for name, stamp in sorted(stamps.items())
        }
        self._remove_files(keep=outputs)
        Writer().write_json(self.record_file, record | {"outputs": outputs})
        self._remove_notes()

    def retire(self) -> None:
        """Remove what the stage wrote, and then its record."""
        self._remove_files(keep={})
        self.record_file.unlink(missing_ok=True)
        self._remove_notes()

    def _journal(self, entry: Json) -> None:
        # The line break comes first, so that a line cut short by a full disk spoils only itself.
        with self._journal_file.open("a", encoding="utf-8") as journal:
            journal.write(f"\n{json.dumps(entry)}")

    def _journal_entries(self) -> Iterator[Json]:
        with suppress(FileNotFoundError):
            for line in self._journal_file.read_bytes().splitlines():
                with suppress(ValueError):
                    yield json.loads(line)

    def _remove_files(self, keep: Mapping[str, Json]) -> None:
        """Remove earlier runs' files, except any whose content is not what pstop wrote."""
        recorded = (self.record() or {}).get("outputs", {})
        entries = [{"name": name, **stamp} for name, stamp in recorded.items()]
        for entry in (*entries, *self._journal_entries()):
            path = self.root / entry["name"]
            if "partial" in entry:
                path.with_name(entry["partial"]).unlink(missing_ok=True)
            if entry["name"] not in keep and _matches(path, entry):
                path.unlink()

    def _remove_notes(self) -> None:
        for path in (self._journal_file, self._attempt_file, self.log_file):
            path.unlink(missing_ok=True)
        for path in (self.record_file, self._attempt_file):
            remove_partials(path)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for a lock, which the system releases however the process ends.

    Some cluster file systems have no locks. Two jobs may then repeat each other's work, but a
    record still vouches only for the bytes that its own job wrote.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        _flock(file.fileno(), fcntl.LOCK_EX)
        try:
            yield
        finally:
            _flock(file.fileno(), fcntl.LOCK_UN)  # a forked worker shares the descriptor


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            _flock(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, BlockingIOError) as error:
        return isinstance(error, BlockingIOError)
    return False


def _flock(descriptor: int, operation: int) -> None:
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise


def _matches(path: Path, stamp: Json) -> bool:
    """Only a file whose time differs is read, as after the output folder was copied."""
    try:
        stat = path.stat()
        return stat.st_size == stamp["size"] and (
            stat.st_mtime_ns == stamp.get("mtime_ns")
            or isal_zlib.crc32(path.read_bytes()) == stamp["crc32"]
        )
    except FileNotFoundError:
        return False


def _read_json(path: Path) -> Json | None:
    try:
        content: Json = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return content
