"""Arrays as a file, for synthetic galleries and for meshes that users hold in memory."""

import numpy as np

from distsub.arrays import Array


def as_ply(vertices: Array, faces: Array) -> bytes:
    """Binary PLY, in single precision only if the vertices are. Faces may have any one number of corners."""
    name, dtype = ("float", "<f4") if vertices.dtype == np.float32 else ("double", "<f8")
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property {name} {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    corners = faces.shape[1]
    records = np.empty(len(faces), [("size", "u1"), ("corners", "<i4", (corners,))])
    records["size"] = corners
    records["corners"] = faces
    return "\n".join(lines).encode() + vertices.astype(dtype).tobytes() + records.tobytes()
