"""Simulated studies, for a notebook."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pstop.analyses.simulation import step as simulate
from pstop.common.allocation import available_resources
from pstop.common.results import read_result
from pstop.config.load import Config, as_settings
from pstop.study.simulated import TRUTH


def simulate_study(
    bids_dir: str | Path,
    config: Config = (),
    *,
    source: str | Path | None = None,
    task: str | None = None,
    participants: Sequence[str] = (),
    n_cpus: int | None = None,
) -> pd.DataFrame:
    """Write a BIDS study and its derivatives, with known effects.

    Parameters
    ----------
    bids_dir : str or Path
        A new or empty folder.
    config : str, Path, dict or sequence
        Presets and TOML files, as for ``--config``, or a dict of settings tables.
    source : str or Path, optional
        A BIDS dataset on whose events and confounds the images are simulated.
    task : str, optional
        The source's task, where there are several.
    participants : sequence of str
        Only these labels of the source.
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.

    Returns
    -------
    DataFrame
        The true `value` of each `contrast` for each participant and `effect`, in percent signal
        change (for a slope, per unit of its modulator).
    """
    simulate.simulate_study(
        Path(bids_dir),
        as_settings(config),
        available_resources(n_cpus),
        source=Path(source) if source else None,
        task=task,
        participants=[participants] if isinstance(participants, str) else participants,
    )
    return read_result(Path(bids_dir, TRUTH, "effects.tsv"), ["effect"])
