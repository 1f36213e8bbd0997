"""Axes for a surface. A frame is a 3 x 3 matrix with the axes as columns; the 48 poses absorb their order."""

import numpy as np

from distsub.arrays import Array, for_kernel, unit
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, minus, plus, row, times
from distsub.shapes.surface import Surface

#: Neighbouring variances that differ by less than this share of the larger do not tell their axes apart.
TIE = 0.01

#: The search for the densest normal is a mean shift, from so many normals and for so many steps.
_SHIFT_STARTS = 24
_SHIFT_STEPS = 8
#: Its window falls to 1/e at nine degrees.
_SHIFT_CONCENTRATION = 40
#: About so many normals are enough for it, however fine the mesh.
_ENOUGH_NORMALS = 50_000

#: The profile about an axis has enough harmonics for the teeth of a gear, and is read at so many angles.
_HARMONICS = 64
_ANGLES = 4096
_SIDE_BY_SIDE = 64

#: The positions' fourth moment counts this much beside the normals': it only decides where they cannot.
_POSITION_WEIGHT = 0.02
#: The climb to the rectilinear frame starts from the principal axes and from twelve fixed, arbitrary turns of them.
_ARBITRARY_TURNS = np.linalg.qr(np.sin(np.arange(12 * 9).reshape(12, 3, 3) ** 2.0))[0]
_CLIMB_STARTS = np.concatenate([np.eye(3)[None], _ARBITRARY_TURNS])
#: It ends after so many sweeps, or once no turn is larger than this, in radians.
_MOST_SWEEPS = 30
_SETTLED = 1e-5
#: Scores closer than this are equal: noise would choose between them.
_LEVEL = 1e-3


def _principal_axes(surface: Surface) -> tuple[Array, Array]:
    """The variances, largest first, and their axes as columns."""
    variances, axes = np.linalg.eigh(surface.covariance)
    return variances[::-1], axes[:, ::-1]


def principal_frame(surface: Surface) -> Array:
    """Continuous PCA (thesis 6.3.1). Where variances tie, as for a nut or a cube, finer structure decides."""
    variances, axes = _principal_axes(surface)
    # Two small variances are compared with each other: a thin blade has three distinct axes.
    larger_two_tie, smaller_two_tie = variances[:-1] - variances[1:] < TIE * variances[:-1]
    if larger_two_tie and smaller_two_tie:
        axes = _frame_around(surface, _densest_normal(surface))
    elif larger_two_tie:
        axes = _frame_around(surface, axes[:, 2])[:, ::-1]
    elif smaller_two_tie:
        axes = _frame_around(surface, axes[:, 0])
    return _towards_the_mass(surface, axes)


def _towards_the_mass(surface: Surface, axes: Array) -> Array:
    """Each axis pointed to the half of the surface that has the larger second moment along it."""
    along = axes.T.astype(np.float32) @ surface.columns[:3]
    imbalance = (along * np.abs(along)) @ surface.columns[3]
    return np.asarray(axes * np.where(imbalance < 0, -1, 1))


def _densest_normal(surface: Surface) -> Array:
    """The direction that most surface faces, climbed to from normals drawn by area."""
    quantiles = (np.arange(_SHIFT_STARTS) + 0.5) / _SHIFT_STARTS
    directions = surface.normals[np.searchsorted(np.cumsum(surface.weights), quantiles)]
    stride = max(1, len(surface.weights) // _ENOUGH_NORMALS)
    normals = surface.normals[::stride]
    weights = surface.weights[::stride].astype(np.float32)
    for _ in range(_SHIFT_STEPS):
        cosines = directions @ normals.T
        pull = np.exp(_SHIFT_CONCENTRATION * (cosines * cosines - 1)) * weights
        directions = unit((pull * cosines) @ normals)
    densest = directions[pull.sum(1).argmax()]
    return unit(densest.astype(np.float64))


@kernel
def _add_harmonics(directions: Array, weights: Array, state: Array, sums: Array) -> None:
    """Each term needs the one before it, so many directions go side by side to fill the processor's vectors."""
    real, imaginary, cosines, sines = state[0], state[1], state[2], state[3]
    for start in range(0, len(directions), _SIDE_BY_SIDE):
        state[:] = 0
        for at in range(min(_SIDE_BY_SIDE, len(directions) - start)):
            x, y = float(directions[start + at].real), float(directions[start + at].imag)
            length = np.sqrt(x * x + y * y)
            if length > 1e-6:
                real[at], cosines[at], sines[at] = weights[start + at] * length * length, x / length, y / length
        for order in range(_HARMONICS + 1):
            for at in range(_SIDE_BY_SIDE):
                a, b = real[at], imaginary[at]
                sums[0, order, at] += a
                sums[1, order, at] += b
                real[at], imaginary[at] = a * cosines[at] - b * sines[at], a * sines[at] + b * cosines[at]


def _circular_harmonics(directions: Array, weights: Array) -> Array:
    """The Fourier series, in the angle, of weighted complex `directions` times their squared length."""
    sums = np.zeros((2, _HARMONICS + 1, _SIDE_BY_SIDE))
    _add_harmonics(directions, for_kernel(weights, np.float64), np.empty((4, _SIDE_BY_SIDE)), sums)
    real, imaginary = sums.sum(2)
    series: Array = real + 1j * imaginary
    return series


def _profile(surface: Surface, plane: Array) -> Array:
    """How much of the normals and of the mass lies at each of _ANGLES angles in a plane, given by two rows."""
    to_complex = (plane[0] + 1j * plane[1]).astype(np.complex64)
    normals = _circular_harmonics(surface.normals @ to_complex, surface.weights)
    positions = _circular_harmonics(to_complex @ surface.columns[:3], surface.columns[3])
    normals[1::2] = 0  # a file's winding must not matter
    normals /= normals[0].real + 1e-3  # those of a flat sheet have no length in its plane
    positions /= positions[0].real
    # Normals are exact but blind to where a feature lies; positions carry the noise of the quadrature.
    damped = (normals + positions) / np.arange(1, _HARMONICS + 2)
    return np.fft.irfft(damped.conj(), _ANGLES)


def _peak_angle(profile: Array) -> float:
    """Where a periodic profile peaks, by a parabola through its highest sample and the two neighbours."""
    highest = profile.argmax()
    before, peak, after = profile.take([highest - 1, highest, highest + 1], mode="wrap")
    bend = max(2 * (2 * peak - before - after), 1e-30)
    return float(2 * np.pi / len(profile) * (highest + (after - before) / bend))


def _frame_around(surface: Surface, axis: Array) -> Array:
    """A frame that starts with `axis`, turned about it to where the surface's normals and mass peak."""
    plane = np.linalg.svd(axis[None]).Vh[1:]
    angle = _peak_angle(_profile(surface, plane))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.vstack([axis, turn @ plane]).T


@inline
def _pair(a: Point, b: Point) -> tuple[float, float, float, float, float, float]:
    """The symmetric product of a and b, whose inner product with the six monomials of v is (a . v)(b . v)."""
    return (
        a[0] * b[0], a[1] * b[1], a[2] * b[2],
        a[1] * b[2] + a[2] * b[1], a[0] * b[2] + a[2] * b[0], a[0] * b[1] + a[1] * b[0],
    )  # fmt: skip


@inline
def _form(moment: Array, p: tuple[float, ...], q: tuple[float, ...]) -> float:
    """p @ moment @ q."""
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
        for _ in range(_MOST_SWEEPS):
            largest = 0.0
            for i, j in ((0, 1), (1, 2), (2, 0)):
                a, b = row(axes, i), row(axes, j)
                # Turning a and b by t changes the score as (cosine * cos 4t + sine * sin 4t) / 4.
                real, imaginary = _pair(plus(a, b), minus(a, b)), _pair(a, times(b, 2.0))
                cosine = _form(moment, real, real) - _form(moment, imaginary, imaginary)
                sine = 2 * _form(moment, real, imaginary)
                if np.hypot(cosine, sine) > _LEVEL:
                    angle = np.arctan2(sine, cosine) / 4
                    c, s = np.cos(angle), np.sin(angle)
                    axes[i, 0], axes[i, 1], axes[i, 2] = plus(times(a, c), times(b, s))
                    axes[j, 0], axes[j, 1], axes[j, 2] = minus(times(b, c), times(a, s))
                    largest = max(largest, abs(angle))
            if largest < _SETTLED:
                break
        for i in range(3):
            square = _pair(row(axes, i), row(axes, i))
            scores[start] += _form(moment, square, square)


@kernel
def _monomials(columns: Array, weights: Array, out: Array) -> None:
    """Those of degree two, each times the root of its vector's weight."""
    for at in range(len(weights)):
        x, y, z, root = columns[0, at], columns[1, at], columns[2, at], np.sqrt(weights[at])
        out[0, at], out[1, at], out[2, at] = root * x * x, root * y * y, root * z * z
        out[3, at], out[4, at], out[5, at] = root * y * z, root * x * z, root * x * y


def _fourth_moment(columns: Array, weights: Array) -> Array:
    """(6, 6): the weighted products of the six monomials, for vectors given as (axis, vector)."""
    monomials = np.empty((6, len(weights)), np.float32)
    _monomials(for_kernel(columns, np.float32), for_kernel(weights, np.float32), monomials)
    moment: Array = monomials @ monomials.T
    return moment.astype(np.float64)


def rectilinear_frame(surface: Surface) -> Array:
    """The axes that the surface faces most squarely: those that maximise its normals' fourth moment."""
    of_normals = _fourth_moment(surface.normals.T, surface.weights)
    of_positions = _fourth_moment(surface.columns[:3], surface.columns[3])
    moment = of_normals + _POSITION_WEIGHT * of_positions / of_positions[:3, :3].sum()
    # The plain eigenvectors even where they nearly tie: for a slightly uneven part they are a second, exact guess.
    _, principal = _principal_axes(surface)
    candidates = _CLIMB_STARTS @ principal.T
    scores = np.zeros(len(candidates))
    _climb(moment, candidates, scores)
    # Among equal maxima take the one nearest the principal frame, which every copy of the shape shares.
    nearness = ((candidates @ principal) ** 4).sum((1, 2))
    best: Array = candidates[(scores + _LEVEL * nearness).argmax()]
    return best.T
