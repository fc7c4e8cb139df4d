"""The output folder: whose it is, and which spaces it holds."""

import glob
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from pstop.errors import InputError
from pstop.study.names import parse_name
from pstop.study.provenance import (
    OFFLINE,
    content_identity,
    describe_dataset,
    image_identity,
    read_description,
)
from pstop.study.records import Json, StageLog, is_locked, locked
from pstop.study.study import Study
from pstop.workflows.engine.archived import input_path, recorded_images
from pstop.workflows.engine.failures import is_out_of_space
from pstop.workflows.engine.fingerprint import digest, is_same_input

_SPACES = "PstopSpaces"
_RESULTS = ("report.html", "provenance.json", "group/*", "analyses/*", "sub-*")
_TELLING = re.compile(r"(_events|_timeseries|_regressors|_confounds)\.tsv$")


def fitted_grids(out_dir: Path) -> dict[str, list[str]]:
    """Each task's spaces, in the order in which they came. Format 1 has them in its records."""
    description = read_description(out_dir)
    if _SPACES in description or not description:
        return dict(description.get(_SPACES, {}))
    grids: dict[str, list[str]] = {}
    for record in map(_read, sorted(visit_records(out_dir, "*_fit"))):
        if (grid := grid_of(record)) and grid not in grids.setdefault(record["basis"]["task"], []):
            grids[record["basis"]["task"]].append(grid)
    return grids


def grid_of(fit_record: Json | None) -> str | None:
    """The space of the images behind a fit, with its cohort, resolution and atlas."""
    files = (parse_name(Path(), Path(name).name) for name in recorded_images(fit_record))
    return next((file.grid for file in files if file), None)


def placed(study: Study, grids: dict[str, list[str]]) -> Study:
    """A task's first space has the plain file names, and any other its full name in each."""
    first = next(iter(grids.get(study.task, [])), study.grid)
    if not study.grid or study.grid == first:
        return replace(study, qualifier="")
    name = study.grid.replace(":", "_")
    # The first space's maps leave out its cohort and resolution.
    is_taken = name == re.sub(r":(cohort|res)-[^:]*", "", first or "").replace(":", "_")
    return replace(study, qualifier=f"{name}_res-native" if is_taken else name)


def open_output(study: Study, *, fits: bool) -> Study:
    """Make or migrate the folder. Another job may just have given it its first space."""

    def with_space(description: Json) -> Json:
        grids = fitted_grids(study.out_dir)
        if fits and study.grid and study.grid not in grids.get(study.task, []):
            grids[study.task] = [*grids.get(study.task, []), study.grid]
        return description | {_SPACES: grids}

    try:
        return placed(study, describe_dataset(study.out_dir, with_space)[_SPACES])
    except OSError as error:
        if is_out_of_space(error):
            raise
        raise InputError(
            f"{study.out_dir} cannot be written to ({error.strerror}). "
            "Choose another output folder."
        ) from None


def refuse_foreign_files(study: Study) -> None:
    """Refuse a folder in which something that pstop did not write has a result's name."""
    found = []
    if not read_description(study.out_dir):
        found = [path for pattern in _RESULTS for path in study.out_dir.glob(pattern)]
        found = [] if read_description(study.out_dir) else found  # another job has just begun
    report = study.outputs.report
    is_unrecorded = report.is_file() and not (report.parent / "log" / "report.json").exists()
    if is_unrecorded and b"Made by pstop" not in report.read_bytes():
        found.append(report)
    if found:
        raise InputError(
            f"pstop did not write {found[0]}, and would overwrite it. Move it away, or give pstop "
            "a folder of its own, such as derivatives/pstop."
        )


def dataset_marks(study: Study) -> Json:
    """What tells a dataset from others when none of its participants' files can be compared."""
    description = content_identity(study.bids_dir / "dataset_description.json")
    return {"place": digest(str(study.bids_dir)), "description": description}


def refuse_other_study(study: Study) -> None:
    """One events file, image or confounds table in common makes it the same study."""
    marks, people, differing = [], set(), []
    for path in visit_records(study.out_dir, "*"):
        if not (record := _read(path)):
            continue
        for name, is_same in _compared_inputs(study, record):
            if is_same:
                return
            differing.append(name)
        people.add(path.name.partition("_")[0])
        marks.append(record.get("dataset", {}))
    now = dataset_marks(study)
    if any(mark.get("place") == now["place"] for mark in marks):
        # All events can have been corrected at once, but hardly along with all images.
        is_other = any(not name.endswith("_events.tsv") for name in differing)
        is_other = is_other or (bool(differing) and not _keeps_responses(study))
    else:
        descriptions = {mark["description"] for mark in marks if mark} or {now["description"]}
        is_other = bool(differing) or now["description"] not in descriptions
        is_other = is_other or not _lists_any(study, people)
    if people and is_other:
        raise InputError(
            f"{study.out_dir} holds the results of another study: none of the events or images "
            f"behind them are in {study.bids_dir}. Choose another output folder."
        )


def resume_interrupted(out_dir: Path, participants: Sequence[str]) -> None:
    """Make whole the participants' results that a killed job was putting in place."""
    labels = [glob.escape(label.removeprefix("sub-")) for label in participants] or ["*"]
    folders = (f"sub-{label}{session}" for label in labels for session in ("", "/ses-*"))
    for journal in [path for each in folders for path in out_dir.glob(f"{each}/log/*.journal")]:
        stage_log, lock = StageLog(out_dir, journal.parent, journal.stem), journal.parent / ".lock"
        if stage_log.is_open and not is_locked(lock):
            with locked(lock):
                stage_log.resume()


def visit_records(out_dir: Path, name: str) -> Iterator[Path]:
    for folder in ("sub-*", "sub-*/ses-*"):
        yield from out_dir.glob(f"{folder}/log/{name}.json")


def _compared_inputs(study: Study, record: Json) -> Iterator[tuple[str, bool]]:
    images = recorded_images(record)
    for name, identity in record["basis"]["inputs"].items():
        if (path := input_path(study, name)) and (name in images or _TELLING.search(name)):
            now = image_identity(path) if name in images else content_identity(path)
            if now != OFFLINE:
                yield name, is_same_input(identity, now, by_time=False)


def _keeps_responses(study: Study) -> bool:
    """Whether anyone's corrected events still give most of their stored response times."""
    from pstop.common.results import read_result  # slow to import, and seldom needed
    from pstop.events.reader import study_reader

    def pairs(times: Iterable[float]) -> set[tuple[int, int]]:
        """Single values would also agree by chance."""
        return set(pairwise(round(1000 * time) for time in times if time > 0))

    reader, n_compared = study_reader(study), 0
    for path in visit_records(study.out_dir, "*_trials"):
        table = path.parent.parent / f"{path.stem}.tsv"
        names = _read(path).get("basis", {}).get("inputs", {})
        files = filter(None, (input_path(study, name) for name in names))
        with suppress(InputError, FileNotFoundError, KeyError):  # the run says what is wrong
            then = pairs(read_result(table)["response_time"])
            now = pairs(
                time for file in files for time in reader.read(file).columns["response_time"]
            )
            if 2 * len(then & now) > len(then):
                return True
            n_compared += bool(then and now)
    return n_compared < 2  # one person's files may have been the wrong ones


def _lists_any(study: Study, people: set[str]) -> bool:
    """A job may have been given a copy of the dataset that holds its own participant alone."""
    table = study.bids_dir / "participants.tsv"
    if not table.is_file():
        return True
    words = set(re.findall(r"[A-Za-z0-9]+", table.read_text(errors="ignore")))
    return any(person.removeprefix("sub-") in words for person in people)


def _read(path: Path) -> Json:
    with suppress(OSError, ValueError):
        if "basis" in (record := json.loads(path.read_bytes())):
            return dict(record)
    return {}
