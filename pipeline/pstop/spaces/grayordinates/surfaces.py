"""Where the meshes of some grayordinates come from. They are read when they are first needed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pstop.errors import InputError
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout
from pstop.spaces.grayordinates.mesh import Mesh, mean_mesh, read_mesh

MAX_AVERAGED = 32  # people's meshes, since each takes time to read
HOW_TO_GET_MESHES = (
    "Copy anat/*_space-fsLR_*midthickness.surf.gii from fMRIPrep's output, or name a left and a "
    "right midthickness surface in MNI space under first_level.surfaces (`surfaces` in Python), "
    "such as TemplateFlow's tpl-fsLR_den-32k_hemi-L_midthickness.surf.gii and its hemi-R."
)

Pair = tuple[Path, ...]  # left, right


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The meshes of one person or of a template, or the average of several people's."""

    layout: Layout
    files: tuple[Pair, ...] = ()
    is_standard: bool = False  # whatever the files say

    @classmethod
    def beside(cls, layout: Layout, image: Path) -> "Surfaces":
        """Those that pstop wrote beside a participant's map, or beside a group's."""
        sides = (None, None) if image.name.startswith("sub-") else "LR"
        return cls(layout, (tuple(mesh_path(image, side) for side in sides),))

    @classmethod
    def pooled(cls, members: Sequence["Surfaces"]) -> "Surfaces":
        files = list(dict.fromkeys(pair for each in members for pair in each.files))
        return replace(members[0], files=tuple(files))

    @cached_property
    def meshes(self) -> dict[str, Mesh]:
        """By side, "L" and "R", with the true distances and areas."""
        meshes = {}
        for structure, _ in self.layout.cortex:
            side = HEMISPHERES[structure.name]
            paths = [pair["LR".index(side)] for pair in self._chosen]
            mesh = mean_mesh([read_mesh(path, side, structure.n_mesh_vertices) for path in paths])
            meshes[side] = replace(mesh, is_standard=True) if self.is_standard else mesh
        return meshes

    @cached_property
    def standard(self) -> dict[str, Mesh]:
        """The same in MNI coordinates."""
        if all(mesh.is_standard for mesh in self.meshes.values()):
            return self.meshes
        from pstop.spaces.grayordinates.template import in_standard_space  # slow to import

        return in_standard_space(self.meshes)

    @cached_property
    def _chosen(self) -> list[Pair]:
        if self.is_standard:
            return list(self.files)
        present = [pair for pair in self.files if any(p.exists() or p.is_symlink() for p in pair)]
        if not present:
            raise InputError(f"These grayordinates need their meshes. {HOW_TO_GET_MESHES}")
        places = np.linspace(0, len(present) - 1, min(len(present), MAX_AVERAGED))
        return [present[round(place)] for place in places]


def mesh_path(image: Path, side: str | None = None) -> Path:
    """Where pstop keeps a mesh beside one of its own maps."""
    stem = re.sub(r"(_space-[^_]+(?:_den-[^_]+)?)_.*", r"\1", image.name.partition(".")[0])
    end = f"hemi-{side}_midthickness.surf.gii" if side else "midthickness.gii"
    return image.with_name(f"{stem}_{end}")
