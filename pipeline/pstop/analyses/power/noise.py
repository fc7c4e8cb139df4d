"""The noise of an ROI's mean, as a finished analysis measured it."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.report.text import counted
from pstop.study.summaries import FitSummary, NoiseSummary

_SUMMARIES = ("sub-*/*_desc-fit_summary.json", "sub-*/ses-*/*_desc-fit_summary.json")


def with_measured_noise(settings: Settings, folder: Path) -> tuple[Settings, str]:
    """The settings with that analysis's noise and, by default, its TR; and the source in words."""
    fits = [fit for fit in _read_fits(folder) if fit.noise]
    if not fits:
        raise InputError(
            f"{folder} (--noise-from) holds no fitted participant. Give the output folder of a "
            "finished `pstop BIDS_DIR OUT_DIR participant`."
        )
    regions = [fit.region_noise for fit in fits if fit.region_noise]
    noises = regions or [fit.noise for fit in fits if fit.noise]
    typical = sorted(noises, key=_slow_share)[len(noises) // 2]
    measured_tr = float(np.median([run.repetition_time for fit in fits for run in fit.runs]))
    noise = {
        # The group's variance is the mean of the participants' variances.
        "noise_sd": float(np.sqrt(np.mean([each.sd**2 for each in noises]))),
        "noise_ar": typical.ar,
        "noise_ma": typical.ma,
    }
    stated = settings.power.model_fields_set
    timing = {} if "repetition_time" in stated else {"repetition_time": measured_tr}
    power = settings.power.model_copy(update=noise | timing)
    power.model_fields_set.difference_update(timing)  # so that a dataset's own TR still comes first
    unit = "6 mm spheres" if regions else "single voxels (which overstates it)"
    source = f"measured in {unit} of {counted(len(noises), 'fit')} at TR {measured_tr:g} s"
    return settings.model_copy(update={"power": power}), source


def _slow_share(noise: NoiseSummary) -> float:
    """The noise's power at the lowest frequencies, which the task shares, per unit variance."""
    ar, ma = noise.ar, noise.ma
    return ((1 + ma) / (1 - ar)) ** 2 / (1 + (ar + ma) ** 2 / (1 - ar**2))


def _read_fits(folder: Path) -> list[FitSummary]:
    fits = []
    for path in sorted(path for pattern in _SUMMARIES for path in folder.glob(pattern)):
        try:
            fits.append(FitSummary.read(path))
        except (OSError, ValidationError):
            raise InputError(f"{path} cannot be read. Run that participant again.") from None
    return fits
