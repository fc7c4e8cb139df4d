"""What the name of a space says about its kind of data. It imports nothing that is slow."""

from os import PathLike

GRAYORDINATES = "fsLR"


def is_cifti(path: str | PathLike[str]) -> bool:
    """Whether a file's name is that of a dense CIFTI file."""
    return str(path).lower().endswith((".dtseries.nii", ".dscalar.nii", ".dlabel.nii"))


def atlas_of(space: str | None) -> str | None:
    """The parcellation of regional series, as in ``MNI152NLin6Asym_atlas-Glasser``."""
    return (space or "").replace(":", "_").partition("_atlas-")[2] or None


def element_of(space: str | None) -> str:
    if space == GRAYORDINATES:
        return "grayordinate"
    return "region" if atlas_of(space) else "voxel"


def map_extension(space: str | None) -> str:
    if space == GRAYORDINATES:
        return ".dscalar.nii"
    return ".tsv" if atlas_of(space) else ".nii.gz"
