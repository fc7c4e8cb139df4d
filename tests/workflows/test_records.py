"""Records and journals, against a plain model of what should be on disk."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.study.provenance import image_identity
from pstop.study.records import StageLog, is_locked, locked

FILES = st.dictionaries(st.sampled_from(["a", "b", "c", "deep/d"]), st.binary(max_size=2))


def on_disk(root):
    paths = [path for path in root.rglob("*") if path.is_file() and path.parent.name != "log"]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def new_ledger(root):
    (root / "log").mkdir()
    return StageLog(root, root / "log", "stage")


@given(st.lists(st.tuples(FILES, st.booleans()), min_size=1, max_size=6))
def test_a_record_counts_only_when_its_files_and_no_others_are_there(runs):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        stage_log, vouched = new_ledger(root), None
        (root / "notes.txt").write_bytes(b"mine")
        for files, is_killed in runs:
            with suppress(KeyboardInterrupt), stage_log.writing({}) as writer:
                for name, content in files.items():
                    writer.write_bytes(root / name, content)
                if is_killed:
                    raise KeyboardInterrupt
                vouched = files
            record = stage_log.record()
            counts = record is not None and stage_log.damage(record) is None
            assert counts == (vouched is not None)
            assert not counts or on_disk(root) == vouched | {"notes.txt": b"mine"}
        stage_log.retire()
        assert on_disk(root) == {"notes.txt": b"mine"}


def test_a_torn_journal_line_and_a_partial_file_are_cleared(tmp_path):
    stage_log = new_ledger(tmp_path)
    killed = stage_log.writing({})
    killed.__enter__().write_bytes(tmp_path / "a", b"never renamed")
    assert len(on_disk(tmp_path)) == 1
    with (tmp_path / "log" / "stage.journal").open("a") as journal:
        journal.write('\n{"name": "b", "si')
    with stage_log.writing({}) as writer:
        writer.write_bytes(tmp_path / "c", b"whole")
    assert on_disk(tmp_path) == {"c": b"whole"}


def test_a_lock_shows_while_it_is_held(tmp_path):
    with locked(tmp_path / "lock"):
        assert is_locked(tmp_path / "lock")
    assert not is_locked(tmp_path / "lock")


@pytest.mark.parametrize("code", [errno.ENOSYS, 524])
def test_work_goes_on_where_the_file_system_has_no_locks(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "Not supported")

    monkeypatch.setattr("fcntl.flock", refuse)
    with locked(tmp_path / "lock"):
        assert not is_locked(tmp_path / "lock")


def test_an_image_changes_identity_with_its_time(tmp_path):
    path = tmp_path / "bold.nii"
    path.write_bytes(bytes(100_000))
    before = image_identity(path)
    os.utime(path, ns=(0, 0))
    assert image_identity(path) != before
