"""Each participant's mean in regions of interest."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pstop.analyses.group.loading import Loader
from pstop.analyses.rois.choice import choose_rois
from pstop.analyses.rois.values import measure_rois
from pstop.common.allocation import available_resources
from pstop.common.progress import no_progress
from pstop.common.threads import worker_threads
from pstop.config.load import as_settings
from pstop.errors import InputError
from pstop.study.maps import GivenMaps
from pstop.study.people import participant_id


def roi_values(
    maps: Mapping[str, Any],
    rois: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    space: str | None = None,
    surfaces: Sequence[str | Path] | None = None,
    zero_is_missing: bool = True,
    n_cpus: int | None = None,
) -> pd.DataFrame:
    """Average each participant's maps within regions, as `group/roi_values.tsv` does.

    Parameters
    ----------
    maps : dict
        ``{participant_id: map}`` or ``{contrast: {participant_id: map}}``. A map is a 3D or
        CIFTI image, a pandas Series with a value for each region, or the path of either.
    rois : dict, optional
        The table ``[rois]`` of the settings, such as ``{"dacc": {"center": [-3, 14, 40]}}``,
        in millimetres. By default, the standard regions, or each region of regional maps.
    space : str, optional
        The maps' space, where their names and grid do not show it.
    surfaces : two paths, optional
        For CIFTI maps that pstop did not write, the left and right midthickness in MNI space.
    zero_is_missing : bool
        Whether an exact zero, like NaN, marks a value that a participant lacks.
    n_cpus : int, optional
        By default, all that are allocated.

    Returns
    -------
    pandas.DataFrame
        A row for each `participant_id`, `roi` and `contrast` ("map" if none was named). `psc` is
        the mean, in the maps' units, and `coverage` the share of the region that has data.
    """
    is_nested = isinstance(maps, Mapping) and any(isinstance(m, Mapping) for m in maps.values())
    effects = maps if is_nested else {"map": maps}
    given = GivenMaps(effects, space=space, surfaces=surfaces, zero_is_missing=zero_is_missing)
    settings = None if rois is None else as_settings({"rois": dict(rois)}).rois
    if not (regions := choose_rois(given.space, settings)):
        raise InputError('There is no ROI. Give `rois` or, for the default ones, space="MNI".')
    resources = available_resources(n_cpus)
    with worker_threads(resources) as pool:
        loader = Loader(pool, resources, None, no_progress)
        table = measure_rois(given, given.ids, list(effects), regions, loader).to_frame()
    spelling = {participant_id(label): label for each in effects.values() for label in each}
    return table.assign(participant_id=table["participant_id"].map(spelling)).reset_index(drop=True)
