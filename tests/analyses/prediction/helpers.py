"""Simulated prediction studies, and R's glmrob."""

import shutil
import subprocess
from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.settings import PredictSettings
from pstop.common.writer import Writer
from pstop.spaces.base import Elements
from pstop.spaces.volume.nifti import Grid, encode_image
from pstop.spaces.volume.space import Volume
from pstop.study.study import Study, Visit
from pstop.study.summaries import FitSummary, TrialsSummary

CONTRASTS = PredictSettings().contrasts
BRAIN_AT_4_MM = (37, 46, 36)  # an ellipsoid of this size has 32,000 voxels
SMALL = (12, 12, 12)
QUICK = {"repeats": 1, "fold_trees": 30, "trees": 60, "bootstraps": 200}

_GLMROB = """
suppressMessages(library(robustbase))
arguments <- commandArgs(TRUE)
size <- as.integer(arguments[2:4])
x <- array(readBin(file.path(arguments[1], "x"), "double", prod(size)), size)
y <- readBin(file.path(arguments[1], "y"), "double", size[1])
fit_one <- function(i) tryCatch({
    fit <- suppressWarnings(glmrob(y ~ x[, , i], family = binomial, method = "Mqle"))
    c(coef(fit), sqrt(diag(fit$cov)), fit$converged)
}, error = function(e) rep(0, 2 * size[2] + 3))
invisible(fit_one(1))
seconds <- system.time(fits <- sapply(seq_len(size[3]), fit_one))[["elapsed"]]
writeBin(c(seconds, fits), file.path(arguments[1], "fits"))
"""


@cache
def has_glmrob():
    command = ["Rscript", "-e", "library(robustbase)"]
    return bool(shutil.which("Rscript")) and (
        subprocess.run(command, capture_output=True, check=False).returncode == 0
    )


def need_glmrob():
    if not has_glmrob():
        pytest.skip("R with robustbase is not installed")


def glmrob(x, y, folder):
    """R's coef, se and convergence for x (fits, participants, predictors), and its seconds."""
    n_fits, n_people, n_predictors = x.shape
    np.ascontiguousarray(x.transpose(0, 2, 1), float).tofile(folder / "x")
    y.astype(float).tofile(folder / "y")
    (folder / "fit.R").write_text(_GLMROB)
    arguments = map(str, (folder / "fit.R", folder, n_people, n_predictors, n_fits))
    subprocess.run(["Rscript", *arguments], check=True, capture_output=True)
    written = np.fromfile(folder / "fits")
    fits = written[1:].reshape(n_fits, -1)
    return *np.split(fits[:, :-1], 2, axis=1), fits[:, -1] == 1, float(written[0])


def ellipsoid(shape):
    axes = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in shape), indexing="ij")
    return sum(axis**2 for axis in axes) <= 1


def planted_spheres(shape, voxel_mm=4, n_spheres=1):
    """Up to four spheres with a radius of 8 mm."""
    places = [(0.5, 0.5, 0.5), (0.3, 0.7, 0.4), (0.7, 0.6, 0.6), (0.5, 0.25, 0.6)][:n_spheres]
    indices = np.moveaxis(np.indices(shape), 0, -1)
    centres = np.round(np.multiply(places, shape))
    return [np.linalg.norm(indices - centre, axis=-1) * voxel_mm <= 8 for centre in centres]


def simulate_sample(
    seed, *, shape=SMALL, voxel_mm=4, n_cases=38, n_controls=50, n_covariates=3, d=0.0,
    n_spheres=1, fwhm_mm=8, contrasts=CONTRASTS,
):  # fmt: skip
    """Smooth noise of unit SD. In each sphere, the cases' mean spe is lower by `d` of its SDs."""
    rng = np.random.default_rng(seed)
    is_case = rng.permutation(np.arange(n_cases + n_controls) < n_cases)
    mask = ellipsoid(shape)
    maps = np.empty((len(contrasts), len(is_case), mask.sum()), np.float32)
    for row in maps.reshape(-1, maps.shape[-1]):
        noise = rng.standard_normal(shape, np.float32)
        row[:] = gaussian_filter(noise, fwhm_mm / voxel_mm / 2.355, mode="wrap")[mask]
        row /= np.sqrt(np.mean(row**2))
    spe = maps[contrasts.index("spe")]
    for sphere in planted_spheres(shape, voxel_mm, n_spheres):
        spe[np.ix_(is_case, sphere[mask])] -= d * spe[:, sphere[mask]].mean(axis=1).std(ddof=1)
    lifetime_use = rng.lognormal(2, 1, (len(is_case), n_covariates))
    return PredictionData(
        is_case,
        lifetime_use,
        maps,
        Elements(Volume(Grid(mask.shape, np.diag([voxel_mm] * 3 + [1.0]))), mask),
    )


def grid_of(sample):
    size = sample.elements.space.unit_volume ** (1 / 3)
    affine = np.diag([size, size, size, 1.0]).round(6)
    affine[:3, 3] = (0, -16, 12) - np.round(np.array(sample.elements.mask.shape) / 2) * affine[0, 0]
    return Grid(sample.elements.mask.shape, affine)


def participants_of(sample):
    table = pd.DataFrame(sample.covariates).add_prefix("use")
    table.insert(0, "participant_id", [f"sub-{i + 1:03d}" for i in range(len(table))])
    return table.assign(relapse=np.where(sample.is_case, "yes", "no"))


def volume_of(values, mask):
    volume = np.zeros(mask.shape, np.float32)
    volume[mask] = values
    return volume


def images_of(sample):
    """{contrast: {participant_id: image}}, without the maps that are all NaN."""
    ids, affine = participants_of(sample)["participant_id"], grid_of(sample).affine
    return {
        contrast: {
            person: nib.Nifti1Image(volume_of(row, sample.elements.mask), affine)
            for person, row in zip(ids, rows, strict=True)
            if not np.isnan(row).all()
        }
        for contrast, rows in zip(CONTRASTS, sample.maps, strict=True)
    }


def write_study(folder, sample, settings, participants=None):
    """The participant level's outputs for a sample. A map that is all NaN is left unwritten."""
    study = Study(folder / "bids", folder / "out", None, "stop", "MNI152NLin2009cAsym", settings)
    writer, grid, ids = Writer(), grid_of(sample), participants_of(sample)["participant_id"]
    participants = participants_of(sample) if participants is None else participants
    text = participants.to_csv(sep="\t", index=False, na_rep="n/a")
    writer.write_text(study.bids_dir / "participants.tsv", text)
    visits = [Visit(name.removeprefix("sub-"), None, ()) for name in ids]
    trials = TrialsSummary(understood={}, outcome_counts={}, median_duration=1.0)
    for row, visit in enumerate(visits):
        outputs = study.outputs_of(visit)
        maps = dict(zip(CONTRASTS, sample.maps[:, row], strict=True))
        maps = {name: values for name, values in maps.items() if not np.isnan(values).all()}
        for name, values in maps.items():
            image = encode_image(volume_of(np.nan_to_num(values), sample.elements.mask), grid)
            writer.write_bytes(outputs.statmap(name, "effect"), image)
        covered = volume_of(~np.isnan(maps["spe"]), sample.elements.mask) > 0
        writer.write_bytes(outputs.mask, encode_image(covered, grid))
        fit = FitSummary(contrasts=tuple(maps), mean_fd=0.1 + row / 1000)
        writer.write_json(outputs.fit_summary, fit.model_dump(mode="json"))
        writer.write_json(outputs.trials_summary, trials.model_dump(mode="json"))
    return study, visits
