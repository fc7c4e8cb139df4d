"""The demo's data: the bundled example study, with simulated images on top."""

import json
from pathlib import Path

from pstop.analyses.simulation.step import simulate_study
from pstop.analyses.simulation.truth import simulated_settings
from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.common.writer import Writer
from pstop.config.load import load_settings, presets
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.simulated import TRUTH

_SETTINGS = Path("code", "demo.toml")
_RESULTS = ("dataset_description.json", "report.html", "group", "sub-*")


def prepare_demo(
    out_dir: Path, resources: Resources, progress: Progress = no_progress
) -> tuple[Path, Path]:
    """The study's folder and its settings file. A second call finds both and changes neither."""
    bids_dir = out_dir / "sourcedata" / "simulated"
    if not bids_dir.exists() and any(any(out_dir.glob(pattern)) for pattern in _RESULTS):
        raise InputError(
            f"{out_dir} holds a dataset or results that the demo would overwrite. "
            "Name a new folder."
        )
    example = presets()["default"].parents[1] / "bids_example"  # it is bundled beside them
    settings = load_settings([example / _SETTINGS])
    if not _is_made(bids_dir, settings):
        simulate_study(bids_dir, settings, resources, progress, source=example)
    if not (bids_dir / _SETTINGS).exists():
        Writer().write_bytes(bids_dir / _SETTINGS, (example / _SETTINGS).read_bytes())
    return bids_dir, bids_dir / _SETTINGS


def _is_made(bids_dir: Path, settings: Settings) -> bool:
    record = bids_dir / TRUTH / "settings.json"
    wanted = simulated_settings(settings).items()
    return record.exists() and wanted <= json.loads(record.read_bytes()).items()
