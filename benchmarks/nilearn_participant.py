"""The peer for one participant: pstop's two designs and 39 maps, fitted with nilearn.

It is given every advantage that it can use: the designs are ready made, each run is read and
smoothed once for both models, and its noise model is AR(1).
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import ScalarAxis
from nilearn.glm import compute_contrast
from nilearn.glm.first_level import mean_scaling, run_glm
from nilearn.maskers import NiftiMasker

from pstop.analyses.first_level.maths.contrasts import BUILT_IN


def read_volumes(func_dir):
    """Each run as (volumes, voxels), and what saves a map."""
    masker = NiftiMasker(str(min(func_dir.glob("*_mask.nii.gz"))), smoothing_fwhm=4).fit()
    runs = (masker.transform(str(path)) for path in sorted(func_dir.glob("*_bold.nii.gz")))
    return runs, lambda values, stem: masker.inverse_transform(values).to_filename(f"{stem}.nii.gz")


def read_cifti(func_dir):
    """The same for series that Workbench has smoothed."""
    images = [nib.load(path) for path in sorted(func_dir.glob("*.dtseries.nii"))]
    header = nib.Cifti2Header.from_axes((ScalarAxis(["map"]), images[0].header.get_axis(1)))

    def save(values, stem):
        nib.Cifti2Image(values[None], header).to_filename(f"{stem}.dscalar.nii")

    return (image.get_fdata(dtype=np.float32, caching="unchanged") for image in images), save


def main(func_dir, design_dir, out_dir):
    runs, save = (read_cifti if any(func_dir.glob("*.dtseries.nii")) else read_volumes)(func_dir)
    series = np.vstack([mean_scaling(run)[0] for run in runs])
    remaining = dict(BUILT_IN)
    out_dir.mkdir(exist_ok=True)
    for path in sorted(design_dir.glob("*_design.tsv")):
        design = pd.read_csv(path, sep="\t").drop(columns=["run", "time"])
        kept = design.pop("censored").to_numpy() == 0
        fitted = run_glm(series[kept], design.to_numpy()[kept], noise_model="ar1")
        for name in [name for name, weights in remaining.items() if set(weights) <= set(design)]:
            weights = pd.Series(remaining.pop(name)).reindex(design.columns, fill_value=0)
            contrast = compute_contrast(*fitted, weights.to_numpy(float))
            for stat in ("effect_size", "effect_variance", "z_score"):
                save(getattr(contrast, stat)().astype(np.float32), out_dir / f"{name}_{stat}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
