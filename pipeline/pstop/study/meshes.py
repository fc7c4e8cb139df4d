"""Finding the meshes that fMRIPrep made for a CIFTI series."""

from pathlib import Path

from pstop.spaces.names import is_cifti
from pstop.study.names import list_names

_MESH_DENSITIES = {"91k": "32k", "170k": "59k"}


def find_meshes(series: Path) -> tuple[Path, ...]:
    """The left and the right midthickness, or nothing.

    They are sought in the session's anat/, then in the participant's, then in other sessions'.
    """
    if not is_cifti(series):
        return ()
    own = series.parent.parent
    person = own.parent if own.name.startswith("ses-") else own
    sessions = [person / name for name in list_names(person) if name.startswith("ses-")]
    densities = [mesh for whole, mesh in _MESH_DENSITIES.items() if f"_den-{whole}_" in series.name]
    for folder in dict.fromkeys([own, person, *sessions]):
        names = [
            name
            for name in list_names(folder / "anat")
            if name.endswith("_midthickness.surf.gii") and "_space-fsLR_" in name
            if "_den-" not in name or all(f"_den-{density}_" in name for density in densities)
        ]
        for left in (name for name in names if "_hemi-L_" in name):
            if (right := left.replace("_hemi-L_", "_hemi-R_")) in names:
                return folder / "anat" / left, folder / "anat" / right
    return ()
