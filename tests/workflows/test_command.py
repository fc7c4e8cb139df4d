"""The command line, and provenance."""

import hashlib
import json
import os
import pty
import socket
import subprocess
from importlib.metadata import version

import pytest

from pstop.study.outputs import FORMAT_VERSION
from pstop.workflows.cli.arguments import COMMANDS, LEVELS, parse
from tests.workflows.helpers import PSTOP, only, run, run_apart, settings_file


def test_help_lists_everything_and_imports_no_library():
    done = run_apart("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert all(word in done.stdout for word in (*LEVELS, *COMMANDS))
    assert not any(name in done.stderr for name in ("numpy", "pydantic", "rich"))


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        run("--version")
    assert capsys.readouterr().out == f"pstop {version('pstop')}\n"


def test_underscores_and_repeats_mean_the_same_as_hyphens():
    usual = (
        "in out all --participant-label 1 2 --session-label a --n-cpus 2 --mem-gb 3 --work-dir w"
    )
    other = "in out all --participant_label 1 --participant-label 2 --session_label a --n_cpus 2"
    assert parse([*other.split(), "--mem_gb=3", "--work_dir", "w"]) == parse(usual.split())


def test_a_dataset_may_have_a_commands_name():
    assert parse(["demo", "out", "all"]).command == "all"
    assert parse(["demo", "--config", "all", "out"]).command == "demo"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in out", "LEVEL"),
        ("in out everything", "participant"),
        ("in out all --n-cpus 0", "1 or more"),
        ("in out all --mem-gb 8G", "such as 8"),
        ("in out all --mem-gb nan", "such as 8"),
        ("in out all --wait", "add --slurm"),
        ("in out check --slurm", "remove --slurm"),
    ],
)
def test_a_bad_command_line_is_status_2(capsys, line, message):
    with pytest.raises(SystemExit, match="2"):
        run(*line.split())
    assert message in capsys.readouterr().err


def test_bad_input_is_status_2_with_the_fix(bids, tmp_path, capfd):
    out, config = tmp_path / "out", settings_file(tmp_path, "learner.alhpa = 0.5")
    for arguments, fix in [
        ([bids, out, "all", "--config", config], "alpha"),
        ([bids, out, "all", "--derivatives", tmp_path / "absent"], "--derivatives"),
        ([bids, out, "predict"], "predict.outcome"),
        ([bids, out, "group"], "Run the participant level"),
        ([bids, config, "all"], "is a file"),
        ([bids, bids, "all"], "derivatives/pstop"),
        (["power", "--stop-rate", "25"], "--stop-rate"),
    ]:
        assert run(*arguments) == 2
        assert fix in capfd.readouterr().err
    assert not out.exists()


def test_a_mistake_in_the_group_settings_is_found_before_any_fit(bids, tmp_path, capfd):
    config = settings_file(tmp_path, 'group.column = "gruop"')
    assert run(bids, tmp_path / "out", "all", "--config", config) == 2
    assert "Did you mean 'group'?" in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


def test_check_prints_its_findings_and_writes_nothing(bids, tmp_path, capfd):
    assert run(bids, tmp_path / "out", "check") == 0
    confounds = only(bids, "sub-02*_timeseries.tsv")
    confounds.write_text("".join(confounds.read_text().splitlines(keepends=True)[:-1]))
    assert run(bids, tmp_path / "out", "check") == 2
    assert confounds.name in capfd.readouterr().out
    assert not (tmp_path / "out").exists()


def test_options_override_settings(tmp_path):
    config = settings_file(tmp_path, "[simulate]\nparticipants = 5\nvoxel_size = 30")
    assert run("simulate", tmp_path / "bids", "--config", config, "--participants", "2") == 0
    assert len(list(tmp_path.glob("bids/sub-*"))) == 2


def test_a_run_leaks_no_variable_and_opens_no_connection(bids, tmp_path, monkeypatch):
    calls = tmp_path / "calls"
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: calls.touch())
    monkeypatch.setattr(socket.socket, "connect", lambda *_: calls.touch())
    monkeypatch.setenv("LAB_TOKEN", "c0ffee-secret")
    only(bids, "sub-03*_bold.nii.gz").write_bytes(b"broken, so that a failure is logged too")
    assert run(bids, tmp_path / "out", "all", "--work-dir", tmp_path / "work") == 2
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.name.endswith("_fit.log") for path in files)
    assert not [path for path in files if b"c0ffee-secret" in path.read_bytes()]
    assert not calls.exists()


def test_a_terminal_gets_progress_bars(bids, tmp_path):
    ours, theirs = pty.openpty()
    command = [*PSTOP, bids, tmp_path / "out", "participant", "--n-cpus", "1"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        shown = b""
        while b"First-level maps: 3 of 3" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert b"2/3" in shown


def test_provenance_names_versions_settings_inputs_and_seeds(bids, finished):
    provenance = json.loads((finished / "provenance.json").read_text())
    events = only(bids, "sub-01*_events.tsv")
    assert provenance["format_version"] == FORMAT_VERSION
    assert provenance["versions"]["numpy"] == [version("numpy")]
    assert provenance["settings"]["learner"]["alpha"] == 0.8
    assert provenance["seeds"]["group"] == 0
    assert provenance["inputs"][f"raw:{events.relative_to(bids)}"].endswith(
        hashlib.sha256(events.read_bytes()).hexdigest()
    )
    assert sum(name.endswith("_bold.nii.gz") for name in provenance["inputs"]) == 3


def test_the_description_is_a_derivatives_and_keeps_the_users_fields(bids, finished):
    path = finished / "dataset_description.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"Name": "Ours", "License": "CC0"}))
    assert run(bids, finished, "all") == 0
    description = json.loads(path.read_text())
    assert description["DatasetType"] == "derivative"
    assert description["GeneratedBy"] == [{"Name": "pstop", "Version": version("pstop")}]
    assert (description["Name"], description["License"]) == ("Ours", "CC0")
    assert "BIDSVersion" in description


@pytest.mark.parametrize(
    ("description", "fix"),
    [({"PstopFormatVersion": FORMAT_VERSION + 1}, "Upgrade"), ({"Name": "MRIQC"}, "of its own")],
)
def test_a_newer_or_foreign_folder_is_left_alone(bids, tmp_path, capfd, description, fix):
    path = tmp_path / "out" / "dataset_description.json"
    path.parent.mkdir()
    path.write_text(json.dumps(description))
    assert run(bids, path.parent, "all") == 2
    assert fix in capfd.readouterr().err
    assert list(path.parent.iterdir()) == [path]
    assert json.loads(path.read_text()) == description
