"""A study with known effects, shaped like fMRIPrep's output."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pstop.analyses.simulation.behavior import invent_records
from pstop.analyses.simulation.grayordinates import SurfaceHead, build_surface_head
from pstop.analyses.simulation.images import SPACE, Head, build_head, write_bold
from pstop.analyses.simulation.maths.bold import simulate_bold
from pstop.analyses.simulation.maths.responses import PlantedResponse
from pstop.analyses.simulation.records import PREPROCESSED, Records, Scan, random_stream, write_tsv
from pstop.analyses.simulation.settings import SimulateSettings
from pstop.analyses.simulation.source import copy_records
from pstop.analyses.simulation.truth import plant_responses, with_outcome, write_truth
from pstop.common.arrays import Floats, Singles
from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.common.threads import worker_threads
from pstop.common.writer import Writer
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.spaces.names import GRAYORDINATES
from pstop.study.simulated import TRUTH, dataset_description

AnyHead = Head | SurfaceHead

_STAGING = ".simulating-"
_NOT_BIDS = {
    Path(): "/task-*_bold.json\n",  # it gives the scanner's timing, and there are no raw images
    PREPROCESSED: "*_timeseries.*\n",  # as in fMRIPrep's own output
    TRUTH: "/effects.*\n/settings.json\n",
}


def simulate_study(
    bids_dir: Path,
    settings: Settings,
    resources: Resources,
    progress: Progress = no_progress,
    *,
    source: Path | None = None,
    task: str | None = None,
    participants: Sequence[str] = (),
) -> None:
    """Fill a new or empty folder. With `source`, events and confounds come from that dataset."""
    _check_request(bids_dir, source, task, participants)
    build = build_surface_head if settings.simulate.space == GRAYORDINATES else build_head
    head = build(settings.simulate)
    with _staged(bids_dir) as root:
        if source is None:
            records = invent_records(root, settings, task or "stop", progress)
        else:
            records = copy_records(source, root, settings, task, participants, progress)
        _require_room(bids_dir, records, head, settings.simulate)
        people = with_outcome(records, settings.simulate)
        planted = plant_responses(records, people, settings.simulate)
        _write_scans(root, records, planted, head, settings.simulate, resources, progress)
        write_truth(root / TRUTH, records, planted, head.space, head.regions, settings)
        _describe(root, records, people)


def _check_request(
    bids_dir: Path, source: Path | None, task: str | None, participants: Sequence[str]
) -> None:
    if source is not None and bids_dir.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{bids_dir} lies inside the source {source}. Name a folder outside it.")
    if bids_dir.is_file() or any(
        not entry.name.startswith(_STAGING) for entry in bids_dir.glob("*")
    ):
        raise InputError(
            f"{bids_dir} is not an empty folder, and a simulation overwrites nothing. Name a new "
            "folder; to build on a real dataset, give that as the source."
        )
    if task is not None and not (task.isascii() and task.isalnum()):
        raise InputError(f"The task label {task!r} must hold only letters and digits.")
    if participants and source is None:
        raise InputError(
            "Participant labels choose from a source dataset. Give one, or set "
            "simulate.participants to the number to simulate."
        )


@contextmanager
def _staged(bids_dir: Path) -> Iterator[Path]:
    """A hidden folder whose content moves up once whole, so a failure leaves no half study."""
    try:
        bids_dir.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(prefix=_STAGING, dir=bids_dir)
    except OSError as error:
        raise InputError(f"Cannot write to {bids_dir} ({error}). Name another folder.") from None
    with staging as name:
        yield Path(name)
        for entry in sorted(Path(name).iterdir()):
            entry.rename(bids_dir / entry.name)


def _require_room(
    bids_dir: Path, records: Records, head: AnyHead, settings: SimulateSettings
) -> None:
    n_volumes = sum(len(scan.motion) for each in records.recordings for scan in each.scans)
    n_voxels = np.count_nonzero(head.phantom.baseline)
    needed = int(
        n_volumes * n_voxels * np.dtype(settings.dtype if isinstance(head, Head) else "f4").itemsize
    )
    if needed > (free := shutil.disk_usage(bids_dir).free):
        raise InputError(
            f"The images need about {needed / 1e9:,.1f} GB, and {bids_dir} has {free / 1e9:,.1f} "
            "GB free. Raise simulate.voxel_size, or lower simulate.participants."
        )


def _write_scans(
    root: Path,
    records: Records,
    planted: list[dict[str, PlantedResponse]],
    head: AnyHead,
    settings: SimulateSettings,
    resources: Resources,
    progress: Progress,
) -> None:
    mask, writer = head.space.encode_map(head.mask) if isinstance(head, Head) else b"", Writer()
    if isinstance(head, SurfaceHead):
        for person in dict.fromkeys(each.participant_id for each in records.recordings):
            head.write_meshes(root / PREPROCESSED, person, settings.seed)

    def write(scan: Scan, responses: dict[str, PlantedResponse]) -> None:
        sidecar: dict[str, object] = {
            "RepetitionTime": scan.repetition_time,
            "SkullStripped": not settings.background,
        }
        if settings.slice_timing == "corrected":
            sidecar["StartTime"] = scan.start_time
        else:
            sidecar["SliceTimingCorrected"] = False
        stem, chunks = root / PREPROCESSED / scan.stem, _simulate(scan, responses, head, settings)
        timing = len(scan.motion), scan.repetition_time
        if isinstance(head, SurfaceHead):
            writer.write_json(Path(f"{stem}_{head.entities}_bold.json"), sidecar)
            head.write_bold(Path(f"{stem}_{head.entities}_bold.dtseries.nii"), chunks, *timing)
            return
        start = f"{stem}_space-{SPACE}_desc"
        writer.write_json(Path(f"{start}-preproc_bold.json"), sidecar)
        writer.write_bytes(Path(f"{start}-brain_mask.nii.gz"), mask)
        write_bold(Path(f"{start}-preproc_bold.nii.gz"), chunks, head, *timing, settings.dtype)

    with worker_threads(resources) as pool:
        tasks = [
            pool.submit(write, scan, responses)
            for recording, responses in zip(records.recordings, planted, strict=True)
            for scan in recording.scans
        ]
        for done, task in enumerate(tasks, start=1):
            task.result()
            progress("Simulating images", done, len(tasks))


def _simulate(
    scan: Scan, responses: dict[str, PlantedResponse], head: AnyHead, settings: SimulateSettings
) -> Iterator[Singles]:
    starts = scan.repetition_time * np.arange(len(scan.motion), dtype=float)
    times = np.add.outer(_slice_times(scan, head, settings), starts)
    courses = np.zeros((*times.shape, len(responses)))
    for index, response in enumerate(responses.values()):
        course = response.time_course(scan.trials, scan.duration, times.ravel())
        courses[..., index] = course.reshape(times.shape)
    rng = random_stream(settings.seed, "image", scan.stem.name)
    return simulate_bold(head.phantom, courses, scan.motion, settings.noise, rng)


def _slice_times(scan: Scan, head: AnyHead, settings: SimulateSettings) -> Floats:
    """Seconds into a volume, for each axial slice of the phantom or for all of them at once."""
    if settings.slice_timing == "corrected":
        return np.array([scan.start_time])
    slices = np.arange(len(head.phantom.baseline))
    order = slices if settings.slice_timing == "ascending" else np.r_[slices[::2], slices[1::2]]
    return scan.repetition_time * np.argsort(order) / len(slices)


def _describe(root: Path, records: Records, people: pd.DataFrame) -> None:
    write_tsv(root / "participants.tsv", people)
    kinds = {Path(): "raw", PREPROCESSED: "derivative", TRUTH: "derivative"}
    for folder, kind in kinds.items():
        description = dataset_description(kind) | records.credit
        Writer().write_json(root / folder / "dataset_description.json", description)
        Writer().write_text(root / folder / ".bidsignore", _NOT_BIDS[folder])
