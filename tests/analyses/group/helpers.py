"""Null and planted studies on small grids, and the share of them with a surviving cluster."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from pstop.analyses.group.maths.design import build_design
from pstop.analyses.group.maths.inference import Search, infer
from pstop.analyses.group.maths.sample import Sample, Workers
from pstop.analyses.group.maths.weights import precisions
from pstop.analyses.group.settings import GroupSettings
from pstop.spaces.base import Elements
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.space import Volume

WORKERS = Workers(ThreadPoolExecutor(1))
AFFINE = np.diag([3.0, 3.0, 3.0, 1.0])


def people_table(sizes, rng):
    """Groups a, b, ... in order, with an age and a site."""
    n = sum(sizes)
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{number:04}" for number in range(n)],
            "group": np.repeat(list("abcdef"[: len(sizes)]), sizes),
            "age": rng.normal(40, 10, n),
            "site": np.resize(["x", "y", "z"], n),
        }
    )


def design_of(people, covariates=(), **options):
    levels = sorted(people["group"].unique())
    return build_design(people, levels if len(levels) > 1 else (), covariates, **options)


def smooth_noise(rng, n, shape, fwhm=8.0, long_tail=0.0):
    """(n, *shape) of unit variance on 3 mm voxels. `long_tail` of the variance has FWHM 24 mm."""
    frequencies = np.meshgrid(
        *map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]), indexing="ij"
    )
    squared = sum(f**2 for f in frequencies)

    def power(width):
        spectrum = np.exp(-((2 * np.pi * width / 3 / 2.3548) ** 2) * squared)
        return spectrum / np.fft.irfftn(spectrum, shape, (0, 1, 2)).flat[0]

    gain = np.sqrt((1 - long_tail) * power(fwhm) + long_tail * power(24)).astype("f4")
    white = rng.standard_normal((n, *shape), "f4")
    return np.fft.irfftn(np.fft.rfftn(white, axes=(1, 2, 3)) * gain, shape, (1, 2, 3))


def ball(shape, radius):
    centre = np.zeros(shape, bool)
    centre[tuple(length // 2 for length in shape)] = True
    return ndimage.distance_transform_edt(~centre) <= radius


def as_images(people, volumes, affine=AFFINE):
    pairs = zip(people["participant_id"], volumes, strict=True)
    return {person: nib.Nifti1Image(volume, affine) for person, volume in pairs}


def full_mask(shape, affine=AFFINE):
    return nib.Nifti1Image(np.ones(shape, np.uint8), affine)


def all_voxels(shape, size=3.0):
    return Elements(Volume(Grid(shape, np.diag([size, size, size, 1]))), np.ones(shape, bool))


@dataclass(frozen=True)
class Scenario:
    """A kind of study. Unless a field says otherwise, noise is Gaussian with FWHM 8 mm."""

    sizes: tuple
    term: str = "group"
    sds: tuple | None = None
    long_tail: float = 0.0
    confounded: bool = False  # age differs by 1.5 SD between groups, and has an effect of 0.7 SD
    smoother_first_group: bool = False  # its extra variance has FWHM 14 mm
    skew: float = 0.0  # the SD of the logarithm of log-normal noise
    missing: bool = False  # a third of the first group lacks half of the volume
    weighted: bool = False  # first-level variances differ tenfold, and are given
    settings: dict = field(default_factory=dict)
    shape: tuple = (18, 18, 18)

    def rejection_rate(self, n_studies, effect=0.0, draws=199, seed=0):
        """With an effect (in SD, on the first group, radius 9 mm), only clusters on it count."""
        rng = np.random.default_rng(seed)
        target = ball(self.shape, 3).ravel()
        hits = 0
        for study in range(n_studies):
            sample = self._sample(rng, effect * target)
            settings = GroupSettings(permutations=draws, seed=study, **self.settings)
            search = Search(all_voxels(self.shape), settings)
            survives = infer(sample, sample.design.term(self.term), search, WORKERS).survives
            hits += survives[target].any() if effect else survives.any()
        return hits / n_studies

    def _sample(self, rng, effect):
        people, first = people_table(self.sizes, rng), self.sizes[0]
        n = len(people)
        maps = smooth_noise(rng, n, self.shape, long_tail=self.long_tail).reshape(n, -1)
        if self.skew:
            maps = np.exp(self.skew * maps)
            maps = (maps - np.exp(self.skew**2 / 2)) / maps.std()
        if self.sds:
            maps *= np.repeat(self.sds, self.sizes)[:, None]
        if self.smoother_first_group:
            maps[:first] += np.sqrt(3) * smooth_noise(rng, first, self.shape, 14).reshape(first, -1)
        if self.confounded:
            people["age"] += 15 * (people["group"] == "a")
            maps += 0.07 * people["age"].to_numpy("f4")[:, None]
        variances = np.exp(rng.uniform(np.log(0.3), np.log(3), (n, 1))) * np.ones_like(maps)
        if self.weighted:
            maps *= np.sqrt(0.3 + variances) / np.sqrt(0.3 + variances.mean())
        maps[:first] += effect
        if self.missing:
            maps += 2
            maps[: first // 3, : maps.shape[1] // 2] = np.nan
        design = design_of(
            people,
            ["age"] if self.confounded else [],
            pools_variances=self.settings.get("variances") == "equal",
        )
        values = np.ascontiguousarray(maps.T, "f4")
        within = variances.T / (0.3 + variances.mean())

        def weights(tile, term):
            return precisions(values[tile], within[tile], design, term)

        return Sample(design, values, weights if self.weighted else None, 0.8)
