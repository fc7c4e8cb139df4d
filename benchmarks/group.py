"""Group inference beside nilearn's permuted_ols, on 235,000 voxels of 2 mm with a covariate."""

import sys
import time
import warnings

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from benchmarks import regions
from benchmarks.cohorts import enlarge
from benchmarks.harness import PSTOP, Measurement, sized, stage_times, time_call, time_command
from pstop.analyses.group.summary import GroupSummary
from pstop.api import group_inference, simulate_study
from pstop.config.settings import Settings
from pstop.spaces.volume.nifti import Grid, encode_image

CORES = 2
GRID = Grid(
    (97, 115, 97), np.array([[2, 0, 0, -96], [0, 2, 0, -132], [0, 0, 2, -78], [0, 0, 0, 1.0]])
)
AXES = np.ogrid[:97, :115, :97]
BRAIN = (
    sum(((a - c) / r) ** 2 for a, c, r in zip(AXES, (48, 57, 48), (35.5, 44.5, 35.5), strict=True))
    < 1
)
MASK = nib.Nifti1Image(BRAIN.astype(np.uint8), GRID.affine)

_MANY = """
import sys, pandas as pd
from pstop.api import group_inference
people = pd.read_csv(sys.argv[1])
group_inference(dict(zip(people.participant_id, people.path)), people, mask=sys.argv[2],
                group="group", covariates=["age"], term="group", permutations=int(sys.argv[3]),
                n_cpus=2, mem_gb=2)
"""


def people_table(n):
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{number:04}" for number in range(n)],
            "group": np.where(np.arange(n) < n * 34 / 96, "a", "b"),
            "age": np.random.default_rng(0).normal(40, 10, n),
        }
    )


def noise_map(seed):
    white = np.random.default_rng(seed).standard_normal(GRID.shape, np.float32)
    return np.asfortranarray(ndimage.gaussian_filter(white, 1.3) * BRAIN)


def nilearn_seconds_per_draw(volumes, people, few, many, **options):
    """From two runs, so that nilearn's set-up is not counted against it."""
    from nilearn.maskers import NiftiMasker
    from nilearn.mass_univariate import permuted_ols

    masker, data = NiftiMasker(MASK).fit(), np.array([volume[BRAIN] for volume in volumes])
    tested = (people[["group"]] == "a").to_numpy(float)

    def seconds(draws):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            permuted_ols(
                tested, data, people[["age"]].to_numpy(), n_perm=draws, masker=masker,
                n_jobs=CORES, random_state=0, verbose=0, **options,
            )  # fmt: skip
        return time.perf_counter() - start

    if not options.get("tfce"):  # which comes later, and finds the workers started
        seconds(CORES)
    return (seconds(many) - seconds(few)) / (many - few)


def run(scratch):
    seconds, people, volumes = _timed_inference()
    job = "`group_inference`, 96 maps at 2 mm"
    cluster_draw = nilearn_seconds_per_draw(volumes, people, 10, sized(110, 30), threshold=0.001)
    tfce_draw = nilearn_seconds_per_draw(volumes, people, 2, sized(8, 3), tfce=True)
    for name, correction, peer_draw, draws in (
        ("cluster size", "cluster_size", cluster_draw, sized(5000, 100)),
        ("TFCE", "tfce", tfce_draw, sized(500, 40)),
    ):
        few, whole = (seconds(number, correction=correction) for number in (20, draws))
        own_draw = (whole - few) / (draws - 20)
        note = f"a further draw takes {own_draw * 1000:.2g} ms: {peer_draw / own_draw:.0f} times"
        label = f"{job}: {name}, {draws:,} draws"
        yield Measurement(label, whole, None, "nilearn", draws * peer_draw, note)
    yield _whole_level(scratch, cluster_draw)
    yield from regions.run(scratch)


def run_large(scratch):
    seconds, people, _ = _timed_inference()
    job, variance = "`group_inference`, 96 maps at 2 mm", np.float32(0.005 * BRAIN)
    variances = dict.fromkeys(people["participant_id"], nib.Nifti1Image(variance, GRID.affine))
    yield Measurement(f"{job}: voxelwise FWE, 5,000 draws", seconds(5000, correction="voxel_fwe"))
    yield Measurement(f"{job}: Monte Carlo, 1,000 draws", seconds(1000, correction="monte_carlo"))
    yield Measurement(f"{job}: weighted, 5,000 draws", seconds(5000, variance_maps=variances))
    yield from _many_participants(scratch)


def _timed_inference():
    """A function from draws and settings to seconds, with its kernels compiled, and its data."""
    people = people_table(sized(96, 24))
    volumes = [noise_map(seed) for seed in range(len(people))]
    images = [nib.Nifti1Image(volume, GRID.affine) for volume in volumes]
    maps = dict(zip(people["participant_id"], images, strict=True))
    options = {"group": "group", "covariates": ["age"], "term": "group", "n_cpus": CORES}

    def seconds(draws, maps=maps, mask=MASK, **settings):
        keys = {"mask": mask, "permutations": draws, **options, **settings}
        return time_call(lambda: group_inference(maps, people, **keys), repeats=1)

    small = {person: image.slicer[::4, ::4, ::4] for person, image in maps.items()}
    for correction in ("cluster_size", "tfce"):
        seconds(20, small, MASK.slicer[::4, ::4, ::4], correction=correction)
    return seconds, people, volumes


def _whole_level(scratch, nilearn_draw):
    bids, out, config = scratch / "bids", scratch / "out", scratch / "group.toml"
    study = {"participants": 4, "voxel_size": sized(2, 12)}
    study |= {"schedule": {"runs": 1, "trials_per_run": 144}}
    simulate_study(bids, Settings.model_validate({"simulate": study}))
    config.write_text("")
    options = "--config", config, "--n-cpus", CORES
    time_command(PSTOP, bids, out, "participant", *options)
    enlarge(bids, out, config, 96)
    config.write_text('[group]\ncolumn = "group"\ncovariates = ["age"]\nblocks = ""\n')
    seconds, peak = time_command(PSTOP, bids, out, "group", *options)
    summary = GroupSummary.read(out / "group/group_summary.json")
    assert {test.n for test in summary.tests} == {96}
    draws = sum(test.draws for test in summary.tests)
    return Measurement(
        f"`group`: 96 people at 2 mm, {len(summary.tests)} tests, behaviour, ROIs and report",
        seconds, peak, "nilearn's draws alone",
        nilearn_draw * draws * summary.n_voxels / BRAIN.sum(), stage_times(out, seconds),
    )  # fmt: skip


def _many_participants(scratch, sizes=(500, 5000), draws=1000):
    """People share 250 files, which are read anew for each. Edge voxels are often missing."""
    depth = ndimage.distance_transform_edt(BRAIN)
    for seed in range(250):
        volume = noise_map(seed) * (depth > (2 if seed % 20 == 0 else 0))
        (scratch / f"{seed}.nii.gz").write_bytes(encode_image(volume, GRID))
    MASK.to_filename(scratch / "mask.nii.gz")
    for n in sizes:
        files = np.random.default_rng(0).integers(250, size=n)
        people = people_table(n).assign(path=[scratch / f"{seed}.nii.gz" for seed in files])
        people.to_csv(scratch / "people.csv")
        arguments = scratch / "people.csv", scratch / "mask.nii.gz", draws
        seconds, peak = time_command(sys.executable, "-c", _MANY, *arguments)
        job = f"group_inference, {n:,} files at 2 mm: {draws:,} draws, mem_gb=2"
        yield Measurement(job, seconds, peak)
