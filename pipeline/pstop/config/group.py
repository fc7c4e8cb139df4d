"""Settings for group inference and regions of interest."""

from typing import Literal

from pstop.config.section import Probability, Section


class GroupSettings(Section):
    """The second-level design and its correction for multiple comparisons."""

    column: str | None = None
    levels: tuple[str, ...] | None = None
    covariates: tuple[str, ...] = ()
    contrasts: tuple[str, ...] | None = None
    sessions: Literal["average"] | tuple[str, str] | None = None
    voxel_p: Probability = 0.001
    fwe: Probability = 0.05
    permutations: int = 5000
    seed: int = 0


class RoiSettings(Section):
    """One region of interest."""
