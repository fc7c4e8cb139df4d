"""The folder that each Slurm submission leaves: its scripts, its logs and a list of its jobs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pstop.common.writer import Writer
from pstop.study.records import Json


def submissions_folder(out_dir: Path) -> Path:
    return out_dir / "log" / "slurm"


def group_job_name(analysis: str | None) -> str:
    return f"group {analysis}" if analysis else "group"


def new_submission(out_dir: Path) -> Path:
    """Make the folder now, because Slurm fails a job silently when its log has nowhere to go."""
    submissions_folder(out_dir).mkdir(parents=True, exist_ok=True)
    while True:
        number = max(map(int, _numbers(out_dir)), default=0) + 1
        with suppress(FileExistsError):  # another submission took the number
            (folder := submissions_folder(out_dir) / f"{number:04}").mkdir()
            return folder


def note_jobs(folder: Path, request: str, job_ids: list[str], logs: dict[str, str]) -> None:
    """`logs` gives the log's name for each participant, and for "group"."""
    Writer().write_json(folder / "jobs.json", {"request": request, "jobs": job_ids, "logs": logs})


def jobs_for(out_dir: Path, request: str) -> list[str]:
    """The jobs that earlier submissions of the same request started."""
    return [job for _, s in _submissions(out_dir) if s["request"] == request for job in s["jobs"]]


def job_logs(out_dir: Path) -> dict[str, Path]:
    """The log of the latest job of each participant and of the group, if that job has started."""
    logs = {
        who: folder / log for folder, s in _submissions(out_dir) for who, log in s["logs"].items()
    }
    return {who: log for who, log in logs.items() if log.exists()}


def _numbers(out_dir: Path) -> list[str]:
    names = (folder.name for folder in submissions_folder(out_dir).glob("*"))
    return sorted(filter(str.isdecimal, names), key=int)


def _submissions(out_dir: Path) -> Iterator[tuple[Path, Json]]:
    for number in _numbers(out_dir):
        path = submissions_folder(out_dir) / number / "jobs.json"
        if path.exists():
            yield path.parent, json.loads(path.read_bytes())
