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
    """Write a study into a new folder, and return each participant's true contrast values.

    With `source`, the events and confounds are that BIDS dataset's, and `participants` may
    choose among its labels.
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
