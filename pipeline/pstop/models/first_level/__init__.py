"""One participant's GLMs, on arrays of volumes by voxels."""
