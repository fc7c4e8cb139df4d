"""What a stage keeps on disk about itself, so that finished work can be told from the rest.

A stage's files are complete only if its record lists them and they still match it. A run writes
under temporary names, each noted in a journal first, and renames them only when all are written.
If it is killed among the renames, the journal holds what another run needs to finish them.
"""

import errno
import fcntl
import json
import shutil
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import isal_zlib

from pstop.common.writer import Writer, read_pieces, remove_partials

Json = dict[str, Any]

_ENOTSUPP = 524  # the kernel's own code, which Cray's DVS lets out
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, _ENOTSUPP)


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
        """Whether a run has begun to put its files in place and has not finished."""
        return any("commit" in entry for entry in self._journal_entries())

    def exists(self) -> bool:
        """Whether the stage may have left files."""
        return self._journal_file.exists() or self.record_file.exists()

    def record(self) -> Json | None:
        """The record of the last run that finished."""
        return _read_json(self.record_file)

    def files(self) -> list[Path]:
        return [self.root / name for name in self._recorded()]

    def link_into(self, root: Path) -> None:
        """Give another folder the same files and record, without copying where links work."""
        for path in filter(Path.exists, (*self.files(), self.record_file)):
            target = root / path.relative_to(self.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            try:
                target.hardlink_to(path)
            except OSError:
                shutil.copy2(path, target)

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
        """A writer whose files replace the earlier ones only if the block ends well."""
        entries: dict[str, Json] = {}
        one_at_a_time = threading.Lock()

        def announce(path: Path, partial: Path, content: Iterable[bytes]) -> None:
            name = str(path.relative_to(self.root))
            entries[name] = {"name": name, "partial": partial.name, **_stamp(content)}
            with one_at_a_time:
                self._journal(entries[name])

        try:
            yield _HeldWriter(announce)
        except BaseException:
            if not self.is_open:
                self._remove_files(keep=self._recorded())
                self._journal_file.unlink(missing_ok=True)
            raise
        self._commit(record, entries)

    def retire(self) -> None:
        """Remove what the stage wrote, and then its record."""
        self._remove_files(keep={})
        self.record_file.unlink(missing_ok=True)
        self._remove_notes()

    def resume(self) -> None:
        """Finish the renames of a run that was killed among them. The caller holds the lock."""
        if commits := [entry for entry in self._journal_entries() if "commit" in entry]:
            self._put_in_place(commits[-1]["commit"], commits[-1]["partials"])

    def _commit(self, record: Json, entries: dict[str, Json]) -> None:
        outputs, partials = {}, {}
        for name, entry in sorted(entries.items()):
            partials[name] = entry["partial"]
            time_ns = (self.root / name).with_name(entry["partial"]).stat().st_mtime_ns
            outputs[name] = {"size": entry["size"], "crc32": entry["crc32"], "mtime_ns": time_ns}
        record = record | {"outputs": outputs}
        self._journal({"commit": record, "partials": partials})
        self._put_in_place(record, partials)

    def _put_in_place(self, record: Json, partials: dict[str, str]) -> None:
        known: dict[str, list[Json]] = {}
        for entry in self._entries():
            known.setdefault(entry["name"], []).append(entry)
        for name, partial_name in partials.items():
            path = self.root / name
            if not (partial := path.with_name(partial_name)).exists():
                continue
            if path.exists() and not any(_matches(path, stamp) for stamp in known[name]):
                self._set_aside(name)
            partial.replace(path)
        self._remove_files(keep=record["outputs"])
        Writer().write_json(self.record_file, record)
        self._remove_notes()

    def _set_aside(self, name: str) -> None:
        """Keep a file that has a result's name, but not a content that pstop wrote."""
        target = self.root / "log" / "replaced" / time.strftime("%Y%m%d-%H%M%S") / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.root / name, target)

    def _recorded(self) -> dict[str, Json]:
        return dict((self.record() or {}).get("outputs", {}))

    def _entries(self) -> list[Json]:
        """Every file that the last finished run wrote, or that a later one began to."""
        recorded = [{"name": name, **stamp} for name, stamp in self._recorded().items()]
        return recorded + [entry for entry in self._journal_entries() if "name" in entry]

    def _journal(self, entry: Json) -> None:
        # The line break comes first, so that a line cut short by a full disk spoils only itself.
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._journal_file.open("a", encoding="utf-8") as journal:
            journal.write(f"\n{json.dumps(entry)}")

    def _journal_entries(self) -> Iterator[Json]:
        with suppress(FileNotFoundError):
            for line in self._journal_file.read_bytes().splitlines():
                with suppress(ValueError):
                    yield json.loads(line)

    def _remove_files(self, keep: Mapping[str, Json]) -> None:
        """Remove earlier runs' files, except any whose content is not what pstop wrote."""
        for entry in self._entries():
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


class _HeldWriter(Writer):
    """Leaves each file under its temporary name."""

    def _finish(self, partial: Path, path: Path) -> None:
        pass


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


def _stamp(content: Iterable[bytes]) -> Json:
    size = checksum = 0
    for piece in content:
        size, checksum = size + len(piece), isal_zlib.crc32(piece, checksum)
    return {"size": size, "crc32": checksum}


def _matches(path: Path, stamp: Json) -> bool:
    """Only a file whose time differs is read, as after the output folder was copied."""
    try:
        stat = path.stat()
        return stat.st_size == stamp["size"] and (
            stat.st_mtime_ns == stamp.get("mtime_ns")
            or _stamp(read_pieces(path))["crc32"] == stamp["crc32"]
        )
    except FileNotFoundError:
        return False


def _read_json(path: Path) -> Json | None:
    try:
        content: Json = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return content
