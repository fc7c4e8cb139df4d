"""The ROIs of a study in MNI space that names none."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags, Floats
from pstop.spaces.base import Roi
from pstop.spaces.volume.atlas import region_positions
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.rois import anatomical_voxels, sphere
from pstop.spaces.volume.template import grey_matter_at

_IDE, _HARLE_2015, _HARLE_2016 = "Ide et al. (2013)", "Harlé et al. (2015)", "Harlé et al. (2016)"
_ARON = "Aron et al. (2007)"

# The Harlé papers' Talairach coordinates went through Lancaster's icbm2tal.
_PAPER_CENTRES = {
    "dacc": ((-3, 14, 40), _IDE),
    "thalamus": ((3, -10, -1), _HARLE_2015),
    "anterior_insula": ((31, 17, -17), _HARLE_2015),
    "medial_pfc": ((21, 42, 17), _HARLE_2015),
    "caudate": ((2, 9, -4), _HARLE_2015),
    "posterior_caudate": ((-15, -12, 26), _HARLE_2016),
    "orbitofrontal": ((-40, 50, -20), _HARLE_2016),
    "dorsal_thalamus": ((13, -16, 18), _HARLE_2016),
    "inferior_parietal": ((59, -49, 45), _HARLE_2016),
}
_PARTS: dict[str, Callable[[Floats], Flags]] = {
    "y > 0": lambda xyz: xyz[:, 1] > 0,
    "y < 0": lambda xyz: xyz[:, 1] < 0,
    "z < 10": lambda xyz: xyz[:, 2] < 10,
    "z ≥ 10": lambda xyz: xyz[:, 2] >= 10,
}


@dataclass(frozen=True)
class _Anatomy:
    """The grey matter of some AAL3 regions, or of one of their `_PARTS`."""

    regions: tuple[str, ...]
    source: str
    part: str | None = None


_ANATOMY = {
    "thalamus": _Anatomy(("Thalamus_R",), _HARLE_2015, "z < 10"),
    "anterior_insula": _Anatomy(("Insula_R",), _HARLE_2015, "y > 0"),
    "medial_pfc": _Anatomy(("Frontal_Sup_Medial_R", "ACC_pre_R"), _HARLE_2015),
    "caudate": _Anatomy(("Caudate_R",), _HARLE_2015),
    "posterior_caudate": _Anatomy(("Caudate_L",), _HARLE_2016, "y < 0"),
    "orbitofrontal": _Anatomy(("OFCant_L", "OFClat_L"), _HARLE_2016),
    "dorsal_thalamus": _Anatomy(("Thalamus_R",), _HARLE_2016, "z ≥ 10"),
    "inferior_parietal": _Anatomy(("Parietal_Inf_R",), _HARLE_2016),
    "right_ifg": _Anatomy(("Frontal_Inf_Oper_R", "Frontal_Inf_Tri_R"), _ARON),
    "pre_sma": _Anatomy(("Supp_Motor_Area_R",), _ARON, "y > 0"),
}
# AAL3 lacks this nucleus, which lies just above and lateral to its substantia nigra.
_SUBTHALAMIC = RoiSettings(center=(11, -13, -7), radius=4)


def paper_spheres(grid: Grid) -> list[Roi]:
    """One that lies off the grid has no voxels."""
    return [_paper_sphere(name, grid) for name in _PAPER_CENTRES]


def anatomical_regions(grid: Grid) -> list[Roi]:
    """One that lies off the grid has no voxels."""
    nucleus = sphere("subthalamic_nucleus", _SUBTHALAMIC, grid)
    return [
        _paper_sphere("dacc", grid),
        *(_grey_matter(name, anatomy, grid) for name, anatomy in _ANATOMY.items()),
        replace(nucleus, definition=f"{nucleus.definition}, for the region of {_ARON}"),
    ]


def _paper_sphere(name: str, grid: Grid) -> Roi:
    center, source = _PAPER_CENTRES[name]
    roi = sphere(name, RoiSettings(center=center), grid)
    return replace(roi, definition=f"{roi.definition}, from {source}")


def _grey_matter(name: str, anatomy: _Anatomy, grid: Grid) -> Roi:
    points = region_positions(anatomy.regions, name)
    points = points[grey_matter_at(points) > 0.6]
    where = " and ".join(anatomy.regions)
    if anatomy.part:
        points, where = points[_PARTS[anatomy.part](points)], f"{where} at {anatomy.part} mm"
    definition = f"the grey matter of AAL3's {where}, for the region of {anatomy.source}"
    return Roi(name, definition, anatomical_voxels(points, grid))
