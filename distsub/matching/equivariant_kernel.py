"""The best of 48 poses from ten block products, for LANES targets at a time.

Every sum is ordered so that swapping the two models only swaps or negates terms: d(a, b) == d(b, a) to the bit.
"""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import LANES, Vector, fma, greater, load, magnitude, splat, store

_HALF_ROOT_3 = np.float32(np.sqrt(3) / 2)
#: Queries that share a panel while it is in the nearest caches.
_QUERY_RUN = 48


@inline
def _product_1(query: Array, q: int, panel: Array, t: int, width: int) -> Vector:
    even = odd = splat(0)
    for k in range(0, width - 1, 2):
        even = fma(query[np.uint64(q + k)], load(panel, t + k * LANES), even)
        odd = fma(query[np.uint64(q + k + 1)], load(panel, t + (k + 1) * LANES), odd)
    if width % 2:
        even = fma(query[np.uint64(q + width - 1)], load(panel, t + (width - 1) * LANES), even)
    return even + odd


@inline
def _product_2(query: Array, q: int, panel: Array, t: int, width: int) -> tuple[Vector, ...]:
    """The inner products with the plane's six symmetries: rest, three swaps, two turns."""
    p00 = p01 = p10 = p11 = splat(0)
    for k in range(0, 2 * width, 2):
        a0, a1 = query[np.uint64(q + k)], query[np.uint64(q + k + 1)]
        b0, b1 = load(panel, t + k * LANES), load(panel, t + (k + 1) * LANES)
        p00, p01, p10, p11 = fma(a0, b0, p00), fma(a0, b1, p01), fma(a1, b0, p10), fma(a1, b1, p11)
    trace, stretch = p00 + p11, p00 - p11
    shear, twist = (p01 + p10) * _HALF_ROOT_3, (p01 - p10) * _HALF_ROOT_3
    half_stretch, half_trace = stretch * 0.5, trace * -0.5
    return (trace, half_stretch + shear, half_stretch - shear, p11 - p00, half_trace + twist, half_trace - twist)


@inline
def _product_3(query: Array, q: int, panel: Array, t: int, width: int) -> tuple[Vector, ...]:
    p00 = p01 = p02 = p10 = p11 = p12 = p20 = p21 = p22 = splat(0)
    for k in range(0, 3 * width, 3):
        a0, a1, a2 = query[np.uint64(q + k)], query[np.uint64(q + k + 1)], query[np.uint64(q + k + 2)]
        b0, b1, b2 = (load(panel, t + k * LANES), load(panel, t + (k + 1) * LANES), load(panel, t + (k + 2) * LANES))
        p00, p01, p02 = fma(a0, b0, p00), fma(a0, b1, p01), fma(a0, b2, p02)
        p10, p11, p12 = fma(a1, b0, p10), fma(a1, b1, p11), fma(a1, b2, p12)
        p20, p21, p22 = fma(a2, b0, p20), fma(a2, b1, p21), fma(a2, b2, p22)
    return p00, p01, p02, p10, p11, p12, p20, p21, p22


@inline
def _walsh(out: Array, at: int, constant: Vector, fixed: Vector, first: Vector, second: Vector) -> None:
    plus, minus, both, either = constant + fixed, constant - fixed, first + second, first - second
    store(out, at, plus + both)
    store(out, at + LANES, plus - both)
    store(out, at + 2 * LANES, minus + either)
    store(out, at + 3 * LANES, minus - either)


@inline
def _half(query: Array, q: int, panel: Array, t: int, widths: Array, first: int, out: Array) -> int:
    """Five blocks' share of the cosine at each of the 24 rotations. Returns the features used."""
    start = q
    plain = _product_1(query, q, panel, t, widths[first])
    q += widths[first]
    signed = _product_1(query, q, panel, t + (q - start) * LANES, widths[first + 1])
    q += widths[first + 1]
    plane = _product_2(query, q, panel, t + (q - start) * LANES, widths[first + 2])
    q += 2 * widths[first + 2]
    a = _product_3(query, q, panel, t + (q - start) * LANES, widths[first + 3])
    q += 3 * widths[first + 3]
    b = _product_3(query, q, panel, t + (q - start) * LANES, widths[first + 4])
    q += 3 * widths[first + 4]
    even, odd = plain + signed, plain - signed
    # One relabeling a line; its four sign choices are a Walsh-Hadamard transform.
    _walsh(out, 0, even + plane[0], a[0] + b[0], a[4] + b[4], a[8] + b[8])
    _walsh(out, 4 * LANES, odd + plane[1], a[0] - b[0], a[5] - b[5], a[7] - b[7])
    _walsh(out, 8 * LANES, odd + plane[2], a[4] - b[4], a[2] - b[2], a[6] - b[6])
    _walsh(out, 12 * LANES, odd + plane[3], a[8] - b[8], a[1] - b[1], a[3] - b[3])
    _walsh(out, 16 * LANES, even + plane[4], a[5] + b[5], a[6] + b[6], a[1] + b[1])
    _walsh(out, 20 * LANES, even + plane[5], a[7] + b[7], a[2] + b[2], a[3] + b[3])
    return int(q - start)


@kernel
def best_pose_distances(queries: Array, panels: Array, widths: Array, work: Array, out: Array) -> None:
    """out[q, t] = 1 - the largest cosine over like frames and 48 poses.

    queries (query, frame, feature); panels (panel, frame, feature, LANES); work (2, 24 * LANES).
    """
    count, frames, size = queries.shape
    even, odd = work[0], work[1]
    for run in range(0, count, _QUERY_RUN):
        for panel in range(len(panels)):
            for model in range(run, min(run + _QUERY_RUN, count)):
                best = other = splat(-2)
                for frame in range(frames):
                    query, t = queries[model, frame], (panel * frames + frame) * size * LANES
                    used = _half(query, 0, panels, t, widths, 0, even)
                    _half(query, used, panels, t + used * LANES, widths, 5, odd)
                    # A rotation and its point reflection give even + odd and even - odd.
                    for at in range(0, 24 * LANES, 2 * LANES):
                        best = greater(best, load(even, at) + magnitude(load(odd, at)))
                        other = greater(other, load(even, at + LANES) + magnitude(load(odd, at + LANES)))
                store(out, model * out.shape[1] + panel * LANES, 1 - greater(best, other))


@kernel
def interleave(rows: Array, panels: Array) -> None:
    """panels[p, k, lane] = rows[p * lanes + lane, k]."""
    lanes = panels.shape[2]
    for first in range(0, len(rows), lanes):
        panel, block = panels[first // lanes], rows[first : first + lanes]
        for k in range(rows.shape[1]):
            for lane in range(len(block)):
                panel[k, lane] = block[lane, k]
