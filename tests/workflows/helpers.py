"""Running the command, and seeing what a run did."""

import json
import multiprocessing
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from pstop.workflows.cli import main
from pstop.workflows.engine.stages import GROUP_STAGES

PSTOP = [sys.executable, "-m", "pstop.workflows"]
SMALL = {"voxel_size": 20, "schedule": {"runs": 1, "trials_per_run": 96}}
GROUP = {"exclusions", "behavior", "timing", "maps", "rois", "report"}


def run(*arguments):
    """The exit status of a command whose workers are forked from this process, patches and all."""
    return main([*map(str, arguments)])


def run_apart(*arguments, **keywords):
    """A command in a fresh interpreter."""
    command = [*PSTOP, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **keywords)


def start(*arguments, prepare=lambda: None):
    """A command in a process of its own that has no imports to wait for."""

    def command():
        prepare()
        sys.exit(run(*arguments))

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    return process


def exit_status(process):
    process.join(300)
    assert not process.is_alive(), "the command hangs"
    return process.exitcode


def run_until_killed(moment, *arguments, in_worker):
    """A command that dies, or whose worker does, as it is about to rename its `moment`th file."""

    def prepare():
        command, real, callers = os.getpid(), Path.replace, []

        def replace(path, target):
            callers.append(os.getpid())
            if (os.getpid() != command) == in_worker and callers.count(os.getpid()) >= moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(path, target)

        Path.replace = replace

    return exit_status(start(*arguments, prepare=prepare))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def settings_file(folder, text):
    path = folder / "settings.toml"
    path.write_text(text)
    return path


def results(out_dir):
    """The content of every file but the records, which hold times."""
    paths = (path.relative_to(out_dir) for path in out_dir.rglob("*") if path.is_file())
    return {
        str(path): (out_dir / path).read_bytes()
        for path in paths
        if "log" not in path.parts and path.name != "provenance.json"
    }


def differences(first, second):
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def records(out_dir):
    """Each record's time and inode, as "sub-01 fit" or "maps"."""
    found = {}
    for path in out_dir.glob("**/log/*.json"):
        parts, stat = path.stem.split("_"), path.stat()
        name = f"{parts[0]} {parts[-1]}" if len(parts) > 1 else path.stem
        found[name] = (stat.st_mtime_ns, stat.st_ino)
    return found


def remade(bids_dir, out_dir, *arguments):
    """The stages that a successful command ran."""
    before = records(out_dir)
    assert run(bids_dir, out_dir, *arguments) == 0
    return {name for name, stamp in records(out_dir).items() if before.get(name) != stamp}


def only(folder, pattern):
    (path,) = Path(folder).rglob(pattern)
    return path


def slow_first_response(events):
    """Edit an events file without changing its size."""
    lines = [line.split("\t") for line in events.read_text().splitlines()]
    column = lines[0].index("response_time")
    row = next(line for line in lines[1:] if line[column].startswith("0."))
    row[column] = "1" + row[column][1:]
    events.write_text("".join("\t".join(line) + "\n" for line in lines))


def replace_step(monkeypatch, stage, step):
    """Returns the real step."""
    real = pkgutil.resolve_name(stage.step)
    monkeypatch.setattr(stage.step.replace(":", "."), step)
    return real


def use_instant_group_steps(monkeypatch):
    """Each group step only notes what it was given, for tests of when steps run."""
    steps = {stage.step: _noting(stage.name) for stage in GROUP_STAGES}
    resolve = pkgutil.resolve_name
    monkeypatch.setattr(pkgutil, "resolve_name", lambda name: steps.get(name) or resolve(name))


def noted(out_dir, stage):
    return json.loads((out_dir / "group" / f"{stage}_summary.json").read_text())


def _noting(name):
    def step(job, visits):
        outputs = job.study.outputs
        note = {
            "space": job.study.space,
            "visits": [visit.name for visit in visits],
            "n_cpus": job.resources.n_cpus,
            "sees": sorted(path.name for path in outputs.root.glob("group/*_summary.json")),
            "notes": [],
            "findings": [f"A finding of {name}."],
        }
        job.writer.write_json(outputs.summary(name), note)

    return step


def add_space(bids_dir, space):
    """Copy the images as if fMRIPrep had also written them in another space."""
    for path in list(bids_dir.glob("derivatives/fmriprep/**/*_space-MNI152NLin2009cAsym_desc-*")):
        shutil.copy(path, path.with_name(path.name.replace("MNI152NLin2009cAsym", space)))
