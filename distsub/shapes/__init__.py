"""3D models: one mesh file in, pose-normalised fields out."""
