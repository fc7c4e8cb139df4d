"""A study shaped like ABCD, through the command line: `python -m benchmarks.scale PEOPLE`.

It has 91,282 grayordinates, families, 21 sites and three further covariates, and maps one
contrast's mean and group difference with 5,000 draws. TMPDIR needs 2 GB, and 0.4 MB a person.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks import grayordinates
from benchmarks.cohorts import enlarge
from benchmarks.harness import PSTOP, Measurement, as_table, stage_times, time_command, write_table
from pstop.analyses.group.summary import GroupSummary

_SETTINGS = """
[first_level]
compact = true

[group]
column = "group"
blocks = "family_id"
covariates = ["site", "age", "sex", "income"]
contrasts = ["upe"]
exploratory = false
"""


def measure(scratch, n_people, n_parcels=0):
    command = make_study(scratch, n_people, n_parcels)
    seconds, peak = time_command(*command)
    summary = GroupSummary.read(scratch / "out/group/group_summary.json")
    assert [(test.n, test.draws) for test in summary.tests] == [(n_people, 5000)] * 2
    parcels = f", {n_parcels} parcels" if n_parcels else ""
    job = f"`group`: {n_people:,} people in families, 91k grayordinates, 21 sites{parcels}"
    return Measurement(job, seconds, peak, note=stage_times(scratch / "out", seconds))


def make_study(scratch, n_people, n_parcels=0):
    """Returns the command that analyses it."""
    bids, out, config = scratch / "bids", scratch / "out", scratch / "study.toml"
    grayordinates.make_study(bids, participants=4, repetition_time=2, volumes=None)
    config.write_text("[first_level]\ncompact = true\n")
    time_command(PSTOP, bids, out, "participant", "--config", config, "--n-cpus", 2)
    atlas = _write_parcels(next(out.glob("sub-*/*_mask.dscalar.nii")), scratch, n_parcels or 1)
    enlarge(bids, out, config, n_people)
    config.write_text(_SETTINGS + (f'[rois]\np = {{ atlas = "{atlas}" }}' if n_parcels else ""))
    return PSTOP, bids, out, "group", "--config", config, "--n-cpus", 2, "--mem-gb", 4


def _write_parcels(mask, folder, n_parcels):
    places = nib.load(mask).header.get_axis(1)
    labels = 1 + np.arange(len(places)) * n_parcels // len(places)
    names = {number: (f"parcel{number}", (1, 1, 1, 1)) for number in range(1, n_parcels + 1)}
    header = nib.cifti2.LabelAxis(["parcels"], [names]), places
    path = folder / "parcels.dlabel.nii"
    nib.Cifti2Image(labels[None].astype(np.float32), header).to_filename(path)
    return path


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("people", type=int)
    parser.add_argument("--parcels", type=int, default=0, help="as ROIs, in place of the defaults")
    parser.add_argument("--write", action="store_true", help="put the row in docs/benchmarks.md")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = [measure(Path(scratch), arguments.people, arguments.parcels)]
        print(as_table(results), flush=True)
        if arguments.write:
            write_table("scale", results)


if __name__ == "__main__":
    main()
