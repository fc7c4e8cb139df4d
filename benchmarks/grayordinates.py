"""One participant with two CIFTI runs of 91,282 by 440, beside Workbench and nilearn."""

import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.harness import PSTOP, Measurement, best_afresh, sized, time_command
from pstop.analyses.simulation import grayordinates
from pstop.analyses.simulation.step import simulate_study
from pstop.common.resources import Resources
from pstop.config.settings import Settings
from pstop.spaces.grayordinates.layout import Layout, Structure

N_GRAYORDINATES = 91_282
CASE = {
    "participants": 1, "groups": [], "space": "fsLR", "voxel_size": 2, "volumes": 440,
    "repetition_time": 0.8, "schedule": {"runs": 2, "trials_per_run": 180},
}  # fmt: skip
_TINY = {"volumes": None, "repetition_time": 2, "schedule": {"runs": 1, "trials_per_run": 96}}


def run(scratch):
    bids, out = make_study(scratch / "bids", **sized({}, _TINY)), scratch / "out"
    seconds, peak = best_afresh(out, PSTOP, bids, out, "participant")
    job = "`participant`: CIFTI, two runs of 91,282 by 440"
    if not shutil.which("wb_command"):
        yield Measurement(job, seconds, peak)
        return
    smoothing, fitting, their_peak = time_peers(bids, out / "sub-01", scratch / "peers")
    peer, note = f"Workbench and nilearn, {their_peak:.0f} MB", f"smoothing {smoothing:.1f} s"
    yield Measurement(job, seconds, peak, peer, smoothing + fitting, note)


def make_study(bids, **changes):
    """The simulator has no brain stem, so a block of voxels makes up fMRIPrep's number."""
    layout = grayordinates.make_layout(2)
    block = np.indices((30, 15, 15)).reshape(3, -1)[::-1].T + np.array([38, 45, 0])
    taken = {tuple(voxel) for voxel in layout.voxels[1].tolist()}
    free = np.array([voxel for voxel in block.tolist() if tuple(voxel) not in taken])
    stem = Structure("BRAIN_STEM", free[: N_GRAYORDINATES - len(layout)])
    whole = Layout((*layout.structures, stem), layout.grid)
    assert len(whole) == N_GRAYORDINATES
    with patch.object(grayordinates, "make_layout", return_value=whole):
        simulate_study(bids, Settings.model_validate({"simulate": CASE | changes}), Resources(2))
    return bids


def time_peers(bids, outputs, folder):
    own = bids / "derivatives/fmriprep/sub-01"
    left, right = sorted(own.glob("anat/*.surf.gii"))
    folder.mkdir()
    smoothing = sum(
        time_command(
            "wb_command", "-cifti-smoothing", path, 4, 4, "COLUMN", folder / path.name, "-fwhm",
            "-left-surface", left, "-right-surface", right,
        )[0]
        for path in own.glob("func/*.dtseries.nii")
    )  # fmt: skip
    script = Path(__file__).with_name("nilearn_participant.py")
    return smoothing, *time_command(sys.executable, script, folder, outputs, folder / "maps")
