"""The first level's regressors, for other packages."""

from collections.abc import Sequence
from pathlib import Path

from pstop.analyses.export import step
from pstop.config.load import Config, as_settings
from pstop.study.discovery import find_study


def export_regressors(
    bids_dir: str | Path,
    out_dir: str | Path,
    *,
    config: Config = (),
    task: str | None = None,
    participants: Sequence[str] = (),
    sessions: Sequence[str] = (),
) -> Path:
    """Write each run's regressors for FSL, AFNI, SPM and BIDS tools. Needs no images.

    The files model the canonical response alone. The folder's README.md says how to use them,
    and which of pstop's safeguards do not travel with them.

    Parameters
    ----------
    bids_dir : str or Path
        The raw BIDS dataset.
    out_dir : str or Path
        pstop's output folder, which may be new.
    config : str, Path, mapping or sequence of these
        Presets and settings, as for ``--config``.
    task : str, optional
        The task's label, where there are several.
    participants, sessions : sequence of str
        Only these labels; all by default.

    Returns
    -------
    Path
        ``out_dir/export``. Its files give onsets and durations in seconds.
    """
    study, visits = find_study(
        Path(bids_dir),
        Path(out_dir),
        as_settings(config),
        participants=[participants] if isinstance(participants, str) else participants,
        sessions=[sessions] if isinstance(sessions, str) else sessions,
        task=task,
        needs_images=False,
    )
    return step.export_regressors(study, visits)
