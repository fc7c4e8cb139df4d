"""Each stage's results on one stored study, as a few numbers for each file.

    python -m tests.workflows.pins [STAGE ...]

renews them. A stage starts from what release 0.1.0 made of the earlier stages, so that a change
shows in its own stage alone. The report computes nothing, and has no pins.
"""

import json
import pkgutil
import sys
import tarfile
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np

from pstop.common.results import read_result
from pstop.config.load import load_settings
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.study.study import KeptFits
from pstop.workflows.engine.stages import GROUP_STAGES, REPORT, VISIT_STAGES

# A release copies each stage's results version here, after which those results are fixed.
RELEASED = {
    "trials": 1, "fit": 1, "exclusions": 1, "behavior": 1, "maps": 1, "rois": 1, "prediction": 1,
}  # fmt: skip
STAGES = {stage.name: stage for stage in VISIT_STAGES + GROUP_STAGES if stage != REPORT}
FOLDER = Path(__file__).with_name("pinned")
TOLERANCE = 2e-4  # other processors round float32 differently
_MORE_SETTINGS = """
[predict]
outcome = "relapse"
folds = 2
repeats = 1
fold_trees = 20
trees = 20
bootstraps = 100
voxel_p = 0.3
categorical = []
model_based = ["upe"]
"""


def unpack_format_1(folder):
    """Twelve simulated people in bids/, and in out/ what 0.1.0 made of them, less the pages."""
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def measure(stage, folder):
    unpack_format_1(folder)
    (folder / "more.toml").write_text(_MORE_SETTINGS)
    settings = load_settings([folder / "settings.toml", folder / "more.toml"])
    study, visits = find_study(folder / "bids", folder / "out", settings)
    if not stage.per_visit:
        study = replace(study, kept_fits=KeptFits(1, "0.1.0", frozenset()))
    if stage.name == "rois":  # it needs the maps' draws, which 0.1.0 did not keep
        pkgutil.resolve_name(STAGES["maps"].step)(Job(study), visits)
    job = Job(study)
    with patch("pstop.analyses.prediction.maths.outcome.MIN_PER_VALUE", 6):
        pkgutil.resolve_name(stage.step)(job, visits[0] if stage.per_visit else visits)
    paths = sorted(path for path in job.writer.written if path.suffix in (".tsv", ".gz"))
    return {path.name.removeprefix("sub-01_task-stop_"): _digest(path) for path in paths}


def changed(pinned, found):
    return sorted(
        name
        for name in pinned.keys() | found.keys()
        if name not in pinned
        or name not in found
        or pinned[name][0] != found[name][0]
        or not np.allclose(pinned[name][1:], found[name][1:], 0, TOLERANCE * pinned[name][1])
    )


def read_pins(stage):
    path = FOLDER / f"{stage.name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def renew(stage, found):
    pins = read_pins(stage)
    differing = changed(pins["files"], found) if pins else []
    if differing and stage.results_version <= RELEASED.get(stage.name, 0):
        sys.exit(
            f"{stage.name}: {differing[0]} changed, but results version {stage.results_version} "
            "has been released. Raise it in engine/stages.py, or undo the change."
        )
    if differing or not pins:
        lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(found[name])}" for name in found)
        (FOLDER / f"{stage.name}.json").write_text(f'{{"files": {{\n{lines}\n}}}}\n')
        print(f"{stage.name}: renewed")


def _digest(path):
    """A checksum of the shape and labels, the values' mean size, and two means that see order."""
    if path.suffix == ".gz":
        values = nib.load(path).get_fdata()
        labels = values.shape
    else:
        table = read_result(path).drop(columns=["reason", "note"], errors="ignore")
        values = table.select_dtypes("number").to_numpy(float)
        labels = (list(table), table.select_dtypes(exclude="number").to_csv())
    values = np.arcsinh(np.nan_to_num(values.ravel(), nan=-1, posinf=9, neginf=-9))
    waves = np.cos(np.arange(values.size))
    sums = np.array([np.abs(values).sum(), values.sum(), values @ waves]) / max(values.size, 1)
    return [zlib.crc32(repr(labels).encode()), *(float(f"{value:.7g}") for value in sums)]


if __name__ == "__main__":
    for name in sys.argv[1:] or STAGES:
        with tempfile.TemporaryDirectory() as scratch:
            renew(STAGES[name], measure(STAGES[name], Path(scratch)))
