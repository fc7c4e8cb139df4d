"""The events files from which a study's mapping is worked out, whoever is being analysed."""

import hashlib
import json
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pstop.common.writer import Writer
from pstop.study.folders import Dataset
from pstop.study.provenance import content_identity, pstop_version
from pstop.study.study import Study

MAX_PARTICIPANTS = 20
MAX_FILES = 40


def sample_files(study: Study) -> tuple[Path, ...]:
    """All the events of a small study, and of a large one a draw that few newcomers change."""
    if not study.bids_dir.is_dir():
        return ()
    excluded = {name.removeprefix("sub-") for name in study.settings.exclude.participants}
    dataset, labels = _drawn(study.bids_dir, study.bids_dir.stat().st_mtime_ns)
    paths: dict[Path, None] = {}
    n_participants = 0
    for label in (label for label in labels if label not in excluded):
        own = [
            file.path
            for _, files in dataset.list_visits(label)
            for file in files
            if file.role == "events" and file.entities.get("task") == study.task
        ]
        paths |= dict.fromkeys(own)
        n_participants += bool(own)
        if n_participants == MAX_PARTICIPANTS or len(paths) >= MAX_FILES:
            break
    return tuple(sorted(paths))


@lru_cache(maxsize=1)
def _drawn(bids_dir: Path, modified: int) -> tuple[Dataset, list[str]]:
    """Ids often begin with the site, so the draw follows a checksum and not the alphabet."""
    dataset = Dataset(bids_dir)
    return dataset, sorted(dataset.labels, key=lambda label: zlib.crc32(label.encode()))


def mapping_identity(study: Study) -> str:
    """A digest of what the sample decides, which a newcomer seldom changes.

    It is noted in the output folder, so that a rerun with the same sample need not read it.
    """
    contents = sorted(map(content_identity, sample_files(study)))
    basis = _digest([pstop_version(), study.settings.events.stated(), contents])
    note = study.out_dir / "log" / f".task-{study.task}_mapping"
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads(note.read_bytes())[basis])
    from pstop.events.reader import study_reader  # NumPy is slow to import

    identity = _digest(study_reader(study).choices())
    if note.parent.is_dir():
        with suppress(OSError):
            Writer().write_json(note, {basis: identity})
    return identity


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
