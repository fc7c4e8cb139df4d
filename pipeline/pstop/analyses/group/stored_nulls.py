"""The primary maps' null distributions, kept for the ROI step to correct them with its own."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pstop.analyses.group.maths.study_wide import Null
from pstop.study.outputs import Outputs


def nulls_path(outputs: Outputs) -> Path:
    return outputs.table("map_nulls").with_suffix(".npz")


def encode_nulls(nulls: Mapping[int, Sequence[Null]]) -> bytes:
    """`nulls` goes from a test's place in the group summary to its null under each scheme."""
    arrays = {
        f"{place}_{scheme}_{name}": array
        for place, schemes in nulls.items()
        for scheme, null in enumerate(schemes)
        for name, array in vars(null).items()
    }
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def read_nulls(outputs: Outputs) -> dict[int, list[Null]]:
    nulls = defaultdict(list)
    with np.load(nulls_path(outputs)) as arrays:
        for key in arrays:
            test, _, name = key.rpartition("_")
            if name == "maxima":
                nulls[int(test.split("_")[0])].append(Null(arrays[key], arrays[f"{test}_drawn"]))
    return dict(nulls)
