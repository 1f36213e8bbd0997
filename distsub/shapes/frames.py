"""Axes for a surface. A frame is a 3 x 3 matrix with the axes as columns; the 48 poses absorb their order."""

import numpy as np

from distsub.arrays import Array, unit
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, minus, plus, row, times
from distsub.shapes.surface import Surface

#: Variances closer than this, relative to the largest, do not tell their axes apart.
TIE = 0.01
_HARMONICS = 64
_ANGLES = 4096
_STARTS = np.concatenate([np.eye(3)[None], np.linalg.qr(np.sin(np.arange(108).reshape(12, 3, 3) ** 2.0))[0]])


def principal_frame(surface: Surface) -> Array:
    """Continuous PCA (thesis 6.3.1). Where variances tie, as for a nut or a cube, finer structure decides."""
    variances, axes = np.linalg.eigh(surface.covariance)
    variances, axes = variances[::-1], axes[:, ::-1]
    # Two small variances are compared with each other: a thin blade has three distinct axes.
    tied = variances[:-1] - variances[1:] < TIE * variances[:-1]
    if tied.all():
        axes = _around(surface, _densest_normal(surface))
    elif tied[0]:
        axes = _around(surface, axes[:, 2])[:, ::-1]
    elif tied[1]:
        axes = _around(surface, axes[:, 0])
    along = surface.points[:, :3] @ axes.astype(np.float32)
    signed: Array = axes * np.where(surface.points[:, 3] @ (along * np.abs(along)) < 0, -1, 1)
    return signed


def _densest_normal(surface: Surface) -> Array:
    """The direction that most surface faces, climbed to from normals drawn by area."""
    drawn = np.searchsorted(np.cumsum(surface.weights), (np.arange(24) + 0.5) / 24)
    every = max(1, len(surface.weights) // 50_000)
    normals, weights = surface.normals[::every], surface.weights[::every].astype(np.float32)
    directions = surface.normals[drawn]
    for _ in range(8):
        cosines = directions @ normals.T
        pull = np.exp(40 * (cosines * cosines - 1)) * weights
        directions = unit((pull * cosines) @ normals)
    return unit(directions[pull.sum(1).argmax()].astype(np.float64))


@kernel
def _circular_harmonics(directions: Array, weights: Array, harmonics: Array) -> None:
    """Add the Fourier series, in the angle, of weighted complex `directions` times their squared length."""
    for direction, weight in zip(directions, weights):  # noqa: B905
        length = abs(direction)
        if length > 1e-6:
            term, step = complex(weight * length * length), complex(direction) / length
            for order in range(len(harmonics)):
                harmonics[order] += term
                term *= step


def _around(surface: Surface, axis: Array) -> Array:
    """A frame that starts with `axis`, turned about it to where the surface's normals and mass peak."""
    across = np.linalg.svd(axis[None])[2][1:]
    plane = (across[0] + 1j * across[1]).astype(np.complex64)
    normals, positions = np.zeros((2, _HARMONICS + 1), complex)
    _circular_harmonics(surface.normals @ plane, surface.weights, normals)
    _circular_harmonics(surface.points[:, :3] @ plane, surface.points[:, 3].astype(np.float64), positions)
    normals[1::2] = 0  # a file's winding must not matter
    # Normals are exact but blind to where a feature lies; positions carry the noise of the quadrature.
    series = (normals / (normals[0].real + 1e-3) + positions / positions[0].real) / np.arange(1, _HARMONICS + 2)
    profile = np.fft.irfft(series.conj(), _ANGLES)
    before, peak, after = profile.take(profile.argmax() + np.arange(-1, 2), mode="wrap")
    angle = 2 * np.pi / _ANGLES * (profile.argmax() + (after - before) / max(2 * (2 * peak - before - after), 1e-30))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.vstack([axis, turn @ across]).T


@inline
def _pair(a: Point, b: Point) -> tuple[float, float, float, float, float, float]:
    """The symmetric product of a and b, such that _pair(a, b) . _squares(v) = (a . v)(b . v)."""
    return (
        a[0] * b[0], a[1] * b[1], a[2] * b[2],
        a[1] * b[2] + a[2] * b[1], a[0] * b[2] + a[2] * b[0], a[0] * b[1] + a[1] * b[0],
    )  # fmt: skip


@inline
def _form(moment: Array, p: tuple[float, ...], q: tuple[float, ...]) -> float:
    total = 0.0
    for i in range(6):
        for j in range(6):
            total += p[i] * moment[i, j] * q[j]
    return total


@kernel
def _climb(moment: Array, starts: Array, scores: Array) -> None:
    """Turn each start (axes as rows) by Jacobi rotations to a maximum of the moment along its three axes."""
    for start in range(len(starts)):
        axes = starts[start]
        for _ in range(30):
            largest = 0.0
            for i, j in ((0, 1), (1, 2), (2, 0)):
                a, b = row(axes, i), row(axes, j)
                real, imaginary = _pair(plus(a, b), minus(a, b)), _pair(a, times(b, 2.0))
                cosine = _form(moment, real, real) - _form(moment, imaginary, imaginary)
                sine = 2 * _form(moment, real, imaginary)
                if np.hypot(cosine, sine) > 1e-3:  # below that, any angle is as good, and noise would choose
                    angle = np.arctan2(sine, cosine) / 4
                    c, s = np.cos(angle), np.sin(angle)
                    axes[i, 0], axes[i, 1], axes[i, 2] = plus(times(a, c), times(b, s))
                    axes[j, 0], axes[j, 1], axes[j, 2] = minus(times(b, c), times(a, s))
                    largest = max(largest, abs(angle))
            if largest < 1e-5:
                break
        for i in range(3):
            square = _pair(row(axes, i), row(axes, i))
            scores[start] += _form(moment, square, square)


def _fourth_moment(vectors: Array, weights: Array) -> Array:
    x, y, z = vectors.T
    squares = np.stack([x * x, y * y, z * z, y * z, x * z, x * y])
    moment: Array = ((squares * weights.astype(np.float32)) @ squares.T).astype(np.float64)
    return moment


def rectilinear_frame(surface: Surface) -> Array:
    """The axes that the surface faces most squarely: those that maximise its normals' fourth moment."""
    positions = _fourth_moment(surface.points[:, :3], surface.points[:, 3])
    moment = _fourth_moment(surface.normals, surface.weights) + 0.02 * positions / positions[:3, :3].sum()
    # The plain eigenvectors even where they nearly tie: for a slightly uneven part they are a second, exact guess.
    principal = np.linalg.eigh(surface.covariance)[1][:, ::-1]
    starts, scores = _STARTS @ principal.T, np.zeros(len(_STARTS))
    _climb(moment, starts, scores)
    # Among equal maxima take the one nearest the principal frame, which every copy of the shape shares.
    nearness = ((starts @ principal) ** 4).sum((1, 2))
    best: Array = starts[(scores + 1e-3 * nearness).argmax()].T
    return best
