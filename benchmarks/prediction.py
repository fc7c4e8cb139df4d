"""The robust logistic kernel beside R, the forest beside scikit-learn's, and the predict level."""

import nibabel as nib
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.harness import PSTOP, Measurement, sized, time_call, time_command
from pstop.analyses.prediction.maths.forest import grow_forest
from pstop.api.logistic import robust_logistic
from pstop.api.prediction import predict_outcome
from tests.analyses.prediction import helpers

_STUDY = """
[simulate]
participants = {people}
voxel_size = {voxel_size}
outcome = "relapse"
schedule = {{ runs = 1, trials_per_run = 96 }}

[predict]
outcome = "relapse"
covariates = ["age"]
"""


def run(scratch):
    yield from _kernel(scratch)
    yield _forest()
    yield _level(scratch)


def run_large(scratch):
    yield _from_python(helpers.BRAIN_AT_4_MM, 4)
    yield _from_python(tuple(2 * size for size in helpers.BRAIN_AT_4_MM), 2)


def _kernel(scratch):
    is_case = np.arange(88) < 38
    for n_predictors in (1, 8):
        x = np.random.default_rng(0).standard_normal((sized(30_000, 500), 88, n_predictors))
        seconds = time_call(lambda x=x: robust_logistic(x, is_case, n_cpus=1))
        peer = helpers.glmrob(x[:500], is_case, scratch)[3] * 60 if helpers.has_glmrob() else None
        yield Measurement(
            f"`robust_logistic`: 30,000 voxels, 88 people, {n_predictors} predictor(s)",
            seconds, peer=peer and "robustbase::glmrob", peer_seconds=peer,
            note="one core each; R's time is scaled up from 500 voxels",
        )  # fmt: skip


def _forest():
    x, is_case = np.random.default_rng(0).standard_normal((88, 20)), np.arange(88) < 38
    peer = RandomForestClassifier(2000, oob_score=True)
    return Measurement(
        "Random forest: 2,000 trees, 88 participants, 20 variables",
        time_call(lambda: grow_forest(x, is_case, x[:0], 2000, seed=0)),
        peer="scikit-learn's RandomForestClassifier",
        peer_seconds=time_call(lambda: peer.fit(x, is_case), repeats=1),
        note="only pstop's time includes permutation importance",
    )


def _from_python(shape, voxel_mm):
    sample = helpers.simulate_sample(0, shape=shape, voxel_mm=voxel_mm, d=1, n_spheres=4)
    participants, affine = helpers.participants_of(sample), helpers.grid_of(sample).affine
    maps = helpers.images_of(sample)
    mask = nib.Nifti1Image(sample.elements.mask.astype(np.uint8), affine)
    keys = {"mask": mask, "outcome": "relapse", "covariates": ["use0", "use1", "use2"]}
    seconds = time_call(lambda: predict_outcome(maps, participants, **keys), repeats=1)
    size = f"{sample.elements.mask.sum():,} voxels of {voxel_mm} mm"
    return Measurement(f"predict_outcome: 88 participants, 3 covariates, {size}", seconds)


def _level(scratch):
    bids, out, settings = scratch / "bids", scratch / "out", scratch / "prediction.toml"
    settings.write_text(_STUDY.format(people=sized(88, 40), voxel_size=sized(4, 20)))
    options = "--config", settings, "--n-cpus", 2
    time_command(PSTOP, "simulate", bids, *options)
    time_command(PSTOP, bids, out, "participant", *options)
    seconds, peak_mb = time_command(PSTOP, bids, out, "predict", *options)
    job = "`predict`: 88 people at 4 mm"
    return Measurement(job, seconds, peak_mb, note="with the report")
