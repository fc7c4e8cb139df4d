"""The average cortex that nilearn bundles, and the alignment of a study's meshes to it.

fMRIPrep's fsLR meshes share their vertices, but each lies where its person lay in the scanner.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.gifti.gifti import GiftiImage
from scipy.spatial import KDTree

from pstop.common.arrays import Floats
from pstop.spaces.grayordinates.mesh import Mesh

_N_POINTS = 4000  # of each hemisphere
_MAX_STEPS = 100
_SETTLED_MM = 0.01


def read_fsaverage(kind: str, side: str) -> Any:
    """The first array, or the points and triangles, of one of fsaverage5's files."""
    name = f"nilearn/datasets/data/fsaverage5/{kind}_{'left' if side == 'L' else 'right'}.gii.gz"
    path = Path(str(distribution("nilearn").locate_file(name)))  # importing it would take seconds
    return GiftiImage.from_filename(path).agg_data()


@cache
def template_mesh(side: str) -> Mesh:
    """fsaverage5's midthickness, whose coordinates are within about 2 mm of MNI152's."""
    (white, triangles), (pial, _) = (read_fsaverage(kind, side) for kind in ("white", "pial"))
    return Mesh((white + pial).astype(float) / 2, triangles, is_standard=True)


def in_standard_space(meshes: Mapping[str, Mesh]) -> dict[str, Mesh]:
    """The hemispheres after the one affine map that lays them on the template. Areas are kept."""
    own = [mesh.points[:: -(-len(mesh.points) // _N_POINTS)] for mesh in meshes.values()]
    targets = [template_mesh(side).points for side in meshes]
    trees, points = list(map(KDTree, targets)), np.vstack(own)
    goal = np.vstack(targets)
    scale = np.linalg.norm(goal.std(axis=0)) / np.linalg.norm(points.std(axis=0))
    moved = (points - points.mean(axis=0)) * scale + goal.mean(axis=0)
    splits = np.cumsum([len(each) for each in own])[:-1]
    for _ in range(_MAX_STEPS):
        # Pairing from both sides keeps the mesh from shrinking onto a part of the template.
        sources, wanted = [], []
        for ours, now, theirs, tree in zip(
            own, np.split(moved, splits), targets, trees, strict=True
        ):
            some = theirs[:: -(-len(theirs) // len(ours))] if len(ours) > 2000 else theirs[:0]
            sources += [ours, ours[KDTree(now).query(some)[1]]]
            wanted += [theirs[tree.query(now)[1]], some]
        affine = np.linalg.lstsq(_homogeneous(np.vstack(sources)), np.vstack(wanted))[0]
        moved, before = _homogeneous(points) @ affine, moved
        if np.abs(moved - before).max() < _SETTLED_MM:
            break
    return {
        side: replace(
            mesh, points=_homogeneous(mesh.points) @ affine, is_standard=True, mean_areas=mesh.areas
        )
        for side, mesh in meshes.items()
    }


def _homogeneous(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])
