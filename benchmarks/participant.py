"""One participant as a whole process, beside nilearn, AFNI and decompression alone."""

import gzip
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
from isal import igzip

from benchmarks import grayordinates
from benchmarks.harness import PSTOP, Measurement, best_afresh, sized, time_call, time_command
from pstop import api
from pstop.analyses.first_level.maths.contrasts import BUILT_IN
from pstop.analyses.simulation.step import simulate_study
from pstop.common.resources import Resources
from pstop.config.settings import Settings
from pstop.spaces.volume.nifti import stream_volumes

_NIPYPE = """
import sys
from pstop.workflows.pipelines import init_participant_wf
workflow = init_participant_wf(sys.argv[1], sys.argv[2], "01")
workflow.base_dir = sys.argv[2] + "_work"
workflow.run("Linear")
"""
ONE_RUN = {"schedule": {"runs": 1, "trials_per_run": 200}, "volumes": 184}
CASES = {
    "2 mm, 184 volumes, float32": {"voxel_size": 2, "dtype": "float32", **ONE_RUN},
    "4 mm, 184 volumes, float32": {"voxel_size": 4, "dtype": "float32", **ONE_RUN},
}
LARGE_CASES = {
    "2 mm, 184 volumes, int16": {"voxel_size": 2, "dtype": "int16", **ONE_RUN},
    "4 mm, six short runs, int16": {"voxel_size": 4, "dtype": "int16"},
    "2 mm, six short runs, float32": {"voxel_size": 2, "dtype": "float32"},
    "2 mm, 1,200 volumes, int16": {
        "voxel_size": 2, "dtype": "int16", "volumes": 1200, "repetition_time": 0.72,
        "schedule": {"runs": 1, "trials_per_run": 540},
    },
}  # fmt: skip


def run(scratch):
    for name, case in CASES.items():
        yield from measure(name, case | sized({}, {"voxel_size": 16}), scratch / "case")
    yield from grayordinates.run(scratch)


def run_large(scratch):
    for name, case in LARGE_CASES.items():
        yield from measure(name, case, scratch / "case")


def measure(name, case, folder):
    func = make_participant(folder / "bids", case)
    images = sorted(func.glob("*_bold.nii.gz"))
    inflating = time_call(lambda: [sum(1 for _ in stream_volumes(path)) for path in images], 1)
    size = sum(path.stat().st_size for path in images) / 1e6
    note = f"{size:.0f} MB; decompression alone {inflating:.2f} s"
    command = (PSTOP, folder / "bids", folder / "out", "participant")
    seconds, peak = best_afresh(folder / "out", *command)
    (outputs,) = (folder / "out").glob("sub-*/")

    script = Path(__file__).with_name("nilearn_participant.py")
    job = f"`participant`: {name}"
    if case.get("volumes", 0) > 1000:  # nilearn needs over 20 GB for this
        yield Measurement(job, seconds, peak, note=note)
    else:
        theirs, their_peak = time_command(sys.executable, script, func, outputs, folder / "nilearn")
        yield Measurement(job, seconds, peak, f"nilearn, {their_peak:.0f} MB", theirs, note)
    if shutil.which("3dDeconvolve") and name.startswith("4 mm"):  # it needs minutes at 2 mm
        yield Measurement(job, seconds, peak, "AFNI, OLS", time_afni(images, outputs, folder))
    yield Measurement(f"`api.fit_first_level`: {name}", time_api(case, func, images, outputs))
    if name in CASES:
        alone = (sys.executable, "-c", _NIPYPE, folder / "bids", folder / "flow")
        yield Measurement(f"`init_participant_wf`, Linear: {name}", *time_command(*alone))
    if size > 1000:
        capped = best_afresh(folder / "out", *command, "--mem-gb", 0.8)
        yield Measurement(f"`participant --mem-gb 0.8`: {name}", *capped)
    shutil.rmtree(folder)


def make_participant(bids_dir, case):
    simulate = {"participants": 1, "groups": [], "background": True, "seed": 11, **case}
    simulate_study(bids_dir, Settings.model_validate({"simulate": simulate}), Resources(2))
    (func,) = bids_dir.glob("derivatives/fmriprep/sub-*/func")
    # fMRIPrep's files come from zlib, whose streams inflate more slowly than ISA-L's own.
    for path in func.glob("*_bold.nii.gz"):
        with igzip.open(path) as source, gzip.open(path.with_suffix(".new"), "wb", 1) as target:
            shutil.copyfileobj(source, target)
        path.with_suffix(".new").replace(path)
    os.sync()
    return func


def time_api(case, func, images, outputs):
    trials = pd.read_csv(next(outputs.glob("*_trials.tsv")), sep="\t")
    arguments = {
        "mask": min(func.glob("*_mask.nii.gz")),
        "confounds": sorted(func.glob("*confounds*.tsv")),
        "repetition_time": case.get("repetition_time", 2),
        "duration": 1.3,
    }
    return time_call(lambda: api.fit_first_level(images, trials, **arguments), 2)


def time_afni(images, outputs, folder):
    """3dmerge to smooth, then 3dDeconvolve for each design, with the same contrasts."""
    mask = min(images[0].parent.glob("*_mask.nii.gz"))
    smoothed = [folder / f"smoothed{index}.nii" for index in range(len(images))]
    commands = [
        ("3dmerge", "-1blur_fwhm", 4, "-doall", "-prefix", target, source)
        for source, target in zip(images, smoothed, strict=True)
    ]
    remaining = dict(BUILT_IN)
    for index, path in enumerate(sorted(outputs.glob("*_design.tsv"))):
        design = pd.read_csv(path, sep="\t").drop(columns=["run", "time", "censored"])
        design.to_csv(folder / f"design{index}.1D", sep=" ", header=False, index=False)
        command = ["3dDeconvolve", "-input", *smoothed, "-mask", mask, "-polort", -1, "-jobs", 2]
        command += ["-GOFORIT", 99, "-nobout", "-nocout", "-nofullf_atall", "-tout", "-float"]
        command += ["-bucket", f"stats{index}.nii.gz", "-num_stimts", design.shape[1]]
        names = [name for name, weights in remaining.items() if set(weights) <= set(design)]
        command += ["-num_glt", len(names)]
        for column in range(design.shape[1]):
            command += ["-stim_file", column + 1, f"design{index}.1D[{column}]"]
            command += ["-stim_label", column + 1, f"c{column}"]
        for name in names:
            terms = (
                f"{w:+}*c{design.columns.get_loc(key)}" for key, w in remaining.pop(name).items()
            )
            command += ["-gltsym", f"SYM: {' '.join(terms)}"]
        commands.append(command)
    return sum(time_command(*command, cwd=folder)[0] for command in commands)
