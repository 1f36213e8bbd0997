"""What Numba kernels are made of: compiler options, wide vectors and 3D vectors."""
