"""Regional series, as XCP-D writes them: 400 regions by 440 volumes, band-pass filtered."""

import json

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks.harness import PSTOP, Measurement, sized, time_command
from pstop import api

_BAND = {"High-pass cutoff (Hz)": 0.01, "Low-pass cutoff (Hz)": 0.1, "Filter order": 2}


def run(scratch):
    n_people = sized(40, 6)
    bids, derived = make_study(scratch / "regions", n_people)
    command = PSTOP, bids, scratch / "regions/out"
    for level in ("participant", "group"):
        measured = time_command(*command, level, "--derivatives", derived, "--n-cpus", 2)
        yield Measurement(f"`{level}`: {n_people} people, 400 regions by 440 volumes", *measured)


def make_study(root, n_people):
    rng = np.random.default_rng(0)
    band = signal.butter(2, (0.01, 0.1), "bandpass", fs=1 / 0.8, output="sos")
    sidecar = {"RepetitionTime": 0.8, "StartTime": 0, "SoftwareFilters": {"Bandpass filter": _BAND}}
    schedule = {"runs": 1, "trials_per_run": 216}
    study = {"participants": n_people, "voxel_size": 40, "repetition_time": 0.8}
    api.simulate_study(root / "bids", config={"simulate": study | {"schedule": schedule}})
    for events in sorted(root.glob("bids/sub-*/func/*_events.tsv")):
        stem = events.name.replace("events.tsv", "space-MNI152NLin6Asym_seg-A_stat-mean")
        path = root / "xcp_d" / events.parts[-3] / "func" / f"{stem}_timeseries.tsv"
        path.parent.mkdir(parents=True)
        series = signal.sosfiltfilt(band, rng.normal(size=(440, 400)), axis=0, padtype="constant")
        pd.DataFrame(series).add_prefix("region").to_csv(path, sep="\t", index=False)
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    return root / "bids", root / "xcp_d"
