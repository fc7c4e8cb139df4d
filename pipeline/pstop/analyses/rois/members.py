"""The elements of each region, kept so that the report needs none of the user's masks."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pstop.analyses.rois.summary import RoiSummary
from pstop.spaces.base import Indices, Roi
from pstop.study.outputs import Outputs


def members_path(outputs: Outputs) -> Path:
    return outputs.table("roi_members").with_suffix(".npy")


def encode_members(regions: Sequence[Roi]) -> bytes:
    """One region after another, in the order of the summary."""
    members = np.concatenate([np.empty(0, np.intp), *(region.members for region in regions)])
    content = io.BytesIO()
    np.save(content, members.astype(np.int32))
    return content.getvalue()


def read_members(outputs: Outputs) -> dict[str, Indices]:
    """Each ROI's and cluster's positions in the flattened map."""
    rois = RoiSummary.read(outputs.summary("rois")).rois
    parts = np.split(
        np.load(members_path(outputs)), np.cumsum([roi.n_voxels for roi in rois], dtype=int)
    )
    return {roi.name: part for roi, part in zip(rois, parts, strict=False)}
