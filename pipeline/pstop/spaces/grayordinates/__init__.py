"""CIFTI dense series: vertices of the cortex, and voxels of the subcortex."""
