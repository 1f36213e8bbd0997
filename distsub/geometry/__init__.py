"""Meshes, the 48 poses, voxel functions and shading: what more than one kind needs."""
