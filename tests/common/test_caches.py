"""Caches find a place when the home cannot be written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pstop.common.caches import provide_cache_folder


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """Not even root can make a folder inside a file."""
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "MPL"))}
    monkeypatch.setattr(os, "environ", environment | {"HOME": str(tmp_path / "home")})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path


def test_numba_caches_a_function_of_a_read_only_install(homeless):
    (homeless / "__pycache__").touch()
    source = "import pstop.common, numba\n@numba.njit(cache=True)\ndef one(): return 1\none()"
    (homeless / "kernel.py").write_text(source)
    environment = os.environ | {"TMPDIR": str(homeless)}
    subprocess.run([sys.executable, homeless / "kernel.py"], env=environment, check=True)
    assert list(homeless.glob("pstop-cache-*/numba/*/kernel.one-*.nbi"))


def test_a_folder_that_others_can_write_is_not_used(homeless):
    shared = homeless / f"pstop-cache-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    provide_cache_folder()
    used = Path(os.environ["XDG_CACHE_HOME"])
    assert used != shared
    assert used.stat().st_mode & 0o777 == 0o700
    assert Path(os.environ["MPLCONFIGDIR"]).parent == used


def test_a_writable_home_is_left_to_the_libraries(homeless):
    os.environ["HOME"] = str(homeless)
    provide_cache_folder()
    assert "XDG_CACHE_HOME" not in os.environ
