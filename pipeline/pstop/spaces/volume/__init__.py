"""Images on a voxel grid."""
